"""numba's decorator for modules that must be importable without numba.

Importing numba and preparing it for a first call takes longer than a whole script on a small graph.
"""

import functools
from collections.abc import Callable
from typing import Any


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
