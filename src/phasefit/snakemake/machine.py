"""The memory and the processes of the machine that Snakemake runs on."""

import os
import signal
import subprocess
from collections.abc import Collection
from contextlib import suppress

import psutil

from phasefit import memory
from phasefit.monitor import proc

# A shell script that resumes the given processes when its input ends. That happens on `resume`, and
# also if Snakemake is killed, so no job stays stopped.
_RESUMER = 'read _; kill -CONT "$@" 2>/dev/null'


def own_memory_bytes() -> int:
    return psutil.Process().memory_info().rss


def free_memory_bytes() -> int:
    return min(psutil.virtual_memory().available, memory.limit_bytes() - own_memory_bytes())


def allocated_memory_bytes() -> int | None:
    """Return this node's memory in the Slurm job that this process runs in, or None outside one."""
    per_node, per_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}", 0))
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpus) * 2**20 or None


class GrowthMeter:
    """Measures a job's growth between two of the monitor's samples, which are too far apart."""

    def __init__(self, root: int) -> None:
        self._tree = proc.Tree(root)
        self._held: dict[object, int] = {}

    def gained_bytes(self) -> int:
        """Return the growth since the last call, without new processes, which may share all."""
        before, self._held = self._held, {p.key: p.resident for p in self._tree.read()}
        return sum(held - before.get(key, held) for key, held in self._held.items())


class JobProcesses:
    """Stops, resumes or kills all processes below `root`, and with `with_root` that one too."""

    def __init__(self, root: int, with_root: bool) -> None:
        self._root, self._with_root = root, with_root
        self._resumer: subprocess.Popen | None = None

    @property
    def is_held(self) -> bool:
        return self._resumer is not None

    def hold(self) -> None:
        if not self.is_held:
            self._resumer = subprocess.Popen(
                ["/bin/sh", "-c", _RESUMER, "sh", *map(str, self._stop())],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )

    def resume(self) -> None:
        if self._resumer is not None:
            self._resumer.communicate()
            self._resumer = None

    def kill(self) -> None:
        _signal(self._stop(), signal.SIGKILL)
        self.resume()

    def _stop(self) -> set[int]:
        """Stop every process, looking again until none has forked in the meantime."""
        stopped: set[int] = set()
        for _ in range(8):
            if not (fresh := self._members() - stopped):
                break
            _signal(fresh, signal.SIGSTOP)
            stopped |= fresh
        return stopped

    def _members(self) -> set[int]:
        if not _is_descendant(self._root):
            # Its pid may have been reused, and another's process must never be signalled.
            return set()
        tree = {process.pid for process in proc.Tree(self._root).read()}
        return tree if self._with_root else tree - {self._root}


def _is_descendant(pid: int) -> bool:
    """Return whether a process descends from this one, without reading those above this one.

    `hidepid` may hide them.
    """
    with suppress(psutil.Error, OSError):
        while (pid := psutil.Process(pid).ppid()) > 0:
            if pid == os.getpid():
                return True
    return False


def _signal(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
