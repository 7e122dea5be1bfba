"""Building, sweeping and running one estimator on one prepared table."""

import json
from pathlib import Path

import numpy as np

from phasefit import device as devices
from phasefit import phase, tune
from phasefit.files import StrPath
from phasefit.mining import results
from phasefit.mining.sweep import KMeansKernel
from phasefit.report import tabular
from phasefit.results.pipeline import INPUTS, SWEEPS, TIMINGS
from phasefit.study import timings
from phasefit.study.job import log


def build(prepared: StrPath, output: StrPath, clusters: int, device: str) -> None:
    """A kernel has the table's width and the number of clusters compiled in."""
    device = devices.resolve(device)
    kernel = KMeansKernel(np.load(prepared, mmap_mode="r"), clusters, device)
    timings.record_build(output, "kmeans", device, kernel.compile)


def sweep(
    prepared: StrPath,
    output: StrPath,
    *,
    dataset: str,
    clusters: int,
    device: str,
    trials: int,
    repeats: int,
) -> None:
    """Time one k-means iteration under each of the options that the search visits."""
    device = devices.resolve(device)
    matrix = np.load(prepared, mmap_mode="r")
    kernel = KMeansKernel(matrix, clusters, device)

    def evaluate(options: tune.Choice, rival_s: float) -> tune.Timing:
        if not kernel.is_right(options):
            raise RuntimeError(f"k-means on {dataset} is wrong under the options {options}")
        timing = kernel.time(options, rival_s, repeats)
        log.info("%s: %.3g s", options, timing.median_s)
        return timing

    with phase("options"):
        made = tune.search(kernel.space, evaluate, trials)
    rows = [
        row
        for trial in made
        for row in timings.rows_of(trial.timing, choice=json.dumps(trial.choice), work=len(matrix))
    ]
    timings.write(SWEEPS, output, rows, device, dataset=dataset, algorithm="kmeans")


def run(
    prepared: StrPath,
    facts: StrPath,
    sweep: StrPath | None,
    times: StrPath,
    answer: StrPath,
    model_summary: StrPath,
    *,
    algorithm: str,
    dataset: str,
    components: int,
    covariance: str,
    device: str,
    repeats: int,
) -> None:
    """Fit with the sweep's winning options, where there was one, and keep what the fit found."""
    device, choice = timings.winner(sweep) if sweep else (devices.resolve(device), "{}")
    matrix = np.load(prepared, mmap_mode="r")
    if algorithm == "pca":
        components = min(components, *matrix.shape)
    model = results.estimator(algorithm, components, covariance, device=device)
    if sweep:
        model.set_params(options=json.loads(choice))
    with phase("fit"):
        timing = tune.measure(lambda: model.fit(matrix), repeats=repeats)
    log.info("%s", results.headline(model))
    with phase("save"):
        results.write_rows(Path(answer), model, matrix)
        tabular.write_csv(model_summary, results.summary(model, INPUTS.read(facts)["columns"][0]))
        work = len(matrix) * getattr(model, "n_iter_", 1)
        rows = timings.rows_of(timing, choice=choice, work=work)
        timings.write(TIMINGS, times, rows, device, dataset=dataset, algorithm=algorithm)
