"""Plain functions that `@kernel` compiles."""

import os
import signal
import threading

import numpy as np
import pytest

from phasefit.translate.llvm.kernel import kernel


def scaled_column_sums(parts, weights, sums):
    matrix, scale = parts
    seen = np.zeros((len(matrix), 2), np.bool_)
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            weight = 1 if weights is None else weights[row]
            sums[column] += scale * weight * matrix[row, column]
            seen[row, column % 2] |= matrix[row, column] > 2
    return sums[0] + int(seen[0, 1]) + int(seen[1, 0])


@pytest.mark.parametrize("weights", [None, np.array([2, 5], np.int16)])
@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 0.5), (np.int64, 3)])
def test_a_kernel_does_what_python_does(dtype, scale, weights):
    parts, sums = (np.arange(6, dtype=dtype).reshape(2, 3), scale), np.zeros((2, 3), dtype)
    expected = scaled_column_sums(parts, weights, sums[0])
    assert kernel(scaled_column_sums)(parts, weights, sums[1]) == expected
    assert sums[1].tolist() == sums[0].tolist()


@kernel
def last_of_many(count, given):
    values = np.empty(count)
    for index in given:
        values[index] = index
    return values[given[0]]


def test_a_strided_array_and_a_failed_allocation_raise():
    assert last_of_many(9, np.arange(3, 9)) == 3
    with pytest.raises(ValueError, match="contiguous"):
        last_of_many(9, np.arange(3, 9)[::2])
    with pytest.raises(MemoryError):
        last_of_many(2**58, np.arange(3, 9))


@kernel
def count_for_ever(counts):
    while counts[0] >= 0:
        counts[1] += 1


def test_ctrl_c_stops_a_while_loop():
    count_for_ever(np.full(2, -1))
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start() or count_for_ever(np.zeros(2, int))
