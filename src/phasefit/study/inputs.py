"""Prepares the config's data sets as files that later jobs load by memory map."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phasefit import graph, phase
from phasefit.datasets import catalog, table
from phasefit.datasets.reading import Reading
from phasefit.files import StrPath, replacing
from phasefit.graph import readers
from phasefit.results.pipeline import INPUTS
from phasefit.study.config import Entry
from phasefit.study.job import log

_TEXT_OPTIONS = ("separator", "decimal", "header", "skip_lines")
_GRAPH_OPTIONS = ("directed", "columns", "parallel", "format", "named", "bipartite")


def prepare_graph(entry: Entry, files: Sequence[str], prepared: StrPath, facts: StrPath) -> None:
    """Read or generate a graph, and write it to `prepared` and its size and origin to `facts`.

    `files` holds the data set's file, and is empty for a generated one.
    """
    with phase("read"):
        if files:
            options = {key: entry[key] for key in _GRAPH_OPTIONS + _TEXT_OPTIONS if key in entry}
            found, reading = readers.load(files[0], **options)
            _log_reading(files[0], reading)
        else:
            edges = catalog.generate_graph(entry["generator"], **entry.get("parameters", {}))
            found = graph.Graph.from_edges(*edges, parallel=entry.get("parallel", "min"))
    with phase("save"):
        found.save(prepared)
    size = {"vertices": found.num_vertices, "edges": found.num_edges}
    _record(facts, entry, files[0] if files else prepared, **size)


def prepare_table(entry: Entry, files: Sequence[str], prepared: StrPath, facts: StrPath) -> None:
    with phase("read"):
        if files:
            options = {key: entry[key] for key in (*_TEXT_OPTIONS, "totals") if key in entry}
            found = table.read(files[0], entry.get("columns"), **options)
            values, columns = found.values, list(found.columns)
            _log_reading(files[0], found.reading)
        else:
            values = catalog.generate_table(entry["generator"], **entry.get("parameters", {}))
            columns = [str(index) for index in range(values.shape[1])]
    with phase("save"), replacing(prepared) as temporary:
        np.save(temporary, np.ascontiguousarray(values, entry.get("dtype")))
    _record(facts, entry, files[0] if files else prepared, rows=len(values), columns=columns)


def _log_reading(file: str, reading: Reading) -> None:
    (log.warning if reading.warning else log.info)("%s: %s", file, reading)


def _record(facts: StrPath, entry: Entry, file: StrPath, **size: Any) -> None:
    origin = entry.get("url") or entry.get("path")
    origin = origin or f"{entry['generator']} {json.dumps(entry.get('parameters', {}))}"
    with Path(file).open("rb") as content:
        sha256 = hashlib.file_digest(content, "sha256").hexdigest()
    INPUTS.write(facts, [{"dataset": entry["name"], "origin": origin, "sha256": sha256, **size}])
    log.info("%s: %s", entry["name"], size)
