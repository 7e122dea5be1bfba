"""Feature selection: finds the *drivers*, the features that a rule's memory or run time follows.

A job's features are the sizes of its inputs, and its numeric parameters, wildcards and config
values. A line is fitted to each feature alone. Those whose line explains at least half of the
variance are drivers, and the summed input stays one until another is clearly better.

For example, a k-mer counter may read the same file for k = 21, 31 and 41, and use 2, 3 and 4 GB.
The input explains nothing and `wildcards.k` everything, so a job is sized by its k.

A feature that is no driver matters only outside the range seen, of which the runs say nothing.
There the estimate is raised, or moved towards the declaration.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phasefit.reserve import bounds, trends
from phasefit.reserve.plans import Array

Features = Mapping[str, float | str]

INPUT = "input"
# Stands in for the input of a job that reads a pipe, or a file that its own group will write.
UPSTREAM = "upstream"
NO_DRIVER = ""
# The prefix of a feature's reciprocal, for needs that rise as a parameter falls.
_INVERSE = "1/"
_SETTINGS = ("params.", "config.")
_MAY_BE_INVERSE = (*_SETTINGS, "wildcards.")

# A feature must be known in this many runs to be a driver...
_FEWEST_RUNS = 3
# ...and in this many to replace the summed input.
_CONVINCING_RUNS = 6
# Each driver has a model of its own, so their number is limited.
_MOST_DRIVERS = 3
# A driver's line leaves at most this share of the variance unexplained.
_UNEXPLAINED = 0.5
# One driver is clearly better than another if it leaves only this share of what the other does.
_CLEARLY_BETTER = 0.25
# Values that vary by less than this share are taken to be constant.
_NOISE = 0.05
# Values outside the range seen are rounded to powers of this, so that jobs can share an answer.
_STEP = 1.05


def is_setting(name: str) -> bool:
    """Return whether the workflow's author sets this feature, so that any change may matter."""
    return name.startswith(_SETTINGS)


@dataclass(frozen=True)
class Position:
    """Where a job lies among the runs. Jobs in the same position get the same estimate."""

    sizes: tuple[tuple[str, float], ...]  # Its value of each driver, the best driver first.
    growth: float = 1.0  # To allow for the other features that are out of range.
    distrust: float = 0.0  # From 0, trust the runs, to 1, trust the declaration.
    remark: str = ""


def value_of(driver: str, features: Features) -> float:
    """Return a job's value of a driver, or NaN if its features have no such number."""
    if driver == NO_DRIVER:
        return 0.0
    value = features.get(driver.removeprefix(_INVERSE), math.nan)
    if isinstance(value, str):
        return math.nan
    if driver.startswith(_INVERSE):
        return 1 / (abs(value) or 1.0)
    return abs(value)


def columns_of(runs: Sequence[Features]) -> dict[str, Array]:
    """Return each numeric feature's values over the runs, and the reciprocals of parameters."""
    names = {name for run in runs for name, value in run.items() if not isinstance(value, str)}
    names |= {_INVERSE + name for name in names if name.startswith(_MAY_BE_INVERSE)}
    return {name: np.array([value_of(name, run) for run in runs]) for name in sorted(names)}


class Drivers:
    """The drivers of one quantity. `values` has a positive value for each run in `columns`."""

    def __init__(self, columns: Mapping[str, Array], values: Array) -> None:
        self._columns, self._values = columns, values
        self._ranges = {name: (np.nanmin(x), np.nanmax(x)) for name, x in columns.items()}
        self._scores: dict[str, float] = {}
        self._beyond: dict[tuple[str, str, float], tuple[float, float]] = {}
        self._chosen: dict[tuple[str, ...], list[str]] = {}

    def position(self, features: Features) -> Position:
        """Return the job's value of each driver, and what its other features add to the risk."""
        own = {name: value_of(name, features) for name in self._columns}
        own = {name: value for name, value in own.items() if not math.isnan(value)}
        if UPSTREAM in features and UPSTREAM not in own and len(self._values):
            return Position(
                ((NO_DRIVER, 0.0),), distrust=1, remark="its input is not there to measure"
            )
        if (names := tuple(own)) not in self._chosen:
            self._chosen[names] = self._choose(names)
        drivers = self._chosen[names]
        growth, distrust, remark = 1.0, 0.0, ""
        for name, value in own.items():
            if name not in drivers and value > self._ranges[name][1]:
                own_growth, own_distrust = self._outside(name, value, drivers[0])
                if (own_distrust, own_growth) > (distrust, growth):
                    remark = f"{name.removeprefix(_INVERSE)} is outside the range seen"
                growth, distrust = max(growth, own_growth), max(distrust, own_distrust)
        sizes = tuple((name, own.get(name, 0.0)) for name in drivers)
        return Position(sizes, growth, distrust, remark)

    def largest(self, driver: str) -> float:
        """Return the largest value of a driver in any run."""
        return self._ranges[driver][1] if driver != NO_DRIVER else 0.0

    def _choose(self, names: Sequence[str]) -> list[str]:
        """Return the drivers among the features with these names, the best first."""
        needed = min(_FEWEST_RUNS, len(self._values))
        usable = [name for name in names if self._known(name).sum() >= needed]
        usual = next((name for name in (INPUT, UPSTREAM) if name in usable), NO_DRIVER)
        ranked = sorted((name for name in usable if name != usual), key=self._unexplained)
        if not ranked or (least := self._unexplained(ranked[0])) > _UNEXPLAINED:
            return [usual]
        # Correlated features cannot be told apart, so all are kept, and the largest estimate holds.
        alike = min(_UNEXPLAINED, least / _CLEARLY_BETTER + _NOISE**2, self._unexplained(usual) * 2)
        drivers = [name for name in ranked[:_MOST_DRIVERS] if self._unexplained(name) <= alike]
        convincing = self._known(ranked[0]).sum() >= _CONVINCING_RUNS
        if convincing and least < _CLEARLY_BETTER * self._unexplained(usual):
            return drivers
        return sorted([usual, *drivers], key=self._unexplained)

    def _known(self, name: str) -> NDArray[np.bool_]:
        return ~np.isnan(self._columns[name])

    def _unexplained(self, name: str) -> float:
        """Return the share of the values' variance that a line in this feature leaves."""
        if name not in self._scores:
            self._scores[name] = 1.0
            if name != NO_DRIVER and self._ranges[name][0] < self._ranges[name][1]:
                known = self._known(name)
                x, values = self._columns[name][known], self._values[known, None]
                around_level = np.square(trends.level(values).residuals).mean()
                if around_level > _NOISE**2 and (line := trends.line(x, values, x.mean())):
                    self._scores[name] = float(np.square(line.residuals).mean() / around_level)
        return self._scores[name]

    def _outside(self, name: str, value: float, driver: str) -> tuple[float, float]:
        """Return the growth and the distrust for a feature's value above all those seen."""
        least, most = self._ranges[name]
        if least == most and is_setting(name.removeprefix(_INVERSE)):
            return 1.0, 1.0
        # A parameter that was always 0 has no ratios, so it is shifted by 1.
        shift = float(most == 0 and name.startswith(_MAY_BE_INVERSE))
        edge = most + shift or value / 1e9
        value = edge * _STEP ** math.ceil(math.log((value + shift) / edge, _STEP))
        if (name, driver, value) not in self._beyond:
            known = self._known(name)
            x, left = self._columns[name][known] + shift, self._unexplained_by(driver)[known, None]
            growth = float(trends.growth(x, left, value)[0])
            if name.startswith(_INVERSE) and growth < 1 + _NOISE:
                found = 1.0, 0.0  # Few needs rise as a number falls, and these runs show none.
            else:
                allowed = float(bounds.allowed_growth(x, value, growth))
                found = (
                    _STEP ** round(math.log(allowed, _STEP)),
                    round(bounds.distrust(x, value), 1),
                )
            self._beyond[name, driver, value] = found
        return self._beyond[name, driver, value]

    def _unexplained_by(self, driver: str) -> Array:
        """Return each run's value divided by what the driver's trend predicts for it."""
        left = np.ones(len(self._values))
        if driver == NO_DRIVER:
            return self._values / self._values.mean()
        known = self._known(driver)
        x = self._columns[driver][known]
        left[known] = np.exp(trends.best(x, self._values[known, None], x.mean()).residuals[:, 0])
        return left
