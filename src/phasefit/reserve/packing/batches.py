"""Sizes the Slurm allocations that a queue of short jobs shares.

Cores come first. Each core should get a few jobs' length of work: less would bring back the cost of
one allocation for each job, and more would leave the cluster unused. For example, 600 one-minute
jobs are 36,000 core-seconds. At five minutes for each core they want 120 cores, or 15 allocations
of 8.

Memory comes second. A sample of the jobs is scheduled on paper under ever smaller budgets, and the
budget that holds the fewest byte-seconds is kept.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from phasefit.reserve.packing.forecast import Forecast

# Each core gets work for this many times the longest job, and for no less than this time.
_JOBS_IN_TURN, _SHORTEST_SHARE_S = 3, 300
# An allocation can take on new jobs for at least this long.
_SHORTEST_LIMIT_S = 900
# The run time assumed of a job with no history, unless it declares less.
_UNKNOWN_S = 300
# Declared memory is mostly too large. An allocation that is sized by it gets this many times the
# cores that it could use by the declarations.
_SPARE_CORES_WITHOUT_HISTORY = 4
# How many allocations may be pending at first for jobs with no history.
_FIRST_ALLOCATIONS = 2
# Added to each job's run time, for starting its Snakemake.
_JOB_START_UP_S = 0.5
# The schedule on paper has at most this many jobs, and this many steps of time in the longest.
_LAID_OUT, _STEPS = 48, 32
# A smaller budget ends later, so it must cut the byte-seconds to this share to be chosen.
_WORTH_WAITING = 0.9
# Room is kept for a job of a later rule unless it needs more than twice the memory, plus this.
_CHEAP_BYTES = 1e9
# Such a job's input is not known yet, so it gets this multiple of its forecast.
_LATER_MARGIN = 1.2
# An allocation is handed waiting jobs for at most this long on each core.
_BACKLOG_S = 5


@dataclass(frozen=True, eq=False)
class Need:
    """A job's forecast, and the time that an allocation must have left to take it."""

    forecast: Forecast
    limit_s: float

    @property
    def lacks_history(self) -> bool:
        return self.forecast.duration_s == math.inf

    @cached_property
    def expected_s(self) -> float:
        known_s = self.forecast.duration_s + _JOB_START_UP_S
        return min(self.limit_s or _UNKNOWN_S, _UNKNOWN_S) if self.lacks_history else known_s

    @cached_property
    def mean_bytes(self) -> float:
        return self.forecast.memory.until(self.expected_s).area() / self.expected_s


@dataclass(frozen=True)
class Size:
    """An allocation's cores, the memory that its jobs may use, and the time that it has left."""

    cores: int
    mem_bytes: float
    time_s: float

    def holds(self, need: Need) -> bool:
        forecast = need.forecast
        fits = forecast.threads <= self.cores and forecast.memory.peak <= self.mem_bytes
        return fits and need.limit_s <= self.time_s


@dataclass(frozen=True)
class Load:
    """The jobs that could share allocations. `waiting` is the front of the `queued` ones."""

    waiting: Sequence[Need]
    queued: int
    assigned: int = 0
    pending_allocations: int = 0
    # Jobs that Snakemake holds back for now, and one of each rule that is still to come.
    withheld: int = 0
    upcoming: Sequence[Need] = ()


def is_small(need: Need, bounds: Size) -> bool:
    """Return whether a job needs at most half of each bound. A larger one gains little here."""
    return Size(max(bounds.cores // 2, 1), bounds.mem_bytes / 2, bounds.time_s / 2).holds(need)


def next_size(load: Load, have: Sequence[Size], bounds: Size, overhead_bytes: float) -> Size | None:
    """Return the size of the next allocation to ask for, or None if those in `have` suffice.

    `bounds` is the largest size allowed, and holds every job. `overhead_bytes` is what an
    allocation needs beside its jobs.
    """
    if not load.waiting:
        return None
    unplaced = [need for need in load.waiting if not any(size.holds(need) for size in have)]
    needs = unplaced or list(load.waiting)
    share = len(needs) / len(load.waiting)
    count = load.queued * share + (0 if unplaced else load.assigned)
    threads = float(np.mean([max(need.forecast.threads, 1) for need in needs]))
    work_s = float(np.mean([max(need.forecast.threads, 1) * need.expected_s for need in needs]))
    work_s *= count + load.withheld * share
    longest_s = max(need.expected_s for need in needs)
    share_s = min(max(_JOBS_IN_TURN * longest_s, _SHORTEST_SHARE_S), bounds.time_s / 2)
    wanted = min(count * threads, max(bounds.cores, work_s / share_s))
    lacks_history = any(need.lacks_history for need in needs)
    # The first results may show that these jobs need far less, so their allocations at most double.
    if (
        lacks_history
        and not unplaced
        and load.pending_allocations >= max(len(have) / 2, _FIRST_ALLOCATIONS)
    ):
        return None
    # An allocation that is short of memory for these jobs cannot use all its cores.
    bytes_per_core = 0 if lacks_history else np.mean([need.mean_bytes for need in needs]) / threads
    usable = sum(min(size.cores, size.mem_bytes / max(bytes_per_core, 1)) for size in have)
    lacking = wanted if unplaced else wanted - usable
    if not unplaced and lacking < min(usable, bounds.cores / 2):
        return None
    widest = max(int(need.forecast.threads) for need in needs)
    cores = max(min(math.ceil(lacking), bounds.cores), widest, 1)
    own = max(math.ceil(count * min(cores / wanted, 1)), 1)
    step = max(len(needs) / min(own, _LAID_OUT), 1)
    sample = [needs[int(i * step)] for i in range(min(own, _LAID_OUT, len(needs)))]
    least_bytes = max(need.forecast.memory.peak for need in needs)
    mem_bytes, busy = _cheapest(sample, cores, least_bytes, bounds.mem_bytes, overhead_bytes)
    cores = min(cores, max(busy * (_SPARE_CORES_WITHOUT_HISTORY if lacks_history else 1), widest))
    # The jobs that depend on these should find room too.
    later = [
        need
        for need in load.upcoming
        if need.forecast.memory.peak <= 2 * mem_bytes + _CHEAP_BYTES and bounds.holds(need)
    ]
    later_bytes = [_LATER_MARGIN * need.forecast.memory.peak for need in later]
    longest_limit_s = max(need.limit_s for need in [*needs, *later])
    time_s = 2 * (work_s * min(cores / wanted, 1) / cores + sum(n.expected_s for n in later))
    return Size(
        cores=max([cores, *(int(need.forecast.threads) for need in later)]),
        mem_bytes=min(max([mem_bytes, *later_bytes]), bounds.mem_bytes),
        time_s=min(
            max(time_s + longest_limit_s, _SHORTEST_LIMIT_S + longest_limit_s), bounds.time_s
        ),
    )


def has_room(size: Size, running: Sequence[Need], waiting: Sequence[Need], need: Need) -> bool:
    """Return whether an allocation should be handed another job now.

    Its backlog is kept short, so that jobs remain for other allocations that fall idle.
    """
    if not waiting:
        return True
    forecasts = [other.forecast for other in (*running, *waiting, need)]
    threads, peaks = sum(f.threads for f in forecasts), sum(f.memory.peak for f in forecasts)
    if threads <= size.cores and peaks <= size.mem_bytes:
        return True
    backlog_s = sum(other.expected_s for other in (*waiting, need))
    return len(waiting) < 2 * size.cores and backlog_s <= _BACKLOG_S * size.cores


def _cheapest(
    needs: Sequence[Need], cores: int, least_bytes: float, most_bytes: float, overhead_bytes: float
) -> tuple[float, int]:
    """Return the budget with the fewest byte-seconds, and the most threads at once under it."""
    step_s = max(need.expected_s for need in needs) / _STEPS
    profiles = [_profile(need, step_s) for need in needs]
    best = math.inf, least_bytes, 1
    budget = most_bytes
    while True:
        length, peak, busy = _lay_out(profiles, cores, budget)
        peak = max(peak, least_bytes)
        cost = (peak + overhead_bytes) * length
        if cost < _WORTH_WAITING * best[0]:
            best = cost, peak, busy
        if peak <= least_bytes:
            return best[1:]
        budget = max(0.7 * peak, least_bytes)


def _profile(need: Need, step_s: float) -> tuple[np.ndarray, float]:
    """Return a job's highest memory in each step of time, and its threads."""
    memory = need.forecast.memory
    levels = np.zeros(max(math.ceil(need.expected_s / step_s - 1e-9), 1))
    ends = np.append(memory.starts_s[1:], need.expected_s).clip(max=need.expected_s)
    for start_s, end_s, level in zip(memory.starts_s, ends, memory.levels, strict=True):
        steps = slice(int(start_s / step_s), math.ceil(end_s / step_s))
        levels[steps] = np.maximum(levels[steps], level)
    return levels, max(need.forecast.threads, 1)


def _lay_out(
    profiles: Sequence[tuple[np.ndarray, float]], cores: int, budget: float
) -> tuple[int, float, int]:
    """Start each job as early as it fits. Returns the length in steps, the peak and the threads."""
    memory, threads = np.zeros((2, sum(len(levels) for levels, _ in profiles) + _STEPS + 1))
    end = 0
    for levels, own_threads in profiles:
        span = slice(0, end + len(levels))
        fits = (sliding_window_view(memory[span], len(levels)) + levels <= budget).all(axis=1)
        fits &= sliding_window_view(threads[span], len(levels)).max(axis=1) + own_threads <= cores
        fits[-1] = True  # After all others, it runs whatever it needs.
        start = int(fits.argmax())
        memory[start : start + len(levels)] += levels
        threads[start : start + len(levels)] += own_threads
        end = max(end, start + len(levels))
    return end, float(memory.max()), int(threads.max())
