"""Applies `phasefit.reserve.packing` to real processes, on one machine or in one allocation."""

import time
from collections.abc import Callable, Hashable

from phasefit.reserve.packing import Budget, Node, Queue, guard
from phasefit.snakemake.packed_job import PackedJob

# The shortest and the longest time between two readings of the running jobs.
_TICK_S, _SLOWEST_TICK_S = 0.025, 0.25
# The shortest such time where no budget is enforced.
_UNENFORCED_TICK_S = 0.1
# The readings may take this share of a core, however many jobs there are.
_CPU_SHARE = 0.05
# They may take this share instead while the jobs use more than `_NEAR` of the budget.
_CPU_SHARE_NEAR_THE_BUDGET, _NEAR = 0.25, 0.7


class Packer:
    """The waiting and the running jobs under one budget. Its owner calls `watch` every `pause_s`.

    Running jobs are held or requeued only if the budget is `enforced`.
    """

    def __init__(self, budget: Budget, enforced: bool, notify: Callable[[str], None]) -> None:
        self._budget, self._enforced, self._notify = budget, enforced, notify
        self._queue: Queue[Hashable] = Queue()
        self.waiting: dict[Hashable, PackedJob] = {}
        self.running: dict[Hashable, PackedJob] = {}  # Oldest first.
        self.pause_s = _TICK_S
        self._watched_at, self._usual_cost_s = time.monotonic(), 0.0

    def add(self, key: Hashable, job: PackedJob, priority: float = 0, urgency: float = 0) -> None:
        """Queue a job. One that waits already gets the new forecast, and keeps its place."""
        if key in self.waiting:
            self._queue.revise(key, job.tracker.forecast)
        else:
            self._queue.add(key, job.tracker.forecast, priority, urgency)
        self.waiting[key] = job

    def remove(self, key: Hashable) -> None:
        del self.waiting[key]
        self._queue.remove(key)

    def next_start(self, allowed: Callable[[Hashable], bool] = lambda key: True) -> Hashable | None:
        """Return the key of a waiting job that fits now, or None. None fits while one is held."""
        if any(job.is_held or job.is_requeued for job in self.running.values()):
            return None
        found = self._queue.next_start([self._node()], allowed)
        return found and found[0]

    def fits(self, key: Hashable) -> bool:
        return self._node().fits(self.waiting[key].tracker.forecast.at_start)

    def start(self, key: Hashable) -> PackedJob:
        self._queue.start(key)
        self.running[key] = self.waiting.pop(key)
        return self.running[key]

    def ended(self, key: Hashable) -> PackedJob:
        job = self.running.pop(key)
        job.resume()
        return job

    def watch(self) -> None:
        """Catch up with the running jobs, and hold or requeue one that would pass the budget."""
        began, now = time.thread_time(), time.monotonic()
        jobs = list(self.running.values())
        for job in jobs:
            job.update(now - self._watched_at, closely=self._enforced and len(jobs) > 1)
        self._watched_at = now
        if self._enforced:
            self._guard(jobs)
        # The cost is averaged, so that one slow replanning does not delay the next reading.
        self._usual_cost_s += (time.thread_time() - began - self._usual_cost_s) / 10
        used = sum(job.tracker.usage.mem_bytes for job in jobs)
        near = self._enforced and used > _NEAR * self._budget.mem_bytes
        afforded_s = self._usual_cost_s / (_CPU_SHARE_NEAR_THE_BUDGET if near else _CPU_SHARE)
        tick_s = _TICK_S if self._enforced else _UNENFORCED_TICK_S
        self.pause_s = max(tick_s, min(afforded_s, _SLOWEST_TICK_S))

    def resume_all(self) -> None:
        for job in self.running.values():
            job.resume()

    def _node(self) -> Node:
        return Node(self._budget, [job.tracker.demand for job in self.running.values()])

    def _guard(self, jobs: list[PackedJob]) -> None:
        unstoppable = {index for index, job in enumerate(jobs) if not job.can_be_held}
        verdict = guard(
            [job.tracker.demand for job in jobs],
            self._budget.mem_bytes,
            2 * self.pause_s,
            unstoppable,
        )
        for index, job in enumerate(jobs):
            if index == verdict.requeue:
                job.requeue()
                self._notify(f"requeued {job.name}, to keep within the memory budget")
            elif index not in verdict.hold:
                job.resume()
            elif not job.is_held:
                job.hold()
                if not job.tracker.usage.held_s:
                    self._notify(f"holding {job.name} back until there is memory for it")
