import pickle
import re

import numpy as np
import pytest

from phasefit import reduction
from tests.reductions.compare import agree, everywhere, on_cpu

SCALE = 2


@reduction
def tally(x, edges, sums, labels, weight=1.0):
    """Sum each row into the bin of its first value."""
    sums[:] = 0
    total = 0.0
    for i in range(x.shape[0]):
        place = 0
        while place < len(edges) and x[i, 0] >= edges[place]:
            place += 1
        labels[i] = place
        for j in range(x.shape[1]):
            sums[place, j] += weight * x[i, j]
        total += x[i, 0]
    return total


def arguments(rows=150):
    x = np.random.default_rng(0).random((rows, 3))
    return x, np.array([0.2, 0.7]), np.ones((3, 3)), np.zeros(rows, np.int32)


def test_it_still_looks_like_the_function():
    assert (tally.__name__, tally.__doc__) == ("tally", tally.py_func.__doc__)
    assert pickle.loads(pickle.dumps(tally)) is tally
    x, edges, sums, labels = arguments()
    tally(x, edges, labels=labels, sums=sums, weight=2)
    np.testing.assert_allclose(sums.sum(axis=0), 2 * x.sum(axis=0))


def test_explain_gives_each_role_and_changes_nothing():
    given = arguments()
    text = tally.explain(*given, device="cpu")
    for name, role in {
        "x": "streamed input",
        "edges": "broadcast parameter",
        "weight": "broadcast parameter",
        "place": "private temporary",
        "labels": "per-row output",
        "sums": r"reduction object \(\+.*data-dependent index",
        "total": r"reduction object \(\+, in float64\), float64",
    }.items():
        assert re.search(rf"^  {name} +{role}", text, re.MULTILINE), text
    assert "plan for cpu" in text
    assert (given[2] == 1).all() and not given[3].any()


def test_source_needs_no_gpu():
    assert "__global__" in tally.source(*arguments(), target="cuda")
    assert "define" in tally.source(*arguments(), target="cpu")
    with pytest.raises(ValueError, match="target"):
        tally.source(*arguments(), target="gpu")


@pytest.mark.parametrize("options", [{"tiles": 2}, {"tile": 5}, {"threads": 0}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tally(*arguments(), device="cpu", options=options)


@everywhere
@pytest.mark.parametrize("rows", [0, 1, 64, 65])
def test_any_number_of_rows(rows, placement):
    agree(tally, arguments(rows), placement)


@on_cpu
def test_any_layout(placement, tmp_path):
    x, *rest = arguments()
    np.save(tmp_path / "x.npy", x)
    packed = np.zeros(len(x), [("flag", "u1"), ("x", "f8", 3)])
    packed["x"] = x
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for view in (x.copy("F"), x[::-1, ::-1], packed["x"], np.broadcast_to(x[0], x.shape), mapped):
        view.flags.writeable = False
        agree(tally, (view, *rest), placement)
    sums, labels = np.zeros((3, 6)), np.zeros(2 * len(x), np.int32)
    tally(x, rest[0], sums[:, ::2].T, labels[::-2], **placement)
    tally.py_func(x, *rest)
    np.testing.assert_allclose(sums[:, ::2].T, rest[1])
    np.testing.assert_array_equal(labels[::-2], rest[2])


def test_globals_and_closures_are_read_at_each_call(monkeypatch):
    offset = 1

    def shifted(value):
        return value + offset

    @reduction
    def total(x):
        result = 0
        for i in range(len(x)):
            result += shifted(x[i]) * SCALE - offset
        return result

    assert total(np.arange(4)) == 16
    offset = 0
    assert total(np.arange(4)) == 12
    monkeypatch.setitem(globals(), "SCALE", 0.5)
    assert total(np.arange(4)) == 3


def test_an_outer_while_repeats_the_loop():
    @reduction
    def geometric_median(x):
        guess, moved = 0.0, 1.0
        while moved > 1e-3:
            pull = weight = 0.0
            for value in x:
                pull += value / abs(value - guess)
                weight += 1 / abs(value - guess)
            guess, moved = pull / weight, abs(pull / weight - guess)
        return guess

    agree(geometric_median, (np.array([1.0, 2.5, 3.0, 9.0]),), {})
