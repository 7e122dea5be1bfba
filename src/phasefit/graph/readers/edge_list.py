"""SNAP, CSV and other edge lists, whose layout is worked out from their first lines."""

import re
from collections.abc import Sequence
from itertools import takewhile

from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.columns import HOW_TO_CHOOSE, Columns
from phasefit.graph.readers.fields import NUMBER, Dialect
from phasefit.graph.readers.source import Source
from phasefit.graph.readers.table import Layout, read_edges
from phasefit.graph.readers.text import Line, Text, open_text, require_count
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, require_room

_SEPARATORS = ";\t,| "
_COMMENTS = "#%"
_SAMPLE_LINES = 200
_MAX_TITLE_LINES = 20
_MAX_UNNAMED_COLUMNS = 4
_SNAP_SIZES = re.compile(r"#\s*Nodes:\s*([0-9]{1,30})\s+Edges:\s*([0-9]{1,30})", re.IGNORECASE)


def read(source: Source, directed: bool | None, columns: Columns) -> Graph:
    directed = directed is None or directed
    edges = read_list(source, columns)
    if not len(edges):
        raise InputError("it has no edges")
    return Graph(*edges.into_rows(None, directed), directed)


def read_list(source: Source, columns: Columns) -> EdgeList:
    with open_text(source) as text:
        sample = text.content(_COMMENTS, _SAMPLE_LINES)
        if not sample:
            return EdgeList()
        first, separator = _first_edge(sample, columns)
        declared = _declared_edges(text, sample[first])
        header = _header(text, sample[:first], sample[first], separator, columns)
        layout = _layout(header, sample[first:], separator, columns)
        edges = read_edges(text, sample[first - 1].number if first else 0, layout)
    # Some of SNAP's files list each edge that they count in both directions.
    if len(edges) < declared:
        require_count(len(edges), declared, "edges")
    return edges


def _cells(text: str, separator: str) -> list[str]:
    """A line's fields, cut as `Fields` cuts them."""
    if separator == " ":
        found = re.findall(r'(?:"[^"]*")+[^ \t]*|[^ \t]+', text)
        cells = list(takewhile(lambda cell: not cell.startswith("#"), found))
    else:
        mark = re.escape(separator)
        cells = re.findall(f'((?: *"[^"]*")*[^{mark}]*){mark}', text + separator)
    cells = [cell.strip(' \t"') for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return len(cell) < 400 and re.fullmatch(NUMBER, cell) is not None


def _is_header(names: Sequence[str], columns: Columns) -> bool:
    asked = [name for name in columns or () if isinstance(name, str) and not name.isdecimal()]
    return all(name in names for name in asked) if asked else choose.names_both_ends(names)


def _first_edge(sample: list[Line], columns: Columns) -> tuple[int, str]:
    """Where in the sample the edges start, and their separator."""
    positions = [int(end) for end in (columns or ())[:2] if str(end).isdecimal()] or [0, 1]

    def starts_edge(line: Line, separator: str) -> bool:
        cells = _cells(line.text, separator)
        return all(end < len(cells) and _is_number(cells[end]) for end in positions)

    for index, line in enumerate(sample[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            if starts_edge(line, separator):
                loose_tabs = separator == "\t" and any(
                    starts_edge(other, " ") and not starts_edge(other, "\t") for other in sample
                )
                return index, " " if loose_tabs else separator
        for separator in _SEPARATORS if index + 1 < len(sample) else "":
            below = _cells(sample[index + 1].text, separator)
            if _is_header(_cells(line.text, separator), columns) and any(map(_is_number, below)):
                return index + 1, separator
    raise sample[min(1, len(sample) - 1)].error(
        "expected edges: two whole numbers and, if any, a weight on each line. "
        "Number the vertices if they have names."
    )


def _declared_edges(text: Text, first_edge: Line) -> int:
    for line in takewhile(lambda line: line.number < first_edge.number, text.lines()):
        if sizes := _SNAP_SIZES.match(line.text):
            require_room(int(sizes[1]), int(sizes[2]), weighted=False, what="the declared graph")
            return int(sizes[2])
    return 0


def _header(
    text: Text, above: list[Line], first_edge: Line, separator: str, columns: Columns
) -> list[str] | None:
    """The columns' names. Other lines above the edges must not be mistakable for edges."""
    width = len(_cells(first_edge.text, separator))
    if not above:
        remarks = list(takewhile(lambda line: line.number < first_edge.number, text.lines()))
        names = _cells(remarks[-1].text.lstrip(_COMMENTS + " \t"), separator) if remarks else []
        return names if len(names) == width and _is_header(names, columns) else None
    *titles, names = (_cells(line.text, separator) for line in above)
    known = _is_header(names, columns)
    if known and len(names) < width:
        raise above[-1].error(f"the header names {len(names)} columns, and the edges have {width}")
    if known or names == ["", *map(str, range(width - 1))]:
        return names
    for line, cells in zip(above, [*titles, names], strict=True):
        words = re.split(f"[{_SEPARATORS}]+", line.text.strip())
        like_an_edge = len(cells) == width and (cells is not names or any(map(_is_number, cells)))
        if like_an_edge or all(map(_is_number, words)) or _is_number(words[0]):
            raise line.error(
                "expected an edge between two whole numbers, or one header just above the edges. "
                "Start any other line with #."
            )
    return names if len(names) >= width and (separator != " " or len(names) == width) else None


def _layout(header: list[str] | None, sample: list[Line], separator: str, asked: Columns) -> Layout:
    table = [_cells(line.text, separator) for line in sample]
    width = len(header or table[0])
    if header is None and separator != " ":  # The first edge may end in empty cells.
        width = max(width, min(max(map(len, table)), sample[0].text.count(separator) + 1))
    cells = [[row[column] for row in table if column < len(row)] for column in range(width)]
    if asked is not None:
        columns = choose.by_request(asked, header or [""] * width)
    elif header:
        columns = choose.by_header(header, [any(map(_is_number, column)) for column in cells])
    elif width > _MAX_UNNAMED_COLUMNS:
        raise sample[0].error(f"{width} columns have no header. {HOW_TO_CHOOSE}")
    elif width > 2 and cells[2][0].startswith("{'"):
        raise sample[0].error("write this graph with NetworkX's write_weighted_edgelist instead")
    else:
        weighted = width > 2 and any(re.search("[0-9]|^(nan?|inf)$", x, re.I) for x in cells[2])
        columns = (0, 1, 2) if weighted else (0, 1)
    return Layout(columns, width, Dialect(separator, _COMMENTS))
