"""The IR's operators on LLVM values. None can trap, whatever an idle lane holds."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from phasefit.translate.library import FLOAT_FUNCTIONS, ROUNDINGS
from phasefit.translate.llvm import exponential, trigonometric
from phasefit.translate.llvm.code import BYTES, Code, Value, constant, element_of

_ORDERS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"}
_FLOAT_OPCODES = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_FLOAT_OPCODES |= {op: f"fcmp o{order}" for op, order in _ORDERS.items()}
_FLOAT_OPCODES |= {"equal": "fcmp oeq", "not_equal": "fcmp une"}
_INTEGER_OPCODES = {"add": "add", "subtract": "sub", "multiply": "mul", "and": "and", "or": "or"}
_INTEGER_OPCODES |= {f"bitwise_{op}": op for op in ("and", "or", "xor")}
_INTEGER_OPCODES |= {"equal": "icmp eq", "not_equal": "icmp ne"}
_INTRINSICS = {op: op for op in (*ROUNDINGS, "sqrt", "copysign")} | {"absolute": "fabs"}
_EXPONENTIAL = ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "tanh", "erf")
_BRANCH_FREE = {op: getattr(exponential, op) for op in _EXPONENTIAL} | {
    op: getattr(trigonometric, op) for op in ("arcsin", "arccos", "arctan", "arctan2", "hypot")
}
# The functions of floats that become vector code. The others call the C library for each lane.
INLINE_FUNCTIONS = (*_BRANCH_FREE, "sin", "cos")
_LARGEST_MULTIPLIED_POWER = 8


def is_simple_exponent(exponent: float) -> bool:
    """Whether a constant exponent is small, and whole or half."""
    return 0 < abs(exponent) <= _LARGEST_MULTIPLIED_POWER and exponent % 0.5 == 0


class Operators:
    def __init__(self, code: Code, vector_math: bool) -> None:
        self.code, self.vector_math = code, vector_math

    def cast(self, value: Value, source: np.dtype, dtype: np.dtype) -> Value:
        code, element, signed = self.code, element_of(dtype), source.kind == "i"
        if dtype.kind == "b":
            return code.op("fcmp une" if source.kind == "f" else "icmp ne", value, 0)
        wider = dtype.itemsize > source.itemsize or source.kind == "b"
        if source.kind == "f" and dtype.kind == "f":
            return code.convert("fpext" if wider else "fptrunc", value, element)
        if source.kind == "f":
            whole = code.convert("fptosi" if dtype.kind == "i" else "fptoui", value, element)
            return code.emit(f"freeze {whole}", element, whole.lanes)
        if dtype.kind == "f":
            return code.convert("sitofp" if signed else "uitofp", value, element)
        return code.convert(("sext" if signed else "zext") if wider else "trunc", value, element)

    def apply(self, op: str, dtype: np.dtype, *args: Value) -> Value:
        """`dtype` is that of the operands."""
        code = self.code
        match op, args:
            case "select", _:
                return code.select(*args)
            case "min" | "max" | "minimum" | "maximum", (a, b):
                better = self.apply("less" if op.startswith("min") else "greater", dtype, b, a)
                if op.endswith("mum"):
                    better = code.op("or", better, code.op("fcmp uno", b, b))
                return code.select(better, b, a)
        if dtype.kind == "f":
            return self._floating(op, *args)
        return self._integer(op, dtype.kind == "i", *args)

    def _floating(self, op: str, *args: Value) -> Value:
        code, x = self.code, args[0]
        if op in _FLOAT_OPCODES:
            return code.op(_FLOAT_OPCODES[op], *args)
        if op in _INTRINSICS:
            return code.intrinsic(_INTRINSICS[op], *args)
        match op:
            case "negative":
                return code.emit(f"fneg {x}", x.element, x.lanes)
            case "isnan":
                return code.op("fcmp uno", x, x)
            case "isinf" | "isfinite":
                test = "fcmp oeq" if op == "isinf" else "fcmp olt"
                return code.op(test, code.intrinsic("fabs", x), math.inf)
            case "sin" | "cos" if self.vector_math:
                usual = trigonometric.sine(code, x, int(op == "cos"))
                large = trigonometric.is_large_angle(code, x)
                return self._unless(large, usual, lambda: self._library(op, x))
            case _ if op in _BRANCH_FREE and self.vector_math:
                return _BRANCH_FREE[op](code, *args)
            case "floor_divide" | "remainder":
                return self._float_divmod(*args)[op == "remainder"]
        return self._library("tgamma" if op == "gamma" else FLOAT_FUNCTIONS[op], *args)

    def _unless(self, rare: Value, usual: Value, general: Callable[[], Value]) -> Value:
        """A quick result, with a slow one in the lanes where it does not hold."""
        code = self.code
        room = code.variable(usual.element, usual.lanes)
        code.store(usual, room)
        with code.when(code.rarely(code.any(rare))):
            code.store(code.select(rare, general(), usual), room)
        return code.load(room, usual.element, usual.lanes)

    def fixed_power(self, dtype: np.dtype, x: Value, exponent: float) -> Value:
        """A small whole or half exponent needs only products, a root and a division."""
        code, size = self.code, abs(exponent)
        if not (self.vector_math and is_simple_exponent(exponent)):
            return self.apply("power", dtype, x, constant(exponent, x.element))
        factors = []
        if size % 1:  # pow takes -0 for 0, and minus infinity for infinity.
            x = code.select(code.op("fcmp oeq", x, -math.inf), math.inf, code.op("fadd", x, 0.0))
            factors.append(code.intrinsic("sqrt", x))
        result = reduce(partial(code.op, "fmul"), [*factors, *[x] * int(size)])
        return code.op("fdiv", 1.0, result) if exponent < 0 else result

    def _library(self, name: str, *args: Value) -> Value:
        """Call the C library, once for each lane."""
        code, element, lanes = self.code, args[0].element, max(arg.lanes for arg in args)
        name += "f" * (element == "float")
        if lanes == 1:
            return code.call_pure(name, args, element)
        readers, room = [code.spill(arg) for arg in args], code.variable(element, lanes)
        with code.count(0, lanes) as lane:
            result = code.call_pure(name, [read(lane) for read in readers], element)
            code.store(result, code.at(room, lane, element))
        return code.load(room, element, lanes)

    def _float_divmod(self, a: Value, b: Value) -> tuple[Value, Value]:
        code, rest = self.code, self._library("fmod", a, b)
        signs = code.op("xor", code.op("fcmp olt", rest, 0), code.op("fcmp olt", b, 0))
        inexact = code.op("fcmp une", rest, 0)
        adjust = code.op("and", inexact, signs)
        quotient = code.op("fdiv", code.op("fsub", a, rest), b)
        quotient = code.select(adjust, code.op("fsub", quotient, 1), quotient)
        whole = code.intrinsic("floor", quotient)
        short = code.op("fcmp ogt", code.op("fsub", quotient, whole), 0.5)
        whole = code.select(short, code.op("fadd", whole, 1), whole)
        rest = code.select(adjust, code.op("fadd", rest, b), rest)
        return (
            code.select(code.op("fcmp oeq", b, 0), code.op("fdiv", a, b), whole),
            code.select(inexact, rest, code.intrinsic("copysign", 0.0, b)),
        )

    def _integer(self, op: str, signed: bool, *args: Value) -> Value:
        code, a, b = self.code, args[0], args[-1]
        if op in _INTEGER_OPCODES:
            return code.op(_INTEGER_OPCODES[op], a, b)
        if op in _ORDERS:
            return code.op(f"icmp {'us'[signed]}{_ORDERS[op]}", a, b)
        match op:
            case "negative":
                return code.op("sub", 0, a)
            case "invert" | "logical_not":
                return code.invert(a)
            case "bit_count":
                return code.intrinsic("ctpop", a)
            case "absolute":
                return code.select(code.op("icmp slt", a, 0), code.op("sub", 0, a), a)
            case "within":
                return code.op("icmp ult", code.op("add", a, b), code.op("add", b, b))
            case "wrap":
                return code.select(code.op("icmp slt", a, 0), code.op("add", a, b), a)
            case "left_shift" | "right_shift":
                width = 8 * BYTES[a.element]
                fits = code.op("icmp ult", b, width)
                count = code.select(fits, b, width - 1)
                if signed and op == "right_shift":
                    return code.op("ashr", a, count)
                return code.select(fits, code.op("shl" if op[0] == "l" else "lshr", a, count), 0)
            case "power":
                return self._power(*code.alike(a, b))
        return self._divide(op == "remainder", signed, a, b)

    def _divide(self, wants_rest: bool, signed: bool, a: Value, b: Value) -> Value:
        code, fixed = self.code, int(b.text) if b.text.isdigit() else 0
        if fixed.bit_count() == 1:
            shift = "ashr" if signed else "lshr"
            return (
                code.op("and", a, fixed - 1)
                if wants_rest
                else code.op(shift, a, fixed.bit_length() - 1)
            )
        if max(a.lanes, b.lanes) == 1 or (fixed and a.element != "i64"):
            return self._divmod(signed, a, b)[wants_rest]
        # Vectors of integers have no division. Below 2^52, a float64 quotient rounds down alike.
        x, y = (code.convert("sitofp" if signed else "uitofp", each, "double") for each in (a, b))
        quotient = code.intrinsic("floor", code.op("fdiv", x, y))
        quotient = code.convert("trunc", code.convert("fptosi", quotient, "i64"), a.element)
        quotient = code.emit(f"freeze {quotient}", a.element, quotient.lanes)
        usual = code.op("sub", a, code.op("mul", quotient, b)) if wants_rest else quotient
        sizes = code.op("fadd", code.intrinsic("fabs", x), code.intrinsic("fabs", y))
        rare = code.op("or", code.op("fcmp oge", sizes, 2.0**52), code.op("fcmp oeq", y, 0.0))
        return self._unless(rare, usual, lambda: self._divmod(signed, a, b)[wants_rest])

    def _divmod(self, signed: bool, a: Value, b: Value) -> tuple[Value, Value]:
        code = self.code
        b = code.emit(f"freeze {b}", b.element, b.lanes)
        zero = code.op("icmp eq", b, 0)
        if not signed:
            b = code.select(zero, 1, b)
            return code.select(zero, 0, code.op("udiv", a, b)), code.op("urem", a, b)
        # The lowest integer divided by -1 would trap, as division by zero would.
        special = code.op("or", zero, code.op("icmp eq", b, -1))
        safe = code.select(special, 1, b)
        quotient = code.op("sdiv", a, safe)
        rest = code.op("sub", a, code.op("mul", quotient, safe))
        signs = code.op("icmp slt", code.op("xor", rest, safe), 0)
        adjust = code.op("and", code.op("icmp ne", rest, 0), signs)
        quotient = code.select(adjust, code.op("sub", quotient, 1), quotient)
        return (
            code.select(special, code.op("mul", a, b), quotient),
            code.select(adjust, code.op("add", rest, safe), rest),
        )

    def _power(self, base: Value, exponent: Value) -> Value:
        code, element, lanes = self.code, base.element, base.lanes
        rooms = [code.variable(element, lanes) for _ in range(3)]
        head, end = code.name("power"), code.name("powered")
        for value, room in zip(
            code.alike(constant(1, element), base, exponent), rooms, strict=True
        ):
            code.store(value, room)
        code.begin(head)
        result, base, exponent = (code.load(room, element, lanes) for room in rooms)
        code.jump_unless(code.any(code.op("icmp ne", exponent, 0)), end)
        odd = code.convert("trunc", exponent, "i1")
        code.store(code.select(odd, code.op("mul", result, base), result), rooms[0])
        code.store(code.op("mul", base, base), rooms[1])
        code.store(code.op("lshr", exponent, 1), rooms[2])
        code.jump(head)
        code.begin(end)
        return code.load(rooms[0], element, lanes)
