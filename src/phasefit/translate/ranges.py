"""The least and greatest value that each integer can take, anywhere in a function."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from phasefit.translate import ir

Range = tuple[Any, Any]

LARGEST_EXTENT = 2**48
_UNKNOWN: Range = (-math.inf, math.inf)  # Of a float, which may also be NaN.
_CORNERS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"less": operator.lt, "less_equal": operator.le, "min": min},
    **{"greater": operator.gt, "greater_equal": operator.ge, "max": max},
}
# A variable that still grows after this many rounds is taken to grow for ever.
_PATIENCE = 4


def limits(dtype: np.dtype) -> Range:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (0, 1) if dtype.kind == "b" else _UNKNOWN


class Ranges:
    """No range depends on a branch taken, so what it proves holds for code run speculatively."""

    def __init__(self, function: ir.Function, given: Mapping[str, Range] | None = None) -> None:
        self.variables: dict[str, Range] = {
            name: limits(kind)
            for name in function.parameters
            if isinstance(kind := function.types[name], np.dtype)
        }
        self.variables |= given or {}
        steps = [node for node in ir.walk(function.body) if isinstance(node, ir.Assign | ir.For)]
        rounds = 0
        while sum(self._widen(node, rounds >= _PATIENCE) for node in steps):
            rounds += 1

    def _widen(self, node: ir.Assign | ir.For, give_up: bool) -> bool:
        if isinstance(node, ir.Assign):
            name, dtype = node.name, node.value.dtype
            low, high = _UNKNOWN if dtype.kind == "f" else self.of(node.value)
        else:
            name, dtype, start, stop = node.counter, ir.INT, self.of(node.start), self.of(node.stop)
            low, high = (start[0], stop[1] - 1) if node.step > 0 else (stop[0] + 1, start[1])
            high = max(low, high)
        old = self.variables.get(name)
        if old:
            floor, ceiling = limits(dtype) if give_up else (low, high)
            low, high = floor if low < old[0] else old[0], ceiling if high > old[1] else old[1]
        self.variables[name] = low, high
        return old != (low, high)

    def of(self, node: ir.Expr) -> Range:
        floor, ceiling = limits(node.dtype)
        low, high = self._unwrapped(node) or (floor, ceiling)
        return (low, high) if floor <= low and high <= ceiling else (floor, ceiling)

    def _unwrapped(self, node: ir.Expr) -> Range | None:
        if node.dtype == np.float32:
            return None
        match node:
            case ir.Const(value=value) if math.isfinite(value):
                return value, value
            case ir.Var(name=name):
                return self.variables.get(name)
            case ir.Extent():
                return 0, LARGEST_EXTENT
            case ir.Cast(dtype, value) if value.dtype.kind != "f" and dtype.kind != "b":
                low, high = self.of(value)
                return (float(low), float(high)) if dtype.kind == "f" else (low, high)
            case ir.Apply(op=op, args=args):
                ranges = [self.of(arg) for arg in args]
                finite = all(math.isfinite(end) for ends in ranges for end in ends)
                return _apply(op, ranges, node.dtype.kind == "f") if finite else None
        return None


def _apply(op: str, ranges: list[Range], floating: bool) -> Range | None:
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    if op == "negative":
        return -high, -low
    if op in _CORNERS or (op == "floor_divide" and other_low > 0 and not floating):
        combine = _CORNERS.get(op, operator.floordiv)
        corners = [combine(a, b) for a in ranges[0] for b in ranges[1]]
        return min(corners), max(corners)
    if op == "absolute":
        return 0, max(-low, high)
    if op == "select":
        return min(ranges[1][0], other_low), max(ranges[1][1], other_high)
    if op == "not_equal" and (high < other_low or low > other_high):
        return 1, 1
    if op == "within" and -other_low <= low and high < other_low:
        return 1, 1
    if op == "wrap":
        return (low, high) if low >= 0 else (min(0, low + other_low), max(other_high - 1, high))
    if floating:
        return None
    if op == "remainder" and other_low > 0:
        return 0, other_high - 1
    if op == "bitwise_and" and max(low, other_low) >= 0:
        return 0, min(end for start, end in ranges if start >= 0)
    if op == "right_shift" and low >= 0 and other_low >= 0:
        return 0, high >> min(other_low, 64)
    return None
