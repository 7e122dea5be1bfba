"""Decides where each array and reduction object lives, within a block's shared memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from typing import Any

import numpy as np

from phasefit.errors import InputError
from phasefit.reductions.cuda.sites import Handover, Postponer, repeats
from phasefit.reductions.cuda.survey import Survey
from phasefit.translate import ir

WARP = 32
# What any card gives a block unasked. Several such blocks fit on a multiprocessor, less alignment.
_SHARED_BYTES = 47 << 10
_COLUMN_BYTES = 24 << 10
_TILE_BYTES = 16 << 10
_REGISTER_BYTES = 192
_PREFETCH_REGISTERS = 32
# The driver reserves this for every thread that the card can hold: some 270,000.
_LOCAL_BYTES = 32 << 10
# A larger object has one copy for the whole grid.
_BLOCK_COPY_BYTES = 512 << 10
# A narrow partial sum takes about this many terms before it is added to a wide one.
_NARROW_TERMS = 128
# With no more rows than this, a block's narrow integer sums cannot overflow.
ROWS_PER_BLOCK = 1 << 23

SPACE: Mapping[str, Sequence[Any]] = {
    "threads": (128, 256, 64, 32),
    "rows_per_thread": (8, 4, 2, 1),
    "patch": (8, 4, 2, 1),
}


@dataclass(frozen=True)
class Options:
    """The sizes are upper limits. Each switch turns one optimisation off."""

    threads: int = 128
    rows_per_thread: int = 8
    patch: int = 8
    staging: bool = True
    prefetch: bool = True
    shared_parameters: bool = True
    thread_copies: bool = True
    block_copies: bool = True
    ownership: bool = True
    narrow_partials: bool = True
    unroll: bool = True

    @classmethod
    def space(cls) -> dict[str, Sequence[Any]]:
        return {field.name: SPACE.get(field.name, (True, False)) for field in fields(cls)}

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Options":
        space, chosen = cls.space(), {}
        for name, value in (given or {}).items():
            if name not in space:
                raise InputError(f"{name!r} is no option on a GPU. These are: {', '.join(space)}.")
            if value not in space[name]:
                raise InputError(f"the option {name} must be one of {space[name]}, not {value!r}")
            chosen[name] = type(space[name][0])(value)
        return cls(**chosen)


class Home(Enum):
    REGISTERS = "a copy in each thread's registers"
    COLUMNS = "a copy for each thread, in shared memory"
    OWNED_SHARED = "a copy for each block in shared memory, each element summed by one owner"
    OWNED_GLOBAL = "a copy for each block in global memory, each element summed by one owner"
    ATOMIC_SHARED = "a copy for each block in shared memory, updated atomically"
    ATOMIC_GLOBAL = "one copy in global memory, updated atomically"


PER_THREAD = (Home.REGISTERS, Home.COLUMNS)
OWNED = (Home.OWNED_SHARED, Home.OWNED_GLOBAL)
ATOMIC = (Home.ATOMIC_SHARED, Home.ATOMIC_GLOBAL)


@dataclass
class Accumulator:
    name: str
    op: str
    identity: Any
    size: int | None
    wide: np.dtype
    narrow: np.dtype
    """The type of short partial sums."""
    repeats: float
    """The most times that one row updates one element."""
    home: Home = Home.ATOMIC_GLOBAL

    @property
    def order_matters(self) -> bool:
        return self.wide.kind == "f" and self.op in ("add", "multiply")

    @property
    def partial(self) -> np.dtype:
        """The type in which rows add to it. A block's atomic sum is too long for float32."""
        if self.home == Home.ATOMIC_GLOBAL or (self.home in ATOMIC and self.order_matters):
            return self.wide
        return self.narrow

    def tiles_between_drains(self, rows_each: int) -> int:
        """How long a thread may keep a partial sum to which it adds `rows_each` rows a tile."""
        return max(1, int(_NARROW_TERMS // (rows_each * max(self.repeats, 1))))

    def bytes(self, dtype: np.dtype) -> float:
        return self.size * dtype.itemsize if self.size else math.inf


def pitch(width: int) -> int:
    """A row's length in shared memory: odd, so that a column is spread over the banks."""
    return width | 1


class Plan:
    def __init__(self, loop: Survey, options: Options) -> None:
        self.loop, self.options = loop, options
        self._check_local_arrays()
        self.postponer = Postponer(loop)
        self.accumulators = {name: self._accumulator(name) for name in loop.totals}
        self._room: float = _SHARED_BYTES
        smallest_first = sorted(self.accumulators.values(), key=lambda each: each.bytes(each.wide))
        if options.thread_copies:
            self._give_threads_copies(smallest_first)
        rest = [each for each in smallest_first if each.home not in PER_THREAD]
        waiting = self._shape_tile([each.name for each in rest if self._should_wait(each)])
        for each in rest if options.block_copies else ():
            if each.name in waiting:
                fits = self._take(each.bytes(each.wide))
                each.home = Home.OWNED_SHARED if fits else Home.OWNED_GLOBAL
            elif self._take(each.bytes(each.wide if each.order_matters else each.narrow)):
                each.home = Home.ATOMIC_SHARED
        self.shared_parameters = [
            name for name in self._parameters() if self._take(self._bytes(name))
        ]

    @property
    def tile_rows(self) -> int:
        return self.threads * self.rows_per_thread

    @property
    def handovers(self) -> list[Handover]:
        return [node for node in ir.walk(self.body) if isinstance(node, Handover)]

    @property
    def prefetches(self) -> bool:
        words = sum(self.width(name) * -(-self._itemsize(name) // 4) for name in self.staged)
        return self.options.prefetch and words * self.rows_per_thread <= _PREFETCH_REGISTERS

    @property
    def parameters_fit_registers(self) -> bool:
        return sum(map(self._bytes, self.shared_parameters)) <= _REGISTER_BYTES

    @property
    def is_reproducible(self) -> bool:
        return not any(
            each.home in ATOMIC and each.order_matters for each in self.accumulators.values()
        )

    def width(self, name: str) -> int:
        return self.loop.size(name, 1) or 0

    def describe(self) -> Iterator[str]:
        yield f"Blocks of {self.threads} threads take {self.tile_rows} rows at a time."
        ahead = ", loaded a tile ahead" if self.prefetches else ""
        places = dict.fromkeys(self.staged, f"staged in shared memory by coalesced loads{ahead}")
        places |= dict.fromkeys(self.shared_parameters, "copied to shared memory")
        places |= {name: each.home.value for name, each in self.accumulators.items()}
        for name, place in places.items():
            yield f"{self.loop.spelling.get(name, name)}: {place}"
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
            if wide.kind == "f" and all(map(_is_single, values)):
                narrow = np.dtype(np.float32)
            elif wide == ir.INT and all(
                abs(end) * count * ROWS_PER_BLOCK < 2**31 for v in values for end in ranges.of(v)
            ):
                narrow = np.dtype(np.int32)
        elif total.op in ("min", "max") and wide.kind == "f" and self.options.narrow_partials:
            narrow = np.dtype(np.float32) if all(map(_is_single, values)) else wide
        identity = wide.type(total.identity).item()
        return Accumulator(name, total.op, identity, self.loop.size(name), wide, narrow, count)

    def _give_threads_copies(self, accumulators: Sequence[Accumulator]) -> None:
        registers: float = _REGISTER_BYTES
        columns: float = _COLUMN_BYTES
        threads = self.options.threads
        for each in accumulators:
            own = each.bytes(each.narrow)
            if own <= registers and self._has_fixed_indices(each.name):
                each.home, registers = Home.REGISTERS, registers - own
            elif own * threads <= columns:
                each.home, columns = Home.COLUMNS, columns - own * threads
                self._room -= own * threads
            else:
                continue
            self._room -= each.bytes(each.wide) * (threads // WARP)

    def _has_fixed_indices(self, name: str) -> bool:
        """Whether unrolling turns every index into a constant, as registers need."""
        fixed: set[str] = set()
        for node in self.loop.statements:
            if isinstance(node, ir.For) and ir.reads(node) <= fixed:
                low, high = self.loop.ranges.variables[node.counter]
                if high - low < _REGISTER_BYTES:
                    fixed.add(node.counter)
            elif isinstance(node, ir.Accumulate) and node.array == name:
                if any(ir.reads(index) - fixed for index in node.indices):
                    return False
                if not self.options.unroll and any(map(ir.reads, node.indices)):
                    return False
        return True

    def _should_wait(self, each: Accumulator) -> bool:
        if not (self.options.ownership and self.options.block_copies):
            return False
        body = self.postponer.rewrite({each.name})
        if body is None or each.bytes(each.wide) > _BLOCK_COPY_BYTES:
            return False
        # Atomics are quicker for a few scattered elements a row, but only if any order will do.
        sites = [
            site for node in ir.walk(body) if isinstance(node, Handover) for site in node.sites
        ]
        return each.order_matters or any(site.cells >= WARP // 2 for site in sites)

    def _shape_tile(self, waiting: list[str]) -> list[str]:
        """Choose the block's size and what it stages. Returns the objects that can still wait."""
        inputs = sorted(filter(self._is_worth_staging, self.loop.by_row))
        for objects, self.staged in ((waiting, inputs), (waiting, []), ([], inputs), ([], [])):
            self.body = self.postponer.rewrite(objects) or ()
            row_bytes = sum(pitch(self.width(name)) * self._itemsize(name) for name in self.staged)
            row_bytes += sum(map(self._handover_bytes, self.handovers))
            if WARP * row_bytes <= self._room:
                waiting = objects
                break
        self.threads = _halved(self.options.threads, row_bytes, self._room)
        block_bytes = self.threads * row_bytes
        most = self.options.rows_per_thread
        self.rows_per_thread = _halved(most, block_bytes, min(self._room, _TILE_BYTES))
        self._room -= self.rows_per_thread * block_bytes
        return waiting

    def _is_worth_staging(self, name: str) -> bool:
        """Staging loads whole rows, which is a waste where few of their columns are read."""
        if not self.options.staging or name in self.loop.outputs or not self.width(name):
            return False
        spans = [map(self.loop.ranges.of, load.indices[1:]) for load in self.loop.accesses[name]]
        read = sum(math.prod(high - low + 1 for low, high in span) for span in spans)
        return 4 * read >= self.width(name)

    def _handover_bytes(self, node: Handover) -> int:
        values = sum(value.dtype.itemsize for value in node.values.values())
        arrays = sum(
            pitch(self.loop.size(a) or 0) * self._itemsize(a) for a in node.arrays.values()
        )
        return values + arrays + bool(node.flag)

    def _parameters(self) -> list[str]:
        """The arrays that every row may read any part of, smallest first."""
        names = self.loop.accesses.keys() - self.loop.outputs - self.loop.by_row
        return sorted(sorted(names), key=self._bytes) if self.options.shared_parameters else []

    def _bytes(self, name: str) -> float:
        return (self.loop.size(name) or math.inf) * self._itemsize(name)

    def _itemsize(self, name: str) -> int:
        return self.loop.array(name).dtype.itemsize

    def _take(self, size: float) -> bool:
        """Claim shared memory, if there is enough left."""
        if fits := size + 16 <= self._room:
            self._room -= size + 16
        return fits


def _halved(count: int, bytes_each: int, room: float) -> int:
    while count > 1 and count * bytes_each > room:
        count //= 2
    return count


def _is_single(value: ir.Expr) -> bool:
    """Whether float32 holds a term exactly."""
    if isinstance(value, ir.Const):
        return abs(value.value) <= 256 and value.value == int(value.value)
    source = value.value if isinstance(value, ir.Cast) else value
    return source.dtype in (np.float32, np.bool_)
