"""What the toolbox's benchmark asks of phasefit, and the calls that ask the same of its peers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import igraph
import networkit as nk
import numpy as np

from phasefit.graph import Graph

PAGERANK = {"tol": 1e-9, "max_iter": 1000}  # NetworKit's default tolerance. igraph's is 1e-10.
PATHS = 8
# Vertices times edges, up to which the peers finish a search from every vertex in seconds.
MOST_FOR_CLOSENESS, MOST_FOR_BETWEENNESS = 1e9, 6e7
MOST_FOR_IGRAPHS_LABELS = 20_000  # Vertices. On more it takes over 20 times as long as NetworKit.


class Case(NamedTuple):
    name: str
    algorithm: str
    graph: Graph
    calls: list[dict[str, Any]]  # The arguments of each of our calls. Only paths have several.
    peers: dict[str, Callable[[], Any]]  # A key begins with the library's name.
    score: Callable[[Any], float] | None = None


def copies(graph: Graph) -> tuple[igraph.Graph, nk.Graph]:
    rows, size = graph.outgoing, graph.num_vertices
    once = graph.directed | (rows.tails() < rows.neighbors)
    ends = rows.tails()[once].astype(np.uint64), rows.neighbors[once].astype(np.uint64)
    theirs = igraph.Graph(size, np.stack(ends, axis=1).astype(np.int64), graph.directed)
    entries: Any = ends
    if graph.weighted:
        entries = rows.weights[once].astype(np.float64), ends
        theirs.es["weight"] = entries[0].tolist()
    return theirs, nk.GraphFromCoo(entries, size, graph.weighted, graph.directed)


def cases(weighted: Graph, sources: list[int], threads: int) -> Iterator[Case]:
    nk.setNumberOfThreads(threads)
    plain = Graph(weighted.ids, weighted.outgoing.without_weights(), weighted.directed)
    yield from with_weights(weighted, sources)
    yield from in_hops(plain, sources)
    yield from without_directions(plain.undirected())


def with_weights(graph: Graph, sources: list[int]) -> Iterator[Case]:
    ig, kit = copies(graph)

    def kit_pagerank() -> Any:
        sinks = nk.centrality.SinkHandling.DistributeSinks
        method = nk.centrality.PageRank(kit, tol=PAGERANK["tol"], distributeSinks=sinks)
        method.norm = nk.centrality.Norm.L1_NORM
        return method.run()

    peers = {"igraph": lambda: ig.pagerank(weights="weight"), "networkit": kit_pagerank}
    yield Case("weighted pagerank", "pagerank", graph, [PAGERANK | {"weighted": True}], peers)
    yield path_case("weighted path", graph, ig, kit, sources)
    if graph.num_vertices * graph.num_edges <= MOST_FOR_BETWEENNESS:
        sources, peers = None, {"networkit": lambda: nk.centrality.Betweenness(kit).run()}
    else:
        sources, peers = sources[: 4 if graph.num_edges > 200_000 else 32], {}
    peers["igraph"] = lambda: ig.betweenness(weights="weight", sources=sources)
    arguments = {"sources": sources, "weighted": True}
    yield Case("weighted betweenness", "betweenness", graph, [arguments], peers)


def path_case(name: str, graph: Graph, ig: Any, kit: Any, ends: list[int]) -> Case:
    """One path may be a single edge or cross the graph, so several are timed together."""
    pairs = list(zip(ends[: 2 * PATHS : 2], ends[1 : 2 * PATHS : 2], strict=True))
    weights, search = "weight" if graph.weighted else None, nk.distance
    two_way = search.BidirectionalDijkstra if graph.weighted else search.BidirectionalBFS
    peers = {
        "igraph": lambda: [ig.get_shortest_path(*pair, weights=weights) for pair in pairs],
        "networkit": lambda: [two_way(kit, *pair).run().getPath() for pair in pairs],
    }
    calls = [{"source": source, "target": target} for source, target in pairs]
    return Case(name, "shortest_path", graph, calls, peers)


def in_hops(graph: Graph, sources: list[int]) -> Iterator[Case]:
    ig, kit = copies(graph)
    peers = {"igraph": lambda: ig.personalized_pagerank(reset_vertices=sources[:3])}
    arguments = PAGERANK | {"personalization": dict.fromkeys(sources[:3], 1)}
    yield Case("personalised pagerank", "pagerank", graph, [arguments], peers)
    yield path_case("path", graph, ig, kit, sources)
    if graph.directed:
        peers = {
            "igraph": lambda: ig.connected_components("strong"),
            "networkit": lambda: nk.components.StronglyConnectedComponents(kit).run(),
        }
        yield Case("strong components", "strong_components", graph, [{}], peers)
    if graph.num_vertices * graph.num_edges <= MOST_FOR_CLOSENESS:
        variant = nk.centrality.ClosenessVariant.GENERALIZED
        peers = {
            "igraph": lambda: ig.closeness(mode="in"),
            "networkit": lambda: nk.centrality.Closeness(kit, True, variant).run(),
        }
        yield Case("closeness", "closeness", graph, [{}], peers)


def without_directions(graph: Graph) -> Iterator[Case]:
    ig, kit = copies(graph)
    peers = {"igraph": ig.coreness, "networkit": lambda: nk.centrality.CoreDecomposition(kit).run()}
    yield Case("core numbers", "core_numbers", graph, [{}], peers)
    # Neither has a count for each vertex, which both find on the way to the coefficient.
    peers = {
        "igraph": ig.transitivity_local_undirected,
        "networkit": lambda: nk.centrality.LocalClusteringCoefficient(kit, True).run(),
    }
    yield Case("triangles", "triangles", graph, [{}], peers)
    yield Case("clustering", "clustering", graph, [{}], peers)

    def modularity(found: Any) -> float:
        if isinstance(found, igraph.VertexClustering):
            return found.modularity
        labels = found if isinstance(found, np.ndarray) else found.getPartition().getVector()
        return ig.modularity(np.unique(labels, return_inverse=True)[1])

    peers = {"networkit": lambda: nk.community.PLP(kit).run()}
    if graph.num_vertices <= MOST_FOR_IGRAPHS_LABELS:
        peers["igraph"] = ig.community_label_propagation
    yield Case("label propagation", "label_propagation", graph, [{}], peers, modularity)
    peers = {
        "igraph": lambda: ig.community_leiden("modularity"),
        "networkit": lambda: nk.community.ParallelLeiden(kit).run(),
    }
    yield Case("communities", "communities", graph, [{}], peers, modularity)
