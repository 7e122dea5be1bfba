"""A progress bar for the command line. Long loops `report`, which does nothing outside a `step`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from phasefit.markers import phase

_bars: list[Callable[..., None]] = []


def report(done: int, unit: str, total: int | None = None) -> None:
    if _bars:
        count = f"{done:,} {unit}" if total is None else f"{done:,} of {total:,} {unit}"
        _bars[-1](completed=done, total=total, count=count)


@contextmanager
def step(name: str) -> Iterator[None]:
    """A named phase, with a bar on standard error while it lasts if that is a terminal."""
    with phase(name):
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = name, BarColumn(), "{task.fields[count]}", TimeElapsedColumn()
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(name, total=None, count="")
            _bars.append(lambda **state: bar.update(task, **state))
            try:
                yield
            finally:
                _bars.pop()
