"""Cores, triangles and communities, with NetworkX's signatures."""

from collections.abc import Hashable, Iterator, ValuesView
from itertools import islice
from typing import Any

import networkx as nx
import numpy as np

from phasefit.graph.algorithms import leiden
from phasefit.graph.algorithms import triangles as counting
from phasefit.graph.algorithms.cores import core_numbers
from phasefit.graph.algorithms.label_propagation import label_propagation
from phasefit.graph.networkx.converted import Converted, decline

Partition = list[set[Hashable]]

_USUAL_THETA = 0.01


def core_number(G: Converted) -> dict[Hashable, int]:
    rows = G.graph().outgoing
    if (rows.tails() == rows.neighbors).any():
        raise nx.NetworkXNotImplemented("Input graph has self loops which is not permitted.")
    return G.by_node(core_numbers(G.graph()))


def triangles(G: Converted, nodes: Any = None) -> Any:
    if nodes is not None:
        _refuse_multigraph(G)
    return _select(G, counting.triangles(G.graph()), nodes)


def clustering(G: Converted, nodes: Any = None, weight: Any = None) -> Any:
    decline("clustering", weight=weight)
    _refuse_multigraph(G)
    return _select(G, counting.clustering(G.graph()), nodes)


def average_clustering(
    G: Converted, nodes: Any = None, weight: Any = None, count_zeros: bool = True
) -> float:
    shares = [share for share in clustering(G, nodes, weight).values() if share or count_zeros]
    return sum(shares) / len(shares)


def transitivity(G: Converted) -> float:
    if G.is_directed():
        raise NotImplementedError("phasefit's transitivity needs an undirected graph")
    _refuse_multigraph(G)
    rows = G.graph().outgoing
    degrees = np.bincount(rows.neighbors[rows.tails() != rows.neighbors])
    closed = 2 * int(counting.triangles(G.graph()).sum())
    return closed and closed / int((degrees * (degrees - 1)).sum())


def label_propagation_communities(G: Converted) -> ValuesView[set[Hashable]]:
    if G.is_multigraph():
        raise NotImplementedError("phasefit's label propagation does not count parallel edges")
    return dict(enumerate(G.groups(label_propagation(G.graph())))).values()


def leiden_partitions(
    G: Converted,
    weight: Any = "weight",
    resolution: float = 1,
    seed: Any = None,
    metric: str = "modularity",
    theta: float = _USUAL_THETA,
) -> Iterator[Partition]:
    """Yield the partition after each pass of the Leiden method."""
    _require_modularity(metric, theta)
    return map(G.groups, _passes(G, weight, resolution, seed))


def leiden_communities(
    G: Converted,
    weight: Any = "weight",
    resolution: float = 1,
    max_level: int | None = None,
    seed: Any = None,
    metric: str = "modularity",
    theta: float = _USUAL_THETA,
) -> Partition:
    _require_modularity(metric, theta)
    if max_level is not None and max_level <= 0:
        raise ValueError("max_level argument must be a positive integer or None")
    *_, last = islice(_passes(G, weight, resolution, seed), max_level)
    return G.groups(last)


def _require_modularity(metric: str, theta: float) -> None:
    """NetworkX has these two parameters from 3.7 on, where its default metric is "cpm"."""
    if metric != "modularity" or theta != _USUAL_THETA:
        raise NotImplementedError('phasefit takes only metric="modularity" and the default theta')


def _passes(G: Converted, weight: Any, resolution: float, seed: Any) -> Iterator[np.ndarray]:
    number = nx.utils.create_py_random_state(seed).randrange(2**31)
    found = leiden.passes(G.not_negative(weight, parallel=sum).graph, resolution, number)
    return map(leiden.steps.least_members, found)


def _refuse_multigraph(G: Converted) -> None:
    if G.is_multigraph():
        raise nx.NetworkXNotImplemented("not implemented for multigraph type")


def _select(G: Converted, values: np.ndarray, nodes: Any) -> Any:
    """Return the values of all nodes, of one node or of a collection, as `nodes` asks."""
    if nodes is None:
        return G.by_node(values)
    if nodes in G.original:
        return values.item(G.index(nodes))
    return {node: values.item(G.index(node)) for node in G.original.nbunch_iter(nodes)}
