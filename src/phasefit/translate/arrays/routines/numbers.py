"""Routines that work on single numbers, most of them on each element of an array too."""

import math
from typing import Any

import numpy as np

from phasefit.translate.arrays.routines.registry import implements


@implements(divmod, np.divmod)
def quotient_and_remainder(a: Any, b: Any) -> Any:
    return a // b, a % b


@implements(math.gcd)
def gcd(a: Any, b: Any) -> Any:
    larger, smaller = abs(int(a | 0)), abs(int(b | 0))  # The `|` refuses floats, as math.gcd does.
    while smaller:
        larger, smaller = smaller, larger % smaller
    return larger


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (np.abs(np.subtract(a, b * 1.0)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return bool(np.all(isclose(np.asarray(a), np.asarray(b), rtol, atol)))


@implements(np.fmax)
def fmax(a: Any, b: Any) -> Any:
    return np.where(np.isnan(b) | np.greater_equal(a, b), a, b)


@implements(np.fmin)
def fmin(a: Any, b: Any) -> Any:
    return np.where(np.isnan(b) | np.less_equal(a, b), a, b)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0) -> Any:
    values = np.array(x)
    if values.dtype.kind == "f":
        largest = np.finfo(values.dtype).max
        result = np.where(np.isnan(values), float(nan), np.clip(values, -largest, largest))
    else:
        result = np.minimum(values, values)  # This leaves integers, and refuses complex numbers.
    return result


def round_to_decimals(a: Any, decimals: int) -> Any:
    """`np.round(a, decimals)`, for floats."""
    scale = 10.0 ** abs(decimals)
    return np.where(decimals < 0, np.rint(a / scale) * scale, np.rint(a * scale) / scale)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.multiply(np.pi, x)
    return np.where(angle == 0, 1, np.sin(angle) / angle)


@implements(np.polyval, vector=True)
def polyval(p: Any, x: Any) -> Any:
    total = np.multiply(x, 0) + p[0]
    for coefficient in p[1:]:
        total = total * x + coefficient
    return total
