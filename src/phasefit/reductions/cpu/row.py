"""Runs the loop's body for one row, as scalar code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from phasefit.reductions.cpu import negative_indices
from phasefit.reductions.cpu.inner import is_brief_and_heavy, is_innermost, running_totals
from phasefit.reductions.cpu.memory import Memory
from phasefit.translate import ir
from phasefit.translate.llvm.code import Value, constant, element_of


@dataclass
class Exits:
    """How to leave a loop: by jumping, or, where lanes leave one by one, by clearing their bits."""

    end: str
    next: str
    unbroken: Value | None = None
    continuing: Value | None = None


class Row:
    """The body as scalar code, for one row."""

    lanes = 1

    def __init__(self, memory: Memory, row: Value) -> None:
        self.memory, self.code, self.plan = memory, memory.code, memory.plan
        self.row = row
        self.lane: Value | None = None  # If the row is one of a block, its place there.
        self.mask: Value | None = None
        self.outside: Mapping[str, Value] = {}  # Variables that were set by the whole block.
        self.rooms: dict[str, Value] = {}
        self.loops: list[Exits] = []
        self.pace = self.plan.pace
        self._reordered: dict[str, str] = {}  # The running totals of the loop at hand.

    def body(self, block: ir.Block) -> None:
        done = self.code.name("done")
        self.loops.append(Exits(done, done))
        self.block(block)
        self.code.begin(done)

    def block(self, block: ir.Block) -> None:
        for node in block:
            self.statement(node)

    def statement(self, node: ir.Stmt) -> None:
        kind = type(node).__name__.lower()
        (getattr(self, kind, None) or getattr(self, f"{kind}_"))(node)

    def value(self, node: ir.Expr) -> Value:
        match node:
            case ir.Const(dtype, number):
                return constant(number, element_of(dtype))
            case ir.Var(dtype, name):
                return self.variable(name, dtype)
            case ir.Extent(_, array, axis):
                return self.memory.extent(array, axis)
            case ir.Load():
                return self.load(node)
            case ir.Apply(_, negative_indices.RARELY, (condition,)):
                return self.code.rarely(self.value(condition))
            case ir.Cast(dtype, value):
                return self.memory.operators.cast(self.value(value), value.dtype, dtype)
            case ir.Apply(dtype, "power", (base, ir.Const(value=exponent))) if dtype.kind == "f":
                return self.memory.operators.fixed_power(dtype, self.value(base), exponent)
            case ir.Apply(dtype, "floor_divide" | "remainder" as op, (a, b)) if dtype.kind == "i":
                (low, _), (least, _) = map(self.pace.ranges.of, (a, b))
                if low >= 0 and least > 0:  # Then there is no sign to mend.
                    return self.memory.operators.apply(
                        op, np.dtype(f"u{dtype.itemsize}"), *self.values((a, b))
                    )
        assert isinstance(node, ir.Apply)
        return self.memory.operators.apply(node.op, node.args[-1].dtype, *self.values(node.args))

    def values(self, nodes: tuple[ir.Expr, ...]) -> list[Value]:
        return [self.value(node) for node in nodes]

    def variable(self, name: str, dtype: np.dtype) -> Value:
        if name == self.plan.loop.counter:
            return self.row
        if name in self.outside:
            return self.outside[name]
        if name in self.plan.scalar.parameters:
            return self.memory.input(element_of(dtype), "scalar", name)
        return self.code.load(self.room(name, element_of(dtype)), element_of(dtype))

    def room(self, name: str, element: str, lanes: int = 1) -> Value:
        if name not in self.rooms:
            self.rooms[name] = self.code.variable(element, lanes, name)
        return self.rooms[name]

    def set(self, name: str, value: Value) -> None:
        self.code.store(value, self.room(name, value.element))

    def address(self, array: str, indices: tuple[ir.Expr, ...]) -> Value:
        if array in self.plan.locals:
            place = self.memory.position(array, self.values(indices))
            return self.memory.region("locals", array, place, self.lane)
        if array in self.plan.written_back and (self.lane or self.lanes > 1):
            place = self.memory.position(array, self.values(indices[1:]), first_axis=1)
            return self.memory.region("stages", array, place, self.lane)
        return self.memory.address(array, self.values(indices))

    def load(self, node: ir.Load) -> Value:
        return self.memory.read(self.address(node.array, node.indices), node.dtype, 1, None)

    def term(self, node: ir.Expr) -> Value:
        """A value that is about to be added to a running sum, with which it may be fused."""
        if isinstance(node, ir.Apply) and node.op == "multiply" and node.dtype.kind == "f":
            return self.code.op("fmul contract", *self.values(node.args))
        return self.value(node)

    def assign(self, node: ir.Assign) -> None:
        match node.value:
            case ir.Apply(dtype, "add" | "subtract" as op, (ir.Var(_, node.name) as old, term)):
                if dtype.kind == "f" and self.plan.options.fuse:
                    opcode = f"f{op[:3]} contract" + " reassoc" * (node.name in self._reordered)
                    return self.set(
                        node.name, self.code.op(opcode, self.value(old), self.term(term))
                    )
            case ir.Apply(dtype, "min" | "max" | "minimum" | "maximum" as op, (old, term)):
                if dtype.kind == "f" and node.name in self._reordered:
                    return self.set(node.name, self._extreme(op, self.value(old), self.value(term)))
        return self.set(node.name, self.value(node.value))

    def _extreme(self, op: str, old: Value, term: Value) -> Value:
        """In the one form that LLVM reorders while it still hands on a NaN."""
        code = self.code
        if op in ("min", "max"):  # Python's pass over a NaN in second place.
            term = code.select(code.op("fcmp uno", term, term), np.inf * (1, -1)[op == "max"], term)
        return code.intrinsic(op[:3] + "imum", old, term)

    def store(self, node: ir.Store) -> None:
        self.memory.write(self.address(node.array, node.indices), self.value(node.value), None)

    def place(self, node: ir.Accumulate) -> Value:
        return self.memory.position(node.array, self.values(node.indices))

    def accumulate(self, node: ir.Accumulate) -> None:
        self.memory.update(node.array, self.place(node), self.term(node.value))

    def allocate(self, node: ir.Allocate) -> None:
        """Local arrays are in the workspace already."""

    def check(self, node: ir.Check) -> None:
        code, failing = self.code, self.code.invert(self.value(node.condition))
        failing = code.op("and", failing, self.mask) if self.mask else failing
        with code.when(code.rarely(code.any(failing))):
            lane = code.lowest_bit(code.bits(failing)) if failing.lanes > 1 else 0
            code.store(code.op("add", self.row, lane), self.memory.input("ptr", "failed_row"))
            number = self.plan.checks.index((node.where, node.error, node.message))
            code.leave(f"ret i64 {number + 1}")

    def if_(self, node: ir.If) -> None:
        code, mask = self.code, self.mask
        otherwise, end = code.name("else"), code.name("endif")
        code.jump_unless(self.value(node.condition), otherwise)
        self.block(node.body)
        code.jump(end)
        code.begin(otherwise)
        self.mask = mask
        self.block(node.orelse)
        code.begin(end)
        self.mask = mask

    def for_(self, node: ir.For) -> None:
        code, stop = self.code, node.stop
        limit = self.memory.size(stop.value) if isinstance(stop, ir.Const) else self.value(stop)
        order = "icmp slt" if node.step > 0 else "icmp sgt"

        def counter() -> Value:
            return self.variable(node.counter, ir.INT)

        self.set(node.counter, self.value(node.start))
        if self.pace.ticks(node) and not self.pace.ticks_inside(node):
            self._tick_sweep(code.op("sub", limit, counter()), node)
        if self.plan.is_inner and is_innermost(node):
            self._reordered = running_totals(node)
        self.repeat(
            node,
            lambda: code.op(order, counter(), limit),
            lambda: self.set(node.counter, code.op("add", counter(), node.step)),
        )
        self._reordered = {}

    def _tick_sweep(self, distance: Value, node: ir.For) -> None:
        code = self.code
        trips = code.intrinsic("smax", code.op("mul", distance, 1 if node.step > 0 else -1), 0)
        if trips.lanes > 1:
            trips = code.select(self.mask, trips, 0) if self.mask else trips
            trips = code.call(f"llvm.vector.reduce.smax.{trips.suffix}", [trips], "i64")
        self.memory.tick(code.op("mul", trips, self.pace.silent_work(node.body)))

    def while_(self, node: ir.While) -> None:
        self.repeat(node, lambda: constant(1, "i1"), lambda: None)

    def repeat(
        self, node: ir.For | ir.While, test: Callable[[], Value], advance: Callable[[], None]
    ) -> None:
        code = self.code
        head, exits = code.name("loop"), Exits(code.name("endloop"), code.name("next"))
        code.begin(head)
        code.jump_unless(test(), exits.end)
        self.loops.append(exits)
        self.iteration(node)
        self.loops.pop()
        code.begin(exits.next)
        advance()
        is_brief = self.plan.is_inner and isinstance(node, ir.For) and is_brief_and_heavy(node)
        code.leave(f"br label %{head}" + ", !llvm.loop !0" * is_brief)
        code.begin(exits.end)

    def iteration(self, node: ir.For | ir.While) -> None:
        if self.pace.ticks_inside(node):
            self.memory.tick(self.pace.silent_work(node.body))
        self.block(node.body)

    def break_(self, node: ir.Break) -> None:
        self.code.jump(self.loops[-1].end)

    def continue_(self, node: ir.Continue) -> None:
        self.code.jump(self.loops[-1].next)
