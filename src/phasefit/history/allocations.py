"""Looks up the Slurm allocations of recorded runs, for the report.

An allocation lasts longer than its job, by the time that Snakemake takes to start on the node, and
it is what the cluster charges for. `sacct` is asked once for each run, and the answer is stored.
"""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa

from phasefit.errors import InputError
from phasefit.history import store
from phasefit.history.importers import sacct
from phasefit.history.schemas import ALLOCATIONS, OWN_ORIGIN

_FIELDS = "JobIDRaw,State,Start,ElapsedRaw,AllocTRES"
_JOBS_PER_QUERY = 5000
# A run may lie this far outside its allocation, since the nodes' clocks may differ.
_CLOCKS_DIFFER = timedelta(minutes=5)


def of_runs(directory: Path, runs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each run whose allocation has ended, from the history or from `sacct`."""
    known = store.read(directory, ALLOCATIONS)
    on_slurm = runs[(runs.origin == OWN_ORIGIN) & runs.slurm_job_id.str.fullmatch(r"\d+", na=False)]
    new = on_slurm[~on_slurm.run_id.isin(known["run_id"].to_pylist())]
    ids, rows = sorted(set(new.slurm_job_id)), []
    with suppress(InputError):  # There is no Slurm here, or it keeps no accounts.
        for first in range(0, len(ids), _JOBS_PER_QUERY):
            chosen = ",".join(ids[first : first + _JOBS_PER_QUERY])
            rows += _matched(new, sacct.ask("--allocations", f"--jobs={chosen}", fields=_FIELDS))
    found = pa.Table.from_pylist(rows, schema=ALLOCATIONS.arrow)
    with suppress(OSError):
        store.add(directory, ALLOCATIONS, found)
    return pa.concat_tables([known, found]).to_pandas().drop_duplicates("run_id")


def _matched(runs: pd.DataFrame, jobs: list[sacct.Job]) -> list[dict]:
    """Return a row for each run that has a finished job with its id and at its time.

    The id alone is not enough, since ids repeat after a requeue and between clusters.
    """
    by_id: dict[str, list[sacct.Job]] = {}
    for job in jobs:
        by_id.setdefault(job.id, []).append(job)
    rows = []
    for run in runs.itertuples():
        gaps = [
            (max(start - run.started_at, run.started_at - start - _length(job)), index)
            for index, job in enumerate(by_id.get(run.slurm_job_id, ()))
            if (start := job.started_at)
        ]
        if gaps and min(gaps)[0] < _CLOCKS_DIFFER:
            job = by_id[run.slurm_job_id][min(gaps)[1]]
            held = {"mem_bytes": job.mem_bytes, "cpus": job.cpus, "gpus": job.gpus}
            if job.has_ended:
                times = {"started_at": job.started_at, "elapsed_s": job.elapsed_s}
                rows.append({"run_id": run.run_id, **times, **held})
    return rows


def _length(job: sacct.Job) -> timedelta:
    return timedelta(seconds=job.elapsed_s)
