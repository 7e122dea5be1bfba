"""A loop as it is lowered for the types of its arguments, before their sizes are put in."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from phasefit.errors import TranslationError
from phasefit.reductions import arguments as given
from phasefit.reductions.extraction import RANGE, SourceLoop
from phasefit.reductions.independence import accesses
from phasefit.reductions.loop import Arguments
from phasefit.translate import ir
from phasefit.translate.arrays.tensors import Notes
from phasefit.translate.arrays.variables import Widen
from phasefit.translate.assumptions import Assumptions
from phasefit.translate.language import Language, lower_loop
from phasefit.translate.pairs import PARTS, as_pairs
from phasefit.translate.simplify import simplify
from phasefit.translate.values import Static

# A table's length or a loop's bound beyond this gains nothing from being a constant.
_LARGEST_CONSTANT = 4096
_LONGEST_CONSTANT_OBJECT = 65536  # Back ends choose where an object lives by its size.
_LARGEST_FIRST_ROW = 8
_SLICING = ("add", "subtract", "multiply", "min", "max", "wrap")


class Sizes(NamedTuple):
    """What an analysis takes from the arguments as constants."""

    shapes: tuple[tuple[int | None, ...], ...]
    constants: tuple[int | None, ...]
    first_row: int
    step: int


class LoweredLoop:
    """`parameters` has the loop's own name for each of the function's variables."""

    def __init__(self, source_loop: SourceLoop, values: Mapping[str, Any]) -> None:
        self.source_loop, self.assumptions = source_loop, Assumptions()
        # The arguments of which the loop needs a new array: its shape, if that is new, and type.
        self.replaced: dict[str, tuple[tuple[int, ...] | None, np.dtype]] = {}
        lowering = self._lower(values)
        loop = lowering.loop()
        self.where, self.counter, self.weak = loop.where, loop.counter, lowering.weak
        self.parameters, self.captured = lowering.parameters, lowering.captured_arrays
        self.captures = list(lowering.captures.values())
        for name in lowering.rebound:
            self.replaced.setdefault(name, (None, _dtype(lowering.types[self.parameters[name]])))
        names = (*self.parameters.values(), *self.captured, self.counter)
        self.complex = {name for name in names if _dtype(lowering.types[name]).kind == "c"}
        whole = as_pairs(
            ir.Function(source_loop.source.tree.name, names, lowering.types, loop.body)
        )
        self.function, names = simplify(whole), whole.parameters
        self.user_names = {name: name for name in self.captured}
        for name, spelt in lowering.user_names.items():
            spelt = source_loop.user_names.get(spelt, spelt)
            parts = [""] if name in whole.types else [f".{part}" for part in PARTS]
            self.user_names |= {name + part: spelt + part for part in parts}
        self.arrays = [name for name in names if isinstance(whole.types[name], ir.Array)]
        self.written = set(names) & {ir.target(node) for node in ir.walk(self.function.body)}
        self.row_axes = self._row_axes()
        self._sizing = self._origins(ir.Allocate)
        self._needed = self._sizing | self._strides()
        # A number that changes with each step of an enclosing loop would be compiled each time.
        changing = {self.parameters.get(name) for name in source_loop.changing}
        wanted = self._needed | {
            part for part in self._origins(ir.For) if getattr(part, "name", "") not in changing
        }
        start_changes = not source_loop.changing.isdisjoint(source_loop.iterable.names)
        self._largest_first_row = 0 if start_changes else _LARGEST_FIRST_ROW
        self.integers = [
            name
            for name in names[:-1]
            if name not in self.written and name not in self.arrays
            if (var := ir.Var(np.dtype(whole.types[name]), name)) in wanted
            and var.dtype.kind in "iu"
        ]

    def _lower(self, values: Mapping[str, Any]) -> Language:
        while True:
            examples = self.with_replacements(values)
            kinds = {name: given.kind(value) for name, value in examples.items()}
            kinds[RANGE] = Static(range)
            notes = Notes(examples, self.assumptions, self.source_loop.changing)
            try:
                return lower_loop(self.source_loop.source, kinds, notes)
            except Widen as wider:
                is_array = isinstance(values[wider.name], given.ARRAYS)
                self.replaced[wider.name] = None if is_array else wider.shape, wider.dtype
            except TranslationError as error:
                reason = self.source_loop.in_users_words(error.reason)
                raise TranslationError(error.file, error.line, reason, error.remedy) from None

    def with_replacements(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self.replaced:
            return values
        new = {name: given.new_array(values[name], *kind) for name, kind in self.replaced.items()}
        return {**values, **new}

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The function's variables and the outside arrays, as the loop names and takes them."""
        named = {inner: values[name] for name, inner in self.parameters.items()}
        if self.captured:
            named |= self.captured
        for name in self.complex:
            if isinstance(value := named.pop(name), given.ARRAYS):
                named[name] = given.as_pairs(value)
            else:
                named |= {f"{name}.{part}": getattr(complex(value), part) for part in PARTS}
        return named

    def _row_axes(self) -> list[tuple[str, int]]:
        """The axes of arrays whose index comes from the row's number, rather than from its data."""
        body, derived = self.function.body, {self.counter}
        for node in ir.walk(body):
            if isinstance(node, ir.Assign) and _is_slice_end(node.value, derived):
                derived.add(node.name)
        return sorted({
            (name, axis)
            for name in self.arrays
            for access in accesses(body, name)
            for axis, index in enumerate(access.indices)
            if _computed_from(index, derived)
        })  # fmt: skip

    def _origins(self, kind: type) -> set[ir.Expr]:
        """All that the bounds of loops, or the shapes of local arrays, are computed from."""
        statements = list(ir.walk(self.function.body))
        found = {part for n in statements if isinstance(n, kind) for part in ir.subexpressions(n)}
        for node in reversed(statements):
            if isinstance(node, ir.Assign) and ir.Var(node.value.dtype, node.name) in found:
                found.update(ir.subexpressions(node))
        return found

    def _strides(self) -> set[ir.Expr]:
        """What the row is multiplied by in the index of a store, as in `out[i * width + j]`."""
        statements = list(ir.walk(self.function.body))
        stores = [node for node in statements if isinstance(node, ir.Store)]
        found = {
            part for node in stores for each in node.indices for part in ir.subexpressions(each)
        }
        for node in reversed(statements):
            if isinstance(node, ir.Assign) and ir.Var(node.value.dtype, node.name) in found:
                found.update(ir.subexpressions(node) if _is_index_arithmetic(node.value) else ())
        return {
            factor
            for part in found
            if isinstance(part, ir.Apply) and part.op == "multiply" and part.dtype == ir.INT
            if _computed_from(part, {self.counter})
            for factor in ir.subexpressions(part)
        }

    def sizes(self, arguments: Arguments, rows: range) -> Sizes:
        shapes = tuple(
            tuple(
                size if self._is_constant(name, axis, size) else None
                for axis, size in enumerate(arguments[name].shape)
            )
            for name in self.arrays
        )
        needed = {part.name for part in self._needed if isinstance(part, ir.Var)}
        constants = tuple(
            value if abs(value) <= _LARGEST_CONSTANT or name in needed else None
            for name, value in ((name, int(arguments[name])) for name in self.integers)
        )
        first = rows.start if rows.step > 1 else min(rows.start, self._largest_first_row)
        return Sizes(shapes, constants, first, rows.step)

    def _is_constant(self, name: str, axis: int, size: int) -> bool:
        limit = _LONGEST_CONSTANT_OBJECT if name in self.written else _LARGEST_CONSTANT
        if (name, axis) not in self.row_axes and (axis > 0 or size <= limit):
            return True
        return name in self.source_loop.scratch or ir.Extent(ir.INT, name, axis) in self._sizing


def _is_index_arithmetic(value: ir.Expr) -> bool:
    return value.dtype == ir.INT and all(
        part.op in _SLICING if isinstance(part, ir.Apply) else not isinstance(part, ir.Load)
        for part in ir.subexpressions(value)
    )


def _is_slice_end(value: ir.Expr, derived: set[str]) -> bool:
    clamps = any(getattr(part, "op", "") == "wrap" for part in ir.subexpressions(value))
    return clamps and _is_index_arithmetic(value) and _computed_from(value, derived)


def _computed_from(index: ir.Expr, names: set[str]) -> bool:
    if isinstance(index, ir.Var | ir.Load):
        return isinstance(index, ir.Var) and index.name in names
    return any(_computed_from(operand, names) for operand in ir.operands(index))


def _dtype(kind: np.dtype | ir.Array) -> np.dtype:
    return kind.dtype if isinstance(kind, ir.Array) else kind
