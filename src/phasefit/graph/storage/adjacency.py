"""A graph's edges as compressed sparse rows (CSR), and the ways to make them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from phasefit.device.lazy import jit, prefers_numpy
from phasefit.graph.storage import reversing
from phasefit.graph.storage.sorting import TOTAL, Chunk, Rows, Stream, sort_into_rows

_FEW_EDGES = 1 << 18  # With the vertices. One thread reverses these.
_CACHED_EDGES = 1 << 22  # More than these are sorted by way of buckets.


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Vertex v's edges are `neighbors[offsets[v]:offsets[v + 1]]`, and `weights` likewise.

    The arrays are read-only, and a vertex's neighbours ascend without repeats.
    """

    offsets: np.ndarray  # int64
    neighbors: np.ndarray  # int32
    weights: np.ndarray | None  # float32 where that loses nothing, else float64

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.offsets)

    def without_weights(self) -> "Adjacency":
        return Adjacency(self.offsets, self.neighbors, None)

    def tails(self) -> np.ndarray:
        """The vertex whose row each edge is in."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.degrees)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def __post_init__(self) -> None:
        for array in self.arrays.values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[np.ndarray | None, ...]]:
        return Adjacency, (self.offsets, self.neighbors, self.weights)


def from_pairs(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, num_vertices: int, merge: int
) -> Adjacency:
    """Sort edges in any order into rows. Parallel edges become one, as `merge` says."""

    def cut(start: int, stop: int) -> Chunk:
        return rows[start:stop], columns[start:stop], _part(weights, start, stop)

    streams = [Stream(len(rows), cut)]
    adds = merge == TOTAL and weights is not None
    dtype = np.dtype(np.float64) if adds else _dtype(weights)
    offsets, neighbors, merged = sort_into_rows(streams, num_vertices, dtype, False, merge)
    return Adjacency(offsets, neighbors, _narrowed(merged) if adds else merged)


def transpose(adjacency: Adjacency) -> Adjacency:
    """Reverse every edge."""
    edges = len(adjacency.neighbors)
    if edges + len(adjacency.offsets) <= _FEW_EDGES:
        return Adjacency(*reversing.transpose_alone(_parts(adjacency)))
    if edges <= _CACHED_EDGES and not prefers_numpy(edges):
        return Adjacency(*reversing.transpose_in_cache(_parts(adjacency)))
    return _merge(adjacency, [True])


def unite(outgoing: Adjacency, incoming: Adjacency, merge: int) -> Adjacency:
    """Every edge in both directions. Opposite edges become one, as `merge` says."""
    if prefers_numpy(2 * len(outgoing.neighbors)):
        return _unite_by_sorting(outgoing, merge)
    dtype = _dtype(outgoing.weights)
    adds = merge == TOTAL and dtype is not None
    if merge == TOTAL:
        dtype = np.dtype(np.float64 if adds else np.float32)
    offsets, neighbors, weights = reversing.unite(_parts(outgoing), _parts(incoming), merge, dtype)
    return Adjacency(offsets, neighbors, _narrowed(weights) if adds else weights)


def mirror(upper: Adjacency) -> Adjacency:
    """Complete an upper triangle to a symmetric matrix. A self-loop stays single."""
    return _merge(upper, [True, False])


def count_self_loops(rows: Adjacency) -> int:
    if prefers_numpy(len(rows.neighbors)):
        return int(np.count_nonzero(rows.tails() == rows.neighbors))
    return _count_self_loops(rows.offsets, rows.neighbors)


@jit(nogil=True)
def _count_self_loops(offsets: np.ndarray, neighbors: np.ndarray) -> int:
    loops = 0
    for vertex in range(len(offsets) - 1):
        for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
            loops += neighbor == vertex
    return loops


def _unite_by_sorting(rows: Adjacency, merge: int) -> Adjacency:
    tails, heads, weights = rows.tails(), rows.neighbors, rows.weights
    if weights is None and merge == TOTAL:
        weights = np.ones(len(heads), np.float32)
    lower, upper = np.minimum(tails, heads), np.maximum(tails, heads)
    return mirror(from_pairs(lower, upper, weights, len(rows.offsets) - 1, merge))


def _merge(adjacency: Adjacency, reversals: list[bool]) -> Adjacency:
    """Rows with one copy of the edges for each of `reversals`, reversed where that is true."""
    num_vertices, num_edges = len(adjacency.offsets) - 1, len(adjacency.neighbors)
    streams = [Stream(num_edges, partial(_edges, adjacency, reverse)) for reverse in reversals]
    return Adjacency(
        *sort_into_rows(streams, num_vertices, _dtype(adjacency.weights), in_order=True)
    )


def _edges(adjacency: Adjacency, reverse: bool, start: int, stop: int) -> Chunk:
    first, last = adjacency.offsets.searchsorted([start, stop - 1], side="right") - 1
    degrees = np.diff(adjacency.offsets[first : last + 2].clip(start, stop))
    rows = np.repeat(np.arange(first, last + 1, dtype=np.int32), degrees)
    columns, weights = adjacency.neighbors[start:stop], _part(adjacency.weights, start, stop)
    return (columns, rows, weights) if reverse else (rows, columns, weights)


def _parts(adjacency: Adjacency) -> Rows:
    return adjacency.offsets, adjacency.neighbors, adjacency.weights


def _part(weights: np.ndarray | None, start: int, stop: int) -> np.ndarray | None:
    return None if weights is None else weights[start:stop]


def _narrowed(weights: Any) -> np.ndarray:
    """The weights as float32, if that changes none of them."""
    with np.errstate(over="ignore"):
        narrow = weights.astype(np.float32)
    return narrow if np.array_equal(narrow, weights) else weights


def _dtype(weights: np.ndarray | None) -> np.dtype | None:
    return None if weights is None else weights.dtype
