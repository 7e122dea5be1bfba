"""Trains a model from a sweep's table, with one cost-sensitive decision tree for each pattern.

A tree minimises lost time, and not the number of wrong choices. In each state, a candidate's *loss*
is its extra time there as a share of the graph's best whole run. If push takes 3 ms and pull 1 ms
at one stage of a run of 10 ms, their losses are 0.2 and 0. So every graph counts alike, and a state
in which the choice hardly matters has little influence.

Timings are noisy. Where a good rule of thumb exists, "follow the rule" is one more candidate, and
all the others get a small penalty. The tree then departs from the rule only on clear evidence.
"""

from collections.abc import Collection
from dataclasses import asdict

import numpy as np
import pandas as pd

from phasefit.errors import InputError
from phasefit.graph.schedule.models import Model
from phasefit.graph.schedule.patterns import PER_ITERATION
from phasefit.graph.schedule.policy import Tree
from phasefit.graph.schedule.rules import BLOCK_SIZE, CPU_FUSION, DUPLICATES, METHOD, for_layout
from phasefit.graph.tuning.recordings import ITERATION, Decision, Recording, machine_of, recordings
from phasefit.graph.tuning.spaces import LEADING
from phasefit.tune import trees

# A leaf must save this much of one run's time, summed over all the runs, or it is likely noise.
# A whole-run pattern has only one state for each graph, so its tree needs more evidence.
_MIN_SAVING, _MIN_SAVING_BY_RUN = 0.2, 5.0
_MAX_DEPTH = 7
_MIN_SHARE = 0.03
_WORST_LOSS = 4.0  # Losses are capped at this many runs, so that one outlier cannot shape a tree.
_RULE_BIAS = 0.08  # The penalty for leaving a rule, as a share of the time. Noise is about this.
# The sweep favours one thread: it times warm graphs in their best layout, and without the trials by
# which a real run finds out that sharing does not pay.
_CPU_FUSION_BIAS = 0.3
_BY_THE_RULES = "the rules of thumb"

# What each pattern's tree may read. Given all the features, trees learn to recognise the corpus's
# families by their degrees, and do worse on a family that they have not seen.
_FEATURES_BY_PATTERN = {
    "direction": "short_pull_gain returning",
    "fusion": "pull work vertices",
    "frontier": "pull active_vertex_ratio vertices returning",
    "balance": "pull work degree_skew",
    "duplicates": "work active_degree_mean degree_mean",
    "writes": "work active_degree_mean",
    **dict.fromkeys(
        ("layout", "method", "stepping", "block_size"), "edges degree_mean degree_skew"
    ),
}


def train(sweep: pd.DataFrame, leave_out: Collection[str] = ()) -> Model:
    """Return a model trained on SWEEP rows, except those of the families in `leave_out`."""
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
    """Return one algorithm's trees, by pattern.

    They are fitted in order, each on the options that the leading trees before it leave open.
    """
    decision = recording[ITERATION]
    features, allowed, fitted = dict(decision.features), decision.everything, {}
    features["pull"] = np.zeros(len(allowed), bool)
    for pattern in iteration_patterns(decision):
        losses = _losses(decision, decision.best_by_label(allowed, pattern))
        labels = decision.labels(pattern)
        if "fusion=serial" in labels:
            shares = decision.seconds.min(axis=1, keepdims=True) / decision.best_run_s[:, None]
            bias = _CPU_FUSION_BIAS * shares
            fitted[pattern] = _fit_with_rule(CPU_FUSION, pattern, features, losses, labels, bias)
        else:
            fitted[pattern] = _fit(pattern, features, losses, labels, _MIN_SAVING)
        if pattern in LEADING:
            chosen = trees.predict(fitted[pattern], features)
            allowed = decision.narrowed(allowed, pattern, chosen)
            features["pull"] = features["pull"] | (chosen == "direction=pull")
    return fitted | {
        pattern: _fit_by_run(pattern, whole)
        for pattern, whole in recording.items()
        if pattern != ITERATION
    }


def iteration_patterns(decision: Decision) -> list[str]:
    return [pattern for pattern in PER_ITERATION if decision.labels(pattern)]


def _fit_by_run(pattern: str, decision: Decision) -> trees.Tree:
    """Return the tree of a pattern that was timed by whole runs."""
    losses, labels = _losses(decision, decision.seconds), decision.options
    losses += losses**2  # Large losses count extra, since a bad choice lasts for the whole run.
    if pattern == "stepping":
        losses[:, 1:] += _RULE_BIAS  # The first candidate leaves it to the rules.
        return _fit(pattern, decision.features, losses, labels, _MIN_SAVING_BY_RUN)
    layout = for_layout(dense="layout=blocked" in labels)
    rules = {"block_size": BLOCK_SIZE, "method": METHOD, "duplicates": DUPLICATES, "layout": layout}
    rule, features = rules[pattern], decision.features
    return _fit_with_rule(rule, pattern, features, losses, labels, _RULE_BIAS, _MIN_SAVING_BY_RUN)


def _fit_with_rule(
    rule: Tree,
    pattern: str,
    features: trees.Features,
    losses: np.ndarray,
    labels: list[str],
    bias: np.ndarray | float,
    min_saving: float = _MIN_SAVING,
) -> trees.Tree:
    """Return a tree whose leaves may defer to `rule`. Any other label costs `bias` more."""
    stored = _stored(rule)
    usual = pd.Index(labels).get_indexer(trees.predict(stored, features))
    losses = np.column_stack([losses[np.arange(len(usual)), usual], losses + bias])
    tree = _fit(pattern, features, losses, [_BY_THE_RULES, *labels], min_saving)
    return trees.grafted(tree, _BY_THE_RULES, stored)


def _losses(decision: Decision, seconds: np.ndarray) -> np.ndarray:
    """Return each candidate's extra time in each state, as a share of its graph's best run."""
    lost = seconds - seconds.min(axis=1, keepdims=True)
    return np.minimum(lost / decision.best_run_s[:, None], _WORST_LOSS)


def _fit(
    pattern: str, features: trees.Features, losses: np.ndarray, labels: list[str], min_saving: float
) -> trees.Tree:
    read = {
        name: features[name] for name in _FEATURES_BY_PATTERN[pattern].split() if name in features
    }
    return trees.fit(
        read, losses, labels, max_depth=_MAX_DEPTH, min_saving=min_saving, min_share=_MIN_SHARE
    )


def _stored(tree: Tree) -> trees.Tree:
    return tree if isinstance(tree, str) else asdict(tree)
