"""Betweenness by Brandes's method: count the shortest paths from a source, and then go back.

A vertex's dependency on the source is its count times the sum, over its successors, of
(1 + dependency) / count. That quotient is the successor's reply, and equals 1 / count plus the
total of the replies that it got.

Counts grow exponentially on meshes. They are scaled to start near the least float64, which leaves
room for 1e596 paths. A run that outgrows even that is repeated on their logarithms.

With weights, delta-stepping first finds the distances. The edges that lie on shortest paths have no
cycle, and their levels are found by counting down each vertex's predecessors (Kahn, 1962).
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit.errors import InputError
from phasefit.graph import engine
from phasefit.graph.algorithms.checks import edge_ends, expect, unweighted
from phasefit.graph.algorithms.sources import is_worth_sharing, sum_over
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.operators import Operators, Vertices
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

ONE_PATH = 2.0**-960
_SOURCES_FOR_A_LAYOUT = 200


def add(a: float, b: float, logarithms: bool) -> float:
    if not logarithms:
        return a + b
    low, high = min(a, b), max(a, b)
    return high + math.log1p(math.exp(low - high)) if low > -math.inf else high


@program(name="betweenness")
def brandes(g: Operators, sources: Vertices, logarithms: bool = False) -> Any:
    nothing = -math.inf if logarithms else 0.0
    portion = 1.0 if g.directed else 0.5
    scores, replies = g.vertex_array(np.float64, 0.0), g.vertex_array(np.float64, nothing)

    def plus(a: float, b: float) -> float:
        return add(a, b, logarithms)

    def count(u: int, v: int) -> None:
        g.combine(paths, v, paths[u], plus)

    def send_back(u: int, v: int) -> None:
        g.combine(replies, v, paths[u], plus)

    def settle(v: int) -> float:
        """From here on, `paths[v]` holds the vertex's own reply."""
        own, total = paths[v], replies[v]
        scores[v] += portion * (math.exp(own + total) if logarithms else own * total)
        paths[v] = plus(-own if logarithms else 1.0 / own, total)
        replies[v] = nothing
        return own

    most = 0.0
    for source in sources:
        paths = g.vertex_array(np.float64, nothing)
        paths[source] = 0.0 if logarithms else ONE_PATH
        levels, level = g.levels(), g.set_of(source)
        while level:
            level = g.edge_map(level, count, visited=levels)
        level = levels.pop()
        if levels:  # The source itself gets no score.
            most = max(most, g.max(level, settle))
        while len(levels) > 1:
            deeper = level
            level = levels.pop()
            g.edge_map(deeper, send_back, reverse=True, to=level)
            most = max(most, g.max(level, settle))
    return scores, most < math.inf


PROGRAM = brandes


@program(name="weighted_betweenness", checked=False)
def weighted_brandes(g: Operators, sources: Vertices, logarithms: bool = False) -> Any:
    nothing = -math.inf if logarithms else 0.0
    portion = 1.0 if g.directed else 0.5
    scores, replies = g.vertex_array(np.float64, 0.0), g.vertex_array(np.float64, None)
    waiting = g.vertex_array(np.int32, 0)

    def plus(a: float, b: float) -> float:
        return add(a, b, logarithms)

    def distance_of(v: int) -> float:
        return distance[v]

    def relax(u: int, v: int, weight: float) -> None:
        distance[v] = min(distance[v], distance[u] + weight)

    def announce(u: int, v: int, weight: float) -> None:
        if distance[u] + weight == distance[v]:
            waiting[v] += 1

    def count(u: int, v: int, weight: float) -> None:
        if distance[u] + weight == distance[v]:
            g.combine(paths, v, paths[u], plus)
            waiting[v] -= 1

    def settle(u: int) -> float:
        """Leaves the vertex's reply in `paths[u]`."""
        own, total = paths[u], nothing
        for index in range(g.degree(u)):
            v = g.neighbors(u)[index]
            if distance[u] + g.weights(u)[index] == distance[v]:
                total = plus(total, replies[v])
        scores[u] += portion * (math.exp(own + total) if logarithms else own * total)
        paths[u] = plus(-own if logarithms else 1.0 / own, total)
        return own

    def reply(u: int) -> None:
        replies[u] = paths[u]

    most = 0.0
    for source in sources:
        distance, paths = g.vertex_array(np.float64, math.inf), g.vertex_array(np.float64, nothing)
        distance[source], paths[source] = 0.0, 0.0 if logarithms else ONE_PATH
        frontier = g.set_of(source)
        while frontier:
            frontier = g.edge_map(frontier, relax, priority=distance_of)
        reached = g.filter(g.vertices, lambda v: distance_of(v) < math.inf)
        g.edge_map(reached, announce)
        levels, level, left = g.levels(), g.set_of(source), len(reached)
        while level:
            levels.push(level)
            left -= len(level)
            level = g.filter(g.edge_map(level, count), lambda v: waiting[v] == 0)
        if left:
            raise InputError("a weight is too small beside the others to make a path any longer")
        while len(levels) > 1:
            level = levels.pop()
            most = max(most, g.max(level, settle))
            g.vertex_map(level, reply)
    return scores, most < math.inf


def betweenness(
    graph: Graph,
    sources: Any = None,
    *,
    weighted: bool = False,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, its share of the shortest paths from `sources` (default: all).

    Paths are measured in hops or, if `weighted`, by weights, which must be above zero. Nothing is
    normalised. As in NetworkX, an undirected path counts half from each end.
    """
    method = brandes
    if engine.checked(graph).weighted and weighted:
        refuse_negative_weights(graph, "weighted betweenness", zero_too=True)
        method = weighted_brandes
    if sources is None:
        sources = graph.ids
    elif isinstance(sources, Iterable) and not isinstance(sources, str):
        sources = list(sources)  # They may be needed twice.

    def search(some: Any, schedule: engine.Schedule = schedule) -> np.ndarray:
        options = {"device": device, "schedule": schedule, "keep_on_device": keep_on_device}
        scores, counts_fit = method(graph, some, **options)
        return scores if counts_fit else method(graph, some, logarithms=True, **options)[0]

    on_cpu = devices.resolve(device) == "cpu"
    if not (on_cpu and schedule is None and is_worth_sharing(graph, sources)):
        return search(sources)
    plain = method is brandes and len(sources) < _SOURCES_FOR_A_LAYOUT
    return sum_over(
        graph, sources, partial(search, schedule="fusion=serial" + ",layout=plain" * plain)
    )


def verify(
    graph: Graph,
    scores: np.ndarray,
    sources: Iterable[int | str] | None = None,
    *,
    weighted: bool = False,
) -> None:
    """Raise WrongAnswerError unless `scores` is what NumPy finds, level by level."""
    from scipy.sparse import csgraph

    matrix, (tails, heads) = graph.to_scipy() if weighted else unweighted(graph), edge_ends(graph)
    expected = np.zeros(graph.num_vertices)
    for source in map(graph.index_of, graph.ids if sources is None else sources):
        far = csgraph.dijkstra(matrix, indices=source)
        onward = np.flatnonzero(np.isfinite(far[tails]) & (far[heads] == far[tails] + matrix.data))
        depth = _depths(tails[onward], heads[onward], len(far)) if weighted else far
        onward = onward[np.argsort(depth[tails[onward]], kind="stable")]
        levels = np.split(onward, np.flatnonzero(np.diff(depth[tails[onward]])) + 1)
        log_paths = np.where(far == 0, 0.0, -np.inf)
        for level in levels:
            np.logaddexp.at(log_paths, heads[level], log_paths[tails[level]])
        dependency = np.zeros(graph.num_vertices)
        for level in reversed(levels[1:]):
            share = np.exp(log_paths[tails[level]] - log_paths[heads[level]])
            np.add.at(dependency, tails[level], share * (1 + dependency[heads[level]]))
        expected += dependency if graph.directed else dependency / 2
    expect(graph, np.isclose(scores, expected, rtol=1e-8, atol=0), "a score sums its dependencies")


def _depths(tails: np.ndarray, heads: np.ndarray, vertices: int) -> np.ndarray:
    """The most edges on a path to each vertex of a graph without cycles. `tails` ascend."""
    from scipy import sparse

    starts = np.searchsorted(tails, np.arange(vertices + 1))
    edges = sparse.csr_array((np.ones(len(heads), bool), heads, starts), (vertices, vertices))
    waiting, depth = np.bincount(heads, minlength=vertices), np.zeros(vertices, int)
    level = np.flatnonzero(waiting == 0)
    while len(level):
        reached, counts = np.unique(edges[level].indices, return_counts=True)
        waiting[reached] -= counts
        depth[reached], level = depth[level[0]] + 1, reached[waiting[reached] == 0]
    return depth


describe(betweenness, verify=verify, program=PROGRAM, column="betweenness", tuned=True)
