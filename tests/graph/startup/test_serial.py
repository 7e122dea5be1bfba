"""The serial back end gives the CPU runtime's answers, and raises its errors."""

import math
from contextlib import contextmanager

import numpy as np
import pytest

from phasefit import graph as graphs
from phasefit import registry
from phasefit.device import lazy
from phasefit.graph import Graph, engine
from tests.graph.engine import cases, programs

ALGORITHMS = [name for name in registry.ALGORITHMS if name != "communities"]
DIAMOND = Graph.from_edges([5, 5, 6, 7], [6, 7, 8, 8], [1.0, 2.0, 4.0, 1.0])


@contextmanager
def serially():
    def no_runtime(device):
        raise AssertionError("the call went to the runtime")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy, "SMALL_GRAPH_EDGES", 10**6)
        patch.setattr(engine.handover, "is_due", lambda *_: False)
        patch.setattr(engine.handover, "_price_s", lambda: math.inf)
        patch.setattr(engine, "backend", no_runtime)
        yield


def assert_same_on_both(call):
    with serially():
        found = call()
    expected = call()
    for one, other in zip(
        *(x if type(x) is tuple else [x] for x in (found, expected)), strict=True
    ):
        assert type(one) is type(other)
        np.testing.assert_allclose(one, other, rtol=1e-11, atol=0, strict=True)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_algorithm_gives_the_runtimes_answer(name, directed):
    graph, algorithm = cases.untidy(directed, 300), registry.ALGORITHMS[name]
    starts = {"source": 22, "sources": [10, 22, 103], "target": 760}
    arguments = {key: starts[key] for key in algorithm.vertex_parameters}
    assert_same_on_both(lambda: algorithm.run(graph, device="cpu", **arguments))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("program", programs.CASES, ids=lambda program: program.name)
def test_users_programs_give_the_oracles_answer(program, directed):
    with serially():
        programs.check(program, cases.untidy(directed, 300), [None], "cpu")


@pytest.mark.parametrize("weights", [None, [1.0, 2.0, 4.0], [0.1, 1e-300, 1e300]])
def test_each_type_of_weight_is_read_as_it_is_stored(weights):
    chain = Graph.from_edges([0, 1, 2], [1, 2, 3], weights)
    with serially():
        assert graphs.sssp(chain, 0, device="cpu").tolist() == [0, *np.cumsum(weights or [1] * 3)]


@graphs.program
def odds_and_ends(g, given: graphs.VertexArray, table, scale: float):
    numbered, flags = g.edge_array(np.int64), g.vertex_array(np.bool_, width=2)
    other = g.vertex_array(np.float32, lambda v: given[v] * table[1, v % 2])

    def number(u, v, weight, edge):
        numbered[edge] = 10 * u + v

    def local(v):
        counts = np.zeros(3, np.int16)
        for u in g.in_neighbors(v):
            counts[u % 3] += 1
        flags[v, 1] = counts[0] > 0
        return counts[1] * scale, counts[2]

    g.edge_map(g.vertices, number, reverse=True)
    given, other = other, given
    levels = g.levels()
    levels.push(g.filter(g.vertices, lambda v: v < 0))
    empty = levels.pop()
    real, whole = g.max(g.vertices, local)
    return numbered, flags, given, other, real, whole, whole > 0, g.min(empty, lambda v: v)


@pytest.mark.parametrize("graph", [DIAMOND, Graph.from_edges([], [])], ids=["diamond", "empty"])
def test_the_rarer_parts_of_the_language(graph):
    given, table = np.arange(graph.num_vertices, dtype=np.float32), np.array([[1, 2], [3, 4]])
    assert_same_on_both(lambda: odds_and_ends(graph, given, table, 0.5, device="cpu"))
    assert given.tolist() == list(range(graph.num_vertices))


@graphs.program
def faulty(g, shift, pushes):
    moved, levels = g.vertex_array(np.int32), g.levels()
    g.vertex_map(g.vertices, lambda v: g.combine(moved, v + shift, 1, max))
    for _ in range(pushes):
        levels.push(g.vertices)
    return moved


def test_a_failure_raises_and_spoils_no_later_run():
    with serially():
        with pytest.raises(IndexError, match=r"test_serial.py, line \d+: .* out of range"):
            faulty(DIAMOND, 1, 1, device="cpu")
        with pytest.raises(ValueError, match="pushed a vertex on its levels twice"):
            faulty(DIAMOND, 0, 2, device="cpu")
        assert faulty(DIAMOND, 0, 1, device="cpu").tolist() == [1] * 4


def test_equal_priorities_whose_mean_rounds_down_are_released():
    star = Graph.from_edges([0] * 10 + [1], range(1, 12), [0.1] * 11)  # Ten 0.1s add up to 0.99…
    with serially():
        assert graphs.sssp(star, 0, device="cpu")[-1] == 0.2
