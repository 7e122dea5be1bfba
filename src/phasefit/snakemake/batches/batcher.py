"""The submit host's side of batches: the queue of small jobs, and the allocations that serve it.

A job stays here until an allocation is running and about to have room. So it is sized late, and an
allocation that Slurm has not started holds up no job.
"""

import shutil
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

from phasefit import monitor
from phasefit.reserve.packing.batches import Load, Need, next_size
from phasefit.snakemake import slurm
from phasefit.snakemake.batches.allocation import Allocation
from phasefit.snakemake.batches.eligibility import BatchedJob, Eligibility, Kind, kind_of
from phasefit.snakemake.batches.executor_adapter import ExecutorAdapter
from phasefit.snakemake.batches.mailbox import HEARTBEAT_S
from phasefit.snakemake.jobs import MB, JobKey, Task
from phasefit.snakemake.session import Session

# The time between two passes over the workers' events, and between two plans of new allocations.
_TICK_S, _PLAN_EVERY_S = 0.1, 1.0
# How many jobs at the front of a queue are looked at.
_FRONT = 64
# An idle allocation waits this long for jobs that depend on those that have just ended.
_IDLE_S = 5
# It waits up to this long while Snakemake is still processing a job's end.
_LONGEST_IDLE_S = 60
# A worker that is silent for this long is lost. It ends by itself after half of that.
_LOST_S = 60
# How long the end of the run waits for the workers to confirm that they have closed.
_CLOSING_S = 10
# A job gets an allocation of its own after this many shared ones were lost under it.
_MOST_LOSSES = 3
# So do all jobs of a kind, after this many of its allocations ended before any job started.
_MOST_FAILED_ALLOCATIONS = 2


@dataclass
class _Pool:
    """The jobs that agree on account, partition and the like, and their allocations."""

    queue: deque[Task] = field(default_factory=deque)
    allocations: list[Allocation] = field(default_factory=list)
    # Jobs that have ended, and whose end Snakemake has yet to process.
    unacknowledged: deque[Task] = field(default_factory=deque)
    planned_at: float = 0.0
    expecting_at: float = 0.0
    failed_allocations: int = 0


class Batcher:
    """Takes jobs from Snakemake's thread, and does all else in threads of its own."""

    def __init__(self, session: Session, adapter: ExecutorAdapter) -> None:
        self._session, self._adapter = session, adapter
        self._eligibility = Eligibility(session)
        self._folder = Path(".snakemake", "phasefit-batches", monitor.new_run_id()).absolute()
        self._numbers = count(1)
        self._arrived: deque[list[Task]] = deque()
        self._pools: dict[Kind, _Pool] = {}
        self._closing: list[Allocation] = []
        self._losses: Counter[tuple[JobKey, ...]] = Counter()
        # Snakemake's thread sets how many ready jobs it holds back, and a job of each later rule.
        self.withheld = 0
        self.upcoming: Sequence[Task] = ()
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=target, name="phasefit", daemon=True)
            for target in (self._run, self._send_heartbeats)
        ]
        for thread in self._threads:
            thread.start()

    def take(self, tasks: Sequence[Task]) -> list[Task]:
        """Queue the tasks that can share an allocation, and return the others."""
        taken: list[Task] = []
        others: list[Task] = []
        for task in tasks:
            (taken if self._may_share(task) else others).append(task)
        if len(taken) == 1 and self._has_no_peers():
            return [*taken, *others]
        self._arrived.append(sorted(taken, key=lambda task: (-task.priority, task.members)))
        return others

    @property
    def has_a_silent_worker(self) -> bool:
        """Whether a worker has missed its heartbeats, so that Slurm is worth polling."""
        return any(a.silent_s > 3 * HEARTBEAT_S for a in self._allocations() if not a.is_closing)

    def send_alone(self, task: Task) -> None:
        """Give the task's further attempts an allocation of their own."""
        self._losses[task.members] = _MOST_LOSSES

    def close(self, at_once: bool = False) -> None:
        """End every allocation. Unless `at_once`, idle ones get time to end by themselves."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        left, self._pools, self._closing = self._allocations(), {}, []
        for allocation in left:
            allocation.close()
        ending = [] if at_once else [a for a in left if a.ends_at and not a.jobs]
        deadline = time.monotonic() + _CLOSING_S
        while not all(a.is_closed for a in ending) and time.monotonic() < deadline:
            time.sleep(_TICK_S / 2)
            for allocation in ending:
                allocation.departures()
        self._adapter.cancel([a for a in left if a.info and not (a.is_closed or a.is_over)])
        for allocation in ending:
            _forget(allocation)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _allocations(self) -> list[Allocation]:
        return [
            *(a for pool in list(self._pools.values()) for a in pool.allocations),
            *self._closing,
        ]

    def _has_no_peers(self) -> bool:
        """Return whether no other job that could share is queued, running or still to come."""
        pools = list(self._pools.values())
        is_busy = any(list(self._arrived)) or any(pool.queue or pool.allocations for pool in pools)
        return not (is_busy or self.withheld or self._needs(self.upcoming))

    def _may_share(self, task: Task) -> bool:
        pool = self._pools.get(kind_of(task))
        has_failed = self._losses[task.members] >= _MOST_LOSSES or (
            pool and pool.failed_allocations >= _MOST_FAILED_ALLOCATIONS
        )
        if has_failed or self._stopping.is_set():
            return False
        return self._as_batched(task) is not None

    def _as_batched(self, task: Task, exact: bool = False) -> BatchedJob | None:
        return self._eligibility.as_batched(self._session.request_for(task, exact))

    def _send_heartbeats(self) -> None:
        """Run in a thread apart, so that a slow `sbatch` cannot make the workers give up."""
        while not self._stopping.wait(HEARTBEAT_S / 2):
            for allocation in self._allocations():
                allocation.flush()

    def _run(self) -> None:
        pause_s = _TICK_S
        try:
            while not self._stopping.wait(pause_s):
                began = time.thread_time()
                self._tick()
                pause_s = max(_TICK_S, time.thread_time() - began)
        except Exception as error:
            self._session.notify(f"jobs go alone from now on, since batching failed: {error!r}")
            self._give_up()

    def _give_up(self) -> None:
        """Cancel every allocation, and return all jobs to Snakemake."""
        self._stopping.set()
        allocations = self._allocations()
        with suppress(Exception):
            self._adapter.cancel([allocation for allocation in allocations if allocation.info])
        time.sleep(HEARTBEAT_S)  # For the jobs to end, and for a `take` that is under way.
        tasks = [job.task for allocation in allocations for job in allocation.jobs.values()]
        for queue in (*self._arrived, *(pool.queue for pool in self._pools.values())):
            tasks += queue
        for task in tasks:
            self._adapter.resubmit(task, None)

    def _tick(self) -> None:
        while self._arrived:
            for task in self._arrived.popleft():
                queue = self._pools.setdefault(kind_of(task), _Pool()).queue
                if queue and task.priority > queue[0].priority:
                    queue.appendleft(task)
                else:
                    queue.append(task)
        for allocation in list(self._closing):
            allocation.departures()
            if allocation.is_closed or allocation.is_over or allocation.silent_s > _LOST_S:
                self._closing.remove(allocation)
                _forget(allocation)
        for pool in self._pools.values():
            for allocation in list(pool.allocations):
                self._handle_events(pool, allocation)
            self._assign(pool)
            if time.monotonic() - pool.planned_at > _PLAN_EVERY_S:
                self._plan(pool)
            self._release(pool)

    def _handle_events(self, pool: _Pool, allocation: Allocation) -> None:
        is_over = allocation.is_over  # Read first, so that its last events are not missed.
        for job, event in allocation.departures():
            if event["type"] == "ended":
                self._adapter.report(job, allocation, event["code"])
                pool.unacknowledged.append(job.task)
            elif event["type"] == "requeued":
                self.send_alone(job.task)
                self._adapter.resubmit(job.task, "preempted")
            else:
                self._adapter.resubmit(job.task, None)
        if is_over or allocation.is_closed or allocation.silent_s > _LOST_S:
            self._handle_loss(pool, allocation)

    def _handle_loss(self, pool: _Pool, allocation: Allocation) -> None:
        """Resubmit the unfinished jobs of an allocation that has ended unexpectedly."""
        pool.allocations.remove(allocation)
        pool.failed_allocations += (
            _MOST_FAILED_ALLOCATIONS if not allocation.info else not allocation.has_run_a_job
        )
        for number, job in list(allocation.jobs.items()):
            if job.has_started and self._has_done_its_work(job.task):
                self._adapter.report(allocation.jobs.pop(number), allocation, 0)
        cause = None
        if info := allocation.info:
            log = info.aux.get("slurm_logfile")
            cause = slurm.kill_cause(info.external_jobid, log, allocation.resources)
            if not allocation.is_over:  # Or Slurm might start it again.
                self._adapter.cancel([allocation])
            self._session.notify(
                f"allocation {info.external_jobid} has ended ({cause or 'failed'}, log: {log}), "
                f"and its {len(allocation.jobs)} unfinished jobs run again"
            )
        allocation.is_over = True
        for job in allocation.jobs.values():
            # Any of the running jobs may be the one that was too large or too long.
            may_be_to_blame = cause in ("out_of_memory", "timeout")
            self._losses[job.task.members] += job.has_started * (
                _MOST_LOSSES if may_be_to_blame else 1
            )
            self._adapter.resubmit(job.task, "killed" if job.has_started else None)

    def _has_done_its_work(self, task: Task) -> bool:
        """Return whether a job's command succeeded, with no outputs left to move or upload."""
        (job,) = task.jobs
        moves_outputs = job.rule.shadowed or job.rule.in_process or "runtime" in job.kept
        return not moves_outputs and self._session.endings(task) == {"ok"}

    def _assign(self, pool: _Pool) -> None:
        """Hand queued jobs to the running allocations that have room."""
        if pool.failed_allocations >= _MOST_FAILED_ALLOCATIONS:
            while pool.queue:
                self._adapter.resubmit(pool.queue.popleft(), None)
        takers = [allocation for allocation in pool.allocations if allocation.is_open]
        passed: list[Task] = []
        try:
            while takers and pool.queue and len(passed) < _FRONT:
                task = pool.queue[0]
                batched = self._as_batched(task, exact=not passed)
                fitting = [a for a in takers if batched and a.size.holds(batched.need)]
                roomy = [a for a in fitting if batched and a.has_room(batched.need)]
                if batched is None:
                    self.send_alone(task)
                    self._adapter.resubmit(task, None)
                elif roomy:
                    emptiest = min(roomy, key=lambda a: len(a.jobs) / a.size.cores)
                    self._adapter.hand_over(batched, emptiest)
                else:
                    # Those that could take it are kept for it.
                    takers = [allocation for allocation in takers if allocation not in fitting]
                    passed.append(task)
                pool.queue.popleft()
        finally:
            pool.queue.extendleft(reversed(passed))
        for allocation in pool.allocations:
            allocation.flush()

    def _plan(self, pool: _Pool) -> None:
        """Ask Slurm for as many further allocations as the queue needs."""
        if not pool.queue:
            return
        pool.planned_at, first = time.monotonic(), pool.queue[0]
        load = Load(
            waiting=self._needs(list(islice(pool.queue, _FRONT))),
            queued=len(pool.queue),
            assigned=sum(len(allocation.jobs) for allocation in pool.allocations),
            withheld=self.withheld,
            upcoming=self._needs([t for t in self.upcoming if kind_of(t) == kind_of(first)]),
        )
        if not load.waiting:  # They have all outgrown a batch.
            for _ in range(min(len(pool.queue), _FRONT)):
                self._adapter.resubmit(pool.queue.popleft(), None)
        bounds, worker_mb = self._eligibility.bounds(first), self._eligibility.worker_mb
        while time.monotonic() - pool.planned_at < _PLAN_EVERY_S:
            have = [allocation.size for allocation in pool.allocations]
            # One that has only just started counts as pending: short jobs will soon have ended.
            young = sum(not allocation.is_established for allocation in pool.allocations)
            load = replace(load, pending_allocations=young)
            if (size := next_size(load, have, bounds, worker_mb * MB)) is None:
                break
            folder = self._folder / str(next(self._numbers))
            pool.allocations.append(
                allocation := Allocation(folder, size, worker_mb, first.resources)
            )
            self._adapter.submit(allocation)
            if allocation.is_over:
                break

    def _needs(self, tasks: Sequence[Task]) -> list[Need]:
        return [batched.need for batched in map(self._as_batched, tasks) if batched]

    def _release(self, pool: _Pool) -> None:
        """End the allocations that have no work."""
        while pool.unacknowledged and self._adapter.is_acknowledged(pool.unacknowledged[0]):
            pool.unacknowledged.popleft()
        now = time.monotonic()
        if pool.unacknowledged:
            pool.expecting_at = now
        for allocation in list(pool.allocations):
            if allocation.jobs or (allocation.ends_at is None and pool.queue):
                allocation.busy_at = now
            idle_s = now - allocation.busy_at
            if idle_s < _IDLE_S or (now - pool.expecting_at < _IDLE_S and idle_s < _LONGEST_IDLE_S):
                continue
            pool.allocations.remove(allocation)
            allocation.close()
            if allocation.ends_at is not None:
                self._closing.append(allocation)
            elif allocation.info:
                self._adapter.cancel([allocation])


def _forget(allocation: Allocation) -> None:
    """Delete the mailbox of an allocation that ended well, and its log if that is empty."""
    allocation.is_over = allocation.is_over or allocation.is_closed
    with suppress(OSError, KeyError):
        if not (log := allocation.info.aux["slurm_logfile"]).stat().st_size:
            log.unlink()
    shutil.rmtree(allocation.folder, ignore_errors=True)
