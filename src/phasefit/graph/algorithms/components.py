"""Weakly connected components. Each vertex learns the least vertex that is connected to it.

A schedule chooses among three methods. `propagate` sends labels until none shrinks. `link` unites
the ends of every edge. `sample` (Afforest: Sutton, Ben-Nun and Barak, 2018) unites two edges of
each vertex, which usually forms most of the largest component, and then skips that component.

A vertex's label is `ids[vertex]`, or `first + vertex` where the ids have no gaps.
"""

from typing import Any

import numpy as np

from phasefit.graph import engine
from phasefit.graph.algorithms.checks import expect, unweighted
from phasefit.graph.algorithms.labels import as_ids
from phasefit.graph.operators import Operators, VertexArray
from phasefit.graph.operators.interface import Forest
from phasefit.graph.operators.translation import Options
from phasefit.graph.programs import Methods, Program
from phasefit.graph.storage import Graph
from phasefit.registry import describe

SAMPLED_EDGES, SAMPLED_VERTICES = 2, 32


def propagate(g: Operators, first: int = 0, ids: VertexArray = None) -> Any:
    least = g.vertex_array(np.int32, lambda v: v)

    def spread(u: int, v: int) -> None:
        least[v] = min(least[v], least[u])

    frontier = g.vertices
    while frontier:
        frontier = g.edge_map(frontier, spread)
    return g.vertex_array(np.int64, lambda v: _label(int(least[v]), first, ids))


def link(g: Operators, first: int = 0, ids: VertexArray = None) -> Any:
    forest = g.forest()

    def unite(u: int, v: int) -> None:
        if g.directed or v < u:  # An undirected edge is stored at both ends.
            forest.unite(u, v)

    g.edge_map(g.vertices, unite)
    return g.vertex_array(np.int64, lambda v: _label(forest.root(v), first, ids))


def sample(g: Operators, first: int = 0, ids: VertexArray = None) -> Any:
    forest = g.forest()

    def unite_first_few(v: int) -> None:
        for position in range(min(g.degree(v), SAMPLED_EDGES)):
            forest.unite(v, g.neighbors(v)[position])

    g.vertex_map(g.vertices, unite_first_few)
    largest = _commonest_root(g, forest)
    rest = g.filter(g.vertices, lambda v: _has_edges(g, v) and forest.root(v) != largest)
    g.edge_map(rest, lambda u, v: forest.unite(u, v))
    if g.directed:  # An edge out of the skipped component is seen only from its other end.
        g.edge_map(rest, lambda u, v: forest.unite(u, v), reverse=True)
    return g.vertex_array(np.int64, lambda v: _label(forest.root(v), first, ids))


def _has_edges(g: Operators, vertex: int) -> bool:
    return g.directed or g.degree(vertex) > 0


def _commonest_root(g: Operators, forest: Forest) -> int:
    """Boyer and Moore's majority vote, without roots, as most vertices may be isolated."""
    leader = lead = 0
    for number in range(min(SAMPLED_VERTICES, g.num_vertices)):
        vertex = g.num_vertices * number // SAMPLED_VERTICES
        root = forest.root(vertex)
        if root != vertex:
            leader = leader if lead else root
            lead += 1 if root == leader else -1
    return leader


def _label(vertex: int, first: int, ids: Any) -> int:
    return first + vertex if ids is None else ids[vertex]


METHODS: Methods = {
    "propagate": (propagate, Options(checked=False, undirected=True)),
    "link": (link, Options(checked=False)),
    "sample": (sample, Options(checked=False)),
}
PROGRAM = Program("connected_components", METHODS)


def connected_components(
    graph: Graph,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the smallest id in its component, whichever way edges point."""
    return labelled(PROGRAM, graph, device=device, schedule=schedule, keep_on_device=keep_on_device)


def labelled(program: Program, graph: Graph, **options: Any) -> np.ndarray:
    """Run a program of these methods, and return its labels as ids."""
    ids = engine.checked(graph).ids
    if graph.named:
        where = options.get("device", "auto"), options.get("keep_on_device", False)
        return as_ids(graph, program(graph, **options), *where)
    if len(ids) and int(ids[-1]) - int(ids[0]) == len(ids) - 1:
        return program(graph, int(ids[0]), **options)
    return program(graph, 0, ids, **options)


def verify(graph: Graph, labels: np.ndarray) -> None:
    """Raise WrongAnswerError unless `labels` names the components that a serial search finds."""
    from scipy.sparse import csgraph

    _, component = csgraph.connected_components(unweighted(graph), connection="weak")
    _, least = np.unique(component, return_index=True)
    expect(graph, labels == graph.ids[least[component]], "a label is its component's smallest id")


describe(
    connected_components,
    verify=verify,
    program=PROGRAM,
    column="component",
    gives="labels",
    tuned=True,
)
