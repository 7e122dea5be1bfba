"""`phasefit export`: the fitted amounts, for a workflow engine without phasefit."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from phasefit.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from phasefit.reserve.exports import Export


class Format(StrEnum):
    snakemake = "snakemake"
    nextflow = "nextflow"


def export(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")],
    engine: Annotated[Format, typer.Option("--format", help="Whom it is for.")] = Format.snakemake,
    cluster: Annotated[
        bool | None,
        typer.Option(
            "--cluster/--local",
            help="Whether to add what Snakemake needs on a node; by default as the jobs last ran.",
        ),
    ] = None,
    directory: Annotated[Path, typer.Option(help="The history to read.")] = Path(".phasefit"),
) -> None:
    """Write the fitted amounts as a Snakemake profile or a Nextflow config.

    Other options go to Snakemake, which loads the workflow to see which rules can be sized.

    Example: phasefit export --output fitted; snakemake --profile fitted
    """
    from phasefit.cli.report import naming_damage, recorded_runs
    from phasefit.files import replacing
    from phasefit.report.console import plain
    from phasefit.reserve import exports, formulas

    for_nextflow = engine is Format.nextflow
    if for_nextflow and context.args:
        raise InputError(f"--format nextflow takes no further options, such as {context.args[0]}")
    path = output / ("nextflow.config" if for_nextflow else "config.yaml")
    if for_nextflow and output.suffix == ".config":
        path = output
    if path.exists() and exports.FIRST_LINE.encode() not in path.read_bytes()[:80]:
        raise InputError(f"{path} exists, and phasefit did not write it. Choose another --output.")

    with naming_damage():
        runs = recorded_runs(directory)
        of_this_engine = (runs.origin == "nextflow") == for_nextflow
        runs = runs[of_this_engine] if of_this_engine.any() else runs
        if for_nextflow:
            found = formulas.of_history(directory, runs, constant=set(runs.rule))
            written = exports.nextflow_config(found.values())
        else:
            written = _profile(directory, runs, context.args, cluster)
    with replacing(path) as temporary:
        temporary.write_text(written.text, "utf-8")

    for rule, reason in sorted(written.left_out.items()):
        typer.echo(plain(f"Left out {rule}, since {reason}."))
    use = f"nextflow run -c {path}" if for_nextflow else f"snakemake --profile {output}"
    count = len(written.sized)
    typer.echo(f"Wrote {path}, which sizes {count} rule{'s' * (count != 1)}. Use it with: {use}")


def _profile(
    directory: Path, runs: "pd.DataFrame", arguments: list[str], on_cluster: bool | None
) -> "Export":
    from phasefit.reserve import exports, formulas
    from phasefit.snakemake import export_limits

    if on_cluster is None:
        last = runs[runs.session == runs.session.iloc[-1]]
        ran_here = (
            (last.origin == "monitor") & last.slurm_job_id.isna() & ~(last.overhead_bytes > 0)
        )
        on_cluster = not ran_here.all()
        if not on_cluster:
            typer.echo("The jobs last ran on no cluster. To use the profile on one, add --cluster.")
    limits = export_limits.limits(runs, arguments)
    for warning in limits.warnings:
        typer.echo(f"phasefit: {warning}", err=True)
    found = formulas.of_history(directory, runs, limits.constant)
    unfinished = dict.fromkeys(set(runs.rule) - set(found), "none of its jobs has finished")
    return exports.snakemake_profile(
        found.values(), unfinished | limits.obstacles, limits.inherited, on_cluster
    )
