"""Routines that run along an array, or build one."""

from typing import Any

import numpy as np

from phasefit.translate.arrays.routines.registry import implements


@implements(sum, vector=True)
def builtin_sum(values: Any, start: Any = 0) -> Any:
    total = start
    for value in values:
        total = total + value
    return total


@implements(min, vector=True)
def builtin_min(values: Any) -> Any:
    best = values[0]
    for value in values:
        best = min(best, value)
    return best


@implements(max, vector=True)
def builtin_max(values: Any) -> Any:
    best = values[0]
    for value in values:
        best = max(best, value)
    return best


def accumulate(a: Any, ufunc: Any) -> Any:
    """`ufunc.accumulate(a)`. Sums and products of small integers widen, as NumPy's do."""
    widens = ufunc is np.add or ufunc is np.multiply
    results = a.astype(a[:0].sum().dtype if widens else a.dtype)
    if len(results) > 0:
        running = results[0]
        for n in range(1, len(results)):
            running = ufunc(running, results[n])
            results[n] = running
    return results


@implements(np.cumsum, vector=True)
def cumsum(a: Any) -> Any:
    return accumulate(a, np.add)


@implements(np.cumprod, vector=True)
def cumprod(a: Any) -> Any:
    return accumulate(a, np.multiply)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        mean = np.mean(a, axis)
    else:
        if np.asarray(a).ndim != np.asarray(weights).ndim:
            raise ValueError("needs weights with as many axes as the array")
        total = np.sum(np.ones_like(np.asarray(a)) * weights, axis)
        if np.any(total == 0):
            raise ZeroDivisionError("has weights that sum to zero")
        mean = np.sum(np.multiply(a, weights), axis) / total
    return mean


@implements(np.nanmax)
def nanmax(a: Any, axis: Any = None) -> Any:
    return _extreme_of_numbers(np.max, np.asarray(a), axis, -np.inf)


@implements(np.nanmin)
def nanmin(a: Any, axis: Any = None) -> Any:
    return _extreme_of_numbers(np.min, np.asarray(a), axis, np.inf)


def _extreme_of_numbers(extreme: Any, a: Any, axis: Any, worst: float) -> Any:
    if a.dtype.kind == "f":
        best = extreme(np.where(np.isnan(a), worst, a), axis)
        result = np.where(np.isnan(a).all(axis), np.nan, best)
    else:
        result = extreme(a, axis)
    return result


@implements(np.nanvar, vector=True)
def nanvar(a: Any, *, ddof: int = 0) -> Any:
    return a[~np.isnan(a)].var(ddof=ddof)


@implements(np.nanstd, vector=True)
def nanstd(a: Any, *, ddof: int = 0) -> Any:
    return np.sqrt(nanvar(a, ddof=ddof))


@implements("logsumexp")
def logsumexp(a: Any, axis: Any = None) -> Any:
    shifts = _finite_or_zero(np.max(a, axis, keepdims=True))
    return np.log(np.sum(np.exp(np.subtract(a, shifts)), axis)) + np.sum(shifts, axis)


def _finite_or_zero(a: Any) -> Any:
    return np.where(np.isfinite(a), a, 0)


@implements("softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(np.subtract(x, np.max(x, axis, keepdims=True)))
    return powers / powers.sum(axis, keepdims=True)


@implements(np.array_equal, vector=True)
def array_equal(a1: Any, a2: Any) -> Any:
    other = np.asarray(a2)
    same = other.ndim == 1 and len(a1) == len(other)
    if same:
        same = bool(np.all(a1 == other))
    return same


@implements(np.bincount, vector=True)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    counts = np.zeros(minlength, np.int64 if weights is None else np.float64)
    if weights is not None and len(weights) != len(x):
        raise ValueError("needs a weight for each value")
    for n, value in enumerate(x):
        if value < 0 or value >= minlength:
            raise ValueError("needs values from 0 up to a minlength that exceeds them all")
        counts[value] += 1 if weights is None else weights[n]
    return counts


@implements(np.trapezoid, vector=True)
def trapezoid(y: Any, x: Any = None, dx: float = 1.0) -> Any:
    return np.sum((dx if x is None else np.diff(x)) * (y[1:] + y[:-1]) / 2.0)


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50) -> Any:
    steps = np.arange(num)
    points = start + steps * ((float(stop) - float(start)) / max(num - 1, 1))
    return np.where((steps == num - 1) & (steps > 0), stop, points)


@implements(np.full_like)
def full_like(a: Any, fill_value: Any) -> Any:
    array = np.empty_like(a)
    array[...] = fill_value
    return array


@implements(np.append)
def append(arr: Any, values: Any) -> Any:
    return np.concatenate((np.array([arr]).flatten(), np.array([values]).flatten()))
