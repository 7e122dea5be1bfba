"""Turns journals into rows of the runs and samples tables."""

import errno
import json
import time
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phasefit.errors import FormatError
from phasefit.history.marks import name_samples
from phasefit.monitor import journal, proc
from phasefit.monitor.follower import Follower
from phasefit.phases.steps import OUTLINE_STEPS, means_over, peaks_over

# A job on another host is shown as killed once its journal has been silent for this long.
_SILENT_S = 600
# It is stored as killed only after this long, since it may just have been suspended.
ABANDONED_S = 7 * 86400

_WHOLE_NUMBERS = (
    *("input_bytes", "reserved_mem_bytes", "declared_mem_bytes", "overhead_bytes"),
    *("reserved_threads", "declared_threads", "reserved_gpus", "attempt"),
)


class DamagedFileWarning(UserWarning):
    """A file of the history cannot be read, and its runs are left out."""


def warn_of_damage(reason: object) -> None:
    warnings.warn(f"skipped: {reason}", DamagedFileWarning, stacklevel=2)


@dataclass
class JournalRun:
    """One run as its journal has it. Once `is_final`, nothing will be added."""

    source: Follower
    status: str
    is_final: bool

    @property
    def run_id(self) -> str:
        return self.source.path.stem

    @cached_property
    def run(self) -> dict:
        """Its row of the runs table."""
        source, header = self.source, self.source.header
        edges, memory = np.array(source.edges_s), np.array(source.mem_bytes, float)
        job = header["job"]
        row = job | {name: None if job[name] is None else int(job[name]) for name in _WHOLE_NUMBERS}
        row |= {
            "run_id": self.run_id,
            "status": self.status,
            "lower_bound": self.status != "ok",
            "started_at": int(self._started_at * 1e6),
            "wall_s": edges[-1],
            "cpu_s": sum(source.cpu_s),
            "peak_mem_bytes": max(source.mem_bytes, default=0),
            "mem_byte_s": memory @ np.diff(edges),
            "read_bytes": sum(source.read_bytes),
            "write_bytes": sum(source.write_bytes),
            "peak_gpu_mem_bytes": max(
                (m for m in source.gpu_mem_bytes if m is not None), default=None
            ),
            "exit_code": source.exit_code,
            "wildcards": json.dumps(job["wildcards"], sort_keys=True),
            "scope": source.scope,
            "host": header["host"],
            "peak_may_be_low": source.peak_may_be_low,
            "outline_mem_bytes": [],
            "outline_cpu_cores": [],
        }
        if len(memory):
            # Shorter steps would show the ticks in which the kernel counts CPU time.
            coarse = np.linspace(0, edges[-1], int(np.clip(edges[-1] / 0.2, 1, OUTLINE_STEPS)) + 1)
            fine = np.linspace(0, edges[-1], OUTLINE_STEPS + 1)
            cores = means_over(edges, np.array(source.cpu_cores), coarse)
            row["outline_mem_bytes"] = peaks_over(edges, memory, fine).tolist()
            row["outline_cpu_cores"] = means_over(coarse, cores, fine).tolist()
        return {name: _printable(value) for name, value in row.items()}

    @cached_property
    def samples(self) -> dict[str, NDArray]:
        """Its columns of the samples table."""
        source = self.source
        edges = np.array(source.edges_s)
        spans = np.diff(edges)
        columns = {
            "mem_bytes": np.array(source.mem_bytes, np.int64),
            "cpu_cores": np.array(source.cpu_s) / spans,
            "read_bytes_per_s": np.array(source.read_bytes) / spans,
            "write_bytes_per_s": np.array(source.write_bytes) / spans,
            "gpu_mem_bytes": np.array(source.gpu_mem_bytes, float),
            "gpu_util": np.array(source.gpu_util, float),
        }
        marks = source.path.with_suffix(journal.MARKS_SUFFIX)
        edges, columns = name_samples(marks, self._started_at, edges, columns)
        ids = np.full(len(edges) - 1, self.run_id, object)
        return {"run_id": ids, "t_s": edges[:-1], "duration_s": np.diff(edges), **columns}

    @property
    def _started_at(self) -> float:
        return self.source.header["started_at"] + (self.source.start_s or 0.0)

    def delete(self) -> None:
        self.source.path.unlink(missing_ok=True)
        self.source.path.with_suffix(journal.MARKS_SUFFIX).unlink(missing_ok=True)


def paths(directory: Path) -> list[Path]:
    return listing(directory / journal.FOLDER, journal.SUFFIX)


def listing(folder: Path, suffix: str) -> list[Path]:
    """Return the folder's files with this suffix in order of name, without the hidden ones."""
    for _ in range(2):  # Listing it again mends a stale handle.
        try:
            return sorted(folder.glob(f"[!.]*{suffix}"))
        except OSError as error:
            if not has_vanished(error):
                raise
    return []


def read_all(directory: Path) -> list[JournalRun]:
    """Return the run of every journal in a history. A damaged one is skipped with a warning."""
    found = []
    for path in paths(directory):
        try:
            if entry := _read(directory, path):
                found.append(entry)
        except FormatError:
            raise
        except (OSError, KeyError, TypeError, ValueError) as error:
            if not has_vanished(error):  # Otherwise someone else has just stored it.
                warn_of_damage(f"{path} is damaged ({error}). Delete it to silence this.")
    return found


def has_vanished(error: Exception) -> bool:
    """Return whether the error says that a file was deleted. NFS then calls its handle stale."""
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ESTALE)


def _read(directory: Path, path: Path) -> JournalRun | None:
    """Read one journal, and judge whether its job is alive. Returns None if it is still empty."""
    source = Follower(directory, path.stem)
    source.poll()
    if source.error:
        source.poll()  # Opening it again mends a stale handle.
    if source.error:
        raise source.error
    found = path.stat()
    silent_s = time.time() - found.st_mtime
    if not source.header:
        if silent_s < _SILENT_S and not source.lines:
            return None  # Its header is on the way.
        raise ValueError("it has no whole header")
    if source.header["journal"] > journal.VERSION:
        raise FormatError(
            f"{path} has journal format {source.header['journal']}, and this phasefit reads up "
            f"to {journal.VERSION}. Upgrade phasefit."
        )
    if source.is_damaged:
        raise ValueError("a line fails its checksum")
    if source.status != "running":
        entry = JournalRun(source, source.status, is_final=True)
    elif source.header["pid_space"] != proc.pid_space():
        status = "killed" if silent_s > _SILENT_S else "running"
        entry = JournalRun(source, status, is_final=silent_s > ABANDONED_S)
    elif any(map(proc.is_alive, (source.header["owner"], source.supervisor))):
        entry = JournalRun(source, "running", is_final=False)
    else:
        source.poll()  # It may have written its end just now.
        status = source.status if source.status != "running" else "killed"
        entry = JournalRun(source, status, is_final=True)
    _ = entry.run  # Damage shows here, where the file can be named.
    return entry


def _printable(value: object) -> object:
    """Replace the bytes in a text that are not UTF-8, which Parquet refuses."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
