"""Decorators for the CPU runtime's functions, and the addresses of their compiled code.

numba compiles each routine by itself, once for all programs. Routines call each other, and a
program's generated kernels, through function pointers, so a schedule is put together at run time
with no further compiling. None of this code allocates, raises or counts references.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import types

from phasefit import progress
from phasefit.device.cpu import jit
from phasefit.graph.cpu.records import MAILBOX, STATE, WORKER
from phasefit.graph.serial import handover

Compiled = Any  # A numba dispatcher.

_BARE = {"_nrt": False, "error_model": "numpy", "no_cpython_wrapper": True}
_RECORDS = {"state": STATE.type, "worker": WORKER.type, "mailbox": MAILBOX.type}


def inline(function: Callable[..., Any]) -> Compiled:
    """A helper that disappears into its callers."""
    return jit(function, forceinline=True, no_cfunc_wrapper=True, **_BARE)


def routine(function: Callable[..., Any]) -> Compiled:
    """A function of its own, which may also be called through its `address`."""
    return jit(function, **_BARE)


@functools.cache
def address(function: Compiled) -> int:
    """Compile a routine, or load it from the cache.

    Its arguments are records, known by their names, or integers. An operator takes (state), a
    task (state, worker), and a kernel (state, worker, begin, end).
    """
    code = function.py_func.__code__
    names = code.co_varnames[: code.co_argcount]
    signature = tuple(_RECORDS.get(name, types.int64) for name in names)
    progress.report(address.cache_info().currsize, "routines compiled")
    function.compile(signature)
    handover.note_compiled()
    compiled = function.overloads[signature]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
