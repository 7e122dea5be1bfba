"""The operators as plain loops, written out where the driver calls them.

A set is a list of vertices without repeats, and an edge map always pushes from its frontier:

    for u in frontier:
        for v in neighbors(u):
            if function(u, v) updated v, and v is not listed yet:
                append v to the result
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from phasefit.graph.backend import LEVELS_OVERFLOW
from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import INPUT, OUTPUT, RECEIVERS, VERTEX, EdgeMap, VertexMap
from phasefit.graph.serial.statements import Statements
from phasefit.translate import ir
from phasefit.translate.llvm.code import Value, constant, element_of

_TRUE, _FALSE = constant(1, "i1"), constant(0, "i1")


class WholeProgram(Statements):
    """Renders a translation, operators included."""

    def load(self, node: ir.Load) -> Value:
        match node:
            case ir.Load(array=nodes.SET_SIZES, indices=(handle,)):
                return self._size(self.expression(handle))
            case ir.Load(array=nodes.LEVEL_COUNTS, indices=(ir.Const(value=stack),)):
                return self.variable(f"(depth {stack})")
        return super().load(node)

    def effect(self, node: ir.Stmt) -> None:
        if not isinstance(node, nodes.Call):
            super().effect(node)
            return
        operator = self.program.operators[node.number]
        self.write("(found)", constant(0))
        match operator:
            case nodes.Single():
                self._append(self.read(INPUT), _TRUE)
            case nodes.OnLevels(levels=stack, action=action):
                {"clear": self._clear, "push": self._push, "pop": self._pop}[action](stack)
            case VertexMap():
                self._vertex_map(operator, INPUT)
            case _:
                assert isinstance(operator, EdgeMap)
                self._edge_map(operator)
                if operator.then:
                    self._vertex_map(operator.then, RECEIVERS)
        if operator.output:
            self.put(self._sizes(), self.read(OUTPUT), self.variable("(found)"))

    # Sets. A set's handle is the number of its buffer.

    def _sizes(self) -> Value:
        return self.small_array("(sizes)", self.program.set_buffers)

    def _size(self, handle: Value) -> Value:
        return self.get(self._sizes(), handle, "i64")

    def _buffer(self, handle: Value) -> Value:
        buffers = self.boundary.memory("(sets)", 4 * self.program.set_buffers, "vertex")
        return self.code.at(buffers, self.code.op("mul", self.boundary.padded, handle), "i32")

    @contextmanager
    def _each(self, vertices: ir.Var | None) -> Iterator[Value]:
        """A loop over a set, or over all vertices."""
        handle = vertices and self.read(vertices)
        size = self._size(handle) if handle else self.num_vertices
        self.count_steps(size)
        with self.code.count(0, size) as index:
            yield self.get_vertex(self._buffer(handle), index) if handle else index

    def _append(self, vertex: Value, wanted: Value) -> None:
        """Add a vertex to the call's result if it is `wanted`. This needs no branch."""
        self.put_vertex(self._buffer(self.read(OUTPUT)), self.variable("(found)"), vertex)
        self.increase("(found)", self.code.convert("zext", wanted, "i64"))

    def _append_once(self, vertex: Value) -> None:
        listed = self._flags("listed")
        self._append(vertex, self.code.invert(self.get(listed, vertex, "i1")))
        self.put(listed, vertex, _TRUE)
        self.write("(flagged)", _TRUE)

    def _flags(self, name: str) -> Value:
        return self.scratch(name, "i1", zeroed=True)

    def _flag(self, flags: str, vertices: ir.Var, value: Value) -> None:
        with self._each(vertices) as vertex:
            self.put(self._flags(flags), vertex, value)

    # Operators on vertices and edges.

    def _vertex_map(self, operator: VertexMap, operand: ir.Var) -> None:
        # The function may read the totals of its last call, so the new ones grow elsewhere.
        running = [f"({total.name} so far)" for total in operator.totals]
        for name, total in zip(running, operator.totals, strict=True):
            self.write(name, self.expression(nodes.identity(operator.reduction, total.dtype)))
        loop = self._each(None if operator.everyone else operand)
        with self.code.count(0, self.read(operand)) if operator.counted else loop as item:
            self.write((nodes.INDEX if operator.counted else VERTEX).name, item)
            values = self.evaluate(operator.function)
            if operator.output:
                self._append(item, values[0])
            for name, total, value in zip(running, operator.totals, values, strict=False):
                old = self.variable(name, value.element)
                self.write(name, self.operators.apply(operator.reduction, total.dtype, old, value))
        for name, total in zip(running, operator.totals, strict=True):
            self.write(total.name, self.variable(name, element_of(total.dtype)))

    def _edge_map(self, operator: EdgeMap) -> None:
        if operator.visited is not None:
            self._push(operator.visited)
        if operator.to:
            self._flag("allowed", RECEIVERS, _TRUE)
        if operator.priority:
            self._send_nearest(operator, operator.priority)
        else:
            with self._each(None if operator.everyone else INPUT) as sender:
                self._send(operator, sender)
        if operator.to:
            self._flag("allowed", RECEIVERS, _FALSE)
        if operator.output:
            self.put(self._sizes(), self.read(OUTPUT), self.variable("(found)"))
            with self.code.when(self.variable("(flagged)", "i1")):
                self._flag("listed", OUTPUT, _FALSE)
            self.write("(flagged)", _FALSE)

    def _send(self, operator: EdgeMap, sender: Value) -> None:
        """Call the function on one vertex's edges."""
        code, side = self.code, "in" if operator.reverse else "out"
        first = self.of_graph(f"{side}_offsets", sender)
        last = self.of_graph(f"{side}_offsets", code.op("add", sender, 1))
        self.count_steps(code.op("sub", last, first))
        reads = operator.function.reads()
        with code.count(first, last) as edge, ExitStack() as conditions:
            receiver = self.of_graph(f"{side}_neighbors", edge)
            if operator.to:
                is_allowed = self.get(self._flags("allowed"), receiver, "i1")
                conditions.enter_context(code.when(is_allowed))
            if operator.visited is not None:
                times = self.get(self._times_on(operator.visited), receiver, "i8")
                conditions.enter_context(code.when(code.op("icmp eq", times, 0)))
            self.write(nodes.SENDER.name, sender)
            self.write(VERTEX.name, receiver)
            if nodes.WEIGHT.name in reads:
                self.write(nodes.WEIGHT.name, self.of_graph(f"{side}_weights", edge))
            if nodes.EDGE.name in reads:
                number = self.of_graph("in_edges", edge) if operator.reverse else edge
                self.write(nodes.EDGE.name, number)
            self.write("(received)", _FALSE)
            self.block(operator.function.body)
            if operator.output:
                with code.when(self.variable("(received)", "i1")):
                    self._append_receiver(operator, receiver)

    def _append_receiver(self, operator: EdgeMap, receiver: Value) -> None:
        """A receiver that now fails the function's guard cannot receive again, so needs no flag."""
        if not (operator.settles and operator.guard):
            self._append_once(receiver)
            return
        self.branch(
            self.evaluate(operator.guard)[0],
            lambda: self._append_once(receiver),
            lambda: self._append(receiver, _TRUE),
        )

    def _send_nearest(self, operator: EdgeMap, priority: nodes.Routine) -> None:
        """Vertices beyond the horizon wait in the frontier, and those beyond the goal leave it."""
        code, horizon = self.code, self._horizon(priority)
        goal = self.evaluate(operator.goal)[0] if operator.goal else math.inf
        with self._each(INPUT) as sender:
            key = self._priority(priority, sender)
            with code.when(code.op("fcmp ule", key, goal)):
                self.branch(
                    code.op("fcmp ogt", key, horizon),
                    lambda: self._append_once(sender),
                    lambda: self._send(operator, sender),
                )

    def _priority(self, priority: nodes.Routine, vertex: Value) -> Value:
        self.write(VERTEX.name, vertex)
        return self.evaluate(priority)[0]

    def _horizon(self, priority: nodes.Routine) -> Value:
        """The frontier's mean priority, as in Bertsekas's "large label last" rule.

        Unlike delta-stepping, this needs no step that suits the weights.
        """
        code = self.code
        self.write("(total)", constant(0, "double"))
        self.write("(least)", constant(math.inf, "double"))
        with self._each(INPUT) as vertex:
            key = self._priority(priority, vertex)
            self.write("(total)", code.op("fadd", self.variable("(total)", "double"), key))
            self.write("(least)", code.intrinsic("minnum", self.variable("(least)", "double"), key))
        count = code.convert("sitofp", self._size(self.read(INPUT)), "double")
        mean = code.op("fdiv", self.variable("(total)", "double"), count)
        # Rounding may put the mean below every priority.
        return code.intrinsic("maxnum", mean, self.variable("(least)", "double"))

    # A stack of levels holds their vertices end to end, and where each level starts.

    def _times_on(self, stack: int) -> Value:
        """For each vertex, how many times it is on the stack."""
        return self.scratch(f"times on {stack}", "i8", zeroed=True)

    def _count_on(self, stack: int, vertex: Value, step: int) -> None:
        if any(each.visited == stack for each in self.program.edge_maps):
            times = self._times_on(stack)
            self.put(times, vertex, self.code.op("add", self.get(times, vertex, "i8"), step))

    def _push(self, stack: int) -> None:
        code, size = self.code, self._size(self.read(INPUT))
        start = self.variable(f"(top {stack})")
        fits = code.op("icmp sle", code.op("add", start, size), self.num_vertices)
        self.fail_unless(fits, LEVELS_OVERFLOW)
        self.put(self.scratch(f"starts {stack}", "i64"), self.variable(f"(depth {stack})"), start)
        self.increase(f"(depth {stack})", code.convert("zext", code.op("icmp ne", size, 0), "i64"))
        with self._each(INPUT) as vertex:
            top = self.variable(f"(top {stack})")
            self.put_vertex(self.scratch(f"stack {stack}", "i32"), top, vertex)
            self.increase(f"(top {stack})", 1)
            self._count_on(stack, vertex, 1)

    def _pop(self, stack: int) -> None:
        with self.code.when(self.code.op("icmp ne", self.variable(f"(depth {stack})"), 0)):
            depth = self.increase(f"(depth {stack})", -1)
            start = self.get(self.scratch(f"starts {stack}", "i64"), depth, "i64")
            with self._taken_off(stack, start) as vertex:
                self._append(vertex, _TRUE)

    def _clear(self, stack: int) -> None:
        with self._taken_off(stack, constant(0)):
            pass
        self.write(f"(depth {stack})", constant(0))

    @contextmanager
    def _taken_off(self, stack: int, start: Value) -> Iterator[Value]:
        """A loop that takes the vertices from `start` on off the stack."""
        with self.code.count(start, self.variable(f"(top {stack})")) as index:
            vertex = self.get_vertex(self.scratch(f"stack {stack}", "i32"), index)
            self._count_on(stack, vertex, -1)
            yield vertex
        self.write(f"(top {stack})", start)
