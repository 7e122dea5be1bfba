"""The passes that k-means makes over the rows, and the choice among their three implementations.

    small.SmallClusters         few rows on the CPU, in NumPy, with nothing to compile
    cpu.bounds.BoundedClusters  other rows on the CPU, skipping most distances
    LoopClusters                the translated loops: any rows on a GPU, and narrow ones on the CPU

Centres and sums are arrays of `points.xp`, and sums are over all ranks. On a GPU a pass is only
queued, so a number that it returns may still be on the card.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from phasefit.mining import draws, passes, products
from phasefit.mining.loops import kmeans
from phasefit.mining.points import Array, Points
from phasefit.mining.small import SmallClusters
from phasefit.reductions.cuda.residence import on_host

# Rows × centres × (columns + 16), past which a fit repays compiling even on few values.
_MOST_UNCOMPILED = 1 << 25
# With fewer multiplications for each row, keeping bounds costs more than they save. The loops are
# compiled for each number of columns and of centres, which only many rows repay.
_WORK_FOR_BOUNDS, _WIDEST_LOOP, _FEWEST_ROWS_FOR_LOOPS = 400, 32, 100_000


class Seeds(draws.Masses, Protocol):
    """The seeds so far. A row's mass is its weight times its squared distance from the closest."""

    def add_best(self, candidates: NDArray) -> int:
        """Add the candidate that leaves the least inertia, and return its index."""


class Clusters(Protocol):
    points: Points

    def restart(self) -> None:
        """The next centres will not follow from the last, so forget what was kept of those."""

    def seeds(self, count: int, trials: int) -> Seeds:
        """Begin to choose `count` seeds, each from `trials` candidates."""

    def variance(self) -> float:
        """The mean of the columns' variances."""

    def sum(self, centers: Array, inertia: bool = True) -> tuple[Array, Array, Any]:
        """Each cluster's weighted sum of rows and its weight, and the inertia if that is wanted."""

    def label(self, centers: Array) -> tuple[Array, Any]:
        """Each row's cluster, left where the rows are, and the inertia."""

    def measure(self, centers: Array, distances: Array) -> Any:
        """Fill in each row's distance to each centre. The result is finite if they all are."""

    def squares(self, centers: NDArray) -> NDArray:
        """Each row's squared distance to the nearest of the centres that `sum` was last given."""


def choose(
    points: Points, weights: NDArray | None, count: int, options: Mapping[str, Any] | None = None
) -> Clusters:
    """The passes that suit `count` clusters. `weights` are on the host, `options` the loop's."""
    if points.device == "cuda":
        return LoopClusters(points, weights, options)
    if points.is_small and count * (points.stored + 16 * points.total) <= _MOST_UNCOMPILED:
        return SmallClusters(points, weights)
    is_narrow = count * points.width < _WORK_FOR_BOUNDS and points.width <= _WIDEST_LOOP
    if is_narrow and not points.is_sparse and (options or points.total >= _FEWEST_ROWS_FOR_LOOPS):
        return LoopClusters(points, weights, options)
    # numba takes a while to import, and only these kernels need it.
    from numba import config

    if vars(config)["DISABLE_JIT"]:
        return SmallClusters(points, weights) if points.is_sparse else LoopClusters(points, weights)
    from phasefit.mining.cpu.bounds import BoundedClusters

    return BoundedClusters(points, weights, count)


class LoopClusters:
    """`Clusters` by the loops of `loops.kmeans`. On a GPU, wide rows take a matrix product too."""

    def __init__(
        self, points: Points, weights: NDArray | None, options: Mapping[str, Any] | None = None
    ) -> None:
        self.points, self.options = points, options
        self.host_weights, self.weights = weights, points.place(weights)

    @cached_property
    def _distances(self) -> products.CardDistances:
        return products.CardDistances(self.points)

    def restart(self) -> None:
        pass

    def seeds(self, count: int, trials: int) -> Seeds:
        return _LoopSeeds(self)

    def variance(self) -> float:
        return passes.column_moments(self.points)[1].mean()

    def sum(self, centers: Array, inertia: bool = True) -> tuple[Array, Array, Any]:
        points, weights, xp = self.points, self.weights, self.points.xp
        sums, totals = xp.zeros(centers.shape), xp.zeros(len(centers))
        if self._uses_products(centers):
            return sums, totals, self._by_products(centers, sums, totals)[1]
        arguments = weights, centers, sums, totals
        return sums, totals, points.run(kmeans.sum_clusters, *arguments, options=self.options)

    def label(self, centers: Array) -> tuple[Array, Any]:
        if self._uses_products(centers):
            return self._by_products(centers, None, None)
        labels = self.points.output(np.int32)
        return labels, self.points.run(kmeans.label_rows, self.weights, centers, labels)

    def measure(self, centers: Array, distances: Array) -> Any:
        if self._uses_products(centers):
            return self._distances.measure_distances(centers, distances)
        return self.points.run(kmeans.measure_distances, centers, distances)

    def squares(self, centers: NDArray) -> NDArray:
        closest = self.points.output(self.points.dtype, fill=math.inf)
        self.points.run_locally(
            kmeans.add_seeds, self.points.matrix, None, centers, closest, 0, None
        )
        return on_host(closest)

    def add_best_seed(self, candidates: Array, closest: Array) -> Array:
        """`Seeds.add_best` with no wait for the card. Lowers `closest`, and returns the seed."""
        points, weights, xp = self.points, self.weights, self.points.xp
        if passes.suits_products(points):
            squares = xp.minimum(self._distances.roughly(candidates), closest)
            inertias = (squares if weights is None else squares * weights).sum(1, np.float64)
            best = inertias.argmin()[None]
            closest[...] = squares[best][0]
            return candidates[best]
        inertias = xp.zeros(len(candidates))
        if len(candidates) > 1:
            points.run(kmeans.try_seeds, weights, closest, candidates, inertias)
        seed = candidates[inertias.argmin()[None]]
        points.run(kmeans.add_seeds, None, seed, closest, 0, None)
        return seed

    def _uses_products(self, centers: Array) -> bool:
        return self.points.device == "cuda" and passes.suits_products(self.points, len(centers))

    def _by_products(self, centers: Array, *sums: Array | None) -> tuple[Array, Any]:
        points = self.points
        labels, spreads = points.output(np.int32), points.xp.zeros(points.width)
        self._distances.label_rows(centers, labels)
        arguments = self.weights, labels, centers, spreads, *sums
        points.run(kmeans.sum_members, *arguments, options=self.options)
        return labels, spreads.sum()


class _LoopSeeds(draws.InBlocks):
    """`Seeds` by two loops for each: one tries the candidates, and one adds the best."""

    def __init__(self, clusters: LoopClusters) -> None:
        self._clusters, points = clusters, clusters.points
        self._closest = closest = points.output(points.dtype, fill=math.inf)
        weights = clusters.host_weights

        def masses(rows: slice) -> NDArray:
            return on_host(closest[rows]) * (1 if weights is None else weights[rows])

        super().__init__(points, np.zeros(draws.BLOCKS), masses)

    def add_best(self, candidates: NDArray) -> int:
        points, weights = self._clusters.points, self._clusters.weights
        inertias = np.zeros(len(candidates))
        if len(candidates) > 1:
            points.run(kmeans.try_seeds, weights, self._closest, candidates, inertias)
        best = int(inertias.argmin())
        self._sums[:] = 0
        arguments = weights, candidates[[best]], self._closest, draws.block_bits(points), self._sums
        kmeans.add_seeds(points.matrix, *arguments, device=points.device)
        return best
