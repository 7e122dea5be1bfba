"""Chooses a safety margin from the upper tail of earlier values.

This is the peaks-over-threshold method. The largest few values are taken to exceed a threshold by
exponential amounts. The exponential's scale is unknown and has a conjugate prior, so the next value
has a Pareto tail: long when the values are few or scattered, and short when many agree. The margin
is set where a little more of it would cost as much as the kills that it prevents.

For example, under the policy for memory, peaks that all equal 1 GB lead to a reservation of 1.53 GB
after one run, 1.06 GB after five and 1.01 GB after fifty.

All values are logarithms, so a difference is a ratio and nothing depends on units.
"""

from dataclasses import dataclass

import numpy as np

from phasefit.reserve.plans import Array

# Every reservation is at least this share above the largest value that is no outlier.
LEAST_MARGIN = 0.01

# Whatever a kill costs, its chance is held below this...
_MOST_RISK = 0.018
# ...unless that takes a larger margin than this, as a logarithm: 65%.
_MOST_MARGIN = 0.5
# This share of the values, from the top, are ignored as outliers: one in every 125 runs.
_OUTLIER_SHARE = 0.008
# The most values that the tail is fitted to.
_TAIL_LENGTH = 8
# The prior weighs as much as this many values.
_PRIOR_RUNS = 2


@dataclass(frozen=True)
class RiskPolicy:
    """How wide a resource's margins are."""

    prior_excess: float  # How much runs are taken to differ before any has been seen.
    kill_cost: float  # What a kill costs, in whole reservations.


@dataclass(frozen=True)
class Tail:
    """A Pareto tail above the threshold `start`, for each column of a sample."""

    start: Array
    share: float  # The chance of exceeding `start`.
    scale: Array
    shape: float
    top: Array  # The largest value that is no outlier.

    @classmethod
    def of(cls, values: Array, prior_excess: float) -> "Tail":
        """Fit a tail to each column of `values`, which has a row for each run."""
        count = len(values)
        kept = count - int(count * _OUTLIER_SHARE)
        length = min(kept // 2, _TAIL_LENGTH)
        largest = np.sort(values, axis=0)[kept - length - 1 : kept]
        excess = (largest[1:] - largest[0]).sum(axis=0)
        # The prior stands for kinds of run not yet seen, so it fades as runs accumulate.
        scale = excess + _PRIOR_RUNS * prior_excess / count
        return cls(largest[0], (length + 1) / (count + 1), scale, length + _PRIOR_RUNS, largest[-1])

    def exceeded_with(self, risk: Array | float) -> Array:
        """Return the value that the next run exceeds with the chance `risk`."""
        return self.start + self.scale * ((self.share / risk) ** (1 / self.shape) - 1)

    def cheapest_level(self, kill_cost: float) -> Array:
        """Return the reservation with the least expected cost, within the limits on risk.

        That is where the tail's density times `kill_cost` equals the cost of a little more margin.
        """

        def where_density_is(density: Array | float) -> Array:
            odds = self.share * self.shape / (self.scale * density)
            return self.start + self.scale * (odds ** (1 / (self.shape + 1)) - 1)

        level = where_density_is(1 / kill_cost)
        for _ in range(2):  # A wide margin makes each further percent dearer, so iterate.
            dearer = np.exp(np.minimum(np.maximum(level - self.top, 0), 3))
            level = (level + where_density_is(dearer / kill_cost)) / 2
        safe = np.minimum(self.exceeded_with(_MOST_RISK), self.top + _MOST_MARGIN)
        return np.maximum(level, np.maximum(safe, self.top + LEAST_MARGIN))
