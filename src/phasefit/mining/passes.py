"""Each pass over the rows, run as a translated loop or as matrix products, whichever suits.

Parameters and sums are arrays of `points.xp`. On a GPU a pass is only queued, so a number that it
returns may still be on the card.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasefit import device
from phasefit.mining import products
from phasefit.mining.loops import mixture, pca
from phasefit.mining.points import Array, Points

# Up to these widths a block of rows stays in a GPU's shared memory or the CPU's nearest cache,
# and a loop beats a product.
_WIDEST_LOOP = {"cuda": 64, "cpu": 96}
_WIDEST_FULL_MIXTURE = 32
_FEWEST_VECTORS = {"cuda": 8, "cpu": 1}  # A product with fewer is no quicker than a loop.


def suits_products(points: Points, vectors: int = 8) -> bool:
    """Whether to multiply the rows with so many vectors by BLAS."""
    is_wide = points.width > _WIDEST_LOOP[points.device]
    return (
        points.is_small
        or points.is_sparse
        or (is_wide and vectors >= _FEWEST_VECTORS[points.device])
    )


def sum_components(points: Points, *arguments: Array) -> Any:
    """As the loop of this name: the means, factors, offsets and anchors, then the three sums."""
    if not _mixture_suits_products(points, arguments[1]):
        return points.run(mixture.sum_components, *arguments)
    likelihood = points.xp.zeros(1) + products.sum_components(points, *arguments)
    points.combine(likelihood, *arguments[-3:])
    return likelihood[0]


def sum_labelled(points: Points, labels: Array, anchors: Array, *moments: Array) -> None:
    # On a GPU, a loop adds each row to its own diagonal for less than a product with all would.
    is_diagonal_on_gpu = moments[-1].ndim == 2 and points.device == "cuda"
    if _mixture_suits_products(points, moments[-1]) and not is_diagonal_on_gpu:
        products.sum_labelled(points, labels, anchors, *moments)
        points.combine(*moments)
    else:
        points.run(mixture.sum_labelled, labels, anchors, *moments)


def judge_rows(points: Points, *arguments: Array | None) -> Any:
    """As the loop of this name: the means, factors and offsets, then the three outputs."""
    if _mixture_suits_products(points, arguments[1]):
        return products.judge_rows(points, *arguments)
    return points.run(mixture.judge_rows, *arguments)


def sum_products(points: Points, anchor: Array) -> tuple[Array, Array]:
    """The sums of the deviations from `anchor`, and of their products in the lower triangle."""
    sums, scatter = points.xp.zeros(points.width), points.xp.zeros((points.width, points.width))
    if suits_products(points):
        products.sum_products(points, anchor, sums, scatter)
        points.combine(sums, scatter)
    else:
        points.run(pca.sum_products, anchor, sums, scatter)
    return sums, scatter


def column_moments(points: Points) -> tuple[NDArray, NDArray]:
    """Each column's mean and variance, on the host."""
    anchor, (sums, squares) = points.anchor(), np.zeros((2, points.width))
    if points.device == "cpu" and suits_products(points):
        products.sum_squares(points, anchor, sums, squares)
        points.combine(sums, squares)
    else:
        points.run(pca.sum_squares, anchor, sums, squares)
    shift = sums / points.total
    return anchor + shift, points.finite(squares) / points.total - shift**2


def project(points: Points, anchor: Array, axes: Array, origin: Array, scores: Array) -> Any:
    if suits_products(points, len(axes)):
        return products.project(points, anchor, axes, origin, scores)
    return points.run(pca.project, anchor, axes, origin, scores)


def _mixture_suits_products(points: Points, factors: Array) -> bool:
    if factors.ndim == 3:
        return points.is_small or points.width > _WIDEST_FULL_MIXTURE
    if points.device == "cpu":
        return suits_products(points)
    in_float64 = points.dtype == np.float64 or device.gpu().properties.has_fast_float64
    return in_float64 and suits_products(points, len(factors))
