"""Random graphs without a geometry: short paths, and degrees from even to extreme."""

import numpy as np

from phasefit.datasets.edges import Edges, require_size, with_random_weights
from phasefit.errors import InputError

_CHUNK = 1 << 16  # Edges drawn at a time, so that the passes over their bits stay in cache.


def kronecker(
    scale: int,
    edge_factor: int = 16,
    skew: float = 0.57,
    directed: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """Graph500's generator: 2^scale vertices in random order, and `edge_factor` draws for each.

    `skew` is the first quadrant's probability. The others share the rest as in Graph500.
    """
    if not 0 <= scale <= 30 or not 0 < skew < 1:
        raise InputError("kronecker needs a scale from 0 to 30 and a skew between 0 and 1")
    num_vertices, num_edges = 1 << scale, edge_factor << scale
    require_size(num_vertices, num_edges)
    random = np.random.default_rng(seed)
    side = (1 - skew) * 19 / 43
    first, second, third = (int(2**16 * (skew + sides * side)) for sides in range(3))
    labels = random.permutation(num_vertices).astype(np.int32)
    ends = np.empty((2, num_edges), np.int32)
    for start in range(0, num_edges, _CHUNK):
        chunk = ends[:, start : start + _CHUNK]
        chunk[:] = 0
        for _ in range(scale):
            draw = random.integers(0, 2**16, chunk.shape[1], np.uint16)
            lower = draw >= second
            chunk <<= 1
            chunk[0] |= lower
            chunk[1] |= (draw >= first) ^ lower ^ (draw >= third)
        chunk[:] = labels[chunk]
    return with_random_weights(ends[0], ends[1], num_vertices, directed, weighted, random)


def uniform(
    vertices: int,
    edge_factor: float = 16,
    directed: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """Erdős–Rényi: both ends of every edge are drawn evenly."""
    require_size(vertices, vertices * edge_factor)
    random = np.random.default_rng(seed)
    sources, targets = random.integers(0, vertices, (2, int(vertices * edge_factor)), np.int32)
    return with_random_weights(sources, targets, vertices, directed, weighted, random)


def power_law(
    vertices: int,
    edge_factor: float = 8,
    exponent: float = 2.2,
    directed: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """Chung–Lu: degrees follow a power law, and the hubs have the first ids."""
    if exponent <= 1:
        raise InputError("power_law needs an exponent above 1")
    require_size(vertices, vertices * edge_factor)
    random = np.random.default_rng(seed)
    shares = np.arange(1, vertices + 1) ** (-1 / (exponent - 1))
    counts = random.multinomial(2 * int(vertices * edge_factor), shares / shares.sum())
    ends = random.permutation(np.repeat(np.arange(vertices, dtype=np.int32), counts))
    return with_random_weights(ends[::2], ends[1::2], vertices, directed, weighted, random)


def small_world(
    vertices: int,
    edge_factor: int = 4,
    rewired: float = 0.05,
    directed: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """Watts–Strogatz: a ring of near neighbours, with the share `rewired` sent anywhere."""
    require_size(vertices, vertices * edge_factor)
    random = np.random.default_rng(seed)
    sources = np.repeat(np.arange(vertices), edge_factor)
    targets = (sources + np.tile(np.arange(1, edge_factor + 1), vertices)) % vertices
    far = random.random(len(sources)) < rewired
    targets[far] = random.integers(0, vertices, far.sum())
    return with_random_weights(sources, targets, vertices, directed, weighted, random)


def communities(
    vertices: int,
    edge_factor: float = 8,
    size: int = 200,
    mixing: float = 0.02,
    directed: bool = False,
    weighted: bool = True,
    seed: int = 0,
) -> Edges:
    """Like a web crawl: runs of `size` ids link mostly to their own first few.

    The share `mixing` of the edges goes to another run.
    """
    if size < 1:
        raise InputError("communities needs a size of at least 1")
    require_size(vertices, vertices * edge_factor)
    random = np.random.default_rng(seed)
    sources, anywhere = random.integers(0, vertices, (2, int(vertices * edge_factor)))
    near = np.where(random.random(len(sources)) < mixing, anywhere, sources)
    within = (size * random.random(len(sources)) ** 3).astype(np.int64)
    targets = np.minimum(near - near % size + within, vertices - 1)
    return with_random_weights(sources, targets, vertices, directed, weighted, random)


def stars(
    vertices: int, hubs: int = 1, directed: bool = False, weighted: bool = True, seed: int = 0
) -> Edges:
    """Hubs in a row, each with an equal share of the other vertices as its leaves."""
    if not 1 <= hubs <= vertices:
        raise InputError("stars needs at least one hub, and no more hubs than vertices")
    require_size(vertices, vertices)
    targets = np.arange(1, vertices)
    sources = np.where(targets < hubs, targets - 1, targets % hubs)
    random = np.random.default_rng(seed)
    return with_random_weights(sources, targets, vertices, directed, weighted, random)
