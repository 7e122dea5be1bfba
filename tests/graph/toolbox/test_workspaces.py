"""A workspace that one graph has used gives right answers on the next."""

import weakref

import numpy as np
import pytest

from phasefit import graph, registry
from phasefit.graph import Graph
from phasefit.graph.cpu import pool


def random_graph(vertices, degree, directed):
    random = np.random.default_rng(vertices + degree)
    ends = random.integers(vertices, size=(2, vertices * degree))
    return Graph.from_edges(*ends, random.random(vertices * degree), vertices, directed)


@pytest.mark.parametrize(
    ("name", "arguments", "schedule"),
    [
        ("bfs", (0,), "direction=pull"),
        ("sssp", (0,), "direction=push"),
        ("triangles", (), "fusion=parallel"),
        ("strong_components", (), "direction=pull"),
    ],
)
def test_graphs_of_one_size_class_take_turns(name, arguments, schedule):
    algorithm = registry.find(name)
    for shape in [(250, 6, True), (130, 3, False), (250, 9, True), (200, 2, True), (255, 4, False)]:
        built = random_graph(*shape)
        answer = algorithm.run(built, *arguments, device="cpu", schedule=schedule)
        algorithm.verify(built, answer, *arguments)


def test_the_pool_is_bounded_and_keeps_no_graph_alive(monkeypatch):
    monkeypatch.setattr(pool, "_small", {})
    monkeypatch.setattr(pool, "_MOST_BYTES", 600_000)
    for bits in range(4, 12):
        built = random_graph(2**bits, 2, True)
        graph.bfs(built, 0, device="cpu", schedule="direction=pull")
        assert 0 < sum(space.nbytes for kept in pool._small.values() for space in kept) <= 600_000
    rows, built = weakref.ref(built.outgoing), None
    assert rows() is None


def test_a_large_workspace_is_kept_with_its_graph(monkeypatch):
    monkeypatch.setattr(pool, "_small", {})
    monkeypatch.setattr(pool, "_MOST_BYTES_EACH", 0)
    made, make = [], pool.Workspace
    monkeypatch.setattr(pool, "Workspace", lambda *a: made.append(space := make(*a)) or space)
    built = random_graph(100, 3, False)
    for source in range(3):
        graph.bfs(built, source, device="cpu", schedule="direction=push")
    space, built = weakref.ref(made.pop()), None
    assert not made and space() is None
