"""Rows that write their own segments of an array, as those of a sparse matrix do."""

import numpy as np
import pytest

from phasefit import TranslationError, reduction
from tests.reductions.compare import INNER, agree, everywhere


@reduction
def normalise(starts, data, rows_of):
    for i in range(len(starts) - 1):
        row = data[starts[i] : starts[i + 1]]
        row /= np.sqrt((row**2).sum())
        for k in range(starts[i], starts[i + 1]):
            rows_of[k] = i


def arguments():
    draw = np.random.default_rng(0)
    starts = np.sort(draw.integers(400, size=151)).astype(np.int32)
    return starts, draw.normal(size=400), np.full(400, -1)


@everywhere
def test_each_row_may_write_its_segment(placement):
    agree(normalise, arguments(), placement)


@everywhere
@pytest.mark.parametrize(("place", "start"), [(70, 0), (0, -5)])
def test_segments_that_could_overlap_raise(place, start, placement):
    starts, *rest = arguments()
    starts[place] = start
    with pytest.raises(ValueError, match="starts that rise from 0"):
        normalise(starts, *rest, **placement)


def two_rows(starts, ends, data):
    for i in range(len(starts) - 2):
        data[starts[i] : starts[i + 2]] = i


def other_ends(starts, ends, data):
    for i in range(len(ends)):
        data[starts[i] : ends[i]] = i


def one_further(starts, ends, data):
    for i in range(len(starts) - 1):
        segment = data[starts[i] : starts[i + 1]]
        segment += data[starts[i + 1]]


def moving_starts(starts, ends, data):
    for i in range(len(starts) - 1):
        data[starts[i] : starts[i + 1]] = i
        starts[i + 1] -= 1


@pytest.mark.parametrize("function", [two_rows, other_ends, one_further, moving_starts])
def test_other_ranges_are_refused(function):
    starts, data, _ = arguments()
    with pytest.raises(TranslationError):
        reduction(function)(starts, starts[1:] + 1, data, **INNER)
