"""Subscripts: slices, new axes, arrays of indices and masks, with NumPy's rules."""

import ast
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import EllipsisType
from typing import Any

from phasefit.translate import ir
from phasefit.translate.arithmetic import promote
from phasefit.translate.arrays.tensors import ONE, ZERO, Array, Indices, Selection, Tensors
from phasefit.translate.assumptions import affine, whole
from phasefit.translate.ir import BOOL, Const, Expr, predicate
from phasefit.translate.values import Static, Value, View


@dataclass(frozen=True)
class _Slice:
    start: Expr | None = None
    stop: Expr | None = None
    step: Expr = ONE


_ALL = _Slice()
_LONGEST_SPARE = 4096


class Indexing(Tensors):
    def as_array(self, value: Value, node: ast.AST) -> Array:
        """An array, or one made from a tuple or list of numbers or of arrays."""
        if isinstance(value, Array):
            return self.pin(value)
        if not isinstance(value, tuple) or not value:
            remedy = "Reduce it, with sum or the like." if isinstance(value, Selection) else ""
            raise self.unsupported(node, remedy or "Give it an array.")
        items = [self.pin(v) if isinstance(v, Expr) else self.as_array(v, node) for v in value]
        shapes = [getattr(item, "shape", ()) for item in items]
        if len(set(map(len, shapes))) > 1:
            raise self.unsupported(node, "Give its items the same shape.")
        for shape in shapes[1:]:
            for pair in zip(shape, shapes[0], strict=True):
                self.require_equal(*pair)
        dtype = promote(*(Expr(item.dtype) for item in items))

        def formula(at: Indices) -> Expr:
            if isinstance(at[0], Const) and at[0].value in range(len(items)):
                return self.element(items[at[0].value], at[1:])
            values = [self.hold(self.cast(self.element(item, at[1:]), dtype)) for item in items]
            tests = (predicate("equal", at[0], ir.integer(n)) for n in range(len(items)))
            return self._selected(list(zip(tests, values, strict=True)), dtype)

        return self.computed((ir.integer(len(items)), *shapes[0]), dtype, formula, *items)

    def literal(self, node: ast.expr) -> Value:
        """The value of an argument or an index, where a list means what a tuple does."""
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(map(self.literal, node.elts))
        return self.value(node)

    def _subscript(self, base: Value, selector: ast.expr, node: ast.expr) -> Value:
        match base:
            case Static(dict() | list() as table) if not isinstance(selector, ast.Slice):
                key = self.value(selector)
                if isinstance(key, Const | Static) and _has(table, key.value):
                    return self.known(self.watch(table, key.value, operator.getitem))
            case tuple() if isinstance(selector, ast.Slice):
                ends = vars(self._slice(selector)).values()
                if all(end is None or isinstance(end, Const) for end in ends):
                    return base[slice(*(end and end.value for end in ends))]
        if not isinstance(base, Array):
            return super()._subscript(base, selector, node)
        part, copies = self.indexed(base, selector)
        if isinstance(part, Selection):
            return replace(part, values=self.copy(part.values), mask=self.copy(part.mask))
        return self.element(part, ()) if not part.shape else self.copy(part) if copies else part

    def _item(self, view: Any, index: Expr) -> Value:
        if isinstance(view, View):
            return super()._item(view, index)
        index = self.pin(index)
        part = self.window(view, view.shape[1:], lambda at: (index, *at))
        return part if part.shape else self.element(part, ())

    def indexed(self, base: Array, selector: ast.expr) -> tuple[Array | Selection, bool]:
        """The elements that a subscript names, and whether reading them makes a copy."""
        parts = self._parts_of(selector)
        if any(isinstance(part, Array) and part.dtype == BOOL for part in parts):
            return self._masked(base, parts, selector), True
        used = sum(part is not None and part is not Ellipsis for part in parts)
        if used > len(base.shape):
            raise self.where.refuse(
                f"`{self.text}` has {used} indices for {len(base.shape)} dimensions",
                "Check the shape of the array.",
            )
        gap = next((n for n, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[gap : gap + 1] = [_ALL] * (len(base.shape) - used)
        if any(part is Ellipsis for part in parts):
            raise self.unsupported(selector, "Use one `...` at most.")
        if isinstance(base, View) and all(isinstance(p, Expr) or p == _ALL for p in parts):
            free = zip(parts, base.shape, strict=True)
            fixed = iter([None if p == _ALL else self._bounded(p, n) for p, n in free])
            return replace(base, indices=tuple(i or next(fixed) for i in base.indices)), False
        return self._windowed(base, parts), any(isinstance(part, Array) for part in parts)

    def _parts_of(self, selector: ast.expr) -> list[Any]:
        """Each index as a number, a slice, an array, None or Ellipsis."""
        if isinstance(selector, ast.Slice):
            return [self._slice(selector)]
        if isinstance(selector, ast.Tuple):
            return [
                self._slice(n) if isinstance(n, ast.Slice) else self._part(self.literal(n), n)
                for n in selector.elts
            ]
        value = self.literal(selector)
        is_tuple = isinstance(value, tuple) and not isinstance(selector, ast.List)
        values: Any = value if is_tuple else (value,)
        return [self._part(each, selector) for each in values]

    def _part(self, value: Value, node: ast.expr) -> Any:
        if isinstance(value, Static) and isinstance(value.value, _Slice | EllipsisType | None):
            return value.value
        if not isinstance(value, Array | tuple):
            return self.as_index(value, node)
        array = self.as_array(value, node)
        if array.dtype != BOOL:
            with self.nested():
                self.as_index(ir.Var(array.dtype, ""), node)
        return array

    def _slice(self, node: ast.Slice) -> _Slice:
        ends = (self.value(n) if n else Static(None) for n in (node.lower, node.upper, node.step))
        return self.slice_of(*ends, node=node).value

    def slice_of(self, *ends: Value, node: ast.expr) -> Static:
        """`slice(start, stop, step)`."""
        start, stop, step, *_ = [
            None
            if isinstance(end, Static) and end.value is None
            else self.pin(self.as_index(end, node))
            for end in (*ends, Static(None))
        ]
        return Static(_Slice(start, stop, step or ONE))

    def _masked(self, base: Array, parts: list[Any], selector: ast.expr) -> Selection:
        while parts[-1] == _ALL:
            parts.pop()
        *before, mask = parts
        if not isinstance(mask, Array) or not all(isinstance(part, Expr) for part in before):
            raise self.unsupported(selector, "Put the mask last, after single indices only.")
        values, axes = reduce(self._row, before, base), len(mask.shape)
        if axes not in (1, len(values.shape)) or not values.shape:
            raise self.unsupported(selector, "Give the mask one axis, or as many as the array.")
        for pair in zip(values.shape, mask.shape, strict=False):
            self.require_equal(*pair)
        return Selection(values, self.window(mask, values.shape, lambda at: at[:axes]), mask)

    def _row(self, array: Array, index: Expr) -> Array:
        return self._windowed(array, [index, *[_ALL] * (len(array.shape) - 1)])

    def _windowed(self, base: Array, parts: list[Any]) -> Array:
        gathered = self.common_shape(*(part for part in parts if isinstance(part, Array)))
        picks = [n for n, part in enumerate(parts) if isinstance(part, Array | Expr)]
        # The axes of index arrays stand in their place, or first if slices lie between them.
        adjacent = bool(picks) and picks[-1] - picks[0] < len(picks)
        first = picks[0] if adjacent else 0
        extents = iter(base.shape)
        lengths: list[Expr] = []
        axes: list[tuple[Any, Any]] = []  # A slice and its axis here, or an index and its extent.
        for part in parts:
            extent = ONE if part is None else next(extents)
            if isinstance(part, _Slice):
                start, length = self._span(part, extent)
                axes.append((_Slice(start, None, self.pin(part.step)), len(lengths)))
                lengths.append(length)
            elif isinstance(part, Expr):
                axes.append((self.pin(self._bounded(part, extent)), extent))
            elif part is None:
                lengths.append(ONE)
            else:
                axes.append((self.spread(part, gathered), extent))
        where, text = self.where, self.text

        def locate(at: Indices) -> Iterator[Expr]:
            chosen = at[first : first + len(gathered)]
            others = at[:first] + at[first + len(gathered) :]
            for part, detail in axes:
                if isinstance(part, _Slice):
                    yield _along(part, others[detail])
                elif isinstance(part, Expr):
                    yield part
                else:
                    outer, self.where, self.text = (self.where, self.text), where, text
                    index = self.hold(self.convert(self.element(part, chosen), ir.INT))
                    index = self._bounded(index, detail)
                    self.where, self.text = outer
                    yield index

        window = self.window(base, [*lengths[:first], *gathered, *lengths[first:]], locate)
        return replace(window, guides=tuple(part for part, _ in axes if isinstance(part, Array)))

    def _span(self, part: _Slice, extent: Expr) -> tuple[Expr, Expr]:
        """A slice's first index and its length. Its ends are cut to the array, as in Python."""
        if part == _ALL:
            return ZERO, extent
        step, given = part.step, [end and self.pin(end) for end in (part.start, part.stop)]
        backwards = isinstance(step, Const) and step.value < 0
        if backwards:
            step = ir.integer(-vars(step)["value"])
        self.check(predicate("greater", step, ZERO), ValueError, "needs a positive or literal step")
        limits = (ir.integer(-1), whole("subtract", extent, ONE)) if backwards else (ZERO, extent)
        start, stop = (
            default
            if end is None
            else self.pin(
                whole("min", whole("max", whole("wrap", end, extent), limits[0]), limits[1])
            )
            for end, default in zip(given, limits[::-1] if backwards else limits, strict=True)
        )
        distance = whole("subtract", *((start, stop) if backwards else (stop, start)))
        distance = whole("max", distance, ZERO)
        most = None if backwards else self._width(given)
        if most is not None:  # This tells the range analysis what the clamps hide from it.
            natural = predicate("greater_equal", most, ZERO)
            distance = whole("select", natural, whole("min", distance, most), distance)
        if step != ONE:
            distance = whole(
                "floor_divide", whole("add", distance, whole("subtract", step, ONE)), step
            )
        length = self.pin(distance)
        if not self.is_fixed(length):
            if most is not None and self.assume("greater_equal", most, 0):
                self.capacities[length] = most
            elif self.is_short((extent,)):
                self.capacities[length] = self.capacity(extent)
        elif self.changes_between_calls(length) and self.assume(
            "less_equal", extent, _LONGEST_SPARE
        ):
            # A stored array's size is compiled in, so `a[i, k:]` gets room for the whole row.
            self.lasting_bounds[length] = extent
        return start, length

    def _width(self, ends: Sequence[Expr | None]) -> Expr | None:
        """`stop - start`, if that is the same in every row."""
        start, stop = ends
        if start is None or stop is None:
            return None
        terms, offset = affine(self.resolved(whole("subtract", stop, start)))
        width: Expr = ir.integer(offset)
        for term, factor in terms.items():
            width = whole("add", width, whole("multiply", term, ir.integer(factor)))
        return width if self.is_fixed(width) else None


def _along(part: _Slice, position: Expr) -> Expr:
    position = position if part.step == ONE else whole("multiply", position, part.step)
    return position if part.start in (None, ZERO) else whole("add", part.start or ZERO, position)


def _has(table: dict | list, key: Any) -> bool:
    return key in (table if isinstance(table, dict) else range(-len(table), len(table)))
