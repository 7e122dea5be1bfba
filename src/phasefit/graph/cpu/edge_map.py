"""The edge map: its work list and bitmaps, for a push or a pull, and its priority window.

With priorities there is a near and a far pile (Davidson and others, 2014). The result holds the
updated vertices with a priority up to `horizon`. The others join `waiting`, which is gone through
whenever the result would be empty. An entry there is stale if its priority is below the old
horizon, since the vertex was then in a result.

A vertex that is updated again while it waits should not be listed again. A flag would cost a cache
miss, so its priority before the update is asked instead: if that lies beyond the horizon and below
every vertex's first one, it has been updated before, and waits. Should repeats fill the pile all
the same, nobody waits any more.
"""

import math

from phasefit.graph.cpu import levels
from phasefit.graph.cpu.choices import BY_BITMAP, DIRECTION, DUPLICATES, KEEP, PULL, STEPPING, WIDEN
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import shifted
from phasefit.graph.cpu.queues import slack
from phasefit.graph.cpu.records import Operator, State
from phasefit.graph.cpu.selection import choose_again
from phasefit.graph.cpu.sets import (
    INPUT,
    OUTPUT,
    RECEIVERS,
    arrange_bits,
    arrange_set,
    close_result,
    current,
    mark_list,
    open_result,
    set_in,
    unmark,
)
from phasefit.graph.cpu.sweeps import over_list, over_range, sweep_edges, sweep_evenly
from phasefit.graph.cpu.team import worker_at

_NARROWEST, _WIDEST = 2.0**-6, 2.0**60  # Of the first window.
# Each move reads the whole pile. Once those reads are ahead of the edges' work by so many piles,
# the horizon goes to the least of a few sampled priorities, whatever the window's width. A move
# then releases a fair share of the pile, even if the weights differ by a hundred powers of ten.
_READS_PER_EDGE, _PILES_OF_DEBT, _SMALL_PILE, _SAMPLES = 4, 4, 256, 8
_LAST_STAMP = 2**31 - 1


@routine
def edge_map(state: State) -> None:
    operator, senders = current(state), set_in(state, INPUT)
    pulling = state.choice[DIRECTION] == PULL
    state.visited = state.nothing
    if operator.stack:
        levels.push(state)
        state.visited = levels.visited_bits(state)
    if operator.release and state.window == 0:
        _open_window(state, operator)
    has_members, has_allowed = _arrange_pull(state) if pulling else _arrange_push(state)
    if operator.collects:
        open_result(state)
        if not pulling:
            _expect_duplicates(state)
    sweep_edges(state, operator.pull if pulling else operator.push, pulling != operator.reverse)
    if has_members:
        unmark(state, state.members, senders)
    if has_allowed:
        unmark(state, state.allowed, set_in(state, RECEIVERS))
    if state.failure:
        return
    if operator.collects:
        _finish_result(state, operator)
    if operator.each and not pulling:
        over_range(state, state.vertices)
        if operator.restricted:
            over_list(state, set_in(state, RECEIVERS).items, set_in(state, RECEIVERS).count)
        sweep_evenly(state, operator.each)


@inline
def _arrange_push(state: State) -> tuple[bool, bool]:
    """Make the senders the work list. Says whether `members` and `allowed` have been marked."""
    operator = current(state)
    if operator.restricted:
        receivers = set_in(state, RECEIVERS)
        mark_list(state, state.allowed, receivers.items, receivers.count)
    if operator.everyone:
        over_range(state, state.vertices)
        return False, operator.restricted != 0
    return arrange_set(state, set_in(state, INPUT), state.members), operator.restricted != 0


@inline
def _arrange_pull(state: State) -> tuple[bool, bool]:
    """The same for the vertices that may receive."""
    operator, senders, has_allowed = current(state), set_in(state, INPUT), False
    if not operator.everyone:
        mark_list(state, state.members, senders.items, senders.count)
    if operator.dense:
        over_range(state, state.vertices)
    elif operator.restricted:
        has_allowed = arrange_set(state, set_in(state, RECEIVERS), state.allowed)
    elif operator.prefilter:
        over_range(state, state.words)
        sweep_evenly(state, operator.prefilter)
        arrange_bits(state, state.candidates, state.visited)
    else:
        rows = state.outgoing if operator.reverse else state.incoming
        arrange_bits(state, rows.nonempty, state.visited)
    return not operator.everyone, has_allowed


@inline
def _expect_duplicates(state: State) -> None:
    state.duplicates = state.choice[DUPLICATES]
    if state.stamp == _LAST_STAMP:
        for vertex in range(state.vertices):
            state.marks[vertex] = 0
        state.stamp = 0
    state.stamp += 1


@inline
def _finish_result(state: State, operator: Operator) -> None:
    close_result(state)
    result, senders = set_in(state, OUTPUT), set_in(state, INPUT)
    if state.duplicates == BY_BITMAP:
        unmark(state, state.seen, result)
    if operator.release:
        state.window_edges += state.active_edges
        if result.count == 0:
            _move_window(state, operator)
        state.waiting_vertices = state.waiting.end - state.waiting.base
    result.passed_vertices = senders.passed_vertices + senders.count
    result.passed_edges = senders.passed_edges + senders.edges


@inline
def _priority_range(state: State, operator: Operator) -> tuple[float, float]:
    """The least and the greatest priority beyond the horizon, in the work list."""
    sweep_evenly(state, operator.priority_range)
    least, greatest = math.inf, -math.inf
    for index in range(state.width):
        least = min(least, worker_at(state, index).least)
        greatest = max(greatest, worker_at(state, index).greatest)
    return least, greatest


@routine
def _open_window(state: State, operator: Operator) -> None:
    """The first horizon just covers the frontier, so that a window opens at its best receiver."""
    state.window, state.horizon, state.overfull = state.first_window, -math.inf, 0
    over_list(state, set_in(state, INPUT).items, set_in(state, INPUT).count)
    state.horizon = _priority_range(state, operator)[1]
    over_range(state, state.vertices)
    state.untouched_from = _priority_range(state, operator)[0]


@routine
def _move_window(state: State, operator: Operator) -> None:
    """Release the next vertices that wait. The pile takes turns between two halves of its array."""
    waiting, result, start = state.waiting, set_in(state, OUTPUT), state.horizon
    if state.choice[STEPPING] != KEEP:
        window = state.window * (2.0 if state.choice[STEPPING] == WIDEN else 0.5)
        state.window = min(
            max(window, state.first_window * _NARROWEST), state.first_window * _WIDEST
        )
        choose_again(state)
    pile = waiting.end - waiting.base
    unpaid = max(state.debt - _READS_PER_EDGE * state.window_edges, 0)
    state.debt = min(unpaid + pile, 2 * _PILES_OF_DEBT * pile)
    state.window_edges, sampled = 0, -math.inf
    if pile > _SMALL_PILE and state.debt > _PILES_OF_DEBT * pile:
        for sample in range(_SAMPLES):
            position = pile * (2 * sample + 1) // (2 * _SAMPLES)
            state.listed[sample] = waiting.items[waiting.base + position]
        over_list(state, state.listed, _SAMPLES)
        least, greatest = _priority_range(state, operator)
        sampled = min(least, greatest)
    while result.count == 0 and waiting.end > waiting.base:
        state.old_horizon = state.horizon
        state.horizon = math.inf if state.overfull else max(start + state.window, sampled)
        state.credits[state.call - 1] -= waiting.end - waiting.base
        over_list(state, shifted(waiting.items, waiting.base), waiting.end - waiting.base)
        waiting.base = waiting.end = (
            0 if waiting.base else state.vertices + slack(state.worker_count)
        )
        open_result(state)
        sweep_evenly(state, operator.release)
        close_result(state)
        start = math.inf  # Should the window be empty, the next starts at the first who waits.
        for index in range(state.width):
            start = min(start, worker_at(state, index).least)
    if result.count == 0:
        state.window = 0
