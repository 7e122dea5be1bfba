"""The benchmark's rivals must be right for its ratios to mean anything."""

import numpy as np
import pytest

from benchmarks.mining_cases import CASES
from benchmarks.mining_kernels import Pass
from benchmarks.reductions import hand_written


@pytest.mark.cuda(seeds=1)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_generated_and_hand_written_kernels_agree_with_array_code(gpu, case):
    case = case.with_rows(case.components + 150)
    points = case.points()
    one, resident = Pass(case, points), gpu.upload(points)
    expected = one.by_arrays(np, points.astype(np.float64))
    for found in (one.by_hand(resident), one.by_loop(one.loop, resident, device="cuda")):
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_hand_written_c_agrees_with_array_code(case, tmp_path):
    points = case.with_rows(9001).points()
    one = Pass(case, points)
    expected = one.by_arrays(np, points.astype(np.float64))
    for ours, theirs in zip(hand_written(one, tmp_path, 2)(points), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())
