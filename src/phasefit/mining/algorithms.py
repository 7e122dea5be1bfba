"""The estimators as functions of a table, for the pipeline and `phasefit mine`."""

import warnings
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from phasefit.mining.results import Model, estimator
from phasefit.registry import describe


def kmeans(
    matrix: NDArray,
    components: int = 8,
    *,
    max_iter: int | None = None,
    starts: int = 1,
    seed: int = 0,
    device: str = "auto",
    options: Mapping[str, Any] | None = None,
) -> Model:
    model = estimator("kmeans", components, "full", max_iter, starts, seed, device)
    return model.set_params(options=options).fit(matrix)


def em(
    matrix: NDArray,
    components: int = 2,
    covariance: str = "full",
    *,
    max_iter: int | None = None,
    starts: int = 1,
    seed: int = 0,
    device: str = "auto",
) -> Model:
    return estimator("em", components, covariance, max_iter, starts, seed, device).fit(matrix)


def pca(
    matrix: NDArray, components: int | None = None, *, seed: int = 0, device: str = "auto"
) -> Model:
    if components and components > min(matrix.shape):
        components = min(matrix.shape)
        warnings.warn(f"this table has only {components} principal components", stacklevel=2)
    return estimator("pca", components, seed=seed, device=device).fit(matrix)


def _rows_visited(matrix: NDArray, model: Any) -> int:
    return len(matrix) * model.n_iter_


describe(kmeans, work=_rows_visited)
describe(em, work=_rows_visited)
describe(pca)
