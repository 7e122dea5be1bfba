"""Lays an outline, which is in fractions of a run, on the clock of a job of unknown length."""

import numpy as np

from phasefit.reserve.plans import Array

_MOST_STEPS = 12
_MOST_LEEWAY = 1.25


def spread(outline: Array, shortest_s: float, longest_s: float) -> tuple[Array, Array]:
    """Starts and levels that cover `outline` for every run time between the two."""
    (starts,), (levels,) = _spreads(outline, np.array([shortest_s]), np.array([longest_s]))
    lasting = np.append(starts[1:] > starts[:-1], True)
    starts, levels = starts[lasting], levels[lasting]
    changes = np.append(True, levels[1:] != levels[:-1])
    return starts[changes], levels[changes]


def areas(outline: Array, shortest_s: Array, longest_s: Array, until_s: float) -> Array:
    """What the spread for each pair of run times reserves up to `until_s`."""
    return area(*_spreads(outline, shortest_s, longest_s), until_s)


def area(starts: Array, levels: Array, until_s: float) -> Array:
    return (levels * np.diff(np.minimum(starts, until_s), append=until_s)).sum(axis=-1)


def _spreads(outline: Array, shortest_s: Array, longest_s: Array) -> tuple[Array, Array]:
    """A row for each pair: the moments at which a step may begin or must end, and the levels."""
    count = len(outline)
    steps = np.arange(count)
    moments = np.hstack([steps * shortest_s[:, None], steps[1:] * longest_s[:, None]]) / count
    order = moments.argsort(axis=1, kind="stable")
    opening = order < count
    possible = np.stack([(~opening).cumsum(axis=1), opening.cumsum(axis=1)], axis=2)
    levels = np.maximum.reduceat(np.append(outline, 0), possible.ravel())[::2]
    return np.sort(moments, axis=1), levels.reshape(moments.shape)


def leeway(outline: Array, runs: Array) -> tuple[Array, Array]:
    """For each run, by what factors it could have been quicker, and slower, within `outline`."""
    count = len(outline)
    steps = np.arange(count)
    distances = np.arange(1, int(count * (_MOST_LEEWAY - 1)) + 2)[:, None]
    padded = np.append(outline, np.inf)  # Beyond either end, there is room for anything.

    def room(direction: int) -> Array:
        """By how many steps each value can move before it meets a lower one."""
        lowest = np.minimum.accumulate(padded[np.clip(steps + direction * distances, -1, count)])
        return (runs <= lowest[:, None]).sum(axis=0, dtype=np.int16)

    quicker = (np.maximum(steps, 1) / np.maximum(steps - room(-1), 1e-9)).min(axis=1)
    slower = 1 + (room(1) / (steps + 1)).min(axis=1)
    return np.clip(quicker, 1, _MOST_LEEWAY), np.clip(slower, 1, _MOST_LEEWAY)


def simplify(starts: Array, levels: Array, until_s: float) -> tuple[Array, Array]:
    """Join neighbouring steps at the higher level, those first that add the least area."""
    lengths = np.diff(starts, append=max(until_s, starts[-1]) + until_s / 4)
    negligible = 0.002 * (lengths @ levels)
    # Lists, since there are many joins and each touches only its neighbours.
    begins, heights, spans = starts.tolist(), levels.tolist(), lengths.tolist()

    def cost(step: int) -> float:
        rise = heights[step + 1] - heights[step]
        return rise * spans[step] if rise > 0 else -rise * spans[step + 1]

    added = [cost(step) for step in range(len(heights) - 1)]
    while added and (len(heights) > _MOST_STEPS or min(added) <= negligible):
        join = added.index(min(added))
        del begins[join + 1], added[join]
        heights[join] = max(heights[join], heights.pop(join + 1))
        spans[join] += spans.pop(join + 1)
        for step in range(max(join - 1, 0), min(join + 1, len(added))):
            added[step] = cost(step)
    return np.array(begins), np.array(heights)
