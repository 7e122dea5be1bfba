"""Phase packing on this machine: starts Snakemake's local jobs, and watches them as they run."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace

from phasefit.monitor import journal
from phasefit.reserve.packing import Budget, Curve, Forecast, Node, Queue, Tracker, guard
from phasefit.snakemake.jobs import MB, Amounts, JobKey, Task
from phasefit.snakemake.machine import allocated_memory_bytes, free_memory_bytes, own_memory_bytes
from phasefit.snakemake.running import Running
from phasefit.snakemake.session import Session
from phasefit.snakemake.sizing import Sizing

_TICK_S, _SLOWEST_TICK_S = 0.025, 0.25
# Watching may take this share of a core, however many jobs there are, and more near the budget.
_DUTY, _DUTY_NEAR_THE_BUDGET, _NEAR = 0.05, 0.25, 0.7
_LOOK_FOR_ROOM_EVERY_S = 0.1


class Dispatcher:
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
        self._enforced = bool(stated)
        self._budget = Budget(min(stated) if stated else free_memory_bytes(), cores)
        # Without its journal there is no telling which phase a job is in.
        journals = session.history / journal.FOLDER
        self._can_follow = os.access(journals if journals.exists() else session.history, os.W_OK)
        self._has_woken = False
        self._queue: Queue[Hashable] = Queue()
        self._waiting: dict[Hashable, Running] = {}
        self._running: dict[Hashable, Running] = {}  # Oldest first.
        self._requeued: dict[tuple[JobKey, ...], Forecast] = {}
        self._forecasts: dict[Hashable, Forecast] = {}
        self._spare: Counter[str] = Counter()
        self._pause_s = _TICK_S
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="phasefit", daemon=True)
        self._watcher.start()

    def select(
        self,
        ready: Collection[Hashable],
        describe: Callable[[Hashable], Task],
        spare: Mapping[str, int],
    ) -> list[Hashable]:
        """The ready jobs to start. `spare` is what is left of Snakemake's other resources."""
        arrived = [self._prepare(describe(job)) for job in ready if job not in self._waiting]
        with self._lock:
            for gone in self._waiting.keys() - set(ready):
                del self._waiting[gone]
                self._queue.remove(gone)
            for job in sorted(arrived, key=lambda job: job.task.members):
                task = job.task
                self._waiting[task.handle] = job
                self._queue.add(
                    task.handle, job.tracker.forecast, task.priority, task.temporary_input_bytes
                )
            self._spare, self._has_woken = Counter(spare), False
            selected = []
            while (handle := self._next_start()) is not None:
                self._queue.start(handle)
                self._running[handle] = job = self._waiting.pop(handle)
                self._spare.subtract({name: job.task.resources.get(name, 0) for name in spare})
                selected.append(handle)
            return selected

    def started(self, task: Task) -> None:
        tickets = [self._session.tickets[key] for key in self._session.members(task)]
        with self._lock:
            self._running[task.handle].followers = [ticket.follower() for ticket in tickets]

    def ended(self, handle: Hashable, failed: bool) -> bool:
        """Release a job's share. Returns whether it was requeued, and so did not really fail."""
        with self._lock:
            job = self._running.pop(handle)
            job.resume()
        if not (failed and job.is_requeued):
            return False
        tracker = job.tracker
        self._requeued[job.task.members] = tracker.forecast.after_requeue(tracker.peak_bytes)
        for key in self._session.members(job.task):
            self._session.record_kill(key, "preempted")
        return True

    def close(self) -> None:
        """Stop watching, and leave no job stopped."""
        self._closed.set()
        self._watcher.join()

    def _prepare(self, task: Task) -> Running:
        sizings = list(self._session.members(task).values())
        unseen = sum(sizing.rule.shadowed for sizing in sizings) * self._session.snakemake_mb * MB
        return Running(task, self._tracker(task, sizings, unseen), unseen)

    def _tracker(self, task: Task, sizings: list[Sizing], unseen: float) -> Tracker:
        if task.members in self._requeued:
            return Tracker(self._requeued[task.members])
        asked = Amounts.of(task.resources)
        fitted = any("mem_mb" in sizing.estimated for sizing in sizings)
        flat = Curve.flat((asked.mem_mb or 0) * MB * (self._enforced or fitted) + unseen * fitted)
        timed = any(sizing.rule.timed for sizing in sizings)
        fit = sizings[0].reservation if sizings and len(task.members) == 1 else None
        if fit is None or not fit.runs or not self._can_follow or self._session.forgiven(task):
            alike = (flat.peak, asked.threads, timed)
            return Tracker(self._shared(alike, lambda: Forecast(flat, asked.threads, timed=timed)))

        def from_history() -> Forecast:
            forecast = Forecast.of(fit, asked.threads, timed, unseen)
            return forecast if fitted else replace(forecast, memory=flat)

        return Tracker(self._shared(sizings[0], from_history), fit if fitted else None, unseen)

    def _shared(self, kind: Hashable, make: Callable[[], Forecast]) -> Forecast:
        """Like jobs share one forecast, which the queue then tries only once."""
        if kind not in self._forecasts:
            self._forecasts[kind] = make()
        return self._forecasts[kind]

    def _next_start(self) -> Hashable | None:
        jobs = self._running.values()
        if any(job.is_held or job.is_requeued for job in jobs):
            return None
        found = self._queue.next_start(
            [Node(self._budget, [job.tracker.demand for job in jobs])], self._spared
        )
        return found and found[0]

    def _spared(self, handle: Hashable) -> bool:
        resources = self._waiting[handle].task.resources
        return all(resources.get(name, 0) <= left for name, left in self._spare.items())

    def _watch(self) -> None:
        last = looked = time.monotonic()
        usual_cost_s = 0.0
        try:
            while not self._closed.wait(self._pause_s):
                began = time.thread_time()
                with self._lock:
                    now = time.monotonic()
                    for job in self._running.values():
                        job.update(now - last, closely=self._enforced and len(self._running) > 1)
                    last = now
                    if self._enforced:
                        self._guard(list(self._running.values()))
                    if self._running and now - looked >= _LOOK_FOR_ROOM_EVERY_S:
                        looked = now
                        self._wake_if_there_is_room()
                    used = sum(job.tracker.usage.mem_bytes for job in self._running.values())
                # Averaged, or the new plan for a job that strays would blind the watch just then.
                usual_cost_s += (time.thread_time() - began - usual_cost_s) / 10
                near = self._enforced and used > _NEAR * self._budget.mem_bytes
                afforded_s = usual_cost_s / (_DUTY_NEAR_THE_BUDGET if near else _DUTY)
                tick_s = _TICK_S if self._enforced else _LOOK_FOR_ROOM_EVERY_S
                self._pause_s = max(tick_s, min(afforded_s, _SLOWEST_TICK_S))
        finally:
            with self._lock:
                for job in self._running.values():
                    job.resume()

    def _wake_if_there_is_room(self) -> None:
        """Only once: a Snakemake that is winding down after an error will not ask again."""
        if not self._has_woken and self._next_start() is not None:
            self._has_woken = True
            self._wake()

    def _guard(self, jobs: list[Running]) -> None:
        beyond = {index for index, job in enumerate(jobs) if not job.can_be_held}
        verdict = guard(
            [job.tracker.demand for job in jobs], self._budget.mem_bytes, 2 * self._pause_s, beyond
        )
        for index, job in enumerate(jobs):
            if index == verdict.requeue:
                job.requeue()
                self._session.say(f"requeued {_name(job)}, to keep within the memory budget")
            elif index not in verdict.hold:
                job.resume()
            elif not job.is_held:
                job.hold()
                if not job.tracker.usage.held_s:
                    self._session.say(f"holding {_name(job)} back until there is memory for it")


def _name(job: Running) -> str:
    rule, wildcards = job.task.members[0]
    return " ".join([rule, *(f"{name}={value}" for name, value in wildcards)])
