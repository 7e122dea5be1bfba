"""The CPU's own vector functions, beside NumPy's in extended precision."""

import math

import numpy as np
import pytest
import scipy.special

from phasefit import reduction
from tests.reductions.compare import VECTOR

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 3.0, -3.0, 1e-40, 1e38, np.inf, -np.inf, np.nan]


def root_cubed(x):
    return x**1.5


def apply(function, x, y=None):
    @reduction
    def each(x, y, out):
        for i in range(len(x)):
            out[i] = function(x[i]) if y is None else function(x[i], y[i])

    out = np.empty_like(x)
    each(x, y, out, **VECTOR)
    return out


def samples(dtype, seed=0):
    """Ordinary numbers of several sizes, and random bit patterns."""
    draw = np.random.default_rng(seed)
    ordinary = [draw.uniform(-limit, limit, 8_000) for limit in (1, 2, 110, 750, 1e5)]
    patterns = draw.integers(256, size=20_000 * np.dtype(dtype).itemsize, dtype=np.uint8)
    return np.concatenate([np.concatenate(ordinary).astype(dtype), patterns.view(dtype)])


def assert_near(found, exact, arguments, units):
    with np.errstate(all="ignore"):
        expected = exact(*(each.astype(np.longdouble) for each in arguments)).astype(found.dtype)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(~np.isnan(found), numbers)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))
    np.testing.assert_array_max_ulp(found[numbers], expected[numbers], units)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("function", "exact", "units"),
    [
        *((each, each, 2) for each in (np.exp, np.log, np.sin, np.cos, np.log2, np.log10)),
        *((each, each, 4) for each in (np.expm1, np.log1p, np.tanh, np.arcsin, np.arccos)),
        (root_cubed, root_cubed, 4),
        (math.erf, lambda x: scipy.special.erf(x.astype(float)), 4),
    ],
)
def test_functions_of_one_number_are_within_a_few_units(function, exact, units, dtype):
    x = np.concatenate([np.array(SPECIAL, dtype), samples(dtype)])
    assert_near(apply(function, x), exact, [x], units)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("function", "units"), [(np.power, 1), (np.arctan2, 4), (np.hypot, 4)])
def test_functions_of_two_numbers_are_within_a_few_units(function, units, dtype):
    draw = np.random.default_rng(2)
    grid = [each.ravel() for each in np.meshgrid(*[np.array(SPECIAL, dtype)] * 2)]
    steep = [draw.uniform(*ends, 20_000).astype(dtype) for ends in ((0.6, 1.5), (-2000, 2000))]
    x, y = map(np.concatenate, zip(grid, steep, (samples(dtype), samples(dtype, 1)), strict=True))
    assert_near(apply(function, x, y), function, [x, y], units)


def test_powers_and_logarithms_that_a_float_can_hold_are_exact():
    pairs = [(b, e) for b in range(2, 300) for e in range(53) if b**e < 2**53]
    bases, exponents = np.array(pairs, float).T.copy()
    assert apply(np.power, bases, exponents).tolist() == [b**e for b, e in pairs]
    assert apply(np.log10, np.array([float(f"1e{n}") for n in range(-300, 300)])).tolist() == [
        *range(-300, 300)
    ]
    assert apply(np.log2, np.ldexp(1.0, range(-1074, 1024))).tolist() == [*range(-1074, 1024)]
