"""Fits on the CPU that use matrix products, bounds and sparse rows, against scikit-learn."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn.cluster
import sklearn.decomposition
import sklearn.mixture
from scipy import sparse
from scipy.spatial.distance import cdist

from phasefit.errors import InputError
from phasefit.mining import PCA, GaussianMixture, KMeans
from phasefit.mining.cpu.bounds import BoundedClusters
from phasefit.mining.points import Points
from tests.mining.samples import assert_same_attributes, blobs

pytestmark = [
    pytest.mark.usefixtures("short_blocks"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.mark.parametrize(("width", "count"), [(6, 70), (130, 5), (13, 41), (300, 19)])
@pytest.mark.parametrize("offset", [0, 1e5])
def test_bounds_and_pruned_seeds_change_no_answer(either_way, width, count, offset):
    points = blobs(3000, width=width, centers=9, spread=4 / width**0.5) + offset
    for weights in (None, np.arange(3000) % 3):
        ours = KMeans(count, random_state=1, device="cpu").fit(points, sample_weight=weights)
        theirs = sklearn.cluster.KMeans(count, random_state=1).fit(points, sample_weight=weights)
        assert theirs.n_iter_ > 5
        assert_same_attributes(ours, theirs)


def test_rows_with_a_margin_left_are_not_measured_again():
    rows = blobs(2000, spread=0.5)
    clusters, centers = BoundedClusters(Points(rows, "cpu"), None, 5), rows[:5].copy()
    before = cdist(rows, centers).argmin(axis=1)
    clusters.sum(centers)
    rows[:] = centers[0]  # Any row that is looked at again now goes to the first centre.
    after = clusters.label(centers + 0.01)[0]
    assert 0 < np.mean(after != before) < 0.1 and not after[after != before].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_number_of_rows_columns_and_centres_is_measured_right(dtype):
    random = np.random.default_rng(0)
    for count in (1, 2, 4, 5, 8, 9, 16, 17, 31, 33, 49, 130):
        for width in (1, 11, 12, 257):
            rows = random.normal(5, size=(random.integers(1, 1200), width)).astype(dtype)
            centers = random.normal(5, size=(count, width)).astype(dtype)
            clusters, exact = (
                BoundedClusters(Points(rows, "cpu"), None, count),
                cdist(rows, centers),
            )
            distances = np.empty(exact.shape, dtype)
            clusters.measure(centers, distances)
            np.testing.assert_allclose(distances, exact, rtol=1e-4)
            assert np.array_equal(clusters.label(centers)[0], exact.argmin(axis=1))


@pytest.mark.parametrize("apart", [30, 10_000])
def test_near_centres_far_from_the_others_are_told_apart_in_float32(either_way, apart):
    points = blobs(900, np.float32, width=130, centers=6, spread=0.3)
    points[::2] += apart
    exact, start = points.astype(float), {"max_iter": 3, "tol": 0}
    theirs = sklearn.cluster.KMeans(8, init=exact[:8], **start).fit(exact)
    ours = KMeans(8, init=points[:8], device="cpu", **start).fit(points)
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-5)
    np.testing.assert_allclose(ours.transform(points), cdist(exact, ours.cluster_centers_), 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("seed", "copies"), [(0, 70), (1, 70), (2, 9000)])
def test_kmeans_ends_once_every_row_is_on_a_centre(each_kmeans, dtype, seed, copies):
    points = np.repeat(np.random.default_rng(seed).normal(size=(3, 3)), copies, axis=0).astype(
        dtype
    )
    model = KMeans(4, tol=0, random_state=0, device="cpu").fit(points)
    assert model.n_iter_ <= 3 and len(set(model.labels_)) == 3 and model.inertia_ < 1e-10 * copies


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_a_wide_mixture_is_scikit_learns(kind):
    points = blobs(1500, width=110, centers=3, spread=0.4) + 50
    settings = {"covariance_type": kind, "max_iter": 3, "random_state": 0}
    ours = GaussianMixture(3, device="cpu", **settings).fit(points)
    theirs = sklearn.mixture.GaussianMixture(3, **settings).fit(points)
    assert_same_attributes(ours, theirs, 1e-6)
    np.testing.assert_allclose(ours.predict_proba(points), theirs.predict_proba(points), atol=1e-7)


@pytest.mark.parametrize("shape", [(1100, 1001), (300, 1001)])
@pytest.mark.parametrize("solver", ["auto", "arpack"])
def test_a_few_components_of_very_wide_rows_are_scikit_learns(shape, solver):
    points = blobs(shape[0], width=shape[1], centers=3, spread=0.2) + 1000
    settings = {"n_components": 6, "svd_solver": solver, "random_state": 0}
    theirs = sklearn.decomposition.PCA(**settings).fit(points)
    assert_same_attributes(PCA(device="cpu", **settings).fit(points), theirs, 1e-6)


def test_subspace_iteration_keeps_small_variances_and_stops_early_in_float32():
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(1001, 4)))[0].T
    points = (random.normal(size=(1200, 4)) * [300, 30, 3, 1] @ axes + 100).astype(np.float32)
    ours = PCA(6, random_state=0, device="cpu").fit(points)
    exact = np.linalg.svd(points - points.mean(axis=0, dtype=float), compute_uv=False)[:4]
    np.testing.assert_allclose(ours.singular_values_[:4], exact, rtol=1e-4)
    np.testing.assert_allclose(ours.components_ @ ours.components_.T, np.eye(6), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "count"), [(1000, 7), (1000, None), (90, 7), (90, None)])
def test_wide_rows_are_decomposed_exactly(dtype, rows, count):
    scales = np.geomspace(10, 0.01, 300)
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    points = (scales * blobs(rows, width=300, spread=1) @ mixing + 100).astype(dtype)
    ours = PCA(count, device="cpu").fit(points)
    exact = sklearn.decomposition.PCA(count, svd_solver="full").fit(points.astype(float))
    tolerance = 1e-4 if dtype == np.float32 else 1e-8
    for name in ("explained_variance_", "explained_variance_ratio_", "noise_variance_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(exact, name), tolerance, 1e-15)
    np.testing.assert_allclose(ours.components_[:5], exact.components_[:5], atol=tolerance)
    identity = np.eye(ours.n_components_)
    np.testing.assert_allclose(ours.components_ @ ours.components_.T, identity, atol=tolerance)


def documents(rows, width, kind=sparse.csr_array):
    random = np.random.default_rng(0)
    topics = random.uniform(1, 5, (5, width)) * (random.random((5, width)) < 20 / width)
    counts = topics[random.integers(5, size=rows)] * random.poisson(0.7, (rows, width))
    return kind(counts)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_kmeans_is_scikit_learns(either_way, kind):
    points, weights = documents(900, 200, kind), np.arange(900) % 3
    ours = KMeans(7, random_state=0).fit(points, sample_weight=weights)
    theirs = sklearn.cluster.KMeans(7, random_state=0).fit(points, sample_weight=weights)
    assert_same_attributes(ours, theirs)
    np.testing.assert_allclose(ours.transform(points), theirs.transform(points), atol=1e-6)
    assert ours.score(points) == pytest.approx(theirs.score(points))


@pytest.mark.parametrize("shape", [(900, 40), (900, 1200), (30, 200)])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_sparse_pca_is_that_of_the_dense_rows(shape, dtype):
    points = documents(*shape).astype(dtype)
    ours, exact = (
        PCA(4, random_state=0).fit(points),
        sklearn.decomposition.PCA(4, svd_solver="full"),
    )
    expected = exact.fit_transform(points.toarray().astype(float))
    assert_same_attributes(ours, exact, 1e-4)
    np.testing.assert_allclose(ours.transform(points), expected, atol=2e-3)


def test_sparse_rows_too_many_to_make_dense_are_fitted():
    rows = np.arange(50_000)
    columns = (rows % 2 * 400_000)[:, None] + np.column_stack([0 * rows, 1 + rows])
    points = sparse.csr_array((np.tile([5.0, 1.0], len(rows)), (rows.repeat(2), columns.ravel())))
    assert 8 * points.shape[0] * points.shape[1] > 2**37
    labels = KMeans(2, random_state=0).fit_predict(points)
    assert np.array_equal(labels ^ labels[0], rows % 2)
    assert PCA(1, random_state=0).fit(points).explained_variance_ == pytest.approx(12.5, rel=1e-4)


@pytest.mark.parametrize("model", [KMeans(3, tol=0), PCA(3)])
def test_a_bad_value_in_sparse_rows_is_named(either_way, model):
    points = documents(900, 40).tolil()
    points[417, 2] = np.nan
    with pytest.raises(InputError, match="NaN in row 417, column 2"):
        model.fit(points)


def test_small_fits_compile_nothing(tmp_path):
    script = """
from phasefit.mining import PCA, GaussianMixture, KMeans
from tests.mining.samples import COVARIANCE_TYPES, blobs
points = blobs(5000)
PCA().fit_transform(KMeans(5).fit_transform(points))
for kind in COVARIANCE_TYPES:
    GaussianMixture(3, covariance_type=kind).fit(points).bic(points)
"""
    environment = os.environ | {"PHASEFIT_CACHE": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(
        [sys.executable, "-c", script], env=environment, check=True, cwd=Path(__file__).parents[2]
    )
    assert not list(tmp_path.iterdir())
