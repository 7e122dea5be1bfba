"""Converts a NetworkX graph to a `Graph`, whose vertices are the positions of its nodes."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from phasefit.errors import InputError
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.storage import Graph

_EXACT_INTEGERS = 2**53

Merge = Callable[[Iterable[Any]], Any]


class Weighted(NamedTuple):
    graph: Graph
    is_integral: bool  # Every weight is an integer, so NetworkX would give integer distances.


class Converted:
    """A NetworkX graph, and a `Graph` for each weight attribute that has been asked for.

    NetworkX keeps this object in the original's cache, and drops it when the original changes.
    """

    __networkx_backend__ = "phasefit"

    def __init__(self, original: nx.Graph) -> None:
        self.original = original
        self.nodes = np.fromiter(original, object, len(original))
        self._index = {node: index for index, node in enumerate(original)}
        self._built: dict[Hashable, Weighted] = {}

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

    def index(self, node: Hashable, role: str = "Node") -> int:
        """Return a node's vertex. `role` is what the error calls a node that is missing."""
        if node not in self.original:
            raise nx.NodeNotFound(f"{role} {node} is not in G")
        return self._index[node]

    @cached_property
    def reverse(self) -> "Converted":
        """The same graph with every edge reversed."""
        return Converted(self.original.reverse(copy=False)) if self.is_directed() else self

    def by_node(self, values: np.ndarray) -> dict[Hashable, Any]:
        return dict(zip(self.nodes, values.tolist(), strict=True))

    def groups(self, labels: np.ndarray) -> list[set[Hashable]]:
        """Return the set of nodes that has each label, in the order of the labels."""
        order = np.argsort(labels, kind="stable")
        nodes = self.nodes[order].tolist()
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1)).tolist()
        return [set(nodes[start:end]) for start, end in pairwise([*starts, len(nodes)])]

    def graph(self) -> Graph:
        return self.weighted(None).graph

    def weighted(self, attribute: Any, parallel: Merge = min) -> Weighted:
        """Return the graph with this edge attribute as its weight, or with none for None.

        `parallel` merges the weights of a multigraph's parallel edges.
        """
        if callable(attribute):
            raise NotImplementedError("phasefit takes weights from an attribute, not a function")
        key = attribute, parallel if self.is_multigraph() else min
        if key not in self._built:
            self._built[key] = self._build(*key)
        return self._built[key]

    def not_negative(self, attribute: Any, parallel: Merge = min) -> Weighted:
        """As `weighted`, but declines the call if a weight is negative."""
        weighted = self.weighted(attribute, parallel)
        try:
            refuse_negative_weights(weighted.graph, "phasefit")
        except InputError:
            raise NotImplementedError("phasefit needs weights of zero or more") from None
        return weighted

    def _build(self, attribute: Hashable, parallel: Merge) -> Weighted:
        adjacency = dict(self.original.adjacency())
        rows = [adjacency[node] for node in self.nodes]
        sources = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        ends = map(self._index.__getitem__, chain.from_iterable(rows))
        targets = np.fromiter(ends, np.int64, len(sources))
        weights, is_integral = None, True
        if attribute is not None or parallel is not min:
            weights, is_integral = self._weights(rows, attribute, parallel)
        return Weighted(
            Graph.from_edges(sources, targets, weights, len(rows), self.is_directed()), is_integral
        )

    def _weights(
        self, rows: list[Any], attribute: Hashable, parallel: Merge
    ) -> tuple[np.ndarray | None, bool]:
        """Return the weights, or None if all are 1, and whether they are integers."""
        edges = chain.from_iterable(row.values() for row in rows)
        if self.is_multigraph():
            values = [parallel(data.get(attribute, 1) for data in edge.values()) for edge in edges]
        else:
            values = [data.get(attribute, 1) for data in edges]
        kinds = set(map(type, values))
        if not all(issubclass(kind, Integral | float | np.floating) for kind in kinds):
            raise NotImplementedError(f"phasefit needs every {attribute!r} to be an int or a float")
        weights = np.array(values, np.float64)
        is_integral = all(issubclass(kind, Integral) for kind in kinds)
        if not np.abs(weights).sum() < (_EXACT_INTEGERS if is_integral else np.inf):
            raise NotImplementedError(f"phasefit cannot add up these {attribute!r} values exactly")
        return None if (weights == 1).all() else weights, is_integral


def decline(function: str, **options: Any) -> None:
    """Leave the call to NetworkX if one of these options is given."""
    for name, value in options.items():
        if value is not None:
            raise NotImplementedError(f"phasefit's {function} does not take {name}")
