"""Every reference graph, against a parse by pandas or plain Python."""

import gzip

import numpy as np
import pandas as pd
import pytest

from phasefit.graph import read


def independent_parse(path, entry):
    """The edges as a table of source, target and perhaps weight, and any declared ids."""
    declared = np.arange(1, entry.vertices + 1)
    if entry.format == "metis":
        lines = gzip.decompress(path.read_bytes()).decode().split("\n")[1:]
        pairs = [(u, int(v)) for u, line in enumerate(lines, 1) for v in line.split()]
        return pd.DataFrame(pairs), declared
    comment = {"mtx": "%", "dimacs9": "c"}.get(entry.format, "#")
    options = {"comment": comment, "names": range(4), "float_precision": "round_trip"}
    table = pd.read_csv(path, sep="," if entry.format == "snap-csv" else r"\s+", **options)
    if entry.format.startswith("dimacs9"):
        table = table[table[0] == "a"].drop(columns=0).astype(int).set_axis(range(3), axis=1)
    table = table.iloc[int(entry.format == "mtx") :, : 2 + (entry.weighted == "yes")]
    if path.suffix == ".e":
        return table, np.loadtxt(path.with_suffix(".v"))
    return table, declared if entry.format in ("mtx", "dimacs9") else np.unique(table[[0, 1]])


def test_every_file_of_the_manifest_loads_correctly(reference_data):
    manifest = pd.read_csv(reference_data / "graphs" / "MANIFEST.tsv", sep="\t")
    entries = list(manifest.dropna(subset="edges").itertuples())
    assert len(entries) >= 16
    for entry in entries:
        path, directed = reference_data / "graphs" / entry.file, entry.directed == "yes"
        graph = read(path, directed)
        table, ids = independent_parse(path, entry)
        assert (len(ids), graph.directed) == (entry.vertices, directed), entry.file
        if not directed:
            table = pd.concat([table, table.rename(columns={0: 1, 1: 0})])
        expected = table.groupby([0, 1], as_index=False).min() if graph.weighted else table
        rows, span = graph.outgoing, int(ids[-1]) + 1
        pairs = graph.ids.repeat(rows.degrees) * span + graph.ids[rows.neighbors]
        wanted = (expected[0] * span + expected[1]).drop_duplicates().sort_values()
        assert np.array_equal(graph.ids, ids), entry.file
        assert np.array_equal(pairs, wanted), entry.file
        assert graph.weighted == (entry.weighted == "yes"), entry.file
        assert not graph.weighted or np.array_equal(rows.weights, expected[2]), entry.file


@pytest.mark.parametrize(
    ("name", "directed"),
    [("bcsstk13.mtx", False), ("power.graph", False), ("rome99.gr", True), ("wiki-Vote.txt", True)],
)
def test_the_format_declares_the_direction(reference_data, name, directed):
    assert read(reference_data / "graphs" / f"{name}.gz").directed == directed
