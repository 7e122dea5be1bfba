"""CSV, Parquet and .npy files as a matrix of numbers with column names."""

from collections.abc import Sequence
from pathlib import Path

from phasefit.datasets.table.binary import read_npy, read_parquet
from phasefit.datasets.table.columns import Table
from phasefit.datasets.table.text import read_text
from phasefit.errors import InputError
from phasefit.files import StrPath

__all__ = ["Table", "read"]


def read(
    path: StrPath,
    columns: Sequence[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_lines: int = 0,
) -> Table:
    """Read `columns`, or every column of numbers. A .npy file is memory-mapped, not loaded.

    The keyword arguments describe a text file, and are needed only where it is ambiguous.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    with path.open("rb") as file:
        magic = file.read(6)
    suffix = path.suffix.lower()
    if magic == b"\x93NUMPY" or suffix == ".npy":
        table = read_npy(path, columns)
    elif magic.startswith(b"PAR1") or suffix == ".parquet":
        table = read_parquet(path, columns)
    elif magic.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is a workbook or an archive. Save the table as CSV or .npy.")
    else:
        table = read_text(path, columns, separator, decimal, header, skip_lines)
    if not table.values.size:
        raise InputError(f"{path} holds no rows of numbers")
    return table
