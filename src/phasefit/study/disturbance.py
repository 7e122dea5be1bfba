"""Detects whether a timing had its cores to itself, from the kernel's counters.

- A repeat is *starved* if its threads waited for a core. Linux counts that time for each thread, so
  even a very short repeat can be judged.
- It is *crowded* if other work ran on the job's cores: they were busy for longer than the job's own
  CPU time. Busy time is counted in ticks of 10 ms, so this is judged over a longer window.
"""

import os
import resource
import time
from contextlib import suppress

from phasefit.monitor import proc

WINDOW_S = 0.08  # The shortest time over which other work is measured.

_STARVED_SHARE = 0.1  # The share of its time that a thread may wait for a core.
_WAKING_S = 0.0002  # Waking a thread may take this long even on an idle machine.
_CROWDED_SHARE = 0.25  # The share of the job's cores that other work may take.


def waits_s() -> dict[str, float]:
    """Return how long each thread of this process has waited for a core, by thread id."""
    waits = {}
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208 (this runs beside every timing)
        with suppress(*proc.GONE):
            waits[thread] = int(proc.read(f"/proc/self/task/{thread}/schedstat").split()[1]) / 1e9
    return waits


def waited_since(before: dict[str, float]) -> float:
    return sum(wait - before.get(thread, 0) for thread, wait in waits_s().items())


def is_starved(waited_s: float, wall_s: float, threads: int) -> bool:
    return waited_s > threads * (_STARVED_SHARE * wall_s + _WAKING_S)


def is_crowded(other_cores: float) -> bool:
    return other_cores > _CROWDED_SHARE * max(len(os.sched_getaffinity(0)), 2)


class Window:
    """Measures other work on the job's cores, from the moment that it is created."""

    def __init__(self) -> None:
        self._cores = os.sched_getaffinity(0)
        self._start = self._read()

    def other_cores(self) -> float:
        """Return the mean number of cores that other work kept busy, after at least WINDOW_S."""
        time.sleep(max(self._start[0] + WINDOW_S - time.perf_counter(), 0))
        wall, own, busy, idle = (b - a for a, b in zip(self._start, self._read(), strict=True))
        # Busy time is sampled and idle time is exact, but some sandboxes report none of it.
        return max(min(busy, len(self._cores) * wall - idle) - own, 0) / wall

    def _read(self) -> tuple[float, float, float, float]:
        """Return the clock, the job's CPU time, and its cores' busy and idle time, in seconds."""
        busy = idle = 0
        for name, *ticks in map(bytes.split, proc.read("/proc/stat").splitlines()[1:]):
            if name.startswith(b"cpu") and int(name[3:]) in self._cores:
                resting = int(ticks[3]) + int(ticks[4])
                busy, idle = busy + sum(map(int, ticks[:8])) - resting, idle + resting
        own = time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        tick_s = 1 / os.sysconf("SC_CLK_TCK")
        return time.perf_counter(), own, busy * tick_s, idle * tick_s
