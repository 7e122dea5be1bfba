"""Graphs and the five algorithms in array code: CuPy on a card, and NumPy in a rehearsal.

They are the graph benchmark's generator, its baseline and its oracle, and share no code with the
engine. All graphs here are undirected.
"""

from typing import Any

import numpy as np

from phasefit import device
from phasefit.graph.storage import Adjacency, Graph

if device.gpu().properties.is_card:
    import cupy as xp
    from cupy import asnumpy as to_host
    from cupyx.scipy import sparse
else:
    import numpy as xp
    from numpy import asarray as to_host
    from scipy import sparse

Array = Any

ONE_PATH = 2.0**-960  # Path counts on a large grid need the whole range of float64.


def kronecker(scale: int) -> "ArrayGraph":
    """Graph500's generator, with 16 draws for each vertex."""
    random, count = xp.random.default_rng(0), 16 << scale
    tails, heads = xp.zeros(count, xp.int32), xp.zeros(count, xp.int32)
    for _ in range(scale):
        draw = random.random(count, dtype=xp.float32)
        tails = 2 * tails + (draw >= 0.76)
        heads = 2 * heads + ((draw >= 0.57) ^ (draw >= 0.76) ^ (draw >= 0.95))
    labels = xp.argsort(random.random(1 << scale))
    return ArrayGraph(labels[tails], labels[heads], 1 << scale)


def grid(side: int) -> "ArrayGraph":
    """A square grid with 70% of its streets."""
    cells = xp.arange(side * side).reshape(side, side)
    tails = xp.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()])
    heads = xp.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()])
    kept = xp.random.default_rng(0).random(len(tails)) < 0.7
    return ArrayGraph(tails[kept], heads[kept], side * side)


class ArrayGraph:
    """Both directions of each edge, in order, without repeats or self-loops."""

    def __init__(self, tails: Array, heads: Array, vertices: int) -> None:
        tails, heads = tails[tails != heads], heads[tails != heads]
        keys = xp.unique(xp.concatenate([tails * vertices + heads, heads * vertices + tails]))
        tails, heads = keys // vertices, keys % vertices
        self.vertices = vertices
        self.tails, self.heads = tails.astype(xp.int32), heads.astype(xp.int32)
        # From 1 to 255, and the same from both ends.
        self.weights = ((tails * heads + (tails ^ heads)) % 65521 % 255 + 1).astype(xp.float32)
        self.offsets = xp.searchsorted(keys, xp.arange(vertices + 1) * vertices)
        self.degrees = xp.diff(self.offsets)
        rows = xp.ones(len(keys)), self.heads, self.offsets.astype(xp.int32)
        self.matrix = sparse.csr_matrix(rows, shape=(vertices, vertices))

    def on_host(self) -> Graph:
        rows = Adjacency(*(np.array(to_host(a)) for a in (self.offsets, self.heads, self.weights)))
        return Graph(np.arange(self.vertices), rows, directed=False)

    def bfs(self, source: int) -> Array:
        hops = xp.full(self.vertices, -1, xp.int32)
        frontier, level = xp.arange(self.vertices) == source, 0
        while frontier.any():
            hops = xp.where(frontier, level, hops)
            frontier = (self.matrix @ frontier.astype(xp.float64) > 0) & (hops < 0)
            level += 1
        return hops

    def sssp(self, source: int) -> Array:
        distances = xp.full(self.vertices, xp.inf)
        distances[source] = 0
        changed = distances == 0
        while len(edges := xp.flatnonzero(changed[self.tails])):
            before = distances.copy()
            offers = before[self.tails[edges]] + self.weights[edges]
            xp.minimum.at(distances, self.heads[edges], offers)
            changed = distances < before
        return distances

    def pagerank(self, damping: float, rounds: int) -> Array:
        ranks = xp.full(self.vertices, 1 / self.vertices)
        stranded, shares = self.degrees == 0, 1 / xp.maximum(self.degrees, 1)
        for _ in range(rounds):
            spread = self.matrix @ (ranks * shares) + (ranks * stranded).sum() / self.vertices
            ranks = (1 - damping) / self.vertices + damping * spread
        return ranks

    def connected_components(self) -> Array:
        """Hooking and pointer jumping, after Shiloach and Vishkin."""
        parents = xp.arange(self.vertices, dtype=xp.int32)
        while (parents[self.tails] != parents[self.heads]).any():
            xp.minimum.at(parents, parents[self.tails], parents[self.heads])
            while ((above := parents[parents]) != parents).any():
                parents = above
        return parents

    def betweenness(self, source: int) -> Array:
        """Each vertex's dependency on the source."""
        hops = xp.full(self.vertices, -1, xp.int32)
        paths = xp.zeros(self.vertices)
        arriving, level = xp.where(xp.arange(self.vertices) == source, ONE_PATH, 0.0), 0
        while (frontier := arriving > 0).any():
            hops, paths = xp.where(frontier, level, hops), paths + arriving
            arriving = xp.where(hops < 0, self.matrix @ arriving, 0.0)
            level += 1
        dependency, divisor = xp.zeros(self.vertices), xp.maximum(paths, ONE_PATH)
        for deeper in range(level - 1, 1, -1):
            replies = self.matrix @ xp.where(hops == deeper, (1 + dependency) / divisor, 0.0)
            dependency += paths * xp.where(hops == deeper - 1, replies, 0.0)
        return dependency
