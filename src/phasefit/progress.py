"""A progress bar on standard error, where that is a terminal.

A command wraps each of its stages in `step`, which shows a bar at once. A library call wraps its
work in `if_slow`, which shows one after a second. Loops inside either may `report` a count.

    with progress.if_slow("pagerank"):
        for iteration in range(100):
            progress.report(iteration, "iterations", 100)
"""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from phasefit.markers import phase

_PATIENCE_S = 1.0
_WATCH_INTERVAL_S = 0.25
_NO_BAR = nullcontext()


def report(done: int, unit: str, total: int | None = None) -> None:
    """Show that `done` units of work are finished, out of `total` if that is known."""
    if bar := _bar:
        count = f"{done:,} {unit}" if total is None else f"{done:,} of {total:,} {unit}"
        bar.state = {"completed": done, "total": total, "count": count}
        bar.draw_if_due()


def pulse() -> None:
    """Like `report`, for a loop that has nothing to count."""
    if bar := _bar:
        bar.draw_if_due()


@contextmanager
def step(name: str) -> Iterator[None]:
    """A named phase of a command, with a bar while it lasts."""
    with phase(name), _bar_after(name, 0):
        pulse()
        yield


def if_slow(name: str) -> AbstractContextManager[None]:
    """A library call, which gets a bar if it takes long and is not inside another that has one."""
    return _bar_after(name, _PATIENCE_S)


def _bar_after(name: str, delay_s: float) -> AbstractContextManager[None]:
    if _bar or sys.stderr is None or not sys.stderr.isatty():
        return _NO_BAR
    is_main = threading.current_thread() is threading.main_thread()
    return _Bar(name, time.monotonic() + delay_s) if is_main else _NO_BAR


class _Bar:
    """It is drawn from `due` on. A watcher thread sees to that while the work reports nothing."""

    def __init__(self, name: str, due: float) -> None:
        self.state: dict[str, Any] = {}
        self._name, self._due = name, due
        self._display: Any = None

    def __enter__(self) -> None:
        global _bar, _is_watched
        with _lock:
            if not _is_watched:
                with suppress(RuntimeError):  # No thread can be started, so reports must do.
                    threading.Thread(target=_watch, name="phasefit progress", daemon=True).start()
                _is_watched = True
            _bar = self

    def __exit__(self, *exception: object) -> None:
        global _bar
        _bar = None
        with _lock:
            if self._display:
                self._display.stop()

    def draw_if_due(self) -> None:
        if time.monotonic() < self._due:
            return
        with _lock:
            if _bar is self:
                self._display = self._display or _started_display(self._name)
                self._display.update(self._display.task_ids[0], **self.state)


def _started_display(name: str) -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = name, BarColumn(), "{task.fields[count]}", TimeElapsedColumn()
    display = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    display.add_task(name, total=None, count="")
    display.start()
    return display


def _watch() -> None:
    """One thread serves many short calls, and ends when it finds none under way."""
    global _is_watched
    while True:
        time.sleep(_WATCH_INTERVAL_S)
        with _lock:
            if not _bar:
                _is_watched = False
                return
        pulse()


def _forget() -> None:
    global _bar, _is_watched, _lock
    _bar, _is_watched, _lock = None, False, threading.Lock()


_bar: _Bar | None = None
_is_watched, _lock = False, threading.Lock()
os.register_at_fork(after_in_child=_forget)
