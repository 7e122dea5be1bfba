"""METIS files: a header, then line i lists the neighbours of vertex i. A blank line has none."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.readers.fields import COMMENT, Dialect, Fields
from phasefit.graph.readers.source import Source
from phasefit.graph.readers.text import Line, open_text, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import EdgeList, require_room

_DIALECT = Dialect(comments="%#")
_HEADER = "the numbers of vertices and edges, and at most a format code and a weight count"


@dataclass(frozen=True)
class _Header:
    num_vertices: int
    num_edges: int
    leading: int  # A vertex's own size and weights, which come before its neighbours.
    weighted: bool


def read(source: Source, directed: bool | None) -> Graph:
    """Read the graph as undirected, which it is whatever the caller then makes of it."""
    edges = EdgeList()
    next_vertex, ends, imbalance = 1, 0, 0
    with open_text(source) as text:
        content = text.content(_DIALECT.comments, 1)
        if not content:
            raise InputError(f"it has no line with {_HEADER}")
        header = _header(content[0])
        blocks = text.blocks(content[0].number, _DIALECT, partial(_parse, header))
        for degrees, targets, weights in blocks:
            sources = np.repeat(np.arange(next_vertex, next_vertex + len(degrees)), degrees)
            next_vertex += len(degrees)
            if len(sources) and sources[-1] > header.num_vertices:
                raise InputError(
                    f"it has more vertex lines than the {header.num_vertices:,} that its header "
                    "declares. A blank line is a vertex too."
                )
            ends += len(sources) + int(np.count_nonzero(sources == targets))
            imbalance += _imbalance(sources, targets)
            once = sources <= targets
            edges.append(sources[once], targets[once], None if weights is None else weights[once])
    loops = np.count_nonzero(edges.sources == edges.targets)
    if ends - loops != 2 * header.num_edges:  # Writers differ on how a self-loop counts.
        require_count(ends, 2 * header.num_edges, "ends of edges")
    if imbalance % 2**64:
        raise InputError(
            "an edge is listed at only one of its ends. A line may be missing: a vertex without "
            "neighbours needs a blank one."
        )
    return Graph(*edges.into_rows(np.arange(1, header.num_vertices + 1), False), False)


def _header(line: Line) -> _Header:
    numbers = whole_numbers(line, line.text.split(), _HEADER)
    if not 2 <= len(numbers) <= 4:
        raise line.error(f"expected {_HEADER}")
    num_vertices, num_edges, code, weight_count = (*numbers, 0, 0)[:4]
    if code not in (0, 1, 10, 11, 100, 101, 110, 111) or weight_count >= 2**31:
        raise line.error("the format code must be up to three digits, each 0 or 1")
    has_size, has_weights, weighted = (digit == "1" for digit in f"{code:03}")
    require_room(num_vertices, num_edges, weighted, "the declared graph")
    leading = has_size + has_weights * max(weight_count, 1)
    return _Header(num_vertices, num_edges, leading, weighted)


def _parse(header: _Header, fields: Fields) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    vertices = fields.widths != COMMENT
    starts, widths = fields.starts[vertices], fields.widths[vertices]
    step = 1 + header.weighted
    listed = np.where(widths > 0, widths - header.leading, 0)
    problem = "the line does not have the weights that the header's format code declares"
    fields.refuse(starts, (listed < 0) | (listed % step != 0), problem)
    degrees = listed // step
    earlier = np.cumsum(degrees) - degrees
    neighbors = np.repeat(starts + header.leading - step * earlier, degrees)
    neighbors += step * np.arange(len(neighbors))
    weights = fields.weights(neighbors + 1) if header.weighted else None
    return degrees, fields.ids(neighbors, header.num_vertices), weights


def _imbalance(sources: np.ndarray, targets: np.ndarray) -> int:
    """A sum, modulo 2^64, in which an edge cancels its reverse and hardly anything else."""
    mixed = (sources * targets + sources + targets) * 0x2545F4914F6CDD1D
    return int(((mixed ^ mixed >> 29) * (sources - targets)).sum())
