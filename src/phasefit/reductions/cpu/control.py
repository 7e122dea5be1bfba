"""Runs the loop's body for a block of rows at once, one row in each vector lane.

Where the rows' paths part, a mask says which lanes are at work. Nothing that touches memory runs
under an empty mask, so a scalar load is always one that some row has asked for.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from phasefit.reductions.cpu.code import Value, constant, element_of, vector
from phasefit.reductions.cpu.memory import Memory
from phasefit.reductions.independence import linear
from phasefit.translate import ir
from phasefit.translate.library import FLOAT_FUNCTIONS


@dataclass
class _Exits:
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
        self.row, self.lane = row, constant(0)  # The lane is this row's in local arrays.
        self.mask: Value | None = None
        self.outside: Mapping[str, Value] = {}  # Variables that were set by the whole block.
        self.rooms: dict[str, Value] = {}
        self.loops: list[_Exits] = []

    def body(self, block: ir.Block) -> None:
        done = self.code.name("done")
        self.loops.append(_Exits(done, done))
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
            case ir.Cast(dtype, value):
                return self.memory.operators.cast(self.value(value), value.dtype, dtype)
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
                    opcode = f"f{op[:3]} contract"
                    return self.set(
                        node.name, self.code.op(opcode, self.value(old), self.term(term))
                    )
        return self.set(node.name, self.value(node.value))

    def store(self, node: ir.Store) -> None:
        self.memory.write(self.address(node.array, node.indices), self.value(node.value), None)

    def accumulate(self, node: ir.Accumulate) -> None:
        place = self.memory.position(node.array, self.values(node.indices))
        self.memory.update(node.array, place, self.term(node.value))

    def allocate(self, node: ir.Allocate) -> None:
        """Local arrays are in the workspace already."""

    def check(self, node: ir.Check) -> None:
        code, failing = self.code, self.code.invert(self.value(node.condition))
        failing = code.op("and", failing, self.mask) if self.mask else failing
        with code.when(code.any(failing)):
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
        self.repeat(
            node,
            lambda: code.op(order, counter(), limit),
            lambda: self.set(node.counter, code.op("add", counter(), node.step)),
        )

    def while_(self, node: ir.While) -> None:
        self.repeat(node, lambda: constant(1, "i1"), lambda: None)

    def repeat(
        self, node: ir.For | ir.While, test: Callable[[], Value], advance: Callable[[], None]
    ) -> None:
        code = self.code
        head, exits = code.name("loop"), _Exits(code.name("endloop"), code.name("next"))
        code.begin(head)
        code.jump_unless(test(), exits.end)
        self.loops.append(exits)
        self.block(node.body)
        self.loops.pop()
        code.begin(exits.next)
        advance()
        code.jump(head)
        code.begin(exits.end)

    def break_(self, node: ir.Break) -> None:
        self.code.jump(self.loops[-1].end)

    def continue_(self, node: ir.Continue) -> None:
        self.code.jump(self.loops[-1].next)


class Rows(Row):
    """The body as vector code, for the block that begins at `row`."""

    def __init__(self, memory: Memory, row: Value) -> None:
        super().__init__(memory, row)
        self.lanes, self.variance = self.plan.lanes, self.plan.variance
        self.each_lane = vector(range(self.lanes), "i64")

    def active(self) -> Value:
        return self.mask or self.code.spread(constant(1, "i1"), self.lanes)

    def body(self, block: ir.Block) -> None:
        if not self.variance.exits_diverge(block):
            return super().body(block)
        self.loops.append(_Exits("", "", continuing=self.code.variable("i1", self.lanes)))
        return self._iteration(block, self.active())

    def _iteration(self, block: ir.Block, lanes: Value) -> None:
        assert self.loops[-1].continuing
        self.code.store(lanes, self.loops[-1].continuing)
        self.block(block)

    def block(self, block: ir.Block) -> None:
        code, end, mask = self.code, self.code.name("idle"), self.mask
        for node in block:
            self.statement(node)
            if (
                (room := self.loops[-1].continuing)
                and node is not block[-1]
                and any(ir.exits((node,)))
            ):
                self.mask = code.op("and", self.active(), code.load(room, "i1", self.lanes))
                code.jump_unless(code.any(self.mask), end)
        code.begin(end)
        self.mask = mask

    def _storage(self, name: str, element: str) -> str:
        """A small int64, such as the number of a centre, takes half the registers as an int32."""
        low, high = self.plan.ranges.variables.get(name, (-np.inf, np.inf))
        return "i32" if element == "i64" and -(2**31) <= low and high < 2**31 else element

    def variable(self, name: str, dtype: np.dtype) -> Value:
        if name == self.plan.loop.counter:
            return self.code.op("add", self.row, self.each_lane)
        if name not in self.variance.varying:
            return super().variable(name, dtype)
        element = self._storage(name, element_of(dtype))
        value = self.code.load(self.room(name, element, self.lanes), element, self.lanes)
        return self.code.convert("sext", value, element_of(dtype))

    def set(self, name: str, value: Value) -> None:
        if name not in self.variance.varying:
            return super().set(name, value)
        code, element = self.code, self._storage(name, value.element)
        room, value = self.room(name, element, self.lanes), code.convert("trunc", value, element)
        if self.mask and name in self.variance.masked:
            value = code.select(self.mask, value, code.load(room, element, self.lanes))
        return code.store(code.spread(value, self.lanes), room)

    def address(self, array: str, indices: tuple[ir.Expr, ...]) -> Value:
        """One address where the lanes' elements are adjacent or the same, or else one for each."""
        memory, counter = self.memory, self.plan.loop.counter
        if array in self.plan.locals:
            place = memory.position(array, self.values(indices))
            return memory.region(
                "locals", array, place, self.each_lane if place.lanes > 1 else None
            )
        varying = [axis for axis, index in enumerate(indices) if self.variance.varies(index)]
        if len(varying) == 1 and memory.is_adjacent(array, axis := varying[0]):
            slope, rest = linear(indices[axis], counter) or (0, indices[axis])
            if slope == 1 and not self.variance.varies(rest):
                first = self.values((*indices[:axis], rest, *indices[axis + 1 :]))
                first[axis] = self.code.op("add", first[axis], self.row)
                return memory.address(array, first)
        return memory.address(array, self.values(indices))

    def load(self, node: ir.Load) -> Value:
        memory, (first, *rest) = self.memory, node.indices
        if not self.variance.varies(node):
            return super().load(node)
        own_row = first == ir.Var(ir.INT, self.plan.loop.counter) and not self.variance.varies(
            *rest
        )
        if own_row and node.array in self.plan.stages:
            place = memory.position(node.array, self.values(tuple(rest)), first_axis=1)
            return memory.read(
                memory.region("stages", node.array, place), node.dtype, self.lanes, None
            )
        address = self.address(node.array, node.indices)
        harmless = address.lanes == 1 and node.array in self.plan.locals
        return memory.read(address, node.dtype, self.lanes, None if harmless else self.mask)

    def store(self, node: ir.Store) -> None:
        value = self.code.spread(self.value(node.value), self.lanes)
        self.memory.write(self.address(node.array, node.indices), value, self.mask)

    def accumulate(self, node: ir.Accumulate) -> None:
        code, memory, term = self.code, self.memory, node.value
        place = memory.position(node.array, self.values(node.indices))
        if place.lanes > 1:
            places, terms = code.spill(place), code.spill(self.value(term))
            with code.each_lane(self.lanes, self.mask) as lane:
                memory.update(node.array, places(lane), terms(lane))
            return
        if node.array in self.plan.narrow and isinstance(term, ir.Cast):
            term = term.value
        memory.update_all(node.array, place, code.spread(self.term(term), self.lanes), self.mask)

    def if_(self, node: ir.If) -> None:
        if not self.variance.varies(node.condition):
            return super().if_(node)
        code, mask, condition = self.code, self.mask, self.value(node.condition)
        for block, taken in ((node.body, condition), (node.orelse, code.invert(condition))):
            self.mask = code.op("and", mask, taken) if mask else taken
            if all(map(_is_cheap, block)):
                self.block(block)
            else:
                with code.when(code.any(self.mask)):
                    self.block(block)
        self.mask = mask
        return None

    def for_(self, node: ir.For) -> None:
        if not self._scatters(node):
            return super().for_(node)
        # Each row updates other elements, so here lanes do better to run along the inner loop.
        inside = {ir.target(each) for each in ir.walk((node,))}
        needed = {
            part
            for each in ir.walk((node,))
            for part in ir.subexpressions(each)
            if isinstance(part, ir.Var) and part.name not in {*inside, self.plan.loop.counter}
        }
        spilled = {var.name: self.code.spill(self.value(var)) for var in sorted(needed, key=repr)}
        with self.code.each_lane(self.lanes, self.mask) as lane:
            single = Row(self.memory, self.code.op("add", self.row, lane))
            single.lane, single.outside = lane, {name: read(lane) for name, read in spilled.items()}
            single.for_(node)
        return None

    def _scatters(self, loop: ir.For) -> bool:
        """Whether a loop does little but accumulate, at places that differ between rows."""
        inside = list(ir.walk(loop.body))
        sites = [node for node in inside if isinstance(node, ir.Accumulate)]
        return (
            bool(sites)
            and all(self.variance.varies(*site.indices) for site in sites)
            and not any(isinstance(node, ir.Store) or _calls_function(node) for node in inside)
            and all(
                any(outer is loop for outer, _ in self.variance.scopes[node.name])
                for node in inside
                if isinstance(node, ir.Assign)
            )
        )

    def repeat(
        self, node: ir.For | ir.While, test: Callable[[], Value], advance: Callable[[], None]
    ) -> None:
        if not self.variance.diverges(node):
            return super().repeat(node, test, advance)
        code, mask, head, end = self.code, self.mask, self.code.name("loop"), self.code.name("left")
        unbroken, continuing = (code.variable("i1", self.lanes) for _ in range(2))
        code.store(self.active(), unbroken)
        code.begin(head)
        self.mask = code.op("and", code.load(unbroken, "i1", self.lanes), test())
        code.store(self.mask, unbroken)
        code.jump_unless(code.any(self.mask), end)
        self.loops.append(_Exits("", "", unbroken, continuing))
        self._iteration(node.body, self.mask)
        self.loops.pop()
        advance()
        code.jump(head)
        code.begin(end)
        self.mask = mask
        return None

    def _retire(self, room: Value) -> None:
        staying = self.code.invert(self.active())
        self.code.store(self.code.op("and", self.code.load(room, "i1", self.lanes), staying), room)

    def break_(self, node: ir.Break) -> None:
        exits = self.loops[-1]
        if exits.unbroken and exits.continuing:
            self._retire(exits.unbroken)
            self._retire(exits.continuing)
        else:
            super().break_(node)

    def continue_(self, node: ir.Continue) -> None:
        if room := self.loops[-1].continuing:
            self._retire(room)
        else:
            super().continue_(node)


def _calls_function(node: ir.Stmt) -> bool:
    parts = ir.subexpressions(node)
    return any(isinstance(part, ir.Apply) and part.op in FLOAT_FUNCTIONS for part in parts)


def _is_cheap(node: ir.Stmt) -> bool:
    """Whether a statement is safe, and quicker than a branch, with no lane at work."""
    loads = any(isinstance(part, ir.Load) for part in ir.subexpressions(node))
    return (
        isinstance(node, ir.Assign | ir.Break | ir.Continue)
        and not loads
        and not _calls_function(node)
    )
