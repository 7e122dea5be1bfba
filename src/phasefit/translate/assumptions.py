"""Questions about the sizes of a call's arguments, whose answers a translation relies on.

A translation asks as it goes: is this extent 1, does every row's index fit? Another call may reuse
it if its own arguments give the same answers.
"""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.ir import INT, Apply, Const, Expr

# The value of each extent, by array and axis, and of each integer that the loop does not change.
Measures = Mapping[str | tuple[str, int], int]

_OPERATORS: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul},
    **{"floor_divide": operator.floordiv, "remainder": operator.mod, "negative": operator.neg},
    **{"bitwise_and": operator.and_, "bitwise_xor": operator.xor, "min": min, "max": max},
    **{"less": operator.lt, "less_equal": operator.le, "equal": operator.eq},
    **{"greater": operator.gt, "greater_equal": operator.ge},
    **{"and": operator.and_, "or": operator.or_},
    "select": lambda condition, if_true, if_false: if_true if condition else if_false,
    "wrap": lambda index, extent: index + extent if index < 0 else index,
}


def whole(op: str, *args: Expr) -> Apply:
    """Arithmetic on indices and extents, which cannot overflow."""
    return Apply(INT, op, args, weak=True)


def measure(arguments: Mapping[str, Any]) -> dict[str | tuple[str, int], int]:
    found: dict[str | tuple[str, int], int] = {}
    for name, value in arguments.items():
        if isinstance(value, int | np.integer):
            found[name] = int(value)
        for axis, size in enumerate(getattr(value, "shape", ())):
            found[name, axis] = size
    return found


def evaluate(node: Expr, measures: Measures) -> int | None:
    """The value of an integer or a condition, or None if the measures do not decide it."""
    if node.dtype.kind not in "biu":
        return None
    match node:
        case Const(value=value):
            return value
        case ir.Var(name=name):
            return measures.get(name)
        case ir.Extent(_, array, axis):
            return measures.get((array, axis))
        case ir.Cast(dtype, value) if dtype == INT and value.dtype != np.uint64:
            return evaluate(value, measures)
        case Apply(dtype, op, args) if op in _OPERATORS and dtype in (INT, ir.BOOL):
            values = [evaluate(arg, measures) for arg in args]
            if None not in values and (values[-1] or op not in ("floor_divide", "remainder")):
                result = _OPERATORS[op](*values)
                return result if abs(result) < 2**63 else None
    return None


def _as_function(node: Expr, measures: Measures, free: Mapping[str, str]) -> Callable[..., Any]:
    """`evaluate` as a function of the free variables, with all the rest worked out beforehand."""
    if ir.reads(node).isdisjoint(free):
        value = evaluate(node, measures)
        return lambda values: value
    if isinstance(node, ir.Var):
        name = free[node.name]
        return lambda values: int(values[name])
    parts = [_as_function(operand, measures, free) for operand in ir.operands(node)]
    apply = _OPERATORS[node.op] if isinstance(node, Apply) else int
    return lambda values: apply(*[part(values) for part in parts])


def affine(node: Expr) -> tuple[dict[Expr, int], int]:
    """An int64 as a sum: the factor of each term that is no sum itself, and a constant."""
    terms: Counter[Expr] = Counter()

    def collect(part: Expr, factor: int) -> int:
        match part:
            case Const(value=value):
                return factor * value
            case Apply(_, "add" | "subtract" as op, (left, right)):
                return collect(left, factor) + collect(right, factor if op == "add" else -factor)
            case Apply(_, "negative", (inner,)):
                return collect(inner, -factor)
            case Apply(_, "multiply", (inner, Const(value=n)) | (Const(value=n), inner)):
                return collect(inner, factor * n)
        terms[part] += factor
        return 0

    offset = collect(node, 1)
    return {term: factor for term, factor in terms.items() if factor}, offset


class Assumptions:
    """The conditions that have been asked about, and their answers."""

    def __init__(self) -> None:
        self.answers: dict[Expr, int] = {}

    def ask(self, question: Expr, measures: Measures) -> int | None:
        answer = evaluate(question, measures)
        if answer is not None:
            self.answers[question] = answer
        return answer

    def hold_for(self, measures: Measures) -> bool:
        return all(evaluate(each, measures) == answer for each, answer in self.answers.items())

    def checker(self, measures: Measures, free: Mapping[str, str]) -> Callable[[Any], bool]:
        """A quick form of `hold_for`, for calls that differ from this one only in some integers.

        `free` maps each of those integers to the name under which the result will look it up.
        """
        tests = [
            (_as_function(question, measures, free), answer)
            for question, answer in self.answers.items()
            if not ir.reads(question).isdisjoint(free)
        ]

        def holds(values: Measures) -> bool:
            try:
                return all(function(values) == answer for function, answer in tests)
            except ZeroDivisionError:
                return False

        return holds

    def variables(self) -> set[str]:
        return set().union(*map(ir.reads, self.answers))
