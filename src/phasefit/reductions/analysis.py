"""Proves that a loop is a generalised reduction, and gives each of its variables a role.

An `Analysis` is a `LoweredLoop` for given small sizes. Those become constants, which remove
checks, and some proofs need them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from phasefit.reductions.bounds import Bounds
from phasefit.reductions.independence import Access, Scratch, accesses, own_axis, unwrapped
from phasefit.reductions.loop import Loop, Total
from phasefit.reductions.lowered import LoweredLoop, Sizes
from phasefit.reductions.segments import segment_checks
from phasefit.reductions.updates import SYMBOLS, Updates
from phasefit.translate import ir
from phasefit.translate.assumptions import Measures
from phasefit.translate.ranges import LARGEST_EXTENT, Ranges
from phasefit.translate.simplify import simplify

_LARGEST_LOCAL_ARRAY = 2**24


class Analysis:
    """Raises TranslationError unless the rows can run in any order."""

    def __init__(self, lowered: LoweredLoop, sizes: Sizes, measures: Measures) -> None:
        self._bounds = Bounds(lowered.counter, measures)
        self.assumptions = self._bounds.assumptions
        self.lowered, self.sizes, self.counter = lowered, sizes, lowered.counter
        self.user_names = dict(lowered.user_names)
        # A loop with a step is run over 0, 1, 2 and so on.
        first_row = sizes.first_row if sizes.step == 1 else 0
        self._given = {self.counter: (first_row, LARGEST_EXTENT)}
        self.function = self._specialised()
        self._check_local_arrays()
        self.scalars = self._box_scalars()
        self.outputs: list[str] = []
        self.totals: dict[str, Total] = {}
        # For a Python int: a float object that follows it, and the error if that gets too large.
        self.shadows: dict[str, tuple[str, ir.Check]] = {}
        # For a float that takes the least or greatest of integers: an object with all their
        # digits, and their type.
        self.exact: dict[str, tuple[str, ir.Expr]] = {}
        stored = {node.array for node in ir.walk(self.function.body) if isinstance(node, ir.Store)}
        shared = [name for name in self.function.parameters if name in stored]
        self._reduce({name for name in shared if not self._privatise(name) and not self._own(name)})
        parameters = tuple(name for name in self.function.parameters if name != self.counter)
        spanning = frozenset(
            name
            for name, axis in lowered.row_axes
            if axis == 0 and sizes.step == 1 and self._bounds.spans(name, _NO_VARIABLES)
        )
        function = replace(self.function, parameters=parameters)
        self.loop = Loop(function, self.counter, self.totals, first_row, spanning, self.user_names)

    def _specialised(self) -> ir.Function:
        lowered, sizes, types = self.lowered, self.sizes, dict(self.lowered.function.types)
        table: dict[ir.Expr, ir.Expr] = {}
        for name, shape in zip(lowered.arrays, sizes.shapes, strict=True):
            types[name] = ir.Array(_dtype(types[name]), shape)
            for axis, size in enumerate(shape):
                if size is not None:
                    table[ir.Extent(ir.INT, name, axis)] = ir.integer(size)
        for name, value in zip(lowered.integers, sizes.constants, strict=True):
            if value is not None:
                table[ir.Var(_dtype(types[name]), name)] = ir.Const(_dtype(types[name]), value)
        if sizes.step > 1:
            row = ir.Var(ir.INT, self.counter)
            scaled = ir.Apply(ir.INT, "multiply", (row, ir.integer(sizes.step)), weak=True)
            table[row] = ir.Apply(ir.INT, "add", (scaled, ir.integer(sizes.first_row)), weak=True)
        body = tuple(ir.substitute(node, table) for node in lowered.function.body)
        function = replace(lowered.function, types=types, body=body)
        return simplify(function, self._given, self._bounds.natural)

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
        scalars = sorted(name for name in self.lowered.written if name not in self.lowered.arrays)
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
        if self.user_names[name] not in self.lowered.source_loop.scratch or not isinstance(
            kind, ir.Array
        ):
            return False
        proof = Scratch(name, kind.shape, Ranges(function, self._given))
        proof.follow(function.body, frozenset(), frozenset())
        if proof.proved:
            shape = tuple(ir.integer(size or 0) for size in kind.shape)
            body = (ir.Allocate(self.lowered.where, name, shape), *function.body)
            parameters = tuple(other for other in function.parameters if other != name)
            self.function = replace(function, parameters=parameters, body=body)
        return proof.proved

    def _own(self, name: str) -> bool:
        """Accept an array of which each row has its own part."""
        function, ranges = self.function, Ranges(self.function, self._given)
        found = list(accesses(function.body, name))
        axis = own_axis(function, found, self.counter, ranges)
        stores = [access for access in found if isinstance(access, ir.Store)]
        if axis is None and own_axis(function, stores, self.counter, ranges) is not None:
            # No row writes what is read in `u[t + 1, i] = u[t, i - 1]`.
            found = [each for each in found if self._may_meet(each, stores, ranges)]
            axis = own_axis(function, found, self.counter, ranges)
        if axis is None:
            return self._owns_segment(name)
        message = f"`{self.user_names[name]}` has a negative index, where two rows could collide"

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

    def _owns_segment(self, name: str) -> bool:
        """Accept an array that the rows divide among them at offsets read from another array."""
        function = self.function
        if checks := segment_checks(function, name, self.counter, self.user_names[name]):
            self.function = replace(function, body=(*checks, *function.body))
            self.outputs.append(name)
        return bool(checks)

    def _may_meet(self, access: Access, stores: list[ir.Store], ranges: Ranges) -> bool:
        return isinstance(access, ir.Store) or not all(
            any(
                self._bounds.apart(*pair, ranges)
                for pair in zip(access.indices, each.indices, strict=True)
            )
            for each in stores
        )

    def _reduce(self, objects: set[str]) -> None:
        updates = Updates(self.function.body, objects)
        statements = list(ir.walk(updates.body))
        for node in statements:
            if isinstance(node, ir.Store) and node.array in objects:
                raise self._not_an_update(node)
        for node in statements:
            for name in sorted(ir.reads(node) & objects):
                raise node.where.refuse(
                    f"`{self.user_names[name]}` is read while the loop is still accumulating it",
                    "Use it after the loop, or in a second loop.",
                )
            if isinstance(node, ir.Accumulate):
                self._admit(node)
        for name in set(self.scalars) & self.lowered.weak & updates.overflows.keys():
            self.shadows[name] = f"{name}.size", updates.overflows[name]
            self.totals[f"{name}.size"] = Total.of(self.totals[name].op, ir.FLOAT)
            self.user_names[f"{name}.size"] = f"the size of {self.user_names[name]}"
        for name in self.totals.keys() & self.scalars:
            self._keep_digits(name, statements)
        followers = [shadow for shadow, _ in (*self.shadows.values(), *self.exact.values())]
        extra = {name: ir.Array(self.totals[name].dtype, (1,)) for name in sorted(followers)}
        self.function = replace(
            self.function,
            parameters=(*self.function.parameters, *extra),
            types={**self.function.types, **extra},
            body=tuple(self._shadowed(updates.body)),
        )

    def _keep_digits(self, name: str, statements: list[ir.Stmt]) -> None:
        terms = [n.value for n in statements if isinstance(n, ir.Accumulate) and n.array == name]
        sources = [term.value if isinstance(term, ir.Cast) else term for term in terms]
        dtype, op = np.result_type(*(each.dtype for each in sources)), self.totals[name].op
        if op in ("min", "max") and self.totals[name].dtype.kind == "f" and dtype.kind in "iu":
            kind = ir.Expr(dtype, weak=all(each.weak for each in sources))
            self.exact[name] = f"{name}.exact", kind
            self.totals[f"{name}.exact"] = Total.of(op, dtype)
            self.user_names[f"{name}.exact"] = f"the digits of {self.user_names[name]}"

    def _admit(self, node: ir.Accumulate) -> None:
        total = Total.of(node.op, _dtype(self.function.types[node.array]))
        known = self.totals.setdefault(node.array, total)
        if known.op != node.op:
            raise node.where.refuse(
                f"`{self.user_names[node.array]}` is updated with both {SYMBOLS[known.op]} and "
                f"{SYMBOLS[node.op]}, so the order of the iterations matters",
                "Use one operator for each array or variable.",
            )

    def _shadowed(self, block: ir.Block) -> Iterator[ir.Stmt]:
        for node in block:
            yield ir.map_blocks(node, lambda inner: tuple(self._shadowed(inner)))
            if isinstance(node, ir.Accumulate) and node.array in self.shadows:
                shadow = self.shadows[node.array][0]
                yield replace(node, array=shadow, value=ir.Cast(ir.FLOAT, node.value))
            elif isinstance(node, ir.Accumulate) and node.array in self.exact:
                follower, (integer,) = self.exact[node.array][0], ir.operands(node.value)
                yield replace(
                    node, array=follower, value=ir.Cast(self.totals[follower].dtype, integer)
                )

    def _not_an_update(self, node: ir.Store) -> Exception:
        name, value = self.user_names[node.array], node.value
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
            elif any(array == name for array, _ in self.lowered.row_axes):
                role = "streamed input"
            else:
                role = "broadcast parameter"
            found[self.user_names[name]] = f"{role}, {_dtype(kind)}"
        found.setdefault(self.user_names[self.counter], "loop index")
        for name, spelt in self.user_names.items():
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


def _dtype(kind: np.dtype | ir.Array) -> np.dtype:
    return kind.dtype if isinstance(kind, ir.Array) else kind


_NO_VARIABLES = Ranges(ir.Function("", (), {}, ()))
