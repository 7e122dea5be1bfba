"""The kernel of a pull: each receiver goes through its own edges.

One thread has all of a receiver's edges, so its values stay in registers and need no atomics. A
sum is taken in groups of four edges, without a branch, so that the additions overlap. A sum over
every edge of the graph is left to `row_sums`.
"""

from phasefit.graph.cpu.kernels import row_sums, vertices
from phasefit.graph.cpu.kernels.function import (
    BEGIN,
    END,
    FALSE,
    TRUE,
    Function,
    Shape,
    stored_as,
)
from phasefit.graph.cpu.kernels.results import Finds, Totals
from phasefit.graph.operators.nodes import SENDER, VERTEX, EdgeMap
from phasefit.graph.operators.translation import Translation
from phasefit.translate import ir
from phasefit.translate.llvm.code import Value, constant

_GROUP = 4
_ROWS_AHEAD = 12


def functions(program: Translation, shape: Shape, operator: EdgeMap) -> list[Function]:
    found: list[Function] = [_Pull(program, shape, operator)]
    if _is_prefiltered(operator):
        found.append(vertices.prefilter(program, shape, operator))
    return found


def _is_prefiltered(operator: EdgeMap) -> bool:
    """Whether the work list holds only vertices that pass the guard."""
    return operator.guard is not None and operator.to is None and not operator.dense


class _Pull(Function):
    def __init__(self, program: Translation, shape: Shape, operator: EdgeMap) -> None:
        super().__init__(program, shape, "pull")
        self._operator, self._side = operator, "out" if operator.reverse else "in"
        self.exclusive = True
        self._gathered = {s.array: stored_as(s.value.dtype) for s in operator.sends if s.gathered}
        self.registers = {array: self.code.variable(e) for array, e in self._gathered.items()}
        self._totals = Totals(self, operator.then) if operator.then else None
        if operator.output:
            finds = Finds(self, operator)
            with self.batches(BEGIN, END) as batch:
                finds.open()
                with self.code.count(*batch) as position:
                    finds.add(self._receive(position, finds), self.code.load(self.touched, "i1"))
                finds.close()
        elif row_sums.applies_to(operator):
            sums = row_sums.RowSums(self, operator, self._side, self._term)
            with self.batches(BEGIN, END, row_sums.ROWS) as (first, end):
                sums.compute(first, end)
                with self.code.count(first, end) as vertex:
                    self._receive(vertex, total=sums.of_row(self.code.op("sub", vertex, first)))
        else:
            with self.code.count(BEGIN, END) as position:
                self._receive(position)
        if self._totals:
            self._totals.close()

    def _receive(
        self, position: Value, finds: Finds | None = None, total: Value | None = None
    ) -> Value:
        """Do all that the call does to the vertex at a position of the work list, and return it.

        `total` is the sum over its edges, if that is known already.
        """
        code, operator = self.code, self._operator
        self.bound[VERTEX.name] = vertex = self._vertex(position)
        for array, element in self._gathered.items():
            known = operator.transient.get(array)
            old = (
                self.expression(known)
                if known
                else self.get(self.slot(array, "ptr"), vertex, element)
            )
            code.store(code.convert("zext", old, element), self.registers[array])
        if finds:
            finds.note_priority()
        code.store(FALSE, self.touched)
        with code.when(self._may_receive(vertex)):
            if total:
                self._add([total])
            elif operator.is_sum:
                self._sum_row(vertex)
            else:
                self._walk_row(vertex)
        if operator.then and self._totals:
            self._totals.add(self.evaluate(operator.then.function))
        with code.when(
            code.load(self.touched, "i1") if operator.settles and not operator.then else TRUE
        ):
            for array, element in self._gathered.items():
                if array not in operator.transient:
                    self.put(
                        self.slot(array, "ptr"), vertex, code.load(self.registers[array], element)
                    )
        return vertex

    def _vertex(self, position: Value) -> Value:
        """The vertex at a position of the work list. A later one's edges are prefetched."""
        if self._operator.dense:
            return position
        code, listed = self.code, self.worker("vertices")
        ahead = code.op("add", position, _ROWS_AHEAD)
        with code.when(code.op("icmp slt", ahead, END)):
            first = self.offset(self._side, self.get_vertex(listed, ahead))
            self.prefetch(self.rows(self._side, "neighbors"), first, "i32")
        return self.get_vertex(listed, position)

    def _may_receive(self, vertex: Value) -> Value:
        code, operator, allowed = self.code, self._operator, TRUE
        if operator.guard and not _is_prefiltered(operator):
            (allowed,) = self.evaluate(operator.guard)
        if operator.visited is not None and operator.to is not None:
            allowed = code.op("and", allowed, code.invert(self.has("visited", vertex)))
        return allowed

    def _sends(self, sender: Value) -> Value:
        return TRUE if self._operator.everyone else self.has("members", sender)

    def _walk_row(self, vertex: Value) -> None:
        code, operator, done = self.code, self._operator, self.code.name("settled")
        with code.count(*self.span(self._side, vertex)) as edge:
            self.bound[SENDER.name] = sender = self.neighbor(self._side, edge)
            with code.when(self._sends(sender)):
                self.bind_edge(operator.function, self._side, edge)
                self.block(operator.function.body)
                if operator.settles:
                    code.jump_unless(code.invert(code.load(self.touched, "i1")), done)
        code.begin(done)

    def _sum_row(self, vertex: Value) -> None:
        code, (first, last) = self.code, self.span(self._side, vertex)
        # The last group first, since it is the only one of a short row.
        with code.when(code.op("icmp ne", first, last)):
            final = code.op("sub", last, 1)
            rest = code.op("add", first, code.op("and", code.op("sub", final, first), -_GROUP))
            terms = [self._term(final)]
            for step in range(_GROUP - 1):
                edge = code.op("add", rest, step)
                terms.append(
                    self._term(
                        code.intrinsic("smin", edge, final), code.op("icmp slt", edge, final)
                    )
                )
            self._add(terms)
            with code.count(first, rest, _GROUP) as edge:
                self._add([self._term(code.op("add", edge, step)) for step in range(_GROUP)])

    def _term(self, edge: Value, wanted: Value = TRUE) -> Value:
        """What an edge adds. One that does not count reads the receiver, which is in the cache."""
        code, function, sender = self.code, self._operator.function, self.neighbor(self._side, edge)
        counts = (
            self._sends(sender) if wanted == TRUE else code.op("and", wanted, self._sends(sender))
        )
        if counts != TRUE:
            sender = self.choose(counts, sender, self.bound[VERTEX.name])
        self.bound[SENDER.name] = sender
        self.bind_edge(function, self._side, edge)
        for node in function.body:
            if not isinstance(node, ir.If):
                self.statement(node)
                continue
            if not isinstance(node.condition, ir.Const):
                counts = code.op("and", counts, self.expression(node.condition))
            value = self.expression(self._operator.sends[0].value)
        code.store(code.op("or", code.load(self.touched, "i1"), counts), self.touched)
        if counts == TRUE:
            return value
        # A mask keeps the value in its register, where a select of floats would become a branch.
        bits = f"i{8 * self._operator.sends[0].value.dtype.itemsize}"
        masked = self.choose(counts, code.convert("bitcast", value, bits), constant(0, bits))
        return code.convert("bitcast", masked, value.element)

    def _add(self, terms: list[Value]) -> None:
        (send,) = self._operator.sends
        dtype, room = send.value.dtype, self.registers[send.array]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=True)
            terms = [self.combined("add", dtype, a, b) for a, b in pairs]
        self.code.store(
            self.combined("add", dtype, self.code.load(room, terms[0].element), terms[0]), room
        )
