"""The principal axes of the rows: from their covariance where that is accurate, else from QR."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phasefit.mining.loops.pca import sum_products
from phasefit.mining.points import Points

_EPS = np.finfo(np.float64).eps
# The relative error allowed in a variance, by the size of the data's type.
_TOLERANCE = {4: 1e-4, 8: 1e-9}


@dataclass(frozen=True)
class Spectrum:
    mean: NDArray
    variances: NDArray
    """Descending."""
    axes: NDArray
    """One unit row for each variance."""
    doubtful: NDArray
    """Whether rounding may have spoilt each variance."""


def from_covariance(points: Points) -> Spectrum:
    """One pass. Forming products squares the condition number, so small variances may suffer."""
    anchor, count = points.anchor(), points.total
    sums, products = np.zeros(points.width), np.zeros((points.width, points.width))
    points.run(sum_products, anchor, sums, products)
    scatter = points.finite(products) - np.outer(sums, sums / count)
    variances, vectors = np.linalg.eigh(scatter / (count - 1), "L")
    variances, axes = np.maximum(variances[::-1], 0), vectors.T[::-1]
    spreads = np.diag(products) / count
    errors = np.finfo(points.dtype).eps * (axes**2 @ spreads) + _EPS * variances[0]
    doubtful = errors > _TOLERANCE[points.dtype.itemsize] * variances
    # Constant columns have exactly no variance.
    rank = np.count_nonzero(spreads)
    variances[rank:], doubtful[rank:] = 0, False
    return Spectrum(anchor + sums / count, variances, axes, doubtful)


def from_qr(points: Points) -> Spectrum:
    """As accurate as an SVD of the centred data, in one pass on the host and with no copy of it."""
    anchor, width = points.anchor().astype(np.float64), points.width
    # A leading column of ones takes up the mean, and leaves the centred data's triangle below it.
    triangle = np.zeros((width + 1, width + 1))
    sums = np.zeros(width)
    for _, chunk in points.chunks(min_rows=4 * width):
        deviations = points.finite(chunk - anchor)
        sums += deviations.sum(axis=0)
        block = np.column_stack([np.ones(len(chunk)), deviations])
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    triangle = np.asarray(np.linalg.qr(np.vstack(points.group.gather(triangle)), mode="r"))
    points.group.combine(sums)
    _, singular_values, axes = np.linalg.svd(triangle[1:, 1:])
    variances = points.finite(singular_values**2 / (points.total - 1))
    return Spectrum(anchor + sums / points.total, variances, axes, np.zeros(width, bool))
