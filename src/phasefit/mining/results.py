"""Estimators by name, and what they found as tables, for the command line and the pipeline."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from phasefit.errors import InputError
from phasefit.files import replacing
from phasefit.mining.kmeans import KMeans
from phasefit.mining.mixture import GaussianMixture
from phasefit.mining.pca import PCA

Model = KMeans | GaussianMixture | PCA

_SUFFIXES = (".csv", ".parquet", ".npy")


def estimator(
    algorithm: str,
    components: int | None = None,
    covariance: str = "full",
    max_iter: int | None = None,
    starts: int = 1,
    seed: int = 0,
    device: str = "auto",
) -> Model:
    model: Model
    if algorithm == "pca":
        return PCA(components, random_state=seed, device=device)
    if algorithm == "kmeans":
        model = KMeans(components or 8)
    elif algorithm == "em":
        model = GaussianMixture(components or 2, covariance_type=covariance)
    else:
        raise InputError(f"the algorithm must be kmeans, em or pca, not {algorithm!r}")
    return model.set_params(
        max_iter=max_iter or model.max_iter, n_init=starts, random_state=seed, device=device
    )


def headline(model: Model) -> str:
    if isinstance(model, PCA):
        share = model.explained_variance_ratio_.sum()
        return f"the components explain {share:.2%} of the variance"
    if isinstance(model, KMeans):
        return f"inertia {model.inertia_:.8g} after {model.n_iter_} iterations"
    return f"log likelihood {model.lower_bound_:.8g} a row after {model.n_iter_} iterations"


def summary(model: Model, columns: Sequence[str]) -> pd.DataFrame:
    """A row for each cluster or component: its size, then its centre or axis."""
    if isinstance(model, PCA):
        vectors = model.components_
        sizes = {"variance": model.explained_variance_, "share": model.explained_variance_ratio_}
    elif isinstance(model, KMeans):
        vectors = model.cluster_centers_
        sizes = {"rows": np.bincount(model.labels_, minlength=len(vectors))}
    else:
        vectors, sizes = model.means_, {"weight": model.weights_}
    return pd.concat([pd.DataFrame(sizes), pd.DataFrame(vectors, columns=list(columns))], axis=1)


def check_destination(path: Path, source: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(_SUFFIXES)}")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{path} is the input. Write the results to another file.")


def write_rows(path: Path, model: Model, fitted: NDArray) -> None:
    """Write each fitted row's label, or its scores on the components."""
    if isinstance(model, PCA):
        values, names = model.transform(fitted), model.get_feature_names_out()
    else:
        values = model.labels_ if isinstance(model, KMeans) else model.predict(fitted)
        names = ["label"]
    frame = pd.DataFrame(values, columns=names, copy=False)
    with replacing(path) as temporary, temporary.open("wb") as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, values)
            case ".parquet":
                frame.to_parquet(file, index=False)
            case _:
                frame.to_csv(file, index=False)
