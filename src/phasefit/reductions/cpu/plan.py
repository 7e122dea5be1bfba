"""How a loop will run on the CPU: the block of rows, and where every array lives."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from phasefit.reductions.cpu.inner import InnerLoops
from phasefit.reductions.cpu.options import Options
from phasefit.reductions.cpu.pace import Pace
from phasefit.reductions.cpu.variance import Branches, Variance
from phasefit.reductions.independence import accesses
from phasefit.reductions.loop import Loop
from phasefit.reductions.scopes import Path, located
from phasefit.reductions.tiling import Tiling, constant_range, work
from phasefit.translate import ir
from phasefit.translate.llvm.native import Target
from phasefit.translate.llvm.operators import INLINE_FUNCTIONS
from phasefit.translate.ranges import LARGEST_EXTENT, Ranges

FLOAT32 = np.dtype(np.float32)
CACHE_LINE = 64
# Lane partials are added to their float64 totals after each lane has taken this many rows.
ROWS_PER_PARTIAL = 256
# Each of these should stay within a core's second-level cache.
_LARGEST_PARTIALS = 512 << 10
_LARGEST_STAGE = 512 << 10
# Local arrays are as many times larger as a block has rows.
_LARGEST_LOCALS = 4 << 20
_LONGEST_BLOCK = 128
# A scatter is quicker to more targets than this, or to rows wide enough for vectors of their own.
_TARGETS_PER_LANE, _WIDEST_MASKED = 1.5, 4


class Form(NamedTuple):
    """What a plan takes from the arguments."""

    simd: bool | str  # As the option.
    layouts: tuple[tuple[str, str], ...]  # "C", "F", or "A" for any other strides.
    shared: frozenset[str]  # Reduction objects too large for a copy in every thread.


@dataclass(frozen=True)
class Region:
    """Part of a thread's workspace: `size` elements of `lanes` values each."""

    dtype: np.dtype
    size: int
    lanes: int

    @property
    def nbytes(self) -> int:
        return -(-self.size * self.lanes * self.dtype.itemsize // CACHE_LINE) * CACHE_LINE


class Plan:
    def __init__(self, loop: Loop, form: Form, options: Options, target: Target) -> None:
        self.loop, self.form, self.options, self.target = loop, form, options, target
        self.layouts: Mapping[str, str] = dict(form.layouts)
        self.is_inner = form.simd == "inner"
        # For one row at a time, as for those that do not fill a block.
        self.scalar = Branches(
            InnerLoops(loop).function if self.is_inner else loop.function
        ).function
        self.checks = list(dict.fromkeys(
            (node.where, node.error, node.message)
            for node in ir.walk(self.scalar.body)
            if isinstance(node, ir.Check)
        ))  # fmt: skip
        names = [node.array for node in ir.walk(self.scalar.body) if isinstance(node, ir.Allocate)]
        self.lanes = self._block_rows(names) if form.simd is True else 1
        self.locals = {n: Region(loop.array(n).dtype, self.size(n) or 0, self.lanes) for n in names}
        self.tiling = Tiling(self.scalar, options.tile if self.lanes > 1 else 1)
        self.vector = self.tiling.function
        self.variance = Variance(self.vector.body, loop.counter)
        self.ranges = Ranges(self.vector, {loop.counter: (loop.first_row, LARGEST_EXTENT)})
        self.pace = Pace(Ranges(self.scalar, {loop.counter: (loop.first_row, LARGEST_EXTENT)}))
        self.stages = dict(self._stages()) if self.lanes > 1 and options.transpose else {}
        stored = {node.array for node in ir.walk(self.vector.body) if isinstance(node, ir.Store)}
        self.written_back = sorted(stored & self.stages.keys())
        # While the longest inner loop computes, the next block is fetched, a part in each trip.
        loops = [n for n in self.vector.body if isinstance(n, ir.For) and constant_range(n)]
        self.prefetcher = max(loops, key=lambda node: work((node,)), default=None)
        # Sums whose terms stay in float32 for a while.
        self.narrow = set(loop.totals) if options.narrow_partials else set()
        for node, path in located(self.scalar.body):
            if isinstance(node, ir.Accumulate) and not _is_short_sum(node, path):
                self.narrow.discard(node.array)
        self.partials = dict(self._partials()) if self.lanes > 1 and options.lane_partials else {}

    def size(self, name: str, first_axis: int = 0) -> int | None:
        shape = self.loop.array(name).shape[first_axis:]
        return None if None in shape else math.prod(size or 0 for size in shape)

    def is_adjacent(self, array: str, axis: int) -> bool:
        """Whether neighbours along an axis are neighbours in memory."""
        layout = self.layouts[array]
        return self.size(array, axis + 1) == 1 if layout == "C" else (layout, axis) == ("F", 0)

    def register_lanes(self, dtype: np.dtype) -> int:
        return min(self.lanes, self.target.vector_bytes // dtype.itemsize)

    def _block_rows(self, local_arrays: list[str]) -> int:
        """Enough to fill a few registers with the type that the innermost loop computes in."""
        floats = [
            (sum(not isinstance(outer, ir.If) for outer, _ in path), part.dtype.itemsize)
            for node, path in located(self.scalar.body)
            for part in ir.subexpressions(node)
            if isinstance(part, ir.Load | ir.Apply) and part.dtype.kind == "f"
        ]
        vectors = self.options.vectors
        if vectors == "auto":
            # A loop or a polynomial is one long chain, and several vectors run theirs side by side.
            chained = any(
                isinstance(part, ir.For | ir.While) or getattr(part, "op", "") in INLINE_FUNCTIONS
                for node in ir.walk(self.scalar.body)
                for part in (node, *ir.subexpressions(node))
            )
            vectors = self.target.registers // 8 if chained else 1
        lanes = min(
            _LONGEST_BLOCK, vectors * self.target.vector_bytes // max(floats, default=(0, 4))[1]
        )
        row_bytes = sum(
            (self.size(n) or 0) * self.loop.array(n).dtype.itemsize for n in local_arrays
        )
        while lanes > 1 and lanes * row_bytes > _LARGEST_LOCALS:
            lanes //= 2
        return lanes

    def _stages(self) -> Iterator[tuple[str, Region]]:
        """Inputs whose block is transposed first, so that a column of it is one vector."""
        row = ir.Var(ir.INT, self.loop.counter)
        for name in sorted(self.loop.spanning & self.layouts.keys()):
            found, kind = list(accesses(self.vector.body, name)), self.loop.array(name)
            columns = {each.indices[1:] for each in found if each.indices[0] == row}
            columns = {column for column in columns if not self.variance.varies(*column)}
            region = Region(kind.dtype, self.size(name, 1) or 0, self.lanes)
            swept = any(ir.reads(index) for column in columns for index in column)
            if all(isinstance(each, ir.Load) for each in found):
                is_possible = self.layouts[name] == "C" or len(kind.shape) == 2
            else:  # Then every access must go to the transposed copy.
                is_possible = self.layouts[name] == "C" and all(
                    each.indices[0] == row and each.indices[1:] in columns for each in found
                )
            if (
                is_possible
                and (swept or 2 * len(columns) >= region.size)
                and region.size > 1
                and region.nbytes <= _LARGEST_STAGE
            ):
                yield name, region

    def _partials(self) -> Iterator[tuple[str, Region]]:
        """Objects that get a vector for each element, where all rows update one, or one of few."""
        for name, total in self.loop.totals.items():
            dtype = FLOAT32 if name in self.narrow else total.dtype
            region = Region(dtype, self.size(name) or 0, self.register_lanes(dtype))
            found = accesses(self.vector.body, name)
            uniform = any(
                not self.variance.varies(*each.indices) or self._few_targets(each, region)
                for each in found
            )
            if uniform and dtype != ir.BOOL and 0 < region.nbytes <= _LARGEST_PARTIALS:
                yield name, region

    def is_masked(self, node: ir.Accumulate) -> bool:
        """Whether an update visits each possible target, with a mask of the rows that chose it."""
        return node.array in self.partials and self._few_targets(node, self.partials[node.array])

    def _few_targets(self, node: Any, region: Region) -> bool:
        """Then that is quicker than a scatter, whose rows keep waiting for each other's stores."""
        first, *rest = node.indices
        targets, width = self.loop.array(node.array).shape[0], self.size(node.array, 1)
        return (
            self.options.masking
            and self.variance.varies(first)
            and not self.variance.varies(*rest)
            and 0 < (targets or 0) <= _TARGETS_PER_LANE * region.lanes
            and 0 < (width or 0) <= _WIDEST_MASKED
        )

    def describe(self) -> Iterator[str]:
        user_names, bits = self.loop.user_names, 8 * self.target.vector_bytes
        if self.is_inner:
            yield f"one row at a time, with {bits}-bit vectors along its innermost loops"
        elif self.lanes == 1:
            yield "one row at a time"
        else:
            yield f"blocks of {self.lanes} rows, across the lanes of {bits}-bit vectors"
        for name in self.stages:
            yield f"{user_names[name]}: each block is transposed"
        for node in self.tiling.tiled:
            yield f"line {node.where.line}: register tiles of {self.options.tile} iterations"
        for name, total in self.loop.totals.items():
            home = f"a {total.dtype} copy for each thread"
            if name in self.form.shared:
                home = f"one {total.dtype} copy, updated atomically"
                if total.dtype.kind == "f" and total.op in ("add", "multiply"):
                    home += ", so its last bits may differ between runs"
            if name in self.partials:
                home += f"; {self.partials[name].dtype} partials in each lane"
            yield f"{user_names[name]}: {home}"


def _is_short_sum(node: ir.Accumulate, path: Path) -> bool:
    """Whether an inner loop adds one float32 product to each element, for each row.

    There the conversion to float64 would be most of the work, and the terms are rounded already.
    A count of rows is exact in float32 for as long as a partial lasts.
    """
    indices = set(node.indices)
    loops = [outer for outer, _ in path if not isinstance(outer, ir.If)]
    match node.op, node.value:
        case "add", ir.Const(ir.FLOAT, 1.0):
            return not loops
        case "add", ir.Cast(_, ir.Apply(dtype, "multiply") | ir.Var(dtype)) if dtype == FLOAT32:
            counters = (ir.Var(ir.INT, ir.target(loop) or "") for loop in loops)
            product = isinstance(node.value.value, ir.Apply) or len(loops) > 1
            return product and bool(loops) and indices.issuperset(counters)
    return False
