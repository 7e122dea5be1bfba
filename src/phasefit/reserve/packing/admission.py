"""Admission control: which waiting job starts now, and on which node.

A job fits a node if the sum of all memory curves stays within the budget at every moment ahead. The
same test on the curves of busy cores lets a job use cores that others leave idle. The queue
backfills: a job that does not fit is overtaken by those that do, a limited number of times.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

from phasefit.reserve.packing.curves import Curve
from phasefit.reserve.packing.forecast import Demand, Forecast

Key = TypeVar("Key", bound=Hashable)

# The most threads on a core, however idle. Idle jobs still load something, such as a disk.
THREADS_PER_CORE = 4
# Too many busy threads only slow a job down, so the cores may be overbooked by this many.
_SPARE_CORES = 0.3
# They may be overbooked further for this long, or for this share of the new job's time.
_BRIEF_S, _BRIEF_SHARE = 0.3, 0.03
# How many jobs may overtake the one that has waited longest, for each node.
_MOST_OVERTAKES = 16
# One search tries at most this many different forecasts, which bounds its cost in a long queue.
_LOOK_AHEAD = 64


@dataclass(frozen=True)
class Budget:
    """What a node's jobs may use together."""

    mem_bytes: float
    cores: float


@dataclass(frozen=True)
class Node:
    """A budget and the demands of the jobs that run on it."""

    budget: Budget
    demands: Sequence[Demand] = ()

    def fits(self, demand: Demand) -> bool:
        """Return whether a job can start now. An empty node takes any job, however large."""
        return not self.demands or (self._cores_fit(demand) and self._memory_fits(demand))

    def adding(self, demand: Demand) -> "Node":
        return replace(self, demands=[*self.demands, demand])

    def _memory_fits(self, demand: Demand) -> bool:
        if self._memory.peak + demand.memory.peak <= self.budget.mem_bytes:
            return True
        if self._memory.levels[0] + demand.memory.levels[0] > self.budget.mem_bytes:
            return False
        return demand.memory.overload_s(self._memory, self.budget.mem_bytes) == 0

    def _cores_fit(self, demand: Demand) -> bool:
        threads, cores = self._threads + demand.threads, self.budget.cores
        if threads <= cores:
            return True
        # A single core is how users ask for one job at a time.
        if (
            demand.exclusive
            or self._has_exclusive_job
            or cores == 1
            or threads > THREADS_PER_CORE * cores
        ):
            return False
        allowed_s = max(_BRIEF_S, _BRIEF_SHARE * demand.remaining_s) if demand.lends_cores else 0.0
        return demand.cores.overload_s(self._cores, cores + _SPARE_CORES) <= allowed_s

    @cached_property
    def _memory(self) -> Curve:
        return Curve.total([demand.memory for demand in self.demands])

    @cached_property
    def _cores(self) -> Curve:
        return Curve.total([demand.cores for demand in self.demands])

    @cached_property
    def _threads(self) -> float:
        return sum(demand.threads for demand in self.demands)

    @cached_property
    def _has_exclusive_job(self) -> bool:
        return any(demand.exclusive for demand in self.demands)


@dataclass(frozen=True)
class _Waiting:
    forecast: Forecast
    priority: float
    urgency: float
    arrival: int


class Queue(Generic[Key]):
    """Waiting jobs, ordered by priority, then by urgency, then the longest first.

    A job that does not fit is overtaken by those that do. To prevent starvation, the oldest job of
    the highest priority is overtaken only so often. After that the first node is kept for it.
    """

    def __init__(self) -> None:
        self._waiting: dict[Key, _Waiting] = {}
        self._sorted = True
        self._arrivals = 0
        self._oldest: Key | None = None
        self._overtakes = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def __contains__(self, key: Key) -> bool:
        return key in self._waiting

    def add(self, key: Key, forecast: Forecast, priority: float = 0, urgency: float = 0) -> None:
        self._waiting[key] = _Waiting(forecast, priority, urgency, self._arrivals)
        self._arrivals += 1
        self._sorted = False

    def revise(self, key: Key, forecast: Forecast) -> None:
        """Give a job another forecast. It keeps the time that it has waited."""
        self._waiting[key] = replace(self._waiting[key], forecast=forecast)
        self._sorted = False

    def remove(self, key: Key) -> None:
        del self._waiting[key]

    def next_start(
        self, nodes: Sequence[Node], allowed: Callable[[Key], bool] = lambda key: True
    ) -> tuple[Key, int] | None:
        """Return a job that can start now and the index of its node, or None.

        `allowed` rules out jobs that lack some other resource.
        """
        if not self._waiting:
            return None
        oldest = self._put_in_order()
        keys, first_open = filter(allowed, self._waiting), 0
        if self._overtakes >= _MOST_OVERTAKES * len(nodes):
            if allowed(oldest) and (index := self._place(oldest, nodes, 0)) is not None:
                return oldest, index
            # If the node is empty, the job lacks another resource, and keeping the node would not
            # help.
            first_open = 1 if nodes[0].demands else 0
        tried: set[object] = set()
        for key in islice(keys, _LOOK_AHEAD * _LOOK_AHEAD):
            forecast = self._waiting[key].forecast
            if forecast not in tried and len(tried) < _LOOK_AHEAD:
                tried.add(forecast)
                if (index := self._place(key, nodes, first_open)) is not None:
                    return key, index
        return None

    def start(self, key: Key) -> None:
        """Remove a job that has been started."""
        self.remove(key)
        self._overtakes += 1

    def _place(self, key: Key, nodes: Sequence[Node], first: int) -> int | None:
        demand = self._waiting[key].forecast.at_start
        return next((i for i in range(first, len(nodes)) if nodes[i].fits(demand)), None)

    def _put_in_order(self) -> Key:
        """Sort the queue, and return the job that has waited longest."""
        waiting = self._waiting
        if not self._sorted or self._oldest not in waiting:
            oldest = min(waiting, key=lambda key: (-waiting[key].priority, waiting[key].arrival))
            if oldest != self._oldest:
                self._oldest, self._overtakes = oldest, 0
        if not self._sorted:
            self._waiting, self._sorted = dict(sorted(waiting.items(), key=_rank)), True
        assert self._oldest is not None
        return self._oldest


def _rank(item: tuple[object, _Waiting]) -> tuple[float, float, float, int]:
    waiting = item[1]
    return -waiting.priority, -waiting.urgency, -waiting.forecast.duration_s, waiting.arrival
