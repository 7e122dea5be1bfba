"""Drawing rows in proportion to a mass, such as a weight or a squared distance.

A fraction between 0 and 1 draws the row at which the running sum of mass passes that fraction of
the whole. It is found in steps, first the rank, then a block and then the row, so that no running
sum over all rows is stored.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from phasefit.mining.points import Points

BLOCKS = 256


class Masses(Protocol):
    """The masses of this rank's rows."""

    def mass(self) -> float:
        """Their sum."""

    def locate(self, targets: NDArray) -> NDArray:
        """The rows at which the running sum passes the targets."""


def draw(points: Points, masses: Masses, fractions: NDArray) -> NDArray:
    """A row for each fraction, numbered across all ranks."""
    group = points.group
    if group.size == 1:
        return masses.locate(fractions * masses.mass())
    ranks = group.gather((group.rank, masses.mass()) if points.count else None)
    holders, shares = map(np.array, zip(*filter(None, ranks), strict=True))
    places, rests = _locate(shares, fractions * shares.sum())
    is_own, rows = holders[places] == group.rank, np.zeros(len(fractions), np.intp)
    if is_own.any():
        rows[is_own] = points.first + masses.locate(rests[is_own])
    group.combine(rows)
    return rows


class InBlocks:
    """`Masses` known by their sums over blocks of `block_bits(points)`.

    `of_rows` gives the masses of the rows in a slice.
    """

    def __init__(self, points: Points, sums: NDArray, of_rows: Callable[[slice], NDArray]) -> None:
        self._size, self._sums, self._of_rows = 1 << block_bits(points), sums, of_rows

    @classmethod
    def of(cls, points: Points, masses: NDArray) -> "InBlocks":
        starts = np.arange(0, points.count, 1 << block_bits(points))
        return cls(points, np.add.reduceat(masses, starts, dtype=np.float64), masses.__getitem__)

    def mass(self) -> float:
        return self._sums.sum()

    def locate(self, targets: NDArray) -> NDArray:
        blocks, rests = _locate(self._sums, targets)
        rows = blocks * self._size
        for n, (start, rest) in enumerate(zip(rows.tolist(), rests, strict=True)):
            masses = self._of_rows(slice(start, start + self._size))
            rows[n] += search(masses.cumsum(dtype=np.float64), rest)
        return rows


def block_bits(points: Points) -> int:
    """A block has 2 to this power rows, so that there are at most `BLOCKS`."""
    return ((points.count - 1) // BLOCKS).bit_length()


def search(ends: NDArray, targets: Any) -> Any:
    """The entries in which a running sum passes the targets."""
    # Rounding may put a target past the end: it then belongs to the last entry with any mass.
    return np.minimum(ends.searchsorted(targets, "right"), ends.searchsorted(ends[-1]))


def _locate(masses: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    """The entries in which the running sum of `masses` passes the targets, and how far in."""
    ends = masses.cumsum(dtype=np.float64)
    places = search(ends, targets)
    return places, np.maximum(targets - (ends[places] - masses[places]), 0)
