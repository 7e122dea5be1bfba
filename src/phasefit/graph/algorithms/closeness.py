"""Closeness, by many breadth-first searches at once (Then and others, 2014).

A vertex holds a bit for each search of a batch, set once that search has reached it. One pass over
a vertex's edges then advances all of them. The bits that a vertex gains in a level are the sources
that are so many hops away.
"""

from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.operators import Operators
from phasefit.graph.programs import program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

WORDS = 8  # Of 64 searches each: a cache line for each vertex.
_VERIFIED = 64  # Vertices. Checking all would take far longer than the run.


@program(name="closeness", checked=False)
def search_from_all(g: Operators, scaled: bool = True) -> Any:
    hops, sources = g.vertex_array(np.int64), g.vertex_array(np.int64)
    touched = g.vertex_array(np.bool_)

    def start(v: int) -> bool:
        search = v - first
        if 0 <= search < 64 * WORDS:
            seen[v, search >> 6] = np.uint64(1) << np.uint64(search & 63)
        return 0 <= search < 64 * WORDS

    def touch(u: int, v: int) -> None:
        if not touched[v]:
            touched[v] = True

    def listen(v: int) -> bool:
        touched[v] = False
        for word in range(WORDS):
            heard[v, word] = seen[v, word]
        for u in g.in_neighbors(v):
            for word in range(WORDS):
                heard[v, word] |= seen[u, word]
        arrived = 0
        for word in range(WORDS):
            arrived += int(np.bitwise_count(heard[v, word] ^ seen[v, word]))
        hops[v] += level * arrived
        sources[v] += arrived
        return arrived > 0

    def learn(v: int) -> None:
        for word in range(WORDS):
            seen[v, word] = heard[v, word]

    heard = g.vertex_array(np.uint64, 0, width=WORDS)
    first = 0
    while first < g.num_vertices:
        seen = g.vertex_array(np.uint64, 0, width=WORDS)
        frontier, level = g.filter(g.vertices, start), 0
        while frontier:
            level += 1
            frontier = g.filter(g.edge_map(frontier, touch), listen)
            g.vertex_map(frontier, learn)
        first += 64 * WORDS

    def score(v: int) -> float:
        share = sources[v] / max(g.num_vertices - 1, 1) if scaled else 1.0
        return share * sources[v] / max(hops[v], 1)

    return g.vertex_array(np.float64, score)


PROGRAM = search_from_all


def closeness(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, 1 over the mean hops to it from the vertices that reach it.

    As in NetworkX, that is scaled by the share of the other vertices that do reach it.
    """
    return PROGRAM(graph, device=device, schedule=schedule, keep_on_device=keep_on_device)


def verify(graph: Graph, scores: np.ndarray) -> None:
    """Raise WrongAnswerError unless single searches give `scores` at a sample of the vertices."""
    from scipy.sparse import csgraph

    inward, expected = unweighted(graph).T.tocsr(), np.array(scores)
    for vertex in np.random.default_rng(0).permutation(graph.num_vertices)[:_VERIFIED]:
        hops = csgraph.dijkstra(inward, indices=vertex)
        hops = hops[np.isfinite(hops) & (hops > 0)]
        expected[vertex] = len(hops) / hops.mean() / (graph.num_vertices - 1) if len(hops) else 0
    expect(graph, np.isclose(scores, expected, rtol=1e-12, atol=0), "a score is from its hops")


describe(
    closeness,
    verify=verify,
    work=lambda graph, scores: graph.num_edges * graph.num_vertices,
    program=PROGRAM,
    column="closeness",
)
