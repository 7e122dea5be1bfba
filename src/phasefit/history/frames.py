"""The history's tables as data frames, running jobs included."""

from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from phasefit.history import store
from phasefit.history.schemas import PHASES, RUNS, SAMPLES
from phasefit.phases.demands import phases_of


def runs(directory: Path) -> pd.DataFrame:
    columns = [name for name in RUNS.columns if not name.startswith("outline_")]
    return store.read_runs(directory, columns, store.compact(directory)).to_pandas()


def samples(directory: Path, run_ids: Collection[str] | None) -> pd.DataFrame:
    if run_ids is not None and not len(run_ids):
        return SAMPLES.arrow.empty_table().to_pandas()
    unstored = store.samples_table(store.compact(directory))
    return store.read(directory, SAMPLES, None, run_ids, unstored).to_pandas()


def phases(directory: Path, run_ids: Collection[str] | None) -> pd.DataFrame:
    """Return the runs' phases, which are found and stored the first time they are asked for."""
    unstored = store.compact(directory)
    known = store.read(directory, PHASES, None, run_ids)
    columns = ["run_id", "mem_byte_s"]  # An imported run has none, and no samples.
    sampled = store.read(directory, RUNS, columns, run_ids, store.runs_table(unstored))
    new = (pc.field("mem_byte_s") > 0) & ~pc.field("run_id").isin(known["run_id"].unique())
    if new_ids := sampled.filter(new)["run_id"].to_pylist():
        found = _find(store.read(directory, SAMPLES, None, new_ids, store.samples_table(unstored)))
        growing = pa.array([entry.run_id for entry in unstored], pa.string())
        with suppress(OSError):
            store.add(directory, PHASES, found.filter(~pc.field("run_id").isin(growing)))
        known = pa.concat_tables([known, found])
    return known.sort_by([("run_id", "ascending"), ("phase", "ascending")]).to_pandas()


def _find(samples: pa.Table) -> pa.Table:
    columns = {name: samples[name].to_numpy() for name in samples.column_names}
    ids = columns["run_id"]
    bounds = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1), len(ids)] if len(ids) else []
    rows = [
        {"run_id": ids[start], **phase}
        for start, end in pairwise(bounds)
        for phase in phases_of({name: values[start:end] for name, values in columns.items()})
    ]
    return pa.Table.from_pylist(rows, schema=PHASES.arrow)
