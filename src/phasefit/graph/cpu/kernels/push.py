"""The kernel that goes through the senders' edges.

On rows of up to a few dozen edges the time goes to mispredicted branches: whether a row has ended,
whether an edge matters. So where the function is straight-line code, such rows are copied to a
staging buffer in groups of four, surplus and all. Loops without a branch then compact that buffer
and deliver it.
"""

from phasefit.graph.cpu.kernels import vertices
from phasefit.graph.cpu.kernels.function import (
    BEGIN,
    END,
    FALSE,
    STATE_AT,
    TRUE,
    WORKER_AT,
    Function,
    Shape,
    stored_as,
)
from phasefit.graph.cpu.kernels.results import Finds
from phasefit.graph.cpu.queues import BATCH
from phasefit.graph.operators.nodes import SENDER, VERTEX, WEIGHT, EdgeMap, Send
from phasefit.graph.operators.translation import Translation
from phasefit.translate import ir
from phasefit.translate.llvm.code import Value, constant, element_of

FLUSH = "flush"

_MESSAGE = "staged message"
_GROUP = 4
_HALF_BATCH = BATCH // 2
_SHORT_ROW = 64
_EDGES_PER_LINE = 16
_LOOK_AHEAD = 12


def functions(program: Translation, shape: Shape, operator: EdgeMap) -> list[Function]:
    push = _Push(program, shape, "push", operator)
    found: list[Function] = [push]
    if _is_worth_staging(operator):
        push.stage()
        found.append(_Push(program, shape, FLUSH, operator).flush())
    else:
        push.directly()
    if operator.then:
        found.append(vertices.each(program, shape, "each", operator.then))
    return found


def _is_worth_staging(operator: EdgeMap) -> bool:
    """Whether some edges may turn out not to matter."""
    if operator.test is None:
        return False
    conditions = [node.condition for node in operator.function.body if isinstance(node, ir.If)]
    always = all(isinstance(condition, ir.Const) for condition in conditions)
    return not (always and operator.dense) or any(send.by_change for send in operator.sends)


def _sole_message(operator: EdgeMap) -> ir.Expr | None:
    """The one value that the function takes from the sender and the edge, if there is just one."""
    match operator.function.body:
        case (ir.If(_, ir.Const(), (Send(value=value),)),) if operator.test:
            reads = ir.reads(value)
            return value if SENDER.name in reads and VERTEX.name not in reads else None
    return None


class _Push(Function):
    def __init__(self, program: Translation, shape: Shape, name: str, operator: EdgeMap) -> None:
        super().__init__(program, shape, name)
        self._operator, self._side = operator, "in" if operator.reverse else "out"
        reads = operator.function.reads()
        self._weighs = WEIGHT.name in reads and shape.weight is not None
        self._message = _sole_message(operator)
        # The arrays of the stage, with the type of their elements.
        self._columns = {"receivers": "i32"}
        if self._message:
            self._columns["values"] = element_of(self._message.dtype)
        if SENDER.name in reads and not self._message:
            self._columns["senders"] = "i32"
        if self._weighs and shape.weight is not None and not self._message:
            self._columns["values"] = element_of(shape.weight)

    def expression(self, node: ir.Expr) -> Value:
        staged = self.bound.get(_MESSAGE) if node == self._message else None
        return staged or super().expression(node)

    def directly(self) -> None:
        """Call the function for each edge in turn."""
        code, operator = self.code, self._operator
        finds = Finds(self, operator) if operator.output else None
        if finds:
            finds.open()
            room = self.counter(BATCH)
        with code.count(BEGIN, END) as position, code.count(*self._row(position)) as edge:
            self.bound[VERTEX.name] = receiver = self.neighbor(self._side, edge)
            self.bind_edge(operator.function, self._side, edge)
            with code.when(self._may_receive(receiver)):
                self._call_function(finds)
                if finds:
                    with code.when(code.load(self.touched, "i1")):
                        self._add_one(finds, receiver, room)
        if finds:
            finds.close()

    def stage(self) -> None:
        code, staged = self.code, self.counter()
        with code.count(BEGIN, END) as position:
            first, last = self._row(position)
            long = code.op("icmp sgt", code.op("sub", last, first), _SHORT_ROW)
            at_end = code.op("icmp sgt", code.op("add", first, _SHORT_ROW), self.state("edges"))
            self.branch(
                code.op("or", long, at_end),
                lambda: self._stage_what_matters(first, last, staged),
                lambda: self._stage_groups(first, last, staged),
            )
            self._flush_if_half_full(staged)
        self._call_flush(staged)

    def flush(self) -> "_Push":
        """Drop those of the first `end` staged edges that have no effect, and deliver the rest."""
        code, operator, kept = self.code, self._operator, self.counter()
        with code.count(0, END) as position:
            row = self._bind_staged(position)
            for column, value in row.items():
                self.put(self.worker(column), code.load(kept, "i64"), value)
            self.increase(kept, self._matters())
        self._fetch_for_delivery(code.load(kept, "i64"))
        finds = Finds(self, operator) if operator.output else None
        if finds:
            finds.open()
        self.branchless = True
        with code.count(0, code.load(kept, "i64")) as position:
            self._bind_staged(position)
            self._call_function(finds)
            if finds:
                finds.add(self.bound[VERTEX.name], code.load(self.touched, "i1"))
        if finds:
            finds.close()
        return self

    def _call_function(self, finds: Finds | None) -> None:
        if finds:
            finds.note_priority()
        self.code.store(FALSE, self.touched)
        self.block(self._operator.function.body)

    def _fetch_for_delivery(self, count: Value) -> None:
        """An atomic waits for all loads before it, so cache misses between two do not overlap."""
        operator = self._operator
        untested = {
            send.array for send in operator.sends if not (send.by_change or operator.settles)
        }
        if not untested:
            return
        with self.code.count(0, count) as position:
            receiver = self.get_vertex(self.worker("receivers"), position)
            for array in sorted(untested):
                element = stored_as(self.program.dtype(array))
                self.prefetch(self.slot(array, "ptr"), receiver, element, to_write=True)

    def _row(self, position: Value) -> tuple[Value, Value]:
        """Bind the sender at a position of the work list, and fetch a later one's edges."""
        code, side, sender = self.code, self._side, position
        if not self._operator.everyone:
            sender = self.get_vertex(self.worker("vertices"), position)
            self._prefetch_sender(code.op("add", position, 2 * _LOOK_AHEAD))
            ahead = code.op("add", position, _LOOK_AHEAD)
            with code.when(code.op("icmp slt", ahead, END)):
                first, last = self.span(side, self.get_vertex(self.worker("vertices"), ahead))
                second = code.intrinsic("smin", code.op("add", first, _EDGES_PER_LINE), last)
                for edge in (first, second):
                    self.prefetch(self.rows(side, "neighbors"), edge, "i32")
                    if self._weighs and self.shape.weight is not None:
                        self.prefetch(
                            self.rows(side, "weights"), edge, element_of(self.shape.weight)
                        )
        self.bound[SENDER.name] = sender
        return self.span(side, sender)

    def _prefetch_sender(self, position: Value) -> None:
        """Fetch the offset and the values of the sender at a position of the work list."""
        code = self.code
        position = code.intrinsic("smin", position, code.op("sub", END, 1))
        sender = self.get_vertex(self.worker("vertices"), position)
        self.prefetch(self.rows(self._side, "offsets"), sender, "i64" if self.shape.wide else "i32")
        for array in self.read_at_sender(self._operator.function):
            self.prefetch(self.slot(array, "ptr"), sender, stored_as(self.program.dtype(array)))

    def _may_receive(self, receiver: Value) -> Value:
        allowed = TRUE if self._operator.to is None else self.has("allowed", receiver)
        if self._operator.visited is None:
            return allowed
        return self.code.op("and", allowed, self.code.invert(self.has("visited", receiver)))

    def _matters(self) -> Value:
        assert self._operator.test
        (has_effect,) = self.evaluate(self._operator.test)
        return self.code.op("and", self._may_receive(self.bound[VERTEX.name]), has_effect)

    def _add_one(self, finds: Finds, receiver: Value, room: Value) -> None:
        code = self.code
        finds.add(receiver, TRUE)
        self.increase(room, constant(-1))
        with code.when(code.op("icmp eq", code.load(room, "i64"), 0)):
            finds.close()
            finds.open()
            code.store(constant(BATCH), room)

    def _stage_groups(self, first: Value, last: Value, staged: Value) -> None:
        code, room, again = self.code, self.counter(first), self.code.name("group")
        code.begin(again)
        edge, count = code.load(room, "i64"), code.load(staged, "i64")
        for column, element in self._columns.items():
            if column == "senders":
                group = code.spread(code.convert("trunc", self.bound[SENDER.name], "i32"), _GROUP)
            elif column == "values" and self._message:
                group = Value("poison", element, _GROUP)
                for step in range(_GROUP):
                    self.bind_edge(self._operator.function, self._side, code.op("add", edge, step))
                    message = self.expression(self._message)
                    group = code.emit(
                        f"insertelement {group}, {message}, i32 {step}", element, _GROUP
                    )
            else:
                rows = self.rows(self._side, "weights" if column == "values" else "neighbors")
                group = code.load(code.at(rows, edge, element), element, _GROUP)
            self.put(self.worker(column), count, group)
        self.increase(staged, code.intrinsic("smin", code.op("sub", last, edge), _GROUP))
        self.increase(room, constant(_GROUP))
        code.jump_unless(code.op("icmp sge", code.load(room, "i64"), last), again)

    def _stage_what_matters(self, first: Value, last: Value, staged: Value) -> None:
        """In a long row most edges do not matter, so a branch on that is predicted well."""
        code, side = self.code, self._side
        with self.batches(first, last, _HALF_BATCH) as batch:
            self._flush_if_half_full(staged)
            with code.count(*batch) as edge:
                self.bound[VERTEX.name] = receiver = self.neighbor(side, edge)
                self.bind_edge(self._operator.function, side, edge)
                with code.when(self._matters()):
                    count = code.load(staged, "i64")
                    for column, element in self._columns.items():
                        if column == "values" and self._message:
                            self.put(self.worker(column), count, self.expression(self._message))
                        elif column == "values":
                            weight = self.get(self.rows(side, "weights"), edge, element)
                            self.put(self.worker(column), count, weight)
                        else:
                            end = receiver if column == "receivers" else self.bound[SENDER.name]
                            self.put_vertex(self.worker(column), count, end)
                    self.increase(staged, TRUE)

    def _flush_if_half_full(self, staged: Value) -> None:
        with self.code.when(self.code.op("icmp sge", self.code.load(staged, "i64"), _HALF_BATCH)):
            self._call_flush(staged)

    def _call_flush(self, staged: Value) -> None:
        code = self.code
        code.call(FLUSH, [STATE_AT, WORKER_AT, constant(0), code.load(staged, "i64")], "void")
        code.store(constant(0), staged)

    def _bind_staged(self, position: Value) -> dict[str, Value]:
        row = {name: self.get(self.worker(name), position, e) for name, e in self._columns.items()}
        for column, parameter in (("receivers", VERTEX), ("senders", SENDER)):
            if column in row:
                self.bound[parameter.name] = self.code.convert("zext", row[column], "i64")
        if self._message:
            self.bound[_MESSAGE] = row["values"]
            return row
        weight = row.get("values", constant(1, "double"))
        self.bound[WEIGHT.name] = self.code.convert("fpext", weight, "double")
        return row
