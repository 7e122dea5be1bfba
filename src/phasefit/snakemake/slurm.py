"""What only Slurm knows: why it ended a job, and how much a partition allows."""

import re
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

_UNFINISHED = {"RUNNING", "COMPLETING", "PENDING"}
_ACCOUNTING_LAG_S = (0, 1, 2, 4)
# Where Slurm polls memory instead of using cgroups, or keeps no accounts, only the log tells.
_LAST_WORDS = {
    "out_of_memory": re.compile(
        rb"(?i)(slurmstepd|srun|\] error).*(oom.kill|out of memory|exceeded.* memory limit)"
    ),
    "timeout": re.compile(rb"\*\*\* (JOB|STEP) .* DUE TO TIME LIMIT \*\*\*"),
}
_LOG_TAIL_BYTES = 1 << 16


def cause_of_death(job_id: str, log: Path | None) -> str | None:
    """One of out_of_memory, timeout and killed, or None for a job that failed by itself."""
    states = _states(job_id)
    # After a kill for memory the job reads FAILED; only its step says why.
    if "OUT_OF_MEMORY" in states:
        return "out_of_memory"
    if "TIMEOUT" in states:
        return "timeout"
    tail = _tail(log) if log else b""
    for cause, words in _LAST_WORDS.items():
        if words.search(tail):
            return cause
    return "killed" if states & {"CANCELLED", "NODE_FAIL", "PREEMPTED"} else None


@cache
def partition_limits(partitions: str | None) -> tuple[int | None, int | None]:
    """The most MB and minutes on offer in these partitions: None is the default one, "" any."""
    memories, minutes = [], []
    for line in _ask("sinfo", "--noheader", "--exact", "--format=%P|%m|%l"):
        name, memory, limit = line.split("|")
        named = not partitions or name.rstrip("*") in partitions.split(",")
        if name.endswith("*") if partitions is None else named:
            memories.append(int(memory.rstrip("+")))
            minutes.append(_minutes(limit))
    unlimited = None in minutes or not minutes
    return max(memories, default=None), None if unlimited else max(
        filter(None, minutes), default=None
    )


def _minutes(limit: str) -> int | None:
    """Slurm prints [[days-]hours:]minutes:seconds, or a word where there is no limit."""
    if match := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit):
        days, hours, minutes = (int(part or 0) for part in match.groups())
        return (days * 24 + hours) * 60 + minutes
    return None


def _states(job_id: str) -> set[str]:
    for wait_s in _ACCOUNTING_LAG_S:
        time.sleep(wait_s)
        lines = _ask("sacct", "--noheader", "--parsable2", "--format=State", f"--jobs={job_id}")
        states = {line.split()[0] for line in lines}
        if not states & _UNFINISHED:
            break
    return states


def _tail(log: Path) -> bytes:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - _LOG_TAIL_BYTES, 0))
        return file.read()
    return b""


def _ask(*command: str) -> list[str]:
    """The lines that a Slurm command prints; none if it fails, which must not end the run."""
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return [line for line in answer.stdout.splitlines() if line.strip()]
