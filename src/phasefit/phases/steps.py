"""Resamples step functions of time: `values[i]` holds from `edges[i]` to `edges[i + 1]`."""

import numpy as np
from numpy.typing import NDArray

# A run's outline is its use in this many equal parts of its time.
OUTLINE_STEPS = 64


def peaks_over(edges: NDArray, values: NDArray, grid: NDArray) -> NDArray[np.float64]:
    """Return the largest value that touches each interval of `grid`, which spans the same time."""
    last = len(values) - 1
    firsts = np.clip(np.searchsorted(edges, grid[:-1], side="right") - 1, 0, last)
    lasts = np.clip(np.searchsorted(edges, grid[1:], side="left") - 1, 0, last)
    return np.maximum(np.maximum.reduceat(values, firsts), values[lasts]).astype(float)


def means_over(edges: NDArray, values: NDArray, grid: NDArray) -> NDArray[np.float64]:
    """Return the mean over each interval of `grid`."""
    area = np.append(0.0, np.cumsum(values * np.diff(edges)))
    return np.diff(np.interp(grid, edges, area)) / np.diff(grid)
