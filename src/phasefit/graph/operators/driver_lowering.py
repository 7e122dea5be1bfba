"""Lowers a driver's plain Python to IR. `lowering` adds the operator calls.

This extends the translator's front end with what only a driver has: vertex sets, stacks of levels
and forests as values, arrays that outlive an operator call, `assert` and `raise`, and `a, b = b, a`
on arrays.
"""

import ast
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phasefit.graph.operators import nodes
from phasefit.graph.operators.nodes import EVERYONE, NUM_EDGES, NUM_VERTICES, Routine, Storage
from phasefit.translate import ir
from phasefit.translate.closures import WithClosures
from phasefit.translate.ir import BOOL, INT, Const, Expr, Var
from phasefit.translate.statements import Frame
from phasefit.translate.values import Static, Value, View

IN_RANGE = "in_range"  # The predicate of a bounds check: 0 <= index < extent.


@dataclass(frozen=True)
class VertexSet:
    """A set of vertices. `handle` is the number of the buffer that holds it, or EVERYONE."""

    handle: Expr


@dataclass(frozen=True)
class Levels:
    """A stack of vertex sets, by its number in the program."""

    number: int


@dataclass(frozen=True)
class Forest:
    """A union-find forest, by the name of its array of parents."""

    array: str


class DriverLowering(WithClosures):
    """The front end for a driver, and for the functions that are inlined into it.

    To the base class, a set, a stack and a forest are `Static` values, known at compile time. A
    set's handle may still be a run-time variable.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.types |= {each.name: each.dtype for each in (*nodes.PARAMETERS, *nodes.RESERVED)}
        for name, dtype in nodes.SUPPLIED.items():
            self.types[name] = Storage(dtype, (None,), "supplied")
        self.in_operator = False  # Whether an operator's function is being lowered.
        self.counted: set[Expr] = set()  # The sets that are passed to `len`.
        self.results: tuple[str, ...] | None = None
        self.returns_tuple = False

    def view(self, stem: str, kind: ir.Array) -> View:
        """Declare an array and return a view of it, with its length taken from the graph."""
        if not isinstance(kind, Storage):
            kind = Storage(kind.dtype, kind.shape, "table")
        view = super().view(stem, kind)
        self.user_names[view.array] = stem
        if kind.scope in ("table", "vertices"):
            return view
        first: Expr = NUM_VERTICES
        if kind.scope == "edge":
            first = self.binary("multiply", NUM_EDGES, ir.integer(kind.width))
        return replace(view, extents=(first, *view.extents[1:]))

    def storage(self, value: Value) -> Storage | None:
        """Return the type of `value` if it is a whole array that outlives a call, or else None."""
        if not isinstance(value, View) or any(value.indices):
            return None
        kind = self.types[value.array]
        return kind if isinstance(kind, Storage) else None

    def new_set(self, operator: nodes.Operator) -> Static:
        """Emit an operator, and return the set that it makes."""
        name = self.declare("vertices", INT)
        self.block.append(replace(operator, output=name))
        return Static(VertexSet(Var(INT, name)))

    def materialized(self, vertices: VertexSet) -> VertexSet:
        """Return the same set in a buffer. Only `g.vertices` has none, and needs a filter."""
        if vertices.handle != EVERYONE:
            return vertices
        everyone = Routine((), (Const(BOOL, True),))
        return self.new_set(nodes.VertexMap(self.where, EVERYONE, function=everyone)).value

    def size(self, value: Value) -> Expr | None:
        """Return the length of a set or a stack, or None for any other value."""
        match value:
            case Static(VertexSet(handle)) if handle == EVERYONE:
                return NUM_VERTICES
            case Static(VertexSet() | Levels()) if self.in_operator:
                raise self.where.refuse(
                    f"`{self.text}` asks about a set inside an operator's function",
                    "Give the size a name in the driver.",
                )
            case Static(VertexSet(handle)):
                return ir.Load(INT, nodes.SET_SIZES, (handle,), weak=True)
            case Static(Levels(number)):
                return self.hold(ir.Load(INT, nodes.LEVEL_COUNTS, (ir.integer(number),), weak=True))
        return None

    def condition(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BoolOp):
            return super().condition(node)
        value = self.value(node)
        return self.truth(self.size(value) or self.as_scalar(value, node))

    def load(self, element: View) -> Expr:
        """Load an element. The graph's own arrays give weakly typed numbers, as Python's are."""
        kind = self.types[element.array]
        weak = isinstance(kind, Storage) and kind.scope in ("supplied", "vertices")
        loaded = super().load(element)
        if weak and loaded.dtype.kind == "i":
            loaded = self.cast(loaded, INT)
        return replace(loaded, weak=weak)

    def store(self, part: View, value: Expr) -> None:
        self.require_writable(part)
        super().store(part, value)

    def require_writable(self, view: View) -> None:
        if view.array in nodes.SUPPLIED or view.array in self.captured_arrays:
            raise self.where.refuse(
                f"`{self.text}` writes to the graph or to a global array",
                "Write to a vertex array, an edge array or a parameter, and return it.",
            )

    def _bounded(self, index: Expr, extent: Expr) -> Expr:
        """Emit a bounds check, and return the index.

        Only a negative literal counts from the end. A computed -1 usually means "no vertex", and
        must fail.
        """
        if isinstance(index, Const) and index.value < 0:
            index = self.binary("add", extent, index)
        inside, problem = ir.predicate(IN_RANGE, index, extent), "has an index out of range"
        self.block.append(ir.Check(self.where, inside, IndexError, f"`{self.text}` {problem}"))
        return index

    def _allocate(self, function: Any, args: Any, named: Any, node: ast.Call) -> View:
        if not self.in_operator:
            raise self.unsupported(node, "Use g.vertex_array, or pass an array as an argument.")
        return super()._allocate(function, args, named, node)

    def _bind(self, mention: ast.Name | str, value: Value) -> None:
        """Bind a name to a value. A set that is assigned gets a variable for its handle."""
        if not (isinstance(value, Static) and isinstance(value.value, VertexSet)):
            super()._bind(mention, value)
            return
        frame, vertices = self.frame, value.value
        live_range, is_parameter = frame.live_ranges.of(mention), isinstance(mention, str)
        is_assigned_once = len(frame.live_ranges.assignments(live_range)) == (not is_parameter)
        if (
            is_assigned_once
            and live_range not in frame.bound
            and (is_parameter or vertices.handle == EVERYONE)
        ):
            frame.bound[live_range] = value
            return
        stem = mention if isinstance(mention, str) else mention.id
        if live_range not in frame.bound and live_range not in frame.names:
            frame.bound[live_range] = Static(VertexSet(Var(INT, self.declare(stem, INT))))
        match frame.bound.get(live_range):
            case Static(VertexSet(Var(name=name))):
                self.block.append(ir.Assign(self.where, name, self.materialized(vertices).handle))
            case _:
                raise self.where.refuse(
                    f"`{stem}` is a set of vertices here and something else before",
                    "Give each its own name.",
                )

    def _snapshot(self, value: Any) -> Any:
        """Copy a set's handle, so that a later assignment does not change the value."""
        match value:
            case Static(VertexSet(Var() as handle)):
                return Static(VertexSet(self.hold(handle)))
        return super()._snapshot(value)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign(
                [ast.Tuple([ast.Name() as a, ast.Name() as b])],
                ast.Tuple([ast.Name() as c, ast.Name() as d]),
            ) if (a.id, b.id) == (d.id, c.id) and isinstance(self.value(c), View):
                self._swap(a, b, self.value(d), self.value(c))
            case ast.Assert(test, message):
                self._require(self.condition(test), AssertionError, message)
            case ast.Raise(ast.Call(ast.Name() as kind, [ast.Constant() as message])):
                self._require(Const(BOOL, False), self.source.outer(kind.id), message)
            case ast.Raise(ast.Call(ast.Name() as kind) | (ast.Name() as kind)):
                self._require(Const(BOOL, False), self.source.outer(kind.id), None)
            case ast.Nonlocal() | ast.Global():
                raise self.unsupported(
                    node, "Threads would race on it. Return the value, and use g.sum, min or max."
                )
            case _:
                super()._statement(node)

    def _require(self, condition: Expr, error: Any, message: ast.expr | None) -> None:
        """Emit a check that raises `error` at run time unless `condition` holds."""
        if not (isinstance(error, type) and issubclass(error, Exception)):
            raise self.where.refuse(f"`{self.text}` raises no exception class", "Name one.")
        text = str(message.value) if isinstance(message, ast.Constant) else f"`{self.text}`"
        self.block.append(ir.Check(self.where, condition, error, text))

    def _swap(self, left: ast.Name, right: ast.Name, first: Any, second: Any) -> None:
        """Lower `left, right = right, left` for two arrays."""
        kind = self.storage(first)
        alike = kind and kind == self.storage(second) and kind.scope in ("vertex", "edge")
        if self.in_operator or not alike:
            raise self.where.refuse(
                f"`{self.text}` cannot exchange these arrays",
                "Exchange two vertex or edge arrays of one type and width, in the driver.",
            )
        for array in (first.array, second.array):
            names = {
                (frame.path, name) for frame in self._frames for name in _names_of(frame, array)
            }
            if len(names) > 1:
                raise self.where.refuse(
                    f"`{self.text}` exchanges an array that has a second name",
                    "Exchange arrays in the function that makes them, under one name each.",
                )
        # The names keep their arrays, and the arrays exchange their memory.
        self.frame.bound[self.frame.live_ranges.of(left)] = first
        self.frame.bound[self.frame.live_ranges.of(right)] = second
        self.block.append(nodes.Swap(self.where, first.array, second.array))

    def _return(self, value: Value, node: ast.Return) -> None:
        items = value if isinstance(value, tuple) else (value,)
        if not self.frame.path:
            self._return_to_caller(items, node)
            self.returns_tuple = isinstance(value, tuple)
        elif all(isinstance(item, Expr) for item in items) or self.frame.returned:
            super()._return(value, node)
        else:
            self.frame.objects = self._snapshot(value)

    def _return_to_caller(self, items: tuple[Any, ...], node: ast.Return) -> None:
        """Lower the driver's own `return`, and record the names of its results."""
        names = []
        for position, item in enumerate(items):
            if isinstance(item, Expr):
                self._set(position, "result", item)
                names.append(self._slot(position, "result").name)
            elif self.storage(item):
                self.require_writable(item)
                names.append(item.array)
            else:
                raise self.unsupported(node, "Return whole arrays, numbers, or a tuple of them.")
        if self.results not in (None, tuple(names)):
            raise self.where.refuse(
                "this return differs from an earlier one", "Return the same arrays on every path."
            )
        self.results = tuple(names)
        self.block.append(ir.Return(self.where, ()))


def _names_of(frame: Frame, array: str) -> set[str]:
    """Return the Python names that are bound to an array in one function."""
    return {
        getattr(live_range, "id", str(live_range))
        for live_range, value in frame.bound.items()
        if isinstance(value, View) and value.array == array
    }


def accumulator_type(dtype: np.dtype) -> np.dtype:
    """Return the 64-bit type in which values of `dtype` are reduced."""
    return ir.FLOAT if dtype.kind == "f" else dtype if dtype == np.uint64 else INT
