"""A path is the shortest, has the fewest edges, and is the same however it is searched for."""

import copy

import numpy as np
import pytest
from scipy.sparse import csgraph

from phasefit import graph
from phasefit.graph import Graph
from phasefit.graph.algorithms import shortest_path

WEIGHTS = {
    "none": lambda random, size: None,
    "tied": lambda random, size: random.integers(0, 4, size),
    "real": lambda random, size: random.random(size),
    "spread": lambda random, size: 10.0 ** random.uniform(-30, 30, size),
}


def random_graph(random, weights, directed):
    size = int(random.integers(2, 300))
    ends = random.integers(size, size=(2, int(size * random.choice([1, 2, 8]))))
    if random.random() < 0.5:  # Long and thin.
        ends[1] = (ends[0] + random.integers(-3, 4, ends.shape[1])) % size
    return Graph.from_edges(*ends, WEIGHTS[weights](random, ends.shape[1]), size, directed)


def path_or_none(built, source, target, **options):
    try:
        return graph.shortest_path(built, source, target, device="cpu", **options).tolist()
    except shortest_path.NoPathError:
        return None


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_one_end_and_both_ends_find_the_same_shortest_path(weights, directed):
    random = np.random.default_rng(3)
    for _ in range(30):
        built = random_graph(random, weights, directed)
        _ = built.incoming
        for source, target in random.integers(built.num_vertices, size=(5, 2)).tolist():
            one_way = Graph(built.ids, built.outgoing, directed=True)
            found, alone = (path_or_none(each, source, target) for each in (built, one_way))
            if np.isinf(csgraph.dijkstra(built.to_scipy(), indices=source)[target]):
                assert found is alone is None
                continue
            shortest_path.verify(built, found, source, target)
            shortest_path.verify(built, alone, source, target)
            # Where sums are rounded, paths that differ in the last bit may swap places.
            assert found == alone or weights == "spread"


@pytest.mark.parametrize("weights", ["none", "tied"])
@pytest.mark.parametrize("schedule", ["direction=push,stepping=widen", "direction=pull"])
def test_no_schedule_changes_the_path(weights, schedule):
    random = np.random.default_rng(4)
    schedule = schedule.partition(",")[0] if weights == "none" else schedule
    for _ in range(10):
        built = random_graph(random, weights, directed=False)
        for ends in random.integers(built.num_vertices, size=(5, 2)).tolist():
            assert path_or_none(built, *ends, schedule=schedule) == path_or_none(built, *ends)


@pytest.mark.parametrize("directed", [True, False])
def test_of_equally_short_paths_it_takes_the_one_with_fewest_edges(directed):
    built = Graph.from_edges([0, 1, 2, 0, 4], [1, 2, 3, 4, 3], [1, 1, 2, 3, 1], None, directed)
    assert path_or_none(built, 0, 3) == [0, 4, 3]


def test_incoming_edges_are_built_only_after_many_searches():
    ends = np.random.default_rng(0).integers(3000, size=(2, 30_000))
    built = Graph.from_edges(*ends)
    first = path_or_none(copy.copy(built), 0, 1)
    assert path_or_none(built, 0, 1) == first and not shortest_path._has_way_back(copy.copy(built))
    for _ in range(10_000):
        if not shortest_path._has_way_back(built):
            path_or_none(built, 0, 1)
    assert shortest_path._has_way_back(built) and path_or_none(built, 0, 1) == first
