"""Deferred updates: moves the updates of a reduction object out of the row's own code.

If each row's thread updated a shared object itself, it would need atomics. Instead it saves the
operands, and the thread that owns each element applies the update later (see `owners`):

    the row as written              the row, rewritten      later, for each row
    label = nearest(x[i])           label = nearest(x[i])   if this warp owns saved[row]:
    for j in range(d):              saved[row] = label          for j in range(d):
        sums[label, j] += x[i, j]                                   sums[saved[row], j] += x[row, j]

An update can be deferred if it depends only on the counters of the loops around it, and on values
that do not change while those loops run. A nest is the outermost of those loops, or the update
itself if there is none.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from phasefit.reductions.cuda.access_analysis import AccessAnalysis
from phasefit.translate import ir
from phasefit.translate.ranges import Ranges

_LONGEST_AXIS = 1 << 16
_LONGEST_VARYING_AXIS = 256
# Inlining temporaries can double an expression's size at every step, so it is limited.
_LARGEST_EXPRESSION = 200
# Separates the nest from the value in a saved operand's name, as in "nest1@0". It cannot occur in a
# Python name.
SAVED = "@"


class Axis(NamedTuple):
    """A loop counter and a range that holds all its values."""

    counter: str
    low: int
    size: int

    @property
    def variable(self) -> ir.Var:
        return ir.Var(ir.INT, self.counter)


@dataclass(frozen=True)
class DeferredUpdate:
    """One update, taken out of its nest.

    `update` is applied at each point of `axes` at which all `guards` hold, tested in order.
    """

    update: ir.Accumulate
    axes: tuple[Axis, ...]
    guards: tuple[ir.Expr, ...]

    @property
    def cell_axes(self) -> tuple[Axis, ...]:
        """The axes that index the object, in its order. Other axes repeat the same element."""
        axes = {axis.variable: axis for axis in self.axes}
        return tuple(axes[index] for index in self.update.indices if index in axes)

    @property
    def cells(self) -> int:
        """The most elements that one row updates."""
        return math.prod(axis.size for axis in self.cell_axes)

    @property
    def keys(self) -> tuple[ir.Expr, ...]:
        """The indices that depend on the row, such as a cluster's label."""
        counters = {axis.variable for axis in self.axes}
        return tuple(
            index
            for index in self.update.indices
            if index not in counters and not isinstance(index, ir.Const)
        )

    @property
    def expressions(self) -> tuple[ir.Expr, ...]:
        return (*self.guards, *self.update.indices, self.update.value)


@dataclass(frozen=True)
class Save(ir.Stmt):
    """A statement after a nest, which saves this row's operands for the nest's deferred updates."""

    flag: str | None
    """The name of a saved boolean that says whether the row reached the nest. None if all do."""
    names: tuple[str, ...]
    values: tuple[ir.Expr, ...]
    """What is saved under each of `names`."""
    arrays: Mapping[str, str]
    """Each copy's name, and the local array that it copies."""
    updates: tuple[DeferredUpdate, ...]


def repeats(
    block: ir.Block, ranges: Ranges, loops: tuple[ir.Stmt, ...] = ()
) -> Iterator[tuple[ir.Accumulate, float]]:
    """Yield each update, with the most times that one row can apply it to one element."""
    for node in block:
        if isinstance(node, ir.Accumulate):
            trips = [
                _trips(loop, ranges)
                for loop in loops
                if not (isinstance(loop, ir.For) and ir.Var(ir.INT, loop.counter) in node.indices)
            ]
            yield node, math.prod(trips)
        inner = (*loops, node) if isinstance(node, ir.For | ir.While) else loops
        for child in ir.blocks(node):
            yield from repeats(child, ranges, inner)


def _trips(loop: ir.Stmt, ranges: Ranges) -> float:
    if not isinstance(loop, ir.For):
        return math.inf
    low, high = ranges.variables[loop.counter]
    return high - low + 1


class UpdateDeferrer:
    """Rewrites a row's statements so that the updates of chosen objects are deferred."""

    def __init__(self, loop: AccessAnalysis) -> None:
        self.loop, self.body, self.ranges = loop, loop.function.body, loop.ranges
        self.row = ir.Var(ir.INT, loop.counter)
        self.local = {node.array for node in loop.statements if isinstance(node, ir.Allocate)}
        self.written = {name for node in loop.statements if (name := ir.target(node))}
        self.all_finish = not any(ir.exits(self.body)) and not loop.checks
        self._nests = 0

    def rewrite(self, objects: Collection[str]) -> ir.Block | None:
        """Return the body with a `Save` in place of these objects' updates.

        Returns None if any of the updates cannot be deferred.
        """
        self._nests = 0
        try:
            return _without_dead_code(self._block(self.body, objects, certain=self.all_finish))
        except _CannotDeferError:
            return None

    def is_safe_to_speculate(self, node: ir.Expr) -> bool:
        """Return whether an expression's loads are in bounds even outside its branch."""
        return all(
            (axis == 0 and load.array in self.loop.by_row) or self._is_inside(index, size)
            for load in ir.subexpressions(node)
            if isinstance(load, ir.Load)
            for axis, (index, size) in enumerate(
                zip(load.indices, self._shape(load.array), strict=True)
            )
        )

    def _shape(self, array: str) -> tuple[int | None, ...]:
        return self.loop.array(array.rpartition(SAVED)[2]).shape

    def _is_inside(self, index: ir.Expr, size: int | None) -> bool:
        low, high = self.ranges.of(index)
        return size is not None and low >= 0 and high < size

    def _block(self, block: ir.Block, objects: Collection[str], certain: bool) -> ir.Block:
        """Rewrite a block. `certain` says that every row reaches it."""
        result: list[ir.Stmt] = []
        for node in block:
            if not any(_updates(inner, objects) for inner in ir.walk((node,))):
                result.append(node)
            elif isinstance(node, ir.If):
                result.append(ir.map_blocks(node, lambda inner: self._block(inner, objects, False)))
            else:
                result += [*_without((node,), objects), self._defer(node, objects, certain)]
        return tuple(result)

    def _defer(self, nest: ir.Stmt, objects: Collection[str], certain: bool) -> Save:
        """Return the `Save` for a nest. Raises _CannotDeferError.

        Each largest subexpression that depends on the row, but is constant within the nest, becomes
        a saved operand.
        """
        statements = list(ir.walk((nest,)))
        if any(isinstance(node, ir.While | ir.Break | ir.Continue) for node in statements):
            raise _CannotDeferError
        changing = {name for node in statements if (name := ir.target(node))}
        self._nests += 1
        prefix = f"nest{self._nests}"
        values: dict[ir.Expr, str] = {}
        arrays: dict[str, str] = {}

        def with_saved_operands(node: ir.Expr) -> ir.Expr:
            reads = ir.reads(node)
            if node == self.row or not reads & {*self.written, self.row.name}:
                return node
            # A widening cast is left to the reader, so that the narrow value is stored.
            widens = isinstance(node, ir.Cast) and node.dtype.itemsize > node.value.dtype.itemsize
            evaluated = isinstance(nest, ir.Accumulate) or self.is_safe_to_speculate(node)
            if not reads & changing and evaluated and not widens:
                return ir.Var(node.dtype, values.setdefault(node, f"{prefix}{SAVED}{len(values)}"))
            node = ir.map_operands(node, with_saved_operands)
            if isinstance(node, ir.Load) and node.array in self.written:
                if node.array in changing or node.array not in self.local:
                    raise _CannotDeferError
                arrays[prefix + SAVED + node.array] = node.array
                return replace(node, array=prefix + SAVED + node.array)
            return node

        updates = []
        for found in self._find_updates((nest,), objects, {}, (), ()):
            counters = {axis.counter for axis in found.axes}
            if any(ir.reads(part) & changing - counters for part in found.expressions):
                raise _CannotDeferError
            update = ir.map_operands(found.update, with_saved_operands)
            guards = map(with_saved_operands, found.guards)
            updates.append(DeferredUpdate(update, found.axes, tuple(guards)))
            self._require_one_owner(updates[-1])
        flag = None if certain else f"{prefix}{SAVED}reached"
        names = tuple(values.values())
        return Save(nest.where, flag, names, tuple(values), arrays, tuple(updates))

    def _find_updates(
        self,
        block: ir.Block,
        objects: Collection[str],
        known: dict[ir.Expr, ir.Expr],
        axes: tuple[Axis, ...],
        guards: tuple[ir.Expr, ...],
    ) -> Iterator[DeferredUpdate]:
        """Yield a block's updates of `objects`, with temporaries inlined where possible.

        `known` has the temporaries' values. `axes` and `guards` are the enclosing loops and
        conditions.
        """
        known = dict(known)
        for node in block:
            nested = {ir.target(inner) for child in ir.blocks(node) for inner in ir.walk(child)}
            if isinstance(node, ir.If):
                condition = ir.substitute(node.condition, known)
                yield from self._find_updates(node.body, objects, known, axes, (*guards, condition))
                opposite = ir.predicate("logical_not", condition)
                yield from self._find_updates(
                    node.orelse, objects, known, axes, (*guards, opposite)
                )
            elif isinstance(node, ir.For) and any(_updates(n, objects) for n in ir.walk(node.body)):
                axis, bounds = self._axis(ir.substitute(replace(node, body=()), known), axes)
                inside = _forgetting(known, nested)
                yield from self._find_updates(
                    node.body, objects, inside, (*axes, axis), (*guards, *bounds)
                )
            elif _updates(node, objects):
                yield DeferredUpdate(ir.substitute(node, known), axes, guards)
            elif isinstance(node, ir.Assign):
                value, variable = (
                    ir.substitute(node.value, known),
                    ir.Var(node.value.dtype, node.name),
                )
                known.pop(variable, None)
                if sum(1 for _ in ir.subexpressions(value)) <= _LARGEST_EXPRESSION:
                    known[variable] = value
            known = _forgetting(known, nested)

    def _axis(self, loop: ir.For, outer: tuple[Axis, ...]) -> tuple[Axis, list[ir.Expr]]:
        """Return a loop's axis, and the guards that keep it within the loop's own bounds."""
        low, high = self.ranges.variables[loop.counter]
        # An owner loops over the whole range, even if a row's own bounds cover little of it.
        varies = ir.reads(loop) - {axis.counter for axis in outer}
        longest = _LONGEST_VARYING_AXIS if varies else _LONGEST_AXIS
        if loop.step != 1 or high - low >= longest or abs(low) >= _LONGEST_AXIS:
            raise _CannotDeferError
        axis = Axis(loop.counter, low, high - low + 1)
        bounds = [
            ir.predicate("less_equal", loop.start, axis.variable),
            ir.predicate("less", axis.variable, loop.stop),
        ]
        return axis, [bound for bound in bounds if self.ranges.of(bound) != (1, 1)]

    def _require_one_owner(self, deferred: DeferredUpdate) -> None:
        """Raise unless each index is a distinct counter, a constant, or fixed for the row."""
        counters = {axis.counter for axis in deferred.axes}
        if len(set(deferred.cell_axes)) < len(deferred.cell_axes):
            raise _CannotDeferError
        for index, size in zip(
            deferred.update.indices, self._shape(deferred.update.array), strict=True
        ):
            if index in deferred.keys:
                sound = not ir.reads(index) & counters and self.is_safe_to_speculate(index)
            else:
                sound = self._is_inside(index, size)
            if not sound:
                raise _CannotDeferError


class _CannotDeferError(Exception):
    pass


def _updates(node: ir.Stmt, objects: Collection[str]) -> bool:
    return isinstance(node, ir.Accumulate) and node.array in objects


def _without(block: ir.Block, objects: Collection[str]) -> ir.Block:
    return tuple(
        ir.map_blocks(node, lambda inner: _without(inner, objects))
        for node in block
        if not _updates(node, objects)
    )


def _without_dead_code(body: ir.Block) -> ir.Block:
    """Drop the temporaries and loops that only the deferred updates used."""
    read = {name for node in ir.walk(body) for name in ir.reads(node)}

    def is_dead(node: ir.Stmt) -> bool:
        if isinstance(node, ir.For | ir.If):
            return not any(ir.blocks(node))
        return isinstance(node, ir.Assign) and node.name not in read

    def pruned(block: ir.Block) -> ir.Block:
        nodes = (ir.map_blocks(node, pruned) for node in block)
        return tuple(node for node in nodes if not is_dead(node))

    shorter = pruned(body)
    return body if shorter == body else _without_dead_code(shorter)


def _forgetting(known: Mapping[ir.Expr, ir.Expr], stale: set[str | None]) -> dict[ir.Expr, ir.Expr]:
    return {name: value for name, value in known.items() if not ir.reads(name) & stale}
