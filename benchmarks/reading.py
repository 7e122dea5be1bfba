"""How fast graph text is read, and how much memory preparing it takes.

    python -m benchmarks.reading --output reading.parquet [--scale 23]

Each repeat reads a Kronecker graph in a new process, and the readers take turns. That imports this
file, so whatever only the parent needs is imported where it is used.
"""

import argparse
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from phasefit.graph import Graph, read

# file name: (directed, weighted)
CASES = {
    "undirected.txt": (False, False),
    "directed.txt": (True, False),
    "weighted.csv": (False, True),
    "undirected.txt.gz": (False, False),
}


def write(path: Path, scale: int, weighted: bool) -> None:
    import pyarrow as pa
    from pyarrow import csv

    from phasefit.datasets.networks import kronecker
    from phasefit.files import replacing

    edges = kronecker(scale, weighted=weighted)
    columns = [column.astype(np.int32, copy=False) for column in edges[: 2 + weighted]]
    options = csv.WriteOptions(include_header=False, delimiter="," if weighted else "\t")
    with replacing(path) as temporary, pa.output_stream(temporary) as stream:
        csv.write_csv(pa.table(columns, names=list("stw"[: len(columns)])), stream, options)


def memory_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", status)[1])


def prepare(path: Path, directed: bool, weighted: bool) -> dict[str, float]:
    """Runs in its own process, after a tiny file has loaded the compiled code."""
    tiny, prepared = path.with_name("tiny.txt"), path.with_name("prepared.pfg")
    tiny.write_text("1,2,3\n" if weighted else "1\t2\n")
    read(tiny, directed).save(prepared)
    idle = memory_bytes("VmRSS")
    start = time.perf_counter()
    graph = read(path, directed)
    seconds = time.perf_counter() - start
    graph.save(prepared)
    peak = memory_bytes("VmHWM")
    size = prepared.stat().st_size
    return {"time_s": seconds, "idle_bytes": idle, "peak_bytes": peak, "prepared_bytes": size}


def by_arrow(path: Path, directed: bool, weighted: bool) -> dict[str, float]:
    """As `prepare`, without the compiled scan of whole numbers, to show what that is worth."""
    from phasefit.datasets.delimited import integers

    integers.scan = lambda block, separator: None
    return prepare(path, directed, weighted)


def by_peer(path: Path, directed: bool, weighted: bool) -> dict[str, float]:
    """Time pandas and SciPy on the file, and compare their matrix with the prepared graph."""
    import pandas as pd
    from scipy import sparse

    def matrix_of(path: Path) -> sparse.csr_array:
        table = pd.read_csv(path, sep="," if weighted else "\t", header=None, engine="pyarrow")
        size = int(table[[0, 1]].max().max()) + 1
        matrix = sparse.csr_array((np.ones(len(table), bool), (table[0], table[1])), (size, size))
        return matrix if directed else matrix + matrix.T

    matrix_of(path.with_name("tiny.txt"))
    start = time.perf_counter()
    expected = matrix_of(path)
    seconds = time.perf_counter() - start
    graph = Graph.load(path.with_name("prepared.pfg"))
    assert np.array_equal(graph.ids[graph.outgoing.neighbors], expected.indices)
    assert np.array_equal(graph.outgoing.offsets[1:], expected.indptr[1:][graph.ids])
    return {"time_s": seconds}


def measure(folder: Path, case: str, scale: int, repeats: int, readers: dict) -> list[dict]:
    path = folder / f"kronecker{scale}-{case}"
    if not path.exists():
        write(path, scale, weighted=CASES[case][1])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = [
            pool.submit(run, path, *CASES[case]).result() | {"reader": name}
            for _ in range(repeats)
            for name, run in readers.items()
        ]
    return [row | {"case": case, "scale": scale, "edges": 16 << scale} for row in rows]


def main() -> None:
    from phasefit.device import describe
    from phasefit.results.reading import READING

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one toy case")
    parser.add_argument("--scale", type=int, default=20)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the text files for the next run")
    parser.add_argument("--no-peer", action="store_true", help="skip the check, to save memory")
    parser.add_argument("--arrow", action="store_true", help="also with Arrow's reader alone")
    options = parser.parse_args()
    # The tiny file that warms up each reader must load the code that a large one uses.
    os.environ["PHASEFIT_SMALL_GRAPH_EDGES"] = "0"
    readers = {"phasefit": prepare}
    if options.arrow:
        readers["phasefit, Arrow alone"] = by_arrow
    if not options.no_peer:
        readers["pandas and SciPy"] = by_peer
    if options.quick:
        options.scale, options.cases, options.repeats = 12, options.cases[:1], 1
    with tempfile.TemporaryDirectory() as scratch:
        settings = options.scale, options.repeats, readers
        folder = options.folder or Path(scratch)
        rows = [row for case in options.cases for row in measure(folder, case, *settings)]
    READING.write(options.output, rows, device=describe("cpu"))
    table = READING.read(options.output).groupby(["case", "reader"], sort=False).median()
    table["M edges/s"] = table.edges / table.time_s / 1e6
    table["prepared MiB"] = table.prepared_bytes / 2**20
    table["peak ×"] = table.peak_bytes / table.prepared_bytes
    table["above idle ×"] = (table.peak_bytes - table.idle_bytes) / table.prepared_bytes
    print(table.iloc[:, -4:].round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
