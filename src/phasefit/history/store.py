"""The Parquet files of a history, which any number of processes read and tidy without locks.

Three rules make that safe. A file is whole when it appears, under a name of its own, and never
changes. Nothing is deleted until all its rows are in another file. And a reader keeps the first
copy of each run, and starts again if the folder changed while it read.
"""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phasefit.errors import FormatError, InputError
from phasefit.history import journals
from phasefit.history.journals import JournalRun
from phasefit.history.schemas import ALLOCATIONS, OWN_ORIGIN, PHASES, RUNS, SAMPLES, VERDICTS
from phasefit.monitor.recording import new_run_id
from phasefit.tables import NewerFormatError, Schema

# Once a table has more than this many files below this size, they are merged.
_MOST_SMALL_FILES, _SMALL_BYTES = 8, 8 << 20
# Bounds the memory that storing journals takes.
_JOURNALS_PER_FILE = 2000


def files_of(directory: Path, table: str) -> list[Path]:
    """Return a table's files, oldest first, without the hidden ones still being written."""
    if os.path.isfile(directory):  # noqa: PTH113 (Path.is_file raises on a stale handle)
        raise InputError(f"{directory} is a file. A history is a folder, such as .phasefit.")
    return journals.listing(directory / table, ".parquet")


def add(directory: Path, schema: Schema, table: pa.Table) -> None:
    if len(table):
        schema.write(directory / schema.name / f"{new_run_id()}.parquet", table)


def read(
    directory: Path,
    schema: Schema,
    columns: Sequence[str] | None = None,
    run_ids: Collection[str] | None = None,
    unstored: pa.Table | None = None,
) -> pa.Table:
    """Return a table, with each run's rows once. `unstored` adds runs that are in no file."""
    loaded: dict[Path, pa.Table | None] = {}
    while missing := [path for path in files_of(directory, schema.name) if path not in loaded]:
        for path in missing:
            table = _read_file(schema, path, columns)
            loaded[path] = table if table is None else _only(table, run_ids)
    tables = [table for table in loaded.values() if table is not None]
    last = schema.arrow.empty_table() if unstored is None else _only(unstored, run_ids)
    return _first_copies([*tables, last.select(columns or list(schema.columns))])


def read_runs(directory: Path, columns: Sequence[str], unstored: list[JournalRun]) -> pa.Table:
    """Return the runs, oldest first, each with its last known status."""
    runs = read(directory, RUNS, columns, unstored=runs_table(unstored))
    verdicts = read(directory, VERDICTS)
    if len(verdicts):
        verdict = verdicts["status"].take(pc.index_in(runs["run_id"], verdicts["run_id"]))
        status = pc.if_else(
            pc.equal(runs["status"], "ok"), "ok", pc.coalesce(verdict, runs["status"])
        )
        runs = runs.set_column(runs.column_names.index("status"), "status", status)
    for name, before_it_existed in (("origin", OWN_ORIGIN), ("peak_may_be_low", False)):
        if name in columns:
            filled = runs[name].fill_null(before_it_existed)
            runs = runs.set_column(runs.column_names.index(name), name, filled)
    return runs.sort_by("started_at")


def compact(directory: Path) -> list[JournalRun]:
    """Store finished journals and merge small files. Returns the runs that remain journals."""
    found = journals.read_all(directory)
    if any(not entry.is_final for entry in found):
        _finalise_those_with_verdicts(directory, found)
    is_final = [entry for entry in found if entry.is_final]
    # On a full or read-only disk everything stays as it is, and can still be read.
    with suppress(OSError):
        while batch := is_final[:_JOURNALS_PER_FILE]:
            add(directory, SAMPLES, samples_table(batch))
            add(directory, RUNS, runs_table(batch))
            for entry in batch:
                entry.delete()
            del is_final[:_JOURNALS_PER_FILE]
        for schema in (RUNS, SAMPLES, PHASES, VERDICTS, ALLOCATIONS):
            _merge_small_files(directory, schema)
    return is_final + [entry for entry in found if not entry.is_final]


def runs_table(found: list[JournalRun]) -> pa.Table:
    return pa.Table.from_pylist([entry.run for entry in found], schema=RUNS.arrow)


def samples_table(found: list[JournalRun]) -> pa.Table:
    if not found:
        return SAMPLES.arrow.empty_table()
    columns = {name: np.concatenate([j.samples[name] for j in found]) for name in SAMPLES.columns}
    return pa.table(columns, schema=SAMPLES.arrow)


def _finalise_those_with_verdicts(directory: Path, found: list[JournalRun]) -> None:
    """Mark the runs that have a verdict as final, although their hosts cannot be asked."""
    judged = set(read(directory, VERDICTS)["run_id"].to_pylist())
    for entry in found:
        entry.is_final |= entry.run_id in judged


def _merge_small_files(directory: Path, schema: Schema) -> None:
    small = []
    for path in files_of(directory, schema.name):
        with suppress(FileNotFoundError):
            if path.stat().st_size < _SMALL_BYTES:
                small.append(path)
    if len(small) <= _MOST_SMALL_FILES:
        return
    tables = {path: _read_file(schema, path, None) for path in small}
    readable = {path: table for path, table in tables.items() if table is not None}
    if len(readable) > 1:
        add(directory, schema, _first_copies(list(readable.values())))
        for path in readable:
            path.unlink(missing_ok=True)
    for leftover in (directory / schema.name).glob(".partial-*"):
        if time.time() - leftover.stat().st_mtime > journals.ABANDONED_S:
            leftover.unlink()


def _read_file(schema: Schema, path: Path, columns: Sequence[str] | None) -> pa.Table | None:
    for _ in range(2):  # Opening it again mends a stale handle.
        try:
            return schema.read_arrow(path, columns)
        except NewerFormatError:
            raise
        except (FormatError, OSError) as error:
            if not journals.has_vanished(error):
                journals.warn_of_damage(error)
                break
    return None  # If it has vanished, it was merged into a file that we will find.


def _only(table: pa.Table, run_ids: Collection[str] | None) -> pa.Table:
    if run_ids is None:
        return table
    return table.filter(pc.is_in(table["run_id"], pa.array(list(run_ids), pa.string())))


def _first_copies(tables: list[pa.Table]) -> pa.Table:
    """Join tables, keeping each run's rows from the first one that has any. It has them all."""
    whole = pa.concat_tables(tables)
    if sum(len(table) > 0 for table in tables) < 2:
        return whole
    runs = whole["run_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    source = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    first_source = np.full(runs.max() + 1, len(tables))
    np.minimum.at(first_source, runs, source)
    kept = source == first_source[runs]
    return whole if kept.all() else whole.filter(kept)
