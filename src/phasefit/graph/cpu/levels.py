"""Stacks of levels, as `g.levels()` makes them. `empty`, `push` and `pop` are operators.

A stack's sets lie one after the other in one array. A bitmap of their vertices serves `visited=`,
and is brought up to date only when an edge map asks for it.
"""

from phasefit.graph.backend import LEVELS_OVERFLOW
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import shifted, typed
from phasefit.graph.cpu.records import LEVEL_FIELDS, STACK, Pointer, Stack, State
from phasefit.graph.cpu.rows import clear
from phasefit.graph.cpu.sets import INPUT, OUTPUT, current, mark_list, set_in
from phasefit.graph.cpu.sweeps import copy_list

_STACK = STACK.type
_STALE = -1  # As `marked`: the bitmap holds vertices that have been taken off.


@inline
def _stack(state: State) -> Stack:
    return typed(current(state).stack, _STACK)


@routine
def empty(state: State) -> None:
    stack = _stack(state)
    stack.depth, stack.tail, stack.marked = 0, 0, _STALE


@routine
def push(state: State) -> None:
    stack, level = _stack(state), set_in(state, INPUT)
    if stack.tail + level.count > state.vertices:
        state.failure = LEVELS_OVERFLOW
    elif level.count:
        copy_list(state, shifted(stack.items, stack.tail), level.items, level.count)
        sizes = shifted(stack.levels, stack.depth * LEVEL_FIELDS)
        sizes[0], sizes[1], sizes[2] = level.count, level.edges, level.degree_max
        stack.tail += level.count
        stack.depth += 1


@routine
def pop(state: State) -> None:
    stack, level = _stack(state), set_in(state, OUTPUT)
    level.count = level.edges = level.degree_max = level.passed_vertices = level.passed_edges = 0
    if stack.depth:
        stack.depth -= 1
        sizes = shifted(stack.levels, stack.depth * LEVEL_FIELDS)
        level.count, level.edges, level.degree_max = sizes[0], sizes[1], sizes[2]
        stack.tail -= level.count
        copy_list(state, level.items, shifted(stack.items, stack.tail), level.count)
        if stack.marked > stack.tail:
            stack.marked = _STALE


@inline
def visited_bits(state: State) -> Pointer:
    """The stack's bitmap, brought up to date."""
    stack = _stack(state)
    if stack.marked == _STALE:
        clear(stack.bits, state.words)
        stack.marked = 0
    mark_list(state, stack.bits, shifted(stack.items, stack.marked), stack.tail - stack.marked)
    stack.marked = stack.tail
    return stack.bits
