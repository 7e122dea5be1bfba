"""What the mining loops ask of a card, from 2 to 4,096 columns and components.

The registers and the static shared memory are ptxas's, and the rest is the launch's. Setting
PHASEFIT_EVERY_SHAPE tries all pairs of sizes on each card, which takes some minutes.
"""

import itertools
import os

import numpy as np
import pytest

from benchmarks.gpu_idle import A100, H100, L4, Idle, resident_warps
from phasefit import device
from phasefit.device.nvrtc import Usage
from phasefit.mining.loops import kmeans, mixture, pca
from phasefit.reductions.cuda.plan import Storage

ROWS = 1_000_000
WIDTHS = (2, 3, 16, 32, 48, 64, 128, 257, 784, 4096)
COUNTS = (2, 10, 48, 256, 4096)
SAMPLE = [
    *((H100, "kmeans", *shape) for shape in [(2, 2), (2, 4096), (32, 64), (128, 256), (4096, 2)]),
    *((H100, "pca", width, 1) for width in (2, 32, 257, 4096)),
    *((H100, "diagonal", *shape) for shape in [(2, 4096), (784, 10), (4096, 4096)]),
    *((H100, "full", *shape) for shape in [(3, 256), (4096, 2)]),
    *((A100, "kmeans", *shape) for shape in [(64, 1000), (257, 256), (4096, 4096)]),
    *((A100, "members", *shape) for shape in [(65, 8), (4096, 4096)]),
    (L4, "kmeans", 48, 48),
    (L4, "pca", 64, 1),
]


def every_shape():
    for card, width in itertools.product((H100, A100, L4), WIDTHS):
        yield card, "pca", width, 1
        for name, count in itertools.product(("kmeans", "members", "diagonal", "full"), COUNTS):
            if name != "full" or count * width**2 <= 2**27:
                yield card, name, width, count


def call(gpu, name, width, count):
    single, double = gpu.array, lambda shape: gpu.array(shape, np.float64)
    means = single((count, width))
    sums = double((count, width)), double((count,))
    if name == "kmeans":
        return kmeans.sum_clusters, (None, means, *sums)
    if name == "members":
        labels = gpu.array((ROWS,), np.int32)
        return kmeans.sum_members, (None, labels, means, double((width,)), *sums)
    if name == "pca":
        return pca.sum_products, (single((width,)), double((width,)), double((width, width)))
    shape = (count, width, width) if name == "full" else (count, width)
    parameters = means, single(shape), single((count,)), means
    return mixture.sum_components, (*parameters, *sums[::-1], double(shape))


@pytest.mark.parametrize(
    ("card", "name", "width", "count"),
    list(every_shape()) if "PHASEFIT_EVERY_SHAPE" in os.environ else SAMPLE,
    ids=lambda value: getattr(value, "architecture", value),
)
def test_sixteen_warps_fit_with_no_spill_and_no_global_atomics(
    monkeypatch, card, name, width, count
):
    gpu = Idle(card)
    monkeypatch.setattr(device, "_found", gpu)
    loop, arguments = call(gpu, name, width, count)
    arguments = gpu.array((ROWS, width)), *arguments
    loop(*arguments, device="cuda")
    assert {"begin", "reduce", "combine", "merge"} <= {kernel.name for kernel in gpu.launched}
    for kernel, launch in gpu.launched.items():
        assert gpu.warps(kernel, launch.threads, launch.shared_bytes) >= 16, kernel.name
        assert not kernel.handle.spilled_bytes, kernel.handle.log
    assert Storage.ATOMIC_GLOBAL.value not in loop.explain(*arguments, device="cuda")


@pytest.mark.parametrize(
    ("usage", "threads", "dynamic_bytes", "warps"),
    [
        (Usage(32, 0), 128, 0, 64),
        (Usage(128, 0), 128, 0, 16),
        (Usage(129, 0), 128, 0, 12),
        (Usage(32, 47 << 10), 32, 0, 4),
        (Usage(64, 27 << 10), 512, 200 << 10, 16),
        (Usage(64, 28 << 10), 512, 200 << 10, 0),
    ],
)
def test_registers_and_shared_memory_each_limit_the_warps(usage, threads, dynamic_bytes, warps):
    assert resident_warps(H100, usage, threads, dynamic_bytes) == warps
