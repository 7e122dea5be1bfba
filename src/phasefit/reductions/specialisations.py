"""What is kept about a loop from one call to the next, so that a repeated call costs little."""

import builtins
import copy
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping
from types import ModuleType
from typing import Any

from phasefit.device.arrays import DeviceArray
from phasefit.errors import TranslationError
from phasefit.reductions import arguments as given
from phasefit.reductions.analysis import Analysis
from phasefit.reductions.bounds import measures_of
from phasefit.reductions.extraction import SourceLoop
from phasefit.reductions.loop import Kernel, Loop
from phasefit.reductions.lowered import LoweredLoop, Sizes
from phasefit.translate.assumptions import Assumptions, measure
from phasefit.translate.source import Capture, Outer

Options = Mapping[str, Any]
Analyses = dict[Sizes, list[Analysis]]

_MOST_SPECIALISATIONS = 64


class Specialisation:
    """A loop as it is analysed for given rows, and arguments of given types and shapes."""

    def __init__(self, cache: "LoopCache", values: Mapping[str, Any], rows: range) -> None:
        for name, value in values.items():
            given.check(name, value)
        self.lowered, analyses = cache.lowered(values)
        lowered = self.lowered
        arguments = lowered.arguments(lowered.with_replacements(values))
        self.iterations = rows if rows.step > 0 else rows[::-1]
        self.rows = self.iterations if abs(rows.step) == 1 else range(len(rows))
        sizes = lowered.sizes(arguments, self.iterations)
        measures = measures_of(arguments, lowered.written, self.rows)
        known = analyses.setdefault(sizes, [])
        found = next((each for each in known if each.assumptions.hold_for(measures)), None)
        self.analysis = found or Analysis(lowered, sizes, measures)
        known += [] if found else [self.analysis]
        # The integers whose values are compiled in.
        self.valued = {n for n, own in lowered.parameters.items() if own in lowered.integers}
        self._measures = {**measure(arguments), **measures}
        arrays = {name: arguments[name] for name in lowered.arrays}
        written = lowered.written & arrays.keys()
        self.check_writes = given.WriteCheck(arrays, written, lowered.user_names, lowered.where)
        self.on_card = [name for name, each in arrays.items() if type(each) is DeviceArray]
        self.writes_on_host = not written.issubset(self.on_card)
        self.workspaces: dict[Hashable, Any] = {}  # The GPU back end's.
        self._captures = _Captures(lowered.captures, lowered.captured.values())
        # The key of this form may hold their ids.
        self._kept_alive = [each for each in values.values() if not isinstance(each, given.ARRAYS)]

    @functools.cached_property
    def _assumptions_hold(self) -> Callable[[Mapping[str, Any]], bool] | None:
        """The test of integers that may change from call to call, such as a time step's number."""
        assumptions = Assumptions()
        assumptions.answers = self.lowered.assumptions.answers | self.analysis.assumptions.answers
        asked = assumptions.variables()
        free = {own: name for name, own in self.lowered.parameters.items() if own in asked}
        return assumptions.checker(self._measures, free) if free else None

    def is_valid_for(self, values: Mapping[str, Any]) -> bool:
        """Whether this still serves for inputs that have the same key in the cache."""
        hold = self._assumptions_hold
        return self._captures.are_current() and (hold is None or hold(values))


class LoopCache:
    """The forms of one loop that have been met so far."""

    def __init__(self, source_loop: SourceLoop) -> None:
        self.source_loop = source_loop
        self._lowered: dict[Hashable, list[tuple[LoweredLoop, Analyses, object]]] = {}
        self._specialisations: dict[Hashable, Specialisation] = {}
        self._refusals: dict[Hashable, TranslationError] = {}
        self._valued: tuple[str, ...] = ()
        self._kernels: dict[Hashable, Kernel] = {}

    def prepare(
        self, rows: range, variables: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Specialisation]:
        """The loop's inputs, and its form for them. Raises if it cannot run in parallel."""
        self.source_loop.require_translatable(variables)
        values = given.adopt(self.source_loop.inputs, variables)
        key = self._key(values, rows)
        specialisation = self._specialisations.get(key)
        if specialisation is None or not specialisation.is_valid_for(values):
            specialisation = self._specialise(values, rows, key)
        return values, specialisation

    def _key(self, values: Mapping[str, Any], rows: range) -> Hashable:
        key = rows.start, rows.stop, rows.step, *values, *map(given.fingerprint, values.values())
        if not self._valued:
            return key
        numbers = ((name, values.get(name)) for name in self._valued)
        return key, *(pair for pair in numbers if isinstance(pair[1], given.INTEGERS))

    def _specialise(self, values: Mapping[str, Any], rows: range, key: Hashable) -> Specialisation:
        if len(self._specialisations) + len(self._refusals) >= _MOST_SPECIALISATIONS:
            self._specialisations, self._refusals = {}, {}
        exact = key, *(value for value in values.values() if isinstance(value, given.INTEGERS))
        if exact in self._refusals:
            raise copy.copy(self._refusals[exact])
        try:
            specialisation = Specialisation(self, values, rows)
        except TranslationError as refusal:
            # Remembering this is safe only where Python then runs the loop, whatever has changed.
            if self.source_loop.has_inner_loops:
                self._refusals[exact] = copy.copy(refusal)
            raise
        self._valued = tuple(sorted({*self._valued, *specialisation.valued}))
        self._specialisations[self._key(values, rows)] = specialisation
        return specialisation

    def lowered(self, values: Mapping[str, Any]) -> tuple[LoweredLoop, Analyses]:
        key = tuple((name, given.signature(value)) for name, value in values.items())
        known = self._lowered.setdefault(key, [])
        known[:] = [each for each in known if all(part.is_current() for part in each[0].captures)]
        for lowered, analyses, _ in known:
            if lowered.assumptions.hold_for(
                measure(lowered.arguments(lowered.with_replacements(values)))
            ):
                return lowered, analyses
        # The objects whose ids are in the key must stay alive.
        objects = [each for each in values.values() if not isinstance(each, given.ARRAYS)]
        known.append((LoweredLoop(self.source_loop, values), {}, objects))
        return known[-1][:2]

    def kernel(self, loop: Loop, target: str, options: Options) -> Kernel:
        key = loop, target, repr(options)
        if key not in self._kernels:
            self._kernels[key] = _back_end(target)(loop, options)
        return self._kernels[key]


class _Captures:
    """Tells quickly whether the globals that a loop has frozen still have those values.

    Most are entries of modules' dictionaries, which are all compared in one step.
    """

    def __init__(self, captures: list[Capture], arrays: Iterable[Any]) -> None:
        found = {capture: _entries(capture) for capture in captures}
        self._others = [each.is_current for each, entries in found.items() if not entries]
        # A global array is not in the cache's key, and may be given another shape in place.
        self._others += [functools.partial(_is_still, a, given.fingerprint(a)) for a in arrays]
        entries = [entry for entries in found.values() for entry in entries]
        self._tables, self._names = [table for table, _ in entries], [name for _, name in entries]
        self._values = list(map(dict.get, self._tables, self._names))

    def are_current(self) -> bool:
        values = map(dict.get, self._tables, self._names)
        return all(map(operator.is_, values, self._values)) and all(
            map(operator.call, self._others)
        )


def _is_still(array: Any, fingerprint: object) -> bool:
    return given.fingerprint(array) == fingerprint


def _entries(capture: Capture) -> list[tuple[dict[str, Any], str]]:
    """The dictionary entries that a captured value is looked up through, if it is only those."""
    if not isinstance(capture, Outer):
        return []
    function, (first, *attributes) = capture.source.function, capture.path
    if first in function.__code__.co_freevars:
        return []
    entries = [(function.__globals__, first)]
    if first not in function.__globals__:
        entries.append((vars(builtins), first))
    for attribute in attributes:
        owner = dict.get(*entries[-1])
        if not isinstance(owner, ModuleType):
            return []
        entries.append((vars(owner), attribute))
    return entries if dict.get(*entries[-1]) is not None else []


def _back_end(target: str) -> Any:
    if target == "cuda":
        from phasefit.reductions.cuda.kernel import CudaKernel

        return CudaKernel
    from phasefit.reductions.cpu.kernel import CpuKernel

    return CpuKernel
