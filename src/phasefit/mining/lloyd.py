"""Lloyd's iteration: assign each row to its nearest centre, then move each centre to their mean."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from phasefit import progress
from phasefit.mining import clusters, seeding
from phasefit.mining.points import Array, Points
from phasefit.reductions.cuda.residence import on_host

# A centre within this many roundings of a row is the mean of that row's copies.
_SAME_ROW = 32
_SETTLED = 8 * float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Clustering:
    centers: NDArray
    iterations: int
    may_have_empty: bool


class _Step(NamedTuple):
    centers: Array  # After it.
    inertia: float  # Before it.
    movement: float  # The centres' squared movements, added up.
    some_empty: bool


class Lloyd:
    """For `count` clusters. `weights` are on the host."""

    def __init__(
        self,
        points: Points,
        weights: NDArray | None,
        count: int,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.points, self._weights, self._count = points, weights, count
        self.clusters = clusters.choose(points, weights, count, options)

    def start(self, method: str, random: RandomState) -> NDArray:
        """First centres, by "k-means++" or "random"."""
        if method == "random":
            return seeding.at_random(self.points, self._weights, self._count, random)
        return seeding.plus_plus(self.clusters, self._weights, self._count, random)

    def converge(
        self, centers: NDArray, max_iter: int, tolerance: float, verbose: bool = False
    ) -> Clustering:
        """Iterate until the centres' squared movements add up to no more than `tolerance`."""
        self.clusters.restart()
        for iteration, step in enumerate(self._steps(centers, max_iter, verbose), start=1):
            progress.report(iteration, "iterations", max_iter)
            if verbose:
                print(f"Iteration {iteration - 1}, inertia {step.inertia}.")
            if step.movement <= tolerance:
                break
        return Clustering(on_host(step.centers), iteration, step.some_empty)

    def sum(self, centers: Array, inertia: bool = True) -> tuple[NDArray, NDArray, float]:
        """Each cluster's sum of rows and total weight, and the inertia, on the host."""
        sums, totals, found = self.clusters.sum(self.points.placed(centers), inertia)
        return self.points.finite(on_host(sums)), on_host(totals), self.points.finite(float(found))

    def label(self, centers: NDArray) -> tuple[Array, float]:
        """Each row's cluster, left where the rows are, and the inertia."""
        labels, inertia = self.clusters.label(self.points.placed(centers))
        return labels, self.points.finite(float(inertia))

    def _steps(self, centers: Array, count: int, verbose: bool) -> Iterator[_Step]:
        done, needs_host = 0, False
        while done < count:
            ahead = min(self.points.iterations_ahead(done, centers.size), count - done)
            if needs_host or not ahead:
                steps = [self._step(on_host(centers), verbose)]
                needs_host = steps[0].some_empty
            else:
                steps = self._queue_steps(self.points.placed(centers), ahead)
                needs_host = len(steps) < ahead
            yield from steps
            done, centers = done + len(steps), steps[-1].centers if steps else centers

    def _step(self, centers: NDArray, verbose: bool) -> _Step:
        sums, totals, inertia = self.sum(centers, verbose)
        some_empty = not totals.all()
        if some_empty:
            self._refill(centers, sums, totals)
        moved = self.points.parameter(_means(sums, totals))
        # A centre without rows only copies another, so its jumps are no sign of progress.
        used = totals > 0 if some_empty else slice(None)
        movement = self.points.finite(_movement_on_host(centers[used], moved[used]))
        return _Step(moved, inertia, movement, some_empty)

    def _queue_steps(self, centers: Array, count: int) -> list[_Step]:
        """Run iterations on the card and wait once. Returns those before any that went wrong.

        An empty cluster makes its centre NaN, and so does a bad value.
        """
        xp, history, inertias = self.points.xp, [centers], []
        for _ in range(count):
            sums, totals, inertia = self.clusters.sum(history[-1])
            history.append((sums / totals[:, None]).astype(centers.dtype, copy=False))
            inertias.append(inertia)
        stacked = xp.stack(history)
        found = on_host(xp.stack([xp.stack(inertias), _movement(stacked[:-1], stacked[1:])])).T
        sound = np.isfinite(found).all(axis=1).cumprod().sum()
        return [_Step(history[n + 1], found[n, 0], found[n, 1], False) for n in range(sound)]

    def _refill(self, centers: NDArray, sums: NDArray, totals: NDArray) -> None:
        """Give each empty cluster one of the rows that their own centres serve worst."""
        points, empty = self.points, np.flatnonzero(totals == 0)
        # The mean of a row's copies differs from it by the rounding of their sum.
        rounding = _SAME_ROW * np.finfo(centers.dtype).eps + points.total * np.finfo(float).eps
        for cluster, index in zip(empty, self._farthest(centers, len(empty)), strict=False):
            row, weight = points.take([index])[0].astype(np.float64), 1.0
            if self._weights is not None:
                weight = float(points.from_holders([index], self._weights.__getitem__)[0])
            squares = np.sum((centers - row) ** 2, axis=1)
            donor = squares.argmin()
            if squares[donor] <= rounding**2 * (row @ row):
                break
            sums[donor] -= weight * row
            totals[donor] -= weight
            sums[cluster], totals[cluster] = weight * row, weight
        self.clusters.restart()

    def _farthest(self, centers: NDArray, count: int) -> list[int]:
        """Up to `count` rows of some weight that lie farthest from every centre, farthest first."""
        squares = self.clusters.squares(centers)
        if self._weights is not None:
            squares *= self._weights > 0
        rest = max(0, len(squares) - count)
        rows = np.argpartition(squares, rest)[rest:].tolist() if len(squares) else []
        found = [(squares[row], self.points.first + row) for row in rows]
        found = [entry for entries in self.points.group.gather(found) for entry in entries]
        return [row for square, row in sorted(found, reverse=True)[:count] if square > 0]


def _movement(before: Array, after: Array) -> Array:
    """The sum of the centres' squared movements, or 0 if none has moved beyond rounding.

    Where the order of a sum varies, so do a settled centre's last bits.
    """
    change = after.astype(np.float64) - before
    has_moved = (abs(change) > _SETTLED * abs(after)).any(axis=(-2, -1))
    return (change * change).sum(axis=(-2, -1)) * has_moved


@np.errstate(over="ignore")
def _movement_on_host(before: NDArray, after: NDArray) -> float:
    """As `_movement`, in fewer passes where the centres have clearly moved."""
    change = after - before
    total = float(np.vecdot(change, change).sum())
    is_clear = _SETTLED**2 * float(np.vecdot(after, after).sum()) < total < math.inf
    return total if is_clear else float(_movement(before, after))


def _means(sums: NDArray, totals: NDArray) -> NDArray:
    """A cluster that is still empty, for want of distinct rows, joins the largest."""
    if totals.all():
        return sums / totals[:, None]
    sources = np.where(totals > 0, np.arange(len(totals)), totals.argmax())
    return sums[sources] / totals[sources, None]
