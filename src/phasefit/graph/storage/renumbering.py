"""Turns the integer ids at the ends of edges into positions among the graph's ascending ids.

Ids that lie close together are looked up in a table that has an entry for every number in their
range. Others are hashed by pandas or, in a small graph, found by binary search.
"""

from collections.abc import Callable

import numpy as np

from phasefit.device.lazy import jit, prefers_numpy
from phasefit.errors import InputError
from phasefit.graph.storage.adjacency import Adjacency
from phasefit.graph.storage.sorting import CHUNK
from phasefit.threads import in_parallel

Ends = tuple[np.ndarray, np.ndarray]  # Each edge's source, and its target.


def ids_on_edges(ends: Ends) -> np.ndarray:
    """The distinct ids, as ascending int64."""
    edges = len(ends[0])
    if not edges:
        return np.empty(0, np.int64)
    low, high = min(int(end.min()) for end in ends), max(int(end.max()) for end in ends)
    if high - low < max(edges, CHUNK):
        return np.flatnonzero(_occurring(ends, low, high - low + 1)) + low
    if prefers_numpy(edges):
        ids = np.sort(np.concatenate(ends, dtype=np.int64))
        return ids[np.r_[True, ids[1:] != ids[:-1]]]
    import pandas as pd

    return np.union1d(*map(pd.unique, ends)).astype(np.int64)


def to_positions(ends: Ends, ids: np.ndarray) -> Ends:
    """Each end's position in `ids`, as int32. It overwrites `ends`, and refuses an unlisted id."""
    first, last = (int(ids[0]), int(ids[-1])) if len(ids) else (0, -1)
    if last - first < max(len(ends[0]), 4 * len(ids), CHUNK):
        table = np.full(last - first + 1, -1, np.int32)
        table[ids - first] = np.arange(len(ids), dtype=np.int32)
        stops = in_parallel(lambda end: look_up(end, first, table), ends)
    elif prefers_numpy(len(ends[0])):
        stops = [_replace(end, lambda some: _search(ids, some)) for end in ends]
    else:
        import pandas as pd

        index = pd.Index(ids)
        stops = [_replace(end, index.get_indexer) for end in ends]
    for end, stop in zip(ends, stops, strict=True):
        if stop < len(end):
            raise InputError(f"an edge has the vertex {end[stop]}, which is not listed")
    return ends[0].astype(np.int32, copy=False), ends[1].astype(np.int32, copy=False)


def without_isolated(rows: Adjacency) -> tuple[np.ndarray, Adjacency]:
    """The vertices that are on an edge, and the rows of those alone. It overwrites `rows`."""
    rows.neighbors.flags.writeable = True
    halves = np.array_split(rows.neighbors, 2)
    on_edge = _occurring((halves[0], halves[1]), 0, len(rows.offsets) - 1)
    on_edge |= rows.offsets[1:] > rows.offsets[:-1]
    if not on_edge.all():
        table = np.zeros(len(on_edge), np.int32)
        np.cumsum(on_edge[:-1], out=table[1:], dtype=np.int32)
        in_parallel(lambda half: look_up(half, 0, table), halves)
    offsets = rows.offsets[np.r_[True, on_edge]]
    return np.flatnonzero(on_edge), Adjacency(offsets, rows.neighbors, rows.weights)


def look_up(ends: np.ndarray, first: int, table: np.ndarray) -> int:
    """Replace each id by `table[id - first]`, until one has no entry or a negative one.

    Returns the index of that id, or the length of `ends` if all were replaced.
    """
    if not prefers_numpy(len(ends)):
        return _look_up(ends, first, table)
    fenced = np.r_[-1, table, -1]
    return _replace(ends, lambda some: fenced.take(some - np.int64(first) + 1, mode="clip"))


def _occurring(ends: Ends, low: int, count: int) -> np.ndarray:
    """For each of `count` numbers from `low` on, whether it is among the ends."""
    seen = np.zeros((2, count), bool)
    if prefers_numpy(len(ends[0])):
        seen[0, ends[0] - np.int64(low)] = seen[1, ends[1] - np.int64(low)] = True
    else:
        in_parallel(lambda side: _mark(ends[side], low, seen[side]), range(2))
    return seen[0] | seen[1]


def _replace(ends: np.ndarray, positions_of: Callable[[np.ndarray], np.ndarray]) -> int:
    """Like `look_up`, with a function that gives -1 for an id that has no position."""
    for start in range(0, len(ends), CHUNK):
        positions = positions_of(ends[start : start + CHUNK])
        if positions.min() < 0:
            return start + int(positions.argmin())
        ends[start : start + CHUNK] = positions
    return len(ends)


def _search(ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    positions = ids.searchsorted(wanted)
    return np.where(ids.take(positions, mode="clip") == wanted, positions, -1)


@jit(nogil=True)
def _look_up(ends: np.ndarray, first: int, table: np.ndarray) -> int:
    for edge in range(len(ends)):
        slot = np.uint64(ends[edge] - first)
        if slot >= np.uint64(len(table)) or table[slot] < 0:
            return edge
        ends[edge] = table[slot]
    return len(ends)


@jit(nogil=True)
def _mark(ids: np.ndarray, low: int, seen: np.ndarray) -> None:
    for edge in range(len(ids)):
        seen[np.uint64(ids[edge] - low)] = True
