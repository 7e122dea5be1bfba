"""Runs a loop once on the GPU. Arrays on the card stay there, and host rows are streamed in chunks.

The host waits for the card only if it needs something back: a total, an output or a failed check.
"""

import struct
from array import array
from typing import TYPE_CHECKING

import numpy as np

from phasefit.device.arrays import DeviceArray
from phasefit.device.kernels import LaunchTemplate
from phasefit.reductions.cuda.residence import on_card
from phasefit.reductions.loop import Arguments, RowError

if TYPE_CHECKING:
    from phasefit.reductions.cuda.workspace import Workspace

NO_FAILURE = 2**63 - 1
_WORD = struct.Struct("q")


class Run:
    """The constructor queues the loop's kernels. Only `merge` changes the reduction objects."""

    def __init__(self, workspace: "Workspace", arguments: Arguments) -> None:
        self._workspace, self._arguments, rows = workspace, arguments, workspace.rows
        self._gpu = gpu = workspace.gpu
        self._base, self._memory = base, _ = gpu.allocate(workspace.nbytes)
        if workspace.small:
            self._send_small_arrays()
        self._copies = self._host_array_buffers() if workspace.streamed or workspace.large else {}
        addresses = [base + offset for offset in workspace.offsets.values()]
        for name, row_bytes in workspace.row_bytes.items():
            addresses.append(arguments[name].address + rows.start * row_bytes)
        for copy in self._copies.values():
            addresses.append(copy.address)
        self._table = table = [*np.frombuffer(array("Q", addresses), np.uint64).flat]
        for name, number_type in workspace.numbers.items():
            table.append(number_type(arguments[name]))
        table += workspace.constants
        gpu.submit(workspace.begin.fill(table))
        if len(rows) > workspace.chunk_rows or workspace.streamed:
            for done in range(0, len(rows), workspace.chunk_rows):
                self._reduce_chunk(done, rows[done : done + workspace.chunk_rows])
        elif rows:
            self._reduce(workspace.combine)

    def totals(self, on_card_too: bool = False) -> dict[str, np.ndarray]:
        """Download the outputs, and return the totals of the host's objects by name.

        `on_card_too` adds those of the card's objects. Raises RowError if a check has failed.
        """
        workspace, loop = self._workspace, self._workspace.loop
        names = loop.totals if on_card_too else workspace.host_objects
        found = {}
        if names or loop.checks:
            results = self._read(
                workspace.result_bytes if on_card_too else workspace.host_result_bytes
            )
            for name in names:
                shape, wide = self._arguments[name].shape, workspace.plan.accumulators[name].wide
                total = np.ndarray(shape, wide, results, workspace.offsets["total", name])
                found[name] = total.astype(loop.totals[name].dtype, copy=False)
        for name in workspace.large:
            if name in loop.outputs:
                self._arguments[name][...] = self._gpu.download(self._copies[name])
        return found

    def merge(self) -> list[str]:
        """Add the totals to the objects on the card. Returns those whose integers overflowed."""
        workspace = self._workspace
        if workspace.card_objects:
            self._gpu.submit(workspace.merge.fill(self._table))
        if not workspace.may_overflow:
            return []
        status = np.frombuffer(self._read(workspace.status_bytes), np.int64)
        return [name for word, name in workspace.may_overflow if status[word]]

    def _send_small_arrays(self) -> None:
        offsets, names = self._workspace.offsets, self._workspace.small
        first = offsets[names[0]]
        packed = bytearray(self._workspace.small_end - first)
        for name in names:
            contents, at = self._arguments[name].tobytes(), offsets[name] - first
            packed[at : at + len(contents)] = contents
        self._gpu.send(packed, self._base + first)

    def _host_array_buffers(self) -> dict[str, DeviceArray]:
        """Return a chunk buffer for each streamed array, and a copy of each large one."""
        workspace, arguments = self._workspace, self._arguments
        return {
            name: self._gpu.empty(
                (workspace.chunk_rows, *arguments[name].shape[1:]), arguments[name].dtype
            )
            for name in workspace.streamed
        } | {name: on_card(arguments[name]) for name in workspace.large}

    def _reduce(self, combine: LaunchTemplate) -> None:
        for template in (*self._workspace.over_rows, combine):
            self._gpu.submit(template.fill(self._table))

    def _reduce_chunk(self, done: int, rows: range) -> None:
        workspace, table, arguments = self._workspace, self._table, self._arguments
        loop, slots, window = workspace.loop, workspace.slots, slice(rows.start, rows.stop)
        for name, value in (("count", len(rows)), ("start", rows.start), ("done", done)):
            table[slots["chunk", name]] = np.int64(value)
        for name, row_bytes in workspace.row_bytes.items():
            table[slots[name]] = np.uint64(arguments[name].address + rows.start * row_bytes)
        for name in workspace.streamed:
            if not loop.is_overwritten(name):
                on_card(arguments[name][window], self._copies[name][: len(rows)])
        is_last = rows.stop == workspace.rows.stop
        self._reduce(workspace.combine if is_last else workspace.combine_between_chunks)
        for name in workspace.streamed:
            if name in loop.outputs:
                self._read(workspace.status_bytes)
                arguments[name][window] = self._gpu.download(self._copies[name][: len(rows)])

    def _read(self, nbytes: int) -> bytearray:
        """Wait for the card, and return the workspace's first `nbytes`. Raises RowError."""
        contents = self._gpu.receive(self._base, nbytes)
        (failure,) = _WORD.unpack_from(contents)
        if failure != NO_FAILURE:
            checks = self._workspace.loop.checks
            position, number = divmod(failure, len(checks))
            raise RowError(checks[number], self._workspace.rows[position])
        return contents
