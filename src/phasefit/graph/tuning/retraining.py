"""Sweeping and training in one process, for a machine without the pipeline."""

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
    """Sweep corpus graphs until the budget is spent, and list this machine's tables in `folder`.

    A later call goes on where this one stopped. The first few graphs already span the families
    and the sizes. `options` are those of `sweep_graph`.
    """
    deadline = time.monotonic() + budget_s
    own = Path(folder) / Path(models.this_machine(devices.resolve(device)).file_name).stem
    for name in corpus.spread() if names is None else names:
        if not (own / f"{name}.parquet").exists():
            sweep.sweep_corpus_graph(name, own / f"{name}.parquet", device=device, **options)
            if time.monotonic() > deadline:
                break
    return sorted(own.glob("[!.]*.parquet"))


def retrain(folder: StrPath, **options: Any) -> models.Model:
    """`sweep_corpus`, then train on all that it has recorded. `models.install` takes the result."""
    return training.train(tuner.SWEEP.read(*sweep_corpus(folder, **options)))
