"""Loop fusion of an edge map with a vertex map that follows it over its receivers.

One round of PageRank is such a pair:

    g.edge_map(g.vertices, add_share)  # totals[v] += shares[u]
    g.vertex_map(g.vertices, renew)    # reads totals[v], and sets it back to 0

A pull has the final `totals[v]` as soon as it has read the edges of `v`, so it can call `renew(v)`
at once and save a pass over the vertices. Here `totals` is also *transient*: it is 0 before and
after the pair, so the fused pull keeps it in a register and never stores it.

Fusion is legal if the vertex function changes nothing that another vertex's edges read. Either it
writes no array that the edge function reads, or no receiver is a sender. A forward data-flow
analysis proves the latter for sets that were popped from one stack of levels.
"""

from collections.abc import Collection
from dataclasses import replace

from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import SENDER, VERTEX, EdgeMap, Operator, Send, VertexMap
from phasefit.translate import ir
from phasefit.translate.ir import Block, Const, Expr, Var

# The facts of the analysis: pairs of sets that are known to share no vertex. A set is given by its
# variable's name. A stack's number stands for all the vertices on that stack.
Disjoint = frozenset[frozenset[str | int]]


def fuse_operators(driver: Block, escaping: Collection[str]) -> Block:
    """Return the driver with each fusable vertex map moved into its edge map's `then`.

    `escaping` names the arrays that the caller passes in or gets back. They are never transient.
    """

    def visit(block: Block, known: Disjoint) -> Block:
        result: list[ir.Stmt] = []
        for node in block:
            within = _loop_invariant(node, known) if isinstance(node, ir.While | ir.For) else known
            node = ir.map_blocks(node, lambda inner: visit(inner, within))  # noqa: B023
            match result[-1:], node:
                case [EdgeMap() as first], VertexMap() as second if _can_fuse(first, second, known):
                    transient = _transient_arrays(first, second, driver, escaping)
                    result[-1] = replace(first, then=second, transient=transient)
                case _:
                    result.append(node)
            known = _transfer(node, known)
        return tuple(result)

    return visit(driver, frozenset())


def _transfer(node: ir.Stmt, known: Disjoint) -> Disjoint:
    """Return the pairs that are disjoint after a statement, given those `known` before it."""

    def without(name: object) -> Disjoint:
        return frozenset(pair for pair in known if name not in pair)

    def as_copy(name: str, original: str | int) -> Disjoint:
        others = {other for pair in known if original in pair for other in pair} - {original, name}
        return without(name) | {frozenset((name, other)) for other in others}

    match node:
        case nodes.OnLevels(action="pop", output=str(name), levels=stack):
            return as_copy(name, stack) | {frozenset((name, stack))}
        case ir.Assign(_, name, Var(name=original)):
            return as_copy(name, original)
        case Operator(output=name):
            return without(name) & without(node.stack)
        case ir.If(_, _, body, orelse):
            return _transfer_block(body, known) & _transfer_block(orelse, known)
        case ir.While() | ir.For():
            return frozenset()
    return known


def _transfer_block(block: Block, known: Disjoint) -> Disjoint:
    for node in block:
        known = _transfer(node, known)
    return known


def _loop_invariant(loop: ir.While | ir.For, known: Disjoint) -> Disjoint:
    """Return those of the `known` pairs that stay disjoint at the start of every iteration."""
    if any(isinstance(jump, ir.Continue) for jump in ir.exits(loop.body)):
        return frozenset()
    while (kept := known & _transfer_block(loop.body, known)) != known:
        known = kept
    return known


def _can_fuse(first: EdgeMap, second: VertexMap, known: Disjoint) -> bool:
    """Whether a pull may run `second` on each vertex as soon as `first` is done with its edges."""
    if first.dense:
        same_vertices = second.everyone
    else:
        same_vertices = second.operand == first.to and first.visited is None
    if not same_vertices or first.then or first.output:
        return False
    if second.output or second.heavy or second.counted:
        return False
    if not first.sends or not all(
        isinstance(w, Send) and w.gathered for w in first.function.writes()
    ):
        return False
    # The vertex function may touch the arrays that were sent to only at its own vertex.
    sent, writes = {send.array for send in first.sends}, second.function.writes()
    accesses = [*writes, *(load for _, load in second.function.loads())]
    scattered = {w.array for w in writes if isinstance(w, ir.Accumulate) or w.indices[0] != VERTEX}
    if scattered & sent or any(a.indices != (VERTEX,) for a in accesses if a.array in sent):
        return False
    # The edge function must not read what the vertex function writes for another vertex.
    senders_and_receivers = (getattr(each, "name", "") for each in (first.operand, first.to))
    are_disjoint = frozenset(senders_and_receivers) in known
    written = {node.array for node in writes}
    return all(
        are_disjoint and load.array not in scattered and load.indices[0] in (SENDER, VERTEX)
        for _, load in first.function.loads()
        if load.array in written
    )


def _transient_arrays(
    first: EdgeMap, second: VertexMap, driver: Block, escaping: Collection[str]
) -> dict[str, Expr]:
    """Return the arrays that are transient in a fused pair, each with its constant value.

    An array qualifies if `second` always resets it to a constant, and nothing else in the program
    stores another value in it.
    """
    others = [node for node in ir.walk(driver) if node is not first]
    swapped = {name for n in others if isinstance(n, nodes.Swap) for name in (n.first, n.second)}
    routines = [each for node in others if isinstance(node, Operator) for each in node.routines()]
    writes = [*(write for routine in routines for write in routine.writes()), *others]
    found: dict[str, Expr] = {}
    for array in sorted({send.array for send in first.sends} - swapped - set(escaping)):
        resets = [node for node in second.function.body if ir.target(node) == array]
        if resets and isinstance(resets[0], ir.Store) and isinstance(resets[0].value, Const):
            stores = [node for node in writes if ir.target(node) == array]
            if all(isinstance(n, ir.Store) and n.value == resets[0].value for n in stores):
                found[array] = resets[0].value
    return found
