"""Lowers Python expressions to the IR."""

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import COMPARISONS, Arithmetic, constant, join
from phasefit.translate.ir import BOOL, INT, Apply, Const, Expr, predicate
from phasefit.translate.library import scalar_function
from phasefit.translate.source import MISSING, Capture, Member, Outer, Source, python_function
from phasefit.translate.values import Call, Static, Tensor, Value, View

OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"},
    **{ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.Pow: "power"},
    **{ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor"},
    **{ast.LShift: "left_shift", ast.RShift: "right_shift"},
    **{ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert"},
    **{ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal"},
    **{ast.Eq: "equal", ast.NotEq: "not_equal"},
}
_ALLOCATORS: dict[Any, int | None] = {np.empty: None, np.zeros: 0, np.ones: 1, np.full: None}
_ALLOCATORS_LIKE: dict[Any, Any] = {
    np.empty_like: np.empty,
    np.zeros_like: np.zeros,
    np.ones_like: np.ones,
}
_SUBSET = "Write it with arithmetic, if, for, while, math functions and helper functions."


class Expressions(Arithmetic, ABC):
    source: Source

    def __init__(self, checked: bool) -> None:
        super().__init__(checked)
        self.captures: dict[Hashable, Capture] = {}
        self.captured_arrays: dict[str, np.ndarray] = {}
        self.loaded: set[str] = set()  # Arrays that the unfinished statement has read.
        self._captured_views: dict[int, View] = {}

    @abstractmethod
    def variable(self, node: ast.Name) -> Value | None:
        """The value of a local name, or None for a global."""

    @abstractmethod
    def inline(self, function: FunctionType, args: list[Value], named: dict[str, Value]) -> Value:
        """Expand a call to one of the user's functions."""

    def unsupported(self, node: ast.AST, remedy: str = _SUBSET) -> Exception:
        text = ast.unparse(node).splitlines()[0]
        return self.source.at(node).refuse(f"`{text}` cannot be translated", remedy)

    def watch(self, owner: Any, key: Any, read: Callable[[Any, Any], Any] = getattr) -> Any:
        """Read a part of an object. The translation holds for as long as that stays the same."""
        member = self.captures[id(owner), repr(key)] = Member(read, owner, key, read(owner, key))
        return member.value

    @contextmanager
    def nested(self) -> Iterator[list[ir.Stmt]]:
        outer, self.block = self.block, []
        yield self.block
        self.block = outer

    def view(self, stem: str, kind: ir.Array) -> View:
        name = self.declare(stem, kind)
        extents = tuple(
            ir.Extent(INT, name, axis, weak=True) if n is None else ir.integer(n)
            for axis, n in enumerate(kind.shape)
        )
        return View(name, kind.dtype, extents, (None,) * len(extents))

    def scalar(self, node: ast.expr) -> Expr:
        return self.as_scalar(self.value(node), node)

    def as_scalar(self, value: Value, node: ast.AST) -> Expr:
        if isinstance(value, Expr):
            return value
        remedy = "Use one element of it." if isinstance(value, View | Tensor) else "Use a number."
        raise self.source.at(node).refuse(f"`{ast.unparse(node)}` is not a single number", remedy)

    def index(self, node: ast.expr) -> Expr:
        return self.as_index(self.value(node), node)

    def as_index(self, value: Value, node: ast.AST) -> Expr:
        value = self.as_scalar(value, node)
        if value.dtype.kind not in "iu":
            raise self.source.at(node).refuse(
                f"`{ast.unparse(node)}` is {value.dtype} where an integer is needed",
                "Convert it with int(), and keep its variables integers on every path.",
            )
        return replace(self.convert(value, INT), weak=True)

    def condition(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BoolOp):
            return self._short_circuit(node.op, node.values, as_condition=True)
        return self.truth(self.scalar(node))

    def value(self, node: ast.expr) -> Value:
        outer = self.where, self.text
        self.where, self.text = self.source.at(node), ast.unparse(node)
        result = self._value(node)
        self.where, self.text = outer
        return result

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(value):
                return self.known(value)
            case ast.Name() | ast.Attribute():
                return self._named(node)
            case ast.Tuple(items):
                return tuple(self.value(item) for item in items)
            case ast.Subscript(base, selector):
                return self._subscript(self.value(base), selector, node)
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self.operate(OPERATORS[type(op)], self.value(left), self.value(right), node)
            case ast.UnaryOp(ast.Not(), operand):
                if isinstance(holds := self.condition(operand), Const):
                    return self.known(not holds.value)
                return Apply(BOOL, "logical_not", (holds,), weak=True)
            case ast.UnaryOp(op, operand):
                return self.operate(OPERATORS[type(op)], self.value(operand), None, node)
            case ast.BoolOp(op, values):
                return self._short_circuit(op, values, as_condition=False)
            case ast.Compare(left, ops, rest):
                return self._comparison(self.value(left), ops, rest, node)
            case ast.IfExp(test, body, orelse):
                taken = self.condition(test)
                if isinstance(taken, Const):
                    return self.value(body if taken.value else orelse)
                return self._lazy(taken, partial(self.scalar, body), partial(self.scalar, orelse))
            case ast.Call():
                return self._call(node)
        raise self.unsupported(node)

    def operate(self, op: str, left: Value, right: Value | None, node: ast.AST) -> Value:
        """An operator as the source spells it. A unary one has no `right`."""
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        first = self.as_scalar(left, parts[0])
        if right is None:
            return self.unary(op, first)
        build = self.compare if op in COMPARISONS else self.binary
        return build(op, first, self.as_scalar(right, parts[-1]))

    def known(self, value: Any, stem: str = "table") -> Value:
        """A Python object that is fixed at translation."""
        if isinstance(value, tuple):
            return tuple(self.known(item) for item in value)
        if type(value) in (np.ndarray, np.memmap) and value.ndim and self.supports(value.dtype):
            if id(value) not in self._captured_views:
                view = self.view(stem, ir.Array(value.dtype, (None,) * value.ndim))
                self._captured_views[id(value)], self.captured_arrays[view.array] = view, value
            return self._captured_views[id(value)]
        if isinstance(value, int) and 2**63 <= value < 2**64:
            return Const(np.dtype(np.uint64), value, weak=True)
        return constant(value) or Static(value)

    def _named(self, node: ast.Name | ast.Attribute) -> Value:
        attributes: list[str] = []
        root: ast.expr = node
        while isinstance(root, ast.Attribute):
            attributes, root = [root.attr, *attributes], root.value
        value = self.variable(root) if isinstance(root, ast.Name) else self.value(root)
        if value is None:
            assert isinstance(root, ast.Name)
            path, found = [root.id], self.source.outer(root.id)
            while attributes and not isinstance(found, np.ndarray) and found is not MISSING:
                path.append(attributes.pop(0))
                found = getattr(found, path[-1], MISSING)
            if found is MISSING:
                raise self.where.refuse(f"`{'.'.join(path)}` is not defined", "Define or pass it.")
            capture = Outer(self.source, tuple(path), found)
            self.captures[self.source.function, capture.path] = capture
            value = self.known(found, path[-1])
        for attribute in attributes:
            value = self._attribute(value, attribute, node)
        return value

    def _attribute(self, owner: Value, name: str, node: ast.expr) -> Value:
        match owner, name:
            case View(shape=shape), "shape":
                return shape
            case View(shape=shape), "ndim":
                return ir.integer(len(shape))
            case View(shape=shape), "size":
                return reduce(lambda a, b: Apply(INT, "multiply", (a, b), weak=True), shape)
            case View(dtype=dtype) | Expr(dtype=dtype), "dtype":
                return Static(dtype)
            case Static(value), _ if inspect.ismodule(value) or isinstance(value, np.dtype):
                if hasattr(value, name):
                    return self.known(self.watch(value, name), name)
        raise self.unsupported(node, "Compute it before the loop, and give it a name.")

    def _subscript(self, base: Value, selector: ast.expr, node: ast.expr) -> Value:
        if isinstance(base, View):
            part = self.select(base, selector)
            return part if part.shape else self.load(part)
        if not isinstance(base, tuple) or not base:
            is_text = isinstance(getattr(base, "value", None), str)
            remedy = "Pass text as bytes, with .encode()." if is_text else "Index a NumPy array."
            raise self.unsupported(node, remedy)
        position = self.index(selector)
        if isinstance(position, Const) and -len(base) <= position.value < len(base):
            return base[position.value]
        position = self.hold(self._bounded(position, ir.integer(len(base))))
        result, *others = (self.as_scalar(item, node) for item in base)
        for number, item in enumerate(others, 1):
            here = predicate("equal", position, ir.integer(number))
            result = self.choose("select", item, result, condition=here)
        return result

    def select(self, view: View, selector: ast.expr) -> View:
        parts = selector.elts if isinstance(selector, ast.Tuple) else [selector]
        free = [axis for axis, index in enumerate(view.indices) if index is None]
        if len(parts) > len(free):
            raise self.where.refuse(
                f"`{self.text}` has {len(parts)} indices for {len(free)} dimensions",
                "Check the shape of the array.",
            )
        indices = list(view.indices)
        for axis, part in zip(free, parts, strict=False):
            if not isinstance(part, ast.Slice):
                indices[axis] = self._bounded(self.index(part), view.extents[axis])
            elif part.lower or part.upper or part.step:
                raise self.unsupported(part, "Loop over that range of indices.")
        return replace(view, indices=tuple(indices))

    def _bounded(self, index: Expr, extent: Expr) -> Expr:
        self.check(predicate("within", index, extent), IndexError, "has an index out of range")
        return Apply(INT, "wrap", (index, extent), weak=True)

    def load(self, element: View) -> Expr:
        self.loaded.add(element.array)
        return ir.Load(element.dtype, element.array, tuple(filter(None, element.indices)))

    def store(self, part: View, value: Expr) -> None:
        """Set one element, or every element of a part."""
        if not part.shape:
            indices, value = tuple(filter(None, part.indices)), self.convert(value, part.dtype)
            self.block.append(ir.Store(self.where, part.array, indices, value))
            return
        value, counter = self.hold(value), self.declare("each", INT)
        with self.nested() as body:
            self.store(self.item(part, ir.Var(INT, counter)), value)
        self.block.append(ir.For(self.where, counter, ir.integer(0), part.shape[0], 1, (*body,)))

    def item(self, view: View, index: Expr) -> View:
        """`view[index]`, for an index that is known to be in range."""
        axis = view.indices.index(None)
        return replace(view, indices=(*view.indices[:axis], index, *view.indices[axis + 1 :]))

    def _comparison(
        self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr], node: ast.expr
    ) -> Value:
        op, right = ops[0], self.value(rest[0])
        result: Value
        if isinstance(op, ast.Is | ast.IsNot) and isinstance(right, Static):
            same = isinstance(left, Static) and left.value is right.value
            result = Const(BOOL, same == isinstance(op, ast.Is), weak=True)
        elif isinstance(op, ast.Eq | ast.NotEq) and _is_text(left) and _is_text(right):
            same = vars(left) == vars(right)
            result = Const(BOOL, same == isinstance(op, ast.Eq), weak=True)
        elif type(op) in OPERATORS:
            result = self.operate(OPERATORS[type(op)], left, right, node)
        else:
            raise self.unsupported(node, "Compare with ==, <, > and the like.")
        if len(ops) == 1:
            return result

        def others() -> Expr:
            return self.as_scalar(self._comparison(right, ops[1:], rest[1:], node), node)

        first = self.as_scalar(result, node)
        return self._lazy(first, others, first)

    def _short_circuit(self, op: ast.boolop, nodes: list[ast.expr], as_condition: bool) -> Expr:
        first = self.condition(nodes[0]) if as_condition else self.scalar(nodes[0])
        if len(nodes) == 1:
            return first
        rest = partial(self._short_circuit, op, nodes[1:], as_condition)
        branches = (rest, first) if isinstance(op, ast.And) else (first, rest)
        return self._lazy(self.truth(first), *branches)

    def _lazy(self, condition: Expr, *branches: Any) -> Expr:
        """One of two values, each an expression or a function that lowers one."""
        if isinstance(condition, Const):
            taken = branches[not condition.value]
            return taken() if callable(taken) else taken
        values, preludes = [], []
        for branch in branches:
            with self.nested() as prelude:
                values.append(branch() if callable(branch) else branch)
            preludes.append(prelude)
        return self._either(condition, preludes, values)

    def _either(self, condition: Expr, preludes: list[list[ir.Stmt]], values: list[Expr]) -> Expr:
        kind = join(values)
        if all(isinstance(step, ir.Check) for prelude in preludes for step in prelude):
            if any(preludes):
                self.block.append(ir.If(self.where, condition, *map(tuple, preludes)))
            if kind.dtype == BOOL and condition in values:
                op, other = ("or", values[1]) if values[0] == condition else ("and", values[0])
                return Apply(BOOL, op, (condition, other), weak=kind.weak)
            return self.choose("select", *values, condition=condition)
        return self._branched(condition, preludes, values)

    def _branched(self, condition: Expr, preludes: list[list[ir.Stmt]], values: list[Expr]) -> Expr:
        """One of two values, each of which needs some statements to run first."""
        kind = join(values)
        name = self.declare("t", kind.dtype)
        for prelude, value in zip(preludes, values, strict=True):
            prelude.append(ir.Assign(self.where, name, self.cast(value, kind.dtype)))
        self.block.append(ir.If(self.where, condition, *map(tuple, preludes)))
        return ir.Var(kind.dtype, name, weak=kind.weak)

    def _call(self, node: ast.Call) -> Value:
        callee = self.value(node.func)
        if not isinstance(callee, Static) or not all(word.arg for word in node.keywords):
            raise self.unsupported(node)
        pending = set(self.loaded)
        args = [self._argument(arg) for arg in node.args]
        named = {str(word.arg): self.value(word.value) for word in node.keywords}
        return self.call(Call(callee.value, args, named, node, pending))

    def _argument(self, node: ast.expr) -> Value:
        return self.value(node)

    def call(self, call: Call) -> Value:
        """Lower a call, and return its value. Each dialect adds the functions that it knows."""
        function, args, named, node, _ = call
        match args:
            case [View(shape=shape)] if function is len:
                return shape[0]
            case [tuple(items)] if function is len:
                return ir.integer(len(items))
            case [Static(str(text))] if function is float:
                return self.known(float(text))
            case [View() as model] if function in _ALLOCATORS_LIKE:
                function, args = _ALLOCATORS_LIKE[function], [model.shape]
                named = {"dtype": Static(model.dtype), **named}
        if any(function is allocator for allocator in _ALLOCATORS):
            return self._allocate(function, args, named, node)
        if rule := self.scalar_rule(function):
            scalars = [self.as_scalar(*pair) for pair in zip(args, node.args, strict=True)]
            try:
                inspect.signature(rule).bind(self, *scalars)
            except TypeError:
                raise self.unsupported(node, "Check the number of arguments.") from None
            if not named:
                return rule(self, *scalars)
        helper = python_function(function)
        if not helper or str(helper.__module__).partition(".")[0] in ("numpy", "scipy", "random"):
            raise self.unsupported(node)
        self.loaded = call.pending  # The arguments are evaluated before the helper's body.
        return self.inline(helper, args, named)

    def scalar_rule(self, function: Any) -> Callable[..., Expr] | None:
        return scalar_function(function)

    def _allocate(
        self, function: Any, args: list[Value], named: dict[str, Value], node: ast.Call
    ) -> View:
        names = ["shape", "fill_value", "dtype"] if function is np.full else ["shape", "dtype"]
        given = dict(zip(names, args, strict=False)) | named
        if len(args) > len(names) or not set(names[:-1]) <= set(given) <= set(names):
            raise self.unsupported(node, f"Give only {', '.join(names)}.")
        fill = constant(_ALLOCATORS[function]) or given.get("fill_value")
        fill = None if fill is None else self.as_scalar(fill, node)
        dtype = fill.dtype if fill and function is np.full else ir.FLOAT
        if isinstance(asked := given.get("dtype"), Static):
            dtype = np.dtype(asked.value)
        sizes = given["shape"] if isinstance(given["shape"], tuple) else (given["shape"],)
        if not self.supports(dtype) or not sizes:
            raise self.unsupported(node, "Use an array of bool, integers, float32 or float64.")
        shape = tuple(self.hold(self.as_index(size, node)) for size in sizes)
        name = self.declare("local", ir.Array(dtype, (None,) * len(shape)))
        self.block.append(ir.Allocate(self.where, name, shape))
        view = View(name, dtype, shape, (None,) * len(shape))
        if fill:
            self.store(view, fill)
        return view


def _is_text(value: Value) -> bool:
    return isinstance(value, Static) and isinstance(value.value, str)
