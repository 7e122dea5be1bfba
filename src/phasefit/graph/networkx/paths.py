"""Shortest paths and their lengths, with NetworkX's signatures and errors."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import networkx as nx
import numpy as np

from phasefit.graph.algorithms import shortest_path as one_path
from phasefit.graph.algorithms.bfs import bfs
from phasefit.graph.algorithms.sssp import sssp
from phasefit.graph.networkx.converted import Converted

Lengths = dict[Hashable, Any]
Path = list[Hashable]


def single_source_shortest_path_length(
    G: Converted, source: Hashable, cutoff: float | None = None
) -> Lengths:
    hops = bfs(G.graph(), G.index(source))
    # NetworkX goes on while its level is below the cutoff, which rounds a fraction up.
    return _nearest_first(G, hops, hops >= 0, None if cutoff is None else np.ceil(cutoff), True)


def single_source_dijkstra_path_length(
    G: Converted, source: Hashable, cutoff: float | None = None, weight: Any = "weight"
) -> Lengths:
    graph, is_integral = G.not_negative(weight)
    distances = sssp(graph, G.index(source))
    return _nearest_first(G, distances, np.isfinite(distances), cutoff, is_integral)


def all_pairs_shortest_path_length(
    G: Converted, cutoff: float | None = None
) -> Iterator[tuple[Hashable, Lengths]]:
    return ((node, single_source_shortest_path_length(G, node, cutoff)) for node in G.nodes)


def all_pairs_dijkstra_path_length(
    G: Converted, cutoff: float | None = None, weight: Any = "weight"
) -> Iterator[tuple[Hashable, Lengths]]:
    G.not_negative(weight)  # Decline now, and not when the generator first runs.
    return ((n, single_source_dijkstra_path_length(G, n, cutoff, weight)) for n in G.nodes)


def shortest_path_length(
    G: Converted,
    source: Hashable = None,
    target: Hashable = None,
    weight: Any = None,
    method: str = "dijkstra",
) -> Any:
    _check_method(method)
    if source is None and target is None:
        if weight is None:
            return all_pairs_shortest_path_length(G)
        return all_pairs_dijkstra_path_length(G, weight=weight)
    if source is None:
        G, source, target = G.reverse, target, None
    if weight is None:
        lengths = single_source_shortest_path_length(G, source)
    else:
        lengths = single_source_dijkstra_path_length(G, source, weight=weight)
    if target is None:
        return lengths
    if target not in lengths:
        if weight is None:
            G.index(target)  # NetworkX raises NodeNotFound for a target only without weights.
        raise nx.NetworkXNoPath(f"No path between {source} and {target}.")
    return lengths[target]


def shortest_path(
    G: Converted,
    source: Hashable = None,
    target: Hashable = None,
    weight: Any = None,
    method: str = "dijkstra",
) -> Any:
    _check_method(method)
    G.not_negative(weight)
    if source is None and target is None:
        return ((node, _paths_from(G, node, weight)) for node in G.nodes)
    if source is None:
        return {node: path[::-1] for node, path in _paths_from(G.reverse, target, weight).items()}
    if target is None:
        return _paths_from(G, source, weight)
    try:
        path = one_path.shortest_path(G.weighted(weight).graph, G.index(source), G.index(target))
    except one_path.NoPathError:
        raise nx.NetworkXNoPath(f"No path between {source} and {target}.") from None
    return G.nodes[path].tolist()


def bidirectional_shortest_path(G: Converted, source: Hashable, target: Hashable) -> Path:
    G.index(source, "Source"), G.index(target, "Target")  # These raise NetworkX's own errors.
    return shortest_path(G, source, target)


def dijkstra_path(G: Converted, source: Hashable, target: Hashable, weight: Any = "weight") -> Path:
    G.index(source)
    if target not in G.original:
        raise nx.NetworkXNoPath(f"No path to {target}.")
    return shortest_path(G, source, target, weight)


def _check_method(method: str) -> None:
    if method not in ("dijkstra", "bellman-ford"):
        raise ValueError(f"method not supported: {method}")


def _paths_from(G: Converted, source: Hashable, weight: Any) -> dict[Hashable, Path]:
    """Return a shortest path to each node that `source` reaches."""
    graph, first, nodes = G.weighted(weight).graph, G.index(source), G.nodes.tolist()
    parents = one_path.find_tree(graph, first, sssp(graph, first) if graph.weighted else None)
    children = defaultdict(list)
    for vertex, parent in enumerate(parents.tolist()):
        if vertex != first:
            children[parent].append(vertex)
    paths, queue = {nodes[first]: [nodes[first]]}, [first]
    for parent in queue:
        path = paths[nodes[parent]]
        paths.update((nodes[child], [*path, nodes[child]]) for child in children[parent])
        queue += children[parent]
    return paths


def _nearest_first(
    G: Converted, lengths: np.ndarray, reached: np.ndarray, cutoff: float | None, is_integral: bool
) -> Lengths:
    """Return the lengths of the `reached` nodes within `cutoff`, in ascending order."""
    if cutoff is not None:
        reached &= lengths <= max(cutoff, 0)
    order = np.flatnonzero(reached)
    order = order[np.argsort(lengths[order], kind="stable")]
    values = lengths[order].astype(np.int64 if is_integral else np.float64)
    return dict(zip(G.nodes[order], values.tolist(), strict=True))
