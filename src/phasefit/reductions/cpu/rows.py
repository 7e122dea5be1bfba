"""Runs the loop's body for a block of rows at once, one row in each vector lane.

Where the rows' paths part, a mask says which lanes are at work. Nothing that touches memory runs
under an empty mask, so a scalar load is always one that some row has asked for.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from phasefit.reductions.cpu.memory import Memory
from phasefit.reductions.cpu.pace import Pace
from phasefit.reductions.cpu.plan import FLOAT32
from phasefit.reductions.cpu.row import Exits, Row
from phasefit.reductions.independence import linear
from phasefit.reductions.tiling import constant_range
from phasefit.translate import ir
from phasefit.translate.library import FLOAT_FUNCTIONS
from phasefit.translate.llvm.code import Value, constant, element_of, vector


class Rows(Row):
    """The body as vector code, for the block that begins at `row`."""

    def __init__(self, memory: Memory, row: Value) -> None:
        super().__init__(memory, row)
        self.lanes, self.variance = self.plan.lanes, self.plan.variance
        self.pace = Pace(self.plan.ranges)
        self.each_lane = vector(range(self.lanes), "i64")

    def active(self) -> Value:
        return self.mask or self.code.spread(constant(1, "i1"), self.lanes)

    def body(self, block: ir.Block) -> None:
        if not self.variance.exits_diverge(block):
            return super().body(block)
        continuing = self.code.variable("i1", self.lanes)
        self.code.store(self.active(), continuing)
        self.loops.append(Exits("", "", continuing=continuing))
        return self.block(block)

    def block(self, block: ir.Block) -> None:
        code, end, mask = self.code, self.code.name("idle"), self.mask
        for scatters, nodes in itertools.groupby(block, self._scatters):
            if scatters:
                self._lane_by_lane(tuple(nodes))
                continue
            for node in nodes:
                self.statement(node)
                if (room := self.loops[-1].continuing) and any(ir.exits((node,))):
                    self.mask = code.op("and", self.active(), code.load(room, "i1", self.lanes))
                    if node is not block[-1] and not all(map(_is_cheap, block)):
                        code.jump_unless(code.any(self.mask), end)
        code.begin(end)
        self.mask = mask

    def _storage(self, name: str, element: str) -> str:
        """A small int64, such as the number of a centre, takes half the registers as an int32."""
        low, high = self.plan.ranges.variables.get(name, (-np.inf, np.inf))
        return "i32" if element == "i64" and low >= -(2**31) and high < 2**31 else element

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
        if array in self.plan.written_back:
            return super().address(array, indices)
        varying = [axis for axis, index in enumerate(indices) if self.variance.varies(index)]
        if len(varying) == 1 and self.plan.is_adjacent(array, axis := varying[0]):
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
        if node.array in self.plan.narrow:
            term = term.value if isinstance(term, ir.Cast) else replace(term, dtype=FLOAT32)
        if not self.plan.is_masked(node):
            terms = code.spread(self.term(term), self.lanes)
            return memory.update_all(node.array, self.place(node), terms, self.mask)
        chosen, *rest = self.values(node.indices)
        chosen, terms = (
            code.convert("trunc", chosen, "i32"),
            code.spread(self.value(term), self.lanes),
        )
        # Given a constant, LLVM would unroll this loop and spill its masks.
        with code.count(0, memory.input("i64", "extent", node.array, 0)) as target:
            mask = code.op("icmp eq", chosen, code.convert("trunc", target, "i32"))
            place = memory.position(node.array, [target, *rest])
            memory.update_all(node.array, place, terms, code.op("and", self.active(), mask))
        return None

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

    def _scatters(self, node: ir.Stmt) -> bool:
        """Whether a statement does little but accumulate, at places that differ between rows."""
        if isinstance(node, ir.Accumulate):
            return self.variance.varies(*node.indices) and not self.plan.is_masked(node)
        inside = list(ir.walk(node.body)) if isinstance(node, ir.For) else []
        updates = [each for each in inside if isinstance(each, ir.Accumulate)]
        return (
            bool(updates)
            and all(map(self._scatters, updates))
            and not any(isinstance(each, ir.Store) or _calls_function(each) for each in inside)
            and all(
                any(outer is node for outer, _ in self.variance.scopes[each.name])
                for each in inside
                if isinstance(each, ir.Assign)
            )
        )

    def _lane_by_lane(self, block: ir.Block) -> None:
        """Scatter one row at a time. LLVM then runs the lanes along a loop's own counter."""
        code, memory = self.code, self.memory
        loops = tuple(node for node in block if isinstance(node, ir.For))
        own = {self.plan.loop.counter, *map(ir.target, ir.walk(loops))}
        variables = {
            part.name: part
            for node in ir.walk(loops)
            for part in ir.subexpressions(node)
            if isinstance(part, ir.Var) and part.name not in own
        }
        spilled = {name: code.spill(self.value(var)) for name, var in variables.items()}
        updates = [
            (node.array, code.spill(self.place(node)), code.spill(self.value(node.value)))
            for node in block
            if isinstance(node, ir.Accumulate)
        ]
        with code.each_lane(self.lanes, self.mask) as lane:
            single = Row(memory, code.op("add", self.row, lane))
            single.pace = self.pace
            single.lane, single.outside = lane, {name: read(lane) for name, read in spilled.items()}
            single.block(loops)
            for array, places, terms in updates:
                memory.update(array, places(lane), terms(lane))

    def iteration(self, node: ir.For | ir.While) -> None:
        if isinstance(node, ir.For) and node is self.plan.prefetcher:
            trips, counter = constant_range(node), self.variable(node.counter, ir.INT)
            trip = self.code.op("sdiv", self.code.op("sub", counter, trips.start), trips.step)
            self.memory.prefetch(self.row, trip, len(trips))
        super().iteration(node)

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
        self.loops.append(Exits("", "", unbroken, continuing))
        code.store(self.mask, continuing)
        self.iteration(node)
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
