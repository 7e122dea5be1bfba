"""Weighted distances from both ends of a path, for `shortest_path`.

A ball grows around each end by delta-stepping, and the one with fewer edges takes the next turn.
Where they touch they show a path. Once the two radii add up to more than the shortest path seen,
no shorter one can have been missed (Pohl, 1971). A turn ends with a pass over all vertices, so its
step adapts until each turn about doubles its ball.
"""

import math
from typing import Any

from phasefit.graph.operators import Operators

ROUNDING = 1 + 1e-9  # Summed from its other end, a path may seem longer by less than this factor.
_SAMPLE, _NEIGHBORS_IN_A_STEP, _SKEW_OF_HUBS = 16, 3, 2
_FEW_EDGES = 32  # The growth of a smaller ball says little about the graph.


def distances_from_both_ends(
    g: Operators, source: int, target: int, distance: Any, to_target: Any
) -> float:
    """Make `distance` final along every shortest path, and within the radius that is returned.

    `distance` starts as 0 at the source and `to_target` at the target. Both are infinite elsewhere.
    """
    step, growth = _first_step(g)
    # For each ball: the vertices that it last touched, and the least distance outside it.
    near, near_next, near_step, near_edges = g.set_of(source), 0.0, step, 0
    far, far_next, far_step, far_edges = g.set_of(target), 0.0, step, 0
    near_radius, bound = -1.0, math.inf
    while near_next + far_next <= bound and max(near_next, far_next) < math.inf:
        if near_edges <= far_edges:
            near_radius = near_next + max(min(near_step, bound - near_next - far_next), 0.0)
            near = _grow(g, near, distance, near_next, near_radius, target, False)
            near_next, shortest, edges = _measure(g, near, distance, to_target, near_radius)
            near_step, near_edges = (
                near_step * _adapt(edges, near_edges, growth),
                near_edges + edges,
            )
        else:
            far_radius = far_next + max(min(far_step, bound - near_next - far_next), 0.0)
            far = _grow(g, far, to_target, far_next, far_radius, source, True)
            far_next, shortest, edges = _measure(g, far, to_target, distance, far_radius)
            far_step, far_edges = far_step * _adapt(edges, far_edges, growth), far_edges + edges
        bound = min(bound, shortest * ROUNDING)

    def follow(u: int, v: int, weight: float) -> None:
        if distance[u] + weight + to_target[v] <= bound:
            distance[v] = min(distance[v], distance[u] + weight)

    frontier = g.filter(near, lambda v: distance[v] + to_target[v] <= bound < math.inf)
    while frontier:
        frontier = g.edge_map(frontier, follow)
    return near_radius


def settle(
    g: Operators, frontier: Any, distance: Any, radius: float, goal: int, reverse: bool
) -> None:
    """Make the distances final up to `radius`, or up to the goal's if that is less."""

    def relax(u: int, v: int, weight: float) -> None:
        distance[v] = min(distance[v], distance[u] + weight)

    def priority(v: int) -> float:
        return min(distance[v], radius if v == goal else math.inf)

    while frontier:
        frontier = g.edge_map(frontier, relax, reverse=reverse, priority=priority, goal=goal)


def _grow(
    g: Operators, touched: Any, distance: Any, least: float, radius: float, goal: int, reverse: bool
) -> Any:
    """Settle the distances from `least` to `radius`. Returns those vertices, and all that wait."""
    frontier = g.filter(touched, lambda v: (distance[v] >= least) & (distance[v] <= radius))
    settle(g, frontier, distance, radius, goal, reverse)
    return g.filter(g.vertices, lambda v: (distance[v] >= least) & (distance[v] < math.inf))


def _measure(
    g: Operators, touched: Any, own: Any, other: Any, radius: float
) -> tuple[float, float, int]:
    """The least distance outside a ball, the shortest path seen, and the edges that it gained."""
    outside, shortest = g.min(
        touched, lambda v: (own[v] if own[v] > radius else math.inf, own[v] + other[v])
    )
    return outside, shortest, g.sum(touched, lambda v: (g.degree(v) + 1) * int(own[v] <= radius))


def _first_step(g: Operators) -> tuple[float, float]:
    """A step that reaches a few neighbours of a sampled edge's head, and how fast steps may grow.

    Among hubs they grow slowly, since a ball that reaches one can fill the graph in one long step.
    """
    weights, degrees = 0.0, 1
    for number in range(min(_SAMPLE, g.num_vertices)):
        vertex = g.num_vertices * number // _SAMPLE
        if g.degree(vertex):
            edge = number % g.degree(vertex)
            weights += g.weights(vertex)[edge]
            degrees += g.degree(g.neighbors(vertex)[edge])
    has_hubs = degrees * g.num_vertices > _SKEW_OF_HUBS * _SAMPLE * g.num_edges
    return _NEIGHBORS_IN_A_STEP * weights / degrees if weights else 1.0, 1.3 if has_hubs else 2.0


def _adapt(gained: int, earlier: int, growth: float) -> float:
    """The factor for a ball's next step, from the edges that it has just gained and had earlier."""
    if earlier < _FEW_EDGES:
        return 1.0
    return growth if 3 * gained < 2 * earlier else 0.5 if gained > 3 * earlier else 1.0
