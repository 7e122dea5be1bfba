"""What the vector math functions share: the constants of each float format, and small steps."""

from collections.abc import Sequence
from typing import NamedTuple

from phasefit.translate.llvm.code import Code, Value, constant

# A number with twice the precision: a float, and the small remainder that it could not hold.
Extended = tuple[Value, Value]


class Format(NamedTuple):
    integer: str
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int
    # ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
    ln2: tuple[float, float]
    # π/2 as a sum of three floats, and the largest angle that this is precise enough for.
    half_pi: tuple[float, float, float]
    largest_angle: float
    sine_terms: int
    arctan_terms: int
    erf_terms: int


FORMATS = {
    "float": Format(
        integer="i32",
        fraction_bits=23,
        bias=127,
        exp_terms=8,
        log_terms=4,
        ln2=(0.693359375, -2.1219444005469057e-4),
        half_pi=(1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
        largest_angle=2.0**17,
        sine_terms=4,
        arctan_terms=8,
        erf_terms=10,
    ),
    "double": Format(
        integer="i64",
        fraction_bits=52,
        bias=1023,
        exp_terms=14,
        log_terms=10,
        ln2=(0.6931471803691238, 1.9082149292705877e-10),
        half_pi=(1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
        largest_angle=2.0**40,
        sine_terms=7,
        arctan_terms=19,
        erf_terms=18,
    ),
}


def nearest_multiple(code: Code, x: Value, unit: float) -> tuple[Value, Value]:
    """x / unit, rounded, as a float and as an integer."""
    form = FORMATS[x.element]
    # Adding this rounds to an integer, and leaves that integer in the lowest bits.
    shifter = 1.5 * 2.0**form.fraction_bits
    shifted = code.intrinsic("fmuladd", x, 1 / unit, shifter)
    origin = code.convert("bitcast", constant(shifter, x.element), form.integer)
    integer = code.op("sub", code.convert("bitcast", shifted, form.integer), origin)
    return code.op("fsub", shifted, shifter), integer


def power_of_two(code: Code, exponent: Value, element: str) -> Value:
    form = FORMATS[element]
    field = code.op("shl", code.op("add", exponent, form.bias), form.fraction_bits)
    return code.convert("bitcast", field, element)


def polynomial(code: Code, x: Value, coefficients: Sequence[float]) -> Value:
    result = constant(coefficients[-1], x.element)
    for coefficient in reversed(coefficients[:-1]):
        result = code.intrinsic("fmuladd", result, x, coefficient)
    return result


def is_negative(code: Code, x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0.0."""
    return code.op("icmp slt", code.convert("bitcast", x, FORMATS[x.element].integer), 0)


def exact_sum(code: Code, large: Value | float, small: Value) -> Extended:
    """A sum and its rounding error (Dekker's method). `large` must be the larger term, or zero."""
    total = code.op("fadd", large, small)
    return total, code.op("fadd", code.op("fsub", large, total), small)


def exact_product(code: Code, x: Value, y: Value | float) -> Extended:
    """A product and its rounding error."""
    product = code.op("fmul", x, y)
    return product, code.intrinsic("fma", x, y, code.op("fmul", product, -1.0))


def extended_product(code: Code, x: Extended, y: tuple[Value | float, Value | float]) -> Extended:
    high, low = exact_product(code, x[0], y[0])
    return high, code.intrinsic("fmuladd", x[0], y[1], code.intrinsic("fmuladd", x[1], y[0], low))
