"""METIS files: a header, then line i lists the neighbours of vertex i. A blank line has none."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Block, Line, open_text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers.request import Request, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, require_room

_DIALECT = Dialect(comment_marks="%#")
_HEADER = "the numbers of vertices and edges, and at most a format code and a weight count"


@dataclass(frozen=True)
class _Header:
    line: int
    code: int
    num_vertices: int
    num_ends: int  # Entries in all the lists of neighbours.
    vertex_fields: int  # How many sizes and weights of its own precede a vertex's neighbours.
    weighted: bool


def read(source: Source, request: Request) -> Graph:
    request.reading.format = "METIS"
    with open_text(source, request.reading) as text:
        content = text.content(_DIALECT.comment_marks, 1)
    if not content:
        raise InputError(f"it has no line with {_HEADER}")
    header, edges = _header(content[0]), None
    if header.code == 100:
        # In the 10th DIMACS challenge, 100 means loops and repeated edges, and the header counts
        # entries. In METIS itself it means vertex sizes. The counts fit only one of the two.
        with suppress(InputError):
            edges = _edges(
                source, replace(header, num_ends=header.num_ends // 2, vertex_fields=0), request
            )
            request.reading.facts.append("code 100 marks loops or repeated edges")
    if edges is None:
        edges = _edges(source, header, request)
        if header.vertex_fields:
            request.reading.left_out.append("the vertices' own sizes and weights")
    return request.build(edges, np.arange(1, header.num_vertices + 1), declared=False)


def _edges(source: Source, header: _Header, request: Request) -> EdgeList:
    """Return each edge once, after checking that it is listed at both of its ends."""
    edges, request.reading.comments = request.collect([]), header.line - 1
    next_vertex, ends, loops, asymmetry = 1, 0, 0, 0
    with open_text(source, request.reading) as text:
        for degrees, targets, weights, comments in text.map(header.line, partial(_parse, header)):
            request.reading.count_comments(comments)
            sources = np.repeat(np.arange(next_vertex, next_vertex + len(degrees)), degrees)
            next_vertex += len(degrees)
            if len(sources) and sources[-1] > header.num_vertices:
                raise InputError(
                    f"it has more vertex lines than the {header.num_vertices:,} that its header "
                    "declares. A blank line is a vertex too."
                )
            ends += len(sources)
            loops += int(np.count_nonzero(sources == targets))
            asymmetry += _asymmetry(sources, targets)
            once = sources <= targets
            edges.append(sources[once], targets[once], None if weights is None else weights[once])
    if ends != header.num_ends:  # Writers differ on how a self-loop counts.
        require_count(ends + loops, header.num_ends, "ends of edges")
    if asymmetry % 2**64:
        raise InputError(
            "an edge is listed at only one of its ends. A line may be missing: a vertex without "
            "neighbours needs a blank one."
        )
    return edges


def _header(line: Line) -> _Header:
    numbers = whole_numbers(line.text.split(maxsplit=5))
    if not numbers or not 2 <= len(numbers) <= 4:
        raise line.error(f"expected {_HEADER}")
    num_vertices, num_edges, code, weight_count = (*numbers, 0, 0)[:4]
    if code not in (0, 1, 10, 11, 100, 101, 110, 111) or weight_count >= 2**31:
        raise line.error("the format code must be up to three digits, each 0 or 1")
    has_size, has_weights, weighted = (digit == "1" for digit in f"{code:03}")
    require_room(num_vertices, num_edges, weighted, "the declared graph")
    vertex_fields = has_size + has_weights * max(weight_count, 1)
    return _Header(line.number, code, num_vertices, 2 * num_edges, vertex_fields, weighted)


def _parse(header: _Header, block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, int]:
    """Return the degrees, the neighbours, their weights and the number of comments in a block."""
    cells, widths = rows.ragged(block, _DIALECT)
    widths = widths[widths >= 0]
    starts, step = np.cumsum(widths) - widths, 1 + header.weighted
    listed = np.where(widths > 0, widths - header.vertex_fields, 0)
    if (wrong := (listed < 0) | (listed % step != 0)).any():
        line = cells.line_of(starts[wrong.argmax()])
        raise line.error(
            "the line does not have the weights that the header's format code declares"
        )
    degrees = listed // step
    earlier = np.cumsum(degrees) - degrees
    neighbors = np.repeat(starts + header.vertex_fields - step * earlier, degrees)
    neighbors += step * np.arange(len(neighbors))
    weights = None
    if header.weighted:
        weights = cells.take(neighbors + 1).weights(0)
    return (
        degrees,
        cells.take(neighbors).ids(0, header.num_vertices),
        weights,
        block.num_lines - len(widths),
    )


def _asymmetry(sources: np.ndarray, targets: np.ndarray) -> int:
    """Return a checksum of edges, modulo 2^64, in which an edge cancels its reverse."""
    mixed = (sources * targets + sources + targets) * 0x2545F4914F6CDD1D
    return int(((mixed ^ mixed >> 29) * (sources - targets)).sum())
