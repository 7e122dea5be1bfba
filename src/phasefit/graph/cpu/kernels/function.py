"""One generated function: where it finds the program's values, and how it updates them.

Each is written as a short wrapper that loads what the body uses from the state, and the body, which
gets the arrays as parameters that alias nothing. Values then stay in registers across stores.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from phasefit.graph.cpu.kernels.tables import Table
from phasefit.graph.cpu.queues import BATCH
from phasefit.graph.cpu.records import STATE, WORKER
from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import SET, UNITE, VERTEX, Routine, Send
from phasefit.graph.operators.translation import Translation
from phasefit.translate import ir
from phasefit.translate.llvm.code import BYTES, FLOATS, Code, Value, constant, element_of
from phasefit.translate.llvm.scalar import ScalarRenderer

STATE_AT, WORKER_AT = Value("%state", "ptr"), Value("%worker", "ptr")
BEGIN, END = Value("%begin", "i64"), Value("%end", "i64")
TRUE, FALSE = constant(1, "i1"), constant(0, "i1")

_SIDES = {"out": "outgoing", "in": "incoming"}


class Shape(NamedTuple):
    """How a graph is stored."""

    wide: bool  # Offsets are int64.
    weight: np.dtype | None


def stored_as(dtype: np.dtype) -> str:
    return "i8" if dtype.kind == "b" else element_of(dtype)


class Function(ScalarRenderer):
    """A kernel, which takes (state, worker, begin, end)."""

    signature: tuple[Value, ...] = (STATE_AT, WORKER_AT, BEGIN, END)

    def __init__(self, program: Translation, shape: Shape, name: str) -> None:
        super().__init__()
        self.program, self.shape, self.name = program, shape, name
        self.bound: dict[str, Value] = {}  # The parameters of the operator's function.
        self.registers: dict[str, Value] = {}  # Arrays whose element at VERTEX is held here.
        self.exclusive = False  # No other thread writes to the receiver.
        self.branchless = False  # A conditional Send is done without a branch.
        self.touched = self.code.variable("i1")  # Whether a Send has counted.
        self._wrapper = Code()
        self._inputs: dict[object, tuple[Value, Value, bool]] = {}
        self._locals: dict[str, Value] = {}
        self._tables: dict[str, Table] = {}

    def text(self) -> str:
        own = ", ".join(map(str, self.signature))
        inputs = self._inputs.values()
        parameters = [f"ptr noalias {p.text}" if alone else str(p) for p, _, alone in inputs]
        arguments = ", ".join([own, *(str(loaded) for _, loaded, _ in inputs)])
        declared = ", ".join([own, *parameters])
        return "\n".join([
            f"define internal void @{self.name}.body({declared}) alwaysinline {{",
            *self.code.body(),
            "  ret void\n}",
            f"define void @{self.name}({own}) noinline nounwind {{",
            *self._wrapper.body(),
            f"  call void @{self.name}.body({arguments})",
            "  ret void\n}",
        ])  # fmt: skip

    # What the function finds in the state when it begins.

    def state(self, path: str, element: str = "i64", alone: bool = False) -> Value:
        """A field. With `alone` it is an array that this function reaches in no other way."""
        return self._input(path, lambda c: c.at(STATE_AT, STATE.offset(path)), element, alone)

    def worker(self, path: str, element: str = "ptr") -> Value:
        return self._input((path,), lambda c: c.at(WORKER_AT, WORKER.offset(path)), element, False)

    def slot(self, name: str, element: str) -> Value:
        """A variable of the driver's, or an array's address."""

        def place(code: Code) -> Value:
            frame = code.load(code.at(STATE_AT, STATE.offset("frame")), "ptr")
            return code.at(frame, self.program.slots[name], "i64")

        return self._input(self.program.slots[name], place, element, element == "ptr")

    def _input(
        self, key: object, place: Callable[[Code], Value], element: str, alone: bool
    ) -> Value:
        if key not in self._inputs:
            parameter = Value(f"%input{len(self._inputs)}", element)
            self._inputs[key] = parameter, self._wrapper.load(place(self._wrapper), element), alone
        return self._inputs[key][0]

    # Small pieces for the kernels' loops.

    def get(self, array: Value, index: Value | int, element: str) -> Value:
        return self.code.load(self.code.at(array, index, element), element)

    def put(self, array: Value, index: Value | int, value: Value) -> None:
        self.code.store(value, self.code.at(array, index, value.element))

    def get_vertex(self, array: Value, index: Value) -> Value:
        return self.code.convert("zext", self.get(array, index, "i32"), "i64")

    def put_vertex(self, array: Value, index: Value, vertex: Value) -> None:
        self.put(array, index, self.code.convert("trunc", vertex, "i32"))

    def counter(self, start: Value | int = 0) -> Value:
        room = self.code.variable("i64")
        self.code.store(start if isinstance(start, Value) else constant(start), room)
        return room

    def increase(self, counter: Value, step: Value) -> None:
        step = self.code.convert("zext", step, "i64")
        self.code.store(self.code.op("add", self.code.load(counter, "i64"), step), counter)

    def choose(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        """A select that stays one, since a branch on it would often be mispredicted."""
        if condition == TRUE:
            return if_true
        instruction = f"select {condition}, {if_true}, {if_false}, !unpredictable !0"
        return self.code.emit(instruction, if_true.element)

    def has(self, bitmap: str, vertex: Value) -> Value:
        code, bits = self.code, self.state(bitmap, "ptr", alone=True)
        word = self.get(bits, code.op("lshr", vertex, 6), "i64")
        return code.convert("trunc", code.op("lshr", word, code.op("and", vertex, 63)), "i1")

    def prefetch(
        self, array: Value, index: Value, element: str, to_write: bool = False, nearest: bool = True
    ) -> None:
        """Fetch an element into the nearest cache, or else into the second."""
        hints = [constant(number, "i32") for number in (to_write, 3 if nearest else 2, 1)]
        self.code.call("llvm.prefetch.p0", [self.code.at(array, index, element), *hints], "void")

    def read_at_sender(self, routine: Routine) -> list[str]:
        """The arrays of which an edge function reads the sender's element."""
        read = {load.array for _, load in routine.loads() if load.indices == (nodes.SENDER,)}
        return sorted(read & self.program.arrays.keys())

    def rows(self, side: str, part: str) -> Value:
        return self.state(f"{_SIDES[side]}.{part}", "ptr", alone=True)

    def offset(self, side: str, vertex: Value) -> Value:
        stored = self.get(self.rows(side, "offsets"), vertex, "i64" if self.shape.wide else "i32")
        return self.code.convert("zext", stored, "i64")

    def span(self, side: str, vertex: Value) -> tuple[Value, Value]:
        return self.offset(side, vertex), self.offset(side, self.code.op("add", vertex, 1))

    def neighbor(self, side: str, position: Value) -> Value:
        return self.get_vertex(self.rows(side, "neighbors"), position)

    def weight(self, weights: Callable[[], Value], position: Value) -> Value:
        if self.shape.weight is None:
            return constant(1, "double")
        stored = self.get(weights(), position, element_of(self.shape.weight))
        return self.code.convert("fpext", stored, "double")

    def bind_edge(self, routine: Routine, side: str, position: Value) -> None:
        """Give the function the weight and the number of the edge at this place in the rows."""
        reads = routine.reads()
        if nodes.WEIGHT.name in reads:
            self.bound[nodes.WEIGHT.name] = self.weight(
                lambda: self.rows(side, "weights"), position
            )
        if nodes.EDGE.name in reads:
            twin = (
                position if side == "out" else self.get(self.rows(side, "edges"), position, "i64")
            )
            self.bound[nodes.EDGE.name] = twin

    @contextmanager
    def batches(self, begin: Value, end: Value, size: int = BATCH) -> Iterator[tuple[Value, Value]]:
        with self.code.count(begin, end, size) as first:
            yield first, self.code.intrinsic("smin", self.code.op("add", first, size), end)

    def evaluate(self, routine: Routine) -> list[Value]:
        self.block(routine.body)
        return [self.expression(result) for result in routine.results]

    # The translator's statements.

    def read(self, variable: ir.Var) -> Value:
        if variable.name in self.bound:
            return self.bound[variable.name]
        if variable.name in self.program.slots:
            return self._from_memory(self.slot(variable.name, stored_as(variable.dtype)), variable)
        element = element_of(variable.dtype)
        return self.code.load(self._local(variable.name, element), element)

    def write(self, name: str, value: Value) -> None:
        self.code.store(value, self._local(name, value.element))

    def load(self, node: ir.Load) -> Value:
        side, _, part = node.array.partition("_")
        if node.array in self._tables:
            return self._tables[node.array].load(self.expression(node.indices[0]))
        if node.array not in nodes.SUPPLIED:
            if getattr(self.program.types[node.array], "scope", "") == "forest":
                return self._root(self.slot(node.array, "ptr"), self.expression(node.indices[0]))
            return self._from_memory(
                self.code.load(self._element(node), stored_as(node.dtype)), node
            )
        index = self.expression(node.indices[0])
        if node.array == nodes.ORDER:
            order = self.state("order", "ptr", alone=True)
            plain = self.code.emit(f"icmp eq {order}, null", "i1")
            return self.either(plain, lambda: index, lambda: self.get_vertex(order, index), "i64")
        if part == "weights":
            return self.weight(lambda: self.rows(side, "weights"), index)
        return self.offset(side, index) if part == "offsets" else self.neighbor(side, index)

    def statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.If(_, condition, (Send() as send,), ()) if self.branchless:
                self._send(send, self.expression(condition))
            case _:
                super().statement(node)

    def effect(self, node: ir.Stmt) -> None:
        code = self.code
        match node:
            case Send():
                self._send(node, TRUE)
            case ir.Accumulate(_, array, (vertex,), op, other) if op == UNITE:
                self._unite(
                    self.slot(array, "ptr"), self.expression(vertex), self.expression(other)
                )
            case ir.Accumulate():
                self._update(node, TRUE, exclusive=False)
            case ir.Allocate(_, array) if array in self.program.arrays:
                self._tables[array] = Table(self, array)
            case ir.Store(_, array, (key,), value) if array in self._tables:
                self._tables[array].store(self.expression(key), self.expression(value))
            case ir.Store(value=value):
                code.store(self._to_memory(self.expression(value)), self._element(node))
            case ir.Check(condition=condition):
                with code.when(code.invert(self.expression(condition))):
                    number = constant(self.program.check_number(node))
                    code.store(number, code.at(STATE_AT, STATE.offset("failure")))
                    code.leave("ret void")
            case _:
                assert isinstance(node, ir.Allocate)

    def _local(self, name: str, element: str) -> Value:
        if name not in self._locals:
            self._locals[name] = self.code.variable(element)
        return self._locals[name]

    def _from_memory(self, value: Value, like: ir.Expr) -> Value:
        return self.code.op("icmp ne", value, 0) if like.dtype.kind == "b" else value

    def _to_memory(self, value: Value) -> Value:
        return self.code.convert("zext", value, "i8") if value.element == "i1" else value

    def _element(self, access: ir.Load | ir.Store | ir.Accumulate) -> Value:
        """The address of an array's element."""
        if access.array in self.registers and access.indices == (VERTEX,):
            return self.registers[access.array]
        kind = self.program.types[access.array]
        assert isinstance(kind, ir.Array)
        element = stored_as(kind.dtype)
        if isinstance(kind, nodes.Storage):
            array = self.slot(access.array, "ptr")
        else:
            array = self._local(access.array, f"[{np.prod(kind.shape)} x {element}]")  # type: ignore[arg-type]
        return self.code.at(array, self.expression(access.indices[0]), element)

    # Updates.

    def combined(self, op: str, dtype: np.dtype, old: Value, value: Value) -> Value:
        if op not in self.program.combiners:
            return self.operators.apply(op, dtype, old, value)
        combiner = self.program.combiners[op]
        self.bound |= {combiner.old.name: old, combiner.value.name: value}
        return self.evaluate(combiner.routine)[0]

    def _send(self, node: Send, mask: Value) -> None:
        code = self.code
        if node.op == SET:
            value = self._to_memory(self.expression(node.value))
            nowhere = self._local(f"nowhere {value.element}", value.element)
            code.store(value, self.choose(mask, self._element(node), nowhere))
            counts = mask
        else:
            changed = self._update(node, mask, self.exclusive and node.own)
            counts = changed if node.by_change else mask
        code.store(code.op("or", code.load(self.touched, "i1"), counts), self.touched)

    def _update(self, node: ir.Accumulate, mask: Value, exclusive: bool) -> Value:
        """Combine a value into an element where the mask holds. Says whether that changed it."""
        code, place, value = self.code, self._element(node), self.expression(node.value)
        bits = f"i{8 * BYTES[value.element]}"

        def step(old: Value) -> tuple[Value, Value]:
            new = self.choose(mask, self.combined(node.op, node.value.dtype, old, value), old)
            return code.convert("bitcast", old, bits), code.convert("bitcast", new, bits)

        def plainly() -> Value:
            old, new = step(code.load(place, value.element))
            code.store(code.convert("bitcast", new, value.element), place)
            return code.op("icmp ne", old, new)

        def atomically() -> Value:
            if node.op == "add" and value.element not in FLOATS and mask == TRUE:
                code.emit(f"atomicrmw add {place}, {value} monotonic", bits)
                return TRUE
            again, done = code.name("again"), code.name("done")
            code.begin(again)
            found = self._fresh(place, bits)
            old, new = step(code.convert("bitcast", found, value.element))
            changed = code.op("icmp ne", old, new)
            if not self.branchless:
                code.jump_unless(changed, done)
            code.jump_unless(self._swap(place, old, new), again)
            code.begin(done)
            return changed

        if exclusive:
            return plainly()
        return self.either(code.op("icmp eq", self.state("width"), 1), plainly, atomically, "i1")

    def _fresh(self, place: Value, element: str) -> Value:
        alignment = BYTES[element]
        return self.code.emit(
            f"load atomic {element}, {place} monotonic, align {alignment}", element
        )

    def _swap(self, place: Value, old: Value, new: Value) -> Value:
        """Compare and swap. Says whether it succeeded."""
        both = self.code.emit(f"cmpxchg {place}, {old}, {new} monotonic monotonic", "i1")
        return self.code.emit(f"extractvalue {{{old.element}, i1}} {both.text}, 1", "i1")

    # A forest is an array of parents. A parent is never larger than its child, and only roots are
    # ever linked, so a root is its tree's least vertex and any stale parent is still an ancestor.

    def _root(self, parents: Value, vertex: Value) -> Value:
        """It halves the path on the way."""
        code = self.code

        def parent_of(child: Value) -> Value:
            return code.convert("zext", self._fresh(code.at(parents, child, "i32"), "i32"), "i64")

        room, climb, found = self.counter(vertex), code.name("climb"), code.name("root")
        code.begin(climb)
        child = code.load(room, "i64")
        parent = parent_of(child)
        grandparent = parent_of(parent)
        code.jump_unless(code.op("icmp ne", grandparent, parent), found)
        shortcut, place = code.convert("trunc", grandparent, "i32"), code.at(parents, child, "i32")
        code.do(f"store atomic {shortcut}, {place} monotonic, align 4")
        code.store(grandparent, room)
        code.jump(climb)
        code.begin(found)
        return parent

    def _unite(self, parents: Value, first: Value, second: Value) -> None:
        code = self.code
        again, done = code.name("again"), code.name("united")
        # Most edges lie inside a tree whose paths are short already.
        ends = [self._fresh(code.at(parents, each, "i32"), "i32") for each in (first, second)]
        code.jump_unless(code.op("icmp ne", *ends), done)
        code.begin(again)
        a, b = self._root(parents, first), self._root(parents, second)
        code.jump_unless(code.op("icmp ne", a, b), done)
        low, high = code.intrinsic("umin", a, b), code.intrinsic("umax", a, b)
        old, new = (code.convert("trunc", each, "i32") for each in (high, low))
        code.jump_unless(self._swap(code.at(parents, high, "i32"), old, new), again)
        code.begin(done)
