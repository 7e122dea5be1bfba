"""One shared allocation, seen from the submit host."""

import math
import shlex
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from phasefit.reserve.packing.batches import Need, Size, has_room
from phasefit.snakemake import internals
from phasefit.snakemake.batches.eligibility import CONSTRAINTS, SPARE_S, BatchedJob
from phasefit.snakemake.batches.mailbox import COMMANDS, EVENTS, Mailbox
from phasefit.snakemake.job_specs import escape
from phasefit.snakemake.jobs import MB, Task
from phasefit.snakemake.plugins import PseudoJob

# For this long after its start, an allocation counts as pending when more are planned.
_YOUNG_S = 20


@dataclass
class Assigned:
    """A job that has been handed to an allocation."""

    batched: BatchedJob
    log: Path
    has_started: bool = False

    @property
    def task(self) -> Task:
        return self.batched.request.task


class Allocation(PseudoJob):
    """Snakemake's Slurm executor submits, polls and cancels this as it would a job."""

    name = "phasefit_batch"
    wildcards = ()

    def __init__(
        self, folder: Path, size: Size, worker_mb: int, constraints: Mapping[str, Any]
    ) -> None:
        self.folder, self._size = folder, size
        self.jobid, self.rule, self.threads = f"batch-{folder.name}", self, size.cores
        self.mem_mb = math.ceil(size.mem_bytes / MB) + worker_mb
        self.minutes = math.ceil((size.time_s + SPARE_S) / 60)
        shared = {name: constraints[name] for name in CONSTRAINTS if name in constraints}
        # After a node's failure its jobs are resubmitted at once, so Slurm must not start it again.
        shared["slurm_extra"] = f"{shared.get('slurm_extra') or ''} --no-requeue".lstrip()
        amounts = {"mem_mb": self.mem_mb, "runtime": self.minutes, "threads": size.cores}
        self.resources = internals.resources_with(shared, amounts)
        self.jobs: dict[int, Assigned] = {}
        self.has_run_a_job = self.is_closing = self.is_closed = False
        self.ends_at: float | None = None
        self.busy_at = time.monotonic()
        self._count = 0
        self._lock = threading.Lock()
        # Both files exist before the node looks, since NFS remembers that a file did not.
        folder.mkdir(parents=True)
        for name in (COMMANDS, EVENTS):
            (folder / name).touch()
        self._mail = Mailbox(folder / EVENTS, folder / COMMANDS)

    def __str__(self) -> str:
        return self.name

    def is_group(self) -> bool:
        return False

    @property
    def command(self) -> str:
        budget = self._size.cores, self._size.mem_bytes / MB, self.minutes * 60 - SPARE_S / 2
        worker = [
            sys.executable,
            "-m",
            "phasefit.snakemake.batches.worker",
            escape(str(self.folder)),
        ]
        return shlex.join([*worker, *map(str, budget)])

    @property
    def is_open(self) -> bool:
        """Whether its worker has started and takes jobs."""
        return self.ends_at is not None and not self.is_closing

    @property
    def is_established(self) -> bool:
        return self.ends_at is not None and self._size.time_s - self.size.time_s > _YOUNG_S

    @property
    def size(self) -> Size:
        """Its size, with the time that it has left."""
        if self.ends_at is None:
            return self._size
        return replace(self._size, time_s=self.ends_at - time.monotonic())

    @property
    def silent_s(self) -> float:
        return self._mail.silent_s if self.ends_at else 0.0

    def has_room(self, need: Need) -> bool:
        running = [job.batched.need for job in self.jobs.values() if job.has_started]
        waiting = [job.batched.need for job in self.jobs.values() if not job.has_started]
        return has_room(self._size, running, waiting, need)

    def assign(self, batched: BatchedJob, command: str, logs: Path) -> Assigned:
        """Hand a job to the worker. `command` has its encoded spec, then Snakemake's arguments."""
        task, forecast = batched.request.task, batched.need.forecast
        encoded, _, arguments = command.partition(" ")
        self._count += 1
        log = logs / f"{self.info.external_jobid}_{self._count}.log"
        self.jobs[self._count] = Assigned(batched, log)
        curves = {"memory": forecast.memory, "cores": forecast.cores}
        self._send(
            "job",
            number=self._count,
            name=str(task),
            specs=encoded,
            arguments=arguments,
            log=str(log),
            priority=task.priority,
            limit_s=batched.need.limit_s,
            threads=forecast.threads,
            duration_s=None if batched.need.lacks_history else forecast.duration_s,
            unseen_bytes=batched.request.overhead_mb * MB,
            **{name: c and [c.starts_s.tolist(), c.levels.tolist()] for name, c in curves.items()},
        )
        return self.jobs[self._count]

    def close(self) -> None:
        self.is_closing = True
        self._send("close")
        self.flush()

    def flush(self) -> None:
        """Send the queued messages or a heartbeat, once the worker has started."""
        with self._lock:
            if self.ends_at is not None or self.is_closing:
                self._mail.flush()

    def departures(self) -> list[tuple[Assigned, dict]]:
        """Read the worker's events. Returns the jobs that have left, each with its event."""
        left = []
        for event in self._mail.receive():
            if event["type"] == "ready":
                self.busy_at = time.monotonic()
                self.ends_at = self.busy_at + event["left_s"] - SPARE_S / 2
            elif event["type"] == "closed":
                self.is_closing = self.is_closed = True
            elif event["type"] == "started":
                self.jobs[event["number"]].has_started = self.has_run_a_job = True
            elif "number" in event:
                left.append((self.jobs.pop(event["number"]), event))
        if left:
            self.busy_at = time.monotonic()
        return left

    def _send(self, kind: str, **facts: object) -> None:
        with self._lock:
            self._mail.send(kind, **facts)
