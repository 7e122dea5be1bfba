"""Where a history keeps its Parquet files: in a folder for each table."""

from pathlib import Path

from phasefit.errors import InputError


def files_of(directory: Path, table: str) -> list[Path]:
    """Oldest first, without the hidden ones that are still being written."""
    if directory.is_file():
        raise InputError(f"{directory} is a file. A history is a folder, such as .phasefit.")
    return sorted((directory / table).glob("[!.]*.parquet"))
