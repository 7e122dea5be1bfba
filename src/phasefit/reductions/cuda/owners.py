"""Renders deferred updates by the owner-computes rule.

Each element of a reduction object belongs to one thread, which loops over the rows and adds their
terms to it. No atomics are needed, and the order of each sum is fixed. There are two schemes:

- **By key.** In `sums[label, j] += x[i, j]`, the index `label` depends on the row. Each label
  belongs to one warp, which picks out the rows that have it. The lanes divide `j` among them.
- **By patch.** In `products[a, b] += x[i, a] * x[i, b]`, every row updates the same elements. The
  object is cut into patches, and a thread sums one in registers, as in a tiled matrix product. A
  patch of 4 × 4 needs 8 loads from a row for its 16 products.

A cell is one of the elements that a row updates.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

from phasefit.reductions.cuda.deferred_updates import Axis, DeferredUpdate
from phasefit.reductions.cuda.options import WARP
from phasefit.reductions.cuda.rows import RowRenderer, operator
from phasefit.translate import c_type, ir
from phasefit.translate.cuda_source import indent
from phasefit.translate.ranges import Ranges

SECOND_PASS_THREADS = 128
# In a second pass, a warp takes this many of the elements that a row adds under its key.
_CELLS_PER_WARP = 128
# In a second pass, a narrow partial sum takes this many terms. It is flushed less often than in a
# block, because the wide total is in global memory.
_NARROW_TERMS = 256


class _Owners:
    """Renders one deferred update. `flag` is that of its `Save`, and `label` names it in C++."""

    def __init__(
        self, rows: RowRenderer, deferred: DeferredUpdate, flag: str | None, label: str
    ) -> None:
        self.rows, self.deferred, self.label = rows, deferred, label
        self.flag = rows.saved(flag) if flag else None
        self.plan = rows.plan
        self.accumulator = self.plan.accumulators[deferred.update.array]
        self.sides = self._sides()
        counters = {axis.counter for axis in deferred.cell_axes}
        # Guards that do not depend on the row, such as the bounds of a triangle.
        self.fixed_guards = [guard for guard in deferred.guards if ir.reads(guard) <= counters]

    def _by_key(self, span: int, owner: str) -> list[str]:
        """Return the call of `rd::sum_by_key`, in which a warp takes `span` cells of each row.

        `owner` is C++ for three arguments: the number of owners, this warp's index among them, and
        its first cell.
        """
        deferred, rows = self.deferred, self.rows
        key = " + ".join(f"int({rows.expression(key)} & 0xffffff)" for key in deferred.keys)
        digits = _digits("cell", [axis.size for axis in deferred.cell_axes])
        update = self._update(
            self._element(), rows.term(deferred.update.value, self.accumulator.wide)
        )
        key = f"{self.flag} ? {key} : -1" if self.flag else key
        return [
            f"rd::sum_by_key<{deferred.cells}, {span}>(rows, {owner},",
            f"    [&](int row) {{ return {key}; }},",
            "    [&](int row, unsigned cell) {",
            *indent(indent(self._counters(digits) + self._repeated(deferred.guards, update))),
            "    });",
        ]

    def _patch_functions(self, places: Sequence[str], steps: Sequence[int]) -> list[str]:
        """Return two C++ lambdas: one adds a row to a cell, and one adds a cell to the object.

        `places` are the cell's indices. The patches cover each axis in multiples of `steps`.
        """
        deferred, rows, each = self.deferred, self.rows, self.accumulator
        partial = c_type(each.partial)
        # A patch may extend past an edge or the diagonal. If their loads stay in bounds, those
        # cells are computed like the others and dropped at the end, so the inner loop has no test.
        clamped = [
            f"py::min<unsigned>({at}, {axis.size - 1})" if axis.size % step else at
            for at, axis, step in zip(places, deferred.cell_axes, steps, strict=True)
        ]
        guards: Iterable[ir.Expr] = deferred.guards
        if all(map(self.plan.deferrer.is_safe_to_speculate, deferred.expressions)):
            guards = [guard for guard in guards if guard not in self.fixed_guards]
        add = self._repeated(
            guards, self._update("total", rows.term(deferred.update.value, each.partial))
        )
        emit = self._update(self._element(), f"({c_type(each.wide)})total")
        return [
            f"    [&](int row, unsigned patch, unsigned cell, {partial}& total) {{",
            *indent(indent([f"if (!{self.flag}) return;"] * bool(self.flag))),
            *indent(indent(self._counters(clamped) + add)),
            "    },",
            f"    [&](unsigned patch, unsigned cell, {partial} total) {{",
            *indent(indent([*self._counters(places), _when(self._validity(steps), emit)])),
            "    });",
        ]

    def _validity(self, steps: Sequence[int]) -> list[str]:
        """Return the C++ conditions under which a cell is inside the object and is updated."""
        inside = [
            f"{self.rows.name(axis.counter)} < {axis.low + axis.size}"
            for axis, step in zip(self.deferred.cell_axes, steps, strict=True)
            if axis.size % step
        ]
        return [*inside, *map(self.rows.expression, self.fixed_guards)]

    def _sides(self) -> list[int]:
        """Return a patch's length along each axis.

        The last two axes get a power of two that wastes few cells, and the others get 1.
        """
        sides, plan = [1] * len(self.deferred.cell_axes), self.plan
        longest = min(plan.options.patch, plan.budget.side, 32 // self.accumulator.partial.itemsize)
        if self._cells_have_operands():
            longest = min(longest, 4)
        for position, axis in list(enumerate(self.deferred.cell_axes))[-2:]:
            while 2 * sides[position] <= min(longest, max(axis.size // 4, min(axis.size, 2))):
                sides[position] *= 2
        return sides

    def _cells_have_operands(self) -> bool:
        """Return whether each cell of a square patch loads its own operand, into a register."""
        counters = {axis.counter for axis in self.deferred.cell_axes[-2:]}
        parts = (part for each in self.deferred.expressions for part in ir.subexpressions(each))
        loads = (part for part in parts if isinstance(part, ir.Load))
        return len(counters) == 2 and any(counters <= ir.reads(load) for load in loads)

    def _counts(self, steps: Sequence[int]) -> list[int]:
        """Return how many steps cover each axis."""
        return [
            -(-axis.size // step) for axis, step in zip(self.deferred.cell_axes, steps, strict=True)
        ]

    def _counters(self, places: Sequence[str]) -> list[str]:
        """Return C++ that defines the loop counters for the cell at `places`."""
        return [
            f"const long long {self.rows.name(axis.counter)} = {axis.low} + int({place});"
            for axis, place in zip(self.deferred.cell_axes, places, strict=True)
        ]

    def _repeated(self, guards: Iterable[ir.Expr], update: str) -> list[str]:
        """Wrap an update in its guards, and in the loops whose counters do not index the object."""
        lines = [_when(map(self.rows.expression, guards), update)]
        for axis in reversed(self.deferred.axes):
            if axis not in self.deferred.cell_axes:
                lines = [self._loop(axis), *indent(lines)]
        return lines

    def _loop(self, axis: Axis) -> str:
        name = self.rows.name(axis.counter)
        return f"for (long long {name} = {axis.low}; {name} < {axis.low + axis.size}; {name}++)"

    def _element(self) -> str:
        return self.rows.element(self.deferred.update.array, self.deferred.update.indices)

    def _update(self, total: str, value: str) -> str:
        return f"rd::update({total}, {value}, {operator(self.accumulator)});"

    def _identity(self) -> str:
        return self.rows.identity(self.accumulator, self.accumulator.partial)


class BlockOwners(_Owners):
    """The owners are the block's own threads, which apply the update after each tile of rows.

    A thread with only one patch keeps it in registers from tile to tile, if it fits `spare_bytes`.
    """

    def __init__(
        self,
        rows: RowRenderer,
        deferred: DeferredUpdate,
        flag: str | None,
        label: str,
        spare_bytes: int,
    ) -> None:
        super().__init__(rows, deferred, flag, label)
        self.patches = [] if deferred.keys else self._patches()
        size = math.prod(self.sides) * self.accumulator.partial.itemsize
        keeps = 0 < len(self.patches) <= self.plan.threads and size <= spare_bytes
        self.kept_bytes = size if keeps else 0

    def table(self) -> list[str]:
        """Return a C++ table of the patches that have work, or nothing if all or none have."""
        if len(self.patches) in (0, math.prod(self._counts(self.sides))):
            return []
        numbers = ", ".join(map(str, self.patches))
        return [f"__device__ const unsigned {self.label}_patches[] = {{{numbers}}};"]

    def registers(self) -> list[str]:
        """Return the declarations that go before the first tile."""
        return self._cells() if self.kept_bytes else []

    def lines(self) -> list[str]:
        if self.deferred.keys:
            return self._by_key(self.deferred.cells, "rd::WARPS, rd::warp(), 0")
        if not self.patches:
            return []
        return self._by_patch() if self.kept_bytes else self._cells() + self._by_patch()

    def _cells(self) -> list[str]:
        count = math.prod(self.sides)
        return [
            f"{c_type(self.accumulator.partial)} {self.label}_cells[{count}];",
            f"rd::reset<{count}, 1>({self.label}_cells, {self._identity()});",
        ]

    def _by_patch(self) -> list[str]:
        each, sides = self.accumulator, self.sides
        lanes = min(WARP, 1 << max(0, (self.plan.threads // len(self.patches)).bit_length() - 1))
        digits = zip(
            sides, _digits("patch", self._counts(sides)), _digits("cell", sides), strict=True
        )
        places = [f"{patch} * {side} + {cell}" for side, patch, cell in digits]
        due = self.rows.flush_due(each, self.plan.tile_rows // lanes) if self.kept_bytes else "true"
        return [
            f"rd::sum_patches<{len(self.patches)}, {lanes}>({self.label}_cells, {due},",
            f"    rows, {self._identity()}, {operator(each)},",
            f"    [](int n) {{ return {f'{self.label}_patches[n]' if self.table() else 'n'}; }},",
            *self._patch_functions(places, sides),
        ]

    def _patches(self) -> list[int]:
        """Return the numbers of the patches in which the fixed guards can hold."""
        bounds = Ranges(ir.Function("", (), {}, ()))
        patches = []
        for number, corner in enumerate(itertools.product(*map(range, self._counts(self.sides)))):
            for axis, side, place in zip(self.deferred.cell_axes, self.sides, corner, strict=True):
                low = axis.low + place * side
                bounds.variables[axis.counter] = low, low + side - 1
            if all(bounds.of(guard)[1] for guard in self.fixed_guards):
                patches.append(number)
        return patches


class GridOwners(_Owners):
    """The owners run in a second kernel, whose grid is tiled over the object.

    The rows are split among several copies of the object. A team of `threads` threads covers one
    copy. If the update has keys, a team covers only one owner's keys in that copy.
    """

    def __init__(
        self, rows: RowRenderer, deferred: DeferredUpdate, flag: str | None, label: str
    ) -> None:
        super().__init__(rows, deferred, flag, label)
        self._lanes = self._interleaving()
        self._steps = [side * lanes for side, lanes in zip(self.sides, self._lanes, strict=True)]
        if deferred.keys:
            self.threads = WARP * -(-deferred.cells // _CELLS_PER_WARP)
        else:
            self.threads = math.prod(self._counts(self._steps) + self._lanes)

    def _interleaving(self) -> list[int]:
        """Return how many threads interleave their patches along each axis, to coalesce loads."""
        lanes, left = [1] * len(self.sides), SECOND_PASS_THREADS
        for position, count in list(enumerate(self._counts(self.sides)))[:-3:-1]:
            most = min(left, WARP // 2 if len(lanes) > 1 else WARP)
            lanes[position] = min(most, 1 << (count - 1).bit_length())
            left //= lanes[position]
        return lanes

    def lines(self) -> list[str]:
        each, name = self.accumulator, self.rows.name(self.accumulator.name)
        return [
            f"const unsigned part = pf::grid_thread() % {self.threads}u;",
            f"const unsigned team = pf::grid_thread() / {self.threads}u;",
            "const unsigned copy = team / owners;",
            "const int64_t first = int64_t(copy) * rows_each;",
            "if (first >= count) return;",
            "const int rows = py::min<int64_t>(rows_each, count - first);",
            f"{c_type(each.wide)}* const {name} = {name}partials + copy * size;",
            *(self._keyed() if self.deferred.keys else self._by_patch()),
        ]

    def _keyed(self) -> list[str]:
        owner = f"owners, team % owners, part / pf::WARP * {_CELLS_PER_WARP}"
        return self._by_key(_CELLS_PER_WARP, owner)

    def _by_patch(self) -> list[str]:
        each, axes = self.accumulator, len(self.sides)
        digits = _digits("patch", self._counts(self._steps) + self._lanes)
        parts = digits[:axes], digits[axes:], _digits("cell", self.sides), self._steps, self._lanes
        places = [
            f"{tile} * {step} + {lane} + {cell} * {lanes}"
            for tile, lane, cell, step, lanes in zip(*parts, strict=True)
        ]
        run = max(1, int(_NARROW_TERMS // max(each.repeats, 1)))
        return [
            f"rd::sum_patch<{math.prod(self.sides)}>(part, rows,",
            f"    {'rows' if each.partial == each.wide else run}, {self._identity()},",
            "    [&](unsigned patch, unsigned cell) {",
            *indent(indent(self._counters(places))),
            f"        return {' && '.join(self._validity(self._steps)) or 'true'};",
            "    },",
            *self._patch_functions(places, self._steps),
        ]


def _digits(number: str, bases: Sequence[int]) -> list[str]:
    """Return C++ for the digits of `number` in a mixed radix, the most significant first."""
    return [f"{number} / {math.prod(bases[n + 1 :])} % {base}" for n, base in enumerate(bases)]


def _when(conditions: Iterable[str], statement: str) -> str:
    condition = " && ".join(conditions)
    return f"if ({condition}) {statement}" if condition else statement
