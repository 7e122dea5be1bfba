"""Flags that several commands share: how to read a file, and an algorithm's own arguments."""

from typing import Annotated, Any

import typer

from phasefit.errors import InputError


def _option(*flags: str, help: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="If the file is ambiguous", **settings)


Directed = Annotated[
    bool | None,
    typer.Option("--directed/--undirected", help="By default, what the file declares."),
]
Columns = Annotated[
    str | None,
    typer.Option(help="An edge list's SOURCE,TARGET[,WEIGHT], by name or position from 0."),
]
Parallel = Annotated[
    str, typer.Option(help="The weight of repeated edges: their min, max, sum or count.")
]
Format = Annotated[
    str | None, _option(help="A graph's: edgelist, adjlist, matrix, mtx, dimacs, metis, ...")
]
Named = Annotated[
    bool | None, _option("--named/--numbered", help="Whether vertex ids are text or numbers.")
]
Bipartite = Annotated[
    bool | None,
    _option("--bipartite/--no-bipartite", help="Whether sources and targets are numbered apart."),
]
Separator = Annotated[str | None, _option(help="One character, tab or space.")]
Decimal = Annotated[str | None, _option(help="The decimal mark: . or ,")]
Header = Annotated[bool | None, _option("--header/--no-header", help="Whether names come first.")]
SkipLines = Annotated[int, _option(min=0, help="Lines above the rows and their header.")]
Totals = Annotated[
    bool | None,
    _option("--totals/--no-totals", help="Whether a table's last row is totals, to be left out."),
]
Further = Annotated[
    list[str] | None,
    typer.Option("--option", help="Any other argument, as NAME=VALUE. May be repeated."),
]


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user has set."""
    return {name: value for name, value in options.items() if value is not None}


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """Return the arguments in words such as `cutoff=0.1`, with values typed as in a config."""
    if not texts:
        return {}
    from phasefit.study.config_files import scalar

    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--option takes NAME=VALUE, not {text!r}")
        found[name] = scalar(value)
    return found


def split_columns(columns: str | None) -> list[str] | None:
    return [name.strip() for name in columns.split(",")] if columns else None
