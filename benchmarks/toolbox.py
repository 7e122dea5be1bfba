"""The graph toolbox beside igraph and NetworKit, on real graphs, with the same threads.

    python -m benchmarks.toolbox --output toolbox.parquet --gap FOLDER_OF_GAP_BINARIES

Every call of phasefit gets a new Graph that has only its outgoing rows, so the time includes all
that it prepares. The peers get graphs that are built already. A peer with several methods is timed
with each, and its fastest counts. Every answer of ours is checked, and communities are scored.

The graphs are those in the graphs/ folder of PHASEFIT_REFERENCE_DATA, without self-loops. Cases
that need weights keep the graph's own if all are positive, and otherwise draw them from 1 to 255.
Cores, triangles, clustering and communities run without directions, which the peers need.
"""

import argparse
import csv
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.gap import Gap
from benchmarks.graphs import pick_sources
from benchmarks.toolbox_cases import Case, cases
from phasefit import device as devices
from phasefit import registry
from phasefit.datasets.networks import kronecker
from phasefit.graph import Graph, read
from phasefit.graph.backend import backend
from phasefit.results.graphs import TOOLBOX
from phasefit.threads import count as thread_count

ENOUGH_S = 0.3  # A call that has taken this long in all is not repeated.


def real_graphs() -> dict[str, Callable[[], Graph]]:
    folder = Path(os.environ["PHASEFIT_REFERENCE_DATA"]) / "graphs"
    with (folder / "MANIFEST.tsv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest, delimiter="\t") if "/" not in row["file"]]
    return {
        row["file"].split(".")[0]: partial(
            read,
            folder / row["file"],
            row["directed"] == "yes",
            [0, 1, 2] if row["format"] == "snap-csv" else None,
        )
        for row in rows
    }


def tidied(graph: Graph) -> Graph:
    """Numbered from 0, without self-loops, and with positive weights."""
    edges = graph.to_scipy()
    edges = sparse.coo_array(edges) if graph.directed else sparse.triu(edges)
    kept = edges.row != edges.col
    weights = edges.data[kept]
    if not (graph.weighted and weights.min() > 0):
        weights = np.random.default_rng(0).integers(1, 256, len(weights))
    ends = edges.row[kept], edges.col[kept]
    return Graph.from_edges(*ends, weights, graph.num_vertices, graph.directed)


def compare(case: Case, repeats: int, with_incoming: bool) -> Iterator[dict[str, Any]]:
    """The systems take turns, so that a drifting machine affects them all."""
    algorithm, rows = registry.find(case.algorithm), case.graph
    run = algorithm.run

    def once(arguments: dict[str, Any]) -> Any:
        fresh = Graph(rows.ids, rows.outgoing, rows.directed)
        if with_incoming:
            fresh.incoming = rows.incoming
        return run(fresh, **arguments, device="cpu")

    def ours() -> Any:
        return [once(arguments) for arguments in case.calls][-1]

    for arguments in case.calls:
        found = once(arguments)
        if case.algorithm != "betweenness":  # Its verifier is slow, so igraph's answer checks it.
            algorithm.verify(rows, found, **arguments)
    calls = {"phasefit": ours, **case.peers}
    spent = dict.fromkeys(calls, 0.0)
    for repeat in range(repeats):
        for method, call in calls.items():
            if spent[method] < ENOUGH_S:
                began = time.perf_counter()
                answer = call()
                time_s = time.perf_counter() - began
                spent[method] += time_s
                if (case.algorithm, method) == ("betweenness", "igraph"):
                    np.testing.assert_allclose(found, answer, rtol=1e-8, atol=1e-8)
                modularity = case.score(answer) if case.score else None
                timing = {"repeat": repeat, "time_s": time_s, "modularity": modularity}
                yield {"system": method.split()[0], "method": method} | timing


def beside_gap(binaries: Path, case: Case, repeats: int) -> Iterator[dict[str, Any]]:
    """GAP's `tc` counts only the total, and not each vertex's triangles."""
    with tempfile.TemporaryDirectory() as scratch:
        gap = Gap(binaries, case.graph, thread_count(), Path(scratch))
        for repeat, time_s in enumerate(gap.times("triangles", None, min(repeats, 2))):
            yield {"system": "gap", "method": "gap", "repeat": repeat, "time_s": time_s}


def summary(rows: pd.DataFrame) -> str:
    medians = rows.groupby(["case", "graph", "system", "method"], sort=False)["time_s"].median()
    table = 1000 * medians.groupby(["case", "graph", "system"]).min().unstack()
    table["speedup"] = table.filter(["igraph", "networkit"]).min(axis=1) / table["phasefit"]
    if "gap" in table:
        table["over_gap"] = table["gap"] / table["phasefit"]
    scores = rows.groupby(["case", "graph", "system"])["modularity"].mean().unstack()
    table["modularity_over_igraph"] = scores["phasefit"] / scores["igraph"]
    by_case = table["speedup"].groupby("case").agg([geometric_mean, "min", "max"])
    overall = (
        f"geometric mean {geometric_mean(table.speedup):.2f}×, least {table.speedup.min():.2f}×"
    )
    return f"{table.round(3).to_string(na_rep='')}\n\n{by_case.round(2).to_string()}\n{overall}"


def geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--gap", type=Path, help="the folder of GAP's compiled programs")
    parser.add_argument("--quick", action="store_true", help="one toy graph")
    parser.add_argument("--graphs", nargs="+", default=[""], help="only names that begin so")
    parser.add_argument("--cases", nargs="+", default=[""], help="only names that begin so")
    parser.add_argument(
        "--with-incoming",
        action="store_true",
        help="give each new Graph its incoming rows too, as Graph.load does and the peers have",
    )
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    backend("cpu")  # Until its runtime is loaded, a process runs mid-sized graphs on one thread.
    toy = options.quick or "PHASEFIT_REFERENCE_DATA" not in os.environ
    graphs = {"kronecker-10": lambda: Graph.from_edges(*kronecker(10))} if toy else real_graphs()
    threads, rows = thread_count(), []
    for name, make in graphs.items():
        if not name.startswith(tuple(options.graphs)):
            continue
        graph = tidied(make())
        for case in cases(graph, pick_sources(graph, 32), threads):
            if case.name.startswith(tuple(options.cases)):
                print(f"{name}: {case.name}", file=sys.stderr, flush=True)
                found = list(compare(case, options.repeats, options.with_incoming))
                if options.gap and case.name == "triangles":
                    found += beside_gap(options.gap, case, options.repeats)
                rows += [
                    {"graph": name, "case": case.name, "threads": threads} | row for row in found
                ]
                TOOLBOX.write(options.output, rows, device=devices.describe("cpu"))
    print(summary(TOOLBOX.read(options.output)))


if __name__ == "__main__":
    main()
