"""Lays an outline, which is in fractions of a run, on the clock of a job of unknown length."""

import numpy as np

from phasefit.reserve.plans import Array

_MOST_STEPS = 12


def spread(outline: Array, shortest_s: float, longest_s: float) -> tuple[Array, Array]:
    """Starts and levels that cover `outline` for every run time between the two."""
    steps = np.arange(len(outline))
    opens, closes = steps * shortest_s / len(outline), (steps + 1) * longest_s / len(outline)
    closes[-1] = np.inf
    starts = np.unique(np.append(opens, closes[:-1]))
    possible = (opens <= starts[:, None]) & (starts[:, None] < closes)
    levels = (possible * outline).max(axis=1)
    changes = np.append(True, levels[1:] != levels[:-1])
    return starts[changes], levels[changes]


def leeway(outline: Array, runs: Array) -> tuple[Array, Array]:
    """For each run, by what factors it could have been quicker, and slower, within `outline`."""
    count = len(outline)
    steps = np.arange(count)
    too_low = runs[:, :, None] > outline
    before, after = too_low & (steps < steps[:, None]), too_low & (steps > steps[:, None])
    opens = np.where(before.any(axis=2), count - before[:, :, ::-1].argmax(axis=2), 1e-9)
    closes = np.where(after.any(axis=2), after.argmax(axis=2), np.inf)
    quicker = (np.maximum(steps, 1) / opens).min(axis=1)
    slower = (closes / (steps + 1)).min(axis=1)
    return np.clip(quicker, 1, 1.25), np.clip(slower, 1, 1.25)


def area(starts: Array, levels: Array, until_s: float) -> float:
    return float(levels @ np.diff(np.minimum(starts, until_s), append=until_s))


def simplify(starts: Array, levels: Array, until_s: float) -> tuple[Array, Array]:
    """Join neighbouring steps at the higher level, those first that add the least area."""
    spans = np.diff(starts, append=max(until_s, starts[-1]) + until_s / 4)
    negligible = 0.002 * (spans @ levels)
    while len(levels) > 1:
        rise = np.diff(levels)
        added = np.where(rise > 0, rise * spans[:-1], -rise * spans[1:])
        join = int(added.argmin())
        if len(levels) <= _MOST_STEPS and added[join] > negligible:
            break
        kept = np.arange(len(levels)) != join + 1
        level, span = levels[join : join + 2].max(), spans[join : join + 2].sum()
        starts, levels, spans = starts[kept], levels[kept], spans[kept]
        levels[join], spans[join] = level, span
    return starts, levels
