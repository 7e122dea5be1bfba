"""Training: a tree for each pattern, in which a state counts by what a wrong choice costs there."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from phasefit.errors import InputError
from phasefit.graph.schedule.features import OF_GRAPH
from phasefit.graph.schedule.patterns import PER_ITERATION
from phasefit.graph.tuning.models import Model
from phasefit.graph.tuning.recordings import ITERATION, Decision, Recording, machine_of, recordings
from phasefit.graph.tuning.spaces import LEADING
from phasefit.tune import trees

# A leaf must save this much of one run's time, summed over all the runs, or it is likely noise.
MIN_SAVING = 0.3
MAX_DEPTH = 6
# These depend on earlier choices, and would have every iteration read the clock.
_UNUSED_FEATURES = ("filter_time_ratio", "expand_time_ratio")


def train(sweep: pd.DataFrame, leave_out: Collection[str] = ()) -> Model:
    """Train on SWEEP rows, except those of the families in `leave_out`."""
    sweep = sweep[~sweep["family"].isin(leave_out)]
    machine = machine_of(sweep)
    if "emulator" in machine.device_name:
        raise InputError(
            "these times are emulated, and say nothing of a card. Sweep on a real one."
        )
    fitted = {algorithm: fit(recording) for algorithm, recording in recordings(sweep)}
    graphs = sweep.groupby("family")["graph"].nunique()
    return Model(machine, fitted, {str(family): int(count) for family, count in graphs.items()})


def fit(recording: Recording) -> dict[str, trees.Tree]:
    """One algorithm's trees. Each learns from the states as the leading trees before it decide."""
    decision = recording[ITERATION]
    features = {k: v for k, v in decision.features.items() if k not in _UNUSED_FEATURES}
    allowed, fitted = decision.everything, {}
    for pattern in iteration_patterns(decision):
        seconds = decision.best_by_label(allowed, pattern)
        fitted[pattern] = _fit(decision, features, seconds, decision.labels(pattern))
        if pattern in LEADING:
            chosen = trees.predict(fitted[pattern], features)
            allowed = decision.narrowed(allowed, pattern, chosen)
            features.setdefault("pull", chosen == "direction=pull")
    for pattern, decision in recording.items():
        if pattern != ITERATION:
            features = {k: v for k, v in decision.features.items() if k in OF_GRAPH}
            fitted[pattern] = _fit(decision, features, decision.seconds, decision.options)
    return fitted


def iteration_patterns(decision: Decision) -> list[str]:
    return [pattern for pattern in PER_ITERATION if decision.labels(pattern)]


def _fit(
    decision: Decision, features: trees.Features, seconds: np.ndarray, labels: list[str]
) -> trees.Tree:
    # Each run counts alike, and by its logarithm, as it does in a geometric mean.
    lost = seconds - seconds.min(axis=1, keepdims=True)
    costs = np.log1p(lost / decision.best_run_s[:, None])
    return trees.fit(features, costs, labels, max_depth=MAX_DEPTH, min_saving=MIN_SAVING)
