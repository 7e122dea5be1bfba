"""Lays out a loop's GPU memory and prepares its launches, for arguments of given shapes.

This takes far longer than a small kernel runs, so it is done once. Each call then takes one
allocation from the pool, and fills its own addresses and numbers into the launches.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from phasefit.device.arrays import DeviceArray
from phasefit.device.base import Gpu
from phasefit.device.kernels import LaunchTemplate
from phasefit.reductions.cuda.options import WARP
from phasefit.reductions.cuda.owners import SECOND_PASS_THREADS, GridOwners
from phasefit.reductions.cuda.plan import ROWS_PER_BLOCK, Storage
from phasefit.reductions.cuda.source import Source
from phasefit.reductions.loop import Arguments

# These limits depend on the card's total memory, not on what is free, so that every call adds its
# terms in the same order.
_CHUNK_BYTES = 256 << 20
_CHUNKS_PER_CARD = 8
_SCRATCH_BYTES = 2 << 30
_SCRATCHES_PER_CARD = 32
# The limit on all blocks' partial results. Each multiprocessor gets one block even beyond it.
_PARTIAL_BYTES = 16 << 20
# Host arrays up to this size are uploaded together, in one asynchronous copy.
_SMALL_BYTES = 64 << 10
_ALIGNMENT = 256
_WORD = 8


class Workspace:
    """The buffers and launches that a `Run` uses.

    All buffers lie in one allocation of `nbytes` bytes. `offsets` gives the place of each, by its
    key in `Source.parameters`. The status comes first and then the totals of the host's objects, so
    that one copy downloads them all.

    Arrays on the host are of three kinds. The `small` ones are uploaded together into that
    allocation, the `streamed` ones a chunk of rows at a time, and the `large` ones whole.

    The launches take their arguments from one table. It has the buffers' addresses, then the values
    of the arguments named in `given`, and then `constants`. The first three constants describe the
    chunk.
    """

    def __init__(self, gpu: Gpu, source: Source, arguments: Arguments, rows: range) -> None:
        self.rows = rows
        self.gpu, self.source, self.plan, self.loop = gpu, source, source.plan, source.loop
        self._properties = gpu.properties
        self._kernels = gpu.compile(source.text)
        self.offsets: dict[Hashable, int] = {}
        self.nbytes = 0
        self._values: dict[Hashable, Any] = {}  # Stand-in arguments, to check the launches with.
        self._classify(arguments)
        self._place_totals(arguments)
        self._place_inputs(arguments)
        self._size_chunks(arguments, len(rows))
        self._describe_arguments(arguments)
        grids = self._place_scratch()
        self._plan_launches(grids)

    def _classify(self, arguments: Arguments) -> None:
        loop = self.loop
        used = [*loop.accesses, *loop.totals]
        on_card = {name for name in used if isinstance(arguments[name], DeviceArray)}
        self.on_card = sorted(on_card)
        self.host_objects = [name for name in loop.totals if name not in on_card]
        self.card_objects = [name for name in loop.totals if name in on_card]
        on_host = sorted(loop.accesses.keys() - on_card)
        self.streamed = [name for name in on_host if name in loop.by_row]
        whole = [name for name in on_host if name not in loop.by_row]
        self.small = [
            name
            for name in whole
            if name not in loop.outputs and 0 < arguments[name].nbytes <= _SMALL_BYTES
        ]
        self.large = [name for name in whole if name not in self.small]
        kinds = ((name, loop.function.types[name]) for name in loop.function.parameters)
        self.numbers = {name: kind.type for name, kind in kinds if isinstance(kind, np.dtype)}
        # How far each array on the card moves from one row to the next.
        self.row_bytes = {
            name: arguments[name][:1].nbytes * (name in loop.by_row) for name in self.on_card
        }
        self.may_overflow = [
            (word, name)
            for word, (name, total) in enumerate(loop.totals.items(), start=1)
            if name in on_card and arguments[name].dtype != total.dtype and total.dtype.kind == "i"
        ]

    def _reserve(self, key: Hashable, length: int, dtype: Any, alignment: int = _ALIGNMENT) -> None:
        self.offsets[key] = -(-self.nbytes // alignment) * alignment
        self._values[key] = buffer = DeviceArray(0, (length,), np.dtype(dtype), None)
        self.nbytes = self.offsets[key] + buffer.nbytes

    def _place_totals(self, arguments: Arguments) -> None:
        self._reserve(("status", ""), 1 + len(self.loop.totals), np.int64)
        self.status_bytes = self.host_result_bytes = self.nbytes
        for name in (*self.host_objects, *self.card_objects):
            self._values["size", name] = size = math.prod(arguments[name].shape)
            self._reserve(("total", name), size, self.plan.accumulators[name].wide, _WORD)
            if name in self.host_objects:
                self.host_result_bytes = self.nbytes
        self.result_bytes = self.nbytes

    def _place_inputs(self, arguments: Arguments) -> None:
        for name in self.small:
            self._reserve(name, arguments[name].size, arguments[name].dtype, 2 * _WORD)
        self.small_end = self.nbytes

    def _size_chunks(self, arguments: Arguments, rows: int) -> None:
        """Choose the number of blocks, and the number of rows in each launch."""
        plan, card = self.plan, self._properties
        scratch = min(_SCRATCH_BYTES, card.memory_bytes // _SCRATCHES_PER_CARD)
        streamed = sum(arguments[name][:1].nbytes for name in self.streamed)
        saved = plan.saved_bytes if plan.second_pass else 0
        self.chunk_rows = min(
            rows,
            _fitting(min(_CHUNK_BYTES, card.memory_bytes // _CHUNKS_PER_CARD), streamed),
            _fitting(scratch, saved),
        )
        transposed = sum(plan.width(a) * self.loop.array(a).dtype.itemsize for a in plan.transposed)
        copy_bytes = int(sum(each.bytes(each.wide) for each in self.source.by_block))
        shape = plan.threads, self.source.dynamic_shared_bytes
        self._blocks = min(
            self.gpu.resident_blocks(self._kernels["reduce"], *shape),
            max(card.multiprocessors, _fitting(_PARTIAL_BYTES, copy_bytes)),
            _fitting(scratch, plan.threads * transposed),
            max(1, -(-self.chunk_rows // plan.tile_rows)),
        )
        most = ROWS_PER_BLOCK * (1 if plan.second_pass else self._blocks)
        self.chunk_rows = max(1, min(self.chunk_rows, most))

    def _describe_arguments(self, arguments: Arguments) -> None:
        self.given = [*self.on_card, *self.streamed, *self.large, *self.numbers]
        for name in self.loop.function.parameters:
            given = arguments[name]
            if name in self.numbers:
                self._values[name] = given
                continue
            self._values |= {(f"extent {axis}", name): n for axis, n in enumerate(given.shape)}
            rows = (self.chunk_rows,) if name in self.loop.by_row else given.shape[:1]
            array = DeviceArray(0, (*rows, *given.shape[1:]), given.dtype, None)
            self._values[name] = array if name in (*self.given, *self.small) else None

    def _place_scratch(self) -> dict[str, int]:
        """Reserve the buffers between kernels, and return each second pass's block count."""
        plan, source = self.plan, self.source
        for name in plan.transposed:
            length = self._blocks * plan.threads * plan.width(name)
            self._reserve(("scratch", name), length, self.loop.array(name).dtype)
        for name, (dtype, length) in plan.saved_operands().items() if plan.second_pass else ():
            self._reserve(("saved", name), self.chunk_rows * length, dtype)
        copies = dict.fromkeys((each.name for each in source.by_block), self._blocks)
        grids = {}
        for owners in source.grid_owners:
            name = owners.accumulator.name
            used, grids[owners.label] = self._split_rows(owners)
            copies[name] = max(copies.get(name, 1), used)
        for each in source.copied:
            self._values["copies", each.name] = copies[each.name]
            length = copies[each.name] * self._values["size", each.name]
            self._reserve(("partials", each.name), length, each.wide)
        return grids

    def _plan_launches(self, grids: dict[str, int]) -> None:
        plan, source = self.plan, self.source
        chunk = {"count": min(len(self.rows), self.chunk_rows), "start": self.rows.start, "done": 0}
        self._values |= {("chunk", name): value for name, value in chunk.items()}
        keys = [*self.offsets, *self.given, *(("chunk", name) for name in chunk)]
        self.slots = {key: slot for slot, key in enumerate(keys)}
        self.constants: list[np.generic] = list(map(np.int64, chunk.values()))

        self.begin = self._grid_stride(
            "begin", self.nbytes // _WORD if grids else self.result_bytes // _WORD
        )
        self.over_rows = [
            self._template("reduce", self._blocks, plan.threads, source.dynamic_shared_bytes)
        ]
        self.over_rows += [
            self._template(name, blocks, SECOND_PASS_THREADS) for name, blocks in grids.items()
        ]
        self.merge = self._grid_stride("merge", self.result_bytes // _WORD)
        self.combine = self._grid_stride("combine", WARP * self.result_bytes // _WORD)
        # A second pass keeps its copies from chunk to chunk, so they are combined only at the end.
        for each in source.copied:
            if each.storage == Storage.SECOND_PASS:
                self._values["copies", each.name] = 0
        self.combine_between_chunks = self._grid_stride(
            "combine", WARP * self.result_bytes // _WORD
        )

    def _split_rows(self, owners: GridOwners) -> tuple[int, int]:
        """Return how many copies of its object a second-pass kernel fills, and its block count.

        The rows are split among copies until there are threads to fill the card twice, or the
        copies grow too large. An update with keys makes up any shortfall by dividing the keys among
        more owners.
        """
        kernel, each = self._kernels[owners.label], owners.accumulator
        threads = 2 * SECOND_PASS_THREADS * self.gpu.resident_blocks(kernel, SECOND_PASS_THREADS)
        teams, size = -(-threads // owners.threads), self._values["size", each.name]
        most = min(teams, _fitting(4 * _PARTIAL_BYTES, size * each.wide.itemsize))
        rows_each = max(WARP, -(-self.chunk_rows // most))
        copies = -(-self.chunk_rows // rows_each)
        keys = max(1, size // owners.deferred.cells) if owners.deferred.keys else 1
        count = 1 << (min(keys, -(-teams // most)) - 1).bit_length()
        self._values["owners", owners.label] = count
        self._values["rows each", owners.label] = rows_each
        return copies, -(-copies * count * owners.threads // SECOND_PASS_THREADS)

    def _grid_stride(self, name: str, threads: int) -> LaunchTemplate:
        """Prepare a launch of a grid-stride kernel with up to `threads` threads."""
        size = self.plan.threads
        most = 2048 // size * self._properties.multiprocessors
        return self._template(name, min(-(-threads // size), most), size)

    def _template(self, name: str, blocks: int, threads: int, shared: int = 0) -> LaunchTemplate:
        keys = [parameter.key for parameter in self.source.parameters[name]]
        values = [self._values[key] for key in keys]
        launch = self.gpu.prepare(
            self._kernels[name], blocks if keys else 0, threads, *values, shared_bytes=shared
        )
        slots = []
        for key, packed in zip(keys, launch.packed, strict=True):
            if key not in self.slots:
                self.constants.append(packed)
            last = len(self.offsets) + len(self.given) + len(self.constants) - 1
            slots.append(self.slots.get(key, last))
        return LaunchTemplate(launch, slots)


def _fitting(room: int, bytes_each: int) -> int:
    """Return how many items of `bytes_each` fit in `room`, but at least one."""
    return max(1, room // bytes_each) if bytes_each else 2**62
