"""Delays the import of numba until an input is large enough to repay it.

Importing numba and loading one cached function take longer than a whole script on a small graph,
and compiling takes seconds. See docs/start-up.md.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from phasefit.errors import InputError


def _limit(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or str(default)
    if not text.isdecimal():
        raise InputError(f"{variable} must be a whole number, such as 0, and not {text!r}")
    return int(text)


# A graph is small if it has fewer stored edges than this.
SMALL_GRAPH_EDGES = _limit("PHASEFIT_SMALL_GRAPH_EDGES", 1_000_000)


def prefers_numpy(edges: int) -> bool:
    """Return whether to use NumPy for a kernel's work: the graph is small, and numba is unused."""
    return edges < SMALL_GRAPH_EDGES and "phasefit.device.cpu" not in sys.modules


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Like `device.cpu.jit`, but numba is imported when the function is first called.

    Such a function may call others of its own module, but none that it imports from elsewhere.
    """
    if function is None:
        return functools.partial(jit, **options)
    return _Deferred(function, options)


class _Deferred:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.py_func, self._options = function, options
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self._ready(*args, **named)

    @functools.cached_property
    def _ready(self) -> Any:
        # numba looks up the functions that this one calls among the module's globals.
        module = self.py_func.__globals__
        for name, value in list(module.items()):
            if isinstance(value, _Deferred) and value.py_func.__globals__ is module:
                module[name] = value._dispatcher
        return self._dispatcher

    @functools.cached_property
    def _dispatcher(self) -> Any:
        from phasefit.device import cpu

        return cpu.jit(self.py_func, **self._options)
