"""Converts a data set to the forms that baselines take: other libraries' objects, and files.

NetworkX gets the graph's own ids. Everywhere else a vertex is its position in `ids`, counted from
0, or from 1 in the formats of FROM_ONE.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from phasefit.errors import InputError
from phasefit.graph import Graph
from phasefit.graph.algorithms.checks import edge_ends
from phasefit.study.cases import Case

FROM_ONE = ("mtx", "metis", "dimacs")

_SUFFIXES = {
    **{"edgelist": "el", "weighted_edgelist": "wel", "metis": "graph", "dimacs": "gr"},
    **{"gap": "sg", "weighted_gap": "wsg"},
}


class Forms:
    """One data set in any form. Each form is made once, and files are written to `folder`."""

    def __init__(self, data: Any, folder: Path) -> None:
        self.data, self.folder = data, folder
        self._in_memory: dict[str, Any] = {"phasefit": data}
        self._written: set[str] = set()

    def in_memory(self, library: str) -> Any:
        if library not in self._in_memory:
            convert = {"networkx": _networkx, "igraph": _igraph, "scipy": Graph.to_scipy}[library]
            self._in_memory[library] = convert(self.data)
        return self._in_memory[library]

    def file(self, format: str) -> Path:
        path = self.folder / f"data.{_SUFFIXES.get(format, format)}"
        if format not in self._written:
            _write(self.data, format, path)
            self._written.add(format)
        return path

    def by_position(self, case: Case, first: int = 0) -> dict[str, Any]:
        """Return a case's arguments with vertex ids replaced by positions from `first`."""
        arguments = dict(case.arguments)
        for name in arguments.keys() & case.algorithm.vertex_parameters.keys():
            is_list = isinstance(arguments[name], list)
            ids = arguments[name] if is_list else [arguments[name]]
            positions = [self.data.index_of(vertex) + first for vertex in ids]
            arguments[name] = positions if is_list else positions[0]
        return arguments


def has_whole_weights(graph: Graph) -> bool:
    weights = graph.outgoing.weights
    return weights is None or bool(np.all((weights % 1 == 0) & (np.abs(weights) < 2**31)))


def _edges(graph: Graph, once: bool) -> pd.DataFrame:
    """Return the columns u, v and weight. With `once`, an undirected edge is listed only once."""
    tails, heads = edge_ends(graph)
    weights = graph.outgoing.weights if graph.weighted else 1
    edges = pd.DataFrame({"u": tails, "v": heads, "weight": weights})
    edges = edges.astype({"weight": np.int64 if has_whole_weights(graph) else np.float64})
    return edges[edges.u >= edges.v] if once and not graph.directed else edges


def _networkx(graph: Graph) -> Any:
    import networkx

    made = networkx.DiGraph() if graph.directed else networkx.Graph()
    edges = _edges(graph, once=True)
    made.add_nodes_from(graph.ids.tolist())
    ends = graph.ids[edges.u].tolist(), graph.ids[edges.v].tolist()
    made.add_weighted_edges_from(zip(*ends, edges.weight.tolist(), strict=True))
    return made


def _igraph(graph: Graph) -> Any:
    try:
        import igraph
    except ImportError:
        raise InputError("this baseline needs igraph. Install phasefit[igraph].") from None

    edges = _edges(graph, once=True)
    made = igraph.Graph(graph.num_vertices, edges[["u", "v"]].to_numpy(), directed=graph.directed)
    made.es["weight"] = edges.weight.tolist()
    return made


def _write(data: Any, format: str, path: Path) -> None:
    if format == "npy":
        np.save(path, data)
    elif format == "csv":
        pd.DataFrame(data).to_csv(path, header=False, index=False)
    elif format in ("gap", "weighted_gap"):
        _write_gap(data, path, weighted=format == "weighted_gap")
    elif format == "metis":
        _write_metis(data, path)
    else:
        _write_edges(data, format, path)


def _write_edges(graph: Graph, format: str, path: Path) -> None:
    """Write a line for each edge. An undirected edge is listed both ways, except in mtx."""
    edges, vertices, header = _edges(graph, once=format == "mtx"), graph.num_vertices, ""
    if format in FROM_ONE:
        edges = edges.assign(u=edges.u + 1, v=edges.v + 1)
    if format == "edgelist":
        del edges["weight"]
    elif format == "dimacs":
        header = f"p sp {vertices} {len(edges)}\n"
        edges.insert(0, "kind", "a")
    elif format == "mtx":
        field = "integer" if has_whole_weights(graph) else "real"
        symmetry = "general" if graph.directed else "symmetric"
        header = f"%%MatrixMarket matrix coordinate {field} {symmetry}\n"
        header += f"{vertices} {vertices} {len(edges)}\n"
    path.write_text(header)
    edges.to_csv(path, sep=" ", header=False, index=False, mode="a")


def _write_metis(graph: Graph, path: Path) -> None:
    edges = _edges(graph, once=False)
    if graph.directed or (edges.u == edges.v).any() or not has_whole_weights(graph):
        raise InputError("a METIS file needs an undirected graph, whole weights and no self-loops")
    edges["v"] += 1
    entries = edges[["v", "weight"] if graph.weighted else ["v"]].to_numpy()
    with path.open("w") as file:
        print(graph.num_vertices, graph.num_edges, *["001"] * graph.weighted, file=file)
        for row in np.split(entries, graph.outgoing.offsets[1:-1]):
            print(*row.ravel().tolist(), file=file)


def _write_gap(graph: Graph, path: Path, weighted: bool) -> None:
    """Write GAP's serialised graph: its sizes, and the CSR arrays of each direction."""
    with path.open("wb") as file:
        sizes = len(graph.outgoing.neighbors), graph.num_vertices
        file.write(struct.pack("=?qq", graph.directed, *sizes))
        for rows in (graph.outgoing, graph.incoming) if graph.directed else (graph.outgoing,):
            weights = np.ones_like(rows.neighbors) if rows.weights is None else rows.weights
            columns = [rows.neighbors, weights] if weighted else [rows.neighbors]
            file.write(rows.offsets.data)
            file.write(np.stack(columns, axis=1, dtype=np.int32, casting="unsafe").data)
