"""Squared distances from a batch of rows, which may lie anywhere, to all centres.

With few centres or columns, they are summed from differences, which is exact but for rounding.
Otherwise they are |x|² - 2 x·c + |c|², which takes half the instructions. Those terms cancel, so
rows and centres are first moved near the origin, and each result has a bound on its error. Callers
measure a distance again with `squared_distance` where that error could change their answer.

A `matrix` here is `(rows,)`, or for sparse rows `(values, columns, starts)` as in CSR.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from phasefit.device.cpu import jit
from phasefit.mining import blas, rounding
from phasefit.mining.cpu import simd
from phasefit.mining.cpu.simd import TILE_ROWS
from phasefit.mining.points import Points

Matrix = tuple[NDArray, ...]

# The kernels allocate nothing, so they need no reference counts. Most are not called from Python.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
from_python = jit(**_OPTIONS)
kernel = jit(no_cpython_wrapper=True, **_OPTIONS)
inlined = jit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
# For loops that sum, which become vector code only if their terms may be reordered.
summing = jit(
    no_cpython_wrapper=True, forceinline=True, fastmath={"reassoc", "contract"}, **_OPTIONS
)

_FEWEST_COLUMNS_FOR_PRODUCTS = 12
# Products take so many columns at a time, so that their part of a panel stays in the L1 cache.
_COLUMNS_AT_ONCE = 128
_L1_BYTES = 1 << 14
_BATCH_ROWS = 64
# Rows are looked through so many at a time, until as many are queued.
QUEUED_ROWS = 512
_CACHE_LINE_VALUES = 16


class Centers(NamedTuple):
    """Centres, packed for the kernels."""

    values: NDArray
    # For differences, the centres. For products, -2 (c - anchor) and then a last row of norms.
    panels: NDArray
    anchor: NDArray
    norms: NDArray  # |c - anchor|², in float64. Only products fill them in.
    by_products: bool
    slack: float  # See `rounding.slack`.


class Batch(NamedTuple):
    """A thread's workspace for a few rows at a time. Python has all threads' along a first axis."""

    queue: NDArray  # The numbers of the rows that are to be measured.
    squares: NDArray  # `squares[n, k] + norms[n]` is from the batch's row n to centre k.
    norms: NDArray
    centred: NDArray  # For products: the rows less the anchor, and then a column of ones.
    places: NDArray  # 0, 1, 2, ...
    scratch: NDArray  # For the caller: three values for each row,
    masks: NDArray  # and a word.


def matrix_of(points: Points) -> Matrix:
    """The rows as the kernels take them. Read-only, so that both kinds share compiled code."""
    rows = points.matrix
    parts = (rows.data, rows.indices, rows.indptr) if points.is_sparse else (rows,)
    return tuple(map(read_only, parts))


def read_only(array: NDArray) -> NDArray:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


class Packer:
    """Packs `count` centres at a time into the same panels, and makes batches to go with them."""

    def __init__(self, points: Points, count: int, is_exact: bool = False) -> None:
        self._points, self._count, size = points, count, points.dtype.itemsize
        self._by_products = points.is_sparse or (
            not is_exact
            and count * size > simd.REGISTER_BYTES
            and points.width >= _FEWEST_COLUMNS_FOR_PRODUCTS
        )
        lanes = max(simd.NARROWEST_PANEL_BYTES // size, 1 << (count - 1).bit_length())
        lanes = min(lanes, simd.PANEL_BYTES // size)
        shape = -(-count // lanes), points.width + self._by_products, lanes
        # Lanes without a centre give infinite distances.
        self._panels = blas.aligned(shape, points.dtype, 0 if self._by_products else np.inf)
        self._panels[:, -1] = np.inf
        slack = rounding.slack(points.dtype, points.width)
        self._rest = points.anchor(), np.zeros(count), self._by_products, slack

    def pack(self, centers: NDArray) -> Centers:
        """This overwrites the panels of the last result."""
        packed = Centers(read_only(centers), self._panels, *self._rest)
        _pack(packed)
        return packed

    def batches(self, threads: int) -> Batch:
        points, size = self._points, self._points.dtype.itemsize
        padded = -(-self._count * size // simd.PANEL_BYTES) * simd.PANEL_BYTES
        rows = _BATCH_ROWS
        if self._panels.nbytes <= _L1_BYTES:  # Then the results can stay there too.
            rows = min(rows, max(1, _L1_BYTES // (padded * TILE_ROWS)) * TILE_ROWS)
        # An odd number of cache lines in a row keeps a tile's rows out of each other's cache sets.
        width = (points.width // _CACHE_LINE_VALUES + 1 | 1) * _CACHE_LINE_VALUES
        is_copied = self._by_products and not points.is_sparse
        return Batch(
            queue=np.zeros((threads, 2 * (QUEUED_ROWS + TILE_ROWS)), np.intp),
            squares=blas.aligned((threads, rows, padded // size), points.dtype, np.inf),
            norms=blas.aligned((threads, _BATCH_ROWS), points.dtype, 0),
            centred=blas.aligned((threads, rows, width * is_copied), points.dtype, 1),
            places=np.arange(rows),
            scratch=blas.aligned((threads, 3, _BATCH_ROWS + _CACHE_LINE_VALUES), points.dtype, 0),
            masks=blas.aligned((threads, _BATCH_ROWS), np.dtype(np.uint64), 0),
        )


@inlined
def batch_of(batches: Batch, n: int) -> Batch:
    """Thread n's own part of the batches."""
    queue, squares, norms, centred, places, scratch, masks = batches
    return Batch(queue[n], squares[n], norms[n], centred[n], places, scratch[n], masks[n])


@from_python
def _pack(centers: Centers) -> None:
    values, panels, anchor = centers.values, centers.panels, centers.anchor
    lanes, width = panels.shape[2], values.shape[1]
    for start in range(0, width, _COLUMNS_AT_ONCE):
        for k in range(len(values)):
            panel, lane, norm = k // lanes, k % lanes, 0.0
            for j in range(start, min(start + _COLUMNS_AT_ONCE, width)):
                if centers.by_products:
                    centred = values[k, j] - anchor[j]
                    panels[panel, j, lane] = -(centred + centred)
                    norm += np.float64(centred) * centred
                else:
                    panels[panel, j, lane] = values[k, j]
            centers.norms[k] = norm + (centers.norms[k] if start else 0.0)
            if centers.by_products:
                panels[panel, width, lane] = centers.norms[k]


@kernel
def measure(matrix: Matrix, centers: Centers, batch: Batch, rows: NDArray, count: int) -> None:
    """Fill in `batch.squares` and `batch.norms` for `rows[:count]`.

    `rows` must have room for another two tiles after those.
    """
    panels, squares = centers.panels, batch.squares
    width, lanes = panels.shape[1], panels.shape[2]
    if len(matrix) == 3:
        values, columns, starts = matrix
        for n in range(count):
            batch.norms[n] = _stored_norm(values, starts[rows[n]], starts[rows[n] + 1])
        for panel in range(len(panels)):
            used = len(centers.values) - panel * lanes
            for n in range(count):
                start, stop = starts[rows[n]], starts[rows[n] + 1]
                simd.sparse_products(values, columns, start, stop, panels, panel, used, squares, n)
    elif centers.by_products:
        for n in range(count):
            batch.norms[n] = _centre(matrix[0], rows[n], centers.anchor, batch.centred, n)
        steps = max(1, width // _COLUMNS_AT_ONCE)
        for panel in range(len(panels)):
            used = len(centers.values) - panel * lanes
            for step in range(steps):
                start, stop = step * width // steps, (step + 1) * width // steps
                for n in range(0, count, TILE_ROWS):
                    simd.tile_of_products(
                        batch.centred, batch.places, n, start, stop, panels, panel, used, squares
                    )
    else:
        for n in range(count, -(-count // TILE_ROWS) * TILE_ROWS):
            rows[n] = rows[0]  # The last tile is measured whole.
        for n in range(0, count, TILE_ROWS):
            for panel in range(len(panels)):
                used = len(centers.values) - panel * lanes
                simd.tile_of_differences(matrix[0], rows, n, 0, width, panels, panel, used, squares)


@inlined
def error_of(square: float, norm: float, centers: Centers) -> float:
    """A bound on the error in a squared distance from `measure`, for a row with this norm."""
    # The centre's own norm is at most twice the sum of the two.
    return centers.slack * (3.0 * norm + 2.0 * abs(square))


@inlined
def make_precise(
    matrix: Matrix, i: int, centers: Centers, batch: Batch, n: int, precision: float
) -> None:
    """Turn `batch.squares[n]`, of row i, into whole squared distances of this relative error."""
    squares, norm = batch.squares[n], batch.norms[n]
    least_trusted, doubts = error_of(0.0, norm, centers) / precision, 0
    for k in range(np.uintp(len(centers.values))):
        squares[k] += norm
        doubts += not squares[k] >= least_trusted
    for k in range(len(centers.values) if doubts else 0):
        if not squares[k] >= least_trusted:
            squares[k] = squared_distance(matrix, i, centers, k)


@summing
def squared_distance(matrix: Matrix, i: int, centers: Centers, k: int) -> float:
    """From row i to centre k, with no cancellation but in float64."""
    values = centers.values
    if len(matrix) == 3:
        stored, columns, starts = matrix
        square = centers.norms[k]
        for n in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            value = np.float64(stored[n])
            square += value * (value - 2.0 * values[np.uintp(k), np.uintp(columns[n])])
        return 0.0 if square < 0.0 else square
    total = values.dtype.type(0)
    for j in range(np.uintp(values.shape[1])):
        difference = matrix[0][np.uintp(i), j] - values[np.uintp(k), j]
        total += difference * difference
    return np.float64(total)


@inlined
def add_row(matrix: Matrix, i: int, weight: float, sums: NDArray) -> None:
    """`sums += weight * matrix[i]`."""
    if len(matrix) == 3:
        values, columns, starts = matrix
        for n in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            sums[np.uintp(columns[n])] += weight * values[n]
    else:
        for j in range(np.uintp(len(sums))):
            sums[j] += weight * matrix[0][np.uintp(i), j]


@inlined
def weight_of(weights: NDArray, i: int) -> float:
    """`weights` is empty where all rows count alike."""
    return np.float64(weights[i]) if len(weights) else 1.0


@summing
def _centre(rows: NDArray, i: int, anchor: NDArray, centred: NDArray, place: int) -> Any:
    """Copy row i less the anchor, and return that copy's squared length."""
    norm = centred.dtype.type(0)
    for j in range(np.uintp(len(anchor))):
        value = rows[np.uintp(i), j] - anchor[j]
        centred[np.uintp(place), j] = value
        norm += value * value
    return norm


@summing
def _stored_norm(values: NDArray, start: int, stop: int) -> float:
    norm = 0.0
    for n in range(np.uintp(start), np.uintp(stop)):
        norm += np.float64(values[n]) * values[n]
    return norm
