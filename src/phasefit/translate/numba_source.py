"""Renders the IR as Python source for numba."""

import math
from collections.abc import Sequence

import numpy as np

from phasefit.translate import ir
from phasefit.translate.render import INFIX, Renderer, indent

_TEMPLATES = {
    **{op: f"({{0}} {symbol} {{1}})" for op, symbol in INFIX.items()},
    **{op: f"math.{op}({{0}})" for op in ("erf", "erfc", "gamma", "lgamma")},
    "floor_divide": "({0} // {1})",
    "remainder": "({0} % {1})",
    "left_shift": "({0} << {1} if 0 <= {1} < 64 else {0} ^ {0})",
    "right_shift": "({0} >> {1} if 0 <= {1} < 64 else {0} >> np.uint8(63) >> np.uint8(1))",
    "logical_not": "(not {0})",
    "and": "({0} and {1})",
    "or": "({0} or {1})",
    "select": "({1} if {0} else {2})",
    "min": "({1} if {1} < {0} else {0})",
    "max": "({1} if {1} > {0} else {0})",
    "within": "(-{1} <= {0} < {1})",
    "wrap": "{0}",  # numba counts negative indices from the end by itself.
}


class NumbaRenderer(Renderer):
    header = "import math\n\nimport numba\nimport numpy as np\n"
    decorator = '@numba.njit(error_model="numpy")'

    def definition(self, name: str) -> str:
        types, parameters = self.function.types, self.function.parameters
        # numba widens integers freely, so scalars are brought to their declared types on entry.
        entry = [
            f"{self.name(each)} = {_type(kind)}({self.name(each)})"
            for each in parameters
            if isinstance(kind := types[each], np.dtype)
        ]
        head = f"def {name}({', '.join(map(self.name, parameters))}):"
        return "\n".join(
            [self.decorator, head, *indent(entry), *self._suite(self.function.body), ""]
        )

    def _suite(self, block: ir.Block) -> list[str]:
        return indent(self.block(block) or ["pass"])

    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        return f"{self.name(array)}[{', '.join(map(self.expression, indices))}]"

    def const(self, node: ir.Const) -> str:
        text = repr(node.value)
        if isinstance(node.value, float) and not math.isfinite(node.value):
            text = text.replace("inf", "np.inf").replace("nan", "np.nan")
        return f"{_type(node.dtype)}({text})"

    def extent(self, node: ir.Extent) -> str:
        return f"{self.name(node.array)}.shape[{node.axis}]"

    def cast(self, node: ir.Cast) -> str:
        return f"{_type(node.dtype)}({self.expression(node.value)})"

    def apply(self, node: ir.Apply) -> str:
        args = [self.expression(arg) for arg in node.args]
        template = _TEMPLATES.get(node.op)
        if node.op == "floor_divide" and node.dtype == ir.INT:
            template = "(-{0} if {1} == -1 else {0} // {1})"  # numba has the lowest // -1 as 0.
        elif node.op == "power" and node.dtype.kind != "f":
            template = "({0} ** {1})"  # numba's np.power goes through a float.
        text = template.format(*args) if template else f"np.{node.op}({', '.join(args)})"
        return text if node.dtype in (ir.BOOL, ir.INT, ir.FLOAT) else f"{_type(node.dtype)}({text})"

    def assign(self, node: ir.Assign) -> list[str]:
        return [f"{self.name(node.name)} = {self.expression(node.value)}"]

    def store(self, node: ir.Store) -> list[str]:
        return [f"{self.element(node.array, node.indices)} = {self.expression(node.value)}"]

    def allocate(self, node: ir.Allocate) -> list[str]:
        shape = "".join(f"{self.expression(size)}, " for size in node.shape)
        dtype = _type(self.array_type(node.array).dtype)
        return [f"{self.name(node.array)} = np.empty(({shape}), {dtype})"]

    def if_(self, node: ir.If) -> list[str]:
        lines = [f"if {self.expression(node.condition)}:", *self._suite(node.body)]
        return [*lines, "else:", *self._suite(node.orelse)] if node.orelse else lines

    def for_(self, node: ir.For) -> list[str]:
        bounds = f"{self.expression(node.start)}, {self.expression(node.stop)}, {node.step}"
        return [f"for {self.name(node.counter)} in range({bounds}):", *self._suite(node.body)]

    def while_(self, node: ir.While) -> list[str]:
        return ["while True:", *self._suite(node.body)]

    def break_(self, node: ir.Break) -> list[str]:
        return ["break"]

    def continue_(self, node: ir.Continue) -> list[str]:
        return ["continue"]

    def return_(self, node: ir.Return) -> list[str]:
        return [f"return {', '.join(map(self.expression, node.values))}".rstrip()]


def _type(dtype: np.dtype) -> str:
    return "np.bool_" if dtype == ir.BOOL else f"np.{dtype.name}"
