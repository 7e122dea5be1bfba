"""NumPy's reductions and products, each as a method of the same name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import promote
from phasefit.translate.arrays.shaping import FALSE, NONE, Shaping, position_of, values_of
from phasefit.translate.arrays.tensors import (
    ONE,
    ZERO,
    Array,
    Indices,
    Selection,
    Shape,
    size_of,
)
from phasefit.translate.assumptions import whole
from phasefit.translate.ir import BOOL, FLOAT, INT, Apply, Const, Expr, Var, predicate
from phasefit.translate.values import Static

Term = Callable[[Indices], Expr]


class Functions(Shaping):
    def sum(self, a: Any, axis: Any = NONE, dtype: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        kind = self._dtype(dtype, np.zeros(0, values_of(a).dtype).sum().dtype)
        return self._reduce("add", a, axis, keepdims, kind)

    def prod(self, a: Any, axis: Any = NONE, dtype: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        kind = self._dtype(dtype, np.zeros(0, values_of(a).dtype).sum().dtype)
        return self._reduce("multiply", a, axis, keepdims, kind)

    def mean(self, a: Any, axis: Any = NONE, dtype: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        kind = self._dtype(dtype, _inexact(values_of(a).dtype))
        return self._over_count(self._reduce("add", a, axis, keepdims, kind), a, axis)

    def var(self, a: Any, axis: Any = NONE, *, ddof: Any = ZERO, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        kept = Const(BOOL, self._literal(axis) is not None)
        deviations = self._ufunc(np.subtract, a, self.mean(a, axis, keepdims=kept))
        squares = self.sum(self._map(self._square_size, deviations), axis, keepdims=keepdims)
        return self._over_count(squares, a, axis, self._build.as_index(ddof, self._node))

    def std(self, a: Any, axis: Any = NONE, *, ddof: Any = ZERO, keepdims: Any = FALSE) -> Any:
        return self._ufunc(np.sqrt, self.var(a, axis, ddof=ddof, keepdims=keepdims))

    def min(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._extreme("minimum", self._operand(a), axis, keepdims)

    def max(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._extreme("maximum", self._operand(a), axis, keepdims)

    def ptp(self, a: Any, axis: Any = NONE) -> Any:
        return self._ufunc(np.subtract, self.max(a, axis), self.min(a, axis))

    def any(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._reduce("bitwise_or", self._operand(a), axis, keepdims, BOOL)

    def all(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._reduce("bitwise_and", self._operand(a), axis, keepdims, BOOL)

    def count_nonzero(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self.sum(self.array(a, Static(bool)), axis, keepdims=keepdims)

    def nansum(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        known = self._ufunc(np.where, self._ufunc(np.isnan, a), ZERO, a)
        return self.sum(known, axis, keepdims=keepdims)

    def nanmean(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        a = self._operand(a)
        counts = self.sum(self._ufunc(np.equal, a, a), axis, keepdims=keepdims)
        counts = self.astype(counts, Static(_inexact(values_of(a).dtype)))
        return self._ufunc(np.divide, self.nansum(a, axis, keepdims=keepdims), counts)

    def argmin(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._position_of("minimum", self._array(a), axis, keepdims)

    def argmax(self, a: Any, axis: Any = NONE, *, keepdims: Any = FALSE) -> Any:
        return self._position_of("maximum", self._array(a), axis, keepdims)

    def trace(self, a: Any) -> Any:
        return self.sum(self.diagonal(a))

    def norm(self, x: Any, ord: Any = NONE, axis: Any = NONE, keepdims: Any = FALSE) -> Any:
        x, order = self._operand(x), self._literal(ord)
        x = self.astype(x, Static(FLOAT)) if values_of(x).dtype.kind in "biu" else x
        is_vector = not isinstance(x, Array) or len(self._axes(x, axis)) == 1
        if order is None or order == (2 if is_vector else "fro"):
            squares = self._map(self._square_size, x)
            return self._ufunc(np.sqrt, self.sum(squares, axis, keepdims=keepdims))
        if not is_vector or isinstance(order, str):
            raise self._refuse("Of a matrix, take only the Frobenius norm.")
        sizes = self._ufunc(np.absolute, x)
        simple: dict[Any, Any] = {1: self.sum, math.inf: self.max, -math.inf: self.min}
        if order in simple:
            return simple[order](sizes, axis, keepdims=keepdims)
        if order == 0:
            return self.astype(self.count_nonzero(x, axis, keepdims=keepdims), Static(sizes.dtype))
        power, root = (Const(FLOAT, float(each), weak=True) for each in (order, 1 / order))
        total = self.sum(self._ufunc(np.power, sizes, power), axis, keepdims=keepdims)
        return self._ufunc(np.power, total, root)

    def matmul(self, a: Any, b: Any) -> Any:
        build, a, b = self._build, self._array(a), self._array(b)
        # Axes before the last two are a stack of matrices, and broadcast.
        rows, columns = a.shape[-2:-1], b.shape[-1:] * (len(b.shape) > 1)
        stacks = [build.window(each, each.shape[:-2], tuple) for each in (a, b)]
        stack, length = build.common_shape(*stacks), a.shape[-1]
        build.require_equal(length, b.shape[-2:][0])
        left = build.spread(a, (*stack, *rows, length)) if stack else a
        right = build.spread(b, (*stack, *b.shape[-2:])) if stack else b
        length = max(length, b.shape[-2:][0], key=build.is_fixed)
        dtype = np.promote_types(a.dtype, b.dtype)

        def formula(at: Indices) -> Expr:
            own, column = at[: len(stack) + len(rows)], at[len(stack) + len(rows) :]

            def term(inner: Indices) -> Expr:
                one = build.element(left, (*own, *inner))
                other = build.element(right, (*at[: len(stack)], *inner, *column))
                return build.binary("multiply", one, other)

            return self._fold("bitwise_or" if dtype == BOOL else "add", (length,), term, dtype)

        return build.computed((*stack, *rows, *columns), dtype, formula, a, b, costly=True)

    def dot(self, a: Any, b: Any) -> Any:
        a, b = self._operand(a), self._operand(b)
        if isinstance(a, Expr) or isinstance(b, Expr):
            return self._ufunc(np.multiply, self.array(a), self.array(b))
        if len(self._array(b).shape) > 2:
            raise self._refuse("Use @ for stacks of matrices.")
        return self.matmul(a, b)

    def inner(self, a: Any, b: Any) -> Any:
        return self.dot(a, self.transpose(b))

    def vdot(self, a: Any, b: Any) -> Any:
        return self.matmul(self._ufunc(np.conjugate, self.flatten(a)), self.flatten(b))

    def outer(self, a: Any, b: Any) -> Any:
        a, b = (v if len(v.shape) == 1 else self.flatten(v) for v in map(self._array, (a, b)))
        return self.all_pairs(np.multiply, a, b)

    def all_pairs(self, ufunc: np.ufunc, a: Array, b: Array) -> Any:
        """`ufunc.outer(a, b)`, for two vectors."""
        shape = (*a.shape, *b.shape)
        column = self._build.window(a, shape, lambda at: at[:1])
        return self._ufunc(ufunc, column, self._build.window(b, shape, lambda at: at[1:]))

    def count(self, a: Any) -> Expr:
        """How many elements an array or a selection has."""
        return self._count(a, NONE)

    def length(self, a: Selection) -> Expr:
        rest = [ZERO] * (len(a.values.shape) - len(a.origin.shape))
        chosen = self._build.window(a.mask, a.origin.shape, lambda at: (*at, *rest))
        return replace(self.sum(chosen), weak=True)

    def einsum(self, subscripts: Any, *operands: Any) -> Any:
        build, arrays = self._build, [self._array(each) for each in operands]
        given, arrow, kept = str(self._literal(subscripts)).replace(" ", "").partition("->")
        words, letters = given.split(","), given.replace(",", "")
        kept = kept if arrow else "".join(sorted(c for c in letters if letters.count(c) == 1))
        fits = [len(word) for word in words] == [len(a.shape) for a in arrays]
        if not (fits and letters.isalpha() and sorted(kept) == sorted({*kept} & {*letters})):
            raise self._refuse("Give each axis a letter, without `...`.")
        extents: dict[str, Expr] = {}
        for letter, extent in zip(letters, (n for a in arrays for n in a.shape), strict=True):
            build.require_equal(extents.setdefault(letter, extent), extent)
        order = kept + "".join(letter for letter in extents if letter not in kept)
        shape = [extents[letter] for letter in order]

        def spread(a: Array, word: str) -> Array:
            return build.window(a, shape, lambda at: [at[order.index(letter)] for letter in word])

        products = reduce(partial(self._ufunc, np.multiply), map(spread, arrays, words))
        summed = tuple(map(ir.integer, range(len(kept), len(order))))
        return self.sum(products, summed, Static(products.dtype)) if summed else products

    def _count(self, a: Any, axis: Any) -> Expr:
        if isinstance(a, Selection):
            whole_count = (
                replace(self.sum(a.mask), weak=True) if self._literal(axis) is None else None
            )
            return whole_count or self.length(a)
        return size_of([a.shape[n] for n in self._axes(a, axis)]) if isinstance(a, Array) else ONE

    def _over_count(self, total: Any, a: Any, axis: Any, less: Expr = ZERO) -> Any:
        count = whole("max", whole("subtract", self._count(a, axis), less), ZERO)
        divisor = replace(self._build.cast(count, _inexact(total.dtype)), weak=False)
        return self._ufunc(np.divide, total, divisor)

    def _square_size(self, value: Expr) -> Expr:
        build, value = self._build, self._build.hold(value)
        parts = [
            build.part(name, value) for name in ("real", "imag")[: 1 + (value.dtype.kind == "c")]
        ]
        return reduce(partial(build.binary, "add"), (build.binary("multiply", p, p) for p in parts))

    def _axes(self, a: Array, axis: Any) -> list[int]:
        given, count = self._literal(axis), len(a.shape)
        axes = range(count) if given is None else given if isinstance(given, tuple) else (given,)
        valid = all(each in range(-count, count) for each in axes)
        if not valid or len({each % count for each in axes}) < len(axes):
            raise self._refuse(f"Name different axes of its {count}.")
        return sorted(each % count for each in axes)

    def _require_elements(self, a: Any, axis: Any) -> None:
        if values_of(a).dtype.kind == "c":
            raise self._refuse("Take the .real, .imag or abs() of complex numbers first.")
        self._build.check(
            predicate("greater", self._count(a, axis), ZERO), ValueError, "is of nothing"
        )

    def _extreme(self, op: str, a: Any, axis: Any, keepdims: Any) -> Any:
        self._require_elements(a, axis)
        return self._reduce(op, a, axis, keepdims, values_of(a).dtype)

    def _reduce(self, op: str, a: Any, axis: Any, keepdims: Any, dtype: np.dtype) -> Any:
        build = self._build
        if isinstance(a, Expr):
            return replace(build.cast(a, dtype), weak=False)
        if isinstance(a, Selection):
            if self._literal(axis) not in (None, 0) or self._literal(keepdims):
                raise self._refuse(
                    "Reduce a masked selection whole or over axis 0, without keepdims."
                )
            axis = axis if a.is_of_rows else NONE
            a = self._ufunc(
                np.where, a.mask, self.astype(a.values, Static(dtype)), _identity(op, dtype)
            )
        axes = self._axes(a, axis)
        kept = tuple(extent for n, extent in enumerate(a.shape) if n not in axes)
        if len(a.shape) - 1 in axes or not build.is_short(kept):
            return self._along(a, axes, keepdims, dtype, partial(self._fold, op, dtype=dtype))
        # One pass in the order of memory, which also computes each row's common factors once.
        wide = self._accumulator(op, dtype, tuple(a.shape[n] for n in axes))
        result = build.local(kept, wide)
        build.fill(result, _identity(op, wide))
        with build.each(a.shape) as at:
            own = tuple(index for n, index in enumerate(at) if n not in axes)
            term = build.cast(build.cast(build.element(a, at), dtype), wide)
            build.store(build.place(result, own), _combined(op, build.element(result, own), term))
        return self._with_axes(self.asarray(result, Static(dtype)), a, axes, keepdims)

    def _along(
        self, a: Array, axes: list[int], keepdims: Any, dtype: np.dtype, fold: Callable[..., Expr]
    ) -> Any:
        """`fold(shape, term)` for each index of the axes that remain."""
        build = self._build

        def formula(at: Indices) -> Expr:
            def term(inner: Indices) -> Expr:
                sides = iter(at), iter(inner)
                return build.element(a, tuple(next(sides[n in axes]) for n in range(len(a.shape))))

            return fold(tuple(a.shape[n] for n in axes), term)

        kept = [extent for n, extent in enumerate(a.shape) if n not in axes]
        result = build.computed(kept, dtype, formula, a, costly=True)
        return self._with_axes(result, a, axes, keepdims)

    def _with_axes(self, result: Any, a: Array, axes: list[int], keepdims: Any) -> Any:
        if not self._literal(keepdims):
            return result
        build, shape = self._build, [ONE if n in axes else size for n, size in enumerate(a.shape)]
        if isinstance(result, Expr):
            number = build.pin(result)
            return build.computed(shape, number.dtype, lambda at: number)
        return build.window(
            result, shape, lambda at: [i for n, i in enumerate(at) if n not in axes]
        )

    def _accumulator(self, op: str, dtype: np.dtype, shape: Shape) -> np.dtype:
        """NumPy sums in pairs. A long sum in order is as accurate only in double precision."""
        single = op == "add" and dtype in (np.float32, np.complex64)
        return (
            np.promote_types(dtype, FLOAT) if single and not self._build.is_short(shape) else dtype
        )

    def _variable(self, value: Expr) -> Var:
        variable = Var(value.dtype, self._build.declare("partial", value.dtype))
        self._assign(variable, value)
        return variable

    def _assign(self, variable: Var, value: Expr) -> None:
        self._build.block.append(ir.Assign(self._build.where, variable.name, value))

    def _fold(self, op: str, shape: Shape, term: Term, dtype: np.dtype) -> Expr:
        build, wide = self._build, self._accumulator(op, dtype, shape)
        total = self._variable(_identity(op, wide))
        with build.each(shape) as at:
            self._assign(total, _combined(op, total, build.cast(build.cast(term(at), dtype), wide)))
        return build.cast(total, dtype)

    def _position_of(self, op: str, a: Array, axis: Any, keepdims: Any) -> Any:
        """The first smallest or largest element's index. A NaN beats every number."""
        build, order = self._build, "less" if op == "minimum" else "greater"
        self._require_elements(a, axis)

        def fold(shape: Shape, term: Term) -> Expr:
            best, found = self._variable(_identity(op, a.dtype)), self._variable(ZERO)
            with build.each(shape) as at:
                value = build.hold(term(at))
                better: Expr = predicate(order, value, best)
                if a.dtype.kind == "f":
                    numbers = (predicate("not_equal", value, value), predicate("equal", best, best))
                    better = predicate("or", better, predicate("and", *numbers))
                with build.nested() as steps:
                    self._assign(best, value)
                    self._assign(found, position_of(at, shape))
                build.block.append(ir.If(build.where, better, tuple(steps)))
            return found

        return self._along(a, self._axes(a, axis), keepdims, INT, fold)


def _inexact(dtype: np.dtype) -> np.dtype:
    return promote(Expr(dtype), Expr(FLOAT, weak=True))


def _identity(op: str, dtype: np.dtype) -> Const:
    if op not in ("minimum", "maximum"):
        return Const(dtype, dtype.type(op in ("multiply", "bitwise_and")).item())
    ends: Any = (-math.inf, math.inf) if dtype.kind == "f" else (False, True)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else ends
    return Const(dtype, ends[op == "minimum"])


def _combined(op: str, total: Expr, term: Expr) -> Expr:
    if total.dtype == BOOL:
        op = "bitwise_or" if op in ("add", "maximum", "bitwise_or") else "bitwise_and"
    elif total.dtype.kind in "iu":
        op = op.removesuffix("imum")
    return Apply(total.dtype, op, (total, term))
