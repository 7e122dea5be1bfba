"""Where arrays are, and how a block of rows reads, writes and accumulates into them."""

from collections.abc import Hashable, Sequence
from itertools import zip_longest

import numpy as np

from phasefit.reductions.cpu.pace import BUDGET
from phasefit.reductions.cpu.plan import CACHE_LINE, Plan
from phasefit.reductions.cpu.transpose import transpose, transpose_back
from phasefit.translate import ir
from phasefit.translate.llvm.code import BYTES, FLOATS, Code, Value, constant, element_of, vector
from phasefit.translate.llvm.operators import Operators

_ATOMICS = {"add": "add", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
_READ_INTO_L2 = [constant(flag, "i32") for flag in (0, 2, 1)]
_LONGEST_ON_STACK = 64  # Elements of a local array.
_UNALIGNED = constant(1, "i32")


def stored(dtype: np.dtype) -> str:
    return "i8" if dtype == ir.BOOL else element_of(dtype)


class Memory:
    """Every input is a word of the thread's frame, under a key such as `("stride", array, 0)`."""

    def __init__(self, plan: Plan, code: Code) -> None:
        self.plan, self.code, self.loop = plan, code, plan.loop
        self.operators = Operators(code, plan.options.vector_math)
        self.inputs: dict[tuple[Hashable, ...], Value] = {}
        self._on_stack = {
            name: code.array(stored(region.dtype), region.size)
            for name, region in plan.locals.items()
            if region.lanes == 1 and region.size <= _LONGEST_ON_STACK
        }
        self._budget = code.variable("i64")
        code.store(constant(BUDGET), self._budget)

    def tick(self, work: Value | int) -> None:
        """Count some work. When enough has been done, leave if a signal handler has raised."""
        code = self.code
        left = code.op("sub", code.load(self._budget, "i64"), work)
        code.store(left, self._budget)
        with code.when(code.op("icmp slt", left, 0)):
            code.store(constant(BUDGET), self._budget)
            watch = code.convert("inttoptr", self.input("i64", "watch"), "ptr")
            with code.when(code.emit(f"call i1 @must_stop({watch})", "i1")):
                code.leave("ret i64 -1")

    def input(self, element: str, *key: Hashable) -> Value:
        name = f"%{key[0]}.{len(self.inputs)}.in"
        return self.inputs.setdefault(key, Value(name, element))

    def size(self, number: int) -> Value:
        """A constant that comes from a shape."""
        if self.plan.options.constant_shapes:
            return constant(number)
        return self.input("i64", "number", number)

    def extent(self, array: str, axis: int) -> Value:
        known = self.loop.array(array).shape[axis]
        return self.input("i64", "extent", array, axis) if known is None else self.size(known)

    def position(self, array: str, indices: Sequence[Value], first_axis: int = 0) -> Value:
        """An element's place in C order."""
        place = indices[0]
        for axis, index in enumerate(indices[1:], first_axis + 1):
            place = self.code.op("add", self.code.op("mul", place, self.extent(array, axis)), index)
        return place

    def address(self, array: str, indices: Sequence[Value]) -> Value:
        code, dtype = self.code, self.loop.array(array).dtype
        base = self.input("ptr", "array", array)
        if self.plan.layouts[array] == "C":
            return code.at(base, self.position(array, indices), stored(dtype))
        offset = constant(0)
        for axis, index in enumerate(indices):
            adjacent = self.plan.is_adjacent(array, axis)
            stride = dtype.itemsize if adjacent else self.input("i64", "stride", array, axis)
            offset = code.op("add", offset, code.op("mul", index, stride))
        return code.at(base, offset)

    def region(self, kind: str, array: str, place: Value, lane: Value | None = None) -> Value:
        """The address of an element's lanes in the workspace, or of one of them."""
        region = getattr(self.plan, kind)[array]
        place = self.code.op("mul", place, region.lanes)
        place = self.code.op("add", place, lane) if lane else place
        start = self._on_stack.get(array) or self.input("ptr", kind, array)
        return self.code.at(start, place, stored(region.dtype))

    def read(self, address: Value, dtype: np.dtype, lanes: int, mask: Value | None) -> Value:
        """Load a scalar, adjacent lanes, or a lane from each of a vector of addresses."""
        code, element = self.code, stored(dtype)
        if address.lanes == 1 and (mask is None or lanes == 1):
            value = code.load(address, element, lanes)
        else:
            idle = Value("zeroinitializer", element, lanes)
            name = f"llvm.masked.{'load' if address.lanes == 1 else 'gather'}"
            args = [address, _UNALIGNED, mask or code.spread(constant(1, "i1"), lanes), idle]
            value = code.call(f"{name}.{idle.suffix}.{address.suffix}", args, element, lanes)
        return code.op("icmp ne", value, 0) if dtype == ir.BOOL else value

    def write(self, address: Value, value: Value, mask: Value | None) -> None:
        code = self.code
        value = code.convert("zext", value, "i8") if value.element == "i1" else value
        if address.lanes == 1 and mask is None:
            code.store(value, address)
        else:
            name = f"llvm.masked.{'store' if address.lanes == 1 else 'scatter'}"
            args = [value, address, _UNALIGNED, mask or code.spread(constant(1, "i1"), value.lanes)]
            code.call(f"{name}.{value.suffix}.{address.suffix}", args, "void")

    def stage(self, first_row: Value) -> None:
        code, lanes = self.code, self.plan.lanes
        for array, region in self.plan.stages.items():
            if self.plan.layouts[array] == "C":
                source, target = self._corner(array, first_row), self.input("ptr", "stages", array)
                width = self.plan.register_lanes(region.dtype)
                transpose(code, source, target, stored(region.dtype), (lanes, region.size), width)
                continue
            rows = code.op("add", first_row, vector(range(lanes), "i64"))
            rows = first_row if self.plan.is_adjacent(array, 0) else rows
            with code.count(0, region.size) as column:
                values = self.read(self.address(array, [rows, column]), region.dtype, lanes, None)
                self.write(self.region("stages", array, column), values, None)

    def write_back(self, first_row: Value) -> None:
        """Copy the block's transposed outputs to the arrays that they belong to."""
        for array in self.plan.written_back:
            region, source = self.plan.stages[array], self.input("ptr", "stages", array)
            shape, width = (self.plan.lanes, region.size), self.plan.register_lanes(region.dtype)
            target = self._corner(array, first_row)
            transpose_back(self.code, source, target, stored(region.dtype), shape, width)

    def prefetch(self, first_row: Value, part: Value, parts: int) -> None:
        """Ask for one part of the next block. An address past the array's end does no harm."""
        code = self.code
        for array, region in self.plan.stages.items():
            if self.plan.layouts[array] == "C" and self.plan.options.prefetch:
                share = -(-region.nbytes // CACHE_LINE // parts) * CACHE_LINE
                block = self._corner(array, code.op("add", first_row, self.plan.lanes))
                start = code.at(block, code.op("mul", part, share))
                with code.count(0, share, CACHE_LINE) as offset:
                    code.call("llvm.prefetch.p0", [code.at(start, offset), *_READ_INTO_L2], "void")

    def _corner(self, array: str, row: Value) -> Value:
        return self.address(array, [row, *(constant(0) for _ in self.loop.array(array).shape[1:])])

    def combine(self, array: str, old: Value, value: Value, fuse: bool = False) -> Value:
        total = self.loop.totals[array]
        if fuse and total.op == "add" and value.element in FLOATS:
            return self.code.op("fadd contract", old, value)
        return self.operators.apply(total.op, total.dtype, old, value)

    def update(self, array: str, place: Value, value: Value) -> None:
        """Accumulate one scalar."""
        code, total = self.code, self.loop.totals[array]
        address = code.at(self.input("ptr", "total", array), place, stored(total.dtype))
        if array not in self.plan.form.shared:
            old = self.read(address, total.dtype, 1, None)
            self.write(address, self.combine(array, old, value, self.plan.options.fuse), None)
        elif total.op in _ATOMICS and total.dtype.kind != "f":
            value = code.convert("zext", value, stored(total.dtype))
            code.emit(f"atomicrmw {_ATOMICS[total.op]} {address}, {value} monotonic", value.element)
        else:
            retry = code.name("retry")
            code.begin(retry)
            seen = code.emit(f"load atomic i64, {address} monotonic, align 8", "i64")
            new = self.combine(array, code.convert("bitcast", seen, value.element), value)
            new = code.convert("bitcast", new, "i64")
            with code.when(code.op("icmp ne", new, seen)):
                swap = f"cmpxchg weak {address}, {seen}, {new} monotonic monotonic"
                outcome = code.emit(swap, "{i64, i1}")
                code.jump_unless(code.emit(f"extractvalue {outcome}, 1", "i1"), retry)

    def update_all(self, array: str, place: Value, values: Value, mask: Value | None) -> None:
        """Accumulate a whole block into one element."""
        code, total = self.code, self.loop.totals[array]
        if array in self.plan.partials:
            region = self.plan.partials[array]
            address = self.region("partials", array, place)
            partial = code.load(address, values.element, region.lanes)
            masks = code.split(mask, region.lanes) if mask else []
            for part, part_mask in zip_longest(code.split(values, region.lanes), masks):
                combined = self.combine(array, partial, part, self.plan.options.fuse)
                partial = code.select(part_mask, combined, partial) if part_mask else combined
            code.store(partial, address)
        else:
            values = code.select(mask, values, total.identity) if mask else values
            if total.op in ("min", "max"):  # From the identity, so that a NaN is passed over.
                values = self.combine(array, constant(total.identity, values.element), values)
            self.update(array, place, self._across_lanes(array, values))

    def _across_lanes(self, array: str, values: Value) -> Value:
        code, element = self.code, element_of(self.loop.totals[array].dtype)
        while values.lanes > 1:
            if values.lanes * BYTES[values.element] <= self.plan.target.vector_bytes:
                values = code.convert("fpext", values, element)
            low, high = code.split(values, values.lanes // 2)
            values = self.combine(array, low, high, self.plan.options.fuse)
        return code.convert("fpext", values, element)

    def flush_partials(self, keep: bool = True) -> None:
        """Reset the lane partials, first adding them to the totals if they are to be kept."""
        code = self.code
        for array, region in self.plan.partials.items():
            identity = constant(self.loop.totals[array].identity, element_of(region.dtype))
            with code.count(0, region.size) as place:
                address = self.region("partials", array, place)
                if keep:
                    partial = code.load(address, identity.element, region.lanes)
                    self.update(array, place, self._across_lanes(array, partial))
                code.store(code.spread(identity, region.lanes), address)
