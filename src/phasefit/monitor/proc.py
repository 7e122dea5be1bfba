"""What Linux's /proc says of a process, without root."""

import os
import signal

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40
_SIGCHLD_BIT = 1 << (signal.SIGCHLD - 1)
_LISTS_CHILDREN = os.access(f"/proc/self/task/{os.getpid()}/children", os.R_OK)

# How reading a process fails when it has just gone, or belongs to another user.
GONE = (OSError, ValueError)


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        text = b""
        while chunk := os.read(descriptor, 16384):
            text += chunk
        return text
    finally:
        os.close(descriptor)


def number(text: bytes, key: bytes) -> int:
    """Return the number that follows `key` in `text`, or 0 if there is no such key."""
    at = text.find(key)
    return 0 if at < 0 else int(text[at + len(key) : at + len(key) + 32].split()[0])


def _stat(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat after the name, which may hold spaces and brackets."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


class Process:
    """One reading of a process. CPU time and I/O include the children that it has waited for."""

    def __init__(self, pid: int) -> None:
        stat = _stat(pid)
        if len(stat) < 31:
            raise ProcessLookupError(pid)
        started = int(stat[19])
        self.pid = pid
        self.folder = f"/proc/{pid}"
        if stat[0] == b"Z" and int(stat[17]) > 1:
            # Its main thread has ended, and only the others still show its memory.
            thread = max(set(map(int, os.listdir(f"/proc/{pid}/task"))) - {pid}, default=pid)
            self.folder, stat[25] = f"/proc/{thread}", b"".join(_stat(thread)[25:26])
        self.parent = int(stat[1])
        self.forked = bool(int(stat[6]) & _FORKED_WITHOUT_EXEC)
        self.faults = int(stat[7])
        self.child_faults = int(stat[8])
        self.all_faults = self.faults + self.child_faults
        self.own_cpu_s = (int(stat[11]) + int(stat[12])) / _TICKS_PER_S
        self.cpu_s = sum(map(int, stat[11:15])) / _TICKS_PER_S
        self.ignores_children = bool(int(stat[30]) & _SIGCHLD_BIT)
        # Only processes forked from one program image have their stack at the same address.
        self.family = int(stat[25]) or -pid
        self.key = (pid, started, self.family)

        status = read(f"{self.folder}/status")
        self.name = status[len(b"Name:\t") : status.find(b"\n")]
        self.virtual = number(status, b"\nVmSize:")
        self.high_water = number(status, b"\nVmHWM:") << 10
        self.anonymous = number(status, b"\nRssAnon:") << 10
        self.shared = number(status, b"\nRssShmem:") << 10
        self.mapped = self.shared + (number(status, b"\nRssFile:") << 10)
        self.resident = self.anonymous + self.mapped

        try:
            io = read(f"{self.folder}/io")
        except OSError:
            io = b""
        self.read_bytes = number(io, b"\nread_bytes:")
        self.write_bytes = number(io, b"\nwrite_bytes:")
        self.written_chars = number(io, b"\nwchar:")  # To pipes and tmpfs too.

    def proportional(self) -> tuple[int, int]:
        """Return its anonymous and its mapped PSS. This is slow: the kernel walks every page."""
        rollup = read(f"{self.folder}/smaps_rollup")
        total = number(rollup, b"\nPss:") << 10
        if b"\nPss_Anon:" in rollup:
            anonymous = number(rollup, b"\nPss_Anon:") << 10
        else:  # Before Linux 5.3.
            anonymous = total * self.anonymous // max(self.resident, 1)
        return anonymous, total - anonymous


class Tree:
    """The descendants of one process. With a subreaper for a root, they include all orphans."""

    def __init__(self, root: int) -> None:
        self.has_hidden = False  # Whether /proc has refused to show one of them.
        self._root = root
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] = {}
        self._newest_pid = b""

    def read(self) -> list[Process]:
        """Read every process, parents first, so that no child reaped meanwhile counts twice."""
        self._forget_if_changed()
        found, pending, seen = [], [self._root], {self._root}
        for pid in pending:
            try:
                if pid != os.getpid():
                    found.append(Process(pid))
                elif pid != self._root:
                    continue
                if pid not in self._children:
                    self._children[pid] = self._list_children(pid)
                pending += [child for child in self._children[pid] if child not in seen]
                seen.update(self._children[pid])
            except GONE:
                self._newest_pid = b""  # Its children have a new parent.
                self.has_hidden |= _is_hidden(pid)
        return found

    def _forget_if_changed(self) -> None:
        """Drop the cached lists of children if any process or thread has started on the host."""
        try:
            newest_pid = read("/proc/loadavg").split()[-1]
        except OSError:  # Mounted with subset=pid.
            newest_pid = b""
        if not newest_pid or newest_pid != self._newest_pid or not _LISTS_CHILDREN:
            self._newest_pid, self._children = newest_pid, {}
        if not _LISTS_CHILDREN:
            self._scan_host()

    def _list_children(self, pid: int) -> list[int]:
        if not _LISTS_CHILDREN:
            return [child for child, parent in self._parents.items() if parent == pid]
        children: list[int] = []
        for thread in os.listdir(f"/proc/{pid}/task"):
            try:
                children += map(int, read(f"/proc/{pid}/task/{thread}/children").split())
            except OSError:
                continue
        return children

    def _scan_host(self) -> None:
        """Find every process's parent, on kernels that do not list children."""
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        known, self._parents = self._parents, {}
        for pid in alive:
            try:
                self._parents[pid] = known[pid] if known.get(pid) in alive else int(_stat(pid)[1])
            except (*GONE, IndexError):
                continue


def exists(pid: int) -> bool:
    """Return whether there is such a process, even one that /proc hides."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _is_hidden(pid: int) -> bool:
    """Mounted with `hidepid`, /proc hides other users' processes and set-user-ID programs."""
    try:
        _stat(pid)
    except OSError:
        return exists(pid)
    return False


def ancestors(pid: int) -> list[int]:
    """Return the pids from the parent up, as far as they can be read."""
    found: list[int] = []
    try:
        while (pid := int(_stat(pid)[1])) and pid not in found:
            found.append(pid)
    except (*GONE, IndexError):
        pass
    return found


def resident_bytes(folder: str) -> int:
    """Return the RSS of the process with this folder in /proc, or 0 if it has gone."""
    return _statm(folder)[1]


def anonymous_bytes(pid: int) -> int:
    _, resident, mapped = _statm(f"/proc/{pid}")
    return resident - mapped


def _statm(folder: str) -> list[int]:
    try:
        return [int(pages) * PAGE_BYTES for pages in read(f"{folder}/statm").split()[:3]] or [0] * 3
    except GONE:
        return [0] * 3


def identity(pid: int) -> str | None:
    """Return a name that no other process will have, or None once the process has ended."""
    try:
        stat = _stat(pid)
        return None if stat[0] in b"ZX" else f"{pid}@{int(stat[19])}"
    except (*GONE, IndexError):
        return None


def is_alive(name: str | None) -> bool:
    """Return whether the process of this `identity` runs. One that /proc hides is taken to."""
    if name is None:
        return False
    pid = int(name.partition("@")[0])
    return identity(pid) == name or _is_hidden(pid)


def pid_space() -> str:
    """Return a text that is equal for two processes only if a pid means the same to both."""
    try:
        boot = read("/proc/sys/kernel/random/boot_id").decode().strip()
        return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""
