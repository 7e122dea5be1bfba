"""How far above its earlier values the next one may lie.

All values are logarithms, so nothing here depends on units. The largest few are taken to exceed
the rest by exponential amounts of unknown size, which gives the next value a Pareto tail: long
when there are few values or they scatter, short when many agree.
"""

from dataclasses import dataclass

import numpy as np

from phasefit.reserve.plans import Array

LEAST_MARGIN = 0.01

# The chance of a kill is held below _MOST_RISK, unless that takes more than _MOST_MARGIN.
_MOST_RISK = 0.018
_MOST_MARGIN = 0.5
# With enough runs the very largest are outliers, but never more than this share of them.
_OUTLIER_SHARE = 0.008
_TAIL_LENGTH = 8
_PRIOR_RUNS = 2


@dataclass(frozen=True)
class Caution:
    prior_excess: float  # How much runs are taken to differ before any has been seen.
    kill_price: float  # What a kill costs, in whole reservations.


@dataclass(frozen=True)
class Tail:
    """One tail for each column of a sample."""

    start: Array
    share: float  # The chance of exceeding `start`.
    scale: Array
    shape: float
    top: Array  # The largest value that is no outlier.

    @classmethod
    def of(cls, values: Array, prior_excess: float) -> "Tail":
        count = len(values)
        kept = count - int(count * _OUTLIER_SHARE)
        length = min(kept // 2, _TAIL_LENGTH)
        largest = np.sort(values, axis=0)[kept - length - 1 : kept]
        excess = (largest[1:] - largest[0]).sum(axis=0)
        # The prior speaks for kinds of run not yet seen, and those grow rare.
        scale = excess + _PRIOR_RUNS * prior_excess / count
        return cls(largest[0], (length + 1) / (count + 1), scale, length + _PRIOR_RUNS, largest[-1])

    def at_risk(self, risk: Array | float) -> Array:
        """The value that is exceeded with the chance `risk`."""
        return self.start + self.scale * ((self.share / risk) ** (1 / self.shape) - 1)

    def cheapest(self, kill_price: float) -> Array:
        """The value at which a little more margin costs as much as the kills that it prevents."""

        def where_density_is(density: Array | float) -> Array:
            odds = self.share * self.shape / (self.scale * density)
            return self.start + self.scale * (odds ** (1 / (self.shape + 1)) - 1)

        level = where_density_is(1 / kill_price)
        for _ in range(2):  # Each further bit of margin is a share of a larger amount.
            dearer = np.exp(np.minimum(np.maximum(level - self.top, 0), 3))
            level = (level + where_density_is(dearer / kill_price)) / 2
        safe = np.minimum(self.at_risk(_MOST_RISK), self.top + _MOST_MARGIN)
        return np.maximum(level, np.maximum(safe, self.top + LEAST_MARGIN))
