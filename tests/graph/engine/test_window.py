"""The priority window: right for any weights, and with little work done twice."""

import numpy as np
import pytest

from phasefit import graph as graphs
from phasefit.graph import Graph
from tests.graph.engine import cases


def grid_edges(side):
    cells = np.arange(side * side).reshape(side, side)
    tails = np.r_[cells[:, :-1].ravel(), cells[:-1].ravel()]
    return tails, np.r_[cells[:, 1:].ravel(), cells[1:].ravel()]


def trace(graph, stepping, fusion="serial"):
    schedule = f"direction=push,layout=plain,fusion={fusion},stepping={stepping}"
    with graphs.traced() as traces:
        cases.checked_run("sssp", graph, schedule)
    return traces[0]


def passes(graph, stepping):
    """How often the average edge is relaxed."""
    return trace(graph, stepping)["active_edges"].sum() / len(graph.outgoing.neighbors)


def test_a_wider_window_trades_iterations_for_repeated_work():
    tails, heads = grid_edges(60)
    weights = np.random.default_rng(0).uniform(1, 256, len(tails))
    graph = Graph.from_edges(tails, heads, weights, directed=False)
    narrow, keep, widen = (trace(graph, stepping) for stepping in ("narrow", "keep", "widen"))
    assert len(narrow) > len(keep) > len(widen)
    assert narrow["active_edges"].sum() < keep["active_edges"].sum() < widen["active_edges"].sum()


def test_the_window_widens_on_a_tree_where_nothing_is_repeated():
    random, children = np.random.default_rng(0), np.arange(1, 3000)
    parents = np.maximum(children - random.integers(1, 40, len(children)), 0)
    graph = Graph.from_edges(parents, children, random.lognormal(0, 2, len(children)))
    adapt, widen, keep = (len(trace(graph, stepping)) for stepping in ("adapt", "widen", "keep"))
    assert adapt < 1.1 * widen < keep / 2


def test_a_window_is_cut_short_where_it_is_far_too_wide():
    # The first width suits the heavy edges of a road, which the search in the grid never reaches.
    random, road = np.random.default_rng(0), 10**6 + np.arange(100_000)
    tails, heads = grid_edges(200)
    weights = np.r_[random.uniform(1, 2, len(road)), random.uniform(0, 1e-3, len(tails))]
    graph = Graph.from_edges(np.r_[road, tails], np.r_[road + 1, heads], weights, directed=False)
    assert 2 * passes(graph, "adapt") < passes(graph, "keep")


def test_heavy_edges_beside_a_long_light_path_are_not_gone_through_again_and_again():
    length, sides = 6000, 3000
    tails, heads = np.r_[range(length), range(sides)], np.arange(1, length + sides + 1)
    weights = np.r_[np.full(length, 1e-30), np.linspace(1, 2, sides)]
    rows = trace(Graph.from_edges(tails, heads, weights, directed=False), "adapt")
    moves = rows[rows["window_edges"].diff().shift(-1) <= 0]
    assert (moves["waiting_ratio"] * (moves["window_edges"] + 1)).sum() < 40 * length


@pytest.mark.parametrize("fusion", ["serial", "parallel"])
def test_repeated_entries_may_fill_the_pile(fusion):
    # Once a window has been cut short, a vertex joins the pile each time that it improves.
    random = np.random.default_rng(0)
    ends, weights = random.integers(0, 40_000, (2, 240_000)), 10 ** random.uniform(-12, 12, 240_000)
    graph = Graph.from_edges(*ends, weights, directed=False)
    assert trace(graph, "adapt", fusion)["active_edges"].sum() < 30 * len(graph.outgoing.neighbors)


@pytest.mark.parametrize("stepping", ["keep", "widen", "narrow", "adapt"])
def test_weights_of_wildly_different_sizes(stepping):
    graph = cases.untidy(directed=False, vertices=2000).to_scipy()
    graph.data = 10.0 ** np.random.default_rng(0).integers(-300, 300, graph.nnz)
    cases.checked_run("sssp", Graph.from_scipy(graph), f"stepping={stepping}")


@graphs.program
def distance_to(g, source, target):
    far = g.vertex_array(np.float64, np.inf)
    far[source] = 0.0

    def relax(u, v, weight):
        far[v] = min(far[v], far[u] + weight)

    frontier = g.set_of(source)
    while frontier:
        frontier = g.edge_map(frontier, relax, priority=lambda v: far[v], goal=target)
    return far[target]


@pytest.mark.parametrize("schedule", [None, "stepping=keep", "stepping=adapt"])
def test_a_vertex_that_was_dropped_as_beyond_the_goal_may_come_back(schedule):
    # Vertex 101 first lies beyond the goal 102, and later on the best way to it.
    tails, heads = [*range(100), 0, 0, 100, 101], [*range(1, 101), 101, 102, 101, 102]
    graph = Graph.from_edges(tails, heads, [1] * 100 + [9000, 5000, 2000, 1])
    assert distance_to(graph, 0, 102, device="cpu", schedule=schedule) == 2101
