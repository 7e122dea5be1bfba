"""Finds where a signal of several channels changes, with nothing for the user to set.

1. A long signal is thinned to bins, each with its mean and its maximum, so no peak is lost.
2. Each channel is divided by its own noise, which makes units irrelevant.
3. ruptures' PELT finds the changes of level.
4. PELT cuts a ramp into stairs, so cuts that one straight line spans as well are taken back.
5. The cuts that remain move to the exact sample.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasefit.errors import InputError

Array = NDArray[np.float64]

MOST_BINS = 2000
_SHORTEST_PHASE = 2
_DISTINCT = 3.0  # In units of noise.
_FAINTEST_NOISE = 0.03  # Of a channel's range: a noiseless channel must not cut at every ripple.


def segment(signal: ArrayLike) -> NDArray[np.int64]:
    """The indices at which a new phase starts, without 0, in an array (samples, channels).

    A one-dimensional array is one channel. NaN is a missing sample: the one before it holds.
    """
    return cuts_of(_clean(signal), resolution=0.0)


def cuts_of(signal: Array, resolution: Array | float) -> NDArray[np.int64]:
    """As `segment`, taking each channel's noise to be at least its `resolution`."""
    if len(signal) < 2 * _SHORTEST_PHASE:
        return np.empty(0, np.int64)
    low, high = signal.min(axis=0), signal.max(axis=0)
    span = high - low
    varies = span > np.maximum(1e-12 * np.maximum(abs(low), abs(high)), resolution)
    if not varies.any():
        return np.empty(0, np.int64)
    signal = (signal[:, varies] - low[varies]) / span[varies]
    floor = np.maximum(
        np.broadcast_to(resolution, span.shape)[varies] / span[varies], _FAINTEST_NOISE
    )

    width = -(-len(signal) // MOST_BINS)
    if width == 1:
        return _cut(signal / _noise(signal, floor), _SHORTEST_PHASE)
    starts = np.arange(0, len(signal) - width + 1, width)
    means = np.add.reduceat(signal, starts) / np.diff(starts, append=len(signal))[:, None]
    bins = np.hstack([means, np.maximum.reduceat(signal, starts)])
    cuts = _cut(bins / _noise(bins, np.tile(floor, 2)), shortest=1) * width
    signal /= _noise(signal, floor)
    return _sharpen(signal, _without_slivers(signal, _sharpen(signal, cuts, width), width), width)


def _clean(signal: ArrayLike) -> Array:
    try:
        values = np.asarray(signal, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"the signal must be an array of numbers: {error}") from error
    if values.ndim not in (1, 2):
        raise InputError(f"the signal must have shape (samples, channels), not {values.shape}")
    values = values[:, None] if values.ndim == 1 else values
    if np.isinf(values).any():
        raise InputError("the signal holds an infinite value; use NaN for a missing sample")
    known = ~np.isnan(values)
    if known.all():
        return values
    latest = np.where(known, np.arange(len(values))[:, None], known.argmax(axis=0))
    return np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(latest), axis=0))


def _noise(signal: Array, floor: Array) -> Array:
    """How far each channel moves without a change of phase.

    Differences between neighbours give white noise. A channel that wanders moves further over
    several samples than over one, and a stretch of it says that much less about its level.
    """
    lag = int(np.clip(len(signal) // 16, 1, 8))
    near, far = np.abs(np.diff(signal, axis=0)), np.abs(signal[lag:] - signal[:-lag])
    white = np.sqrt(np.mean(near**2, axis=0) / 2)
    typical_near, typical_far = np.quantile(near, 0.6, axis=0), np.quantile(far, 0.6, axis=0)
    wander = np.maximum(typical_far / np.maximum(typical_near, 1e-9), 1)
    # At worst a channel is a hundred or so independent values of its whole spread.
    most = signal.std(axis=0) * np.sqrt(max(len(signal) / 150, 1))
    noise = np.maximum(white, np.minimum(typical_far * wander**1.5, most))
    return np.maximum(noise, floor)


def _cut(signal: Array, shortest: int) -> NDArray[np.int64]:
    import ruptures  # Takes a second to import, which runs too short to cut are spared.

    penalty = 3 * np.log(len(signal)) + 2 * signal.shape[1]
    search = ruptures.KernelCPD(kernel="linear", min_size=shortest)
    edges = [0, *search.fit_predict(np.ascontiguousarray(signal), pen=penalty)]
    return np.array(_join_ramps(signal, edges, penalty)[1:-1], np.int64)


def _join_ramps(signal: Array, edges: list[int], penalty: float) -> list[int]:
    """Drop cuts, the least useful first, until each pays its way between straight lines."""
    time = np.arange(len(signal))[:, None]
    terms = np.stack([signal, signal * time, signal**2])
    sums = np.concatenate([np.zeros_like(terms[:, :1]), terms.cumsum(axis=1)], axis=1)

    def misfit(start: NDArray, end: NDArray) -> Array:
        total, moment, squares = sums[:, end] - sums[:, start]
        count, middle = (end - start)[:, None], (start + end - 1)[:, None] / 2
        spread = np.maximum(count * (count**2 - 1) / 12, 1e-9)
        slope_gain = np.where(count > 2, (moment - middle * total) ** 2 / spread, 0)
        return (squares - total**2 / count - slope_gain).sum(axis=1)

    while len(edges) > 2:
        at = np.array(edges)
        apart = misfit(at[:-1], at[1:])
        worth = misfit(at[:-2], at[2:]) - apart[:-1] - apart[1:]
        if worth.min() > penalty / 4:
            break
        del edges[int(worth.argmin()) + 1]
    return edges


def _without_slivers(signal: Array, cuts: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """A bin that straddles a change is like neither side, so it gets a cut at both of its ends."""
    edges, kept = [0, *cuts.tolist(), len(signal)], np.ones(len(cuts), bool)
    for i, (start, cut, end) in enumerate(zip(edges, edges[1:], edges[2:], strict=False)):
        if min(cut - start, end - cut) <= 2 * width:
            short, long = sorted((signal[start:cut], signal[cut:end]), key=len)
            apart = np.abs(short.mean(axis=0) - long.mean(axis=0)).max()
            kept[i] = max(apart, (short.max(axis=0) - long.max(axis=0)).max()) > _DISTINCT
    return cuts[kept]


def _sharpen(signal: Array, cuts: NDArray[np.int64], reach: int) -> NDArray[np.int64]:
    """Move each cut, by at most `reach`, to where the levels on its two sides differ most."""
    sums = np.vstack([np.zeros(signal.shape[1]), signal.cumsum(axis=0)])
    edges = [0, *cuts.tolist(), len(signal)]
    for _ in range(2):  # The second pass sees where the next cut went.
        for i in range(1, len(edges) - 1):
            start, end = edges[i - 1], edges[i + 1]
            at = np.arange(max(edges[i] - reach, start + 1), min(edges[i] + reach + 1, end))
            left, right = sums[at] - sums[start], sums[end] - sums[at]
            fit = (left**2).sum(axis=1) / (at - start) + (right**2).sum(axis=1) / (end - at)
            edges[i] = int(at[fit.argmax()])
    return np.array(edges[1:-1], np.int64)
