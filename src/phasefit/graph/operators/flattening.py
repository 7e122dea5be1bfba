"""The last pass: linearises array indices, and turns the driver into a resumable routine.

A back end runs the operators, so the driver must stop at each one and be resumed afterwards, like a
coroutine. `frontier = g.edge_map(frontier, f)` becomes:

    call_input = frontier
    call_output = the first set buffer that no variable holds
    Call(0)  # The back end runs operator number 0, and resumes here.
    frontier = call_output

For this, all of the driver's variables are kept in memory, and its `for` loops become `while` loops
with explicit counters. In every routine, `a[v, k]` becomes `a[v * width + k]`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phasefit.graph.operators import nodes, updates
from phasefit.graph.operators.driver_lowering import IN_RANGE
from phasefit.graph.operators.nodes import INPUT, OUTPUT, RECEIVERS, Operator, Routine, rewrite
from phasefit.translate import ir
from phasefit.translate.ir import INT, Apply, Block, Expr, Var

_UNSIGNED = np.dtype(np.uint64)


def extent_name(array: str, axis: int) -> str:
    """Return the name of the variable that holds an array's length along `axis`."""
    return f"{array}.shape{axis}"


def set_variables(driver: Block) -> list[str]:
    """Return the names of the driver's variables that hold vertex sets."""
    names = {node.output for node in nodes.operators_in(driver) if node.output}
    copies = [node for node in ir.walk(driver) if isinstance(node, ir.Assign)]
    while new := {n.name for n in copies if getattr(n.value, "name", None) in names} - names:
        names |= new
    return sorted(names)


class Flattening:
    """Flattens one driver, and collects its `operators` in the order of their numbers."""

    def __init__(self, types: updates.Types, sets: Sequence[str]) -> None:
        self._types, self._sets = types, sets
        self.operators: list[Operator] = []

    def driver(self, block: Block) -> Block:
        return rewrite(block, lambda node: self._resumable(self._statement(node)))

    def _resumable(self, node: ir.Stmt) -> Block:
        """Replace an operator by a Call with its operands, and a `for` by a `while`."""
        if isinstance(node, ir.For):
            return self._as_while(node)
        if not isinstance(node, Operator):
            return (node,)
        where = node.where
        before: list[ir.Stmt] = [ir.Assign(where, INPUT.name, node.operand)]
        after = [ir.Assign(where, node.output, OUTPUT)] if node.output else []
        if isinstance(node, nodes.EdgeMap):
            before += [ir.Assign(where, RECEIVERS.name, node.to)] if node.to else []
            node = replace(node, then=node.then and node.then.rewritten(self._routine))  # type: ignore[arg-type]
        if node.output:
            before += self._choose_buffer(where)
        self.operators.append(node.rewritten(self._routine))
        return *before, nodes.Call(where, len(self.operators) - 1), *after

    def _choose_buffer(self, where: ir.Location) -> Block:
        """Return the code that sets OUTPUT to the first buffer that no variable holds.

        There is one more buffer than there are set variables, so one is always free.
        """
        free: list[Expr] = [ir.predicate("not_equal", Var(INT, n), OUTPUT) for n in self._sets]
        found = ir.If(where, updates.all_of(free), (ir.Break(where),))
        try_next = ir.Assign(where, OUTPUT.name, _plus(OUTPUT, ir.integer(1)))
        return ir.Assign(where, OUTPUT.name, ir.integer(0)), ir.While(where, (found, try_next))

    def _as_while(self, loop: ir.For) -> Block:
        where, counter, stop = loop.where, Var(INT, loop.counter), Var(INT, f"{loop.counter}.stop")
        self._types[stop.name] = INT
        done = ir.predicate("greater_equal" if loop.step > 0 else "less_equal", counter, stop)
        head = (
            ir.Assign(where, counter.name, _plus(counter, ir.integer(loop.step))),
            ir.If(where, done, (ir.Break(where),)),
        )
        return (
            ir.Assign(where, stop.name, loop.stop),
            ir.Assign(where, counter.name, _plus(loop.start, ir.integer(-loop.step))),
            ir.While(where, head + loop.body),
        )

    def _routine(self, routine: Routine) -> Routine:
        body = rewrite(routine.body, lambda node: (self._statement(node),))
        return Routine(body, tuple(map(self._expression, routine.results)))

    def _statement(self, node: ir.Stmt) -> ir.Stmt:
        node = ir.map_operands(node, self._expression)
        return self._linearized(node) if isinstance(node, ir.Store | ir.Accumulate) else node

    def _expression(self, value: Expr) -> Expr:
        value = ir.map_operands(value, self._expression)
        match value:
            case ir.Extent(_, array, axis):
                return self._extent(array, axis)
            case Apply(_, op, args) if op == IN_RANGE:  # As unsigned, a negative index is large.
                return ir.predicate("less", *(ir.Cast(_UNSIGNED, each) for each in args))
            case ir.Load(_, "out_degrees" | "in_degrees" as array, (vertex,)):
                offsets = array.replace("degrees", "offsets")
                ends = (ir.Load(INT, offsets, (v,)) for v in (_plus(vertex, ir.integer(1)), vertex))
                return Apply(INT, "subtract", tuple(ends), weak=True)
            case ir.Load():
                return self._linearized(value)
        return value

    def _linearized(self, access: Any) -> Any:
        """Return a load or a store with a single index."""
        kind, (flat, *rest) = self._types[access.array], access.indices
        if isinstance(kind, nodes.Storage) and kind.scope in ("edge", "supplied") and rest:
            # The indices are a vertex and a position in its row of edges.
            side = "in" if access.array.startswith("in_") and kind.scope == "supplied" else "out"
            first = _times(ir.Load(INT, f"{side}_offsets", (flat,)), ir.integer(kind.width))
            return replace(access, indices=(_plus(first, rest[0]),))
        for axis, index in enumerate(rest, 1):
            flat = _plus(_times(flat, self._extent(access.array, axis)), index)
        return replace(access, indices=(flat,))

    def _extent(self, array: str, axis: int) -> Expr:
        kind = self._types[array]
        assert isinstance(kind, ir.Array)
        size = kind.shape[axis]
        return Var(INT, extent_name(array, axis), weak=True) if size is None else ir.integer(size)


def _plus(a: Expr, b: Expr) -> Expr:
    return Apply(INT, "add", (a, b), weak=True)


def _times(a: Expr, b: Expr) -> Expr:
    return Apply(INT, "multiply", (a, b), weak=True)
