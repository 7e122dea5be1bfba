"""k-means++ on the CPU, trying each candidate only on the rows that it could win.

By the triangle inequality, a candidate cannot win a row whose distance from its seed is less than
half of that seed's distance from the candidate. One pass over the other rows adds up how much each
candidate would lower the inertia, and marks the rows that it would win. Only those of the best
candidate are then visited again.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from phasefit import threads
from phasefit.mining.cpu import simd
from phasefit.mining.cpu.distances import (
    QUEUED_ROWS,
    Batch,
    Centers,
    Matrix,
    Packer,
    batch_of,
    from_python,
    kernel,
    make_precise,
    matrix_of,
    measure,
    read_only,
    squared_distance,
    summing,
    weight_of,
)
from phasefit.mining.cpu.shares import BLOCK_ROWS, SHARES_PER_THREAD, Shares
from phasefit.mining.points import Points

# A sparse row's distance is measured again if its error may be above this share of it.
_PRECISION = 1e-3


class _Rows(NamedTuple):
    weights: NDArray
    closest: NDArray  # The squared distance to the closest seed.
    owners: NDArray  # That seed.
    masses: NDArray  # For each block of rows, the sum of weight times `closest`.
    wins: NDArray  # A bit for each candidate that would win the row.


class PrunedSeeds:
    """See `clusters.Seeds`. There will be `count` seeds, each the best of `trials` candidates."""

    def __init__(self, points: Points, weights: NDArray, count: int, trials: int) -> None:
        self._points, self._matrix = points, matrix_of(points)
        self._rows = _Rows(  # The first seed wins every row.
            weights,
            np.full(points.count, np.inf, points.dtype),
            np.zeros(points.count, np.int32),
            np.zeros(-(-points.count // BLOCK_ROWS)),
            np.ones(points.count, np.uint16 if trials <= 16 else np.uint32),
        )
        self._packer = Packer(points, trials, is_exact=True)
        self._shares = Shares(points.count, SHARES_PER_THREAD * threads.count(), threads.count())
        self._batches = self._packer.batches(self._shares.threads)
        # Seeds of sparse rows would be dense, and are seldom far enough apart to prune.
        self._seeds = np.empty((count * (not points.is_sparse), points.width), points.dtype)
        self._reach = np.zeros(count, points.dtype)
        self._count = 0

    def mass(self) -> float:
        return self._rows.masses.sum()

    def locate(self, targets: NDArray) -> NDArray:
        found = np.zeros(len(targets), np.intp)
        _locate(self._rows, targets, targets.argsort(), found)
        return found

    def add_best(self, candidates: NDArray) -> int:
        points, rows, count = self._points, self._rows, self._count
        if count:
            packed = self._packer.pack(candidates)
            best = int(self._gains(packed).argmax())
        else:
            packed, best = Packer(points, 1).pack(candidates), 0
        cost = points.count * (1 + (20 + points.stored_per_row / 2) / (count + 1))
        self._shares.run(_adopt, cost, self._matrix, packed, best, count, rows)
        self._seeds[count : count + 1] = candidates[best]
        self._count += 1
        return best

    def _gains(self, candidates: Centers) -> NDArray:
        """By how much each candidate would lower the inertia of all ranks' rows."""
        points, batches = self._points, self._batches
        if not points.is_sparse:
            seeds = (read_only(self._seeds[: self._count]),)
            _measure_reach(seeds, candidates, batches, self._reach)
        gains = np.zeros((self._shares.count, 32))  # Whole cache lines, and more than any trials.
        arguments = self._matrix, candidates, batches, self._reach, self._rows, gains
        self._shares.run(_try, points.count * (10 + points.stored_per_row), *arguments)
        totals = gains.sum(axis=0)[: len(candidates.values)]
        points.combine(totals)
        return totals


@from_python
def _measure_reach(seeds: Matrix, candidates: Centers, batches: Batch, reach: NDArray) -> None:
    """For each seed, the squared distance within which no candidate can win its rows."""
    batch = batch_of(batches, np.intp(0))
    size = len(batch.squares)
    for first in range(0, len(seeds[0]), size):
        count = min(size, len(seeds[0]) - first)
        for n in range(count):
            batch.queue[n] = first + n
        measure(seeds, candidates, batch, batch.queue, count)
        for n in range(0, count, simd.TILE_ROWS):
            simd.two_least(batch.squares, n, len(candidates.values), batch.scratch)
        for n in range(count):
            reach[first + n] = batch.scratch[0, n] * (0.25 - candidates.slack)


@kernel
def _try(
    thread: int,
    share: int,
    start: int,
    stop: int,
    matrix: Matrix,
    candidates: Centers,
    batches: Batch,
    reach: NDArray,
    rows: _Rows,
    gains: NDArray,
) -> None:
    """Add to each candidate's gain, and mark the rows that it would win."""
    batch, trials = batch_of(batches, thread), len(candidates.values)
    queue, size, masks = batch.queue, len(batch.squares), batch.masks
    closest, weights, own_gains = batch.scratch[0], batch.scratch[1], batch.scratch[2]
    while start < stop:
        queued = np.uintp(0)
        while start < stop and queued < QUEUED_ROWS:
            for row in range(np.uintp(start), np.uintp(min(start + QUEUED_ROWS, stop))):
                queue[queued] = row
                queued += np.uintp(rows.closest[row] > reach[np.uintp(rows.owners[row])])
            start += QUEUED_ROWS
        total: Any = np.intp(queued)
        for first in range(0, total, size):
            own, count = queue[first:], min(size, total - first)
            measure(matrix, candidates, batch, own, count)
            if len(matrix) == 3:
                for place in range(count):
                    make_precise(matrix, own[place], candidates, batch, place, _PRECISION)
            for n in range(np.uintp(count)):
                closest[n], masks[n] = rows.closest[np.uintp(own[n])], 0
                weights[n] = weight_of(rows.weights, own[n])
            simd.add_shortfalls(batch.squares, count, trials, closest, weights, own_gains, masks)
            for n in range(np.uintp(count)):
                rows.wins[np.uintp(own[n])] = masks[n]
            for k in range(trials):
                gains[share, k] += own_gains[k]


@kernel
def _adopt(
    thread: int,
    share: int,
    start: int,
    stop: int,
    matrix: Matrix,
    candidates: Centers,
    best: int,
    seed: int,
    rows: _Rows,
) -> None:
    """Give the rows that the best candidate wins to the new seed, and clear all marks."""
    for first in range(start, stop, BLOCK_ROWS):
        last, won = min(first + BLOCK_ROWS, stop), np.uint64(0)
        for row in range(np.uintp(first), np.uintp(last)):
            bit = np.uint64(rows.wins[row]) >> np.uint64(best) & np.uint64(1)
            won |= bit << (row - np.uintp(first))
            rows.wins[row] = 0
        if not won:
            continue
        while won:
            i = first + np.intp(trailing_zeros(won))  # type: ignore[call-arg]
            square = squared_distance(matrix, i, candidates, best)
            if not square >= rows.closest[i]:  # NaN must reach the masses.
                rows.closest[i], rows.owners[i] = square, seed
            won &= won - np.uint64(1)
        rows.masses[first // BLOCK_ROWS] = _mass(rows, first, last)


@summing
def _mass(rows: _Rows, start: int, stop: int) -> float:
    mass = 0.0
    for i in range(np.uintp(start), np.uintp(stop)):
        mass += weight_of(rows.weights, np.intp(i)) * rows.closest[i]
    return mass


@from_python
def _locate(rows: _Rows, targets: NDArray, order: NDArray, found: NDArray) -> None:
    """Find where the running sum of mass passes each target, or else the last row with mass."""
    masses, block, passed = rows.masses, 0, 0.0
    last = len(masses) - 1
    while last > 0 and not masses[last]:
        last -= 1
    for n in order:
        while block < last and passed + masses[block] <= targets[n]:
            passed += masses[block]
            block += 1
        total = passed
        for i in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(rows.closest))):
            mass = weight_of(rows.weights, i) * rows.closest[i]
            total += mass
            found[n] = i if mass else found[n]
            if total > targets[n]:
                break
