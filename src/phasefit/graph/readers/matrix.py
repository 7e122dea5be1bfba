"""Reads adjacency matrices, from delimited text or NumPy's and SciPy's files. Zero is no edge."""

from dataclasses import replace
from typing import Any

import numpy as np

from phasefit.datasets import arrays
from phasefit.datasets.delimited import numbers, rows
from phasefit.datasets.delimited.dialect import Row
from phasefit.datasets.delimited.layout import Layout, is_numbering, named_by_r
from phasefit.datasets.delimited.text import Text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.request import Request, as_ids, ascending
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_WIDEST_EDGE_LIST = 4


def read_npz(source: Source, request: Request) -> Graph:
    request.reading.format = "an adjacency matrix of NumPy or SciPy"
    return from_array(arrays.read_npz(source), request)


def read_npy(source: Source, request: Request) -> Graph:
    request.reading.format = "an adjacency matrix of NumPy"
    return from_array(arrays.read_npy(source), request)


def from_array(
    array: Any, request: Request, ids: Any = None, directed: bool | None = None
) -> Graph:
    """Return the graph of a dense or sparse matrix. `ids` name its rows, by default from 0."""
    from scipy import sparse

    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.dtype.kind not in "biuf":
        raise InputError(
            f"a graph's matrix must be square and real, and this is {array.dtype} of the shape "
            f"{array.shape}. If it lists edges, pass its columns to Graph.from_edges."
        )
    request.reading.may_be_table = request.format != "mtx"
    require_room(array.shape[0], getattr(array, "nnz", 0), weighted=True)
    entries = sparse.coo_array(array if sparse.issparse(array) else array.astype(np.float64))
    if getattr(array, "format", "") == "bsr" or array.dtype == bool:
        entries.eliminate_zeros()
    if request.parallel == "min" and entries.tocsr().nnz < entries.nnz:
        request.reading.left_out.append("all but the least of duplicate entries, which SciPy adds")
    undirected = False in (directed, request.directed)
    if undirected and not (entries.tocsr() != entries.T.tocsr()).nnz:
        entries = sparse.triu(entries)  # It holds each edge at both ends.
    ids = np.arange(array.shape[0]) if ids is None else ids
    plain = array.dtype == bool or (not sparse.issparse(array) and (entries.data == 1).all())
    edges = ids.take(entries.row), ids.take(entries.col), None if plain else entries.data
    return request.build(request.collect([edges]), ascending(ids), directed)


def recognise(layout: Layout, request: Request) -> Layout | None:
    """Return the layout of the matrix that this text holds, or None if it is an edge list.

    A square table is a matrix if its rows and columns have the same labels, or if it is symmetric,
    binary, mostly zero or zero on its diagonal. One of three or four rows could be as many edges,
    and is refused.
    """
    if request.columns or (request.format_given and request.format != "matrix"):
        return None
    if layout.width > 3 and not any(layout.column(-1)):  # Each line ends in a separator.
        sample = [Row(line, cells[:-1]) for line, cells in layout.sample]
        header = layout.header and layout.header[:-1]
        layout = replace(layout, sample=sample, numeric=layout.numeric[:-1], header=header)
    found = layout
    if not layout.header and request.text.header is None and len(layout.sample) > 1:
        (corner, *labels), rows_below = layout.sample[0].cells, len(layout.sample) - 1
        if layout.titles and _names_match_labels(layout.titles[-1].cells, layout.sample):
            found = layout.with_row_names()
        elif not numbers.is_number(corner) and _names_match_labels(labels, layout.sample[1:]):
            found = layout.with_header_row()
        elif is_numbering([corner, *labels], 0) and _is_square(layout.width, rows_below):
            found = layout.with_header_row()  # pandas' numbers for the columns, without its index
    if request.format == "matrix":
        return found
    names, labelled = found.header or [], _has_labels(found)
    table = [row.cells[labelled:] for row in found.sample]
    size = len(table[0])
    if size < 2 or not _is_square(size, len(table)) or not all(found.numeric[labelled:]):
        return None
    zeros = [[not cell.strip("0.e+") for cell in cells] for cells in table]
    no_loops = all(cells[at] for at, cells in enumerate(zeros))
    binary = {cell for cells in table for cell in cells} <= {"0", "1"}
    likely = no_loops or binary or np.mean(zeros) > 0.4
    symmetric = all(row[j] == table[j][i] for i, row in enumerate(table) for j in range(i))
    if _names_match_labels(names[1:], found.sample):
        # pandas and R number the rows and columns of a few edges alike too.
        is_narrow = size <= _WIDEST_EDGE_LIST and _are_defaults(names[1:])
        return found if likely or (symmetric and size > 2) or not is_narrow else None
    if size < 3 or choose.names_both_ends(names):
        return None
    if size > _WIDEST_EDGE_LIST:
        return found if likely or symmetric else None
    if likely:
        raise InputError(
            f"these {size} rows may be an adjacency matrix or {size} edges. Say which with the "
            "format option (--format matrix, or edgelist)."
        )
    return None


def _is_square(num_columns: int, num_sampled: int) -> bool:
    """Whether a table may be square. Only the first rows of a wide one are sampled."""
    return num_sampled == num_columns or num_sampled < num_columns > 50


def read_text(text: Text, layout: Layout, request: Request) -> Graph:
    from scipy import sparse

    request.reading.format = "an adjacency matrix"
    labelled = _has_labels(layout)
    if not (columns := range(labelled, layout.width)):
        raise layout.sample[0].line.error("expected a row of a matrix")
    names = [f"column {column}" for column in columns]

    def convert(found: rows.Rows) -> tuple[Any, list[str]]:
        labels = found.names(0).to_pylist() if labelled else []
        return sparse.csr_array(found.numbers(columns, names)), labels

    layout.record(request.reading)
    types = dict.fromkeys(columns, "float64") | ({0: "string"} if labelled else {})
    row_format = rows.RowFormat(layout.dialect, layout.width, types)
    blocks = list(rows.read(text, layout.lines_above, row_format, convert))
    array = sparse.vstack([block for block, _ in blocks], "csr")
    labels = [label for _, part in blocks for label in part]
    column_names = (layout.header or [])[labelled:]
    if labelled and len(labels) == len(column_names) and sorted(column_names) == sorted(labels):
        position = {name: at for at, name in enumerate(column_names)}
        array = array[:, [position[label] for label in labels]]
    elif (
        labels
        and column_names
        and not _names_match_labels(column_names, layout.sample)
        and not _are_defaults(column_names)
    ):
        raise InputError(
            "its rows and its columns name different vertices. Save it as an edge list."
        )
    labels = labels or column_names
    if len(set(labels)) < len(labels):
        raise InputError("two rows of the matrix have the same label")
    if (array.data == 1).all():
        array = array.astype(bool)
    return from_array(array, request, as_ids(labels) if labels else None)


def _has_labels(layout: Layout) -> bool:
    names = layout.header or ["?"]
    return not layout.numeric[0] or not names[0] or _names_match_labels(names[1:], layout.sample)


def _names_match_labels(names: list[str], table: list[Row]) -> bool:
    """Whether the columns are named as the rows are labelled. R puts an X before a number."""
    labels = [row.cells[0] for row in table]
    if len(names) < 2 or len(names) != len(table[0].cells) - 1:
        return False
    if not _is_square(len(names), len(labels)):
        return False
    return set(labels) <= {*names, *(name.removeprefix("X") for name in names)}


def _are_defaults(names: list[str]) -> bool:
    """Whether these are the names that R or pandas give to columns that have none."""
    return named_by_r(names) or is_numbering(names, 0)
