"""The two loops over edges, and the updates that a program's `combine` implies.

On graphs of low degree the time goes to mispredicted branches: whether a loop has ended, whether
a message matters. So both loops read short rows in groups of four and discard the surplus. Push
only stages its messages, to sift and deliver them in batches, in loops without a branch.
"""

from typing import Any

from numba import int64

from phasefit.graph.cpu.compiling import Compiled, inline, routine
from phasefit.graph.cpu.machine import (
    compare_and_swap,
    frozen,
    load_acquire,
    select,
    shifted,
    typed,
)
from phasefit.graph.cpu.queues import BATCH
from phasefit.graph.cpu.records import Lane, Pointer, Rows, State
from phasefit.graph.cpu.rows import prefetch_edges, span, weight, weight_group

_GROUP = 4
_HALF_BATCH = BATCH // 2
_SHORT_ROW = 8
_EDGES_PER_LINE = 16
_LOOK_AHEAD = 12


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


@inline
def copy_group(target: Pointer, source: Pointer) -> None:
    target[0], target[1], target[2], target[3] = source[0], source[1], source[2], source[3]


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
    def sift(state: State, lane: Lane, staged: int) -> None:
        fixed, kept = frozen(state), 0
        targets, messages = lane.targets, typed(lane.messages, value_type)
        for i in range(staged):
            targets[kept], messages[kept] = target, message = targets[i], messages[i]
            kept += matters(fixed, target, message)
        deliver(state, lane, kept)

    @routine
    def push_long_row(state: State, lane: Lane, vertex: int, staged: int) -> int:
        fixed = frozen(state)
        rows = fixed.incoming if backward else fixed.outgoing
        targets, messages = lane.targets, typed(lane.messages, value_type)
        value = value_of(fixed, vertex)
        first, last = span(rows, vertex)
        for batch in range(first, last, _HALF_BATCH):
            if staged >= _HALF_BATCH:
                sift(state, lane, staged)
                staged = 0
            for edge in range(batch, min(batch + _HALF_BATCH, last)):
                target, message = rows.neighbors[edge], emit(value, weight(rows, edge))
                if matters(fixed, target, message):
                    targets[staged], messages[staged] = target, message
                    staged += 1
        return staged

    @routine
    def push(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, staged = frozen(state), int64(0)
        rows = fixed.incoming if backward else fixed.outgoing
        vertices, targets, messages = lane.vertices, lane.targets, typed(lane.messages, value_type)
        for position in range(begin, end):
            vertex = int64(vertices[position]) if listed else position
            if listed and position + _LOOK_AHEAD < end:
                first, last = span(rows, vertices[position + _LOOK_AHEAD])
                prefetch_edges(rows, first)
                prefetch_edges(rows, min(first + _EDGES_PER_LINE, last))
            first, last = span(rows, vertex)
            if last - first > _SHORT_ROW or first + _SHORT_ROW > fixed.edges:
                staged = push_long_row(state, lane, vertex, staged)
            else:
                value = value_of(fixed, vertex)
                while True:
                    copy_group(shifted(targets, staged), shifted(rows.neighbors, first))
                    for step, each in enumerate(weight_group(rows, first)):
                        messages[staged + step] = emit(value, each)
                    staged += min(last - first, _GROUP)
                    first += _GROUP
                    if first >= last:
                        break
            if staged >= _HALF_BATCH:
                sift(state, lane, staged)
                staged = int64(0)
        sift(state, lane, staged)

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
