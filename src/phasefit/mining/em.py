"""Expectation-maximisation: a loop sums each component's moments, and NumPy makes them parameters.

Here parameters are float64, and every component has its own matrix (full and tied covariances)
or its own diagonal (diagonal and spherical ones).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from phasefit.errors import InputError
from phasefit.mining.loops.mixture import sum_components, sum_labelled
from phasefit.mining.points import Points

# Keeps a component that has lost all its rows from dividing by zero.
_LEAST_TOTAL = 10 * np.finfo(np.float64).eps
# Moments are summed again if a mean lies more than this many variances from its anchor.
_FAR = {4: 30.0, 8: 1e5}
# float32 will not do once a column is determined by the others to this share of its variance.
_NEARLY_SINGULAR = 1e-4
_SKIPPED_ROWS = 4096


@dataclass(frozen=True)
class Mixture:
    weights: NDArray
    means: NDArray
    factors: NDArray
    """Upper triangles or diagonals whose products with their transposes are the precisions."""

    def arguments(self, points: Points) -> tuple[NDArray, NDArray, NDArray]:
        """The means, factors and offsets that the loops take."""
        with np.errstate(divide="ignore"):
            offsets = np.log(self.weights) + np.log(_diagonals(self.factors)).sum(axis=1)
        offsets -= 0.5 * points.width * math.log(2 * math.pi)
        return (
            points.parameter(self.means),
            points.parameter(self.factors),
            points.parameter(offsets),
        )


@dataclass(frozen=True)
class Moments:
    totals: NDArray
    means: NDArray
    covariances: NDArray

    def mixture(self) -> Mixture:
        return Mixture(self.totals / self.totals.sum(), self.means, _factors(self.covariances))


class Estimation:
    """Estimates components of one covariance type from the rows."""

    def __init__(self, points: Points, covariance_type: str, regularisation: float) -> None:
        self.points = points
        self.covariance_type = covariance_type
        self.regularisation = regularisation
        self._axes = (points.width,) * (2 if covariance_type in ("full", "tied") else 1)

    def iterate(self, mixture: Mixture) -> tuple[Moments, float]:
        """The next moments, and the mean log likelihood of `mixture`."""
        points = self.points
        moments, likelihood = self._estimate(
            mixture.means,
            lambda *sums: points.run(sum_components, *mixture.arguments(points), *sums),
        )
        return moments, float(points.finite(likelihood)) / points.total

    def from_labels(self, labels: Any, centers: NDArray) -> Moments:
        return self._estimate(centers, lambda *sums: self.points.run(sum_labelled, labels, *sums))[
            0
        ]

    def from_rows(self, rows: NDArray) -> Moments:
        """Components of one row each."""
        totals, sums, squares = self._zeros(len(rows))
        return self._moments(self.points.finite(rows), totals + 1, sums, squares)

    def from_random_shares(self, count: int, random: RandomState) -> Moments:
        anchor = self.points.anchor().astype(np.float64)
        totals, sums, squares = self._zeros(count)
        _skip(random, self.points.first, count)
        for _, chunk in self.points.chunks(count):
            shares = random.uniform(size=(len(chunk), count))
            shares /= shares.sum(axis=1, keepdims=True)
            deviations = chunk - anchor
            totals += shares.sum(axis=0)
            sums += shares.T @ deviations
            if squares.ndim == 2:
                squares += shares.T @ deviations**2
            else:
                squares += [np.tril((share * deviations.T) @ deviations) for share in shares.T]
        _skip(random, self.points.total - self.points.first - self.points.count, count)
        for moment in (totals, sums, squares):
            self.points.group.combine(moment)
        return self._moments(anchor, totals, sums, squares)

    def _estimate(self, anchors: NDArray, add_up: Callable[..., Any]) -> tuple[Moments, Any]:
        """Sum moments, and sum them again with more care if too many digits have cancelled."""
        points = self.points
        for _ in range(3):
            anchors = points.parameter(anchors)
            sums = self._zeros(len(anchors))
            result = add_up(anchors, *sums)
            moments = self._moments(anchors, *sums)
            # A mean may be no nearer to any anchor than its type's rounding allows.
            drift = (points.parameter(moments.means) - anchors) ** 2
            if np.any(drift > _FAR[points.dtype.itemsize] * _diagonals(moments.covariances)):
                anchors = moments.means
            elif points.dtype == np.float32 and is_nearly_singular(moments.covariances):
                points.widen_for(moments.covariances)
            else:
                break
        return moments, result

    def _zeros(self, count: int) -> tuple[NDArray, NDArray, NDArray]:
        return np.zeros(count), np.zeros((count, self.points.width)), np.zeros((count, *self._axes))

    def _moments(
        self, anchors: NDArray, totals: NDArray, sums: NDArray, squares: NDArray
    ) -> Moments:
        self.points.finite(squares)
        totals = totals + _LEAST_TOTAL
        shifts = sums / totals[:, None]
        if squares.ndim == 2:
            covariances = squares / totals[:, None] - shifts**2 + self.regularisation
        else:
            squares = squares + np.tril(squares, -1).transpose(0, 2, 1)
            covariances = squares / totals[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
            covariances += self.regularisation * np.eye(self.points.width)
        if self.covariance_type == "tied":
            covariances[:] = np.average(covariances, axis=0, weights=totals)
        elif self.covariance_type == "spherical":
            covariances[:] = covariances.mean(axis=1, keepdims=True)
        return Moments(totals, anchors + shifts, covariances)


def _skip(random: RandomState, rows: int, count: int) -> None:
    """Draw and drop the shares of other ranks' rows."""
    for start in range(0, rows, _SKIPPED_ROWS):
        random.uniform(size=(min(_SKIPPED_ROWS, rows - start), count))


def is_nearly_singular(covariances: NDArray) -> bool:
    if covariances.ndim == 2:
        return False
    try:
        unexplained = _diagonals(np.linalg.cholesky(covariances)) ** 2
    except np.linalg.LinAlgError:
        return True
    return bool(np.any(unexplained < _NEARLY_SINGULAR * _diagonals(covariances)))


def _factors(covariances: NDArray) -> NDArray:
    try:
        if covariances.ndim == 3:
            return np.triu(np.linalg.inv(np.linalg.cholesky(covariances).transpose(0, 2, 1)))
        if np.all(covariances > 0):
            return 1 / np.sqrt(covariances)
    except np.linalg.LinAlgError:
        pass
    raise InputError(
        "A component has a singular, ill-defined empirical covariance: it has too few distinct "
        "rows, or a column is constant or follows from others. "
        "Raise reg_covar, use fewer components or drop such columns."
    )


def _diagonals(matrices: NDArray) -> NDArray:
    return matrices if matrices.ndim == 2 else np.diagonal(matrices, axis1=1, axis2=2)
