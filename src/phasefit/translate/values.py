"""What a Python expression can stand for while it is translated, besides a scalar."""

import ast
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from phasefit.translate.ir import Expr


@dataclass(frozen=True)
class View:
    """An array, or the part of it that some indices select, such as `x[i]` or `x[:, j]`."""

    array: str
    dtype: np.dtype
    extents: tuple[Expr, ...]
    indices: tuple[Expr | None, ...]  # None on each axis that is still free.

    @property
    def shape(self) -> tuple[Expr, ...]:
        return tuple(n for n, index in zip(self.extents, self.indices, strict=True) if not index)


@dataclass(frozen=True, eq=False)
class Static:
    """An object that is fixed at translation: a module, function, dtype, string or None."""

    value: Any


class Tensor:
    """An array that is no `View`, such as a slice or `x[i] - mean`. See `translate.arrays`."""


Value = Expr | View | Tensor | Static | tuple[Any, ...]


class Call(NamedTuple):
    """A function call whose arguments have been lowered."""

    function: Any
    args: list[Value]
    named: dict[str, Value]
    node: ast.Call
    pending: set[str]  # The arrays that the statement had read before it reached the arguments.
