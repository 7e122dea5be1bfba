"""Renders the updates that waited for the tile's end, as their owners' loops over rows."""

import itertools
import math
from collections.abc import Iterable, Sequence

from phasefit.reductions.cuda.plan import WARP
from phasefit.reductions.cuda.rows import RowRenderer, operator
from phasefit.reductions.cuda.sites import Axis, Site
from phasefit.translate import c_type, ir
from phasefit.translate.ranges import Ranges
from phasefit.translate.render import indent


class SiteRenderer:
    def __init__(
        self, rows: RowRenderer, site: Site, flag: str | None, label: str, spare_bytes: int
    ) -> None:
        self.rows, self.site, self.flag, self.label = rows, site, flag, label
        self.plan = rows.plan
        self.accumulator = self.plan.accumulators[site.update.array]
        self.sides = self._sides()
        counters = {axis.counter for axis in site.spread}
        # These hold for an element in all rows or in none, like the bounds of a triangle.
        self.fixed_guards = [guard for guard in site.guards if ir.reads(guard) <= counters]
        self.patches = [] if site.keys else self._patches()
        size = math.prod(self.sides) * self.accumulator.partial.itemsize
        keeps = 0 < len(self.patches) <= self.plan.threads and size <= spare_bytes
        self.kept_bytes = size if keeps else 0

    def table(self) -> list[str]:
        """The numbers of the patches that have any work, unless all have."""
        if len(self.patches) in (0, math.prod(self._counts())):
            return []
        numbers = ", ".join(map(str, self.patches))
        return [f"__device__ const unsigned {self.label}_patches[] = {{{numbers}}};"]

    def registers(self) -> list[str]:
        """What goes before the first tile."""
        return self._cells() if self.kept_bytes else []

    def lines(self) -> list[str]:
        if self.site.keys:
            return self._by_key()
        if not self.patches:
            return []
        return self._by_patch() if self.kept_bytes else self._cells() + self._by_patch()

    def _cells(self) -> list[str]:
        each, count = self.accumulator, math.prod(self.sides)
        return [
            f"{c_type(each.partial)} {self.label}_cells[{count}];",
            f"rd::reset<{count}, 1>({self.label}_cells, {self.rows.identity(each, each.partial)});",
        ]

    def _by_key(self) -> list[str]:
        site, rows = self.site, self.rows
        key = " + ".join(f"int({rows.expression(key)} & 0xffff)" for key in site.keys)
        digits = _digits("cell", [axis.size for axis in site.spread])
        update = self._update(self._element(), rows.term(site.update.value, self.accumulator.wide))
        key = f"{self.flag}[row] ? {key} : -1" if self.flag else key
        return [
            f"rd::sum_by_key<{site.cells}>(rows,",
            f"    [&](int row) {{ return {key}; }},",
            "    [&](int row, unsigned cell) {",
            *indent(indent(self._counters(digits) + self._repeated(site.guards, update))),
            "    });",
        ]

    def _by_patch(self) -> list[str]:
        site, rows, each = self.site, self.rows, self.accumulator
        partial = c_type(each.partial)
        lanes = min(WARP, 1 << max(0, (self.plan.threads // len(self.patches)).bit_length() - 1))
        places = [
            f"{patch} * {side} + {cell}"
            for side, patch, cell in zip(
                self.sides,
                _digits("patch", self._counts()),
                _digits("cell", self.sides),
                strict=True,
            )
        ]
        # A patch may hang over an edge, or over the diagonal. If it does no harm, those cells are
        # computed like the others and dropped at the end, which spares the inner loop any test.
        overhangs = [
            axis.size % side > 0 for axis, side in zip(site.spread, self.sides, strict=True)
        ]
        triples = list(zip(places, site.spread, overhangs, strict=True))
        clamped = [
            f"py::min<unsigned>({at}, {axis.size - 1})" if over else at
            for at, axis, over in triples
        ]
        inside = [f"{at} < {axis.size}" for at, axis, over in triples if over]
        guards: Iterable[ir.Expr] = site.guards
        if all(map(self.plan.postponer.is_harmless, site.expressions)):
            guards = [guard for guard in guards if guard not in self.fixed_guards]
        add = self._repeated(
            guards, self._update("total", rows.term(site.update.value, each.partial))
        )
        emit = self._update(self._element(), f"({c_type(each.wide)})total")
        finish = rows.drain_due(each, self.plan.tile_rows // lanes) if self.kept_bytes else "true"
        return [
            f"rd::sum_patches<{len(self.patches)}, {lanes}>({self.label}_cells, {finish},",
            f"    rows, {rows.identity(each, each.partial)}, {operator(each)},",
            f"    [](int n) {{ return {f'{self.label}_patches[n]' if self.table() else 'n'}; }},",
            f"    [&](int row, unsigned patch, unsigned cell, {partial}& total) {{",
            *indent(indent([f"if (!{self.flag}[row]) return;"] * bool(self.flag))),
            *indent(indent(self._counters(clamped) + add)),
            "    },",
            f"    [&](unsigned patch, unsigned cell, {partial} total) {{",
            *indent(indent(self._counters(places))),
            *indent(indent([_when([*inside, *map(rows.expression, self.fixed_guards)], emit)])),
            "    });",
        ]

    def _sides(self) -> list[int]:
        """A patch's length along each axis: the last two get a power of two that wastes little."""
        sides = [1] * len(self.site.spread)
        longest = min(self.plan.options.patch, 32 // self.accumulator.partial.itemsize)
        for position, axis in list(enumerate(self.site.spread))[-2:]:
            while 2 * sides[position] <= min(longest, max(axis.size // 4, min(axis.size, 2))):
                sides[position] *= 2
        return sides

    def _counts(self) -> list[int]:
        return [
            -(-axis.size // side) for axis, side in zip(self.site.spread, self.sides, strict=True)
        ]

    def _patches(self) -> list[int]:
        bounds = Ranges(ir.Function("", (), {}, ()))
        patches = []
        for number, corner in enumerate(itertools.product(*map(range, self._counts()))):
            for axis, side, place in zip(self.site.spread, self.sides, corner, strict=True):
                low = axis.low + place * side
                bounds.variables[axis.counter] = low, low + side - 1
            if all(bounds.of(guard)[1] for guard in self.fixed_guards):
                patches.append(number)
        return patches

    def _counters(self, places: Sequence[str]) -> list[str]:
        return [
            f"const long long {self.rows.name(axis.counter)} = {axis.low} + int({place});"
            for axis, place in zip(self.site.spread, places, strict=True)
        ]

    def _repeated(self, guards: Iterable[ir.Expr], update: str) -> list[str]:
        """An update under its guards, within the loops whose counters do not index the object."""
        lines = [_when(map(self.rows.expression, guards), update)]
        for axis in reversed(self.site.axes):
            if axis not in self.site.spread:
                lines = [self._loop(axis), *indent(lines)]
        return lines

    def _loop(self, axis: Axis) -> str:
        name = self.rows.name(axis.counter)
        return f"for (long long {name} = {axis.low}; {name} < {axis.low + axis.size}; {name}++)"

    def _element(self) -> str:
        return self.rows.element(self.site.update.array, self.site.update.indices)

    def _update(self, total: str, value: str) -> str:
        return f"rd::update({total}, {value}, {operator(self.accumulator)});"


def _digits(number: str, bases: Sequence[int]) -> list[str]:
    """A number's digits in mixed bases, the most significant first."""
    return [f"{number} / {math.prod(bases[n + 1 :])} % {base}" for n, base in enumerate(bases)]


def _when(conditions: Iterable[str], statement: str) -> str:
    condition = " && ".join(conditions)
    return f"if ({condition}) {statement}" if condition else statement
