"""Reads a sweep's table as matrices of costs, so that training and scoring need no device.

A *state* is a point at which the autotuner decides: a stage of one graph's run, or the start of
that run. An *option* is a schedule that was timed there, such as "direction=pull,frontier=bitmap".
A *label* is one pattern's part of an option, such as "direction=pull".
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from phasefit.errors import InputError
from phasefit.graph.schedule.models import Machine
from phasefit.results import tuner

ITERATION = "iteration"


@dataclass(frozen=True)
class Decision:
    """The times `seconds[state, option]`. `states` has each state's graph, family and features."""

    states: pd.DataFrame
    options: list[str]
    seconds: np.ndarray

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        return {name: self.states[name].to_numpy() for name in tuner.FEATURES}

    def total(self, by_state: np.ndarray) -> pd.Series:
        """Return the sum of a value over the states of each graph."""
        return pd.Series(by_state).groupby(self.states["graph"].to_numpy()).sum()

    @cached_property
    def best_run_s(self) -> np.ndarray:
        """For each state, its graph's time with the best option in every state."""
        return self.total(self.seconds.min(axis=1))[self.states["graph"]].to_numpy()

    def choices(self, pattern: str) -> np.ndarray:
        """Return each option's label for a pattern, or "" if the pattern does not apply to it."""
        items = (
            [item for item in option.split(",") if item.startswith(f"{pattern}=")]
            for option in self.options
        )
        return np.array(["".join(found) for found in items], object)

    def labels(self, pattern: str) -> list[str]:
        """Return a pattern's distinct labels, in the order of the options."""
        return [label for label in dict.fromkeys(self.choices(pattern)) if label]

    def narrowed(
        self, allowed: np.ndarray, pattern: str, preferred: np.ndarray | str
    ) -> np.ndarray:
        """Narrow the mask `allowed[state, option]` to each state's preferred label.

        If no allowed option has that label, the first allowed label is used, as in a real run.
        """
        choices = self.choices(pattern)

        def agreeing(choice: np.ndarray | str) -> np.ndarray:
            return allowed & ((choices == np.reshape(choice, (-1, 1))) | (choices == ""))

        agree = agreeing(preferred)
        first = agreeing(choices[allowed.argmax(axis=1)])
        return np.where(agree.any(axis=1, keepdims=True), agree, first)

    def best_by_label(self, allowed: np.ndarray, pattern: str) -> np.ndarray:
        """Return the best allowed time with each of a pattern's labels, as `[state, label]`."""
        within = (self.narrowed(allowed, pattern, label) for label in self.labels(pattern))
        return np.column_stack(
            [np.where(kept, self.seconds, np.inf).min(axis=1) for kept in within]
        )

    @property
    def everything(self) -> np.ndarray:
        """The mask that allows every option in every state."""
        return np.ones(self.seconds.shape, bool)

    def of_families(self, families: Collection[str]) -> "Decision":
        kept = self.states["family"].isin(families).to_numpy()
        return Decision(self.states[kept], self.options, self.seconds[kept])


# An algorithm's decisions. The keys are ITERATION, and each pattern that is timed by whole runs.
Recording = Mapping[str, Decision]


def machine_of(sweep: pd.DataFrame) -> Machine:
    """Return the machine that a sweep ran on, or raise InputError if there are several."""
    machines = [Machine(*row) for row in sweep[list(Machine._fields)].drop_duplicates().to_numpy()]
    if len(machines) != 1:
        found = " and ".join(map(str, machines)) or "nothing"
        raise InputError(
            f"a model needs the sweeps of one kind of machine, and these are of {found}. "
            "On a cluster, keep the sweep jobs to one partition or constraint."
        )
    return machines[0]._replace(threads=int(machines[0].threads))


def recordings(sweep: pd.DataFrame) -> Iterator[tuple[str, Recording]]:
    """Yield the name and the recording of each algorithm in a sweep."""
    if sweep.duplicated(["graph", "algorithm", "scope", "stage", "choice"]).any():
        raise InputError("two sweeps are of graphs with the same name. Give each its own.")
    for algorithm, rows in sweep.groupby("algorithm", sort=False):
        scopes = rows.groupby("scope", sort=False)
        yield str(algorithm), {str(scope): _decision(part) for scope, part in scopes}


def _decision(rows: pd.DataFrame) -> Decision:
    state = ["graph", "stage"]
    options = list(rows["choice"].unique())
    states = rows.drop_duplicates(state).sort_values(state)
    times = rows.pivot(index=state, columns="choice", values="time_s")[options].to_numpy()
    seconds = np.maximum(times, 1e-9) * states[["weight"]].to_numpy()
    if np.isnan(seconds).any():
        raise InputError("these sweeps tried different candidates. Sweep again with one version.")
    return Decision(states, options, seconds)
