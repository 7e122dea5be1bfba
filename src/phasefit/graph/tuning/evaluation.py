"""Replaying a sweep under trees that never saw the graph's family, and under their rivals."""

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
    """EVALUATION rows. Each family is left out in turn, and real graphs are never trained on."""
    machine_of(sweep)
    families = sweep.drop_duplicates("graph").set_index("graph")["family"]
    parts = []
    for algorithm, recording in recordings(sweep):
        times = pd.DataFrame(dict(_rivals(recording))).join(pd.concat(_held_out(recording)))
        slowdowns = times.div(times[BEST], axis=0)
        part = pd.DataFrame({"time_s": times.stack(), "slowdown": slowdowns.stack()})
        parts.append(
            part.rename_axis(["graph", "policy"]).reset_index().assign(algorithm=algorithm)
        )
    rows = pd.concat(parts, ignore_index=True)
    return rows.assign(family=rows["graph"].map(families))


def summary(evaluation: pd.DataFrame) -> pd.DataFrame:
    """Each policy's geometric mean slowdown over the per-iteration best, by algorithm."""
    return evaluation.pivot_table("slowdown", "policy", "algorithm", _geometric_mean, sort=False)


def replay(recording: Recording, by_pattern: Mapping[str, trees.Tree]) -> pd.Series:
    """Each graph's time under these trees, asked in order.

    Iterations were timed under the best whole-run choices, and are scaled for any other.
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


def _rivals(recording: Recording) -> Iterator[tuple[str, pd.Series]]:
    """All of them choose with hindsight, from the very graphs on which they are scored."""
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
    """For each whole-run pattern, the one fixed choice that is best over all graphs."""
    return {
        pattern: min(
            filter(None, whole.options),
            key=lambda option: _geometric_mean(whole.seconds[:, whole.options.index(option)]),
        )
        for pattern, whole in recording.items()
        if pattern != ITERATION
    }


def _best_label(decision: Decision, pattern: str) -> str:
    totals = _totals(decision, decision.best_by_label(decision.everything, pattern))
    return decision.labels(pattern)[int(np.log(totals).sum().idxmin())]


def _total(decision: Decision, chosen: np.ndarray) -> pd.Series:
    return decision.total(decision.seconds[np.arange(len(chosen)), chosen])


def _totals(decision: Decision, seconds: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(seconds).groupby(decision.states["graph"].to_numpy()).sum()


def _geometric_mean(values: pd.Series | np.ndarray) -> float:
    return float(np.exp(np.log(values).mean()))
