"""Counts the files that a job keeps in memory: in /dev/shm, another tmpfs or a memfd.

They are in no process's resident size unless it maps them, but a cgroup is charged for them.
Whenever the kernel's total of shared memory changes, the change is explained in two ways:

- *Named* files are those that a process of the job has open or mapped, and that were written since
  the job began. Their sizes are read.
- *Unnamed* growth is the rest, from files that were written and closed between two readings, or by
  other jobs. It counts only as far as the job's own writes or CPU time can account for it.

For example, if the total grows by 500 MB while the job writes 100 MB to /dev/shm, 100 MB count.
"""

import os
import time
from stat import S_ISREG

from phasefit.monitor import proc
from phasefit.monitor.proc import GONE, Process

# A smaller change is not worth looking at the files for.
_NOTICEABLE_BYTES = 1 << 20
# Bounds on the cost: the files that are tracked, and the command lines searched for "/dev/shm".
_MOST_FILES, _COMMANDS_READ = 500, 8
# The fastest that one core can fill a file.
_FASTEST_BYTES_PER_S = 30e9
# Growth that nothing explains is kept for this many readings. A child's CPU time shows only once
# its parent has waited for it, which on a busy machine is well after its file does.
_READINGS_TO_EXPLAIN = 5
_CLOCK_TICK_S = 0.01  # The kernel stamps files with a coarser clock than ours.

FileId = tuple[int, int]  # Device and inode.


class MemoryFiles:
    """`total_bytes` is the kernel's count of shared memory, for the job's cgroup or the host."""

    def __init__(self, total_bytes: int) -> None:
        self.uncertain_bytes = 0  # What may be the job's as well.
        self._began = time.time() - _CLOCK_TICK_S
        self._last_total = total_bytes
        # As they were when the files were last looked at, and what the job has done since.
        self._total, self._mapped_by_processes = total_bytes, 0
        self._written = self._unseen_cpu_s = 0.0
        self._mounts: list[tuple[str, bool]] = []
        self._activity: dict[int, tuple] = {}
        self._files: dict[FileId, tuple[int, list[str]]] = {}  # Size, and paths that lead to it.
        self._mapped_files = self._unmapped_files = self._unnamed = 0
        self._mapped: dict[int, dict[int, str]] = {}  # What `_mappings` gave for each pid.
        self._writes_here = False
        self._unexplained = 0  # Recent growth that no work has accounted for.
        self._readings_left = 0  # Until that is forgotten.

    def bytes_beyond(self, mapped_bytes: int) -> int:
        """Return what the files add to the `mapped_bytes` of shared memory that processes hold."""
        return self._unnamed + self._unmapped_files + max(self._mapped_files - mapped_bytes, 0)

    def update(
        self, processes: list[Process], total_bytes: int, written_bytes: float, unseen_cpu_s: float
    ) -> None:
        """Take in a reading. The last two amounts are those since the reading before.

        They are what the job wrote, less what went to a disk, and the CPU time of the children
        that have ended, which may have filled a file by `fallocate` or through a mapping.
        """
        self._explain_late(max(self._last_total - total_bytes, 0), unseen_cpu_s, processes)
        if total_bytes > self._last_total:
            self._written += max(written_bytes, 0)
            self._unseen_cpu_s += unseen_cpu_s
        self._last_total = total_bytes
        growth, mapped = total_bytes - self._total, sum(p.shared for p in processes)
        if max(abs(growth), abs(mapped - self._mapped_by_processes)) < _NOTICEABLE_BYTES:
            return
        self._total, self._mapped_by_processes = total_bytes, mapped
        before = self._mapped_files + self._unmapped_files
        lost = self._look_at_files(processes)
        named = self._mapped_files + self._unmapped_files - before
        if growth < named:
            # A file that was unexplained at first may have been found by now.
            self._unexplained = max(self._unexplained - min(named, named - growth), 0)
            self._unnamed = max(self._unnamed + growth - named, 0)
            self.uncertain_bytes = max(self.uncertain_bytes + growth - named, 0)
        else:
            renamed = min(growth - named, lost)
            self._unnamed += renamed
            unexplained = self._attribute(
                growth - named - renamed,
                self._written - max(named, 0),
                self._unseen_cpu_s,
                processes,
            )
            if unexplained:
                self._unexplained += unexplained
                self._readings_left = _READINGS_TO_EXPLAIN
        self._written = self._unseen_cpu_s = 0.0

    def _explain_late(self, freed: int, cpu_s: float, processes: list[Process]) -> None:
        """Attribute the unexplained growth of recent readings to children that have just ended."""
        self._unexplained = max(self._unexplained - freed, 0) if self._readings_left else 0
        self._readings_left = max(self._readings_left - 1, 0)
        if self._unexplained and cpu_s > 0:
            self._unexplained = self._attribute(self._unexplained, 0, cpu_s, processes)

    def _attribute(
        self, growth: int, written: float, cpu_s: float, processes: list[Process]
    ) -> int:
        """Count unnamed growth as the job's or as uncertain, and return the unexplained rest."""
        possible = int(min(growth, max(written, 0) + cpu_s * _FASTEST_BYTES_PER_S))
        # A neighbour may fill /dev/shm while the job writes to a pipe, but hardly at the same rate.
        if possible and (
            self._writes_here
            or min(growth, written) >= 0.9 * max(growth, written)
            or any(map(_names_shared_memory, processes[:_COMMANDS_READ]))
        ):
            self._unnamed += possible
        else:
            self.uncertain_bytes += possible
        return growth - possible

    def _look_at_files(self, processes: list[Process]) -> int:
        """Measure known and new files. Returns the size of those that are no longer found."""
        routes = [paths for _, paths in self._files.values()]
        mappings: dict[int, dict[int, str]] = {}
        activity = {p.pid: (p.cpu_s, p.faults, p.written_chars) for p in processes}
        for process in processes:
            try:
                if activity[process.pid] != self._activity.get(process.pid):
                    routes += self._open_files(process)
                if process.shared >= _NOTICEABLE_BYTES:
                    mappings[process.pid] = self._mappings(process)
                    routes += ([path] for path in mappings[process.pid].values())
            except GONE:
                continue
        self._activity = activity
        self._mapped = mappings
        mapped = {inode for paths in mappings.values() for inode in paths}

        before, self._files = self._files, {}
        for paths in routes:
            self._measure(paths)
        self._writes_here |= bool(self._files)
        sizes = [(inode in mapped, size) for (_, inode), (size, _) in self._files.items()]
        self._mapped_files = sum(size for is_mapped, size in sizes if is_mapped)
        self._unmapped_files = sum(size for is_mapped, size in sizes if not is_mapped)
        return sum(size for key, (size, _) in before.items() if key not in self._files)

    def _measure(self, paths: list[str]) -> None:
        """Note the file at the first of `paths` that still leads to one in memory."""
        for path in paths:
            try:
                if path.startswith("/proc/") and not self._is_in_memory(os.readlink(path)):
                    continue
                found = os.stat(path)
            except OSError:
                continue
            key = found.st_dev, found.st_ino
            has_room = key in self._files or len(self._files) < _MOST_FILES
            if S_ISREG(found.st_mode) and found.st_mtime >= self._began and has_room:
                self._files[key] = found.st_blocks * 512, paths
            return

    def _open_files(self, process: Process) -> list[list[str]]:
        """Return each open file's path, and its descriptor's link, which outlasts a deletion."""
        routes = []
        for name in os.listdir(f"{process.folder}/fd"):
            link = f"{process.folder}/fd/{name}"
            try:
                path = os.readlink(link)
            except OSError:
                continue
            # Judged by name, since asking NFS about a file makes it write the file out.
            if self._is_in_memory(path):
                routes.append([path, link])
        return routes

    def _mappings(self, process: Process) -> dict[int, str]:
        """Return the paths of the files in memory that a process maps, by inode."""
        paths, length = {}, 0
        for line in os.fsdecode(proc.read(f"{process.folder}/maps")).splitlines():
            addresses, mode, _, _, inode, *path = line.split(None, 5)
            if path and self._is_in_memory(path[0]):
                paths[int(inode)] = path[0]
            if mode.endswith("s") or int(inode) in paths:
                start, end = addresses.split("-")
                length += int(end, 16) - int(start, 16)
        # A mapping leaves the list before its pages leave the process.
        is_unmapping = length < process.shared
        return paths | self._mapped.get(process.pid, {}) if is_unmapping else paths

    def _is_in_memory(self, path: str) -> bool:
        self._mounts = self._mounts or _mounts()
        return next((is_tmpfs for top, is_tmpfs in self._mounts if path.startswith(top)), False)


def _mounts() -> list[tuple[str, bool]]:
    """Return each mount's path prefix, innermost first, and whether it is in memory."""
    kinds = {"/memfd:": True}
    for line in os.fsdecode(proc.read("/proc/self/mounts")).splitlines():
        _, folder, kind, *_ = line.split()
        kinds[folder.replace("\\040", " ").rstrip("/") + "/"] = kind in ("tmpfs", "ramfs")
    return sorted(kinds.items(), key=lambda mount: -len(mount[0]))


def _names_shared_memory(process: Process) -> bool:
    try:
        return b"/dev/shm" in proc.read(f"{process.folder}/cmdline")
    except OSError:
        return False
