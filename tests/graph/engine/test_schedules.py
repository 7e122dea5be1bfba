"""Every valid schedule gives the same answer, and an invalid one is refused by name."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phasefit import graph as graphs
from phasefit.datasets import networks, spatial
from phasefit.graph import Graph, cpu, engine
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.cpu import workspace
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.patterns import PER_RUN, candidates
from phasefit.graph.schedule.text import parse
from tests.graph.engine import cases


@pytest.fixture(params=[2, 5], ids="{}threads".format)
def threads(request, monkeypatch):
    """More threads than cores, too: their workers are then often taken back."""
    monkeypatch.setattr(engine, "thread_count", lambda: request.param)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_fixed_schedule_gives_the_verified_answer(name, directed):
    graph = cases.untidy(directed)
    expected = cases.checked_run(name, graph)
    for schedule in graphs.schedules(name, "cpu"):
        cases.assert_same(cases.run(name, graph, schedule), expected, schedule)


@st.composite
def small_graphs(draw):
    vertices = draw(st.sampled_from([1, 2, 5, 63, 64, 65, 128, 700]))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    edges = draw(st.sampled_from([0, 1, 2, 12])) * vertices
    tails = (vertices * random.random(edges) ** draw(st.sampled_from([1, 4]))).astype(int)
    weights = draw(st.sampled_from([None, random.integers(0, 5, edges), random.random(edges)]))
    heads = random.integers(0, vertices, edges)
    return Graph.from_edges(tails, heads, weights, vertices, draw(st.booleans()))


def switches(name, random):
    """Random schedules that share a run's own choices."""
    offered = candidates(ALGORITHMS[name].program, "cpu")
    run = ",".join(f"{key}={random.choice(offered[key])}" for key in PER_RUN if key in offered)
    chunk = random.choice([1, 7, 64, 5000])
    return [
        f"{each},chunk={chunk}" for each in random.choices(graphs.schedules(name, "cpu", run), k=7)
    ]


@pytest.mark.parametrize("name", ALGORITHMS)
@settings(max_examples=60)
@given(graph=small_graphs(), random=st.randoms(use_true_random=True))
def test_random_switches_on_random_graphs(name, graph, random):
    cases.checked_run(name, graph, switches(name, random), random.randrange(graph.num_vertices))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_random_switches_where_threads_really_race(name, threads):
    generator = Random(name)
    for edges in (networks.kronecker(16, 4, directed=True), spatial.grid(70)):
        graph = Graph.from_edges(*edges)
        source = int(graph.outgoing.degrees.argmax())
        expected = cases.checked_run(name, graph, source=source)
        for _ in range(8):
            script = switches(name, generator)
            cases.assert_same(cases.run(name, graph, script, source), expected, script)


def test_duplicates_may_overrun_the_queue():
    # Every sender improves on the one before it, so each target is queued once per sender.
    senders, targets = np.meshgrid(np.arange(1, 101), np.arange(101, 201))
    tails = np.concatenate([np.zeros(100, int), senders.ravel(), [200]])
    heads = np.concatenate([np.arange(1, 101), targets.ravel(), [201]])
    graph = Graph.from_edges(tails, heads, np.where(tails == 0, 1, 1 - tails / 1e6))
    sssp, schedule = ALGORITHMS["sssp"], "direction=push,fusion=serial,duplicates=none"
    job = engine.plan(sssp.program, graph, 0, device="cpu", schedule=schedule)
    run = cpu.start(replace(job, window=np.inf))
    sizes = run.advance(9)["features"][:, FEATURES.index("active_vertices")]
    assert 202 < sizes[2] < 100 * 100 / 2, "past the graph's size, repeats are dropped"
    sssp.verify(graph, run.result(), 0)


def test_old_schedules_may_name_a_choice_that_is_no_longer_searched():
    graph = cases.untidy(directed=True, vertices=200)
    cases.checked_run("bfs", graph, "direction=push,duplicates=claim,writes=buffered")
    cases.checked_run("betweenness", graph, "fusion=parallel,balance=edges,duplicates=bitmap")
    listed = " ".join(graphs.schedules("bfs", "cpu"))
    assert not any(each in listed for each in ("writes", "balance=edges", "duplicates=bitmap"))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_offsets_of_64_bits(name, monkeypatch):
    monkeypatch.setattr(workspace, "NARROW_EDGES", 0)
    graph = cases.untidy(directed=True, vertices=500)
    for direction in ("push", "pull"):
        cases.checked_run(name, graph, f"direction={direction},fusion=parallel,balance=dynamic")


def test_the_list_has_every_candidate_once_and_in_a_form_that_parses():
    for name, algorithm in ALGORITHMS.items():
        listed = graphs.schedules(name, "cpu")
        assert len(set(listed)) == len(listed)
        used = {item for text in listed for item in parse(text, algorithm.program, "cpu").items()}
        offered = candidates(algorithm.program, "cpu")
        assert used == {(pattern, each) for pattern in offered for each in offered[pattern]}


def test_a_partial_schedule_stands_and_the_rest_is_chosen():
    graph = Graph.from_edges(*networks.kronecker(12))
    source = int(graph.outgoing.degrees.argmax())
    with graphs.traced() as traces:
        for schedule in (" Frontier = Bitmap, ", "frontier=sorted"):
            cases.checked_run("bfs", graph, schedule, source)
    bitmap, in_order = (trace["schedule"] for trace in traces)
    assert bitmap.str.contains("frontier=bitmap").all()
    assert bitmap.str.contains("direction=pull").any()
    assert in_order.str.contains("direction=push,.*frontier=sorted").all(), "pull cannot sort"


@pytest.mark.parametrize(
    ("name", "schedule", "message"),
    [
        ("bfs", "direction=pull,frontier=sorted", "direction=pull cannot go with frontier=sorted"),
        ("bfs", "direction=sideways", "direction=sideways is not a choice.*push, pull"),
        ("bfs", "directon=pull", "directon=pull is unknown"),
        ("bfs", "pull", "as pattern=choice"),
        ("bfs", "direction=pull,direction=push", "both pull and push"),
        ("bfs", "balance=warp", "balance=warp is not a choice for bfs on cpu"),
        ("bfs", "stepping=widen", "stepping=widen does not apply to bfs"),
        ("bfs", "chunk=0", "chunk=0 must be"),
        ("bfs", {"direction": "pull"}, "a schedule is text"),
        ("bfs", ["layout=plain", "layout=degree"], "layout holds for a whole run"),
        ("betweenness", "duplicates=none", "duplicates=none is not a choice for betweenness"),
        ("connected_components", "layout=degree", "layout=degree does not apply"),
    ],
)
def test_an_invalid_schedule_is_refused_by_name(name, schedule, message):
    with pytest.raises(ValueError, match=message):
        cases.run(name, Graph.from_edges([0], [1]), schedule)
