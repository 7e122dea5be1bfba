"""Shortest paths by delta-stepping. Edges are relaxed until nothing improves, nearest first."""

import math
from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.operators import Operators, Vertex
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe


@program(name="sssp")
def delta_stepping(g: Operators, source: Vertex) -> Any:
    distance = g.vertex_array(np.float64, math.inf)
    distance[source] = 0.0

    def relax(u: int, v: int, weight: float) -> None:
        distance[v] = min(distance[v], distance[u] + weight)

    frontier = g.set_of(source)
    while frontier:
        frontier = g.edge_map(frontier, relax, priority=lambda v: distance[v])
    return distance


PROGRAM = delta_stepping


def sssp(
    graph: Graph,
    source: int | str,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """The distance from the vertex with id `source` to each of `graph.ids`; inf where unreachable.

    An unweighted edge has length 1. A negative weight is refused.
    """
    refuse_negative_weights(engine.checked(graph), "sssp")
    return PROGRAM(graph, source, device=device, schedule=schedule, keep_on_device=keep_on_device)


def verify(graph: Graph, distances: np.ndarray, source: int) -> None:
    """Raise WrongAnswerError unless `distances` is what Dijkstra's algorithm finds."""
    from scipy.sparse import csgraph

    expected = csgraph.dijkstra(graph.to_scipy(), indices=graph.index_of(source))
    expect(graph, np.isclose(distances, expected, rtol=1e-12, atol=0), "a distance is the shortest")


describe(sssp, verify=verify, program=PROGRAM, column="distance", tuned=True)
