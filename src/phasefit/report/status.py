"""What the jobs that are running now use, against what they have reserved."""

import time
from bisect import bisect_left
from collections.abc import Sequence

from phasefit.history.journals import JournalRun
from phasefit.monitor import Follower
from phasefit.report.console import plain_console, table
from phasefit.units import show_bytes, show_seconds

_ABSENT = "–"
# Busy cores are averaged over this long.
_RECENT_S = 5


def show(entries: Sequence[JournalRun]) -> None:
    """Print the running jobs among `entries`, the runs that still have a journal."""
    console = plain_console()
    running = [run.source for run in entries if run.status == "running"]
    if not running:
        console.print("No job is running. `phasefit report` shows those that have run.")
        return
    rows = [_row(job) for job in running]
    filled = [name for name in rows[0] if any(row[name] != _ABSENT for row in rows)]
    texts = len({"rule", "wildcards", "host"}.intersection(filled))
    console.print(table([{name: row[name] for name in filled} for row in rows], texts))

    used = sum(_memory_now(job) for job in running)
    reserved = sum(job.header["job"]["reserved_mem_bytes"] or 0 for job in running)
    jobs = "1 job is" if len(running) == 1 else f"{len(running):,} jobs are"
    of = f" of the {show_bytes(reserved)} reserved" * bool(reserved)
    console.print(f"\n{jobs} running, and using {show_bytes(used)}{of}.")


def _row(source: Follower) -> dict[str, str]:
    job = source.header["job"]
    elapsed_s = max(time.time() - source.header["started_at"], 0)
    first = max(bisect_left(source.edges_s, source.edges_s[-1] - _RECENT_S) - 1, 0)
    cores = sum(source.cpu_s[first:]) / (source.edges_s[-1] - source.edges_s[first] or 1)
    reserved, limit_s, threads = (
        job[f"reserved_{name}"] for name in ("mem_bytes", "time_s", "threads")
    )
    peak, on_gpu = max(source.mem_bytes, default=0), (source.gpu_mem_bytes or [0])[-1]
    return {
        "rule": job["rule"],
        "wildcards": ", ".join(f"{k}={v}" for k, v in job["wildcards"].items()) or _ABSENT,
        "host": source.header["host"] if job["slurm_job_id"] else _ABSENT,
        "Slurm id": job["slurm_job_id"] or _ABSENT,
        "time": show_seconds(round(elapsed_s))
        + (f" of {show_seconds(limit_s)}" if limit_s else ""),
        "memory": show_bytes(_memory_now(source)),
        "peak": show_bytes(peak),
        "reserved": show_bytes(reserved) if reserved else _ABSENT,
        "peak share": f"{peak / reserved:.0%}" if reserved else _ABSENT,
        "cores busy": f"{cores:.1f}" + (f" of {threads}" if threads else ""),
        "GPU memory": show_bytes(on_gpu) if on_gpu else _ABSENT,
    }


def _memory_now(source: Follower) -> int:
    return source.mem_bytes[-1] if source.mem_bytes and source.pid else 0
