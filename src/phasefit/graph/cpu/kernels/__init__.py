"""A program's own code for the CPU, written as LLVM IR and compiled when a run first needs it.

The driver and the vertex functions are one module. Each direction of each edge map is another.
"""

import weakref
from collections.abc import Sequence

from phasefit.graph.cpu.kernels import pull, push, vertices
from phasefit.graph.cpu.kernels.driver import DriverFunction
from phasefit.graph.cpu.kernels.function import Function, Shape
from phasefit.graph.operators.nodes import EdgeMap, VertexMap
from phasefit.graph.operators.translation import Translation
from phasefit.translate.llvm import native

__all__ = ["Kernels", "Shape"]

_compiled: "weakref.WeakKeyDictionary[Translation, dict[Shape, Kernels]]"
_compiled = weakref.WeakKeyDictionary()


class Kernels:
    """The loaded code of one translation for one shape of graph. It lasts as long as this does."""

    def __init__(self, code: Translation, shape: Shape) -> None:
        self._code, self._shape = weakref.proxy(code), shape
        functions: list[Function] = [DriverFunction(code, shape)]
        for number, operator in enumerate(code.operators):
            if isinstance(operator, VertexMap):
                functions.append(vertices.each(code, shape, f"each{number}", operator))
            elif isinstance(operator, EdgeMap) and operator.priority:
                functions.append(
                    vertices.priority_range(code, shape, f"priority_range{number}", operator)
                )
                functions.append(vertices.release(code, shape, f"release{number}", operator))
        self._main = _load(functions)
        self._addresses = {each.name: self._main.address(each.name) for each in functions}
        self._directions: dict[tuple[int, str], tuple[native.Program, dict[str, int]]] = {}

    @classmethod
    def of(cls, code: Translation, shape: Shape) -> "Kernels":
        known = _compiled.setdefault(code, {})
        return known.get(shape) or known.setdefault(shape, cls(code, shape))

    def address(self, name: str) -> int:
        return self._addresses[name]

    def of_direction(self, number: int, direction: str) -> dict[str, int]:
        """The kernels with which an edge map pushes or pulls, by their fields in its record."""
        if (number, direction) not in self._directions:
            write = push.functions if direction == "push" else pull.functions
            functions = write(self._code, self._shape, self._code.operators[number])
            module = _load(functions)
            names = [each.name for each in functions if each.name != push.FLUSH]
            found = module, {name: module.address(name) for name in names}
            self._directions.setdefault((number, direction), found)
        return self._directions[number, direction][1]


def _load(functions: Sequence[Function]) -> native.Program:
    definitions = [each.text() for each in functions]
    own = tuple(f"@{each.name}(" for each in functions)
    declarations = {line: None for each in functions for line in each.code.declarations}
    needed = [line for line in declarations if not any(name in line for name in own)]
    return native.Program("\n".join([*needed, *definitions, "!0 = !{}"]), native.host())
