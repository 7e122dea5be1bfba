"""Chooses which of Snakemake's local jobs start, by packing their phases on this machine.

It connects a `Packer` to Snakemake, and watches the running jobs from a thread of its own.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping

from phasefit.reserve.packing import Budget, Forecast, Tracker
from phasefit.snakemake.forecasts import Forecaster
from phasefit.snakemake.jobs import MB, JobKey, Task, whole
from phasefit.snakemake.machine import allocated_memory_bytes, free_memory_bytes, own_memory_bytes
from phasefit.snakemake.packed_job import PackedJob
from phasefit.snakemake.packer import Packer
from phasefit.snakemake.resource_requests import Request
from phasefit.snakemake.session import Session

# How often the thread checks whether a waiting job fits by now.
_LOOK_FOR_ROOM_EVERY_S = 0.1


class LocalScheduler:
    """Snakemake asks `select` which jobs to start, and `wake` makes it ask.

    Memory is enforced only where it has a stated budget: `mem_mb`, or a Slurm allocation.
    Otherwise what the machine has free bounds the forecasts, and declarations count for nothing,
    as in Snakemake.
    """

    def __init__(
        self, session: Session, cores: float, mem_mb: int | None, wake: Callable[[], None]
    ) -> None:
        self._session, self._wake = session, wake
        stated: list[float] = [mem_mb * MB] if mem_mb else []
        if allocated := allocated_memory_bytes():
            stated.append(allocated - own_memory_bytes() * 1.2)
        budget = Budget(min(stated) if stated else free_memory_bytes(), cores)
        self._packer = Packer(budget, bool(stated), session.notify)
        self._forecaster = Forecaster(bool(stated), session.can_record)
        self._requests: dict[Hashable, Request] = {}
        self._requeued: dict[tuple[JobKey, ...], Forecast] = {}
        self._spare: Counter[str] = Counter()
        self._has_woken = False
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="phasefit", daemon=True)
        self._watcher.start()

    def select(self, ready: Collection[Task], spare: Mapping[str, int]) -> list:
        """Return the ready jobs to start. `spare` has what is left of the other resources."""
        requests = [self._session.request_for(task, exact=False) for task in ready]
        changed = [b for b in requests if self._requests.get(b.task.handle) is not b]
        changed.sort(key=lambda request: request.task.members)
        prepared = [(request, self._prepare(request)) for request in changed]
        with self._lock:
            for request, job in prepared:
                self._enqueue(request, job)
            for gone in self._packer.waiting.keys() - {task.handle for task in ready}:
                del self._requests[gone]
                self._packer.remove(gone)
            self._spare, self._has_woken = Counter(spare), False
            selected = []
            while (handle := self._packer.next_start(self._other_resources_allow)) is not None:
                # Size it once more, with all that its siblings have shown by now.
                latest = self._session.request_for(task := self._requests[handle].task)
                if latest is not self._requests[handle]:
                    self._enqueue(latest, self._prepare(latest))
                    if not self._packer.fits(handle):
                        continue
                self._packer.start(handle)
                self._spare.subtract({name: _need(task, name) for name in spare})
                selected.append(handle)
            return selected

    def started(self, task: Task) -> None:
        """Begin to follow a task's journals, once its specs have been issued."""
        specs = self._session.specs_of(task)
        with self._lock:
            self._packer.running[task.handle].followers = [spec.follower() for spec in specs]

    def ended(self, handle: Hashable, failed: bool) -> bool:
        """Release a job's resources. Returns whether it was requeued, and did not really fail."""
        with self._lock:
            job, task = self._packer.ended(handle), self._requests.pop(handle).task
        if failed and job.is_requeued:
            tracker = job.tracker
            self._requeued[task.members] = tracker.forecast.after_requeue(tracker.peak_bytes)
        return failed and job.is_requeued

    def close(self) -> None:
        """Stop watching, and leave no job stopped."""
        self._closed.set()
        self._watcher.join()

    def _prepare(self, request: Request) -> PackedJob:
        task = request.task
        unseen = (
            sum(job.rule.shadowed for job in task.jobs)
            * self._session.request_builder.snakemake_mb
            * MB
        )
        if task.members in self._requeued:
            return PackedJob(str(task), Tracker(self._requeued[task.members]), unseen)
        return PackedJob(str(task), self._forecaster.tracker(request, unseen), unseen)

    def _enqueue(self, request: Request, job: PackedJob) -> None:
        task = request.task
        self._requests[task.handle] = request
        self._packer.add(task.handle, job, task.priority, task.temporary_input_bytes)

    def _other_resources_allow(self, handle: Hashable) -> bool:
        task = self._requests[handle].task
        return all(_need(task, name) <= left for name, left in self._spare.items())

    def _watch(self) -> None:
        looked = time.monotonic()
        try:
            while not self._closed.wait(self._packer.pause_s):
                with self._lock:
                    self._packer.watch()
                    if self._packer.running and time.monotonic() - looked >= _LOOK_FOR_ROOM_EVERY_S:
                        looked = time.monotonic()
                        self._wake_if_there_is_room()
        finally:
            with self._lock:
                self._packer.resume_all()

    def _wake_if_there_is_room(self) -> None:
        """Wake Snakemake if a job fits, but only once until it calls `select` again.

        A Snakemake that is winding down after an error never will.
        """
        if not self._has_woken and self._packer.next_start(self._other_resources_allow) is not None:
            self._has_woken = True
            self._wake()


def _need(task: Task, resource: str) -> int:
    """Return how much of a resource Snakemake counts for a task."""
    return 1 if resource == "_job_count" else whole(task.resources.get(resource)) or 0
