"""`@reduction`, and what can be asked of a function that has it."""

import contextlib
import functools
import inspect
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit.device import foreign
from phasefit.device.arrays import DeviceArray
from phasefit.errors import InputError
from phasefit.placement import ranks
from phasefit.reductions import pickling
from phasefit.reductions.across import Across
from phasefit.reductions.arguments import PLAIN_TYPES
from phasefit.reductions.call import Call
from phasefit.reductions.extraction import LoopExtractor, SourceLoop
from phasefit.reductions.runner import Refusal, Runner, reason_of
from phasefit.reductions.specialisations import LoopCache, Options
from phasefit.translate.source import python_function


class Reduction:
    """A function whose outermost `for` loops run in parallel.

    Every method takes the function's own arguments. `options` fixes choices of the generator,
    and `space` lists them.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        plain = python_function(function)
        if plain is None:
            raise InputError(f"@reduction needs a plain Python function, not {function!r}")
        functools.update_wrapper(self, plain)
        self.py_func = plain
        self._code: Any = None
        self._refresh()

    def _refresh(self) -> None:
        """Follow the plain function, which a notebook's autoreload changes in place."""
        plain = self.py_func
        if plain.__code__ is not self._code:
            self._names = plain.__code__.co_varnames[: plain.__code__.co_argcount]
            self._extractor = LoopExtractor(plain)
            self._host = self._extractor.host()
            self._caches = [LoopCache(source_loop) for source_loop in self._extractor.source_loops]
            self._plain = pickling.renamed(plain, f"{plain.__qualname__}._plain")
            self._code, _BY_PLAIN_FUNCTION[self._plain] = plain.__code__, self
        host, defaults, named = self._host, plain.__defaults__, plain.__kwdefaults__
        if host.__defaults__ is not defaults or host.__kwdefaults__ is not named:
            host.__defaults__, host.__kwdefaults__ = defaults, named

    def __reduce__(self) -> str | tuple[Any, ...]:
        plain, is_named = self.py_func, pickling.is_named(self, self.py_func)
        if is_named and plain.__module__ != "__main__":
            return plain.__qualname__
        return _restored, (self._plain if is_named else plain, pickling.sources_of(plain))

    def __deepcopy__(self, memo: Any) -> "Reduction":
        return self

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        is_method = instance is not None and self._names[:1] == ("self",)
        return MethodType(self, instance) if is_method else self

    def __call__(
        self,
        *args: Any,
        device: str = "auto",
        options: Options | None = None,
        comm: Any = None,
        **named: Any,
    ) -> Any:
        """Do what the plain function does, to the same arrays.

        With `comm`, an mpi4py communicator, each rank passes its own rows and gets the totals.
        """
        self._refresh()
        if named or not PLAIN_TYPES.issuperset(map(type, args)):
            args, named = self._shaped(args, named)
        if comm is not None:
            with ranks.together(comm) as group:
                if group.size > 1:
                    job = Across(group, devices.resolve(device), options or {})
                    runner = Runner(self._caches, job.run, job.sequential)
                    return job.checked(self._host(runner, *args, **named))
        target = devices.resolve(device)

        def run(call: Call) -> tuple[Any, ...]:
            return call.run(target, options or {})

        return self._host(Runner(self._caches, run), *args, **named)

    def explain(
        self, *args: Any, device: str = "auto", options: Options | None = None, **named: Any
    ) -> str:
        """Each variable's role, and the plan chosen."""
        target = devices.resolve(device)
        lines: list[str] = []
        for call in self._rehearse(args, named, lines):
            where, roles = call.lowered.where, call.analysis.roles()
            plan = call.kernel(target, options or {}).explain(call.arguments, call.rows)
            width = max(map(len, roles), default=0)
            lines.append(f"{where.file}, line {where.line}: {len(call.rows):,} iterations")
            lines += [f"  {name:{width}}  {role}" for name, role in roles.items()]
            lines += [f"plan for {target}:", *(f"  {line}" for line in plan)]
        return "\n".join(lines)

    def source(
        self, *args: Any, target: str = "cpu", options: Options | None = None, **named: Any
    ) -> str:
        """The generated code: LLVM IR for "cpu", and CUDA C++ for "cuda", which needs no GPU."""
        if target not in ("cpu", "cuda"):
            raise InputError(f"target must be 'cpu' or 'cuda', not {target!r}")
        return "\n".join(
            call.kernel(target, options or {}).source(call.arguments, call.rows)
            for call in self._rehearse(args, named)
        )

    def compile(
        self, *args: Any, device: str = "auto", options: Options | None = None, **named: Any
    ) -> None:
        """Put the code for such arguments in the cache."""
        for call in self._rehearse(args, named):
            call.kernel(devices.resolve(device), options or {}).compile(call.arguments, call.rows)

    def space(self, *args: Any, device: str = "auto", **named: Any) -> dict[str, Sequence[Any]]:
        """The values that each option may take, with the default first."""
        return self._rehearse(args, named)[-1].kernel(devices.resolve(device), {}).space()

    def _shaped(self, args: Sequence[Any], named: Mapping[str, Any]) -> tuple[Any, Any]:
        """Give arrays that offer only their memory the shape and length that a range needs."""
        names = itertools.chain(self._names, itertools.repeat("args"))
        return [*map(_with_shape, args, names)], named and {
            name: _with_shape(value, name) for name, value in named.items()
        }

    def _rehearse(
        self, args: tuple[Any, ...], named: Mapping[str, Any], notes: list[str] | None = None
    ) -> list[Call]:
        """Run the function as far as its last loop, leaving the caller's arrays as they are.

        `notes` gets a line for each loop that Python runs.
        """
        self._refresh()
        args, named = self._shaped(args, named)
        signature = inspect.signature(self.py_func, follow_wrapped=False)
        calls: dict[LoopCache, Call] = {}
        sequential: dict[SourceLoop, Refusal] = {}

        def note(call: Call) -> tuple[Any, ...]:
            calls[call.cache] = call
            if call.source_loop.is_last:
                raise _Rehearsed
            return call.run(devices.resolve("auto"), {})

        def note_sequential(source_loop: SourceLoop, refusal: Refusal) -> None:
            sequential[source_loop] = refusal
            if not copies_all:
                raise _Rehearsed

        for copies_all in (False, True):
            bound = signature.bind(*args, **named)
            for name, value in bound.arguments.items():
                if copies_all or name in self._extractor.touched:
                    bound.arguments[name] = _copy(value)
            with contextlib.suppress(_Rehearsed):
                self._host(Runner(self._caches, note, note_sequential), *bound.args, **bound.kwargs)
            if not sequential:
                break
        if not calls:
            raise InputError(f"with these arguments, {self.py_func.__name__} reaches no loop")
        for source_loop, refusal in sequential.items() if notes is not None else ():
            where = f"{source_loop.where.file}, line {source_loop.where.line}"
            notes.append(f"{where}: runs in order, as Python: {reason_of(refusal)}")  # type: ignore[union-attr]
        return list(calls.values())


def _restored(plain: FunctionType, sources: pickling.Sources) -> Reduction:
    """What a pickled `Reduction` becomes: itself, if this process has it."""
    if (known := _BY_PLAIN_FUNCTION.get(plain)) is not None:
        return known
    pickling.restore_sources(plain, sources)
    return Reduction(pickling.renamed(plain, plain.__qualname__.removesuffix("._plain")))


_BY_PLAIN_FUNCTION: weakref.WeakValueDictionary[Any, Reduction] = weakref.WeakValueDictionary()


def reduction(function: Callable[..., Any]) -> Reduction:
    """Run a function's sequential loop in parallel, on the CPU or the GPU.

    The loop must be a generalised reduction: each iteration may read anything that the loop does
    not write, keep temporaries, write its own part of an output, and accumulate into arrays and
    scalars. Any other raises `TranslationError`.

        @reduction
        def histogram(values, low, width, counts):
            for i in range(values.shape[0]):
                counts[int((values[i] - low) / width)] += 1
    """
    return Reduction(function)


def enqueue(loop: Reduction, *args: Any, options: Options | None = None) -> Any:
    """Call a reduction on the GPU, and do not wait for it unless it writes a host array.

    A number that it accumulates then comes back as a 0-d array on the card. No failed check is
    reported, so this is for phasefit's own loops, whose indices are known to be in range.
    """
    run = functools.partial(Call.enqueue, options=options or {})
    return loop._host(Runner(loop._caches, run), *args)


class _Rehearsed(BaseException):
    pass


def _with_shape(value: Any, name: str) -> Any:
    if value is None or (hasattr(value, "shape") and hasattr(value, "__len__")):
        return value
    return foreign.adopt(value, name)


def _copy(value: Any) -> Any:
    value = foreign.adopt(value, "argument")
    if isinstance(value, DeviceArray):
        return devices.gpu().copy(value)
    if isinstance(value, np.ndarray):
        return value.copy("K") if value.flags.writeable else value
    return value.copy() if hasattr(value, "copy") else value
