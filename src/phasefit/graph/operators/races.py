"""Refuses a function whose result could depend on the order of its calls.

For each array that a call writes, one of these must hold:

- Every access is to the element that the call owns: its vertex's, or its edge's.
- Nobody reads it, and all writes are updates of one kind or stores of one value.
- An edge function writes it at the receiver alone. It may then read it at the sender, and where
  it only sets values that every sender would set alike, test it at the receiver.
"""

from collections.abc import Mapping
from dataclasses import replace

from phasefit.graph.operators import nodes, updates
from phasefit.graph.operators.nodes import (
    EDGE,
    SENDER,
    SET,
    VERTEX,
    EdgeMap,
    Routine,
    Send,
    Storage,
    VertexMap,
)
from phasefit.translate import ir

Write = ir.Store | ir.Accumulate

_AS_UPDATE = "Update it with +=, min or max instead, as in `a[v] = min(a[v], x)`."


class Races:
    """`trusted` programs promise that their edge functions' stores agree."""

    def __init__(
        self,
        types: updates.Types,
        user_names: Mapping[str, str],
        combiners: Mapping[str, nodes.Combiner],
        trusted: bool,
    ) -> None:
        self._types, self._user_names = types, user_names
        self._combiners, self._trusted = combiners, trusted

    def vertex_map(self, operator: VertexMap) -> VertexMap:
        routine = updates.simplified(operator.function, self._types)
        if self._shared(routine, VERTEX):
            routine = updates.tidied(routine, self._types)
            routine = updates.with_updates(routine, self._shared(routine, VERTEX))
            for array in sorted(self._shared(routine, VERTEX)):
                self._check_scattered(routine, array, operator.where)
        return replace(operator, function=routine)

    def edge_map(self, operator: EdgeMap) -> EdgeMap:
        """The operator, with its writes at the receiver as Sends."""
        routine = updates.tidied(operator.function, self._types)
        shared = self._shared(routine, EDGE)
        if not self._trusted:  # A trusted function's stores are meant as stores.
            routine = updates.with_updates(routine, shared)
        writes = routine.writes()
        own = {
            array
            for array in shared
            if all(self._at_receiver(node) for node in writes if node.array == array)
        }
        for array in sorted(shared - own):
            self._check_scattered(routine, array, operator.where)
        settles = self._only_sets_together(routine)
        for array in sorted(own):
            self._check_sent(routine, array, settles)

        def send(node: ir.Stmt) -> ir.Block:
            if isinstance(node, Write) and node.array in shared and self._at_receiver(node):
                op = _kind(node)
                fields = node.where, node.array, node.indices, op, node.value
                return (Send(*fields, node.array in own, self._is_idempotent(op)),)
            return (node,)

        return replace(
            operator,
            function=Routine(nodes.rewrite(routine.body, send)),
            priority=operator.priority and self._priority(operator.priority, operator.where),
            settles=settles,
            idempotent=all(
                node.array in shared
                and (_kind(node) in (SET, nodes.UNITE) or self._is_idempotent(_kind(node)))
                for node in writes
            ),
        )

    def _is_idempotent(self, op: str) -> bool:
        return self._combiners[op].idempotent if op in self._combiners else op in nodes.IDEMPOTENT

    def _scope(self, array: str) -> str:
        kind = self._types[array]
        return kind.scope if isinstance(kind, Storage) else "local"

    def _at_receiver(self, access: Write | ir.Load) -> bool:
        return self._scope(access.array) == "vertex" and access.indices[0] == VERTEX

    def _shared(self, routine: Routine, owner: ir.Var) -> set[str]:
        """The written arrays of which a call touches more than what its vertex or edge owns."""

        def owns(access: Write | ir.Load) -> bool:
            is_edges = self._scope(access.array) == "edge"
            if owner == EDGE:
                return is_edges and access.indices == (EDGE,)
            if isinstance(access, ir.Accumulate) and access.op == nodes.UNITE:
                return False
            return access.indices[0] == VERTEX and (len(access.indices) == 2 or not is_edges)

        writes = routine.writes()
        accesses = [*writes, *(load for _, load in routine.loads())]
        return {each.array for each in accesses if not owns(each)} & {w.array for w in writes}

    def _check_scattered(self, routine: Routine, array: str, where: ir.Location) -> None:
        name, writes = self._name(array), self._of_one_kind(routine, array)
        if isinstance(writes[0], ir.Store):
            varying = {*map(ir.target, routine.statements()), *(p.name for p in nodes.PARAMETERS)}
            reads_it = any(load.array == array for _, load in routine.loads())
            for node in () if reads_it else writes:
                if node.value != writes[0].value or ir.reads(node.value) & varying:
                    raise node.where.refuse(
                        f"several calls may store different values in one element of {name}",
                        _AS_UPDATE,
                    )
        for statement, load in routine.loads():
            if load.array == array:
                raise (statement.where if statement.where.line else where).refuse(
                    f"{name} is read while other calls may write it",
                    "Write to a second array and exchange the two, or read it in a later operator.",
                )

    def _check_sent(self, routine: Routine, array: str, settles: bool) -> None:
        name, writes = self._name(array), self._of_one_kind(routine, array)
        is_set = isinstance(writes[0], ir.Store)
        if is_set and not self._trusted:
            varying = _varying_by_sender(routine)
            for node in writes:
                if node.value != writes[0].value or ir.reads(node.value) & varying:
                    raise node.where.refuse(
                        f"which edge's value stays in {name} would depend on the schedule",
                        f"{_AS_UPDATE} Or store what is the same for every edge, such as a "
                        "counter of the driver's.",
                    )
        for statement, load in routine.loads():
            readable = (SENDER, VERTEX) if is_set and settles else (SENDER,)
            if load.array == array and load.indices[0] not in readable:
                raise statement.where.refuse(
                    f"{name} is read while other edges may write it, so the result would depend "
                    "on the schedule",
                    "Do the rest in a vertex_map or filter of the result, or use `visited`.",
                )

    def _of_one_kind(self, routine: Routine, array: str) -> list[Write]:
        writes = [node for node in routine.writes() if node.array == array]
        for node in writes:
            if _kind(node) != _kind(writes[0]):
                raise node.where.refuse(
                    f"{self._name(array)} is written in two ways, whose order would matter",
                    "Use one kind of update for an array in each operator call.",
                )
            if isinstance(node, ir.Accumulate) and node.value.dtype.itemsize < 4:
                raise node.where.refuse(
                    f"{self._name(array)} is {node.value.dtype}, which has no atomic update",
                    "Give it a type of 32 or 64 bits, or store a constant under an `if`.",
                )
        return writes

    def _only_sets_together(self, routine: Routine) -> bool:
        """Whether all writes are stores at the receiver, and one runs exactly when all do."""
        writes, block = routine.writes(), routine.body
        if not all(isinstance(node, ir.Store) and self._at_receiver(node) for node in writes):
            return False
        if any(not isinstance(index, ir.Const) for node in writes for index in node.indices[1:]):
            return False
        blocks = [block, *(inner for node in ir.walk(block) for inner in ir.blocks(node))]
        return bool(writes) and any(
            sum(node is write for node in each for write in writes) == len(writes)
            and not any(ir.exits(each))
            for each in blocks
        )

    def _priority(self, routine: Routine, where: ir.Location) -> Routine:
        routine = updates.tidied(routine, self._types)
        elsewhere = any(not self._at_receiver(load) for _, load in routine.loads())
        if routine.writes() or elsewhere:
            raise where.refuse(
                "the priority does more than read its own vertex's values",
                "Give it a function such as `lambda v: distance[v]`.",
            )
        return routine

    def _name(self, array: str) -> str:
        return (
            "the forest" if self._scope(array) == "forest" else f"`{self._user_names.get(array)}`"
        )


def _kind(write: Write) -> str:
    return write.op if isinstance(write, ir.Accumulate) else SET


def _varying_by_sender(routine: Routine) -> set[str]:
    """The variables and arrays that may differ between two edges into one receiver."""
    varying = {SENDER.name, EDGE.name, nodes.WEIGHT.name} | {w.array for w in routine.writes()}

    def visit(block: ir.Block, controlled: bool) -> None:
        for node in block:
            differs = controlled or bool(ir.reads(node) & varying)
            differs |= isinstance(node, ir.For | ir.While)
            if differs and (name := ir.target(node)):
                varying.add(name)
            for inner in ir.blocks(node):
                visit(inner, differs)

    visit(routine.body, False)  # What a loop assigns all varies, so one pass is enough.
    return varying
