"""The iteration loop, compiled once for every program and schedule."""

from numba import float32, float64, int32

from phasefit.graph.backend import TRACE_RECORD
from phasefit.graph.cpu import selection, team
from phasefit.graph.cpu.choices import (
    BALANCE,
    DIRECTION,
    DUPLICATES,
    FUSION,
    PARALLEL,
    PATTERN_COUNT,
    PULL,
)
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import call, now_ns, typed
from phasefit.graph.cpu.records import State
from phasefit.graph.cpu.sweeps import sweep_vertices
from phasefit.graph.schedule.features import FEATURES

_FEATURE_COUNT, _PULL_FEATURE = len(FEATURES), FEATURES.index("pull")
_RECORD_BYTES = TRACE_RECORD.itemsize
_SECONDS, _FEATURES, _CHOICE = (TRACE_RECORD.fields[name][1] for name in TRACE_RECORD.names)  # type: ignore[index, union-attr]

# Python gets its turn this often, to notice an interrupt.
_TURN_NS = 250_000_000
_SELECTIONS_PER_CLOCK = 16


@routine
def drive(state: State) -> None:
    """Iterate until the run ends, the budget or the turn is spent, or a routine is missing."""
    deadline, selections = now_ns() + _TURN_NS, 0
    if not state.begun:
        state.begun = state.parallel = 1
        call(state.begin, state)
        selection.choose_again(state)
    while state.budget and not state.finished:
        state.timed = state.tracing
        if selection.is_due(state):
            selections += 1
            if selections % _SELECTIONS_PER_CLOCK == 0 and now_ns() > deadline:
                break
            call(state.select, state)
            state.parallel = state.choice[FUSION] == PARALLEL and state.lane_count > 1
            state.duplicates = state.choice[DUPLICATES]
            state.timed |= state.timing
            if not _has_routines(state):
                selection.choose_again(state)
                break
        if state.timed:
            _timed_step(state)
        else:
            state.last_active_vertices = state.active_vertices
            call(state.step, state)
        state.iteration += 1
        state.budget -= 1
    if state.finished and state.collect:
        state.parallel = 1
        sweep_vertices(state, state.collect)


@inline
def _has_routines(state: State) -> bool:
    kernel = state.pull if state.choice[DIRECTION] == PULL else state.push
    balanced = state.balancers[state.choice[BALANCE]] != 0 or not state.parallel
    return balanced and (kernel != 0 or state.link != 0)


@inline
def _timed_step(state: State) -> None:
    record = state.trace + state.traced * _RECORD_BYTES
    if state.tracing:
        call(state.measure, state)
        state.features[_PULL_FEATURE] = state.choice[DIRECTION] == PULL
        for index in range(_FEATURE_COUNT):
            typed(record + _FEATURES, float32)[index] = state.features[index]
        for index in range(PATTERN_COUNT):
            typed(record + _CHOICE, int32)[index] = state.choice[index]
        if state.parallel:  # Waking the helpers is a cost of the run, not of this iteration.
            team.roll_call(state)
    state.last_active_vertices = state.active_vertices
    started = now_ns()
    call(state.step, state)
    ended = now_ns()
    state.filter_ns, state.expand_ns = state.filtered_at - started, ended - state.filtered_at
    state.filter_total_ns += state.filter_ns
    state.expand_total_ns += state.expand_ns
    state.timings += 1
    if state.tracing:
        typed(record + _SECONDS, float64)[0] = (ended - started) * 1e-9
        state.traced += 1
