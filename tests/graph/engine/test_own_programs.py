"""Programs that users write, beginning with the manual's own example."""

import math
import re
import runpy
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from phasefit import TranslationError
from phasefit import graph as graphs
from phasefit.graph import Graph
from tests.graph.engine import cases

MANUAL = Path(__file__).parents[3] / "docs" / "graphs.md"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The variables of the manual's widest-path example, once it has run."""
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (code,) = (block for block in blocks if "widest_path" in block)
    assert len(code.splitlines()) < 30
    script = tmp_path_factory.mktemp("manual") / "widest.py"
    script.write_text(code)
    return runpy.run_path(str(script))


def test_widest_paths_follow_the_maximum_spanning_tree_under_every_schedule(example):
    graph, program = cases.untidy(directed=False, vertices=400), example["widest_path"]
    tree = nx.maximum_spanning_tree(nx.from_scipy_sparse_array(graph.to_scipy()))
    expected = np.zeros(graph.num_vertices)
    expected[0] = math.inf
    for parent, child in nx.bfs_edges(tree, 0):
        expected[child] = min(expected[parent], tree[parent][child]["weight"])
    for schedule in graphs.schedules(program, "cpu"):
        widths = graphs.run(program, graph, [10], device="cpu", schedule=schedule)
        assert widths.tolist() == expected.tolist(), schedule


def test_a_search_from_many_vertices_along_only_some_edges():
    program = graphs.Search(
        name="light_hops",
        dtype=np.float32,
        start=lambda vertex, is_source: 0 if vertex < 3 else -1,
        active=lambda hops: hops >= 0,
        emit=lambda hops, weight: hops + 1 if weight < 3 else -1,
        combine=lambda hops, message: max(hops, message),
    )
    graph = cases.untidy(directed=True, vertices=400)
    whole = nx.from_scipy_sparse_array(graph.to_scipy(), create_using=nx.DiGraph)
    light = nx.subgraph_view(whole, filter_edge=lambda u, v: whole[u][v]["weight"] < 3)
    expected = np.full(graph.num_vertices, -1, np.float32)
    for hops, layer in enumerate(nx.bfs_layers(light, [0, 1, 2])):
        expected[layer] = hops
    for schedule in graphs.schedules(program, "cpu"):
        found = graphs.run(program, graph, device="cpu", schedule=schedule)
        cases.assert_same(found, expected, schedule)


def test_a_function_that_cannot_be_translated_is_named_with_its_line():
    def emit(value, weight):
        return len(str(value))

    program = graphs.Relaxation(
        name="wordy", dtype="int64", start=emit, active=emit, emit=emit, combine=emit
    )
    with pytest.raises(TranslationError, match=rf"line {emit.__code__.co_firstlineno + 1}"):
        graphs.run(program, Graph.from_edges([0], [1]), [0], device="cpu")


def test_a_value_type_without_atomics_is_refused():
    with pytest.raises(ValueError, match="dtype must be one of"):
        graphs.Search(name="tiny", dtype=np.int8, start=min, active=min, emit=min, combine=min)
