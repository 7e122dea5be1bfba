"""Graphs laid out in space: even degrees and long paths."""

from itertools import product
from math import pi, sqrt

import numpy as np

from phasefit.datasets.edges import MAX_WEIGHT, Edges, require_size, with_random_weights
from phasefit.errors import InputError

_ONE_WAY_SHARE = 0.2


def grid(
    side: int, keep: float = 0.7, directed: bool = False, weighted: bool = True, seed: int = 0
) -> Edges:
    """Like a road map: a square grid with the share `keep` of its streets.

    Where it is directed, a fifth of the streets are one-way.
    """
    if side < 1 or not 0 <= keep <= 1:
        raise InputError("grid needs a side of at least 1, and keep between 0 and 1")
    require_size(side**2, 2 * side**2)
    random = np.random.default_rng(seed)
    streets = lattice((side, side))
    streets = streets[:, random.random(streets.shape[1]) < keep]
    if directed:
        streets = random.permuted(streets, axis=0)
        two_way = random.random(streets.shape[1]) >= _ONE_WAY_SHARE
        streets = np.hstack([streets, streets[::-1, two_way]])
    return with_random_weights(streets[0], streets[1], side**2, directed, weighted, random)


def mesh(
    side: int,
    dimensions: int = 3,
    diagonals: bool = False,
    shuffled: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """A full stencil mesh. `shuffled` numbers it at random, so that neighbours lie far apart."""
    if side < 1 or not 1 <= dimensions <= 6:
        raise InputError("mesh needs a side of at least 1, and 1 to 6 dimensions")
    vertices = side**dimensions
    require_size(vertices, vertices * (3**dimensions // 2 if diagonals else dimensions))
    random = np.random.default_rng(seed)
    ends = lattice((side,) * dimensions, diagonals)
    if shuffled:
        ends = random.permutation(vertices)[ends]
    return with_random_weights(ends[0], ends[1], vertices, False, weighted, random)


def geometric(vertices: int, edge_factor: float = 5, weighted: bool = True, seed: int = 0) -> Edges:
    """Random points of a square, joined where they are close. A weight grows with the distance."""
    from scipy.spatial import KDTree

    require_size(vertices, vertices * edge_factor)
    points = np.random.default_rng(seed).random((vertices, 2))
    points = points[points[:, 0].argsort()]
    radius = sqrt(2 * edge_factor / (pi * vertices))
    sources, targets = KDTree(points).query_pairs(radius, output_type="ndarray").T
    lengths = np.linalg.norm(points[sources] - points[targets], axis=1)
    weights = np.ceil(MAX_WEIGHT * lengths / radius) if weighted else None
    return Edges(sources, targets, weights, vertices, False)


def chains(
    vertices: int, count: int = 1, directed: bool = False, weighted: bool = True, seed: int = 0
) -> Edges:
    """`count` paths of equal length, which all start at vertex 0."""
    if count < 1:
        raise InputError("chains needs a count of at least 1")
    require_size(vertices, vertices)
    targets = np.arange(1, vertices)
    length = max(1, len(targets) // count)
    sources = np.where((targets - 1) % length == 0, 0, targets - 1)
    random = np.random.default_rng(seed)
    return with_random_weights(sources, targets, vertices, directed, weighted, random)


def lattice(shape: tuple[int, ...], diagonals: bool = False) -> np.ndarray:
    """The two ends of each edge between adjacent cells of an array, as a (2, edges) array."""
    cells = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    window = {-1: slice(1, None), 0: slice(None), 1: slice(None, -1)}
    pairs = []
    for step in product((-1, 0, 1), repeat=len(shape)):
        if step > (0,) * len(shape) and (diagonals or np.count_nonzero(step) == 1):
            ends = [cells[tuple(window[sign * move] for move in step)].ravel() for sign in (1, -1)]
            pairs.append(np.stack(ends))
    return np.hstack(pairs)
