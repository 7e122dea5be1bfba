"""Map, filter and reduce, the set of one vertex, and the copy of a result."""

from numba import int32, int64, uint8

from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import typed
from phasefit.graph.cpu.records import Pointer, State, Worker
from phasefit.graph.cpu.rows import span
from phasefit.graph.cpu.sets import (
    INPUT,
    OUTPUT,
    arrange_set,
    close_result,
    current,
    open_result,
    set_in,
    unmark,
)
from phasefit.graph.cpu.sweeps import over_list, over_range, sweep_edges, sweep_evenly


@routine
def single(state: State) -> None:
    vertex, result = state.frame[INPUT], set_in(state, OUTPUT)
    first, last = span(state.outgoing, vertex)
    result.items[0], result.count = vertex, 1
    result.edges = result.degree_max = last - first
    result.passed_vertices = result.passed_edges = 0


@routine
def vertex_map(state: State) -> None:
    """The kernel itself adds to the workers' totals, or lists the vertices that pass."""
    operator, marked = current(state), False
    if operator.counted or operator.everyone:
        over_range(state, state.frame[INPUT] if operator.counted else state.vertices)
    elif operator.iterates:
        marked = arrange_set(state, set_in(state, INPUT), state.members)
    else:
        over_list(state, set_in(state, INPUT).items, set_in(state, INPUT).count)
    if operator.collects:
        open_result(state)
    if operator.iterates:
        sweep_edges(state, operator.each, False, state.vertices + state.edges)
    else:
        sweep_evenly(state, operator.each)
    if marked:
        unmark(state, state.members, set_in(state, INPUT))
    if operator.collects:
        close_result(state)
        result, given = set_in(state, OUTPUT), set_in(state, INPUT)
        result.passed_vertices, result.passed_edges = given.passed_vertices, given.passed_edges


@inline
def _gather(state: State, target: Pointer, source: Pointer, begin: int, end: int) -> None:
    rank = state.rank
    for index in range(begin, end):
        target[index] = source[rank[index]]


@routine
def gather(state: State, worker: Worker, begin: int, end: int) -> None:
    target, source, size = state.destination, state.source, state.item_bytes
    if size == 4:
        _gather(state, typed(target, int32), typed(source, int32), begin, end)
    elif size == 8:
        _gather(state, typed(target, int64), typed(source, int64), begin, end)
    else:
        for index in range(begin, end):
            row = typed(source + state.rank[index] * size, uint8)
            for byte in range(size):
                typed(target + index * size, uint8)[byte] = row[byte]


@routine
def restore_order(state: State) -> None:
    """Copy a vertex array from `source`, in the layout's order, to `destination`."""
    over_range(state, state.vertices)
    sweep_evenly(state, state.gather)
