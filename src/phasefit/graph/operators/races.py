"""Race detection: refuses a function whose result could depend on the order of its calls.

An operator calls its function on many threads at once. For each array that the function writes, one
of these must hold:

- Each call touches only the element of its own vertex or edge, as in `a[v] = 2 * a[v]`.
- No call reads the array, and the writes commute. They are updates of one kind, as in
  `counts[label[v]] += 1`, or stores of one value.
- An edge function writes it only at the receiver. It may then read it at the sender, as in `d[v] =
  min(d[v], d[u] + weight)`. If it only stores what every sender would store alike, it may also test
  it at the receiver, as in `if hops[v] < 0: hops[v] = level`.

So `if parent[v] < 0: parent[v] = u` is refused, since the first `u` to arrive would win.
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


class RaceChecker:
    """Checks one program's operators, and raises TranslationError at the line of a race.

    A `trusted` program promises that all edges into a receiver store the same value.
    """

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
        """Check a vertex map, and return it with its shared updates as Accumulates."""
        routine = updates.simplified(operator.function, self._types)
        if self._shared_arrays(routine, VERTEX):
            routine = updates.forward_substituted(routine, self._types)
            routine = updates.recognise_updates(routine, self._shared_arrays(routine, VERTEX))
            for array in sorted(self._shared_arrays(routine, VERTEX)):
                self._check_scattered_writes(routine, array, operator.where)
        return replace(operator, function=routine)

    def edge_map(self, operator: EdgeMap) -> EdgeMap:
        """Check an edge map, and return it with its writes at the receiver as Sends."""
        routine = updates.forward_substituted(operator.function, self._types)
        shared = self._shared_arrays(routine, EDGE)
        if not self._trusted:  # A trusted function's stores need not be atomic.
            routine = updates.recognise_updates(routine, shared)
        writes = routine.writes()
        only_at_receiver = {
            array
            for array in shared
            if all(self._at_receiver(node) for node in writes if node.array == array)
        }
        for array in sorted(shared - only_at_receiver):
            self._check_scattered_writes(routine, array, operator.where)
        settles = self._settles(routine)
        for array in sorted(only_at_receiver):
            self._check_receiver_writes(routine, array, settles)

        def send(node: ir.Stmt) -> ir.Block:
            if isinstance(node, Write) and node.array in shared and self._at_receiver(node):
                op = _kind(node)
                fields = node.where, node.array, node.indices, op, node.value
                return (Send(*fields, node.array in only_at_receiver, self._is_idempotent(op)),)
            return (node,)

        return replace(
            operator,
            function=Routine(nodes.rewrite(routine.body, send)),
            priority=operator.priority
            and self._checked_priority(operator.priority, operator.where),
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

    def _shared_arrays(self, routine: Routine, owner: ir.Var) -> set[str]:
        """Return the written arrays that a call also touches outside the element of its `owner`."""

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

    def _check_scattered_writes(self, routine: Routine, array: str, where: ir.Location) -> None:
        """Check an array that is written at any index: the writes commute, and nothing reads it."""
        name, writes = self._name(array), self._writes_of_one_kind(routine, array)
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

    def _check_receiver_writes(self, routine: Routine, array: str, settles: bool) -> None:
        """Check an array that an edge function writes only at the receiver."""
        name, writes = self._name(array), self._writes_of_one_kind(routine, array)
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

    def _writes_of_one_kind(self, routine: Routine, array: str) -> list[Write]:
        """Return the writes to an array, which must be of one kind and have an atomic form."""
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

    def _settles(self, routine: Routine) -> bool:
        """Whether all writes are stores at the receiver, and a call does either all or none."""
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

    def _checked_priority(self, routine: Routine, where: ir.Location) -> Routine:
        """Return a priority function, which may only read the values of its own vertex."""
        routine = updates.forward_substituted(routine, self._types)
        elsewhere = any(not self._at_receiver(load) for _, load in routine.loads())
        if routine.writes() or elsewhere:
            raise where.refuse(
                "the priority does more than read its own vertex's values",
                "Give it a function such as `lambda v: distance[v]`.",
            )
        return routine

    def _name(self, array: str) -> str:
        """Return what an error message calls the array."""
        return (
            "the forest" if self._scope(array) == "forest" else f"`{self._user_names.get(array)}`"
        )


def _kind(write: Write) -> str:
    return write.op if isinstance(write, ir.Accumulate) else SET


def _varying_by_sender(routine: Routine) -> set[str]:
    """Return the variables and arrays that may differ between two edges into one receiver.

    This is a taint analysis from the sender, the edge and the weight.
    """
    varying = {SENDER.name, EDGE.name, nodes.WEIGHT.name} | {w.array for w in routine.writes()}

    def visit(block: ir.Block, is_control_dependent: bool) -> None:
        for node in block:
            differs = is_control_dependent or bool(ir.reads(node) & varying)
            differs |= isinstance(node, ir.For | ir.While)
            if differs and (name := ir.target(node)):
                varying.add(name)
            for inner in ir.blocks(node):
                visit(inner, differs)

    # Everything that a loop assigns counts as varying, so one pass is enough.
    visit(routine.body, False)
    return varying
