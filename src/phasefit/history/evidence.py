"""Each rule's latest runs as plain arrays: all that fitting needs, and quick to load.

Importing pyarrow takes longer than a small workflow may spend on fitting. So the stored runs'
share is cached beside the store, and a few journals are read as they are.
"""

from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from phasefit.errors import FormatError
from phasefit.files import replacing
from phasefit.history import journals
from phasefit.history.layout import files_of
from phasefit.phases.steps import OUTLINE_STEPS

Evidence = dict[str, NDArray]

_VERSION = 1
_CACHE = "evidence.npz"
_MOST_JOURNALS = 200
_TELLING = ("ok", "out_of_memory", "timeout")
_TEXTS = ("run_id", "rule", "status", "code_hash", "scope")
_NUMBERS = (
    *("input_bytes", "wall_s", "peak_mem_bytes", "peak_gpu_mem_bytes"),
    *("reserved_mem_bytes", "overhead_bytes", "reserved_time_s", "reserved_threads"),
)
_OUTLINES = ("outline_mem_bytes", "outline_cpu_cores")


def gather(directory: Path, per_rule: int) -> Evidence:
    """The runs that finished or ran out of something, oldest first. A missing number is 0."""
    unstored = (
        journals.read_all(directory) if len(journals.paths(directory)) <= _MOST_JOURNALS else None
    )
    if unstored is not None and (cached := _cached(directory)) is not None:
        judged = set(cached.pop("judged"))
        if not any(journalled.run_id in judged for journalled in unstored):
            stored = set(cached["run_id"])
            fresh = _arrays([j.run for j in unstored if j.run_id not in stored])
            return {name: np.concatenate([cached[name], fresh[name]]) for name in fresh}
    return _from_store(directory, per_rule)


def save(path: Path, evidence: Evidence) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=_VERSION, **evidence)


def load(path: Path) -> Evidence:
    try:
        with path.open("rb") as file:
            evidence = dict(np.load(file))
        version = evidence.pop("format_version")
    except (BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is damaged, or holds no fits. Delete it.") from error
    if version > _VERSION:
        raise FormatError(
            f"{path} has fits format {version}, and this phasefit reads up to {_VERSION}. "
            "Upgrade phasefit."
        )
    return evidence


def _listing(directory: Path) -> list[str]:
    listed = []
    for path in (*files_of(directory, "runs"), *files_of(directory, "verdicts")):
        with suppress(FileNotFoundError):
            listed.append(f"{path.name} {path.stat().st_size} {path.stat().st_mtime_ns}")
    return listed


def _cached(directory: Path) -> Evidence | None:
    if not (listing := _listing(directory)):
        return _arrays([]) | {"judged": np.array([], str)}
    with suppress(OSError, FormatError, KeyError):
        cached = load(directory / _CACHE)
        if cached.pop("listing").tolist() == listing:
            return cached
    return None


def _from_store(directory: Path, per_rule: int) -> Evidence:
    from phasefit.history import store
    from phasefit.history.schemas import VERDICTS

    unstored = store.compact(directory)
    listing = _listing(directory)
    runs = store.read_runs(directory, [*_TEXTS, *_NUMBERS, *_OUTLINES, "started_at"], unstored)
    kinds = runs.select(["rule", "status"]).to_pandas()
    latest = kinds[kinds.status.isin(_TELLING)].groupby("rule").tail(per_rule).index
    evidence = _arrays(runs.take(latest.to_numpy()).drop_columns("started_at").to_pylist())
    judged = store.read(directory, VERDICTS)["run_id"].to_pylist()
    with suppress(OSError):
        facts = {"listing": np.array(listing, str), "judged": np.array(judged, str)}
        if listing:
            save(directory / _CACHE, evidence | facts)
    return evidence


def _arrays(runs: list[dict]) -> Evidence:
    runs = [
        run
        for run in runs
        if run["status"] in _TELLING and (run["peak_mem_bytes"] or run["status"] != "ok")
    ]
    blank = [0.0] * OUTLINE_STEPS
    return {
        **{name: np.array([run[name] or "" for run in runs], str) for name in _TEXTS},
        **{name: np.array([run[name] or 0 for run in runs], float) for name in _NUMBERS},
        **{
            name: np.array([run[name] or blank for run in runs], np.float32).reshape(
                -1, OUTLINE_STEPS
            )
            for name in _OUTLINES
        },
    }
