"""The state of one run of a workflow, in its main process.

Each attempt of a task is sized by `request_for`, as often as needed while it waits. `issue` fixes
its numbers as it starts. It ends in `succeeded`, `failed` or `cut_short`.
"""

import json
import math
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from phasefit import history, monitor
from phasefit.errors import FormatError
from phasefit.monitor import journal
from phasefit.snakemake import retries, sizing, slurm
from phasefit.snakemake.job_specs import JobSpec, JobSpecs
from phasefit.snakemake.jobs import MB, Amounts, Job, JobKey, Task
from phasefit.snakemake.learning import Learner
from phasefit.snakemake.machine import own_memory_bytes
from phasefit.snakemake.options import Options
from phasefit.snakemake.resource_requests import Request, RequestBuilder, RetryState
from phasefit.snakemake.retries import RAN_OUT_OF, Failure
from phasefit.snakemake.sizing import Sizing

# A Snakemake process on a node is taken to need this multiple of the main one's size at its start.
_SNAKEMAKE_GROWTH = 1.2
# A JVM's heap is a quarter of its limit by default. A job that failed with less in use did not
# fail for lack of memory.
_SUSPICIOUS_SHARE = 0.2
# How long after a journal has ended Slurm is polled often, for the job's end.
_LINGERING_S = 20
# A job's parents are named on its command line, so only this many of the latest are recorded.
_MOST_PARENTS = 32

Members = tuple[JobKey, ...]


class Session:
    """Safe to call from any thread. It never calls Snakemake, so the two cannot deadlock."""

    def __init__(self, options: Options, limits: Amounts, notify: Callable[[str], None]) -> None:
        self.options, self.notify = options, notify
        self.history = Path(options.history or ".phasefit").absolute()
        # Taken before the history is read: a node's processes parse the same Snakefile, no more.
        snakemake_mb = math.ceil(own_memory_bytes() * _SNAKEMAKE_GROWTH / MB)
        self.request_builder = RequestBuilder(limits, snakemake_mb, slurm.site_limit)
        self.learner = Learner(self.history, notify)
        self.specs: JobSpecs = {}
        self._id = monitor.new_run_id()
        self._lock = threading.RLock()
        self._waiting: dict[Members, tuple[Request, int, int]] = {}
        self._issued: dict[Members, Request] = {}
        self._retry_states: defaultdict[Members, RetryState] = defaultdict(RetryState)
        # Attempts that failed with less memory than declared, for no reason that is known.
        self._suspects: dict[Members, list[tuple[JobSpec, monitor.Follower]]] = {}
        self._finished_at: dict[JobKey, float] = {}
        self._unfittable: set[str] = set()

    @property
    def can_record(self) -> bool:
        """Whether journals can be written. Without them, a job's current phase is unknown."""
        journals = self.history / journal.FOLDER
        return os.access(next(filter(os.path.exists, (journals, *journals.parents))), os.W_OK)

    def request_for(self, task: Task, exact: bool = True) -> Request:
        """Return what the task would get now. Unless `exact`, a recent answer will do."""
        with self._lock:
            rules = [job.key.rule for job in task.jobs]
            epoch = sum(self.learner.epoch[rule] for rule in rules)
            revision = sum(self.learner.revision[rule] for rule in rules)
            request, of_epoch, of_revision = self._waiting.get(task.members, (None, 0, 0))
            current = of_revision == revision if exact else of_epoch == epoch
            if not (request and request.task is task and current):
                retry_state = self._retry_states.get(task.members) or RetryState()
                request = self.request_builder.request_for(
                    task, [self._size(job) for job in task.jobs], retry_state
                )
                self._waiting[task.members] = request, epoch, revision
            return request

    def catch_up(self) -> None:
        """Learn from the journals of the running jobs."""
        if not self.options.record_only:
            with self._lock:
                self.learner.catch_up()

    def issue(self, request: Request) -> None:
        """Fix the numbers of the attempt that is about to start, in a spec for each job."""
        task = request.task
        with self._lock:
            self._issued[task.members] = request
            for own in request.sizings:
                self.specs[own.job.key] = spec = self._spec(request, own)
                self.learner.watch(spec)

    def issued(self, task: Task) -> Request | None:
        """Return the request of the task's current attempt, or None once that is over."""
        request = self._issued.get(task.members)
        return request if request and request.task is task else None

    def amend(self, task: Task, **amounts: int | None) -> None:
        """Note that the scheduler has changed what a waiting attempt reserves."""
        with self._lock:
            if request := self.issued(task):
                self._issued[task.members] = request = request.asking(**amounts)
                if len(task.members) == 1:
                    (key,) = task.members
                    self.specs[key] = self.specs[key].amended(request.amounts)

    def specs_of(self, task: Task) -> list[JobSpec]:
        return [self.specs[job.key] for job in task.jobs]

    def has_started(self, task: Task) -> bool:
        return any(map(self.learner.has_started, self.specs_of(task)))

    def has_just_ended(self, task: Task) -> bool:
        """Return whether the task's journals have just ended, so that Slurm soon will too."""
        ends = [self.learner.ended_at(spec) for spec in self.specs_of(task)]
        last = max(filter(None, ends), default=-math.inf)
        return all(ends) and time.monotonic() - last < _LINGERING_S

    def succeeded(self, task: Task) -> None:
        """Record that a task has succeeded, and learn from its jobs."""
        with self._lock:
            request = self._close(task)
            self._retry_states.pop(task.members, None)
            for spec in self.specs_of(task):
                self._finished_at[spec.key] = time.monotonic()
                if not self.options.record_only:
                    self.learner.finished(spec)
            suspects = self._suspects.pop(task.members, [])
            # It has passed with its declared memory, so the earlier failures were for lack of that.
            for spec, follower in suspects if request and "mem_mb" in request.restored else []:
                self._record_kill(spec, follower, "out_of_memory")

    def cut_short(self, task: Task, status: str | None) -> None:
        """Record an attempt that was ended to free memory, or was lost with its allocation.

        `status` is None if it had not started.
        """
        with self._lock:
            for spec in self.specs_of(task) if self._close(task) else []:
                follower = self.learner.failed(spec)
                if status and follower.header and follower.status != "ok":
                    self._record_kill(spec, follower, status)

    def endings(self, task: Task) -> set[str]:
        """Return the statuses in the task's journals, of the jobs and of their last commands."""
        followers = [spec.follower() for spec in self.specs_of(task)]
        for follower in followers:
            follower.poll()
        return {status for f in followers for status in (f.status, f.exit_status)}

    def failed(self, task: Task, cause: str | None = None, limit_mb: int | None = None) -> bool:
        """Record a failure, and return whether the task gets a free attempt.

        `cause` is what the scheduler says, if anything. `limit_mb` is the memory of the allocation,
        where the task shared one.
        """
        with self._lock:
            if not (request := self._close(task)) or not task.jobs:
                return False
            followers = {t.key: self.learner.failed(t) for t in self.specs_of(task)}
            unfinished = {key: f for key, f in followers.items() if f.status != "ok"}
            # In a group, the jobs that had started are to blame. If none had, all are.
            failed_jobs = {key: f for key, f in unfinished.items() if f.header} or unfinished
            failure = _diagnose(request, cause, failed_jobs, limit_mb or request.amounts.mem_mb)
            if failure.cause in (*RAN_OUT_OF, "killed"):
                for key, follower in failed_jobs.items():
                    self._record_kill(self.specs[key], follower, failure.cause)
            if self.options.record_only:
                return False
            decision = retries.decide(
                request,
                failure,
                self._retry_states[task.members],
                lambda name: self.request_builder.ceiling(task, name),
            )
            if decision.free and failure.cause in ("failed", "unknown"):
                if "mem_mb" in request.lowered:
                    suspects = [(self.specs[key], f) for key, f in failed_jobs.items()]
                    self._suspects[task.members] = suspects
            else:
                self._suspects.pop(task.members, None)
            if decision.message:
                self.notify(f"{task} {decision.message}")
            return decision.free

    def close(self) -> None:
        """Turn this run's journals into Parquet."""
        if self.specs:
            for request in list(self._issued.values()):
                self._close(request.task)
            try:
                history.compact(self.history)
            except (OSError, FormatError) as error:
                self.notify(f"the journals in {self.history} stay as they are: {error}")

    def _size(self, job: Job) -> Sizing:
        if self.options.record_only:
            return Sizing.as_declared(job, "")
        try:
            return sizing.size(job, self.learner.fits, self.options)
        except Exception as error:  # No history, however odd, may stop a workflow.
            if job.key.rule not in self._unfittable:
                self._unfittable.add(job.key.rule)
                self.notify(
                    f"{job.key.rule} gets what it declares, since fitting failed: {error!r}"
                )
            return Sizing.as_declared(job, "fitting failed")

    def _spec(self, request: Request, own: Sizing) -> JobSpec:
        job, task = own.job, request.task
        # A group has one request for all, so each of its jobs records its own needs.
        alone = len(task.members) == 1
        parents = [key for key in job.parents if key in self.specs]
        parents.sort(key=lambda key: self._finished_at.get(key, math.inf))
        return JobSpec(
            key=job.key,
            declared=job.declared,
            reserved=request.amounts if alone else request.own(own),
            overhead_mb=request.overhead_mb if alone else 0,
            told=request.told(own),
            input_bytes=job.input_bytes,
            features=json.dumps(job.features, separators=(",", ":")),
            code_hash=job.code_hash,
            reads=sorted(job.rule.reads),
            parents=[self.specs[key].run_id for key in parents[-_MOST_PARENTS:]],
            run_id=monitor.new_run_id(),
            attempt=task.attempt,
            session=self._id,
            history=str(self.history),
            record_only=self.options.record_only,
        )

    def _close(self, task: Task) -> Request | None:
        self._waiting.pop(task.members, None)
        if task.place == "slurm" and task.members in self._issued:
            for spec in self.specs_of(task):
                spec.discard_amendment()
        return self._issued.pop(task.members, None)

    def _record_kill(self, spec: JobSpec, follower: monitor.Follower, cause: str) -> None:
        job = replace(spec.job(), slurm_job_id=None)
        if cause in RAN_OUT_OF and not self.options.record_only:
            self.learner.killed(job, follower, cause)
        try:
            history.record_kill(self.history, cause, run_id=spec.run_id, job=job)
        except (OSError, FormatError) as error:
            self.notify(f"the kill of {spec.key} will not be remembered: {error}")


def _diagnose(
    request: Request,
    cause: str | None,
    failed_jobs: Mapping[JobKey, monitor.Follower],
    limit_mb: int | None,
) -> Failure:
    """Return the cause of a failure, from the scheduler's `cause` and the jobs' journals."""
    endings = {status for f in failed_jobs.values() for status in (f.status, f.exit_status)}
    if cause or "out_of_memory" in endings:
        return Failure(cause or "out_of_memory")
    place = request.task.place
    if place == "cluster" and "failed" not in endings:
        return Failure("unknown")
    peak_bytes = sum(max(f.mem_bytes, default=0) for f in failed_jobs.values())
    near_the_limit = peak_bytes >= _SUSPICIOUS_SHARE * (limit_mb or 0) * MB
    killed = "failed" not in endings
    by_limit = {"cluster": True, "slurm": killed or near_the_limit, "local": killed}[place]
    by_telling = any(map(request.told, request.sizings))
    return Failure("failed", by_telling or (by_limit and "mem_mb" in request.lowered))
