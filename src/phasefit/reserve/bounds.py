"""An upper bound for a quantity that may grow with the input: memory, time or GPU memory.

A regression (`trends`) scales every earlier run to the new job's size, and a tail fitted to those
values (`tails`) gives the margin. Four candidates are tried: a constant and a line, each over all
runs and over those of nearest size. The lowest bound wins. A constant suits a need that has stopped
growing, a line one that has not, and the nearest runs one that bends.

For example, peaks of 2, 4 and 6 GB at inputs of 1, 2 and 3 GB all scale to 5 GB at an input of 2.5
GB. So the line bounds that job at 5 GB plus a margin, where the constant needs over 6 GB.

Above the largest size seen, the bound is extrapolated with a margin that widens with the distance.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from phasefit.reserve import trends
from phasefit.reserve.plans import Array
from phasefit.reserve.tails import LEAST_MARGIN, RiskPolicy, Tail

# How many runs of nearest size make the local candidates.
_NEIGHBOURS = 24
# High runs are believed to be absent near a size only if chance would hide them this rarely.
_NEGLIGIBLE_CHANCE = 0.003
# Extrapolated growth is raised to this power, so that its margin grows with it.
_GROWTH_MARGIN = 1.3
# The largest factor of growth that is allowed for without a slope in the runs to support it.
_MOST_GUESSED_GROWTH = 10.0
# Runs of a single size are trusted up to this multiple of it...
_TRUSTED_RATIO = 2.0
# ...and not at all from this much further out.
_DOUBTED_RATIO = 4.0


@dataclass(frozen=True)
class Bound:
    """The bound at one input size. Each array has a value for each column of the runs' values."""

    amount: Array  # What to reserve.
    observed: Array  # The same without a margin.
    scenarios: Array  # What each run would have needed at this size.
    runs: int  # How many of them decided the largest amount.
    sloped: bool  # Whether that amount depends on the size.


def bound(sizes: Array, values: Array, size: float, policy: RiskPolicy) -> Bound:
    """Return the bound at `size`, from the runs' `sizes` and a row of `values` for each run."""
    # Below the smallest size the line is not followed down: a need often has a fixed part.
    within = min(max(size, sizes.min()), sizes.max())
    found = _level_or_line(sizes, values, within, policy)
    near = np.arange(len(sizes))
    if len(sizes) > 1.25 * _NEIGHBOURS:
        near = trends.nearest(sizes, size, _NEIGHBOURS)
        found = _tighter_of(found, _level_or_line(sizes[near], values[near], within, policy))
    if size <= within:
        return found
    growth = trends.growth(sizes[near], values[near], size)
    # The runs' scatter and the extrapolation's error are independent, so they add in quadrature.
    margins = (
        np.log(found.amount / found.observed),
        np.log(allowed_growth(sizes, size, growth) / growth),
    )
    return Bound(
        found.observed * growth * np.exp(np.hypot(*margins)),
        found.observed * growth,
        found.scenarios * growth,
        found.runs,
        found.sloped or bool(growth.max() > 1),
    )


def allowed_growth(sizes: Array, size: float, growth: Array | float) -> Array:
    """Return the factor to reserve for a size above all `sizes`, whose line predicts `growth`."""
    allowed = np.maximum(growth**_GROWTH_MARGIN, _guessed_growth(sizes, size))
    return np.minimum(allowed, np.maximum(2 * growth, _MOST_GUESSED_GROWTH))


def distrust(sizes: Array, size: float) -> float:
    """Return how little the runs say about `size`: 0 near their `sizes`, and 1 far above them.

    The wider the range of the sizes, the further beyond it they are trusted.
    """
    if size <= sizes.max():
        return 0.0
    distance, covered = _beyond(sizes, size)
    return min(max((distance - log(_TRUSTED_RATIO) - covered / 2) / log(_DOUBTED_RATIO), 0), 1)


def blend_toward(amount: float, declared: float | None, share: float) -> float:
    """Raise `amount` towards a larger `declared` amount, by `share` of the way on a log scale."""
    if not declared or amount >= declared or share <= 0:
        return amount
    return declared if share >= 1 else amount * (declared / amount) ** share


def _level_or_line(sizes: Array, values: Array, size: float, policy: RiskPolicy) -> Bound:
    """Return, for each column, the lower of the bounds that a constant and a line give."""
    found = filter(None, (trends.level(values), trends.line(sizes, values, size)))
    both = np.concatenate([trend.centre + trend.residuals for trend in found], axis=1)
    tail = Tail.of(both, policy.prior_excess)
    amounts, level = tail.cheapest_level(policy.kill_cost), np.arange(values.shape[1])
    line = level + len(amounts) - len(level)  # The level again, where there is no line.
    sloped = amounts[line] < amounts[level]
    chosen = np.where(sloped, line, level)
    amount, observed, scenarios = (np.exp(logs[..., chosen]) for logs in (amounts, tail.top, both))
    return Bound(amount, observed, scenarios, len(sizes), bool(sloped[amount.argmax()]))


def _tighter_of(wide: Bound, near: Bound) -> Bound:
    """Combine the bound from all runs with that from the nearest runs, column by column."""
    # High runs that are rare at every size may be absent from the nearest by mere chance.
    higher = (wide.scenarios > near.amount).mean(axis=0)
    by_chance = (higher > 0) & ((1 - higher) ** near.runs > _NEGLIGIBLE_CHANCE)
    near_observed = np.where(by_chance, np.maximum(near.observed, wide.observed), near.observed)
    near_amount = np.maximum(near.amount, near_observed * (1 + LEAST_MARGIN))
    # A high value among the nearest runs is no outlier, however rare it is among all.
    wide_observed = np.maximum(wide.observed, near.observed)
    wide_amount = np.maximum(wide.amount, wide_observed * (1 + LEAST_MARGIN))
    amount = np.minimum(near_amount, wide_amount)
    observed = np.where(near_amount < wide_amount, near_observed, wide_observed)
    top = amount.argmax()
    decided = near if near_amount[top] < wide_amount[top] and not by_chance[top] else wide
    return replace(decided, amount=amount, observed=observed, scenarios=wide.scenarios)


def _guessed_growth(sizes: Array, size: float) -> float:
    """Return the growth to assume at `size` where the runs show no slope.

    It is 1 just above a wide range of sizes, and proportional to the input far above a narrow one.
    """
    distance, covered = _beyond(sizes, size)
    unknown = distance / (distance + covered) if distance else 0.0
    return min(float(np.exp(distance * unknown**2)), _MOST_GUESSED_GROWTH)


def _beyond(sizes: Array, size: float) -> tuple[float, float]:
    """Return the log ratios of `size` to the largest size, and of the largest to the smallest."""
    largest = max(sizes.max(), 1e-9 * size)
    return log(size / largest), log(largest / max(sizes.min(), largest / 10))
