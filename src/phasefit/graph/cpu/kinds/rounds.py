"""Rounds programs. `shares` holds what each vertex sends, and `spare` what it will send next.

Push gathers its totals in `spare` first.
"""

from typing import Any

from numba import float64

from phasefit.graph.cpu.choices import DIRECTION, PULL
from phasefit.graph.cpu.compiling import Compiled, inline, routine, translated
from phasefit.graph.cpu.edge_loops import pusher, updater
from phasefit.graph.cpu.kinds import common
from phasefit.graph.cpu.machine import frozen, prefetch, typed
from phasefit.graph.cpu.records import Lane, State
from phasefit.graph.cpu.rows import span
from phasefit.graph.cpu.sweeps import over_range, sweep_edges, sweep_vertices
from phasefit.graph.cpu.team import lane_at
from phasefit.graph.programs import Rounds

# In vertices. Shares are read out of order, and so fetched from beyond the layout's block.
_STORES_AHEAD, _SHARES_AHEAD = 128, 4096


@inline
def _end_round(state: State) -> None:
    state.shares, state.spare = state.spare, state.shares
    state.change = state.stranded = 0.0
    for index in range(state.width):
        lane = lane_at(state, index)
        state.change += lane.change
        state.stranded += lane.stranded
        lane.change = lane.stranded = 0.0


@routine
def begin(state: State) -> None:
    sweep_vertices(state, state.start)
    _end_round(state)
    state.active_vertices = state.inactive_vertices = state.vertices
    state.active_edges = state.inactive_edges = state.edges
    state.finished = state.max_iterations == 0


@routine
def step(state: State) -> None:
    over_range(state, state.vertices)
    if state.choice[DIRECTION] == PULL:
        sweep_edges(state, state.pull, True)
    else:
        sweep_vertices(state, state.push_reset)
        sweep_edges(state, state.push, False)
        sweep_vertices(state, state.push_finish)
    _end_round(state)
    state.finished = state.change < state.tolerance or state.iteration + 1 == state.max_iterations


def kernels(program: Rounds) -> dict[str, Compiled]:
    code = translated(program)
    first_value, emit, next_value, value_type = code.start, code.emit, code.update, code.VALUE
    combine, identity = code.combine, program.dtype.type(program.identity)

    def round_with(value_for: Compiled) -> Compiled:
        @routine
        def renew(state: State, lane: Lane, begin: int, end: int) -> None:
            fixed = frozen(state)
            values, shares = typed(fixed.values, value_type), typed(fixed.spare, value_type)
            change = stranded = 0.0
            for vertex in range(begin, end):
                prefetch(values, vertex + _STORES_AHEAD)
                prefetch(shares, vertex + _STORES_AHEAD)
                value = value_for(fixed, vertex)
                change += abs(float64(value) - float64(values[vertex]))
                values[vertex] = value
                first, last = span(fixed.outgoing, vertex)
                if first < last:
                    shares[vertex] = emit(value, float64(last - first))
                else:
                    stranded += value
            lane.change += change
            lane.stranded += stranded

        return renew

    @inline
    def share_of(state: State, vertex: int) -> Any:
        return typed(state.shares, value_type)[vertex]

    @inline
    def at_first(state: State, vertex: int) -> Any:
        return first_value(float64(state.vertices))

    @inline
    def by_pull(state: State, vertex: int) -> Any:
        prefetch(typed(state.shares, value_type), vertex + _SHARES_AHEAD)
        edge, last = span(state.incoming, vertex)
        neighbors, total = state.incoming.neighbors, identity
        while edge + 4 <= last:  # Each group is summed apart, so that additions overlap.
            a = combine(share_of(state, neighbors[edge]), share_of(state, neighbors[edge + 1]))
            b = combine(share_of(state, neighbors[edge + 2]), share_of(state, neighbors[edge + 3]))
            total, edge = combine(total, combine(a, b)), edge + 4
        if edge + 2 <= last:
            a = combine(share_of(state, neighbors[edge]), share_of(state, neighbors[edge + 1]))
            total, edge = combine(total, a), edge + 2
        if edge < last:
            total = combine(total, share_of(state, neighbors[edge]))
        return next_value(total, state.stranded, float64(state.vertices), state.parameter)

    @inline
    def after_push(state: State, vertex: int) -> Any:
        total = typed(state.spare, value_type)[vertex]
        return next_value(total, state.stranded, float64(state.vertices), state.parameter)

    @routine
    def push_reset(state: State, lane: Lane, begin: int, end: int) -> None:
        totals = typed(state.spare, value_type)
        for vertex in range(begin, end):
            totals[vertex] = identity

    deliver = common.accumulator(value_type, updater(combine))
    return {
        "start": round_with(at_first),
        "collect": common.collector(value_type),
        "pull": round_with(by_pull),
        "push_reset": push_reset,
        "push": pusher(
            value_type, share_of, common.unchanged, common.always, deliver, listed=False
        ),
        "push_finish": round_with(after_push),
    }
