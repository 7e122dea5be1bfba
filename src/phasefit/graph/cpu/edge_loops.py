"""The two loops over edges, and the updates that a program's `combine` implies.

On graphs of low degree the time goes to mispredicted branches: whether a loop has ended, whether
a message matters. So both loops read a short row as one group of four, with the surplus masked,
and push sets the messages that matter aside, without a branch, to deliver them in batches.
"""

from typing import Any

from numba import int64

from phasefit.graph.cpu.compiling import Compiled, inline, routine
from phasefit.graph.cpu.machine import (
    compare_and_swap,
    frozen,
    load_acquire,
    prefetch,
    select,
    typed,
)
from phasefit.graph.cpu.queues import BATCH
from phasefit.graph.cpu.records import Lane, Pointer, Rows, State
from phasefit.graph.cpu.rows import span, weight

_GROUP = 4
_HALF_BATCH = BATCH // 2
_LOOK_AHEAD = 8


def updater(combine: Compiled) -> Compiled:
    """`update(values, vertex, message, shared)` returns the values before and after."""

    @inline
    def update(values: Pointer, vertex: int, message: Any, shared: bool) -> tuple[Any, Any]:
        while True:
            old = load_acquire(values, vertex)
            new = combine(old, message)
            if not shared:
                values[vertex] = new
                return old, new
            if compare_and_swap(values, vertex, old, new):
                return old, new

    return update


def pusher(
    value_type: Any,
    value_of: Compiled,
    emit: Compiled,
    matters: Compiled,
    deliver: Compiled,
    *,
    backward: bool = False,
    listed: bool = True,
) -> Compiled:
    """A kernel that sends `emit(value_of(state, vertex), weight)` along the vertices' edges.

    Messages for which `matters(state, target, message)` go to `lane.targets` and `lane.messages`,
    and `deliver(state, lane, count)` takes them from there.
    """

    @routine
    def push(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed = frozen(state)
        rows = fixed.incoming if backward else fixed.outgoing
        vertices, targets, messages = lane.vertices, lane.targets, typed(lane.messages, value_type)
        position, edge, last = begin, int64(0), int64(0)
        value = value_type(0)
        while position < end or edge < last:
            staged = 0
            while staged < _HALF_BATCH:
                if edge >= last:
                    if position == end:
                        break
                    vertex = int64(vertices[position]) if listed else position
                    if listed and position + _LOOK_AHEAD < end:
                        prefetch(rows.neighbors, span(rows, vertices[position + _LOOK_AHEAD])[0])
                    position += 1
                    value = value_of(fixed, vertex)
                    edge, last = span(rows, vertex)
                if last - edge > _GROUP:
                    stop = min(last, edge + _HALF_BATCH)
                    for index in range(edge, stop):
                        targets[staged] = target = rows.neighbors[index]
                        messages[staged] = message = emit(value, weight(rows, index))
                        staged += matters(fixed, target, message)
                    edge = stop
                elif edge < last:
                    for step in range(_GROUP):
                        index = min(edge + step, last - 1)
                        targets[staged] = target = rows.neighbors[index]
                        messages[staged] = message = emit(value, weight(rows, index))
                        staged += (edge + step < last) & matters(fixed, target, message)
                    edge = last
            deliver(state, lane, staged)

    return push


def folder(combine: Compiled, message_from: Compiled) -> Compiled:
    """`fold(state, rows, vertex)` combines `message_from(state, neighbor)` over a vertex's row.

    The message from vertex number `state.vertices`, one past the last, must be the identity.
    """

    @inline
    def fold(state: State, rows: Rows, vertex: int) -> Any:
        edge, last = span(rows, vertex)
        neighbors, nobody = rows.neighbors, state.vertices
        if edge == last:
            return message_from(state, nobody)
        # The last group first, since it is the only one of a short row.
        rest = edge + (last - 1 - edge) // _GROUP * _GROUP
        final = int64(neighbors[last - 1])
        a = message_from(state, final)
        b = message_from(state, select(rest + 1 < last, neighbors[rest], nobody))
        c = message_from(state, select(rest + 2 < last, neighbors[min(rest + 1, last - 1)], nobody))
        d = message_from(state, select(rest + 3 < last, neighbors[min(rest + 2, last - 1)], nobody))
        while edge < rest:
            a = combine(a, message_from(state, int64(neighbors[edge])))
            b = combine(b, message_from(state, int64(neighbors[edge + 1])))
            c = combine(c, message_from(state, int64(neighbors[edge + 2])))
            d = combine(d, message_from(state, int64(neighbors[edge + 3])))
            edge += _GROUP
        return combine(combine(a, b), combine(c, d))

    return fold
