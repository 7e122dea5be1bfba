"""Finds the imported runs that the monitor has recorded too, which must not count twice."""

import json
from pathlib import Path

from phasefit import history
from phasefit.history.external import Row
from phasefit.history.schemas import OWN_ORIGIN

_CLOCKS_DIFFER_S = 86400  # A saved listing may be of another time zone.
# How far a benchmark file's time stamp may lie from the recorded run.
_BENCHMARK_LAG_S = 5


def unrecorded(rows: list[Row], directory: Path) -> list[Row]:
    """Return the rows that match no run of the monitor's, by Slurm id or else by job and time."""
    runs = history.runs(directory)
    runs = runs[runs.origin == OWN_ORIGIN]
    spans: dict[object, list[tuple[float, float]]] = {}
    for run in runs.itertuples():
        start = run.started_at.timestamp()
        for key in (run.slurm_job_id, (run.rule, run.wildcards)):
            spans.setdefault(key, []).append((start, start + run.wall_s))

    def is_recorded(row: Row) -> bool:
        started_at = row["started_at"]
        if job_id := row.get("slurm_job_id"):
            return any(
                not started_at or abs(started_at.timestamp() - start) < _CLOCKS_DIFFER_S
                for start, _ in spans.get(job_id, ())
            )
        middle = started_at + row["wall_s"] / 2
        own = spans.get((row["rule"], json.dumps(row["wildcards"], sort_keys=True)), ())
        return any(start - _BENCHMARK_LAG_S < middle < end + _BENCHMARK_LAG_S for start, end in own)

    return [row for row in rows if not is_recorded(row)]
