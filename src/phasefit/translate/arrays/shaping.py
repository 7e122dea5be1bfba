"""NumPy's functions that make or rearrange arrays, each as a method of the same name."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arrays.tensors import (
    ONE,
    ZERO,
    Array,
    Computed,
    Indices,
    Selection,
    Shape,
    size_of,
)
from phasefit.translate.arrays.variables import Variables
from phasefit.translate.assumptions import whole
from phasefit.translate.ir import BOOL, FLOAT, INT, Const, Expr, predicate
from phasefit.translate.values import Static

NONE, FALSE = Static(None), Const(BOOL, False)


class Shaping:
    """The functions as they are called at one place in the source."""

    def __init__(self, build: Variables, node: ast.expr) -> None:
        self._build, self._node = build, node

    def asarray(self, a: Any, dtype: Any = NONE) -> Any:
        a = a if isinstance(a, Expr) else self._array(a)
        return a if self._dtype(dtype, a.dtype) == a.dtype else self.astype(a, dtype)

    def array(self, a: Any, dtype: Any = NONE) -> Any:
        return self.astype(self._operand(a), dtype)

    def copy(self, a: Any) -> Any:
        return self.array(a)

    def astype(self, a: Any, dtype: Any) -> Any:
        build, wanted = self._build, self._dtype(dtype, values_of(a).dtype)

        def rule(value: Expr) -> Expr:
            change = build.convert if value.dtype.kind == "f" else build.cast
            return replace(change(value, wanted), weak=False)

        return self._map(rule, a)

    def arange(self, *bounds: Any, dtype: Any = NONE) -> Any:
        build = self._build
        if len(bounds) not in (1, 2, 3):
            raise self._refuse("Give it a stop, a start and a stop, or those and a step.")
        numbers = [build.as_scalar(each, self._node) for each in bounds]
        start, stop, step = [ZERO, *numbers, ONE] if len(bounds) == 1 else [*numbers, ONE][:3]
        is_float = any(each.dtype.kind == "f" for each in numbers)
        kind = self._dtype(dtype, FLOAT if is_float else INT)
        if not isinstance(step, Const) or not step.value:
            raise self._refuse("Give it a constant step, or use np.linspace.")
        if is_float and isinstance(start, Const) and isinstance(stop, Const) and kind == FLOAT:
            # NumPy takes the spacing from the first two elements, as they are rounded.
            count = len(np.arange(start.value, stop.value, step.value))
            spacing = Const(FLOAT, float(start.value + step.value - start.value))

            def element(at: Indices) -> Expr:
                return build.binary("add", start, build.binary("multiply", at[0], spacing))

            return build.computed([ir.integer(count)], kind, element)
        first, end, stride = (self._whole_number(each) for each in (start, stop, step))
        size = ir.integer(abs(int(step.value)))
        distance = whole("subtract", *((end, first) if step.value > 0 else (first, end)))
        if size != ONE:
            distance = whole(
                "floor_divide", whole("add", distance, ir.integer(size.value - 1)), size
            )
        length = build.pin(whole("max", distance, ZERO))
        return build.computed(
            [length], kind, lambda at: whole("add", first, whole("multiply", at[0], stride))
        )

    def _whole_number(self, value: Expr) -> Expr:
        """An integer, or a literal such as 2.0, as an int64."""
        if isinstance(value, Const) and float(value.value).is_integer():
            return ir.integer(int(value.value))
        if value.dtype.kind == "f":
            raise self._refuse("Give it integers or only constants, or use np.linspace.")
        return self._build.pin(self._build.as_index(value, self._node))

    def eye(self, n: Any, *, dtype: Any = NONE) -> Any:
        size = self._build.pin(self._build.as_index(n, self._node))
        kind = self._dtype(dtype, FLOAT)
        return self._build.computed([size, size], kind, lambda at: predicate("equal", *at))

    def transpose(self, a: Any) -> Any:
        a = self._array(a)
        return self._build.window(a, a.shape[::-1], reversed)

    def flip(self, a: Any) -> Any:
        a = self._array(a)
        lasts = [whole("subtract", extent, ONE) for extent in a.shape]
        return self._build.window(a, a.shape, partial(map, partial(whole, "subtract"), lasts))

    def roll(self, a: Any, shift: Any) -> Any:
        build, a = self._build, self._array(a, 1)
        shift, size = build.pin(build.as_index(shift, self._node)), a.shape[0]
        turn = build.pin(whole("remainder", shift, whole("max", size, ONE)))
        return build.copy(
            build.window(
                a, a.shape, lambda at: [whole("wrap", whole("subtract", at[0], turn), size)]
            )
        )

    def diagonal(self, a: Any) -> Any:
        a = self._array(a, 2)
        return self._build.window(a, [self._build.pin(whole("min", *a.shape))], lambda at: at * 2)

    def diag(self, a: Any) -> Any:
        a = self._array(a)
        if len(a.shape) > 1:
            return self.diagonal(a)
        on_diagonal = self.eye(a.shape[0], dtype=Static(bool))
        return self._ufunc(np.where, on_diagonal, a, Const(BOOL, False, weak=True))

    def diff(self, a: Any) -> Any:
        build, a = self._build, self._array(a)
        shape = (*a.shape[:-1], build.pin(whole("max", whole("subtract", a.shape[-1], ONE), ZERO)))
        build.capacities[shape[-1]] = build.capacity(a.shape[-1])
        later = build.window(a, shape, lambda at: (*at[:-1], whole("add", at[-1], ONE)))
        function = np.not_equal if a.dtype == BOOL else np.subtract
        return self._ufunc(function, later, build.window(a, shape, tuple))

    def reshape(self, a: Any, *shape: Any) -> Any:
        a = self._array(a)
        if not isinstance(a, Computed):
            self._build.read_only(a)
        return self._reshaped(a, shape[0] if shape and isinstance(shape[0], tuple) else shape)

    def ravel(self, a: Any) -> Any:
        return self.reshape(a, ir.integer(-1))

    def flatten(self, a: Any) -> Any:
        return self._build.copy(self._reshaped(self._array(a), [ir.integer(-1)]))

    def _reshaped(self, a: Array, sizes: Any) -> Array:
        build, size = self._build, size_of(a.shape)
        given = [build.pin(build.as_index(each, self._node)) for each in sizes]
        known = [each for each in given if each != ir.integer(-1)]
        if not given or len(known) < len(given) - 1:
            raise self._refuse("Give all the extents but one.")
        for extent in known:
            build.check(predicate("greater", extent, ZERO), ValueError, "has an extent below 1")
        rest = build.pin(whole("floor_divide", size, size_of(known)) if known else size)
        if not build.is_fixed(rest):
            build.capacities[rest] = size_of([*map(build.capacity, a.shape)])
        shape = [each if each in known else rest for each in given]
        build.require_equal(size_of(shape), size)

        def locate(at: Indices) -> Iterator[Expr]:
            place = position_of(at, tuple(shape))
            for axis, extent in enumerate(a.shape):
                later = a.shape[axis + 1 :]
                index = whole("floor_divide", place, size_of(later)) if later else place
                yield whole("remainder", index, extent) if axis else index

        return build.window(a, shape, locate)

    def concatenate(self, arrays: Any) -> Any:
        build = self._build
        if not isinstance(arrays, tuple) or not arrays:
            raise self._refuse("Give it a tuple or a list of arrays.")
        parts = [self._array(each) for each in arrays]
        starts: list[Expr] = [ZERO]
        for part in parts:
            starts.append(whole("add", starts[-1], part.shape[0]))
        length, rest = build.pin(starts.pop()), parts[0].shape[1:]
        build.capacities[length] = reduce(
            partial(whole, "add"), (build.capacity(p.shape[0]) for p in parts)
        )
        joined = build.local((length, *rest), np.result_type(*(part.dtype for part in parts)))

        def shifted(start: Expr, at: Indices) -> Indices:
            return whole("add", start, at[0]), *at[1:]

        for start, part in zip(starts, parts, strict=True):
            for pair in zip(self._array(part, len(joined.shape)).shape[1:], rest, strict=True):
                build.require_equal(*pair)
            build.fill(build.window(joined, part.shape, partial(shifted, start)), part)
        return joined

    def stack(self, arrays: Any) -> Any:
        return self.array(arrays)

    def hstack(self, arrays: Any) -> Any:
        items = arrays if isinstance(arrays, tuple) else ()
        vectors = (self._array((v,) if isinstance(v, Expr) else v, 1) for v in items)
        return self.concatenate(tuple(vectors))

    def column_stack(self, arrays: Any) -> Any:
        return self.transpose(self.array(self._array(arrays, 2)))

    def fill(self, a: Any, value: Any) -> Any:
        self._build.write(self._array(a), self._build.as_scalar(value, self._node))
        return NONE

    def _refuse(self, remedy: str) -> Exception:
        return self._build.unsupported(self._node, remedy)

    def _operand(self, value: Any) -> Any:
        return self._build.operand(value, self._node)

    def _array(self, value: Any, dimensions: int | None = None) -> Array:
        array = self._build.as_array(value, self._node)
        if dimensions not in (None, len(array.shape)):
            raise self._refuse(f"Give it an array of {dimensions} dimensions.")
        return array

    def _dtype(self, given: Any, default: np.dtype) -> np.dtype:
        if not isinstance(given, Static):
            raise self._refuse("Give it a NumPy type.")
        dtype = default if given.value is None else np.dtype(given.value)
        if not self._build.supports(dtype):
            raise self._refuse("Use bool, integers, floats or complex numbers.")
        return dtype

    def _literal(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._literal, value))
        if isinstance(value, Const | Static):
            return value.value
        build = self._build
        if isinstance(value, Expr) and build.is_fixed(value):
            return build.notes.assumptions.ask(build.resolved(value), build.measures())
        raise self._refuse("Give its axis and other options as constants.")

    def _map(self, rule: Callable[..., Expr], *operands: Any) -> Any:
        if all(isinstance(each, Expr) for each in operands):
            return rule(*operands)
        return self._build.elementwise(rule, *operands)

    def _ufunc(self, function: Any, *operands: Any) -> Any:
        rule = self._build.scalar_rule(function)
        assert rule
        return self._map(partial(rule, self._build), *operands)


def values_of(a: Any) -> Any:
    return a.values if isinstance(a, Selection) else a


def position_of(at: Indices, shape: Shape) -> Expr:
    """An element's place in C order."""
    place = at[0]
    for index, extent in zip(at[1:], shape[1:], strict=True):
        place = whole("add", whole("multiply", place, extent), index)
    return place
