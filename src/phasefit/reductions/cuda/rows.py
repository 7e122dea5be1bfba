"""Renders one row's statements, with each array where the plan has put it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasefit.reductions.cuda.plan import ATOMIC, Accumulator, Home, Plan, pitch
from phasefit.reductions.cuda.sites import SAVED, Handover
from phasefit.translate import CudaRenderer, c_type, ir

# Loops are unrolled up to this many statements, so that their values can stay in registers.
_UNROLLED_STATEMENTS = 1024


@dataclass(frozen=True)
class Text(ir.Expr):
    """An expression that is already C++."""

    code: str


def operator(each: Accumulator) -> str:
    return f"rd::{each.op.removeprefix('bitwise_').capitalize()}()"


class RowRenderer(CudaRenderer):
    """In its code, `first` is the tile's place in the launch, and `row` a row's in the tile."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.loop.function)
        self.plan, self.loop = plan, plan.loop
        self._short = {
            node.name
            for node in self.loop.statements
            if isinstance(node, ir.Assign)
            and node.value.dtype == ir.INT
            and node.name not in self.function.parameters
            and all(abs(end) < 2**31 for end in self.loop.ranges.variables[node.name])
        }

    def name(self, name: str) -> str:
        nest, saved, original = name.partition(SAVED)
        return f"{nest}_{super().name(original)}saved" if saved else super().name(name)

    def array_type(self, name: str) -> ir.Array:
        return super().array_type(name.rpartition(SAVED)[2])

    def declarations(self, block: ir.Block) -> list[str]:
        """Integers that need only 32 bits get only one register."""
        short = {f"long long {self.name(name)} = 0;" for name in self._short}
        lines = super().declarations(block)
        return [line.replace("long long", "int", 1) if line in short else line for line in lines]

    def text(self, node: Text) -> str:
        return node.code

    def var(self, node: ir.Var) -> str:
        name = self.name(node.name)
        if node.name == self.loop.counter:
            return "(start + first + row)"
        if SAVED in node.name:
            return f"{name}[row]"
        return f"(long long){name}" if node.name in self._short else name

    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        name = self.name(array)
        if SAVED in array:
            length = pitch(self.loop.size(array.partition(SAVED)[2]) or 0)
            return f"{name}[row * {length} + {self.offset(array, indices)}]"
        if array in self.plan.staged:
            column = self.offset(array, (ir.integer(0), *indices[1:]))
            return f"{name}tile[row * {pitch(self.plan.width(array))} + {column}]"
        if array in self.loop.by_row:
            return super().element(array, (Text(ir.INT, "(first + row)"), *indices[1:]))
        if array in self.plan.shared_parameters:
            return f"{name}shared[{self.offset(array, indices)}]"
        return super().element(array, indices)

    def identity(self, each: Accumulator, dtype: np.dtype) -> str:
        return f"({c_type(dtype)}){self.const(ir.Const(dtype, each.identity))}"

    def drain_due(self, each: Accumulator, rows_each: int) -> str:
        """Whether partial sums must go to the wide totals after this tile."""
        if each.partial == each.wide:
            return "last"
        return f"last || tiles % {each.tiles_between_drains(rows_each)} == 0"

    def term(self, value: ir.Expr, dtype: np.dtype) -> str:
        """What an update contributes, without a detour through a wider type."""
        if (
            isinstance(value, ir.Cast)
            and value.value.dtype == dtype
            and np.can_cast(dtype, value.dtype)
        ):
            value = value.value
        return self.expression(ir.Cast(dtype, value))

    def accumulate(self, node: ir.Accumulate) -> list[str]:
        each = self.plan.accumulators[node.array]
        offset = self.offset(node.array, node.indices)
        if each.home == Home.COLUMNS:
            offset = f"{offset} * THREADS"
        update = "update_atomically" if each.home in ATOMIC else "update"
        value = self.term(node.value, each.partial)
        return [f"rd::{update}({self.name(node.array)}[{offset}], {value}, {operator(each)});"]

    def check(self, node: ir.Check) -> list[str]:
        """The failure that is kept is the earliest row's, as in the sequential loop."""
        number = next(
            n
            for n, check in enumerate(self.loop.checks)
            if check.where == node.where and check == node
        )
        code = f"(done + first + row) * {len(self.loop.checks)} + {number}"
        return [
            f"if (!{self.expression(node.condition)}) {{",
            f"    pf::atomic_min<int64_t>(failure, {code});",
            "    return;",
            "}",
        ]

    def handover(self, node: Handover) -> list[str]:
        lines = [
            f"{self.name(name)}[row] = {self.expression(v)};" for name, v in node.values.items()
        ]
        for copy, array in node.arrays.items():
            size = self.loop.size(array) or 0
            lines.append(
                f"rd::save<{size}>({self.name(copy)} + row * {pitch(size)}, {self.name(array)});"
            )
        return [*lines, f"{node.flag}[row] = true;"] if node.flag else lines

    def for_(self, node: ir.For) -> list[str]:
        small = self._unrolled_length((node,)) <= _UNROLLED_STATEMENTS
        if not self.plan.options.unroll:
            return ["#pragma unroll 1", *super().for_(node)]
        return ["#pragma unroll"] * (small or self._indexes_registers(node)) + super().for_(node)

    def _unrolled_length(self, block: ir.Block) -> int:
        length = 0
        for node in block:
            low, high = (
                self.loop.ranges.variables[node.counter] if isinstance(node, ir.For) else (1, 1)
            )
            length += (high - low + 1) * max(1, sum(map(self._unrolled_length, ir.blocks(node))))
        return length

    def _indexes_registers(self, loop: ir.For) -> bool:
        return any(
            isinstance(node, ir.Accumulate)
            and self.plan.accumulators[node.array].home == Home.REGISTERS
            and any(loop.counter in ir.reads(index) for index in node.indices)
            for node in ir.walk(loop.body)
        )
