"""DIMACS files: `p sp VERTICES ARCS` and lines `a FROM TO WEIGHT`, or undirected `e` lines."""

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.readers.fields import Dialect
from phasefit.graph.readers.source import Source
from phasefit.graph.readers.table import Layout, read_edges
from phasefit.graph.readers.text import open_text, require_count, whole_numbers
from phasefit.graph.storage import Graph
from phasefit.graph.storage.edge_list import require_room

_DIALECT = Dialect(comments="cC#%")
_PROBLEM = "'p sp', then the numbers of vertices and arcs"


def read(source: Source, directed: bool | None) -> Graph:
    with open_text(source) as text:
        content = text.content(_DIALECT.comments, 2)
        if not content:
            raise InputError("it has no edges")
        size = declared = None
        after = 0
        first, *rest = content[0].text.lower().split()
        if first == "p":
            if len(rest) != 3:
                raise content[0].error(f"expected {_PROBLEM}")
            size, declared = whole_numbers(content[0], rest[1:], _PROBLEM)
            require_room(size, declared, weighted=True, what="the declared graph")
            after = content[0].number
        words = content[-1].text.lower().split()
        letter = "e" if words[0] == "e" else "a"
        columns = (1, 2) if len(words) == 3 else (1, 2, 3)
        edges = read_edges(text, after, Layout(columns, len(columns) + 1, _DIALECT, size, letter))
    if declared is not None:
        require_count(len(edges), declared, "edges")
    directed = letter == "a" and (directed is None or directed)
    ids = None if size is None else np.arange(1, size + 1)
    return Graph(*edges.into_rows(ids, directed), directed)
