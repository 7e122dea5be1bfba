"""The loop of a run: resume the program's driver, choose a schedule, and run the next call."""

from numba import float32, float64, int32

from phasefit.graph.backend import TRACE_RECORD
from phasefit.graph.cpu import selection, serial_trials, team
from phasefit.graph.cpu.choices import (
    DIRECTION,
    FUSION,
    PARALLEL,
    PATTERN_COUNT,
    PULL,
    SERIAL,
)
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import call, now_ns, shifted, typed
from phasefit.graph.cpu.records import OPERATOR, State
from phasefit.graph.cpu.sets import INPUT, RECEIVERS, current, set_in
from phasefit.graph.schedule.features import FEATURES

_FEATURE_COUNT, _PULL_FEATURE = len(FEATURES), FEATURES.index("pull")
_RECORD_BYTES, _OPERATOR_BYTES = TRACE_RECORD.itemsize, OPERATOR.size
_SECONDS, _FEATURES, _CHOICE, _NUMBER = (TRACE_RECORD.fields[n][1] for n in TRACE_RECORD.names)  # type: ignore[index, union-attr]

# Python gets its turn this often, to notice an interrupt. Work is counted in vertices and edges.
_TURN_NS = 250_000_000
_WORK_PER_CLOCK, _WORK_PER_CALL = 200_000, 200


@routine
def drive(state: State) -> None:
    """Go on until the run ends, the budget or the turn is spent, or a kernel is missing."""
    deadline, work = now_ns() + _TURN_NS, 0
    while not state.failure:
        if not state.call:
            call(state.driver, state)
            if not state.call:
                break
        state.operator = state.operators + (state.call - 1) * _OPERATOR_BYTES
        if work > _WORK_PER_CLOCK:
            if now_ns() > deadline:
                break
            work = 0
        if not current(state).iterates:
            call(current(state).run, state)
            work += state.size + _WORK_PER_CALL
        elif state.budget and _iterate(state):
            work += state.size + state.active_edges + _WORK_PER_CALL
        else:
            break
        state.call = 0


@inline
def _iterate(state: State) -> bool:
    """Run a call that walks edges, unless something that it needs is yet to be compiled."""
    _count_operands(state)
    state.choice = shifted(state.choices, (state.call - 1) * PATTERN_COUNT)
    state.timed = state.tracing
    chooses = selection.is_due(state)
    if chooses:
        call(state.select, state)
        state.timed |= state.timing
    state.parallel = state.choice[FUSION] == PARALLEL and state.worker_count > 1
    if chooses and not _has_kernel(state):
        selection.choose_again(state)
        state.lacks_kernel = 1
        return False
    work, started = state.active_vertices + state.active_edges + 1, 0
    if state.parallel and _may_try_serial(state, work):
        state.parallel, started = not state.goes_serial, now_ns()
    is_overruled = started != 0 and state.goes_serial != 0
    if state.timed:
        _timed_call(state, is_overruled)
    else:
        call(current(state).run, state)
    if started:
        serial_trials.record(state, now_ns() - started, work)
    state.last_active_vertices = state.active_vertices
    state.iteration += 1
    state.budget -= 1
    return True


@inline
def _may_try_serial(state: State, work: int) -> bool:
    """A pull's work, and that of a function with loops, does not show in the frontier's size."""
    operator = current(state)
    is_measured = operator.pulls and (state.choice[DIRECTION] != PULL or operator.restricted)
    is_small = work < serial_trials.SMALL_WORK and not operator.everyone
    return bool(state.adapts and is_measured and is_small and not state.script_length)


@inline
def _count_operands(state: State) -> None:
    operator, active = current(state), set_in(state, INPUT)
    state.active_vertices, state.active_edges = active.count, active.edges
    state.active_degree_max = active.degree_max
    vertices, edges = state.vertices, state.edges
    if operator.restricted:
        vertices, edges = set_in(state, RECEIVERS).count, set_in(state, RECEIVERS).edges
    elif not operator.everyone:
        vertices -= active.count + active.passed_vertices * operator.narrows
        edges -= active.edges + active.passed_edges * operator.narrows
    state.inactive_vertices, state.inactive_edges = max(vertices, 0), max(edges, 0)


@inline
def _has_kernel(state: State) -> bool:
    kernel = current(state).pull if state.choice[DIRECTION] == PULL else current(state).push
    return kernel != 0


@inline
def _timed_call(state: State, is_overruled: bool) -> None:
    record = state.trace + state.traced * _RECORD_BYTES
    if state.tracing:
        call(state.measure, state)
        state.features[_PULL_FEATURE] = state.choice[DIRECTION] == PULL
        for index in range(_FEATURE_COUNT):
            typed(record + _FEATURES, float32)[index] = state.features[index]
        for index in range(PATTERN_COUNT):
            typed(record + _CHOICE, int32)[index] = state.choice[index]
        if is_overruled:
            typed(record + _CHOICE, int32)[FUSION] = SERIAL
        typed(record + _NUMBER, int32)[0] = state.call - 1
        if state.parallel:  # Waking the helpers is a cost of the run, not of this iteration.
            team.wake_helpers(state)
    started = now_ns()
    call(current(state).run, state)
    ended = now_ns()
    state.filter_ns, state.expand_ns = state.filtered_at - started, ended - state.filtered_at
    state.filter_total_ns += state.filter_ns
    state.expand_total_ns += state.expand_ns
    state.timings += 1
    if state.tracing:
        typed(record + _SECONDS, float64)[0] = (ended - started) * 1e-9
        state.traced += 1
