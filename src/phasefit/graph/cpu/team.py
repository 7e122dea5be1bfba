"""The helper threads, which spin between a run's steps and sleep between runs.

A task is cut into lanes, one per thread, and each helper's lane is offered at its seat. The first
thread takes back any offer that still stands when its own lane is done, so a helper that is asleep,
or that a busy machine has put aside, holds nobody up. A step then costs under a microsecond,
whatever numba's threading layer. Helpers touch nothing but their seats unless they take an offer.
"""

import ctypes
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types

from phasefit.graph.cpu.compiling import address, inline, routine
from phasefit.graph.cpu.machine import (
    call,
    compare_and_swap,
    exchange,
    field,
    load_acquire,
    pause,
    store_release,
    typed,
)
from phasefit.graph.cpu.records import LANE, LINE_BYTES, SEAT, STATE, Lane, Seat, State

_LANE, _LANE_BYTES, _SEAT, _STATE = LANE.type, LANE.size, SEAT.type, STATE.type
_FREE, _OFFERED, _TAKEN, _ASLEEP = range(4)
_SPINS_BEFORE_YIELD, _SPINS_BEFORE_SLEEP, _SPINS_FOR_ROLL_CALL = 1000, 30_000, 100_000

# Python's own portable threads and locks, none of which needs the interpreter's lock.
_acquire: Any = types.ExternalFunction(
    "PyThread_acquire_lock", types.int32(types.int64, types.int32)
)
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.int64))
_yield_core = types.ExternalFunction("sched_yield", types.int32())

_idle_teams: dict[int, list[int]] = defaultdict(list)
os.register_at_fork(after_in_child=_idle_teams.clear)


@contextmanager
def seats(lane_count: int) -> Iterator[int]:
    """The address of a team's seats, for the caller alone. Teams last as long as the process."""
    idle = _idle_teams[lane_count]
    try:
        team = idle.pop()
    except IndexError:
        team = _hire(lane_count)
    try:
        yield team
    finally:
        idle.append(team)


def _hire(lane_count: int) -> int:
    """Should a thread fail to start, its lane falls to the first thread like any untaken offer."""
    memory = _python("PyMem_RawCalloc", lane_count + 1, LINE_BYTES)
    team = memory + -memory % LINE_BYTES
    for place in range(team + LINE_BYTES, team + lane_count * LINE_BYTES, LINE_BYTES):
        seat = SEAT.struct.from_address(place)
        seat.bell = _python("PyThread_allocate_lock")
        _python("PyThread_acquire_lock", seat.bell, 1)
        _python("PyThread_start_new_thread", address(serve), place)
    return team


def _python(name: str, *arguments: int) -> Any:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * len(arguments))
    return prototype((name, ctypes.pythonapi))(*arguments)


@inline
def lane_at(state: State, index: int) -> Lane:
    return typed(state.lanes + index * _LANE_BYTES, _LANE)


@inline
def _seat_at(state: State, index: int) -> Seat:
    return typed(state.seats + index * LINE_BYTES, _SEAT)


@inline
def _take(seat: Seat) -> bool:
    status = field(seat, "status")
    if load_acquire(status, 0) != _OFFERED or not compare_and_swap(status, 0, _OFFERED, _TAKEN):
        return False
    if seat.task:
        lane = typed(seat.lane, _LANE)
        call(seat.task, typed(lane.state, _STATE), lane)
    store_release(status, 0, _FREE)
    return True


@routine
def serve(seat: Seat) -> None:
    """A helper's whole life."""
    spins = 0
    while seat.bell:
        pause()
        spins = 0 if _take(seat) else spins + 1
        if spins > _SPINS_BEFORE_SLEEP and compare_and_swap(
            field(seat, "status"), 0, _FREE, _ASLEEP
        ):
            _acquire(seat.bell, 1)
            spins = 0


@inline
def _offer(state: State, task: int) -> None:
    state.helpers_awake = 1
    for index in range(1, state.lane_count):
        seat = _seat_at(state, index)
        seat.task, seat.lane = task, state.lanes + index * _LANE_BYTES
        if exchange(field(seat, "status"), 0, _OFFERED) == _ASLEEP:
            _release(seat.bell)


@inline
def _settle(state: State) -> None:
    for index in range(1, state.lane_count):
        _take(_seat_at(state, index))
    for index in range(1, state.lane_count):
        spins = 0
        while load_acquire(field(_seat_at(state, index), "status"), 0) == _TAKEN:
            spins += 1
            pause()
            if spins > _SPINS_BEFORE_YIELD:
                _yield_core()


@routine
def spread(state: State, task: int) -> None:
    """Run a task on every lane."""
    _offer(state, task)
    call(task, state, lane_at(state, 0))
    _settle(state)


@routine
def roll_call(state: State) -> None:
    """Wake the helpers, and give them a moment to answer."""
    _offer(state, 0)
    index = 1
    for _ in range(_SPINS_FOR_ROLL_CALL):
        if index == state.lane_count:
            break
        pause()
        index += load_acquire(field(_seat_at(state, index), "status"), 0) != _OFFERED
    _settle(state)
