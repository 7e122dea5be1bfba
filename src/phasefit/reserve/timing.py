"""Turns an outline, which is in fractions of a run, into steps on the clock.

The run time is known only to lie in a range. Each part of the outline may therefore begin as early
as in the shortest run, and end as late as in the longest. The *envelope* is the highest part that
is possible at each moment. For the outline [1, 4, 1, 1] and run times from 40 to 80 s, the peak may
begin at 10 s and last until 40 s. So the envelope is 1 from 0 s, 4 from 10 s and 1 from 40 s.
"""

import numpy as np

from phasefit.reserve.plans import Array

# A plan has at most this many steps, which keeps packing fast.
_MOST_STEPS = 12
# The largest change of speed that `speed_tolerance` looks for.
_MOST_TOLERANCE = 1.25


def envelope(outline: Array, shortest_s: float, longest_s: float) -> tuple[Array, Array]:
    """Return the starts and levels that cover `outline` at every run time between the two."""
    (starts,), (levels,) = _envelopes(outline, np.array([shortest_s]), np.array([longest_s]))
    lasting = np.append(starts[1:] > starts[:-1], True)
    starts, levels = starts[lasting], levels[lasting]
    changes = np.append(True, levels[1:] != levels[:-1])
    return starts[changes], levels[changes]


def areas(outline: Array, shortest_s: Array, longest_s: Array, until_s: float) -> Array:
    """Return the area up to `until_s` under the envelope of each pair of run times."""
    return area(*_envelopes(outline, shortest_s, longest_s), until_s)


def area(starts: Array, levels: Array, until_s: float) -> Array:
    """Return the area up to `until_s` under a step function, such as byte-seconds."""
    return (levels * np.diff(np.minimum(starts, until_s), append=until_s)).sum(axis=-1)


def _envelopes(outline: Array, shortest_s: Array, longest_s: Array) -> tuple[Array, Array]:
    """Return starts and levels with a row for each pair of run times. Levels may repeat."""
    count = len(outline)
    steps = np.arange(count)
    moments = np.hstack([steps * shortest_s[:, None], steps[1:] * longest_s[:, None]]) / count
    order = moments.argsort(axis=1, kind="stable")
    opening = order < count
    possible = np.stack([(~opening).cumsum(axis=1), opening.cumsum(axis=1)], axis=2)
    levels = np.maximum.reduceat(np.append(outline, 0), possible.ravel())[::2]
    return np.sort(moments, axis=1), levels.reshape(moments.shape)


def speed_tolerance(outline: Array, runs: Array) -> tuple[Array, Array]:
    """Return the factors by which each run could have been quicker, and slower, unharmed.

    A run is unharmed as long as it stays below `outline`. `runs` has an outline in each row.
    """
    count = len(outline)
    steps = np.arange(count)
    distances = np.arange(1, int(count * (_MOST_TOLERANCE - 1)) + 2)[:, None]
    padded = np.append(outline, np.inf)  # Beyond either end, there is room for anything.

    def room(direction: int) -> Array:
        """Return by how many steps each value can move before it meets a lower outline."""
        lowest = np.minimum.accumulate(padded[np.clip(steps + direction * distances, -1, count)])
        return (runs <= lowest[:, None]).sum(axis=0, dtype=np.int16)

    quicker = (np.maximum(steps, 1) / np.maximum(steps - room(-1), 1e-9)).min(axis=1)
    slower = 1 + (room(1) / (steps + 1)).min(axis=1)
    return np.clip(quicker, 1, _MOST_TOLERANCE), np.clip(slower, 1, _MOST_TOLERANCE)


def simplify(starts: Array, levels: Array, until_s: float) -> tuple[Array, Array]:
    """Return a step function with few steps that is nowhere lower than the given one.

    Neighbouring steps are joined at the higher level, starting with those that add the least area.
    """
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
