"""The principal axes of the rows, from their covariance or their Gram matrix, or else from QR.

Products square the condition number, so small variances may suffer. Each method therefore says
which variances rounding leaves in doubt, and a slower one follows only if those are needed.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from phasefit import memory
from phasefit.mining import blas, passes
from phasefit.mining.points import Points
from phasefit.reductions.cuda.residence import on_host

_EPS = np.finfo(np.float64).eps
# The relative error allowed in a variance, by the size of the data's type.
_TOLERANCE = {4: 1e-4, 8: 1e-9}
_LOOP_ROWS = 256  # A loop, like the CPU's BLAS, sums about so many rows in the data's own type.
_WIDEST_SMALL = 256  # A smaller matrix is decomposed whole, in float64 and on the host.
_WIDEST_ON_ONE_THREAD = 512  # LAPACK's many small steps gain nothing from threads below this.


@dataclass(frozen=True)
class Spectrum:
    mean: NDArray
    variances: NDArray
    """Descending. They may be only the largest few."""
    axes: NDArray
    """One unit row for each variance."""
    doubtful: NDArray
    """Whether rounding may have spoilt each variance."""
    total: float
    """Of all variances."""


def ever_more_exact(points: Points, wanted: int, only_exact: bool) -> Iterator[Spectrum]:
    """The `wanted` largest variances, or with 0 all, by each method. The last leaves no doubt."""
    if points.width > points.total:
        centred, mean = _centred_copy(points)
        if not only_exact:
            yield _from_gram(points, centred, mean, wanted)
        _, singular_values, axes = scipy.linalg.svd(centred, full_matrices=False)
        yield _exact(mean, points.finite(singular_values**2 / (points.total - 1)), axes)
        return
    memory.require(32 * points.width**2, "PCA of so wide a table")
    if not only_exact:
        if points.dtype == np.float32 and not (points.is_small or points.is_sparse):
            yield from _from_covariance(points, points.dtype, wanted)
        if points.dtype == np.float64 or passes.suits_products(points):
            yield from _from_covariance(points, np.dtype(np.float64), wanted)
    yield _from_qr(points)


def _exact(mean: NDArray, variances: NDArray, axes: NDArray) -> Spectrum:
    return Spectrum(mean, variances, axes, np.zeros(len(variances), bool), variances.sum())


def _from_covariance(points: Points, dtype: np.dtype, wanted: int) -> Iterator[Spectrum]:
    """One pass in `dtype`. A large matrix is decomposed in that type first, and then in float64."""
    xp, anchor, count = points.xp, points.anchor(), points.total
    sums, products = passes.sum_products(points, xp.asarray(anchor, dtype))
    spreads = points.finite(on_host(products.diagonal() / count))
    if dtype != points.dtype and spreads.sum() > np.finfo(points.dtype).max:
        points.finite(math.inf)
    mean, shift = anchor + on_host(sums) / count, sums / math.sqrt(count)
    products -= shift[:, None] * shift
    products /= count - 1
    total = float(on_host(products.diagonal()).clip(0).sum())
    # Float32 data is only good to its own rounding, and a variance within that is not in doubt.
    floor = float(np.finfo(points.dtype).eps) ** 2 * total * (dtype != points.dtype)
    is_large = points.width > _WIDEST_SMALL and points.device == "cpu"
    for solved_in in dict.fromkeys([dtype, np.dtype(np.float64)][not is_large :]):
        variances, axes = _largest(points, products.astype(solved_in, copy=False), wanted)
        errors = _rounding(points, dtype) * (axes**2 @ spreads)
        errors += np.finfo(solved_in).eps * variances[0]
        doubtful = errors > np.maximum(_TOLERANCE[points.dtype.itemsize] * variances, floor)
        # Constant columns have exactly no variance.
        rank = np.count_nonzero(spreads)
        variances[rank:], doubtful[rank:] = 0, False
        yield Spectrum(mean, variances, axes, doubtful, total)


def _rounding(points: Points, dtype: np.dtype) -> float:
    """The relative error of a sum of products. Those of its short runs of rows average out."""
    run = _LOOP_ROWS
    if points.device == "cuda" and passes.suits_products(points):
        run = max(run, min(points.total, points.block_rows()))
    averaging = min(1.0, max(1 / 8, 4 * math.sqrt(run / points.total)))
    return float(np.finfo(dtype).eps) * math.sqrt(run / _LOOP_ROWS) * averaging


def _largest(points: Points, matrix: Any, wanted: int) -> tuple[NDArray, NDArray]:
    """Eigenvalues in descending order and their vectors as rows, from the lower triangle."""
    size = len(matrix)
    if size > _WIDEST_SMALL and not isinstance(matrix, np.ndarray):
        values, vectors = map(on_host, points.xp.linalg.eigh(matrix, "L"))
    else:
        is_few = size > 64 and 0 < wanted <= size // 5
        method = {"subset_by_index": (size - wanted, size - 1)} if is_few else {"driver": "evd"}
        with blas.one_thread() if size <= _WIDEST_ON_ONE_THREAD else contextlib.nullcontext():
            values, vectors = scipy.linalg.eigh(on_host(matrix), check_finite=False, **method)
    return np.maximum(values[::-1], 0, dtype=np.float64), vectors.T[::-1]


def _centred_copy(points: Points) -> tuple[NDArray, NDArray]:
    memory.require(8 * points.total * points.width, "PCA of so wide a table")
    centred = np.concatenate(points.group.gather(on_host(points.given)), dtype=np.float64)
    mean = points.finite(centred.mean(axis=0))
    centred -= mean
    return centred, mean


def _from_gram(points: Points, centred: NDArray, mean: NDArray, wanted: int) -> Spectrum:
    """For more columns than rows, from the rows' products with each other."""
    gram = points.finite(centred @ centred.T / (points.total - 1))
    total = gram.trace()
    variances, vectors = _largest(points, gram, wanted)
    axes = np.ascontiguousarray(vectors) @ centred
    doubtful = _EPS * variances[0] >= _TOLERANCE[points.dtype.itemsize] * variances
    if len(variances) == points.total and not doubtful[:-1].any():
        # Centring leaves the last axis no variance, so any will do that is square to the others.
        axes[:-1] /= np.linalg.norm(axes[:-1], axis=1, keepdims=True)
        axes[-1] = np.eye(1, points.width, np.einsum("ij,ij->j", axes[:-1], axes[:-1]).argmin())
        axes[-1] -= (axes[:-1] @ axes[-1]) @ axes[:-1]
        variances[-1], doubtful[-1] = 0, False
    axes /= np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), np.finfo(np.float64).tiny)
    return Spectrum(mean, variances, axes, doubtful, total)


def _from_qr(points: Points) -> Spectrum:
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
    return _exact(anchor + sums / points.total, variances, axes)
