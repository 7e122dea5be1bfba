"""Renders the statements of one row as CUDA C++, with each array where the plan has put it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phasefit.reductions.cuda.deferred_updates import SAVED, Save
from phasefit.reductions.cuda.plan import ATOMIC, Accumulator, Plan, Storage, pitch
from phasefit.translate import CudaRenderer, c_type, ir
from phasefit.translate.ranges import LARGEST_EXTENT, Ranges

_LONGEST_IN_REGISTERS = 48
_PARTIAL_UNROLLING = 4  # Enough for 16-byte loads from shared memory.
_SHORT_BODY = 32  # In statements.


@dataclass(frozen=True)
class Text(ir.Expr):
    """An expression that is already C++."""

    code: str


def operator(each: Accumulator) -> str:
    """Return the C++ functor in reduce.cuh that combines an object's values."""
    return f"rd::{each.op.removeprefix('bitwise_').capitalize()}()"


class RowRenderer(CudaRenderer):
    """In the C++, `first` is the tile's first row in the launch, and `row` counts from there.

    With `second_pass`, every array is read from global memory.
    """

    def __init__(self, plan: Plan, second_pass: bool = False) -> None:
        super().__init__(plan.tiling.function)
        self.plan, self.loop, self._second_pass = plan, plan.loop, second_pass
        rows = {self.loop.counter: (self.loop.first_row, LARGEST_EXTENT)}
        self._ranges = Ranges(self.function, rows).variables
        self._saved_row = "(first + row)" if plan.second_pass else "row"
        # Local arrays that are too long for registers. Loops over them are not fully unrolled,
        # since that would load much of the array at once.
        self._in_memory = {
            node.array
            for node in self.loop.statements
            if isinstance(node, ir.Allocate)
            and (self.loop.size(node.array) or 0) > _LONGEST_IN_REGISTERS
        }
        self._short = {
            node.name
            for node in ir.walk(self.function.body)
            if isinstance(node, ir.Assign)
            and node.value.dtype == ir.INT
            and node.name not in self.function.parameters
            and all(abs(end) < 2**31 for end in self._ranges[node.name])
        }

    def name(self, name: str) -> str:
        nest, saved, original = name.partition(SAVED)
        return f"{nest}_{super().name(original)}saved" if saved else super().name(name)

    def saved(self, name: str) -> str:
        """Return the C++ for this row's slot of a saved value."""
        return f"{self.name(name)}[{self._saved_row}]"

    def array_type(self, name: str) -> ir.Array:
        return super().array_type(name.rpartition(SAVED)[2])

    def declarations(self, block: ir.Block) -> list[str]:
        """Declare a block's variables, as `int` where 32 bits will do, to save registers."""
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
            return self.saved(node.name)
        return f"(long long){name}" if node.name in self._short else name

    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        name = self.name(array)
        if SAVED in array:
            length = pitch(self.loop.size(array.partition(SAVED)[2]) or 0)
            return f"{name}[{self._saved_row} * {length} + {self.offset(array, indices)}]"
        if array in (*self.plan.staged, *self.plan.transposed) and not self._second_pass:
            column = self.offset(array, (ir.integer(0), *indices[1:]))
            if array in self.plan.transposed:
                return f"{name}mine[{column} * pf::WARP]"
            return f"{name}tile[row * {pitch(self.plan.width(array))} + {column}]"
        if array in self.loop.by_row:
            return super().element(array, (Text(ir.INT, "(first + row)"), *indices[1:]))
        if array in self.plan.shared_parameters and not self._second_pass:
            return f"{name}shared[{self.offset(array, indices)}]"
        return super().element(array, indices)

    def identity(self, each: Accumulator, dtype: np.dtype) -> str:
        return f"({c_type(dtype)}){self.const(ir.Const(dtype, each.identity))}"

    def flush_due(self, each: Accumulator, rows_each: int) -> str:
        """Return the C++ condition for flushing partial sums to the wide totals after this tile."""
        if each.partial == each.wide:
            return "last"
        return f"last || tiles % {each.tiles_between_flushes(rows_each)} == 0"

    def term(self, value: ir.Expr, dtype: np.dtype) -> str:
        """Render an update's value as `dtype`, without a needless cast to a wider type and back."""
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
        if each.storage == Storage.THREAD_SHARED:
            offset = f"{offset} * THREADS"
        update = "update_atomically" if each.storage in ATOMIC else "update"
        value = self.term(node.value, each.partial)
        return [f"rd::{update}({self.name(node.array)}[{offset}], {value}, {operator(each)});"]

    def check(self, node: ir.Check) -> list[str]:
        """Render a check. The earliest row's failure is reported, as in the sequential loop."""
        number = next(
            n
            for n, check in enumerate(self.loop.checks)
            if check.where == node.where and check == node
        )
        code = f"(done + first + row) * {len(self.loop.checks)} + {number}"
        return [
            f"if (!{self.expression(node.condition)}) {{",
            f"    pf::atomic_min<int64_t>(status, {code});",
            "    return;",
            "}",
        ]

    def save(self, node: Save) -> list[str]:
        lines = [
            f"{self.saved(name)} = {self.expression(value)};"
            for name, value in zip(node.names, node.values, strict=True)
        ]
        for copy, array in node.arrays.items():
            size = self.loop.size(array) or 0
            unrolled = _PARTIAL_UNROLLING if array in self._in_memory else size
            target = f"{self.name(copy)} + {self._saved_row} * {pitch(size)}"
            lines.append(f"rd::save<{size}, {unrolled}>({target}, {self.name(array)});")
        return [*lines, f"{self.saved(node.flag)} = true;"] if node.flag else lines

    def for_(self, node: ir.For) -> list[str]:
        return [f"#pragma unroll {self._unrolling(node)}".strip(), *super().for_(node)]

    def _unrolling(self, loop: ir.For) -> int | str:
        """Return the factor for `#pragma unroll`, or "" to unroll the loop fully.

        Short loops are fully unrolled, so that their values can stay in registers. Left to itself,
        the compiler would unroll long ones too, and then spill the loads that it hoists.
        """
        if not self.plan.options.unroll:
            return 1
        inside = list(ir.walk(loop.body))
        loops = [loop, *(node for node in inside if isinstance(node, ir.For))]
        touched = {name for node in inside for name in (ir.target(node), *ir.reads(node))}
        if self._indexes_registers(loop) or (
            self._unrolled_length((loop,)) <= self.plan.budget.unrolled_statements
            and max(map(self._trips, loops)) <= _LONGEST_IN_REGISTERS
            and self._in_memory.isdisjoint(touched)
        ):
            return ""
        return _PARTIAL_UNROLLING if self._unrolled_length(loop.body) <= _SHORT_BODY else 1

    def _trips(self, node: ir.Stmt) -> int:
        if not isinstance(node, ir.For):
            return 1
        low, high = self._ranges[node.counter]
        return 1 + (high - low) // abs(node.step)

    def _unrolled_length(self, block: ir.Block) -> int:
        return sum(
            self._trips(node) * max(1, sum(map(self._unrolled_length, ir.blocks(node))))
            for node in block
        )

    def _indexes_registers(self, loop: ir.For) -> bool:
        return any(
            isinstance(node, ir.Accumulate)
            and self.plan.accumulators[node.array].storage == Storage.REGISTERS
            and any(loop.counter in ir.reads(index) for index in node.indices)
            for node in ir.walk(loop.body)
        )
