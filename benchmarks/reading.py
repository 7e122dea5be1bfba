"""How fast graph text is read, and how much memory preparing it takes.

    python benchmarks/reading.py --scale 20 --folder scratch

Each case reads a Kronecker graph in a new process, saves the prepared form and reports on itself.
The files are kept in the folder, so that only the first run writes them.
"""

import argparse
import json
import re
import subprocess
import sys
import time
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
    tiny.write_text("1 2 3\n" if weighted else "1 2\n")
    read(tiny, directed).save(prepared)
    idle = memory_bytes("VmRSS")
    start = time.perf_counter()
    graph = read(path, directed)
    seconds = time.perf_counter() - start
    graph.save(prepared)
    peak = memory_bytes("VmHWM")
    return {"seconds": seconds, "idle": idle, "peak": peak, "size": prepared.stat().st_size}


def check(path: Path, directed: bool, weighted: bool) -> float:
    """Compare the prepared graph with what pandas and SciPy make of the file, and time those."""
    import pandas as pd
    from scipy import sparse

    start = time.perf_counter()
    table = pd.read_csv(path, sep="," if weighted else "\t", header=None, engine="pyarrow")
    size = int(table[[0, 1]].max().max()) + 1
    expected = sparse.csr_array((np.ones(len(table), bool), (table[0], table[1])), (size, size))
    expected = expected if directed else expected + expected.T
    seconds = time.perf_counter() - start
    graph = Graph.load(path.with_name("prepared.pfg"))
    assert np.array_equal(graph.ids[graph.outgoing.neighbors], expected.indices)
    assert np.array_equal(graph.outgoing.offsets[1:], expected.indptr[1:][graph.ids])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scale", type=int, default=20)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--write-only", action="store_true", help="write the files and stop")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for case in options.cases:
        path = options.folder / f"kronecker{options.scale}-{case}"
        if options.child:
            print(json.dumps(prepare(path, *CASES[case])))
            continue
        if not path.exists():
            write(path, options.scale, CASES[case][1])
        if options.write_only:
            continue
        command = [sys.executable, *sys.argv, "--child", "--cases", case]
        found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        million_edges = (16 << options.scale) / 1e6
        print(
            f"{case:18} {million_edges / found['seconds']:5.1f} M edges/s "
            f"(pandas and SciPy {million_edges / check(path, *CASES[case]):4.1f}), "
            f"prepared {found['size'] / 2**20:,.0f} MiB, "
            f"peak {found['peak'] / found['size']:.2f}× of it, "
            f"{(found['peak'] - found['idle']) / found['size']:.2f}× above the idle process",
            flush=True,
        )


if __name__ == "__main__":
    main()
