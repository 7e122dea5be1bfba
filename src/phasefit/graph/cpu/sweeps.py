"""Sweeps: running one kernel over a work list, on one thread or on several.

A work list is a range of vertices, a list of them or a bitmap. One of the `over_` functions names
it, and one of the `sweep_` functions then runs the kernel. A kernel takes (state, worker, begin,
end). For a range those are vertices. Otherwise they are positions in `worker.vertices`, into which
a bitmap is decoded piece by piece.
"""

from phasefit.graph.cpu.choices import BALANCE, STATIC
from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.interrupts import listen
from phasefit.graph.cpu.machine import call, lowest_bit, now_ns
from phasefit.graph.cpu.queues import BATCH, drain, reserve
from phasefit.graph.cpu.records import Pointer, State, Worker
from phasefit.graph.cpu.team import spread, worker_at

RANGE, LIST, BITS = range(3)
_LONG_SWEEP = 100_000  # Edges. A function with loops may take a second over as many.

# Light work is shared among threads from this many vertices, or from fewer if they shared the last
# iteration.
_WORTH_WAKING, _WORTH_SHARING = 50_000, 200
# Each further thread costs the first one a few cache misses, so it must get at least this many
# vertices and edges.
_WORK_PER_THREAD = 1024
_WORTH_COPYING_TOGETHER = 4096  # Vertices.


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
def _sweep(state: State, kernel: int, balancer: int, width: int) -> None:
    state.kernel, state.width = kernel, width
    if width == 1:
        call(state.visit, state, worker_at(state, 0), 0, state.size)
    elif balancer == STATIC:
        spread(state, state.static)
    else:
        for index in range(width):
            worker_at(state, index).cursor = 0
        spread(state, state.dynamic)
    # In the workers' order, so that the next sweep hands each thread the vertices that it found.
    buffered = 0
    for index in range(width):
        buffered += reserve(state, worker_at(state, index))
    if width > 1 and buffered >= _WORTH_COPYING_TOGETHER:
        spread(state, state.drain)
    elif buffered:
        for index in range(width):
            drain(state, worker_at(state, index))


@inline
def _threads_for(state: State, work: int) -> int:
    """How many threads share so much work, given that more than one should."""
    return min(max(work // _WORK_PER_THREAD, 2), state.worker_count)


@inline
def sweep_edges(state: State, kernel: int, backward: int, work: int) -> None:
    """Do the iteration's main work, as its schedule says.

    `backward` tells whether the kernel reads incoming edges. `work` is in vertices and edges.
    """
    if state.timed:
        state.filtered_at = now_ns()
    state.backward = backward
    state.is_long = state.active_edges > _LONG_SWEEP
    _sweep(state, kernel, state.choice[BALANCE], _threads_for(state, work) if state.parallel else 1)
    state.is_long = 0


@inline
def sweep_evenly(state: State, kernel: int, work_per_item: int = 1) -> None:
    """Do work that costs each item of the work list about the same."""
    work = state.size * work_per_item
    least = _WORTH_SHARING if state.helpers_awake and state.parallel else _WORTH_WAKING
    _sweep(state, kernel, STATIC, _threads_for(state, work) if work >= least else 1)


@inline
def sweep_alone(state: State, kernel: int) -> None:
    _sweep(state, kernel, STATIC, 1)


@routine
def copy(state: State, worker: Worker, begin: int, end: int) -> None:
    """The kernel of `copy_list`."""
    _copy(state.copied_to, worker.vertices, begin, end)


@inline
def _copy(target: Pointer, source: Pointer, begin: int, end: int) -> None:
    for i in range(begin, end):
        target[i] = source[i]


@inline
def copy_list(state: State, target: Pointer, source: Pointer, count: int) -> None:
    """Copy a list of vertices. A long one is shared among the threads."""
    if count < _WORTH_COPYING_TOGETHER:
        _copy(target, source, 0, count)
    else:
        state.copied_to = target
        over_list(state, source, count)
        sweep_evenly(state, state.copy)
