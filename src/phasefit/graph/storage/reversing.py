"""Compiled loops that reverse the edges of sorted rows, or unite them with their reverses."""

import numpy as np

from phasefit.device.lazy import jit
from phasefit.graph.storage.sorting import CHUNK, HEAVIEST, TOTAL, Rows, close_gaps
from phasefit.threads import count as thread_count
from phasefit.threads import in_parallel
from phasefit.translate.llvm.kernel import kernel


def transpose_alone(rows: Rows) -> Rows:
    """Reverse every edge on one thread, in one call that needs no numba."""
    offsets, neighbors, weights = rows
    new_weights = None if weights is None else np.empty(len(weights), weights.dtype)
    reverse = np.empty(len(offsets), np.int64), np.empty(len(neighbors), np.int32), new_weights
    _transpose(offsets, neighbors, weights, *reverse)
    return reverse


@kernel
def _transpose(
    offsets: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray | None,
    new_offsets: np.ndarray,
    tails: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    cursors = np.zeros(len(offsets), np.int32)
    for head in heads:
        cursors[head] += 1
    total = 0
    for vertex in range(len(offsets)):
        new_offsets[vertex] = total
        cursors[vertex], total = total, total + cursors[vertex]
    # Each edge's tail, as a running maximum. A loop over each row would mispredict the row's end.
    starts = np.zeros(len(heads) + 1, np.int32)
    for vertex in range(1, len(offsets)):
        starts[offsets[vertex]] = vertex
    tail = 0
    for edge in range(len(heads)):
        tail, slot = max(tail, starts[edge]), cursors[heads[edge]]
        cursors[heads[edge]], tails[slot] = slot + 1, tail
        if weights is not None:
            new_weights[slot] = weights[edge]


def transpose_in_cache(rows: Rows) -> Rows:
    """Reverse every edge by a counting sort, which is fast while the rows fit in the cache."""
    offsets, neighbors, weights = rows
    shares = equal_shares(offsets)
    cursors = np.zeros((len(shares), len(offsets) - 1), np.uint32)
    new_offsets, tails = np.empty_like(offsets), np.empty_like(neighbors)
    new_weights = None if weights is None else np.empty_like(weights)

    def count(index: int) -> None:
        first, last = shares[index]
        _count(neighbors[offsets[first] : offsets[last]], cursors[index])

    def scatter(index: int) -> None:
        _scatter(*rows, *shares[index], cursors[index], tails, new_weights)

    in_parallel(count, range(len(shares)))
    _accumulate(cursors, new_offsets)
    in_parallel(scatter, range(len(shares)))
    return new_offsets, tails, new_weights


def unite(there: Rows, back: Rows, merge: int, dtype: np.dtype | type | None) -> Rows:
    """Merge a graph's rows with those of its transpose. A self-loop stays single.

    Two opposite edges get one weight, as `merge` says. `dtype` is that of the new weights, or None
    for no weights. An edge that has no weight weighs 1.
    """
    room = there[0] + back[0]
    offsets, neighbors = np.zeros_like(room), np.empty(room[-1], np.int32)
    weights = None if dtype is None else np.empty(room[-1], dtype)

    def fill(share: tuple[int, int]) -> slice:
        start = room[share[0]]
        sides, united = (*there[:2], *back[:2]), (offsets[1:], neighbors)
        end = _unite(sides, there[2], back[2], share, merge, start, united, weights)
        return slice(start, end)

    kept = in_parallel(fill, equal_shares(room))
    for array in (neighbors, weights):
        if array is not None:
            close_gaps(array, kept)
    return np.cumsum(offsets, out=offsets), neighbors, weights


def equal_shares(offsets: np.ndarray) -> list[tuple[int, int]]:
    """For each thread, the first and one past the last of some rows, with about equal edges."""
    threads = min(thread_count(), int(offsets[-1]) // (2 * CHUNK) + 1)
    inner = [int(offsets.searchsorted(offsets[-1] * k // threads)) for k in range(1, threads)]
    return list(zip([0, *inner], [*inner, len(offsets) - 1], strict=True))


@jit(nogil=True)
def _count(heads: np.ndarray, counts: np.ndarray) -> None:
    for edge in range(len(heads)):
        counts[np.uint32(heads[edge])] += 1


@jit(nogil=True)
def _accumulate(counts: np.ndarray, offsets: np.ndarray) -> None:
    """Turn each thread's counts into the slots where its edges start."""
    total = 0
    for vertex in range(counts.shape[1]):
        offsets[vertex] = total
        for thread in range(len(counts)):
            counts[thread, vertex], total = total, total + counts[thread, vertex]
    offsets[-1] = total


@jit(nogil=True)
def _scatter(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray | None,
    first: int,
    last: int,
    cursors: np.ndarray,
    tails: np.ndarray,
    new_weights: np.ndarray,
) -> None:
    for vertex in range(first, last):
        for edge in range(np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])):
            head = np.uint32(neighbors[edge])
            slot = cursors[head]
            cursors[head], tails[slot] = slot + 1, vertex
            if weights is not None:
                new_weights[slot] = weights[edge]


@jit(nogil=True)
def _unite(
    sides: tuple[np.ndarray, ...],
    weights: np.ndarray | None,
    back_weights: np.ndarray,
    share: tuple[int, int],
    merge: int,
    start: int,
    united: tuple[np.ndarray, np.ndarray],
    merged: np.ndarray | None,
) -> int:
    """Merge the two rows of each vertex in `share`. Write from `start` on, and return the end."""
    (offsets, heads, back_offsets, tails), (degrees, neighbors) = sides, united
    end, beyond = np.uint64(start), np.int32(2**31 - 1)
    for vertex in range(share[0], share[1]):
        out, out_end = np.uint64(offsets[vertex]), np.uint64(offsets[vertex + 1])
        back, back_end = np.uint64(back_offsets[vertex]), np.uint64(back_offsets[vertex + 1])
        row_start = end
        while out < out_end or back < back_end:
            head = heads[out] if out < out_end else beyond
            tail = tails[back] if back < back_end else beyond
            neighbors[end] = min(head, tail)
            if merged is not None:
                one = other = 1.0
                if weights is not None:
                    one = weights[out] if head <= tail else back_weights[back]
                    other = back_weights[back] if head == tail else one
                if merge == TOTAL:
                    merged[end] = one + other * ((head == tail) & (head != vertex))
                else:
                    merged[end] = max(one, other) if merge == HEAVIEST else min(one, other)
            out, back = out + np.uint64(head <= tail), back + np.uint64(tail <= head)
            end += np.uint64(1)
        degrees[vertex] = end - row_start
    return int(np.int64(end))
