"""What the backend takes and leaves when it merely has priority, and that it is never stale."""

import networkx as nx
import pytest

from phasefit.graph import networkx as backend

pytestmark = pytest.mark.filterwarnings("ignore:.*conversions to backend graphs")

STREETS = nx.grid_2d_graph(60, 60)
STREETS.add_edge("island", "islet")
ONE_WAY = nx.path_graph(3000, nx.MultiDiGraph)
nx.set_edge_attributes(ONE_WAY, 0.001, "km")


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "verdict"),
    [
        ("single_source_shortest_path_length", (STREETS, (9, 9)), {}, True),
        ("single_source_shortest_path_length", (STREETS, (9, 9), 90), {}, True),
        ("single_source_shortest_path_length", (STREETS, (9, 9), 2), {}, "ends near"),
        ("single_source_shortest_path_length", (STREETS, "island"), {}, "ends near"),
        ("single_source_shortest_path_length", (STREETS, "nowhere"), {}, "ends near"),
        ("single_source_dijkstra_path_length", (ONE_WAY, 0, 2), {}, "ends near"),
        ("single_source_dijkstra_path_length", (ONE_WAY, 0, 2), {"weight": "km"}, True),
        ("shortest_path_length", (STREETS, (9, 9), (9, 13)), {}, "ends near"),
        ("shortest_path_length", (STREETS, (0, 0), (59, 59)), {}, True),
        ("shortest_path_length", (), {"G": ONE_WAY, "target": 5}, "ends near"),
        ("shortest_path_length", (), {"G": ONE_WAY, "source": 5}, True),
        ("shortest_path_length", (STREETS,), {}, True),
        ("all_pairs_shortest_path_length", (STREETS, 2), {}, "ends near"),
        ("shortest_path", (STREETS, (9, 9), (9, 13)), {}, "ends near"),
        ("clustering", (STREETS, (9, 9)), {}, "a few nodes"),
        ("triangles", (STREETS, [(9, 9), (1, 1)]), {}, "a few nodes"),
        ("triangles", (STREETS, list(STREETS)), {}, True),
        ("closeness_centrality", (STREETS, (9, 9)), {}, "a few nodes"),
        ("is_connected", (nx.path_graph(99),), {}, "small"),
        ("is_connected", (nx.complete_graph(99),), {}, True),
        ("is_connected", (STREETS.subgraph(STREETS),), {}, "for each call"),
        ("betweenness_centrality", (STREETS.subgraph(STREETS),), {}, True),
        ("betweenness_centrality", (nx.path_graph(9),), {}, "small"),
    ],
)
def test_it_takes_only_what_it_does_faster(name, args, kwargs, verdict):
    found = backend.should_run(name, args, kwargs)
    assert found is True if verdict is True else verdict in found


def test_a_local_query_does_not_even_convert_the_graph(monkeypatch):
    monkeypatch.setattr(nx.config.backend_priority, "algos", ["phasefit"])
    streets = STREETS.copy()
    assert len(nx.single_source_shortest_path_length(streets, (9, 9), cutoff=1)) == 5
    assert not streets.__networkx_cache__
    assert len(nx.single_source_shortest_path_length(streets, (9, 9))) == 3600
    assert streets.__networkx_cache__["backends"]["phasefit"]


@pytest.mark.parametrize(
    "view",
    [
        lambda roads: roads.subgraph(range(6)),
        lambda roads: roads.edge_subgraph(roads.edges),
        lambda roads: roads.copy(as_view=True),
        lambda roads: roads.to_directed(as_view=True).reverse(copy=False),
        lambda roads: nx.restricted_view(roads, [7], []),
    ],
)
def test_a_view_shows_each_change_of_the_graph_beneath(view):
    roads = nx.path_graph(8)
    seen = view(roads)
    for cut in (4, 2, 1):
        roads.remove_edge(cut - 1, cut)
        assert len(nx.shortest_path_length(seen, 0, backend="phasefit")) == cut


def test_every_parameter_of_this_networkx_is_known():
    verdicts = {name: backend.can_run(name, (), {}) for name in backend.__all__}
    assert verdicts == dict.fromkeys(backend.__all__, True)


def test_a_function_with_an_unknown_parameter_is_left_to_networkx(monkeypatch):
    monkeypatch.setattr(backend, "pagerank", lambda G, alpha=0.85: "ours")
    with pytest.raises(NotImplementedError):
        nx.pagerank(nx.path_graph(3), backend="phasefit")
