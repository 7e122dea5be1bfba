"""One shortest path, by searches that end as soon as it is known.

Without weights, breadth-first searches from both ends note each vertex's least parent, until they
meet. In a directed graph only the source searches, which needs no incoming edges.

With weights, delta-stepping first finds the distances up to the target's. The same searches then
keep to edges that lie on shortest paths. They cannot go round a cycle of weight zero, as noting
parents on the way could.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from phasefit.errors import InputError
from phasefit.graph import engine
from phasefit.graph.algorithms.checks import WrongAnswerError
from phasefit.graph.algorithms.labels import as_ids
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.operators import Operators
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

NONE = 2**31 - 1


class NoPathError(InputError):
    """No path leads from the source to the target."""


@program(name="shortest_path", checked=False)
def find_path(
    g: Operators, source: int, target: int, weighted: bool = False, to_all: bool = False
) -> Any:
    """A vertex on the path, or NONE, and the steps from it back to the source and on to the target.

    With `to_all`, the target is ignored and every vertex that can be reached gets its step back.
    """
    back, onward = g.vertex_array(np.int32, NONE), g.vertex_array(np.int32, NONE)
    back[source], onward[target] = source, target
    if weighted:
        distance = g.vertex_array(np.float64, math.inf)
        distance[source] = 0.0

        def relax(u: int, v: int, weight: float) -> None:
            distance[v] = min(distance[v], distance[u] + weight)

        goal, frontier = None if to_all else target, g.set_of(source)
        while frontier:
            frontier = g.edge_map(frontier, relax, priority=lambda v: distance[v], goal=goal)
        length = math.inf if to_all else distance[target]

    def from_source(u: int, v: int, weight: float) -> None:
        if not weighted or distance[u] + weight == distance[v] <= length:
            back[v] = min(back[v], u)

    def from_target(u: int, v: int, weight: float) -> None:
        if not weighted or distance[v] + weight == distance[u] < math.inf:
            onward[v] = min(onward[v], u)

    near, far, left, right = g.set_of(source), g.set_of(target), g.levels(), g.levels()
    meeting = source if source == target else NONE
    while near and far and (to_all or meeting >= NONE):
        if to_all or g.directed or len(near) < len(far):
            near = g.edge_map(near, from_source, visited=left)
            meeting = g.min(near, lambda v: v if onward[v] < NONE else NONE)
        else:
            far = g.edge_map(far, from_target, visited=right)
            meeting = g.min(far, lambda v: v if back[v] < NONE else NONE)
    return min(meeting, NONE), back, onward


PROGRAM = find_path


def shortest_path(
    graph: Graph,
    source: Any,
    target: Any,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """The ids along a shortest path from `source` to `target`, both included.

    Lengths are the weights, which must not be negative, or else hops. Of equally short paths it
    gives one with the fewest edges. Raises InputError if there is none.
    """
    refuse_negative_weights(engine.checked(graph), "shortest_path")
    if schedule is None and graph.directed:  # Incoming edges take longer to build than a search.
        schedule = "direction=push"
    how = {"device": device, "schedule": schedule}
    meeting, back, onward = PROGRAM(graph, source, target, graph.weighted, **how)
    if meeting == NONE:
        raise NoPathError(f"no path leads from {source} to {target}")
    path = _follow(back, meeting)[:0:-1] + _follow(onward, meeting)
    return as_ids(graph, np.array(path), device, keep_on_device)


def _follow(steps: np.ndarray, vertex: int) -> list[int]:
    path = [vertex]
    while (vertex := steps.item(vertex)) != path[-1]:
        path.append(vertex)
    return path


def verify(graph: Graph, path: np.ndarray, source: Any, target: Any) -> None:
    """Raise WrongAnswerError unless `path` is a path as short as Dijkstra's algorithm finds."""
    from scipy.sparse import csgraph

    matrix, steps, length = graph.to_scipy(), [graph.index_of(step) for step in path], 0.0
    if (steps[0], steps[-1]) != (graph.index_of(source), graph.index_of(target)):
        raise WrongAnswerError(f"expected a path from {source} to {target}")
    for tail, head in pairwise(steps):
        row = slice(*matrix.indptr[tail : tail + 2])
        length += matrix.data[row][matrix.indices[row] == head].min(initial=math.inf)
    least = csgraph.dijkstra(matrix, indices=steps[0])[steps[-1]]
    if not math.isclose(length, least, rel_tol=1e-12):
        raise WrongAnswerError(f"expected a path of length {least}, and found one of {length}")


describe(shortest_path, verify=verify, program=PROGRAM, column="step", gives="path")
