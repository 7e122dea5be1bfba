"""The five algorithms against outside oracles, and the faults that other tools have."""

import math
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csgraph

from phasefit import graph as graphs
from phasefit.graph import Graph
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.algorithms.checks import WrongAnswerError
from tests.graph.engine import cases

CPU = {"device": "cpu"}


def as_networkx(graph):
    kind = nx.DiGraph if graph.directed else nx.Graph
    plain = nx.from_scipy_sparse_array(graph.to_scipy(), create_using=kind)
    return nx.relabel_nodes(plain, dict(enumerate(graph.ids.tolist())))


def aligned(graph, by_id, missing=None):
    return np.array([by_id.get(vertex, missing) for vertex in graph.ids.tolist()])


@pytest.mark.parametrize("directed", [True, False])
def test_every_algorithm_agrees_with_networkx(directed):
    graph = cases.untidy(directed, vertices=200)
    other, source, some = as_networkx(graph), 22, [10, 22, 103]
    hops = nx.single_source_shortest_path_length(other, source)
    assert graphs.bfs(graph, source, **CPU).tolist() == aligned(graph, hops, -1).tolist()
    distances = aligned(graph, nx.single_source_dijkstra_path_length(other, source), math.inf)
    assert graphs.sssp(graph, source, **CPU).tolist() == distances.tolist()
    ranks = aligned(graph, nx.pagerank(other, 0.7, weight=None, tol=1e-15, max_iter=500))
    np.testing.assert_allclose(graphs.pagerank(graph, 0.7, 1e-13, 500, **CPU), ranks, rtol=1e-9)
    parts = nx.connected_components(other.to_undirected())
    labels = aligned(graph, {vertex: min(part) for part in parts for vertex in part})
    assert graphs.connected_components(graph, **CPU).tolist() == labels.tolist()
    scores = aligned(graph, nx.betweenness_centrality(other, normalized=False))
    np.testing.assert_allclose(graphs.betweenness(graph, **CPU), scores, rtol=1e-10)
    scores = aligned(graph, nx.betweenness_centrality_subset(other, some, list(other)))
    np.testing.assert_allclose(graphs.betweenness(graph, iter(some), **CPU), scores, rtol=1e-10)


@pytest.mark.parametrize(("kind", "source"), [("directed", 1), ("undirected", 2)])
def test_the_graphalytics_examples(reference_data, kind, source):
    stem = reference_data / "graphs" / "graphalytics" / f"example-{kind}"
    graph = graphs.read(f"{stem}.e", directed=kind == "directed")

    def expected(name):
        ids, values = np.loadtxt(f"{stem}-{name}", unpack=True)
        assert ids.tolist() == graph.ids.tolist()
        return values

    hops = expected("BFS")
    assert graphs.bfs(graph, source, **CPU).tolist() == np.where(hops > 1e18, -1, hops).tolist()
    assert graphs.connected_components(graph, **CPU).tolist() == expected("WCC").tolist()
    np.testing.assert_allclose(graphs.sssp(graph, source, **CPU), expected("SSSP"), rtol=1e-12)
    np.testing.assert_allclose(
        graphs.pagerank(graph, 0.85, 0, 2, **CPU), expected("PR"), rtol=1e-12
    )


def test_every_real_graph(reference_data):
    manifest = pd.read_csv(reference_data / "graphs" / "MANIFEST.tsv", sep="\t")
    entries = list(manifest.dropna(subset="edges").itertuples())
    assert len(entries) >= 16
    for entry in entries:
        graph = graphs.read(reference_data / "graphs" / entry.file, entry.directed == "yes")
        hub = graph.outgoing.degrees.argmax()
        source = int(graph.ids[hub])
        hops = csgraph.dijkstra(abs(graph.to_scipy()), indices=hub, unweighted=True)
        assert (graphs.bfs(graph, source, **CPU) == np.nan_to_num(hops, posinf=-1)).all(), (
            entry.file
        )
        for name in ALGORITHMS:
            if name == "sssp" and "negative" in str(entry.notes):
                with pytest.raises(ValueError, match="negative weights"):
                    graphs.sssp(graph, source, **CPU)
            else:
                cases.checked_run(name, graph, source=source)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_verifier_notices_any_one_wrong_value(name):
    graph = cases.untidy(directed=True, vertices=90)
    answer = cases.checked_run(name, graph)
    for vertex in range(graph.num_vertices):
        wrong = answer.copy()
        wrong[vertex] = wrong[vertex] + 1 if math.isfinite(wrong[vertex]) else 0
        with pytest.raises(WrongAnswerError, match="first at id"):
            ALGORITHMS[name].verify(graph, wrong, *cases.arguments(name, graph, 10))


def test_isolated_vertices_get_answers():
    graph = Graph.from_edges([1], [2], num_vertices=4)
    assert graphs.bfs(graph, 3, **CPU).tolist() == [-1, -1, -1, 0]
    assert graphs.sssp(graph, 1, **CPU).tolist() == [math.inf, 0, 1, math.inf]
    assert graphs.connected_components(graph, **CPU).tolist() == [0, 1, 1, 3]
    assert graphs.betweenness(graph, **CPU).tolist() == [0, 0, 0, 0]


def test_gaps_in_ids_do_not_change_pagerank_and_dangling_rank_is_kept():
    dense, sparse = (Graph.from_edges([0, 0, gap], [gap, 2 * gap, 2 * gap]) for gap in (1, 10**12))
    ranks = graphs.pagerank(sparse, tol=1e-14, **CPU)
    assert ranks.tolist() == graphs.pagerank(dense, tol=1e-14, **CPU).tolist()
    # Each rank is the first one's, plus 0.85 of what its edges bring.
    proportions = np.array([1, 1 + 0.85 / 2, 1 + 0.85 / 2 + 0.85 * (1 + 0.85 / 2)])
    np.testing.assert_allclose(ranks, proportions / proportions.sum(), rtol=1e-12)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("direction", ["push", "pull"])
def test_weighted_and_personalised_pagerank_is_networkxs(directed, direction):
    graph, jumps = cases.untidy(directed, vertices=200), {10: 3, 22: 1.0, 607: 2}
    options = {**CPU, "schedule": f"direction={direction},layout=degree", "personalization": jumps}
    for weight in ("weight", None):
        theirs = nx.pagerank(as_networkx(graph), 0.7, jumps, 500, 1e-15, weight=weight)
        ours = graphs.pagerank(graph, 0.7, 1e-13, 500, weighted=bool(weight), **options)
        np.testing.assert_allclose(ours, aligned(graph, theirs), rtol=1e-8, atol=1e-13)


def test_pagerank_in_float32():
    graph = cases.untidy(directed=True, vertices=200)
    ranks = graphs.pagerank(graph, dtype=np.float32, **CPU)
    assert ranks.dtype == np.float32
    np.testing.assert_allclose(ranks, graphs.pagerank(graph, **CPU), rtol=1e-4)


def test_pagerank_warns_when_it_runs_out_of_rounds():
    chain = Graph.from_edges(range(300), [*range(1, 300), 299])
    with pytest.warns(RuntimeWarning, match=r"did not converge.*max_iter=100"):
        graphs.pagerank(chain, 0.99, **CPU)
    with warnings.catch_warnings(action="error"):
        graphs.pagerank(chain, 0.99, max_iter=2000, **CPU)
        graphs.pagerank(chain, 0.99, tol=0, **CPU)


def test_pagerank_stops_at_the_tolerance_or_the_limit():
    graph = cases.untidy(directed=True, vertices=200)
    with graphs.traced() as traces:
        rounds = [graphs.pagerank(graph, tol=0, max_iter=count, **CPU) for count in range(40)]
        early = graphs.pagerank(graph, tol=1e-3, **CPU)
    changes = np.abs(np.diff(rounds, axis=0)).sum(axis=1)
    enough = 1 + np.argmax(changes < 1e-3)
    assert [len(trace) for trace in traces] == [*range(40), enough + 1], "the last is repeated"
    cases.assert_same(early, rounds[enough])
    assert (rounds[0] == 1 / 200).all()


@pytest.mark.parametrize("direction", ["push", "pull"])
def test_edges_are_followed_their_own_way_and_zero_weights_count(direction):
    graph = Graph.from_edges([5, 6, 7], [6, 7, 8], [0.0, 0.0, 0.1])
    options = {**CPU, "schedule": f"direction={direction}"}
    assert graphs.bfs(graph, 6, **options).tolist() == [-1, 0, 1, 2]
    assert graphs.sssp(graph, 6, **options).tolist() == [math.inf, 0, 0, 0.1]


def test_a_negative_weight_is_refused_by_sssp_alone_and_named():
    graph = Graph.from_edges([10, 20, 30], [20, 30, 40], [1.0, 2.0, -2.5])
    for _ in range(2):
        with pytest.raises(ValueError, match=r"edge 30 -> 40 weighs -2\.5"):
            graphs.sssp(graph, 10, **CPU)
    for name in set(ALGORITHMS) - {"sssp"}:
        cases.checked_run(name, graph)


@pytest.mark.parametrize("diamonds", [1500, 2500], ids=["1e451 paths", "1e752 paths"])
def test_path_counts_beyond_float64(diamonds):
    joints = 3 * np.arange(diamonds)
    tails = np.concatenate([joints, joints, joints + 1, joints + 2])
    heads = np.concatenate([joints + 1, joints + 2, joints + 3, joints + 3])
    scores = graphs.betweenness(Graph.from_edges(tails, heads), [0], **CPU)
    beyond = 3 * diamonds - joints - 3  # The vertices past each diamond's far joint.
    np.testing.assert_allclose(scores[joints + 3], beyond, rtol=1e-8)
    np.testing.assert_allclose(scores[joints + 1], (beyond + 1) / 2, rtol=1e-8)


def test_graphs_with_next_to_nothing():
    none = np.empty(0, int)
    empty, lone = Graph.from_edges(none, none), Graph.from_edges(none, none, ids=[7])
    for algorithm in (graphs.pagerank, graphs.connected_components, graphs.betweenness):
        assert algorithm(empty, **CPU).shape == (0,)
    assert {name: cases.checked_run(name, lone).tolist() for name in ALGORITHMS} == {
        "bfs": [0],
        "sssp": [0],
        "pagerank": [1],
        "connected_components": [7],
        "betweenness": [0],
    }
    assert graphs.betweenness(lone, [], **CPU).tolist() == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: graphs.bfs(g, 0), "no vertex 0"),
        (lambda g: graphs.sssp(g, 1.5), "is an integer"),
        (lambda g: graphs.betweenness(g, [1, 9]), "no vertex 9"),
        (lambda g: graphs.betweenness(g, 1), r"such as \[1\]"),
        (lambda g: graphs.pagerank(g, damping=85), "damping must be from 0 to 1"),
        (lambda g: graphs.pagerank(g, tol=math.nan), "tol must be"),
        (lambda g: graphs.pagerank(g, max_iter=2.5), "max_iter must be"),
        (lambda g: graphs.pagerank(g, personalization={1: -1}), "share of 1 must be"),
        (lambda g: graphs.pagerank(g, personalization={1: 0}), "above zero"),
        (lambda g: graphs.pagerank(g, personalization={9: 1}), "no vertex 9"),
        (lambda g: graphs.pagerank(g, dtype=int), "float32 or float64"),
        (lambda g: graphs.sssp(g.to_scipy(), 1), "Graph.from_scipy"),
        (lambda g: graphs.bfs(g, 1, device="gpu"), "device must be"),
        (lambda g: graphs.schedules("dfs"), "Choose from .*bfs"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(Graph.from_edges([1, 2], [2, 3]))
