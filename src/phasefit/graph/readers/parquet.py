"""Edge lists in Parquet, with columns chosen as in a CSV file."""

from typing import TYPE_CHECKING, Any

from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.conventions import Declared, separate_sides
from phasefit.graph.readers.request import Request
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, require_room

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq


def read(source: Source, request: Request) -> Graph:
    import pyarrow as pa
    import pyarrow.parquet as pq

    request.reading.format = "an edge list in Parquet"
    try:
        with pq.ParquetFile(source.seekable(), page_checksum_verification=True) as file:
            edges = _edges(file, request)
    except pa.ArrowException as error:
        raise OSError(str(error)) from error
    return request.build(edges, None, declared=None)


def _edges(file: "pq.ParquetFile", request: Request) -> EdgeList:
    schema, names = file.schema_arrow, file.schema_arrow.names
    if len(set(names)) < len(names):
        raise InputError(f"its columns {names} repeat a name")
    kinds = [_kind(column.type) for column in schema]
    if request.columns is None:
        columns = choose.by_header(names, kinds)
    else:
        columns = choose.by_request(request.columns, names)
    choose.record(request.reading, columns, names, [] if request.columns else range(len(names)))
    request.reading.may_be_table = not choose.names_both_ends(names)
    chosen = [names[column] for column in columns]
    require_room(0, file.metadata.num_rows, len(chosen) > 2, "the declared graph")
    ids = "int64"
    if "text" in (kinds[end] for end in columns[:2]) and not _all_whole_numbers(file, chosen[:2]):
        ids = "large_string"
    edges = request.collect([])
    for batch in file.iter_batches(1 << 18, columns=chosen):
        sources, targets = (_values(batch, name, ids, len(edges)) for name in chosen[:2])
        weights = _values(batch, chosen[2], "float64", len(edges)) if chosen[2:] else None
        edges.append(sources, targets, weights)
    if not len(edges):
        raise InputError("it has no edges")
    separate_sides(edges, request, chosen[:2], Declared())
    return edges


def _kind(column: "pa.DataType") -> choose.Kind:
    import pyarrow as pa

    values = column.value_type if pa.types.is_dictionary(column) else column
    if pa.types.is_integer(values):
        return "whole"
    return "real" if pa.types.is_floating(values) or pa.types.is_decimal(values) else "text"


def _all_whole_numbers(file: "pq.ParquetFile", names: list[str]) -> bool:
    """Whether all strings in these columns are whole numbers, which CSV would read as such."""
    import pyarrow as pa

    try:
        for batch in file.iter_batches(1 << 18, columns=names):
            for column in batch:
                column.cast("int64")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False
    return True


def _values(batch: "pa.RecordBatch", name: str, dtype: str, rows_before: int) -> Any:
    import pyarrow as pa

    column = batch[name]
    if column.null_count:
        row = rows_before + column.is_null().index(True).as_py() + 1
        raise InputError(f"row {row} has no value in the column {name!r}")
    try:
        column = column.cast(dtype)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        expected = "numbers" if dtype == "float64" else "names, or whole numbers below 2^63"
        raise InputError(f"the column {name!r} must hold {expected} ({error})") from None
    return column if dtype == "large_string" else column.to_numpy()
