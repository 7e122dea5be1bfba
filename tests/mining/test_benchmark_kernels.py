"""The benchmark's rivals must be right for its ratios to mean anything."""

import numpy as np
import pytest

from benchmarks.mining_cases import CASES
from benchmarks.mining_kernels import Pass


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
