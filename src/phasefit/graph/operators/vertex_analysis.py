"""Infers which of a program's values are vertices, for two optimisations.

- A vertex is always a valid index of a vertex array, so its bounds check is removed.
- A program may run on a renumbered copy of the graph if its answer is *invariant* under
  renumbering. That holds if it uses vertices only as indices, or compares them for equality.
  `hops[v] = hops[u] + 1` is invariant, and `parent[v] = u` and `u < v` are not.

The inference is optimistic. It starts from all assigned variables, and strikes out those that are
assigned anything but a vertex until nothing changes.
"""

from collections.abc import Collection, Iterator, Mapping

from phasefit.graph.operators import nodes
from phasefit.graph.operators.driver_lowering import IN_RANGE
from phasefit.graph.operators.nodes import NUM_VERTICES, Storage
from phasefit.translate import ir
from phasefit.translate.ir import Apply, Block, Const, Expr, Var

_INDEXED_BY_VERTEX = ("out_degrees", "in_degrees", nodes.ORDER)
_NEIGHBORS = ("out_neighbors", "in_neighbors")
_DEPEND_ON_NUMBERING = ("edge", "forest", "vertices")  # Scopes of arrays.


class VertexAnalysis:
    def __init__(
        self, driver: Block, types: Mapping[str, object], given: Mapping[str, bool]
    ) -> None:
        """`given` says, for each of the driver's parameters, whether it is a vertex."""
        self._types = types
        statements = list(_all_statements(driver))
        self._written = {ir.target(node) for node in statements if not isinstance(node, ir.Assign)}
        assignments = [node for node in statements if isinstance(node, ir.Assign)]
        self._vertex_variables = {nodes.SENDER.name, nodes.VERTEX.name, *given}
        self._vertex_variables |= {node.name for node in assignments}
        not_vertices = {name for name, is_vertex in given.items() if not is_vertex}
        while True:
            self._vertex_variables -= not_vertices
            not_vertices = self._vertex_variables & {
                n.name for n in assignments if not self.is_vertex(n.value)
            }
            if not not_vertices:
                break
        # A vertex parameter is renumbered on entry, so it must not be used as a plain number later.
        self._reassigns_vertex_parameter = any(
            is_vertex and name not in self._vertex_variables for name, is_vertex in given.items()
        )

    def is_vertex(self, value: Expr) -> bool:
        match value:
            case Var(name=name):
                return name in self._vertex_variables
            case ir.Cast(dtype, inner):
                return dtype.kind == "i" and dtype.itemsize >= 4 and self.is_vertex(inner)
            case ir.Load(array=array):
                listed = self._scope(array) == "vertices" and array not in self._written
                return listed or self._scope(array) == "forest" or array in _NEIGHBORS
        return False

    def cannot_fail(self, check: ir.Check) -> bool:
        """Whether `check` is a bounds check whose index is always in range."""
        match check.condition:
            case Apply(_, op, (Const(value=index), Const(value=extent))) if op == IN_RANGE:
                return bool(0 <= index < extent)
            case Apply(_, op, (index, extent)) if op == IN_RANGE:
                is_edge = index == nodes.EDGE and nodes.NUM_EDGES.name in ir.reads(extent)
                return is_edge or (extent == NUM_VERTICES and self.is_vertex(index))
        return False

    def allows_renumbering(self, driver: Block, results: Collection[str]) -> bool:
        """Whether the program's `results` are the same under any numbering of the vertices."""
        if any(
            name in self._vertex_variables or self._scope(name) in _DEPEND_ON_NUMBERING
            for name in results
        ):
            return False
        return not self._reassigns_vertex_parameter and all(
            map(self._statement_is_invariant, _all_statements(driver))
        )

    def _statement_is_invariant(self, node: ir.Stmt) -> bool:
        match node:
            case ir.Assign(_, name, value) if name in self._vertex_variables:
                return self._is_invariant_vertex(value)
            case nodes.Single(operand=vertex):
                return self._is_invariant_vertex(vertex)
            case ir.Store(value=value) | ir.Accumulate(value=value):
                return self._access_is_invariant(node) and self._is_invariant(value)
        return all(map(self._is_invariant, ir.operands(node)))

    def _is_invariant(self, value: Expr) -> bool:
        """Whether a value is the same number under any numbering."""
        match value:
            case _ if self.is_vertex(value) or value == nodes.EDGE:
                return False
            case Apply(_, "equal" | "not_equal", args) if all(map(self._is_invariant_vertex, args)):
                return True
            case ir.Load():
                return self._access_is_invariant(value)
        return all(map(self._is_invariant, ir.operands(value)))

    def _is_invariant_vertex(self, value: Expr) -> bool:
        """Whether a value is the same vertex under any numbering."""
        while isinstance(value, ir.Cast) and self.is_vertex(value):
            value = value.value
        if isinstance(value, ir.Load):
            is_listed = self._scope(value.array) == "vertices" and self.is_vertex(value)
            return is_listed and self._is_invariant(value.indices[0])
        return self.is_vertex(value)

    def _access_is_invariant(self, access: ir.Load | ir.Store | ir.Accumulate) -> bool:
        scope, (first, *rest) = self._scope(access.array), access.indices
        if scope == "vertex" or access.array in _INDEXED_BY_VERTEX:
            return self._is_invariant_vertex(first) and all(map(self._is_invariant, rest))
        is_row = scope == "supplied" and access.array not in (nodes.SET_SIZES, nodes.LEVEL_COUNTS)
        return (
            not is_row
            and scope not in _DEPEND_ON_NUMBERING
            and all(map(self._is_invariant, access.indices))
        )

    def _scope(self, name: str) -> str:
        kind = self._types[name]
        return kind.scope if isinstance(kind, Storage) else ""


def _all_statements(driver: Block) -> Iterator[ir.Stmt]:
    """Yield the statements of a driver and of its operators' functions."""
    for node in ir.walk(driver):
        yield node
        for routine in node.routines() if isinstance(node, nodes.Operator) else ():
            yield from routine.statements()
