"""Decides where each array and reduction object of a loop is kept on the GPU.

A block works on a tile of rows at a time, one or a few for each thread. Each reduction object gets
the first storage that suits it:

1. A small object has a private copy for each thread, in registers or shared memory.
2. In a larger one, each element has one owner, which sums all rows' terms for it (see `owners`). If
   the object and the tile fit in shared memory, the owners are the block's own threads. Otherwise
   they run in a second kernel.
3. Anything else is updated with atomics, in shared memory if it fits.

For example, `sums[keys[i], j] += values[i, j]` gets a copy for each thread if `sums` is 5 × 2,
owners in the block if it is 60 × 20, and a second kernel if it is 9,000 × 4.

Shared memory is limited so that 16 warps fit on a multiprocessor.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

from phasefit.reductions.cuda.access_analysis import AccessAnalysis
from phasefit.reductions.cuda.deferred_updates import Save, UpdateDeferrer, repeats
from phasefit.reductions.cuda.options import BLOCK_SIZES, WARP, Options, RegisterBudget, shared_room
from phasefit.reductions.tiling import Tiling, work
from phasefit.translate import ir

# The shared memory that each thread may take for its private copies, and for its rows of a tile.
_THREAD_COPY_BYTES = 192
_TILE_BYTES = 128
_LIGHT_ROW = 1000  # In statements. Heavier rows gain nothing from a longer tile.
# Wide rows are transposed in strips of this many bytes, which are whole sectors of memory.
_STRIP_BYTES = 64
# The limit on a row's local arrays. The driver reserves that memory for every thread that the card
# can hold, which is some 270,000.
_LOCAL_BYTES = 32 << 10
# Rows that each touch a few elements of an object larger than this seldom collide.
_SPARSE_OBJECT_BYTES = 512 << 10
# A narrow partial sum takes about this many terms before it is added to a wide one.
_NARROW_TERMS = 128
# With no more rows than this, a block's narrow integer sums cannot overflow.
ROWS_PER_BLOCK = 1 << 23


class Storage(Enum):
    """Where a reduction object is summed. The values are shown by `explain`."""

    REGISTERS = "a copy in each thread's registers"
    THREAD_SHARED = "a copy for each thread, in shared memory"
    OWNED_SHARED = "a copy for each block in shared memory, each element summed by one owner"
    SECOND_PASS = "summed in a second pass that is tiled over it, each element by one owner"
    ATOMIC_SHARED = "a copy for each block in shared memory, updated atomically"
    ATOMIC_GLOBAL = "one copy in global memory, updated atomically"


PER_THREAD = (Storage.REGISTERS, Storage.THREAD_SHARED)
ATOMIC = (Storage.ATOMIC_SHARED, Storage.ATOMIC_GLOBAL)
PER_BLOCK = (*PER_THREAD, Storage.OWNED_SHARED, Storage.ATOMIC_SHARED)


@dataclass
class Accumulator:
    """The plan for one reduction object. Its totals have the type `wide`."""

    name: str
    op: str
    identity: Any
    size: int | None
    wide: np.dtype
    narrow: np.dtype
    """The type of short partial sums."""
    repeats: float
    """The most times that one row updates one element."""
    storage: Storage = Storage.ATOMIC_GLOBAL

    @property
    def order_matters(self) -> bool:
        return self.wide.kind == "f" and self.op in ("add", "multiply")

    @property
    def partial(self) -> np.dtype:
        """The type in which rows add to the object.

        An atomic sum has too many terms for float32, so it is wide.
        """
        if self.storage == Storage.ATOMIC_GLOBAL or (self.storage in ATOMIC and self.order_matters):
            return self.wide
        return self.narrow

    def tiles_between_flushes(self, rows_each: int) -> int:
        """Return for how many tiles a narrow sum may grow, at `rows_each` rows from each tile."""
        return max(1, int(_NARROW_TERMS // (rows_each * max(self.repeats, 1))))

    def bytes(self, dtype: np.dtype) -> float:
        return self.size * dtype.itemsize if self.size else math.inf


def pitch(width: int) -> int:
    """Return a row's padded length in shared memory. It is odd, to avoid bank conflicts."""
    return width | 1


def best_plan(
    loop: AccessAnalysis, options: Options, budget: RegisterBudget, shared_bytes: int
) -> "Plan":
    """Plan for each block size, and return the plan that leaves least in global memory.

    The smallest block wins a tie. A larger one needs fewer copies of objects and parameters, so
    more may fit. `shared_bytes` is the most shared memory that the card gives one block.
    """
    sizes = BLOCK_SIZES if budget.capped else BLOCK_SIZES[:1]
    sizes = (options.threads,) if isinstance(options.threads, int) else sizes
    plans = (Plan(loop, options, budget, size, shared_room(size, shared_bytes)) for size in sizes)
    return min(plans, key=Plan.off_chip)


class Plan:
    """A loop's plan for blocks of `threads` threads, each with `room` bytes of shared memory.

    `body` is a row's code after updates have been deferred. The inputs in `staged` are loaded
    through shared memory, and those in `transposed` are too wide for that.
    """

    def __init__(
        self,
        loop: AccessAnalysis,
        options: Options,
        budget: RegisterBudget,
        threads: int,
        room: float,
    ) -> None:
        self.loop, self.options, self.budget, self.threads = loop, options, budget, threads
        self._room = room
        self._check_local_arrays()
        self.deferrer = UpdateDeferrer(loop)
        self.accumulators = {name: self._accumulator(name) for name in loop.totals}
        smallest_first = sorted(self.accumulators.values(), key=lambda each: each.bytes(each.wide))
        if options.thread_copies:
            self._give_threads_copies(smallest_first)
        rest = [each for each in smallest_first if each.storage not in PER_THREAD]
        self._place_owners([each for each in rest if self._should_be_owned(each)])
        for each in rest if options.block_copies else ():
            size = each.bytes(each.wide if each.order_matters else each.narrow)
            if each.storage == Storage.ATOMIC_GLOBAL and self._take(size):
                each.storage = Storage.ATOMIC_SHARED
        self.shared_parameters = [
            name for name in self._parameters() if self._take(self._bytes(name))
        ]
        self._lengthen_tile()
        factor = min(options.tile, budget.side) if options.unroll else 1
        self.tiling = _LongLoops(replace(loop.function, body=self.body), factor)

    def off_chip(self) -> tuple[int, ...]:
        """Count what is left in global memory, with the costliest kind first."""
        storages = [each.storage for each in self.accumulators.values()]
        unshared = len(self._parameters()) - len(self.shared_parameters)
        return (
            storages.count(Storage.ATOMIC_GLOBAL),
            self.second_pass,
            len(self.transposed),
            unshared,
        )

    @property
    def tile_rows(self) -> int:
        return self.threads * self.rows_per_thread

    @property
    def saves(self) -> list[Save]:
        return [node for node in ir.walk(self.body) if isinstance(node, Save)]

    @property
    def prefetched_words(self) -> int:
        """The number of registers into which each thread prefetches the next tile, or 0."""
        words = sum(self.width(name) * -(-self._itemsize(name) // 4) for name in self.staged)
        words *= self.rows_per_thread
        return words if self.options.prefetch and words <= self.budget.prefetched_words else 0

    @property
    def parameters_fit_registers(self) -> bool:
        return sum(map(self._bytes, self.shared_parameters)) <= self.budget.object_bytes

    @property
    def is_reproducible(self) -> bool:
        return not any(
            each.storage in ATOMIC and each.order_matters for each in self.accumulators.values()
        )

    def width(self, name: str) -> int:
        """Return the number of elements in one row of an array, or 0 if it is not fixed."""
        return self.loop.size(name, 1) or 0

    def strip(self, name: str) -> int:
        """Return how many columns of a wide input a warp transposes at a time."""
        return min(WARP, _STRIP_BYTES // self._itemsize(name))

    def describe(self) -> Iterator[str]:
        yield f"Blocks of {self.threads} threads take {self.tile_rows} rows at a time."
        ahead = ", loaded a tile ahead" if self.prefetched_words else ""
        places = dict.fromkeys(self.staged, f"staged in shared memory by coalesced loads{ahead}")
        places |= dict.fromkeys(self.transposed, "transposed by each warp, for coalesced loads")
        places |= dict.fromkeys(self.shared_parameters, "copied to shared memory")
        places |= {name: each.storage.value for name, each in self.accumulators.items()}
        for name, place in places.items():
            yield f"{self.loop.user_names.get(name, name)}: {place}"
        for node in self.tiling.tiled:
            factor = self.tiling.factor
            yield f"The loop on line {node.where.line} runs {factor} iterations at once."
        if not self.is_reproducible:
            yield "Atomic sums of floats come in no fixed order, so their last bits may vary."

    def _check_local_arrays(self) -> None:
        local = {node.array: node for node in self.loop.statements if isinstance(node, ir.Allocate)}
        size = 0
        for name, node in local.items():
            size += (self.loop.size(name) or 0) * self._itemsize(name)
            if size > _LOCAL_BYTES:
                raise node.where.refuse(
                    f"each iteration's own arrays take {size:,} bytes, too many for a GPU thread",
                    f"Keep them under {_LOCAL_BYTES:,}, or use device='cpu'.",
                )

    def _accumulator(self, name: str) -> Accumulator:
        total, ranges = self.loop.totals[name], self.loop.ranges
        # Shuffles and atomics take nothing narrower than four bytes.
        wide = total.dtype if total.dtype.itemsize >= 4 else np.dtype(np.int32)
        updates = [
            pair for pair in repeats(self.loop.function.body, ranges) if pair[0].array == name
        ]
        count, narrow = sum(times for _, times in updates), wide
        values = [update.value for update, _ in updates]
        if total.op == "add" and count <= _NARROW_TERMS and self.options.narrow_partials:
            if wide.kind == "f" and all(map(_fits_float32, values)):
                narrow = np.dtype(np.float32)
            elif wide == ir.INT and all(
                abs(end) * count * ROWS_PER_BLOCK < 2**31 for v in values for end in ranges.of(v)
            ):
                narrow = np.dtype(np.int32)
        elif total.op in ("min", "max") and wide.kind == "f" and self.options.narrow_partials:
            narrow = np.dtype(np.float32) if all(map(_fits_float32, values)) else wide
        identity = wide.type(total.identity).item()
        return Accumulator(name, total.op, identity, self.loop.size(name), wide, narrow, count)

    def _give_threads_copies(self, accumulators: Sequence[Accumulator]) -> None:
        registers: float = self.budget.object_bytes
        columns: float = min(_THREAD_COPY_BYTES, self._room // (2 * self.threads))
        for each in accumulators:
            own, by_warp = each.bytes(each.narrow), each.bytes(each.wide) * self.threads / WARP
            if own <= registers and self._has_fixed_indices(each.name) and self._take(by_warp):
                each.storage, registers = Storage.REGISTERS, registers - own
            elif own <= columns and self._take(own * self.threads + by_warp):
                each.storage, columns = Storage.THREAD_SHARED, columns - own

    def _has_fixed_indices(self, name: str) -> bool:
        """Return whether unrolling makes every index of an object constant, as registers need."""
        fixed: set[str] = set()
        for node in self.loop.statements:
            if isinstance(node, ir.For) and ir.reads(node) <= fixed:
                low, high = self.loop.ranges.variables[node.counter]
                if high - low < self.budget.object_bytes:
                    fixed.add(node.counter)
            elif isinstance(node, ir.Accumulate) and node.array == name:
                if any(ir.reads(index) - fixed for index in node.indices):
                    return False
                if not self.options.unroll and any(map(ir.reads, node.indices)):
                    return False
        return True

    def _should_be_owned(self, each: Accumulator) -> bool:
        if not (self.options.ownership and self.options.block_copies):
            return False
        saves = (
            node
            for node in ir.walk(self.deferrer.rewrite({each.name}) or ())
            if isinstance(node, Save)
        )
        cells = [deferred.cells for node in saves for deferred in node.updates]
        # Atomics are quicker for a few scattered elements a row, but only if any order will do.
        in_order = each.order_matters and each.bytes(each.wide) <= _SPARSE_OBJECT_BYTES
        return bool(cells) and (in_order or max(cells) >= WARP // 2)

    def _place_owners(self, owned: Sequence[Accumulator]) -> None:
        """Choose between owners in the block and a second pass, and how rows reach the threads."""
        self.body = self.deferrer.rewrite([each.name for each in owned]) or ()
        self.staged = sorted(filter(self._is_worth_staging, self.loop.by_row))
        self.transposed: list[str] = []
        self.second_pass = False
        objects = sum(each.bytes(each.wide) + 16 for each in owned)
        if not self._take(objects + self.threads * self._row_bytes()):
            self.second_pass = bool(owned)
            read = {name for node in ir.walk(self.body) for name in ir.reads(node)}
            inputs, self.staged = sorted(read.intersection(self.staged), key=self.width), []
            for name in inputs:
                itemsize = self._itemsize(name)
                if self._take(self.threads * pitch(self.width(name)) * itemsize):
                    self.staged.append(name)
                elif self._take(self.threads * pitch(self.strip(name)) * itemsize):
                    self.transposed.append(name)
        for each in owned:
            each.storage = Storage.SECOND_PASS if self.second_pass else Storage.OWNED_SHARED

    def _lengthen_tile(self) -> None:
        """Give each thread several rows, if they are narrow and cheap and shared memory is left."""
        is_light = not self.transposed and work(self.body) <= _LIGHT_ROW
        rows, row_bytes = self.options.rows_per_thread if is_light else 1, self._row_bytes()
        while rows > 1 and not (
            rows * row_bytes <= _TILE_BYTES and self._take((rows - 1) * self.threads * row_bytes)
        ):
            rows //= 2
        self.rows_per_thread = rows

    def _row_bytes(self) -> int:
        """Return the shared memory that each row of a tile takes."""
        staged = sum(pitch(self.width(name)) * self._itemsize(name) for name in self.staged)
        return staged if self.second_pass else staged + self.saved_bytes

    @property
    def saved_bytes(self) -> int:
        """The bytes that each row saves for the deferred updates."""
        return sum(length * dtype.itemsize for dtype, length in self.saved_operands().values())

    def saved_operands(self) -> dict[str, tuple[np.dtype, int]]:
        """Return the type and length of each value or array that a row saves, by name."""
        found: dict[str, tuple[np.dtype, int]] = {}
        for node in self.saves:
            found |= {node.flag: (ir.BOOL, 1)} if node.flag else {}
            for name, value in zip(node.names, node.values, strict=True):
                found[name] = value.dtype, 1
            for name, array in node.arrays.items():
                found[name] = self.loop.array(array).dtype, pitch(self.loop.size(array) or 0)
        return found

    def _is_worth_staging(self, name: str) -> bool:
        """Return whether enough of an input's columns are read to repay loading whole rows."""
        if not self.options.staging or name in self.loop.outputs or not self.width(name):
            return False
        spans = [map(self.loop.ranges.of, load.indices[1:]) for load in self.loop.accesses[name]]
        read = sum(math.prod(high - low + 1 for low, high in span) for span in spans)
        return 4 * read >= self.width(name)

    def _parameters(self) -> list[str]:
        """Return the inputs of which any row may read any part, smallest first."""
        names = self.loop.accesses.keys() - self.loop.outputs - self.loop.by_row
        return sorted(sorted(names), key=self._bytes) if self.options.shared_parameters else []

    def _bytes(self, name: str) -> float:
        return (self.loop.size(name) or math.inf) * self._itemsize(name)

    def _itemsize(self, name: str) -> int:
        return self.loop.array(name).dtype.itemsize

    def _take(self, size: float) -> bool:
        """Reserve `size` bytes of shared memory if they are left, and return whether they were."""
        if fits := size + 16 <= self._room:
            self._room -= size + 16
        return fits


class _LongLoops(Tiling):
    """Tiles a loop only if an inner loop covers more columns than fit in a thread's registers."""

    def _can_tile(self, loop: ir.For) -> bool:
        inside = list(ir.walk(loop.body))
        ranges = (self._ranges.variables[n.counter] for n in inside if isinstance(n, ir.For))
        return (
            any(high - low >= WARP for low, high in ranges)
            and not any(isinstance(node, ir.Check | ir.Accumulate) for node in inside)
            and super()._can_tile(loop)
        )


def _fits_float32(value: ir.Expr) -> bool:
    """Return whether float32 holds a term exactly."""
    if isinstance(value, ir.Const):
        return abs(value.value) <= 256 and value.value == int(value.value)
    source = value.value if isinstance(value, ir.Cast) else value
    return source.dtype in (np.float32, np.bool_)
