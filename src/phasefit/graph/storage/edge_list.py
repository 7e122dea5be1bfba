"""Edges as they arrive, in the narrowest types that hold them, and their way into rows."""

from typing import Any

import numpy as np

from phasefit import memory
from phasefit.device.cpu import jit
from phasefit.errors import InputError
from phasefit.graph.storage import adjacency
from phasefit.graph.storage.adjacency import Adjacency
from phasefit.graph.storage.sorting import CHUNK, in_parallel

MAX_VERTICES = 2**31 - 1


def require_room(num_vertices: int, num_edges: int, weighted: bool, what: str = "A graph") -> None:
    """Refuse a graph that could not be built here."""
    sized = f"{what} of {num_vertices:,} vertices and {num_edges:,} edges"
    memory.require(32 * num_vertices + (20 if weighted else 12) * num_edges, sized)
    if num_vertices > MAX_VERTICES:
        raise InputError(f"{sized} is past the limit of {MAX_VERTICES:,} vertices")


class EdgeList:
    """A growing list of edges between integer ids. `into_rows` uses it up, to save memory."""

    def __init__(self) -> None:
        self.sources = np.empty(0, np.int32)
        self.targets = np.empty(0, np.int32)
        self.weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.sources)

    def append(self, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> None:
        require_room(0, len(self) + len(sources), weights is not None)
        self.sources = _extend(self.sources, sources, np.int64)
        self.targets = _extend(self.targets, targets, np.int64)
        if weights is not None:
            _refuse_non_finite(sources, targets, weights)
            so_far = np.empty(0, np.float32) if self.weights is None else self.weights
            self.weights = _extend(so_far, weights, np.float64)

    def into_rows(self, ids: np.ndarray | None, directed: bool) -> tuple[np.ndarray, Adjacency]:
        """The vertex ids, ascending (those on an edge, unless given), and the outgoing rows."""
        ids = self._ids_on_edges() if ids is None else ids
        require_room(len(ids), len(self), self.weights is not None)
        self._renumber(ids)
        if not directed:
            _order_ends(self.sources, self.targets)
        rows = adjacency.from_pairs(self.sources, self.targets, self.weights, len(ids))
        del self.sources, self.targets, self.weights
        return ids, rows if directed else adjacency.mirror(rows)

    def _bounds(self) -> tuple[int, int]:
        ends = (self.sources, self.targets)
        return min(int(end.min()) for end in ends), max(int(end.max()) for end in ends)

    def _ids_on_edges(self) -> np.ndarray:
        if not len(self):
            return np.empty(0, np.int64)
        low, high = self._bounds()
        if not self._worth_a_table(low, high):
            import pandas as pd

            return np.union1d(pd.unique(self.sources), pd.unique(self.targets)).astype(np.int64)
        seen = np.zeros(high - low + 1, bool)
        for end in (self.sources, self.targets):
            _mark(end, low, seen)
        return np.flatnonzero(seen) + low

    def _worth_a_table(self, low: int, high: int) -> bool:
        """Whether an array indexed by id is small beside the edges. If not, ids are hashed."""
        return high - low < max(len(self), CHUNK)

    def _renumber(self, ids: np.ndarray) -> None:
        """Replace every id by its position in `ids`."""
        if not len(self):
            return
        low, high = self._bounds()
        for extreme in (low, high):
            if not len(ids) or not ids[0] <= extreme <= ids[-1]:
                raise _unlisted(extreme)
        first, last = int(ids[0]), int(ids[-1])
        if last - first + 1 == len(ids):

            def positions(chunk: np.ndarray) -> np.ndarray:
                return chunk - np.int64(first)

        elif self._worth_a_table(first, last):
            table = np.full(last - first + 1, -1, np.int32)
            table[ids - first] = np.arange(len(ids), dtype=np.int32)

            def positions(chunk: np.ndarray) -> np.ndarray:
                return table.take(chunk - np.int64(first))

        else:
            import pandas as pd

            positions = pd.Index(ids).get_indexer
            positions(ids[:1])  # Builds the hash table, before two threads race to.

        def renumber(end: np.ndarray) -> None:
            for start in range(0, len(end), CHUNK):
                chunk = end[start : start + CHUNK]
                found = positions(chunk)
                if found.min() < 0:
                    raise _unlisted(int(chunk[found.argmin()]))
                chunk[:] = found

        in_parallel(renumber, (self.sources, self.targets))
        self.sources = self.sources.astype(np.int32, copy=False)
        self.targets = self.targets.astype(np.int32, copy=False)


def _extend(array: np.ndarray, values: np.ndarray, wide: type) -> np.ndarray:
    """Append, widening if a value would change. The room to spare is untouched, so it is free."""
    start, size = len(array), len(array) + len(values)
    room: Any = array if array.base is None else array.base
    if size > len(room):
        generous = min(16 * start, memory.limit_bytes() // 64)
        room = np.empty(max(size, 3 * start // 2, generous), array.dtype)
        room[:start] = array
    array = room[:size]
    with np.errstate(over="ignore"):
        array[start:] = values
    if array.dtype not in (wide, values.dtype) and not np.array_equal(array[start:], values):
        array = array.astype(wide)
        array[start:] = values
    return array


def _refuse_non_finite(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
    finite = np.isfinite(weights)
    if not finite.all():
        edge = finite.argmin()
        raise InputError(
            f"the edge from {sources[edge]} to {targets[edge]} has the weight {weights[edge]}. "
            "Give it a finite weight, or leave it out."
        )


def _unlisted(vertex: int) -> InputError:
    return InputError(f"an edge has the vertex {vertex}, which is not among the graph's vertices")


@jit(nogil=True)
def _mark(ids: np.ndarray, low: int, seen: np.ndarray) -> None:
    for vertex in ids:
        seen[np.uint64(vertex - low)] = True


@jit(nogil=True)
def _order_ends(sources: np.ndarray, targets: np.ndarray) -> None:
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        sources[edge], targets[edge] = min(source, target), max(source, target)
