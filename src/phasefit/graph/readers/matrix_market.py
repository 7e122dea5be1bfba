"""Matrix Market files. The entry in row i and column j is an edge from i to j."""

import re
from itertools import takewhile

import numpy as np

from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Line, Text, open_text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import matrix, numbered
from phasefit.graph.readers.request import Request, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_BANNER = re.compile(r"(?i)\s*%+\s*matrixmarket")
_FIELDS = ("real", "double", "integer", "unsigned-integer", "pattern")
_SYMMETRIES = ("general", "symmetric", "hermitian", "skew-symmetric")
_SIZES = "the numbers of rows, columns and entries"


def read(source: Source, request: Request) -> Graph:
    request.reading.format = "Matrix Market"
    with open_text(source, request.reading) as text:
        content = text.content("%#", 2)
        if not content:
            raise InputError(f"it has no line with {_SIZES}")
        comments = list(takewhile(lambda line: line != content[0], text.lines()))
        storage, field, symmetry = _kind(comments)
        request.reading.comments = sum(not _BANNER.match(line.text) for line in comments)
        if storage == "array":
            return _read_dense(text, content[0], symmetry, request)
        line, size, entries = _sizes(content[0], comments)
        found = len(content[-1 if line == content[0] else 0].text.split()) if entries else 2
        weighted = found > 2 if field is None else field != "pattern"
        if found == 3 and not weighted:
            request.reading.left_out.append("the third column, as the banner declares a pattern")
        require_room(size, entries, weighted, "the declared graph")
        layout = (0, 1, 2)[: 2 + weighted], 3 if weighted or found == 3 else 2
        edges = request.collect([])
        count = 0
        for sources, targets, weights in numbered.edges(
            text, line.number, Dialect(), *layout, size
        ):
            edges.append(sources, targets, weights)
            count += len(sources)
            if symmetry == "skew-symmetric" and weights is not None:
                edges.append(targets, sources, -weights)
    require_count(count, entries, "entries")
    directed = symmetry == "general" or (symmetry == "skew-symmetric" and weighted)
    return request.build(edges, np.arange(1, size + 1), directed if field else None)


def _kind(comments: list[Line]) -> tuple[str, str | None, str]:
    """Return the banner's storage, field and symmetry. Without one, it is general and sparse."""
    for line in comments:
        if banner := _BANNER.match(line.text):
            match line.text[banner.end() :].lower().split():
                case ["matrix", "coordinate" | "array" as storage, field, symmetry] if (
                    field in _FIELDS and symmetry in _SYMMETRIES
                ):
                    return storage, field, symmetry
            raise line.error(
                "a graph must be a matrix of real, integer or pattern entries that is general, "
                "symmetric or skew-symmetric"
            )
    return "coordinate", None, "general"


def _sizes(line: Line, comments: list[Line]) -> tuple[Line, int, int]:
    """Return the line that has the sizes, and its numbers of vertices and entries."""
    sizes = whole_numbers(line.text.split(maxsplit=4)) or []
    # Network Repository has some files whose sizes are in the last comment.
    last_comment = comments[-1].text.lstrip("%# ") if comments else ""
    commented = whole_numbers(last_comment.split(maxsplit=4))
    if commented and len(commented) == 3 and commented[0] == commented[1] and commented != sizes:
        return comments[-1], commented[0], commented[2]
    if len(sizes) != 3:
        raise line.error(f"expected {_SIZES}. If it is an edge, use --format edgelist.")
    if sizes[0] != sizes[1]:
        raise line.error(f"a graph's matrix must be square, and this is {sizes[0]} × {sizes[1]}")
    return line, sizes[0], sizes[2]


def _read_dense(text: Text, line: Line, symmetry: str, request: Request) -> Graph:
    """Read the array form, which lists all values or the lower triangle's, column by column."""
    sizes = whole_numbers(line.text.split(maxsplit=3))
    if not sizes or len(sizes) != 2 or sizes[0] != sizes[1]:
        raise line.error("expected the numbers of rows and columns of a square matrix")
    size, skew = sizes[0], symmetry == "skew-symmetric"
    require_room(size, size * size, True, "the declared graph")
    row_format = rows.RowFormat(Dialect(), 1, {0: "float64"})
    blocks = rows.read(
        text, line.number, row_format, lambda found: found.numbers([0], ["the entry"])
    )
    values = np.concatenate([np.empty((0, 1)), *blocks]).ravel()
    whole = symmetry == "general"
    require_count(
        len(values), size * size if whole else size * (size + 1 - 2 * skew) // 2, "entries"
    )
    array = np.zeros((size, size))
    array.T[~np.tri(size, k=-size if whole else skew - 1, dtype=bool)] = values
    if not whole:
        array += np.tril(array, -1).T * (-1 if skew else 1)
    return matrix.from_array(array, request, np.arange(1, size + 1), whole or skew)
