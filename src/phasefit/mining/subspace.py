"""A few principal axes of very wide or sparse rows, without forming their covariance.

Dense rows get randomised subspace iteration (Halko, Martinsson and Tropp, 2011), from the random
start that scikit-learn would draw. Each pass multiplies a block of rows by the basis and back while
it is in the cache, and the passes stop once the axes have settled. ARPACK serves sparse rows. The
mean is taken off each product, and off the rows only if they lie far from the origin.
"""

from typing import Any

import numpy as np
import scipy.linalg
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, eigsh

from phasefit.mining import blas, passes
from phasefit.mining.points import Array, Points
from phasefit.mining.rounding import is_far_off
from phasefit.mining.spectrum import Spectrum
from phasefit.reductions.cuda.residence import on_host

# Passes stop when no axis that is kept has a larger residual, relative to its variance.
_SETTLED = {4: 1e-4, 8: 1e-9}


@blas.one_thread()
def randomised(
    points: Points, count: int, extra: int, iterations: int, random: RandomState
) -> Spectrum:
    """`count` axes, from a basis of `extra` more after at most so many power iterations."""
    mean, variances = passes.column_moments(points)
    size, is_tall = min(count + extra, points.total, points.width), points.total >= points.width
    start = random.normal(size=(points.width if is_tall else points.total, count + extra))[:, :size]
    covariance = _Covariance(points, mean)
    basis = _orthonormal(start if is_tall else covariance.combine_rows(start))
    for done in range(iterations + 1):
        images = covariance.times(basis)
        values, turn = np.linalg.eigh(basis.T @ images)
        values, turn = np.maximum(values[::-1], 0), turn[:, ::-1]
        axes, images = basis @ turn, images @ turn
        residuals = np.linalg.norm((images - axes * values)[:, :count], axis=0)
        if done == iterations or np.all(
            residuals <= _SETTLED[points.dtype.itemsize] * values[:count]
        ):
            break
        basis = _orthonormal(images)
    # The last images are half an iteration better than the basis, wherever they are not rounding.
    clear = np.count_nonzero(values > 1e3 * np.finfo(points.dtype).eps * values[0])
    if is_tall and clear >= count:
        axes, roots, _ = np.linalg.svd(
            images[:, :clear] / np.sqrt(values[:clear]), full_matrices=False
        )
        values = roots**2
    total = variances.sum() * points.total / (points.total - 1)
    return Spectrum(mean, values[:count], axes.T[:count], np.zeros(count, bool), total)


def by_arpack(points: Points, count: int, tolerance: float, random: RandomState) -> Spectrum:
    """`count` axes, fewer than the columns. `tolerance` is that of the singular values."""
    mean, variances = passes.column_moments(points)
    covariance, width = _Covariance(points, mean), points.width
    operator = LinearOperator((width, width), lambda v: covariance.times(v[:, None]), dtype=float)
    start = random.uniform(-1, 1, size=width)
    least = 1e-6 if points.dtype == np.float32 else 1e-12
    values, axes = eigsh(operator, count, which="LA", v0=start, tol=max(tolerance**2, least))
    total = variances.sum() * points.total / (points.total - 1)
    return Spectrum(mean, np.maximum(values[::-1], 0), axes.T[::-1], np.zeros(count, bool), total)


class _Covariance:
    """Products with the covariance, and with the centred rows, as passes over the rows."""

    def __init__(self, points: Points, mean: NDArray) -> None:
        self.points, self._origin = points, points.placed(mean) if is_far_off(points) else None
        # What is still to be taken off the rows once the origin has been.
        self._rest = mean if self._origin is None else mean - points.parameter(mean)

    def times(self, vectors: NDArray) -> NDArray:
        points = self.points
        placed, shift = points.placed(vectors.T), points.placed(self._rest @ vectors)
        return self._sum(lambda rows, block: blas.dots(block, placed) - shift, vectors.shape[1]) / (
            points.total - 1
        )

    def combine_rows(self, factors: NDArray) -> NDArray:
        """The centred rows' sums under each column of factors, which covers all ranks' rows."""
        own = self.points.placed(factors[self.points.first :][: self.points.count])
        return self._sum(lambda rows, block: own[rows], factors.shape[1])

    def _sum(self, factors_of: Any, size: int) -> NDArray:
        points = self.points

        def add(rows: slice, block: Array, sums: Array, totals: Array) -> None:
            block = block if self._origin is None else block - self._origin
            factors = factors_of(rows, block)
            sums += factors.T @ block
            totals += factors.sum(axis=0, dtype=np.float64)

        sums, totals = points.xp.zeros((size, points.width)), points.xp.zeros(size)
        if points.is_sparse:  # Cutting it into blocks would copy it for every product.
            add(slice(None), points.matrix, sums, totals)
        else:
            points.over_blocks(add, sums, totals, width=size)
        points.combine(sums, totals)
        return points.finite(on_host(sums).T - np.outer(self._rest, on_host(totals)))


def _orthonormal(vectors: NDArray) -> NDArray:
    return scipy.linalg.qr(vectors, mode="economic", check_finite=False)[0]
