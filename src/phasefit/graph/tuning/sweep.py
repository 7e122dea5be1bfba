"""Sweeps one graph: writes the features and the time of every candidate to a Parquet table."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit import tables
from phasefit.errors import FormatError
from phasefit.files import StrPath
from phasefit.graph import algorithms as known
from phasefit.graph.backend import backend
from phasefit.graph.programs import Program
from phasefit.graph.schedule import models
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.storage import Graph
from phasefit.graph.templates import Template
from phasefit.graph.tuning import corpus, spaces
from phasefit.graph.tuning.stages import StageSweep
from phasefit.graph.tuning.workload import CLEAR_LOSS, Workload, program_of, typical_source
from phasefit.results import tuner

Row = dict[str, Any]

REAL = "real"  # The family of graphs from outside the corpus.
_PAGERANK_ROUNDS = 4  # All rounds do the same work, so a few are enough.
# A graph gets more repeats below each of these sizes, since its timings are cheaper and noisier.
_SMALL_EDGES = (100_000, 1_000_000)


def sweep_corpus_graph(name: str, output: StrPath, **options: Any) -> None:
    """`sweep_graph` for one of `corpus.names()`."""
    sweep_graph(corpus.build(name), output, name, corpus.CORPUS[name].family, **options)


def sweep_graph(
    graph: Graph,
    output: StrPath,
    name: str,
    family: str = REAL,
    *,
    device: str = "auto",
    algorithms: Sequence[str | Program | Template] = tuple(known.ALGORITHMS),
    repeats: int = 3,
) -> None:
    """Write the graph's SWEEP table. An interrupted call resumes after its last whole algorithm.

    `algorithms` may hold programs, which run with their default arguments. SSSP is left out
    where a weight is negative.
    """
    machine = models.this_machine(devices.resolve(device))
    output = Path(output)
    unfinished = output.with_name(f".{output.name}.unfinished")
    identity = [name, family, *machine, repeats, _checksum(graph)]
    programs = {program.name: program for program in map(program_of, algorithms)}
    rows = [row for row in _resumed(unfinished, identity) if row["algorithm"] in programs]
    weights = graph.outgoing.weights
    skipped = {"sssp"} if weights is not None and weights.min(initial=0) < 0 else set()
    skipped |= {row["algorithm"] for row in rows}
    repeats *= 1 + sum(len(graph.outgoing.neighbors) < edges for edges in _SMALL_EDGES)
    for algorithm in (algorithm for algorithm in programs if algorithm not in skipped):
        workload = Workload(programs[algorithm], graph, machine.device, rounds=_PAGERANK_ROUNDS)
        backend(machine.device).build(workload.program)
        shared = {"graph": name, "family": family, "algorithm": algorithm, **machine._asdict()}
        shared["depth"] = typical_source(graph, machine.device)[1]
        rows += [shared | row for row in _sweep(workload, max(repeats, 2))]
        tuner.SWEEP.write(unfinished, rows, identity=identity)
    tuner.SWEEP.write(output, rows, device=machine.device_name)
    unfinished.unlink(missing_ok=True)


def _sweep(workload: Workload, repeats: int) -> Iterator[Row]:
    """Yield SWEEP rows. Each whole-run pattern is fixed in turn, and then the stages are timed."""
    run_choices = ""
    for pattern, options in spaces.by_run(workload.traits, workload.device).items():
        jobs = {
            option: workload.untrained(spaces.joined(run_choices, option)) for option in options
        }
        if pattern == "method":  # Propagation can take very long. Going last, it can be stopped.
            jobs = dict(reversed(jobs.items()))
        features = _named(jobs[options[0]].features)
        times = workload.race(jobs, repeats)
        fastest = {option: min(times[option]) for option in options if times[option]}
        winner = min(fastest, key=fastest.__getitem__)
        for option in options:
            time_s = fastest.get(option, CLEAR_LOSS * fastest[winner])
            row = {"scope": pattern, "stage": 0, "weight": 1.0, "choice": option}
            yield row | features | {"time_s": time_s, "repeats": len(times[option])}
        run_choices = spaces.joined(run_choices, winner)
    candidates = spaces.iteration_candidates(workload.traits, workload.device)
    sweep = StageSweep(workload, run_choices, candidates, repeats)
    for number, stage in enumerate(sweep.stages()):
        row = {"scope": "iteration", "stage": number, "iterations": stage.iterations}
        row |= _named(stage.features) | {"weight": stage.weight}
        for choice, time_s, count in zip(candidates, stage.seconds, stage.repeats, strict=True):
            yield row | {"choice": choice, "time_s": time_s, "repeats": count}


def _named(features: np.ndarray) -> Row:
    return {name: float(features[FEATURES.index(name)]) for name in tuner.FEATURES}


def _checksum(graph: Graph) -> list[int]:
    return [graph.directed, *(zlib.crc32(part.data) for part in graph.outgoing.arrays.values())]


def _resumed(unfinished: Path, identity: list[Any]) -> list[Row]:
    """Return the rows of an interrupted sweep, if it was of the same graph and settings."""
    try:
        if tables.provenance(unfinished).get("identity") == identity:
            return tuner.SWEEP.read_arrow(unfinished).to_pylist()
    except (FileNotFoundError, FormatError):
        pass  # Then the sweep starts afresh.
    return []
