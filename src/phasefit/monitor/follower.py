"""Reads a journal, finished or still growing."""

from bisect import bisect_left
from math import inf
from pathlib import Path

from phasefit.files import StrPath
from phasefit.monitor import journal

# A peak "may be low" if the true one could exceed this multiple of it, plus this many bytes.
_DOUBTFUL_RATIO, _DOUBTFUL_BYTES = 1.25, 16 << 20


def journal_path(directory: StrPath, run_id: str) -> Path:
    return Path(directory, journal.FOLDER, run_id + journal.SUFFIX)


class Follower:
    """What a run has used so far. Sample i holds from `edges_s[i]` to `edges_s[i + 1]`.

    The clock starts with the job's first command.
    """

    def __init__(self, directory: StrPath, run_id: str) -> None:
        self.path = journal_path(directory, run_id)
        self.header: dict = {}
        self.status = "running"
        self.exit_status = "ok"
        self.exit_code: int | None = None
        self.pid: int | None = None
        self.supervisor: str | None = None
        self.scope = "command"
        self.lines = 0
        self.error: OSError | None = None
        self.is_damaged = False
        self.start_s: float | None = None  # On the journal's clock.
        self.edges_s = [0.0]
        self.mem_bytes: list[int] = []
        self.cpu_s: list[float] = []
        self.read_bytes: list[int] = []
        self.write_bytes: list[int] = []
        self.gpu_mem_bytes: list[int | None] = []
        self.gpu_util: list[float | None] = []
        self._offset = 0
        self._ceiling_bytes = 0.0
        self._counts = (0.0, 0, 0)
        self._first_of_command = 0

    @property
    def cpu_cores(self) -> list[float]:
        spans = zip(self.cpu_s, self.edges_s, self.edges_s[1:], strict=False)
        return [cpu_s / (end - start) for cpu_s, start, end in spans]

    @property
    def peak_may_be_low(self) -> bool:
        """Whether the job may have held much more than the largest sample."""
        peak = max(self.mem_bytes, default=0)
        return self._ceiling_bytes > _DOUBTFUL_RATIO * peak + _DOUBTFUL_BYTES

    def poll(self) -> None:
        """Read the lines that were added since the last call.

        If the journal cannot be read just now, nothing is added, and `error` says why.
        """
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                *lines, unfinished = file.read().split(b"\n")
        except OSError as error:
            self.error = error
            return
        self.error = None
        self._offset += sum(map(len, lines)) + len(lines)
        for line in filter(None, lines):
            self.lines += 1
            if (record := journal.decode(line)) is None:
                self._skip(line)
            elif self.header.get("journal", 0) <= journal.VERSION:
                self._take(record)
        if unfinished and journal.decode(unfinished) is None and not journal.is_torn(unfinished):
            self._skip(unfinished)

    def _skip(self, line: bytes) -> None:
        self._ceiling_bytes = inf
        # Version 1 has no checksums, so its torn and damaged lines look alike.
        self.is_damaged |= self.header.get("journal") != 1 and not journal.is_torn(line)

    def _take(self, record: list | dict) -> None:
        if isinstance(record, list):
            self._add_sample(*record)
        elif "journal" in record:
            self.header = record
        elif record["event"] == "start":
            self._start(record)
        elif record["event"] == "exit":
            self._exit(record)
        elif record["event"] == "end" and self.status == "running":
            self.status = record["status"]

    def _start(self, event: dict) -> None:
        self._counts = (0.0, 0, 0)
        if self.start_s is None:
            self.start_s = event["t"]
        else:
            self._add_sample(event["t"], 0, 0.0, 0, 0, None, None)  # Between two commands.
        self._first_of_command = len(self.mem_bytes)
        self.pid, self.scope, self.supervisor = event["pid"], event["scope"], event["resident"]
        # This stands unless an exit is journalled, which only SIGKILL prevents.
        self.exit_status, self.exit_code = "killed", None

    def _exit(self, event: dict) -> None:
        self.exit_status, self.exit_code = event.get("status", "ok"), event.get("code")
        self.pid = None
        ceiling = event.get("ceiling_bytes", 0)
        self._ceiling_bytes = max(self._ceiling_bytes, inf if ceiling is None else ceiling)
        first, last = self._first_of_command, len(self.mem_bytes) - 1
        if first <= last and event["largest_bytes"] > max(self.mem_bytes[first:]):
            self.mem_bytes[self._sample_of_peak(event, first, last)] = event["largest_bytes"]

    def _sample_of_peak(self, event: dict, first: int, last: int) -> int:
        """Return the index of the sample that gets a peak which only `wait4` saw.

        That is the highest sample if it came near, and else the one at which a child ended unseen.
        """
        sampled = max(self.mem_bytes[first:])
        if sampled > event["largest_bytes"] / 2:
            return self.mem_bytes.index(sampled, first)
        if event["largest_t"] is None:
            return last
        ending_after = bisect_left(self.edges_s, event["largest_t"] - (self.start_s or 0.0)) - 1
        return min(max(ending_after, first), last)

    def _add_sample(
        self,
        t: float,
        mem: int,
        cpu_s: float,
        read: int,
        written: int,
        gpu_mem: int | None,
        gpu_util: float | None,
    ) -> None:
        self.edges_s.append(max(t - (self.start_s or 0.0), self.edges_s[-1] + 1e-4))
        self.mem_bytes.append(mem)
        self.cpu_s.append(max(cpu_s - self._counts[0], 0.0))
        self.read_bytes.append(max(read - self._counts[1], 0))
        self.write_bytes.append(max(written - self._counts[2], 0))
        self.gpu_mem_bytes.append(gpu_mem)
        self.gpu_util.append(gpu_util)
        self._counts = (cpu_s, read, written)
