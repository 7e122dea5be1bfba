"""The built-in, `math` and NumPy functions that translated code may call."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from phasefit.translate import ir
from phasefit.translate.arithmetic import COMPARISONS, Arithmetic, is_supported, promote
from phasefit.translate.ir import BOOL, FLOAT, INT, Apply, Const, Expr

# NumPy's names, each with the name that `math` and C have for it.
FLOAT_FUNCTIONS = {
    **{name: name for name in ("sqrt", "cbrt", "exp", "exp2", "expm1", "hypot", "fmod")},
    **{name: name for name in ("log", "log2", "log10", "log1p", "copysign")},
    **{name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: name for name in ("erf", "erfc", "gamma", "lgamma")},
    "power": "pow",
}
ROUNDINGS = ("floor", "ceil", "trunc", "rint")
CLASSIFIERS = ("isnan", "isinf", "isfinite")
_OPERATORS: tuple[str, ...] = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "floor_divide",
    "remainder",
    "power",
)
_OPERATORS += ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")


def scalar_function(function: Any) -> Callable[..., Expr] | None:
    """How to translate a call, given an `Arithmetic` and scalar arguments."""
    if isinstance(function, type) and issubclass(function, np.generic):
        dtype = np.dtype(function)
        return partial(_construct, dtype) if is_supported(dtype) else None
    special = _SPECIAL_RULES.get(scipy_name(function))
    return next((rule for known, rule in _RULES.items() if known is function), special)


def scipy_name(function: Any) -> str:
    """A function's name in `scipy.special`, or "". This does not import SciPy."""
    name = getattr(function, "__name__", "")
    return name if getattr(sys.modules.get("scipy.special"), name, None) is function else ""


def _construct(dtype: np.dtype, build: Arithmetic, value: Expr) -> Expr:
    exact = value.weak or value.dtype.kind == "f"
    return replace((build.convert if exact else build.cast)(value, dtype), weak=False)


def _python(dtype: np.dtype, build: Arithmetic, value: Expr) -> Expr:
    return replace(build.convert(value, dtype), weak=True)


def _float_function(op: str, raises: bool, count: int) -> Callable[..., Expr]:
    if count == 1:
        return lambda build, x: build.function(op, [x], raises)
    return lambda build, x, y: build.function(op, [x, y], raises)


def _round(op: str, build: Arithmetic, value: Expr) -> Expr:
    return Apply(value.dtype, op, (value,)) if value.dtype.kind == "f" else value


def _round_to_int(op: str, build: Arithmetic, value: Expr) -> Expr:
    return _python(INT, build, _round(op, build, value))


def _classify(op: str, weak: bool, build: Arithmetic, value: Expr) -> Expr:
    if value.dtype.kind != "f":
        return Const(BOOL, op == "isfinite", weak=weak)
    return Apply(BOOL, op, (value,), weak=weak)


def _extreme(op: str, build: Arithmetic, first: Expr, second: Expr, *rest: Expr) -> Expr:
    return reduce(partial(build.choose, op), (second, *rest), first)


def _numpy_extreme(op: str, build: Arithmetic, left: Expr, right: Expr) -> Expr:
    dtype = promote(left, right)
    op = op if dtype.kind == "f" else op[:3]
    return Apply(dtype, op, (build.convert(left, dtype), build.convert(right, dtype)))


def _log(build: Arithmetic, value: Expr, base: Expr | None = None) -> Expr:
    result = build.function("log", [value], raises=True)
    return build.binary("divide", result, _log(build, base)) if base else result


def _hypot(build: Arithmetic, first: Expr, second: Expr, *rest: Expr) -> Expr:
    return reduce(lambda a, b: build.function("hypot", [a, b], True), (second, *rest), first)


def _scale(factor: float, build: Arithmetic, value: Expr) -> Expr:
    return build.binary("multiply", _python(FLOAT, build, value), Const(FLOAT, factor, weak=True))


def _clip(build: Arithmetic, value: Expr, low: Expr, high: Expr) -> Expr:
    return _numpy_extreme("minimum", build, _numpy_extreme("maximum", build, value, low), high)


def _logical(op: str, build: Arithmetic, left: Expr, right: Expr) -> Expr:
    return ir.predicate(op, build.truth(left), build.truth(right))


def _operator(op: str, build: Arithmetic, left: Expr, right: Expr) -> Expr:
    if op in COMPARISONS:
        return replace(build.compare(op, left, right), weak=False)
    return build.binary(op, *_strong(build, left, right))


def _unary(op: str, build: Arithmetic, value: Expr) -> Expr:
    return build.unary(op, replace(value, weak=False))


def _where(build: Arithmetic, condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    first, second = (build.hold(value) for value in _strong(build, if_true, if_false))
    return Apply(first.dtype, "select", (build.truth(condition), first, second))


def _sign(build: Arithmetic, value: Expr) -> Expr:
    result = value = build.hold(replace(value, weak=False))
    for op, sign in (("greater", 1), ("less", -1))[: 1 + (value.dtype.kind in "if")]:
        beyond = build.compare(op, value, ir.integer(0))
        result = Apply(value.dtype, "select", (beyond, Const(value.dtype, sign), result))
    return result


def _numpy_scale(factor: float, build: Arithmetic, value: Expr) -> Expr:
    return _operator("multiply", build, value, Const(FLOAT, factor, weak=True))


def _log_add_exp(build: Arithmetic, left: Expr, right: Expr) -> Expr:
    left, right = (build.hold(_numpy_scale(1.0, build, value)) for value in (left, right))
    gap = build.unary("negative", build.unary("absolute", build.binary("subtract", left, right)))
    # Equal infinities have no difference.
    gap = _where(build, build.compare("equal", left, right), ir.integer(0), gap)
    rest = build.function("log1p", [build.function("exp", [gap], False)], False)
    return build.binary("add", _numpy_extreme("maximum", build, left, right), rest)


def _logistic(build: Arithmetic, value: Expr) -> Expr:
    one, power = ir.integer(1), build.function("exp", [_numpy_scale(-1.0, build, value)], False)
    return build.binary("divide", one, build.binary("add", one, power))


def _normal_cdf(build: Arithmetic, value: Expr) -> Expr:
    tail = build.function("erfc", [_numpy_scale(-math.sqrt(0.5), build, value)], False)
    return _numpy_scale(0.5, build, tail)


def _x_log_y(build: Arithmetic, x: Expr, y: Expr) -> Expr:
    x, y = (build.hold(_numpy_scale(1.0, build, value)) for value in (x, y))
    product = build.binary("multiply", x, build.function("log", [y], False))
    is_zero = build.compare("equal", x, ir.integer(0)), build.compare("equal", y, y)
    return _where(build, ir.predicate("bitwise_and", *is_zero), ir.integer(0), product)


def _rules() -> dict[Any, Callable[..., Expr]]:
    rules: dict[Any, Callable[..., Expr]] = {}
    for op, name in FLOAT_FUNCTIONS.items():
        count = getattr(np, op).nin if hasattr(np, op) else 1
        rules[getattr(math, name)] = _float_function(op, True, count)
        if hasattr(np, op) and op not in ("power", "fmod"):
            rules[getattr(np, op)] = _float_function(op, False, count)
    for op in ROUNDINGS:
        rules[getattr(np, op)] = partial(_round, op)
        rules[getattr(math, op, round)] = partial(_round_to_int, op)
    for op in CLASSIFIERS:
        rules[getattr(np, op)] = partial(_classify, op, False)
        rules[getattr(math, op)] = partial(_classify, op, True)
    for op in (*_OPERATORS, *COMPARISONS):
        rules[getattr(np, op)] = partial(_operator, op)
    for op in ("negative", "invert"):
        rules[getattr(np, op)] = partial(_unary, op)
    for function in (np.radians, np.deg2rad):
        rules[function] = partial(_numpy_scale, math.pi / 180)
    for inverse in (np.degrees, np.rad2deg):
        rules[inverse] = partial(_numpy_scale, 180 / math.pi)
    return rules | {
        int: partial(_python, INT),
        float: partial(_python, FLOAT),
        bool: partial(_python, BOOL),
        abs: lambda build, x: build.unary("absolute", x),
        pow: lambda build, x, y: build.binary("power", x, y),
        min: partial(_extreme, "min"),
        max: partial(_extreme, "max"),
        math.fabs: lambda build, x: build.unary("absolute", _python(FLOAT, build, x)),
        math.log: _log,
        math.hypot: _hypot,
        math.radians: partial(_scale, math.pi / 180),
        math.degrees: partial(_scale, 180 / math.pi),
        np.absolute: lambda build, x: replace(build.unary("absolute", x), weak=False),
        np.square: lambda build, x: replace(build.binary("multiply", x, x), weak=False),
        np.fabs: lambda build, x: build.unary("absolute", _numpy_scale(1.0, build, x)),
        np.round: partial(_round, "rint"),
        np.sign: _sign,
        np.where: _where,
        np.logaddexp: _log_add_exp,
        np.logical_not: lambda build, x: ir.predicate("logical_not", build.truth(x)),
        np.logical_xor: partial(_logical, "bitwise_xor"),
        np.minimum: partial(_numpy_extreme, "minimum"),
        np.maximum: partial(_numpy_extreme, "maximum"),
        np.clip: _clip,
        np.logical_and: partial(_logical, "bitwise_and"),
        np.logical_or: partial(_logical, "bitwise_or"),
    }


def _strong(build: Arithmetic, *values: Expr) -> list[Expr]:
    return [replace(build.convert(value, promote(*values)), weak=False) for value in values]


_RULES = _rules()
_SPECIAL_RULES: dict[str, Callable[..., Expr]] = {
    **{name: _float_function(name, False, 1) for name in ("erf", "erfc", "gamma")},
    "gammaln": _float_function("lgamma", False, 1),
    "expit": _logistic,
    "ndtr": _normal_cdf,
    "xlogy": _x_log_y,
}
