"""Sorting, order statistics and searches in sorted arrays.

The sorts are sorting networks: which elements they compare does not depend on the data. So the rows
in a vector's lanes, or in a warp, are all sorted in step.
"""

from typing import Any

import numpy as np

from phasefit.translate.arrays.routines.registry import implements

_LONGEST_BY_INSERTION = 16


@implements(np.sort, vector=True)
def sort(a: Any) -> Any:
    keys = a.copy()
    _sort_in_place(keys, None)
    return keys


@implements(np.argsort, vector=True)
def argsort(a: Any, *, kind: Any = None, stable: Any = None) -> Any:
    """Always stable, which serves for every `kind`."""
    keys = a.copy()
    order = np.empty_like(keys, np.int64)
    for n in range(len(order)):
        order[n] = n
    _sort_in_place(keys, order)
    return order


def _sort_in_place(keys: Any, order: Any) -> None:
    """Insertion for a short array, and otherwise Batcher's merge exchange, in n log² n steps."""
    size = len(keys)
    if size <= _LONGEST_BY_INSERTION:
        for high in range(1, size):
            for low in range(high):
                _order_pair(keys, order, low, high)
    else:
        half = _LONGEST_BY_INSERTION
        while 2 * half < size:
            half <<= 1
        run = half
        while run > 0:
            _order_runs(keys, order, 0, run, run)
            reach = half
            while reach > run:
                _order_runs(keys, order, run, run, reach - run)
                reach >>= 1
            run >>= 1


def _order_runs(keys: Any, order: Any, first: int, run: int, distance: int) -> None:
    """Order each element of every other run with the one `distance` after it."""
    low = first
    while low < len(keys) - distance:
        _order_pair(keys, order, low, low + distance)
        low = (low + 1) + (((low + 1) ^ first) & run)


def _order_pair(keys: Any, order: Any, low: int, high: int) -> None:
    one, other = keys[low], keys[high]
    swap = _precedes(other, one)
    if order is not None:
        first, second = order[low], order[high]
        swap |= (second < first) & ~_precedes(one, other)
        order[low], order[high] = second if swap else first, first if swap else second
    keys[low], keys[high] = other if swap else one, one if swap else other


def _precedes(a: Any, b: Any) -> Any:
    """NumPy's order, in which NaN comes last."""
    return ~np.greater_equal(a, b) & np.equal(a, a)


@implements(np.median)
def median(a: Any) -> Any:
    ordered = sort(np.asarray(a).flatten())
    size = len(ordered)
    lower, upper = ordered[(size - 1) // 2] * 1.0, ordered[size // 2] * 1.0
    return np.where(np.isnan(ordered[-1]), np.nan, lower if size % 2 else (lower + upper) / 2)


@implements(np.quantile)
def quantile(a: Any, q: Any) -> Any:
    ordered, share = sort(np.asarray(a).flatten()), np.asarray(q)
    if not np.all((share >= 0) & (share <= 1)):
        raise ValueError("asks for a share outside the array")
    position = share * (len(ordered) - 1.0)
    below = np.floor(position).astype(np.int64)
    lower, upper = ordered[below] * 1.0, ordered[np.minimum(below + 1, len(ordered) - 1)] * 1.0
    weight, gap = position % 1, upper - lower
    between = np.where(weight < 0.5, lower + gap * weight, upper - gap * (1 - weight))
    return np.where(np.isnan(ordered[-1]), np.nan, between)


@implements(np.percentile)
def percentile(a: Any, q: Any) -> Any:
    return quantile(a, np.asarray(q) / 100)


@implements(np.searchsorted, vector=True)
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    values = np.asarray(v)
    if values.ndim == 0:
        found = _bisect(a, values, side)
    else:
        found = np.empty_like(values, np.int64)
        for n, value in enumerate(values):
            found[n] = _bisect(a, value, side)
    return found


def _bisect(a: Any, value: Any, side: str) -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        above = _precedes(a[middle], value) if side == "left" else not _precedes(value, a[middle])
        low = middle + 1 if above else low
        high = high if above else middle
    return np.int64(low)


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges = np.asarray(bins)
    if edges[0] > edges[-1]:
        raise ValueError("needs bins in increasing order")
    return searchsorted(edges, x, "left" if right else "right")


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any) -> Any:
    at, knots, heights = np.asarray(x, float), np.asarray(xp, float), np.asarray(fp, float)
    if len(knots) != len(heights):
        raise ValueError("needs a value for each point")
    after = searchsorted(knots, at, "right")
    left, right = np.maximum(after - 1, 0), np.minimum(after, len(knots) - 1)
    slope = (heights[right] - heights[left]) / (knots[right] - knots[left])
    is_knot = (left == right) | (at == knots[left])
    value = np.where(is_knot, heights[left], slope * (at - knots[left]) + heights[left])
    return np.where(np.isnan(at), np.nan, value)
