"""Compiles functions for the CPU with numba, and keeps them in phasefit's cache.

numba's own cache numbers its files, so two jobs that compile one function for different types or
CPUs at once can be handed each other's code. It also misses a change in a function called from
another file. Here an entry is named by a digest of the signature, the CPU, and all the code that
the function can reach.
"""

import functools
import linecache
import pickle
import sys
from collections.abc import Callable, Iterator
from enum import EnumType
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from phasefit.device import cache

_COMPILER = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)
_CONFIG: Any = numba.core.config
_COVERED_BY_VERSION = ("numba", "llvmlite", "numpy", *sys.stdlib_module_names)


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with phasefit's cache. Write `@jit` or `@jit(parallel=True)`."""
    if function is None:
        return functools.partial(jit, **options)
    return _with_cache(numba.njit(**options)(function))


def load(source: str) -> ModuleType:
    """Import generated numba source. Its functions with `cache=True` use phasefit's cache."""
    name = f"phasefit_generated_{cache.digest(source)}"
    if name in sys.modules:
        return sys.modules[name]
    entry = f"source/{name}.py"
    path = cache.folder() / entry
    # The file is there for people and tracebacks: what runs is `source` itself.
    if not path.exists():
        cache.write_plain(entry, source.encode())
    linecache.cache[str(path)] = (len(source), None, source.splitlines(keepends=True), str(path))
    module = ModuleType(name)
    module.__file__ = str(path)
    sys.modules[name] = module
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    for value in vars(module).values():
        if isinstance(value, Dispatcher) and not isinstance(vars(value)["_cache"], NullCache):
            _with_cache(value)
    return module


def _with_cache(dispatcher: Any) -> Any:
    if isinstance(dispatcher, Dispatcher):  # It is a plain function under NUMBA_DISABLE_JIT.
        vars(dispatcher)["_cache"] = _KernelCache(dispatcher)
    return dispatcher


class _KernelCache(NullCache):
    """The compiled forms of one function, behind the interface that numba's dispatcher calls."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        # numba's own cache refreshes the whole context here. That takes half a second, and
        # loaded code needs only the allocator.
        rtsys.initialize(context)
        stored = cache.read(self._entry(signature))
        return None if stored is None else CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Such code holds addresses that mean nothing in another process.
        if not compiled.lifted and not compiled.library.has_dynamic_globals:
            cache.write(self._entry(signature), serialize.dumps(compiled._reduce()))

    def _entry(self, signature: Any) -> str:
        target = self._dispatcher.targetctx.codegen().magic_tuple()  # Triple, CPU, features.
        settings = (_CONFIG.BOUNDSCHECK, int(_CONFIG.OPT), _CONFIG.DEBUGINFO_DEFAULT)
        code = [*_fingerprint(self._dispatcher, set()), *_field_names(signature)]
        key = cache.digest(_COMPILER, target, settings, str(signature), code)
        return f"cpu/{self._dispatcher.py_func.__name__}-{key}"


def _fingerprint(value: Any, seen: set[int], names: tuple[str, ...] = ()) -> Iterator[object]:
    """Yield everything in `value` that affects compiled code: sources, options and constants.

    If `value` is a module, only its attributes in `names` count. Those are the names that the
    calling code mentions.
    """
    if isinstance(value, Dispatcher):
        yield sorted((name, _stable(option)) for name, option in value.targetoptions.items())
        yield sorted(map(str, value.locals.items()))
        value = value.py_func
    value = getattr(value, "_defn", value) if callable(value) else value  # An @intrinsic.
    if isinstance(value, FunctionType):
        yield value.__module__, value.__qualname__
        if id(value) not in seen and not _is_library(value.__module__):
            seen.add(id(value))
            yield from _function_fingerprint(value, seen)
    elif isinstance(value, ModuleType):
        if not _is_library(value.__name__):
            for name in names:
                rest = tuple(other for other in names if other != name)
                if name in vars(value):
                    yield from _fingerprint(vars(value)[name], seen, rest)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _fingerprint(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, EnumType):
        yield repr(list(value))
    elif isinstance(value, type) and hasattr(value, "_fields"):
        yield repr(value), value._fields
    elif isinstance(value, int | float | complex | str | bytes | type | np.generic | np.dtype):
        yield repr(value)
    elif isinstance(value, numba.types.Type):
        yield str(value)


def _function_fingerprint(function: FunctionType, seen: set[int]) -> Iterator[object]:
    # The whole file counts, because an @overload's body is not reachable from its stub.
    yield _file_digest(function.__code__.co_filename), function.__code__.co_firstlineno
    names = tuple(dict.fromkeys(_names(function.__code__)))
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for value in (*used, *captured, function.__defaults__):
        yield from _fingerprint(value, seen, names)


def _field_names(kind: Any) -> Iterator[object]:
    """Yield the field names of the named tuples in a signature, which its text leaves out."""
    yield from getattr(kind, "fields", ())
    for member in kind if isinstance(kind, tuple) else getattr(kind, "types", ()):
        yield from _field_names(member)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@functools.cache
def _file_digest(file: str) -> str:
    if Path(file).stem.startswith("phasefit_generated_"):
        return Path(file).stem
    return cache.digest(linecache.getlines(file))


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _COVERED_BY_VERSION


def _stable(option: object) -> str:
    return repr(sorted(option) if isinstance(option, set | frozenset) else option)
