"""Exponentials, logarithms and their relatives, as vector code without branches.

Each function takes LLVM values, scalar or vector, and is within a few units in the last place. The
method is the usual one: reduce the argument to a small range, and sum a series there.
"""

import functools
import math

from phasefit.translate.llvm.code import Code, Value, constant
from phasefit.translate.llvm.floats import (
    FORMATS,
    Extended,
    exact_sum,
    extended_product,
    is_negative,
    nearest_multiple,
    polynomial,
    power_of_two,
)

# Constants in extended precision.
_TWO_THIRDS = 0.6666666666666666, 3.700743415417188e-17
_LOG10_OF_E = 0.4342944819032518, 1.098319650216765e-17


def exp(code: Code, x: Value) -> Value:
    """With x = n ln 2 + r and |r| <= ln 2 / 2: Taylor's series for e^r, times 2^n."""
    n, exponent, r = _reduced(code, x)
    r = code.intrinsic("fmuladd", n, -FORMATS[x.element].ln2[1], r)
    return _scaled(code, polynomial(code, r, _exp_series(x, 0)), exponent)


def expm1(code: Code, x: Value) -> Value:
    """2^n (e^r - 1) + (2^n - 1), where the series for e^r - 1 has no 1 to cancel."""
    form = FORMATS[x.element]
    limit = (form.bias + 1.25) * math.log(2)
    n, exponent, r = _reduced(code, x, (-40.0, limit))
    r = code.intrinsic("fmuladd", n, -form.ln2[1], r)
    series = code.op("fmul", polynomial(code, r, _exp_series(x, 1)), r)
    half_scale = power_of_two(code, code.op("sub", exponent, 1), x.element)  # 2^n may overflow.
    half = code.intrinsic("fmuladd", series, half_scale, code.op("fsub", half_scale, 0.5))
    is_tiny = code.op("fcmp olt", code.intrinsic("fabs", x), 2.0**-60)
    return code.select(is_tiny, x, code.op("fadd", half, half))


def exp2(code: Code, x: Value) -> Value:
    return power(code, constant(2, x.element), x)


def _reduced(
    code: Code, x: Value, limits: tuple[float, float] | None = None
) -> tuple[Value, Value, Value]:
    """Split x, clamped to `limits`, into n ln 2 + r.

    Returns n as a float, n as an integer, and r. Only the first part of ln 2 is subtracted.
    """
    form = FORMATS[x.element]
    beyond = (form.bias + form.fraction_bits + 2) * math.log(2)
    low, high = limits or (-beyond, beyond)
    x = code.select(code.op("fcmp olt", x, low), low, x)
    x = code.select(code.op("fcmp ogt", x, high), high, x)
    n, exponent = nearest_multiple(code, x, math.log(2))
    return n, exponent, code.intrinsic("fmuladd", n, -form.ln2[0], x)


def _exp_series(x: Value, skipped: int) -> list[float]:
    """The coefficients of e^x for x's format, without the first `skipped` of them."""
    terms = FORMATS[x.element].exp_terms + (skipped > 0)
    return [1 / math.factorial(k) for k in range(skipped, terms)]


def _scaled(code: Code, x: Value, exponent: Value) -> Value:
    """x 2^exponent. It takes two steps, so that overflow and underflow come from a product."""
    half = code.op("ashr", exponent, 1)
    for part in (half, code.op("sub", exponent, half)):
        x = code.op("fmul", x, power_of_two(code, part, x.element))
    return x


def log(code: Code, x: Value) -> Value:
    """With x = 2^n m and m near 1: n ln 2 + log m."""
    n, f = _exponent_and_fraction(code, x)
    result = _log_near_one(code, f)
    for part in reversed(FORMATS[x.element].ln2):
        result = code.intrinsic("fmuladd", n, part, result)
    return _with_log_limits(code, x, result)


def log2(code: Code, x: Value) -> Value:
    """n + log m / ln 2, which is exact for powers of two."""
    n, f = _exponent_and_fraction(code, x)
    result = code.intrinsic("fmuladd", _log_near_one(code, f), 1 / math.log(2), n)
    return _with_log_limits(code, x, result)


def log10(code: Code, x: Value) -> Value:
    """Computed in extended precision, so that it is exact for powers of ten."""
    wide = code.convert("fpext", x, "double")
    if x.element == "float":
        return code.convert("fptrunc", code.op("fmul", log(code, wide), _LOG10_OF_E[0]), "float")
    parts = extended_product(code, _extended_log(code, x), _LOG10_OF_E)
    return _with_log_limits(code, x, code.op("fadd", *parts))


def _exponent_and_fraction(code: Code, x: Value) -> tuple[Value, Value]:
    """The floats n and f with x = 2^n (1 + f), where 1 + f is between √½ and √2."""
    form, element = FORMATS[x.element], x.element
    tiny = code.op("fcmp olt", x, 2.0 ** (1 - form.bias))
    normal = code.select(tiny, code.op("fmul", x, 2.0**form.fraction_bits), x)
    bits = code.convert("bitcast", normal, form.integer)
    lowest = code.convert("bitcast", constant(math.sqrt(0.5), element), form.integer)
    exponent = code.op("ashr", code.op("sub", bits, lowest), form.fraction_bits)
    scaled = code.op("sub", bits, code.op("shl", exponent, form.fraction_bits))
    f = code.op("fsub", code.convert("bitcast", scaled, element), 1.0)
    n = code.convert("sitofp", code.convert("trunc", exponent, "i32"), element)
    return code.select(tiny, code.op("fsub", n, form.fraction_bits), n), f


def _log_near_one(code: Code, f: Value) -> Value:
    """log(1 + f) = 2 artanh(s), where s = f / (2 + f)."""
    form = FORMATS[f.element]
    s = code.op("fdiv", f, code.op("fadd", f, 2.0))
    square = code.op("fmul", s, s)
    series = polynomial(code, square, [2 / (2 * k + 3) for k in range(form.log_terms)])
    # 2s = f - sf, which keeps the rounding of s out of the leading term.
    correction = code.op("fsub", code.op("fmul", square, series), f)
    return code.intrinsic("fmuladd", s, correction, f)


def _extended_log(code: Code, x: Value) -> Extended:
    """The logarithm of a positive float64, to about 64 bits: 2s + ⅔s³ are both extended."""
    (n, f), ln2 = _exponent_and_fraction(code, x), FORMATS["double"].ln2
    divisor, divisor_low = exact_sum(code, 2.0, f)
    inverse = code.op("fdiv", 1.0, divisor)
    s = code.op("fmul", f, inverse)
    minus_s = code.op("fmul", s, -1.0)
    rest = code.intrinsic("fma", minus_s, divisor, f)
    s_low = code.op("fmul", code.intrinsic("fmuladd", minus_s, divisor_low, rest), inverse)
    square = extended_product(code, (s, s_low), (s, s_low))
    cube = extended_product(code, square, (s, s_low))
    term, term_low = extended_product(code, cube, _TWO_THIRDS)
    series = polynomial(code, square[0], [2 / (2 * k + 5) for k in range(11)])
    tail = code.intrinsic("fmuladd", code.op("fmul", cube[0], square[0]), series, term_low)
    low = code.intrinsic("fmuladd", n, ln2[1], code.op("fadd", s_low, s_low))
    high = code.op("fmul", n, ln2[0])
    for part in (code.op("fadd", s, s), term, tail):
        high, error = exact_sum(code, high, part)
        low = code.op("fadd", low, error)
    return exact_sum(code, high, low)


def _with_log_limits(code: Code, x: Value, result: Value) -> Value:
    """A logarithm, corrected where x is infinite, zero, negative or NaN."""
    result = code.select(code.op("fcmp oeq", x, math.inf), x, result)
    result = code.select(code.op("fcmp oeq", x, 0.0), -math.inf, result)
    return code.select(code.op("fcmp ult", x, 0.0), math.nan, result)


def log1p(code: Code, x: Value) -> Value:
    """The logarithm of the rounded 1 + x, corrected by what the rounding lost."""
    u = code.op("fadd", x, 1.0)
    lost = code.op("fdiv", code.op("fsub", x, code.op("fsub", u, 1.0)), u)
    result = code.op("fadd", log(code, u), code.select(code.op("fcmp uno", lost, lost), 0.0, lost))
    return code.intrinsic("copysign", result, x)


def power(code: Code, x: Value, y: Value) -> Value:
    """e^(y log |x|), with C's rules for signs and limits.

    The steps have extra precision, so a power that a float can hold, such as 10³, is exact.
    """
    size = code.intrinsic("fabs", x)
    if x.element == "float":
        base, exponent = (code.convert("fpext", each, "double") for each in (size, y))
        result = code.convert(
            "fptrunc", exp(code, code.op("fmul", log(code, base), exponent)), "float"
        )
    else:
        high, low = _extended_log(code, size)
        logarithm = _with_log_limits(code, size, high), low
        result = _extended_exp(code, *extended_product(code, logarithm, (y, 0.0)))
    half = code.op("fmul", y, 0.5)
    is_whole, is_even = (code.op("fcmp oeq", code.intrinsic("rint", v), v) for v in (y, half))
    result = code.select(code.op("fcmp oeq", size, 1.0), 1.0, result)
    flips = code.op("and", is_negative(code, x), code.op("xor", is_whole, is_even))
    result = code.select(flips, code.op("fmul", result, -1.0), result)
    below_zero = code.op("and", code.op("fcmp olt", x, 0.0), code.op("fcmp ogt", x, -math.inf))
    result = code.select(code.op("and", below_zero, code.invert(is_whole)), math.nan, result)
    return code.select(code.op("fcmp oeq", y, 0.0), 1.0, result)


def _extended_exp(code: Code, high: Value, low: Value) -> Value:
    """e^(high + low) for float64. The leading 1 + r is summed exactly, so it rounds only once."""
    low = code.select(code.op("fcmp olt", code.intrinsic("fabs", high), 1000.0), low, 0.0)
    n, exponent, r = _reduced(code, high)
    r, r_low = exact_sum(code, r, code.intrinsic("fmuladd", n, -FORMATS["double"].ln2[1], low))
    head, error = exact_sum(code, 1.0, r)
    series = polynomial(code, r, _exp_series(r, 2))
    tail = code.intrinsic("fmuladd", r_low, head, error)
    tail = code.intrinsic("fmuladd", code.op("fmul", r, r), series, tail)
    return _scaled(code, code.op("fadd", head, tail), exponent)


def tanh(code: Code, x: Value) -> Value:
    """t / (t + 2), with t = e^(2|x|) - 1."""
    twice = code.op("fmul", code.intrinsic("fabs", x), 2.0)
    t = expm1(code, code.select(code.op("fcmp ogt", twice, 40.0), 40.0, twice))
    return code.intrinsic("copysign", code.op("fdiv", t, code.op("fadd", t, 2.0)), x)


def erf(code: Code, x: Value) -> Value:
    """Below 1, Taylor's series. Above, 1 - g e^(-x²), where g is smooth enough to interpolate."""
    terms = FORMATS[x.element].erf_terms
    size = code.intrinsic("fabs", x)
    size = code.select(code.op("fcmp ogt", size, 6.0), 6.0, size)  # There it rounds to 1.
    square = code.op("fmul", size, size)
    series = [
        2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(terms)
    ]
    small = code.op("fmul", size, polynomial(code, square, series))
    # Clenshaw's recurrence, in a variable t that maps [1, 6] onto [-1, 1].
    t = code.op("fsub", 2.6, code.op("fdiv", 14.4, code.op("fadd", size, 3.0)))
    first, *others = _scaled_erfc(terms)
    twice, later, latest = code.op("fadd", t, t), constant(0, x.element), constant(0, x.element)
    for coefficient in reversed(others):
        step = code.intrinsic("fmuladd", twice, later, code.op("fsub", coefficient, latest))
        later, latest = step, later
    g = code.intrinsic("fmuladd", t, later, code.op("fsub", first, latest))
    large = code.op("fsub", 1.0, code.op("fmul", g, exp(code, code.op("fmul", square, -1.0))))
    return code.intrinsic("copysign", code.select(code.op("fcmp olt", size, 1.0), small, large), x)


@functools.cache
def _scaled_erfc(terms: int) -> list[float]:
    """Chebyshev's coefficients for erfc(x) e^(x²), with x = 14.4 / (2.6 - t) - 3."""
    angles = [math.pi * (k + 0.5) / terms for k in range(terms)]
    points = [14.4 / (2.6 - math.cos(angle)) - 3 for angle in angles]
    samples = [(a, math.erfc(x) * math.exp(x * x)) for a, x in zip(angles, points, strict=True)]
    return [
        (2 if n else 1) / terms * math.fsum(math.cos(n * angle) * value for angle, value in samples)
        for n in range(terms)
    ]
