"""What every graph generator returns."""

from typing import NamedTuple

import numpy as np

from phasefit import memory
from phasefit.errors import InputError

MAX_WEIGHT = 255


class Edges(NamedTuple):
    """Edges among the vertices 0 to `num_vertices` - 1, for `Graph.from_edges(*edges)`."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    num_vertices: int
    directed: bool


def require_size(num_vertices: int, num_edges: float) -> None:
    """Refuse a graph that is empty or too large, before any of it is generated."""
    if num_vertices < 1 or num_edges < 0:
        raise InputError("a generated graph needs at least one vertex, and no negative size")
    if num_vertices >= 2**31:
        raise InputError("a generated graph must have fewer than 2^31 vertices")
    what = f"Generating {num_vertices:,} vertices and {num_edges:,.0f} edges"
    memory.require(16 * num_vertices + 24 * num_edges, what)


def with_random_weights(
    sources: np.ndarray,
    targets: np.ndarray,
    num_vertices: int,
    directed: bool,
    weighted: bool,
    random: np.random.Generator,
) -> Edges:
    """Return the edges. If `weighted`, they get whole weights from 1 to 255, as in GAP's suite."""
    weights = None
    if weighted:
        weights = random.integers(1, MAX_WEIGHT, len(sources), np.uint8, endpoint=True)
        weights = weights.astype(np.float32)
    sources, targets = (end.astype(np.int32, copy=False) for end in (sources, targets))
    return Edges(sources, targets, weights, num_vertices, directed)
