"""A progress bar on a terminal. Long loops `report`, to the `step` or `if_slow` around them."""

import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from phasefit.markers import phase

_PATIENCE_S = 1.0

_bars: list[Callable[..., None]] = []


def report(done: int, unit: str, total: int | None = None) -> None:
    """Show that `done` of `total` units of work are finished, if a bar is listening."""
    if _bars:
        count = f"{done:,} {unit}" if total is None else f"{done:,} of {total:,} {unit}"
        _bars[-1](completed=done, total=total, count=count)


def pulse() -> None:
    """Tell the bar that the work goes on, for a loop that has nothing to count."""
    if _bars:
        _bars[-1]()


@contextmanager
def step(name: str) -> Iterator[None]:
    """A named phase, with a bar on standard error while it lasts if that is a terminal."""
    with phase(name), ExitStack() as stack:
        if sys.stderr.isatty():
            stack.enter_context(_receiving(stack.enter_context(_bar(name))))
        yield


def if_slow(name: str) -> AbstractContextManager[None]:
    """For a library call outside any step: a bar on a terminal, from its first late `report`."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    if _bars or not is_watched or threading.current_thread() is not threading.main_thread():
        return nullcontext()
    return _late_bar(name)


@contextmanager
def _late_bar(name: str) -> Iterator[None]:
    due = time.monotonic() + _PATIENCE_S
    with ExitStack() as stack:
        bar = functools.cache(lambda: stack.enter_context(_bar(name)))
        with _receiving(lambda **state: bar()(**state) if time.monotonic() > due else None):
            yield


@contextmanager
def _receiving(update: Callable[..., None]) -> Iterator[None]:
    _bars.append(update)
    try:
        yield
    finally:
        _bars.pop()


@contextmanager
def _bar(name: str) -> Iterator[Callable[..., None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = name, BarColumn(), "{task.fields[count]}", TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield functools.partial(bar.update, bar.add_task(name, total=None, count=""))
