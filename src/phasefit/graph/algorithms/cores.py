"""Core numbers by peeling.

For k from 0 up, vertices of degree k or less are removed until there are none. Each of them has
the core number k. The list of the vertices that are left is renewed once a quarter of it is gone.
"""

from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit import threads
from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.algorithms.neighbors import counted_both_ways, has_edge
from phasefit.graph.operators import Operators
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

REMOVED = 2**31 - 1  # As a degree. Losing edges leaves it above half of this.


@program(name="core_numbers", checked=False, undirected=True)
def peel(g: Operators, doubled: bool = False) -> Any:
    """With `doubled`, an edge of weight 2 stands for two opposite ones."""

    def first_degree(v: int) -> int:
        edges = g.degree(v)
        if doubled:
            for weight in g.weights(v):
                edges += int(weight) - 1
        return edges - int(has_edge(g, v, v))

    degree, core = g.vertex_array(np.int32, first_degree), g.vertex_array(np.int32, None)

    def is_low(v: int) -> bool:
        return degree[v] <= k

    def remove(v: int) -> None:
        degree[v], core[v] = REMOVED, k

    def lose_edge(u: int, v: int, weight: float) -> None:
        degree[v] -= int(weight) if doubled else 1

    def remove_if_low(u: int, v: int) -> None:
        if degree[v] <= k:
            degree[v], core[v] = REMOVED, k

    left, gone, k = g.vertices, 0, 0
    while left:
        removed = g.filter(left, is_low)
        g.vertex_map(removed, remove)
        while removed and gone + len(removed) < len(left):
            gone += len(removed)
            g.edge_map(removed, lose_edge)
            if len(left) * g.num_vertices < len(removed) * (g.num_edges + 8 * g.num_vertices):
                removed = g.filter(left, is_low)  # That is less work than their edges.
                g.vertex_map(removed, remove)
            else:
                removed = g.edge_map(removed, remove_if_low)
        if removed or 4 * gone >= len(left):
            left, gone = g.filter(left, lambda v: degree[v] < REMOVED // 2), 0
        k += 1
    return core


PROGRAM = peel


def core_numbers(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the largest k such that it is in a subgraph of least degree k.

    Self-loops are ignored. In a directed graph a degree counts edges both in and out.
    """
    if schedule is None and devices.resolve(device) == "cpu" and threads.count() <= 2:
        schedule = "fusion=serial"  # A second thread does not repay atomic updates of the degrees.
    how = {"device": device, "schedule": schedule, "keep_on_device": keep_on_device}
    return PROGRAM(counted_both_ways(graph), graph.directed, **how)


def verify(graph: Graph, cores: np.ndarray) -> None:
    """Raise WrongAnswerError unless `cores` is what peeling with NumPy gives."""
    from scipy import sparse

    edges = unweighted(graph)
    upper = sparse.triu(edges + edges.T if graph.directed else edges, 1)
    edges = sparse.csr_array(upper + upper.T)
    degrees, expected = edges.sum(axis=1), np.full(graph.num_vertices, -1)
    while (left := expected < 0).any():
        k = degrees[left].min()
        low = np.flatnonzero(left & (degrees <= k))
        while len(low):
            expected[low], lost = k, edges[low]
            np.subtract.at(degrees, lost.indices, lost.data)
            low = np.unique(lost.indices)
            low = low[(expected[low] < 0) & (degrees[low] <= k)]
    expect(graph, cores == expected, "a core number is the degree at which it is peeled")


describe(core_numbers, verify=verify, program=PROGRAM, column="core")
