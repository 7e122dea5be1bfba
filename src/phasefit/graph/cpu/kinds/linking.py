"""Labels by union-find. A vertex's parent is never larger than it, so a root is its tree's least.

`link` is one iteration over every edge. `sample` first links two edges of each vertex, which
usually forms most of the largest component, and then only the edges of vertices outside it.
"""

from numba import int32, int64

from phasefit.graph.cpu.compiling import Compiled, inline, routine
from phasefit.graph.cpu.machine import compare_and_swap, frozen, load_acquire, prefetch, typed
from phasefit.graph.cpu.records import Lane, Pointer, Rows, State
from phasefit.graph.cpu.rows import span
from phasefit.graph.cpu.sweeps import over_range, sweep_edges, sweep_vertices
from phasefit.graph.programs import Relaxation

_SAMPLED_EDGES = 2
_SAMPLED_VERTICES = 256
_LOOK_AHEAD = 16


@routine
def begin(state: State) -> None:
    sweep_vertices(state, state.start)
    state.active_vertices, state.active_edges = state.vertices, state.edges
    state.source = -1


@routine
def step(state: State) -> None:
    over_range(state, state.vertices)
    sweep_edges(state, state.link, False)
    if state.sampling and state.source < 0:
        sweep_vertices(state, state.compress)
        state.source = _commonest_root(state)
    else:
        state.finished = True


@inline
def _commonest_root(state: State) -> int:
    """Of the trees that have an edge, since a graph may be mostly isolated vertices."""
    parents, leader, lead = typed(state.values, int32), 0, 0
    for sample in range(_SAMPLED_VERTICES):  # Boyer and Moore's majority vote.
        vertex = state.vertices * sample // _SAMPLED_VERTICES
        if parents[vertex] != vertex:
            leader = leader if lead else parents[vertex]
            lead += 1 if parents[vertex] == leader else -1
    return leader


@inline
def _root(parents: Pointer, vertex: int) -> int:
    """Halves the path on the way. Only roots are ever linked, so these stores race with none."""
    parent = load_acquire(parents, vertex)
    while True:
        grandparent = load_acquire(parents, parent)
        if grandparent == parent:
            return int64(parent)
        parents[vertex] = grandparent
        vertex, parent = grandparent, load_acquire(parents, grandparent)


@inline
def _unite(parents: Pointer, root: int, rows: Rows, first: int, last: int, below: int) -> int:
    """Link a tree to the ends of these edges, as far as they lie `below`. Returns its new root."""
    for edge in range(first, last):
        if rows.neighbors[edge] >= below:
            break
        other = _root(parents, int64(rows.neighbors[edge]))
        while other != root:
            low, high = min(root, other), max(root, other)
            if compare_and_swap(parents, high, high, low):
                root = low
                break
            root, other = _root(parents, root), _root(parents, other)
    return root


@routine
def _link(state: State, lane: Lane, begin: int, end: int) -> None:
    fixed = frozen(state)
    parents, rows, largest = typed(fixed.values, int32), fixed.outgoing, fixed.source
    for vertex in range(begin, end):
        if parents[vertex] == largest:
            continue
        first, last = span(rows, vertex)
        below = fixed.vertices
        if not fixed.sampling:
            below = below if fixed.directed else vertex  # Each edge once.
        elif largest < 0:
            last = min(last, first + _SAMPLED_EDGES)
            prefetch(rows.neighbors, span(rows, min(vertex + _LOOK_AHEAD, end - 1))[0])
        else:
            first += _SAMPLED_EDGES
        root = _unite(parents, _root(parents, vertex), rows, first, last, below)
        if largest >= 0 and fixed.directed:  # A skipped vertex may have an edge to this one.
            first, last = span(fixed.incoming, vertex)
            _unite(parents, root, fixed.incoming, first, last, below)


@routine
def _start(state: State, lane: Lane, begin: int, end: int) -> None:
    parents = typed(state.values, int32)
    for vertex in range(begin, end):
        parents[vertex] = vertex


@inline
def _flatten(parents: Pointer, vertex: int) -> int:
    root = parents[parents[vertex]]
    while parents[root] != root:
        root = parents[root]
    parents[vertex] = root
    return root


@routine
def _compress(state: State, lane: Lane, begin: int, end: int) -> None:
    parents = typed(state.values, int32)
    for vertex in range(begin, end):
        _flatten(parents, vertex)


@routine
def _collect(state: State, lane: Lane, begin: int, end: int) -> None:
    parents, result, ids = typed(state.values, int32), typed(state.result, int64), state.ids
    for vertex in range(begin, end):
        result[vertex] = ids[_flatten(parents, vertex)]


def kernels(program: Relaxation) -> dict[str, Compiled]:
    return {"start": _start, "link": _link, "compress": _compress, "collect": _collect}
