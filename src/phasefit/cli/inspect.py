"""`phasefit inspect`: how a graph or a table is read."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from phasefit.cli import flags
from phasefit.errors import InputError

_SHOWN_ROWS, _SHOWN_COLUMNS = 5, 10


class Kind(StrEnum):
    GRAPH = "graph"
    TABLE = "table"


def inspect(
    file: Annotated[Path, typer.Argument(help="A graph or a table, which may be compressed.")],
    kind: Annotated[
        Kind | None, typer.Option("--as", help="By default, whichever the file can be read as.")
    ] = None,
    directed: flags.Directed = None,
    columns: flags.Columns = None,
    parallel: flags.Parallel = "min",
    table_columns: Annotated[
        list[str] | None, typer.Option("--column", "-c", help="A table's column; may be repeated.")
    ] = None,
    format: flags.Format = None,
    named: flags.Named = None,
    bipartite: flags.Bipartite = None,
    separator: flags.Separator = None,
    decimal: flags.Decimal = None,
    header: flags.Header = None,
    skip_lines: flags.SkipLines = 0,
    totals: flags.Totals = None,
) -> None:
    """Show how `phasefit graph` and `phasefit mine` read a file: its layout, first rows and counts.

    Example: phasefit inspect roads.csv
    """
    text = {"separator": separator, "decimal": decimal, "header": header, "skip_lines": skip_lines}
    of_graphs = {"directed": directed, "format": format, "named": named, "bipartite": bipartite}
    of_graphs |= {"columns": flags.split_columns(columns)}  # type: ignore[dict-item]
    if kind is None and (parallel != "min" or any(x is not None for x in of_graphs.values())):
        kind = Kind.GRAPH
    elif kind is None and (table_columns or totals is not None):
        kind = Kind.TABLE
    reports, refusals = [], {}
    for each in [kind] if kind else list(Kind):
        try:
            if each == Kind.GRAPH:
                report, is_certain = _graph(file, parallel=parallel, **text, **of_graphs)
            else:
                report = _table(file, columns=table_columns, totals=totals, **text)
                is_certain = True
        except InputError as error:
            refusals[each] = str(error)
            continue
        reports.append(report)
        if is_certain:
            break
    if not reports and len(set(refusals.values())) == 1:
        raise InputError(*set(refusals.values()))
    reasons = [f"Not read as a {each}: {why}" for each, why in refusals.items()]
    if not reports:
        raise InputError(" ".join(x.rstrip(".") + "." for x in reasons))
    typer.echo("\n\n".join(reports + reasons))


def _graph(file: Path, **options: Any) -> tuple[str, bool]:
    """Return the report on a graph, and whether the file cannot also be a table."""
    import numpy as np

    from phasefit.graph.readers import load

    graph, reading = load(file, **options)
    rows = graph.outgoing
    if first := reading.first_rows:
        shown = [cells for cells in first if cells]
    else:
        targets = rows.neighbors[:_SHOWN_ROWS]
        sources = rows.offsets.searchsorted(np.arange(len(targets)), "right") - 1
        edges = [graph.ids[sources], graph.ids[targets], *[rows.weights] * graph.weighted]
        shown = [
            ["source", "target", "weight"][: len(edges)],
            *map(list, zip(*edges, strict=False)),
        ]
    counts = f"{graph.num_vertices:,} vertices and {graph.num_edges:,} edges"
    counts += (", directed" if graph.directed else ", undirected") + ", weighted" * graph.weighted
    if graph.num_vertices:
        counts += f"; ids from {graph.ids[:1].tolist()[0]!r} to {graph.ids[-1:].tolist()[0]!r}"
    return f"{file}: {reading}\n{_grid(shown)}\n{counts}", not reading.may_be_table


def _table(file: Path, **options: Any) -> str:
    from phasefit.datasets import table

    data = table.read(file, **options)
    first = data.values[:_SHOWN_ROWS, : _SHOWN_COLUMNS + 1].tolist()
    shown = [list(data.columns), *([f"{value:.10g}" for value in row] for row in first)]
    rows, width = data.values.shape
    return f"{file}: {data.reading}\n{_grid(shown)}\n{rows:,} rows and {width:,} columns"


def _grid(rows: list[list[Any]]) -> str:
    """Return cells as aligned columns, with control characters escaped."""
    cells = [[repr(str(cell)[:24])[1:-1] for cell in row[:_SHOWN_COLUMNS]] for row in rows]
    width = max(len(cell) for row in cells for cell in row)
    more = " ..." * (max(map(len, rows)) > _SHOWN_COLUMNS)
    return "\n".join("".join(cell.rjust(width + 2) for cell in row) + more for row in cells)
