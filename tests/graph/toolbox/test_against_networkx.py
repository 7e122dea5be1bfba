"""The toolbox's answers beside NetworkX's, on both devices."""

import math
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from phasefit import graph, registry
from phasefit.errors import InputError
from phasefit.graph import Graph
from phasefit.graph.algorithms import closeness
from phasefit.graph.algorithms.checks import WrongAnswerError


def untidy(directed):
    """Named vertices, with hubs, self-loops, tied lengths, several components and a lone vertex."""
    random = np.random.default_rng(1)
    network = nx.DiGraph() if directed else nx.Graph()
    network.add_nodes_from(f"v{number:02}" for number in range(80))
    pairs = (70 * random.random((260, 2)) ** 2).astype(int).tolist()
    pairs += [(70, 71), (71, 72), (72, 70), (72, 73), (73, 74), (74, 73), (75, 76), (77, 77)]
    for u, v in pairs:
        network.add_edge(f"v{u:02}", f"v{v:02}", weight=int(random.integers(1, 5)) / 2)
    return network


def ours(network, weighted=True):
    edges, weight = nx.to_pandas_edgelist(network), "weight" if weighted else None
    return Graph.from_frame(edges, weight=weight, directed=network.is_directed(), ids=list(network))


def by_id(built, values):
    return dict(zip(built.ids.tolist(), values.tolist(), strict=True))


def least_ids(groups):
    return {vertex: min(group) for group in groups for vertex in group}


def without_loops(network):
    return nx.restricted_view(network, [], list(nx.selfloop_edges(network)))


def undirected(network):
    return nx.Graph(network)


SOURCES, JUMPS = ["v03", "v40", "v70"], {"v03": 1, "v75": 3}
EXACT = {"tol": 1e-13, "max_iter": 500}
CASES = [
    ("triangles", {}, lambda n: nx.triangles(undirected(n))),
    ("clustering", {}, nx.clustering),
    ("core_numbers", {}, lambda n: nx.core_number(without_loops(n))),
    ("closeness", {}, nx.closeness_centrality),
    (
        "strong_components",
        {},
        lambda n: least_ids(nx.strongly_connected_components(n.to_directed())),
    ),
    (
        "label_propagation",
        {},
        lambda n: least_ids(nx.community.label_propagation_communities(undirected(n))),
    ),
    (
        "betweenness",
        {"weighted": True, "sources": SOURCES},
        lambda n: nx.betweenness_centrality_subset(n, SOURCES, n, weight="weight"),
    ),
    (
        "pagerank",
        {"weighted": True, "personalization": JUMPS, **EXACT},
        lambda n: nx.pagerank(n, personalization=JUMPS, **EXACT),
    ),
]


# A GPU kernel takes seconds to build. Clustering runs the code of triangles.
@pytest.mark.parametrize(
    ("name", "options", "theirs", "directed", "device"),
    [
        *(
            pytest.param(*case, d, "cpu", id=f"{case[0]}-{d}")
            for case in CASES
            for d in (True, False)
        ),
        *(
            pytest.param(*case, True, "cuda", id=case[0], marks=pytest.mark.cuda)
            for case in CASES[1:-1]
        ),
    ],
    indirect=["device"],
)
def test_answers_equal_networkxs(name, options, theirs, directed, device):
    network = untidy(directed)
    built, algorithm = ours(network), registry.find(name)
    answer = getattr(graph, name)(built, **options, device=device)
    assert by_id(built, answer) == pytest.approx(theirs(network), abs=1e-10)
    algorithm.verify(built, answer, **options)
    with pytest.raises(WrongAnswerError):
        algorithm.verify(built, np.roll(answer, 1), **options)


@pytest.mark.parametrize(("name", "options"), [case[:2] for case in CASES[:6]])
def test_no_schedule_changes_an_answer(name, options):
    built, run = ours(untidy(directed=True)), getattr(graph, name)
    expected = by_id(built, run(built, **options, device="cpu"))
    every = graph.schedules(name, device="cpu")
    for schedule in every[:: len(every) // 7 + 1]:
        found = run(built, **options, device="cpu", schedule=schedule)
        assert by_id(built, found) == pytest.approx(expected), schedule


@pytest.mark.parametrize("name", [case[0] for case in CASES[:6]])
@pytest.mark.parametrize("vertices", [0, 2])
def test_a_graph_without_edges_has_an_answer(name, vertices):
    answer = getattr(graph, name)(Graph.from_edges([], [], None, vertices), device="cpu")
    is_label = name in ("strong_components", "label_propagation")
    assert answer.tolist() == (list(range(vertices)) if is_label else [0] * vertices)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize(
    ("weight", "device"),
    [("weight", "cpu"), (None, "cpu"), pytest.param("weight", "cuda", marks=pytest.mark.cuda)],
    indirect=["device"],
)
def test_a_path_is_as_short_as_networkxs(weight, directed, device):
    network = untidy(directed)
    network.add_edges_from([("v01", "v05"), ("v05", "v09"), ("v09", "v01")], weight=0)
    built = ours(network, weighted=bool(weight))
    lengths = nx.shortest_path_length(network, "v05", weight=weight)
    for target in list(lengths)[:: 1 if device == "cpu" else 15]:
        path = graph.shortest_path(built, "v05", target, device=device).tolist()
        assert (path[0], path[-1]) == ("v05", target)
        assert sum(network.edges[edge].get(weight, 1) for edge in pairwise(path)) == lengths[target]
    with pytest.raises(InputError, match="no path leads from v05 to v70"):
        graph.shortest_path(built, "v05", "v70", device=device)


@pytest.mark.parametrize("path", [[1, 3], [1, 2], [1, 4, 3]])
def test_the_verifier_finds_a_wrong_path(path):
    built = Graph.from_edges([1, 1, 2, 3], [2, 3, 3, 4], [1, 5, 1, 1])
    with pytest.raises(WrongAnswerError):
        registry.find("shortest_path").verify(built, np.array(path), 1, 3)


def test_weighted_betweenness_from_every_vertex():
    network = untidy(directed=False)
    built, expected = ours(network), nx.betweenness_centrality(network, None, False, "weight")
    assert by_id(built, graph.betweenness(built, weighted=True)) == pytest.approx(expected)


def test_weighted_betweenness_counts_more_paths_than_a_float_holds():
    diamonds = 2100  # Each doubles the paths.
    tails = np.repeat(3 * np.arange(diamonds), 4) + np.tile([0, 0, 1, 2], diamonds)
    built = Graph.from_edges(
        tails, tails + np.tile([1, 2, 2, 1], diamonds), [1, 2, 2, 1] * diamonds
    )
    scores = graph.betweenness(built, [0], weighted=True, device="cpu")
    assert scores[3::3] == pytest.approx(3 * np.arange(diamonds)[::-1])


@pytest.mark.parametrize(("weight", "message"), [(0, "above zero"), (1e-30, "too small")])
def test_betweenness_refuses_a_weight_that_adds_nothing(weight, message):
    with pytest.raises(InputError, match=message):
        chain = Graph.from_edges([0, 1, 2], [1, 2, 3], [1, weight, 1], directed=False)
        graph.betweenness(chain, weighted=True, device="cpu")


def test_closeness_takes_several_batches_of_sources():
    size = 64 * closeness.WORDS + 70
    ring = Graph.from_edges(np.arange(size), np.roll(np.arange(size), 1))
    assert graph.closeness(ring, device="cpu") == pytest.approx(np.full(size, 2 / size))


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_chain_of_strong_components_takes_few_rounds(step):
    pairs = np.arange(4000)[::step].reshape(-1, 2)
    built = Graph.from_edges(*np.r_[pairs, pairs[:, ::-1], np.c_[pairs[:-1, 1], pairs[1:, 0]]].T)
    with graph.traced() as traces:
        labels = graph.strong_components(built, device="cpu")
    assert labels.tolist() == (np.arange(4000) // 2 * 2).tolist()
    assert traces[0]["active_edges"].sum() < 4000 * math.log2(4000) ** 2


@pytest.mark.parametrize("schedule", [None, ""], ids=["depth first", "multistep"])
def test_both_methods_find_the_strong_components_of_sparse_graphs(schedule):
    random, size = np.random.default_rng(0), 300
    cases = [random.integers(size, size=(2, edges)) for edges in range(200, 700, 20)]
    cases.append(np.array([np.arange(100_000), np.roll(np.arange(100_000), 1)]))  # Very deep.
    for ends in cases:
        built = Graph.from_edges(*ends)
        labels = graph.strong_components(built, device="cpu", schedule=schedule)
        registry.find("strong_components").verify(built, labels)


def test_a_seed_shuffles_and_fixes_label_propagation():
    mesh = Graph.from_scipy(nx.to_scipy_sparse_array(nx.grid_2d_graph(12, 12)), directed=False)
    first, again, other = (graph.label_propagation(mesh, seed) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()
    registry.find("label_propagation").verify(mesh, other)


@pytest.mark.cuda
def test_labels_can_stay_on_the_device(cuda):
    built = Graph.from_edges([5, 7, 7], [7, 5, 9])
    labels = graph.strong_components(built, device="cuda", keep_on_device=True)
    assert labels.get().tolist() == [5, 5, 9]
