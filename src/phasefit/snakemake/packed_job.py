"""One job under the packer: it reads the job's usage, and can hold, resume or requeue it."""

import os
from bisect import bisect_left
from collections import deque
from dataclasses import replace

from phasefit.monitor import Follower
from phasefit.reserve.packing import Tracker, Usage
from phasefit.snakemake.machine import GrowthMeter, JobProcesses

# How far ahead growth is projected. Stopping a job takes less, but growth may speed up.
_REACTION_S = 0.2


class PackedJob:
    """`unseen_bytes` are held for the job by a process that is not measured."""

    def __init__(self, name: str, tracker: Tracker, unseen_bytes: float) -> None:
        self.name = name
        self.tracker = tracker
        self.followers: list[Follower] = []
        self.is_requeued = False
        self._unseen_bytes = unseen_bytes
        self._held: list[JobProcesses] = []
        self._meters: dict[int, GrowthMeter] = {}
        self._samples = self._level = self._top = self._sampled_level = 0
        self._recent: deque[tuple[float, float]] = deque()  # Age and memory.

    @property
    def is_held(self) -> bool:
        return bool(self._held)

    @property
    def can_be_held(self) -> bool:
        return not self.is_requeued and bool(self._trees())

    def update(self, elapsed_s: float, closely: bool) -> None:
        """Read the journals and update the tracker, `elapsed_s` after the last call.

        With `closely`, the processes are read too, for growth since the monitor's last sample.
        """
        started = any(follower.start_s is not None for follower in self.followers)
        for follower in self.followers:
            follower.poll()
        live = [f for f in self.followers if f.pid is not None and f.mem_bytes]
        used = sum(follower.mem_bytes[-1] for follower in live) + self._unseen_bytes
        used += self._unsampled(live) if closely else 0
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
                projected_bytes=used + self._growth(age_s, used),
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

    def _unsampled(self, live: list[Follower]) -> int:
        """Return the bytes that the job has gained since its latest sample."""
        self._meters = {f.pid: self._meters.get(f.pid) or GrowthMeter(f.pid) for f in live if f.pid}
        self._level += sum(meter.gained_bytes() for meter in self._meters.values())
        self._top = max(self._top, self._level)
        if (samples := sum(len(follower.mem_bytes) for follower in live)) != self._samples:
            # A sample is the peak of its stretch.
            self._samples, self._sampled_level, self._top = samples, self._top, self._level
        return max(self._level - self._sampled_level, 0)

    def _growth(self, age_s: float, used: float) -> float:
        """Return the bytes that the job has gained within the last `_REACTION_S`."""
        self._recent.append((age_s, used))
        while len(self._recent) > 2 and self._recent[1][0] <= age_s - _REACTION_S:
            self._recent.popleft()
        return max(used - self._recent[0][1], 0)

    def _trees(self) -> list[JobProcesses]:
        return [
            JobProcesses(follower.pid, with_root=follower.scope == "process")
            for follower in self.followers
            if follower.pid not in (None, os.getpid())
        ]

    def _so_far(self) -> tuple[list[float], list[int]]:
        (follower,) = self.followers
        *starts_s, end_s = follower.edges_s
        return [*starts_s, max(end_s, self.tracker.usage.age_s)], follower.mem_bytes


def _cores(follower: Follower) -> float:
    """Return the cores busy in the last few tenths of a second. CPU time comes in coarse ticks."""
    edges_s = follower.edges_s
    first = max(bisect_left(edges_s, edges_s[-1] - _REACTION_S) - 1, 0)
    return sum(follower.cpu_s[first:]) / (edges_s[-1] - edges_s[first])
