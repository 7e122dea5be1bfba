"""`phasefit mine`: one algorithm on one table."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from phasefit import registry
from phasefit.cli import flags
from phasefit.cli.output import check_destinations, write
from phasefit.errors import InputError

if TYPE_CHECKING:
    from phasefit.datasets.table import Table

_CHOICES = f"{', '.join(registry.TABLE_ALGORITHMS)}, or your own as module:function."


def mine(
    algorithm: Annotated[str, typer.Argument(help=_CHOICES)],
    file: Annotated[Path, typer.Argument(help="Text, Parquet, .npy or .npz; may be compressed.")],
    components: Annotated[
        int | None,
        typer.Option(
            "--components",
            "--clusters",
            "-k",
            min=1,
            help="By default 8 for kmeans, 2 for em and all for pca.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column", "-c", help="A column to use; may be repeated. By default, all numbers."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write each row's label or scores: .csv, .parquet or .npy."
        ),
    ] = None,
    covariance: Annotated[
        str | None, typer.Option(help="For em: full (the default), tied, diag or spherical.")
    ] = None,
    max_iter: Annotated[int | None, typer.Option(min=1, help="The most iterations.")] = None,
    starts: Annotated[
        int | None, typer.Option(min=1, help="Keep the best of this many fits; 1.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="For the random starts; 0.")] = None,
    further: flags.Further = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    skip_lines: flags.SkipLines = 0,
    totals: flags.Totals = None,
) -> None:
    """Cluster a table's rows (kmeans), fit a Gaussian mixture (em) or find its axes (pca).

    Example: phasefit mine kmeans geyser.csv -k 2 -o labels.csv
    """
    from phasefit.datasets import table
    from phasefit.progress import step
    from phasefit.study import answers

    name = algorithm if registry.is_users(algorithm) else algorithm.lower()
    chosen = registry.find(name, "tables")
    options = flags.given(
        components=components, covariance=covariance, max_iter=max_iter, starts=starts, seed=seed
    )
    if chosen.module:  # Each of ours accepts all of these flags, and uses those that apply to it.
        options = {key: value for key, value in options.items() if key in chosen.options}
    options |= flags.assignments(further)
    chosen.check_options(options)
    check_destinations(file, output, suffixes=(".csv", ".parquet", ".npy"))
    with step("load"):
        data = table.read(
            file,
            columns,
            separator=separator,
            decimal=decimal,
            header=header,
            skip_lines=skip_lines,
            totals=totals,
        )
    typer.echo(f"{file}: {data.reading}", err=True)
    with step("fit"), warnings.catch_warnings(record=True) as raised:
        try:
            answer = answers.of(chosen, chosen.call(data.values, device, options))
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    for warning in raised:
        typer.echo(f"Warning: {warning.message}", err=True)
    _report(answer, chosen.column, data, output)


def _report(answer: Any, name: str, data: "Table", output: Path | None) -> None:
    """Print what describes the whole table, and write what the answer has for each row."""
    from phasefit.mining import results
    from phasefit.progress import step
    from phasefit.study import answers

    rows, width = data.values.shape
    size = f"{rows:,} rows, {width:,} columns"
    if isinstance(answer, results.Model):
        typer.echo(f"{size}; {results.headline(answer)}")
        typer.echo(results.summary(answer, data.columns).to_string(max_rows=60, max_cols=16))
        if output:
            with step("save"):
                results.write_rows(output, answer, data.values)
        return
    arrays = answers.parts(answer, name)
    typer.echo(size)
    for part, array in arrays.items():
        typer.echo(f"{part}: {array}")
    if output:
        columns = answers.columns(arrays, rows)
        if not columns:
            raise InputError(f"the answer has no value for each row, so {output} was not written")
        with step("save"):
            write(columns, output)
