"""Runs a loop on the GPU. Arrays on the card stay there, and the host's rows stream through."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.reductions.cuda.plan import ROWS_PER_BLOCK, Options, Plan
from phasefit.reductions.cuda.residence import is_on_card, on_card
from phasefit.reductions.cuda.source import NO_FAILURE, Source
from phasefit.reductions.cuda.survey import Survey
from phasefit.reductions.loop import Arguments, Loop, RowError
from phasefit.translate import ir

# Chunks depend on the card and not on what is free at the time, so that the sums' order is fixed.
_CHUNK_BYTES = 256 << 20
_CHUNKS_PER_CARD = 8
# The blocks' copies of large objects take no more than this, or else one for each multiprocessor.
_PARTIAL_BYTES = 16 << 20


class CudaKernel:
    """A `reductions.loop.Kernel` for the GPU."""

    def __init__(self, loop: Loop, options: Mapping[str, Any]) -> None:
        self._source = Source(Plan(Survey(**vars(loop)), Options.of(options)))
        self._text = self._source.text()

    def space(self) -> dict[str, Sequence[Any]]:
        return Options.space()

    def source(self, arguments: Arguments, rows: range) -> str:
        return self._text

    def explain(self, arguments: Arguments, rows: range) -> list[str]:
        return list(self._source.plan.describe())

    def compile(self, arguments: Arguments, rows: range) -> None:
        device.gpu().compile(self._text)

    def run(self, arguments: Arguments, rows: range) -> dict[str, np.ndarray]:
        return _Run(self._source, self._text, arguments, rows).totals()


class _Run:
    def __init__(self, source: Source, text: str, arguments: Arguments, rows: range) -> None:
        self.gpu = device.gpu()
        self.source, self.plan, self.loop = source, source.plan, source.loop
        self.arguments, self.rows = arguments, rows
        self.kernels = self.gpu.compile(text)
        on_host = {name for name in self.loop.accesses if not is_on_card(arguments[name])}
        self.streamed = sorted(on_host.intersection(self.loop.by_row))
        self.brought_back = (on_host & self.loop.outputs).difference(self.streamed)
        self.resident = {
            name: on_card(arguments[name])
            for name in self.loop.accesses
            if name not in self.streamed
        }
        # One allocation holds the failure word and every total, so that one copy brings them back.
        self.spans, words = {}, 1
        for name in self.plan.accumulators:
            size = math.prod(arguments[name].shape)
            self.spans[name] = slice(words, words + size), size
            words += size
        self.results = self.gpu.empty(words, np.int64)
        self.failure = self.results[:1]
        self.on_card = {name: self._total(self.results, name) for name in self.spans}
        self.blocks = self._blocks()
        self.partials = {
            each.name: self.gpu.empty(self.blocks * (each.size or 0), each.wide)
            for each in source.by_block
        }

    def totals(self) -> dict[str, np.ndarray]:
        sized = [part for total in self.on_card.values() for part in (total, total.size)]
        self.gpu.launch(self.kernels["begin"], *self._grid(self.results.size), self.failure, *sized)
        step = self._chunk_rows()
        buffers = {
            name: self.gpu.empty(
                (step, *self.arguments[name].shape[1:]), self.loop.array(name).dtype
            )
            for name in self.streamed
        }
        for done in range(0, len(self.rows), step):
            self._reduce(done, self.rows[done : done + step], buffers)
        results = self.gpu.download(self.results)
        self._raise_failure(results[0])
        for name in self.brought_back:
            self.arguments[name][...] = self.gpu.download(self.resident[name])
        return {
            name: self._total(results, name).astype(total.dtype).reshape(self.arguments[name].shape)
            for name, total in self.loop.totals.items()
        }

    def _reduce(self, done: int, rows: range, buffers: Mapping[str, DeviceArray]) -> None:
        window = slice(rows.start, rows.stop)
        arrays = self.on_card | self.partials
        for name, array in self.resident.items():
            arrays[name] = array[window] if name in self.loop.by_row else array
        for name, buffer in buffers.items():
            arrays[name] = buffer[: len(rows)]
            if not self.loop.is_overwritten(name):
                on_card(self.arguments[name][window], arrays[name])
        values = [len(rows), rows.start, done, self.failure]
        for name in self.loop.function.parameters:
            kind, given = self.loop.function.types[name], self.arguments[name]
            if isinstance(kind, ir.Array):
                values.append(arrays.get(name))
                values += [
                    given.shape[axis] for axis, size in enumerate(kind.shape) if size is None
                ]
            else:
                values.append(given)
        blocks = min(self.blocks, -(-len(rows) // self.plan.tile_rows))
        self.gpu.launch(self.kernels["reduce"], blocks, self.plan.threads, *values)
        if self.partials:
            pairs = [part for name in self.partials for part in (self.on_card[name], arrays[name])]
            self.gpu.launch(
                self.kernels["combine"], *self._grid(32 * self.results.size), blocks, *pairs
            )
        for name in self.loop.outputs.intersection(buffers):
            self._raise_failure(self.gpu.download(self.failure)[0])
            self.arguments[name][window] = self.gpu.download(arrays[name])

    def _total(self, results: Any, name: str) -> Any:
        span, size = self.spans[name]
        return results[span].view(self.plan.accumulators[name].wide)[:size]

    def _blocks(self) -> int:
        """As many blocks as run at once, each of which takes many tiles."""
        resident = self.gpu.resident_blocks(self.kernels["reduce"], self.plan.threads)
        each_bytes = sum(each.bytes(each.wide) for each in self.source.by_block)
        affordable = max(self.gpu.properties.multiprocessors, _PARTIAL_BYTES // (each_bytes or 1))
        return int(max(1, min(resident, affordable, -(-len(self.rows) // self.plan.tile_rows))))

    def _grid(self, threads: int) -> tuple[int, int]:
        blocks = min(-(-threads // self.plan.threads), 8 * self.gpu.properties.multiprocessors)
        return blocks, self.plan.threads

    def _chunk_rows(self) -> int:
        row_bytes = sum(self.arguments[name][:1].nbytes for name in self.streamed)
        room = min(_CHUNK_BYTES, self.gpu.properties.memory_bytes // _CHUNKS_PER_CARD)
        fitting = room // row_bytes if row_bytes else len(self.rows)
        return max(1, min(len(self.rows), fitting, self.blocks * ROWS_PER_BLOCK))

    def _raise_failure(self, code: int) -> None:
        if code != NO_FAILURE:
            position, number = divmod(int(code), len(self.loop.checks))
            raise RowError(self.loop.checks[number], self.rows[position])
