"""k-means on few rows, in NumPy alone, since compiling anything would take longer than the fit.

Squared distances are |x|² - 2 x·c + |c|², from one matrix product with a centred float64 copy of
the rows. A row that is so near a centre that rounding could matter is measured by differences.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from phasefit.mining import draws, rounding
from phasefit.mining.points import Points

# A product is trusted if its error is below this share of the squared distance.
_PRECISION = 1e-7
_PRODUCTS_AT_ONCE = 1 << 16  # So that they stay in the cache.
_MOST_FOR_DIFFERENCES = 1 << 14  # Multiplications. So few take less time than a product's set-up.


class SmallClusters:
    """See `clusters.Clusters`."""

    @np.errstate(all="ignore")
    def __init__(self, points: Points, weights: NDArray | None) -> None:
        self.points, self.weights = points, weights
        self._rows: Any = points.matrix.astype(np.float64)
        self._anchor = points.anchor().astype(np.float64)
        self._factors = np.ones(points.count) if weights is None else weights.astype(np.float64)
        if points.is_sparse:
            self._owners = np.repeat(np.arange(points.count), np.diff(self._rows.indptr))
            self._norms = np.bincount(self._owners, self._rows.data**2, points.count)
        else:
            self._rows = np.ascontiguousarray(self._rows)
            # With a 1 and the norm after each row, one product gives whole distances.
            self._extended = np.ones((points.width + 2, points.count))
            centred = np.subtract(self._rows.T, self._anchor[:, None], out=self._extended[:-2])
            self._norms = self._extended[-1] = np.einsum("ij,ij->j", centred, centred)
        points.finite(points.dtype.type(points.group.gather(self._norms.max(initial=0))))
        slack = rounding.slack(np.dtype(np.float64), points.width)
        self._least_trusted = 3 * slack / _PRECISION * self._norms
        self._members: Any = None

    def restart(self) -> None:
        pass

    def seeds(self, count: int, trials: int) -> "SmallSeeds":
        return SmallSeeds(self)

    def variance(self) -> float:
        points = self.points
        sums = self._rows.sum(axis=0) if points.is_sparse else self._extended[:-2].sum(axis=1)
        totals = np.append(sums, self._norms.sum()) / points.total
        points.combine(totals)
        return max(totals[-1] - totals[:-1] @ totals[:-1], 0) / points.width

    def sum(self, centers: NDArray, inertia: bool = True) -> tuple[NDArray, NDArray, float]:
        labels = self._nearest(centers)
        sums = self._sums(labels, len(centers))
        totals = np.bincount(labels, self.weights, len(centers)).astype(np.float64)
        self.points.combine(sums, totals)
        return sums, totals, self._inertia(centers, labels) if inertia else 0.0

    def label(self, centers: NDArray) -> tuple[NDArray, float]:
        labels = self._nearest(centers)
        return labels, self._inertia(centers, labels)

    def measure(self, centers: NDArray, distances: NDArray) -> float:
        for rows, squares, _ in self._blocks(centers):
            distances[rows] = np.sqrt(squares).T
        return distances.sum()

    def squares(self, centers: NDArray) -> NDArray:
        return self._own_squares(centers, self._nearest(centers))

    def from_seeds(self, seeds: NDArray, closest: NDArray) -> NDArray:
        """Each row's squared distance from each seed, with the seeds along the first axis.

        `closest` tells how precise they need to be.
        """
        is_rough = closest.max(initial=0) < self._largest_untrusted and not self.points.is_sparse
        if is_rough or self._is_tiny(seeds):
            return cdist(seeds, self._rows, "sqeuclidean")
        squares = self._products(self._prepared(seeds), slice(None))
        return np.abs(squares, out=squares)

    @cached_property
    def _largest_untrusted(self) -> float:
        return self._least_trusted.max(initial=0)

    def _is_tiny(self, centers: NDArray) -> bool:
        return not self.points.is_sparse and len(centers) * self._rows.size <= _MOST_FOR_DIFFERENCES

    def _nearest(self, centers: NDArray) -> NDArray:
        if self._is_tiny(centers):
            return cdist(self._rows, centers, "sqeuclidean").argmin(axis=1).astype(np.int32)
        labels, count = np.empty(self.points.count, np.int32), len(centers)
        # This is `argmin` along the first axis, which NumPy would do one short column at a time.
        ranks = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None]
        for rows, squares, least in self._blocks(centers):
            labels[rows] = count - ((squares == least) * ranks).max(axis=0, initial=1)
        return labels

    def _blocks(self, centers: NDArray) -> Iterator[tuple[slice, NDArray, NDArray]]:
        """Blocks of rows, with their squared distances from the centres and each row's least."""
        prepared, points = self._prepared(centers), self.points
        step = max(256, points.count if points.is_sparse else _PRODUCTS_AT_ONCE // len(centers))
        for rows in (slice(start, start + step) for start in range(0, points.count, step)):
            squares = self._products(prepared, rows)
            least = squares.min(axis=0)
            if len(near := (least < self._least_trusted[rows]).nonzero()[0]):
                if points.is_sparse:
                    squares[:, near] = abs(squares[:, near])
                else:
                    squares[:, near] = cdist(centers, self._rows[rows][near], "sqeuclidean")
                least[near] = squares[:, near].min(axis=0)
            yield rows, squares, least

    def _prepared(self, centers: NDArray) -> NDArray:
        """For each centre: -2 times its centred values, its norm, and 1."""
        prepared = np.empty((len(centers), self.points.width + 2))
        centred = np.subtract(centers, self._anchor, out=prepared[:, :-2])
        prepared[:, -2], prepared[:, -1] = np.vecdot(centred, centred), 1
        centred *= -2
        return prepared

    def _products(self, prepared: NDArray, rows: slice) -> NDArray:
        """A row of squared distances for each centre. Sparse rows are taken all at once."""
        if not self.points.is_sparse:
            return prepared @ self._extended[:, rows]
        squares = np.add((self._rows @ prepared[:, :-2].T).T, self._norms, order="C")
        squares += prepared[:, -2, None]
        return squares

    def _sums(self, labels: NDArray, count: int) -> NDArray:
        rows, width = self._rows, self.points.width
        if self.points.is_sparse:
            places = labels.astype(np.intp)[self._owners] * width + rows.indices
            values = rows.data * self._factors[self._owners]
            return np.bincount(places, values, count * width).astype(float).reshape(count, width)
        if self._members is None:  # Making a sparse array takes longer than multiplying with it.
            starts = np.arange(len(labels) + 1, dtype=np.int32)
            self._members = sparse.csc_array((self._factors, labels, starts), (count, len(labels)))
        self._members.indices[:] = labels
        return self._members @ rows

    def _own_squares(self, centers: NDArray, labels: NDArray) -> NDArray:
        """Each row's squared distance from the centre that its label names."""
        centers, rows = centers.astype(np.float64), self._rows
        if not self.points.is_sparse:
            differences = centers.take(labels, axis=0) - rows
            return np.einsum("ij,ij->i", differences, differences)
        terms = rows.data * (rows.data - 2 * centers[labels[self._owners], rows.indices])
        stored = np.bincount(self._owners, terms, len(labels))
        return np.maximum(np.vecdot(centers, centers)[labels] + stored, 0)

    def _inertia(self, centers: NDArray, labels: NDArray) -> float:
        own = float(self._factors @ self._own_squares(centers, labels))
        return sum(self.points.group.gather(own))


class SmallSeeds:
    """See `clusters.Seeds`."""

    def __init__(self, clusters: SmallClusters) -> None:
        self._clusters = clusters
        self._closest = self._ends = np.full(clusters.points.count, np.inf)

    def mass(self) -> float:
        return self._ends[-1] if len(self._ends) else 0.0

    def locate(self, targets: NDArray) -> NDArray:
        return draws.search(self._ends, targets)

    def add_best(self, candidates: NDArray) -> int:
        clusters, weights = self._clusters, self._clusters.weights
        squares = clusters.from_seeds(candidates, self._closest)
        np.minimum(squares, self._closest, out=squares)
        inertias = squares.sum(axis=1) if weights is None else squares @ weights
        clusters.points.combine(inertias)
        best = int(inertias.argmin())
        self._closest = squares[best]
        self._ends = (self._closest if weights is None else self._closest * weights).cumsum()
        return best
