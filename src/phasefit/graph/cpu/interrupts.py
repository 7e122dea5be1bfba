"""Ctrl-C in the middle of one long operator call.

Python runs its signal handlers only when it is asked to. So the thread that started the run takes
the interpreter's lock a few times a second, and asks. What a handler raises is kept in the state,
every worker stops at its next piece of work, and `raise_kept` raises it again.
"""

import ctypes
from typing import Any

from numba import types

from phasefit.graph.cpu.compiling import routine
from phasefit.graph.cpu.machine import field, now_ns
from phasefit.graph.cpu.records import State

INTERRUPTED = -2  # As a run's failure.
_PAUSE_NS = 250_000_000

_SLOT = types.CPointer(types.int64)
_lock: Any = types.ExternalFunction("PyGILState_Ensure", types.int32())
_unlock: Any = types.ExternalFunction("PyGILState_Release", types.void(types.int32))
_run_handlers: Any = types.ExternalFunction("PyErr_CheckSignals", types.int32())
_keep_error: Any = types.ExternalFunction("PyErr_Fetch", types.void(_SLOT, _SLOT, _SLOT))
_restore_error = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(
    ("PyErr_Restore", ctypes.pythonapi)
)


@routine
def listen(state: State) -> None:
    if state.listen_at == 0:
        state.listen_at = now_ns() + _PAUSE_NS
    if now_ns() < state.listen_at:
        return
    held = _lock()
    if _run_handlers():
        _keep_error(field(state, "error_type"), field(state, "error"), field(state, "traceback"))
        state.failure = INTERRUPTED
    _unlock(held)
    state.listen_at = 0


def raise_kept(state: State) -> None:
    _restore_error(state.error_type, state.error, state.traceback)
