"""A first script on a small file loads nothing slow, and moves to the runtime when that pays."""

import io
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from phasefit import graph as graphs
from phasefit import progress
from phasefit.device import lazy
from phasefit.graph import engine
from phasefit.graph.serial import handover
from tests.graph.engine import cases
from tests.graph.startup.test_serial import DIAMOND, serially

SCRIPT = """
import sys
from phasefit import graph
numbered, named = graph.read("numbers.txt"), graph.read("names.csv")
print(graph.bfs(numbered, 1), graph.sssp(numbered, 1), graph.pagerank(numbered).argmax())
print(graph.connected_components(named), graph.triangles(named), graph.communities(named))
print(sorted({"numba", "pandas", "scipy"} & sys.modules.keys()))
"""


def test_a_first_script_needs_no_numba_pandas_or_scipy(tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2 5\n2 3 1\n1 3 9\n")
    (tmp_path / "names.csv").write_text("source,target\nana,bo\nbo,cy\ncy,ana\n")
    variables = os.environ | {"PHASEFIT_CACHE": "cache", "PHASEFIT_SMALL_GRAPH_EDGES": ""}
    command = [sys.executable, "-c", SCRIPT]
    assert subprocess.check_output(
        command, cwd=tmp_path, env=variables, text=True
    ).splitlines() == [
        "[0 1 1] [0. 5. 6.] 2",
        "['ana' 'ana' 'ana'] [1 1 1] ['ana' 'ana' 'ana']",
        "[]",
    ]


@pytest.fixture
def goes_to_runtime(monkeypatch):
    """In a process that seems not to have loaded the runtime: whether a PageRank uses it."""
    graph, started = cases.untidy(directed=True, vertices=300), []
    expected = {
        rounds: graphs.pagerank(graph, 0.85, 0, rounds, device="cpu") for rounds in (3, 3000)
    }
    runtime = engine.backend("cpu")
    monkeypatch.setattr(engine, "backend", lambda device: started.append(device) or runtime)
    monkeypatch.setattr(engine, "_MOST_UNTUNED", 0)
    monkeypatch.setattr(lazy, "SMALL_GRAPH_EDGES", 10**6)
    monkeypatch.delitem(sys.modules, "phasefit.graph.cpu")
    monkeypatch.setattr(handover, "_spent_s", 0.0)
    monkeypatch.setattr(handover, "_long_calls", {})
    monkeypatch.setattr(handover, "_is_cached", lambda: False)
    for name in "_LOAD_S", "_COMPILE_S", "_LONG_CALL_S":
        monkeypatch.setattr(handover, name, 1e6)

    def call(rounds=3, schedule=None):
        started.clear()
        ranks = graphs.pagerank(graph, 0.85, 0, rounds, device="cpu", schedule=schedule)
        cases.assert_same(ranks, expected[rounds])
        return bool(started)

    return call


def test_a_second_call_loads_a_runtime_that_is_cached(goes_to_runtime, monkeypatch):
    monkeypatch.setattr(handover, "_is_cached", lambda: True)
    assert [goes_to_runtime(), goes_to_runtime()] == [False, True]


def test_only_long_calls_repay_compiling_the_runtime(goes_to_runtime, monkeypatch):
    assert not any(goes_to_runtime() for _ in range(5))
    monkeypatch.setattr(handover, "_LONG_CALL_S", 0)
    assert [goes_to_runtime() for _ in range(3)] == [False, False, True]
    assert not goes_to_runtime(schedule="fusion=serial")


def test_a_run_that_takes_too_long_starts_again_in_the_runtime(goes_to_runtime, monkeypatch):
    monkeypatch.setattr(handover, "_COMPILE_S", 0)
    assert goes_to_runtime(rounds=3000)
    assert handover._spent_s > 0


def test_a_schedule_a_trace_or_prepare_asks_for_the_runtime(goes_to_runtime):
    assert goes_to_runtime(schedule="direction=pull")
    assert goes_to_runtime(schedule="")
    with graphs.traced():
        assert goes_to_runtime()
    assert not goes_to_runtime()
    graphs.prepare(DIAMOND, "bfs", device="cpu")
    assert goes_to_runtime()


def test_ctrl_c_stops_a_serial_run_that_would_never_end():
    with serially():
        graphs.pagerank(DIAMOND, device="cpu")
        timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            timer.start() or graphs.pagerank(DIAMOND, tol=0, max_iter=2**60, device="cpu")


def test_work_that_reports_nothing_gets_a_bar_too(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_PATIENCE_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    deadline = time.monotonic() + 60
    with progress.if_slow("compiling"):
        while "compiling" not in screen.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.05)
