"""Reads GraphML, GEXF, GML and node-link JSON, with NetworkX's parsers."""

import io
import json
import re
import warnings
from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np

from phasefit import memory
from phasefit.datasets.reading import listed, shown
from phasefit.datasets.source import Source
from phasefit.errors import InputError
from phasefit.graph.readers import columns as choose
from phasefit.graph.readers.request import Request, as_ids, ascending
from phasefit.graph.storage import Graph

_NAMES = {"graphml": "GraphML", "gexf": "GEXF", "gml": "GML", "json": "node-link JSON"}
_MEMORY_PER_BYTE = 40  # NetworkX holds the whole document, and a dictionary for each edge.


def read(source: Source, request: Request) -> Graph:
    import networkx as nx

    name = request.reading.format = _NAMES[str(request.format)]
    limit = memory.limit_bytes() // _MEMORY_PER_BYTE
    with source.open() as stream:
        data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(
            f"{name} of over {limit / 2**20:,.0f} MiB needs more memory than this process may use. "
            "Save the graph as an edge list."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            network = _parse(str(request.format), data)
        return _build(network, request)
    except InputError:
        raise
    except (
        *(nx.NetworkXException, ParseError, RecursionError),
        *(ValueError, LookupError, TypeError, AttributeError, OverflowError),
    ) as error:
        raise InputError(f"it is not {name} that can be read: {shown(str(error))}") from None


def _parse(format: str, data: bytes) -> Any:
    import networkx as nx

    if format == "json":
        document = json.loads(data) | {"multigraph": True}
        if "nodes" not in document or not {"links", "edges"} & document.keys():
            raise InputError("JSON must list 'nodes' and 'edges', as networkx.node_link_data does")
        return nx.node_link_graph(document, edges="links" if "links" in document else "edges")
    if format == "gml":
        return nx.parse_gml(_standard_gml(data), label=None)
    if b"<!ENTITY" in data:
        raise InputError("it defines XML entities, which can expand without limit")
    if format == "gexf":
        return nx.read_gexf(io.BytesIO(data))
    network = nx.read_graphml(io.BytesIO(data), force_multigraph=True)
    if (count := len(re.findall(rb"<graph[\s>]", data))) > 1 + data.count(b'foldertype="group"'):
        raise InputError(f"it holds {count} graphs. Save each in its own file.")
    return network


def _standard_gml(data: bytes) -> str:
    """Return GML as NetworkX needs it: declared a multigraph, and with 1e-05 as 1.0e-05."""
    text = data.decode("utf-8-sig")
    text = re.sub(
        r'"[^"]*+"|(?<=\s)([-+]?[0-9]++)(?=[eE][-+]?[0-9])',
        lambda x: x[0] + ".0" * bool(x[1]),
        text,
    )
    if re.search(r"\bmultigraph\s+1\b", text):
        return text
    text = re.sub(r"\bmultigraph\s+0\b", "", text, count=1)
    return re.sub(r'(?m)^([^"\n#]*?\bgraph\s*\[)', r"\1 multigraph 1 ", text, count=1)


def _build(network: Any, request: Request) -> Graph:
    nodes = list(network)
    position = {node: at for at, node in enumerate(nodes)}
    ids = as_ids(_labels(network, request))
    edges = list(network.edges(data=True))
    ends = np.array([(position[u], position[v]) for u, v, _ in edges], np.int64).reshape(-1, 2)
    part = ids.take(ends[:, 0]), ids.take(ends[:, 1]), _weights(network, edges, request)
    return request.build(request.collect([part]), ascending(ids), network.is_directed())


def _labels(network: Any, request: Request) -> list[str]:
    """Return the vertices' ids as text.

    The ids in GML, and igraph's n0, n1 and so on, are only positions. There the vertices' labels or
    names are used, if each has its own.
    """
    own = list(map(str, network))
    if request.format == "gml" or own == [f"n{at}" for at in range(len(own))]:
        for key in ("label", "name") if request.format == "gml" else ("name",):
            labels = [str(value) for _, value in network.nodes(data=key) if value is not None]
            if own and len(set(labels)) == len(own):
                request.reading.facts.append(f"vertices go by their attribute {key!r}")
                return labels
            if labels:
                request.reading.left_out.append(
                    f"the vertices' {key}s, as some are missing or repeated"
                )
    if len(set(own)) < len(own):
        raise InputError("two of its vertices have ids that are written alike")
    return own


def _weights(network: Any, edges: Sequence[Any], request: Request) -> np.ndarray | None:
    defaults = network.graph.get("edge_default") or {}
    keys = list(dict.fromkeys([*(key for *_, data in edges for key in data), *defaults]))
    keys = [key for key in keys if key not in ("id", "key", "networkx_key")]
    if request.columns:
        found = [keys.index(key) for key in request.columns[2:] if key in keys]
        if len(found) < len(request.columns[2:]):
            raise InputError(
                f"its edges have no attribute {request.columns[2]!r}, only {listed(keys)}"
            )
    else:
        found = choose.matching("weight", keys) or choose.usual_weights(keys)
        if len(found) > 1:
            raise InputError(
                f"the weight may be any of {listed(keys[at] for at in found)}. Name it third in "
                "the columns option (--columns source,target,NAME)."
            )
        others = [key for at, key in enumerate(keys) if at not in found]
        if others:
            request.reading.left_out.append(f"the edges' attributes {listed(others)}")
    if not found:
        return None
    key = keys[found[0]]
    request.reading.facts.append(f"weight {shown(key)}")
    if key not in defaults and any(key not in data for *_, data in edges):
        request.reading.facts.append("an edge without one weighs 1")
    return np.array([float(data.get(key, defaults.get(key, 1))) for *_, data in edges])
