"""Derives the forms of an edge function that let a back end skip work and avoid branches.

Take this function of a breadth-first search:

    def visit(u, v):
        if hops[v] < 0:
            hops[v] = level

- Its *guard* is the part of its condition that depends on the receiver alone: `hops[v] < 0`. A pull
  skips a vertex whose guard is false, without looking at its edges.
- *If-conversion* replaces its branches by boolean masks, so that it is straight-line code in which
  only the writes are conditional. This runs both arms of each branch, so it is done only where no
  load can be out of range.
- Its *test* is that code with each write replaced by whether the write would have an effect. A back
  end can then pick out the few edges that matter before it does any atomic operation.
"""

from collections.abc import Mapping
from dataclasses import replace

from phasefit.graph.operators import nodes, updates
from phasefit.graph.operators.nodes import SENDER, VERTEX, EdgeMap, Routine, Send, Storage
from phasefit.translate import ir
from phasefit.translate.ir import BOOL, Apply, Block, Const, Expr, Var

_TRUE = Const(BOOL, True)
_BITWISE = {"and": "bitwise_and", "or": "bitwise_or"}


def predicate_edge_function(operator: EdgeMap, types: updates.Types) -> EdgeMap:
    """Return the edge map with its `guard` and, if it can be if-converted, its `test`.

    The new variables are added to `types`.
    """
    function = operator.function
    operator = replace(operator, guard=_guard(function, types))
    if not operator.sends or not _can_speculate(function, types):
        return operator
    body = tuple(_if_converted(function.body, _TRUE, types))
    return replace(operator, function=Routine(body), test=_effect_test(body, types))


def _guard(function: Routine, types: Mapping[str, object]) -> Routine | None:
    """Return the conditions of the outermost `if`s that do not depend on the edge, or None."""
    local = {*map(ir.target, function.statements())} - {w.array for w in function.writes()}
    local |= {SENDER.name, nodes.WEIGHT.name, nodes.EDGE.name}
    conditions, block = [], function.body
    while True:
        match [node for node in block if not isinstance(node, ir.Assign)]:
            case [ir.If(_, condition, block, ())]:
                conditions += [
                    part
                    for part in updates.conjuncts(condition)
                    if not ir.reads(part) & local and _loads_are_safe(part, types)
                ]
            case _:
                break
    if not conditions:
        return None
    return Routine((), (_without_short_circuit(updates.all_of(conditions)),))


def _loads_are_safe(node: Expr | ir.Stmt, types: Mapping[str, object]) -> bool:
    """Whether every load is at an end of the edge, and so is in range on any path."""
    return all(
        isinstance(kind := types[part.array], Storage)
        and (kind.scope == "vertex" or part.array in ("out_degrees", "in_degrees", nodes.ORDER))
        and part.indices[0] in (SENDER, VERTEX)
        and all(isinstance(index, Const) for index in part.indices[1:])
        for part in ir.subexpressions(node)
        if isinstance(part, ir.Load)
    )


def _can_speculate(function: Routine, types: Mapping[str, object]) -> bool:
    """Whether it is safe to evaluate both arms of every branch of the function."""
    return nodes.EDGE.name not in function.reads() and all(
        (isinstance(node, ir.Assign | ir.If) or (isinstance(node, Send) and node.gathered))
        and _loads_are_safe(node, types)
        for node in ir.walk(function.body)
    )


def _without_short_circuit(value: Expr) -> Expr:
    """Replace `and` and `or` by their bitwise forms, which need no branch."""
    value = ir.map_operands(value, _without_short_circuit)
    if isinstance(value, Apply) and value.op in _BITWISE:
        return replace(value, op=_BITWISE[value.op])
    return value


def _and(a: Expr, b: Expr) -> Expr:
    return b if a == _TRUE else ir.predicate("bitwise_and", a, b)


def _if_converted(block: Block, mask: Expr, types: updates.Types) -> list[ir.Stmt]:
    """Return a block that runs under `mask` as assignments, with one `If` around each Send."""
    result: list[ir.Stmt] = []
    for node in (ir.map_operands(each, _without_short_circuit) for each in block):
        if isinstance(node, ir.If):
            arms = (
                (node.condition, node.body),
                (ir.predicate("logical_not", node.condition), node.orelse),
            )
            masks = []
            for condition, arm in arms:
                if arm:
                    masks.append((Var(BOOL, f"taken_{len(types)}"), arm))
                    types[masks[-1][0].name] = BOOL
                    result.append(ir.Assign(node.where, masks[-1][0].name, _and(mask, condition)))
            for taken, arm in masks:
                result += _if_converted(arm, taken, types)
        elif isinstance(node, Send):
            result.append(ir.If(node.where, mask, (node,)))
        elif mask == _TRUE:
            result.append(node)
        else:  # An assignment under a mask becomes a select between the new and the old value.
            fresh = Var(node.value.dtype, f"maybe_{len(types)}")
            types[fresh.name] = fresh.dtype
            kept = Apply(fresh.dtype, "select", (mask, fresh, Var(fresh.dtype, node.name)))
            result += [replace(node, name=fresh.name), replace(node, value=kept)]
    return result


def _effect_test(body: Block, types: updates.Types) -> Routine:
    """Return a routine that tells whether any Send of an if-converted `body` has an effect."""
    statements, effects = [], []
    for node in body:
        if isinstance(node, ir.If):
            (send,), effect = node.body, node.condition
            assert isinstance(send, Send)
            if send.op in nodes.IDEMPOTENT:
                effect = _and(effect, _would_change(send))
            node = ir.Assign(node.where, f"effect_{len(types)}", effect)
            types[node.name] = BOOL
            effects.append(Var(BOOL, node.name))
        statements.append(node)
    return Routine(tuple(statements), (updates.all_of(list(effects), "bitwise_or"),))


def _would_change(send: Send) -> Expr:
    """Return the condition under which an idempotent update changes its element."""
    old = ir.Load(send.value.dtype, send.array, send.indices)
    if send.op in ("min", "max"):
        return ir.predicate("less" if send.op == "min" else "greater", send.value, old)
    return ir.predicate("not_equal", Apply(old.dtype, send.op, (old, send.value)), old)
