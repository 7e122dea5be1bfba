"""One shortest path, by searches that end as soon as it is known.

Where edges can be followed backwards, a search grows from each end until the two meet. That visits
about the square root of what one search would in a social graph, and half of it on a map. The
search from the source then goes on to the target, keeping to the steps that the other has found.

Every vertex on the way notes its least parent, so the path is the same whichever way it is found.
With weights the distances come first, by delta-stepping, and parents are then noted along the edges
that lie on shortest paths. Noting them earlier could lead round a cycle of weight zero.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from phasefit.errors import InputError
from phasefit.graph import engine, preparation
from phasefit.graph.algorithms.balls import ROUNDING, distances_from_both_ends, settle
from phasefit.graph.algorithms.checks import WrongAnswerError
from phasefit.graph.algorithms.labels import as_ids
from phasefit.graph.algorithms.neighbors import has_edge
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.operators import Operators, VertexArray
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

NONE = 2**31 - 1
_LONG_ROW = 6  # Edges of the mean vertex.
# A search from one end gets threads and the tuner on a graph of more edges than these.
_MOST_EDGES_UNTUNED, _MOST_WEIGHTED_EDGES_UNTUNED = 1 << 22, 1 << 18


class NoPathError(InputError):
    """No path leads from the source to the target."""


@program(name="shortest_path", checked=False)
def find_path(
    g: Operators,
    source: int,
    target: int,
    weighted: bool = False,
    from_both_ends: bool = False,
) -> Any:
    """The number of vertices on the path or 0, and an array that lists them from the target."""
    parent, path = g.vertex_array(np.int32, NONE), g.vertex_array(np.int32, None)
    parent[source] = source
    if weighted:
        _by_weights(g, source, target, parent, from_both_ends)
    elif from_both_ends:
        _by_hops_from_both_ends(g, source, target, parent)
    else:
        _by_hops(g, source, target, parent)
    count = 0
    if parent[target] != NONE:
        path[0], count = target, 1
        while path[count - 1] != source:
            path[count] = parent[path[count - 1]]
            count += 1
    return count, path


def _by_hops(g: Operators, source: int, target: int, parent: Any) -> None:
    def adopt(u: int, v: int) -> None:
        parent[v] = min(parent[v], u)

    frontier, seen = g.set_of(source), g.levels()
    while frontier and parent[target] == NONE:
        # Looking for the target in each long row saves the last level, which is the largest.
        if g.num_edges > _LONG_ROW * g.num_vertices:
            parent[target] = g.min(frontier, lambda u: u if has_edge(g, u, target) else NONE)
        if parent[target] == NONE:
            frontier = g.edge_map(frontier, adopt, visited=seen)


def _by_hops_from_both_ends(g: Operators, source: int, target: int, parent: Any) -> None:
    to_target = g.vertex_array(np.int32, NONE)
    to_target[target] = hops = 0

    def adopt(u: int, v: int) -> None:
        parent[v] = min(parent[v], u)

    def count_hops(u: int, v: int) -> None:
        if to_target[v] == NONE:
            to_target[v] = hops

    def adopt_if_closer(u: int, v: int) -> None:
        if to_target[v] == hops:
            parent[v] = min(parent[v], u)

    near, far, seen = g.set_of(source), g.set_of(target), g.levels()
    met, near_edges, far_edges = int(source == target), g.degree(source), g.in_degree(target)
    while near_edges and far_edges and not met:
        if near_edges <= far_edges:
            near = g.edge_map(near, adopt, visited=seen)
            met, near_edges = g.sum(near, lambda v: (int(to_target[v] != NONE), g.degree(v)))
        else:
            hops += 1
            far = g.edge_map(far, count_hops, reverse=True)
            met, far_edges = g.sum(far, lambda v: (int(parent[v] != NONE), g.in_degree(v)))
    near = g.filter(near, lambda v: to_target[v] == hops)
    while near and hops:
        hops -= 1
        near = g.edge_map(near, adopt_if_closer)


def _by_weights(g: Operators, source: int, target: int, parent: Any, from_both_ends: bool) -> None:
    distance = g.vertex_array(np.float64, math.inf)
    distance[source] = 0.0
    if from_both_ends:
        to_target = g.vertex_array(np.float64, math.inf)
        to_target[target] = 0.0
        radius = distances_from_both_ends(g, source, target, distance, to_target)
    else:
        settle(g, g.set_of(source), distance, math.inf, target, False)
    length = distance[target]

    def adopt(u: int, v: int, weight: float) -> None:
        matters = not from_both_ends or (distance[v] <= radius) | (
            distance[v] + to_target[v] <= length * ROUNDING
        )
        if matters & (distance[u] + weight <= distance[v]) & (distance[v] <= length):
            parent[v] = min(parent[v], u)

    frontier, seen = g.set_of(source), g.levels()
    while frontier and length < math.inf and parent[target] == NONE:
        frontier = g.edge_map(frontier, adopt, visited=seen)


PROGRAM = find_path


@program(name="shortest_path_tree", checked=False)
def find_tree(g: Operators, source: int, distance: VertexArray = None) -> Any:
    """Each vertex's parent on its path from the source, or NONE. Without `distance`, by hops."""
    parent = g.vertex_array(np.int32, NONE)
    parent[source] = source

    def adopt(u: int, v: int, weight: float) -> None:
        if distance is None or distance[u] + weight == distance[v]:
            parent[v] = min(parent[v], u)

    frontier, seen = g.set_of(source), g.levels()
    while frontier:
        frontier = g.edge_map(frontier, adopt, visited=seen)
    return parent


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
    from_both_ends = _has_way_back(graph)
    arguments = source, target, graph.weighted, from_both_ends
    most_edges = _MOST_WEIGHTED_EDGES_UNTUNED if graph.weighted else _MOST_EDGES_UNTUNED
    is_local = from_both_ends or len(graph.outgoing.neighbors) <= most_edges
    if is_local and engine.may_skip_tuning(device, schedule):
        count, path = engine.call_untuned(PROGRAM, graph, *arguments)
    else:
        count, path = PROGRAM(graph, *arguments, device=device, schedule=schedule)
    if not count:
        raise NoPathError(f"no path leads from {source} to {target}")
    return as_ids(graph, path[count - 1 :: -1], device, keep_on_device)


def _has_way_back(graph: Graph) -> bool:
    """Whether incoming edges are at hand. They take as long to build as several searches."""
    if not graph.directed or "incoming" in vars(graph):
        return True
    return preparation.has_had_runs(graph) and preparation.repays_incoming(graph, 0)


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
