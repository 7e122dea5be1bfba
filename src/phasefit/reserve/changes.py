"""Notices that a rule's runs have begun to behave differently."""

from math import lgamma, log

import numpy as np

from phasefit.reserve.plans import Array

WINDOW = 400  # The latest runs that any model looks at.

_FALSE_ALARMS = 0.001
_LEAST_SHIFT = 0.1
_LOG_FACTORIALS = np.array([lgamma(n + 1) for n in range(WINDOW + 1)])


def since_last_change(sizes: Array, values: Array) -> int:
    """The index of the first run after the last change; 0 if there was none.

    There was one if the latest runs all lie among the highest, or all among the lowest, for their
    size, and chance would hardly ever order them so.
    """
    if len(values) < 8:
        return 0
    misses = _misses(sizes, values)
    first = max(_start_of_low_ending(misses), _start_of_low_ending(-misses))
    return first + since_last_change(sizes[first:], values[first:]) if first else 0


def _start_of_low_ending(misses: Array) -> int:
    count, factorial = len(misses), _LOG_FACTORIALS
    ranks = np.searchsorted(np.sort(misses), misses, side="right")
    last = np.arange(1, count - 2)
    worst = np.maximum.accumulate(ranks[::-1])[: len(last)]
    # The last m of n all rank r or lower with the chance C(r, m) / C(n, m).
    log_chance = (
        factorial[worst] - factorial[worst - last] - factorial[count] + factorial[count - last]
    )
    first = count - int(last[log_chance.argmin()])
    if log_chance.min() > log(_FALSE_ALARMS / count):
        return 0
    return first if np.median(misses[:first]) - np.median(misses[first:]) > _LEAST_SHIFT else 0


def _misses(sizes: Array, values: Array) -> Array:
    """How each run missed a power law that a change partway through does not bend.

    Its exponent comes from the differences between consecutive runs, of which a change spoils one.
    """
    logs, log_sizes = np.log(values), np.log(np.maximum(sizes, 1e-9 * sizes.max() or 1.0))
    run, rise = np.diff(log_sizes), np.diff(logs)
    telling = np.abs(run) > max(np.median(np.abs(run)) / 2, 1e-3)
    exponent = np.median(rise[telling] / run[telling]) if telling.sum() >= 3 else 0.0
    return logs - exponent * log_sizes
