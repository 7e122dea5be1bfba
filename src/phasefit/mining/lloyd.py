"""Lloyd's iteration: assign each row to its nearest centre, then move each centre to their mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasefit import progress
from phasefit.mining.loops.kmeans import label_rows, sum_clusters
from phasefit.mining.loops.pca import sum_squares
from phasefit.mining.points import Points
from phasefit.mining.seeding import Seeder


@dataclass(frozen=True)
class Clustering:
    centers: NDArray
    iterations: int
    may_have_empty: bool


class Lloyd:
    def __init__(
        self, points: Points, weights: NDArray | None, options: Mapping[str, Any] | None = None
    ) -> None:
        self.points = points
        self.seeder = Seeder(points, weights)
        self.weights = self.seeder.placed_weights
        self.options = options

    def mean_variance(self) -> float:
        """The scale against which the centres' movement is judged."""
        points = self.points
        sums, squares = np.zeros((2, points.width))
        points.run(sum_squares, points.anchor(), sums, squares)
        return float(np.mean(points.finite(squares) / points.total - (sums / points.total) ** 2))

    def converge(
        self, centers: NDArray, max_iter: int, tolerance: float, verbose: bool = False
    ) -> Clustering:
        """Iterate until the centres' squared movements add up to no more than `tolerance`."""
        for iteration in range(1, max_iter + 1):
            sums, totals, inertia = self.sum(centers)
            progress.report(iteration, "iterations", max_iter)
            if verbose:
                print(f"Iteration {iteration - 1}, inertia {inertia}.")
            some_empty = not totals.all()
            if some_empty:
                self._refill(centers, sums, totals)
            previous, centers = centers, self.points.parameter(_means(sums, totals))
            movement = centers.astype(np.float64) - previous
            # Where the order of a sum varies, so do a settled centre's last bits.
            settled = np.abs(movement) <= 8 * np.finfo(np.float64).eps * np.abs(centers)
            if np.sum(movement**2) <= tolerance or settled.all():
                break
        return Clustering(centers, iteration, some_empty)

    def sum(self, centers: NDArray) -> tuple[NDArray, NDArray, float]:
        """Each cluster's sum of rows and total weight, and the inertia."""
        sums, totals = np.zeros(centers.shape), np.zeros(len(centers))
        inertia = self.points.run(
            sum_clusters, self.weights, centers, sums, totals, options=self.options
        )
        return sums, totals, float(self.points.finite(inertia))

    def label(self, centers: NDArray) -> tuple[Any, float]:
        """Each row's cluster, left where the rows are, and the inertia."""
        labels = self.points.output(np.int32)
        inertia = self.points.run(label_rows, self.weights, centers, labels)
        return labels, float(self.points.finite(inertia))

    def _refill(self, centers: NDArray, sums: NDArray, totals: NDArray) -> None:
        """Give each empty cluster one of the rows that their own centres serve worst."""
        empty = np.flatnonzero(totals == 0)
        for cluster, index in zip(empty, self.seeder.farthest(centers, len(empty)), strict=False):
            row = self.points.take([index])[0].astype(np.float64)
            weight = self.seeder.weight_of(index)
            donor = np.sum((centers - row) ** 2, axis=1).argmin()
            sums[donor] -= weight * row
            totals[donor] -= weight
            sums[cluster], totals[cluster] = weight * row, weight


def _means(sums: NDArray, totals: NDArray) -> NDArray:
    """A cluster that is still empty, for want of distinct rows, joins the largest."""
    sources = np.where(totals > 0, np.arange(len(totals)), totals.argmax())
    return sums[sources] / totals[sources, None]
