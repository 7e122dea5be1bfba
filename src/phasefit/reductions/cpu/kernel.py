"""A loop on the CPU: chooses the plan and the threads for a call's arguments, and runs it."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from phasefit import threads as pool
from phasefit.reductions.cpu.costs import inner_is_quicker
from phasefit.reductions.cpu.effort import Effort
from phasefit.reductions.cpu.launch import Launch, load
from phasefit.reductions.cpu.options import Options
from phasefit.reductions.cpu.plan import Form, Plan
from phasefit.reductions.cpu.source import Source
from phasefit.reductions.loop import Arguments, Loop
from phasefit.translate import ir
from phasefit.translate.llvm import native

# In statements run. Less work than this does not repay waking a thread, or compiling vectors.
_WORK_PER_THREAD = 200_000
_WORK_FOR_VECTORS = 200_000
_STRETCHES_PER_THREAD = 32
_WORK_PER_STRETCH = 100_000
_ROWS_PER_THREAD = 64  # With fewer, whole blocks of rows would leave threads idle.
# Threads get copies of an object if each is this small, or all are this share of the input, or
# all fit in this many bytes and each element of each gets several rows.
_SMALL_OBJECT = 1 << 20
_SHARE_OF_INPUT = 0.05
_BUSY_COPIES, _ROWS_PER_ELEMENT = 64 << 20, 2
# A kernel keeps its small launches for a few shapes. Of larger ones, the process keeps the latest.
_LARGEST_KEPT, _MOST_SHAPES = 16 << 20, 4

_SHAPE, _GEOMETRY = operator.attrgetter("shape"), operator.attrgetter("shape", "strides")


class CpuKernel:
    _large_idle: ClassVar[list[tuple[Launch, int]]] = []

    def __init__(self, loop: Loop, options: Mapping[str, Any]) -> None:
        self.loop, self.options = loop, Options.of(options)
        self._effort = Effort(loop)
        self._arrays = [
            name
            for name in loop.function.parameters
            if isinstance(loop.function.types[name], ir.Array) and name not in loop.totals
        ]
        self._sources: dict[tuple[Form, native.Target], Source] = {}
        self._launches: dict[Hashable, list[tuple[Launch, int]]] = {}

    def space(self) -> dict[str, Sequence[Any]]:
        return Options.space()

    def source(self, arguments: Arguments, rows: range) -> str:
        return self._planned(arguments, rows)[0].text

    def explain(self, arguments: Arguments, rows: range) -> list[str]:
        source, threads, _ = self._planned(arguments, rows)
        return [f"{threads} thread{'s' * (threads > 1)}", *source.plan.describe()]

    def compile(self, arguments: Arguments, rows: range) -> None:
        load(self.source(arguments, rows), native.host())

    def run(self, arguments: Arguments, rows: range) -> dict[str, np.ndarray]:
        value_of = arguments.__getitem__
        key = (
            rows,
            id(native.host()),
            *map(_GEOMETRY, map(value_of, self._arrays)),
            *map(_SHAPE, map(value_of, self.loop.totals)),
            *map(value_of, self._effort.variables),
        )
        try:  # A launch is out of the list while it runs, for other threads may call too.
            launch, limit = self._launches[key].pop()
        except (KeyError, IndexError):
            launch, limit = None, 0
        if launch is None or (limit and limit != pool.count()):
            launch, limit = self._launch(arguments, rows)
        is_kept = launch.nbytes <= _LARGEST_KEPT
        totals = launch.run(arguments, min(launch.threads, limit or 1) - 1, is_kept)
        if is_kept:
            if len(self._launches) > _MOST_SHAPES:
                self._launches = {}
            idle = self._launches.setdefault(key, [])
            if launch.nbytes > _SMALL_OBJECT:
                previous, CpuKernel._large_idle = CpuKernel._large_idle, idle
                previous.clear()
            idle.append((launch, limit))
        return totals

    def _launch(self, arguments: Arguments, rows: range) -> tuple[Launch, int]:
        """Also returns the limit on threads that it is made for, or 0 if that does not matter."""
        source, threads, effort = self._planned(arguments, rows)
        stretches = self._stretches(source.plan, threads, arguments, effort)
        alone = threads == 1 and (self.options.threads == 1 or effort < 2 * _WORK_PER_THREAD)
        return Launch(source, threads, stretches, arguments, rows), 0 if alone else pool.count()

    def _stretches(self, plan: Plan, threads: int, arguments: Arguments, effort: int) -> int:
        """Several for each thread even out the load, where their totals cost little."""
        copied = sum(
            8 * arguments[name].size for name in self.loop.totals.keys() - plan.form.shared
        )
        # Lane partials are reset and added up in each stretch, at about a statement for each byte.
        overhead = sum(region.nbytes for region in plan.partials.values())
        worthwhile = effort // (threads * (_WORK_PER_STRETCH + 100 * overhead))
        each = min(_STRETCHES_PER_THREAD, worthwhile, _SMALL_OBJECT // 2 // max(copied, 1))
        return threads * max(each, 1) if threads > 1 else 1

    def _planned(self, arguments: Arguments, rows: range) -> tuple[Source, int, int]:
        """The code, the number of threads, and about how many statements they will run."""
        options, effort = self.options, self._effort.of(arguments, rows)
        threads, simd = options.threads, options.simd
        if threads == "auto":
            threads = min(effort // _WORK_PER_THREAD, len(rows))
            threads = min(threads, pool.count()) if threads > 1 else 1
        if simd == "auto" and effort < _WORK_FOR_VECTORS:
            simd = False  # That compiles sooner.
        elif simd == "auto" and len(rows) < _ROWS_PER_THREAD * threads:
            simd = "inner"
        layouts = tuple((name, _layout(arguments[name])) for name in self._arrays)
        key = Form(simd, layouts, self._shared(arguments, threads, rows)), native.host()
        if key not in self._sources:
            self._sources[key] = Source(self._plan(*key))
        return self._sources[key], threads, effort

    def _plan(self, form: Form, target: native.Target) -> Plan:
        if form.simd != "auto":
            return Plan(self.loop, form, self.options, target)
        across, inner = (self._plan(form._replace(simd=each), target) for each in (True, "inner"))
        return inner if across.lanes == 1 or inner_is_quicker(across, inner) else across

    def _shared(self, arguments: Arguments, threads: int, rows: range) -> frozenset[str]:
        if self.options.copies != "auto" or threads == 1:
            return frozenset(() if self.options.copies else self.loop.totals)
        input_bytes = sum(arguments[name].nbytes for name in self._arrays)
        busy = min(_BUSY_COPIES, 8 * len(rows) / _ROWS_PER_ELEMENT)
        largest = max(_SMALL_OBJECT, max(busy, _SHARE_OF_INPUT * input_bytes) / threads)
        return frozenset(
            name
            for name, total in self.loop.totals.items()
            if arguments[name].size * total.dtype.itemsize > largest
        )


def _layout(array: Any) -> str:
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return "C"
    return "F" if array.strides[0] == array.itemsize else "A"
