"""One k-means iteration as something to compile ahead of time, time and check."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from phasefit import tune
from phasefit.errors import InputError
from phasefit.mining.clusters import LoopClusters
from phasefit.mining.kmeans import KMeans
from phasefit.mining.loops.kmeans import sum_clusters
from phasefit.mining.passes import suits_products
from phasefit.mining.points import Points
from phasefit.reductions.cuda.residence import on_host

Options = Mapping[str, Any]


class KMeansKernel:
    """A k-means iteration over all rows of `matrix`, under the options that `KMeans` takes."""

    def __init__(self, matrix: NDArray, n_clusters: int, device: str = "auto") -> None:
        self._points = Points.checked(KMeans(device=device), matrix, reset=True)
        if not 1 <= n_clusters <= self._points.count:
            raise InputError(f"{self._points.count} rows cannot make {n_clusters} clusters")
        # Centres off the rows' own grid leave few rows equally near to two of them.
        random = np.random.default_rng(0)
        rows = self._points.take(random.choice(self._points.count, n_clusters, replace=False))
        jitter = 0.01 * self._points.finite(rows).std(axis=0) * random.normal(size=rows.shape)
        self._centers = self._points.parameter(rows + jitter)

    @property
    def space(self) -> Mapping[str, Sequence[Any]]:
        """Each option's values, the default first."""
        return sum_clusters.space(*self._arguments(), device=self._points.device)

    def compile(self, options: Options | None = None) -> None:
        points = self._points
        if points.device == "cuda" and suits_products(points, len(self._centers)):
            self._sum(options)  # Several loops share the work.
        else:
            sum_clusters.compile(*self._arguments(), device=points.device, options=options)

    def time(self, options: Options, rival_s: float = math.inf, repeats: int = 5) -> tune.Timing:
        clusters, centers = (
            LoopClusters(self._points, None, options),
            self._points.placed(self._centers),
        )
        return tune.measure(
            lambda: float(clusters.sum(centers)[2]), repeats=repeats, rival_s=rival_s
        )

    def is_right(self, options: Options) -> bool:
        """Whether the iteration agrees with SciPy's distances in float64, near ties aside."""
        sums, totals, inertia = self._sum(options)
        true_sums, true_totals, true_inertia, ties, slack = self._reference
        return bool(
            math.isclose(inertia, true_inertia, rel_tol=1e-4)
            and totals.sum() == self._points.count
            and np.all(np.abs(totals - true_totals) <= ties)
            and np.all(np.abs(sums - true_sums) <= slack)
        )

    def _sum(self, options: Options | None) -> tuple[NDArray, NDArray, float]:
        clusters = LoopClusters(self._points, None, options)
        sums, totals, inertia = clusters.sum(self._points.placed(self._centers))
        return on_host(sums), on_host(totals), self._points.finite(float(inertia))

    def _arguments(self) -> tuple[Any, ...]:
        centers = self._centers
        return self._points.matrix, None, centers, np.zeros(centers.shape), np.zeros(len(centers))

    @cached_property
    def _reference(self) -> tuple[NDArray, NDArray, float, NDArray, NDArray]:
        """Sums, totals and inertia, and how far ties and rounding may move totals and sums."""
        count = len(self._centers)
        sums, slack = np.zeros((2, *self._centers.shape))
        totals, ties = np.zeros((2, count))
        inertia = 0.0
        for _, chunk in self._points.chunks(count):
            chunk = chunk.astype(np.float64)
            distances = cdist(chunk, self._centers, "sqeuclidean")
            smallest = distances.min(axis=1, keepdims=True)
            members = distances.argmin(axis=1)[:, None] == np.arange(count)
            near = distances <= smallest * (1 + 1e-5)
            tied = near & (near.sum(axis=1, keepdims=True) > 1)
            sums += members.T @ chunk
            totals += members.sum(axis=0)
            inertia += smallest.sum()
            ties += tied.sum(axis=0)
            slack += (tied + 1e-4 * members).T @ np.abs(chunk)
        return sums, totals, inertia, ties, slack
