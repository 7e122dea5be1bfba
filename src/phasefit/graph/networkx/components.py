"""Connected, weak and strong components, with NetworkX's signatures."""

from collections.abc import Hashable, Iterator

import networkx as nx
import numpy as np

from phasefit.device.lazy import jit
from phasefit.graph.algorithms import components
from phasefit.graph.algorithms.strong_components import strong_components
from phasefit.graph.networkx.converted import Converted
from phasefit.graph.storage import Graph


def connected_components(G: Converted) -> Iterator[set[Hashable]]:
    return iter(G.groups(components.connected_components(G.graph())))


def strongly_connected_components(G: Converted) -> Iterator[set[Hashable]]:
    """Yield the components in NetworkX's order: each comes after all those that it reaches."""
    labels, rows = strong_components(G.graph()), G.graph().outgoing
    tails, heads = labels[rows.tails()], labels[rows.neighbors]
    between = tails != heads
    inward = Graph.from_edges(heads[between], tails[between], None, len(labels)).outgoing
    return iter(G.groups(_topological_ranks(inward.offsets, inward.neighbors)[labels]))


def number_connected_components(G: Converted) -> int:
    return _count(components.connected_components(G.graph()))


def number_strongly_connected_components(G: Converted) -> int:
    return _count(strong_components(G.graph()))


def is_connected(G: Converted) -> bool:
    return _is_one(number_connected_components(G))


def is_strongly_connected(G: Converted) -> bool:
    return _is_one(number_strongly_connected_components(G))


def _count(labels: np.ndarray) -> int:
    """Return the number of components. Each is labelled with one of its own vertices."""
    return int(np.count_nonzero(labels == np.arange(len(labels))))


@jit
def _topological_ranks(offsets: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return each vertex's position in a topological order, by Kahn's algorithm."""
    ranks, in_degrees = np.empty(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.int64)
    for head in neighbors:
        in_degrees[head] += 1
    ready = [vertex for vertex in range(len(ranks)) if not in_degrees[vertex]]
    for rank in range(len(ranks)):
        ranks[ready[rank]] = rank
        for head in neighbors[offsets[ready[rank]] : offsets[ready[rank] + 1]]:
            in_degrees[head] -= 1
            if not in_degrees[head]:
                ready.append(head)
    return ranks


def _is_one(count: int) -> bool:
    if not count:
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    return count == 1
