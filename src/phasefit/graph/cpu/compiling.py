"""Small functions compiled one by one, which reach each other through their addresses.

So patterns compose at run time, and only the functions that touch values are compiled for each
program. None of this code allocates, raises or counts references.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numba
from numba import types

from phasefit.device import cache
from phasefit.device.cpu import jit, load
from phasefit.graph.cpu.records import LANE, SEAT, STATE
from phasefit.graph.programs import Program, Relaxation, Search
from phasefit.translate import NumbaRenderer, ir, translate

Compiled = Any  # A numba dispatcher.

_BARE = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True}
_RECORDS = {"state": STATE.type, "lane": LANE.type, "seat": SEAT.type}


class _InlineRenderer(NumbaRenderer):
    decorator = (
        '@numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, '
        "no_cfunc_wrapper=True)"
    )


def inline(function: Callable[..., Any]) -> Compiled:
    """A helper that disappears into its callers."""
    return jit(_named_apart(function), forceinline=True, no_cfunc_wrapper=True, **_BARE)


def routine(function: Callable[..., Any]) -> Compiled:
    """A function of its own, which may also be called through its `address`."""
    return jit(_named_apart(function), **_BARE)


@functools.cache
def address(function: Compiled) -> int:
    """Compile a routine, or load it from the cache.

    Its arguments are records, known by their names, or integers. A step takes (state), a task
    (state, lane), and a kernel (state, lane, begin, end).
    """
    code = function.py_func.__code__
    names = code.co_varnames[: code.co_argcount]
    signature = tuple(_RECORDS.get(name, types.int64) for name in names)
    function.compile(signature)
    compiled = function.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)


@functools.cache
def translated(program: Program) -> ModuleType:
    """A module with the program's functions, and its value type as VALUE."""
    parts = [NumbaRenderer.header, f"VALUE = numba.{numba.from_dtype(program.dtype)}\n"]
    for name, (arguments, result) in program.signatures().items():
        function = translate(getattr(program, name), arguments, result)
        parts.append(_InlineRenderer(function).definition(name))
    return load("\n\n".join(parts))


@functools.cache
def reads_weights(program: Program) -> bool:
    """Whether messages depend on edge weights. If not, kernels need not fetch them."""
    emit = translate(program.emit, *program.signatures()["emit"])
    used = any(emit.parameters[1] in ir.reads(statement) for statement in ir.walk(emit.body))
    return used and isinstance(program, Search | Relaxation)


def _named_apart(function: Any) -> Callable[..., Any]:
    """Give a closure a symbol of its own, or two programs' cached kernels could share one."""
    if function.__closure__:
        captured = [cell.cell_contents for cell in function.__closure__]
        names = [
            f"{value.__module__}.{value.__qualname__}" if hasattr(value, "py_func") else str(value)
            for value in captured
        ]
        function.__qualname__ += f"_{cache.digest(names)}"
    return function
