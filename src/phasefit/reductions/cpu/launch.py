"""The frames and the workspace for running a loop on arguments of given shapes.

The rows are cut into stretches, and each thread has a share of adjacent ones. A thread that is done
helps the others. Each stretch has its own totals, merged in order, so the result does not depend on
which thread ran what. Setting all this up takes longer than a short loop runs, so a launch is used
again.
"""

import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from phasefit import memory
from phasefit.reductions.cpu import source as frame
from phasefit.reductions.cpu import team
from phasefit.reductions.cpu.plan import CACHE_LINE
from phasefit.reductions.cpu.source import Source
from phasefit.reductions.loop import Arguments, RowError
from phasefit.translate import ir
from phasefit.translate.llvm import native

_LARGE_ALLOCATION = 64 << 20
_WATCHER, _DUE, _STOPPED, _EXCEPTION = range(4)  # See signals.ll.

# A repeated run starts at the end where the last one stopped, whose rows may still be in the cache.
_directions = itertools.cycle((0, 1))

_main_thread = threading.main_thread().ident  # Only this one can run signal handlers.


def _note_fork() -> None:
    global _main_thread
    _main_thread = threading.get_ident()


os.register_at_fork(after_in_child=_note_fork)

load = functools.lru_cache(maxsize=1024)(native.Program)


class Launch:
    """Each stretch's inputs as a row of words, and the memory that they point to."""

    def __init__(
        self, source: Source, threads: int, stretches: int, arguments: Arguments, rows: range
    ) -> None:
        self._plan, self.threads = source.plan, threads
        self._program = load(source.text, source.plan.target)
        self._function = self._program.address("run")
        self._words = words = np.zeros((stretches, frame.HEADER + len(source.inputs)), np.int64)
        self._address, self._first = words.ctypes.data, words.ravel().data
        self._watch = (ctypes.c_uint64 * (_EXCEPTION + 3))()
        self._watch_address, self._chunks, self._stride = (
            ctypes.addressof(self._watch),
            stretches,
            words.strides[0],
        )
        self._workspace: list[np.ndarray] = []
        self._has_run = False
        self._copies = {}
        for name, total in self._plan.loop.totals.items():
            count, size = 1 if name in self._plan.form.shared else stretches, arguments[name].size
            self._copies[name] = _aligned(count, size * total.dtype.itemsize).view(total.dtype)
        self._arrays: list[tuple[int, Any]] = []
        self._scalars: list[tuple[np.ndarray, Any]] = []
        for column, key in enumerate(source.inputs, frame.HEADER):
            if key[0] == "array":
                self._arrays.append((column, key[1]))
            elif key[0] == "scalar":
                dtype: Any = self._plan.scalar.types[str(key[1])]
                self._scalars.append((words[0, column : column + 1].view(dtype), key[1]))
            else:
                count = threads if key[0] in frame.WORKSPACE else stretches
                words[:count, column] = self._input(arguments, rows, *key)
        words[:, frame.FIRST_FRAME], words[:, frame.NUMBER] = self._address, range(stretches)
        words[:, frame.THREADS], words[:, frame.SHARE] = threads, stretches // threads
        self._counters = range(frame.TAKEN, threads * words.shape[1], words.shape[1])
        self.nbytes = sum(each.nbytes for each in (*self._workspace, *self._copies.values()))

    def run(self, arguments: Arguments, helpers: int, is_kept: bool) -> dict[str, np.ndarray]:
        """Returns the totals. After an error the launch must not be used again."""
        first, watch, totals = self._first, self._watch, self._plan.loop.totals
        for column, name in self._arrays:
            first[column] = id(arguments[name])
        for slot, name in self._scalars:
            slot[0] = arguments[name]
        for name, copies in self._copies.items():
            copies.fill(totals[name].identity)
        watch[_WATCHER] = _main_thread if threading.get_ident() == _main_thread else 0
        watch[_DUE] = 0
        for counter in self._counters:
            first[counter] = 0
        first[frame.FAILED] = self._chunks
        first[frame.BACKWARDS] = next(_directions) if helpers and self._has_run else 0
        self._has_run = True
        if helpers:
            team.spread(self._function, self._address, self._stride, helpers, self._watch_address)
        else:
            self._program.run(self._address)
        if watch[_STOPPED]:
            ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, watch[_EXCEPTION:]))
        if first[frame.FAILED] < self._chunks:
            raise self._failure(first[frame.FAILED])
        found = {}
        for name, copies in self._copies.items():
            total = totals[name].fold(copies).reshape(arguments[name].shape)
            found[name] = total.copy() if is_kept and len(copies) == 1 else total
        return found

    def _failure(self, stretch: int) -> RowError:
        check, row = self._words[stretch, frame.FAILED_CHECK : frame.FAILED_ROW + 1].tolist()
        where, error, message = self._plan.checks[check - 1]
        return RowError(ir.Check(where, ir.Const(ir.BOOL, False), error, message), row)

    def _input(
        self, arguments: Arguments, rows: range, kind: Any, name: Any = None, axis: Any = None
    ) -> int | Sequence[int]:
        match kind:
            case "start" | "stop":
                return self._edges(rows)[:-1] if kind == "start" else self._edges(rows)[1:]
            case "failed_row":
                return _addresses(self._words[:, frame.FAILED_ROW :])
            case "watch":
                return self._watch_address
            case "number":
                return name
            case "extent":
                return arguments[name].shape[axis]
            case "stride":
                return arguments[name].strides[axis]
            case "total":
                return _addresses(self._copies[name])
        self._workspace.append(_aligned(self.threads, getattr(self._plan, kind)[name].nbytes))
        return _addresses(self._workspace[-1])

    def _edges(self, rows: range) -> list[int]:
        """Stretches of whole blocks, so that only the last has rows left over."""
        lanes, count = self._plan.lanes, len(self._words)
        blocks = len(rows) // lanes
        starts = [rows.start + blocks * n // count * lanes for n in range(count)]
        return [*starts, rows.start + len(rows)]


def _aligned(count: int, nbytes: int) -> np.ndarray:
    """Rows of bytes, none of which shares or neighbours another's cache line."""
    stride = -(-nbytes // CACHE_LINE) * CACHE_LINE + 2 * CACHE_LINE
    if count * stride > _LARGE_ALLOCATION:
        memory.require(count * stride, "The loop's workspace")
    room = np.empty(count * stride + CACHE_LINE, np.uint8)
    skip = -room.ctypes.data % CACHE_LINE
    return room[skip : skip + count * stride].reshape(count, stride)[:, :nbytes]


def _addresses(table: np.ndarray) -> list[int]:
    first = table.ctypes.data
    return [first + row * table.strides[0] for row in range(len(table))]
