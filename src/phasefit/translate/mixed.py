"""Values whose type depends on the path taken, such as a uint8 in some rows and an int in others.

One type that holds them all mostly gives Python's answer. It does not where a narrow integer would
wrap, or a float would lose an int64's digits. Such a variable carries a tag that says which type
it has, and an operator whose result depends on that is lowered once for each type.
"""

import ast
import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import Provisional, join, promote
from phasefit.translate.complex_numbers import WithComplex
from phasefit.translate.ir import BOOL, INT, Apply, Const, Expr, Var, predicate
from phasefit.translate.values import View

Case = tuple[Expr, Expr]  # A condition, and the value where it holds.

_ALWAYS = Const(BOOL, True)
_TAG = np.dtype(np.int32)


@dataclass(frozen=True)
class Mixed(Expr):
    """Exactly one case holds. `plain` is the same number, in a type that spans them all."""

    plain: Expr
    cases: tuple[Case, ...]


@dataclass(frozen=True)
class _Tagged(Expr):
    """The type of a variable that needs a tag."""

    kinds: tuple[tuple[np.dtype, bool], ...]  # The dtype and weakness of each case.
    integers: np.dtype  # Where the integer cases are kept.


class WithMixedTypes(WithComplex):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tagged: dict[Hashable, tuple[Var, Var, Var]] = {}
        self._updated: set[str] = set()  # Arrays that some statement assigns to.

    @staticmethod
    def common_type(values: Sequence[Expr]) -> Expr:
        values = [each for value in values for each in _alternatives(value)]
        kind = join(values)
        if not _needs_tag(values):
            return kind
        integers = [value for value in values if _is_integer(value)]
        floats = [value for value in values if not _is_integer(value)]
        kinds = sorted({(value.dtype, value.weak) for value in integers}, key=str)
        kinds += [(join(floats).dtype, join(floats).weak)] if floats else []
        storage = join(integers).dtype if _is_integer(join(integers)) else INT
        return _Tagged(kind.dtype, tuple(kinds), storage, weak=kind.weak)

    def _tag_type(self, live_range: Hashable) -> _Tagged | None:
        """A variable that the rows share keeps one type, for their order must not matter."""
        frame, kind = self.frame, self.settled.get((self.frame.path, live_range))
        shared = not frame.path and any(
            frame.live_ranges.of(name) == live_range for name in frame.entry
        )
        return kind if isinstance(kind, _Tagged) and not shared else None

    def _storage(self, live_range: Hashable, stem: str, kind: _Tagged) -> tuple[Var, Var, Var]:
        """The tag, and the variables for integers and for floats."""
        key = self.frame.path, live_range
        if key not in self._tagged:
            dtypes = _TAG, kind.integers, kind.kinds[-1][0]
            tag, whole, real = (Var(dtype, self.declare(stem, dtype)) for dtype in dtypes)
            self._tagged[key] = tag, whole, real
            self.frame.names[live_range], self.user_names[whole.name] = whole.name, stem
        return self._tagged[key]

    def _slot(self, live_range: Hashable, stem: str, value: Expr | None = None) -> Any:
        if not (kind := self._tag_type(live_range)):
            return super()._slot(live_range, stem, value)
        tag, whole, real = self._storage(live_range, stem, kind)
        cases = []
        for number, (dtype, weak) in enumerate(kind.kinds):
            content = self.cast(whole if dtype.kind in "biu" else real, dtype)
            cases.append(
                (predicate("equal", tag, Const(_TAG, number)), replace(content, weak=weak))
            )
        plain = whole if _is_integer(kind) else self._selected(cases, kind.dtype)
        return Mixed(kind.dtype, replace(plain, weak=kind.weak), tuple(cases), weak=kind.weak)

    def _set(self, live_range: Hashable, stem: str, value: Expr) -> None:
        self.assigned.setdefault((self.frame.path, live_range), []).append(value)
        if not (kind := self._tag_type(live_range)):
            super()._set(live_range, stem, plain(value))
            return
        tags: list[Case] = []
        contents: tuple[list[Case], list[Case]] = [], []
        for condition, each in _cases(self.hold(value) if isinstance(value, Mixed) else value):
            own = each.dtype, each.weak
            number = kind.kinds.index(own) if own in kind.kinds else len(kind.kinds) - 1
            tags.append((condition, Const(_TAG, number)))
            contents[not _is_integer(each)].append((condition, each))
        tag, whole, real = self._storage(live_range, stem, kind)
        for slot, cases in ((whole, contents[0]), (real, contents[1]), (tag, tags)):
            if cases:  # The tag comes last, since the value may depend on it.
                self.block.append(
                    ir.Assign(self.where, slot.name, self._selected(cases, slot.dtype))
                )

    def _selected(self, cases: Sequence[Case], dtype: np.dtype) -> Expr:
        # A bare Cast, since a literal may not fit until the types have settled.
        *others, result = (v if v.dtype == dtype else ir.Cast(dtype, v) for _, v in cases)
        for (condition, _), value in zip(cases, others, strict=False):
            result = Apply(dtype, "select", (condition, value, result))
        return result

    def _mix(self, cases: Sequence[Case], fallback: Expr | None = None) -> Expr:
        """The value that has these cases. `fallback` is its plain form, if one is at hand."""
        kind = join([value for _, value in cases])
        fallback = fallback or replace(self._selected(cases, kind.dtype), weak=kind.weak)
        if not _needs_tag([value for _, value in cases]):
            return fallback
        groups: dict[tuple[np.dtype, bool], list[Case]] = {}
        for case in cases:
            groups.setdefault((case[1].dtype, case[1].weak), []).append(case)
        merged = []
        for (dtype, weak), group in groups.items():
            either, *others = (condition for condition, _ in group)
            for other in others:
                either = predicate("or", either, other)
            merged.append((either, replace(self._selected(group, dtype), weak=weak)))
        return Mixed(fallback.dtype, fallback, tuple(merged), weak=fallback.weak)

    def _for_each_case(self, build: Callable[..., Expr], *operands: Expr) -> Expr:
        results = []
        held = [self.hold(operand) for operand in operands]
        for combination in itertools.product(*map(_cases, held)):
            condition = _all([condition for condition, _ in combination])
            with self.nested() as steps:
                value = build(*(value for _, value in combination))
                value = self.hold(value) if steps else value
            if steps:
                self.block.append(ir.If(self.where, condition, tuple(steps)))
            results.append((condition, value))
        return self._mix(results)

    def _is_shared(self, value: Expr) -> bool:
        """Whether this may be a running total, whose update must keep a form that is recognised."""
        root = self._frames[0]
        totals = {
            inner for name, inner in self.parameters.items() if root.live_ranges.assignments(name)
        }
        return bool(ir.reads(plain(value)) & (totals | self._updated & {*self.parameters.values()}))

    def _statement(self, node: ast.stmt) -> None:
        target = getattr(node, "target", None) or next(iter(getattr(node, "targets", ())), None)
        if isinstance(target, ast.Subscript):
            while isinstance(target, ast.Subscript):
                target = target.value
            if isinstance(target, ast.Name) and isinstance(array := self.variable(target), View):
                self._updated.add(array.array)
        super()._statement(node)

    def hold(self, value: Expr, stem: str = "t") -> Expr:
        if not isinstance(value, Mixed):
            return super().hold(value, stem)
        cases = []
        for condition, each in value.cases:
            condition = self.hold(condition)
            if not isinstance(each, Const):  # It may be a load that only its own case may make.
                nothing = Const(each.dtype, each.dtype.type(0).item())
                each = Apply(each.dtype, "select", (condition, each, nothing), weak=each.weak)
            cases.append((condition, self.hold(each, stem)))
        return replace(value, plain=self.hold(value.plain, stem), cases=tuple(cases))

    def cast(self, value: Expr, dtype: np.dtype) -> Expr:
        if isinstance(value, Mixed) and dtype.kind in "iu" and not _is_integer(value):
            return self._for_each_case(lambda each: _strong(self.cast(each, dtype)), value)
        return super().cast(plain(value), dtype)

    def convert(self, value: Expr, dtype: np.dtype) -> Expr:
        if isinstance(value, Mixed) and dtype.kind in "iu" and not _is_integer(value):
            return self._for_each_case(lambda each: _strong(self.convert(each, dtype)), value)
        return super().convert(plain(value), dtype)

    def unary(self, op: str, value: Expr) -> Expr:
        if isinstance(value, Mixed):
            return self._for_each_case(partial(self.unary, op), value)
        return super().unary(op, value)

    def binary(self, op: str, left: Expr, right: Expr) -> Expr:
        if not isinstance(left, Mixed) and not isinstance(right, Mixed):
            return super().binary(op, left, right)
        dtypes = {promote(a, b) for a in _alternatives(left) for b in _alternatives(right)}
        exact = any(dtype.kind in "biu" for dtype in dtypes) and op != "divide"
        if not exact or any(map(self._is_shared, {left, right} - _only_mixed(left, right))):
            return super().binary(op, plain(left), plain(right))
        if len(dtypes) > 1 or (BOOL in dtypes and not op.startswith("bitwise")):
            return self._for_each_case(partial(self.binary, op), left, right)
        (dtype,) = dtypes
        left, right = (
            _strong(self.convert(each, dtype)) if isinstance(each, Mixed) else each
            for each in (left, right)
        )
        return super().binary(op, left, right)

    def compare(self, op: str, left: Expr, right: Expr) -> Expr:
        mixed = _only_mixed(left, right)
        if all(map(_is_integer, mixed)) or any(map(self._is_shared, {left, right} - mixed)):
            return super().compare(op, plain(left), plain(right))
        pairs = itertools.product(_cases(left), _cases(right))
        tests = [(_all([c, d]), self.compare(op, a, b)) for (c, a), (d, b) in pairs]
        return self._selected(tests, BOOL)

    def choose(self, op: str, *values: Expr, condition: Expr | None = None) -> Expr:
        result = super().choose(op, *map(plain, values), condition=condition)
        if not _needs_tag([each for value in values for each in _alternatives(value)]):
            return result
        first, second = values
        if condition is None:
            better = self.compare("less" if op == "min" else "greater", second, first)
            condition = predicate("logical_not", better)
        sides = (condition, first), (predicate("logical_not", condition), second)
        cases = [(_all([side, own]), each) for side, value in sides for own, each in _cases(value)]
        return self._mix(cases, result)

    def _branched(self, condition: Expr, preludes: list[list[ir.Stmt]], values: list[Expr]) -> Expr:
        if not _needs_tag([each for value in values for each in _alternatives(value)]):
            return super()._branched(condition, preludes, values)
        condition, held = self.hold(condition), []
        for prelude, value in zip(preludes, values, strict=True):
            with self.nested() as steps:
                held.append(self.hold(value))
            prelude.extend(steps)
        self.block.append(ir.If(self.where, condition, *map(tuple, preludes)))
        return self.choose("select", *held, condition=condition)


def plain(value: Expr) -> Expr:
    return value.plain if isinstance(value, Mixed) else value


def without_cases(node: Any) -> Any:
    """A statement or an expression, with each mixed value in its plain form."""
    node = ir.map_operands(plain(node), without_cases)
    return ir.map_blocks(node, lambda block: tuple(map(without_cases, block)))


def _cases(value: Expr) -> tuple[Case, ...]:
    return value.cases if isinstance(value, Mixed) else ((_ALWAYS, value),)


def _alternatives(value: Expr) -> list[Expr]:
    if isinstance(value, _Tagged):
        return [Expr(dtype, weak=weak) for dtype, weak in value.kinds]
    return [each for _, each in _cases(value)]


def _only_mixed(*values: Expr) -> set[Expr]:
    return {value for value in values if isinstance(value, Mixed)}


def _all(conditions: Sequence[Expr]) -> Expr:
    result, *others = [each for each in conditions if each != _ALWAYS] or [_ALWAYS]
    for other in others:
        result = predicate("and", result, other)
    return result


def _strong(value: Expr) -> Expr:
    return replace(value, weak=False)


def _is_integer(value: Expr) -> bool:
    return value.dtype.kind in "biu"


def _needs_tag(values: Sequence[Expr]) -> bool:
    integers = [value for value in values if _is_integer(value)]
    if len({(value.dtype, value.weak) for value in values}) == 1:
        return False
    if any(each.dtype != INT and not (each.weak and each.dtype == BOOL) for each in integers):
        return True
    exact = [each for each in integers if not isinstance(each, Provisional) and not _is_small(each)]
    return bool(exact) and len(integers) < len(values)


def _is_small(value: Expr) -> bool:
    return value.dtype == BOOL or (isinstance(value, Const) and abs(value.value) <= 2**53)
