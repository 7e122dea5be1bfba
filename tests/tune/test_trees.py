import json

import numpy as np
import pytest

from phasefit.tune import trees

SIZES = {"size": np.array([1.0, 2, 4, 900, 1000, 1100]), "noise": np.array([1.0, 0, 1, 0, 1, 0])}
COSTS = np.array([[0, 1]] * 3 + [[1, 0]] * 3, float)


def test_a_tree_finds_the_boundary_and_reads_as_rules():
    tree = json.loads(json.dumps(trees.fit(SIZES, COSTS, ["small", "large"])))
    assert list(trees.rules(tree)) == ["if size <= 60:", "    small", "else:", "    large"]
    assert trees.predict(tree, {"size": np.array([60, 61])}).tolist() == ["small", "large"]


def test_one_costly_row_outweighs_many_cheap_ones():
    costs = np.array([[0, 1]] * 9 + [[20, 0]], float)
    assert trees.fit({"size": np.ones(10)}, costs, ["usual", "safe"]) == "safe"


def test_a_label_that_never_wins_is_chosen_where_it_loses_least():
    costs = np.array([[0, 9, 1], [9, 0, 1]], float)
    assert trees.fit({"size": np.ones(2)}, costs, ["a", "b", "compromise"]) == "compromise"


def test_a_split_must_pay_for_itself():
    assert trees.fit(SIZES, COSTS, ["small", "large"], min_saving=3.5) == "small"
    assert trees.fit(SIZES, COSTS, ["small", "large"], min_saving=2.5) != "small"


@pytest.mark.parametrize(
    "change",
    [{"feature": "age"}, {"threshold": "1"}, {"threshold": np.nan}, {"below": 3}, {"x": 1}],
)
def test_a_malformed_tree_is_refused(change):
    tree = {"feature": "size", "threshold": 1, "below": "a", "above": "b"}
    assert trees.checked_labels(tree, SIZES) == {"a", "b"}
    with pytest.raises(ValueError):
        trees.checked_labels(tree | change, SIZES)
