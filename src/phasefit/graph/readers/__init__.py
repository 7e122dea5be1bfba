"""Reads graph files. Each format has a module here, with a function `read(source, request)`.

`load` opens the file, detects its format and calls that function. A `Request` carries the caller's
options in, and the record of how the file was read out.
"""

import re
import warnings
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from phasefit import progress
from phasefit.datasets.delimited.layout import TextOptions
from phasefit.datasets.reading import Reading, shown
from phasefit.datasets.source import Source, located
from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.graph.readers.columns import Columns
from phasefit.graph.readers.request import Request
from phasefit.graph.storage import Graph
from phasefit.graph.storage.prepared import MAGIC

__all__ = ["load", "read"]


_TEXT = ("separator", "decimal", "header", "skip_lines")
_MARKUP = ("graphml", "gexf", "gml", "json")
# For each format: the function in this package that reads it, whose module is imported on first
# use, and the options that it takes beside `directed` and `parallel`.
_FORMATS = {
    "edgelist": ("edge_list.read", (*_TEXT, "named", "columns", "bipartite")),
    "matrix": ("edge_list.read", _TEXT),
    "adjlist": ("adjacency_list.read", ("separator", "skip_lines", "named")),
    "mtx": ("matrix_market.read", ()),
    "dimacs": ("dimacs.read", ("columns",)),
    "metis": ("metis.read", ()),
    "graphalytics": ("graphalytics.read", ()),
    "pajek": ("pajek.read", ()),
    **dict.fromkeys(_MARKUP, ("markup.read", ("columns",))),
    "parquet": ("parquet.read", ("columns", "bipartite")),
    "npz": ("matrix.read_npz", ()),
    "npy": ("matrix.read_npy", ()),
    "prepared": ("prepared.read", ("columns",)),  # A config may still name the original's columns.
}
_SIGNATURES = {
    "prepared": re.escape(MAGIC),
    "parquet": rb"PAR1[\0-\x1f]",
    "npz": rb"PK\x03\x04",
    "npy": rb"\x93NUMPY",
    "mtx": rb"(?is).{0,512}?%\s*matrixmarket",
    "graphml": rb"(?s)\s*<.*<graphml\b|\s*<graphml\b",
    "gexf": rb"(?s)\s*<.*<gexf\b|\s*<gexf\b",
    "gml": rb"(?m)(\s*+(#|Creator|Version).*+)*+\s*graph\s*\[",
    "json": rb'\s*\{\s*"',
    "pajek": rb"(?is)(.*?[\r\n])?[ \t]*\*vertices[ \t]+[0-9]",
    "dimacs": rb"(\s*+c[^\r\n]*+)*+\s*p[ \t]+[a-z]+[ \t]+[0-9]+[ \t]+[0-9]+\s+[acen]\s",
    "adjlist": rb"#.*\r?\n# GMT ",  # NetworkX's heading
}
_SUFFIXES = {
    **{f".{name}": name for name in ("mtx", "dimacs", "metis", "parquet", "adjlist", "npz")},
    **{f".{name}": name for name in _MARKUP},
    **{".mm": "mtx", ".graph": "metis", ".mgraph": "metis", ".e": "graphalytics"},
    **{".v": "graphalytics", ".paj": "pajek", ".gr": "dimacs"},
    **dict.fromkeys((".csv", ".tsv", ".edges", ".edgelist", ".el", ".wel", ".ncol"), "edgelist"),
}
# Edge lists have these suffixes too, so the first line that is no comment decides.
_SHARED_SUFFIXES = dict.fromkeys((".col", ".clq", ".max", ".min", ".asn"), "dimacs")
# The signatures of files that cannot be read, and what to tell the user that they are.
_FOREIGN = {
    rb"(?i)\s*<(!doctype html|html)": "a web page, as a failed download leaves",
    rb"\s*<[?!]|\s*\[\s*[\[{]": "XML or JSON of a kind that holds no known graph",
    rb"\s*(/\*.*\*/\s*)?(strict\s+)?(di)?graph\b[^\n]*\s*\{\s": "in Graphviz's DOT format",
    rb"(?i)\s*(dl\s+n\w*\s*=|dl\s*\n|nodedef>|leda\.graph)": "in UCINET's, GDF's or LEDA's format",
}
# These have no signature, and could pass for an edge list.
_FOREIGN_SUFFIXES = {".lgl": "LGL", ".tgf": "TGF", ".g6": "graph6", ".s6": "sparse6"}


def read(
    path: StrPath,
    directed: bool | None = None,
    columns: Columns = None,
    *,
    parallel: str = "min",
    format: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    skip_lines: int = 0,
    named: bool | None = None,
    bipartite: bool | None = None,
) -> Graph:
    """Read a graph file, which may be compressed, archived or prepared by `Graph.save`.

    `directed=None` takes what the file declares, and else the graph is directed. `columns` gives
    the source, target and, if any, weight column of an edge list, by name or position from 0.
    Repeated edges become one, whose weight is their "min", "max", "sum" or "count".

    The other options are needed only where a file is ambiguous, and its error then names the one.
    A warning tells of any title, column or attribute that is left out unasked, and of a first line
    or column that could have been read in another way.
    """
    graph, reading = load(**locals())
    if reading.warning:
        warnings.warn(f"{path}: {reading.warning}", stacklevel=2)
    return graph


def load(path: StrPath, **options: Any) -> tuple[Graph, Reading]:
    """As `read`, but returns the graph and the record of how it was read, and does not warn."""
    given = {name: value for name, value in options.items() if value is not None}
    if not given.get("skip_lines"):
        given.pop("skip_lines", None)
    text = TextOptions(**{name: given[name] for name in _TEXT if name in given})
    request = Request(text, **{name: x for name, x in given.items() if name not in _TEXT})
    if request.format not in (None, *_FORMATS):
        raise InputError(f"format must be one of {', '.join(_FORMATS)}, not {request.format!r}")
    with progress.if_slow("read"), located(Path(path), _is_graph) as source:
        name = request.format or _format(source)
        reader, takes = _FORMATS[name]
        if unused := given.keys() - {"directed", "parallel", "format", *takes}:
            raise InputError(f"its format, {name}, takes no {min(unused)} option. Leave that out.")
        request.format, request.format_given = name, request.format is not None
        module, function = reader.split(".")
        graph = getattr(import_module(f"{__name__}.{module}"), function)(source, request)
        if source.archive:
            request.reading.format += f" from {shown(source.member)}"
        if request.directed and not graph.directed:  # Each edge becomes two opposite ones.
            graph = Graph(graph.ids, graph.outgoing, directed=True)
        return graph.undirected() if request.directed is False else graph, request.reading


def _format(source: Source) -> str:
    """Detect a file's format, by its signature if it has one and otherwise by its suffix."""
    head = source.head().removeprefix(b"\xef\xbb\xbf")
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return name
    foreign = [what for signature, what in _FOREIGN.items() if re.match(signature, head)]
    if foreign or source.suffix in _FOREIGN_SUFFIXES:
        what = foreign[0] if foreign else f"in the {_FOREIGN_SUFFIXES[source.suffix]} format"
        raise InputError(f"it is {what}. Save the graph as GraphML, or as an edge list.")
    if source.suffix in _SHARED_SUFFIXES and re.match(rb"(?i)\s*[cpe]\b", head):
        return _SHARED_SUFFIXES[source.suffix]
    return _SUFFIXES.get(source.suffix, "edgelist")


def _is_graph(name: PurePosixPath) -> bool:
    """Whether an archive's member holds the edges. KONECT calls it out.NAME."""
    if name.name.startswith(("meta.", "ent.", "rel.")):
        return False
    suffixes = {*_SUFFIXES, *_SHARED_SUFFIXES, ".net"} - {".v", ".json"}
    return name.name.startswith("out.") or name.suffix.lower() in suffixes
