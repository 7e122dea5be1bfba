"""A sum along every edge, whose rows are added up from a buffer of limited size."""

import numpy as np
import pytest

from phasefit import graph as graphs
from phasefit.graph import Graph


@graphs.program
def sum_of_senders(g, given: graphs.VertexArray, dtype):
    total = g.vertex_array(dtype, 1)

    def add(u, v, weight):
        if given[u] > 2:
            total[v] += dtype(given[u] * weight)

    g.edge_map(g.vertices, add)
    return total


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_rows_of_every_length_around_the_buffers_size(dtype):
    random, vertices = np.random.default_rng(0), 70_000  # Enough for senders to be prefetched.
    lengths = np.r_[0, 0, 1024, 0, 1023, 1, 1025, 3000, range(20), random.integers(0, 4, 3000)]
    heads = np.repeat(np.arange(len(lengths)), lengths)
    tails = np.concatenate([random.choice(vertices, size, replace=False) for size in lengths])
    graph = Graph.from_edges(tails, heads, random.integers(1, 4, len(tails)), vertices)
    given = random.integers(0, 9, vertices)
    expected = 1 + graph.to_scipy().T @ np.where(given > 2, given, 0)
    for threads in ("fusion=serial", "fusion=parallel,balance=dynamic,chunk=7"):
        schedule = f"direction=pull,layout=plain,{threads}"
        total = sum_of_senders(graph, given, dtype, device="cpu", schedule=schedule)
        assert total.tolist() == expected.tolist()
