"""Compressed rows, built by counting sorts alone.

Scattering rows in order writes every column in ascending order, so a transposition sorts. The
functions here allocate with NumPy, which asks for hugepages, and only fill arrays in compiled code.
"""

from dataclasses import dataclass

import numpy as np

from phasefit.device.cpu import jit


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Vertex v's edges are `neighbors[offsets[v]:offsets[v + 1]]`, and `weights` likewise.

    In a graph the arrays are read-only, and a vertex's neighbours ascend without repeats.
    """

    offsets: np.ndarray  # int64
    neighbors: np.ndarray  # int32
    weights: np.ndarray | None  # float32 where that loses nothing, else float64

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def freeze(self) -> "Adjacency":
        for array in self.arrays.values():
            array.flags.writeable = False
        return self


def group(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, num_vertices: int
) -> Adjacency:
    """Gather edges by row, in their given order."""
    result = _allocate(_counts(rows, num_vertices), weights)
    _scatter_edges(rows, columns, weights, result.offsets[1:], result.neighbors, result.weights)
    return result


def transpose(adjacency: Adjacency) -> Adjacency:
    """Reverse every edge. The result's neighbours ascend, whether or not the given ones do."""
    counts = _counts(adjacency.neighbors, len(adjacency.offsets) - 1)
    result = _allocate(counts, adjacency.weights)
    _scatter_reversed(*_parts(adjacency), result.offsets[1:], result.neighbors, result.weights)
    return result


def collapse_parallel_edges(adjacency: Adjacency) -> None:
    """Keep the lightest of each run of equal neighbours, in place."""
    kept = _compact(*_parts(adjacency))
    for array in (adjacency.neighbors, adjacency.weights):
        if array is not None:
            array.resize(kept, refcheck=False)


def mirror(upper: Adjacency) -> Adjacency:
    """Complete an upper triangle to a symmetric matrix. A self-loop stays single."""
    counts = _counts(upper.neighbors, len(upper.offsets) - 1)
    _count_above_diagonal(upper.offsets, upper.neighbors, counts)
    result = _allocate(counts, upper.weights)
    _scatter_mirrored(*_parts(upper), result.offsets[1:], result.neighbors, result.weights)
    return result


def _parts(adjacency: Adjacency) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    return adjacency.offsets, adjacency.neighbors, adjacency.weights


def _counts(rows: np.ndarray, num_vertices: int) -> np.ndarray:
    counts = np.zeros(num_vertices, np.int64)
    _tally(rows, counts)
    return counts


def _allocate(counts: np.ndarray, like_weights: np.ndarray | None) -> Adjacency:
    """Empty rows. `offsets[1:]` holds each row's start, and becomes its end as the row fills."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts[:-1], out=offsets[2:])
    size = int(counts.sum())
    weights = None if like_weights is None else np.empty(size, like_weights.dtype)
    return Adjacency(offsets, np.empty(size, np.int32), weights)


@jit(nogil=True)
def _tally(rows: np.ndarray, counts: np.ndarray) -> None:
    for row in rows:
        counts[np.uint32(row)] += 1


@jit(nogil=True)
def _count_above_diagonal(offsets: np.ndarray, neighbors: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(counts)):
        start, end = offsets[row], offsets[row + 1]
        if start < end:
            counts[row] += end - start - (neighbors[start] == row)


@jit(nogil=True)
def _scatter_edges(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    cursors: np.ndarray,
    out_neighbors: np.ndarray,
    out_weights: np.ndarray,
) -> None:
    for edge in range(len(rows)):
        row = np.uint32(rows[edge])
        slot = np.uint64(cursors[row])
        cursors[row] += 1
        out_neighbors[slot] = columns[edge]
        if weights is not None:
            out_weights[slot] = weights[edge]


@jit(nogil=True)
def _scatter_reversed(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray | None,
    cursors: np.ndarray,
    out_neighbors: np.ndarray,
    out_weights: np.ndarray,
) -> None:
    for row in range(len(cursors)):
        for edge in range(offsets[row], offsets[row + 1]):
            column = np.uint32(neighbors[edge])
            slot = np.uint64(cursors[column])
            cursors[column] += 1
            out_neighbors[slot] = row
            if weights is not None:
                out_weights[slot] = weights[edge]


@jit(nogil=True)
def _scatter_mirrored(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray | None,
    cursors: np.ndarray,
    out_neighbors: np.ndarray,
    out_weights: np.ndarray,
) -> None:
    # By a row's turn its smaller neighbours have all arrived, so appending keeps it ascending.
    for row in range(len(cursors)):
        own = cursors[row]
        for edge in range(offsets[row], offsets[row + 1]):
            column = np.uint32(neighbors[edge])
            slot = np.uint64(cursors[column])
            cursors[column] += 1
            out_neighbors[slot] = row
            out_neighbors[own] = column
            if weights is not None:
                out_weights[slot] = out_weights[own] = weights[edge]
            own += 1
        cursors[row] = own


@jit(nogil=True)
def _compact(offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray | None) -> int:
    kept = start = 0
    for row in range(len(offsets) - 1):
        previous = -1
        for edge in range(start, offsets[row + 1]):
            if neighbors[edge] != previous:
                previous = neighbors[kept] = neighbors[edge]
                if weights is not None:
                    weights[kept] = weights[edge]
                kept += 1
            elif weights is not None:
                weights[kept - 1] = min(weights[kept - 1], weights[edge])
        start = offsets[row + 1]
        offsets[row + 1] = kept
    return kept
