"""Every recorded run, as data frames.

A running job appends to a journal of its own (`phasefit.monitor`). Reading the history first turns
the finished journals into Parquet (`journals`, `store`), if the folder can be written. Runs that
other tools measured come in through `importers` and `external`.

pandas and pyarrow load on first use.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.history.journals import DamagedFileWarning

if TYPE_CHECKING:
    import pandas as pd

    from phasefit.monitor import Job

__all__ = ["DamagedFileWarning", "add", "compact", "phases", "profile", "runs", "samples"]


def runs(directory: StrPath = ".phasefit") -> "pd.DataFrame":
    """Return a row for each attempt of each job, oldest first."""
    from phasefit.history import frames

    return frames.runs(Path(directory))


def add(
    runs: "pd.DataFrame | Iterable[Mapping[str, Any]]",
    directory: StrPath = ".phasefit",
    *,
    origin: str = "added",
) -> int:
    """Add runs that something else measured, and return how many were new.

    A run has columns of `history.runs`: `rule`, `wall_s` and `peak_mem_bytes`, and any others that
    are known. One that was added before, with the same `run_id` or else the same values, is passed
    over. `origin` says where they come from. If any run is faulty, none is added.
    """
    from phasefit.history import external

    return external.add(Path(directory), runs, origin)


def phases(
    directory: StrPath = ".phasefit", run_ids: Collection[str] | None = None
) -> "pd.DataFrame":
    """Return a row for each phase of each run, or of the runs in `run_ids`."""
    from phasefit.history import frames

    return frames.phases(Path(directory), run_ids)


def samples(
    directory: StrPath = ".phasefit", run_ids: Collection[str] | None = None
) -> "pd.DataFrame":
    """Return a row for each sample of each run, or of the runs in `run_ids`."""
    from phasefit.history import frames

    return frames.samples(Path(directory), run_ids)


def profile(
    rule: str, input_bytes: float | None = None, directory: StrPath = ".phasefit"
) -> "pd.DataFrame":
    """Return a row for each phase of a rule, from its latest finished runs.

    The phases are scaled to `input_bytes`, by default the largest size among those runs.
    """
    from phasefit.phases import alignment

    recorded = runs(directory)
    finished = alignment.latest_finished(recorded[recorded.mem_byte_s > 0])
    own = finished[finished.rule == rule]
    if own.empty:
        known = ", ".join(sorted(set(finished.rule))) or "none"
        raise InputError(
            f"{directory} has no finished, sampled run of {rule!r}. Its rules: {known}."
        )
    return alignment.profile(alignment.align(own, phases(directory, own.run_id)), input_bytes)


def compact(directory: StrPath = ".phasefit") -> None:
    """Turn finished journals into Parquet and merge small files. Safe beside any other process."""
    from phasefit.history import store

    store.compact(Path(directory))


def record_kill(
    directory: StrPath,
    status: str,
    *,
    run_id: str | None = None,
    slurm_job_id: str | None = None,
    job: "Job | None" = None,
) -> None:
    """Give the unsuccessful run with one of these ids the `status` that was learnt later.

    If it died before it could open a journal, a run is stored from `job`.
    """
    from phasefit.history import verdicts

    verdicts.record(Path(directory), status, run_id, slurm_job_id, job)
