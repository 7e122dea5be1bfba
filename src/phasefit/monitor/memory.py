"""The memory that a tree of processes holds, with shared pages counted once.

A parent of 1 GB that forks eight workers has resident sizes (RSS) that add up to 9 GB, although
only 1 GB is in use. Proportional sizes (PSS) divide each page among its users and add up correctly,
but are too slow to read often.

So PSS is read only when the tree may share much and has changed since the last time. In between,
each process is taken to share as much as it did then, and a newly forked one to share everything.
Spikes between two readings come from the kernel's high-water marks.

A *family* is the processes forked from one program image. Only they can share anonymous memory.
"""

from phasefit.monitor.proc import GONE, PAGE_BYTES, Process, resident_bytes

# Changes and errors below this share of the tree's memory are not worth reading PSS for.
_TOLERANCE = 0.015

Key = tuple[int, int, int]


class Footprint:
    """The tree's memory in `bytes`, as of the latest `update`."""

    def __init__(self) -> None:
        self.bytes = 0
        self.shared_bytes = 0  # The part that is mapped shared memory.
        self._processes: dict[Key, Process] = {}
        self._before: dict[Key, Process] = {}
        self._bytes_before = self._shared_before = 0
        self._shared_anonymous_before: dict[Key, int] = {}
        self._shared_anonymous: dict[Key, int] = {}  # Anonymous bytes that others are charged for.
        self._mapped_pss: dict[Key, int] = {}
        self._uncertain = 0  # Bytes that may or may not be shared.
        self._drift = 0  # Bytes that have changed since the shares were read.
        self._last_change = self._readings = 0

    def update(self, processes: list[Process]) -> None:
        """Take in a new reading of all the processes."""
        self._before, self._bytes_before = self._processes, self.bytes
        self._shared_anonymous_before, self._shared_before = (
            self._shared_anonymous,
            self.shared_bytes,
        )
        self._processes = {p.key: p for p in _with_own_memory(processes)}
        by_pid = {p.pid: p for p in self._processes.values()}
        oldest = {p.family: p for p in reversed(by_pid.values())}
        self._shared_anonymous = {
            key: self._assumed_shared(p, by_pid.get(p.parent), oldest[p.family])
            for key, p in self._processes.items()
        }
        self._last_change = self._change_since(self._before)
        self._drift += self._last_change
        self._readings += 1
        self._estimate()

    def peak(self) -> int:
        """Return the most that is known to have been held between the last two readings."""
        peak = self.bytes
        for key, now in self._processes.items():
            then = self._before.get(key)
            # A new process's mark counts, but at the first reading it may be older than the job.
            if now.high_water > then.high_water if then else self._before:
                held_then = then.resident if then else self._shared_anonymous[key]
                others = min(self.bytes - now.resident, self._bytes_before - held_then)
                peak = max(peak, max(others, 0) + now.high_water)
        return peak

    def ceiling(self) -> int:
        """Return the most that may have been held between the last two readings.

        Processes may all have had their spikes at once. And one that ended before its PSS was read
        may have copied or mapped pages that were taken to be shared.
        """
        spikes = copies = unread_shared = 0
        for key, then in self._before.items():
            now = self._processes.get(key)
            if now and now.high_water > then.high_water:
                spikes += now.high_water - now.resident
            elif not now and key not in self._mapped_pss:  # It ended unread.
                shared = self._shared_anonymous_before[key]
                copied = then.faults * PAGE_BYTES - (then.anonymous - shared)
                copies += min(max(copied, 0), shared)
                unread_shared += then.shared
        unread = copies + max(unread_shared - self._shared_before, 0)
        return max(self.bytes + spikes, self._bytes_before + unread)

    @property
    def moving(self) -> bool:
        return self._last_change > _TOLERANCE * self.bytes

    @property
    def uncertain_bytes(self) -> int:
        """How far off the estimate may be, or 0 where reading PSS now would not help."""
        uncertain = min(self._uncertain, self._drift)
        # A tree that never comes to rest is read all the same, now and then.
        settled = not self.moving or self._readings % 4 == 0
        return uncertain if settled and uncertain > _TOLERANCE * self.bytes else 0

    def read_pss(self) -> bool:
        """Correct the estimate from PSS. Returns False if the tree changed during the reading."""
        pss = {}
        for key, process in self._processes.items():
            try:
                pss[key] = process.proportional()
            except GONE:
                pss[key] = (process.anonymous, 0)
        if self._unsteady():  # A process that leaves hands its share to those read after it.
            return False
        for key, (anonymous, _) in pss.items():
            self._shared_anonymous[key] = max(self._processes[key].anonymous - anonymous, 0)
        self._mapped_pss = {key: mapped for key, (_, mapped) in pss.items()}
        self._drift = 0
        self._estimate()
        return True

    def _unsteady(self) -> bool:
        """Whether processes have grown or shrunk since the last reading."""
        change = sum(abs(resident_bytes(p.folder) - p.resident) for p in self._processes.values())
        return change > _TOLERANCE * self.bytes

    def _assumed_shared(self, process: Process, parent: Process | None, oldest: Process) -> int:
        """Return the anonymous bytes that a process is taken to share: all, if just forked."""
        if process.key in self._shared_anonymous:
            return min(self._shared_anonymous[process.key], process.anonymous)
        source = parent if parent and parent.family == process.family else oldest
        return (
            min(process.anonymous, source.anonymous)
            if process.forked and source is not process
            else 0
        )

    def _change_since(self, before: dict[Key, Process]) -> int:
        change = sum(p.resident for key, p in before.items() if key not in self._processes)
        for key, now in self._processes.items():
            if then := before.get(key):
                # Writing to a shared page copies it: a fault, but no change of size.
                copied = (now.faults - then.faults) * PAGE_BYTES
                change += max(
                    abs(now.resident - then.resident), min(copied, self._shared_anonymous[key])
                )
            else:
                change += now.resident
        return change

    def _estimate(self) -> None:
        largest: dict[int, int] = {}
        charged: dict[int, int] = {}
        for key, process in self._processes.items():
            family = process.family
            largest[family] = max(largest.get(family, 0), process.anonymous)
            charged[family] = (
                charged.get(family, 0) + process.anonymous - self._shared_anonymous[key]
            )
        most_mapped = max((p.mapped for p in self._processes.values()), default=0)
        mapped = sum(
            min(self._mapped_pss.get(key, 0), p.mapped) for key, p in self._processes.items()
        )
        anonymous = sum(max(largest[family], charged[family]) for family in largest)
        self.bytes = anonymous + max(mapped, most_mapped)
        self.shared_bytes = max(
            max((p.shared for p in self._processes.values()), default=0),
            sum(min(self._mapped_pss.get(k, 0), p.shared) for k, p in self._processes.items()),
        )
        certain = sum(largest.values()) + most_mapped
        self._uncertain = sum(p.resident for p in self._processes.values()) - certain


def _with_own_memory(processes: list[Process]) -> list[Process]:
    """Return the processes without zombies, and without `vfork` children that share all."""
    spaces = {p.pid: (p.family, p.virtual, p.anonymous, p.mapped) for p in processes}
    return [
        p
        for p in processes
        if p.resident and not (p.forked and spaces.get(p.parent) == spaces[p.pid])
    ]
