import numpy as np
import pytest
import sklearn.cluster
from sklearn.exceptions import ConvergenceWarning

from phasefit.mining import KMeans
from phasefit.mining.sweep import KMeansKernel
from tests.mining.samples import assert_same_attributes, blobs

pytestmark = pytest.mark.usefixtures("each_kmeans")


def both(points, weights=None, **parameters):
    ours = KMeans(4, device="cpu", **parameters).fit(points, sample_weight=weights)
    return ours, sklearn.cluster.KMeans(4, **parameters).fit(points, sample_weight=weights)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters", [{}, {"init": "random"}, {"n_init": 3, "tol": 0}, {"max_iter": 2}], ids=str
)
def test_the_same_seed_gives_scikit_learns_clustering(seed, weighted, parameters):
    weights = np.random.default_rng(seed).integers(4, size=600) if weighted else None
    assert_same_attributes(*both(blobs(seed=seed), weights, random_state=seed, **parameters))


def test_new_rows_get_scikit_learns_labels_distances_and_score():
    (ours, theirs), new = both(blobs(), random_state=0), blobs(50, seed=1)
    np.testing.assert_array_equal(ours.predict(new), theirs.predict(new))
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new))
    assert ours.score(new) == pytest.approx(theirs.score(new))


def test_many_float32_rows_far_from_the_origin_match_float64():
    points = blobs(400_000, np.float32, spread=8) + 10_000
    ours = KMeans(4, init=points[:4], max_iter=8, tol=0, device="cpu").fit(points)
    exact = sklearn.cluster.KMeans(4, init=points[:4], max_iter=8, tol=0).fit(points.astype(float))
    assert ours.cluster_centers_.dtype == np.float32
    np.testing.assert_allclose(ours.cluster_centers_, exact.cluster_centers_, rtol=0, atol=5e-3)
    assert np.mean(ours.labels_ != exact.labels_) < 1e-3
    assert ours.inertia_ == pytest.approx(exact.inertia_, rel=1e-4)


def test_an_empty_cluster_takes_the_farthest_row():
    points = blobs()
    assert_same_attributes(*both(points, init=np.vstack([points[:3], [[1e3, 1e3, 1e3]]])))


def test_too_few_distinct_rows_give_a_warning_and_centres_on_them():
    points = np.tile([[0.1, 0.2, 0.3], [5.0, 6.0, 7.0]], (9, 1))
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        model = KMeans(4, random_state=0, device="cpu").fit(points)
    assert model.inertia_ == pytest.approx(0)
    np.testing.assert_allclose(np.unique(model.cluster_centers_.round(9), axis=0), points[:2])


def test_whole_numbers_and_any_layout_give_the_same_centres():
    pixels = (blobs(50_000) * 8 + 128).clip(0, 255).astype(np.uint8)
    expected = sklearn.cluster.KMeans(4, init=pixels[:4] + 0.123, max_iter=3).fit(pixels)
    for layout in (pixels, np.asfortranarray(pixels), np.asfortranarray(pixels, float)):
        model = KMeans(4, init=pixels[:4] + 0.123, max_iter=3, device="cpu").fit(layout)
        assert_same_attributes(model, expected)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"n_clusters": 11}, None, "n_samples=10 should be >= n_clusters=11"),
        ({"init": np.zeros((8, 2))}, None, "shape of the initial centers"),
        ({}, -np.ones(10), "Negative values"),
        ({}, np.ones(9), "sample_weight has shape"),
        ({"init": "random"}, np.arange(10) < 3, "have a weight above zero"),
        ({"device": "tpu"}, None, "device must be"),
    ],
)
def test_what_cannot_be_clustered_is_refused(parameters, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**parameters).fit(blobs(10), sample_weight=weights)


@pytest.mark.parametrize("start", ["k-means++", blobs(4)], ids=["seeded", "given"])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN in row 417"), (1e200, "overflow")])
def test_a_bad_value_is_found_by_whichever_pass_comes_first(start, value, message):
    points, fitted = blobs(), KMeans(4, device="cpu").fit(blobs())
    points[417, 2] = value
    for method in (
        KMeans(4, init=start, tol=0, device="cpu").fit,
        fitted.predict,
        fitted.transform,
    ):
        with pytest.raises(ValueError, match=message):
            method(points)


def test_a_sweep_times_its_kernel_and_notices_a_wrong_answer(monkeypatch):
    kernel = KMeansKernel(blobs(400_000, np.float32), 4, "cpu")
    defaults = {name: values[0] for name, values in kernel.space.items()}
    kernel.compile(defaults)
    assert len(kernel.time(defaults, repeats=2).samples_s) == 2
    assert kernel.is_right(defaults)
    monkeypatch.setattr(kernel, "_centers", kernel._centers[::-1].copy())
    assert not kernel.is_right(defaults)
