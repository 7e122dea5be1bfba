"""`phasefit record`: measure one command.

It parses its own arguments: typer would take more time and memory than the monitor is allowed.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from phasefit.errors import InputError


def record() -> None:
    """Run a command and record its memory, CPU, I/O and GPU use over time."""
    from phasefit.monitor import Job, Recording

    options = _parse(sys.argv[2:])
    command = options.command
    # Unlike Path.is_file, this takes a word too long to be a file name, such as a script.
    named = [Path(word) for word in command[1:] if os.path.isfile(word)]  # noqa: PTH113
    job = Job(
        rule=options.name or Path(command[0]).name,
        input_bytes=sum(_size_of(path) for path in set(options.input or named)),
        reserved_mem_bytes=options.mem_mb * 1e6 or _slurm_memory_bytes(),
        reserved_threads=int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) or None,
        command=shlex.join(command),
    )
    with Recording(job, options.directory) as recording:
        recording.become(command)


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="phasefit record",
        usage="%(prog)s [OPTIONS] -- COMMAND...",
        description=f"{record.__doc__} Its streams, signals and exit status pass through.",
        epilog="Example: phasefit record --name sort -- sort -o sorted.txt words.txt",
    )
    add = parser.add_argument
    add("--name", metavar="RULE", help="what to file the run under; by default the program")
    add(
        "--input",
        type=Path,
        action="append",
        metavar="PATH",
        help="a file or folder that it reads, repeatable; by default the files among its arguments",
    )
    add("--mem-mb", type=float, default=0, help="its reservation; by default Slurm's allocation")
    add("--directory", default=".phasefit", help="the history to add to; by default .phasefit")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command or not options.command[0]:
        parser.error("give the command to run after --")
    if not 0 <= options.mem_mb < 1e12:
        parser.error(f"--mem-mb must be a size in megabytes, not {options.mem_mb}")
    return options


def _size_of(path: Path) -> int:
    if not path.exists():
        raise InputError(f"--input {path} does not exist")
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _slurm_memory_bytes() -> int | None:
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    return (int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or cpus * per_cpu) << 20 or None
