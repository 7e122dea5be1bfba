"""Recognises the spellings of `a[k] = a[k] op v`, and rewrites them as `Accumulate`."""

from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import replace

import numpy as np

from phasefit.reductions.loop import Total
from phasefit.translate import ir
from phasefit.translate.ir import BOOL, Apply, Block, Cast, Const, Expr, Load, Store, predicate

SYMBOLS = {"add": "+", "multiply": "*", "min": "min", "max": "max"}
SYMBOLS |= {"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "^"}
_SAME_AS = {"subtract": "add", "minimum": "min", "maximum": "max"}
_SAME_AS |= {"and": "bitwise_and", "or": "bitwise_or"}
_ON_TRUTH_VALUES = {"min": "bitwise_and", "max": "bitwise_or"}
_PREFERS_LEFT = {"less": "min", "less_equal": "min", "greater": "max", "greater_equal": "max"}
_OPPOSITE = {"min": "max", "max": "min"}

# An operator, its operand, and whether a NaN there would make the result depend on the order.
Term = tuple[str, Expr, bool]


class Updates:
    """Whatever is not recognised is left as it is, for the caller to refuse."""

    def __init__(self, body: Block, objects: Set[str]) -> None:
        self.objects = objects
        self.overflows: dict[str, ir.Check] = {}  # The checks that were dropped, by object.
        self._reads = _count_reads(body)
        self.body = self._block(body)

    def _block(self, block: Block) -> Block:
        return tuple(new for node in block for new in self._statement(node))

    def _statement(self, node: ir.Stmt) -> Iterator[ir.Stmt]:
        touched = ir.reads(node) & self.objects
        if isinstance(node, ir.If) and touched and (plain := self._unconditional(node)):
            yield from self._block(plain)
        elif isinstance(node, ir.Check) and touched and node.error is OverflowError:
            # No partial result is ever the running total, so totals are checked at the end.
            self.overflows |= dict.fromkeys(touched, node)
        elif isinstance(node, Store) and node.array in self.objects and (terms := _update(node)):
            for op, value, fears_nan in terms:
                op = _ON_TRUTH_VALUES.get(op, op) if node.value.dtype == BOOL else op
                if fears_nan and value.dtype.kind == "f":
                    yield _not_nan(node.where, op, value)
                wide = _cast(value, Total.of(op, node.value.dtype).dtype)
                yield ir.Accumulate(node.where, node.array, node.indices, op, wide)
        else:
            yield ir.map_blocks(node, self._block)

    def _unconditional(self, node: ir.If) -> Block | None:
        """`if v > a: a = v` as `a = max(a, v)`, and `if a: a = v` as `a = a and v`."""
        if node.orelse or not node.body or not isinstance(store := node.body[-1], Store):
            return None
        before, old = node.body[:-1], Load(store.value.dtype, store.array, store.indices)
        if not self._is_private(before, node):
            return None
        match node.condition:
            case Apply(_, "and", (first, second)) if not ir.reads(first) & self.objects:
                return (ir.If(node.where, first, (replace(node, condition=second),)),)
            case Apply(_, "logical_not", (flag,)) if flag == old:
                value = predicate("or", old, store.value)
            case flag if flag == old:
                value = predicate("and", old, store.value)
            case condition if not any(ir.target(step) for step in ir.walk(before)):
                value = Apply(old.dtype, "select", (condition, store.value, old))
            case _:
                return None
        rewritten = replace(store, value=value)
        return (*before, rewritten) if _update(rewritten) else None

    def _is_private(self, block: Block, within: ir.If) -> bool:
        """Whether running a block when it would not have run can change nothing outside."""
        inside = _count_reads((within,))
        written = {ir.target(node) for node in ir.walk(block) if isinstance(node, ir.Assign)}
        return (
            not any(isinstance(node, Store) for node in ir.walk(block))
            and not any(ir.exits(block))
            and all(inside[name] == self._reads[name] for name in written)
        )


def _count_reads(block: Block) -> Counter[str | None]:
    return Counter(name for node in ir.walk(block) for name in ir.reads(node))


def _update(store: Store) -> list[Term] | None:
    value, old = store.value, Load(store.value.dtype, store.array, store.indices)
    if isinstance(value, Const) and value.dtype == BOOL:
        return [("bitwise_or" if value.value else "bitwise_and", value, False)]
    if isinstance(value, Cast) and _family(value.dtype) == _family(value.value.dtype):
        value = value.value
    return _terms(value, old)


def _terms(value: Expr, old: Load) -> list[Term] | None:
    """What is applied to `old`, in turn, to make `value`."""
    value = _unwidened(value)
    if value == old:
        return []
    if not isinstance(value, Apply) or _family(value.dtype) != _family(old.dtype):
        return None
    if value.op == "select":
        return _chosen(value, old)
    op = _SAME_AS.get(value.op, value.op)
    sides = [side for side, arg in enumerate(value.args) if old.array in ir.reads(arg)]
    if op not in SYMBOLS or len(sides) != 1 or (value.op == "subtract" and sides != [0]):
        return None
    earlier, operand = _terms(value.args[sides[0]], old), value.args[1 - sides[0]]
    if value.op == "subtract":
        wide = Total.of(op, old.dtype).dtype
        operand = Apply(wide, "negative", (_cast(operand, wide),))
    fears_nan = op in _OPPOSITE and (value.op != op or sides != [0])
    return None if earlier is None else [*earlier, (op, operand, fears_nan)]


def _chosen(select: Apply, old: Load) -> list[Term] | None:
    """`v if v > a else a`, in any arrangement."""
    test, if_true, if_false = select.args
    if not isinstance(test, Apply) or test.op not in _PREFERS_LEFT:
        return None
    compared, taken = [_bare(arg) for arg in test.args], [_bare(if_true), _bare(if_false)]
    if compared.count(old) != 1 or taken not in (compared, compared[::-1]):
        return None
    operand = test.args[1 - compared.index(old)]
    if old.array in ir.reads(operand) or _family(operand.dtype) != _family(old.dtype):
        return None
    op = _PREFERS_LEFT[test.op]
    return [(op if taken == compared else _OPPOSITE[op], operand, taken[0] == old)]


def _unwidened(value: Expr) -> Expr:
    while isinstance(value, Cast) and np.can_cast(value.value.dtype, value.dtype):
        value = value.value
    return value


def _bare(value: Expr) -> Expr:
    """Without conversions that keep the order of values."""
    value = _unwidened(value)
    rounds = isinstance(value, Cast) and value.dtype.kind == "f"
    return _bare(value.value) if isinstance(value, Cast) and rounds else value


def _family(dtype: np.dtype) -> str:
    return "i" if dtype.kind == "u" else dtype.kind


def _cast(value: Expr, dtype: np.dtype) -> Expr:
    return value if value.dtype == dtype else Cast(dtype, value)


def _not_nan(where: ir.Location, op: str, value: Expr) -> ir.Check:
    message = (
        f"a NaN reached this {op}, which is spelt so that the order of the rows could matter. "
        f"`a = {op}(a, value)` passes over NaN; so does a test with math.isnan"
    )
    return ir.Check(where, predicate("logical_not", predicate("isnan", value)), ValueError, message)
