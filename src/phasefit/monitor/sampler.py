"""Reads a process tree as often as a fixed share of one core allows, and journals it.

The cost is limited by a token bucket of CPU time. Steady sampling spends half of what comes in, so
a tree that takes 1 ms to read is read every 0.4 s. The savings pay for quick readings while memory
changes, and for reading PSS. The bucket may be overdrawn where much memory is in question, and
further where the job may be at a new peak.
"""

import os
import threading
import time
from contextlib import suppress
from resource import struct_rusage

from phasefit.monitor import journal, proc
from phasefit.monitor.gpu import Gpus
from phasefit.monitor.meter import Meter

# The bucket fills at this share of a core.
_SHARE = 0.005
# The CPU time that it holds at first, and at most.
_FIRST_SAVINGS_S, _MOST_SAVINGS_S = 0.008, 0.1
# How far it may be overdrawn, in general and for a possible new peak.
_CREDIT_S, _PEAK_CREDIT_S = 0.2, 2.0
# It is overdrawn to read PSS only if the estimate may be off by more than this.
_WORTH_BORROWING_BYTES = 32 << 20

# The time between readings while memory changes, and the shortest such time while it does not.
_QUICK_S, _STEADY_S = 0.02, 0.1
# The time between quick checks, where full readings are rarer than this.
_QUICK_CHECK_S = 0.25
_GPU_PERIOD_S = 0.25

# A row of the journal spans a thousandth of the job so far, within these bounds.
_SHORTEST_ROW_S, _LONGEST_ROW_S = 0.09, 5.0
# A change of memory by this share is a jump. It ends a row, and calls for a reading at once.
_JUMP = 0.05
# A peak that has grown by this share is still rising, and is followed closely.
_RISE = 0.015
# Added to both thresholds where they call for readings, so that tiny jobs do not set them off.
_SMALL_BYTES = 4 << 20


class _CpuBudget:
    """The CPU time that the calling thread has earned and not yet spent."""

    def __init__(self) -> None:
        self.saved_s = _FIRST_SAVINGS_S
        self._clock_s, self._spent_s = time.monotonic(), 0.0

    def charge(self, free: bool = False) -> None:
        """Add what was earned since the last call, and unless `free` take off what was spent."""
        clock_s, spent_s = time.monotonic(), time.thread_time()
        self.saved_s = min(self.saved_s + (clock_s - self._clock_s) * _SHARE, _MOST_SAVINGS_S)
        self.saved_s -= 0 if free else spent_s - self._spent_s
        self._clock_s, self._spent_s = clock_s, spent_s


class Sampler(threading.Thread):
    """A thread of its own, so that a hung file system or driver cannot delay the job's signals."""

    def __init__(self, path: str, origin_s: float, root: int, scope: str) -> None:
        super().__init__(daemon=True)
        self._origin_s, self._root, self._scope = origin_s, root, scope
        self._journal = journal.Writer(path)
        self._meter = Meter(root)
        self._budget = _CpuBudget()
        self._start_s = self._row_end_s = self.now()
        self._largest_reaped = 0
        self._child_faults = self._most_child_faults = 0
        self._busiest_children_s: float | None = None
        self._job_peak = self._row_peak = self._written_peak = 0
        self._gpus: Gpus | None = None
        self._gpu_usage: tuple[int | None, float | None] = (None, None)
        self._row_gpu: list[tuple[int | None, float | None]] = []
        self._gpu_due_s = 0.0
        self._ending = threading.Event()
        self._final_records: list[dict] = []
        self._end_s = 0.0

    def now(self) -> float:
        return round(time.monotonic() - self._origin_s, 4)

    def exclude_the_past(self) -> None:
        """Leave out what the root has used so far, where it was running before the job began."""
        self._meter.exclude_the_past()

    def add_reaped(self, usage: struct_rusage, own_bytes: int) -> None:
        """Count a child that this process waited for.

        A peak of no more than `own_bytes` is ignored: it may be just our own size at the fork.
        """
        self._meter.totals.add_reaped(usage)
        if usage.ru_maxrss << 10 > own_bytes or not (self._written_peak or self._row_peak):
            self._largest_reaped = max(self._largest_reaped, usage.ru_maxrss << 10)

    def finish(self, exit_facts: dict, status: str | None) -> None:
        """Journal the last reading and the exit, and the end of the job if it has a `status`."""
        self._end_s = self.now()
        self._final_records = [{"event": "exit", "t": self._end_s, **exit_facts}]
        if status:
            self._final_records.append({"event": "end", "t": self._end_s, "status": status})
        self._ending.set()
        self.join(timeout=30)

    def run(self) -> None:
        watch = {"pid": self._root, "scope": self._scope, "resident": proc.identity(os.getpid())}
        self._write({"event": "start", "t": self._start_s, **watch})
        threading.Thread(target=self._open_gpus, daemon=True).start()
        is_blind = True
        with suppress(Exception):  # A fault of the monitor's must not reach the job's streams.
            self._sample_until_the_end()
            is_blind = self._meter.has_blind_spot
        self._ending.wait()
        peak = {
            "largest_bytes": self._largest_reaped,
            "largest_t": self._busiest_children_s,
            "ceiling_bytes": None if is_blind else self._meter.ceiling_bytes,
        }
        self._write(self._final_records[0] | peak)
        for record in self._final_records[1:]:
            self._write(record)
        with suppress(OSError):
            self._journal.close()

    def _open_gpus(self) -> None:
        with suppress(Exception):  # Starting the driver can take seconds, or fail in any way.
            self._gpus = Gpus()

    def _sample_until_the_end(self) -> None:
        pause_s, usual_cost_s = _QUICK_S / 4, 0.0
        read_s = self.now()
        while not self._ending.wait(min(_QUICK_CHECK_S, max(read_s + pause_s - self.now(), 0))):
            if self.now() < read_s + pause_s - _QUICK_S and not self._cannot_wait():
                self._budget.charge()
                continue
            began_s = time.thread_time()
            peak = self._read()
            usual_cost_s += (time.thread_time() - began_s - usual_cost_s) / 3
            if self._affords_pss() and self._meter.footprint.read_pss():
                peak = self._meter.peak()
            # A job has few jumps to a new peak, so finding one is not charged.
            self._budget.charge(free=peak > (1 + _JUMP) * self._job_peak + _SMALL_BYTES)
            is_rising = peak > (1 + _RISE) * self._job_peak + _SMALL_BYTES
            self._row_peak, self._job_peak = max(self._row_peak, peak), max(self._job_peak, peak)
            self._read_gpus()
            if self._row_is_due():
                self._write_row(self.now())

            read_s = self.now()
            is_changing = self._meter.footprint.moving or self._meter.totals.loses_children
            quick = (
                is_changing or read_s - self._start_s < 3 * _STEADY_S
            ) and self._budget.saved_s > 0
            pause_s = _QUICK_S if quick else max(_STEADY_S, usual_cost_s * 2 / _SHARE)
            if is_rising:  # Follow it to the top, even where readings are costly.
                pause_s = min(pause_s, _QUICK_CHECK_S)
        self._row_peak = max(self._row_peak, self._read())
        self._write_row(max(self._end_s, self._row_end_s))

    def _cannot_wait(self) -> bool:
        """Return whether a quick check calls for an early reading, and that can be afforded."""
        around, own = self._meter.quick_check()
        held = self._meter.bytes
        short_of_a_record = (1 + _JUMP) * self._job_peak + _SMALL_BYTES - held
        if own > short_of_a_record:
            return self._budget.saved_s > -_PEAK_CREDIT_S
        if around > short_of_a_record:
            return self._budget.saved_s > -_PEAK_CREDIT_S / 2
        return abs(own) > _JUMP * held + _SMALL_BYTES and self._budget.saved_s > -_CREDIT_S

    def _affords_pss(self) -> bool:
        uncertain = self._meter.footprint.uncertain_bytes
        return uncertain > 0 and self._budget.saved_s > -_CREDIT_S * (
            uncertain > _WORTH_BORROWING_BYTES
        )

    def _read(self) -> int:
        """Return the most memory held since the last reading."""
        peak = self._meter.read()
        self._note_unseen_children()
        return peak

    def _note_unseen_children(self) -> None:
        """Note when reaped children's page faults rose most. That dates a peak no reading saw."""
        faults = sum(p.child_faults for p in self._meter.processes)
        if faults - self._child_faults > self._most_child_faults:
            self._most_child_faults = faults - self._child_faults
            self._busiest_children_s = self.now()
        self._child_faults = faults

    def _read_gpus(self) -> None:
        if self._gpus and self.now() >= self._gpu_due_s:
            self._gpu_usage = self._gpus.read({p.pid for p in self._meter.processes})
            self._gpu_due_s = self.now() + _GPU_PERIOD_S
            self._row_gpu.append(self._gpu_usage)

    def _row_is_due(self) -> bool:
        span_s = min(max((self.now() - self._start_s) / 1000, _SHORTEST_ROW_S), _LONGEST_ROW_S)
        jumped = abs(self._row_peak - self._written_peak) > _JUMP * self._written_peak
        dropped = self._meter.bytes < (1 - _JUMP) * self._row_peak
        return jumped or dropped or self.now() - self._row_end_s >= span_s

    def _write_row(self, end_s: float) -> None:
        totals = self._meter.totals
        cpu_s, read, written = totals["cpu_s"], totals["read_bytes"], totals["write_bytes"]
        readings = self._row_gpu or [self._gpu_usage]
        gpu_bytes = max((held for held, _ in readings if held is not None), default=None)
        busy = [share for _, share in readings if share is not None]
        gpu_util = round(sum(busy) / len(busy), 3) if busy else None
        # Memory that is gone by the last reading was held until the exit.
        peak = self._row_peak or self._written_peak
        self._write([end_s, peak, round(cpu_s, 4), int(read), int(written), gpu_bytes, gpu_util])
        self._row_end_s, self._written_peak, self._row_peak, self._row_gpu = end_s, peak, 0, []

    def _write(self, record: list | dict) -> None:
        """Append a record, trying twice for a stale NFS handle. On a full disk it is dropped."""
        for _ in range(2):
            with suppress(OSError):
                return self._journal.append(record)
        return None
