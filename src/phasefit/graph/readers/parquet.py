"""Edge lists in Parquet, with columns chosen as in a CSV file."""

from typing import TYPE_CHECKING

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.columns import Columns
from phasefit.graph.readers.source import Source
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, require_room

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

MAGIC = b"PAR1"


def read(source: Source, directed: bool | None, columns: Columns) -> Graph:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with source.open() as stream:
            seekable = pa.BufferReader(stream.read()) if source.is_packed else source.path
            with pq.ParquetFile(seekable, page_checksum_verification=True) as file:
                edges = _edges(file, columns)
    except pa.ArrowException as error:
        raise OSError(str(error)) from error
    if not len(edges):
        raise InputError("it has no edges")
    directed = directed is None or directed
    return Graph(*edges.into_rows(None, directed), directed)


def _edges(file: "pq.ParquetFile", columns: Columns) -> EdgeList:
    import pyarrow as pa

    names = file.schema_arrow.names
    if columns is None:
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        numeric = [any(kind(column.type) for kind in kinds) for column in file.schema_arrow]
        positions = choose.by_header(names, numeric)
    else:
        positions = choose.by_request(columns, names)
    source, target, *weight = (names[position] for position in positions)
    if len(set(names)) < len(names):
        raise InputError(f"its columns {names} repeat a name")
    require_room(0, file.metadata.num_rows, bool(weight), "the declared graph")
    edges = EdgeList()
    for batch in file.iter_batches(1 << 18, columns=[source, target, *weight]):
        ends = (_numbers(batch, name, "int64", len(edges)) for name in (source, target))
        weights = _numbers(batch, weight[0], "float64", len(edges)) if weight else None
        edges.append(next(ends), next(ends), weights)
    return edges


def _numbers(batch: "pa.RecordBatch", name: str, dtype: str, rows_before: int) -> np.ndarray:
    import pyarrow as pa

    column = batch[name]
    if column.null_count:
        row = rows_before + column.is_null().index(True).as_py() + 1
        raise InputError(f"row {row} has no value in the column {name!r}")
    try:
        return column.cast(dtype).to_numpy()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        expected = "whole numbers below 2^63" if dtype == "int64" else "numbers"
        raise InputError(f"the column {name!r} must hold {expected} ({error})") from None
