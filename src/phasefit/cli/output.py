"""Writes the table that a command has computed, as text, Parquet or a NumPy array."""

import csv
import re
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import typer

from phasefit.errors import InputError
from phasefit.files import replacing

if TYPE_CHECKING:
    from numpy import ndarray

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_ROWS_AT_ONCE = 1 << 16
# What a spreadsheet would run. An id such as @ana or -5 calls nothing, and is left as it is.
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL)


def check_destinations(source: Path, *paths: Path | None, suffixes: Collection[str]) -> None:
    """Refuse a path with another suffix, or one that would overwrite the input or another path."""
    taken = {source.resolve(): "the input"}
    for path in filter(None, paths):
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
        if path.resolve() in taken:
            raise InputError(f"{path} is {taken[path.resolve()]}. Write to another file.")
        taken[path.resolve()] = "the output"


def write(columns: Mapping[str, "ndarray"], path: Path | None) -> None:
    """Write columns of equal length in the format of the path's suffix, or else print CSV."""
    if path is None:
        _write_text(columns, sys.stdout, ",")
        return
    with replacing(path) as temporary:
        if separator := _SEPARATORS.get(path.suffix.lower()):
            with temporary.open("w", encoding="utf-8", newline="") as text:
                _write_text(columns, text, separator)
        elif path.suffix.lower() == ".parquet":
            import pandas as pd

            pd.DataFrame(columns).to_parquet(temporary, index=False)
        else:
            import numpy as np

            arrays = list(columns.values())
            with temporary.open("wb") as file:
                np.save(file, np.column_stack(arrays) if len(arrays) > 1 else arrays[0])


def _write_text(columns: Mapping[str, "ndarray"], file: IO[str], separator: str) -> None:
    """Write delimited text with `csv`, since importing pandas takes longer than a small run."""
    inert = {name: _without_formulas(column) for name, column in columns.items()}
    if any(inert[name] is not columns[name] for name in columns):
        typer.echo("Ids that look like formulas begin with '. Parquet keeps them exact.", err=True)
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    writer.writerow(inert)
    for start in range(0, max(map(len, inert.values()), default=0), _ROWS_AT_ONCE):
        cells = (_cells(column[start : start + _ROWS_AT_ONCE]) for column in inert.values())
        writer.writerows(zip(*cells, strict=True))


def _without_formulas(column: "ndarray") -> "ndarray":
    """Return the column with a ' before each text that a spreadsheet would run as a formula."""
    texts = [] if column.dtype.kind in "biufc" else column.tolist()
    if rows := [row for row, text in enumerate(texts) if _FORMULA.match(str(text))]:
        column = column.astype(object)
        column[rows] = [f"'{texts[row]}" for row in rows]
    return column


def _cells(column: "ndarray") -> list[Any]:
    """Return the values to write. NaN is an empty cell, and a float32 has no spurious digits."""
    if column.dtype.kind != "f":
        return column.tolist()
    cells = (column if column.itemsize == 8 else column.astype(str)).astype(object)
    cells[column != column] = None
    return cells.tolist()
