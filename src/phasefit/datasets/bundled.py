"""Real data that scikit-learn ships, so that the default pipeline needs no network.

The photographs are under CC BY 2.0, and scikit-learn credits them to danielbuechele. The digits
are a part of E. Alpaydin's set in the UCI Machine Learning Repository.
"""

import numpy as np

from phasefit.datasets.edges import Edges
from phasefit.datasets.spatial import lattice
from phasefit.errors import InputError

_PHOTOS = ("china", "flower")


def pixels(photo: str = "china") -> np.ndarray:
    """A photograph's 273,280 pixels, as rows of red, green and blue from 0 to 1."""
    return _image(photo).reshape(-1, 3) / 255


def pixel_graph(photo: str = "china", stride: int = 1) -> Edges:
    """Every `stride`-th pixel, joined to its four neighbours by 1 + their L1 colour distance."""
    if stride < 1:
        raise InputError("pixel_graph needs a stride of at least 1")
    image = _image(photo)[::stride, ::stride]
    colours = image.reshape(-1, 3).astype(np.float32)
    sources, targets = lattice(image.shape[:2])
    weights = 1 + np.abs(colours[sources] - colours[targets]).sum(axis=1)
    return Edges(sources, targets, weights, len(colours), directed=False)


def digits() -> np.ndarray:
    """1,797 handwritten digits, as rows of 8 × 8 grey levels from 0 to 16."""
    from sklearn.datasets import load_digits

    return np.ascontiguousarray(load_digits().data)


def _image(photo: str) -> np.ndarray:
    from sklearn.datasets import load_sample_image

    if photo not in _PHOTOS:
        raise InputError(f"photo must be {' or '.join(map(repr, _PHOTOS))}, not {photo!r}")
    return load_sample_image(f"{photo}.jpg")
