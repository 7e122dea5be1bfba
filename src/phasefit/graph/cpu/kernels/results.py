"""What a kernel hands back: the vertices of its result, those that wait, and its totals."""

import math

from phasefit.graph.cpu.kernels.function import STATE_AT, WORKER_AT, Function
from phasefit.graph.cpu.records import STATE, WORKER
from phasefit.graph.operators.nodes import EdgeMap, VertexMap, identity
from phasefit.translate.llvm.code import Value, constant, element_of


class Finds:
    """Appends to the worker's buffers without a branch: it always writes, but may not count.

    At most a batch of vertices may be added between `open` and `close`.
    """

    def __init__(self, function: Function, edge_map: EdgeMap | None = None) -> None:
        self._function, self._code = function, function.code
        self._priority, self._goal = (
            (edge_map.priority, edge_map.goal) if edge_map else (None, None)
        )
        buffers = ("found", "deferred") if self._priority else ("found",)
        self._counts = {name: function.code.variable("i64") for name in buffers}
        self._horizon, self._goal_key = (function.code.variable("double") for _ in range(2))
        self._entered = function.code.variable("i64")
        self._was_outside, self._was_waiting = (function.code.variable("i1") for _ in range(2))

    def open(self) -> None:
        code = self._code
        for name, count in self._counts.items():
            code.store(code.load(code.at(WORKER_AT, WORKER.offset(f"{name}.count")), "i64"), count)
        if self._priority:
            overfull = code.load(code.at(STATE_AT, STATE.offset("overfull")), "i64")
            horizon, never = self._function.state("horizon", "double"), constant(math.inf, "double")
            horizon = code.select(code.op("icmp ne", overfull, 0), never, horizon)
            if self._goal:  # However wide the window is, the search ends at the goal.
                (goal,) = self._function.evaluate(self._goal)
                code.store(goal, self._goal_key)
                horizon = code.select(code.op("fcmp olt", goal, horizon), goal, horizon)
            code.store(horizon, self._horizon)

    def close(self) -> None:
        code = self._code
        for count, routine in zip(self._counts.values(), ("accept", "defer"), strict=False):
            arguments = f"{STATE_AT}, {WORKER_AT}, {code.load(count, 'i64')}"
            code.do(f"call void {self._function.state(routine, 'ptr').text}({arguments})")
        if self._priority:
            entered = code.load(self._entered, "i64")
            self._function.increase(code.at(WORKER_AT, WORKER.offset("entered")), entered)
            code.store(constant(0), self._entered)

    def note_priority(self) -> None:
        """Look at the bound vertex before it is updated. `window` says what this tells."""
        if self._priority:
            code, state = self._code, self._function.state
            beyond, key = self._is_beyond()
            was_updated = code.op("fcmp olt", key, state("untouched_from", "double"))
            never_released = code.op("fcmp ogt", key, state("farthest_horizon", "double"))
            if self._goal:  # A vertex beyond the goal may have been dropped from the pile.
                was_kept = code.op("fcmp ole", key, code.load(self._goal_key, "double"))
                was_updated = code.op("and", was_updated, was_kept)
            code.store(beyond, self._was_outside)
            code.store(code.op("and", never_released, was_updated), self._was_waiting)

    def add(self, vertex: Value, meant: Value) -> None:
        """Append a vertex if `meant`. With a priority it must be bound, and may have to wait."""
        code = self._code
        if self._priority:
            beyond, waits = self._is_beyond()[0], code.load(self._was_waiting, "i1")
            joins = code.op("and", code.op("and", meant, beyond), code.invert(waits))
            self.append("deferred", vertex, joins)
            meant = code.op("and", meant, code.invert(beyond))
            enters = code.op("and", meant, code.load(self._was_outside, "i1"))
            self._function.increase(self._entered, enters)
        self.append("found", vertex, meant)

    def _is_beyond(self) -> tuple[Value, Value]:
        """Whether the bound vertex lies beyond the window, and its priority."""
        assert self._priority
        (key,) = self._function.evaluate(self._priority)
        return self._code.op("fcmp ogt", key, self._code.load(self._horizon, "double")), key

    def append(self, buffer: str, vertex: Value, meant: Value) -> None:
        function, count = self._function, self._counts[buffer]
        function.put_vertex(
            function.worker(f"{buffer}.items"), self._code.load(count, "i64"), vertex
        )
        function.increase(count, meant)


class Totals:
    """A reduction's running values, which `close` adds to the worker's."""

    def __init__(self, function: Function, operator: VertexMap) -> None:
        self._function, self._operator = function, operator
        self._rooms = [function.code.variable(element_of(t.dtype)) for t in operator.totals]
        for total, room in zip(operator.totals, self._rooms, strict=True):
            function.code.store(
                function.expression(identity(operator.reduction, total.dtype)), room
            )

    def add(self, values: list[Value]) -> None:
        code, operator = self._function.code, self._operator
        for total, room, value in zip(operator.totals, self._rooms, values, strict=False):
            old = code.load(room, value.element)
            if operator.reduction == "add" and total.dtype.kind == "f":
                # The order of the terms is open anyway, and saying so lets the loop be vectorised.
                new = code.op("fadd reassoc", old, value)
            else:
                new = self._function.combined(operator.reduction, total.dtype, old, value)
            code.store(new, room)

    def add_worker(self, worker: Value) -> None:
        """Add a worker's totals, if it has any, and take them from it."""
        code, flag = (
            self._function.code,
            self._function.code.at(worker, WORKER.offset("has_totals")),
        )
        with code.when(code.op("icmp ne", code.load(flag, "i64"), 0)):
            kept = code.load(code.at(worker, WORKER.offset("totals")), "ptr")
            elements = [element_of(total.dtype) for total in self._operator.totals]
            self.add([self._function.get(kept, n, each) for n, each in enumerate(elements)])
            code.store(constant(0), flag)

    def values(self) -> list[Value]:
        pairs = zip(self._operator.totals, self._rooms, strict=True)
        return [self._function.code.load(room, element_of(total.dtype)) for total, room in pairs]

    def close(self) -> None:
        function, code = self._function, self._function.code
        if self._rooms:
            self.add_worker(WORKER_AT)
            for number, value in enumerate(self.values()):
                function.put(function.worker("totals"), number, value)
            code.store(constant(1), code.at(WORKER_AT, WORKER.offset("has_totals")))
