"""The files of Snakemake's `benchmark:` directive, as TSV or JSON lines, extended or not.

Snakemake sums the resident sizes of a job's processes, in MiB, twice a second for the first 15
seconds and every 30 seconds after that. A file has a row for each repeat.
"""

import ast
import json
from pathlib import Path
from typing import Any

from phasefit.errors import InputError
from phasefit.history.external import Row, identifier
from phasefit.history.importers import listing
from phasefit.history.importers.listing import Entry, key, number

ORIGIN = "benchmark"
_MIB = 2**20
# Snakemake's interval between samples at first, until when that holds, and its interval afterwards.
_QUICK_S, _QUICK_UNTIL_S, _SLOW_S = 0.5, 15.5, 30


def read(path: Path, job: Row) -> list[Row]:
    """Return a row for each repeat. `job` has the rule, its wildcards and what else is known."""
    text = listing.read_text(path)
    if text.lstrip().startswith("{"):
        entries = _json_lines(text, str(path))
    else:
        remedy = "Did Snakemake's `benchmark:` write it?"
        entries = listing.entries(text, str(path), (("s",), ("max_rss",)), remedy)
    rows: list[Row] = []
    ended_at = path.stat().st_mtime
    for repeat, entry in reversed(list(enumerate(entries))):
        row = job | _measured(entry) | _extended(entry)
        ended_at -= row["wall_s"]
        identity = job["rule"], sorted(job["wildcards"].items()), repeat
        run_id = identifier(ORIGIN, identity, row["wall_s"], row["peak_mem_bytes"])
        rows.append(row | {"run_id": run_id, "started_at": max(ended_at, 0)})
    return rows[::-1]


def _json_lines(text: str, source: str) -> list[Entry]:
    entries = []
    for line, record in enumerate(text.split("\n"), 1):
        try:
            if record.strip():
                cells = {key(name): str(value) for name, value in json.loads(record).items()}
                entries.append(Entry(source, line, cells))
        except (ValueError, AttributeError):
            raise InputError(f"{source}, line {line}: it is not a whole JSON object.") from None
    return entries


def _measured(entry: Entry) -> Row:
    wall_s = entry.value(number, "s")
    if wall_s is None:
        raise entry.error("it has no run time in the column s")
    peak, read, written = (
        None if (mib := entry.value(number, name)) is None else mib * _MIB
        for name in ("max_rss", "io_in", "io_out")
    )
    if wall_s < _QUICK_UNTIL_S:
        unwatched_s = wall_s % _QUICK_S
    else:
        unwatched_s = (wall_s - _QUICK_UNTIL_S) % _SLOW_S
    return {
        "wall_s": wall_s,
        "cpu_s": entry.value(number, "cpu_time"),
        "peak_mem_bytes": peak or None,
        "peak_may_be_low": not peak or unwatched_s > wall_s / 2,
        "read_bytes": read,
        "write_bytes": written,
    }


def _extended(entry: Entry) -> Row:
    """Return what `--benchmark-extended` recorded, which overrides today's Snakefile."""
    found: Row = {}
    if (sizes := _dictionary(entry, "input_size_mb")) and not _has_folder(sizes):
        found["input_bytes"] = round(sum(sizes.values()) * _MIB)
    resources = _dictionary(entry, "resources")
    for name, column, unit in (
        ("mem_mb", "mem_bytes", 10**6),
        ("runtime", "time_s", 60),
        ("_cores", "threads", 1),
    ):
        if name in resources:
            found[f"declared_{column}"] = found[f"reserved_{column}"] = resources[name] * unit
    return found


def _has_folder(paths: dict[str, Any]) -> bool:
    """Return whether any path is a folder, to which Snakemake gives a size without its files."""
    return any(Path(path).is_dir() for path in paths)


def _dictionary(entry: Entry, name: str) -> dict[str, float]:
    """Return the numbers in a cell that holds a Python dictionary, ignoring other values."""
    try:
        items = ast.literal_eval(entry.text(name)).items()
    except (ValueError, SyntaxError, AttributeError, RecursionError, TypeError):
        return {}
    return {str(name): value for name, value in items if isinstance(value, int | float)}
