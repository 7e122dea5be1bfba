"""`phasefit record`: measure one command."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer


def record(
    command: Annotated[list[str], typer.Argument(help="The command and its arguments, after --.")],
    name: Annotated[
        str | None, typer.Option(help="The rule to file the run under; by default the program.")
    ] = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--input",
            exists=True,
            help="A file or folder that it reads; may be repeated. By default, the existing "
            "files among its arguments.",
        ),
    ] = None,
    mem_mb: Annotated[
        float | None,
        typer.Option(min=0, help="The memory reserved for it; by default Slurm's allocation."),
    ] = None,
    directory: Annotated[Path, typer.Option(help="The history to add to.")] = Path(".phasefit"),
) -> None:
    """Run a command and record its memory, CPU, I/O and GPU use over time.

    Its streams, signals and exit status pass through.

    Example: phasefit record --name sort -- sort -o sorted.txt words.txt
    """
    from phasefit.monitor import Job, Recording

    if not inputs:
        inputs = [Path(word) for word in command[1:] if os.path.isfile(word)]  # noqa: PTH113
    job = Job(
        rule=name or Path(command[0]).name,
        input_bytes=sum(_size_of(path) for path in set(inputs)),
        reserved_mem_bytes=mem_mb * 1e6 if mem_mb else _slurm_memory_bytes(),
        reserved_threads=int(os.environ.get("SLURM_CPUS_ON_NODE", 0)) or None,
        command=shlex.join(command),
    )
    with Recording(job, directory) as recording:
        recording.become(command)


def _size_of(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def _slurm_memory_bytes() -> int | None:
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE", 0))
    per_cpu = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    return (int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or cpus * per_cpu) << 20 or None
