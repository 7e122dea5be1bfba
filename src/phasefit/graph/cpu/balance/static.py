"""Every worker takes an equal run of the work list. It costs nothing, and ignores degrees."""

from phasefit.graph.cpu.compiling import routine
from phasefit.graph.cpu.machine import call
from phasefit.graph.cpu.records import State, Worker


@routine
def share(state: State, worker: Worker) -> None:
    begin = state.size * worker.index // state.width
    call(state.visit, state, worker, begin, state.size * (worker.index + 1) // state.width)
