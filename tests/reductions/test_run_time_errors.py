"""Where the plain function raises, so does the translated one, and memory stays intact."""

import math
import pickle

import numpy as np
import pytest

from phasefit import reduction
from tests.reductions.compare import agree, everywhere, on_cpu


@reduction
def count(keys, counts):
    for i in range(len(keys)):
        counts[keys[i]] += 1


@reduction
def copy(x, out):
    for i in range(len(x)):
        out[i] = x[i]


@everywhere
@pytest.mark.parametrize("key", [4, -5, 2**40, -(2**63)])
def test_an_index_out_of_range_leaves_the_object_as_it_was(key, placement):
    keys, memory = np.arange(200) % 8 - 4, np.zeros(12, int)
    keys[137] = key
    with pytest.raises(
        IndexError, match=r"line 16: `counts\[keys\[i\]\]`.* iteration 137"
    ) as caught:
        count(keys, memory[4:8], **placement)
    assert not memory.any()
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)


@everywhere
def test_a_short_output_is_not_overrun(placement):
    memory = np.zeros(256)
    copy(np.ones(192), memory[:192], **placement)
    memory[:] = 0
    with pytest.raises(IndexError):
        copy(np.ones(192), memory[:191], **placement)
    assert not memory[191:].any()


@on_cpu
def test_an_index_that_no_row_reaches_is_no_error(placement):
    @reduction
    def guarded(x, empty, far):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 1:
                total += empty[far]
            total += empty[i] if x[i] > 1 else 1
            if x[i] < 2:
                continue
            total += empty[far]
        return total

    agree(guarded, (np.ones(200), np.zeros(0), 2**44), placement)


@reduction
def apply(function, x):
    total = 0.0
    for i in range(len(x)):
        total += function(x[i])
    return total


def positive(value):
    if value <= 0:
        raise KeyError("not positive")
    return value


@on_cpu
@pytest.mark.parametrize(
    ("function", "bad", "error"),
    [
        (int, math.nan, ValueError),
        (math.floor, math.inf, OverflowError),
        (math.log, 0.0, ValueError),
        (math.sqrt, -1.0, ValueError),
        (math.exp, 1e3, ValueError),
        (lambda v: 1 / float(v), 0.0, ZeroDivisionError),
        (lambda v: 7 % int(v), 0.0, ZeroDivisionError),
        (lambda v: int(v) ** 3 % 7, 1e7, OverflowError),
        (lambda v: 1 << int(v), 64.0, OverflowError),
        (positive, -1.0, KeyError),
    ],
)
def test_bad_arithmetic_names_its_row(function, bad, error, placement):
    x = np.ones(100)
    agree(apply, (function, x), placement)
    x[70] = bad
    with pytest.raises(error, match="iteration 70"):
        apply(function, x, **placement)


@on_cpu
def test_a_value_too_large_for_its_output_is_an_error(placement):
    with pytest.raises(OverflowError, match="int8"):
        copy(np.arange(200), np.zeros(200, np.int8), **placement)


def test_a_python_integer_never_wraps():
    @reduction
    def factorial(n):
        product = 1
        for i in range(1, n + 1):
            product *= i
        return product

    assert factorial(20, device="cpu") == math.factorial(20)
    with pytest.raises(OverflowError, match="64 bits"):
        factorial(21, device="cpu")


def test_a_narrow_object_wraps_with_a_warning_as_numpy_does():
    counts = np.zeros(1, np.uint8)
    with pytest.warns(RuntimeWarning, match="overflowed uint8"):
        count(np.zeros(300, int), counts, device="cpu")
    assert counts[0] == 300 - 256


def test_a_nan_that_would_make_the_order_matter_is_an_error():
    @reduction
    def largest(x):
        best = 0.0
        for i in range(len(x)):
            best = max(x[i], best)
        return best

    assert largest(np.array([1.0, 3.0, 2.0]), device="cpu") == 3
    with pytest.raises(ValueError, match="NaN"):
        largest(np.array([3.0, np.nan, 2.0]), device="cpu")


def test_rows_that_meet_through_a_negative_index_are_an_error():
    @reduction
    def squares(out):
        for i in range(-3, 3):
            out[i] = i * i

    with pytest.raises(IndexError, match="negative"):
        squares(np.zeros(4), device="cpu")
