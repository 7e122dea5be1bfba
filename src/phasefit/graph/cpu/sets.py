"""Sets of vertices. Between operators a set is a list. A call makes the bitmaps that it needs."""

from phasefit.graph.cpu.choices import BITMAP, FRONTIER, QUEUE, UNCHECKED
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import count_bits, fetch_or, lowest_bit, typed
from phasefit.graph.cpu.records import OPERATOR, SET, Operator, Pointer, State, VertexSet, Worker
from phasefit.graph.cpu.rows import clear
from phasefit.graph.cpu.sweeps import over_bits, over_list, over_range, sweep_alone, sweep_evenly
from phasefit.graph.cpu.team import worker_at
from phasefit.graph.operators import nodes

# The frame's slots for a call's operands.
INPUT, RECEIVERS, OUTPUT = map(nodes.RESERVED.index, (nodes.INPUT, nodes.RECEIVERS, nodes.OUTPUT))

WORK_PER_WORD = 8  # A word of a bitmap takes about as long as so many vertices.

_OPERATOR, _SET, _SET_BYTES = OPERATOR.type, SET.type, SET.size
_WORTH_CONTENTION = 2_000_000


@inline
def current(state: State) -> Operator:
    return typed(state.operator, _OPERATOR)


@inline
def set_in(state: State, slot: int) -> VertexSet:
    """An operand of the call at hand. Set number -1 counts every vertex, and lists none."""
    return typed(state.sets + state.frame[slot] * _SET_BYTES, _SET)


@routine
def mark(state: State, worker: Worker, begin: int, end: int) -> None:
    """Set the listed vertices' bits in `state.target`, with one atomic for neighbours in a word."""
    vertices, bits = worker.vertices, state.target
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


@routine
def mark_list(state: State, bits: Pointer, items: Pointer, count: int) -> None:
    state.target = bits
    over_list(state, items, count)
    # Scattered atomics on a small bitmap make threads trade its cache lines back and forth.
    if count * state.worker_count < _WORTH_CONTENTION:
        sweep_alone(state, state.mark)
    else:
        sweep_evenly(state, state.mark)


@routine
def unmark(state: State, bits: Pointer, vertices: VertexSet) -> None:
    """Clear a bitmap that holds no more than this set."""
    if vertices.count * 8 > state.words:
        clear(bits, state.words)
        return
    items = vertices.items
    for i in range(vertices.count):
        bits[items[i] >> 6] = 0


@inline
def _population(state: State, words: int) -> int:
    bits, excluded, count = state.bits, state.excluded, 0
    for index in range(words):
        count += count_bits(bits[index] & ~excluded[index])
    return count


@routine
def list_bits(state: State, worker: Worker, begin: int, end: int) -> None:
    """Write the vertices of these words to their places in `state.listed`."""
    bits, excluded, listed = state.bits, state.excluded, state.listed
    position = _population(state, begin)
    for index in range(begin, end):
        word = bits[index] & ~excluded[index]
        while word:
            listed[position] = index * 64 + lowest_bit(word)
            position += 1
            word &= word - 1


@routine
def arrange_bits(state: State, bits: Pointer, excluded: Pointer) -> None:
    """Make the vertices of a bitmap the work list, in the chosen form."""
    over_bits(state, bits, excluded)
    if state.choice[FRONTIER] != BITMAP:
        over_range(state, state.words)
        sweep_evenly(state, state.list_bits, WORK_PER_WORD)
        over_list(state, state.listed, _population(state, state.words))


@inline
def arrange_set(state: State, vertices: VertexSet, bits: Pointer) -> bool:
    """Make a set the work list, in the chosen form. Says whether that marked it in `bits`."""
    if state.choice[FRONTIER] == QUEUE:
        over_list(state, vertices.items, vertices.count)
        return False
    mark_list(state, bits, vertices.items, vertices.count)
    arrange_bits(state, bits, state.nothing)
    return True


@inline
def open_result(state: State) -> None:
    """Have the next sweep's finds go to the call's output, each as often as it is found."""
    state.found.items, state.found.end = set_in(state, OUTPUT).items, 0
    state.duplicates = UNCHECKED


@routine
def close_result(state: State) -> None:
    result, edges, largest = set_in(state, OUTPUT), 0, 0
    for index in range(state.width):
        worker = worker_at(state, index)
        edges, largest = edges + worker.found_edges, max(largest, worker.found_degree_max)
        worker.found_edges = worker.found_degree_max = 0
    result.count, result.edges, result.degree_max = state.found.end, edges, largest
    result.passed_vertices = result.passed_edges = 0
