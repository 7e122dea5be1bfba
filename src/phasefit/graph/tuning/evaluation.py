"""Scores the autotuner by leave-one-family-out cross-validation, without running anything.

A sweep has the time of every candidate at every stage, so the time of any policy is the sum of the
times of the candidates that it would choose. This is a *replay*. For example, trees trained on all
families but the grids are replayed on the grids.

Each policy's time is divided by that of an oracle, which picks the best candidate at every stage.
The baselines are the best fixed schedule for each graph, the best single schedule for all graphs,
and the classic threshold between push and pull.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from phasefit.errors import InputError
from phasefit.graph.tuning import training
from phasefit.graph.tuning.recordings import ITERATION, Decision, Recording, machine_of, recordings
from phasefit.graph.tuning.sweep import REAL
from phasefit.tune import trees

BEST, TUNED = "per-iteration best", "tuned"
# Beamer, Asanović and Patterson's rule, with the GAP Benchmark Suite's constants: pull once a
# growing frontier has 1/15 of the unvisited edges, until it has under 1/18 of the vertices.
_PUSH, _PULL = "direction=push", "direction=pull"
_THRESHOLD = {
    "feature": "edge_balance",
    "threshold": 1 / 15,
    "below": _PUSH,
    "above": {
        "feature": "growth",
        "threshold": 1,
        "below": {
            "feature": "active_vertex_ratio",
            "threshold": 1 / 18,
            "below": _PUSH,
            "above": _PULL,
        },
        "above": _PULL,
    },
}


def evaluate(sweep: pd.DataFrame) -> pd.DataFrame:
    """Return EVALUATION rows for a sweep. Real graphs are scored, but never trained on."""
    machine_of(sweep)
    families = sweep.drop_duplicates("graph").set_index("graph")["family"]
    parts = []
    for algorithm, recording in recordings(sweep):
        times = pd.DataFrame(dict(_baselines(recording))).join(pd.concat(_held_out(recording)))
        slowdowns = times.div(times[BEST], axis=0)
        part = pd.DataFrame({"time_s": times.stack(), "slowdown": slowdowns.stack()})
        parts.append(
            part.rename_axis(["graph", "policy"]).reset_index().assign(algorithm=algorithm)
        )
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(family=rows["graph"].map(families))


def summary(evaluation: pd.DataFrame) -> pd.DataFrame:
    """Return each policy's geometric mean slowdown over the per-iteration best, by algorithm."""
    return evaluation.pivot_table("slowdown", "policy", "algorithm", _geometric_mean, sort=False)


def replay(recording: Recording, by_pattern: Mapping[str, trees.Tree]) -> pd.Series:
    """Return each graph's time under these trees, which are consulted in order.

    Iterations were timed under the best whole-run choices. If a tree makes another such choice, the
    time is scaled by the ratio of the two whole runs.
    """
    decision = recording[ITERATION]
    allowed, features = decision.everything, dict(decision.features)
    features["pull"] = np.zeros(len(allowed))
    for pattern, tree in by_pattern.items():
        if pattern not in recording:
            allowed = decision.narrowed(allowed, pattern, trees.predict(tree, features))
            features["pull"] = decision.choices("direction")[allowed.argmax(axis=1)] == _PULL
    times = _total(decision, allowed.argmax(axis=1))
    for pattern, tree in by_pattern.items():
        if whole := recording.get(pattern):
            chosen = pd.Index(whole.options).get_indexer(trees.predict(tree, whole.features))
            times *= _total(whole, chosen) / _total(whole, whole.seconds.argmin(axis=1))
    return times


def _held_out(recording: Recording) -> Iterator[pd.DataFrame]:
    """For each family, yield its graphs' times under trees that were trained on the others."""
    families = set(recording[ITERATION].states["family"])
    single = _best_single(recording)
    for family in sorted(families):
        others = families - {family, REAL}
        if not others:
            raise InputError("evaluation leaves a family out, so it needs two from the corpus")
        fitted = training.fit({k: part.of_families(others) for k, part in recording.items()})
        unseen = {scope: part.of_families([family]) for scope, part in recording.items()}
        times = {TUNED: replay(unseen, fitted)}
        for pattern in fitted:
            pinned = single.get(pattern) or _best_label(recording[ITERATION], pattern)
            times[f"without {pattern}"] = replay(unseen, fitted | {pattern: pinned})
        yield pd.DataFrame(times)


def _baselines(recording: Recording) -> Iterator[tuple[str, pd.Series]]:
    """Yield each baseline's name and times. All have hindsight: they choose on the test graphs."""
    decision = recording[ITERATION]
    yield BEST, _total(decision, decision.seconds.argmin(axis=1))
    fixed = _totals(decision, decision.seconds)
    yield "best fixed", fixed.min(axis=1)
    whole_run = replay(recording, _best_single(recording)) / replay(recording, {})
    yield "best single", fixed[np.log(fixed).sum().idxmin()] * whole_run
    directions = decision.choices("direction")
    if _PULL in directions:
        pulling = trees.predict(_THRESHOLD, decision.features) == _PULL
        pairs = [
            _total(decision, np.where(pulling, pull, push))
            for push in np.flatnonzero(directions == _PUSH)
            for pull in np.flatnonzero(directions == _PULL)
        ]
        yield "push/pull threshold", min(pairs, key=_geometric_mean) * whole_run


def _best_single(recording: Recording) -> dict[str, trees.Tree]:
    """Return, for each whole-run pattern, the one choice that is best over all graphs."""
    return {
        pattern: min(
            filter(None, whole.options),
            key=lambda option: _geometric_mean(whole.seconds[:, whole.options.index(option)]),
        )
        for pattern, whole in recording.items()
        if pattern != ITERATION
    }


def _best_label(decision: Decision, pattern: str) -> str:
    """Return the one choice of a per-iteration pattern that is best over all graphs."""
    totals = _totals(decision, decision.best_by_label(decision.everything, pattern))
    return decision.labels(pattern)[int(np.log(totals).sum().idxmin())]


def _total(decision: Decision, chosen: np.ndarray) -> pd.Series:
    """Return each graph's time, given the index of the chosen option in each state."""
    return decision.total(decision.seconds[np.arange(len(chosen)), chosen])


def _totals(decision: Decision, seconds: np.ndarray) -> pd.DataFrame:
    """Return the sums of `seconds[state, option]`, with a row for each graph."""
    return pd.DataFrame(seconds).groupby(decision.states["graph"].to_numpy()).sum()


def _geometric_mean(values: pd.Series | np.ndarray) -> float:
    return float(np.exp(np.log(values).mean()))
