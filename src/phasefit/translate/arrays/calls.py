"""Calls, methods and attributes whose operands are arrays."""

import ast
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from phasefit.errors import TranslationError
from phasefit.translate import ir
from phasefit.translate.arrays import routines
from phasefit.translate.arrays.functions import Functions
from phasefit.translate.arrays.iteration import Iterating
from phasefit.translate.arrays.tensors import ZERO, Array, Selection
from phasefit.translate.ir import Expr
from phasefit.translate.live_ranges import LiveRanges
from phasefit.translate.source import Source, parse
from phasefit.translate.values import Call, Static, Tensor, Value, View

_OFFERED = [name for name in dir(Functions) if not name.startswith("_")]
_FUNCTIONS: dict[Any, str] = {getattr(np, name): name for name in _OFFERED if hasattr(np, name)}
_FUNCTIONS |= {np.amin: "min", np.amax: "max", np.linalg.norm: "norm", np.identity: "eye"}
_METHODS: dict[str, Any] = {name: name for name in _OFFERED if hasattr(np.ndarray, name)}
_METHODS |= {"conj": np.conjugate, "conjugate": np.conjugate, "clip": np.clip, "round": np.round}
_METHODS |= {name: getattr(np, name) for name in ("cumsum", "cumprod", "argsort", "searchsorted")}
# What `ufunc.reduce` is called as a function.
_UFUNC_REDUCTIONS: dict[Any, str] = {np.add: "sum", np.multiply: "prod", np.minimum: "min"}
_UFUNC_REDUCTIONS |= {np.maximum: "max", np.logical_or: "any", np.logical_and: "all"}
# Given constants, these are called during translation.
_PURE = (ord, np.finfo, np.iinfo, np.dtype)
_ALLOCATORS_LIKE = (np.empty_like, np.zeros_like, np.ones_like)


@dataclass(frozen=True)
class _Method:
    function: Any  # One of NumPy's, or the name of one of ours.
    owner: Value


@dataclass(frozen=True, eq=False)
class _Routine(Source):
    """Whatever goes wrong in it is reported at the user's call."""

    caller: ir.Location
    text: str  # The source of that call.

    def at(self, node: ast.AST) -> ir.Location:
        return self.caller


@functools.cache
def _parsed(routine: FunctionType) -> tuple[ast.FunctionDef, LiveRanges]:
    tree = parse(routine).tree
    return tree, LiveRanges(tree.body)


class WithArrays(Iterating):
    def known(self, value: Any, stem: str = "table") -> Value:
        if isinstance(value, list) and value and all(map(np.isscalar, value)):
            array = np.array(self.watch(value, slice(None), list.__getitem__))
            array.flags.writeable = False
            if isinstance(view := super().known(array, stem), View):
                self.sequences.add(view.array)
                return view
        return super().known(value, stem)

    def _value(self, node: ast.expr) -> Value:
        match node:
            case ast.BinOp(left, ast.MatMult(), right):
                return Functions(self, node).matmul(self.literal(left), self.literal(right))
            case ast.Call(function, [ast.GeneratorExp() | ast.ListComp() as items], []):
                return self.over_generator(getattr(self.value(function), "value", None), items)
        return super()._value(node)

    def _comparison(self, left: Value, ops: Any, rest: Any, node: ast.expr) -> Value:
        match ops, rest:
            case [ast.In() | ast.NotIn() as op], [items] if isinstance(left, Expr):
                choices = self.literal(items)
                if isinstance(choices, Static) and isinstance(choices.value, bytes):
                    choices = self.known(tuple(choices.value))
                same = self.operate("equal", left, self._vector(choices, items), node)
                found = Functions(self, node).any(same)
                found = found if isinstance(op, ast.In) else ir.predicate("logical_not", found)
                return replace(found, weak=True)
        return super()._comparison(left, ops, rest, node)

    def _attribute(self, owner: Value, name: str, node: ast.expr) -> Value:
        functions = Functions(self, node)
        match owner, name:
            case Static(value), _ if hasattr(value, name):
                return self.known(self.watch(value, name), name)
            case Static() | tuple(), _:
                pass
            case _, _ if name in _METHODS:
                return Static(_Method(_METHODS[name], owner))
            case Expr(), "ndim":
                return ZERO
            case Expr(), _:
                pass
            case _, "size":
                return functions.count(owner)
            case _, "T":
                return functions.transpose(owner)
            case _, "real" | "imag" if isinstance(owner, Array):
                self.read_only(owner)  # NumPy's is a view.
                part = self.elementwise(functools.partial(self.part, name), owner)
                self.read_only(part)
                return part
            case _, "shape" | "ndim" | "dtype" if isinstance(owner, Array):
                owner = View("", owner.dtype, owner.shape, (None,) * len(owner.shape))
        return super()._attribute(owner, name, node)

    def _argument(self, node: ast.expr) -> Value:
        return self.literal(node)

    def call(self, call: Call) -> Value:
        function, args, named, node, _ = call
        if isinstance(function, _Method):
            function, args = function.function, [function.owner, *args]
            node = ast.copy_location(ast.Call(node.func, [node.func, *node.args], []), node)
        elif isinstance(function, MethodType):
            args = [self.known(function.__self__), *args]
            function = function.__func__
        call = Call(function, args, named, node, call.pending)
        if name := function if isinstance(function, str) else _find(_FUNCTIONS, function):
            return self._checked(getattr(Functions(self, node), name), args, named, node)
        if (result := self._call_routine(call)) is not None:
            return result
        match args:
            case [Static(constant)] if any(function is each for each in _PURE) and not named:
                return self.known(function(constant))
        if function is slice and 1 <= len(args) <= 3 and not named:
            return self.slice_of(*([Static(None), *args] if len(args) == 1 else args), node=node)
        first = args[0] if args else None
        if not any(isinstance(each, View | Tensor | tuple) for each in (*args, named.get("out"))):
            return super().call(call)
        if function is len and isinstance(first, Array | Selection):
            return (
                first.shape[0] if isinstance(first, Array) else Functions(self, node).length(first)
            )
        if _find(dict.fromkeys(_ALLOCATORS_LIKE, True), function) and isinstance(first, Array):
            return self._allocated_like(function, first, args[1:], named, node)
        if function is any or function is all:
            vector = self._vector(first, node)
            return replace(getattr(Functions(self, node), function.__name__)(vector), weak=True)
        if isinstance(getattr(function, "__self__", None), np.ufunc):
            return self._ufunc_method(call)
        if (rule := self.scalar_rule(function)) and _is_elementwise(function):
            return self._ufunc(rule, args, named, node)
        return super().call(call)

    def _call_routine(self, call: Call) -> Value | None:
        """Inline the routine that stands for a function. Returns None if none does."""
        function, args, named, node, _ = call
        routine, first = routines.find(function), args[0] if args else None
        if (function is min or function is max) and (len(args) != 1 or isinstance(first, Expr)):
            return None
        if (function is round or function is np.round) and len(args) + len(named) == 2:
            # Python rounds its own floats in decimal, which NumPy does not.
            is_pythons = function is round and getattr(first, "weak", True)
            if is_pythons or getattr(first, "dtype", ir.INT).kind != "f":
                raise self.unsupported(node, "Round floats to decimals with np.round.")
            routine = routines.Routine(routines.numbers.round_to_decimals, vector=False)
        if not routine:
            return None
        if routine.vector:
            args = [self._vector(first, node), *args[1:]]
        self.loaded = call.pending
        return self.inline(routine.function, args, named)

    def _ufunc_method(self, call: Call) -> Value:
        """`np.add.at`, `np.maximum.accumulate`, `np.add.reduce` and `np.subtract.outer`."""
        ufunc, node = call.function.__self__, call.node
        rule, functions = self.scalar_rule(ufunc), Functions(self, node)
        match call.function.__name__, call.args:
            case _ if ufunc.nin != 2 or not rule:
                pass
            case "at", [_, _, _] if not call.named:
                return self._scatter(ufunc, call.args, node)
            case "accumulate", [array] if not call.named:
                self.loaded = call.pending
                vector = self._vector(array, node)
                return self.inline(routines.vectors.accumulate, [vector, Static(ufunc)], {})
            case "reduce", [array, *rest] if ufunc in _UFUNC_REDUCTIONS:
                method = getattr(functions, _UFUNC_REDUCTIONS[ufunc])
                named = call.named if rest else {"axis": ZERO, **call.named}
                return self._checked(method, [array, *rest], named, node)
            case "outer", [one, other] if not call.named:
                return functions.all_pairs(ufunc, *(self._vector(v, node) for v in (one, other)))
        raise self.unsupported(node, "Write it as a loop.")

    def inline(self, function: Any, args: list[Value], named: dict[str, Value]) -> Value:
        if not function.__module__.startswith(routines.__name__):
            return super().inline(function, args, named)
        tree, live_ranges = _parsed(function)
        is_nested = isinstance(self.source, _Routine)
        source = _Routine(function, tree, self.where, getattr(self.source, "text", self.text))
        try:
            return self.expand(source, live_ranges, inspect.signature(function), args, named)
        except TranslationError as error:
            if is_nested or error.reason.startswith(f"`{source.text}`"):
                raise
            reason = f"`{source.text}` cannot be translated for these arguments: {error.reason}"
            raise source.caller.refuse(reason, error.remedy) from None

    def check(self, condition: Expr, error: type[Exception], problem: str) -> None:
        """In a routine, a check's message quotes the user's call."""
        text, self.text = self.text, getattr(self.source, "text", self.text)
        super().check(condition, error, problem)
        self.text = text

    def _statement(self, node: ast.stmt) -> None:
        match node, self.source:
            case ast.Raise(ast.Call(ast.Name(kind), [ast.Constant(str(problem))])), _Routine():
                self.check(ir.Const(ir.BOOL, False), self.source.outer(kind), problem)
            case _:
                super()._statement(node)

    def _vector(self, value: Any, node: ast.expr) -> Array:
        array = self.as_array(value, node)
        if len(array.shape) != 1:
            raise self.unsupported(node, "Give it an array of one dimension.")
        return array

    def _checked(self, function: Callable[..., Any], args: Any, named: Any, node: ast.Call) -> Any:
        try:
            inspect.signature(function).bind(*args, **named)
        except TypeError as error:
            raise self.unsupported(node, f"Check its arguments: {error}.") from None
        return function(*args, **named)

    def _allocated_like(
        self,
        function: Any,
        model: Array,
        rest: list[Value],
        named: dict[str, Value],
        node: ast.Call,
    ) -> View:
        def make(dtype: Any = None) -> View:
            kind = np.dtype(dtype.value) if isinstance(dtype, Static) else model.dtype
            if not self.supports(kind):
                raise self.unsupported(node, "Use bool, integers, floats or complex numbers.")
            view = self.local(model.shape, kind)
            if function is not np.empty_like:
                self.fill(view, ir.integer(int(function is np.ones_like)))
            return view

        return self._checked(make, rest, named, node)

    def _ufunc(
        self, rule: Any, args: list[Value], named: dict[str, Value], node: ast.Call
    ) -> Value:
        out = named.get("out")
        if named.keys() - {"out"} or not isinstance(out, Array | None):
            raise self.unsupported(node, "Give it only its operands, and an array as `out`.")
        apply = functools.partial(rule, self)
        operands = [self.operand(each, node) for each in args]
        try:
            inspect.signature(rule).bind(self, *operands)
        except TypeError:
            raise self.unsupported(node, "Check the number of arguments.") from None
        result = self.elementwise(apply, *operands)
        if out is None:
            return result
        self.write_result(out, result)
        return out

    def _scatter(self, ufunc: np.ufunc, args: list[Value], node: ast.Call) -> Value:
        """`np.add.at` and its like: one update for each index, in order."""
        rule, target = self.scalar_rule(ufunc), self._vector(args[0], node)
        indices, values = (self.operand(each, node) for each in args[1:])
        if not rule or isinstance(indices, Selection) or isinstance(values, Selection):
            raise self.unsupported(node, "Loop over the indices.")
        shape = self.common_shape(indices)
        indices, values = (self._snapshot(self.spread(each, shape)) for each in (indices, values))
        with self.each(shape) as at:
            index = self.hold(self.as_index(self.element(indices, at), node))
            place = self.place(target, (self._bounded(index, target.shape[0]),))
            self.write(place, rule(self, self.load(place), self.element(values, at)))
        return Static(None)


def _find(table: dict[Any, Any], function: Any) -> Any:
    """A look-up by identity, for not every callable can be hashed."""
    return next((value for known, value in table.items() if known is function), None)


def _is_elementwise(function: Any) -> bool:
    """NumPy's scalar functions also take arrays, and `math`'s do not."""
    ours = isinstance(function, np.ufunc) or getattr(function, "__module__", None) == "numpy"
    return ours or function is abs or function is pow
