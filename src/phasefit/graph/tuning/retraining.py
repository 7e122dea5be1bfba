"""Sweeps the corpus and trains a model in one process, without the pipeline."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from phasefit import device as devices
from phasefit.files import StrPath
from phasefit.graph.schedule import models
from phasefit.graph.tuning import corpus, sweep, training
from phasefit.results import tuner


def sweep_corpus(
    folder: StrPath,
    *,
    device: str = "auto",
    budget_s: float = math.inf,
    names: Sequence[str] | None = None,
    **options: Any,
) -> list[Path]:
    """Sweep corpus graphs until the budget is spent, and return this machine's tables in `folder`.

    A later call continues where this one stopped. The graphs are shuffled, so the first few already
    cover the families and the sizes. `options` are those of `sweep_graph`.
    """
    deadline = time.monotonic() + budget_s
    own = Path(folder) / Path(models.this_machine(devices.resolve(device)).file_name).stem
    for name in corpus.shuffled() if names is None else names:
        if not (own / f"{name}.parquet").exists():
            sweep.sweep_corpus_graph(name, own / f"{name}.parquet", device=device, **options)
            if time.monotonic() > deadline:
                break
    return sorted(own.glob("[!.]*.parquet"))


def retrain(folder: StrPath, **options: Any) -> models.Model:
    """Call `sweep_corpus`, and return a model trained on all its tables, for `models.install`."""
    return training.train(tuner.SWEEP.read(*sweep_corpus(folder, **options)))
