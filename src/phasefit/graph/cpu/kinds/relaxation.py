"""Relaxation programs, with stepping by a near and a far pile (Davidson and others, 2014).

The frontier holds changed vertices with a priority up to `horizon`. A vertex that first becomes
active beyond it joins `waiting`, once. If it later improves into the window, its entry there is
stale, which shows in a priority below the old horizon.
"""

import math
from typing import Any

from numba import int64

from phasefit.graph.cpu import frontier
from phasefit.graph.cpu.choices import BY_BITMAP, DIRECTION, KEEP, PULL, STEPPING, WIDEN
from phasefit.graph.cpu.compiling import Compiled, inline, routine, translated
from phasefit.graph.cpu.edge_loops import pusher, updater
from phasefit.graph.cpu.kinds import common
from phasefit.graph.cpu.machine import frozen, shifted, typed
from phasefit.graph.cpu.queues import (
    BATCH,
    accept,
    defer,
    open_at,
    open_other_half,
    overflowed,
    without_duplicates,
)
from phasefit.graph.cpu.records import Lane, State
from phasefit.graph.cpu.rows import clear, has, span, weight
from phasefit.graph.cpu.selection import choose_again
from phasefit.graph.cpu.sweeps import over_list, sweep_edges, sweep_evenly
from phasefit.graph.cpu.team import lane_at
from phasefit.graph.programs import Relaxation

_NARROWEST, _WIDEST = 2.0**-6, 2.0**60  # Of the first window.
_LAST_STAMP = 2**31 - 1


@routine
def begin(state: State) -> None:
    frontier.start_from_source(state)
    open_at(state.waiting, 0, state.vertices)
    state.window = state.first_window
    # The source's neighbours all wait, so the first window opens at the best of them.
    state.horizon = -math.inf if state.window < math.inf else math.inf


@routine
def step(state: State) -> None:
    queue, pulling = state.frontier, state.choice[DIRECTION] == PULL
    state.window_edges += state.active_edges
    if pulling:
        clear(state.members, state.words)
        frontier.mark_queued(state, state.members, queue.head, queue.tail)
        frontier.arrange_bits(state, state.receivers, state.nothing)
    else:
        frontier.arrange_queued(state, queue.head, queue.tail)
        _forget_claims(state)
    open_other_half(queue, state.vertices)
    sweep_edges(state, state.pull if pulling else state.push, pulling)
    if overflowed(queue) or overflowed(state.waiting):  # Sending again does no harm.
        state.horizon = math.inf
        open_at(state.waiting, 0, state.vertices)
        frontier.restart(state, -1)
    else:
        frontier.advance(state)
    if state.active_vertices == 0 and state.waiting.end > state.waiting.base:
        _move_window(state)
    state.inactive_vertices, state.inactive_edges = state.vertices, state.edges
    frontier.count_as_reached(state)
    state.finished = state.active_vertices == 0


@inline
def _forget_claims(state: State) -> None:
    if state.duplicates == BY_BITMAP:
        clear(state.seen, state.words)
        state.target = state.seen
    if state.stamp == _LAST_STAMP:
        for vertex in range(state.vertices):
            state.marks[vertex] = 0
        state.stamp = 0
    state.stamp += 1


@inline
def _move_window(state: State) -> None:
    if state.choice[STEPPING] != KEEP:
        window = state.window * (2.0 if state.choice[STEPPING] == WIDEN else 0.5)
        state.window = min(
            max(window, state.first_window * _NARROWEST), state.first_window * _WIDEST
        )
        choose_again(state)
    state.window_edges = 0
    waiting, start = state.waiting, state.horizon
    while state.active_vertices == 0 and waiting.end > waiting.base:
        state.old_horizon, state.horizon = state.horizon, start + state.window
        waiting.head = waiting.base
        over_list(state, shifted(waiting.items, waiting.base), waiting.end - waiting.base)
        open_other_half(waiting, state.vertices)
        open_at(state.frontier, 0, state.vertices)
        sweep_evenly(state, state.release)
        frontier.advance(state)
        start = math.inf  # Should the window be empty, the next starts at the first who waits.
        for index in range(state.width):
            start = min(start, lane_at(state, index).least)


@inline
def _no_priority(value: Any) -> float:
    return 0.0


def kernels(program: Relaxation) -> dict[str, Compiled]:
    code = translated(program)
    active, emit, combine, value_type = code.active, code.emit, code.combine, code.VALUE
    priority: Compiled = getattr(code, "priority", _no_priority)
    value_of, update = common.reader(value_type), updater(combine)

    @inline
    def matters(state: State, target: int, message: Any) -> bool:
        value = value_of(state, target)
        return combine(value, message) != value

    @inline
    def destination(old: Any, new: Any, horizon: float) -> tuple[bool, bool]:
        """Whether a vertex now joins the frontier, and whether it begins to wait."""
        sends, beyond = (new != old) & active(new), priority(new) > horizon
        return sends & (not beyond), sends & beyond & (not active(old))

    @routine
    def deliver(state: State, lane: Lane, staged: int) -> None:
        values, horizon, shared = typed(state.values, value_type), state.horizon, state.width > 1
        targets, messages = lane.targets, typed(lane.messages, value_type)
        found, count = lane.found.items, lane.found.count
        deferred, waiting = lane.deferred.items, lane.deferred.count
        for i in range(staged):
            found[count] = deferred[waiting] = targets[i]
            old, new = update(values, targets[i], messages[i], shared)
            near, far = destination(old, new, horizon)
            count, waiting = count + near, waiting + far
        accept(state, lane, without_duplicates(state, lane, count))
        defer(state, lane, waiting)

    @routine
    def pull(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, found, deferred = frozen(state), lane.found.items, lane.deferred.items
        rows, values = fixed.incoming, typed(fixed.values, value_type)
        for batch in range(begin, end, BATCH):
            count, waiting = lane.found.count, lane.deferred.count
            for position in range(batch, min(batch + BATCH, end)):
                found[count] = deferred[waiting] = vertex = lane.vertices[position]
                old = new = values[vertex]
                first, last = span(rows, vertex)
                for edge in range(first, last):
                    if has(fixed.members, rows.neighbors[edge]):
                        new = combine(new, emit(values[rows.neighbors[edge]], weight(rows, edge)))
                values[vertex] = new
                near, far = destination(old, new, fixed.horizon)
                count, waiting = count + near, waiting + far
            accept(state, lane, count)
            defer(state, lane, waiting)

    @routine
    def release(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, found, deferred = frozen(state), lane.found.items, lane.deferred.items
        vertices, least = lane.vertices, math.inf
        for batch in range(begin, end, BATCH):
            count, waiting = lane.found.count, lane.deferred.count
            for position in range(batch, min(batch + BATCH, end)):
                found[count] = deferred[waiting] = vertex = vertices[position]
                key = priority(value_of(fixed, vertex))
                beyond = key > fixed.horizon
                count += (key > fixed.old_horizon) & (not beyond)
                waiting += beyond
                least = min(least, key if beyond else math.inf)
            accept(state, lane, count)
            defer(state, lane, waiting)
        lane.least = least

    @routine
    def collect_ids(state: State, lane: Lane, begin: int, end: int) -> None:
        labels, result = typed(state.values, value_type), typed(state.result, int64)
        for vertex in range(begin, end):
            result[vertex] = state.ids[labels[vertex]]

    return {
        "start": common.starter(code),
        "enlist": common.enlister(code),
        "collect": collect_ids if program.labels else common.collector(value_type),
        "push": pusher(value_type, value_of, emit, matters, deliver),
        "pull": pull,
    } | ({"release": release} if program.priority else {})
