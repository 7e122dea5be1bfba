"""The two load balancers. Each is a task that runs the sweep's kernel on one worker's share.

`static` gives every worker an equal part of the work list. It costs nothing, and ignores degrees.

`dynamic` is work stealing: each worker goes through its own part, and then helps the others. A part
is taken in chunks, through a cursor that lies in its owner's record. So no counter is shared by all
threads, a thread reads memory in one long run, and it meets the same vertices in each round. The
range of all vertices is divided by load, which counts each vertex and each of its edges. Otherwise
a numbering that puts the hubs first would give most of the edges to the first chunk.
"""

from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import call, fetch_add, field, load_acquire
from phasefit.graph.cpu.records import State, Worker
from phasefit.graph.cpu.rows import span
from phasefit.graph.cpu.sweeps import BITS, RANGE
from phasefit.graph.cpu.team import worker_at

# A short list is cut finer than the chunk size asks, since a few hubs may be all of its work.
_CHUNKS_PER_WORKER = 16


@routine
def static(state: State, worker: Worker) -> None:
    begin = state.size * worker.index // state.width
    call(state.visit, state, worker, begin, state.size * (worker.index + 1) // state.width)


@routine
def dynamic(state: State, worker: Worker) -> None:
    width, total, chunk = state.width, state.size, state.chunk
    if state.form == BITS:
        chunk //= 64
    elif state.form == RANGE:
        total += state.edges
        chunk *= total // max(state.size, 1)
    chunk = max(min(chunk, total // (width * _CHUNKS_PER_WORKER)), 1)
    for turn in range(width):
        owner = (worker.index + turn) % width
        cursor = field(worker_at(state, owner), "cursor")
        first, last = total * owner // width, total * (owner + 1) // width
        while first + load_acquire(cursor, 0) < last:
            begin = min(first + fetch_add(cursor, 0, chunk), last)
            end = min(begin + chunk, last)
            if state.form == RANGE:
                begin, end = _vertex_at(state, begin), _vertex_at(state, end)
            if begin < end:
                call(state.visit, state, worker, begin, end)


@inline
def _vertex_at(state: State, load: int) -> int:
    """The first vertex that has at least this load before it."""
    rows, low, high = state.incoming if state.backward else state.outgoing, 0, state.size
    while low < high:
        middle = (low + high) >> 1
        if span(rows, middle)[0] + middle < load:
            low = middle + 1
        else:
            high = middle
    return low
