"""Turns one run's samples into phases, each with its demands and a label such as "CPU-bound".

Memory, cores, I/O and the GPU are resampled to an even grid and segmented together. A job that
reads a file for 10 s and then computes for 50 s becomes an "I/O-bound" and a "CPU-bound" phase.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasefit.phases.segmentation import MOST_BINS, Array, cuts_of
from phasefit.phases.steps import means_over, peaks_over

# The finest grid, which is about as fine as the monitor's samples.
_SHORTEST_BIN_S = 0.1
# With more cuts than this, the segmentation is repeated more coarsely.
_MOST_CUTS = 15

# The thresholds between the labels.
_BUSY_GPU = 0.3
_BUSY_CORES = 0.5
_IDLE_CORES = 0.1
_BUSY_IO_BYTES_PER_S = 1e6

# Busy cores are rounded up only beyond this fraction, so that 1.1 cores need one thread.
SPARE_CORES = 0.15


def phases_of(samples: Mapping[str, NDArray]) -> list[dict]:
    """Return the rows of the phases table, from the columns of one run's samples.

    A stretch that the code named is one phase. The others are cut where their demands change.
    """
    edges = np.append(samples["t_s"], samples["t_s"][-1] + samples["duration_s"][-1])
    names = samples["name"]
    named = [0, *(np.flatnonzero(names[1:] != names[:-1]) + 1), len(names)]
    found = [
        cut for cut in _found_cuts(samples, edges) if _is_outside_named(cut, names, named, edges)
    ]
    bounds = sorted({*named, *found})
    for i in range(1, len(bounds) - 1):
        if bounds[i] not in named:
            bounds[i] = _move_past_ramp(samples["mem_bytes"], edges, *bounds[i - 1 : i + 2])
    return [
        {"phase": index, "name": names[start], **_demands(samples, edges, start, end)}
        for index, (start, end) in enumerate(pairwise(bounds))
    ]


def label(cpu_cores: float, gpu_util: float, io_bytes_per_s: float) -> str:
    """Return the label of a phase with these mean rates, which says what limits its speed."""
    if gpu_util >= _BUSY_GPU:  # One core often spins while it waits for the card.
        return "GPU-bound"
    if cpu_cores < _BUSY_CORES and io_bytes_per_s >= _BUSY_IO_BYTES_PER_S:
        return "I/O-bound"
    return "CPU-bound" if cpu_cores >= _IDLE_CORES else "idle"


def threads_for(busy_cores: ArrayLike) -> Array:
    """Return the whole number of threads, at least 1, that keeps so many cores busy."""
    return np.maximum(np.ceil(np.asarray(busy_cores) - SPARE_CORES), 1)


def _found_cuts(samples: Mapping[str, NDArray], edges: Array) -> list[int]:
    """Return the indices of the samples at which the demands change.

    Samples are uneven in time, so the search runs on an even grid.
    """
    grid = np.linspace(0, edges[-1], int(np.clip(edges[-1] / _SHORTEST_BIN_S, 1, MOST_BINS)) + 1)
    io = samples["read_bytes_per_s"] + samples["write_bytes_per_s"]
    memory, gpu_memory = samples["mem_bytes"], np.nan_to_num(samples["gpu_mem_bytes"])
    # Each channel with the least difference that matters. Rates of I/O span decades.
    channels = [
        (peaks_over(edges, memory, grid), max(0.04 * memory.max(), 2**20)),
        (means_over(edges, samples["cpu_cores"], grid), 0.12),
        (np.log1p(means_over(edges, io, grid) / _BUSY_IO_BYTES_PER_S), 0.5),
        (peaks_over(edges, gpu_memory, grid), 0.04 * gpu_memory.max()),
        (means_over(edges, np.nan_to_num(samples["gpu_util"]), grid), 0.08),
    ]
    signal = np.column_stack([values for values, _ in channels])
    resolution = np.array([least for _, least in channels])
    while len(cuts := cuts_of(signal, resolution)) > _MOST_CUTS:
        resolution *= 1.5
    # A bin takes the peak of any sample that touches it, so a cut goes to the side of the peak.
    rising = signal[cuts, 0] > signal[cuts - 1, 0]
    after = np.searchsorted(edges, grid[cuts])
    nearest = np.where(rising | (edges[after] == grid[cuts]), after, after - 1)
    return [int(index) for index in nearest if 0 < index < len(memory)]


def _is_outside_named(cut: int, names: NDArray, named: list[int], edges: Array) -> bool:
    """Return whether a cut is neither inside a stretch that the code named, nor just beside one."""
    beside = np.abs(edges[named[1:-1]] - edges[cut]) < max(3 * _SHORTEST_BIN_S, edges[-1] / 200)
    return not names[cut] and not beside.any()


def _move_past_ramp(memory: NDArray, edges: Array, start: int, cut: int, end: int) -> int:
    """Move a cut so that the climb to a peak, or the fall from it, belongs to the peak's phase."""
    if memory[cut:end].max() > memory[start:cut].max():
        body_end = max(np.searchsorted(edges, 0.2 * edges[start] + 0.8 * edges[cut]), start + 1)
        while memory[cut - 1] > 1.1 * memory[start:body_end].max():
            cut -= 1
    else:
        body = min(np.searchsorted(edges, 0.8 * edges[cut] + 0.2 * edges[end]), end - 1)
        while memory[cut] > 1.1 * memory[body:end].max():
            cut += 1
    return cut


def _demands(samples: Mapping[str, NDArray], edges: Array, start: int, end: int) -> dict:
    def mean(column: str) -> float:
        values, weights = samples[column][start:end], samples["duration_s"][start:end]
        if np.isnan(values).all():
            return np.nan
        return float(np.nan_to_num(values) @ weights / weights.sum())

    rates = {
        column: mean(column)
        for column in ("cpu_cores", "read_bytes_per_s", "write_bytes_per_s", "gpu_util")
    }
    io_bytes_per_s = rates["read_bytes_per_s"] + rates["write_bytes_per_s"]
    return rates | {
        "label": label(rates["cpu_cores"], rates["gpu_util"], io_bytes_per_s),
        "start_s": float(edges[start]),
        "end_s": float(edges[end]),
        "peak_mem_bytes": int(samples["mem_bytes"][start:end].max()),
        "mean_mem_bytes": mean("mem_bytes"),
        "peak_gpu_mem_bytes": float(np.fmax.reduce(samples["gpu_mem_bytes"][start:end])),
    }
