"""Finds where splitting a rule in two, at a phase boundary, would free a reservation.

A job that holds 60 GB for 10 minutes and then 5 GB for 50 must reserve 60 GB·h. Split at that
boundary, its two parts need 14 GB·h.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from phasefit.phases.demands import threads_for
from phasefit.report.accounts import CORES, GIB_H, GPUS, HOUR, MEMORY, Resource
from phasefit.units import show_seconds

# A second job waits in the queue and starts Snakemake again, so a split must save this share of
# the resource, and this much in each job: 1 GiB or one core for ten minutes, or a GPU for one.
_WORTHWHILE_SHARE = 0.2
_WORTHWHILE = {MEMORY: 600 / HOUR, CORES: 600 / HOUR, GPUS: 60 / HOUR}
_NAMES = {MEMORY: "memory", CORES: "cores", GPUS: "GPU time"}


@dataclass(frozen=True)
class Split:
    """A boundary, and what it saves against one job that reserves exactly its peak."""

    resource: Resource
    place: str
    saved: float
    share: float

    def __str__(self) -> str:
        return (
            f"Splitting it {self.place} would save {self.share:.0%} of the "
            f"{_NAMES[self.resource]} it must reserve: {self.resource.show(self.saved)}."
        )

    def needs(self, jobs: pd.DataFrame) -> pd.Series:
        """Return what each unsplit job must reserve, in bytes, cores or GPUs times seconds."""
        column = {MEMORY: "peak_mem_bytes", CORES: "reserved_threads", GPUS: "reserved_gpus"}
        return jobs[column[self.resource]] * jobs.wall_s


def worthwhile_splits(phases: pd.DataFrame, aligned: pd.DataFrame) -> list[Split]:
    """Return the best splits of one run's `phases` that its rule's `aligned` runs bear out."""
    phases = phases.assign(duration_s=phases.end_s - phases.start_s)
    usual = _best_boundaries(aligned)
    splits = []
    for resource, (boundary, saved, share) in _best_boundaries(phases).items():
        if resource in usual:
            before, after = (_title(phases.iloc[boundary + i]) for i in (-1, 0))
            at = show_seconds(phases.start_s.iloc[boundary])
            splits.append(Split(resource, f"between {before} and {after}, {at} in,", saved, share))
    return splits


def _title(phase: pd.Series) -> str:
    return f'"{phase["name"]}"' if phase["name"] else f"phase {phase.phase + 1} ({phase.label})"


def _best_boundaries(aligned: pd.DataFrame) -> dict[Resource, tuple[int, float, float]]:
    """Return for each resource the phase after its best boundary, and the mean saving and share."""

    def matrix(column: str) -> np.ndarray:
        return aligned.pivot(index="run_id", columns="phase", values=column).fillna(0).to_numpy()

    durations = matrix("duration_s")
    if durations.shape[1] < 2:
        return {}
    needs = {
        MEMORY: matrix("peak_mem_bytes") / GIB_H,
        CORES: threads_for(matrix("cpu_cores")) / HOUR,
        GPUS: (matrix("peak_gpu_mem_bytes") > 0) / HOUR,
    }
    total_s, first_s = durations.sum(axis=1), durations.cumsum(axis=1)[:, :-1]
    best = {}
    for resource, need in needs.items():
        whole = np.mean(need.max(axis=1) * total_s)
        first = np.maximum.accumulate(need, axis=1)[:, :-1]
        second = np.maximum.accumulate(need[:, ::-1], axis=1)[:, ::-1][:, 1:]
        saved = whole - np.mean(first * first_s + second * (total_s[:, None] - first_s), axis=0)
        if saved.max() >= max(_WORTHWHILE_SHARE * whole, _WORTHWHILE[resource]):
            best[resource] = int(saved.argmax()) + 1, saved.max(), saved.max() / whole
    return best
