"""Reads tables whose files declare their types: NumPy's, SciPy's and Parquet."""

import math
from collections.abc import Sequence
from json import JSONDecodeError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from phasefit import memory
from phasefit.datasets import arrays
from phasefit.datasets.source import Source
from phasefit.datasets.table.columns import Table, choose, numbered
from phasefit.errors import InputError

_NUMBER_KINDS = "biuf"


def read_npy(source: Source, wanted: Sequence[str] | None) -> Table:
    return _from_array(arrays.read_npy(source), wanted)


def read_npz(source: Source, wanted: Sequence[str] | None) -> Table:
    array = arrays.read_npz(source)
    if not isinstance(array, np.ndarray):
        memory.require(8 * math.prod(array.shape), f"a dense table of the shape {array.shape}")
        array = array.toarray()
    return _from_array(array, wanted)


def _from_array(array: np.ndarray, wanted: Sequence[str] | None) -> Table:
    if array.ndim not in (1, 2):
        raise InputError(f"it has shape {array.shape}. Reshape it to rows by columns.")
    if array.dtype.names and array.ndim == 1:
        names = list(array.dtype.names)
        fields = [array[name] for name in names]
    else:
        array = array[:, None] if array.ndim == 1 else array
        memory.require(100 * array.shape[1], f"a table of {array.shape[1]:,} columns")
        names = numbered(array.shape[1])
        if wanted is None and array.dtype.kind in _NUMBER_KINDS:
            return Table(array, tuple(names))
        fields = list(array.T)
    usable = [field.dtype.kind in _NUMBER_KINDS and field.ndim == 1 for field in fields]
    chosen, skipped = choose(names, usable, wanted)
    for index in chosen:
        if not usable[index]:
            raise _not_numbers(names[index], fields[index].dtype)
    values = np.column_stack([fields[index] for index in chosen])
    return Table(values, tuple(names[index] for index in chosen), skipped)


def read_parquet(source: Source, wanted: Sequence[str] | None) -> Table:
    try:
        with pq.ParquetFile(source.seekable(), page_checksum_verification=True) as file:
            return _read_parquet(file, wanted)
    except (pa.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError) as error:
        raise InputError(f"it is not a whole Parquet file ({error})") from error


def _read_parquet(file: pq.ParquetFile, wanted: Sequence[str] | None) -> Table:
    schema = file.schema_arrow
    row_labels = (schema.pandas_metadata or {}).get("index_columns", ())
    usable = [_holds_numbers(field.type) and field.name not in row_labels for field in schema]
    chosen, skipped = choose(schema.names, usable, wanted)
    fields = [schema.field(index) for index in chosen]
    for field in fields:
        if not _holds_numbers(field.type):
            raise _not_numbers(field.name, field.type)
        if schema.names.count(field.name) > 1:
            raise InputError(f"it has several columns named {field.name!r}. Rename them.")
    single = all(_element(field.type) == pa.float32() for field in fields)
    values, names = np.empty((0, 0)), []
    widths: dict[str, int] = {}
    start = 0
    for batch in file.iter_batches(columns=list({field.name for field in fields})):
        parts = [_matrix(field.name, batch[field.name], start, widths) for field in fields]
        if not start:
            names = [name for field in fields for name in _names(field, widths[field.name])]
            memory.require((4 if single else 8) * file.metadata.num_rows * len(names), "its table")
            values = np.empty((file.metadata.num_rows, len(names)), "f4" if single else "f8")
        np.concatenate(parts, axis=1, out=values[start : start + len(batch)])
        start += len(batch)
    return Table(values[:start], tuple(names), skipped)


def _matrix(name: str, column: pa.Array, start: int, widths: dict[str, int]) -> NDArray:
    """Return one batch of a column as a matrix. A column of vectors gives several columns.

    `widths` remembers the length of each column's first vector, which all others must have.
    """
    width, rows = 1, len(column)
    if _is_list(column.type):
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        width = widths.get(name, int(lengths[0]))
        if (uneven := np.flatnonzero((lengths != width) | (lengths == 0))).size:
            raise InputError(
                f"row {start + uneven[0] + 1}: column {name!r} holds {lengths[uneven[0]]} "
                "values. Every row needs the same number, and at least one."
            )
        column = column.flatten()
    widths[name] = width
    matrix = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (gaps := np.flatnonzero(~np.isfinite(matrix))).size:
        raise InputError(
            f"row {start + gaps[0] // width + 1}: column {name!r} has a missing or "
            "infinite value. Fill it in, remove the row or choose other columns."
        )
    return matrix.reshape(rows, width)


def _names(field: pa.Field, width: int) -> list[str]:
    return [f"{field.name}[{i}]" for i in range(width)] if _is_list(field.type) else [field.name]


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _element(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if _is_list(kind) else kind


def _holds_numbers(kind: pa.DataType) -> bool:
    kind = _element(kind)
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _not_numbers(name: str, kind: object) -> InputError:
    return InputError(f"column {name!r} holds {kind}, not numbers. Choose another.")
