"""What Linux's /proc says of a process, without root."""

import os

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40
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


def _number(text: bytes, key: bytes) -> int:
    at = text.find(key)
    return 0 if at < 0 else int(text[at + len(key) : at + len(key) + 32].split()[0])


def _stat(pid: int) -> list[bytes]:
    """The fields from the state on: the name before them may hold spaces and brackets."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


class Process:
    """One reading of a process. CPU time and I/O include the children that it has waited for."""

    def __init__(self, pid: int) -> None:
        stat = _stat(pid)
        if len(stat) < 26:
            raise ProcessLookupError(pid)
        self.pid = pid
        self.parent = int(stat[1])
        self.forked = bool(int(stat[6]) & _FORKED_WITHOUT_EXEC)
        self.faults = int(stat[7])
        self.child_faults = int(stat[8])
        self.cpu_s = sum(map(int, stat[11:15])) / _TICKS_PER_S
        self.threads = int(stat[17])
        # Only processes forked from one program image have their stack at the same address.
        self.family = int(stat[25]) or -pid
        self.key = (pid, int(stat[19]), self.family)

        status = read(f"/proc/{pid}/status")
        self.virtual = _number(status, b"\nVmSize:")
        self.high_water = _number(status, b"\nVmHWM:") << 10
        self.anonymous = _number(status, b"\nRssAnon:") << 10
        self.mapped = (_number(status, b"\nRssFile:") + _number(status, b"\nRssShmem:")) << 10
        self.resident = self.anonymous + self.mapped

        try:
            io = read(f"/proc/{pid}/io")
        except OSError:
            io = b""
        self.read_bytes = _number(io, b"\nread_bytes:")
        self.write_bytes = _number(io, b"\nwrite_bytes:")

    def proportional(self) -> tuple[int, int]:
        """Its fair share of (anonymous, mapped) memory. Slow: the kernel walks every page."""
        rollup = read(f"/proc/{self.pid}/smaps_rollup")
        total = _number(rollup, b"\nPss:") << 10
        if b"\nPss_Anon:" in rollup:
            anonymous = _number(rollup, b"\nPss_Anon:") << 10
        else:  # Before Linux 5.3.
            anonymous = total * self.anonymous // max(self.resident, 1)
        return anonymous, total - anonymous


class Tree:
    """The descendants of one process. With a subreaper for a root, they include all orphans."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] = {}
        self._newest_pid = b""

    def read(self) -> list[Process]:
        """Parents come before their children, so a child reaped meanwhile never counts twice."""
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
        return found

    def _forget_if_changed(self) -> None:
        """Listing children costs a file for each thread: spare it while the host starts nothing."""
        newest_pid = read("/proc/loadavg").split()[-1]
        if newest_pid != self._newest_pid or not _LISTS_CHILDREN:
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
        """For kernels without lists of children. A parent is read again only once it has gone."""
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        known, self._parents = self._parents, {}
        for pid in alive:
            try:
                self._parents[pid] = known[pid] if known.get(pid) in alive else int(_stat(pid)[1])
            except (*GONE, IndexError):
                continue


def identity(pid: int) -> str | None:
    """A name that no other process will have, or None once the process has ended."""
    try:
        stat = _stat(pid)
        return None if stat[0] in b"ZX" else f"{pid}@{int(stat[19])}"
    except (*GONE, IndexError):
        return None


def is_alive(name: str | None) -> bool:
    """Whether the process of this `identity` still runs."""
    return name is not None and identity(int(name.partition("@")[0])) == name


def pid_space() -> str:
    """Equal for two processes only if a pid means the same to both."""
    try:
        boot = read("/proc/sys/kernel/random/boot_id").decode().strip()
        return f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}"
    except OSError:
        return ""


def oom_kills() -> int:
    """How many processes of this control group the kernel has killed for want of memory."""
    try:
        groups = dict(
            line.split(":", 2)[1:] for line in read("/proc/self/cgroup").decode().splitlines()
        )
        if "memory" in groups:
            events = read(f"/sys/fs/cgroup/memory{groups['memory']}/memory.oom_control")
        else:
            events = read(f"/sys/fs/cgroup{groups['']}/memory.events")
    except (*GONE, KeyError):
        return 0
    return _number(events, b"\noom_kill ")
