"""Detects a change point in a rule's runs, so that those from before it can be dropped.

The trend with input size is removed first. A rank test then asks whether the latest runs are all
among the highest, or all among the lowest. For example, if the last 5 of 50 runs are the 5 highest,
chance would order them so once in two million times. The rule has changed, and only those 5 count.
"""

from math import lgamma, log

import numpy as np

from phasefit.reserve.plans import Array

WINDOW = 400  # The latest runs that any model looks at.

# The test's significance level, which is divided among all possible change points.
_FALSE_ALARMS = 0.001
# A change counts only if the median moves by this much, as a logarithm: about 10%.
_LEAST_SHIFT = 0.1
_LOG_FACTORIALS = np.array([lgamma(n + 1) for n in range(WINDOW + 1)])


def since_last_change(sizes: Array, values: Array) -> int:
    """Return the index of the first run after the last change, or 0 if there was none."""
    if len(values) < 8:
        return 0
    residuals = _residuals(sizes, values)
    first = max(_start_of_low_ending(residuals), _start_of_low_ending(-residuals))
    return first + since_last_change(sizes[first:], values[first:]) if first else 0


def _start_of_low_ending(residuals: Array) -> int:
    """Return where a significantly low final stretch of the residuals starts, or 0."""
    count, factorial = len(residuals), _LOG_FACTORIALS
    ranks = np.searchsorted(np.sort(residuals), residuals, side="right")
    last = np.arange(1, count - 2)
    worst = np.maximum.accumulate(ranks[::-1])[: len(last)]
    # The last m of n all rank r or lower with the chance C(r, m) / C(n, m).
    log_chance = (
        factorial[worst] - factorial[worst - last] - factorial[count] + factorial[count - last]
    )
    first = count - int(last[log_chance.argmin()])
    if log_chance.min() > log(_FALSE_ALARMS / count):
        return 0
    return (
        first if np.median(residuals[:first]) - np.median(residuals[first:]) > _LEAST_SHIFT else 0
    )


def _residuals(sizes: Array, values: Array) -> Array:
    """Return each run's log residual from a power law in its size.

    The exponent is a median over consecutive pairs of runs. A change spoils only one pair, so it
    does not bend the fit.
    """
    logs, log_sizes = np.log(values), np.log(np.maximum(sizes, 1e-9 * sizes.max() or 1.0))
    run, rise = np.diff(log_sizes), np.diff(logs)
    informative = np.abs(run) > max(np.median(np.abs(run)) / 2, 1e-3)
    exponent = np.median(rise[informative] / run[informative]) if informative.sum() >= 3 else 0.0
    return logs - exponent * log_sizes
