"""A reduction whose rows are spread over MPI ranks.

Each rank runs the loop over its own rows, and the totals are combined before the code after the
loop sees them. A rank numbers its rows from 0 and counts only its own, so a function whose answer
depends on either is refused.
"""

import ast
import functools
import zlib
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import numpy as np

from phasefit import device
from phasefit.device.arrays import DeviceArray
from phasefit.placement.ranks import Group
from phasefit.reductions.call import Call
from phasefit.reductions.extraction import ALLOCATORS, SourceLoop
from phasefit.reductions.independence import Access, linear, unwrapped
from phasefit.reductions.iterables import callee
from phasefit.reductions.specialisations import Options
from phasefit.translate import ir
from phasefit.translate.source import parse

RowAxes = frozenset[tuple[str, int]]

_OPERATORS = {"add": "sum", "multiply": "prod", "min": "min", "max": "max"}
_OPERATORS |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}
# A starting value may enter these any number of times, so each rank may bring its own.
_IDEMPOTENT = ("min", "max", "bitwise_and", "bitwise_or")
_SAMPLE_VALUES = 4096


class Across:
    """One call of a function, on one rank of a group."""

    def __init__(self, group: Group, target: str, options: Options) -> None:
        self._group, self._target, self._options = group, target, options
        self._combined: set[str] = set()  # Variables that now hold the same on every rank.

    def run(self, call: Call) -> tuple[Any, ...]:
        analysis, group = call.analysis, self._group
        axes = _row_axes(call)
        if self._is_repeated(call, axes):
            self._combined |= {analysis.user_names[name] for name in call.lowered.written if name}
            return call.finish(call.totals(self._target, self._options))

        ranges = group.gather(call.iterations)
        # Ranges that start apart are the caller's own division of one numbering.
        if len({rows.start for rows in ranges}) == 1:
            _require_local_rows(call, axes)
        starts = {name: _on_host(call.arguments[name]) for name in analysis.totals}
        group.require_same(**{
            f"the starting value of `{analysis.user_names[name]}`": _summary(start)
            for name, start in starts.items()
            if analysis.totals[name].op not in _IDEMPOTENT
        })  # fmt: skip

        totals = call.totals(self._target, self._options)
        # Ranks with unlike shapes have unlike code, which may order its totals differently.
        for name, rule in sorted(analysis.totals.items()):
            if rule.op in _IDEMPOTENT:
                rule.combine(totals[name], starts[name], out=totals[name])
            group.combine(totals[name], _OPERATORS[rule.op])
            self._combined.add(analysis.user_names[name])
        return call.finish(totals, ran_elsewhere=any(ranges))

    def sequential(self, source_loop: SourceLoop, refusal: Exception) -> None:
        """Python may run a loop over steps, but not one over rows, of which it has only a share."""
        if not source_loop.counts_steps:
            raise refusal

    def checked(self, result: Any) -> Any:
        """The code around the loops sees only this rank's rows, which a returned number betrays."""
        parts = result if isinstance(result, tuple) else (result,)
        numbers = ", ".join(str(part) for part in parts if np.isscalar(part))
        self._group.require_same(**{"what the function returns": numbers})
        return result

    def _is_repeated(self, call: Call, axes: RowAxes) -> bool:
        """Whether a loop is over something that every rank holds whole, such as the clusters."""
        analysis, names = call.analysis, sorted({name for name, _ in axes})
        if call.source_loop.is_first and call.source_loop.is_last:
            return False
        if any(analysis.user_names[name] in self._combined for name in names):
            return True
        samples = [_sample(call.arguments[name]) for name in names if name not in analysis.outputs]
        views = self._group.gather((call.iterations, samples))
        if None in samples or any(view != views[0] for view in views):
            return False
        if analysis.totals:
            raise call.lowered.where.refuse(
                "this loop has the same input on every rank, so it is unclear whether their "
                "totals should be added",
                "Give it a function of its own, called with comm= only if they should.",
            )
        return True


def _row_axes(call: Call) -> RowAxes:
    """The arrays that hold a part for each row, and along which axis."""
    return frozenset(
        (part.array, axis)
        for node in ir.walk(call.analysis.loop.function.body)
        for part in (node, *ir.subexpressions(node))
        if isinstance(part, Access) and part.array not in call.analysis.totals
        for axis, index in enumerate(part.indices)
        if _slope(index, call.analysis.counter)
    )


def _slope(index: ir.Expr, counter: str) -> int:
    form = linear(unwrapped(index), counter)
    return form[0] if form else 0


def _require_local_rows(call: Call, axes: RowAxes) -> None:
    analysis, where = call.analysis, call.lowered.where
    if call.iterations.start != 0 or call.iterations.step != 1:
        raise where.refuse(
            "with comm=, this range would skip rows on every rank",
            "Slice the arrays before the call, and loop over all their rows.",
        )
    for node in ir.walk(analysis.loop.function.body):
        if not isinstance(node, ir.Check):
            for fault in _beyond_own_row(node, analysis.counter, axes):
                raise node.where.refuse(
                    f"with comm=, {fault}",
                    "Pass what is needed as an argument, such as an array of the rows' numbers.",
                )
    function = call.source_loop.source.function
    spelt = frozenset((analysis.user_names[name], axis) for name, axis in axes)
    if (use := _use_of_row_count(function, where.line, spelt)) is not None:
        raise call.source_loop.source.at(use).refuse(
            f"with comm=, `{ast.unparse(use)}` counts only this rank's rows",
            "Count them in the loop, with `count += 1`, or pass the total as an argument.",
        )


def _beyond_own_row(node: ir.Expr | ir.Stmt, counter: str, axes: RowAxes) -> Iterator[str]:
    operands = list(ir.operands(node))
    if isinstance(node, ir.Var) and node.name == counter:
        yield "a row's number is only its place on its own rank"
    elif isinstance(node, ir.Extent) and (node.array, node.axis) in axes:
        yield "an array's length counts only this rank's rows"
    elif isinstance(node, Access):
        for axis, index in enumerate(node.indices):
            if (node.array, axis) in axes:
                operands.remove(index)
                if _slope(index, counter) < 2 and unwrapped(index) != ir.Var(ir.INT, counter):
                    yield "a row other than the loop's own may be on another rank"
    for operand in operands:
        yield from _beyond_own_row(operand, counter, axes)


@functools.cache
def _use_of_row_count(function: FunctionType, line: int, axes: RowAxes) -> ast.AST | None:
    """Where the row count serves for more than to bound a loop, size an array or be checked."""
    tree = parse(function).tree
    counts = {
        text
        for name, axis in axes
        for text in (f"{name}.size", f"{name}.shape[{axis}]", f"len({name})" * (axis == 0))
    }
    naming: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.For(iter=ast.Call(args=[*_, ast.Name(name)])) if node.lineno == line:
                if callee(node.iter) in ("range", "prange"):
                    counts.add(name)
            case ast.Assign([ast.Name(name)], value) if ast.unparse(value) in counts:
                counts.add(name)
                naming.add(node)
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                found = [
                    pair
                    for pair in zip(names, values, strict=False)
                    if ast.unparse(pair[1]) in counts
                ]
                counts.update(ast.unparse(name) for name, _ in found)
                naming.update(value for _, value in found)
            case ast.Assign([ast.Tuple(names)], ast.Attribute(ast.Name(array), "shape")):
                counts.update(
                    ast.unparse(n) for axis, n in enumerate(names) if (array, axis) in axes
                )

    def uses(node: ast.AST, in_loop: bool) -> Iterator[ast.AST]:
        match node:
            case ast.Assert() | ast.If(body=[ast.Raise()], orelse=[]) | ast.Name(ctx=ast.Store()):
                return
            case ast.For() if not in_loop:
                yield from (use for step in node.body for use in uses(step, in_loop=True))
            case ast.expr() if ast.unparse(node) in counts and node not in naming:
                yield node
            case _ if node not in naming and not (
                isinstance(node, ast.Call) and callee(node) in ALLOCATORS
            ):
                for child in ast.iter_child_nodes(node):
                    yield from uses(child, in_loop)

    return next(uses(tree, in_loop=False), None)


def _on_host(array: Any) -> np.ndarray:
    return device.gpu().download(array) if isinstance(array, DeviceArray) else array


def _summary(array: np.ndarray) -> str:
    if array.size == 1:
        return str(array.item())
    return f"{array.dtype} {array.shape} with checksum {zlib.crc32(array.tobytes()):08x}"


def _sample(array: Any) -> str | None:
    """Enough of an array to tell it from another rank's. One on a card is taken to hold rows."""
    if isinstance(array, DeviceArray):
        return None
    return _summary(array.flat[:: 1 + array.size // _SAMPLE_VALUES])
