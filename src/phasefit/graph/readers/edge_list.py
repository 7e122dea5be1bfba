"""Reads edge lists in delimited text: a source, a target and perhaps a weight on each line.

The first lines decide the layout, the columns, and whether vertices have names or numbers. They may
also show that the file is an adjacency matrix. Once the graph is built, `ambiguity` checks that the
first line was read in the right way.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from phasefit.datasets.delimited import layout as layouts
from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.layout import Layout
from phasefit.datasets.delimited.text import Text, open_text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import ambiguity, matrix
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.columns import HOW_TO_CHOOSE
from phasefit.graph.readers.conventions import (
    Attributes,
    Declared,
    are_directed,
    gephi_column,
    separate_sides,
)
from phasefit.graph.readers.request import Edges, Request
from phasefit.graph.storage import Graph

_MAX_UNNAMED_COLUMNS, _MAX_NAMED_COLUMNS = 4, 1000
IF_NAMED = "If the vertices have names, say so with the named option (--named)."
_IF_RAGGED = "Mend it or, if lines list neighbours, use the format option (--format adjlist)."


@dataclass(frozen=True)
class _Plan:
    """What is taken from each line."""

    layout: Layout
    columns: tuple[int, ...]  # The source, the target and any weight.
    named: bool
    directions: int | None  # Gephi's column that says whether an edge is directed.
    attributes: Attributes | None

    def record(self, request: Request, declared: Declared) -> None:
        reading, names = request.reading, self.layout.names
        reading.format = f"an edge list of {declared.publisher}".removesuffix(" of ")
        reading.may_be_table = not (
            declared.publisher or self.attributes or choose.names_both_ends(names)
        )
        self.layout.record(reading)
        filled = [x for x, name in enumerate(names) if name or any(self.layout.column(x))]
        if self.attributes:
            names = ["", "", self.attributes.key, *names[3:]]
        present = [] if request.columns else [x for x in filled if x != self.directions]
        choose.record(reading, self.columns, names, present)
        if self.named:
            reading.facts.append("vertices have names")

    def blocks(self, text: Text) -> Iterator[tuple[Edges, Any]]:
        """Yield each block's edges, with the mask of the directed ones if a column gives that."""
        layout, ends, weight = self.layout, self.columns[:2], self.columns[2:]
        # NumPy and pandas write whole numbers as 1.0 or 1e+00.
        whole = all(_kind(layout, end) == "whole" for end in ends)
        types = dict.fromkeys(weight, "float64")
        types |= dict.fromkeys(ends, "string" if self.named else "int64" if whole else "float64")
        if self.directions is not None:
            types[self.directions] = "string"

        def convert(found: rows.Rows) -> tuple[Edges, Any]:
            ids = found.names if self.named else partial(found.ids, hint=IF_NAMED)
            edges = ids(ends[0]), ids(ends[1]), found.weights(weight[0]) if weight else None
            return edges, None if self.directions is None else are_directed(found, self.directions)

        row_format = rows.RowFormat(
            layout.dialect, layout.width, types, may_end_early=True, hint=_IF_RAGGED
        )
        rewrite = self.attributes.rewrite if self.attributes else bytes
        return rows.read(text, layout.lines_above, row_format, convert, rewrite)


def read(
    source: Source, request: Request, ids: Any = None, declared: Declared | None = None
) -> Graph:
    """Read an edge list. `ids` and `declared` are given if other files describe this one."""
    with open_text(source, request.reading) as text:
        attributes = Attributes.of(text.content("#%", 100), request.columns)
        layout = _layout(text, request, attributes)
        if layout is None:
            if ids is None or declared is None:
                raise InputError("it has no edges")
            return request.build(request.collect([]), ids, declared.directed)
        if not attributes and (as_matrix := matrix.recognise(layout, request)):
            return matrix.read_text(text, as_matrix, request)
        declared = declared or Declared.from_comments(layout.comments)
        layout = ambiguity.detect_header(layout, request)
        columns = _columns(layout, request, declared, attributes is not None)
        are_named = choose.names_both_ends(layout.names) or choose.usual_weights(layout.names)
        if not (request.columns or declared.publisher or attributes or are_named):
            ambiguity.doubt_sources(layout, columns, request)
        named = _has_names(layout, columns) if request.named is None else request.named
        # Where the caller gives the direction, each line is one edge, whatever the file declares.
        directions = gephi_column(layout) if request.directed is None else None
        directed = declared.directed if request.directed is None else None
        plan = _Plan(layout, columns, named, directions, attributes)
        plan.record(request, declared)
        if directions is not None:
            return request.build_mixed(list(plan.blocks(text)), None)
        edges = request.collect(part for part, _ in plan.blocks(text))
    if attributes:
        attributes.finish(edges, request)
    declared.check_count(edges, request)
    separate_sides(edges, request, [layout.names[end] for end in columns[:2]], declared)
    num_lines = len(edges)
    graph = request.build(edges, declared.ids(edges) if ids is None else ids, directed)
    ambiguity.check_first_lines(graph, num_lines, layout, columns, request)
    return graph


def _layout(text: Text, request: Request, attributes: Attributes | None) -> Layout | None:
    def find(dialect: Dialect) -> Layout | None:
        lines = map(attributes.rewrite_line, text.lines()) if attributes else text.lines()
        return layouts.find(
            lines, request.text, dialect, partial(choose.is_header, request.columns)
        )

    layout = find(Dialect())
    if layout and any(layout.numeric[:2]) and not request.named:
        return layout
    # Among names, #ai is a hashtag, and only "# ai" is a comment.
    with_hashtags = find(Dialect(hashtags=True))
    if layout is None and with_hashtags and with_hashtags.dialect.separator == " ":
        return None  # The file has nothing but comments.
    return with_hashtags


def _columns(
    layout: Layout, request: Request, declared: Declared, has_attributes: bool
) -> tuple[int, ...]:
    """Return the positions of the source, the target and any weight."""
    first = layout.sample[0].line
    if wanted := request.columns:
        if has_attributes and len(wanted) == 3:  # The attribute has become the third column.
            wanted = [*wanted[:2], 2]
        return choose.by_request(wanted, layout.names)
    filled = [column for column in range(layout.width) if any(layout.column(column))]
    if not layout.header and layout.has_row_labels and len(filled) > 2:
        return tuple(filled[1:4])
    if len(filled) < 2:
        raise first.error("expected an edge: a source, a target and, if any, a weight")
    if layout.header and layout.width <= _MAX_NAMED_COLUMNS:
        width = layout.width if layout.header[-1] else filled[-1] + 1
        kinds = [_kind(layout, column) for column in range(width)]
        return choose.by_header(layout.header[:width], kinds, ambiguity.has_index(layout))
    if len(filled) > _MAX_UNNAMED_COLUMNS:
        raise first.error(
            f"{len(filled)} columns have no header that names the ends. {HOW_TO_CHOOSE} If this is "
            "an adjacency matrix or list, use the format option (--format matrix, or adjlist)."
        )
    if declared.weights == "dynamic":
        raise InputError(f"its edges are added or removed as time passes. {HOW_TO_CHOOSE}")
    if len(filled) == 2 or declared.weights == "unweighted":
        return tuple(filled[:2])
    if [layout.numeric[column] for column in filled[:3]] in ([False] * 3, [True, False, True]):
        raise first.error(f"any two of its columns may hold the vertices. {HOW_TO_CHOOSE}")
    if not declared.publisher:
        ambiguity.refuse_index(layout)
    weighted = any(re.search("(?i)[0-9]|^(nan?|inf)$", cell) for cell in layout.column(filled[2]))
    return tuple(filled[: 3 if weighted else 2])


def _kind(layout: Layout, column: int) -> choose.Kind:
    # An address such as 192.168.100.101 only looks like a number with its digits in groups.
    if not layout.numeric[column] or layout.sample[0].cells[column].count(".") == 3:
        return "text"
    return "real" if re.search("[.,]", "".join(layout.column(column))) else "whole"


def _has_names(layout: Layout, columns: Sequence[int]) -> bool:
    """Whether an end holds mostly words. A few words among numbers are more likely mistakes."""
    kinds = {_kind(layout, end) for end in columns[:2] if any(layout.column(end))}
    if kinds == {"text", "real"}:
        raise layout.sample[0].line.error(f"this is no edge between two names. {HOW_TO_CHOOSE}")
    return "text" in kinds
