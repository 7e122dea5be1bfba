"""`phasefit report`: reserved against used, by rule and phase."""

import warnings
from pathlib import Path
from typing import Annotated

import typer


def report(
    directory: Annotated[Path, typer.Option(help="The history to read.")] = Path(".phasefit"),
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write; by default in the history."),
    ] = None,
) -> None:
    """Print what each rule reserved and used, and write a page with its phase timeline.

    Example: phasefit report --output usage.html
    """
    from phasefit import history
    from phasefit.errors import InputError
    from phasefit.report import page, terminal, usage
    from phasefit.report.timeline import largest_runs

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", history.DamagedFileWarning)
        runs = history.runs(directory)
        phases = history.phases(directory, usage.runs_of_interest(runs))
        samples = history.samples(directory, largest_runs(runs).run_id)
        advice = _advice(directory, usage.typical_jobs(runs))
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        typer.echo(f"phasefit: {message}", err=True)
    if runs.empty:
        raise InputError(
            f"{directory} holds no runs. Record some with `phasefit record -- COMMAND` or "
            "`phasefit snakemake`, or name the history with --directory."
        )
    rules = usage.by_rule(runs, phases)
    terminal.show(rules)
    output = output or directory / "report.html"
    page.write(output, rules, phases, samples, advice)
    typer.echo(f"Wrote {output}")


def _advice(directory: Path, jobs: list[dict]) -> dict[str, list[tuple[str, str, str]]]:
    """For each rule, (resource, amount, reason) of what a job like its largest would get next."""
    from phasefit.reserve import Declared, Fits
    from phasefit.units import show_bytes, show_seconds

    fits, advice = Fits.from_history(directory), {}
    for job in jobs:
        declared = Declared(job["declared_mem_bytes"], job["declared_time_s"], job["threads"])
        fitted = fits.reserve(job["rule"], None, declared, job["code_hash"])
        estimates = [
            ("memory", show_bytes, fitted.memory),
            ("run time", show_seconds, fitted.time_s),
            ("threads", "{:g}".format, fitted.threads),
            ("GPU memory", show_bytes, fitted.gpu_memory),
        ]
        advice[job["rule"]] = [
            (name, show(estimate.value), estimate.reason)
            for name, show, estimate in estimates
            if estimate.value
        ]
    return advice
