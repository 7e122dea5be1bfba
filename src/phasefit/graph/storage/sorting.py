"""Sorting edges into rows, on several threads and within the cache.

Scattering edges straight to their rows misses the cache on every edge. So they go first to buckets
of consecutive rows, each as a 32-bit key: the row within the bucket, above the column. Each bucket
is then radix sorted where it lies, and its keys become the rows' neighbours.

A small graph's edges are simply sorted by NumPy, which needs no compiling.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from phasefit.device.lazy import jit, prefers_numpy
from phasefit.threads import count as thread_count
from phasefit.threads import in_parallel

CHUNK = 1 << 17  # Edges handled at a time, which bounds the temporary arrays.
_BUCKET_BITS = 14  # A bucket of 2^14 edges sorts within a core's own cache.
_MAX_DIGIT_BITS = 11
LIGHTEST, HEAVIEST, TOTAL = range(3)  # The weight that parallel edges merge to.
_MERGING = {LIGHTEST: np.minimum, HEAVIEST: np.maximum, TOTAL: np.add}

Chunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # int32 rows and columns, and weights.
Rows = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # Offsets, neighbours and weights.


class Stream(NamedTuple):
    """`length` edges, of which `cut(start, stop)` gives any run."""

    length: int
    cut: Callable[[int, int], Chunk]

    def chunks(self, part: int, parts: int) -> Iterator[Chunk]:
        start, stop = (self.length * index // parts for index in (part, part + 1))
        return (self.cut(at, min(at + CHUNK, stop)) for at in range(start, stop, CHUNK))


def sort_into_rows(
    streams: Sequence[Stream],
    num_vertices: int,
    weight_type: np.dtype | None,
    in_order: bool,
    merge: int = LIGHTEST,
) -> Rows:
    """Sort the streams' edges into compressed rows. Parallel edges become one, as `merge` says.

    `in_order` promises that the streams bring each row's columns in ascending order.
    """
    total = sum(stream.length for stream in streams)
    if prefers_numpy(total):
        return _sort_with_numpy(streams, num_vertices, weight_type, merge)
    column_bits = max(num_vertices - 1, 1).bit_length()
    degree_bits = (total // max(num_vertices, 1)).bit_length()
    row_bits = max(0, min(32 - column_bits, column_bits, _BUCKET_BITS - degree_bits))
    threads = min(thread_count(), total // CHUNK + 1)
    keys = np.empty(total, np.uint32)
    weights = None if weight_type is None else np.empty(total, weight_type)
    offsets = np.zeros(num_vertices + 1, np.int64)
    bounds = _fill_buckets(streams, threads, num_vertices, row_bits, column_bits, keys, weights)

    def finish(buckets: range) -> slice:
        own = bounds[buckets.start : buckets.stop + 1]
        largest = np.diff(own).max(initial=0)
        spare_weights = None if weights is None else np.empty(largest, weights.dtype)
        spares = np.empty(largest, np.uint32), spare_weights
        degrees = offsets[1 + (buckets.start << row_bits) :]
        bits = column_bits * in_order, column_bits, row_bits
        return slice(own[0], _finish_buckets(own, keys, weights, *spares, bits, merge, degrees))

    cuts = [0, *bounds.searchsorted(np.arange(1, threads) * total // threads), len(bounds) - 1]
    kept = in_parallel(finish, list(map(range, cuts, cuts[1:])))
    for array in (keys, weights):
        if array is not None:
            close_gaps(array, kept)
    return np.cumsum(offsets, out=offsets), keys.view(np.int32), weights


def _sort_with_numpy(
    streams: Sequence[Stream], num_vertices: int, weight_type: np.dtype | None, merge: int
) -> Rows:
    chunks: list[Any] = [chunk for stream in streams for chunk in stream.chunks(0, 1)]
    pairs = [rows.astype(np.int64) << 32 | columns for rows, columns, _ in chunks]
    keys, weights = np.concatenate([np.empty(0, np.int64), *pairs]), None
    if weight_type is None:
        keys.sort()
    else:
        order = keys.argsort(kind="stable")
        weights = np.concatenate([np.empty(0, weight_type), *(chunk[2] for chunk in chunks)])
        keys, weights = keys[order], weights[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    if weights is not None:
        with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses an infinite sum.
            weights = _MERGING[merge].reduceat(weights, firsts)
    keys = keys[firsts]
    offsets = keys.searchsorted(np.arange(num_vertices + 1) << 32)
    return offsets, keys.astype(np.int32), weights


def _fill_buckets(
    streams: Sequence[Stream],
    threads: int,
    num_vertices: int,
    row_bits: int,
    column_bits: int,
    keys: np.ndarray,
    weights: np.ndarray | None,
) -> np.ndarray:
    """Write each edge's key to its bucket, in the streams' order. Return the buckets' starts."""
    parts = [(stream, part) for stream in streams for part in range(threads)]
    cursors = np.zeros((len(parts), (num_vertices >> row_bits) + 1), np.int64)

    def count(index: int) -> None:
        stream, part = parts[index]
        for rows, _, _ in stream.chunks(part, threads):
            _count(_frozen(rows), row_bits, cursors[index])

    def scatter(index: int) -> None:
        stream, part = parts[index]
        for chunk in stream.chunks(part, threads):
            _scatter(*map(_frozen, chunk), row_bits, column_bits, cursors[index], keys, weights)

    in_parallel(count, range(len(parts)))
    bounds = np.r_[0, cursors.sum(axis=0).cumsum()]
    cursors[:] = bounds[:-1] + cursors.cumsum(axis=0) - cursors
    in_parallel(scatter, range(len(parts)))
    return bounds


def _frozen(array: np.ndarray | None) -> np.ndarray | None:
    """A read-only view, so that one compiled form serves writable and mapped arrays alike."""
    if array is not None:
        array = array.view()
        array.flags.writeable = False
    return array


def close_gaps(array: np.ndarray, kept: Iterable[slice]) -> None:
    """Move the `kept` runs of an array to its front, and cut off the rest."""
    size = 0
    for run in kept:
        array[size : size + run.stop - run.start] = array[run]
        size += run.stop - run.start
    array.resize(size, refcheck=False)


@jit(nogil=True)
def _count(rows: np.ndarray, row_bits: int, counts: np.ndarray) -> None:
    for edge in range(len(rows)):
        counts[np.uint64(rows[edge] >> row_bits)] += 1


@jit(nogil=True)
def _scatter(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    row_bits: int,
    column_bits: int,
    cursors: np.ndarray,
    keys: np.ndarray,
    out_weights: np.ndarray,
) -> None:
    for edge in range(len(rows)):
        bucket = np.uint64(rows[edge] >> row_bits)
        slot = np.uint64(cursors[bucket])
        cursors[bucket] += 1
        keys[slot] = (rows[edge] & (1 << row_bits) - 1) << column_bits | columns[edge]
        if weights is not None:
            out_weights[slot] = weights[edge]


@jit(nogil=True)
def _finish_buckets(
    bounds: np.ndarray,
    keys: np.ndarray,
    weights: np.ndarray | None,
    spare_keys: np.ndarray,
    spare_weights: np.ndarray,
    key_bits: tuple[int, int, int],
    merge: int,
    degrees: np.ndarray,
) -> int:
    """Sort each bucket, move its distinct columns to the front, and return where they end.

    `key_bits` are the lowest bit that needs sorting, and the widths of a key's column and row.
    """
    first_bit, column_bits, row_bits = key_bits
    counts = np.empty(1 << _MAX_DIGIT_BITS, np.int64)
    kept = bounds[0]
    for bucket in range(len(bounds) - 1):
        start, size = bounds[bucket], bounds[bucket + 1] - bounds[bucket]
        here, there = (keys, weights, start), (spare_keys, spare_weights, np.int64(0))
        bits = column_bits + row_bits - first_bit if size > 1 else 0
        passes = -(-bits // min(_MAX_DIGIT_BITS, int(np.log2(size + 1)) + 2))
        for done in range(passes):
            low, high = first_bit + bits * done // passes, first_bit + bits * (done + 1) // passes
            _sort_by_digit(*here, *there, size, low, counts[: 1 << high - low])
            here, there = there, here
        own_degrees = degrees[bucket << row_bits :]
        kept = _pack(*here, size, keys, weights, kept, column_bits, merge, own_degrees)
    return kept


@jit
def _sort_by_digit(
    keys: np.ndarray,
    weights: np.ndarray | None,
    start: int,
    out_keys: np.ndarray,
    out_weights: np.ndarray,
    out_start: int,
    size: int,
    low_bit: int,
    counts: np.ndarray,
) -> None:
    """One stable pass of a radix sort, by a digit that has `len(counts)` values."""
    mask = len(counts) - 1
    counts[:] = 0
    for edge in range(start, start + size):
        counts[np.uint64(keys[np.uint64(edge)] >> low_bit & mask)] += 1
    for digit in range(len(counts)):
        counts[digit], out_start = out_start, out_start + counts[digit]
    for edge in range(start, start + size):
        key = keys[np.uint64(edge)]
        slot = np.uint64(counts[np.uint64(key >> low_bit & mask)])
        counts[np.uint64(key >> low_bit & mask)] += 1
        out_keys[slot] = key
        if weights is not None:
            out_weights[slot] = weights[np.uint64(edge)]


@jit
def _pack(
    keys: np.ndarray,
    weights: np.ndarray | None,
    start: int,
    size: int,
    out_columns: np.ndarray,
    out_weights: np.ndarray,
    kept: int,
    column_bits: int,
    merge: int,
    degrees: np.ndarray,
) -> int:
    """Write a sorted bucket's distinct columns from `kept` on, and return where they end."""
    previous = np.int64(-1)
    for edge in range(start, start + size):
        key = np.int64(keys[np.uint64(edge)])
        if key != previous:
            out_columns[np.uint64(kept)] = key & (1 << column_bits) - 1
            degrees[np.uint64(key >> column_bits)] += 1
            if weights is not None:
                out_weights[np.uint64(kept)] = weights[np.uint64(edge)]
            kept, previous = kept + 1, key
        elif weights is not None:
            if merge == TOTAL:
                out_weights[kept - 1] += weights[edge]
            elif merge == HEAVIEST:
                out_weights[kept - 1] = max(out_weights[kept - 1], weights[edge])
            else:
                out_weights[kept - 1] = min(out_weights[kept - 1], weights[edge])
    return kept
