"""The models of every rule in a history. They keep learning while a workflow runs."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from phasefit.files import StrPath
from phasefit.history import run_arrays
from phasefit.history.run_arrays import RunArrays
from phasefit.reserve.changes import WINDOW
from phasefit.reserve.drivers import INPUT, UPSTREAM, Drivers, Features, Position
from phasefit.reserve.plans import Declared, Kill
from phasefit.reserve.reservation import Reservation
from phasefit.reserve.rule_fit import CodeVersion, prepared, selected

# A rule with thousands of jobs would be slow to fit for each. So after this many queries, sizes are
# rounded up and jobs share their answers.
_EXACT_ANSWERS = 32
# The significant bits that the rounding keeps. It adds at most 3%.
_SIZE_BITS = 6


class Fits:
    """Answers what a job of any rule should reserve. Only `add` and `set_running` change it."""

    def __init__(self, runs: RunArrays) -> None:
        self._history = runs
        self._runs: dict[str, RunArrays] = {}
        self._running: dict[str, RunArrays] = {}
        self._versions: dict[str, dict[str, CodeVersion]] = {}
        self._answers: dict[str, dict[tuple, Reservation]] = {}
        self._questions: Counter[str] = Counter()

    @classmethod
    def from_history(cls, directory: StrPath = ".phasefit") -> "Fits":
        """Load each rule's latest runs from the history in `directory`."""
        return cls(run_arrays.latest_runs(Path(directory), WINDOW))

    def add(self, run: Mapping[str, Any]) -> None:
        """Learn from a run that finished or ran out of something, as a row of `history.runs`."""
        runs = _joined(self._runs_of(run["rule"]), prepared(run_arrays.of_rows([run])))
        self._runs[run["rule"]] = selected(runs, slice(-WINDOW, None))
        self._forget(run["rule"])

    def set_running(self, rule: str, runs: Sequence[Mapping[str, Any]]) -> None:
        """Take a rule's unfinished runs as lower bounds, in place of those given before."""
        self._running[rule] = prepared(run_arrays.of_rows(runs))
        self._forget(rule)

    def reserve(
        self,
        rule: str,
        input_bytes: float | None,
        declared: Declared | None = None,
        code_hash: str = "",
        kills: Sequence[Kill] = (),
        *,
        features: Features | None = None,
        margin: float = 0.0,
    ) -> Reservation:
        """Return what one job should get. An unknown input is taken to be the largest seen.

        `code_hash` identifies the rule's code, and `kills` are the job's earlier attempts.
        `features` are as in the history's column of that name. `margin` is a share to add to each
        amount.
        """
        features, declared = dict(features or {}), declared or Declared()
        fit = self._version(rule, code_hash).fit(features)
        size = fit.largest_input if input_bytes is None else float(input_bytes)
        if UPSTREAM not in features:
            features[INPUT] = size
        for_memory, for_time = (drivers.position(features) for drivers in fit.drivers)
        if kills:
            return Reservation(fit, size, (for_memory, for_time), declared, kills, margin)
        self._questions[rule] += 1
        if self._questions[rule] > _EXACT_ANSWERS:
            size = _rounded(size, fit.largest_input)
            for_memory, for_time = (
                _rounded_position(for_memory, fit.drivers[0]),
                _rounded_position(for_time, fit.drivers[1]),
            )
        answers = self._answers.setdefault(rule, {})
        if (question := (fit, size, for_memory, for_time, declared, margin)) not in answers:
            answers[question] = Reservation(fit, size, (for_memory, for_time), declared, (), margin)
        return answers[question]

    def _runs_of(self, rule: str) -> RunArrays:
        if rule not in self._runs:
            self._runs[rule] = prepared(selected(self._history, self._history["rule"] == rule))
        return self._runs[rule]

    def _version(self, rule: str, code_hash: str) -> CodeVersion:
        versions = self._versions.setdefault(rule, {})
        if code_hash not in versions:
            runs = self._runs_of(rule)
            if rule in self._running:
                runs = _joined(runs, self._running[rule])
            versions[code_hash] = CodeVersion(runs, code_hash)
        return versions[code_hash]

    def _forget(self, rule: str) -> None:
        for known in (self._versions, self._answers, self._questions):
            known.pop(rule, None)


def _joined(earlier: RunArrays, later: RunArrays) -> RunArrays:
    return {name: np.concatenate([values, later[name]]) for name, values in earlier.items()}


def _rounded_position(position: Position, drivers: Drivers) -> Position:
    sizes = tuple((name, _rounded(size, drivers.largest(name))) for name, size in position.sizes)
    return replace(position, sizes=sizes)


def _rounded(size: float, largest: float) -> float:
    """Round a size up to `_SIZE_BITS` bits, but not from within the range seen to outside it."""
    fraction, exponent = math.frexp(size)
    rounded = math.ldexp(math.ceil(fraction * 2**_SIZE_BITS), exponent - _SIZE_BITS)
    return min(rounded, largest) if size <= largest else rounded
