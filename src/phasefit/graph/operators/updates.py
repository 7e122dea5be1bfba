"""Idiom recognition for updates: stores that combine a value with the one already there.

`a[i] += x`, `a[i] = min(a[i], x)` and `if x < a[i]: a[i] = x` each become an `ir.Accumulate`, which
a back end renders as an atomic or a plain operation.

Forward substitution comes first: it replaces variables by the expressions assigned to them. So this
is recognised as `d[v] = min(d[v], d[u] + weight)` too:

    through_u = d[u] + weight
    if through_u < d[v]:
        d[v] = through_u
"""

from collections.abc import Collection, Iterator, MutableMapping
from dataclasses import replace
from functools import reduce

import numpy as np

from phasefit.graph.operators.nodes import Routine, rewrite
from phasefit.translate import ir
from phasefit.translate.ir import Apply, Block, Cast, Const, Expr, Var
from phasefit.translate.simplify import simplify

Types = MutableMapping[str, np.dtype | ir.Array]

_COMBINING = {op: op for op in ("add", "multiply", "min", "max")}
_COMBINING |= {f"bitwise_{op}": f"bitwise_{op}" for op in ("and", "or", "xor")}
_COMBINING |= {"minimum": "min", "maximum": "max"}
_EXTREME_BY_COMPARISON = {
    "less": "min",
    "less_equal": "min",
    "greater": "max",
    "greater_equal": "max",
}
_OPPOSITE = {"min": "max", "max": "min"}
_MAX_SUBSTITUTED_NODES = 40  # Substituting larger expressions could make the code explode.


def simplified(routine: Routine, types: Types) -> Routine:
    """Return the routine without copies, dead code and early returns.

    The sizes of its local arrays are written to `types`.
    """
    for _ in range(2):
        statements = list(routine.statements())
        outer = routine.reads() - set(map(ir.target, statements))
        outer |= {node.array for node in routine.writes()}
        body = (*rewrite(routine.body, _without_early_return), statements[-1])
        function = simplify(ir.Function("", tuple(outer), types, body))
        types.update(function.types)
        *kept, last = function.body
        assert isinstance(last, ir.Return)
        routine = Routine(tuple(kept), last.values)
    return routine


def forward_substituted(routine: Routine, types: Types) -> Routine:
    """Return the routine simplified, with variables replaced by their expressions where valid."""
    routine = simplified(routine, types)
    while True:
        ending = ir.Return(ir.Location("", 0), routine.results)
        *body, last = _substituted((*routine.body, ending), {})
        assert isinstance(last, ir.Return)
        routine = simplified(Routine(tuple(body), last.values), types)
        merged = rewrite(routine.body, _as_select)
        if sum(1 for _ in ir.walk(merged)) == sum(1 for _ in ir.walk(routine.body)):
            return routine
        routine = routine._replace(body=merged)


def recognise_updates(routine: Routine, arrays: Collection[str]) -> Routine:
    """Turn the updates of `arrays` into Accumulates, in a forward-substituted routine."""

    def change(node: ir.Stmt) -> Block:
        match node:
            case ir.Store(array=array) if array in arrays:
                return (_update(node) or node,)
            case ir.If(_, condition, (ir.Store(array=array) as store,), ()) if array in arrays:
                return (_conditional_update(list(conjuncts(condition)), store) or node,)
        return (node,)

    return routine._replace(body=rewrite(routine.body, change))


def builtin_update(routine: Routine, old: Var, value: Var) -> str | None:
    """Return the name of `op` if the routine is just `op(old, value)`, or else None."""
    split = None if routine.body else _split(routine.results[0], old)
    return split[0] if split and split[1] == value else None


def conjuncts(condition: Expr) -> Iterator[Expr]:
    """Yield `a`, `b` and `c` of the condition `a and b and c`."""
    if isinstance(condition, Apply) and condition.op == "and":
        for part in condition.args:
            yield from conjuncts(part)
    else:
        yield condition


def all_of(conditions: list[Expr], op: str = "and") -> Expr:
    return reduce(lambda a, b: ir.predicate(op, a, b), conditions)


def _without_early_return(node: ir.Stmt) -> Block:
    """Turn an inlined helper's early returns into nested `if`s.

    The front end lowers them as breaks from a loop that runs once.
    """
    match node:
        case ir.While(_, (*_, ir.Break()) as body):
            if all(isinstance(jump, ir.Break) for jump in ir.exits(body)):
                return rewrite(_until_break(body), _without_early_return)
        case ir.If(where, condition, (), orelse) if orelse:
            return (ir.If(where, ir.predicate("logical_not", condition), orelse),)
    return (node,)


def _as_select(node: ir.Stmt) -> Block:
    """Turn an `if` whose two arms assign the same variable into one assignment."""
    match node:
        case ir.If(where, test, (ir.Assign(_, name, yes),), (ir.Assign(_, other, no),)):
            if name == other and test in (yes, no):
                op, rest = ("or", no) if yes == test else ("and", yes)
                return (ir.Assign(where, name, ir.predicate(op, test, rest)),)
            if name == other:
                return (ir.Assign(where, name, Apply(yes.dtype, "select", (test, yes, no))),)
    return (node,)


def _until_break(block: Block) -> Block:
    """Return the block without its breaks. What follows an `if` that breaks moves into its arms."""
    for position, node in enumerate(block):
        if isinstance(node, ir.Break):
            return block[:position]
        if isinstance(node, ir.If) and any(ir.exits((node,))):
            rest = block[position + 1 :]
            return *block[:position], ir.map_blocks(node, lambda arm: _until_break(arm + rest))  # noqa: B023
    return block


def _substituted(block: Block, known: dict[Expr, Expr]) -> Block:
    """Substitute forward through a block. `known` maps variables to expressions on entry."""
    result = []
    for node in block:
        written = {ir.target(inner) for inner in ir.walk((node,))}
        after = {
            name: value
            for name, value in known.items()
            if not written & (ir.reads(name) | ir.reads(value))
        }
        within = known if isinstance(node, ir.If) else after
        node = ir.map_operands(node, lambda value: ir.substitute(value, known))  # noqa: B023
        result.append(ir.map_blocks(node, lambda inner: _substituted(inner, within)))  # noqa: B023
        small = sum(1 for _ in ir.subexpressions(node)) <= _MAX_SUBSTITUTED_NODES
        if small and isinstance(node, ir.Assign) and node.name not in ir.reads(node.value):
            after[Var(node.value.dtype, node.name)] = node.value
        known = after
    return tuple(result)


def _without_casts(value: Expr) -> Expr:
    """Return a number without the conversions around it."""
    while isinstance(value, Cast) and value.dtype.kind != "b":
        value = value.value
    return value


def _update(store: ir.Store) -> ir.Accumulate | None:
    old = ir.Load(store.value.dtype, store.array, store.indices)
    split = _split(store.value, old)
    return _accumulate(store, *split) if split else None


def _split(value: Expr, old: Expr) -> tuple[str, Expr] | None:
    """Return `op` and `x` if `value` is `op(old, x)`, or else None."""
    match _without_casts(value):
        case Apply(dtype, "subtract", (left, right)):
            return _split(Apply(dtype, "add", (left, Apply(dtype, "negative", (right,)))), old)
        case Apply(_, "select", (condition, if_true, if_false)):
            for kept, other, flipped in ((if_false, if_true, False), (if_true, if_false, True)):
                if _without_casts(kept) == old and (op := _extreme(condition, other, old)):
                    return _OPPOSITE[op] if flipped else op, other
        case Apply(dtype, op, (left, right)) if op in _COMBINING:
            for inner, other in ((left, right), (right, left)):
                if _without_casts(inner) == old:
                    return _COMBINING[op], other
                deeper = None if isinstance(inner, Cast) else _split(inner, old)
                if deeper and deeper[0] == _COMBINING[op]:
                    return deeper[0], Apply(dtype, op, (deeper[1], other))
    return None


def _extreme(condition: Expr, candidate: Expr, old: Expr) -> str | None:
    """Return "min" or "max" if `candidate if condition else old` is one of those, or else None."""
    match condition:
        case Apply(_, "logical_not", (inner,)):
            return _OPPOSITE.get(_extreme(inner, candidate, old) or "")
        case Apply(_, op, (left, right)) if op in _EXTREME_BY_COMPARISON:
            if (_without_casts(left), _without_casts(right)) == (_without_casts(candidate), old):
                return _EXTREME_BY_COMPARISON[op]
            if (_without_casts(right), _without_casts(left)) == (_without_casts(candidate), old):
                return _OPPOSITE[_EXTREME_BY_COMPARISON[op]]
    return None


def _conditional_update(conditions: list[Expr], store: ir.Store) -> ir.Stmt | None:
    """Return `if conditions: store` as an update by min or max, or None if it is none."""
    old = ir.Load(store.value.dtype, store.array, store.indices)
    *others, last = sorted(conditions, key=lambda each: bool(_extreme(each, store.value, old)))
    op = _extreme(last, store.value, old)
    update = _accumulate(store, op, _without_casts(store.value)) if op else None
    return ir.If(store.where, all_of(others), (update,)) if update and others else update


def _accumulate(store: ir.Store, op: str, value: Expr) -> ir.Accumulate | None:
    """Return the update of the store's element by `value`, or None if order would matter."""
    dtype = store.value.dtype
    if dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
        if op in _OPPOSITE:
            value = _clamped(value, dtype)
        elif value.dtype.kind == "f":
            return None  # Each step would be rounded, so their order would matter.
    value = value if value.dtype == dtype else Cast(dtype, value)
    return ir.Accumulate(store.where, store.array, store.indices, op, value)


def _clamped(value: Expr, dtype: np.dtype) -> Expr:
    """Clamp a value to an integer type's range, so that it cannot wrap around and win a min."""
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    ends: tuple[float, float]
    if value.dtype.kind == "f":
        value = Cast(ir.FLOAT, value)
        ends = float(low), float(high) if high < 2**53 else float(np.nextafter(float(high), 0))
    else:
        ends = max(low, int(np.iinfo(value.dtype).min)), min(high, int(np.iinfo(value.dtype).max))
    for op, end in zip(("max", "min"), ends, strict=True):
        value = Apply(value.dtype, op, (value, Const(value.dtype, end)))
    return replace(value, weak=False)
