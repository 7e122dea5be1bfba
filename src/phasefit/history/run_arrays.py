"""Each rule's latest runs as NumPy arrays by column name, the form that the models read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phasefit.phases.steps import OUTLINE_STEPS

RunArrays = dict[str, NDArray]

_TEXTS = ("rule", "status", "code_hash", "scope", "origin", "features")
_NUMBERS = (
    *("input_bytes", "wall_s", "peak_mem_bytes", "peak_gpu_mem_bytes"),
    *("declared_mem_bytes", "declared_time_s"),
    *("reserved_mem_bytes", "overhead_bytes", "reserved_time_s", "reserved_threads"),
    *("peak_may_be_low", "told_mem_bytes"),
)
_OUTLINES = ("outline_mem_bytes", "outline_cpu_cores")


def latest_runs(directory: Path, per_rule: int) -> RunArrays:
    """Return up to `per_rule` runs of each rule that finished or ran out of something.

    They come oldest first. A missing number is 0, and a missing text is empty.
    """
    if not directory.exists():
        return of_rows([])
    from phasefit.history import store  # Loads pyarrow, which `MemoryModel` alone can do without.

    columns = ["run_id", "started_at", *_TEXTS, *_NUMBERS, *_OUTLINES]
    runs = store.read_runs(directory, columns, store.compact(directory))
    kinds = runs.select(["rule", "status", "peak_mem_bytes"]).to_pandas()
    measured = (kinds.status == "ok") & (kinds.peak_mem_bytes > 0)
    telling = kinds[measured | kinds.status.isin(["out_of_memory", "timeout"])]
    runs = runs.take(telling.groupby("rule").tail(per_rule).index.to_numpy("int64"))
    return {
        **{name: runs[name].fill_null("").to_numpy() for name in _TEXTS},
        **{name: runs[name].cast("float64", False).fill_null(0).to_numpy() for name in _NUMBERS},
        **{name: _matrix(runs[name].to_numpy()) for name in _OUTLINES},
        "input_is_known": runs["input_bytes"].is_valid().to_numpy(),
    }


def of_rows(rows: Sequence[Mapping[str, Any]]) -> RunArrays:
    """Return the same arrays for runs that are given as rows, which may lack columns."""
    return {
        **{name: np.array([row.get(name) or "" for row in rows], object) for name in _TEXTS},
        **{name: np.array([row.get(name) or 0 for row in rows], float) for name in _NUMBERS},
        **{name: _matrix([row.get(name) for row in rows]) for name in _OUTLINES},
        "input_is_known": np.array([row.get("input_bytes") is not None for row in rows], bool),
    }


def _matrix(outlines: NDArray | Sequence) -> NDArray:
    matrix = np.zeros((len(outlines), OUTLINE_STEPS))
    for row, outline in zip(matrix, outlines, strict=True):
        if outline is not None and len(outline):
            row[:] = outline
    return matrix
