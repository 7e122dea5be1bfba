"""Cost-sensitive decision trees, stored as plain data that suits JSON and can be read by eye.

A tree is a label, or a split that sends the rows with a feature at most the threshold to `below`:

    {"feature": "active_edges", "threshold": 5000, "below": "push", "above": "pull"}

Training knows what every label costs in every row. It grows a scikit-learn classifier on rows
weighted by those costs, and then prunes the splits that save too little.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Tree = str | dict[str, Any]
Features = Mapping[str, np.ndarray]

_MAX_STORED_DEPTH = 32


def fit(
    features: Features,
    costs: np.ndarray,
    labels: Sequence[str],
    *,
    max_depth: int = 6,
    min_saving: float = 0.0,
    min_share: float = 0.0,
) -> Tree:
    """Return a tree that picks cheap labels. `costs[row, label]` is a label's cost in a row.

    A row's weight is how much a wrong label would cost in it. A split is kept only if it saves more
    than `min_saving` for each leaf that it adds. Every leaf holds at least `min_share` of the total
    weight. Earlier labels win ties.
    """
    from sklearn.tree import DecisionTreeClassifier

    # Each row appears once for every label, weighted by what that label saves over the worst.
    savings = costs.max(axis=1, initial=0, keepdims=True) - costs
    rows, classes = np.nonzero(savings)
    if not len(rows):
        return labels[0]
    names = list(features)
    values = np.column_stack([features[name] for name in names]).astype(np.float32)
    classifier = DecisionTreeClassifier(
        criterion="entropy", max_depth=max_depth, min_weight_fraction_leaf=min_share, random_state=0
    )
    grown = classifier.fit(values[rows], classes, sample_weight=savings[rows, classes]).tree_

    def prune(node: int, here: np.ndarray) -> tuple[Tree, float]:
        totals = costs[here].sum(axis=0)
        leaf = labels[int(totals.argmin())], float(totals.min())
        if grown.children_left[node] < 0:
            return leaf
        column = grown.feature[node]
        threshold = _short_threshold(values[here, column], grown.threshold[node])
        low = values[here, column] <= threshold
        below, below_cost = prune(grown.children_left[node], here[low])
        above, above_cost = prune(grown.children_right[node], here[~low])
        cost = below_cost + above_cost + min_saving
        if cost >= leaf[1] or below == above:
            return leaf
        return {
            "feature": names[column],
            "threshold": threshold,
            "below": below,
            "above": above,
        }, cost

    return prune(0, np.arange(len(costs)))[0]


def predict(tree: Tree, features: Features) -> np.ndarray:
    """Return each row's label."""
    if isinstance(tree, str):
        return np.full(len(next(iter(features.values()))), tree, object)
    low = features[tree["feature"]].astype(np.float32) <= tree["threshold"]
    return np.where(low, predict(tree["below"], features), predict(tree["above"], features))


def grafted(tree: Tree, label: str, subtree: Tree) -> Tree:
    """Return the tree with `subtree` in place of every leaf that has this label."""
    if isinstance(tree, str):
        return subtree if tree == label else tree
    return tree | {side: grafted(tree[side], label, subtree) for side in ("below", "above")}


def rules(tree: Tree, indent: str = "") -> Iterator[str]:
    """Yield the tree as lines of nested conditions."""
    if isinstance(tree, str):
        yield indent + (tree or "(left open)")
    else:
        yield f"{indent}if {tree['feature']} <= {tree['threshold']:g}:"
        yield from rules(tree["below"], indent + "    ")
        yield f"{indent}else:"
        yield from rules(tree["above"], indent + "    ")


def checked_labels(tree: object, features: Collection[str], depth: int = 0) -> set[str]:
    """Validate a tree read from a file, and return its labels. Raises ValueError if malformed."""
    if isinstance(tree, str):
        return {tree}
    if not isinstance(tree, dict) or set(tree) != {"feature", "threshold", "below", "above"}:
        raise ValueError("a node is neither a label nor a feature, threshold, below and above")
    if not isinstance(tree["feature"], str) or tree["feature"] not in features:
        raise ValueError(f"a node reads the unknown feature {tree['feature']!r}")
    if type(tree["threshold"]) not in (int, float) or not abs(tree["threshold"]) < 1e38:
        raise ValueError(f"the threshold {tree['threshold']!r} is not a finite number")
    if depth >= _MAX_STORED_DEPTH:
        raise ValueError(f"a tree is more than {_MAX_STORED_DEPTH} levels deep")
    below, above = (checked_labels(tree[side], features, depth + 1) for side in ("below", "above"))
    return below | above


def _short_threshold(values: np.ndarray, threshold: float) -> float:
    """Return a number of few digits that splits the values as `threshold` does.

    It lies near the middle of the gap between the two sides, on a log scale if they are positive.
    """
    wide = values.astype(np.float64)
    low, high = wide[wide <= threshold].max(), wide[wide > threshold].min()
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    for digits in range(2, 9):
        short = float(f"{middle:.{digits}g}")
        if low <= np.float32(short) < high:
            return short
    return float(low)
