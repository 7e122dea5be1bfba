"""Every worker takes a run with an equal number of edges, found by a survey of the degrees.

The survey weighs the work list in blocks, and workers take whole blocks. A vertex counts as one
more edge, and is never split.
"""

from phasefit.graph.cpu.compiling import inline, routine
from phasefit.graph.cpu.machine import call, lowest_bit
from phasefit.graph.cpu.records import Rows, State, Worker
from phasefit.graph.cpu.rows import span
from phasefit.graph.cpu.sweeps import LIST, RANGE

MAX_BLOCKS = 4096


@inline
def _load(state: State, rows: Rows, begin: int, end: int) -> int:
    if state.form == RANGE:
        return span(rows, end - 1)[1] - span(rows, begin)[0] + end - begin
    load = 0
    for index in range(begin, end):
        word = 1 if state.form == LIST else state.bits[index] & ~state.excluded[index]
        while word:
            vertex = state.items[index] if state.form == LIST else index * 64 + lowest_bit(word)
            first, last = span(rows, vertex)
            load += last - first + 1
            word &= word - 1
    return load


@routine
def count_edges(state: State, worker: Worker) -> None:
    rows = state.incoming if state.backward else state.outgoing
    size, blocks = state.size, min(state.size, MAX_BLOCKS)
    for block in range(
        blocks * worker.index // state.width, blocks * (worker.index + 1) // state.width
    ):
        state.loads[block] = _load(
            state, rows, size * block // blocks, size * (block + 1) // blocks
        )


@routine
def share(state: State, worker: Worker) -> None:
    size, blocks, loads = state.size, min(state.size, MAX_BLOCKS), state.loads
    total = 1
    for block in range(blocks):
        total += loads[block]
    # A block belongs to the worker in whose share of the total its middle lies.
    begin = end = before = 0
    for block in range(blocks):
        middle = (before + loads[block] // 2) * state.width
        begin += middle < total * worker.index
        end += middle < total * (worker.index + 1)
        before += loads[block]
    if begin < end:
        call(state.visit, state, worker, size * begin // blocks, size * end // blocks)
