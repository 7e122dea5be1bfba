"""The threads of a run. They start at its first parallel step and spin between steps.

A task is cut into lanes, one per thread. The first thread does any lane that its owner has not
claimed by then, so a thread that a busy machine has put aside holds nobody up. This makes a step
cost well under a microsecond, whatever numba's threading layer, and is safe after a fork.
"""

from numba import types

from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import (
    call,
    compare_and_swap,
    field,
    load_acquire,
    pause,
    store_release,
    typed,
)
from phasefit.graph.cpu.records import LANE, STATE, Lane, State

_LANE, _LANE_BYTES, _STATE = LANE.type, LANE.size, STATE.type
_DISMISSED = -1
_SPINS_BEFORE_YIELD, _SPINS_BEFORE_SLEEP, _SLEEP_US = 1000, 10_000, 50

_word = types.int64
_create_thread = types.ExternalFunction(
    "pthread_create", types.int32(types.CPointer(_word), _word, _word, _word)
)
_join_thread = types.ExternalFunction("pthread_join", types.int32(_word, _word))
_yield_core = types.ExternalFunction("sched_yield", types.int32())
_sleep = types.ExternalFunction("usleep", types.int32(types.int32))


@inline
def lane_at(state: State, index: int) -> Lane:
    return typed(state.lanes + index * _LANE_BYTES, _LANE)


@inline
def _wait(spins: int) -> int:
    if spins < _SPINS_BEFORE_YIELD:
        pause()
    elif spins < _SPINS_BEFORE_SLEEP:
        _yield_core()
    else:
        _sleep(_SLEEP_US)
    return spins + 1


@inline
def _work(state: State, lane: Lane, epoch: int) -> None:
    claimed = field(lane, "claimed")
    if load_acquire(claimed, 0) < epoch and compare_and_swap(claimed, 0, epoch - 1, epoch):
        call(state.task, state, lane)
        store_release(field(lane, "finished"), 0, epoch)


@routine
def serve(lane: Lane) -> None:
    """A helper thread's life."""
    state = typed(lane.state, _STATE)
    compare_and_swap(field(lane, "finished"), 0, -1, 0)
    seen = spins = 0
    while seen != _DISMISSED:
        epoch = load_acquire(field(state, "epoch"), 0)
        if epoch == seen:
            spins = _wait(spins)
        else:
            _work(state, lane, epoch)
            seen, spins = epoch, 0


@routine
def assemble(state: State) -> None:
    """Start the helpers, unless they run. Lanes whose thread cannot start fall to the first."""
    if state.helpers:
        return
    state.helpers, state.epoch = 1, 0
    for index in range(1, state.lane_count):
        lane = lane_at(state, index)
        lane.claimed, lane.finished = 0, -1
        argument = state.lanes + index * _LANE_BYTES
        if _create_thread(field(lane, "thread"), 0, state.serve, argument):
            lane.thread = lane.finished = 0


@inline
def await_lanes(state: State) -> None:
    """Wait until every helper has finished the current task, or has started if there was none."""
    for index in range(1, state.lane_count):
        spins = 0
        while load_acquire(field(lane_at(state, index), "finished"), 0) < state.epoch:
            spins = _wait(spins)


@routine
def spread(state: State, task: int) -> None:
    """Run a task on every lane."""
    assemble(state)
    epoch = state.epoch + 1
    state.task = task
    store_release(field(state, "epoch"), 0, epoch)
    call(task, state, lane_at(state, 0))
    for index in range(1, state.lane_count):
        _work(state, lane_at(state, index), epoch)
    await_lanes(state)


@inline
def dismiss(state: State) -> None:
    if state.helpers:
        store_release(field(state, "epoch"), 0, _DISMISSED)
        for index in range(1, state.lane_count):
            if lane_at(state, index).thread:
                _join_thread(lane_at(state, index).thread, 0)
        state.helpers = 0
