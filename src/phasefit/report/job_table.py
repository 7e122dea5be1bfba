"""The table of every job, for the page's script and as CSV."""

import pandas as pd

_MIB = 2**20


def job_table(jobs: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each job, the latest run first, with units in the columns' names."""
    jobs = jobs.sort_values("run", ascending=False, kind="stable")
    seconds = jobs.started_at.dt.tz_localize(None).to_numpy("datetime64[s]")
    accounts = [name for name in jobs.columns if name.endswith("_h")]
    return pd.DataFrame(
        {
            "run": jobs.run,
            "rule": jobs.rule,
            "wildcards": jobs.wildcard_text,
            "attempt": jobs.attempt.astype("Int64"),
            "status": jobs.status,
            "slurm_job_id": jobs.slurm_job_id,
            "host": jobs.host,
            "started_utc": seconds.astype(str),
            "wall_s": jobs.wall_s.round(2),
            "input_mib": (jobs.input_bytes / _MIB).round(3),
            "declared_mib": (jobs.declared_mem_bytes / _MIB).round(1),
            "reserved_mib": (jobs.reserved_mem_bytes / _MIB).round(1),
            "peak_mib": (jobs.peak_mem_bytes / _MIB).round(1),
            "peak_may_be_low": jobs.peak_may_be_low | jobs.lower_bound,
            "reserved_threads": jobs.reserved_threads,
            "mean_cores": (jobs.cpu_s / jobs.wall_s.where(jobs.wall_s > 0)).round(2),
            **{name: jobs[name].round(8) for name in accounts},
            "origin": jobs.origin,
        }
    )
