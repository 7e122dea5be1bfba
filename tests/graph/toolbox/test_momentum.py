"""PageRank to a tight tolerance, which momentum speeds up."""

import numpy as np
import pytest

from phasefit import graph
from phasefit.datasets import spatial
from phasefit.graph import Graph, engine
from phasefit.graph.algorithms.pagerank import PROGRAM

RING = np.arange(90)
GRAPHS = {
    "grid": Graph.from_edges(*spatial.grid(12, keep=1)).undirected(),
    "ring": Graph.from_edges(RING, np.roll(RING, 1)),  # Momentum alone would diverge on these two.
    "triangles": Graph.from_edges([*RING, 0], [*(RING // 3 * 3 + (RING + 1) % 3), 50]),
    "chain": Graph.from_edges(RING[:-1], RING[1:], num_vertices=95),
}


def rounds_and_ranks(built, **options):
    with graph.traced() as traces:
        ranks = graph.pagerank(built, personalization={0: 1}, device="cpu", **options)
    return len(traces[0]), ranks


@pytest.mark.parametrize("tol", [1e-9, 1e-15])
@pytest.mark.parametrize("name", GRAPHS)
def test_ranks_solve_the_equations_in_hardly_more_rounds_than_plain_ones(name, tol):
    built = GRAPHS[name]
    links, jumps = built.to_scipy().toarray() != 0, np.eye(built.num_vertices)[0]
    degrees = links.sum(axis=1, keepdims=True)
    walk = np.where(degrees, links / np.maximum(degrees, 1), jumps)
    exact = np.linalg.solve(np.eye(len(jumps)) - 0.85 * walk.T, 0.15 * jumps)
    rounds, ranks = rounds_and_ranks(built, tol=tol, max_iter=400)
    assert np.abs(ranks - exact).sum() < tol / 0.15 + 1e-14
    assert ranks.min() >= 0 and ranks.sum() == pytest.approx(1, abs=1e-14)
    plain = np.log(tol / 2) / np.log(0.85)
    assert rounds < (0.5 if name == "grid" else 1.2) * plain


def test_no_back_end_reads_memory_that_was_never_set():
    built = GRAPHS["grid"]
    arguments = 0.85, 1e-9, 100, np.float64, False, None, None, None, True
    expected, _ = PROGRAM(built, *arguments, device="cpu", schedule="direction=push")
    for _ in range(5):
        freed = [np.full(built.num_vertices, np.nan) for _ in range(8)]
        del freed  # The run's arrays get this memory.
        ranks, _ = engine.call_untuned(PROGRAM, built, *arguments)
        np.testing.assert_allclose(ranks, expected, rtol=1e-9)


def test_the_usual_tolerance_gives_the_ranks_of_plain_rounds():
    rounds, ranks = rounds_and_ranks(GRAPHS["grid"])
    _, plain = rounds_and_ranks(GRAPHS["grid"], tol=0, max_iter=rounds - 1)
    np.testing.assert_allclose(ranks, plain, rtol=1e-12)
