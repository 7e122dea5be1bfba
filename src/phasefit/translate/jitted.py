"""Helpers under `numba.njit`, whose arithmetic is numba's and not Python's.

There, integers widen to 64 bits and wrap, a literal is an int64 or a float64, and `math` does not
raise. The caller gets Python numbers back.
"""

import ast
from dataclasses import replace
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import COMPARISONS
from phasefit.translate.arrays.calls import WithArrays
from phasefit.translate.ir import BOOL, INT, Const, Expr
from phasefit.translate.mixed import plain
from phasefit.translate.source import python_function
from phasefit.translate.values import Call, Static, Value

_UNSIGNED = np.dtype(np.uint64)
_SHRINKING = ("remainder", "floor_divide", "right_shift", "bitwise_and", "bitwise_xor")


class WithJitted(WithArrays):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._jitted: Any = None  # The innermost function under njit that is being expanded.

    def call(self, call: Call) -> Value:
        function, args, _, node, _ = call
        if hasattr(function, "nopython_signatures"):
            return self._call_jitted(call)
        if not self._jitted or python_function(function) or not self.scalar_rule(function):
            return super().call(call)
        if function is pow and len(args) == 2:
            return self.operate("power", args[0], args[1], node)
        checked, self.checked = self.checked, False
        result = super().call(call._replace(args=list(map(_typed, args))))
        self.checked = checked
        return result

    def function(self, op: str, args: Any, raises: bool) -> Expr:
        return super().function(op, args, raises and not self._jitted)

    def _set(self, live_range: Any, stem: str, value: Expr) -> None:
        super()._set(live_range, stem, _typed(value) if self._jitted else value)

    def _call_jitted(self, call: Call) -> Value:
        jitted, args, named, node, _ = call
        signatures = [] if jitted._can_compile else jitted.nopython_signatures
        if jitted.locals or len(signatures) > 1 or (signatures and named):
            raise self.unsupported(node, "Give the helper one signature or none, and no `locals`.")
        for signature in signatures:
            args = [self._declared(*pair) for pair in zip(args, signature.args, strict=False)]
        outer, self._jitted = self._jitted, jitted
        result = super().call(call._replace(function=jitted.py_func, args=args))
        self._jitted = outer
        for signature in signatures:
            result = self._declared(result, signature.return_type)
        return result if outer else self._boxed(result)

    def _declared(self, value: Value, kind: Any) -> Value:
        """A value in the type that a signature gives it."""
        from numba import types

        if isinstance(value, tuple) and hasattr(kind, "types"):
            return tuple(self._declared(*pair) for pair in zip(value, kind.types, strict=False))
        if isinstance(value, Expr) and isinstance(kind, types.Number | types.Boolean):
            return _typed(self.cast(_typed(value), np.dtype(kind.name)))
        return value

    def _boxed(self, value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(self._boxed, value))
        if not isinstance(value, Expr):
            return value
        python_type = np.dtype(type(value.dtype.type(0).item()))
        return replace(
            value if value.dtype == _UNSIGNED else self.cast(value, python_type), weak=True
        )

    def binary(self, op: str, left: Expr, right: Expr) -> Expr:
        """A hash that comes back as a Python int may need all 64 bits, until it is cut down."""
        if op in _SHRINKING and _is_large(left) and right.weak and right.dtype.kind in "iu":
            operands = (_typed(self.convert(each, _UNSIGNED)) for each in (left, right))
            return replace(super().binary(op, *operands), weak=True)
        return super().binary(op, left, right)

    def unary(self, op: str, value: Expr) -> Expr:
        value = replace(self.convert(value, INT), weak=True) if _is_large(value) else value
        return super().unary(op, value)

    def operate(self, op: str, left: Value, right: Value | None, node: ast.AST) -> Value:
        operands = [left] if right is None else [left, right]
        literal = all(isinstance(each, Const | Static) for each in operands)
        if not self._jitted or op in COMPARISONS or literal:
            return super().operate(op, left, right, node)
        typed = [_typed(each) for each in operands]
        if all(isinstance(each, Expr) for each in typed):
            typed = self._widened(op, typed)
            raises = self._jitted.targetoptions.get("error_model", "python") == "python"
            if op in ("divide", "floor_divide", "remainder") and raises:
                self.check(self.truth(typed[1]), ZeroDivisionError, "divides by zero")
        return super().operate(op, typed[0], None if right is None else typed[1], node)

    def _widened(self, op: str, operands: list[Expr]) -> list[Expr]:
        kinds = "".join(each.dtype.kind for each in operands)
        logical = op.startswith("bitwise")
        if len(operands) == 1 and (kinds != "b" or op == "invert"):
            return operands
        if op == "power" and kinds in ("fi", "fu"):
            return [operands[0], _typed(self.cast(operands[1], operands[0].dtype))]
        if (
            "f" in kinds
            or "c" in kinds
            or (logical and {each.dtype for each in operands} == {BOOL})
        ):
            return operands
        kinds = kinds[0] if op.endswith("shift") else kinds
        dtype = _UNSIGNED if set(kinds) == {"u"} else INT
        return [
            each if each.dtype == dtype else ir.Cast(dtype, each) if not isinstance(each, Const)
            else Const(dtype, np.array(each.value).astype(dtype).item())
            for each in operands
        ]  # fmt: skip


def _is_large(value: Expr) -> bool:
    return value.weak and value.dtype == _UNSIGNED and value is plain(value)


def _typed(value: Any) -> Any:
    """A number whose type does not yield to its neighbour's."""
    return replace(plain(value), weak=False) if isinstance(value, Expr) else value
