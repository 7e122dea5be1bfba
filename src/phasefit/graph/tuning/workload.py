"""Runs one program on one graph under any schedule, times it, and checks every answer."""

import functools
import math
import time
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from phasefit import device as devices
from phasefit.errors import InputError
from phasefit.graph import algorithms, engine, preparation
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.algorithms.checks import WrongAnswerError
from phasefit.graph.algorithms.weights import refuse_negative_weights
from phasefit.graph.backend import Job, Run, backend
from phasefit.graph.programs import Program
from phasefit.graph.schedule.policy import Policy
from phasefit.graph.schedule.rules import rules_of_thumb
from phasefit.graph.schedule.traits import Traits
from phasefit.graph.storage import Graph
from phasefit.graph.templates import Template

Key = TypeVar("Key")

CLEAR_LOSS = 3.0  # A candidate this many times slower than the leader cannot win by luck.
_JITTER_S = 0.002  # What a busy machine may add to any run.
_FINALIST_RATIO = 1.25  # A short race repeats only the jobs within this factor of the leader.
_DAMPING = 0.85
_TRIAL_SOURCES = 3


class Workload:
    """A program with its arguments. Its source is a typical vertex unless one is given.

    `rounds` is the length of a PageRank run.
    """

    def __init__(
        self,
        algorithm: str | Program | Template,
        graph: Graph,
        device: str = "auto",
        source: int | str | None = None,
        rounds: int = 20,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        if not engine.checked(graph).num_edges:
            raise InputError("a graph without edges gives nothing to tune")
        self.graph, self.program = graph, program_of(algorithm)
        self.device, name = devices.resolve(device), self.program.name
        is_ours = name in ALGORITHMS and ALGORITHMS[name].program is self.program
        self._has_verifier = is_ours and not arguments
        self._arguments: dict[str, Any] = {}
        if {"vertex", "vertices"} & {*self.program.roles.values()}:
            source = typical_source(graph, self.device)[0] if source is None else source
            self._arguments = self.program.from_sources([source])
        if is_ours and name == "pagerank":
            self._arguments = {"damping": _DAMPING, "tol": 0.0, "max_iter": rounds}
        if is_ours and name == "sssp":
            refuse_negative_weights(graph, name)
        self._arguments |= arguments or {}
        self.traits = self.program.bind(graph, (), self._arguments)[0].traits
        preparation.expect_many_runs(graph)
        self._expected: tuple[Any, ...] | None = None

    def plan(self, schedule: engine.Schedule) -> Job:
        options: dict[str, Any] = {"device": self.device, "schedule": schedule}
        return engine.plan(self.program, self.graph, **options, **self._arguments)

    def untrained(self, schedule: str) -> Job:
        """Return a job whose open choices are made by the rules of thumb, and not by a model."""
        return self.plan(_untrained(self.traits, self.device, schedule))

    def start(self, job: Job) -> Run:
        return backend(self.device).start(job)

    def check(self, result: Any) -> None:
        """Raise unless an answer equals the first one. For our algorithms, that one is verified."""
        parts = result if isinstance(result, tuple) else (result,)
        if self._expected is None:
            self._verify(parts[0])
            self._expected = parts
        for found, expected in zip(parts, self._expected, strict=True):
            if isinstance(found, np.ndarray) and not _agree(found, expected):
                raise WrongAnswerError(
                    f"two schedules of {self.program.name} gave different answers"
                )

    def time(self, job: Job) -> float:
        """Return the seconds of a whole run, from setting up its values to having its answer.

        A GPU is timed by its own events, since the host's work and the copy of the answer take
        longer than many runs and are the same under every schedule.
        """
        if self.device == "cuda":
            run = self.start(job)
            elapsed = devices.gpu().time(run.finish)
            self.check(run.result())
            return elapsed
        started = time.perf_counter()
        run = self.start(job)
        run.finish()
        result = run.result()
        elapsed = time.perf_counter() - started
        self.check(result)
        return elapsed

    def race(
        self, jobs: Mapping[Key, Job], rounds: int, patient: bool = True
    ) -> dict[Key, list[float]]:
        """Time the jobs in turn for some rounds, and return each one's times.

        A job whose warm-up run is a clear loss is stopped, and has no times. A `patient` race gives
        it a second chance, and runs all other jobs in every round, since running more often would
        warm a job's caches. Otherwise, only the jobs near the leader get more than two runs.
        """
        times: dict[Key, list[float]] = {key: [] for key in jobs}
        best = math.inf
        for key, job in jobs.items():
            limit_s = CLEAR_LOSS * best + _JITTER_S
            if self._finishes_within(job, limit_s) or (
                patient and self._finishes_within(job, limit_s)
            ):
                times[key].append(self.time(job))
                best = min(best, *times[key])
        for _ in range(rounds - 1):
            for key, taken in times.items():
                if taken and (patient or len(taken) == 1 or min(taken) <= _FINALIST_RATIO * best):
                    taken.append(self.time(jobs[key]))
                    best = min(best, taken[-1])
        return times

    def _finishes_within(self, job: Job, limit_s: float) -> bool:
        """Whether a warm-up run ends within the limit. It is stopped soon after it exceeds that."""
        run, spent, batch = self.start(job), 0.0, 1
        while not run.finished and spent <= limit_s:
            seconds = run.advance(batch)["seconds"]
            spent += seconds.sum()
            affordable = (limit_s - spent) / max(seconds.max(initial=0), 1e-8)
            batch = int(max(1, min(4 * batch, affordable)))
        if run.finished:
            self.check(run.result())
        return bool(spent <= limit_s)

    def _verify(self, answer: Any) -> None:
        if self._has_verifier:
            ids = self.graph.ids[answer] if self.traits.methods else answer
            ALGORITHMS[self.program.name].verify(self.graph, ids, **self._arguments)


def program_of(algorithm: str | Program | Template) -> Program:
    return algorithm.program if isinstance(algorithm, Template) else algorithms.program(algorithm)


def _agree(found: np.ndarray, expected: np.ndarray) -> bool:
    """Whether two arrays are equal. Floats may differ in the last half of their digits."""
    if np.array_equal(found, expected) or found.dtype.kind != "f":
        return np.array_equal(found, expected)
    noise = float(np.finfo(found.dtype).eps)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=noise**0.5, atol=100 * noise * largest, equal_nan=True)


def typical_source(graph: Graph, device: str) -> tuple[int, int]:
    """Return the id of a vertex that reaches much of the graph, and its number of BFS levels."""
    if "typical source" not in graph.cache:
        degrees = graph.outgoing.degrees
        drawn = np.random.default_rng(0).choice(np.flatnonzero(degrees), _TRIAL_SOURCES)
        trials = graph.ids[[*drawn, degrees.argmax()]].tolist()
        program = algorithms.program("bfs")
        policy = _untrained(program.traits, device, "layout=plain")
        hops = [program(graph, s, device=device, schedule=policy) for s in trials]
        reach = np.array([np.count_nonzero(found >= 0) for found in hops])
        first = int(np.argmax(2 * reach >= reach.max()))
        graph.cache["typical source"] = trials[first], int(hops[first].max()) + 1
    return graph.cache["typical source"]


@functools.cache
def _untrained(traits: Traits, device: str, schedule: str) -> Policy:
    return Policy(traits, device, schedule, rules_of_thumb(traits, device))
