"""DIMACS files: `p PROBLEM VERTICES EDGES`, then arcs `a FROM TO WEIGHT` or undirected `e` lines.

Shortest paths, flows, assignment, colouring and cliques all use this. Lines that describe a vertex
start with `n`.
"""

import re

import numpy as np

from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import Line, open_text
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers import numbered
from phasefit.graph.readers.request import Request, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_COMMENTS = "cC#%"
# The names of the numbers after an edge's two ends, by how many numbers its line has.
_VALUE_NAMES = {2: [], 3: ["weight"], 5: ["low", "capacity", "cost"]}
_DIRECTED_PROBLEMS = ("sp", "max", "min", "asn")
_VERTEX_LINE = re.compile(rb"(?im)^[ \t]*n[ \t].*")


def read(source: Source, request: Request) -> Graph:
    reading, vertex_lines = request.reading, []
    reading.format = "DIMACS"
    with open_text(source, reading) as text:
        first = next(iter(text.content(_COMMENTS, 1)), None)
        if first is None:
            raise InputError("it has no edges")
        problem, size, declared = _problem(first)
        # All edge lines are like the first. In the PACE challenge's files they have no letter.
        edge = next(iter(text.content(_COMMENTS + "pPnN", 1)), None)
        words = edge.text.lower().split(maxsplit=9) if edge else ["1", "2"]
        letter = words.pop(0) if words[0] in ("a", "e") else ""
        if edge and len(words) not in _VALUE_NAMES:
            raise edge.error("expected an edge: 'a' or 'e', two vertices and, if any, a weight")
        names = ["from", "to", *_VALUE_NAMES[len(words)]]
        columns = choose.by_request(request.columns or [0, 1, len(words) - 1][: len(words)], names)
        choose.record(reading, columns, names, [] if request.columns else range(len(names)))

        def rewrite(data: bytes) -> bytes:
            if b"n" in data or b"N" in data:
                data, count = _VERTEX_LINE.subn(b"", data)
                vertex_lines.append(count)
            return _without_letter(data, letter) if letter else data

        after, dialect = first.number if problem else 0, Dialect(comment_marks=_COMMENTS)
        parts = numbered.edges(text, after, dialect, columns, len(words), size, rewrite)
        edges = request.collect(parts)
    if any(vertex_lines):
        reading.left_out.append(f"{sum(vertex_lines):,} 'n' lines, which describe vertices")
    directed = letter == "a" or (not letter and problem in _DIRECTED_PROBLEMS)
    # Some colouring files list each edge that they count in both directions.
    if declared is not None and (directed or len(edges) != 2 * declared):
        require_count(len(edges), declared, "edges")
    return request.build(edges, None if size is None else np.arange(1, size + 1), directed)


def _problem(line: Line) -> tuple[str, int | None, int | None]:
    """Return the problem and the numbers of vertices and edges, if this is the `p` line."""
    letter, *words = line.text.lower().split(maxsplit=5)
    if letter != "p":
        return "", None, None
    sizes = whole_numbers(words[1:])
    if not sizes or len(sizes) != 2:
        raise line.error("expected 'p', the problem, and the numbers of vertices and edges")
    require_room(sizes[0], sizes[1], weighted=True, what="the declared graph")
    return words[0], sizes[0], sizes[1]


def _without_letter(data: bytes, letter: str) -> bytes:
    """Return the data with a blank wherever the letter stands alone, in either case."""
    text = np.frombuffer(b"\n" + data, np.uint8).copy()
    blank = text <= ord(" ")
    alone = ((text[1:-1] | 32) == ord(letter)) & blank[:-2] & blank[2:]
    text[1:-1] -= (text[1:-1] - ord(" ")) * alone
    return text[1:].tobytes()
