"""Sines, their inverses and `hypot`, as vector code within a few units in the last place."""

import math

from phasefit.translate.llvm.code import Code, Value, constant
from phasefit.translate.llvm.floats import FORMATS, is_negative, nearest_multiple, polynomial


def is_large_angle(code: Code, x: Value) -> Value:
    return code.op("fcmp ogt", code.intrinsic("fabs", x), FORMATS[x.element].largest_angle)


def sine(code: Code, x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns π/2). With x = n π/2 + r: the series for ±sin r or ±cos r."""
    form = FORMATS[x.element]
    n, quadrant = nearest_multiple(code, x, math.pi / 2)
    r, quadrant = x, code.op("add", quadrant, quarter_turns)
    for part in form.half_pi:
        r = code.intrinsic("fma", n, -part, r)
    square, terms = code.op("fmul", r, r), range(1, form.sine_terms + 2)
    odd = polynomial(code, square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms[:-1]])
    even = polynomial(code, square, [(-1) ** k / math.factorial(2 * k) for k in terms])
    sin = code.intrinsic("fmuladd", code.op("fmul", odd, square), r, r)
    cos = code.intrinsic("fmuladd", even, square, 1.0)
    swapped, negated = (code.op("icmp ne", code.op("and", quadrant, bit), 0) for bit in (1, 2))
    result = code.select(swapped, cos, code.select(code.op("fcmp oeq", x, 0.0), x, sin))
    return code.select(negated, code.op("fmul", result, -1.0), result)


def arctan2(code: Code, y: Value, x: Value) -> Value:
    """The point is reflected to an angle of at most π/8, where the series converges quickly."""
    form, (y, x) = FORMATS[x.element], code.alike(y, x)
    rise, run = code.intrinsic("fabs", y), code.intrinsic("fabs", x)
    steep = code.op("fcmp ogt", rise, run)
    small, large = code.select(steep, run, rise), code.select(steep, rise, run)
    # Only the ratio matters. Keep the sum below from overflowing, and avoid 0 / 0 and ∞ / ∞.
    scale = code.select(code.op("fcmp ogt", large, 2.0**64), constant(0.25, x.element), 1.0)
    both_infinite = code.op("fcmp oeq", small, math.inf)
    small, large = (
        code.select(both_infinite, 1.0, code.op("fmul", v, scale)) for v in (small, large)
    )
    large = code.select(code.op("fcmp oeq", large, 0.0), 1.0, large)
    turned = code.op("fcmp ogt", code.op("fmul", small, 1 / math.tan(math.pi / 8)), large)
    t = code.op(
        "fdiv",
        code.select(turned, code.op("fsub", small, large), small),
        code.select(turned, code.op("fadd", small, large), large),
    )
    square, terms = code.op("fmul", t, t), range(1, form.arctan_terms + 1)
    series = polynomial(code, square, [(-1) ** k / (2 * k + 1) for k in terms])
    angle = code.intrinsic("fmuladd", code.op("fmul", series, square), t, t)
    angle = code.select(turned, code.op("fadd", angle, math.pi / 4), angle)
    angle = code.select(steep, code.op("fsub", math.pi / 2, angle), angle)
    angle = code.select(is_negative(code, x), code.op("fsub", math.pi, angle), angle)
    return code.select(code.op("fcmp uno", x, y), math.nan, code.intrinsic("copysign", angle, y))


def arctan(code: Code, x: Value) -> Value:
    return arctan2(code, x, constant(1, x.element))


def arcsin(code: Code, x: Value) -> Value:
    return arctan2(code, x, _other_leg(code, x))


def arccos(code: Code, x: Value) -> Value:
    return arctan2(code, _other_leg(code, x), x)


def _other_leg(code: Code, x: Value) -> Value:
    """√(1 - x²), in a form that does not cancel near ±1."""
    square = code.op("fmul", code.op("fsub", 1.0, x), code.op("fadd", 1.0, x))
    return code.intrinsic("sqrt", square)


def hypot(code: Code, x: Value, y: Value) -> Value:
    """Scaled by a power of two where the squares would overflow or vanish."""
    x, y = (code.intrinsic("fabs", each) for each in code.alike(x, y))
    bias, larger = FORMATS[x.element].bias, code.select(code.op("fcmp ogt", y, x), y, x)
    edge, factor = 2.0 ** (bias // 2 - 4), 2.0 ** (3 * bias // 4)
    huge, tiny = code.op("fcmp ogt", larger, edge), code.op("fcmp olt", larger, 1 / edge)
    scale, back = (
        code.select(huge, first, code.select(tiny, constant(1 / first, x.element), 1.0))
        for first in (1 / factor, factor)
    )
    u, v = code.op("fmul", x, scale), code.op("fmul", y, scale)
    root = code.intrinsic("sqrt", code.intrinsic("fmuladd", u, u, code.op("fmul", v, v)))
    infinite = code.op("or", *(code.op("fcmp oeq", each, math.inf) for each in (x, y)))
    return code.select(infinite, math.inf, code.op("fmul", root, back))
