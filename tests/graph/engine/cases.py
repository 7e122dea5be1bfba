"""Graphs, and a checked run, for the engine's tests."""

import numpy as np

from phasefit.graph import Graph
from phasefit.graph.algorithms import ALGORITHMS


def untidy(directed, vertices=6000, seed=0):
    """Hubs longer than a batch, short rows, a tail, loops, zero weights, islands, gaps in ids."""
    random = np.random.default_rng(seed)
    core = vertices - 60
    spokes, tail = np.arange(1, core, 2), np.arange(core - 1, core + 20)
    tails = [(core * random.random(4 * core) ** 3).astype(int), 0 * spokes + 4, spokes, tail]
    heads = [random.integers(0, core, 4 * core), spokes, 0 * spokes + 6, tail + 1]
    ends = np.hstack(
        [[np.concatenate(tails), np.concatenate(heads)], [[9, core + 30], [9, core + 31]]]
    )
    ids = 3 * np.arange(vertices) + 10
    weights = random.integers(0, 40, ends.shape[1]) / 4
    return Graph.from_edges(*ids[ends], weights, directed=directed, ids=ids)


def arguments(name, graph, source):
    other = int(graph.ids[graph.num_vertices // 2])
    special = {
        "pagerank": (0.85, 0, 4),
        "connected_components": (),
        "betweenness": ([source, other],),
    }
    return special.get(name, (source,))


def run(name, graph, schedule=None, source=None, device="cpu"):
    source = int(graph.ids[0]) if source is None else source
    return ALGORITHMS[name].run(
        graph, *arguments(name, graph, source), device=device, schedule=schedule
    )


def checked_run(name, graph, schedule=None, source=None):
    source = int(graph.ids[0]) if source is None else source
    answer = run(name, graph, schedule, source)
    ALGORITHMS[name].verify(graph, answer, *arguments(name, graph, source))
    return answer


def assert_same(answer, expected, note=""):
    assert answer.dtype == expected.dtype
    np.testing.assert_allclose(answer, expected, rtol=1e-11, atol=0, err_msg=str(note))
