"""What a quantity will be at one input size, judging by the runs of similar size.

Values are positive, with a row for each run. Each column is a quantity of its own.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phasefit.reserve.plans import Array


@dataclass(frozen=True)
class Trend:
    """In logarithms, for each column: the value expected, and how earlier runs missed theirs."""

    centre: Array
    misses: Array


def nearest(sizes: Array, size: float, count: int) -> NDArray[np.intp]:
    """Indices of `count` runs, as many larger as smaller. Of many of this size, the latest."""
    if count >= len(sizes):
        return np.arange(len(sizes))
    order = np.argsort(sizes, kind="stable")
    first, last = np.count_nonzero(sizes < size), np.count_nonzero(sizes <= size)
    if last - first >= count:
        return order[last - count : last]
    start = min(max(int(first + last - count) // 2, 0), len(sizes) - count)
    return order[start : start + count]


def level(values: Array) -> Trend:
    """The quantity does not depend on the input."""
    logs = np.log(values)
    centre = logs.mean(axis=0)
    return Trend(centre, logs - centre)


def line(sizes: Array, values: Array, size: float) -> Trend | None:
    """A rising straight line with errors in proportion to it, or None where sizes are too few."""
    span = sizes.max() - sizes.min()
    if len(sizes) < 3 or span <= 1e-9 * sizes.max():
        return None
    x = ((sizes - size) / span)[:, None]  # So that the intercept is the answer.
    least = values.min(axis=0) / 2
    summed = np.ones(len(sizes)).dot  # Less overhead than sum(axis=0), which counts here.
    fitted, halves = summed(values) / len(sizes), values / 2
    for _ in range(3):
        weights = 1 / np.square(np.maximum(fitted, halves))
        total = summed(weights)
        weights /= total
        mean_x, mean_y = summed(weights * x), summed(weights * values)
        offsets = x - mean_x
        levers = weights * offsets
        spread = summed(levers * offsets)
        slope = np.maximum(summed(levers * values) / spread, 0)
        fitted = np.maximum(mean_y + slope * offsets, least)
    expected = np.maximum(mean_y - slope * mean_x, least)
    # A run pulls the line towards itself, and the line is less sure far from the runs.
    pull = np.minimum(weights + levers * offsets / spread, 0.95)
    doubt = np.minimum((1 + mean_x**2 / spread) / (expected**2 * total), 8)
    return Trend(np.log(expected), np.log(values / fitted) * np.sqrt((1 + doubt) / (1 - pull)))


def best(sizes: Array, values: Array, size: float) -> Trend:
    """The line, if it misses by less than the level does. Beyond the sizes seen it grows on."""
    within = min(size, sizes.max())
    flat, sloped = level(values), line(sizes, values, within)
    inflation = (len(sizes) + 1) / max(len(sizes) - 1, 1)
    better = sloped and np.square(sloped.misses).sum() < np.square(flat.misses).sum() * inflation
    trend = sloped if sloped and better else flat
    if size == within:
        return trend
    return Trend(trend.centre + np.log(growth(sizes, values, size)), trend.misses)


def growth(sizes: Array, values: Array, size: float) -> Array:
    """By what factor the largest runs' line rises from the largest input to `size`, beyond it."""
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
    slope *= np.maximum(explained - scatter, 0) / np.maximum(explained, 1e-30)  # Less the noise.
    at_largest = mean + slope * offsets.max()
    # Sizes that hardly differ can give any slope. Far from them, growth is at most proportional.
    reach = min(size, largest + 10 * span)
    at_reach = at_largest + slope * (reach - largest)
    return at_reach / at_largest * (size / reach) ** np.minimum(slope * reach / at_reach, 1)
