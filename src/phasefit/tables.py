"""Parquet tables with a declared schema, a format version, provenance and a checksum.

Parquet's own checksums cover the pages' contents, but neither their headers nor the footer. So a
CRC-32 of the whole file stands just before the footer, where other readers pass over it.
"""

import json
import platform
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from phasefit import __version__
from phasefit.errors import FormatError
from phasefit.files import StrPath, replacing

_METADATA_KEY = b"phasefit"
_CHECKSUM_TAG, _CHECKSUM_BYTES = b"phasefit crc32 ", 8

Rows: TypeAlias = pa.Table | pd.DataFrame | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Schema:
    """One kind of table. Adding a column needs no new version: older files read it as null."""

    name: str
    version: int
    columns: Mapping[str, pa.DataType]

    @property
    def arrow(self) -> pa.Schema:
        return pa.schema(self.columns.items())

    def write(self, path: StrPath, rows: Rows, **provenance: Any) -> None:
        """Store `rows` atomically. `provenance` joins the code version and host in the metadata."""
        if isinstance(rows, pd.DataFrame):
            rows = pa.Table.from_pandas(rows, preserve_index=False)
        elif not isinstance(rows, pa.Table):
            rows = self._from_records(rows)
        self._refuse_unknown(rows.column_names)
        metadata = {"code_version": __version__, "host": platform.node(), **provenance}
        metadata |= {"table": self.name, "format_version": self.version}
        table = self._conform(rows).replace_schema_metadata({_METADATA_KEY: json.dumps(metadata)})
        encoded = pa.BufferOutputStream()
        pq.write_table(table, encoded, compression="zstd", write_page_checksum=True)
        data = memoryview(encoded.getvalue())
        pages, footer = data[: _footer_start(data)], data[_footer_start(data) :]
        with replacing(path) as temporary, temporary.open("wb") as file:
            file.writelines([pages, _CHECKSUM_TAG, _checksum(pages, footer), footer])

    def read_arrow(self, path: StrPath, columns: Sequence[str] | None = None) -> pa.Table:
        """Load one file, refusing a damaged one, another kind of table and a newer format."""
        with _open(path) as file:
            self._check(path, _provenance(path, file))
            try:
                table = file.read(columns=columns)
            except (pa.ArrowException, OSError) as error:
                raise _damaged(path, error) from error
        return self._conform(table, columns)

    def read(self, *paths: StrPath) -> pd.DataFrame:
        """Load any number of files as one frame."""
        return pa.concat_tables(
            [self.arrow.empty_table(), *(self.read_arrow(path) for path in paths)]
        ).to_pandas()

    def _from_records(self, records: Sequence[Mapping[str, Any]]) -> pa.Table:
        self._refuse_unknown({name for record in records for name in record})
        return pa.Table.from_pylist(list(records), schema=self.arrow)

    def _refuse_unknown(self, names: Iterable[str]) -> None:
        if unknown := sorted(set(names) - set(self.columns)):
            raise KeyError(f"the {self.name} table has no column {', '.join(unknown)}")

    def _conform(self, table: pa.Table, columns: Sequence[str] | None = None) -> pa.Table:
        present = set(table.column_names)
        return pa.table(
            {
                name: table[name].cast(self.columns[name])
                if name in present
                else pa.nulls(len(table), self.columns[name])
                for name in columns or self.columns
            }
        )

    def _check(self, path: StrPath, found: Mapping[str, Any]) -> None:
        if found["table"] != self.name:
            raise FormatError(f"{path} holds the {found['table']} table, not {self.name}")
        if found["format_version"] > self.version:
            raise NewerFormatError(
                f"{path} has {self.name} format {found['format_version']}, and this phasefit "
                f"reads up to {self.version}. Upgrade phasefit."
            )


class NewerFormatError(FormatError):
    """A table that a later phasefit wrote. Unlike a damaged one, it must not be skipped."""


def provenance(path: StrPath) -> dict[str, Any]:
    """Return a table's metadata: its kind, format and code versions, host and anything added."""
    with _open(path) as file:
        return _provenance(path, file)


def _open(path: StrPath) -> pq.ParquetFile:
    data = memoryview(Path(path).read_bytes())
    end = _footer_start(data)
    start = max(end - _CHECKSUM_BYTES - len(_CHECKSUM_TAG), 0)
    stored = bytes(data[start:end])
    # The first release wrote no checksum.
    if stored.startswith(_CHECKSUM_TAG) and not stored.endswith(
        _checksum(data[:start], data[end:])
    ):
        raise _damaged(path, "it fails its checksum")
    try:
        return pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _damaged(path, error) from error


def _footer_start(data: memoryview) -> int:
    """A Parquet file ends with its footer, the footer's length and four magic bytes."""
    return max(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), 0)


def _checksum(pages: memoryview, footer: memoryview) -> bytes:
    return b"%08x" % zlib.crc32(footer, zlib.crc32(pages))


def _provenance(path: StrPath, file: pq.ParquetFile) -> dict[str, Any]:
    try:
        return dict(json.loads(file.schema_arrow.metadata[_METADATA_KEY]))
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is not a table that phasefit wrote") from error


def _damaged(path: StrPath, error: object) -> FormatError:
    return FormatError(f"{path} is damaged ({error}). Delete it, or restore it from a copy.")
