"""NetworkX's connected and weakly connected components. The names are NetworkX's."""

from collections.abc import Hashable, Iterator

import networkx as nx
import numpy as np

from phasefit.graph.algorithms import components
from phasefit.graph.networkx.converted import Converted


def connected_components(G: Converted) -> Iterator[set[Hashable]]:
    """In the order of each component's first node."""
    labels = components.connected_components(G.graph())
    order = np.argsort(labels, kind="stable")
    groups = np.split(G.nodes[order], np.flatnonzero(np.diff(labels[order])) + 1)
    return (set(group) for group in groups if len(group))


def number_connected_components(G: Converted) -> int:
    labels = components.connected_components(G.graph())
    return int(np.count_nonzero(labels == np.arange(len(labels))))


def is_connected(G: Converted) -> bool:
    if not len(G.nodes):
        raise nx.NetworkXPointlessConcept("Connectivity is undefined for the null graph.")
    return number_connected_components(G) == 1
