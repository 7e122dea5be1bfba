"""Every lane takes an equal run of the work list. It costs nothing, and ignores degrees."""

from phasefit.graph.cpu.compiling import routine
from phasefit.graph.cpu.machine import call
from phasefit.graph.cpu.records import Lane, State


@routine
def share(state: State, lane: Lane) -> None:
    begin = state.size * lane.index // state.width
    call(state.visit, state, lane, begin, state.size * (lane.index + 1) // state.width)
