"""The priority window of an edge map: delta-stepping with a near and a far pile.

The method is that of Davidson and others (2014). A call's result holds the updated vertices whose
priority is at most `horizon`. The others wait in a pile. When the result is empty, the horizon
moves on by the window's width, and one pass over the pile releases the vertices that it now covers:

    horizon 10, width 10:   result {a: 4, b: 9}   pile {c: 12, d: 31}
    horizon 20:             result {c: 12}        pile {d: 31}

**The width.** In a wide window a vertex is often expanded before its priority is final, and must be
expanded again. A narrow window takes more iterations and more passes over the pile. Under
`stepping=adapt` both costs are counted, and the width is halved or doubled to keep them level. A
window in which the repeats run away is cut short. So a tree soon has one endless window, and a
change in the scale of the weights is followed in both directions.

**The pile.** An entry is stale, and is dropped, if its priority is within the old horizon, since
the vertex has then been in a result. A vertex that is updated while it waits should not be listed
again. A flag would cost a cache miss, so the kernel looks at its priority before the update. It
waits already if that lies beyond every horizon so far and below every vertex's first priority.
Should repeated entries fill the pile all the same, the horizon goes to infinity, until the window
is cut short.
"""

import math

from phasefit.graph.cpu.choices import ADAPT, KEEP, NARROW, STEPPING, WIDEN
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import shifted
from phasefit.graph.cpu.queues import slack
from phasefit.graph.cpu.records import Pointer, State
from phasefit.graph.cpu.selection import choose_again
from phasefit.graph.cpu.sets import INPUT, OUTPUT, close_result, current, open_result, set_in
from phasefit.graph.cpu.sweeps import over_list, over_range, sweep_evenly
from phasefit.graph.cpu.team import worker_at

_NARROWEST, _WIDEST = 2.0**-6, 2.0**60  # Times the first width, unless the width adapts.
_WIDEST_OF_ALL = 1e300

# The costs that `adapt` weighs, in units of one vertex or edge of a push.
_PILE_ENTRY = 0.5
_ITERATION, _ITERATION_PER_THREAD = 20, 128
_MOST_LOST_TO_ONE_THREAD = 0.1  # Of a window's work, where its frontiers are too small to share.
_IMBALANCE = 2.0  # The width changes once one cost is so many times the other.
# Until the overhead is this share of the graph's edges, widening has nothing to gain. A graph with
# hubs would otherwise meet them with a wide window.
_NEGLIGIBLE = 0.01
# Where the pile far outnumbers a window's vertices, the search is exploding. The next window is
# then expected to have up to so many times the repeats.
_MOST_GROWTH = 8.0
_RUNAWAY = 2.0  # A window is cut short after so many repeats for each of its vertices.

# Once the passes over the pile are ahead of the edges' work by so many piles, the horizon goes to
# the least of a few sampled priorities, whatever the width. A move then releases a fair share of
# the pile, even if the weights differ by a hundred powers of ten.
_READS_PER_EDGE, _PILES_AHEAD, _SMALL_PILE, _SAMPLES = 4, 4, 256, 8


@routine
def open_first(state: State) -> None:
    """Begin with a horizon that just covers the frontier."""
    state.window, state.horizon, state.overfull = state.first_window, -math.inf, 0
    over_list(state, set_in(state, INPUT).items, set_in(state, INPUT).count)
    state.horizon = state.farthest_horizon = _priority_range(state)[1]
    over_range(state, state.vertices)
    state.untouched_from = _priority_range(state)[0]
    _start_counting(state, set_in(state, INPUT).count)


@inline
def after_iteration(state: State) -> None:
    """Count the call's work, and move the window if its result is empty."""
    state.window_edges += state.active_edges
    state.window_vertices += state.active_vertices
    state.window_iterations += 1
    repeats = state.window_vertices - state.window_entered
    affordable = _RUNAWAY * state.window_entered + _pile(state) + _SMALL_PILE
    has_run_away = state.choice[STEPPING] == ADAPT and repeats > affordable
    for index in range(state.width):
        worker = worker_at(state, index)
        state.window_entered += worker.entered
        worker.entered = 0
    state.overfull |= _pile(state) > state.vertices
    if set_in(state, OUTPUT).count == 0:
        _move(state)
    elif has_run_away:
        _cut_short(state)
    state.waiting_vertices = _pile(state)


@inline
def _pile(state: State) -> int:
    return state.waiting.end - state.waiting.base


@inline
def _start_counting(state: State, released: int) -> None:
    state.window_edges = state.window_vertices = state.window_iterations = 0
    state.window_entered = released


@routine
def _priority_range(state: State) -> tuple[float, float]:
    """The least and the greatest priority beyond the horizon, in the work list."""
    sweep_evenly(state, current(state).priority_range)
    least, greatest = math.inf, -math.inf
    for index in range(state.width):
        least = min(least, worker_at(state, index).least)
        greatest = max(greatest, worker_at(state, index).greatest)
    return least, greatest


@inline
def _better_stepping(state: State) -> int:
    """WIDEN, NARROW or KEEP, by what the window that has just ended cost."""
    work = state.window_vertices + state.window_edges
    repeats = work * max(1 - state.window_entered / max(state.window_vertices, 1), 0.0)
    unshared = state.window_iterations * _ITERATION_PER_THREAD * (state.worker_count - 1)
    overhead = _PILE_ENTRY * _pile(state) + _ITERATION * state.window_iterations
    overhead += min(unshared, _MOST_LOST_TO_ONE_THREAD * work)
    state.window_overhead += int(overhead)
    if repeats > _IMBALANCE * overhead:
        return NARROW
    matters = state.window_overhead > _NEGLIGIBLE * state.edges
    growth = min(max(_pile(state) / max(state.window_entered, 1), 1.0), _MOST_GROWTH)
    return WIDEN if matters and overhead > _IMBALANCE * growth * repeats else KEEP


@routine
def _move(state: State) -> None:
    """Set the next width, and release the next vertices."""
    adapts, width = state.choice[STEPPING] == ADAPT, state.window
    stepping = _better_stepping(state) if adapts else state.choice[STEPPING]
    if stepping != KEEP:
        width *= 2.0 if stepping == WIDEN else 0.5
        if not adapts:
            width = min(max(width, state.first_window * _NARROWEST), state.first_window * _WIDEST)
        if stepping == WIDEN or state.horizon + width > state.horizon:
            state.window = min(width, _WIDEST_OF_ALL)
        choose_again(state)
    pile, sampled = _pile(state), -math.inf
    unpaid = max(state.debt - _READS_PER_EDGE * state.window_edges, 0)
    state.debt = min(unpaid + pile, 2 * _PILES_AHEAD * pile)
    if pile > _SMALL_PILE and state.debt > _PILES_AHEAD * pile:
        sampled = _least_of_sample(state, shifted(state.waiting.items, state.waiting.base), pile)
    _release(state, state.horizon, sampled)


@routine
def _least_of_sample(state: State, items: Pointer, count: int) -> float:
    """The least priority beyond the horizon among a few of these vertices, or else -inf."""
    for sample in range(_SAMPLES):
        state.listed[sample] = items[count * (2 * sample + 1) // (2 * _SAMPLES)]
    over_list(state, state.listed, _SAMPLES)
    least, greatest = _priority_range(state)
    return min(least, greatest)


@routine
def _cut_short(state: State) -> None:
    """Put the result back in the pile, and go on with a window over about an eighth of it."""
    result, waiting, horizon = set_in(state, OUTPUT), state.waiting, state.horizon
    state.horizon = -math.inf
    over_list(state, result.items, result.count)
    least, greatest = _priority_range(state)
    sampled = _least_of_sample(state, result.items, result.count)
    width = min(sampled - least if sampled > least else (greatest - least) / 8, state.window / 2)
    if not least + width > least:  # The priorities are all alike, or infinite.
        state.horizon = horizon
        _start_counting(state, result.count)
        return
    # Each vertex is listed once, so that the two lists fit in the pile.
    pile, count = shifted(waiting.items, waiting.base), _pile(state)
    waiting.end = waiting.base
    _append_unseen(state, pile, count)
    _append_unseen(state, result.items, result.count)
    for position in range(_pile(state)):
        state.seen[pile[position] >> 6] = 0
    if state.overfull:
        state.overfull, state.farthest_horizon = 0, math.inf
    state.window, result.count = width, 0
    state.horizon = math.nan  # No entry is within this horizon, so none is taken for stale.
    _release(state, least, -math.inf)


@routine
def _append_unseen(state: State, items: Pointer, count: int) -> None:
    waiting, seen = state.waiting, state.seen
    for position in range(count):
        vertex = items[position]
        if not seen[vertex >> 6] >> (vertex & 63) & 1:
            seen[vertex >> 6] |= 1 << (vertex & 63)
            waiting.items[waiting.end] = vertex
            waiting.end += 1


@routine
def _release(state: State, start: float, least_horizon: float) -> None:
    """Make the result the waiting vertices of the first window from `start` on that has any.

    The pile takes turns between the two halves of its array.
    """
    waiting, result = state.waiting, set_in(state, OUTPUT)
    while result.count == 0 and _pile(state):
        state.old_horizon = state.horizon
        state.horizon = math.inf if state.overfull else max(start + state.window, least_horizon)
        state.farthest_horizon = max(state.farthest_horizon, state.horizon)
        state.credits[state.call - 1] -= _pile(state)
        over_list(state, shifted(waiting.items, waiting.base), _pile(state))
        second_half = state.vertices + slack(state.worker_count)
        waiting.base = waiting.end = 0 if waiting.base else second_half
        open_result(state)
        sweep_evenly(state, current(state).release)
        close_result(state)
        start = math.inf
        for index in range(state.width):
            start = min(start, worker_at(state, index).least)
    _start_counting(state, result.count)
    if result.count == 0:
        state.window = 0
