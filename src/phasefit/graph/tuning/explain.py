"""Tells which choices win on which graphs, and finds the best fixed schedule for one graph."""

from typing import Any

import numpy as np
import pandas as pd

from phasefit import tune
from phasefit.graph.programs import Program
from phasefit.graph.schedule.patterns import PARAMETERS
from phasefit.graph.schedule.text import every_schedule, write
from phasefit.graph.storage import Graph
from phasefit.graph.tuning import spaces
from phasefit.graph.tuning.recordings import ITERATION, Decision, recordings
from phasefit.graph.tuning.training import iteration_patterns
from phasefit.graph.tuning.workload import Workload

_CHARACTERISTICS = ["family", "edges", "degree_skew", "depth"]
_REQUIRED_TIME_RATIO = 0.97  # A parameter keeps its default unless another value gains 3%.


def winners(sweep: pd.DataFrame) -> pd.DataFrame:
    """Return WINNERS rows: how each choice of each pattern fares on each graph of a sweep."""
    parts = []
    for algorithm, recording in recordings(sweep):
        for scope, decision in recording.items():
            if scope != ITERATION:
                labels = [option or f"{scope}=adaptive" for option in decision.options]
                parts.append(_standings(algorithm, decision, labels, decision.seconds))
                continue
            for pattern in iteration_patterns(decision):
                seconds = decision.best_by_label(decision.everything, pattern)
                parts.append(_standings(algorithm, decision, decision.labels(pattern), seconds))
    graphs = sweep.drop_duplicates("graph").set_index("graph")[_CHARACTERISTICS]
    return pd.concat(parts, ignore_index=True).join(graphs.astype({"edges": int}), on="graph")


def best_schedule(
    algorithm: str | Program,
    graph: Graph,
    source: int | str | None = None,
    *,
    device: str = "auto",
    **arguments: Any,
) -> str:
    """Return the fastest fixed schedule, with its parameters, such as chunk sizes, tuned."""
    workload = Workload(algorithm, graph, device, source, arguments=arguments)
    winner = fastest_fixed(workload)

    def with_parameters(parameters: tune.Choice) -> str:
        return spaces.joined(winner, write(parameters))

    def evaluate(parameters: tune.Choice, rival_s: float) -> tune.Timing:
        job = workload.untrained(with_parameters(parameters))
        return tune.Timing(tuple(workload.time(job) for _ in range(5)))

    trials = tune.search(PARAMETERS[workload.device], evaluate)
    default, best = trials[0], tune.best(trials)
    gained = best.timing.median_s < _REQUIRED_TIME_RATIO * default.timing.median_s
    return with_parameters((best if gained else default).choice)


def fastest_fixed(workload: Workload, rounds: int = 5) -> str:
    """Time every fixed schedule of a workload, and return the fastest."""
    schedules = every_schedule(workload.traits, workload.device)
    # The rules of thumb run first. Their time is the limit at which a hopeless schedule is stopped.
    jobs = {schedule: workload.untrained(schedule) for schedule in ["", *schedules]}
    times = workload.race(jobs, rounds, patient=False)
    del times[""], jobs[""]
    if not any(times.values()):
        times = workload.race(jobs, rounds, patient=False)
    return min(schedules, key=lambda schedule: min(times[schedule], default=np.inf))


def _standings(
    algorithm: str, decision: Decision, labels: list[str], seconds: np.ndarray
) -> pd.DataFrame:
    """Return, for each graph and label, the share of the best run that it wins and its slowdown."""
    best = seconds.min(axis=1)
    wins = seconds == best[:, None]
    decided = wins.sum(axis=1) == 1  # All tie if the best option does not use the pattern.
    parts = []
    for index, label in enumerate(labels):
        pattern, choice = label.split("=")
        share = decision.total(best * decided * wins[:, index]) / decision.total(best)
        slowdown = decision.total(seconds[:, index]) / decision.total(best)
        part = pd.DataFrame({"share": share, "slowdown": slowdown}).rename_axis("graph")
        parts.append(part.reset_index().assign(algorithm=algorithm, pattern=pattern, choice=choice))
    return pd.concat(parts)
