"""LDBC Graphalytics: NAME.v lists the vertices, NAME.e the edges, NAME.properties the rest."""

import re

import numpy as np

from phasefit.datasets.delimited import rows
from phasefit.datasets.delimited.dialect import Dialect
from phasefit.datasets.delimited.text import open_text
from phasefit.datasets.reading import Reading
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import edge_list
from phasefit.graph.readers.conventions import Declared
from phasefit.graph.readers.request import Request
from phasefit.graph.storage import Graph

_DIRECTED = re.compile(r"(?i)\s*graph\..*\.directed\s*[=:]\s*(true|false)")


def read(source: Source, request: Request) -> Graph:
    edge_file = source.sibling(".e") if source.suffix == ".v" else source
    vertex_file = source if source.suffix == ".v" else source.sibling(".v")
    if edge_file is None:
        raise InputError("it lists only vertices, and the .e file of their edges is not beside it")
    declared = Declared("Graphalytics", _direction(source.sibling(".properties")))
    if vertex_file is None:
        request.reading.left_out.append("vertices without edges, as no .v file is beside it")
    try:
        ids = vertex_file and _vertices(vertex_file)
    except InputError as error:
        raise InputError(f"in the .v file, {error}") from None
    try:
        return edge_list.read(edge_file, request, ids, declared)
    except InputError as error:
        raise InputError(f"in the .e file, {error}") from None


def _vertices(source: Source) -> np.ndarray:
    with open_text(source, Reading()) as text:
        row_format = rows.RowFormat(Dialect(), 1, {0: "int64"})
        blocks = rows.read(text, 0, row_format, lambda found: found.ids(0))
        ids = np.concatenate([np.empty(0, np.int64), *blocks])
    if not len(ids):
        raise InputError("there are no vertices")
    ids.sort()
    return ids[np.r_[True, ids[1:] != ids[:-1]]]


def _direction(properties: Source | None) -> bool | None:
    if properties is None:
        return None
    with open_text(properties, Reading()) as text:
        found = (_DIRECTED.match(line.text[:1000]) for line in text.lines())
        return next((each[1].lower() == "true" for each in found if each), None)
