"""A loop that has been proved a reduction: all that a back end is told, and all it must offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from phasefit.translate import ir

Arguments = Mapping[str, Any]


@dataclass(frozen=True)
class Total:
    """How a reduction object's updates are combined, and in which type."""

    op: str  # add, multiply, min, max, bitwise_and, bitwise_or or bitwise_xor.
    dtype: np.dtype
    identity: Any

    @classmethod
    def of(cls, op: str, stored: np.dtype) -> "Total":
        whole = stored if stored in (ir.BOOL, np.uint64) else ir.INT
        dtype: Any = ir.FLOAT if stored.kind == "f" else whole
        if op in ("min", "max"):
            ends = (
                (-np.inf, np.inf)
                if dtype.kind == "f"
                else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            )
            return cls(op, dtype, ends[op == "min"])
        zero = dtype.type(0)
        return cls(
            op, dtype, (~zero if op == "bitwise_and" else dtype.type(op == "multiply")).item()
        )

    @cached_property
    def _ufunc(self) -> np.ufunc:
        return getattr(np, {"min": "minimum", "max": "maximum"}.get(self.op, self.op))

    def combine(self, left: Any, right: Any, out: np.ndarray | None = None) -> Any:
        """A NaN that an object starts with stays, and no other reaches a minimum or maximum."""
        return self._ufunc(left, right, out=out, casting="unsafe")

    def fold(self, copies: np.ndarray) -> np.ndarray:
        """Combine the rows of a table."""
        return copies[0] if len(copies) == 1 else self._ufunc.reduce(copies, axis=0)


@dataclass(frozen=True, eq=False)
class Loop:
    """`function.body` is run once for each value of `counter`, in any order.

    The function's parameters are all that it takes from outside. Reduction objects are touched
    only by `Accumulate`, and a scalar one is an array of one element. No two rows touch the same
    element of an array that is stored to.
    """

    function: ir.Function
    counter: str
    totals: Mapping[str, Total]
    first_row: int = -(2**62)  # No row is lower.
    spanning: frozenset[str] = frozenset()  # Arrays that have every row on their first axis.
    user_names: Mapping[str, str] = field(default_factory=dict)  # What the user calls each name.

    def array(self, name: str) -> ir.Array:
        kind = self.function.types[name]
        assert isinstance(kind, ir.Array)
        return kind


class RowError(Exception):
    """A check failed, for this value of the loop's counter."""

    def __init__(self, check: ir.Check, row: int) -> None:
        super().__init__(check, row)
        self.check, self.row = check, row


class Kernel(Protocol):
    """A back end's form of one loop, made from the `Loop` and the user's options.

    `arguments` has a value for each of the loop's parameters, and `rows` has a step of one.
    """

    def space(self) -> dict[str, Sequence[Any]]:
        """The values that each option may take, its default first."""

    def source(self, arguments: Arguments, rows: range) -> str: ...

    def explain(self, arguments: Arguments, rows: range) -> list[str]: ...

    def compile(self, arguments: Arguments, rows: range) -> None: ...

    def run(self, arguments: Arguments, rows: range) -> dict[str, np.ndarray]:
        """Store the outputs, and return each object's total over `rows`, begun at its identity."""
