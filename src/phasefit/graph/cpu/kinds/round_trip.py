"""RoundTrip programs. The queue keeps every level, and `levels` notes where each begins.

Replies, in `spare`, stay at the identity until their whole level is done. No edge skips a level,
so a vertex may combine the replies of all its neighbours without asking how deep they lie.
"""

from typing import Any

from numba import float64

from phasefit.graph.cpu import frontier
from phasefit.graph.cpu.choices import BY_BITMAP, DIRECTION, PULL
from phasefit.graph.cpu.compiling import Compiled, inline, routine, translated
from phasefit.graph.cpu.edge_loops import folder, pusher, updater
from phasefit.graph.cpu.kinds import common
from phasefit.graph.cpu.machine import call, frozen, prefetch, select, shifted, typed
from phasefit.graph.cpu.queues import BATCH, accept, open_at, without_duplicates
from phasefit.graph.cpu.records import Lane, Pointer, State
from phasefit.graph.cpu.rows import clear, has, span
from phasefit.graph.cpu.sweeps import sweep_edges, sweep_evenly
from phasefit.graph.programs import RoundTrip

LEVEL_FIELDS = 3
_HEAD, _EDGES, _DEGREE_MAX = range(LEVEL_FIELDS)
_LOOK_AHEAD = 8


@inline
def _level(state: State, depth: int) -> Pointer:
    return shifted(state.levels, depth * LEVEL_FIELDS)


@inline
def _note_level(state: State) -> None:
    level = _level(state, state.depth)
    level[_HEAD], level[_EDGES] = state.frontier.head, state.active_edges
    level[_DEGREE_MAX] = state.active_degree_max
    _level(state, state.depth + 1)[_HEAD] = state.frontier.tail


@routine
def begin(state: State) -> None:
    clear(state.reached, state.words)
    clear(state.seen, state.words)
    frontier.start_from_source(state)
    state.depth = state.returning = 0
    _note_level(state)


@inline
def _go_out(state: State, pulling: bool) -> None:
    queue = state.frontier
    frontier.mark_reached(state)
    if pulling:
        frontier.arrange_bits(state, state.receivers, state.reached)
    else:
        frontier.arrange_queued(state, queue.head, queue.tail)
        state.target = state.seen
    open_at(queue, queue.tail, state.vertices - queue.tail)
    sweep_edges(state, state.pull if pulling else state.push, pulling)
    frontier.advance(state)
    frontier.count_as_reached(state)
    state.depth += 1
    _note_level(state)
    state.returning = state.active_vertices == 0


@inline
def _come_back(state: State, pulling: bool) -> None:
    """Level `depth` replies to the one above it."""
    first, middle = _level(state, state.depth - 1)[_HEAD], _level(state, state.depth)[_HEAD]
    if not pulling:
        clear(state.seen, state.words)
        frontier.mark_queued(state, state.seen, first, middle)
    last = middle + state.active_vertices
    frontier.arrange_queued(state, first if pulling else middle, middle if pulling else last)
    sweep_edges(state, state.pull_back if pulling else state.push_back, not pulling)
    frontier.over_queued(state, first, middle)
    sweep_evenly(state, state.pull_finish if pulling else state.push_finish)
    state.depth -= 1


@routine
def step(state: State) -> None:
    pulling = state.choice[DIRECTION] == PULL
    if state.returning:
        _come_back(state, pulling)
    else:
        _go_out(state, pulling)
    if state.returning and state.depth > 1:
        above, level = _level(state, state.depth - 1), _level(state, state.depth)
        state.active_vertices = _level(state, state.depth + 1)[_HEAD] - level[_HEAD]
        state.active_edges, state.active_degree_max = level[_EDGES], level[_DEGREE_MAX]
        state.inactive_vertices, state.inactive_edges = level[_HEAD] - above[_HEAD], above[_EDGES]
    elif state.returning:  # Only the source is left, which is not scored.
        state.source_index += 1
        state.finished = state.source_index == state.source_count
        if not state.finished:
            call(state.begin, state)


def kernels(program: RoundTrip) -> dict[str, Compiled]:
    return _outward(program) | _homeward(program) | {"collect": common.collector(float64)}


def _outward(program: RoundTrip) -> dict[str, Compiled]:
    code = translated(program)
    active, emit, combine, value_type = code.active, code.emit, code.combine, code.VALUE
    value_of, update = common.reader(value_type), updater(combine)
    start_values, identity = common.starter(code), program.dtype.type(program.identity)

    @routine
    def start(state: State, lane: Lane, begin: int, end: int) -> None:
        start_values(state, lane, begin, end)
        replies, scores = typed(state.spare, value_type), typed(state.scores, float64)
        for vertex in range(begin, end):
            replies[vertex] = identity
        for vertex in range(begin, end if state.source_index == 0 else begin):
            scores[vertex] = 0.0
        typed(state.values, value_type)[state.vertices] = replies[state.vertices] = identity

    @inline
    def matters(state: State, target: int, message: Any) -> bool:
        return not has(state.reached, target)

    @routine
    def deliver(state: State, lane: Lane, staged: int) -> None:
        values, found, count = typed(state.values, value_type), lane.found.items, lane.found.count
        targets, messages, shared = lane.targets, typed(lane.messages, value_type), state.width > 1
        by_bitmap = state.duplicates == BY_BITMAP
        for i in range(staged):
            found[count] = targets[i]
            old, new = update(values, targets[i], messages[i], shared)
            count += active(new) & (by_bitmap | (not active(old)))
        accept(state, lane, without_duplicates(state, lane, count) if by_bitmap else count)

    @inline
    def message_from(state: State, vertex: int) -> Any:
        return emit(
            value_of(state, select(has(state.reached, vertex), vertex, state.vertices)), 1.0
        )

    fold = folder(combine, message_from)

    @routine
    def pull(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, vertices, found = frozen(state), lane.vertices, lane.found.items
        values = typed(fixed.values, value_type)
        for batch in range(begin, end, BATCH):
            count = lane.found.count
            for position in range(batch, min(batch + BATCH, end)):
                found[count] = vertex = vertices[position]
                values[vertex] = value = fold(fixed, fixed.incoming, vertex)
                count += active(value)
            accept(state, lane, count)

    push = pusher(value_type, value_of, emit, matters, deliver)
    return {"start": start, "push": push, "pull": pull}


def _homeward(program: RoundTrip) -> dict[str, Compiled]:
    code = translated(program)
    reply, score, value_type = code.reply, code.score, code.VALUE
    deliver = common.accumulator(value_type, updater(code.combine))

    @inline
    def reply_of(state: State, vertex: int) -> Any:
        return typed(state.spare, value_type)[vertex]

    @inline
    def settle(state: State, vertex: int, total: Any) -> Any:
        value = typed(state.values, value_type)[vertex]
        typed(state.scores, float64)[vertex] += score(value, total)
        return reply(value, total)

    @inline
    def matters(state: State, target: int, message: Any) -> bool:
        return has(state.seen, target)

    @routine
    def push_finish(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed, vertices, replies = frozen(state), lane.vertices, typed(state.spare, value_type)
        for position in range(begin, end):
            vertex = vertices[position]
            replies[vertex] = settle(fixed, vertex, replies[vertex])

    fold = folder(code.combine, reply_of)

    @routine
    def pull_back(state: State, lane: Lane, begin: int, end: int) -> None:
        """Parks each reply in place of its value, where the rest of the level cannot see it."""
        fixed, vertices, values = frozen(state), lane.vertices, typed(state.values, value_type)
        rows = fixed.outgoing
        for position in range(begin, end):
            if position + _LOOK_AHEAD < end:
                prefetch(rows.neighbors, span(rows, vertices[position + _LOOK_AHEAD])[0])
            vertex = vertices[position]
            values[vertex] = settle(fixed, vertex, fold(fixed, rows, vertex))

    @routine
    def pull_finish(state: State, lane: Lane, begin: int, end: int) -> None:
        replies, values = typed(state.spare, value_type), typed(state.values, value_type)
        vertices = lane.vertices
        for position in range(begin, end):
            replies[vertices[position]] = values[vertices[position]]

    return {
        "push_back": pusher(
            value_type, reply_of, common.unchanged, matters, deliver, backward=True
        ),
        "push_finish": push_finish,
        "pull_back": pull_back,
        "pull_finish": pull_finish,
    }
