"""Stores a run's status where it is learnt after the run, as when Slurm explains a kill.

Files never change, so such a *verdict* is a row of its own, which overrides the run's status.
"""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from phasefit.history import journals, store
from phasefit.history.schemas import VERDICTS
from phasefit.monitor import Job, Recording


def record(
    directory: Path, status: str, run_id: str | None, slurm_job_id: str | None, job: Job | None
) -> None:
    """See `history.record_kill`."""
    columns = ["run_id", "status", "started_at", "slurm_job_id", "session"]
    runs = store.read_runs(directory, columns, journals.read_all(directory)).to_pandas()
    if run_id:
        matching = runs[runs.run_id == run_id]
    else:
        matching = runs[runs.slurm_job_id == str(slurm_job_id)]
        if job and job.session:  # Slurm's ids repeat, between clusters and after a restart.
            matching = matching[matching.session == job.session]
    if matching.empty and job:
        job = replace(job, slurm_job_id=str(slurm_job_id)) if slurm_job_id else job
        with Recording(job, directory, run_id) as recording:
            recording.finish(status)
    rows = [{"run_id": id_, "status": status} for id_ in matching.run_id[matching.status != "ok"]]
    store.add(directory, VERDICTS, pa.Table.from_pylist(rows, schema=VERDICTS.arrow))
