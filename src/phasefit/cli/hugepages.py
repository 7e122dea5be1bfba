"""`phasefit hugepages`: run a command under the preload library."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer


def _size(meaning: str, default: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="SIZE", help=meaning, show_default=default)


def hugepages(
    command: Annotated[list[str], typer.Argument(help="The command and its arguments, after --.")],
    threshold: Annotated[str | None, _size("Smaller allocations stay with libc.", "512K")] = None,
    cache: Annotated[str | None, _size("Freed memory kept for reuse.", "256M")] = None,
    eager: Annotated[
        str | None, _size("Memory that gets hugepages before it has proved dense.", "16M")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(help="auto, transparent, or pool (hugetlb first).", show_default="auto"),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="A file to which each process adds what it placed.")
    ] = None,
) -> None:
    """Run a command with its large allocations in hugepages.

    Its streams, signals and exit status pass through.

    Example: phasefit hugepages --report placed.txt -- mpirun -n 2 ./solver
    """
    from phasefit.placement.hugepages import environment

    added = environment(threshold=threshold, cache=cache, eager=eager, source=source, report=report)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | added)
    except OSError as error:
        print(f"phasefit: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)
