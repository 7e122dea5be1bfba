"""The Gaussian mixture estimator."""

import contextlib
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.mixture
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from phasefit import progress
from phasefit.errors import InputError
from phasefit.mining import blas, passes
from phasefit.mining.em import Estimation, Mixture, Moments
from phasefit.mining.kmeans import KMeans
from phasefit.mining.lloyd import Lloyd
from phasefit.mining.points import Points
from phasefit.placement.ranks import collective
from phasefit.reductions.cuda.residence import on_host


@dataclass(frozen=True)
class _Fit:
    mixture: Mixture
    bounds: list[float]
    converged: bool


class GaussianMixture(sklearn.mixture.GaussianMixture):
    """scikit-learn's GaussianMixture, on the CPU or a GPU: `device` is "auto", "cpu" or "cuda".

    float32 data gives float32 parameters, unless a covariance is too near singular for them.

    With `comm`, an mpi4py communicator, every rank calls `fit` with its own rows. With
    `keep_on_device`, a GPU's answers for each row stay there as CuPy arrays.
    """

    keep_on_device = False  # For estimators that were pickled without it.

    _parameter_constraints: ClassVar[dict] = {
        **sklearn.mixture.GaussianMixture._parameter_constraints,
        "device": [str],
        "comm": "no_validation",
        "keep_on_device": ["boolean"],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: int | RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        device: str = "auto",
        comm: Any = None,
        keep_on_device: bool = False,
    ) -> None:
        super().__init__(
            n_components,
            covariance_type=covariance_type,
            tol=tol,
            reg_covar=reg_covar,
            max_iter=max_iter,
            n_init=n_init,
            init_params=init_params,
            weights_init=weights_init,
            means_init=means_init,
            precisions_init=precisions_init,
            random_state=random_state,
            warm_start=warm_start,
            verbose=verbose,
            verbose_interval=verbose_interval,
        )
        self.device = device
        self.comm = comm
        self.keep_on_device = keep_on_device

    @collective
    def fit(self, X: Any, y: None = None) -> Self:
        self._validate_params()
        resume = self.warm_start and hasattr(self, "converged_")
        points = Points.checked(
            self, X, reset=not resume, min_rows=2, comm=self.comm, centers=self.n_components
        )
        if points.total < self.n_components:
            raise InputError(
                f"Expected n_samples >= n_components but got n_components = {self.n_components}, "
                f"n_samples = {points.total}"
            )
        estimation = Estimation(points, self.covariance_type, self.reg_covar)
        if resume:
            points.widen_for(self.means_)
            fits = [self._converge(estimation, self._fitted(points), self.lower_bound_)]
        else:
            random = points.random(self.random_state)
            starts = (self._start(estimation, random) for _ in range(self.n_init))
            fits = [self._converge(estimation, start, -math.inf) for start in starts]
        self._adopt(max(fits, key=lambda fit: fit.bounds[-1:]), points)
        if self.max_iter and not self.converged_:
            warnings.warn(
                f"The best start did not converge in max_iter={self.max_iter} iterations. "
                "Raise max_iter or tol, or start elsewhere.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def fit_predict(self, X: Any, y: None = None) -> NDArray:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> NDArray:
        points = self._new_points(X)
        labels = points.result(self.keep_on_device, np.intp)
        self._judge(points, labels, None, None)
        return labels

    def score_samples(self, X: Any) -> NDArray:
        points = self._new_points(X)
        likelihoods = points.result(self.keep_on_device, points.dtype)
        self._judge(points, None, likelihoods, None)
        return likelihoods

    def predict_proba(self, X: Any) -> NDArray:
        points = self._new_points(X)
        probabilities = points.result(self.keep_on_device, points.dtype, len(self.means_))
        self._judge(points, None, None, probabilities)
        return probabilities

    def score(self, X: Any, y: None = None) -> float:
        points = self._new_points(X)
        return self._judge(points, None, None, None) / points.count

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    @blas.one_thread()
    def _start(self, estimation: Estimation, random: RandomState) -> Mixture:
        """The parameters that the user gave, and estimates of the others."""
        given = self._given(estimation.points.width)
        known = {name: estimation.xp.asarray(values) for name, values in given.items()}
        if len(known) == 3:
            return Mixture(**known)
        moments = self._first_moments(estimation, random)
        factors = known["factors"] if "factors" in known else estimation.mixture(moments).factors
        estimate = Mixture(moments.totals / estimation.points.total, moments.means, factors)
        return replace(estimate, **known)

    def _given(self, width: int) -> dict[str, NDArray]:
        """The checked parts of a `Mixture` that `weights_init` and the like describe."""
        count, known = self.n_components, {}
        if self.weights_init is not None:
            known["weights"] = weights = _checked(self.weights_init, "weights", (count,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise InputError("weights_init must be normalized: none negative, and a sum of 1")
        if self.means_init is not None:
            known["means"] = _checked(self.means_init, "means", (count, width))
        if self.precisions_init is not None:
            shape = {
                "full": (count, width, width),
                "tied": (width, width),
                "diag": (count, width),
                "spherical": (count,),
            }[self.covariance_type]
            precisions = _checked(self.precisions_init, "precisions", shape)
            known["factors"] = _factors_of(self._expanded(precisions, width))
        return known

    def _first_moments(self, estimation: Estimation, random: RandomState) -> Moments:
        points, count = estimation.points, self.n_components
        if self.init_params == "kmeans":
            lloyd = Lloyd(points, None, count)
            centers = KMeans(count, random_state=random)._cluster(lloyd).centers
            return estimation.from_labels(lloyd.label(centers)[0], centers)
        if self.init_params == "random":
            return estimation.from_random_shares(count, random)
        if self.init_params == "k-means++":
            return estimation.from_rows(Lloyd(points, None, count).start("k-means++", random))
        return estimation.from_rows(points.take(random.choice(points.total, count, replace=False)))

    @blas.one_thread()
    def _converge(self, estimation: Estimation, mixture: Mixture, bound: float) -> _Fit:
        bounds = [bound]
        for iteration, step in enumerate(estimation.iterations(mixture, self.max_iter), start=1):
            mixture, bound = step
            change = bound - bounds[-1]
            bounds.append(bound)
            progress.report(iteration, "iterations", self.max_iter)
            if self.verbose and iteration % self.verbose_interval == 0:
                print(f"Iteration {iteration}, log likelihood {bound:.5f}, change {change:.5f}")
            if abs(change) < self.tol:
                return _Fit(mixture, bounds[1:], converged=True)
        return _Fit(mixture, bounds[1:], converged=False)

    def _adopt(self, fit: _Fit, points: Points) -> None:
        mixture = fit.mixture.moved(on_host)
        factors = mixture.factors
        if factors.ndim == 2:
            precisions, covariances = factors**2, factors**-2
        else:
            roots = np.stack([lapack.dtrtri(factor)[0] for factor in factors])
            precisions, covariances = factors @ factors.mT, roots.mT @ roots
        self.weights_ = points.parameter(mixture.weights)
        self.means_ = points.parameter(mixture.means)
        self.covariances_ = points.parameter(self._condensed(covariances))
        self.precisions_ = points.parameter(self._condensed(precisions))
        self.precisions_cholesky_ = points.parameter(self._condensed(factors))
        self.converged_ = fit.converged
        self.n_iter_ = len(fit.bounds)
        self.lower_bound_ = fit.bounds[-1] if fit.bounds else -math.inf
        self.lower_bounds_ = fit.bounds

    def _fitted(self, points: Points) -> Mixture:
        factors = self._expanded(self.precisions_cholesky_, self.means_.shape[1])
        if factors.ndim == 3 and np.tril(factors, -1).any():  # Set by hand, to another factor.
            factors = _factors_of(np.asarray(factors, float) @ factors.mT)
        mixture = Mixture(self.weights_, self.means_, factors)
        return mixture.moved(lambda part: points.xp.asarray(part, np.float64))

    def _expanded(self, values: NDArray, width: int) -> NDArray:
        """From scikit-learn's shape for the covariance type to one entry for each component."""
        if self.covariance_type == "tied":
            return np.broadcast_to(values, (self.n_components, width, width))
        if self.covariance_type == "spherical":
            return np.broadcast_to(values[:, None], (self.n_components, width))
        return values

    def _condensed(self, values: NDArray) -> NDArray:
        if self.covariance_type == "tied":
            return values[0]
        return values[:, 0] if self.covariance_type == "spherical" else values

    def _new_points(self, X: Any) -> Points:
        check_is_fitted(self)
        points = Points.checked(self, X, reset=False, centers=len(self.means_))
        points.widen_for(self.means_)
        return points

    def _judge(self, points: Points, *outputs: NDArray | None) -> float:
        total = passes.judge_rows(points, *self._fitted(points).arguments(points), *outputs)
        return points.finite(float(total))


def _checked(values: Any, kind: str, shape: tuple[int, ...]) -> NDArray:
    name = f"{kind}_init"
    array = check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    if array.shape != shape:
        raise InputError(f"{name} should have the shape of {shape}, but got {array.shape}")
    return array


def _factors_of(precisions: NDArray) -> NDArray:
    if precisions.ndim == 2 and precisions.min() > 0:
        return np.sqrt(precisions)
    if precisions.ndim == 3 and np.allclose(precisions, precisions.mT):
        with contextlib.suppress(np.linalg.LinAlgError):
            # Reversing both axes turns the lower Cholesky factor into the upper one that is wanted.
            return np.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1]
    raise InputError("precisions_init should be positive, or symmetric, positive-definite matrices")
