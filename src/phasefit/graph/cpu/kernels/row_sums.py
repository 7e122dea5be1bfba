"""The sums over consecutive rows, for a pull that adds something up along every edge.

A loop over one row ends after a few edges, at a point that the processor cannot predict, and each
wrong guess throws away the loads in flight. So the work is done in two flat loops. The first puts
each edge's term in a buffer, whatever its row. The second adds up each row's part of the buffer in
one masked vector, and so branches only on rows of more than eight edges:

    rows     | a b | c | | d e f |
    buffer     a b c d e f
    sums       a+b, c, 0, d+e+f

The buffer holds a fixed number of edges, so a row may be cut. Its sum is then carried over.
"""

from collections.abc import Callable

from phasefit.graph.cpu.kernels.function import Function, stored_as
from phasefit.graph.cpu.queues import BATCH
from phasefit.graph.operators.nodes import VERTEX, EdgeMap
from phasefit.translate import ir
from phasefit.translate.llvm.code import FLOATS, Value, constant, vector

ROWS = BATCH // 2  # So many sums fit in the worker's scratch space.

_LANES, _GROUP = 8, 4
_SENDERS_AHEAD, _NEIGHBORS_AHEAD = 64, 512  # In edges.
# A sender whose number is this far from its receiver's is unlikely to be in the cache.
_FAR, _SAMPLES = 1 << 14, 4


def applies_to(operator: EdgeMap) -> bool:
    """Whether the call takes every edge, and adds one term that does not depend on the receiver."""
    if not (operator.dense and operator.is_sum) or operator.output:
        return False
    others = [node for node in operator.function.statements() if node is not operator.sends[0]]
    reads = ir.reads(operator.sends[0].value).union(*map(ir.reads, others))
    return VERTEX.name not in reads


class RowSums:
    """Writes the two loops into `function`. `term(edge)` writes the code of one edge's term."""

    def __init__(
        self, function: Function, operator: EdgeMap, side: str, term: Callable[[Value], Value]
    ) -> None:
        self._function, self._code, self._side, self._term = function, function.code, side, term
        self._element = stored_as(operator.sends[0].value.dtype)
        self._add = "fadd" if self._element in FLOATS else "add"
        self._terms, self._sums = function.worker("values"), function.worker("receivers")
        self._sent = function.read_at_sender(operator.function)

    def compute(self, first_row: Value, end_row: Value) -> None:
        """Find the sums of at most ROWS rows."""
        function, code, side = self._function, self._code, self._side
        end = function.offset(side, end_row)
        next_row = function.counter(first_row)
        next_edge = function.counter(function.offset(side, first_row))
        carried, refill = code.variable(self._element, _LANES), code.name("refill")
        code.begin(refill)
        first, row = code.load(next_edge, "i64"), code.load(next_row, "i64")
        last = code.intrinsic("smin", code.op("add", first, BATCH), end)
        self._fill(first, last, row)
        code.store(last, next_edge)
        with code.count(row, end_row) as row:
            start, stop = function.span(side, row)
            start, kept = code.intrinsic("smax", start, first), code.intrinsic("smin", stop, last)
            self._add_terms(carried, code.op("sub", start, first), code.op("sub", kept, first))
            code.store(row, next_row)
            code.jump_unless(code.op("icmp eq", kept, stop), refill)
            total = code.load(carried, self._element, _LANES)
            while total.lanes > 1:
                total = code.op(self._add, *code.split(total, total.lanes // 2))
            function.put(self._sums, code.op("sub", row, first_row), total)
            code.store(code.spread(constant(0, self._element), _LANES), carried)

    def of_row(self, index: Value) -> Value:
        """The sum of a row, counted from the first one that `compute` was given."""
        return self._function.get(self._sums, index, self._element)

    def _fill(self, first: Value, last: Value, row: Value) -> None:
        """Put the terms of these edges in the buffer. `row` is the first one's receiver."""
        function, code = self._function, self._code
        grouped = code.op("add", first, code.op("and", code.op("sub", last, first), -_GROUP))

        def put(edge: Value) -> None:
            function.put(self._terms, code.op("sub", edge, first), self._term(edge))

        def in_groups(prefetching: bool) -> None:
            with code.count(first, grouped, _GROUP) as edge:
                later = code.op("add", edge, _NEIGHBORS_AHEAD)
                function.prefetch(function.rows(self._side, "neighbors"), later, "i32")
                for step in range(_GROUP):
                    if prefetching:
                        self._prefetch_sender(code.op("add", edge, _SENDERS_AHEAD + step))
                    put(code.op("add", edge, step))

        scattered = self._is_worth_prefetching(first, last, row)
        function.branch(scattered, lambda: in_groups(True), lambda: in_groups(False))
        with code.count(grouped, last) as edge:
            put(edge)

    def _is_worth_prefetching(self, first: Value, last: Value, row: Value) -> Value:
        """Whether a few sampled senders are far off, and the edges to look ahead at exist."""
        function, code = self._function, self._code
        far, ahead = function.counter(), code.op("add", last, _SENDERS_AHEAD)
        with code.when(code.op("icmp slt", ahead, function.state("edges"))):
            step = code.op("udiv", code.op("sub", last, first), _SAMPLES)
            for sample in range(_SAMPLES):
                edge = code.op("add", first, code.op("mul", step, sample))
                distance = code.op("sub", function.neighbor(self._side, edge), row)
                function.increase(
                    far, code.op("icmp ugt", code.op("add", distance, _FAR), 2 * _FAR)
                )
        return code.op("icmp sge", code.load(far, "i64"), _SAMPLES // 2)

    def _prefetch_sender(self, edge: Value) -> None:
        function = self._function
        sender = function.neighbor(self._side, edge)
        for array in self._sent:
            element = stored_as(function.program.dtype(array))
            function.prefetch(function.slot(array, "ptr"), sender, element, nearest=False)

    def _add_terms(self, total: Value, start: Value, stop: Value) -> None:
        """Add a part of the buffer to the vector at `total`. It may read past that part."""
        function, code, element = self._function, self._code, self._element
        position, again = function.counter(start), code.name("terms")
        code.begin(again)
        index = code.load(position, "i64")
        left = code.op("sub", stop, index)
        wanted = code.op(
            "icmp slt", vector(range(_LANES), "i32"), code.convert("trunc", left, "i32")
        )
        terms = code.load(code.at(self._terms, index, element), element, _LANES)
        terms = code.select(wanted, terms, 0)
        code.store(code.op(self._add, code.load(total, element, _LANES), terms), total)
        function.increase(position, constant(_LANES))
        code.jump_unless(code.op("icmp sle", left, _LANES), again)
