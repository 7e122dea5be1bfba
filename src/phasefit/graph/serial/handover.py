"""When a process stops using the serial back end on small graphs, and loads the CPU runtime.

Loading has a price, which is far higher if the runtime must be compiled first. As in the ski-rental
problem, calls go without it until they have taken as long as that price. A run that is still going
then is abandoned, and started again in the runtime, so the wait is at worst doubled.

A program that is called again is likely to be called often, so it gets the runtime sooner: at its
second call, or if that means compiling, once two of its calls were long enough to gain from it.
"""

import functools
import math
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from phasefit import __version__, progress
from phasefit.device import cache
from phasefit.graph.operators.translation import Translation

_LOAD_S, _COMPILE_S = 0.5, 10.0
_LONG_CALL_S = 0.001
_MARKER = f"cpu/runtime-{__version__}-{sys.implementation.cache_tag}"

_spent_s = 0.0
_long_calls: "weakref.WeakKeyDictionary[Translation, int]" = weakref.WeakKeyDictionary()


class OutOfTimeError(Exception):
    """Ends a serial run that the runtime should take over."""


def is_due(code: Translation, one_thread: bool) -> bool:
    """Whether a call should go to the runtime. One for `one_thread` has little to gain there."""
    if "phasefit.graph.cpu" in sys.modules or _spent_s > _price_s():
        return True
    if one_thread or code not in _long_calls:
        return False
    return _is_cached() or _long_calls[code] >= 2


@contextmanager
def timing(code: Translation) -> Iterator[Callable[[], None]]:
    """Count a serial run's time. Yields a function that raises OutOfTimeError once that is up."""
    global _spent_s
    began = time.perf_counter()

    def check() -> None:
        progress.pulse()
        if _spent_s + time.perf_counter() - began > _price_s():
            raise OutOfTimeError

    try:
        yield check
    finally:
        seconds = time.perf_counter() - began
        _spent_s += seconds
        _long_calls[code] = _long_calls.get(code, 0) + (seconds > _LONG_CALL_S)


def make_due() -> None:
    """Send all further calls to the runtime, for a caller who has said that many will come."""
    global _spent_s
    _spent_s = math.inf


@functools.cache
def note_compiled() -> None:
    """Record in the kernel cache that the runtime is there."""
    if not _is_cached():
        cache.write(_MARKER, b"")


@functools.cache
def _is_cached() -> bool:
    return cache.read(_MARKER) is not None


def _price_s() -> float:
    return _LOAD_S if _is_cached() else _COMPILE_S
