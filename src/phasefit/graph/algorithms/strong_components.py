"""Strongly connected components, by the Multistep method (Slota, Rajamanickam and Madduri, 2014).

A vertex's component is what it both reaches and is reached from. Two searches from a hub find the
giant one. The rest is coloured: each vertex takes the least key that reaches it, and a search back
from a key's owner, within its colour, finds the owner's component. No component has two colours,
so the next round keeps within each. Keys are hashed, so that a chain is cut at random, as in
quicksort, and takes few rounds.

That needs the incoming edges, which take about as long to build as one thread needs for a whole
depth-first search. So a graph of moderate size gets Tarjan's method on the CPU instead.
"""

from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.algorithms.components import connected_components
from phasefit.graph.algorithms.labels import as_ids
from phasefit.graph.operators import Operators
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

DONE = -1
VERTEX_BITS = 2**31 - 1
_MOST_EDGES_DEPTH_FIRST = 1 << 22


def key(v: int) -> Any:
    """A number that orders the vertices at random, and whose low bits are the vertex."""
    mixed = np.int64(v) * 2654435761 & 0xFFFFFFFF
    return ((mixed ^ mixed >> 15) * 1540483477 & VERTEX_BITS) << 31 | v


@program(name="strong_components", checked=False)
def find_components(g: Operators) -> Any:
    colour = g.vertex_array(np.int64, lambda v: key(v))
    # Vertices of one component are in one part. One that lacks edges in or out is alone.
    part = g.vertex_array(np.int64, lambda v: 0 if g.degree(v) * g.in_degree(v) else DONE)
    reached, returns = g.vertex_array(np.bool_), g.vertex_array(np.bool_)

    def reach(u: int, v: int) -> None:
        if not reached[v]:
            reached[v] = True

    def reach_back(u: int, v: int) -> None:
        if reached[v] and not returns[v]:
            returns[v] = True

    def leave_giant(v: int) -> bool:
        if returns[v]:
            colour[v] = key(hub)
        part[v] = DONE if returns[v] else int(reached[v])
        return not returns[v]

    def tint(u: int, v: int) -> None:
        if part[v] == part[u]:
            colour[v] = min(colour[v], colour[u])

    def owns_colour(v: int) -> bool:
        returns[v] = colour[v] == key(v)
        return returns[v]

    def return_within_colour(u: int, v: int) -> None:
        if not returns[v] and colour[v] == colour[u]:
            returns[v] = True

    def stays(v: int) -> bool:
        part[v] = DONE if returns[v] else colour[v]
        if not returns[v]:
            colour[v] = key(v)
        return not returns[v]

    left = g.filter(g.vertices, lambda v: part[v] != DONE)
    if left:
        busiest = g.max(left, lambda v: min(g.degree(v), g.in_degree(v)) << 31 | v)
        hub = busiest & VERTEX_BITS
        reached[hub] = True
        returns[hub] = True
        frontier = g.set_of(hub)
        while frontier:
            frontier = g.edge_map(frontier, reach)
        frontier = g.set_of(hub)
        while frontier:
            frontier = g.edge_map(frontier, reach_back, reverse=True)
        left = g.filter(left, leave_giant)
    while left:
        frontier = left
        while frontier:
            frontier = g.edge_map(frontier, tint)
        frontier = g.filter(left, owns_colour)
        while frontier:
            frontier = g.edge_map(frontier, return_within_colour, reverse=True)
        left = g.filter(left, stays)

    least = g.vertex_array(np.int32, VERTEX_BITS)

    def offer(v: int) -> None:
        least[colour[v] & VERTEX_BITS] = min(least[colour[v] & VERTEX_BITS], v)

    g.vertex_map(g.vertices, offer)
    return g.vertex_array(np.int32, lambda v: least[colour[v] & VERTEX_BITS])


PROGRAM = find_components


@program(name="strong_components_depth_first", checked=False)
def search_depth_first(g: Operators) -> Any:
    """Tarjan's method (1972), without recursion. Visited vertices wait on `stack` for a component.

    `low[v]` is the lowest height on that stack that v is known to reach, or 0 before its visit.
    """
    low, label = g.vertex_array(np.int32, 0), g.vertex_array(np.int32, None)
    stack, path = g.vertex_array(np.int32, None), g.vertex_array(np.int32, None)
    next_edge = g.vertex_array(np.int32, None)
    for root in range(g.num_vertices):
        v, edge, depth, height = root, 0, -int(low[root] != 0), 0
        while depth >= 0:
            if not low[v]:
                stack[height], low[v] = v, height + 1
                height += 1
            neighbors, lowest = g.neighbors(v), low[v]
            while edge < len(neighbors) and low[neighbors[edge]]:
                lowest = min(lowest, low[neighbors[edge]])
                edge += 1
            low[v] = lowest
            if edge < len(neighbors):  # Descend, and look at this edge again on the way back.
                path[depth], next_edge[depth] = v, edge
                v, edge, depth = int(neighbors[edge]), 0, depth + 1
                continue
            if stack[lowest - 1] == v:  # It and all above it are a component.
                least = v
                for place in range(lowest, height):
                    least = min(least, int(stack[place]))
                for place in range(lowest - 1, height):
                    low[stack[place]], label[stack[place]] = VERTEX_BITS, least
                height = int(lowest) - 1
            depth -= 1
            if depth >= 0:
                v, edge = int(path[depth]), int(next_edge[depth])
    return label


def strong_components(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the smallest id among those that it reaches and is reached from."""
    how: dict[str, Any] = {"device": device, "schedule": schedule, "keep_on_device": keep_on_device}
    if not engine.checked(graph).directed and schedule is None:
        return connected_components(graph, **how)
    if graph.num_edges <= _MOST_EDGES_DEPTH_FIRST and engine.may_skip_tuning(device, schedule):
        labels = engine.call_untuned(search_depth_first, graph)
    else:
        labels = PROGRAM(graph, **how)
    return as_ids(graph, labels, device, keep_on_device)


def verify(graph: Graph, labels: np.ndarray) -> None:
    """Raise WrongAnswerError unless `labels` names the components that a serial search finds."""
    from scipy.sparse import csgraph

    _, component = csgraph.connected_components(unweighted(graph), connection="strong")
    _, least = np.unique(component, return_index=True)
    expect(graph, labels == graph.ids[least[component]], "a label is its component's smallest id")


describe(strong_components, verify=verify, program=PROGRAM, column="component", gives="labels")
