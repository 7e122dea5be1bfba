"""Triangles through each vertex, and the clustering coefficients that follow from them.

Each edge is kept at its end of lower degree, which leaves no vertex more than sqrt(2m) of them.
A triangle is then found once, from its lowest vertex u: u marks its kept neighbours in a table,
and looks for marks among theirs. Its counts gather in the table, so that a shared count is updated
once for each edge rather than for each triangle. Self-loops are ignored.
"""

from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.algorithms.neighbors import counted_both_ways
from phasefit.graph.operators import Operators
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe


@program(name="triangles", checked=False, undirected=True)
def count_triangles(g: Operators, as_share: bool = False, doubled: bool = False) -> Any:
    """The triangles through each vertex, or `as_share` of those that its edges could form.

    With `doubled`, an edge of weight 2 stands for two opposite ones, and each choice counts.
    """
    higher, size = g.edge_array(np.int32), g.vertex_array(np.int32)
    pairs, count = g.vertex_array(np.int64), g.vertex_array(np.int64)
    degree = g.vertex_array(np.int32, lambda v: g.degree(v))
    if doubled:
        copies = g.edge_array(np.int8)

    def orient(u: int) -> None:
        neighbors, row = g.neighbors(u), g.row(higher, u)
        rank, kept, ends, squares = np.int64(degree[u]) << 32 | u, 0, 0, 0
        for index in range(len(neighbors)):
            v = neighbors[index]
            edges = (int(g.weights(u)[index]) if doubled else 1) * int(v != u)
            row[kept] = v
            if doubled:
                g.row(copies, u)[kept] = edges
            kept += int(np.int64(degree[v]) << 32 | v > rank)
            ends, squares = ends + edges, squares + edges * edges
        size[u], pairs[u] = kept, (ends * ends - squares) // 2

    def close(u: int) -> None:
        if size[u] < 2:
            return
        # An entry's low two bits hold the edges from u, and the rest the triangles found.
        marks, row, at_u = g.table(), g.row(higher, u), 0
        for i in range(size[u]):
            marks[row[i]] = g.row(copies, u)[i] if doubled else 1
        for i in range(size[u]):
            v = row[i]
            onward, first, at_v = g.row(higher, v), marks[v] & 3, 0
            for j in range(size[v]):
                w = onward[j]
                mark = marks[w]
                found = (mark & 3) * first * g.row(copies, v)[j] if doubled else mark & 1
                marks[w] = mark + 4 * found
                at_v += found
            marks[v] += 4 * at_v
            at_u += at_v
        if at_u:
            count[u] += at_u
            for i in range(size[u]):
                if marks[row[i]] > 3:
                    count[row[i]] += marks[row[i]] >> 2

    g.vertex_map(g.vertices, orient)
    g.vertex_map(g.vertices, close)
    if as_share:
        ways = 2 if doubled else 1  # In which a pair of neighbours can be joined.
        return g.vertex_array(np.float64, lambda v: count[v] / max(ways * pairs[v], 1))
    return count


PROGRAM = count_triangles


def triangles(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """The number of triangles through each of `graph.ids`, whichever way edges point."""
    return PROGRAM(graph, device=device, schedule=schedule, keep_on_device=keep_on_device)


def clustering(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the share of its pairs of neighbours that are joined.

    Weights are ignored. A directed graph gets Fagiolo's coefficient, as in NetworkX.
    """
    how = {"device": device, "schedule": schedule, "keep_on_device": keep_on_device}
    return PROGRAM(counted_both_ways(graph), True, graph.directed, **how)


def verify_triangles(graph: Graph, counts: np.ndarray) -> None:
    """Raise WrongAnswerError unless `counts` is what sparse matrix products give."""
    expect(graph, counts == _by_products(_both_ways(graph).sign()), "a count is of its triangles")


def verify_clustering(graph: Graph, shares: np.ndarray) -> None:
    """Raise WrongAnswerError unless `shares` is what sparse matrix products give."""
    edges = _both_ways(graph)  # An undirected edge counts as two opposite ones.
    possible = edges.sum(axis=1) ** 2 - edges.power(2).sum(axis=1)
    expected = _by_products(edges) / np.maximum(possible, 1)
    expect(graph, np.isclose(shares, expected, rtol=1e-12, atol=0), "a share is of its pairs")


def _both_ways(graph: Graph) -> Any:
    from scipy import sparse

    edges = unweighted(graph)
    upper = sparse.triu(edges + edges.T, 1)
    return sparse.csr_array(upper + upper.T)


def _by_products(edges: Any) -> np.ndarray:
    from scipy import sparse

    order = np.argsort(np.diff(edges.indptr))
    up = sparse.triu(edges[order][:, order], format="csr")
    by_outer_edge, by_top_edge = (up @ up) * up, (up.T @ up) * up
    counts = by_outer_edge.sum(axis=0) + by_outer_edge.sum(axis=1) + by_top_edge.sum(axis=1)
    return counts[np.argsort(order)]


describe(triangles, verify=verify_triangles, program=PROGRAM, column="triangles")
describe(clustering, verify=verify_clustering, program=PROGRAM, column="clustering")
