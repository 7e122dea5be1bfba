"""Matrix Market coordinate files. The entry in row i and column j is an edge from i to j."""

import re

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.readers.source import Source
from phasefit.graph.readers.table import Layout, read_edges
from phasefit.graph.readers.text import Line, Text, open_text, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_BANNER = r"%+\s*matrixmarket"
_FIELDS = ("real", "double", "integer", "pattern")
_SYMMETRIES = ("general", "symmetric", "hermitian", "skew-symmetric")
_SIZES = "the numbers of rows, columns and entries"


def has_banner(head: bytes) -> bool:
    return re.search(_BANNER.encode(), head, re.IGNORECASE) is not None


def read(source: Source, directed: bool | None) -> Graph:
    with open_text(source) as text:
        content = text.content("%#", 2)
        if not content:
            raise InputError(f"it has no line with {_SIZES}")
        field, symmetry = _kind(text, content[0])
        size, entries = _sizes(content[0])
        found = len(content[-1].text.split()) if entries else 2
        weighted = found > 2 if field is None else field != "pattern"
        require_room(size, entries, weighted, "the declared graph")
        columns = (0, 1, 2) if weighted else (0, 1)
        width = 3 if weighted or found == 3 else 2
        edges = read_edges(text, content[0].number, Layout(columns, width, last_id=size))
    require_count(len(edges), entries, "entries")
    if symmetry == "skew-symmetric" and edges.weights is not None:
        edges.append(edges.targets.copy(), edges.sources.copy(), -edges.weights)
    elif symmetry != "general":
        directed = False
    directed = directed is None or directed
    return Graph(*edges.into_rows(np.arange(1, size + 1), directed), directed)


def _kind(text: Text, sizes: Line) -> tuple[str | None, str]:
    """The banner's field and symmetry. A file that has lost its banner is a general matrix."""
    for line in text.lines():
        if line.number == sizes.number:
            break
        if banner := re.match(_BANNER, line.text.strip(), re.IGNORECASE):
            match line.text.strip()[banner.end() :].lower().split():
                case ["matrix", "coordinate", field, symmetry] if (
                    field in _FIELDS and symmetry in _SYMMETRIES
                ):
                    return field, symmetry
            raise line.error(
                "a graph must be a 'matrix coordinate' of real, integer or pattern entries that "
                "is general, symmetric or skew-symmetric"
            )
    return None, "general"


def _sizes(line: Line) -> tuple[int, int]:
    sizes = whole_numbers(line, line.text.split(), _SIZES)
    if len(sizes) != 3:
        raise line.error(f"expected {_SIZES}")
    if sizes[0] != sizes[1]:
        raise line.error(f"a graph's matrix must be square, and this is {sizes[0]} × {sizes[1]}")
    return sizes[0], sizes[2]
