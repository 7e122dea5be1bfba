"""A local job while it runs: what it uses, what it will use, and the means to hold it."""

import os
from bisect import bisect_left
from dataclasses import replace

from phasefit.monitor import Follower
from phasefit.reserve.fits import Reservation
from phasefit.reserve.packing import Demand, Forecast, Usage
from phasefit.snakemake.jobs import Task
from phasefit.snakemake.machine import Tree

# From a change in a job's memory, through its journal, to the signal that stops it.
REACTION_S = 0.2
_REPLAN_EVERY_S, _REPLAN_EVERY_SHARE = 0.5, 0.02


class Running:
    """`reservation` is given for a job that follows a phased plan; `unseen_bytes` come on top."""

    def __init__(
        self,
        task: Task,
        forecast: Forecast,
        reservation: Reservation | None = None,
        unseen_bytes: float = 0.0,
    ) -> None:
        self.task = task
        self.forecast = forecast
        self.demand: Demand = forecast.at_start
        self.followers: list[Follower] = []
        self.usage = Usage()
        self.peak_bytes = 0.0
        self.is_requeued = False
        self._reservation = reservation
        self._unseen_bytes = unseen_bytes
        self._held: list[Tree] = []
        self._replan_at_s = _REPLAN_EVERY_S

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    @property
    def can_be_held(self) -> bool:
        return not self.is_requeued and bool(self._trees())

    def update(self, elapsed_s: float) -> None:
        """Catch up with the journals, `elapsed_s` after the last call."""
        started = any(follower.start_s is not None for follower in self.followers)
        for follower in self.followers:
            follower.poll()
        live = [f for f in self.followers if f.pid is not None and f.mem_bytes]
        used = sum(follower.mem_bytes[-1] for follower in live) + self._unseen_bytes
        self.peak_bytes = max(self.peak_bytes, used)
        old = self.usage
        if self.is_held:
            # It will go on growing as it did when it was stopped.
            self.usage = replace(old, held_s=old.held_s + elapsed_s, mem_bytes=used, cores=0.0)
        elif started:
            age_s = old.age_s + elapsed_s
            clock_s = age_s + old.held_s
            self.usage = Usage(
                age_s=age_s,
                held_s=old.held_s,
                mem_bytes=used,
                heading_bytes=used + sum(_growth(follower, clock_s) for follower in live),
                cores=sum(_cores(follower) for follower in live),
            )
            self._replan()
        self.demand = self.forecast.ahead(self.usage)

    def hold(self) -> None:
        self._held = self._trees()
        for tree in self._held:
            tree.hold()

    def resume(self) -> None:
        while self._held:
            self._held.pop().resume()

    def requeue(self) -> None:
        self.is_requeued = True
        for tree in self._trees():
            tree.kill()
        self.resume()

    def _trees(self) -> list[Tree]:
        return [
            Tree(follower.pid, with_root=follower.scope == "process")
            for follower in self.followers
            if follower.pid not in (None, os.getpid())
        ]

    def _replan(self) -> None:
        """The journal of a job that has been held no longer lines up with its history."""
        age_s = self.usage.age_s
        if self._reservation is None or self.usage.held_s or age_s < self._replan_at_s:
            return
        self._replan_at_s = age_s + max(_REPLAN_EVERY_S, _REPLAN_EVERY_SHARE * age_s)
        (follower,) = self.followers
        if follower.mem_bytes:
            edges_s = [*follower.edges_s[:-1], max(follower.edges_s[-1], age_s)]
            plan = self._reservation.replan(edges_s, follower.mem_bytes)
            self.forecast = self.forecast.following(plan, self._unseen_bytes)


def _growth(follower: Follower, clock_s: float) -> float:
    """What the job has gained within the last reaction time. A quiet journal means nothing."""
    earlier = bisect_left(follower.edges_s, min(clock_s, follower.edges_s[-1] + 1) - REACTION_S) - 1
    if earlier >= len(follower.mem_bytes):
        return 0.0
    return max(follower.mem_bytes[-1] - (follower.mem_bytes[earlier] if earlier >= 0 else 0), 0)


def _cores(follower: Follower) -> float:
    """Over the last few tenths of a second, since the kernel counts CPU time in ticks."""
    edges_s = follower.edges_s
    first = max(bisect_left(edges_s, edges_s[-1] - REACTION_S) - 1, 0)
    return sum(follower.cpu_s[first:]) / (edges_s[-1] - edges_s[first])
