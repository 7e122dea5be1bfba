"""Regressions of a quantity, such as peak memory, on the size of a job's input.

There are two models: a constant (`level`) and a rising straight line (`line`). Each returns the
value expected at one size and the earlier runs' residuals, both as logarithms, so that errors are
relative. For peaks of 2, 4 and 6 GB at inputs of 1, 2 and 3 GB, `line` expects 5 GB at 2.5 GB with
residuals of 0. `level` expects their geometric mean, 3.6 GB, with large residuals.

`values` are positive, with a row for each run. Each column is fitted separately.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phasefit.reserve.plans import Array


@dataclass(frozen=True)
class Trend:
    """For each column, the logarithm of the expected value, and each run's log residual."""

    centre: Array
    residuals: Array


def nearest(sizes: Array, size: float, count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` runs around `size`, about as many larger as smaller.

    If more than `count` runs have exactly this size, the latest of them are taken.
    """
    if count >= len(sizes):
        return np.arange(len(sizes))
    order = np.argsort(sizes, kind="stable")
    first, last = np.count_nonzero(sizes < size), np.count_nonzero(sizes <= size)
    if last - first >= count:
        return order[last - count : last]
    start = min(max(int(first + last - count) // 2, 0), len(sizes) - count)
    return order[start : start + count]


def level(values: Array) -> Trend:
    """Fit a constant: the geometric mean."""
    logs = np.log(values)
    centre = logs.mean(axis=0)
    return Trend(centre, logs - centre)


def line(sizes: Array, values: Array, size: float) -> Trend | None:
    """Fit a rising straight line, and evaluate it at `size`. Returns None with too few sizes.

    Errors are taken to be in proportion to the fitted value, so this is iteratively reweighted
    least squares.
    """
    span = sizes.max() - sizes.min()
    if len(sizes) < 3 or span <= 1e-9 * sizes.max():
        return None
    x = ((sizes - size) / span)[:, None]  # Centred on `size`, so the intercept is the prediction.
    least = values.min(axis=0) / 2
    summed = np.ones(len(sizes)).dot  # Faster than sum(axis=0) on arrays this small.
    fitted, halves = summed(values) / len(sizes), values / 2
    for _ in range(3):
        weights = 1 / np.square(np.maximum(fitted, halves))
        total = summed(weights)
        weights /= total
        mean_x, mean_y = summed(weights * x), summed(weights * values)
        offsets = x - mean_x
        weighted_offsets = weights * offsets
        spread = summed(weighted_offsets * offsets)
        slope = np.maximum(summed(weighted_offsets * values) / spread, 0)
        fitted = np.maximum(mean_y + slope * offsets, least)
    expected = np.maximum(mean_y - slope * mean_x, least)
    # Studentised residuals: each is enlarged for the run's own pull on the line, and for the
    # variance of the prediction, which grows with the distance from the runs.
    leverage = np.minimum(weights + weighted_offsets * offsets / spread, 0.95)
    variance = np.minimum((1 + mean_x**2 / spread) / (expected**2 * total), 8)
    return Trend(
        np.log(expected), np.log(values / fitted) * np.sqrt((1 + variance) / (1 - leverage))
    )


def best(sizes: Array, values: Array, size: float) -> Trend:
    """Return the line if its residuals are smaller than the constant's, and else the constant.

    Above the largest size seen, either is extrapolated by `growth`.
    """
    within = min(size, sizes.max())
    flat, sloped = level(values), line(sizes, values, within)
    inflation = (len(sizes) + 1) / max(len(sizes) - 1, 1)
    better = (
        sloped and np.square(sloped.residuals).sum() < np.square(flat.residuals).sum() * inflation
    )
    trend = sloped if sloped and better else flat
    if size == within:
        return trend
    return Trend(trend.centre + np.log(growth(sizes, values, size)), trend.residuals)


def growth(sizes: Array, values: Array, size: float) -> Array:
    """Return the factor by which each column grows from the largest size seen to `size`.

    The slope is that of the larger half of the runs where there are enough, since many needs bend.
    """
    largest = sizes.max()
    upper = nearest(sizes, size, len(sizes) // 2)
    if len(upper) >= 6 and sizes[upper].min() < 0.9 * largest:
        sizes, values = sizes[upper], values[upper]
    span = largest - sizes.min()
    if span <= 1e-9 * largest:
        return np.ones(values.shape[1])
    offsets, mean = sizes - sizes.mean(), values.mean(axis=0)
    slope = np.maximum(offsets @ (values - mean) / (offsets @ offsets), 0)
    scatter = np.square(values - mean - np.outer(offsets, slope)).sum(axis=0)
    explained = slope**2 * (offsets @ offsets) * max(len(sizes) - 2, 0.1)
    # Shrink the slope by the share of it that noise could explain.
    slope *= np.maximum(explained - scatter, 0) / np.maximum(explained, 1e-30)
    at_largest = mean + slope * offsets.max()
    # Sizes that hardly differ can give any slope. Far from them, growth is at most proportional.
    reach = min(size, largest + 10 * span)
    at_reach = at_largest + slope * (reach - largest)
    return at_reach / at_largest * (size / reach) ** np.minimum(slope * reach / at_reach, 1)
