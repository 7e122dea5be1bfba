"""Linear algebra on a row's own small vectors and matrices."""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from phasefit.translate.arrays.routines.registry import implements


@implements(np.cross, vector=True)
def cross(a: Any, b: Any) -> Any:
    (x, y, z), (u, v, w) = a, b
    return np.array([y * w - z * v, z * u - x * w, x * v - y * u])


@implements(np.linalg.det)
def det(a: Any) -> Any:
    matrix = np.asarray(a)
    _require_square(matrix)
    return _triangularise(matrix.astype((matrix.sum() * 1.0).dtype))


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    matrix = np.asarray(a)
    return solve(matrix, np.eye(len(matrix), dtype=matrix.dtype))


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    matrix, given = np.asarray(a), np.asarray(b)
    _require_square(matrix)
    sides = given[:, None] if given.ndim == 1 else given
    size, count = sides.shape
    if size != len(matrix):
        raise ValueError("has shapes that do not match")
    table = np.empty((size, size + count), (matrix.sum() * given.sum() * 1.0).dtype)
    table[:, :size], table[:, size:] = matrix, sides
    _triangularise(table)
    for row in range(size - 1, -1, -1):
        if table[row, row] == 0:
            raise LinAlgError("has a singular matrix")
        for column in range(size, size + count):
            for later in range(row + 1, size):
                table[row, column] -= table[row, later] * table[later, column]
            table[row, column] /= table[row, row]
    return table[:, size].copy() if given.ndim == 1 else table[:, size:].copy()


def _require_square(matrix: Any) -> None:
    rows, columns = matrix.shape
    if rows != columns:
        raise LinAlgError("needs a square matrix")


def _triangularise(table: Any) -> Any:
    """Gaussian elimination in place, with partial pivoting. Returns the determinant.

    Rows are exchanged by selection and not by a branch, so that all lanes take the same steps.
    """
    size, width = table.shape
    product = table.dtype.type(1)
    for k in range(size):
        for row in range(k + 1, size):
            swap = abs(table[row, k]) > abs(table[k, k])
            product = -product if swap else product
            for column in range(k, width):
                upper, lower = table[k, column], table[row, column]
                table[k, column] = lower if swap else upper
                table[row, column] = upper if swap else lower
        pivot = table[k, k]
        product *= pivot
        for row in range(k + 1, size):
            factor = table[row, k] / (pivot + (pivot == 0))  # Below a zero pivot, all is zero.
            for column in range(k + 1, width):
                table[row, column] -= factor * table[k, column]
    return product
