"""Nextflow's trace files (`-with-trace`), raw or human-readable.

A raw trace has bytes and milliseconds. A readable one has "1.5 GB", in powers of 1024, "2m 3s"
and local dates. Neither has the size of a task's inputs.
"""

import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from phasefit.history.external import Row, identifier
from phasefit.history.importers import listing
from phasefit.history.importers.listing import Entry, number

ORIGIN = "nextflow"
_NEEDED = (("name", "process"), ("status",), ("realtime",), ("peak_rss", "rss"))
_REMEDY = "Is it a trace from `nextflow run -with-trace`, with these among its trace.fields?"
_UNFINISHED = ("NEW", "SUBMITTED", "RUNNING")
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
# SIGKILL, and the SIGUSR2 that Nextflow has Slurm send before the time limit.
_OUT_OF_MEMORY, _OUT_OF_TIME, _TERMINATED = 137, 140, 143
_POLLING_S = 1  # How often Nextflow first looks at a task's memory.


def read(path: Path) -> list[Row]:
    """Return a row for each attempt that has ended."""
    rows, repeats = [], Counter[str]()
    for entry in listing.entries(listing.read_text(path), str(path), _NEEDED, _REMEDY):
        if entry.text("status").upper() not in _UNFINISHED:
            row = _row(entry)
            # A resumed run lists its cached tasks again, under new task ids.
            task = [row["rule"], entry.text("hash"), entry.text("native_id"), row["attempt"]]
            task += [] if entry.text("hash") else [row["wall_s"], row["started_at"]]
            repeats[key := identifier(ORIGIN, *task)] += 1
            rows.append(row | {"run_id": identifier(key, repeats[key])})
    known_start = min((row["started_at"] for row in rows if row["started_at"]), default=None)
    for row in rows:
        row["session"] = f"{ORIGIN}-{rows[0]['run_id'][:8]}"
        row["started_at"] = row["started_at"] or known_start
    return rows


def _row(entry: Entry) -> Row:
    name, _, tag = entry.text("name").partition(" (")
    if not (rule := entry.text("process") or name):
        raise entry.error("it names no process")
    tag = entry.text("tag") or tag.removesuffix(")")
    wall_s, limit_s = entry.value(_seconds, "realtime") or 0.0, entry.value(_seconds, "time")
    memory, cpus = entry.value(_bytes, "memory"), entry.value(number, "cpus")
    percent = entry.value(lambda text: number(text.removesuffix("%")), "%cpu")
    code = entry.value(lambda text: int(number(text.removeprefix("-"))), "exit")
    return {
        "rule": rule,
        "wildcards": {"tag": tag} if tag else {},
        "attempt": entry.value(number, "attempt") or 1,
        "status": _status(entry, code, ran_its_time=wall_s >= 0.98 * (limit_s or float("inf"))),
        "exit_code": code,
        "started_at": entry.value(_moment, "start", "submit"),
        "wall_s": wall_s,
        "cpu_s": None if percent is None else percent / 100 * wall_s,
        "peak_mem_bytes": entry.value(_bytes, "peak_rss", "rss") or None,
        "peak_may_be_low": wall_s < _POLLING_S or not entry.text("peak_rss"),
        "read_bytes": entry.value(_bytes, "rchar"),
        "write_bytes": entry.value(_bytes, "wchar"),
        **dict.fromkeys(("declared_mem_bytes", "reserved_mem_bytes"), memory),
        **dict.fromkeys(("declared_threads", "reserved_threads"), cpus),
        **dict.fromkeys(("declared_time_s", "reserved_time_s"), limit_s),
        "host": entry.text("hostname"),
        # Without a queue the native id may be a process id, or the name of a pod.
        "slurm_job_id": entry.text("native_id") or None if entry.text("queue") else None,
    }


def _status(entry: Entry, code: int | None, ran_its_time: bool) -> str:
    status = entry.text("status").upper()
    if status in ("COMPLETED", "CACHED"):
        return "ok"
    if status not in ("FAILED", "ABORTED"):
        raise entry.error(f"{entry.text('status')!r} is not a status of Nextflow's")
    if code == _OUT_OF_TIME or ran_its_time:
        return "timeout"
    if status == "ABORTED" or code == _TERMINATED:
        return "killed"
    return "out_of_memory" if code == _OUT_OF_MEMORY else "failed"


def _bytes(text: str) -> float:
    if text.isdecimal():
        return number(text)
    amount, prefix = re.sub(r"\s*(?:([KMGTP])I?B|B)?$", r"|\1", text.upper(), count=1).split("|")
    return number(amount) * 1024 ** ("KMGTP".index(prefix) + 1 if prefix else 0)


def _seconds(text: str) -> float:
    if text.isdecimal():
        return number(text) / 1000
    part = r"([\d.,]+)\s*(ms|[dhms])\s*"
    if re.fullmatch(f"({part})+", text.lower()):
        return sum(number(n) * _SECONDS[unit] for n, unit in re.findall(part, text.lower()))
    return number(text) / 1000


def _moment(text: str) -> datetime:
    if re.fullmatch(r"\d{1,14}(\.0*)?", text):
        return datetime.fromtimestamp(float(text) / 1000, UTC)
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        raise ValueError("expected milliseconds since 1970, or a time such as 2025-01-31 09:30:00")
    return datetime.fromisoformat(text).astimezone(UTC)
