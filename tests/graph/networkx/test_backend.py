import os
import subprocess
import sys
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*conversions to backend graphs")

THEIR_TESTS = [
    "link_analysis.tests.test_pagerank",
    "centrality.tests.test_betweenness_centrality",
    "centrality.tests.test_closeness_centrality",
    "community.tests.test_label_propagation",
    "community.tests.test_leiden",
    "components.tests.test_connected",
    "components.tests.test_strongly_connected",
    "components.tests.test_weakly_connected",
    "shortest_paths.tests.test_generic",
    "shortest_paths.tests.test_unweighted",
    "shortest_paths.tests.test_weighted",
    "tests.test_cluster",
    "tests.test_core",
]
# From 3.7 on, these pin the levels that NetworkX's own Leiden goes through with one seed.
OF_THEIR_LEVELS = "comms_change_after_aggregation or (weights_matter and modularity)"
RUN_THEIRS = """
import functools, sys, networkx as nx, pytest
from phasefit.graph import networkx as backend

answered = set()

def noting(name, function):
    noted = lambda *args, **named: (function(*args, **named), answered.add(name))[0]
    return functools.wraps(function)(noted)

for name in backend.__all__:
    setattr(backend, name, noting(name, getattr(backend, name)))
# NetworkX skips its Leiden tests unless the backend is listed with those functions.
for function in (nx.community.leiden_communities, nx.community.leiden_partitions):
    function.backends.add("phasefit")
sys.exit(pytest.main() or " ".join(set(backend.__all__) - answered) or 0)
"""


@pytest.fixture(params=[nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def untidy(request):
    """Nodes of mixed types, some isolated, with loops, zero weights and edges without a weight."""
    random = np.random.default_rng(0)
    nodes = [*(f"v{i}" for i in range(30)), *((i, "pair") for i in range(30)), *range(-5, 5)]
    graph = request.param()
    graph.add_nodes_from(nodes)
    for u, v, cost in random.integers(0, [60, 60, 9], (130, 3)).tolist():
        graph.add_edge(nodes[u], nodes[v], **({"cost": cost} if cost < 8 else {}))
    return graph


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (nx.single_source_shortest_path_length, {"source": "v1"}),
        (nx.single_source_shortest_path_length, {"source": "v1", "cutoff": 1.5}),
        (nx.single_source_dijkstra_path_length, {"source": "v1", "weight": "cost", "cutoff": 7}),
        (nx.shortest_path_length, {"target": "v2", "weight": "cost"}),
        (nx.all_pairs_dijkstra_path_length, {"weight": "cost"}),
        (nx.shortest_path_length, {}),
    ],
)
def test_path_lengths_equal_networkx(untidy, function, options):
    assert dict(function(untidy, **options, backend="phasefit")) == dict(
        function(untidy, **options)
    )


@pytest.mark.parametrize("normalized", [True, False])
def test_betweenness_equals_networkx(untidy, normalized):
    ours = nx.betweenness_centrality(untidy, normalized=normalized, backend="phasefit")
    assert ours == pytest.approx(nx.betweenness_centrality(untidy, normalized=normalized))


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (nx.pagerank, {"weight": "cost", "personalization": {"v1": 2, -5: 1}}),
        (nx.pagerank, {"weight": None, "nstart": {"v1": 1}, "dangling": {"v2": 1}}),
        (nx.betweenness_centrality, {"k": 9, "seed": 1, "normalized": False}),
        (nx.betweenness_centrality, {"k": 9, "seed": 1, "endpoints": True}),
        (nx.closeness_centrality, {}),
        (nx.closeness_centrality, {"wf_improved": False}),
        (nx.closeness_centrality, {"u": "v2"}),
    ],
)
def test_centralities_equal_networkx(untidy, function, options):
    expected = function(untidy, **options)
    assert function(untidy, **options, backend="phasefit") == pytest.approx(expected)


@pytest.mark.parametrize("ends", [{"source": "v1"}, {"target": "v2"}])
def test_paths_are_as_short_as_networkxs(untidy, ends):
    for *_, data in untidy.edges(data=True):
        data.setdefault("cost", 1)
    paths = nx.shortest_path(untidy, **ends, weight="cost", backend="phasefit")
    lengths = {node: nx.path_weight(untidy, path, "cost") for node, path in paths.items()}
    assert lengths == nx.shortest_path_length(untidy, **ends, weight="cost")
    assert all(path[-1 if "source" in ends else 0] == node for node, path in paths.items())


def test_a_strong_component_comes_after_those_that_it_reaches():
    graph = nx.gnm_random_graph(60, 80, seed=1, directed=True)
    found = list(nx.strongly_connected_components(graph, backend="phasefit"))
    assert sorted(map(sorted, found)) == sorted(
        map(sorted, nx.strongly_connected_components(graph))
    )
    assert all(u > v for u, v in nx.condensation(graph, found).edges)


def test_components_come_in_networkxs_order(untidy):
    function = nx.weakly_connected_components if untidy.is_directed() else nx.connected_components
    assert list(function(untidy, backend="phasefit")) == list(function(untidy))


def test_pagerank_converges_in_the_same_round_as_networkx():
    graph = nx.gnp_random_graph(60, 0.04, seed=1, directed=True)
    outcomes = set()
    for max_iter in range(40):
        try:
            expected = nx.pagerank(graph, max_iter=max_iter)
        except nx.PowerIterationFailedConvergence:
            with pytest.raises(nx.PowerIterationFailedConvergence):
                nx.pagerank(graph, max_iter=max_iter, backend="phasefit")
            outcomes.add("failed")
        else:
            ours = nx.pagerank(graph, max_iter=max_iter, backend="phasefit")
            assert ours == pytest.approx(expected, rel=1e-9)
            outcomes.add("converged")
    assert outcomes == {"failed", "converged"}


@pytest.mark.parametrize(
    ("function", "weight", "options"),
    [
        (nx.pagerank, -5, {}),
        (nx.betweenness_centrality, 0, {"weight": "weight"}),
        (nx.clustering, 1, {"weight": "weight"}),
        (nx.all_pairs_dijkstra_path_length, -1, {}),
        (nx.all_pairs_dijkstra_path_length, 2**60, {}),
        (nx.all_pairs_dijkstra_path_length, Fraction(1, 3), {}),
        (nx.all_pairs_dijkstra_path_length, 1, {"weight": lambda u, v, data: 2}),
    ],
)
def test_what_it_cannot_do_exactly_is_declined(function, weight, options):
    graph = nx.path_graph(4)
    graph.edges[0, 1]["weight"] = weight
    with pytest.raises(NotImplementedError):
        function(graph, **options, backend="phasefit")


def test_networkxs_own_tests_pass_and_reach_every_function(tmp_path):
    """They build their graphs with functions that the backend lacks, so fallback is on."""
    modules = [f"networkx.algorithms.{name}" for name in THEIR_TESTS]
    chosen = "-k", f"not ({OF_THEIR_LEVELS})", "--pyargs", *modules
    ran = subprocess.run(
        [sys.executable, "-c", RUN_THEIRS, "-q", "--tb=line", *chosen],
        cwd=tmp_path,
        env=os.environ | {"NETWORKX_TEST_BACKEND": "phasefit", "NETWORKX_FALLBACK_TO_NX": "True"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout[-4000:] + ran.stderr
