"""A call on a graph of 1,000 vertices, beside SciPy's csgraph.

    python -m benchmarks.small_graphs

Each call of phasefit gets a new Graph around rows that exist, as SciPy gets a matrix that exists,
so the time includes all that a first call on a graph prepares. The libraries take turns, the
searches start from varying vertices, and the figure is the median. Every answer is checked.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from phasefit import registry
from phasefit.datasets import networks, spatial
from phasefit.graph import Graph

Call = Callable[[int], Any]  # It takes the number of the repeat.


def graphs() -> Iterator[tuple[str, Graph]]:
    random, size = np.random.default_rng(0), 1000
    for degree in (3, 10, 40):
        ends = random.integers(size, size=(2, size * degree))
        weights = random.random(size * degree)
        yield f"random, directed, degree {degree}", Graph.from_edges(*ends, weights, size)
    ends = random.integers(size, size=(2, size * 5))
    yield "random, undirected", Graph.from_edges(*ends, random.random(size * 5), size, False)
    yield "Kronecker", Graph.from_edges(*networks.kronecker(10))
    yield "grid", Graph.from_edges(*spatial.grid(32, keep=1))
    yield "ring", Graph.from_edges(range(size), np.roll(range(size), 1), random.random(size))


def cases(graph: Graph) -> Iterator[tuple[str, Callable[[int], tuple[int, ...]], Call]]:
    """An algorithm's name, its arguments in a repeat, and SciPy's call for the same question."""
    matrix = graph.to_scipy()
    _, component = csgraph.connected_components(matrix, connection="strong")
    giant = np.flatnonzero(component == np.bincount(component).argmax())
    ends = np.random.default_rng(0).choice(giant, (64, 2))

    def source(repeat: int) -> int:
        return ends.item(repeat % len(ends), 0)

    def pair(repeat: int) -> tuple[int, int]:
        return source(repeat), ends.item(repeat % len(ends), 1)

    # An undirected graph's matrix is symmetric, so SciPy is spared the transpose of directed=False.
    weak = "weak" if graph.directed else "strong"
    yield "bfs", lambda n: (source(n),), lambda n: csgraph.breadth_first_order(matrix, source(n))
    yield "sssp", lambda n: (source(n),), lambda n: csgraph.dijkstra(matrix, indices=source(n))
    yield "shortest_path", pair, lambda n: csgraph.dijkstra(matrix, True, source(n), True)
    components = csgraph.connected_components
    yield "connected_components", lambda n: (), lambda n: components(matrix, connection=weak)
    yield "strong_components", lambda n: (), lambda n: components(matrix, connection="strong")


def compare(graph: Graph, repeats: int) -> Iterator[dict[str, Any]]:
    for name, arguments, theirs in cases(graph):
        algorithm = registry.find(name)
        run, times = algorithm.run, np.empty((repeats, 2))
        for repeat in range(repeats):
            given = arguments(repeat)
            began = time.perf_counter()
            found = run(Graph(graph.ids, graph.outgoing, graph.directed), *given, device="cpu")
            between = time.perf_counter()
            theirs(repeat)
            times[repeat] = between - began, time.perf_counter() - between
        algorithm.verify(graph, found, *given)
        ours_us, scipy_us = 1e6 * np.median(times, axis=0)
        yield {"algorithm": name, "phasefit_us": ours_us, "scipy_us": scipy_us}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--repeats", type=int, default=300)
    repeats = parser.parse_args().repeats
    rows = [{"graph": name} | row for name, graph in graphs() for row in compare(graph, repeats)]
    table = pd.DataFrame(rows).set_index(["algorithm", "graph"]).sort_index()
    speedups = table["speedup"] = table["scipy_us"] / table["phasefit_us"]
    print(table.round(2).to_string())
    print(f"geometric mean {np.exp(np.log(speedups).mean()):.2f}×, least {speedups.min():.2f}×")


if __name__ == "__main__":
    main()
