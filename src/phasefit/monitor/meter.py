"""One job's memory, CPU time and I/O, from all that the kernel tells of it.

Memory is that of the processes (`memory`) and of their files in memory (`tmpfs`). Where the job has
a cgroup of its own and that is charged more, the charge counts (`cgroup`).

A full reading visits every process, which takes long when there are hundreds. Between two of them,
a quick check of the kernel's total and of a few processes says whether another is needed. Whatever
may have been missed raises `ceiling_bytes`, which tells a reader that the peak may be low.
"""

import time

from phasefit.monitor import proc
from phasefit.monitor.cgroup import Charge, OwnCgroup
from phasefit.monitor.memory import Footprint
from phasefit.monitor.tmpfs import MemoryFiles
from phasefit.monitor.totals import Totals

# How many processes a quick check reads.
_PROBES = 4
# These hand their work to processes that do not descend from them.
_DELEGATING = (b"srun", b"docker")


class Meter:
    """Make it before the job starts. The job is `root`'s tree, less this process."""

    def __init__(self, root: int) -> None:
        self.processes: list[proc.Process] = []
        self.footprint = Footprint()
        self.totals = Totals()
        self.bytes = 0  # What it holds now.
        self.ceiling_bytes = 0  # What it may have held unnoticed.
        self._tree = proc.Tree(root)
        self._charge = Charge()
        self._cgroup = OwnCgroup(self._charge, root)
        self._files = MemoryFiles(self._charge.shared)
        self._delegates = False
        self._io_bytes = 0.0
        self._files_before = self._files_throughout = 0
        self._least_charge, self._unread_rise = self._charge.bytes, 0
        self._next_probe = 0
        self._work = (0.0, 0.0)  # Bytes written to no disk, and CPU time of ended processes.
        self._activity = (0.0, 0.0, 0)

    @property
    def has_blind_spot(self) -> bool:
        """Whether the job had processes whose memory cannot even be bounded."""
        unseen = self.totals.loses_children or self._tree.has_hidden
        return self._delegates or (unseen and not self._cgroup.check(self._pids()))

    def exclude_the_past(self) -> None:
        """Leave out what the root has used so far, where it was running before the job began."""
        self.processes = self._tree.read()
        self.footprint.update(self.processes)
        self.totals.exclude(self.processes)
        self._cgroup.include(sum(process.anonymous for process in self.processes[:1]))

    def read(self) -> int:
        """Read every process. Returns the most memory held since the last reading."""
        reaped, faults, before = self.totals.reaped, self.totals["all_faults"], self.bytes
        self._files_before = self._files.bytes_beyond(self.footprint.shared_bytes)
        self.processes = self._tree.read()
        self.totals.update(self.processes, reaped)
        activity = self.totals["all_faults"], self.totals["written_chars"], int(time.monotonic())
        if self._cgroup.applies or activity != self._activity:  # At least once a second.
            self._charge.update()
        self._activity = activity
        self.footprint.update(self.processes)
        self._delegates |= any(process.name in _DELEGATING for process in self.processes)
        written, ended_cpu_s = self._work
        self._work = (
            self.totals["written_chars"] - self.totals["write_bytes"],
            self.totals["cpu_s"] - sum(process.own_cpu_s for process in self.processes),
        )
        work = self._work[0] - written, max(round(self._work[1] - ended_cpu_s, 3), 0)
        self._files.update(self.processes, self._charge.shared, *work)

        peak = self.peak()
        if self._cgroup.applies:
            peak = self._with_the_cgroup(peak)
        else:
            faulted = int(self.totals["all_faults"] - faults) * proc.PAGE_BYTES
            self.ceiling_bytes = max(
                self.ceiling_bytes,
                before + min(self._unread_rise, faulted),
                self.footprint.ceiling() + self._files_throughout + self._files.uncertain_bytes,
            )
        self._least_charge, self._unread_rise = self._charge.bytes, 0
        return peak

    def peak(self) -> int:
        """Return the most that the processes and their files held between the last two readings."""
        files = self._files.bytes_beyond(self.footprint.shared_bytes)
        self.bytes = self.footprint.bytes + files
        # A file that was unmapped meanwhile is in its process's peak already.
        self._files_throughout = min(files, self._files_before)
        return max(self.footprint.peak() + self._files_throughout, self.bytes)

    def quick_check(self) -> tuple[int, int]:
        """Return two cheap estimates of the growth since the last reading, in bytes.

        The first is from the cgroup or host, where other jobs may have caused it. The second is
        from a few of the job's own processes, taken in turn, and is negative if they have shrunk.
        """
        self._charge.update()
        self._least_charge = min(self._least_charge, self._charge.bytes)
        rise = self._charge.bytes - self._least_charge
        self._unread_rise = max(self._unread_rise, rise)
        count = len(self.processes)
        stride = max(count // _PROBES, 1)
        self._next_probe = (self._next_probe + 1) % stride
        probed = self.processes[self._next_probe :: stride]
        growth = sum(proc.resident_bytes(p.folder) - p.resident for p in probed)
        return rise, growth * stride

    def _with_the_cgroup(self, peak: int) -> int:
        """Raise the processes' figure to the cgroup's, which has all that the kernel charges."""
        io_bytes = self.totals["read_bytes"] + self.totals["write_bytes"]
        spike, self._io_bytes = self._cgroup.spike(io_bytes - self._io_bytes), io_bytes
        held = self._cgroup.held()
        if (held > self.bytes or held + spike > peak) and self._cgroup.check(self._pids()):
            self.bytes = max(self.bytes, held)
            return max(peak, held + spike)
        return peak

    def _pids(self) -> set[int]:
        return {process.pid for process in self.processes}
