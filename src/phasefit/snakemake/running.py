"""A local job while it runs: what it uses, what it will use, and the means to hold it."""

import os
from bisect import bisect_left
from dataclasses import replace

from phasefit.monitor import Follower
from phasefit.reserve.packing import Tracker, Usage
from phasefit.snakemake.jobs import Task
from phasefit.snakemake.machine import Tree

# From a change in a job's memory, through its journal, to the signal that stops it.
_REACTION_S = 0.2


class Running:
    """`unseen_bytes` are held for the job by a process that is not measured."""

    def __init__(self, task: Task, tracker: Tracker, unseen_bytes: float) -> None:
        self.task = task
        self.tracker = tracker
        self.followers: list[Follower] = []
        self.is_requeued = False
        self._unseen_bytes = unseen_bytes
        self._held: list[Tree] = []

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
        old = self.tracker.usage
        if self.is_held:
            # It will go on growing as it did when it was stopped.
            usage = replace(old, held_s=old.held_s + elapsed_s, mem_bytes=used, cores=0.0)
        else:
            age_s = old.age_s + elapsed_s * started
            usage = Usage(
                age_s=age_s,
                held_s=old.held_s,
                mem_bytes=used,
                heading_bytes=used + sum(_growth(f, age_s + old.held_s) for f in live),
                cores=sum(_cores(follower) for follower in live),
            )
        self.tracker.update(usage, self._so_far)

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

    def _so_far(self) -> tuple[list[float], list[int]]:
        (follower,) = self.followers
        *starts_s, end_s = follower.edges_s
        return [*starts_s, max(end_s, self.tracker.usage.age_s)], follower.mem_bytes


def _growth(follower: Follower, clock_s: float) -> float:
    """What the job has gained within the last reaction time. A quiet journal means nothing."""
    earlier = bisect_left(follower.edges_s, clock_s - _REACTION_S) - 1
    if earlier >= len(follower.mem_bytes):
        return 0.0
    return max(follower.mem_bytes[-1] - (follower.mem_bytes[earlier] if earlier >= 0 else 0), 0)


def _cores(follower: Follower) -> float:
    """Over the last few tenths of a second, since the kernel counts CPU time in ticks."""
    edges_s = follower.edges_s
    first = max(bisect_left(edges_s, edges_s[-1] - _REACTION_S) - 1, 0)
    return sum(follower.cpu_s[first:]) / (edges_s[-1] - edges_s[first])
