"""Reads a table from text, Parquet or NumPy's files, as a matrix of numbers with column names."""

from collections.abc import Sequence
from pathlib import Path

from phasefit.datasets.delimited.layout import TextOptions
from phasefit.datasets.reading import Reading, listed
from phasefit.datasets.source import located
from phasefit.datasets.table.binary import read_npy, read_npz, read_parquet
from phasefit.datasets.table.columns import Table
from phasefit.datasets.table.text import read_text
from phasefit.errors import InputError
from phasefit.files import StrPath

__all__ = ["Table", "read"]

_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".vec", ".data")


def read(
    path: StrPath,
    columns: Sequence[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
    totals: bool | None = None,
) -> Table:
    """Read `columns`, or every column of numbers. A .npy file is memory-mapped, not loaded.

    The keyword arguments describe a text file, and are needed only where it is ambiguous.
    `totals` says whether its last row sums up the others, and so is left out.
    """
    if not Path(path).exists():
        raise InputError(f"{path} does not exist")
    options, reading = TextOptions(separator, decimal, header, skip_lines), Reading()
    with located(Path(path), lambda name: name.suffix.lower() in _SUFFIXES) as source:
        head = source.head()
        if head.startswith(b"\x93NUMPY") or source.suffix == ".npy":
            reading.format, table = "a NumPy array", read_npy(source, columns)
        elif head.startswith(b"PK\x03\x04"):
            reading.format, table = "a NumPy or SciPy archive", read_npz(source, columns)
        elif head.startswith(b"PAR1") or source.suffix == ".parquet":
            reading.format, table = "Parquet", read_parquet(source, columns)
        elif head.lstrip(b"%").lower().startswith(b"matrixmarket"):
            raise InputError("it is in Matrix Market's format. Save it with scipy.sparse.save_npz.")
        else:
            table = read_text(source, columns, options, totals, reading)
        if not table.values.size:
            raise InputError("it holds no rows of numbers")
    if table.skipped:
        reading.left_out.append(f"{listed(table.skipped)} (text or row labels)")
    return Table(table.values, table.columns, table.skipped, reading)
