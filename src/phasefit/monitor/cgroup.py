"""What the kernel charges to this process's control group.

A job's cgroup is what a scheduler kills it by, so where the job is alone in one, that charge is
its memory. A shared cgroup, or failing that the whole host, still tells cheaply when memory moves.
"""

import os
from collections.abc import Collection

from phasefit.monitor import proc

_ROOT = "/sys/fs/cgroup"

# For each source of figures: the keys of private memory, that of shared memory, and their unit.
_KEYS = {
    "v1": ((b"\ntotal_rss ", b"\ntotal_swap "), b"\ntotal_shmem ", 1),
    "v2": (
        (b"\nanon ", b"\nkernel_stack ", b"\npagetables ", b"\nslab_unreclaimable ", b"\nsock "),
        b"\nshmem ",
        1,
    ),
    "host": ((b"\nAnonPages:",), b"\nShmem:", 1024),
}
_USAGE_AND_PEAK = {
    "v1": ("memory.usage_in_bytes", "memory.max_usage_in_bytes"),
    "v2": ("memory.current", "memory.peak"),
}


def locate() -> tuple[str, str]:
    """Return the version ("v1" or "v2") and folder of our memory cgroup, or ("host", "")."""
    try:
        lines = proc.read("/proc/self/cgroup").decode().splitlines()
        groups = dict(line.split(":", 2)[1:] for line in lines)
    except proc.GONE:
        return "host", ""
    candidates = [("v2", _ROOT + groups.get("", "/"))]
    if "memory" in groups:
        # A container is shown its own cgroup at the top, under the host's name for it.
        candidates = [("v1", f"{_ROOT}/memory{path}") for path in (groups["memory"], "")]
    for version, folder in candidates:
        if os.access(f"{folder}/memory.stat", os.R_OK):
            return version, folder
    return "host", ""


def oom_kills() -> int:
    """Return how many processes of this cgroup the kernel has killed for lack of memory."""
    version, folder = locate()
    name = "memory.oom_control" if version == "v1" else "memory.events"
    try:
        return proc.number(proc.read(f"{folder}/{name}"), b"\noom_kill ")
    except proc.GONE:
        return 0


class Charge:
    """The memory of the cgroup or host that cannot be reclaimed. `shared` is that in tmpfs."""

    def __init__(self) -> None:
        self.version, self.folder = locate()
        self.bytes = self.shared = 0
        self.update()

    def update(self) -> None:
        private, shared, unit = _KEYS[self.version]
        try:
            text = b"\n" + proc.read(
                f"{self.folder}/memory.stat" if self.folder else "/proc/meminfo"
            )
        except OSError:
            return
        self.shared = proc.number(text, shared) * unit
        self.bytes = sum(proc.number(text, key) for key in private) * unit + self.shared


class OwnCgroup:
    """The job's part of a cgroup that holds only the job and the processes that started it.

    Make it before the job starts. `applies` turns false once any other process is seen there.
    """

    def __init__(self, charge: Charge, root: int) -> None:
        self._charge, self._root = charge, root
        self._launchers = {os.getpid(), *proc.ancestors(root)}
        self._inside: list[int] = []  # The launchers that are in the cgroup.
        self.applies = bool(charge.folder)
        self.check(())
        self._others_bytes = charge.bytes - self._launchers_bytes()
        self._cache, self._kernel_peak = self._cache_and_peak()

    def include(self, held_bytes: int) -> None:
        """Count as the job's what its root process held before it began."""
        self._others_bytes -= held_bytes

    def check(self, known: Collection[int]) -> bool:
        """Return whether the cgroup is still the job's alone. The pids in `known` are the job's."""
        if not self.applies:
            return False
        self._inside = []
        try:
            for folder, _, _ in os.walk(self._charge.folder):
                for pid in map(int, proc.read(f"{folder}/cgroup.procs").split()):
                    if pid in self._launchers:
                        self._inside.append(pid)
                    elif pid not in known and self._is_foreign(pid):
                        self.applies = False
                        return False
        except proc.GONE:
            self.applies = False
        return self.applies

    def held(self) -> int:
        """Return the bytes that the job held when the charge was last updated."""
        return self._charge.bytes - self._others_bytes - self._launchers_bytes()

    def spike(self, io_bytes: float) -> int:
        """Return how far above the present charge the kernel's peak has been since the last call.

        The kernel's peak includes the page cache, so the `io_bytes` since then are taken off it.
        """
        cache_before, peak_before = self._cache, self._kernel_peak
        self._cache, self._kernel_peak = self._cache_and_peak()
        if self._kernel_peak <= peak_before:
            return 0
        cache = max(self._cache, cache_before + io_bytes)
        return int(max(self._kernel_peak - cache - self._charge.bytes, 0))

    def _cache_and_peak(self) -> tuple[int, int]:
        if not self.applies:
            return 0, 0
        try:
            names = _USAGE_AND_PEAK[self._charge.version]
            usage, peak = (int(proc.read(f"{self._charge.folder}/{name}")) for name in names)
        except proc.GONE:  # Version 2 has no peak before Linux 5.19.
            return 0, 0
        return usage - self._charge.bytes, peak

    def _launchers_bytes(self) -> int:
        return sum(map(proc.anonymous_bytes, self._inside))

    def _is_foreign(self, pid: int) -> bool:
        if pid == self._root or self._root in proc.ancestors(pid):
            return False
        return not pid or proc.exists(pid)  # A process outside this container is listed as 0.
