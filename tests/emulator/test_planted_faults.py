"""The emulator passes correct kernels, and catches each mistake planted in them."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from tests.emulator.device import KernelFault

SOURCE = Path(__file__).with_name("faults.cu").read_text()
FAULTS = re.findall(r"\w+", re.search(r"enum Fault {(.*?)}", SOURCE, re.DOTALL)[1])
THREADS = 128
SEEDS = 5


def scan(gpu, fault):
    values = np.random.default_rng(0).integers(0, 99, 300, dtype=np.int32)
    sums = gpu.zeros(300, np.int32)
    arguments = gpu.upload(values), sums, 300, FAULTS.index(fault)
    gpu.launch(gpu.compile(SOURCE)["scan"], 3, THREADS, *arguments, shared_bytes=4 * THREADS)
    expected = np.concatenate([part.cumsum() for part in np.split(values, [128, 256])])
    assert np.array_equal(gpu.download(sums), expected), "wrong answer"


def search(gpu, fault, cooperative=True):
    size, random = 600, np.random.default_rng(0)
    ends = (size * random.random(4000) ** 3).astype(int), random.integers(0, size, 4000)
    matrix = sparse.csr_array((np.ones(4000), ends), shape=(size, size))
    matrix = (matrix + matrix.T).tocsr()
    expected = np.nan_to_num(shortest_path(matrix, unweighted=True, indices=0), posinf=-1)
    first = np.arange(size) == 0
    offsets, neighbors, hops, counts = (
        gpu.upload(array.astype(np.int32))
        for array in (matrix.indptr, matrix.indices, np.where(first, 0, -1), first)
    )
    queues = gpu.zeros(size, np.int32), gpu.zeros(size, np.int32)
    arguments = offsets, neighbors, hops, *queues, counts, gpu.zeros(1, np.uint32)
    kernel = gpu.compile(SOURCE)["search"]
    gpu.launch(kernel, 3, THREADS, *arguments, FAULTS.index(fault), cooperative=cooperative)
    assert np.array_equal(gpu.download(hops), expected), "wrong answer"
    assert gpu.download(counts).sum() == (expected >= 0).sum(), "wrong answer"


@pytest.mark.parametrize("run", [scan, search])
def test_correct_kernels_pass(gpu, run):
    run(gpu, "NONE")


@pytest.mark.parametrize(
    ("run", "fault", "report"),
    [
        (scan, "MISSING_BARRIER", "race|overflow"),
        (scan, "WRITE_PAST_END", "out-of-bounds write"),
        (scan, "EARLY_RETURN", "deadlock"),
        (scan, "DIVERGENT_BARRIER", "divergent barrier"),
        (scan, "SHARED_OVERRUN", "out-of-bounds write"),
        (scan, "STATIC_OVERRUN", r"out-of-bounds index at kernel.cu:\d+"),
        (scan, "MISALIGNED", "misaligned"),
        (scan, "NARROW_INDEX", "signed overflow"),
        (scan, "UNINITIALISED", "wrong answer"),
        (scan, "CACHED_OUTPUT", "__ldg"),
        (search, "MISSING_SYNCWARP", "race"),
        (search, "PLAIN_CLAIM", "wrong answer|out-of-bounds"),
        (search, "ACTIVE_MASK", "wrong answer"),
        (search, "DIVERGENT_SHUFFLE", "deadlock|livelock"),
        (search, "MISSING_GRID_BARRIER", "wrong answer|deadlock"),
        (search, "UNORDERED_ATOMIC", "race"),
    ],
)
def test_a_planted_fault_is_caught(emulator, run, fault, report):
    with pytest.raises(AssertionError, match=report):
        for _ in range(SEEDS):
            run(emulator, fault)


def test_a_grid_barrier_needs_a_cooperative_launch(emulator):
    with pytest.raises(KernelFault, match="livelock"):
        search(emulator, "NONE", cooperative=False)


def test_spilled_registers_fail_the_test(emulator):
    names = [f"x{i}" for i in range(48)]
    source = f"""
    extern "C" __global__ void __launch_bounds__(1024, 2) crowded(volatile float* a) {{
      {"".join(f"float {name} = a[{i}];" for i, name in enumerate(names))}
      {"".join(f"a[{i}] = {name};" for i, name in enumerate(names))}
    }}"""
    with pytest.raises(AssertionError, match="registers spill on sm_80"):
        emulator.compile(source)
