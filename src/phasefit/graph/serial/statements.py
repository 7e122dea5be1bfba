"""A program's variables, arrays and plain statements, as LLVM code for one thread.

The whole program is one function. `boundary` describes how it is called.
"""

import math
from collections.abc import Sequence

import numpy as np

from phasefit.graph.operators import nodes
from phasefit.graph.operators.translation import Translation
from phasefit.graph.serial.boundary import OUT_OF_MEMORY, Boundary, rows_read
from phasefit.translate import ir
from phasefit.translate.llvm.code import BYTES, Value, constant, element_of
from phasefit.translate.llvm.scalar import ScalarRenderer

_STAMP = 2**32
STEPS_PER_POLL = 1 << 21  # A step is an edge, a vertex or a turn of a loop.


class Statements(ScalarRenderer):
    """A subclass adds the operators. `text` gives the finished module."""

    def __init__(
        self, program: Translation, parameters: Sequence[str], weight_type: np.dtype | None
    ) -> None:
        super().__init__()
        self.program, self._weight_type = program, weight_type
        self.boundary = boundary = Boundary(program, parameters)
        self.num_vertices = boundary.num_vertices
        self._variables: dict[str, Value] = {}
        rows = [
            name for name in rows_read(program) if weight_type is not None or "weights" not in name
        ]
        self._rows = {name: boundary.data(name) for name in rows}
        self.write(nodes.NUM_VERTICES.name, boundary.num_vertices)
        self.write(nodes.NUM_EDGES.name, boundary.num_edges)
        for name in (nodes.DIRECTED.name, *program.parameters.values()):
            if name not in program.arrays:
                self.write(name, boundary.number(name, element_of(program.dtype(name))))
        for name, kind in program.arrays.items():
            if boundary.is_passed(name):
                self.write(name, boundary.data(name))
                self.write(f"({name} object)", boundary.object(name))
                for extent, size in boundary.extents(name).items():
                    self.write(extent, size)
            elif kind.scope != "private":
                items = "edge" if kind.scope == "edge" else "vertex"
                self.write(name, boundary.memory(name, kind.dtype.itemsize * kind.width, items))
        self.fail_unless(boundary.has_memory, OUT_OF_MEMORY)

    def text(self) -> str:
        program = self.program
        self.block(program.driver)
        self.code.begin("end")
        results = [
            self.variable(f"({name} object)", "ptr")
            if name in program.arrays
            else self.variable(name, element_of(program.dtype(name)))
            for name in program.results
        ]
        return self.boundary.leave(self.code, self.variable("(failure)"), results)

    # Memory.

    def variable(self, name: str, element: str = "i64") -> Value:
        """A variable's value, which is 0 at first. Names in brackets are not the program's."""
        return self.code.load(self._address(name, element), element)

    def read(self, variable: ir.Var) -> Value:
        return self.variable(variable.name, element_of(variable.dtype))

    def write(self, name: str, value: Value) -> None:
        self.code.store(value, self._address(name, value.element))

    def increase(self, name: str, step: Value | int) -> Value:
        """Add to an int64 variable, and return its new value."""
        self.write(name, total := self.code.op("add", self.variable(name), step))
        return total

    def get(self, array: Value, index: Value | int, element: str) -> Value:
        if element == "i1":
            return self.code.op("icmp ne", self.get(array, index, "i8"), 0)
        return self.code.load(self.code.at(array, index, element), element)

    def put(self, array: Value, index: Value | int, value: Value) -> None:
        if value.element == "i1":
            value = self.code.convert("zext", value, "i8")
        self.code.store(value, self.code.at(array, index, value.element))

    def get_vertex(self, array: Value, index: Value | int) -> Value:
        return self.code.convert("zext", self.get(array, index, "i32"), "i64")

    def put_vertex(self, array: Value, index: Value | int, vertex: Value) -> None:
        self.put(array, index, self.code.convert("trunc", vertex, "i32"))

    def scratch(self, name: str, element: str, zeroed: bool = False) -> Value:
        """An array with an entry for each vertex, and a few to spare."""
        return self.boundary.memory(f"({name})", BYTES[element], "zeroed" if zeroed else "vertex")

    def small_array(self, name: str, length: int, element: str = "i64") -> Value:
        return self._address(name, f"[{length} x {element}]")

    def of_graph(self, array: str, index: Value) -> Value:
        """An entry of one of the graph's arrays, as an int64 or a float64."""
        code, part = self.code, array.partition("_")[2]
        if part == "weights" and self._weight_type is None:
            return constant(1, "double")
        element = "i32" if part == "neighbors" else "i64"
        if part == "weights" and self._weight_type is not None:
            element = element_of(self._weight_type)
        place = code.at(self._rows[array], index, element)
        stored = code.emit(f"load {element}, {place}, align 1, !invariant.load !0", element)
        if part == "weights":
            return code.convert("fpext", stored, "double")
        return code.convert("zext", stored, "i64")

    def _address(self, name: str, element: str) -> Value:
        if name not in self._variables:
            self._variables[name] = self.code.variable(element)
        return self._variables[name]

    def _array(self, name: str) -> Value:
        kind = self.program.types[name]
        assert isinstance(kind, ir.Array)
        if name in self.program.arrays:
            return self.variable(name, "ptr")
        length = math.prod(size or 0 for size in kind.shape)
        return self.small_array(name, length, f"i{8 * kind.dtype.itemsize}")

    def _scope(self, array: str) -> str:
        return getattr(self.program.types[array], "scope", "")

    # Statements.

    def evaluate(self, routine: nodes.Routine) -> list[Value]:
        self.block(routine.body)
        return [self.expression(result) for result in routine.results]

    def load(self, node: ir.Load) -> Value:
        index = self.expression(node.indices[0])
        if node.array == nodes.ORDER:
            return index
        if node.array in nodes.SUPPLIED:
            return self.of_graph(node.array, index)
        if self._scope(node.array) == "forest":
            return self._root(self._array(node.array), index)
        if self._scope(node.array) == "private":
            return self._look_up(node.array, index)
        return self.get(self._array(node.array), index, element_of(node.dtype))

    def statement(self, node: ir.Stmt) -> None:
        match node:
            case ir.While(where, body):
                super().statement(ir.While(where, (_Turn(where), *body)))
            case ir.For(start=start, stop=stop):
                span = self.code.op("sub", self.expression(stop), self.expression(start))
                self.count_steps(self.code.intrinsic("smax", span, self.code.op("sub", 0, span)))
                if not _is_short(node):
                    self._poll_if_due()
                super().statement(node)
            case _:
                super().statement(node)

    def effect(self, node: ir.Stmt) -> None:
        match node:
            case _Turn():
                self.count_steps(1)
                self._poll_if_due()
            case ir.Accumulate(_, array, (vertex,), nodes.UNITE, other):
                self._unite(self._array(array), self.expression(vertex), self.expression(other))
            case ir.Accumulate():
                self._update(node)
            case ir.Allocate(_, array):
                if self._scope(array) == "private":
                    self._empty(array)
            case ir.Store(_, array, (key,), value) if self._scope(array) == "private":
                self._enter(array, self.expression(key), self.expression(value))
            case ir.Store(_, array, (index,), value):
                self.put(self._array(array), self.expression(index), self.expression(value))
            case ir.Check(condition=condition):
                self.fail_unless(self.expression(condition), self.program.check_number(node))
            case nodes.Swap(_, first, second):
                for names in ((first, second), (f"({first} object)", f"({second} object)")):
                    values = [self.variable(name, "ptr") for name in names]
                    self.write(names[0], values[1])
                    self.write(names[1], values[0])
            case _:
                assert isinstance(node, ir.Return)
                self.code.jump("end")

    def fail_unless(self, condition: Value, failure: int) -> None:
        with self.code.when(self.code.invert(condition)):
            self.write("(failure)", constant(failure))
            self.code.jump("end")

    def count_steps(self, steps: Value | int) -> None:
        self.increase("(steps)", steps)

    def _poll_if_due(self) -> None:
        code = self.code
        with code.when(code.op("icmp ugt", self.variable("(steps)"), STEPS_PER_POLL)):
            self.write("(steps)", constant(0))
            code.jump_unless(
                code.emit(
                    f"call i1 @call_python({self.boundary.thread}, {self.boundary.poll})", "i1"
                ),
                "end",
            )

    def _update(self, node: ir.Accumulate) -> None:
        """A Send that counts also sets the variable `(received)`."""
        code, array, index = self.code, self._array(node.array), self.expression(node.indices[0])
        new = self.expression(node.value)
        old = self.get(array, index, new.element)
        if combiner := self.program.combiners.get(node.op):
            self.write(combiner.old.name, old)
            self.write(combiner.value.name, new)
            (new,) = self.evaluate(combiner.routine)
        elif node.op != nodes.SET:
            new = self.operators.apply(node.op, node.value.dtype, old, new)
        self.put(array, index, new)
        if isinstance(node, nodes.Send):
            counts = constant(1, "i1")
            if node.by_change and node.op != nodes.SET:
                bits = f"i{8 * BYTES[new.element]}"
                counts = code.op("icmp ne", *(code.convert("bitcast", x, bits) for x in (old, new)))
            self.write("(received)", code.op("or", self.variable("(received)", "i1"), counts))

    # An entry of `g.table()` holds its value below the table's stamp, so a new stamp empties it.

    def _entries(self, table: str) -> Value:
        return self.scratch(f"{table} entries", "i64", zeroed=True)

    def _empty(self, table: str) -> None:
        code, stamp = self.code, self.increase(f"({table} stamp)", _STAMP)
        with code.when(code.op("icmp eq", stamp, 0)), code.count(0, self.num_vertices) as key:
            self.put(self._entries(table), key, constant(0))  # The stamps have gone round.

    def _look_up(self, table: str, key: Value) -> Value:
        code, entry = self.code, self.get(self._entries(table), key, "i64")
        value = code.op("xor", entry, self.variable(f"({table} stamp)"))
        is_current = code.op("icmp ult", value, _STAMP)
        current = code.emit(f"select {is_current}, {value}, i64 0, !unpredictable !0", "i64")
        return code.convert("trunc", current, "i32")

    def _enter(self, table: str, key: Value, value: Value) -> None:
        wide, stamp = self.code.convert("zext", value, "i64"), self.variable(f"({table} stamp)")
        self.put(self._entries(table), key, self.code.op("or", wide, stamp))

    # A forest is an array of parents, in which each tree's root is its least vertex.

    def _root(self, parents: Value, vertex: Value) -> Value:
        """It halves the path on the way up."""
        code, climb, found = self.code, self.code.name("climb"), self.code.name("root")
        self.write("(child)", vertex)
        code.begin(climb)
        parent = self.get_vertex(parents, self.variable("(child)"))
        grandparent = self.get_vertex(parents, parent)
        code.jump_unless(code.op("icmp ne", parent, grandparent), found)
        self.put_vertex(parents, self.variable("(child)"), grandparent)
        self.write("(child)", grandparent)
        code.jump(climb)
        code.begin(found)
        return parent

    def _unite(self, parents: Value, first: Value, second: Value) -> None:
        roots = self._root(parents, first), self._root(parents, second)
        self.put_vertex(parents, *(self.code.intrinsic(pick, *roots) for pick in ("umax", "umin")))


class _Turn(ir.Stmt):
    """The start of a turn of a `while` loop."""


def _is_short(loop: ir.For) -> bool:
    match loop.start, loop.stop:
        case ir.Const(value=start), ir.Const(value=stop):
            return abs(stop - start) <= 64
    return False
