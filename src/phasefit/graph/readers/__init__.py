"""Graph files as their publishers and users write them. One module reads each format."""

from pathlib import Path

import numpy as np

from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.graph.readers import dimacs, edge_list, graphalytics, matrix_market, metis, parquet
from phasefit.graph.readers.columns import Columns
from phasefit.graph.readers.source import DAMAGE, Source, locate
from phasefit.graph.storage import Graph, prepared

__all__ = ["read"]

_FIXED_LAYOUTS = {
    ".mtx": matrix_market.read,
    ".mm": matrix_market.read,
    ".gr": dimacs.read,
    ".dimacs": dimacs.read,
    ".graph": metis.read,
    ".metis": metis.read,
    ".e": graphalytics.read,
    ".v": graphalytics.read,
}
_GRAPH_SUFFIXES = {*_FIXED_LAYOUTS, ".csv", ".tsv", ".edges", ".el", ".wel", ".parquet"} - {".v"}


def read(path: StrPath, directed: bool | None = None, columns: Columns = None) -> Graph:
    """Read a graph file, which may be compressed, archived or prepared by `Graph.save`.

    `directed=None` takes what the format declares, and an edge list is directed. `columns` gives
    the source, target and, if any, weight column of an edge list, by name or position from 0.
    """
    if directed not in (None, True, False):
        raise InputError(f"directed must be True, False or None, not {directed!r}")
    source = Source(Path(path))
    try:
        source = locate(source.path, _GRAPH_SUFFIXES)
        graph = _read_format(source, directed, columns)
        return graph if directed in (None, graph.directed) else _reoriented(graph)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except PermissionError as error:
        raise InputError(f"{error.filename}: you have no permission to read it") from None
    except DAMAGE as error:
        raise InputError(
            f"{source} is damaged or cut short ({error}). Download or copy it again."
        ) from error


def _read_format(source: Source, directed: bool | None, columns: Columns) -> Graph:
    """Contents decide where a format has a signature, and the suffix elsewhere."""
    head = source.head()
    if head.startswith(prepared.MAGIC):
        if source.is_packed:
            raise InputError("a prepared graph is mapped into memory, so unpack it first")
        return Graph.load(source.path)
    if head.startswith(parquet.MAGIC) or source.suffix == ".parquet":
        return parquet.read(source, directed, columns)
    if b"\0" in head:
        raise InputError("this is not UTF-8 text, nor any binary graph format. Save it as UTF-8.")
    reader = _FIXED_LAYOUTS.get(".mtx" if matrix_market.has_banner(head) else source.suffix)
    if reader is None:
        return edge_list.read(source, directed, columns)
    if columns is not None:
        raise InputError("only an edge list has columns to choose, so leave that option out")
    return reader(source, directed)


def _reoriented(graph: Graph) -> Graph:
    """An undirected graph as pairs of opposite edges, or a directed one without directions."""
    rows = graph.outgoing
    if not graph.directed:
        return Graph(graph.ids, rows, directed=True)
    sources, targets = np.repeat(graph.ids, rows.degrees), graph.ids[rows.neighbors]
    return Graph.from_edges(sources, targets, rows.weights, directed=False, ids=graph.ids)
