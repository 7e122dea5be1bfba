"""The edge map: it sets up the work list and the bitmaps for a push or a pull, and runs the kernel.

A push goes through the senders, and a pull through the vertices that may receive. The other side's
set is marked in a bitmap for the kernel to test. With a priority, `window` decides which of the
updated vertices are in the result.
"""

from phasefit.graph.cpu import levels, window
from phasefit.graph.cpu.choices import DIRECTION, DUPLICATES, PULL
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.records import Operator, State
from phasefit.graph.cpu.sets import (
    INPUT,
    OUTPUT,
    RECEIVERS,
    WORK_PER_WORD,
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
        window.open_first(state)
    has_members, has_allowed = _arrange_pull(state) if pulling else _arrange_push(state)
    if operator.collects:
        open_result(state)
        if not pulling:
            _expect_duplicates(state)
    if pulling:
        work = state.inactive_vertices + state.inactive_edges
        work += 0 if operator.restricted else state.words
        sweep_edges(state, operator.pull, not operator.reverse, work)
    else:
        work = state.active_vertices + state.active_edges
        sweep_edges(state, operator.push, operator.reverse, work)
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
        sweep_evenly(state, operator.prefilter, WORK_PER_WORD)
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
    if operator.release:
        window.after_iteration(state)
    result.passed_vertices = senders.passed_vertices + senders.count
    result.passed_edges = senders.passed_edges + senders.edges
