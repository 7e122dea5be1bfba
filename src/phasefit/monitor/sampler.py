"""Reads a process tree as often as a fixed share of one core allows, and journals it."""

import os
import threading
import time
from contextlib import suppress
from resource import struct_rusage

from phasefit.monitor import journal, proc
from phasefit.monitor.gpu import Gpus
from phasefit.monitor.memory import Footprint

# The sampler earns CPU time at _SHARE of a core. Steady sampling spends half of that; what is
# saved goes on quick readings while memory moves, and on finding out who shares what. Where much
# memory hangs on the latter, it may borrow.
_SHARE = 0.005
_FIRST_SAVINGS_S, _MOST_SAVINGS_S, _CREDIT_S = 0.008, 0.1, 0.2
_WORTH_BORROWING_BYTES = 32 << 20
_QUICK_S = 0.02
_STEADY_S = 0.1
_GPU_PERIOD_S = 0.25

# A row spans a thousandth of the job so far, within these bounds, or ends when memory jumps.
_SHORTEST_ROW_S, _LONGEST_ROW_S = 0.09, 5.0
_JUMP = 0.05


class _Total:
    """A sum over living processes, which must not fall when one leaves with its count."""

    def __init__(self, start: float) -> None:
        self.value = 0.0
        self._offset = -start
        self._shortfall = 0.0

    def update(self, reading: float) -> None:
        # A child reaped during a reading is missed once. Missed twice, nobody inherited its count.
        shortfall = max(self.value - reading - self._offset, 0.0)
        lost = min(shortfall, self._shortfall)
        self._offset += lost
        self._shortfall = shortfall - lost
        self.value = max(self.value, reading + self._offset)


class Sampler(threading.Thread):
    """Has its own thread, so that a hung file system or driver cannot delay the job's signals."""

    def __init__(self, path: str, origin_s: float, root: int, scope: str) -> None:
        super().__init__(daemon=True)
        self._path, self._origin_s, self._root, self._scope = path, origin_s, root, scope
        self._start_s = self._row_end_s = self.now()
        self._tree = proc.Tree(root)
        self._processes: list[proc.Process] = []
        self._footprint = Footprint()
        self._totals = [_Total(0.0) for _ in range(3)]
        self._reaped = (0.0, 0.0, 0.0)
        self._largest_reaped = 0
        self._child_faults = self._most_child_faults = 0
        self._busiest_children_s: float | None = None
        self._row_peak = self._written_peak = 0
        self._gpus: Gpus | None = None
        self._gpu_usage: tuple[int | None, float | None] = (None, None)
        self._row_gpu: list[tuple[int | None, float | None]] = []
        self._gpu_due_s = 0.0
        self._ending = threading.Event()
        self._last_words: list[dict] = []
        self._end_s = 0.0

    def now(self) -> float:
        return round(time.monotonic() - self._origin_s, 4)

    def discount_the_past(self) -> None:
        """For a root that was running before the job began."""
        self._processes = self._tree.read()
        self._footprint.update(self._processes)
        self._totals = [_Total(count) for count in self._counts((0.0, 0.0, 0.0))]

    def add_reaped(self, usage: struct_rusage, own_bytes: int) -> None:
        """Count a child that this process waited for. Its peak may be just our size at the fork."""
        cpu_s, read, written = self._reaped
        self._reaped = (
            cpu_s + usage.ru_utime + usage.ru_stime,
            read + usage.ru_inblock * 512,
            written + usage.ru_oublock * 512,
        )
        if usage.ru_maxrss << 10 > own_bytes or not (self._written_peak or self._row_peak):
            self._largest_reaped = max(self._largest_reaped, usage.ru_maxrss << 10)

    def finish(self, exit_facts: dict, status: str | None) -> None:
        """Journal the last reading and the exit, and the end of the job if it has a `status`."""
        self._end_s = self.now()
        self._last_words = [{"event": "exit", "t": self._end_s, **exit_facts}]
        if status:
            self._last_words.append({"event": "end", "t": self._end_s, "status": status})
        self._ending.set()
        self.join(timeout=30)

    def run(self) -> None:
        watch = {"pid": self._root, "scope": self._scope, "resident": proc.identity(os.getpid())}
        self._write({"event": "start", "t": self._start_s, **watch})
        threading.Thread(target=self._open_gpus, daemon=True).start()
        try:
            self._sample_until_the_end()
        finally:
            self._ending.wait()
            peak = {"largest_bytes": self._largest_reaped, "largest_t": self._busiest_children_s}
            self._write(self._last_words[0] | peak)
            for record in self._last_words[1:]:
                self._write(record)

    def _open_gpus(self) -> None:
        with suppress(Exception):  # Starting the driver can take seconds, or fail in any way.
            self._gpus = Gpus()

    def _sample_until_the_end(self) -> None:
        savings_s, pause_s, usual_cost_s = _FIRST_SAVINGS_S, _QUICK_S / 4, 0.0
        clock_s, spent_s = self.now(), time.thread_time()
        while not self._ending.wait(pause_s):
            peak = self._read()
            shares_s = time.thread_time()
            if self._affords_shares(savings_s) and self._footprint.read_shares():
                peak = self._footprint.peak()
            shares_s = time.thread_time() - shares_s
            self._row_peak = max(self._row_peak, peak)
            self._read_gpus()
            if self._row_is_due():
                self._write_row(self.now())

            cost_s, elapsed_s = time.thread_time() - spent_s, self.now() - clock_s
            clock_s, spent_s = clock_s + elapsed_s, spent_s + cost_s
            savings_s = min(savings_s + elapsed_s * _SHARE, _MOST_SAVINGS_S) - cost_s
            usual_cost_s += (cost_s - shares_s - usual_cost_s) / 3
            young = clock_s - self._start_s < 3 * _STEADY_S
            quick = (young or self._footprint.moving) and savings_s > 0
            pause_s = _QUICK_S if quick else max(_STEADY_S, usual_cost_s * 2 / _SHARE)
        self._row_peak = max(self._row_peak, self._read())
        self._write_row(max(self._end_s, self._row_end_s))

    def _affords_shares(self, savings_s: float) -> bool:
        doubt = self._footprint.doubt_bytes
        return doubt > 0 and savings_s > -_CREDIT_S * (doubt > _WORTH_BORROWING_BYTES)

    def _read(self) -> int:
        """Return the most memory held since the last reading."""
        reaped = self._reaped  # Taken first, so that a child reaped meanwhile never counts twice.
        self._processes = self._tree.read()
        for total, count in zip(self._totals, self._counts(reaped), strict=True):
            total.update(count)
        self._note_unseen_children()
        self._footprint.update(self._processes)
        return self._footprint.peak()

    def _counts(self, reaped: tuple[float, float, float]) -> tuple[float, float, float]:
        return (
            reaped[0] + sum(p.cpu_s for p in self._processes),
            reaped[1] + sum(p.read_bytes for p in self._processes),
            reaped[2] + sum(p.write_bytes for p in self._processes),
        )

    def _note_unseen_children(self) -> None:
        """Date the peak of a child that came and went between readings by its page faults."""
        faults = sum(p.child_faults for p in self._processes)
        if faults - self._child_faults > self._most_child_faults:
            self._most_child_faults = faults - self._child_faults
            self._busiest_children_s = self.now()
        self._child_faults = faults

    def _read_gpus(self) -> None:
        if self._gpus and self.now() >= self._gpu_due_s:
            self._gpu_usage = self._gpus.read({p.pid for p in self._processes})
            self._gpu_due_s = self.now() + _GPU_PERIOD_S
            self._row_gpu.append(self._gpu_usage)

    def _row_is_due(self) -> bool:
        span_s = min(max((self.now() - self._start_s) / 1000, _SHORTEST_ROW_S), _LONGEST_ROW_S)
        jumped = abs(self._row_peak - self._written_peak) > _JUMP * self._written_peak
        dropped = self._footprint.bytes < (1 - _JUMP) * self._row_peak
        return jumped or dropped or self.now() - self._row_end_s >= span_s

    def _write_row(self, end_s: float) -> None:
        cpu_s, read, written = (total.value for total in self._totals)
        readings = self._row_gpu or [self._gpu_usage]
        gpu_bytes = max((held for held, _ in readings if held is not None), default=None)
        busy = [share for _, share in readings if share is not None]
        gpu_util = round(sum(busy) / len(busy), 3) if busy else None
        # Memory that is gone by the last reading was held until the exit.
        peak = self._row_peak or self._written_peak
        self._write([end_s, peak, round(cpu_s, 4), int(read), int(written), gpu_bytes, gpu_util])
        self._row_end_s, self._written_peak, self._row_peak, self._row_gpu = end_s, peak, 0, []

    def _write(self, record: object) -> None:
        with suppress(OSError):  # The disk may have room again for the next line.
            journal.append(self._path, record)
