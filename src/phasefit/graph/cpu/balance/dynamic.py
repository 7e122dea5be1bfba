"""Workers take chunks from a shared cursor until none is left, at one atomic per chunk."""

from phasefit.graph.cpu.compiling import routine
from phasefit.graph.cpu.machine import call, fetch_add, field
from phasefit.graph.cpu.records import State, Worker
from phasefit.graph.cpu.sweeps import BITS

# A short list is cut finer than the chunk size asks, since a few hubs may be all of its work.
_CHUNKS_PER_WORKER = 16


@routine
def share(state: State, worker: Worker) -> None:
    size = state.size
    chunk = state.chunk // 64 if state.form == BITS else state.chunk
    chunk = max(min(chunk, size // (state.width * _CHUNKS_PER_WORKER)), 1)
    while True:
        begin = fetch_add(field(state, "cursor"), 0, chunk)
        if begin >= size:
            break
        call(state.visit, state, worker, begin, min(begin + chunk, size))
