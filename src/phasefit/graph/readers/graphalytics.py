"""LDBC Graphalytics: NAME.v lists the vertices, NAME.e the edges, NAME.properties the rest."""

import re
import warnings

import numpy as np

from phasefit.errors import InputError
from phasefit.graph.readers import edge_list
from phasefit.graph.readers.fields import Dialect, Fields
from phasefit.graph.readers.source import Source
from phasefit.graph.readers.table import rows
from phasefit.graph.readers.text import open_text
from phasefit.graph.storage import Graph

_UNDIRECTED = re.compile(r"\s*graph\..*\.directed\s*[=:]\s*false", re.IGNORECASE)


def read(source: Source, directed: bool | None) -> Graph:
    edge_file = source.beside(".e") if source.suffix == ".v" else source
    vertex_file = source if source.suffix == ".v" else source.beside(".v")
    if edge_file is None:
        raise InputError("it lists only vertices, and the .e file of their edges is not beside it")
    if directed is None:
        directed = not _declared_undirected(source.beside(".properties"))
    if vertex_file is None:
        message = f"{source} has no .v file beside it, so vertices without edges are left out"
        warnings.warn(message, stacklevel=4)
        return edge_list.read(edge_file, directed, None)
    try:
        ids = _vertices(vertex_file)
    except InputError as error:
        raise InputError(f"in the .v file, {error}") from None
    try:
        return Graph(*edge_list.read_list(edge_file, None).into_rows(ids, directed), directed)
    except InputError as error:
        raise InputError(f"in the .e file, {error}") from None


def _vertices(source: Source) -> np.ndarray:
    def parse(fields: Fields) -> np.ndarray:
        return fields.ids(rows(fields, width=1, needed=1, dialect=Dialect()))

    with open_text(source) as text:
        ids = np.concatenate([np.empty(0, np.int64), *text.blocks(0, Dialect(), parse)])
    if not len(ids):
        raise InputError("there are no vertices")
    ids.sort()
    return ids[np.r_[True, ids[1:] != ids[:-1]]]


def _declared_undirected(properties: Source | None) -> bool:
    if properties is None:
        return False
    with open_text(properties) as text:
        return any(_UNDIRECTED.match(line.text) for line in text.lines())
