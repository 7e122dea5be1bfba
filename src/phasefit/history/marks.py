"""Gives samples the names that the job's code set with `phasefit.phase`.

A job's marks are in a file beside its journal. If it marked "load" from 0 to 2.5 s, then a sample
from 2 to 3 s is split at 2.5 s, and the first half is named "load".
"""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phasefit.monitor import journal

Columns = dict[str, NDArray]

# Marks shorter than this share of the run are dropped, or those in a tight loop would make
# countless phases.
_SHORTEST_SHARE = 1e-3


def name_samples(
    path: Path, started_at: float, edges: NDArray, columns: Columns
) -> tuple[NDArray, Columns]:
    """Return the samples' edges and columns, split at the marks in `path` and with a `name`."""
    spans = _spans(path, started_at, edges[-1]) if len(edges) > 1 else []
    if not spans:
        return edges, columns | {"name": np.full(len(edges) - 1, "", object)}
    change_times, names = _flatten(spans, edges[-1])
    split = np.union1d(edges, change_times)
    whole = np.searchsorted(edges, split[:-1], side="right") - 1
    named = {name: values[whole] for name, values in columns.items()}
    named["mem_bytes"] = _share_peaks(columns["mem_bytes"], whole)
    named["name"] = names[np.searchsorted(change_times, split[:-1], side="right") - 1]
    return split, named


def _spans(path: Path, started_at: float, wall_s: float) -> list[tuple[float, float, str]]:
    """Return the start, end and name of each mark, in seconds of the run."""
    try:
        records = journal.parse(path.read_bytes())
    except OSError:
        return []
    marks: dict[str, dict] = {}
    for record in records:
        if _is_mark(record):
            marks.setdefault(record["id"], {}).update(record)
    return sorted(
        (
            float(np.clip(mark["start"] - started_at, 0, wall_s)),
            float(np.clip(mark.get("end", np.inf) - started_at, 0, wall_s)),
            mark["name"].encode(errors="replace").decode(),
        )
        for mark in marks.values()
        if "start" in mark
    )


def _is_mark(record: object) -> bool:
    return (
        isinstance(record, dict)
        and all(isinstance(record.get(key), str) for key in ("id", "name"))
        and all(isinstance(record.get(key, 0), int | float) for key in ("start", "end"))
    )


def _flatten(spans: list[tuple[float, float, str]], wall_s: float) -> tuple[NDArray, NDArray]:
    """Return the times at which the name changes, from 0 on, and the name from each on.

    Where marks overlap, the one that began last holds.
    """
    change_times = np.unique([0.0, wall_s, *(time for span in spans for time in span[:2])])
    names = np.full(len(change_times) - 1, "", object)
    for start, end, name in spans:
        names[np.searchsorted(change_times, start) : np.searchsorted(change_times, end)] = name
    # A brief gap between two blocks belongs to the first.
    kept = (names != "") | (np.diff(change_times) > max(_SHORTEST_SHARE * wall_s, 0.02))
    change_times, names = _without_repeats(change_times[:-1][kept], names[kept])
    kept = np.diff(change_times, append=wall_s) > _SHORTEST_SHARE * wall_s
    if not kept.any():
        return np.zeros(1), np.array([""], object)
    change_times, names = _without_repeats(change_times[kept], names[kept])
    change_times[0] = 0.0
    return change_times, names


def _without_repeats(change_times: NDArray, names: NDArray) -> tuple[NDArray, NDArray]:
    differs = np.append(True, names[1:] != names[:-1])[: len(names)]
    return change_times[differs], names[differs]


def _share_peaks(memory: NDArray, whole: NDArray) -> NDArray:
    """Return the memory of the split samples, whose originals have the indices `whole`.

    A split sample's peak goes to the side of its higher neighbour, so that it is in one phase only.
    """
    before, after = np.append(0, memory[:-1])[whole], np.append(memory[1:], 0)[whole]
    first, last = np.diff(whole, prepend=-1) > 0, np.diff(whole, append=len(memory)) > 0
    own = memory[whole]
    rising = after > before
    cut_to = np.where(first & ~last & rising, before, np.where(last & ~first & ~rising, after, own))
    return np.where(cut_to > 0, np.minimum(own, cut_to), own)
