"""The autotuner's rules: sweep the corpus, train on the sweeps, and score the model."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phasefit import graph, phase, registry, tables
from phasefit.errors import InputError
from phasefit.files import StrPath, replacing
from phasefit.graph.tuning import corpus, evaluation, explain, models, retraining, sweep, training
from phasefit.results import tuner
from phasefit.study import config, plan
from phasefit.study.job import log


def sweep_share(
    output: StrPath,
    *,
    share: int,
    shares: int,
    max_edges: int | None,
    per_family: int | None,
    algorithms: Sequence[str],
    device: str,
) -> None:
    """Sweep one job's share of the corpus. An interrupted job keeps the graphs it finished."""
    names = corpus.names(max_edges or math.inf, per_family)[share::shares]
    identity = config.in_file_name([*algorithms, plan.code_of(algorithms)])
    unfinished = Path(output).with_name(f".{Path(output).stem}-{identity}")
    programs = _programs(algorithms)
    swept = retraining.sweep_corpus(unfinished, device=device, names=names, algorithms=programs)
    tuner.SWEEP.write(output, tuner.SWEEP.read(*(path for path in swept if path.stem in names)))
    shutil.rmtree(unfinished, ignore_errors=True)


def sweep_dataset(
    prepared: StrPath, output: StrPath, *, dataset: str, algorithms: Sequence[str], device: str
) -> None:
    loaded = graph.Graph.load(prepared)
    sweep.sweep_graph(loaded, output, dataset, device=device, algorithms=_programs(algorithms))


def _programs(algorithms: Sequence[str]) -> list[Any]:
    programs = {name: registry.find(name).program for name in algorithms}
    for name, program in programs.items():
        if program is None:
            raise InputError(f"config, tuner > algorithms: {name} is no graph program")
    return list(programs.values())


def train(sweeps: Sequence[StrPath], table: StrPath, model: StrPath, rules: StrPath) -> None:
    """Join the sweeps into one table, and train on its generated graphs."""
    swept = tuner.SWEEP.read(*sweeps)
    with phase("train"):
        trained = training.train(swept, leave_out=[sweep.REAL])
    tuner.SWEEP.write(table, swept, device=trained.machine.device_name)
    trained.save(model)
    with replacing(rules) as temporary:
        temporary.write_text(trained.rules(), "utf-8")


def evaluate(table: StrPath, scores: StrPath, winners: StrPath) -> None:
    swept, device = tuner.SWEEP.read(table), tables.provenance(table)["device"]
    with phase("replay"):
        tuner.EVALUATION.write(scores, evaluation.evaluate(swept), device=device)
    tuner.WINNERS.write(winners, explain.winners(swept), device=device)


def install(model: StrPath) -> None:
    log.warning("Installed %s", models.install(models.Model.load(model)))
