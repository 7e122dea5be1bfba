"""The passes of k-means on the CPU, skipping the rows whose centre cannot have changed.

Each row keeps a margin: by at least how much every other centre is farther than its own (Hamerly,
2010). When the centres move, the margin shrinks by its own centre's move and by the largest move of
another. Only rows with no margin left are measured again, and the clusters' sums are corrected for
those that change cluster. The bounds are exact, so the answer is Lloyd's.

For example, a row lies 2 from its centre and 5 from the next, so its margin is 3. If its centre
moves by 0.5 and no other by more than 1, a margin of 1.5 is left and the row is skipped.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasefit.mining.cpu import simd
from phasefit.mining.cpu.distances import (
    QUEUED_ROWS,
    Batch,
    Centers,
    Matrix,
    Packer,
    add_row,
    batch_of,
    error_of,
    inlined,
    kernel,
    make_precise,
    matrix_of,
    measure,
    read_only,
    squared_distance,
    weight_of,
)
from phasefit.mining.cpu.seeds import PrunedSeeds
from phasefit.mining.cpu.shares import SHARES_PER_THREAD, Shares
from phasefit.mining.points import Points

# `transform` measures a distance again if its square's error may be above this share of it.
_PRECISION = 2e-4
_PADDING = 16  # Values between two shares' sums, so that they are on different cache lines.


class _Sums(NamedTuple):
    """For each share and cluster: the rows' weighted sum, their weight, and how many have any."""

    rows: NDArray
    weights: NDArray
    members: NDArray


class BoundedClusters:
    """See `clusters.Clusters`. Each call starts from the labels and margins of the last."""

    def __init__(self, points: Points, weights: NDArray | None, count: int) -> None:
        self.points, self.weights = points, weights
        self._matrix, self._packer = matrix_of(points), Packer(points, count)
        self._weights = read_only(np.zeros(0, points.dtype) if weights is None else weights)
        # Each share has sums of its own. If those are cheap, more shares even out the load.
        size, values = count * points.width, points.count * points.stored_per_row
        shares = threads = points.threads_with_copies(8 * size)
        if threads > 1 and 64 * SHARES_PER_THREAD * threads * size < values:
            shares *= SHARES_PER_THREAD
        self._shares = Shares(points.count, shares, threads)
        self._batches = self._packer.batches(threads)
        # The vector instructions in a pass that compares each row with all centres, or with one.
        vectors = 1 + count * points.dtype.itemsize // simd.REGISTER_BYTES
        self._full_cost = 40 * points.count + (values + 4 * points.count) * vectors
        self._single_cost = 10 * points.count + values / 4
        self.restart()

    def restart(self) -> None:
        self._centers: Centers | None = None
        self._labels = self._margins = np.zeros(0)

    def seeds(self, count: int, trials: int) -> PrunedSeeds:
        self.restart()
        return PrunedSeeds(self.points, self._weights, count, trials)

    def variance(self) -> float:
        points = self.points
        anchor = Packer(points, 1).pack(points.anchor()[None])
        sums = np.zeros((self._shares.count, points.width + _PADDING))
        self._shares.run(_sum_moments, self._single_cost, self._matrix, anchor, sums)
        totals = sums.sum(axis=0)[: points.width + 1] / points.total
        points.combine(totals)
        shift = points.finite(totals)[:-1] - anchor.values[0]
        return max(totals[-1] - shift @ shift, 0) / points.width

    def sum(self, centers: NDArray, inertia: bool = True) -> tuple[NDArray, NDArray, float]:
        self._assign(centers, len(centers))
        sums, totals, members = (each.sum(axis=0)[: len(centers)] for each in self._sums)
        if not members.all():  # What the corrections leave of an empty cluster is rounding.
            sums[members == 0], totals[members == 0] = 0, 0
        self.points.combine(sums, totals)
        return sums, totals, self._inertia() if inertia else 0.0

    def label(self, centers: NDArray) -> tuple[NDArray, float]:
        self._assign(centers, 0)
        found = self._labels, self._inertia()
        self.restart()  # The labels now belong to the caller.
        return found

    def measure(self, centers: NDArray, distances: NDArray) -> float:
        arguments = self._matrix, self._packer.pack(centers), self._batches, distances
        checks = np.zeros(self._shares.count)
        self._shares.run(_fill_distances, self._full_cost, *arguments, checks)
        return checks.sum()

    def squares(self, centers: NDArray) -> NDArray:
        squares = np.empty(self.points.count, self.points.dtype)
        self._sum_squares(squares)
        return squares

    def _assign(self, centers: NDArray, summed: int) -> None:
        """Bring the labels up to date. After a restart, begin sums for `summed` clusters."""
        points = self.points
        if self._centers is None:
            self._labels = np.full(points.count, len(centers), np.int32)  # None as yet.
            self._margins = np.zeros(points.count, points.dtype)
            shape = self._shares.count, summed + _PADDING
            padded = summed and summed + _PADDING // points.width
            rows = np.zeros((self._shares.count, padded, points.width))
            self._sums = _Sums(rows, np.zeros(shape), np.zeros(shape, np.intp))
            shrinkage = np.zeros(len(centers) + 1, points.dtype)
        else:
            shrinkage = _shrinkage(self._centers.values, centers)
        self._centers = self._packer.pack(centers)
        arrays = self._weights, shrinkage, self._labels, self._margins, self._sums
        self._shares.run(
            _update, self._full_cost, self._matrix, self._centers, self._batches, *arrays
        )

    def _inertia(self) -> float:
        return sum(self.points.group.gather(self._sum_squares(self._margins[:0])))

    def _sum_squares(self, squares: NDArray) -> float:
        arguments = self._matrix, self._centers, self._weights, self._labels, squares
        inertias = np.zeros(self._shares.count)
        self._shares.run(_sum_squares, self._single_cost, *arguments, inertias)
        return float(inertias.sum())


def _shrinkage(before: NDArray, after: NDArray) -> NDArray:
    """The most that a move of the centres can take from the margin of a row in each cluster."""
    change = after - before
    moves = np.sqrt(np.einsum("ij,ij->i", change, change)) * (1 + 1e-4)
    fastest = moves.argmax()
    shrinkage, largest = moves + moves[fastest], moves[fastest]
    moves[fastest] = 0
    shrinkage[fastest] = largest + moves.max()
    return shrinkage


@kernel
def _update(
    thread: int,
    share: int,
    start: int,
    stop: int,
    matrix: Matrix,
    centers: Centers,
    batches: Batch,
    weights: NDArray,
    shrinkage: NDArray,
    labels: NDArray,
    margins: NDArray,
    all_sums: _Sums,
) -> None:
    """Shrink the rows' margins, and assign those that have none left to their nearest centres."""
    batch = batch_of(batches, thread)
    sums = _Sums(all_sums.rows[share], all_sums.weights[share], all_sums.members[share])
    queue, size = batch.queue, len(batch.squares)
    while start < stop:
        queued = np.uintp(0)
        while start < stop and queued < QUEUED_ROWS:
            for row in range(np.uintp(start), np.uintp(min(start + QUEUED_ROWS, stop))):
                margin = margins[row] - shrinkage[np.uintp(labels[row])]
                margins[row], queue[queued] = margin, row
                queued += np.uintp(not margin > 0)
            start += QUEUED_ROWS
        total: Any = np.intp(queued)
        for first in range(0, total, size):
            rows, count = queue[first:], min(size, total - first)
            measure(matrix, centers, batch, rows, count)
            _find_margins(centers, batch, count)
            for n in range(np.uintp(count)):
                i = np.uintp(rows[n])
                margin, nearest = batch.scratch[1, n], np.intp(batch.scratch[2, n])
                if not margin > 0:
                    nearest, margin = _settle_doubt(matrix, rows[n], centers, batch, np.intp(n)), 0
                before, labels[i], margins[i] = labels[i], nearest, margin
                if nearest != before and len(sums.rows):
                    before = before if before < len(centers.values) else -1
                    _move(matrix, rows[n], weight_of(weights, rows[n]), sums, before, nearest)


@inlined
def _find_margins(centers: Centers, batch: Batch, count: int) -> None:
    """Fill `batch.scratch` with a bound on each row's least square, its margin and its centre."""
    for n in range(0, count, simd.TILE_ROWS):
        simd.two_least(batch.squares, n, len(centers.values), batch.scratch)
    least, second = batch.scratch[0], batch.scratch[1]
    for n in range(np.uintp(count)):
        norm = batch.norms[n]
        upper = least[n] + norm + error_of(least[n] + norm, norm, centers)
        lower = (second[n] + norm) * (1.0 - 2.0 * centers.slack) - error_of(0.0, norm, centers)
        least[n], second[n] = upper, math.sqrt(lower) - math.sqrt(abs(upper))


@kernel
def _settle_doubt(matrix: Matrix, i: int, centers: Centers, batch: Batch, n: int) -> int:
    """The nearest centre to row i, measuring again those that rounding leaves in question."""
    nearest, smallest, norm = 0, math.inf, batch.norms[n]
    for k in range(len(centers.values)):
        square = batch.squares[n, k] + norm
        if not square - error_of(square, norm, centers) > batch.scratch[0, n]:
            exact = squared_distance(matrix, i, centers, k)
            if exact < smallest:
                nearest, smallest = k, exact
    return nearest


@inlined
def _move(matrix: Matrix, i: int, weight: float, sums: _Sums, before: int, after: int) -> None:
    """Add row i to one cluster's sums, and take it out of `before`'s unless that is -1."""
    k, sign = after, 1
    for _ in range(1 + (before >= 0)):
        add_row(matrix, i, sign * weight, sums.rows[k])
        sums.weights[k] += sign * weight
        sums.members[k] += sign * (weight > 0)
        k, sign = before, -1


@kernel
def _sum_squares(
    thread: int,
    share: int,
    start: int,
    stop: int,
    matrix: Matrix,
    centers: Centers,
    weights: NDArray,
    labels: NDArray,
    squares: NDArray,
    inertias: NDArray,
) -> None:
    """Add up the rows' inertia. Their squared distances go to `squares`, unless it is empty."""
    inertia = 0.0
    for i in range(start, stop):
        square = squared_distance(matrix, i, centers, np.intp(labels[i]))
        inertia += weight_of(weights, i) * square
        if len(squares):
            squares[i] = square
    inertias[share] += inertia


@kernel
def _sum_moments(
    thread: int, share: int, start: int, stop: int, matrix: Matrix, anchor: Centers, sums: NDArray
) -> None:
    """`sums[share]` gets the columns' sums, and then that of squared distances from the anchor."""
    width, total = len(anchor.anchor), 0.0
    for i in range(start, stop):
        total += squared_distance(matrix, i, anchor, np.intp(0))
        add_row(matrix, i, 1.0, sums[share, :width])
    sums[share, width] += total


@kernel
def _fill_distances(
    thread: int,
    share: int,
    start: int,
    stop: int,
    matrix: Matrix,
    centers: Centers,
    batches: Batch,
    distances: NDArray,
    checks: NDArray,
) -> None:
    """Fill in each row's distance to each centre. If one is not finite, a check becomes NaN."""
    batch = batch_of(batches, thread)
    for first in range(start, stop, len(batch.squares)):
        count = min(len(batch.squares), stop - first)
        for n in range(count):
            batch.queue[n] = first + n
        measure(matrix, centers, batch, batch.queue, count)
        for n in range(count):
            make_precise(matrix, first + n, centers, batch, n, _PRECISION)
            faults = 0
            for k in range(np.uintp(distances.shape[1])):
                distances[np.uintp(first + n), k] = np.sqrt(batch.squares[np.uintp(n), k])
                faults += not batch.squares[np.uintp(n), k] < math.inf
            if faults:
                checks[share] = math.nan
