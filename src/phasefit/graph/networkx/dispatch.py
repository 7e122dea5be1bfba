"""Decides whether to take a call that does not name a backend, or to leave it to NetworkX.

Our runs take time in proportion to the whole graph, and converting a graph costs about as much as
one of NetworkX's own passes over it. So NetworkX keeps small graphs, questions about a few nodes,
and single passes over a graph whose conversion cannot be cached.

It also keeps a search that ends near its start, such as a shortest path between two neighbours in a
large graph. A short trial search in Python finds that out.
"""

import heapq
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sized
from functools import cache
from typing import Any

import networkx as nx

_LEAST_SIZE = 2000  # A single pass is taken only on a graph with this many nodes and edges.
_LEAST_NODES_FOR_MANY_PASSES = 50
_NODES_PER_LOCAL_EDGE = 32  # We handle this many nodes in the time that Python takes for an edge.

# Functions for which NetworkX passes over the graph many times.
_MANY_PASSES = {
    "average_clustering",
    "betweenness_centrality",
    "closeness_centrality",
    "clustering",
    "label_propagation_communities",
    "pagerank",
    "transitivity",
    "triangles",
}


def is_view(graph: nx.Graph) -> bool:
    """Whether it is a view of another graph. Changes to that do not clear the view's cache."""
    return hasattr(graph, "_graph")


@cache
def unknown_parameters(function: Callable[..., Any], name: str) -> set[str]:
    """Return the parameters of NetworkX's function of this name that ours lacks.

    Even at its default, such a parameter may change what the function means.
    """
    theirs = getattr(nx, name, None) or getattr(nx.community, name)
    return _defaults(theirs).keys() - _defaults(function).keys() - {"backend", "backend_kwargs"}


def reason_to_decline(function: Callable[..., Any], args: Any, kwargs: Any) -> str | None:
    """Return why NetworkX would be faster at `function(*args, **kwargs)`, or None."""
    given = _defaults(function) | dict(zip(_defaults(function), args, strict=False)) | kwargs
    graph, name = given["G"], function.__name__
    ends = [end for end in ("source", "target") if given.get(end) is not None]
    if given.get("u") is not None or _are_few(graph, given.get("nodes")):
        return "it asks about a few nodes"
    if name in _MANY_PASSES or (not ends and "path" in name):
        if len(graph) < _LEAST_NODES_FOR_MANY_PASSES:
            return "the graph is small"
        if given.get("cutoff") is None:
            return None
        # All pairs within a cutoff are judged by the search from one node.
        given["source"], ends = next(itertools.islice(graph, len(graph) // 2, None)), ["source"]
    if is_view(graph) or not _keeps_conversions(graph):
        return "the graph would be converted for each call"
    if len(graph) < _LEAST_SIZE and len(graph) + graph.number_of_edges() < _LEAST_SIZE:
        return "the graph is small"
    if ends and _is_local(graph, given, ends):
        return "the search ends near where it starts"
    return None


@cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.items()
    return {name: None if p.default is p.empty else p.default for name, p in parameters}


def _are_few(graph: nx.Graph, nodes: Any) -> bool:
    if nodes is None:
        return False
    return nodes in graph or not isinstance(nodes, Sized) or len(nodes) < len(graph) // 8


def _keeps_conversions(graph: nx.Graph) -> bool:
    has_cache = getattr(graph, "__networkx_cache__", None) is not None
    return has_cache and nx.config.cache_converted_graphs


def _is_local(graph: nx.Graph, given: Mapping[str, Any], ends: list[str]) -> bool:
    """Whether a trial search ends within a budget of edges. With two ends, it is bidirectional."""
    budget = max(_LEAST_SIZE, len(graph)) // _NODES_PER_LOCAL_EDGE + _LEAST_SIZE // 4
    rows = {"source": graph._adj, "target": graph._pred if graph.is_directed() else graph._adj}
    weight, cutoff = given.get("weight"), given.get("cutoff")
    length = _edge_length(weight, graph.is_multigraph())
    searches = [_dijkstra(rows[end], given[end], length, cutoff) for end in ends]
    side_of: dict[Hashable, int] = {}
    try:
        for side, ball in itertools.cycle(enumerate(searches)):
            node, edges = next(ball)
            budget -= edges + 1
            if side_of.setdefault(node, side) != side or budget < 0:
                break
    except (StopIteration, KeyError, TypeError):  # NetworkX names a bad node or weight.
        return True
    return budget >= 0


def _edge_length(weight: Any, multigraph: bool) -> Callable[[Any], float]:
    if weight is None:
        return lambda data: 1
    if multigraph:
        return lambda parallel: min(data.get(weight, 1) for data in parallel.values())
    return lambda data: data.get(weight, 1)


def _dijkstra(
    rows: Mapping[Hashable, Any],
    start: Hashable,
    length: Callable[[Any], float],
    cutoff: float | None,
) -> Iterator[tuple[Hashable, int]]:
    """Yield the nodes within `cutoff`, nearest first, each with the number of edges to scan."""
    tie, settled = itertools.count(), set()
    heap: list[tuple[float, int, Hashable]] = [(0, next(tie), start)]
    while heap:
        distance, _, node = heapq.heappop(heap)
        if node in settled:
            continue
        settled.add(node)
        row = rows[node] if cutoff is None or distance < cutoff else {}
        yield node, len(row)
        for neighbor, data in row.items():
            further = distance + length(data)
            if neighbor not in settled and (cutoff is None or further <= cutoff):
                heapq.heappush(heap, (further, next(tie), neighbor))
