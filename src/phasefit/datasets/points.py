"""Generated tables, for clustering."""

import numpy as np

from phasefit import memory
from phasefit.errors import InputError


def blobs(
    rows: int, columns: int = 3, clusters: int = 10, spread: float = 1.0, seed: int = 0
) -> np.ndarray:
    """Gaussian clusters of deviation `spread`, around centres drawn between -10 and 10."""
    if min(rows, columns, clusters) < 1:
        raise InputError("blobs needs at least one row, column and cluster")
    memory.require(8 * (2 * rows + clusters) * columns + 8 * rows, f"Generating {rows:,} rows")
    random = np.random.default_rng(seed)
    centres = random.uniform(-10, 10, (clusters, columns))
    points = random.normal(0, spread, (rows, columns))
    points += centres[random.integers(0, clusters, rows)]
    return points
