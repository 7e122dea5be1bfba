"""Prepares a row's inner loops for LLVM, which then runs the vector lanes along them.

LLVM leaves a loop scalar if it may stop halfway, or if the order of its additions is fixed. So:

- the indices that move with a counter are checked once, at its two ends, before the loop;
- checks of arithmetic are noted in a flag, which is tested after the loop;
- what the loop adds to one element of a reduction object is gathered in a variable first;
- a variable that is only added to may be summed in any order.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from phasefit.reductions.cpu.guarded import guarded_indices
from phasefit.reductions.independence import unwrapped
from phasefit.reductions.loop import Loop
from phasefit.reductions.tiling import constant_range
from phasefit.translate import ir
from phasefit.translate.assumptions import affine, evaluate, whole
from phasefit.translate.ir import BOOL, INT, Apply, Block, Const, Expr, Var, predicate
from phasefit.translate.llvm.operators import INLINE_FUNCTIONS

Ends = tuple[Expr, ...]  # The least and the greatest value of a counter.

_ZERO, _ONE = ir.integer(0), ir.integer(1)
# Within these, an index cannot wrap around between a loop's two ends.
_LARGEST_FACTOR, _MOST_TRIPS = 2**20, 2**40
_MOST_UNROLLED_TRIPS, _MOST_UNROLLED_STATEMENTS = 9, 400
_BRIEF, _HEAVY = range(4, 256), (*INLINE_FUNCTIONS, "divide", "min", "max", "minimum", "maximum")
# For such a loop: one vector at a time, and the last one masked.
BRIEF_HINTS = """!0 = distinct !{!0, !1, !2}
!1 = !{!"llvm.loop.interleave.count", i32 1}
!2 = !{!"llvm.loop.vectorize.predicate.enable", i1 true}"""


class InnerLoops:
    def __init__(self, loop: Loop) -> None:
        self._totals, self._types = loop.totals, dict(loop.function.types)
        body = self._block(_unrolled(guarded_indices(loop), in_loop=False))
        self.function = replace(loop.function, body=body, types=self._types)

    def _block(self, block: Block) -> Block:
        return tuple(new for node in block for new in self._statement(node))

    def _statement(self, node: ir.Stmt) -> Block:
        if isinstance(node, ir.For) and (guards := dict(_guards(node))):
            fast = self._statement(_unchecked(node, set(guards)))
            tests = dict.fromkeys(test for each in guards.values() for test in each)
            return (
                ir.If(node.where, reduce(partial(predicate, "bitwise_and"), tests), fast, (node,)),
            )
        if isinstance(node, ir.For) and is_innermost(node):
            return self._gathered(node)
        return (ir.map_blocks(node, self._block),)

    def _variable(self, dtype: np.dtype) -> Var:
        name = f"gathered.{len(self._types)}"
        self._types[name] = dtype
        return Var(dtype, name)

    def _with_rotating_sums(self, loop: ir.For) -> Block:
        """Split each float sum of a scalar loop into parts that take the terms in turn.

        An addition then need not wait for the one before it.
        """
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        sums = {name for name, op in running_totals(loop).items() if op == "add"}

        def rotated(block: Block) -> Iterator[ir.Stmt]:
            for node in block:
                if (
                    isinstance(node, ir.Assign)
                    and node.name in sums
                    and node.value.dtype.kind == "f"
                ):
                    where, dtype = node.where, node.value.dtype
                    total, (second, third, newest) = (
                        Var(dtype, node.name),
                        (self._variable(dtype) for _ in range(3)),
                    )
                    yield ir.Assign(where, newest.name, node.value)
                    for variable, value in itertools.pairwise((total, second, third, newest)):
                        yield ir.Assign(where, variable.name, value)
                    before.extend(
                        ir.Assign(where, v.name, Const(dtype, -0.0)) for v in (second, third)
                    )
                    rest = Apply(dtype, "add", (second, third))
                    after.append(ir.Assign(where, total.name, Apply(dtype, "add", (total, rest))))
                else:
                    yield ir.map_blocks(node, lambda inner: tuple(rotated(inner)))

        loop = replace(loop, body=tuple(rotated(loop.body)))
        return (*before, loop, *after)

    def _gathered(self, loop: ir.For) -> Block:
        steps = list(ir.walk(loop.body))
        changing = {loop.counter, *map(ir.target, steps)}
        if not all(_is_of_arithmetic(node) for node in steps if isinstance(node, ir.Check)):
            return self._with_rotating_sums(loop)
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []

        def rewritten(node: ir.Stmt) -> ir.Stmt:
            where = node.where
            match node:
                case ir.Check(condition=condition):
                    flag = self._variable(BOOL)
                    before.append(ir.Assign(where, flag.name, Const(BOOL, True)))
                    after.append(replace(node, condition=flag))
                    return ir.Assign(where, flag.name, predicate("bitwise_and", flag, condition))
                case ir.Accumulate(_, array, indices, op, value) if _is_fixed(indices, changing):
                    total = self._variable(value.dtype)
                    start = Const(value.dtype, self._totals[array].identity)
                    before.append(ir.Assign(where, total.name, start))
                    after.append(replace(node, value=total))
                    return ir.Assign(where, total.name, Apply(value.dtype, op, (total, value)))
            return ir.map_blocks(node, lambda block: tuple(map(rewritten, block)))

        loop = replace(loop, body=tuple(map(rewritten, loop.body)))
        # An index is valid only if the loop has run.
        ran = predicate("less" if loop.step > 0 else "greater", loop.start, loop.stop)
        return (ir.If(loop.where, ran, (*before, loop, *after)),) if after else (loop,)


def _unrolled(block: Block, in_loop: bool) -> Block:
    """Write out the short loops inside other loops, so that those become innermost."""
    result: list[ir.Stmt] = []
    for node in block:
        if in_loop and isinstance(node, ir.For) and (copies := _copies(node)) is not None:
            result += copies
        else:
            inside = in_loop or isinstance(node, ir.For)
            result.append(ir.map_blocks(node, partial(_unrolled, in_loop=inside)))
    return tuple(result)


def _copies(loop: ir.For) -> Block | None:
    """A loop's iterations one after another, or None if they are unknown or too many."""
    start, stop = evaluate(loop.start, {}), evaluate(loop.stop, {})
    if start is None or stop is None or any(ir.exits(loop.body)):
        return None
    if len(values := range(start, stop, loop.step)) > _MOST_UNROLLED_TRIPS:
        return None
    counter = Var(INT, loop.counter)
    copies: Block = ()
    for value in values:
        body = tuple(ir.substitute(node, {counter: ir.integer(value)}) for node in loop.body)
        copies += _unrolled(body, in_loop=True)
        steps = list(ir.walk(copies))
        if len(steps) > _MOST_UNROLLED_STATEMENTS or any(
            isinstance(n, ir.For | ir.While) for n in steps
        ):
            return None
    return copies


def is_innermost(loop: ir.For | ir.While) -> bool:
    return not any(isinstance(node, ir.For | ir.While) for node in ir.walk(loop.body))


def is_brief_and_heavy(loop: ir.For) -> bool:
    """Whether the scalar iterations that LLVM leaves at the end would be much of a loop's time."""
    parts = (part for node in ir.walk(loop.body) for part in ir.subexpressions(node))
    heavy = any(part.dtype.kind == "f" and getattr(part, "op", "") in _HEAVY for part in parts)
    return heavy and len(constant_range(loop)) in _BRIEF and is_innermost(loop)


def running_totals(loop: ir.For) -> dict[str, str]:
    """The variables that a loop only accumulates into, and the operator of each."""
    found: dict[str, set[str]] = {}
    others: set[str] = set()
    for node in ir.walk(loop.body):
        match node:
            case ir.Assign(_, name, Apply(_, op, (Var(name=old), term))) if old == name:
                found.setdefault(name, set()).add("add" if op == "subtract" else op)
                others |= ir.reads(term)
            case _:
                others |= {*ir.reads(node), ir.target(node) or ""}
    return {name: ops.pop() for name, ops in found.items() if len(ops) == 1 and name not in others}


def _is_of_arithmetic(check: ir.Check) -> bool:
    """Such a check may wait. Those of indices and shapes keep the loop inside its arrays."""
    of_nan = any(getattr(part, "op", "") == "isnan" for part in ir.subexpressions(check))
    return check.error in (OverflowError, ZeroDivisionError) or (
        of_nan and check.error is ValueError
    )


def _is_fixed(values: tuple[Expr, ...], changing: set[str | None]) -> bool:
    parts = [part for value in values for part in ir.subexpressions(value)]
    return not any(isinstance(p, ir.Load) or getattr(p, "name", "") in changing for p in parts)


def _guards(loop: ir.For) -> Iterator[tuple[Expr, list[Expr]]]:
    """The index checks in a loop that can be made before it, each with the tests that do so."""
    changing = {loop.counter, *map(ir.target, ir.walk(loop.body))}

    def visit(node: ir.Stmt, counters: Mapping[Expr, Ends], certain: bool) -> Iterator:
        match node:
            case ir.Check(condition=Apply(_, "within", (index, extent))):
                # `if j > 0: a[j - 1]` would fail the tests, and lose the others their fast loop.
                is_plain = certain or isinstance(index, Var)
                if is_plain and (tests := _tests(index, extent, counters, changing)):
                    yield node.condition, tests
            case ir.For(_, counter, start, stop, step):
                if node is loop or _is_fixed((start, stop), changing):
                    last = whole("subtract" if step > 0 else "add", stop, _ONE)
                    counters = {
                        **counters,
                        Var(INT, counter): (start, last)[:: 1 if step > 0 else -1],
                    }
        for block in ir.blocks(node):
            for inner in block:
                yield from visit(inner, counters, certain and not isinstance(node, ir.If))

    return visit(loop, {}, True)


def _tests(
    index: Expr, extent: Expr, counters: Mapping[Expr, Ends], changing: set[str | None]
) -> list[Expr]:
    terms, offset = affine(index)
    fixed = tuple(term for term in terms if term not in counters)
    if not _is_fixed((*fixed, extent), changing) or abs(offset) > _MOST_TRIPS:
        return []
    tests: list[Expr] = []
    ends: list[Expr] = [ir.integer(offset)] * 2
    for term, factor in terms.items():
        if abs(factor) > _LARGEST_FACTOR:
            return []
        own = counters.get(term, (term, term))
        if term in counters and index != term:
            tests.append(predicate("greater", own[0], ir.integer(-_MOST_TRIPS)))
            tests.append(predicate("less", own[1], ir.integer(_MOST_TRIPS)))
        scaled = (
            whole("multiply", end, ir.integer(factor)) for end in own[:: 1 if factor > 0 else -1]
        )
        ends = [whole("add", *pair) for pair in zip(ends, scaled, strict=True)]
    if len(terms) > 1:
        tests.append(predicate("less_equal", *ends))
    return [*tests, predicate("greater_equal", ends[0], _ZERO), predicate("less", ends[1], extent)]


def _unchecked(node: ir.Stmt, proved: set[Expr]) -> ir.Stmt:
    def plain(value: Expr) -> Expr:
        if (
            isinstance(value, Apply)
            and value.op == "wrap"
            and predicate("within", *value.args) in proved
        ):
            value = unwrapped(value)
        return ir.map_operands(value, plain)

    def without_checks(block: Block) -> Block:
        kept = (n for n in block if not (isinstance(n, ir.Check) and n.condition in proved))
        return tuple(_unchecked(each, proved) for each in kept)

    return ir.map_blocks(ir.map_operands(node, plain), without_checks)
