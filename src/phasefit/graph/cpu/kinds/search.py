"""Search programs. The queue keeps every level, and `reached` catches up with it when needed.

A reached vertex with an edge to one that is not must be in the frontier, so pull needs no other
bitmap.
"""

from typing import Any

from phasefit.graph.cpu import frontier
from phasefit.graph.cpu.choices import BY_BITMAP, BY_CLAIM, DIRECTION, PULL
from phasefit.graph.cpu.compiling import Compiled, inline, routine, translated
from phasefit.graph.cpu.edge_loops import pusher, updater
from phasefit.graph.cpu.kinds import common
from phasefit.graph.cpu.machine import frozen, prefetch, typed
from phasefit.graph.cpu.queues import BATCH, accept, open_at, overflowed, without_duplicates
from phasefit.graph.cpu.records import Lane, State
from phasefit.graph.cpu.rows import clear, has, span, weight
from phasefit.graph.cpu.sweeps import sweep_edges
from phasefit.graph.programs import Search

_LOOK_AHEAD = 16


@routine
def begin(state: State) -> None:
    clear(state.reached, state.words)
    frontier.start_from_source(state)


@routine
def step(state: State) -> None:
    queue, pulling = state.frontier, state.choice[DIRECTION] == PULL
    if pulling or state.duplicates == BY_BITMAP:
        frontier.mark_reached(state)
    if pulling:
        frontier.arrange_bits(state, state.receivers, state.reached)
    else:
        frontier.arrange_queued(state, queue.head, queue.tail)
        state.target = state.reached
    open_at(queue, queue.tail, 2 * state.vertices - queue.tail)
    sweep_edges(state, state.pull if pulling else state.push, pulling)
    if overflowed(queue):  # With duplicates. Old levels may send again, as nobody listens.
        frontier.restart(state, -1)
    else:
        frontier.advance(state)
        frontier.count_as_reached(state)
    state.finished = state.active_vertices == 0


def kernels(program: Search) -> dict[str, Compiled]:
    code = translated(program)
    active, emit, combine, value_type = code.active, code.emit, code.combine, code.VALUE
    value_of, update = common.reader(value_type), updater(combine)

    @inline
    def matters(state: State, target: int, message: Any) -> bool:
        if state.duplicates == BY_BITMAP:
            return active(message) & (not has(state.reached, target))
        return active(message) & (not active(value_of(state, target)))

    @routine
    def deliver(state: State, lane: Lane, staged: int) -> None:
        values, found, count = typed(state.values, value_type), lane.found.items, lane.found.count
        targets, messages = lane.targets, typed(lane.messages, value_type)
        # Threads that race without a claim write the same value, and at worst both queue it.
        claiming = state.duplicates == BY_CLAIM and state.width > 1
        for i in range(staged):
            found[count] = targets[i]
            old, _ = update(values, targets[i], messages[i], claiming)
            count += not active(old)
        if state.duplicates == BY_BITMAP:
            count = without_duplicates(state, lane, count)
        accept(state, lane, count)

    @routine
    def pull(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, vertices, found = frozen(state), lane.vertices, lane.found.items
        rows, values = fixed.incoming, typed(fixed.values, value_type)
        for batch in range(begin, end, BATCH):
            count = lane.found.count
            for position in range(batch, min(batch + BATCH, end)):
                if position + _LOOK_AHEAD < end:
                    prefetch(rows.neighbors, span(rows, vertices[position + _LOOK_AHEAD])[0])
                found[count] = vertex = vertices[position]
                first, last = span(rows, vertex)
                for edge in range(first, last):
                    if has(fixed.reached, rows.neighbors[edge]):
                        message = emit(values[rows.neighbors[edge]], weight(rows, edge))
                        if active(message):
                            values[vertex] = combine(values[vertex], message)
                            count += 1
                            break
            accept(state, lane, count)

    return {
        "start": common.starter(code),
        "enlist": common.enlister(code),
        "collect": common.collector(value_type),
        "push": pusher(value_type, value_of, emit, matters, deliver),
        "pull": pull,
    }
