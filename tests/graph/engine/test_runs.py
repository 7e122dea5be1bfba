"""A run from inside: traces, trees, stepping, layouts, threads and what is compiled."""

import copy
import io
import multiprocessing
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csgraph

from phasefit import graph as graphs
from phasefit.datasets import networks
from phasefit.graph import Graph, cpu, engine, layouts
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.cpu import serial_trials
from phasefit.graph.cpu.records import STATE
from phasefit.graph.schedule.policy import Policy, Split
from tests.graph.engine import cases

PUSH, PULL = "direction=push", "direction=pull"


@pytest.fixture(scope="module")
def skewed():
    return Graph.from_edges(*networks.kronecker(14))


def trace_of(name, graph, schedule=None, source=None):
    with graphs.traced() as traces:
        answer = cases.checked_run(name, graph, schedule, source)
    return traces[0], answer


def test_a_trace_holds_each_iterations_features_choice_and_time():
    graph = cases.untidy(directed=False)
    trace, hops = trace_of("bfs", graph, [PUSH, PULL])
    degrees, reached = graph.outgoing.degrees, hops >= 0
    sizes, edges = np.bincount(hops[reached]), np.bincount(hops[reached], degrees[reached])
    unreached, unread = graph.num_vertices - sizes.cumsum(), degrees.sum() - edges.cumsum()
    ordered, shares = np.sort(degrees), degrees[degrees > 0] / degrees.sum()
    ranks = np.arange(1, len(degrees) + 1)
    expected = {
        "iteration": np.arange(len(sizes)),
        "active_vertices": sizes,
        "active_edges": edges,
        "active_vertex_ratio": sizes / graph.num_vertices,
        "active_edge_ratio": edges / degrees.sum(),
        "active_degree_mean": edges / sizes,
        "active_degree_max": [degrees[hops == level].max() for level in range(len(sizes))],
        "inactive_vertices": unreached,
        "inactive_edges": unread,
        "inactive_vertex_ratio": unreached / graph.num_vertices,
        "inactive_edge_ratio": unread / degrees.sum(),
        "inactive_degree_mean": unread / unreached,
        "edge_balance": edges / (unread + 1),
        "growth": sizes / np.r_[1, sizes[:-1]],
        "pull": np.arange(len(sizes)) % 2,
        "degree_deviation": degrees.std(),
        "degree_range": np.ptp(degrees),
        "degree_skew": (degrees**2).mean() / degrees.mean() ** 2,
        "degree_gini": (2 * ranks - len(ranks) - 1) @ ordered / (len(ranks) * ordered.sum()),
        "degree_entropy": -shares @ np.log(shares) / np.log(len(degrees)),
    }
    for feature, values in expected.items():
        np.testing.assert_allclose(trace[feature], values, rtol=1e-5, err_msg=feature)
    assert (trace["schedule"].str.contains(PULL) == trace["pull"]).all()
    assert (trace["time_s"] > 0).all() and (trace["expand_time_ratio"][1:] > 0).all()


def test_compiled_code_walks_the_trees_in_order(skewed):
    trees = [
        Split("active_vertices", 2000, PUSH, PULL),
        Split("pull", 0.5, "frontier=sorted", f"{PUSH},frontier=sorted,balance=static"),
        Split("edges", 10, "layout=plain", "layout=degree,chunk=64"),
    ]
    policy = Policy(ALGORITHMS["bfs"].program, "cpu", "duplicates=none", trees)
    layouts.layout(skewed, "degree")
    trace, _ = trace_of("bfs", skewed, policy, int(skewed.outgoing.degrees.argmax()))
    run = "layout=degree,chunk=64"
    small = f"{run},{PUSH},fusion=parallel,frontier=sorted,balance=dynamic,duplicates=none"
    large = f"{run},{PULL},fusion=parallel,frontier=queue,balance=static"  # Repaired.
    expected = np.where(trace["active_vertices"] > 2000, large, small)
    assert trace["schedule"].tolist() == expected.tolist() and len(set(expected)) == 2


@pytest.mark.parametrize("name", ALGORITHMS)
def test_a_snapshot_can_be_resumed_under_any_choice(name):
    graph, program = cases.untidy(directed=True, vertices=900), ALGORITHMS[name].program
    arguments = {"pagerank": (0.85, 0, 5), "connected_components": (), "betweenness": ([10],)}
    arguments = arguments.get(name, (10,))
    options = {"device": "cpu", "schedule": "method=propagate" if program.traits.methods else None}
    job = engine.plan(program, graph, *arguments, **options)
    run = cpu.start(job)
    while not run.finished:
        snapshot, seen = run.snapshot(), []
        for choice in (PULL, "fusion=serial", "balance=static", PULL):
            run.restore(snapshot)
            (record,) = run.advance(1, job.policy.encode(choice))
            assert record["choice"].tolist() == job.policy.encode(choice).tolist()
            seen.append(record["features"])
        assert (seen[0] == seen[-1]).all()
    found, expected = run.result(), program(graph, *arguments, **options)
    cases.assert_same(*(each[0] if isinstance(each, tuple) else each for each in (found, expected)))


def test_a_layout_is_built_once_runs_have_repaid_it_and_dies_with_its_graph():
    graph = Graph.from_edges(*networks.kronecker(14))
    policy = Policy(ALGORITHMS["bfs"].program, "cpu", trees=["layout=degree"])

    def layout_of(program, *arguments):
        options = {"device": "cpu", "schedule": Policy(program, "cpu", trees=["layout=degree"])}
        return engine.plan(program, graph, *arguments, **options).choices["layout"]

    assert layout_of(ALGORITHMS["betweenness"].program, range(5)) == "plain"
    assert layout_of(ALGORITHMS["bfs"].program, 0) == "plain"
    for _ in range(100_000):
        if not layouts.is_built(graph, "degree"):
            cases.run("bfs", graph, policy)
    assert layout_of(ALGORITHMS["bfs"].program, 0) == "degree"
    graph = copy.copy(graph)
    assert layout_of(ALGORITHMS["betweenness"].program, range(500)) == "degree"
    layout = weakref.ref(layouts.layout(graph, "degree"))
    graph = None
    assert layout() is None


@pytest.mark.parametrize("name", ["bfs", "sssp", "connected_components", "betweenness"])
def test_a_first_call_builds_no_incoming_edges_and_a_prepared_graph_has_them(name):
    graph = Graph.from_edges(*networks.kronecker(14, directed=True))
    source = int(graph.outgoing.degrees.argmax())
    first, _ = trace_of(name, graph, source=source)
    assert "incoming" not in vars(graph) and not layouts.layout(graph, "plain").has_incoming
    graphs.prepare(graph, name, device="cpu")
    assert any("incoming" in vars(getattr(each, "rows", graph)) for each in graph.cache.values())
    assert trace_of(name, graph, source=source)[0]["schedule"][0] != first["schedule"][0]


@pytest.mark.parametrize("name", ["degree", "clustered", "blocked"])
def test_a_layout_only_renumbers(name):
    graph = cases.untidy(directed=True)
    layout = layouts.layout(graph, name)
    expected = graph.to_scipy()[layout.order][:, layout.order].sorted_indices()
    assert layout.rank[layout.order].tolist() == list(range(graph.num_vertices))
    assert layout.rows.outgoing.neighbors.tolist() == expected.indices.tolist()
    assert layout.rows.outgoing.weights.tolist() == expected.data.tolist()


def test_a_run_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    graph = cases.untidy(directed=False)
    monkeypatch.setattr("phasefit.memory.limit_bytes", lambda: 1000)
    monkeypatch.setattr("phasefit.graph.cpu.pool._small", {})
    for schedule in ("layout=plain", "layout=degree"):
        with pytest.raises(ValueError, match=r"needs .* GiB"):
            cases.run("bfs", graph, schedule)


def test_python_threads_share_a_graph_and_results_outlive_later_runs(skewed):
    sources = np.argsort(-skewed.outgoing.degrees)[:24]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda s: cases.run("sssp", skewed, "fusion=parallel", s), sources))
    cases.assert_same(np.array(found), csgraph.dijkstra(skewed.to_scipy(), indices=sources))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_runs_in_parallel_too(skewed):
    arguments = ("bfs", skewed, "fusion=parallel", int(skewed.outgoing.degrees.argmax()))
    cases.checked_run(*arguments)
    child = multiprocessing.get_context("fork").Process(target=cases.checked_run, args=arguments)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_an_endless_run_can_be_interrupted():
    graph = cases.untidy(directed=True, vertices=200)
    expected = cases.checked_run("pagerank", graph, PULL)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            graphs.pagerank(graph, tol=0, max_iter=2**40, device="cpu", schedule=PULL)
    finally:
        signal.signal(signal.SIGALRM, previous)
    cases.assert_same(cases.run("pagerank", graph, PULL), expected)


def test_one_long_call_can_be_interrupted(skewed):
    @graphs.program
    def dawdle(g, steps):
        noise = g.vertex_array(np.float64)

        def stir(u, v):
            value = 0.5
            for _ in range(steps):
                value = 3.9 * value * (1 - value)
            noise[v] += value

        g.edge_map(g.vertices, stir)
        return noise

    run = cpu.start(engine.plan(dawdle, skewed, 2000, device="cpu", schedule="balance=static"))

    def interrupt_if_inside(number, frame):
        if run._state.is_long:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt_if_inside)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
            run.finish()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_slow_call_shows_a_bar_on_a_terminal(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    graph = cases.untidy(directed=True, vertices=200)
    for patience_s, is_shown in ((1000, False), (0, True)):
        monkeypatch.setattr("phasefit.progress._PATIENCE_S", patience_s)
        cases.run("pagerank", graph)
        assert ("4 iterations" in screen.getvalue()) == is_shown


def test_after_a_build_another_process_compiles_nothing():
    cpu.build(ALGORITHMS["bfs"].program)
    script = """
import sys
from numba.core import event
from phasefit import graph
from phasefit.translate.llvm import native
native.optimise = None
from tests.graph.engine import cases
cases.untidy(True, 100).incoming
with event.install_recorder("numba:compile") as compiled:
    for schedule in graph.schedules("bfs", "cpu", "layout=plain"):
        cases.checked_run("bfs", cases.untidy(True, 100), schedule)
sys.exit(len(compiled.buffer))
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(("serial_ns", "wins"), [(5, True), (9, False), (80, False)])
def test_one_thread_takes_over_small_frontiers_only_where_it_is_clearly_faster(serial_ns, wins):
    state, serial = STATE.struct(), []
    for _ in range(3000):
        serial.append(state.goes_serial)
        serial_trials.record.py_func(state, 2000 * (serial_ns if state.goes_serial else 10), 2000)
    assert np.mean(serial) > 0.9 if wins else 0 < np.mean(serial) < 0.2
