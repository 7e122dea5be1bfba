import numpy as np

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def blobs(rows=600, dtype=np.float64, width=3, centers=4, spread=3.0, seed=0):
    """Overlapping groups with correlated columns. Tests of one width share their kernels."""
    random = np.random.default_rng(seed)
    middles = spread * random.normal(size=(centers, width))
    noise = random.normal(size=(rows, width)) @ (np.eye(width) + 0.3 * np.tri(width, k=-1))
    return (middles[random.integers(centers, size=rows)] + noise).astype(dtype)


def assert_same_attributes(ours, theirs, tolerance=1e-8):
    """Every public fitted attribute of scikit-learn's estimator, in shape and in value."""
    names = [name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")]
    assert len(names) > 3
    for name in names:
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert np.shape(found) == np.shape(expected), name
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=name)
