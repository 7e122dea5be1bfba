"""PageRank, betweenness and closeness, with NetworkX's signatures and normalisation."""

from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from phasefit.errors import InputError
from phasefit.graph.algorithms.betweenness import betweenness
from phasefit.graph.algorithms.bfs import bfs
from phasefit.graph.algorithms.closeness import search_from_all
from phasefit.graph.algorithms.pagerank import iterate
from phasefit.graph.networkx.converted import Converted, decline

Scores = dict[Hashable, float]


def pagerank(
    G: Converted,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Any = None,
    weight: Any = "weight",
    dangling: Any = None,
) -> Scores:
    if not len(G.nodes):
        return {}
    graph = G.not_negative(weight, parallel=sum).graph
    vectors = {"personalization": personalization, "start": nstart, "dangling": dangling}
    shares: dict[str, Any] = {name: _distribution(G, given) for name, given in vectors.items()}
    try:
        ranks, converged = iterate(
            graph, alpha, len(G.nodes) * tol, max(max_iter, 0), weighted=True, **shares
        )
    except InputError as error:
        raise NotImplementedError(str(error)) from None
    if not converged:
        raise nx.PowerIterationFailedConvergence(max_iter)
    return G.by_node(ranks)


def betweenness_centrality(
    G: Converted,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> Scores:
    graph, count = G.weighted(weight).graph, len(G.nodes)
    sampled = k not in (None, count)
    sources = seed.sample(range(count), k) if sampled else range(count)
    try:
        # Each ordered pair counts once here, so an undirected path counts twice.
        scores = betweenness(graph, sources, weighted=True) * (1 if graph.directed else 2)
    except InputError as error:
        raise NotImplementedError(str(error)) from None
    for source in sources if endpoints else ():
        reached = bfs(graph, source) > 0
        scores += reached
        scores[source] += reached.sum()
    ends = count if endpoints else count - 1  # The nodes at which a path that counts may start.
    if ends < 2:
        return G.by_node(scores)
    if not len(sources):
        raise ZeroDivisionError("k must be at least 1")
    searches = np.full(count, float(len(sources)))
    if not endpoints:  # The search from a node adds nothing to that node's own score.
        searches[list(sources)] = len(sources) - 1 or np.nan
    scale = 1 / (ends - 1) if normalized else ends / (1 if graph.directed else 2)
    return G.by_node(scores * scale / searches)


def closeness_centrality(
    G: Converted, u: Hashable = None, distance: Any = None, wf_improved: bool = True, sp: Any = None
) -> Scores | float:
    decline("closeness_centrality", distance=distance, sp=sp)
    if u is None:
        return G.by_node(search_from_all(G.graph(), bool(wf_improved)))
    hops = bfs(G.reverse.graph(), G.index(u))
    hops = hops[hops > 0]
    if not len(hops):
        return 0.0
    return float((len(hops) / (len(G.nodes) - 1) if wf_improved else 1) / hops.mean())


def _distribution(G: Converted, given: Mapping[Hashable, float] | None) -> np.ndarray | None:
    """Return a mapping from nodes to weights as an array that sums to 1."""
    if given is None:
        return None
    shares = np.array([given.get(node, 0) for node in G.nodes], np.float64)
    if shares.sum() == 0:
        raise ZeroDivisionError("the shares add up to zero")
    return shares / shares.sum()
