"""Renders the IR as CUDA C++.

An array is a pointer to elements in C order, followed by a `long long` for each extent that its
type leaves open.
"""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from phasefit.translate import ir
from phasefit.translate.library import FLOAT_FUNCTIONS, ROUNDINGS

_C_TYPES = {
    **{"bool": "bool", "float32": "float", "float64": "double"},
    **{"int8": "signed char", "int16": "short", "int32": "int", "int64": "long long"},
    **{"uint8": "unsigned char", "uint16": "unsigned short", "uint32": "unsigned"},
    "uint64": "unsigned long long",
}
_INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!="},
}
_TEMPLATES = {
    **{op: f"({{0}} {symbol} {{1}})" for op, symbol in _INFIX.items()},
    "negative": "(-{0})",
    "invert": "(~{0})",
    "logical_not": "(!{0})",
    "and": "({0} && {1})",
    "or": "({0} || {1})",
    "select": "({0} ? {1} : {2})",
}
_C_FUNCTIONS = FLOAT_FUNCTIONS | {op: op for op in ROUNDINGS}
_C_FUNCTIONS |= {"gamma": "tgamma", "absolute": "fabs"}
# NumPy's integers wrap, where C++'s signed ones may not overflow at all.
_WRAPPING = ("add", "subtract", "multiply", "negative")


def c_type(dtype: np.dtype) -> str:
    return _C_TYPES[dtype.name]


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class CudaRenderer:
    """`ir.Load` is rendered by `load`, `ir.If` by `if_`, and so on. Statements give lines."""

    header = Path(__file__).with_name("python.cuh").read_text()

    def __init__(self, function: ir.Function) -> None:
        self.function = function

    def name(self, name: str) -> str:
        """The user's names all end in an underscore, so that no keyword or name of ours clashes."""
        return re.sub(r"[^A-Za-z0-9_]", lambda match: f"u{ord(match[0]):x}", name) + "_"

    def expression(self, node: ir.Expr) -> str:
        return getattr(self, type(node).__name__.lower())(node)

    def statement(self, node: ir.Stmt) -> list[str]:
        kind = type(node).__name__.lower()
        return (getattr(self, kind, None) or getattr(self, f"{kind}_"))(node)

    def block(self, block: ir.Block) -> list[str]:
        return [line for statement in block for line in self.statement(statement)]

    def var(self, node: ir.Var) -> str:
        return self.name(node.name)

    def load(self, node: ir.Load) -> str:
        return self.element(node.array, node.indices)

    def array_type(self, name: str) -> ir.Array:
        kind = self.function.types[name]
        assert isinstance(kind, ir.Array)
        return kind

    def definition(self, name: str) -> str:
        function = self.function
        if len(function.returns) > 1:
            raise function.body[-1].where.refuse("it returns a tuple", "Return one number.")
        result = c_type(function.returns[0]) if function.returns else "void"
        parameters = ", ".join(
            part for each in function.parameters for part in self.parameter(each)
        )
        body = indent([*self.declarations(function.body), *self.block(function.body)])
        return "\n".join([f"__device__ inline {result} {name}({parameters}) {{", *body, "}", ""])

    def parameter(self, name: str) -> list[str]:
        kind = self.function.types[name]
        if not isinstance(kind, ir.Array):
            return [f"{c_type(kind)} {self.name(name)}"]
        open_axes = [axis for axis, size in enumerate(kind.shape) if size is None]
        extents = [f"long long {self.size(name, axis)}" for axis in open_axes]
        return [f"{c_type(kind.dtype)}* {self.name(name)}", *extents]

    def declarations(self, block: ir.Block) -> list[str]:
        """Declare the scalars that a block assigns and the arrays that it allocates."""
        lines = {}
        for node in ir.walk(block):
            if isinstance(node, ir.Assign) and node.name not in self.function.parameters:
                lines[node.name] = f"{c_type(node.value.dtype)} {self.name(node.name)} = 0;"
            elif isinstance(node, ir.Allocate):
                kind = self.array_type(node.array)
                if None in kind.shape:
                    raise node.where.refuse("this array's size varies", "Give it a constant size.")
                size = max(1, math.prod(filter(None, kind.shape)))
                lines[node.array] = f"{c_type(kind.dtype)} {self.name(node.array)}[{size}];"
        return list(lines.values())

    def size(self, array: str, axis: int) -> str:
        known = self.array_type(array).shape[axis]
        return f"{self.name(array)}shape{axis}" if known is None else str(known)

    def offset(self, array: str, indices: Sequence[ir.Expr]) -> str:
        """An element's position in C order."""
        text = self.expression(indices[0])
        for axis, index in enumerate(indices[1:], 1):
            text = f"({text} * {self.size(array, axis)} + {self.expression(index)})"
        return text

    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        return f"{self.name(array)}[{self.offset(array, indices)}]"

    def const(self, node: ir.Const) -> str:
        value, dtype = node.value, node.dtype
        if dtype.kind == "b":
            return "true" if value else "false"
        if dtype.kind == "f" and math.isfinite(value):
            text = repr(float(value)) + ("f" if dtype == np.float32 else "")
        elif dtype.kind == "f":
            special = "py::not_a_number()" if math.isnan(value) else "py::infinity()"
            text = f"({c_type(dtype)}){'-' if value < 0 else ''}{special}"
        elif dtype == ir.INT:
            text = f"{value}LL" if value > -(2**63) else f"{value + 1}LL - 1"
        else:
            text = f"({c_type(dtype)}){value}{'ULL' if dtype.kind == 'u' else ''}"
        return text if text[0].isdigit() else f"({text})"

    def extent(self, node: ir.Extent) -> str:
        return f"(long long){self.size(node.array, node.axis)}"

    def cast(self, node: ir.Cast) -> str:
        return f"(({c_type(node.dtype)}){self.expression(node.value)})"

    def apply(self, node: ir.Apply) -> str:
        op, dtype = node.op, node.args[-1].dtype
        args = [self.expression(arg) for arg in node.args]
        if dtype.kind == "f" and op in _C_FUNCTIONS:
            return _call(_C_FUNCTIONS[op] + ("f" if dtype == np.float32 else ""), args)
        if op not in _TEMPLATES or (op in _WRAPPING and dtype.kind != "f" and not node.weak):
            return _call(f"py::{op}<{c_type(dtype)}>", args)
        text = _TEMPLATES[op].format(*args)
        narrow = node.dtype.kind in "iu" and node.dtype.itemsize < 4
        return f"(({c_type(dtype)}){text})" if narrow else text

    def assign(self, node: ir.Assign) -> list[str]:
        return [f"{self.name(node.name)} = {self.expression(node.value)};"]

    def store(self, node: ir.Store) -> list[str]:
        return [f"{self.element(node.array, node.indices)} = {self.expression(node.value)};"]

    def allocate(self, node: ir.Allocate) -> list[str]:
        return []  # See `declarations`.

    def braces(self, head: str, block: ir.Block) -> list[str]:
        return [f"{head} {{", *indent(self.block(block)), "}"]

    def if_(self, node: ir.If) -> list[str]:
        lines = self.braces(f"if ({self.expression(node.condition)})", node.body)
        return lines[:-1] + self.braces("} else", node.orelse) if node.orelse else lines

    def for_(self, node: ir.For) -> list[str]:
        counter, start, stop = (
            self.name(node.counter),
            *map(self.expression, (node.start, node.stop)),
        )
        if not isinstance(node.stop, ir.Const):
            start, stop = f"{start}, {counter}stop = {stop}", f"{counter}stop"
        test = f"{counter} {'<' if node.step > 0 else '>'} {stop}"
        head = f"for (long long {counter} = {start}; {test}; {counter} += {node.step})"
        return self.braces(head, node.body)

    def while_(self, node: ir.While) -> list[str]:
        return self.braces("while (true)", node.body)

    def break_(self, node: ir.Break) -> list[str]:
        return ["break;"]

    def continue_(self, node: ir.Continue) -> list[str]:
        return ["continue;"]

    def return_(self, node: ir.Return) -> list[str]:
        return [f"return {self.expression(node.values[0])};" if node.values else "return;"]


def _call(function: str, args: Iterable[str]) -> str:
    return f"{function}({', '.join(args)})"
