"""The steps that the sweep and run rules of graphs and of tables share."""

import json
import platform
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numba

from phasefit import device as devices
from phasefit import phase, tune
from phasefit.files import StrPath
from phasefit.results.pipeline import AUTOTUNED, BUILDS, SWEEPS
from phasefit.study import plan
from phasefit.study.cases import Case
from phasefit.study.job import log
from phasefit.study.race import Contender, Row, race
from phasefit.tables import Schema


def record_build(path: StrPath, algorithm: str, device: str, build: Callable[[], object]) -> None:
    with phase("compile"):
        build_s = tune.measure(build, repeats=1, warmups=0).median_s
    row = {"algorithm": algorithm, "device": device, "build_s": build_s}
    BUILDS.write(path, [row], device=devices.describe(device))


def sweep_options(
    space: tune.Space, contender: Callable[[str], Contender], trials: int, repeats: int
) -> list[Row]:
    """Search a kernel's options by quick timings, and then race all that the search visited."""
    visited: list[Contender] = []

    def evaluate(options: tune.Choice, _: float) -> tune.Timing:
        visited.append(contender(json.dumps(options)))
        return tune.Timing((visited[-1].time(), visited[-1].time()))

    with phase("options"):
        tune.search(space, evaluate, trials)
        return race(visited, repeats, drop_losers=True)


def sweep_code(case: Case, threads: int, trials: int, repeats: int) -> list[Row]:
    """Sweep an algorithm without schedules: a reduction's options, or a function as it is."""
    if not case.algorithm.is_reduction:
        return race([case.contender(AUTOTUNED, threads)], repeats)
    call = case.call(AUTOTUNED)
    space = case.algorithm.run.space(*call.args, **call.keywords)  # type: ignore[attr-defined]
    return sweep_options(space, lambda choice: case.contender(choice, threads), trials, repeats)


def fastest(contenders: Iterable[Contender]) -> Contender:
    return min(contenders, key=lambda each: statistics.median(row["time_s"] for row in each.rows))


def winners(sweep: StrPath, thread_counts: Iterable[int]) -> tuple[str, dict[int, str]]:
    """Return a sweep's device, and the fastest choice for each number of threads.

    A number that was not swept gets the choice of the nearest that was.
    """
    swept = SWEEPS.read(sweep)
    medians = swept.groupby(["threads", "choice"])["time_s"].median()
    nearest = {
        count: min(swept.threads, key=lambda threads: abs(threads - count))
        for count in thread_counts
    }
    return swept.device[0], {count: medians[near].idxmin() for count, near in nearest.items()}


def write(
    schema: Schema, path: StrPath, rows: Sequence[Row], device: str, algorithm: str, **labels: Any
) -> None:
    """Write timings with their processor and provenance, and warn if any was disturbed."""
    processor = " with ".join(dict.fromkeys(map(devices.describe, ("cpu", device))))
    shared = {"device": device, "processor": processor, "algorithm": algorithm, **labels}
    schema.write(
        path,
        [shared | row for row in rows],
        device=devices.describe(device),
        python=platform.python_version(),
        numba=numba.__version__,
        modules=plan.code_of([algorithm]),
    )
    if schema is not SWEEPS and (disturbed := sum(row["disturbed"] for row in rows)):
        log.warning(
            "%s: %d of %d repeats shared their cores with other work, and are flagged.",
            *(path, disturbed, len(rows)),
        )
