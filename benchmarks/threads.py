"""What two cores can tell about many: the cost of too many threads, and the serial share of a call.

    python -m benchmarks.threads

**More threads than free cores.** The process is pinned to one core, and the pool is told of several
all the same, as when other jobs fill the cores. Each case is timed with one thread and with more.

**The serial share.** Each call is planned for 32 threads, but no helper is started, so this thread
does every piece of work in turn, and each piece is timed. What lies outside the pieces is serial.
A step can end no sooner than its longest piece, nor than its pieces shared evenly among its
threads. The sum of those times and the serial part bounds the speed-up on 32 cores. The bound is
arithmetic: it knows nothing of memory bandwidth, of atomics that collide, or of waking a thread.
"""

import argparse
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import numba
import numpy as np

from benchmarks import graphs
from phasefit import graph, threads
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.cpu import sweeps, workspace
from phasefit.graph.cpu.machine import now_ns, typed

COUNTS, REPEATS, MANY = (1, 2, 8), 5, 32

# A row for each piece of work: its nanoseconds, its step's threads, and whether it begins the step.
# The first row holds the number of the others.
PIECES = np.zeros((1 << 22, 3), np.int64)
PIECES_AT = PIECES.ctypes.data


def with_threads(count: int) -> mock._patch:
    return mock.patch.object(threads, "limits", lambda: {"benchmark": count})


def oversubscribed() -> None:
    edges = np.random.default_rng(0).integers(0, 100_000, (2, 800_000))
    built = graph.Graph.from_edges(*edges, directed=False)
    plain = {"device": "cpu", "schedule": "layout=plain"}
    cases = {
        "building": lambda: graph.Graph.from_edges(*edges, directed=False),
        "pagerank": lambda: graph.pagerank(built, **plain),
        "bfs": lambda: graph.bfs(built, 0, **plain),
        "sssp": lambda: graph.sssp(built, 0, **plain),
    }
    for name, call in cases.items():
        times: dict[int, list[float]] = {count: [] for count in COUNTS}
        for _ in range(REPEATS):
            for count in COUNTS:
                with with_threads(count):
                    times[count].append(timeit.repeat(call, number=1, repeat=2)[-1])
        one, *more = (statistics.median(times[count]) for count in COUNTS)
        ratios = ", ".join(f"{t / one:.2f}× on {n}" for n, t in zip(COUNTS[1:], more, strict=True))
        print(f"{name}: {1000 * one:.1f} ms on one thread, {ratios}")


@numba.njit(_nrt=False, no_cpython_wrapper=True)
def timed_visit(state, worker, begin, end):
    started = now_ns()
    sweeps.visit(state, worker, begin, end)
    if state.width > 1 and begin < end:
        log = typed(PIECES_AT, numba.int64)
        log[0] += 1
        row = 3 * log[0]
        log[row], log[row + 1], log[row + 2] = now_ns() - started, state.width, begin == 0


def timed_in_parallel(work: Callable, items: list) -> list:
    results = []
    for number, item in enumerate(items):
        started = time.perf_counter_ns()
        results.append(work(item))
        PIECES[0, 0] += 1
        PIECES[PIECES[0, 0]] = time.perf_counter_ns() - started, MANY, number == 0
    return results


@contextmanager
def one_thread_as_many() -> Iterator[None]:
    users = [
        module
        for name, module in sys.modules.items()
        if name.startswith("phasefit") and vars(module).get("in_parallel") is threads.in_parallel
    ]
    with ExitStack() as stack:
        stack.enter_context(with_threads(MANY))
        stack.enter_context(mock.patch.object(threads, "lend", lambda jobs, recall: None))
        stack.enter_context(mock.patch.dict(workspace.SHARED_ROUTINES, visit=timed_visit))
        for module in users:
            stack.enter_context(mock.patch.object(module, "in_parallel", timed_in_parallel))
        yield


def profile(call: Callable[[], object]) -> tuple[float, float, int, float]:
    """A call's milliseconds, its serial share, its shared steps, and the bound on its speed-up."""
    PIECES[0, 0], started = 0, time.perf_counter_ns()
    call()
    whole = time.perf_counter_ns() - started
    spent, width, begins = PIECES[1 : PIECES[0, 0] + 1].T
    steps = np.flatnonzero(begins)
    serial = whole - spent.sum()
    evenly = np.add.reduceat(spent, steps) / width[steps]
    shortest = serial + np.maximum(evenly, np.maximum.reduceat(spent, steps)).sum()
    return whole / 1e6, serial / whole, len(steps), whole / shortest


def serial_shares(subjects: dict[str, Callable[[], graph.Graph]]) -> None:
    print(f"{'':46}{'ms':>8}{'serial':>8}{'steps':>8}{'bound':>8}")
    for name, make in subjects.items():
        first = make()
        later, (source,) = graphs.anew(first), graphs.pick_sources(first, 1)
        for algorithm in ALGORITHMS:

            def call(is_first: bool, first=first, later=later, algorithm=algorithm, source=source):
                subject = graphs.anew(first) if is_first else later
                # Naming `fusion` keeps the engine from finding that one thread is as fast as these.
                plain = ",layout=plain" * (algorithm != "connected_components")
                options = {"device": "cpu", "schedule": "fusion=parallel" + plain}
                ALGORITHMS[algorithm].run(subject, *graphs.arguments(algorithm, source), **options)

            with one_thread_as_many():
                call(False)
                for label, is_first in (("first call", True), ("later call", False)):
                    runs = [profile(partial(call, is_first)) for _ in range(3)]
                    ms, serial, steps, bound = np.median(runs, axis=0)
                    case = f"{name}, {algorithm}, {label}"
                    print(f"{case:46}{ms:8.1f}{serial:8.1%}{steps:8.0f}{bound:8.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="toy graphs")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    oversubscribed()
    serial_shares(graphs.makers(*((12, 250) if options.quick else (20, 1200)), real=False))


if __name__ == "__main__":
    main()
