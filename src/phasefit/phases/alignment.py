"""Lines up the phases of a rule's runs, and scales them to any input size.

Runs of one rule do not split alike. One may have the phases [load, sort, write], and a noisy one
[load, sort, sort, write]. So each run is matched to a typical one by dynamic time warping, over
phases rather than samples. Both of the noisy run's sorting phases then count as the typical one's.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# How many of a rule's runs are aligned.
_LATEST_RUNS = 30
# What it costs to match phases of different names, and of different labels. Each of the three
# `_descriptors` costs at most 1.
_NAME_MISMATCH, _LABEL_MISMATCH = 10.0, 0.5
_PEAKS = ["peak_mem_bytes", "peak_gpu_mem_bytes"]


def latest_finished(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each rule's latest finished runs of its latest code."""
    finished = runs[(runs.status == "ok") & (runs.wall_s > 0)]
    latest_code = finished.groupby("rule").code_hash.transform("last")
    return finished[finished.code_hash == latest_code].groupby("rule").tail(_LATEST_RUNS)


def align(runs: pd.DataFrame, phases: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each of one rule's runs and each phase of the typical run."""
    own = phases[phases.run_id.isin(runs.run_id)]
    own = own.assign(duration_s=own.end_s - own.start_s).reset_index(drop=True)
    descriptors, rows_of = _descriptors(own), own.groupby("run_id").indices
    by_detail = sorted(rows_of.values(), key=lambda rows: (len(rows), own.end_s[rows[-1]]))
    typical = by_detail[len(by_detail) // 2]
    names, labels = own.name.to_numpy(), own.label.to_numpy()
    pairs = []
    for rows in rows_of.values():
        cost = np.abs(descriptors[rows, None] - descriptors[typical]).sum(axis=2)
        cost += _NAME_MISMATCH * (names[rows, None] != names[typical])
        cost += _LABEL_MISMATCH * (labels[rows, None] != labels[typical])
        pairs += [(rows[mine], theirs) for mine, theirs in _warp(cost)]
    row, phase = np.array(pairs).T

    # A phase that matches several of the typical run's is divided in proportion to their lengths.
    weight = pd.Series(own.duration_s.to_numpy()[typical[phase]])
    share = (weight / weight.groupby(row).transform("sum")).to_numpy()
    parts = own.loc[row].assign(phase=phase, duration_s=own.duration_s.to_numpy()[row] * share)
    groups = parts.assign(cpu_s=parts.cpu_cores * parts.duration_s).groupby(["run_id", "phase"])
    aligned = groups[["duration_s", "cpu_s"]].sum().join(groups[_PEAKS].max()).reset_index()
    return aligned.assign(
        name=names[typical[aligned.phase]],
        label=labels[typical[aligned.phase]],
        cpu_cores=aligned.cpu_s / aligned.duration_s,
        input_bytes=aligned.run_id.map(runs.set_index("run_id").input_bytes).fillna(0),
    )


def profile(aligned: pd.DataFrame, input_bytes: float | None = None) -> pd.DataFrame:
    """Return the usual demands of each aligned phase at one input size, by default the largest."""
    size = aligned.input_bytes.max() if input_bytes is None else input_bytes
    rows = [
        {
            "phase": phase,
            "name": part.name.iloc[0],
            "label": part.label.iloc[0],
            "runs": len(part),
            "cpu_cores": part.cpu_s.sum() / part.duration_s.sum(),
            **{
                column: _scaled(
                    part.input_bytes.to_numpy(float), part[column].to_numpy(float), size
                )
                for column in ("duration_s", *_PEAKS)
            },
        }
        for phase, part in aligned.groupby("phase")
    ]
    scaled = pd.DataFrame(rows)
    ends = scaled.duration_s.cumsum()
    return scaled.assign(start_s=ends - scaled.duration_s, end_s=ends)


def _descriptors(phases: pd.DataFrame) -> NDArray:
    """Return each phase's memory, cores and place in its run, as shares of the run's own."""
    whole = phases.groupby("run_id")[["peak_mem_bytes", "cpu_cores", "end_s"]].transform("max")
    memory = phases.peak_mem_bytes / whole.peak_mem_bytes.clip(lower=1)
    cores = phases.cpu_cores / whole.cpu_cores.clip(lower=1)
    return np.column_stack([memory, cores, (phases.start_s + phases.end_s) / 2 / whole.end_s])


def _warp(cost: NDArray) -> list[tuple[int, int]]:
    """Return the cells of the cheapest path through `cost` that never goes back."""
    total = np.full(np.add(cost.shape, 1), np.inf)
    total[0, 0] = 0
    for i, j in np.ndindex(cost.shape):
        total[i + 1, j + 1] = cost[i, j] + min(total[i, j], total[i, j + 1], total[i + 1, j])
    path, (i, j) = [], cost.shape
    while i:
        path.append((i - 1, j - 1))
        i, j = min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=lambda cell: total[cell])
    return path[::-1]


def _scaled(sizes: NDArray, values: NDArray, size: float) -> float:
    """Return the value at `size` of a rising line through the points, or else their mean."""
    offsets, slope = sizes - sizes.mean(), 0.0
    if np.ptp(sizes) > 0.05 * sizes.max():
        slope = max(offsets @ values / (offsets @ offsets), 0)
    return float(np.maximum(values.mean() + slope * (size - sizes.mean()), values.min() / 10))
