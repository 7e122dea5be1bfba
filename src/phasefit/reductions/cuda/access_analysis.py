"""Access analysis: which arrays a loop reads and writes, and which parts of them a row touches.

In `labels[i] = nearest(x[i], centers)`, the arrays `x` and `labels` are accessed by row, so they
can be tiled and streamed to the card in chunks. Any row may read all of `centers`. `labels` is an
output that is fully overwritten, so its old contents need not be uploaded.
"""

import math
from collections.abc import Mapping
from functools import cached_property

from phasefit.reductions.loop import Loop
from phasefit.translate import ir
from phasefit.translate.ranges import LARGEST_EXTENT, Ranges


class AccessAnalysis(Loop):
    """A loop, with the facts about its accesses that a GPU plan needs."""

    @cached_property
    def statements(self) -> list[ir.Stmt]:
        return list(ir.walk(self.function.body))

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.function, {self.counter: (self.first_row, LARGEST_EXTENT)})

    @cached_property
    def checks(self) -> list[ir.Check]:
        return [node for node in self.statements if isinstance(node, ir.Check)]

    @cached_property
    def accesses(self) -> dict[str, list[ir.Load | ir.Store]]:
        """The loads and stores of each array that is a parameter of the loop."""
        found: dict[str, list[ir.Load | ir.Store]] = {}
        for node in self.statements:
            for part in (node, *ir.subexpressions(node)):
                if isinstance(part, ir.Load | ir.Store) and part.array in self.function.parameters:
                    found.setdefault(part.array, []).append(part)
        return found

    @cached_property
    def outputs(self) -> frozenset[str]:
        stored = {node.array for node in self.statements if isinstance(node, ir.Store)}
        return frozenset(stored & self.accesses.keys())

    @cached_property
    def by_row(self) -> frozenset[str]:
        """The arrays of which each row touches only its own slice."""
        row = ir.Var(ir.INT, self.counter)
        return frozenset(
            name
            for name, accesses in self.accesses.items()
            if name in self.spanning and all(access.indices[0] == row for access in accesses)
        )

    def size(self, name: str, first_axis: int = 0) -> int | None:
        """Return the number of elements from `first_axis` on, or None if it varies by call."""
        shape = self.array(name).shape[first_axis:]
        return None if None in shape else math.prod(size or 0 for size in shape)

    def is_overwritten(self, name: str) -> bool:
        """Return whether every row stores its whole slice of an output, and reads none of it."""
        if any(isinstance(access, ir.Load) for access in self.accesses[name]):
            return False
        return self._fills(self.function.body, name, {})

    def _fills(self, block: ir.Block, name: str, stops: Mapping[ir.Expr, int]) -> bool:
        """Return whether a block is sure to store the row's whole slice of an array.

        `stops` has the upper bound of each enclosing loop that counts from zero.
        """
        for node in block:
            if any(ir.exits((node,))):
                break
            if isinstance(node, ir.Store) and node.array == name:
                inner = node.indices[1:]
                covered = tuple(stops.get(index, index == ir.integer(0)) for index in inner)
                counters = [index for index in inner if index in stops]
                if covered == self.array(name).shape[1:] and len(set(counters)) == len(counters):
                    return True
            match node:
                case ir.For(_, counter, ir.Const(value=0), ir.Const(value=stop), 1, body) if (
                    stop > 0
                ):
                    whole = not any(ir.exits(body))
                    if whole and self._fills(body, name, {**stops, ir.Var(ir.INT, counter): stop}):
                        return True
        return False
