"""Folds constants, propagates copies, and drops dead code and checks that cannot fail."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.assumptions import affine, whole
from phasefit.translate.ir import Apply, Block, Const, Expr
from phasefit.translate.ranges import Range, Ranges

_FOLDED = ("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "negative")
_FOLDED_INTEGERS = ("equal", "not_equal", "left_shift", "right_shift", "power")
_INDEX_ARITHMETIC = ("add", "subtract", "multiply", "negative", "wrap")
_ZERO = ir.integer(0)
_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1}

# Whether an integer is never negative, for reasons that lie outside the function.
Natural = Callable[[Expr, Ranges], bool]


def simplify(
    function: ir.Function, given: Mapping[str, Range] | None = None, natural: Natural | None = None
) -> ir.Function:
    """`given` bounds some parameters, and `natural` helps to prove indices in range."""
    while True:
        body = _Pass(function, Ranges(function, given), natural).block(function.body, {})
        if repr(body) == repr(function.body):  # Unlike ==, this takes a NaN to equal itself.
            break
        function = replace(function, body=body)
    types = dict(function.types)
    for node in ir.walk(body):
        if isinstance(node, ir.Allocate) and isinstance(kind := types[node.array], ir.Array):
            shape = tuple(size.value if isinstance(size, Const) else None for size in node.shape)
            types[node.array] = replace(kind, shape=shape)
    return replace(function, types=types)


class _Pass:
    def __init__(self, function: ir.Function, ranges: Ranges, natural: Natural | None) -> None:
        self.ranges, self.natural = ranges, natural
        statements = list(ir.walk(function.body))
        self.writes = Counter([*map(ir.target, statements), *function.parameters])
        self.needed = set(function.parameters).union(*map(ir.reads, statements))
        self.stops: dict[Expr, Expr] = {}

    def block(self, block: Block, copies: dict[Expr, Expr], before: Block = ()) -> Block:
        """`before` are statements that have always just run when the block is reached."""
        result = list(before)
        copies = dict(copies)
        for node in block:
            for new in self._statement(node, copies, result):
                if not (isinstance(new, ir.Check) and _repeats(new, result)):
                    result.append(new)
            if result and isinstance(result[-1], ir.Break | ir.Continue | ir.Return):
                break
        return tuple(result[len(before) :])

    def _statement(
        self, node: ir.Stmt, copies: dict[Expr, Expr], earlier: list[ir.Stmt]
    ) -> Iterator[ir.Stmt]:
        node = ir.map_operands(node, lambda value: self.fold(ir.substitute(value, copies)))
        if isinstance(node, ir.For) and node.step > 0 and isinstance(node.stop, ir.Extent):
            self.stops[ir.Var(ir.INT, node.counter)] = node.stop
        before = tuple(earlier) if isinstance(node, ir.If) else ()
        node = ir.map_blocks(node, lambda inner: self.block(inner, copies, before))
        match node:
            case ir.Assign(name=name) if name not in self.needed:
                return
            case ir.Assign(_, name, value) if self.writes[name] == 1 and self._is_copy(value):
                copies[ir.Var(value.dtype, name)] = value
            case (
                ir.Check(condition=Const(value=True)) | ir.If(body=(), orelse=()) | ir.For(body=())
            ):
                return
            case ir.If(_, Const(value=taken), body, orelse):
                yield from body if taken else orelse
                return
            case ir.While(_, (*once, ir.Break())) if not any(ir.exits(tuple(once))):
                yield from once
                return
        yield node

    def _is_copy(self, value: Expr) -> bool:
        """Whether a value is cheap, and stays the same for the rest of the block."""
        if isinstance(value, Apply) and value.dtype == ir.INT and value.op in _INDEX_ARITHMETIC:
            small = sum(1 for _ in ir.subexpressions(value)) < 16
            return small and all(map(self._is_copy, value.args))
        if isinstance(value, ir.Var):
            return self.writes[value.name] == 1
        return isinstance(value, Const | ir.Extent)

    def fold(self, node: Expr) -> Expr:
        node = ir.map_operands(node, self.fold)
        if isinstance(node, ir.Cast):
            if node.value.dtype == node.dtype:
                return node.value
            if isinstance(node.value, Const) and (
                node.value.dtype.kind != "f" or node.dtype.kind == "f"
            ):
                with np.errstate(all="ignore"):
                    return Const(node.dtype, _number(node.value).astype(node.dtype).item())
        if isinstance(node, Apply):
            node = self._fold_apply(node)
        if node.dtype.kind != "f" and not isinstance(node, Const):
            low, high = self.ranges.of(node)
            if low == high:
                return Const(node.dtype, node.dtype.type(low).item(), weak=node.weak)
        return node

    def _fold_apply(self, node: Apply) -> Expr:
        op, args, integral = node.op, node.args, node.args[-1].dtype.kind in "iu"
        numbers: list[Any] = [_number(arg) for arg in args if isinstance(arg, Const)]
        exact = op in _FOLDED or (integral and op in _FOLDED_INTEGERS and numbers[1:] >= [0])
        if len(numbers) == len(args) and (exact or op == "logical_not"):
            with np.errstate(all="ignore"):
                return Const(node.dtype, getattr(np, op)(*numbers).item(), weak=node.weak)
        match op, args:
            case "select", (Const(value=taken), if_true, if_false):
                return if_true if taken else if_false
            case "and" | "or", (Const() as known, other) | (other, Const() as known):
                return other if known.value == (op == "and") else known
            case "min" | "max", (one, other) if node.dtype == ir.INT and node.weak:
                for low, high in ((one, other), (other, one)):
                    if self._at_most(low, high):
                        return low if op == "min" else high
            case "subtract", (_, right) if node.dtype == ir.INT and not isinstance(right, Const):
                terms, offset = affine(node)
                return node if terms or abs(offset) >= 2**63 else ir.integer(offset)
            case "equal", (one, other) if integral and one == other:
                return Const(ir.BOOL, True)
            case "wrap", (index, _) if self._at_most(_ZERO, index):
                return index
            case "wrap", (index, extent) if self.ranges.of(index)[1] < 0:
                return self.fold(Apply(ir.INT, "add", (index, extent), weak=True))
            case "within", (index, extent) if self._is_within(index, extent):
                return Const(ir.BOOL, True)
            case _, (other, Const(value=value)) if integral and _NEUTRAL.get(op) == value:
                return other
            case "add" | "multiply", (Const(value=value), other) if integral:
                return other if _NEUTRAL[op] == value else node
        return node

    def _is_within(self, index: Expr, extent: Expr) -> bool:
        """Whether -extent <= index < extent."""
        if not (self._at_most(_ZERO, index) or self._at_most(whole("negative", extent), index)):
            return False
        after = whole("add", index, ir.integer(1))
        return self.stops.get(index) == extent or self._at_most(after, extent)

    def _at_most(self, low: Expr, high: Expr) -> bool:
        if self.ranges.of(low)[1] <= self.ranges.of(high)[0]:
            return True
        return bool(self.natural and self.natural(whole("subtract", high, low), self.ranges))


def _number(constant: Const) -> np.generic:
    return constant.dtype.type(constant.value)


def _repeats(check: ir.Check, before: list[ir.Stmt]) -> bool:
    """Whether the same condition has been checked since anything it reads last changed."""
    inputs = ir.reads(check)
    for node in reversed(before):
        if isinstance(node, ir.Check) and node.condition == check.condition:
            return True
        if any(ir.target(inner) in inputs for inner in ir.walk((node,))):
            break
    return False
