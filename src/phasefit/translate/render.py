"""What the renderers share: one method for each kind of node, for a back end to override."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

from phasefit.translate import ir

INFIX = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!="},
}


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Renderer(ABC):
    """`ir.Load` is rendered by `load`, `ir.If` by `if_`, and so on. Statements give lines."""

    header: ClassVar[str]  # Goes once at the top of a file of rendered functions.

    def __init__(self, function: ir.Function) -> None:
        self.function = function

    @abstractmethod
    def definition(self, name: str) -> str:
        """The whole function, under this name."""

    @abstractmethod
    def element(self, array: str, indices: Sequence[ir.Expr]) -> str:
        """An array element, to read or assign."""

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
