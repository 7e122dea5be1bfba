"""What each job reserved, used and saved over time. Every figure of the report is a sum of these.

A job on Slurm is charged as `sacct` has it, where that is known: the whole allocation, for as long
as it lasted. Saved is what the job's declaration would have reserved for that time, less what was
reserved. An attempt that a lowered request got killed counts as a loss in full.
"""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

KILLS = ("out_of_memory", "timeout", "killed", "preempted")
GIB_H, HOUR = 2**30 * 3600, 3600
_SLURM_MB = 2**20 / 10**6  # Slurm reads Snakemake's megabytes as mebibytes.


@dataclass(frozen=True)
class Resource:
    """The jobs have the columns `reserved_KEY`, `used_KEY` and `saved_KEY`, in `unit`."""

    name: str
    key: str
    unit: str

    def show(self, amount: float) -> str:
        return f"{figure(amount)} {self.unit}"

    def totals(self, jobs: pd.DataFrame) -> tuple[float, float, float]:
        reserved, used, saved = (
            float(jobs[f"{kind}_{self.key}"].sum()) for kind in ("reserved", "used", "saved")
        )
        return reserved, used, saved

    def share_used(self, jobs: pd.DataFrame) -> float | None:
        """Return used over reserved, among the jobs that have both figures."""
        both = (jobs[f"reserved_{self.key}"] > 0) & jobs[f"used_{self.key}"].notna()
        reserved, used, _ = self.totals(jobs[both])
        return used / reserved if reserved else None


MEMORY = Resource("Memory", "gib_h", "GiB·h")
CORES = Resource("Cores", "core_h", "core·h")
GPUS = Resource("GPUs", "gpu_h", "GPU·h")
RESOURCES = (MEMORY, CORES, GPUS)


def figure(amount: float) -> str:
    """Format an amount with three significant digits or more, and never an exponent."""
    if abs(amount) >= 99.95:
        return f"{amount:,.0f}"
    return np.format_float_positional(amount + 0.0, 3, fractional=False, trim="-")


def jobs_of(runs: pd.DataFrame, allocations: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Return `runs` with what each reserved, used and saved of every resource.

    The column `run` numbers the workflow's runs from 1. `allocations` are Slurm's, as far as they
    are known, and `samples` must cover the runs that had a GPU.
    """
    held = allocations.set_index("run_id").reindex(runs.run_id).set_axis(runs.index)
    sharers = held.groupby([runs.slurm_job_id, held.started_at]).elapsed_s.transform("size")
    asked = runs[["declared_mem_bytes", "reserved_mem_bytes"]].max(axis=1)
    is_own = (sharers.reindex(runs.index) == 1) & ~(held.mem_bytes > 1.1 * asked)
    is_shared = held.elapsed_s.notna() & ~is_own
    jobs = runs.assign(
        run=_run_numbers(runs),
        held_s=held.elapsed_s.where(is_own, runs.wall_s),
        in_accounts=held.elapsed_s.notna(),
        declared_mem_bytes=runs.declared_mem_bytes * np.where(is_own, _SLURM_MB, 1),
        reserved_mem_bytes=held.mem_bytes.where(is_own).fillna(runs.reserved_mem_bytes),
        reserved_threads=held.cpus.where(is_own).fillna(runs.reserved_threads),
        reserved_gpus=held.gpus.where(is_own).fillna(runs.reserved_gpus),
        wildcard_text=runs.wildcards.map({w: _as_text(w) for w in runs.wildcards.unique()}),
    )

    def reserved(column: str, allocated: pd.Series) -> pd.Series:
        """Jobs that shared an allocation divide it by what each reserved within it."""
        own = jobs[column] * jobs.held_s
        weights = own[is_shared].fillna(jobs.wall_s).clip(lower=1e-9)
        whole = weights.groupby([jobs.slurm_job_id, held.started_at]).transform("sum")
        return (weights / whole * allocated * held.elapsed_s).reindex(jobs.index).fillna(own)

    was_lowered = (
        (runs.status == "out_of_memory") & (runs.reserved_mem_bytes < runs.declared_mem_bytes)
    ) | ((runs.status == "timeout") & (runs.reserved_time_s < runs.declared_time_s))

    def saved(declared: pd.Series, given: pd.Series) -> pd.Series:
        return (declared - given).mask(was_lowered, -given).fillna(0) * jobs.held_s

    busy = (samples.gpu_util * samples.duration_s).groupby(samples.run_id).sum(min_count=1)
    gpus = jobs.reserved_gpus
    return jobs.assign(
        reserved_gib_h=reserved("reserved_mem_bytes", held.mem_bytes) / GIB_H,
        # An imported run has only a peak.
        used_gib_h=jobs.mem_byte_s.fillna(jobs.peak_mem_bytes * jobs.wall_s) / GIB_H,
        saved_gib_h=saved(jobs.declared_mem_bytes, jobs.reserved_mem_bytes) / GIB_H,
        reserved_core_h=reserved("reserved_threads", held.cpus) / HOUR,
        used_core_h=jobs.cpu_s / HOUR,
        saved_core_h=saved(runs.declared_threads, runs.reserved_threads) / HOUR,
        reserved_gpu_h=reserved("reserved_gpus", held.gpus) / HOUR,
        used_gpu_h=busy.reindex(jobs.run_id).to_numpy(float) / HOUR,
        saved_gpu_h=saved(gpus, gpus) / HOUR,
    )


def _run_numbers(runs: pd.DataFrame) -> pd.Series:
    """Number the sessions by their latest jobs. Commands recorded one by one count as one run."""
    sessions = runs.session.fillna("")
    latest_last = sessions.drop_duplicates(keep="last")
    return sessions.map({session: number for number, session in enumerate(latest_last, 1)})


def _as_text(wildcards: str) -> str:
    pairs = json.loads(wildcards or "{}").items()
    return ", ".join(value if name == "wildcards" else f"{name}={value}" for name, value in pairs)
