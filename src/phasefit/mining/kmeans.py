"""The k-means estimator."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.cluster
from numpy.random import RandomState
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from phasefit.device.foreign import adopt
from phasefit.errors import InputError
from phasefit.mining import blas, clusters
from phasefit.mining.lloyd import Clustering, Lloyd
from phasefit.mining.points import Array, Points
from phasefit.placement.ranks import collective
from phasefit.reductions.cuda.residence import on_host

_RANDOM_STARTS = 10


class KMeans(sklearn.cluster.KMeans):
    """scikit-learn's KMeans, on the CPU or a GPU.

    `device` is "auto", "cpu" or "cuda". `options` holds the iteration kernel's options, as a sweep
    finds them. `algorithm` and `copy_x` change nothing: bounds are used wherever they pay, and
    X is neither copied nor changed. With `keep_on_device`, a GPU's labels and distances stay
    there as CuPy arrays.

    With `comm`, an mpi4py communicator, every rank calls `fit` with its own rows.
    """

    keep_on_device = False  # For estimators that were pickled without it.

    _parameter_constraints: ClassVar[dict] = {
        **sklearn.cluster.KMeans._parameter_constraints,
        "device": [str],
        "comm": "no_validation",
        "options": [Mapping, None],
        "keep_on_device": ["boolean"],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        device: str = "auto",
        comm: Any = None,
        options: Mapping[str, Any] | None = None,
        keep_on_device: bool = False,
    ) -> None:
        super().__init__(
            n_clusters,
            init=init,
            n_init=n_init,
            max_iter=max_iter,
            tol=tol,
            verbose=verbose,
            random_state=random_state,
            copy_x=copy_x,
            algorithm=algorithm,
        )
        self.device = device
        self.comm = comm
        self.options = options
        self.keep_on_device = keep_on_device

    @collective
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        self._validate_params()
        points = Points.checked(self, X, reset=True, comm=self.comm, centers=self.n_clusters)
        lloyd = Lloyd(points, points.weights(sample_weight), self.n_clusters, self.options)
        best = self._cluster(lloyd)
        labels, self.inertia_ = lloyd.label(best.centers)
        self.labels_ = self._for_the_user(points, labels)
        self.cluster_centers_ = best.centers
        self.n_iter_ = best.iterations
        self._n_features_out = self.n_clusters
        if best.may_have_empty:
            self._warn_of_empty(points)
        return self

    def predict(self, X: Any) -> NDArray:
        points = self._new_points(X)
        return self._for_the_user(
            points, Lloyd(points, None, len(self.cluster_centers_)).label(self.cluster_centers_)[0]
        )

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        points = self._new_points(X)
        lloyd = Lloyd(
            points, points.weights(sample_weight), len(self.cluster_centers_), self.options
        )
        return -lloyd.sum(self.cluster_centers_)[2]

    def transform(self, X: Any) -> NDArray:
        points = self._new_points(X)
        centers = points.placed(self.cluster_centers_)
        distances = points.result(self.keep_on_device, points.dtype, len(centers))
        points.finite(
            float(clusters.choose(points, None, len(centers)).measure(centers, distances))
        )
        return distances

    def fit_transform(self, X: Any, y: None = None, sample_weight: Any = None) -> NDArray:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @blas.one_thread()
    def _cluster(self, lloyd: Lloyd) -> Clustering:
        """The best clustering of `n_init` starts."""
        points = lloyd.points
        if points.total < self.n_clusters:
            raise InputError(f"n_samples={points.total} should be >= n_clusters={self.n_clusters}.")
        random = points.random(self.random_state)
        tolerance = self.tol and self.tol * lloyd.clusters.variance()
        results = [
            lloyd.converge(self._start(lloyd, random), self.max_iter, tolerance, self.verbose)
            for _ in range(self._starts())
        ]
        if len(results) == 1:
            return results[0]
        # Of starts that differ only by rounding, the first wins.
        inertias = np.array([lloyd.sum(result.centers)[2] for result in results])
        return results[np.argmax(inertias <= inertias.min() * (1 + 4 * np.finfo(points.dtype).eps))]

    def _starts(self) -> int:
        explicit = not (isinstance(self.init, str) or callable(self.init))
        if self.n_init == "auto":
            return 1 if explicit or self.init == "k-means++" else _RANDOM_STARTS
        if explicit and self.n_init != 1:
            message = f"init gives the centres, so one start is made and not n_init={self.n_init}."
            warnings.warn(message, RuntimeWarning, stacklevel=5)
        return 1 if explicit else self.n_init

    def _start(self, lloyd: Lloyd, random: RandomState) -> NDArray:
        points, centers = lloyd.points, self.init
        if isinstance(centers, str):
            return lloyd.start(centers, random)
        if callable(centers):
            if points.group.size > 1:
                raise InputError("with comm=, init cannot be a function: no rank has all the rows")
            centers = centers(points.as_given, self.n_clusters, random_state=random)
        centers = check_array(
            on_host(adopt(centers, "init")), dtype=points.dtype, order="C", input_name="init"
        )
        if centers.shape != (self.n_clusters, points.width):
            raise InputError(
                f"The shape of the initial centers {centers.shape} does not match "
                f"n_clusters={self.n_clusters} and the {points.width} features of X."
            )
        return centers

    def _new_points(self, X: Any) -> Points:
        check_is_fitted(self)
        points = Points.checked(self, X, reset=False, centers=len(self.cluster_centers_))
        points.widen_for(self.cluster_centers_)
        return points

    def _for_the_user(self, points: Points, labels: Array) -> Array:
        return points.xp.asarray(labels) if self.keep_on_device else on_host(labels)

    def _warn_of_empty(self, points: Points) -> None:
        used = np.zeros(self.n_clusters, bool)
        for rows in points.slices():
            used[on_host(self.labels_[rows])] = True
        points.group.combine(used, "or")
        if not used.all():
            warnings.warn(
                f"Number of distinct clusters ({used.sum()}) found smaller than n_clusters "
                f"({self.n_clusters}). X may have too few distinct rows.",
                ConvergenceWarning,
                stacklevel=4,
            )
