import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import load_sample_image

from phasefit.datasets.catalog import GRAPHS, generate_graph, generate_table
from phasefit.errors import InputError

SIZES = {"kronecker": {"scale": 6}, "grid": {"side": 9}, "mesh": {"side": 4}}


def as_networkx(edges):
    return nx.Graph(zip(edges.sources.tolist(), edges.targets.tolist(), strict=True))


@pytest.mark.parametrize("name", sorted(set(GRAPHS) - {"pixel_graph"}))
def test_a_seed_fixes_a_graph(name):
    size = SIZES.get(name, {"vertices": 100})
    first, again, other = (generate_graph(name, seed=seed, **size) for seed in (1, 1, 2))
    assert np.array_equal(first[:3], again[:3])
    assert not np.array_equal(first[:3], other[:3])
    assert 0 <= np.min(first[:2]) < np.max(first[:2]) < first.num_vertices
    assert 1 <= first.weights.min() < first.weights.max() <= 255


def test_kronecker_draws_its_quadrants_as_graph500_does():
    edges = generate_graph("kronecker", scale=1, edge_factor=100_000)
    shares = np.bincount(2 * edges.sources + edges.targets) / len(edges.sources)
    assert np.sort(shares) == pytest.approx([0.05, 0.19, 0.19, 0.57], abs=0.005)


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("grid", {"side": 4, "keep": 1}, nx.grid_2d_graph(4, 4)),
        ("mesh", {"side": 3, "shuffled": True}, nx.grid_graph((3, 3, 3))),
        ("mesh", {"side": 2, "diagonals": True}, nx.complete_graph(8)),
        ("chains", {"vertices": 9, "count": 2}, nx.path_graph(9)),
        ("stars", {"vertices": 6}, nx.star_graph(5)),
        ("small_world", {"vertices": 11, "rewired": 0}, nx.circulant_graph(11, [1, 2, 3, 4])),
    ],
)
def test_regular_shapes_equal_networkxs(name, parameters, expected):
    assert nx.is_isomorphic(as_networkx(generate_graph(name, **parameters)), expected)


def test_a_photograph_gives_pixels_and_a_weighted_grid():
    image = load_sample_image("flower.jpg").astype(int)
    assert np.allclose(generate_table("pixels", photo="flower")[641], image[1, 1] / 255)
    edges = generate_graph("pixel_graph", photo="flower")
    assert len(edges.sources) == 426 * 640 + 427 * 639
    below = edges.weights[(edges.sources == 641) & (edges.targets == 1281)]
    assert below.tolist() == [1 + np.abs(image[1, 1] - image[2, 1]).sum()]


def test_tables_have_their_shapes():
    assert generate_table("digits").shape == (1797, 64)
    assert len(np.unique(generate_table("blobs", rows=99, clusters=4, spread=0), axis=0)) == 4


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("kroneker", {}, "no generator 'kroneker'.*kronecker"),
        ("kronecker", {"scal": 3}, "no parameter 'scal'.*scale"),
        ("kronecker", {}, "needs the parameter 'scale'"),
        ("kronecker", {"scale": "3"}, "scale .* whole number"),
        ("kronecker", {"scale": 3, "directed": "no"}, "true or false"),
        ("kronecker", {"scale": 30, "edge_factor": 10**6}, "GiB of memory"),
        ("uniform", {"vertices": 0}, "at least one vertex"),
        ("grid", {"side": 10**9}, "fewer than 2"),
        ("pixel_graph", {"photo": "cat"}, "'china' or 'flower'"),
    ],
)
def test_a_bad_entry_is_named(name, parameters, message):
    with pytest.raises(InputError, match=message):
        generate_graph(name, **parameters)
