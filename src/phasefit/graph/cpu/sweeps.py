"""A sweep runs one kernel over a work list: a range of vertices, a queue or a bitmap.

A kernel takes (state, worker, begin, end). For a range those are vertices. Otherwise they are
positions in `worker.vertices`, into which a bitmap is decoded piece by piece.
"""

from phasefit.graph.cpu.choices import BALANCE, STATIC
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.interrupts import listen
from phasefit.graph.cpu.machine import call, lowest_bit, now_ns
from phasefit.graph.cpu.queues import BATCH, flush
from phasefit.graph.cpu.records import Pointer, State, Worker
from phasefit.graph.cpu.team import spread, worker_at

RANGE, LIST, BITS = range(3)
_LONG_SWEEP = 100_000  # Edges. A function with loops may take a second over as many.

# Light work is shared among threads from this many vertices, or from fewer if they shared the last
# iteration.
_WORTH_WAKING, _WORTH_SHARING = 50_000, 200


@inline
def over_range(state: State, size: int) -> None:
    state.form, state.size = RANGE, size


@inline
def over_list(state: State, items: Pointer, size: int) -> None:
    state.form, state.items, state.size = LIST, items, size


@inline
def over_bits(state: State, bits: Pointer, excluded: Pointer) -> None:
    """Balancers then deal in words of 64 vertices."""
    state.form, state.bits, state.excluded, state.size = BITS, bits, excluded, state.words


@routine
def visit(state: State, worker: Worker, begin: int, end: int) -> None:
    """Run the kernel on part of the work list. A long sweep may be interrupted between pieces."""
    if not state.is_long:
        _visit_piece(state, worker, begin, end)
        return
    piece = BATCH // 64 if state.form == BITS else BATCH
    while begin < end and not state.failure:
        _visit_piece(state, worker, begin, min(begin + piece, end))
        begin += piece
        if worker.index == 0:
            listen(state)


@routine
def _visit_piece(state: State, worker: Worker, begin: int, end: int) -> None:
    if state.form != BITS:
        worker.vertices = state.items
        call(state.kernel, state, worker, begin, end)
        return
    worker.vertices = decoded = worker.decoded
    bits, excluded, count = state.bits, state.excluded, 0
    for index in range(begin, end):
        word = bits[index] & ~excluded[index]
        while word:
            decoded[count] = index * 64 + lowest_bit(word)
            count += 1
            word &= word - 1
        if count > BATCH - 64 or (count and index == end - 1):
            call(state.kernel, state, worker, 0, count)
            count = 0


@routine
def _sweep(state: State, kernel: int, balancer: int, parallel: bool) -> None:
    state.kernel = kernel
    state.width = state.worker_count if parallel else 1
    if state.width == 1:
        call(state.visit, state, worker_at(state, 0), 0, state.size)
    else:
        state.cursor = 0
        if state.planners[balancer]:
            spread(state, state.planners[balancer])
        spread(state, state.balancers[balancer])
    # In the workers' order, so that a static balancer hands each thread the vertices that it found.
    for index in range(state.width):
        worker = worker_at(state, index)
        if worker.found.count:
            flush(state.found, worker.found)
        if worker.deferred.count:
            flush(state.waiting, worker.deferred)


@inline
def sweep_edges(state: State, kernel: int, backward: int) -> None:
    """The iteration's main work, as its choice says. `backward` tells which edges it reads."""
    if state.timed:
        state.filtered_at = now_ns()
    state.backward = backward
    state.is_long = state.active_edges > _LONG_SWEEP
    _sweep(state, kernel, state.choice[BALANCE], state.parallel != 0)
    state.is_long = 0


@inline
def sweep_evenly(state: State, kernel: int) -> None:
    """Work that costs each vertex about the same."""
    least = _WORTH_SHARING if state.helpers_awake and state.parallel else _WORTH_WAKING
    _sweep(state, kernel, STATIC, state.size >= least)


@inline
def sweep_alone(state: State, kernel: int) -> None:
    _sweep(state, kernel, STATIC, False)
