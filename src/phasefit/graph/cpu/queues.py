"""Appending to the queues that all threads share: a call's result, and the vertices that wait.

Each worker fills a buffer of its own. A full buffer is appended with one atomic addition, which
reserves its room. What is left in the buffers when a sweep ends is appended in the workers' order.
"""

from phasefit.graph.cpu.choices import UNCHECKED
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import exchange, fetch_add, field, frozen, select
from phasefit.graph.cpu.records import Buffer, Queue, State, Worker
from phasefit.graph.cpu.rows import prefetch_edges, span

# A kernel may add up to BATCH vertices to a buffer between two calls of `accept` or `defer`.
BATCH = 1024
BUFFER_SIZE = 4 * BATCH
# The rows of a frontier smaller than this are fetched as it is found, a whole iteration ahead.
_FITS_IN_CACHE = 4096


@inline
def slack(worker_count: int) -> int:
    """How far a queue can grow past a limit that its workers look at once for each batch."""
    return 2 * BUFFER_SIZE * worker_count


@routine
def _append(queue: Queue, buffer: Buffer, position: int) -> None:
    count, buffer.count = buffer.count, 0
    source, target = buffer.items, queue.items
    for i in range(count):
        target[position + i] = source[i]


@inline
def flush(queue: Queue, buffer: Buffer) -> None:
    """Append a buffer to a queue that other threads may be appending to."""
    _append(queue, buffer, fetch_add(field(queue, "end"), 0, buffer.count))


@inline
def reserve(state: State, worker: Worker) -> int:
    """Between sweeps, make room in the queues for a worker's buffers. Returns how much."""
    worker.found_at, worker.deferred_at = state.found.end, state.waiting.end
    state.found.end += worker.found.count
    state.waiting.end += worker.deferred.count
    return worker.found.count + worker.deferred.count


@routine
def drain(state: State, worker: Worker) -> None:
    """Copy a worker's buffers to the room that `reserve` made."""
    if worker.found.count:
        _append(state.found, worker.found, worker.found_at)
    if worker.deferred.count:
        _append(state.waiting, worker.deferred, worker.deferred_at)


@routine
def accept(state: State, worker: Worker, count: int) -> None:
    """The worker's buffer of the call's result now holds `count` vertices."""
    # Once repeats have made the queue as long as the graph, each vertex gets in once more at most.
    if state.duplicates != UNCHECKED or state.found.end > state.vertices:
        count = _without_duplicates(state, worker, count)
    rows, found = frozen(state.outgoing), worker.found.items
    edges, largest = worker.found_edges, worker.found_degree_max
    near = state.active_vertices < _FITS_IN_CACHE
    for i in range(worker.found.count, count):
        first, last = span(rows, found[i])
        prefetch_edges(rows, select(near, first, 0))
        edges += last - first
        largest = max(largest, last - first)
    worker.found.count, worker.found_edges, worker.found_degree_max = count, edges, largest
    if count > BUFFER_SIZE - BATCH:
        flush(state.found, worker.found)


@routine
def defer(state: State, worker: Worker, count: int) -> None:
    """The worker's buffer of vertices beyond the priority window now holds `count`."""
    worker.deferred.count = count
    if count > BUFFER_SIZE - BATCH:
        flush(state.waiting, worker.deferred)
        if state.waiting.end - state.waiting.base > state.vertices:
            state.overfull = 1


@inline
def _without_duplicates(state: State, worker: Worker, count: int) -> int:
    """Drop from the vertices just added those that this call has queued already."""
    found, kept, alone = worker.found.items, worker.found.count, state.width == 1
    marks, stamp = state.marks, state.stamp
    for i in range(kept, count):
        vertex = found[kept] = found[i]
        if alone:
            kept += marks[vertex] != stamp
            marks[vertex] = stamp
        else:
            kept += exchange(marks, vertex, stamp) != stamp
    return kept
