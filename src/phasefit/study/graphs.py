"""Builds, sweeps, runs and ablates one algorithm on one prepared graph."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from phasefit import graph, phase, registry, tune
from phasefit.errors import InputError, TranslationError
from phasefit.files import StrPath
from phasefit.graph import preparation
from phasefit.graph.backend import backend
from phasefit.graph.schedule import patterns, text
from phasefit.graph.tuning import models
from phasefit.results.pipeline import ABLATIONS, AUTOTUNED, SWEEPS, TIMINGS
from phasefit.results.tuner import TRACE
from phasefit.study import answers, timings
from phasefit.study.baselines import Baselines
from phasefit.study.cases import Case, device_of
from phasefit.study.config import Entry
from phasefit.study.job import log
from phasefit.study.race import Contender, Row, race

_SPARE_SOURCES = 8  # Drawn beyond those wanted, to replace any in a tiny component.

# An ablation turns a pattern off by fixing it to what a basic implementation would do.
_BASIC_CHOICES = {
    "method": "propagate",
    "layout": "plain",
    "direction": "push",
    "frontier": "queue",
    "duplicates": "claim",
    "stepping": "keep",
}
_TURNED_OFF = {
    "cpu": _BASIC_CHOICES | {"fusion": "parallel", "balance": "static"},
    "cuda": _BASIC_CHOICES | {"fusion": "launch", "balance": "thread", "writes": "vertex"},
}

Id = int | str
Sources = int | Sequence[Id]
Options = Mapping[str, Any]


def build(algorithm: str, device: str, output: StrPath) -> None:
    chosen = registry.find(algorithm)
    device = device_of(chosen, device)

    def compile_kernels() -> None:
        if chosen.program is not None:
            # One that cannot be translated without its real arguments is left to the sweep.
            with suppress(TranslationError):
                backend(device).build(chosen.program)
        elif not registry.is_users(algorithm):
            chosen.run(graph.Graph.from_edges([0], [1]), device=device)

    timings.record_build(output, algorithm, device, compile_kernels)


def sweep(
    prepared: StrPath,
    output: StrPath,
    *,
    algorithm: str,
    device: str,
    sources: Sources,
    options: Options,
    swept: Sequence[str],
    trials: int,
    repeats: int,
    thread_counts: Sequence[int],
    **labels: Any,
) -> None:
    """Time the autotuner and every mix of the `swept` patterns, and tune the winner further."""
    with phase("load"):
        case = next(iter(_cases(algorithm, graph.Graph.load(prepared), device, sources, options)))
    rows: list[Row] = []
    for threads in thread_counts:
        if case.algorithm.program is None:
            rows += timings.sweep_code(case, threads, trials, repeats)
        else:
            rows += _sweep_schedules(case, swept, threads, repeats)
    timings.write(SWEEPS, output, rows, case.device, algorithm, **labels)


def run(
    prepared: StrPath,
    sweep: StrPath,
    times: StrPath,
    answer: StrPath,
    *,
    algorithm: str,
    sources: Sources,
    options: Options,
    repeats: int,
    thread_counts: Sequence[int],
    baselines: Sequence[Entry] = (),
    **labels: Any,
) -> None:
    """Race the sweep's winners and the baselines from each source, and keep every answer."""
    device, choices = timings.winners(sweep, thread_counts)
    loaded = graph.Graph.load(prepared)
    rows: list[Row] = []
    arrays = {"id": loaded.ids}
    with phase("run"), Baselines(baselines, loaded, times) as others:
        for case in _cases(algorithm, loaded, device, sources, options):
            ours = [case.contender(choice, threads) for threads, choice in choices.items()]
            rows += race([*ours, *others.contenders(case, thread_counts)], repeats)
            arrays |= _columns(case)
    with phase("save"):
        schedule = choices[max(choices)]
        answers.write(answer, arrays, loaded.num_vertices, "vertex_values", schedule=schedule)
        timings.write(TIMINGS, times, rows, device, algorithm, size=loaded.num_edges, **labels)


def ablate(
    prepared: StrPath,
    output: StrPath,
    *,
    algorithm: str,
    device: str,
    sources: Sources,
    options: Options,
    repeats: int,
    thread_counts: Sequence[int],
    **labels: Any,
) -> None:
    """Race the autotuner against itself with each pattern turned off in turn."""
    if (program := registry.find(algorithm).program) is None:
        ABLATIONS.write(output, [], not_run=f"{algorithm} has no schedules.")
        return
    rows: list[Row] = []
    for case in _cases(algorithm, graph.Graph.load(prepared), device, sources, options):
        offered = patterns.candidates(program, case.device)
        # An empty schedule asks for the autotuner even on a graph too small to be tuned by default.
        contenders = [case.contender("", max(thread_counts))]
        for pattern, plain in _TURNED_OFF[case.device].items():
            if plain in offered.get(pattern, ()) and len(offered[pattern]) > 1:
                schedule = [f"{pattern}={plain}"]
                contenders += _applicable(case, schedule, max(thread_counts), without=pattern)
        rows += race(contenders, repeats)
    timings.write(ABLATIONS, output, rows, case.device, algorithm, **labels)


def trace(
    prepared: StrPath,
    output: StrPath,
    *,
    algorithm: str,
    dataset: str,
    device: str,
    sources: Sources,
    options: Options,
    parameters: str = "",
) -> None:
    """Record the frontier, choice and time of each iteration of one warm run."""
    case = next(iter(_cases(algorithm, graph.Graph.load(prepared), device, sources, options)))
    for _ in range(2):  # The run after the first may build a layout.
        with graph.traced() as runs:
            case.run(AUTOTUNED)
    if not sum(map(len, runs)):
        TRACE.write(output, [], not_run=f"{algorithm} runs no iterations of the graph engine.")
        return
    found = pd.concat(runs, ignore_index=True)
    table = found[["active_vertices", "active_edges"]].astype(np.int64)
    table = table.assign(iteration=found.index, choice=found.schedule, time_s=found.time_s)
    for pattern in ("direction", "fusion"):
        table[pattern] = found.schedule.str.extract(rf"\b{pattern}=(\w+)")[0].fillna("any")
    table = table.assign(graph=dataset, algorithm=f"{algorithm} {parameters}".strip())
    TRACE.write(output, table, chosen_by=models.find(case.device).reason)


def _cases(
    name: str, loaded: graph.Graph, device: str, sources: Sources, options: Options
) -> Iterable[Case]:
    """Yield a case for each source, or a single one if the algorithm takes no source."""
    algorithm = registry.find(name)
    algorithm.check_options(options)
    preparation.expect_many_runs(loaded)  # So that no layout is built in the middle of the timings.
    options, device = algorithm.with_own_ids(loaded, options), device_of(algorithm, device)
    if not (start := algorithm.start):
        yield Case(algorithm, loaded, device, options, loaded.num_edges)
        return
    for source in _sources(loaded, sources, device):
        arguments = {start: [source] if algorithm.vertex_parameters[start] else source}
        hops = graph.bfs(loaded, source, device=device)
        if "target" in algorithm.options:
            arguments["target"] = loaded.ids[hops.argmax()]
        label = {"source_name" if loaded.named else "source": source}
        yield Case(
            algorithm, loaded, device, arguments | options, _edges_reached(loaded, hops), **label
        )


def _columns(case: Case) -> dict[str, np.ndarray]:
    """Return the answer by column. A path becomes each vertex's step on it, or -1 off the path."""
    answer, name = case.answer, case.algorithm.column
    if case.algorithm.gives_path:
        answer = np.full(case.data.num_vertices, -1)
        answer[case.data.ids.searchsorted(case.answer)] = np.arange(len(case.answer))
    source = case.labels.get("source", case.labels.get("source_name"))
    suffix = "" if source is None else f"_from_{source}"
    return {part + suffix: array for part, array in answers.parts(answer, name).items()}


def _sweep_schedules(case: Case, swept: Sequence[str], threads: int, repeats: int) -> list[Row]:
    """Race the schedules, and then the winner with each chunk size or other parameter."""
    with phase("schedules"):
        contenders = _applicable(case, [AUTOTUNED, *_schedules(case, swept)], threads)
        rows = race(contenders, repeats, drop_losers=True)
    with phase("numbers"):
        best = timings.fastest(contenders).labels["choice"]
        named = [] if best == AUTOTUNED else [best]
        numbers = map(text.write, tune.grid(patterns.PARAMETERS[case.device]))
        finalists = [best, *(",".join([*named, each]) for each in numbers)]
        return rows + race(_applicable(case, finalists, threads), repeats, drop_losers=True)


def _applicable(
    case: Case, schedules: Iterable[str], threads: int, **labels: str
) -> list[Contender]:
    """Return contenders for the valid schedules. An option such as `weighted` may rule some out."""
    contenders = []
    for schedule in schedules:
        try:
            contenders.append(case.contender(schedule, threads, **labels))
        except InputError as error:
            if not str(error).startswith("schedule:"):
                raise
            log.info("Left out: %s", error)
    return contenders


def _schedules(case: Case, swept: Sequence[str]) -> list[str]:
    """Return every valid mix of the choices of the `swept` patterns."""
    offered = patterns.candidates(case.algorithm.program, case.device)
    space = {pattern: offered[pattern] for pattern in offered if pattern in swept}
    if "method" in offered:
        # Some methods ignore the direction and the frontier, so the method is always swept too.
        space = {"method": offered["method"], **space}
    valid = (each for each in tune.grid(space) if not patterns.conflict(each, case.device))
    return list(filter(None, dict.fromkeys(map(text.write, valid))))


def _sources(loaded: graph.Graph, wanted: Sources, device: str) -> list[Id]:
    """Return the given source ids, or draw that many, avoiding tiny components."""
    if not isinstance(wanted, int):
        return list(dict.fromkeys(map(loaded.parse_id, wanted)))
    senders = loaded.ids[loaded.outgoing.degrees > 0]
    if not len(senders):
        raise InputError("the graph has no edges, so there is nothing to time")
    drawn = np.random.default_rng(0).permutation(senders)[: wanted + _SPARE_SOURCES].tolist()
    reach = {each: _edges_reached(loaded, graph.bfs(loaded, each, device=device)) for each in drawn}
    farthest = max(reach.values())
    return sorted(drawn, key=lambda source: reach[source] < farthest / 2)[:wanted]


def _edges_reached(loaded: graph.Graph, hops: np.ndarray) -> int:
    """Count the edges that a search reaches, as Graph500 does: an undirected edge counts once."""
    stored = int(loaded.outgoing.degrees[hops >= 0].sum())
    return stored if loaded.directed else (stored + 1) // 2
