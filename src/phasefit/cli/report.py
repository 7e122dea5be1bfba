"""`phasefit report`: what was reserved, used and saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phasefit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def report(
    directory: Annotated[Path, typer.Option(help="The history to read.")] = Path(".phasefit"),
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write; by default in the history."),
    ] = None,
    run: Annotated[
        int | None, typer.Option(help="Which run of the workflow, from 1; by default the last.")
    ] = None,
) -> None:
    """Print what the last run reserved, used and saved, and write a page and a CSV of every job.

    Example: phasefit report --output usage.html
    """
    from phasefit import history
    from phasefit.history import allocations
    from phasefit.report import accounts, page, tabular, terminal, usage
    from phasefit.report.job_table import job_table
    from phasefit.reserve import formulas

    output = output or directory / "report.html"
    if output.suffix.lower() == ".csv" or output.is_dir():
        raise InputError("--output names the page, such as usage.html. The CSV is put beside it.")
    with naming_damage():
        runs = recorded_runs(directory)
        on_gpus = set(runs.run_id[(runs.reserved_gpus > 0) | (runs.peak_gpu_mem_bytes > 0)])
        jobs = accounts.jobs_of(
            runs, allocations.of_runs(directory, runs), history.samples(directory, on_gpus)
        )
        last = int(jobs.run.max())
        if run is not None and not 1 <= run <= last:
            raise InputError(f"--run must be from 1 to {last}, the number of runs in {directory}")
        phases = history.phases(directory, usage.runs_of_interest(runs))
        content = usage.Report(jobs, run or last, phases, formulas.of_history(directory, runs))
        shown = [rule.shown_job.run_id for rule in content.rules if rule.shown_job is not None]
        samples = history.samples(directory, shown)
    terminal.show(content)
    table = job_table(jobs)
    page.write(output, content, samples, table)
    tabular.write_csv(output.with_suffix(".csv"), table)
    typer.echo(f"\nWrote {output} and {output.with_suffix('.csv')}")


def recorded_runs(directory: Path) -> "pd.DataFrame":
    """Return the history's runs, or raise an error that says how to get some."""
    from phasefit import history

    runs = history.runs(directory)
    if runs.empty:
        raise InputError(
            f"{directory} holds no runs. Record some with `phasefit record -- COMMAND` or "
            "`phasefit snakemake`, add some with `phasefit import`, or name the history with "
            "--directory."
        )
    return runs


@contextmanager
def naming_damage() -> Iterator[None]:
    """Print each warning of the block once, as a plain line."""
    from phasefit import history

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", history.DamagedFileWarning)
        try:
            yield
        finally:
            for message in dict.fromkeys(str(warning.message) for warning in caught):
                typer.echo(f"phasefit: {message}", err=True)
