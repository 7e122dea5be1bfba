"""Kernels that several kinds of program share."""

from types import ModuleType
from typing import Any

from phasefit.graph.cpu.compiling import Compiled, inline, routine
from phasefit.graph.cpu.machine import frozen, typed
from phasefit.graph.cpu.queues import BATCH, accept
from phasefit.graph.cpu.records import Lane, State


def reader(value_type: Any) -> Compiled:
    @inline
    def value_of(state: State, vertex: int) -> Any:
        return typed(state.values, value_type)[vertex]

    return value_of


def starter(code: ModuleType) -> Compiled:
    """The kernel that gives a traversal's vertices their first values."""
    first_value, value_type = code.start, code.VALUE

    @routine
    def start(state: State, lane: Lane, begin: int, end: int) -> None:
        fixed = frozen(state)
        values = typed(fixed.values, value_type)
        for vertex in range(begin, end):
            index = fixed.order[vertex] if fixed.renumbered else vertex
            values[vertex] = first_value(index, vertex == fixed.source)

    return start


def enlister(code: ModuleType) -> Compiled:
    """The kernel that puts every active vertex of a range in the frontier."""
    active, value_type = code.active, code.VALUE

    @routine
    def enlist(state: State, lane: Lane, begin: int, end: int) -> None:
        values, found = typed(state.values, value_type), lane.found.items
        for batch in range(begin, end, BATCH):
            count = lane.found.count
            for vertex in range(batch, min(batch + BATCH, end)):
                found[count] = vertex
                count += active(values[vertex])
            accept(state, lane, count)

    return enlist


def collector(value_type: Any) -> Compiled:
    """The kernel that puts a renumbered layout's answer in the graph's order."""

    @routine
    def collect(state: State, lane: Lane, begin: int, end: int) -> None:
        answer, rank = typed(state.scores or state.values, value_type), state.rank
        result = typed(state.result, value_type)
        for index in range(begin, end):
            result[index] = answer[rank[index]]

    return collect


def accumulator(value_type: Any, update: Compiled) -> Compiled:
    """A delivery that combines its messages into `state.spare`, and queues nobody."""

    @routine
    def deliver(state: State, lane: Lane, staged: int) -> None:
        totals, messages = typed(state.spare, value_type), typed(lane.messages, value_type)
        targets, shared = lane.targets, state.width > 1
        for i in range(staged):
            update(totals, targets[i], messages[i], shared)

    return deliver


@inline
def always(state: State, target: int, message: Any) -> bool:
    return True


@inline
def unchanged(value: Any, weight: float) -> Any:
    return value
