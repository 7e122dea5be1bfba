"""Proves that a loop is a generalised reduction, and gives each of its variables a role.

`Draft` is the loop for given argument types. `Analysis` is the loop for given small sizes too,
which become constants: they remove most bounds checks, and some proofs need them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phasefit.reductions.independence import Scratch, accesses, linear, own_axis, unwrapped
from phasefit.reductions.loop import Arguments, Loop, Total
from phasefit.reductions.outline import RANGE, Site
from phasefit.reductions.updates import SYMBOLS, Updates
from phasefit.translate import ir
from phasefit.translate.ranges import LARGEST_EXTENT, Ranges
from phasefit.translate.simplify import simplify
from phasefit.translate.statements import Kind, lower
from phasefit.translate.values import Static

# A table's length or a loop's bound beyond this gains nothing from being a constant.
_LARGEST_CONSTANT = 4096
_LONGEST_CONSTANT_OBJECT = 65536  # Back ends choose where an object lives by its size.
_LARGEST_LOCAL_ARRAY = 2**24
# How far from `i` an index may be and still be proved in range without a check.
_REACH = 8


class Sizes(NamedTuple):
    """All that an analysis takes from the values of the arguments."""

    shapes: tuple[tuple[int | None, ...], ...]
    spare: tuple[int, ...]  # For each axis that the row indexes, its extent beyond the last row.
    constants: tuple[int | None, ...]
    first_row: int
    step: int


class Draft:
    def __init__(self, site: Site, kinds: Mapping[str, Kind]) -> None:
        self.site = site
        lowered = lower(site.source, {**kinds, RANGE: Static(range)}, checked=True)
        loop = lowered.block[0]
        assert isinstance(loop, ir.For)
        self.where, self.counter, self.weak = loop.where, loop.counter, lowered.weak
        self.parameters, self.captured = lowered.parameters, lowered.captured_arrays
        self.captures = list(lowered.captures.values())
        self.spelling = {name: name for name in self.captured} | {
            name: site.spelling.get(spelt, spelt) for name, spelt in lowered.spelling.items()
        }
        names = (*self.parameters.values(), *self.captured, self.counter)
        whole = ir.Function(site.source.tree.name, names, lowered.types, loop.body)
        self.function = simplify(whole)
        self.arrays = [name for name in names if isinstance(whole.types[name], ir.Array)]
        self.row_axes = sorted({
            (name, axis)
            for name in self.arrays
            for access in accesses(self.function.body, name)
            for axis, index in enumerate(access.indices)
            if _computed_from(index, self.counter)
        })  # fmt: skip
        self.written = set(names) & {ir.target(node) for node in ir.walk(self.function.body)}
        self._sizing = self._origins(ir.Allocate)
        wanted = self._sizing | self._origins(ir.For) | self._strides()
        self.integers = [
            name
            for name in names[:-1]
            if name not in self.written and name not in self.arrays
            if (var := ir.Var(np.dtype(whole.types[name]), name)) in wanted
            and var.dtype.kind in "iu"
        ]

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
        stores = [node for node in ir.walk(self.function.body) if isinstance(node, ir.Store)]
        return {
            factor
            for index in (index for store in stores for index in store.indices)
            for part in ir.subexpressions(index)
            if isinstance(part, ir.Apply) and part.op == "multiply"
            if self.counter in ir.reads(part)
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
        end = rows[-1] + 1 if rows else 0
        spare = tuple(
            max(-_REACH - 1, min(arguments[name].shape[axis] - end, _REACH))
            for name, axis in self.row_axes
        )
        constants = tuple(
            value if abs(value) <= _LARGEST_CONSTANT or self._sizes_an_array(name) else None
            for name, value in ((name, int(arguments[name])) for name in self.integers)
        )
        first = rows.start if rows.step > 1 else min(rows.start, _REACH)
        return Sizes(shapes, spare, constants, first, rows.step)

    def _sizes_an_array(self, name: str) -> bool:
        return any(isinstance(part, ir.Var) and part.name == name for part in self._sizing)

    def _is_constant(self, name: str, axis: int, size: int) -> bool:
        limit = _LONGEST_CONSTANT_OBJECT if name in self.written else _LARGEST_CONSTANT
        if (name, axis) not in self.row_axes and (axis > 0 or size <= limit):
            return True
        return name in self.site.scratch or ir.Extent(ir.INT, name, axis) in self._sizing


class Analysis:
    """Raises TranslationError unless the rows can run in any order."""

    def __init__(self, draft: Draft, sizes: Sizes) -> None:
        self.draft, self.sizes, self.counter = draft, sizes, draft.counter
        self.spelling = dict(draft.spelling)
        # A loop with a step is run over 0, 1, 2 and so on.
        first_row = sizes.first_row if sizes.step == 1 else 0
        self._given = {self.counter: (first_row, LARGEST_EXTENT)}
        self._spare = dict(zip(draft.row_axes, sizes.spare, strict=True)) if sizes.step == 1 else {}
        self.function = self._specialised()
        self._check_local_arrays()
        self.scalars = self._box_scalars()
        self.outputs: list[str] = []
        self.totals: dict[str, Total] = {}
        # For a Python int: a float object that follows it, and the error if that gets too large.
        self.shadows: dict[str, tuple[str, ir.Check]] = {}
        stored = {node.array for node in ir.walk(self.function.body) if isinstance(node, ir.Store)}
        shared = [name for name in self.function.parameters if name in stored]
        self._reduce({name for name in shared if not self._privatise(name) and not self._own(name)})
        parameters = tuple(name for name in self.function.parameters if name != self.counter)
        spanning = frozenset(
            name
            for (name, axis), spare in self._spare.items()
            if axis == 0 and min(spare, first_row) >= 0
        )
        function = replace(self.function, parameters=parameters)
        self.loop = Loop(function, self.counter, self.totals, first_row, spanning, self.spelling)

    def _specialised(self) -> ir.Function:
        draft, sizes, types = self.draft, self.sizes, dict(self.draft.function.types)
        table: dict[ir.Expr, ir.Expr] = {}
        for name, shape in zip(draft.arrays, sizes.shapes, strict=True):
            types[name] = ir.Array(_dtype(types[name]), shape)
            for axis, size in enumerate(shape):
                if size is not None:
                    table[ir.Extent(ir.INT, name, axis)] = ir.integer(size)
        for name, value in zip(draft.integers, sizes.constants, strict=True):
            if value is not None:
                table[ir.Var(_dtype(types[name]), name)] = ir.Const(_dtype(types[name]), value)
        if sizes.step > 1:
            row = ir.Var(ir.INT, self.counter)
            scaled = ir.Apply(ir.INT, "multiply", (row, ir.integer(sizes.step)), weak=True)
            table[row] = ir.Apply(ir.INT, "add", (scaled, ir.integer(sizes.first_row)), weak=True)
        body = tuple(ir.substitute(node, table) for node in draft.function.body)
        return simplify(replace(draft.function, types=types, body=body), self._given, self._fits)

    def _fits(self, index: ir.Expr, extent: ir.Expr) -> bool:
        match linear(index, self.counter), extent:
            case (1, rest), ir.Extent(_, array, axis) if (array, axis) in self._spare:
                spare = self._spare[array, axis]
                return spare >= -_REACH and _NO_VARIABLES.of(rest)[1] <= spare
        return False

    def _check_local_arrays(self) -> None:
        for node in ir.walk(self.function.body):
            if isinstance(node, ir.Allocate):
                shape = [size.value for size in node.shape if isinstance(size, ir.Const)]
                if len(shape) < len(node.shape):
                    raise node.where.refuse(
                        "this array's size may differ from one iteration to the next",
                        "Compute its largest size before the loop, and use that.",
                    )
                if min(shape) < 0 or math.prod(shape) > _LARGEST_LOCAL_ARRAY:
                    raise node.where.refuse(
                        f"each iteration would make an array of shape {tuple(shape)}",
                        f"Keep it between 0 and {_LARGEST_LOCAL_ARRAY:,} elements.",
                    )

    def _box_scalars(self) -> list[str]:
        """Make each outside scalar that the loop assigns an array of one element."""
        types, first = dict(self.function.types), (ir.integer(0),)
        scalars = sorted(name for name in self.draft.written if name not in self.draft.arrays)
        table: dict[ir.Expr, ir.Expr] = {}
        for name in scalars:
            dtype = _dtype(types[name])
            types[name] = ir.Array(dtype, (1,))
            table[ir.Var(dtype, name)] = ir.Load(dtype, name, first)

        def box(block: ir.Block) -> ir.Block:
            return tuple(
                ir.Store(node.where, node.name, first, node.value)
                if isinstance(node, ir.Assign) and node.name in scalars
                else ir.map_blocks(node, box)
                for node in block
            )

        body = box(tuple(ir.substitute(node, table) for node in self.function.body))
        self.function = replace(self.function, types=types, body=body)
        return scalars

    def _privatise(self, name: str) -> bool:
        """Give each row its own copy of a work array that was made before the loop."""
        function, kind = self.function, self.function.types[name]
        if self.spelling[name] not in self.draft.site.scratch or not isinstance(kind, ir.Array):
            return False
        proof = Scratch(name, kind.shape, Ranges(function, self._given))
        proof.follow(function.body, frozenset(), frozenset())
        if proof.proved:
            shape = tuple(ir.integer(size or 0) for size in kind.shape)
            body = (ir.Allocate(self.draft.where, name, shape), *function.body)
            parameters = tuple(other for other in function.parameters if other != name)
            self.function = replace(function, parameters=parameters, body=body)
        return proof.proved

    def _own(self, name: str) -> bool:
        """Accept an array of which each row has its own part."""
        axis = own_axis(self.function, name, self.counter, Ranges(self.function, self._given))
        if axis is None:
            return False
        message = f"`{self.spelling[name]}` has a negative index, where two rows could collide"

        def guard(block: ir.Block) -> Iterator[ir.Stmt]:
            for node in block:
                if (
                    isinstance(node, ir.Store)
                    and node.array == name
                    and (index := unwrapped(node.indices[axis])) != node.indices[axis]
                ):
                    natural = ir.predicate("greater_equal", index, ir.integer(0))
                    yield ir.Check(node.where, natural, IndexError, message)
                yield ir.map_blocks(node, lambda inner: tuple(guard(inner)))

        self.function = replace(self.function, body=tuple(guard(self.function.body)))
        self.outputs.append(name)
        return True

    def _reduce(self, objects: set[str]) -> None:
        updates = Updates(self.function.body, objects)
        statements = list(ir.walk(updates.body))
        for node in statements:
            if isinstance(node, ir.Store) and node.array in objects:
                raise self._not_an_update(node)
        for node in statements:
            for name in sorted(ir.reads(node) & objects):
                raise node.where.refuse(
                    f"`{self.spelling[name]}` is read while the loop is still accumulating it",
                    "Use it after the loop, or in a second loop.",
                )
            if isinstance(node, ir.Accumulate):
                self._admit(node)
        for name in set(self.scalars) & self.draft.weak & updates.overflows.keys():
            self.shadows[name] = f"{name}.size", updates.overflows[name]
            self.totals[f"{name}.size"] = Total.of(self.totals[name].op, ir.FLOAT)
            self.spelling[f"{name}.size"] = f"the size of {self.spelling[name]}"
        extra = {shadow: ir.Array(ir.FLOAT, (1,)) for shadow, _ in self.shadows.values()}
        self.function = replace(
            self.function,
            parameters=(*self.function.parameters, *extra),
            types={**self.function.types, **extra},
            body=tuple(self._shadowed(updates.body)),
        )

    def _admit(self, node: ir.Accumulate) -> None:
        total = Total.of(node.op, _dtype(self.function.types[node.array]))
        known = self.totals.setdefault(node.array, total)
        if known.op != node.op:
            raise node.where.refuse(
                f"`{self.spelling[node.array]}` is updated with both {SYMBOLS[known.op]} and "
                f"{SYMBOLS[node.op]}, so the order of the iterations matters",
                "Use one operator for each array or variable.",
            )

    def _shadowed(self, block: ir.Block) -> Iterator[ir.Stmt]:
        for node in block:
            yield ir.map_blocks(node, lambda inner: tuple(self._shadowed(inner)))
            if isinstance(node, ir.Accumulate) and node.array in self.shadows:
                shadow = self.shadows[node.array][0]
                yield replace(node, array=shadow, value=ir.Cast(ir.FLOAT, node.value))

    def _not_an_update(self, node: ir.Store) -> Exception:
        name, value = self.spelling[node.array], node.value
        remedy = "Accumulate with one of +=, -=, *=, min, max, and, or; or write only to `out[i]`."
        is_read = any(node.array in ir.reads(each) for each in ir.walk(self.function.body))
        if (
            isinstance(value, ir.Cast)
            and value.value.dtype.kind == "f" != value.dtype.kind
            and is_read
        ):
            reason = (
                f"`{name}` holds {value.dtype}, so each update is rounded and their order matters"
            )
            remedy = "Make it an array of floats, or convert what is added with int()."
        elif is_read:
            reason = f"`{name}` carries a dependence: one iteration reads what another has written"
            if node.array not in self.scalars:
                remedy += " Make a work array inside the loop."
        else:
            reason = f"iterations overwrite `{name}`, so it depends on which comes last"
        return node.where.refuse(reason, remedy)

    def roles(self) -> dict[str, str]:
        """Each variable's part in the loop, in words."""
        found, body = {}, self.function.body
        for name in self.loop.function.parameters:
            kind = self.function.types[name]
            used = list(accesses(body, name))
            if name in self.totals:
                total, indices = self.totals[name], [i for each in used for i in each.indices]
                role = f"reduction object ({SYMBOLS[total.op]}, in {total.dtype})"
                role += ", at a data-dependent index" * any(map(self._depends_on_row, indices))
            elif name in self.outputs:
                role = "per-row output"
            elif any(array == name for array, _ in self.draft.row_axes):
                role = "streamed input"
            else:
                role = "broadcast parameter"
            found[self.spelling[name]] = f"{role}, {_dtype(kind)}"
        found.setdefault(self.spelling[self.counter], "loop index")
        for name, spelt in self.spelling.items():
            if spelt != "result" and name not in self.function.parameters:
                array = " array" * isinstance(self.function.types[name], ir.Array)
                found.setdefault(
                    spelt, f"private temporary, {_dtype(self.function.types[name])}{array}"
                )
        return {name: role for name, role in found.items() if not name.startswith(".")}

    def _depends_on_row(self, index: ir.Expr) -> bool:
        counters = {
            node.counter for node in ir.walk(self.function.body) if isinstance(node, ir.For)
        }
        return bool(ir.reads(index) - counters - set(self.loop.function.parameters))


def _computed_from(index: ir.Expr, counter: str) -> bool:
    """Whether an index comes from the row's number, rather than from its data."""
    if isinstance(index, ir.Var | ir.Load):
        return index == ir.Var(ir.INT, counter)
    return any(_computed_from(operand, counter) for operand in ir.operands(index))


def _dtype(kind: np.dtype | ir.Array) -> np.dtype:
    return kind.dtype if isinstance(kind, ir.Array) else kind


_NO_VARIABLES = Ranges(ir.Function("", (), {}, ()))
