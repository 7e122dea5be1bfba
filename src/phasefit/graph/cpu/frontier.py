"""The frontier, which between iterations is always a queue, and its conversions."""

from phasefit.graph.cpu.choices import BITMAP, FRONTIER, QUEUE
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import count_bits, fetch_or, lowest_bit, shifted
from phasefit.graph.cpu.queues import open_at
from phasefit.graph.cpu.records import Lane, Pointer, State
from phasefit.graph.cpu.rows import clear, span
from phasefit.graph.cpu.sweeps import (
    over_bits,
    over_list,
    over_range,
    sweep_alone,
    sweep_evenly,
    sweep_vertices,
)
from phasefit.graph.cpu.team import lane_at

_WORTH_CONTENTION = 2_000_000


@routine
def mark(state: State, lane: Lane, begin: int, end: int) -> None:
    """Set the listed vertices' bits in `state.target`, with one atomic for neighbours in a word."""
    vertices, bits = lane.vertices, state.target
    if state.width == 1:
        for i in range(begin, end):
            bits[vertices[i] >> 6] |= 1 << (vertices[i] & 63)
        return
    word = 0
    for i in range(begin, end):
        word |= 1 << (vertices[i] & 63)
        if i + 1 == end or vertices[i + 1] >> 6 != vertices[i] >> 6:
            fetch_or(bits, vertices[i] >> 6, word)
            word = 0


@inline
def _population(state: State, words: int) -> int:
    bits, excluded, count = state.bits, state.excluded, 0
    for index in range(words):
        count += count_bits(bits[index] & ~excluded[index])
    return count


@routine
def list_bits(state: State, lane: Lane, begin: int, end: int) -> None:
    """Write the vertices of these words to their places in `state.listed`."""
    bits, excluded, listed = state.bits, state.excluded, state.listed
    position = _population(state, begin)
    for index in range(begin, end):
        word = bits[index] & ~excluded[index]
        while word:
            listed[position] = index * 64 + lowest_bit(word)
            position += 1
            word &= word - 1


@inline
def over_queued(state: State, begin: int, end: int) -> None:
    over_list(state, shifted(state.frontier.items, begin), end - begin)


@inline
def mark_queued(state: State, bits: Pointer, begin: int, end: int) -> None:
    state.target = bits
    over_queued(state, begin, end)
    # Scattered atomics on a small bitmap make threads trade its cache lines back and forth.
    if (end - begin) * state.lane_count < _WORTH_CONTENTION:
        sweep_alone(state, state.mark)
    else:
        sweep_evenly(state, state.mark)


@inline
def mark_reached(state: State) -> None:
    """Bring `reached` up to date, from a queue that keeps every level."""
    mark_queued(state, state.reached, state.marked_until, state.frontier.tail)
    state.marked_until = state.frontier.tail


@routine
def arrange_bits(state: State, bits: Pointer, excluded: Pointer) -> None:
    """Make the vertices of a bitmap the work list, in the chosen form."""
    over_bits(state, bits, excluded)
    if state.choice[FRONTIER] != BITMAP:
        over_range(state, state.words)
        sweep_evenly(state, state.list_bits)
        over_list(state, state.listed, _population(state, state.words))


@routine
def arrange_queued(state: State, begin: int, end: int) -> None:
    """Make part of the queue the work list, in the chosen form. A bitmap does the sorting."""
    if state.choice[FRONTIER] == QUEUE:
        over_queued(state, begin, end)
    else:
        clear(state.members, state.words)
        mark_queued(state, state.members, begin, end)
        arrange_bits(state, state.members, state.nothing)


@routine
def advance(state: State) -> None:
    """Make the vertices that were found the frontier."""
    queue = state.frontier
    queue.head, queue.tail = queue.base, queue.end
    edges = largest = 0
    for index in range(state.width):
        lane = lane_at(state, index)
        edges, largest = edges + lane.found_edges, max(largest, lane.found_degree_max)
        lane.found_edges = lane.found_degree_max = 0
    state.active_vertices = queue.tail - queue.head
    state.active_edges, state.active_degree_max = edges, largest


@inline
def count_as_reached(state: State) -> None:
    state.inactive_vertices = max(state.inactive_vertices - state.active_vertices, 0)
    state.inactive_edges = max(state.inactive_edges - state.active_edges, 0)


@routine
def restart(state: State, source: int) -> None:
    """Begin the queue anew with the source, or with every active vertex if that is negative."""
    for index in range(state.lane_count):
        lane_at(state, index).found_edges = 0
    open_at(state.frontier, 0, state.vertices)
    if source < 0:
        sweep_vertices(state, state.enlist)
        advance(state)
    else:
        first, last = span(state.outgoing, source)
        state.frontier.items[0] = source
        state.frontier.head, state.frontier.tail, state.active_vertices = 0, 1, 1
        state.active_edges = state.active_degree_max = last - first
    state.marked_until = 0
    state.inactive_vertices, state.inactive_edges = state.vertices, state.edges
    count_as_reached(state)


@inline
def start_from_source(state: State) -> None:
    """Set the first values and the first frontier."""
    state.source = state.sources[state.source_index] if state.source_count else -1
    sweep_vertices(state, state.start)
    restart(state, state.source)
