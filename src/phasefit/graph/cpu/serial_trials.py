"""Checks by the clock that sharing small frontiers among threads really pays.

Threads that work on neighbouring vertices pass cache lines to each other. What that costs depends
on where the system has put them, which no trained tree can know: across two dies, one thread can
be twice as fast as two. So where the trees choose `parallel` for a small frontier, the other way
gets a short trial now and then, and takes over if it does more work in its time.
"""

from phasefit.graph.cpu.compiling import inline
from phasefit.graph.cpu.records import State

SMALL_WORK = 100_000  # Vertices and edges.

_EPOCH_NS = 250_000
_SERIAL_MARGIN = 0.8  # One thread must win clearly, since the trees chose otherwise.
# The next trial waits this long, and until the time lost in the last is a small part of the run.
_LEAST_WAIT_NS, _WAIT_PER_LOSS = 1_500_000, 30


@inline
def record(state: State, nanoseconds: int, work: int) -> None:
    """Count one iteration, and at an epoch's end decide `goes_serial` for the next."""
    state.epoch_ns += nanoseconds
    state.epoch_work += work
    if state.epoch_ns < _EPOCH_NS:
        return
    expected_ns = state.ns_per_work * state.epoch_work
    if state.on_trial:
        state.on_trial = 0
        state.wait_ns = max(_LEAST_WAIT_NS, int(_WAIT_PER_LOSS * (state.epoch_ns - expected_ns)))
        if state.epoch_ns > expected_ns * (_SERIAL_MARGIN if state.goes_serial else 1.0):
            state.goes_serial ^= 1
    else:
        # The first epoch, in which the helpers wake, is no measure.
        state.wait_ns -= state.epoch_ns
        if state.wait_ns <= 0 and state.ns_per_work:
            state.on_trial, state.goes_serial = 1, state.goes_serial ^ 1
        state.ns_per_work = state.epoch_ns / state.epoch_work
    state.epoch_ns = state.epoch_work = 0
