"""Change point detection for a signal of several channels, with no parameter to set.

1. A long signal is reduced to bins, each with its mean and its maximum, so no peak is lost.
2. Each channel is divided by its own noise, which makes units irrelevant.
3. ruptures' PELT finds the changes of level.
4. PELT cuts a ramp into stairs, so a cut is dropped if one straight line fits both sides as well.
5. The cuts that remain are moved to the exact sample.

For example, 50 samples at 1 followed by 50 at 8 give the cut [50], and a steady climb gives none.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasefit.errors import InputError

Array = NDArray[np.float64]

# The longest signal that PELT is given, which bounds its time.
MOST_BINS = 2000
# In samples.
_SHORTEST_PHASE = 2
# A very short phase is kept only if it differs from its neighbour by this many times the noise.
_DISTINCT = 3.0
# The least noise assumed, as a share of a channel's range. Without it, a noiseless channel would be
# cut at every ripple.
_FAINTEST_NOISE = 0.03


def segment(signal: ArrayLike) -> NDArray[np.int64]:
    """Return the indices at which a new phase starts, without 0.

    `signal` has the shape (samples, channels), or is one channel. NaN is a missing sample, in whose
    place the one before it holds.
    """
    return cuts_of(_clean(signal), resolution=0.0)


def cuts_of(signal: Array, resolution: Array | float) -> NDArray[np.int64]:
    """Segment a signal without NaN, taking each channel's noise to be at least `resolution`."""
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
    return _refine(signal, _without_slivers(signal, _refine(signal, cuts, width), width), width)


def _clean(signal: ArrayLike) -> Array:
    """Check a signal, and return it in two dimensions with its missing samples filled in."""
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
    """Return how far each channel moves without a change of phase, and at least `floor`.

    Differences between neighbours measure white noise. A channel with autocorrelated noise moves
    further over several samples than over one. A stretch of it says less about its level, so its
    noise is taken to be larger.
    """
    lag = int(np.clip(len(signal) // 16, 1, 8))
    near, far = np.abs(np.diff(signal, axis=0)), np.abs(signal[lag:] - signal[:-lag])
    white = np.sqrt(np.mean(near**2, axis=0) / 2)
    typical_near, typical_far = np.quantile(near, 0.6, axis=0), np.quantile(far, 0.6, axis=0)
    wander = np.maximum(typical_far / np.maximum(typical_near, 1e-9), 1)
    # The cap treats a channel as 150 independent values with its whole standard deviation.
    most = signal.std(axis=0) * np.sqrt(max(len(signal) / 150, 1))
    noise = np.maximum(white, np.minimum(typical_far * wander**1.5, most))
    return np.maximum(noise, floor)


def _cut(signal: Array, shortest: int) -> NDArray[np.int64]:
    """Return the cuts of a signal in units of noise, with phases of at least `shortest` rows."""
    import ruptures  # It takes a second to import, so that waits until there is something to cut.

    penalty = 3 * np.log(len(signal)) + 2 * signal.shape[1]
    search = ruptures.KernelCPD(kernel="linear", min_size=shortest)
    edges = [0, *search.fit_predict(np.ascontiguousarray(signal), pen=penalty)]
    return np.array(_join_ramps(signal, edges, penalty)[1:-1], np.int64)


def _join_ramps(signal: Array, edges: list[int], penalty: float) -> list[int]:
    """Return `edges` without the cuts that hardly improve a piecewise linear fit.

    The least useful cut is dropped first, until each one left gains a quarter of `penalty`.
    """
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
        gain = misfit(at[:-2], at[2:]) - apart[:-1] - apart[1:]
        if gain.min() > penalty / 4:
            break
        del edges[int(gain.argmin()) + 1]
    return edges


def _without_slivers(signal: Array, cuts: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Return `cuts` without those that only set off a bin or two from a similar neighbour.

    A bin that straddles a change is like neither side, so PELT cuts at both of its ends.
    """
    edges, kept = [0, *cuts.tolist(), len(signal)], np.ones(len(cuts), bool)
    for i, (start, cut, end) in enumerate(zip(edges, edges[1:], edges[2:], strict=False)):
        if min(cut - start, end - cut) <= 2 * width:
            short, long = sorted((signal[start:cut], signal[cut:end]), key=len)
            apart = np.abs(short.mean(axis=0) - long.mean(axis=0)).max()
            kept[i] = max(apart, (short.max(axis=0) - long.max(axis=0)).max()) > _DISTINCT
    return cuts[kept]


def _refine(signal: Array, cuts: NDArray[np.int64], reach: int) -> NDArray[np.int64]:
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
