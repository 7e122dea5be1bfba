"""CPU time, I/O and page faults, summed over all the processes that a job has had.

A process's counts pass to the parent that waits for it, so the sum over the living includes the
dead. The exception is a parent that ignores SIGCHLD: the kernel discards its children's counts.
Their last readings are kept instead, and their CPU time is taken from a perf counter if possible.
"""

import ctypes
import os
import struct
from contextlib import suppress
from resource import struct_rusage

from phasefit.monitor import proc
from phasefit.monitor.proc import GONE, Process

_NAMES = ("cpu_s", "read_bytes", "write_bytes", "written_chars", "all_faults")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "ppc64le": 319}
_MOST_COUNTERS = 256


class Totals:
    """The job's counts so far, by the names of attributes of `Process`. None ever falls."""

    def __init__(self) -> None:
        self.loses_children = False  # Whether some children end without being waited for.
        self.reaped = dict.fromkeys(_NAMES, 0.0)  # Of the children that this process waited for.
        self._sums = {name: _Sum() for name in _NAMES}
        self._before: dict[int, Process] = {}
        self._counter: _CpuCounter | None = None

    def __getitem__(self, name: str) -> float:
        return self._sums[name].value

    def exclude(self, processes: list[Process]) -> None:
        """Leave out what these processes have done so far."""
        for name, total in self._sums.items():
            total.offset -= sum(getattr(process, name) for process in processes)

    def add_reaped(self, usage: struct_rusage) -> None:
        """Add a child that we waited for. `reaped` is replaced whole, for the other thread."""
        cpu_s, written = usage.ru_utime + usage.ru_stime, usage.ru_oublock * 512
        counts = (cpu_s, usage.ru_inblock * 512, written, written, usage.ru_minflt)
        self.reaped = {n: self.reaped[n] + count for n, count in zip(_NAMES, counts, strict=True)}

    def update(self, processes: list[Process], reaped: dict[str, float]) -> None:
        """Take in a reading. Take `reaped` before `processes`, or a child may count twice."""
        discarded = self._discarded(processes)
        for name, total in self._sums.items():
            total.offset += sum(getattr(process, name) for process in discarded)
            total.update(reaped[name] + sum(getattr(process, name) for process in processes))
        self.loses_children |= bool(discarded) or any(p.ignores_children for p in processes)
        if self.loses_children:
            cpu = self._sums["cpu_s"]
            self._counter = self._counter or _CpuCounter(processes, cpu.value)
            cpu.value = max(cpu.value, self._counter.read())

    def _discarded(self, processes: list[Process]) -> list[Process]:
        """Return the processes that have ended since the last reading without being waited for."""
        before, self._before = self._before, {process.pid: process for process in processes}
        waited: dict[int, bool] = {}
        discarded = []
        for pid in before.keys() - self._before.keys():
            parent = before[pid].parent
            if parent in before and parent in self._before:
                if parent not in waited:
                    waited[parent] = _has_waited_since(before[parent], self._before[parent])
                if not waited[parent] and not proc.exists(pid):
                    # Asked again, since it may have been waited for just now.
                    waited[parent] = _has_waited_since(before[parent], self._before[parent])
                    discarded += [] if waited[parent] else [before[pid]]
        return discarded


def _has_waited_since(then: Process, latest: Process) -> bool:
    """Return whether a process has waited for a child, which would have raised `child_faults`."""
    try:
        return then.child_faults < max(latest.child_faults, Process(then.pid).child_faults)
    except GONE:
        return True


class _Sum:
    """A sum over living processes, which must not fall when one leaves with its count."""

    def __init__(self) -> None:
        self.value = self.offset = 0.0
        self._highest = self._shortfall = 0.0

    def update(self, reading: float) -> None:
        # A child reaped during a reading is missed once. Missed twice, nobody inherited its count.
        shortfall = max(self._highest - reading - self.offset, 0.0)
        lost = min(shortfall, self._shortfall)
        self.offset += lost
        self._shortfall = shortfall - lost
        self._highest = max(self._highest, reading + self.offset)
        self.value = max(self.value, self._highest)


class _CpuCounter:
    """`start_s` plus the CPU time from now on of `processes` and their future descendants.

    It stays at `start_s` where the kernel allows no perf counters.
    """

    def __init__(self, processes: list[Process], start_s: float) -> None:
        self._start_s = start_s
        self._descriptors: list[int] = []
        call = _PERF_EVENT_OPEN.get(os.uname().machine)
        # A seccomp filter may answer the call by killing this process, and the job with it.
        if not call or proc.number(proc.read("/proc/self/status"), b"\nSeccomp:"):
            return
        threads: list[str] = []
        for process in processes[:_MOST_COUNTERS]:
            with suppress(OSError):
                threads += os.listdir(f"/proc/{process.pid}/task")
        software, task_clock, inherit, exclude_kernel, exclude_hypervisor = 1, 1, 2, 32, 64
        flags = inherit | exclude_kernel | exclude_hypervisor  # This clock counts all the same.
        event = struct.pack("IIQ24xQ16x", software, 64, task_clock, flags)
        syscall = ctypes.CDLL(None).syscall
        for thread in threads[:_MOST_COUNTERS]:
            arguments = map(ctypes.c_long, (int(thread), -1, -1, 0))
            if (descriptor := syscall(ctypes.c_long(call), event, *arguments)) >= 0:
                self._descriptors.append(descriptor)

    def read(self) -> float:
        counts_ns = (struct.unpack("Q", os.read(counter, 8))[0] for counter in self._descriptors)
        return self._start_s + sum(counts_ns) / 1e9
