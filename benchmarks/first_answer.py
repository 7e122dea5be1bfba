"""Short scripts as whole processes, beside the same scripts written with pandas and igraph.

    python -m benchmarks.first_answer

Each script reads a small file, runs an algorithm or two, and prints numbers that must agree.
phasefit's runs first with an empty kernel cache, and then again with what it has cached. igraph
imports matplotlib where that is installed, which doubles its time, so it also runs with matplotlib
hidden. The four take turns, and each figure is the median. Python's bytecode is compiled
beforehand, as pip does when it installs a package.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import phasefit
from phasefit.datasets import networks

OURS = """
from phasefit import graph
g = graph.read({file.path!r}, directed={file.directed})
source = {file.source!r}
"""
THEIRS = """
import igraph
import pandas as pd
edges = pd.read_csv({file.path!r}, {file.options})
g = igraph.Graph.DataFrame(edges, directed={file.directed}, use_vids=False)
source = g.vs["name"].index({file.source!r})
"""
WITHOUT_MATPLOTLIB = "import sys; sys.modules['matplotlib'] = None\n"
OWN_PROGRAM = """
@graph.program
def within_two_hops(g, source):
    seen, frontier = g.vertex_array(bool), g.set_of(source)
    seen[source] = True
    def visit(u, v):
        if not seen[v]:
            seen[v] = True
    for _ in range(2):
        frontier = g.edge_map(frontier, visit)
    return seen
print(within_two_hops(g, source).sum())
"""
COMMAND = """
import sys
from phasefit.cli import main
sys.argv = ["phasefit", "graph", "pagerank", {file.path!r}, "--directed", "-o", "ranks.csv"]
try:
    main()
finally:
    print(max(float(line.split(",")[1]) for line in list(open("ranks.csv"))[1:]))
"""
# Each task in phasefit's words and in igraph's.
TASKS = {
    "pagerank, bfs": (
        "print(graph.pagerank(g).max(), graph.bfs(g, source).max())",
        "print(max(g.pagerank()), len(g.bfs(source)[1]) - 2)",
    ),
    "sssp": (
        "far = graph.sssp(g, source); print(far[far < 1e300].sum())",
        "print(sum(far for far in g.distances(source, weights='weight')[0] if far < 1e300))",
    ),
    "components": (
        "print(len(set(graph.connected_components(g))), len(set(graph.strong_components(g))))",
        "print(len(g.connected_components('weak')), len(g.connected_components('strong')))",
    ),
    "clustering, cores": (
        "print(graph.clustering(g).sum(), graph.core_numbers(g).max())",
        "print(sum(g.transitivity_local_undirected(mode='zero')), max(g.coreness()))",
    ),
    "betweenness": ("print(graph.betweenness(g).max())", "print(max(g.betweenness()))"),
    # These two are random, so only the number of answers is compared.
    "label propagation": (
        "print(len(graph.label_propagation(g)))",
        "print(len(g.community_label_propagation().membership))",
    ),
    "communities": (
        "print(len(graph.communities(g)))",
        "print(len(g.community_leiden('modularity').membership))",
    ),
    "own program": (OWN_PROGRAM, "print(g.neighborhood_size(source, 2, 'out'))"),
    "command line": (
        COMMAND,
        "ranks = pd.Series(g.pagerank(), g.vs['name']); ranks.to_csv('ranks.csv')\n"
        "print(ranks.max())",
    ),
}


class File(NamedTuple):
    path: str
    directed: bool
    source: int | str
    options: str  # Those of pandas.read_csv.


def cases(folder: Path) -> Iterator[tuple[str, File]]:
    """Each task, and a file for it. Those with weights and with names are generated."""
    sources, targets, *_ = networks.kronecker(13)
    ends = np.unique(np.sort([sources, targets], axis=0), axis=1)
    edges = pd.DataFrame(ends[:, ends[0] != ends[1]].T, columns=["source", "target"])
    hub, snap = int(edges.source.mode()[0]), r"sep=r'\s+', comment='#', header=None"
    edges.to_csv(folder / "kronecker.txt", sep=" ", header=False, index=False)
    directed = File(str(folder / "kronecker.txt"), True, hub, snap)
    undirected = directed._replace(directed=False)
    if data := os.environ.get("PHASEFIT_REFERENCE_DATA"):
        real = Path(data, "graphs").resolve()
        directed = File(str(real / "wiki-Vote.txt.gz"), True, 30, snap)
        undirected = File(str(real / "facebook_combined.txt.gz"), False, 0, snap)
    weights = np.random.default_rng(0).uniform(1, 9, len(edges)).round(3)
    edges.assign(weight=weights).to_csv(folder / "weights.txt", sep=" ", index=False)
    edges.map("user{}".format).to_csv(folder / "names.csv", index=False)
    yield "pagerank, bfs", directed
    yield "pagerank, bfs", undirected
    yield "pagerank, bfs", File(str(folder / "names.csv"), False, f"user{hub}", "")
    yield "sssp", File(str(folder / "weights.txt"), False, hub, "sep=' '")
    yield from ((task, directed) for task in ("components", "own program", "command line"))
    for task in "clustering, cores", "betweenness", "label propagation", "communities":
        yield task, undirected


def run(script: str, folder: Path, cache: str) -> tuple[float, list[float]]:
    """The seconds that a script takes as a process, and the numbers that it prints."""
    (folder / "script.py").write_text(script)
    variables = os.environ | dict.fromkeys(("PHASEFIT_CACHE", "NUMBA_CACHE_DIR"), cache)
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=variables, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if done.returncode:
        raise RuntimeError(done.stderr)
    return seconds, [float(word) for word in done.stdout.split()]


def measure(task: str, file: File, folder: Path, repeats: int) -> dict[str, float]:
    ours, theirs = TASKS[task]
    ours = ours.format(file=file) if ours is COMMAND else OURS.format(file=file) + ours
    theirs = THEIRS.format(file=file) + theirs
    scripts = {"empty_s": ours, "full_s": ours, "igraph_s": theirs}
    scripts["bare_igraph_s"] = WITHOUT_MATPLOTLIB + theirs
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as cache:
            runs = {name: run(script, folder, cache) for name, script in scripts.items()}
        for _, printed in runs.values():
            np.testing.assert_allclose(printed, runs["igraph_s"][1], rtol=1e-3, err_msg=task)
        times.append({name: seconds for name, (seconds, _) in runs.items()})
    return pd.DataFrame(times).median().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--output", type=Path, help="A Parquet file for the table.")
    arguments = parser.parse_args()
    compileall.compile_dir(Path(phasefit.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = pd.DataFrame(
            {"task": task, "file": Path(file.path).name}
            | measure(task, file, folder, arguments.repeats)
            for task, file in cases(folder)
            if task in arguments.tasks
        )
    for cache in "empty", "full":
        table[f"{cache} / igraph"] = table[f"{cache}_s"] / table["igraph_s"]
        table[f"{cache} / bare"] = table[f"{cache}_s"] / table["bare_igraph_s"]
    print(table.round(2).to_string(index=False))
    if arguments.output:
        table.to_parquet(arguments.output)


if __name__ == "__main__":
    main()
