"""Communities of high modularity, by the Leiden method (Traag, Waltman and van Eck, 2019).

Vertices move to the neighbouring community that gains most. Each community is then refined into
connected parts, and the parts become the vertices of a smaller graph, where the moving goes on.
A pass ends when every community is one vertex, which is why communities are connected.

Each move depends on those before it, so this runs on the CPU and moves on one thread. Refining
and contracting use all threads, and their results do not depend on how many there are.
"""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np

from phasefit import device as devices
from phasefit import memory, progress
from phasefit.errors import InputError
from phasefit.graph import engine
from phasefit.graph.algorithms import labels
from phasefit.graph.algorithms.checks import edge_ends, expect
from phasefit.graph.algorithms.leiden import steps
from phasefit.graph.algorithms.leiden.steps import Level
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.storage import Graph
from phasefit.graph.storage.reversing import equal_shares
from phasefit.registry import describe
from phasefit.threads import in_parallel

_LEAST_GAIN = 0.005  # Passes end with one that adds less than this share to the modularity.
_RUNS = 1024  # Vertices are visited in so many shuffled runs of consecutive ones, for the cache.
_BYTES_PER_EDGE, _BYTES_PER_VERTEX = 36, 150


def communities(
    graph: Graph,
    resolution: float = 1.0,
    seed: int | None = None,
    *,
    device: str = "auto",
    schedule: engine.Schedule = None,
    keep_on_device: bool = False,
) -> np.ndarray:
    """For each of `graph.ids`, the smallest id in its community. Every community is connected.

    Modularity is NetworkX's, with the graph's weights and directions. A higher `resolution` gives
    smaller communities, and a `seed` fixes them. `device` and `schedule` do not change how it runs.
    """
    devices.resolve(device)
    with progress.if_slow("communities"):
        *_, community = passes(graph, resolution, seed)
    return labels.as_ids(graph, steps.least_members(community), device, keep_on_device)


def passes(graph: Graph, resolution: float, seed: int | None) -> Iterator[np.ndarray]:
    """Each vertex's community, as a number, after every pass."""
    if not (isinstance(resolution, Real) and 0 <= resolution < math.inf):
        raise InputError(f"resolution must be zero or more, not {resolution!r}")
    random = labels.generator(seed)
    refuse_negative_weights(engine.checked(graph), "communities")
    edges = len(graph.outgoing.neighbors) * (2 if graph.directed else 1)
    needed = _BYTES_PER_EDGE * edges + _BYTES_PER_VERTEX * graph.num_vertices
    memory.require(needed, "Finding this graph's communities")
    level = _first_level(graph)
    community = np.arange(graph.num_vertices, dtype=np.uint32)
    total = level.strengths[:, 0].sum() * (1 if graph.directed else 2)
    gain, gained = math.inf, 0.0
    while gain > _LEAST_GAIN * gained:
        community, gain = _one_pass(
            level, community.copy(), float(resolution / (total or 1)), random
        )
        gained += gain
        yield community


def verify(
    graph: Graph, found: np.ndarray, resolution: float = 1.0, seed: int | None = None
) -> None:
    """Raise WrongAnswerError unless each community is connected. No optimum is known to check."""
    from scipy import sparse
    from scipy.sparse import csgraph

    community, (tails, heads) = labels.groups(graph, found), edge_ends(graph)
    inner = community[tails] == community[heads]
    edges = sparse.csr_array((inner[inner], (tails[inner], heads[inner])), (len(found),) * 2)
    _, piece = csgraph.connected_components(edges, directed=False)
    _, least = np.unique(piece, return_index=True)
    expect(graph, found == graph.ids[least[piece]], "a community is connected")


def _first_level(graph: Graph) -> Level:
    """The graph with each edge at both ends, and weights scaled so that no product overflows."""
    own, both = graph.outgoing, graph.undirected("sum").outgoing
    unit, weights = 1.0, np.ones(1)
    if both.weights is not None:
        unit = float(both.weights.max(initial=0)) or 1.0
        weights = np.divide(both.weights, unit, dtype=np.float64)
    strengths = np.zeros((graph.num_vertices, 2))
    steps.add_strengths(own.offsets, own.neighbors, own.weights, unit, graph.directed, strengths)
    offsets, stride = both.offsets, int(both.weights is not None)
    neighbors = both.neighbors.view(np.uint32)
    return Level(offsets[:-1], offsets[1:], neighbors, weights, stride, strengths)


def _one_pass(
    level: Level, community: np.ndarray, scale: float, random: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Improve `community` level by level. Return the new one, and the gain."""
    parts, gained = [], 0.0
    while True:
        count = len(community)
        order = _shuffled(count, random)
        gained += steps.move(level, order, community, scale)
        part, members = _refined(level, order, community, scale)
        members, bounds, edges = steps.gather(level, members, part)
        if len(bounds) > count:  # Every vertex is still alone.
            break
        parts.append(part)
        level = _contracted(level, members, bounds, edges, part)
        community = community[members[bounds[:-1]]]
    community = np.arange(count, dtype=np.uint32)
    for part in reversed(parts):
        community = community.take(part)
    return community, gained


def _shuffled(count: int, random: np.random.Generator) -> np.ndarray:
    if count <= _RUNS:
        return random.permutation(count).astype(np.uint32)
    length = count // _RUNS + 1
    firsts = random.permutation(-(-count // length)).astype(np.uint32) * np.uint32(length)
    order = (firsts[:, None] + random.permutation(length).astype(np.uint32)).ravel()
    return order[order < count]


def _refined(
    level: Level, order: np.ndarray, community: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's part, and the vertices community by community."""
    members, bounds, edges = steps.gather(level, order, community)
    part = np.empty_like(community)

    def refine(first: int, last: int) -> None:
        steps.refine(level, members, bounds[first : last + 1], community, scale, part)

    in_parallel(lambda share: refine(*share), equal_shares(edges))
    return part, members


def _contracted(
    level: Level, members: np.ndarray, bounds: np.ndarray, edges: np.ndarray, part: np.ndarray
) -> Level:
    """The graph of the parts. Its arrays have room for every edge, most of it never touched."""
    count, room = len(bounds) - 1, edges[-1]
    starts, ends = np.empty((2, count), np.int64)
    rows = np.empty(room, np.uint32), np.empty(room), 1
    coarse = Level(starts, ends, *rows, np.empty((count, 2)))

    def contract(first: int, last: int) -> None:
        steps.contract(level, members, bounds, part, first, last, edges[first], coarse)

    in_parallel(lambda share: contract(*share), equal_shares(edges))
    return coarse


describe(communities, verify=verify, column="community", gives="labels", trial={"seed": 0})
