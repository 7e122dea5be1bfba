"""Resizes jobs while they wait in Slurm's queue, so that a first run learns from its own jobs.

Jobs are submitted at once, and so keep their place in the queue. As their siblings end, those that
still wait are *amended* with `scontrol update`. Of 100 jobs that declare 32 GB, the first few run
with that, and the rest are lowered to what those needed.

Some sites forbid updates. There, a few *trial jobs* of each rule are submitted first, and the
others are held back on the submit host until those have shown what they need.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from phasefit.snakemake import slurm
from phasefit.snakemake.jobs import Task, cpus_of
from phasefit.snakemake.resource_requests import Request
from phasefit.snakemake.session import Session

# The least time between two passes over the queued jobs.
_TICK_S = 0.5
# Those passes may take this share of a core.
_CPU_SHARE = 0.2
# Each update is a call to Slurm's controller, so a request is changed only by these factors or
# more.
_WORTH_LOWERING, _WORTH_RAISING = 0.75, 1.02
_MOST_UPDATES_A_TICK = 50
# Only an administrator may raise a time limit again, so it is lowered only after this many runs.
_RUNS_FOR_TIME = 3

# How many jobs of a new rule go first.
_TRIAL_JOBS = 3
# A job is held back while its rule has fewer runs than this...
_ENOUGH_RUNS = 8
# ...and its request is still above this share of its declaration.
_LITTLE_SAVED = 0.75
# No job is held back for longer, since on a busy cluster that costs it its place in the queue.
_PATIENCE_S = 600


@dataclass
class _Queued:
    task: Task
    job_id: str | None = None
    settled: bool = False  # It can no longer be amended.
    may_get_longer: bool = True
    last_compared: Request | None = None


class QueueUpdater:
    """Amends queued jobs from a thread of its own. `wake` makes Snakemake select jobs again."""

    def __init__(self, session: Session, wake: Callable[[], None]) -> None:
        self._session, self._wake = session, wake
        # Unknown until Slurm has been tried.
        self._may_amend: bool | None = None if session.options.amend else False
        self._queued: dict[object, _Queued] = {}
        self._held_since: dict[str, float] = {}
        self._is_holding = self._has_amended = False
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="phasefit", daemon=True)
        self._watcher.start()

    @property
    def needs_trial_jobs(self) -> bool:
        return not self._may_amend

    def admit(self, ready: Sequence[Task]) -> list[Task]:
        """Return the tasks to submit now. The others wait for the results of trial jobs."""
        admitted, awaiting = [], defaultdict(list)
        for task in ready:
            if _awaits_evidence(self._session.request_for(task, exact=False)):
                awaiting[task.members[0].rule].append(task)
            else:
                admitted.append(task)
        for rule, tasks in awaiting.items():
            admitted += _spread(tasks, self._room(rule))
        self._is_holding = len(admitted) < len(ready)
        return admitted

    def submitting(self, task: Task) -> None:
        self._queued[task.handle] = _Queued(task, settled=not _can_be_amended(task))

    def submitted(self, task: Task, job_id: str) -> None:
        if queued := self._queued.get(task.handle):
            queued.job_id = job_id

    def ended(self, task: Task) -> None:
        self._queued.pop(task.handle, None)

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()

    def _room(self, rule: str) -> float:
        """Return how many more trial jobs of a rule may be submitted.

        A few go first. Whenever Slurm has started all of them, as many again follow.
        """
        now = time.monotonic()
        if now - self._held_since.setdefault(rule, now) > _PATIENCE_S:
            return math.inf
        own = [q.task for q in list(self._queued.values()) if q.task.members[0].rule == rule]
        if all(map(self._session.has_started, own)):
            return max(len(own), _TRIAL_JOBS - len(own))
        return max(_TRIAL_JOBS - len(own), 0)

    def _watch(self) -> None:
        pause_s = _TICK_S
        try:
            while not self._closed.wait(pause_s):
                began = time.thread_time()
                self._session.catch_up()
                queue = [queued for queued in list(self._queued.values()) if queued.job_id]
                if self._is_holding:
                    if self._may_amend is None:
                        self._test_permission(queue)
                    self._is_holding = False  # Until Snakemake has asked again.
                    self._wake()
                self._amend_all(queue)
                pause_s = max(_TICK_S, (time.thread_time() - began) / _CPU_SHARE)
        finally:
            self._may_amend = True  # Whatever ended the watch, no job stays held back.
            self._wake()

    def _test_permission(self, queue: Sequence[_Queued]) -> None:
        """Find out whether the site allows updates, by asking for what a job already has.

        A site's filter refuses before Slurm looks at the job's state, so any job will do.
        """
        for queued in queue:
            if (request := self._session.issued(queued.task)) and request.amounts.mem_mb:
                self._update(queued, _memory_setting(queued.task, request.amounts.mem_mb))
                self._may_amend = self._may_amend is not False
                return

    def _amend_all(self, queue: Sequence[_Queued]) -> None:
        updates = 0
        for queued in queue:
            if self._may_amend is False or updates >= _MOST_UPDATES_A_TICK or self._closed.is_set():
                return
            queued.settled = queued.settled or self._session.has_started(queued.task)
            if not queued.settled and (issued := self._session.issued(queued.task)):
                wanted = self._session.request_for(queued.task)
                if wanted is not queued.last_compared:
                    queued.last_compared = wanted
                    updates += self._amend(queued, issued, wanted)

    def _amend(self, queued: _Queued, issued: Request, wanted: Request) -> int:
        """Change a job's request from `issued` to `wanted`, and return the number of updates.

        Memory and time are updated separately, since a joint update could half succeed.
        """
        task, had, now, updates = queued.task, issued.amounts, wanted.amounts, 0
        if now.mem_mb and _differs(had.mem_mb, now.mem_mb):
            updates += 1
            if self._update(queued, _memory_setting(task, now.mem_mb)):
                self._session.amend(task, mem_mb=now.mem_mb)
        if queued.settled or not now.runtime or not _differs(had.runtime, now.runtime):
            return updates
        runs = min(s.reservation.runs if s.reservation else 0 for s in wanted.sizings)
        longer = now.runtime > (had.runtime or math.inf)
        if queued.may_get_longer if longer else runs >= _RUNS_FOR_TIME:
            assert queued.job_id
            answer = slurm.update(queued.job_id, task.resources, f"TimeLimit={now.runtime}")
            if answer == "done":
                self._session.amend(task, runtime=now.runtime)
            queued.may_get_longer &= answer == "done"
            updates += 1
        return updates

    def _update(self, queued: _Queued, setting: str) -> bool:
        assert queued.job_id
        answer = slurm.update(queued.job_id, queued.task.resources, setting)
        queued.settled |= answer != "done"
        if answer == "done":
            self._may_amend = self._has_amended = True
        elif answer == "refused" and not self._has_amended:
            self._may_amend = False
            self._session.notify(
                "Slurm refuses to amend queued jobs, so a few of each rule go first"
            )
        return answer == "done"


def _can_be_amended(task: Task) -> bool:
    """Return False for a task that is told its fitted amounts: its command line cannot change."""
    return bool(task.jobs) and not any(job.rule.told - {"threads"} for job in task.jobs)


def _differs(had: int | None, wanted: int) -> bool:
    return not had or not _WORTH_LOWERING * had < wanted < _WORTH_RAISING * had


def _memory_setting(task: Task, mem_mb: int) -> str:
    if task.resources.get("mem_mb_per_cpu"):
        return f"MinMemoryCPU={math.ceil(mem_mb / cpus_of(task.resources))}"
    return f"MinMemoryNode={mem_mb}"


def _awaits_evidence(request: Request) -> bool:
    """Return whether a few more finished siblings may well make its memory much smaller."""
    if len(request.task.members) > 1 or not request.sizings or "mem_mb" in request.restored:
        return False
    (sizing,) = request.sizings
    if not sizing.reservation or "mem_mb" in {*sizing.job.fixed, *sizing.job.kept}:
        return False
    saves_little = (request.amounts.mem_mb or 0) > _LITTLE_SAVED * (request.unfitted.mem_mb or 0)
    return saves_little and sizing.reservation.runs_that_apply < _ENOUGH_RUNS


def _spread(tasks: list[Task], count: float) -> list[Task]:
    """Return `count` of the tasks, evenly from the largest to the smallest."""
    if count >= len(tasks):
        return tasks

    def extent(task: Task) -> tuple[float, ...]:
        (job,) = task.jobs
        numbers = (value for value in job.features.values() if not isinstance(value, str))
        return task.priority, job.input_bytes or 0, *numbers

    ordered = sorted(tasks, key=extent, reverse=True)
    step = (len(tasks) - 1) / max(count - 1, 1)
    return [ordered[round(i * step)] for i in range(int(count))]
