"""Which jobs may share an allocation, which of them the same one, and what each needs of it."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from phasefit.reserve.packing.batches import Need, Size, is_small
from phasefit.snakemake import slurm
from phasefit.snakemake.forecasts import Forecaster
from phasefit.snakemake.jobs import MB, Task, whole
from phasefit.snakemake.options import matches
from phasefit.snakemake.resource_requests import Request
from phasefit.snakemake.session import Session

# An allocation's bounds, unless the user gives others: a fraction of a usual node, for a time that
# backfills well.
_CORES, _MEM_MB, _MINUTES = 8, 32_000, 120
# An allocation keeps this much of its time for starting and ending.
SPARE_S = 30
# The worker holds Snakemake's libraries once for all its jobs.
_LIBRARIES_MB = 200
# Each job adds this for its monitor and for the pages that its forked Snakemake writes to.
_BESIDE_JOB_MB = 50
# Added to a job's fitted time, for starting that Snakemake.
_JOB_START_UP_S = 10

# The resources from which the Slurm plugin makes an `sbatch` option that all jobs must agree on.
CONSTRAINTS = (
    *("slurm_account", "slurm_partition", "slurm_extra", "constraint", "qos"),
    *("cluster", "clusters", "slurm_cluster"),
)
# A job with any of these resources, or with more than one of any of the next, goes alone.
_OWN_LAYOUT = ("gpu", "gpus", "nvidia_gpu", "gres", "mpi", "cpus_per_task", "cpus_per_gpu")
_COUNTS = ("nodes", "tasks", "tasks_per_node")
# Options that ask for something of which each job needs its own, or that say when one may start.
_OWN_OPTIONS = re.compile(
    r"(?<![\w-])(--(gres|gpu|tres|tmp|exclusive|licen|dependency|array|bb|signal|mail)|-[GLda]\b)"
)

Kind = tuple[Any, ...]


@dataclass(frozen=True)
class BatchedJob:
    """A job's request without the overhead of an allocation of its own, and its need."""

    request: Request
    need: Need


class Eligibility:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._forecaster = Forecaster(enforced=True, journals=session.can_record)
        self.worker_mb = _LIBRARIES_MB
        self.beside_job_mb = _BESIDE_JOB_MB + max(
            session.request_builder.snakemake_mb - _LIBRARIES_MB, 0
        )
        options = session.options
        self._cores = options.batch_cores or _CORES
        self._mem_mb = options.batch_mem_mb or _MEM_MB
        self._minutes = options.batch_runtime or _MINUTES
        self._bounds: dict[Kind, Size] = {}

    def bounds(self, task: Task) -> Size:
        """Return the largest allocation for jobs of this task's kind, less its worker's part."""
        if (kind := kind_of(task)) not in self._bounds:
            own = {"threads": self._cores, "mem_mb": self._mem_mb, "runtime": self._minutes}
            cores, mem_mb, minutes = (
                min(filter(None, (most, getattr(self._session.request_builder.limits, name), site)))
                for name, most in own.items()
                for site in [slurm.site_limit(task, name)]
            )
            self._bounds[kind] = Size(cores, (mem_mb - self.worker_mb) * MB, minutes * 60 - SPARE_S)
        return self._bounds[kind]

    def as_batched(self, request: Request) -> BatchedJob | None:
        """Return the job as a batch would run it, or None if it must go alone."""
        task = request.task
        if len(task.members) > 1 or not task.jobs or not _is_plain(task):
            return None
        if not matches(task.members[0].rule, self._session.options.batch):
            return None
        (sizing,) = request.sizings
        asked_mb = request.amounts.mem_mb or 0
        if request.restored and asked_mb > (request.unfitted.mem_mb or 0):
            return None  # It has been killed, and nobody knows yet how much it needs.
        own_mb = min((request.own(sizing).mem_mb or 0) + self.beside_job_mb, asked_mb)
        request = replace(request.asking(mem_mb=own_mb), overhead_mb=self.beside_job_mb)
        limit_s: float = (request.amounts.runtime or 0) * 60
        fit = sizing.reservation
        if fit and "runtime" in sizing.estimated - request.restored:
            limit_s = min((fit.time_s.value or 0) + _JOB_START_UP_S, limit_s or math.inf)
        need = Need(self._forecaster.tracker(request, self.beside_job_mb * MB).forecast, limit_s)
        chosen = Size(self._cores, self._mem_mb * MB, self._minutes * 60)
        fits = is_small(need, chosen) and self.bounds(task).holds(need)
        return BatchedJob(request, need) if fits else None


def kind_of(task: Task) -> Kind:
    """Return the Slurm settings that all jobs of an allocation must have in common."""
    return tuple(map(task.resources.get, CONSTRAINTS))


def _is_plain(task: Task) -> bool:
    """Return whether a task needs nothing of Slurm but some cores and memory on one node."""
    (job,) = task.jobs
    resources: Mapping[str, Any] = task.resources
    # What its `slurm_extra` asks for, or its code asks the system, would be the whole allocation's.
    by_slurm = (job.fixed.keys() - job.rule.fixed.keys()) | (job.kept.keys() - {"runtime"})
    return not (
        job.rule.timed
        or by_slurm
        or not task.declared.mem_mb
        or any(map(resources.get, _OWN_LAYOUT))
        or any((whole(resources.get(name)) or 0) > 1 for name in _COUNTS)
        or _OWN_OPTIONS.search(str(resources.get("slurm_extra") or ""))
    )
