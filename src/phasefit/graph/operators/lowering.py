"""Lowers a driver's operator calls to the statements of `nodes`.

`g.edge_map(frontier, relax)` becomes an EdgeMap, whose routine is `relax` with every helper
inlined. Other calls are built from the same few statements: `g.vertex_array(np.int32, -1)` declares
an array and emits a VertexMap that fills it.

`GraphLowering` recognises the calls, and `OperatorCalls` has a method for each, with the name and
the parameters that it has in `interface`.
"""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from phasefit.graph.operators import interface, nodes, updates
from phasefit.graph.operators.driver_lowering import (
    DriverLowering,
    Forest,
    Levels,
    VertexSet,
    accumulator_type,
)
from phasefit.graph.operators.nodes import EVERYONE, INDEX, VERTEX, Routine, Storage, VertexMap
from phasefit.translate import ir
from phasefit.translate.arithmetic import is_supported
from phasefit.translate.closures import parameter_count
from phasefit.translate.ir import BOOL, INT, Const, Expr, Var
from phasefit.translate.values import Call, Static, Value, View

GRAPH = Static(interface.Operators)  # A driver's first argument.
MOST_TOTALS = 8  # The most numbers that one `g.sum`, `g.min` or `g.max` reduces.

_NONE, _FALSE, _ZERO, _ONE = Static(None), Const(BOOL, False), ir.integer(0), ir.integer(1)
_GRAPH_ATTRIBUTES: dict[str, Value] = {
    "num_vertices": nodes.NUM_VERTICES,
    "num_edges": nodes.NUM_EDGES,
    "directed": nodes.DIRECTED,
    "vertices": Static(VertexSet(EVERYONE)),
}


@dataclass(frozen=True)
class _BoundMethod:
    """The value of an expression such as `g.edge_map`. `lower` emits a call of it."""

    lower: Callable[..., Value]


class GraphLowering(DriverLowering):
    """The front end for a whole program: a driver, with the attributes and methods of `g`."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.combiners: dict[str, nodes.Combiner] = {}
        self.level_stacks = 0
        self._combiner_names: dict[tuple[Any, np.dtype, bool], str] = {}

    def _attribute(self, owner: Value, name: str, node: ast.expr) -> Value:
        match owner:
            case Static(interface.Operators) if name in _GRAPH_ATTRIBUTES:
                return _GRAPH_ATTRIBUTES[name]
            case Static(interface.Operators):
                protocol, bound = interface.Operators, ()
            case Static(Levels() | Forest() as target):
                protocol, bound = getattr(interface, type(target).__name__), (target,)  # type: ignore[assignment]
            case _:
                return super()._attribute(owner, name, node)
        if name.startswith("_") or name not in vars(protocol):
            offered = ", ".join(each for each in vars(protocol) if not each.startswith("_"))
            raise self.unsupported(node, f"Choose from {offered}.")
        return Static(_BoundMethod(partial(getattr(OperatorCalls(self, node), name), *bound)))

    def call(self, call: Call) -> Value:
        function, args, named, node, _ = call
        if isinstance(function, _BoundMethod):
            try:
                inspect.signature(function.lower).bind(*args, **named)
            except TypeError as error:
                raise self.unsupported(node, f"Check its arguments: {error}.") from None
            self.loaded = call.pending
            return function.lower(*args, **named)
        match args:
            case [Static(VertexSet() | Levels() as target) as value] if function is len:
                self.counted.add(getattr(target, "handle", EVERYONE))
                return self.size(value) or _NONE
            case [Expr() as word] if getattr(function, "__name__", "") == "bitwise_count":
                magnitude = self.cast(self.unary("absolute", self.as_integer(word, node)), INT)
                return ir.Apply(INT, "bit_count", (magnitude,), weak=True)
        return super().call(call)

    def as_integer(self, value: Expr, node: ast.expr) -> Expr:
        if value.dtype.kind not in "iu":
            raise self.unsupported(node, "Give it an integer.")
        return value

    def routine(self, function: Value, parameters: list[Value], node: ast.expr) -> Routine:
        """Lower a call of an operator's function with these parameters, and return the routine."""
        if not isinstance(function, Static):
            raise self.unsupported(node, "Give the operator a function or a lambda.")
        outer, self.in_operator = self.in_operator, True
        call = ast.copy_location(ast.Call(node, [node] * len(parameters), []), node)
        with self.nested() as body:
            value = self.call(Call(function.value, parameters, {}, call, set(self.loaded)))
        self.in_operator = outer
        if isinstance(value, Static) and value.value is None:
            return Routine(tuple(body))
        values = value if isinstance(value, tuple) else (value,)
        if not all(isinstance(each, Expr) for each in values):
            raise self.unsupported(node, "Let its function return numbers.")
        return Routine(tuple(body), values)

    def combiner(self, function: Value, dtype: np.dtype, idempotent: bool, node: ast.expr) -> str:
        """Return the name of the update that a function of `g.combine` stands for.

        A function such as `min` gives the built-in update. Any other is added to `combiners`.
        """
        key = getattr(function, "value", None), dtype, idempotent
        if key not in self._combiner_names:
            old, value = (Var(dtype, self.declare(stem, dtype)) for stem in ("old", "value"))
            routine = self.routine(function, [old, value], node)
            if len(routine.results) != 1 or routine.writes():
                raise self.unsupported(node, "Combine with a function that only returns a number.")
            routine = routine._replace(results=(self.cast(routine.results[0], dtype),))
            routine = updates.forward_substituted(routine, self.types)
            if routine.reads() - {old.name, value.name, *map(ir.target, routine.statements())}:
                raise self.unsupported(node, "Combine with a function of its two arguments alone.")
            name = updates.builtin_update(routine, old, value)
            if not name:
                name = f"combine_{len(self.combiners)}"
                self.combiners[name] = nodes.Combiner(old, value, routine, idempotent)
            self._combiner_names[key] = name
        return self._combiner_names[key]


class OperatorCalls:
    """Lowers a method of `g`, of a stack of levels or of a forest, at one call site."""

    def __init__(self, lowering: GraphLowering, node: ast.expr) -> None:
        self._lowering, self._node, self._where = lowering, node, lowering.source.at(node)

    def vertex_array(self, dtype: Value, fill: Value = _ZERO, width: Value = _NONE) -> View:
        shape = (None,) if self._is_none(width) else (None, self._width(width))
        view = self._new_array(Storage(self._dtype(dtype), shape, "vertex", shape[-1] or 1))
        if not self._is_none(fill):
            self._fill(view, fill)
        return view

    def edge_array(self, dtype: Value, fill: Value = _ZERO, width: Value = _ONE) -> View:
        view = self._new_array(Storage(self._dtype(dtype), (None,), "edge", self._width(width)))
        if not self._is_none(fill):
            value = self._lowering.convert(self._number(fill), view.dtype)
            store = Routine((ir.Store(self._where, view.array, (INDEX,), value),))
            self._emit(VertexMap(self._where, view.extents[0], function=store, counted=True))
        return view

    def forest(self) -> Static:
        view = self._new_array(Storage(np.dtype(np.int32), (None,), "forest"))
        self._fill(view, VERTEX)
        return Static(Forest(view.array))

    def table(self) -> View:
        if not self._lowering.in_operator:
            raise self._refuse("Make it in a function of one vertex.")
        view = self._lowering.view("table", Storage(np.dtype(np.int32), (None,), "private"))
        self._lowering.block.append(ir.Allocate(self._where, view.array, ()))
        return view

    def unite(self, forest: Forest, a: Value, b: Value) -> Static:
        if not self._lowering.in_operator:
            raise self._refuse("Unite vertices in an operator's function.")
        first, second = self._vertex(a), self._vertex(b)
        self._lowering.block.append(
            ir.Accumulate(self._where, forest.array, (first,), nodes.UNITE, second)
        )
        return _NONE

    def root(self, forest: Forest, vertex: Value) -> Expr:
        return ir.Load(INT, forest.array, (self._vertex(vertex),), weak=True)

    def set_of(self, vertices: Value) -> Static:
        lowering = self._lowering
        if not isinstance(vertices, View):
            return self._emit_set(nodes.Single(self._where, self._vertex(vertices)))
        if len(vertices.shape) != 1:
            raise self._refuse("Give it a vertex, or an array of them.")
        # An array may repeat a vertex, so its vertices are flagged and then filtered from all.
        flags = self.vertex_array(Static(bool))
        with lowering.nested() as body:
            vertex = self._vertex(lowering.load(lowering.item(vertices, INDEX)))
            lowering.store(lowering.item(flags, vertex), Const(BOOL, True))
        mark = Routine(tuple(body))
        self._emit(VertexMap(self._where, vertices.shape[0], function=mark, counted=True))
        marked = Routine((), (ir.Load(BOOL, flags.array, (VERTEX,)),))
        return self._emit_set(VertexMap(self._where, EVERYONE, function=marked))

    def levels(self) -> Static:
        number = self._lowering.level_stacks
        self._lowering.level_stacks += 1
        self._emit(nodes.OnLevels(self._where, EVERYONE, levels=number, action="clear"))
        return Static(Levels(number))

    def push(self, levels: Levels, vertices: Value) -> Static:
        handle = self._lowering.materialized(self._set(vertices)).handle
        self._emit(nodes.OnLevels(self._where, handle, levels=levels.number, action="push"))
        return _NONE

    def pop(self, levels: Levels) -> Static:
        popping = nodes.OnLevels(self._where, EVERYONE, levels=levels.number, action="pop")
        return self._emit_set(popping)

    def edge_map(
        self,
        frontier: Value,
        function: Value,
        *,
        reverse: Value = _FALSE,
        to: Value = _NONE,
        visited: Value = _NONE,
        priority: Value = _NONE,
        goal: Value = _NONE,
    ) -> Static:
        lowering, senders = self._lowering, self._set(frontier)
        count = parameter_count(getattr(function, "value", None))
        if count not in (2, 3, 4):
            raise self._refuse("Give it a function of (u, v), (u, v, weight) or that and `edge`.")
        routine = self._routine(function, *(nodes.SENDER, VERTEX, nodes.WEIGHT, nodes.EDGE)[:count])
        if routine.results:
            raise self._refuse(
                "Let the edge function return nothing: the result is the vertices that it updates."
            )
        options: dict[str, Any] = {"reverse": self._flag(reverse)}
        if not self._is_none(to) and self._set(to).handle != EVERYONE:
            options["to"] = self._set(to).handle
        if not self._is_none(visited):
            if not isinstance(stack := getattr(visited, "value", None), Levels):
                raise self._refuse("Give `visited` a stack from g.levels().")
            options["visited"], senders = stack.number, lowering.materialized(senders)
        if not self._is_none(priority):
            options["priority"] = self._one_result(priority, ir.FLOAT)
        if not self._is_none(goal):
            if self._is_none(priority):
                raise self._refuse("Give it a priority too, by which the goal is reached.")
            body, (key,) = self._routine(priority, self._vertex(goal))
            options["goal"] = Routine(body, (lowering.cast(key, ir.FLOAT),))
        mapping = nodes.EdgeMap(self._where, senders.handle, function=routine, **options)
        return self._emit_set(mapping)

    def vertex_map(self, vertices: Value, function: Value) -> Static:
        routine = Routine(self._routine(function, VERTEX).body)
        self._emit(VertexMap(self._where, self._set(vertices).handle, function=routine))
        return _NONE

    def filter(self, vertices: Value, function: Value) -> Static:
        routine = self._one_result(function, BOOL)
        return self._emit_set(VertexMap(self._where, self._set(vertices).handle, function=routine))

    def sum(self, vertices: Value, function: Value) -> Value:
        return self._reduce("add", vertices, function)

    def min(self, vertices: Value, function: Value) -> Value:
        return self._reduce("min", vertices, function)

    def max(self, vertices: Value, function: Value) -> Value:
        return self._reduce("max", vertices, function)

    def combine(
        self,
        array: Value,
        index: Value,
        value: Value,
        function: Value,
        *,
        idempotent: Value = _FALSE,
    ) -> Static:
        lowering = self._lowering
        if not (lowering.in_operator and isinstance(array, View) and len(array.shape) == 1):
            raise self._refuse("Use it in an operator's function, on an array of one dimension.")
        lowering.require_writable(array)
        place = lowering._bounded(lowering.as_index(index, self._node), array.shape[0])
        indices = tuple(filter(None, lowering.item(array, place).indices))
        message = lowering.convert(self._number(value), array.dtype)
        op = lowering.combiner(function, array.dtype, self._flag(idempotent), self._node)
        lowering.block.append(ir.Accumulate(self._where, array.array, indices, op, message))
        return _NONE

    def position(self, vertex: Value) -> Expr:
        return ir.Load(INT, nodes.ORDER, (self._vertex(vertex),), weak=True)

    def degree(self, vertex: Value) -> Expr:
        return ir.Load(INT, "out_degrees", (self._vertex(vertex),), weak=True)

    def in_degree(self, vertex: Value) -> Expr:
        return ir.Load(INT, "in_degrees", (self._vertex(vertex),), weak=True)

    def neighbors(self, vertex: Value) -> View:
        return self._row("out_neighbors", "out", vertex)

    def weights(self, vertex: Value) -> View:
        return self._row("out_weights", "out", vertex)

    def in_neighbors(self, vertex: Value) -> View:
        return self._row("in_neighbors", "in", vertex)

    def in_weights(self, vertex: Value) -> View:
        return self._row("in_weights", "in", vertex)

    def row(self, array: Value, vertex: Value) -> View:
        kind = self._lowering.storage(array)
        if not (kind and kind.scope == "edge" and isinstance(array, View)):
            raise self._refuse("Give it an edge array.")
        return self._row(array.array, "out", vertex)

    def _row(self, array: str, side: str, vertex: Value) -> View:
        """Return a view of one vertex's edges in `array`. `side` is "out" or "in".

        Until `flattening`, an element of it has two indices: the vertex, and a position in its row.
        """
        lowering, kind = self._lowering, self._lowering.types[array]
        assert isinstance(kind, Storage)
        owner = lowering.hold(self._vertex(vertex))
        degree = ir.Load(INT, f"{side}_degrees", (owner,), weak=True)
        length = lowering.hold(lowering.binary("multiply", degree, ir.integer(kind.width)))
        return View(array, kind.dtype, (nodes.NUM_VERTICES, length), (owner, None))

    def _reduce(self, op: str, vertices: Value, function: Value) -> Value:
        lowering, routine = self._lowering, self._routine(function, VERTEX)
        if not 1 <= len(routine.results) <= MOST_TOTALS:
            raise self._refuse(f"Let its function return from 1 to {MOST_TOTALS} numbers.")
        values = tuple(
            lowering.cast(each, accumulator_type(each.dtype)) for each in routine.results
        )
        totals = tuple(
            Var(each.dtype, lowering.declare("total", each.dtype), weak=each.dtype.kind != "u")
            for each in values
        )
        routine, operand = routine._replace(results=values), self._set(vertices).handle
        self._emit(VertexMap(self._where, operand, function=routine, reduction=op, totals=totals))
        return totals if len(totals) > 1 else totals[0]

    def _new_array(self, kind: Storage) -> View:
        self._require_driver()
        view = self._lowering.view("array", kind)
        del self._lowering.user_names[view.array]  # It takes the name that it is assigned to.
        return view

    def _fill(self, view: View, fill: Value) -> None:
        """Emit a vertex map that sets an array to a number, or to a function of the vertex."""
        lowering = self._lowering
        with lowering.nested() as body:
            if not isinstance(fill, Expr):
                routine = self._one_result(fill, None)
                body.extend(routine.body)
                fill = routine.results[0]
            lowering.store(lowering.item(view, VERTEX), fill)
        self._emit(VertexMap(self._where, EVERYONE, function=Routine(tuple(body))))

    def _routine(self, function: Value, *parameters: Value) -> Routine:
        return self._lowering.routine(function, list(parameters), self._node)

    def _one_result(self, function: Value, dtype: np.dtype | None) -> Routine:
        """Lower a function of a vertex that returns one value, cast to `dtype` if that is given."""
        routine = self._routine(function, VERTEX)
        if len(routine.results) != 1:
            raise self._refuse("Let its function return one value for a vertex.")
        (result,) = routine.results
        return routine._replace(results=(self._lowering.cast(result, dtype or result.dtype),))

    def _emit(self, operator: nodes.Operator) -> None:
        self._require_driver()
        self._lowering.block.append(operator)

    def _emit_set(self, operator: nodes.Operator) -> Static:
        self._require_driver()
        return self._lowering.new_set(operator)

    def _require_driver(self) -> None:
        if self._lowering.in_operator:
            raise self._refuse("Call operators in the driver, not in another operator's function.")

    def _set(self, value: Value) -> VertexSet:
        if not isinstance(target := getattr(value, "value", None), VertexSet):
            raise self._refuse("Give it a set, such as g.vertices or g.set_of(source).")
        return target

    def _vertex(self, value: Value) -> Expr:
        """Return an argument as a vertex, after emitting a bounds check for it."""
        if not (isinstance(value, Expr) and value.dtype.kind in "iu"):
            raise self._refuse("Give it a vertex.")
        index = replace(self._lowering.cast(value, INT), weak=True)
        return self._lowering._bounded(index, nodes.NUM_VERTICES)

    def _number(self, value: Value) -> Expr:
        if not isinstance(value, Expr):
            raise self._refuse("Give it a number as the value.")
        return value

    def _dtype(self, value: Value) -> np.dtype:
        try:
            dtype = np.dtype(value.value) if isinstance(value, Static) and value.value else None
        except TypeError:
            dtype = None
        if dtype is None or not is_supported(dtype):
            raise self._refuse("Give it a dtype first: bool, an integer type, float32 or float64.")
        return dtype

    def _width(self, value: Value) -> int:
        if not (isinstance(value, Const) and value.dtype.kind in "iu" and value.value > 0):
            raise self._refuse("Give `width` a positive integer that is a literal or a global.")
        return int(value.value)

    def _flag(self, value: Value) -> bool:
        if not isinstance(value, Const):
            raise self._refuse("Give its options True or False, or use an `if` around two calls.")
        return bool(value.value)

    @staticmethod
    def _is_none(value: Value) -> bool:
        return isinstance(value, Static) and value.value is None

    def _refuse(self, remedy: str) -> Exception:
        return self._where.refuse(f"`{ast.unparse(self._node)}` cannot be used like this", remedy)
