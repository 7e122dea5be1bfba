"""The kernels that look at one vertex at a time."""

import math

from phasefit.graph.cpu.kernels.function import BEGIN, END, WORKER_AT, Function, Shape
from phasefit.graph.cpu.kernels.results import Finds, Totals
from phasefit.graph.cpu.records import WORKER
from phasefit.graph.cpu.sweeps import RANGE
from phasefit.graph.operators.nodes import INDEX, VERTEX, EdgeMap, VertexMap
from phasefit.graph.operators.translation import Translation
from phasefit.translate.llvm.code import Value, constant

_ROWS_AHEAD = 16


def each(program: Translation, shape: Shape, name: str, operator: VertexMap) -> Function:
    """Map, filter or reduce."""
    function = Function(program, shape, name)
    totals, finds = Totals(function, operator), Finds(function)

    def visit(first: Value, last: Value) -> None:
        with function.code.count(first, last) as position:
            vertex = position
            if not (operator.everyone or operator.counted):
                vertex = function.get_vertex(function.worker("vertices"), position)
            function.bound[(INDEX if operator.counted else VERTEX).name] = vertex
            if operator.heavy:
                _fetch_a_later_row(function, operator, position)
            values = function.evaluate(operator.function)
            if operator.output:
                finds.add(vertex, values[0])
            totals.add(values)

    if operator.output:
        with function.batches(BEGIN, END) as batch:
            finds.open()
            visit(*batch)
            finds.close()
    else:
        visit(BEGIN, END)
    totals.close()
    return function


def _fetch_a_later_row(function: Function, operator: VertexMap, position: Value) -> None:
    code, reads = function.code, operator.function.reads()
    vertex = code.intrinsic("smin", code.op("add", position, _ROWS_AHEAD), code.op("sub", END, 1))
    if not operator.everyone:
        vertex = function.get_vertex(function.worker("vertices"), vertex)
    for side in (side for side in ("out", "in") if f"{side}_neighbors" in reads):
        function.prefetch(function.rows(side, "neighbors"), function.offset(side, vertex), "i32")


def prefilter(program: Translation, shape: Shape, operator: EdgeMap) -> Function:
    """For these words of a bitmap, mark the vertices that have an edge and pass the guard."""
    assert operator.guard
    function = Function(program, shape, "prefilter")
    code, side = function.code, "out" if operator.reverse else "in"
    with code.count(BEGIN, END) as index:
        first, word = code.op("shl", index, 6), function.counter()
        size = code.intrinsic("smin", code.op("sub", function.state("vertices"), first), 64)
        with code.count(0, size) as bit:
            function.bound[VERTEX.name] = code.op("add nuw nsw", first, bit)
            passes = code.convert("zext", function.evaluate(operator.guard)[0], "i64")
            code.store(code.op("or", code.load(word, "i64"), code.op("shl", passes, bit)), word)
        nonempty = function.get(function.rows(side, "nonempty"), index, "i64")
        candidates = function.state("candidates", "ptr", alone=True)
        function.put(candidates, index, code.op("and", code.load(word, "i64"), nonempty))
    return function


def priority_range(program: Translation, shape: Shape, name: str, operator: EdgeMap) -> Function:
    """Find the least and the greatest priority beyond the horizon, in a list or a range."""
    assert operator.priority
    function = Function(program, shape, name)
    code, extremes = function.code, [_Extreme(function, "least"), _Extreme(function, "greatest")]

    def visit(listed: bool) -> None:
        with code.count(BEGIN, END) as position:
            vertex = (
                function.get_vertex(function.worker("vertices"), position) if listed else position
            )
            function.bound[VERTEX.name] = vertex
            (key,) = function.evaluate(operator.priority)  # type: ignore[arg-type]
            for extreme in extremes:
                extreme.add(key, code.op("fcmp ogt", key, function.state("horizon", "double")))

    is_range = code.op("icmp eq", function.state("form"), RANGE)
    function.branch(is_range, lambda: visit(listed=False), lambda: visit(listed=True))
    for extreme in extremes:
        extreme.close()
    return function


def release(program: Translation, shape: Shape, name: str, operator: EdgeMap) -> Function:
    """Go through waiting vertices: some stay, some join the result, and stale ones are dropped."""
    assert operator.priority
    function = Function(program, shape, name)
    code, finds, least = (
        function.code,
        Finds(function, operator),
        _Extreme(function, "least"),
    )
    goal = function.evaluate(operator.goal)[0] if operator.goal else None
    with function.batches(BEGIN, END) as batch:
        finds.open()
        with code.count(*batch) as position:
            vertex = function.get_vertex(function.worker("vertices"), position)
            function.bound[VERTEX.name] = vertex
            (key,) = function.evaluate(operator.priority)
            stays = code.op("fcmp ogt", key, function.state("horizon", "double"))
            is_fresh = code.op("fcmp ugt", key, function.state("old_horizon", "double"))
            if goal is not None:  # Those beyond it are dropped too.
                matters = code.op("fcmp ule", key, goal)
                stays, is_fresh = code.op("and", stays, matters), code.op("and", is_fresh, matters)
            finds.append("found", vertex, code.op("and", is_fresh, code.invert(stays)))
            finds.append("deferred", vertex, stays)
            least.add(key, stays)
        finds.close()
    least.close()
    return function


class _Extreme:
    """A running minimum or maximum of priorities, for the worker's field of this name."""

    def __init__(self, function: Function, field: str) -> None:
        self._code, self._field = function.code, field
        self._identity = constant(math.inf if field == "least" else -math.inf, "double")
        self._room = self._code.variable("double")
        self._code.store(self._identity, self._room)

    def add(self, key: Value, counts: Value) -> None:
        """A NaN never counts, and saying so lets the loop be vectorised."""
        code, old = self._code, self._code.load(self._room, "double")
        key = code.select(counts, key, self._identity)
        better = code.op(f"fcmp nnan nsz {'olt' if self._field == 'least' else 'ogt'}", key, old)
        code.store(code.emit(f"select nnan nsz {better}, {key}, {old}", "double"), self._room)

    def close(self) -> None:
        place = self._code.at(WORKER_AT, WORKER.offset(self._field))
        self._code.store(self._code.load(self._room, "double"), place)
