"""Checks and stores runs that something other than the monitor measured."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from phasefit.errors import InputError
from phasefit.history import journals, store
from phasefit.history.schemas import OWN_ORIGIN, RUNS
from phasefit.phases.steps import OUTLINE_STEPS

STATUSES = ("ok", "failed", "killed", "out_of_memory", "timeout", "preempted")
_REQUIRED = ("rule", "wall_s", "peak_mem_bytes")
_DERIVED = ("lower_bound", "outline_mem_bytes", "outline_cpu_cores")
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("code_hash", "command", "host"), ""),
    **{"status": "ok", "attempt": 1, "wildcards": "{}", "scope": "command"},
    "peak_may_be_low": False,
}
# Larger numbers are refused, so that every value fits its column.
_LARGEST = 2**62
_MOST_SECONDS = 1e9

Row = dict[str, Any]


def identifier(*parts: object) -> str:
    """Return a run id that is a hash of the parts, so that a second import finds its runs."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def add(directory: Path, runs: pd.DataFrame | Iterable[Mapping[str, Any]], origin: str) -> int:
    """Check all the runs, then store those whose id is new. Returns their number."""
    if not isinstance(origin, str) or origin in ("", OWN_ORIGIN):
        raise InputError(f"origin must name where the runs come from, and cannot be {origin!r}")
    if isinstance(runs, pd.DataFrame):
        runs = runs.to_dict("records")
    rows: dict[str, Row] = {}
    repeats: Counter[str] = Counter()
    now = datetime.now(UTC)
    for number, given in enumerate([runs] if isinstance(runs, Mapping) else runs):
        try:
            row = _checked(given)
        except (TypeError, ValueError, OverflowError, OSError) as error:
            raise InputError(f"run {number} cannot be added, and none was: {error}") from None
        if "run_id" not in row:
            content = identifier(origin, sorted(row.items()))
            repeats[content] += 1
            row["run_id"] = identifier(content, repeats[content])
        row = _DEFAULTS | {"started_at": now, "session": origin, "origin": origin} | row
        rows.setdefault(str(row["run_id"]), row | _derived(row))

    known = [path.stem for path in journals.paths(directory)]
    known += store.read(directory, RUNS, ["run_id"])["run_id"].to_pylist()
    for run_id in known:
        rows.pop(run_id, None)
    store.add(directory, RUNS, pa.Table.from_pylist(list(rows.values()), schema=RUNS.arrow))
    return len(rows)


def _checked(given: Mapping[str, Any]) -> Row:
    """Return a run's stated values in the types of their columns, or raise for a faulty one."""
    if not isinstance(given, Mapping):
        raise TypeError(f"it is a {type(given).__name__}, not a mapping from columns to values")
    if unknown := [name for name in given if name not in RUNS.columns]:
        raise ValueError(f"history.runs has no column {unknown[0]!r}")
    if missing := [name for name in _REQUIRED if name not in given]:
        raise ValueError(f"it has no {missing[0]}")
    row: Row = {
        name: _CONVERTERS[name](name, value)
        for name, value in given.items()
        if name not in _DERIVED and not _is_missing(value)
    }
    if not row.get("rule") or not 0 <= row.get("wall_s", -1) < _MOST_SECONDS:
        raise ValueError("it needs a rule's name, and its wall_s in seconds")
    if row.get("status", "ok") not in STATUSES:
        raise ValueError(f"status is one of {', '.join(STATUSES)}, not {row['status']!r}")
    if row.get("origin") == OWN_ORIGIN:  # It comes from another history, without its samples.
        del row["origin"]
    return row


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or value is pd.NA or value is pd.NaT


def _mapping(name: str, value: Any) -> str:
    mapping = json.loads(value or "{}") if isinstance(value, str) else value
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{name} must be a mapping, not {value!r}")
    numbers = (int, float) if name == "features" else ()
    plain = {str(k): v if isinstance(v, numbers) else str(v) for k, v in mapping.items()}
    return json.dumps(plain, sort_keys=True)


def _text(name: str, value: Any) -> str:
    return str(value).encode(errors="replace").decode()


def _moment(name: str, value: Any) -> datetime:
    if isinstance(value, Real):
        return datetime.fromtimestamp(_real(name, value), UTC)
    if type(value) is not datetime:
        value = pd.Timestamp(value).to_pydatetime(warn=False)
    return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


def _flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _real(name: str, value: Any) -> float:
    least = -_LARGEST if name == "exit_code" else 0
    if not isinstance(value, int | float | Real) or not least <= float(value) < _LARGEST:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def _whole(name: str, value: Any) -> int:
    return math.ceil(_real(name, value))


_BY_TYPE = {pa.string(): _text, pa.bool_(): _flag, pa.float64(): _real, pa.int64(): _whole}
_CONVERTERS = {name: _BY_TYPE[kind] for name, kind in RUNS.columns.items() if kind in _BY_TYPE}
_CONVERTERS |= {"wildcards": _mapping, "features": _mapping, "started_at": _moment}


def _derived(row: Row) -> Row:
    """Return the columns that come from samples, for a run that held its peak throughout."""
    cores = row.get("cpu_s", 0) / row["wall_s"] if row["wall_s"] else 0.0
    return {
        "lower_bound": row["status"] != "ok",
        "outline_mem_bytes": [float(row.get("peak_mem_bytes", 0))] * OUTLINE_STEPS,
        "outline_cpu_cores": [cores] * OUTLINE_STEPS,
    }
