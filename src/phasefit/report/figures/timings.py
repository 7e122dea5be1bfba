"""Reads timings for the figures, and marks those that were disturbed or disagree."""

import json
from collections.abc import Sequence

import pandas as pd

from phasefit import tables
from phasefit.files import Paths
from phasefit.results import OURS
from phasefit.results.pipeline import AUTOTUNED
from phasefit.tables import Schema

CASE = ["algorithm", "dataset", "processor"]
ALL = "geometric mean"  # The data set's name in a row that averages all data sets.


def read(schema: Schema, sources: Paths) -> pd.DataFrame:
    """Return the rows of these files, with each algorithm's label and parameters as `algorithm`."""
    frames = []
    for path in sources:
        older = {"system": OURS, "processor": tables.provenance(path).get("device", "")}
        frames.append(schema.read(path).fillna(older | {"parameters": "", "threads": 1}))
    rows = pd.concat(frames, ignore_index=True)
    name = rows.label.fillna(rows.algorithm)
    return rows.assign(
        algorithm=name.mask(rows.parameters != "", name + " (" + rows.parameters + ")"),
        threads=rows.threads.astype(int),
        disturbed=rows.disturbed.eq(True),
        time_ms=rows.time_s * 1e3,
    )


def at_most_threads(rows: pd.DataFrame, keys: Sequence[str] = CASE[:2]) -> pd.DataFrame:
    """Return the rows that have the highest thread count of their group."""
    return rows[rows.threads == rows.groupby(list(keys)).threads.transform("max")]


def with_flags(numbers: pd.DataFrame, rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return the numbers with `disturbed`: how many of the repeats behind each were disturbed."""
    counts = rows.groupby(list(keys), dropna=False).disturbed.sum().reset_index()
    return numbers.merge(counts, how="left", on=list(keys))


def marked(numbers: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the numbers with a `panel` and a `row` for a dot plot, and a note on the row marks."""
    row, notes = numbers.dataset.astype(str), []
    flags = {"† some repeats shared their cores with other work": numbers.disturbed > 0}
    if "agrees" in numbers:
        flags["‡ a baseline's answer differs"] = numbers.agrees.eq(False)
    for note, flagged in flags.items():
        if flagged.any():
            row = row.mask(flagged.groupby(numbers.dataset).transform("any"), row + " " + note[0])
            notes.append(note)
    codes, processors = pd.factorize(numbers.processor)
    if len(processors) > 1:
        row += [f" [{code + 1}]" for code in codes]
        notes += [f"[{code + 1}] {name}" for code, name in enumerate(processors)]
    return numbers.assign(panel=numbers.algorithm, row=row), "; ".join(notes)


def threads_of(numbers: pd.DataFrame) -> str:
    counts = sorted(numbers.threads.unique())
    return f"{' or '.join(map(str, counts))} thread{'s' * (counts != [1])}"


def in_words(choice: str, default: str = "{}") -> str:
    """Return a short label for a schedule, or for the kernel options that differ from `default`."""
    if choice.startswith("{"):
        usual = json.loads(default)
        changed = [f"{k}={v}" for k, v in json.loads(choice).items() if v != usual.get(k)]
        return " ".join(changed) or "defaults"
    words = [part.partition("=") for part in choice.split(",")]
    named = " ".join(f"{key}={value}" if value.isdigit() else value for key, _, value in words)
    return "autotuned" if choice == AUTOTUNED else named
