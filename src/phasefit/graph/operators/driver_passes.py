"""Passes over a whole driver, which use how its operator calls follow each other.

The main case is a loop that runs to a fixed point:

    while frontier:
        frontier = g.edge_map(frontier, relax)  # d[v] = min(d[v], d[u] + weight)

By the operators' rules, `d[u]` is the value from before the call, which would need a copy of `d` in
every round. But `relax` is monotone, so the loop ends with the same values if it reads newer ones.
The call is marked asynchronous, and the copy is not made.

Each pass takes a driver and returns the changed driver.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from phasefit.graph.operators import nodes, updates
from phasefit.graph.operators.nodes import (
    SENDER,
    VERTEX,
    EdgeMap,
    Operator,
    Routine,
    Send,
    Storage,
    VertexMap,
    operators_in,
    rewrite,
)
from phasefit.translate import ir
from phasefit.translate.ir import BOOL, INT, Apply, Block, Const, Expr, Var

# The operators whose result never falls when an operand rises, for numbers and for sets of bits.
_MONOTONE = ("add", "min", "max", "minimum", "maximum")
_MONOTONE_ON_BITS = ("bitwise_and", "bitwise_or")


def coalesce_outputs(driver: Block) -> Block:
    """Turn `t = operator(...); x = t` into `x = operator(...)`, and drop unused outputs."""
    reads = Counter(name for node in ir.walk(driver) for name in _variables_read(node))

    def visit(block: Block) -> Block:
        result: list[ir.Stmt] = []
        for node in (ir.map_blocks(each, visit) for each in block):
            match result[-1:], node:
                case [Operator(output=produced) as last], ir.Assign(_, name, Var(name=used)) if (
                    produced == used and reads[used] == 1
                ):
                    result[-1] = replace(last, output=name)
                case _, EdgeMap(output=str(produced)) if not reads[produced]:
                    result.append(replace(node, output=None))
                case _:
                    result.append(node)
        return tuple(result)

    return visit(driver)


def mark_fixed_points(driver: Block, trusted: bool) -> Block:
    """Mark as asynchronous each monotone edge map that is repeated until its result is empty.

    A `trusted` program and a call with a priority promise monotonicity, so it is not proved for
    them. A priority anywhere else is refused.
    """

    def mark(node: ir.Stmt) -> Block:
        match node:
            case ir.While(where, (ir.If(_, done, (ir.Break(),), ()) as test, EdgeMap() as mapping)):
                only_improves = all(
                    isinstance(w, Send) and w.by_change for w in mapping.function.writes()
                )
                repeats = _replaces_its_frontier(mapping) and _tests_for_empty(
                    done, mapping.operand
                )
                is_promised = trusted or mapping.priority is not None
                if only_improves and repeats and (is_promised or _is_monotone(mapping.function)):
                    marked = replace(mapping, asynchronous=True, tolerant=True)
                    return (ir.While(where, (test, marked)),)
        return (node,)

    driver = rewrite(driver, mark)
    for node in operators_in(driver):
        if isinstance(node, EdgeMap) and node.priority and not node.asynchronous:
            raise node.where.refuse(
                "with a priority, what this call does would depend on the schedule",
                "Make `frontier = g.edge_map(frontier, ...)` the whole body of `while frontier:`, "
                "with a function that only takes minima or maxima.",
            )
    return driver


def double_buffer_senders(driver: Block, types: updates.Types) -> Block:
    """Make each edge map read its senders' values as they were before the call.

    Where a function reads `a[u]` and writes `a[v]`, a vertex map first copies the frontier's values
    to a second array, which is added to `types`. The function then reads that copy.
    """

    def protect(node: ir.Stmt) -> Block:
        if not isinstance(node, EdgeMap) or node.asynchronous or node.visited is not None:
            return (node,)
        sent = {send.array for send in node.sends}
        read = {load.array for _, load in node.function.loads() if load.indices[0] == SENDER}
        copies = {array: f"{array}.before" for array in sorted(sent & read)}
        if not copies:
            return (node,)
        types.update({copy: types[array] for array, copy in copies.items()})

        def redirected(value: Expr) -> Expr:
            value = ir.map_operands(value, redirected)
            if isinstance(value, ir.Load) and value.array in copies and value.indices[0] == SENDER:
                return replace(value, array=copies[value.array])
            return value

        stores = tuple(
            _copy_statement(node.where, array, copy, types) for array, copy in copies.items()
        )
        body = rewrite(node.function.body, lambda inner: (ir.map_operands(inner, redirected),))
        copying = VertexMap(node.where, node.operand, function=Routine(stores))
        return copying, replace(node, function=Routine(body))

    return rewrite(driver, protect)


def mark_duplicates_allowed(driver: Block, counted: Collection[Expr]) -> Block:
    """Mark as `tolerant` the edge maps whose result may hold a vertex twice.

    That is safe if the function is idempotent and the result is only the same call's next frontier.
    `counted` has the sets whose `len` the driver takes, which duplicates would change.
    """
    users: Counter[Expr] = Counter(
        operand for node in ir.walk(driver) for operand in ir.operands(node) if type(operand) is Var
    )

    def mark(node: ir.Stmt) -> Block:
        if not (isinstance(node, EdgeMap) and node.idempotent and _replaces_its_frontier(node)):
            return (node,)
        unobserved = users[node.operand] == 1 and node.operand not in counted
        return (replace(node, tolerant=node.tolerant or unobserved),)

    return rewrite(driver, mark)


def _is_monotone(function: Routine) -> bool:
    """Whether an edge function provably sends no worse a value when the sender's value improves."""
    update_of = {node.array: getattr(node, "op", "") for node in function.writes()}

    def is_independent(node: Expr | ir.Stmt) -> bool:
        return not ir.reads(node) & update_of.keys()

    def is_monotone(value: Expr, op: str) -> bool:
        """Whether `value` only improves, in the order of `op`, as the written arrays do."""
        match value:
            case _ if is_independent(value):
                return True
            case ir.Load(array=array):
                return update_of.get(array) == op
            case ir.Cast(value=inner):
                return op in ("min", "max") and is_monotone(inner, op)
            case Apply(op=applied, args=args) if op not in ("min", "max"):
                return applied in _MONOTONE_ON_BITS and all(is_monotone(each, op) for each in args)
            case Apply(op=applied, args=args) if applied in _MONOTONE:
                return all(is_monotone(each, op) for each in args)
            case Apply(op="subtract", args=(left, right)):
                return is_monotone(left, op) and is_independent(right)
            case Apply(op="multiply" | "divide", args=(left, Const(value=factor))):
                return factor > 0 and is_monotone(left, op)
        return False

    return all(
        is_monotone(node.value, node.op) if isinstance(node, Send) else is_independent(node)
        for node in function.statements()
    )


def _variables_read(node: ir.Stmt) -> list[str]:
    return [part.name for part in ir.subexpressions(node) if isinstance(part, Var)]


def _replaces_its_frontier(mapping: EdgeMap) -> bool:
    """Whether the call has the form `frontier = g.edge_map(frontier, ...)`."""
    own = Var(INT, mapping.output or "")
    return mapping.operand == own != mapping.to and mapping.visited is None


def _tests_for_empty(done: Expr, vertices: Expr) -> bool:
    """Whether a loop's exit condition `done` says that the set `vertices` is empty."""
    size = ir.Load(INT, nodes.SET_SIZES, (vertices,))
    some = [ir.predicate(op, size, ir.integer(0)) for op in ("greater", "not_equal")]
    return any(done == ir.predicate("logical_not", test) for test in (ir.Cast(BOOL, size), *some))


def _copy_statement(where: ir.Location, array: str, copy: str, types: updates.Types) -> ir.Stmt:
    """Return the statement that copies one vertex's value, or its row, from `array` to `copy`."""
    kind = types[array]
    assert isinstance(kind, Storage)
    if len(kind.shape) == 1:
        return ir.Store(where, copy, (VERTEX,), ir.Load(kind.dtype, array, (VERTEX,)))
    column = Var(INT, f"{copy}.column")
    types[column.name] = INT
    store = ir.Store(where, copy, (VERTEX, column), ir.Load(kind.dtype, array, (VERTEX, column)))
    return ir.For(where, column.name, ir.integer(0), ir.integer(kind.width), 1, (store,))
