"""`phasefit import`: start the history from what other tools have recorded."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from phasefit.errors import InputError

if TYPE_CHECKING:
    from phasefit.history.importers.sacct import Job
    from phasefit.snakemake.snakefile import Rule

imports = typer.Typer(
    help="Add the runs that other tools have recorded to the history. Twice adds nothing.",
    no_args_is_help=True,
)

History = Annotated[Path, typer.Option(help="The history to add to.")]
SNAKEMAKE_OPTIONS = {"allow_extra_args": True, "ignore_unknown_options": True}


@imports.command(context_settings=SNAKEMAKE_OPTIONS)
def benchmarks(
    context: typer.Context,
    directory: Annotated[
        Path | None,
        typer.Option(help="The history; by default .phasefit in the workflow's folder."),
    ] = None,
) -> None:
    """Read the `benchmark:` files of the workflow in this folder.

    Other options go to Snakemake, which loads the workflow.

    Example: phasefit import benchmarks --configfile config/mine.yaml
    """
    from phasefit.history.importers import benchmark, duplicates
    from phasefit.snakemake import snakefile

    chosen = directory and directory.absolute()

    def read(rules: list["Rule"]) -> tuple[Path, list[dict]]:
        if not any(rule.has_benchmark for rule in rules):
            raise InputError("no rule of this workflow has a `benchmark:` file")
        jobs, ambiguous = snakefile.benchmark_jobs(rules)
        for path in ambiguous:
            _note(f"skipped: {path} fits the patterns of several rules")
        rows = []
        for path, job in jobs.items():
            try:
                rows += benchmark.read(path, job)
            except InputError as error:  # A wildcard also matches other files beside them.
                _note(f"skipped: {error}")
        if not rows:
            raise InputError("found no benchmark file of this workflow's rules")
        return chosen or Path(".phasefit").absolute(), rows

    history, rows = snakefile.visit(context.args, read)
    _store(duplicates.unrecorded(rows, history), len(rows), history, benchmark.ORIGIN)


@imports.command()
def sacct(
    file: Annotated[
        Path | None, typer.Argument(help="A saved listing, or - for standard input.")
    ] = None,
    since: Annotated[
        str, typer.Option(help="Without a file: how far back to ask, as sacct's --starttime.")
    ] = "now-90days",
    workdir: Annotated[
        Path | None, typer.Option(help="The folder that the workflow ran in; by default this one.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds between Slurm's looks at memory; for a file, 30."),
    ] = None,
    directory: History = Path(".phasefit"),
) -> None:
    """Read past Snakemake jobs from Slurm's accounting, live or from a saved listing.

    Example: phasefit import sacct --since 2025-01-01
    """
    from phasefit.history.importers import duplicates
    from phasefit.history.importers import sacct as accounts

    listed = accounts.read(file) if file else accounts.ask_since(since)
    jobs = accounts.of_snakemake(listed)
    if not jobs:
        raise InputError(
            f"none of the {len(listed)} jobs in {file or f'the accounts since {since}'} is a "
            "finished job that names a Snakemake rule in its Comment, SubmitLine or JobName"
        )
    jobs = _in_folder(jobs, workdir, may_be_elsewhere=file is not None)
    if interval is None:
        interval = accounts.USUAL_POLLING_S if file else accounts.polling_s()
    rows = accounts.rows(jobs, interval)
    _store(duplicates.unrecorded(rows, directory), len(rows), directory, accounts.ORIGIN)


@imports.command()
def nextflow(
    traces: Annotated[list[Path], typer.Argument(help="Trace files, which may be compressed.")],
    directory: History = Path(".phasefit"),
) -> None:
    """Read Nextflow's trace files, raw or human-readable.

    Example: phasefit import nextflow results/pipeline_info/execution_trace_*.txt
    """
    from phasefit.history.importers import nextflow as reader

    rows = [row for trace in traces for row in reader.read(trace)]
    if not rows:
        raise InputError(f"no task has ended in {', '.join(map(str, traces))}")
    _store(rows, len(rows), directory, reader.ORIGIN)


def _in_folder(jobs: list["Job"], workdir: Path | None, may_be_elsewhere: bool) -> list["Job"]:
    """Return the jobs of one working folder, since other workflows may have like-named rules."""
    folders = Counter(job.allocation.text("workdir") for job in jobs)
    wanted = (workdir or Path()).resolve()
    same = {name for name in folders if not name or Path(name).resolve() == wanted}
    if not same and may_be_elsewhere and not workdir and len(folders) == 1:
        return jobs
    if not same:
        others = ", ".join(f"{name} ({count} jobs)" for name, count in folders.most_common(10))
        raise InputError(f"no Snakemake job ran in {wanted}. Choose one with --workdir: {others}")
    if left := sum(count for name, count in folders.items() if name not in same):
        _note(f"left out {left:,} jobs that ran in other folders")
    return [job for job in jobs if job.allocation.text("workdir") in same]


def _store(rows: list[dict[str, Any]], found: int, directory: Path, origin: str) -> None:
    from phasefit import history

    added = history.add(rows, directory, origin=origin)
    already = f" The other {found - added:,} were there already." * (added < found)
    typer.echo(f"Added {added:,} of {found:,} runs to {directory}.{already}")
    doubtful = sum(row["peak_may_be_low"] or not row["peak_mem_bytes"] for row in rows)
    if added and doubtful:
        typer.echo(f"In {doubtful:,} of them the peak is missing or may be too low.")


def _note(message: str) -> None:
    typer.echo(f"phasefit: {message}", err=True)
