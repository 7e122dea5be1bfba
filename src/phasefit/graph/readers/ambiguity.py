"""Finds the edge lists whose first line or first column could be read in two ways.

A header of names looks like an edge between named vertices, pandas' `0,1` like an edge between
numbered ones, and an index like a column of sources. The evidence is whether the other lines
mention the same vertices. Where it is strong, the file is refused with the option that settles it.
Where the plain reading is still the likely one, that is kept, with a warning.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phasefit.datasets.delimited import numbers
from phasefit.datasets.delimited.layout import HEADER_OR_NOT, Layout, is_numbering
from phasefit.datasets.reading import shown
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.request import Request
from phasefit.graph.storage import Graph

_MISSING = ("NA", "NaN", "nan", "#N/A", "NULL", "null")
_LEAST_EDGES = 4  # Among fewer, the first is often special by chance.
_MANY_EDGES = 20  # A pattern that holds for this many lines is no accident.


def detect_header(layout: Layout, request: Request) -> Layout:
    """Return the layout with a header that `layout.find` cannot see, if there is one.

    That is a header above row names, which is one name short, or a pair such as `gene1,gene2` above
    named vertices.
    """
    if layout.header or request.text.header is not None:
        return layout
    line, names = layout.titles[-1] if layout.titles else (layout.sample[0].line, [])
    is_known = choose.is_header(request.columns, names) and len(names) < layout.width
    if is_known or (layout.short_title and not request.columns and _may_label_rows(layout)):
        is_long = len(layout.sample) >= _MANY_EDGES and layout.counts_rows
        is_header = is_known or layout.dialect.separator != " "  # A title has blanks anyway.
        if is_header and len(names) == layout.width - 1 and (is_long or has_index(layout)):
            return layout.with_row_names()
        if not request.columns or not str(request.columns[0]).isdecimal():
            raise line.error(
                f"this header or title names {len(names)} columns, and the edges have "
                f"{layout.width}. Give their positions with the columns option (--columns)."
            )
    names, *rest = (row.cells for row in layout.sample)
    if rest and not any(layout.numeric) and (paired := choose.pair(names)):
        stem = names[paired[0]][:-1]
        if not any(cell.startswith(stem) for cells in rest for cell in cells):
            return layout.with_header_row()
    return layout


def has_index(layout: Layout) -> bool:
    """Whether the first column numbers the rows, with numbers that the second does not have."""
    if not layout.counts_rows:
        return False
    if layout.width > 2 and layout.has_row_labels:
        return True
    return _may_label_rows(layout) and set(layout.column(0)).isdisjoint(layout.column(1))


def refuse_index(layout: Layout) -> None:
    """Refuse a first column without a name that is likely an index."""
    if len(layout.sample) > 2 and has_index(layout):
        raise layout.sample[0].line.error(
            f"the first column may number the rows or hold sources. {choose.HOW_TO_CHOOSE}"
        )


def doubt_sources(layout: Layout, columns: Sequence[int], request: Request) -> None:
    """Warn if the columns chosen as target and weight look more like an edge's ends.

    The column chosen as source may then be an index that was filtered or shuffled, an edge's id, or
    the time of a contact.
    """
    if len(columns) < 3 or len(layout.sample) < _MANY_EDGES:
        return
    sources, targets, weights = (set(layout.column(at)) for at in columns)
    shared = len(targets & weights)
    never_repeat = len(sources) == len(layout.sample) >= 2 * len(targets)
    are_unlike = sources.isdisjoint(targets) and 4 * shared >= len(targets | weights)
    if shared and (never_repeat or are_unlike):
        request.reading.doubts.append(
            f"column {columns[0]} is read as sources, but may be row numbers or times "
            "(--columns settles it)"
        )


def _may_label_rows(layout: Layout) -> bool:
    """Whether the first column never repeats, and the next two look more like an edge's ends."""
    if layout.width < 3 or len(layout.sample) < 2:
        return False
    first, second, third = (set(layout.column(at)) for at in range(3))
    if len(first) < len(layout.sample) or second.isdisjoint(third):
        return False
    return first.isdisjoint(second) or len(first) >= max(_MANY_EDGES, 2 * len(second))


def check_first_lines(
    graph: Graph, num_lines: int, layout: Layout, columns: Sequence[int], request: Request
) -> None:
    """Refuse a graph whose first edge may be a header, or whose header or title may be an edge."""
    if graph.named and (missing_marks := [name for name in _MISSING if _has_vertex(graph, name)]):
        request.reading.facts.append(f"{shown(missing_marks[0])} is a vertex, not a missing value")
    if request.text.header is not None:
        return
    for line, cells in layout.titles if graph.named else ():
        if all(_has_vertex(graph, cell) for cell in cells[:2]):
            raise line.error(
                f"it names vertices, but has not the {layout.width} fields of an edge. Mend it or, "
                "if lines list neighbours, use the format option (--format adjlist)."
            )
    if layout.header and _is_like_an_edge(graph, layout.header, columns):
        raise InputError(
            f"the {layout.reason} could be an edge too. If it is repeated below, remove it there. "
            + HEADER_OR_NOT
        )
    if layout.header or num_lines < 2:
        return
    line, first = layout.sample[0]
    ends = [first[end] for end in columns[:2]]
    why = ""
    if not graph.named:
        why = _why_numbers_may_be_header(graph, num_lines, layout)
    elif (ends == ["0", "1"] or not any(layout.numeric)) and _only_on_first_line(
        graph, layout, ends
    ):
        why = "no other line has these names"
    if why:
        raise line.error(f"this may be a header or an edge, since {why}. {HEADER_OR_NOT}")
    if not graph.named and _starts_like_pandas(layout):
        starts_at_leaf = _only_on_first_line(graph, layout, [0])
        if layout.dialect.separator == " ":  # pandas seldom writes blanks, and other tools do.
            is_doubtful = starts_at_leaf and _is_dense(graph, num_lines)
        else:
            is_repeated = any(row.cells[:2] == ends for row in layout.sample[1:])
            is_doubtful = starts_at_leaf or is_repeated or layout.width > 2
        if is_doubtful:
            request.reading.doubts.append(
                f"line {line.number} is read as an edge, but may be the header that pandas writes "
                "(--header or --no-header settles it)"
            )


def _is_like_an_edge(graph: Graph, header: list[str], columns: Sequence[int]) -> bool:
    ends = [header[end] for end in columns[:2]]
    if not graph.named:
        return any(map(numbers.is_number, ends)) and not is_numbering(header[1:], 0)
    found = [_has_vertex(graph, end) for end in ends]
    return all(found) if choose.names_both_ends(header) else any(found)


def _starts_like_pandas(layout: Layout) -> bool:
    """Whether the first line is 0, 1 and so on, as pandas names columns. It writes no comments."""
    return is_numbering(layout.sample[0].cells, 0) and not layout.comments


def _why_numbers_may_be_header(graph: Graph, num_lines: int, layout: Layout) -> str:
    """Return strong evidence that a first line of numbers is not an edge, or ""."""
    first, *rest = (row.cells for row in layout.sample)
    if _starts_like_pandas(layout):
        # Where the vertices go on with 2 and 3, they may just be numbered from 0.
        goes_on = _has_vertex(graph, 2) and (_has_vertex(graph, 3) or graph.num_vertices == 3)
        if not goes_on and _only_on_first_line(graph, layout, [0, 1]):
            return "pandas names columns so, and no other line has these vertices"
        is_dense_csv = layout.dialect.separator == "," and _is_dense(graph, num_lines)
        if is_dense_csv and _only_on_first_line(graph, layout, [0]):
            return "pandas names columns so, and no other line has the vertex 0"
        if len(rest) >= _LEAST_EDGES and not any("".join(cells).isdecimal() for cells in rest):
            return "pandas names columns so, and no other line is all whole numbers"
    if num_lines > _LEAST_EDGES and _declares_counts(graph, num_lines, first):
        return "these are the numbers of vertices and edges"
    return ""


def _is_dense(graph: Graph, num_lines: int) -> bool:
    """Whether it is far from a path or a tree, whose first line often has a leaf."""
    return num_lines >= max(_MANY_EDGES, 1.5 * graph.num_vertices)


def _declares_counts(graph: Graph, num_lines: int, first: list[str]) -> bool:
    """Whether the first line is `N M` or `N N M`, above M edges whose ids are at most N."""
    *sizes, count = first
    if count != str(num_lines - 1) or len(set(sizes)) != 1 or not sizes[0].isdecimal():
        return False
    # Read as an edge, the line has made a vertex of M itself.
    largest = [vertex for vertex in graph.ids[-2:].tolist() if vertex != num_lines - 1][-1:]
    return largest == [int(sizes[0])] or sizes[0] == str(graph.ids[-1])


def _has_vertex(graph: Graph, vertex: Any) -> bool:
    at = graph.ids.searchsorted(vertex)
    return bool(at < graph.num_vertices and graph.ids[at] == vertex)


def _only_on_first_line(graph: Graph, layout: Layout, ends: Sequence[Any]) -> bool:
    """Whether the first edge is the only one at these vertices."""
    if any(str(end) in row.cells[:2] for row in layout.sample[1:] for end in ends):
        return False
    rows, positions = graph.outgoing, np.unique(graph.ids.searchsorted(ends))
    touching = rows.degrees[positions].sum() + np.isin(rows.neighbors, positions).sum()
    return bool(touching <= len(ends) * (1 if graph.directed else 2))
