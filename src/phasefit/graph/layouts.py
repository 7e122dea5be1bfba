"""The graph as the kernels see it: the same edges, with vertices renumbered for the cache."""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from phasefit import memory
from phasefit.device.lazy import jit
from phasefit.graph.schedule import features
from phasefit.graph.storage import Adjacency, Graph
from phasefit.graph.storage.adjacency import transpose

_PATCH, _BLOCK = 256, 2048  # Vertices.


@dataclass(eq=False)
class Layout:
    """`order[v]` is the graph's index of the layout's vertex v, and `rank` is its inverse.

    Both are int32, or None where nothing is renumbered. Back ends keep their copies in `cache`.
    """

    rows: Graph
    order: np.ndarray | None = None
    rank: np.ndarray | None = None
    cache: dict[Any, Any] = field(default_factory=dict)

    @cached_property
    def num_edges(self) -> int:
        """Stored edges: an undirected one counts in both directions."""
        return len(self.rows.outgoing.neighbors)

    @property
    def has_incoming(self) -> bool:
        """Whether the incoming rows exist already, with weights or without."""
        rows = self.rows
        return not rows.directed or "incoming" in vars(rows) or "incoming" in self.cache

    def incoming(self, weighted: bool) -> Adjacency:
        """The incoming rows. Reversing the weights takes as long again, so they may be left out."""
        rows = self.rows
        if weighted or not (rows.directed and rows.weighted):
            return rows.incoming
        if "incoming" not in self.cache:
            known = vars(rows).get("incoming") or transpose(rows.outgoing.without_weights())
            self.cache.setdefault("incoming", known)
        return self.cache["incoming"]

    @cached_property
    def incoming_edges(self) -> np.ndarray:
        """For each entry of the incoming rows, the same edge's position in the outgoing ones."""
        return np.argsort(self.rows.outgoing.neighbors, kind="stable")


def is_built(graph: Graph, name: str) -> bool:
    return ("layout", name) in graph.cache


def fits(graph: Graph) -> bool:
    """Whether another layout would leave at least half of the memory alone."""
    return 2 * _bytes_to_build(graph) <= memory.limit_bytes()


def layout(graph: Graph, name: str) -> Layout:
    """The layout of this name, built once. "symmetric" adds each edge's reverse, unweighted."""
    if name == "symmetric" and not graph.directed:
        name = "plain"
    if not is_built(graph, name):
        if name == "plain":
            built = Layout(copy.copy(graph))  # A cycle would keep the graph alive.
        else:
            memory.require(_bytes_to_build(graph), f"The {name} layout of this graph")
            built = _symmetric(graph) if name == "symmetric" else _renumbered(graph, name)
        graph.cache["layout", name] = built
    return graph.cache["layout", name]


def _bytes_to_build(graph: Graph) -> int:
    return (5 if graph.directed else 4) * graph.outgoing.nbytes


def _symmetric(graph: Graph) -> Layout:
    unweighted = Graph(graph.ids, graph.outgoing.without_weights(), directed=True)
    unweighted.incoming = graph.incoming.without_weights()
    return Layout(unweighted.undirected())


def _by_degree(graph: Graph) -> np.ndarray:
    """Hubs first: most edges then end in a few cache lines, and pull tries the likeliest first."""
    return np.argsort(-graph.outgoing.degrees, kind="stable")


def _clustered(graph: Graph) -> np.ndarray:
    """Patch by patch. A frontier that crosses a mesh, in any direction, then touches few pages."""
    return _grow_patches(graph.outgoing.offsets, graph.outgoing.neighbors, _PATCH)


@jit(nogil=True)
def _grow_patches(offsets: np.ndarray, neighbors: np.ndarray, size: int) -> np.ndarray:
    """Each patch grows breadth first from a vertex that an earlier one had no room for."""
    vertices = len(offsets) - 1
    order, seeds = np.empty(vertices, np.int32), np.empty(vertices, np.int32)
    placed, seeded = np.zeros(vertices, np.bool_), np.zeros(vertices, np.bool_)
    count = seed_count = next_seed = next_vertex = 0
    while count < vertices:
        if next_seed < seed_count:
            seed, next_seed = seeds[next_seed], next_seed + 1
        else:
            seed, next_vertex = next_vertex, next_vertex + 1
        if placed[seed]:
            continue
        order[count], placed[seed] = seed, True
        position, full, count = count, count + size, count + 1
        while position < count:
            for edge in range(offsets[order[position]], offsets[order[position] + 1]):
                neighbor = neighbors[edge]
                if not placed[neighbor] and count < full:
                    order[count], placed[neighbor] = neighbor, True
                    count += 1
                elif not (placed[neighbor] or seeded[neighbor]):
                    seeds[seed_count], seeded[neighbor] = neighbor, True
                    seed_count += 1
            position += 1
    return order


def _blocked(graph: Graph) -> np.ndarray:
    """By degree within blocks of close vertices. Runs of equal rows suit predictors and warps."""
    vertices = np.arange(graph.num_vertices)
    order = _clustered(graph) if features.locality(graph) < features.LOCAL else vertices
    return order[np.lexsort((-graph.incoming.degrees[order], vertices // _BLOCK))]


_ORDERS = {"degree": _by_degree, "clustered": _clustered, "blocked": _blocked}


def _renumbered(graph: Graph, name: str) -> Layout:
    vertices = np.arange(graph.num_vertices, dtype=np.int32)
    order = _ORDERS[name](graph).astype(np.int32)
    rank = np.empty_like(vertices)
    rank[order] = vertices
    own = graph.outgoing
    # The rows are out of order at first. Transposing sorts them, in linear time.
    incoming = transpose(Adjacency(*_moved(own.offsets, own.neighbors, own.weights, order, rank)))
    rows = Graph(graph.ids, transpose(incoming) if graph.directed else incoming, graph.directed)
    rows.incoming = incoming
    return Layout(rows, order, rank)


@jit(nogil=True)
def _moved(
    offsets: np.ndarray, neighbors: np.ndarray, weights: Any, order: np.ndarray, rank: np.ndarray
) -> Any:
    """The offsets, neighbours and weights under a new numbering."""
    starts, heads = np.zeros_like(offsets), np.empty_like(neighbors)
    lengths = None if weights is None else np.empty_like(weights)
    for vertex in range(len(order)):
        first, start = offsets[order[vertex]], starts[vertex]
        degree = offsets[order[vertex] + 1] - first
        starts[vertex + 1] = start + degree
        for position in range(degree):
            heads[start + position] = rank[neighbors[first + position]]
            if weights is not None:
                lengths[start + position] = weights[first + position]  # type: ignore[index]
    return starts, heads, lengths
