"""Builds, sweeps and runs one algorithm on one prepared table."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from phasefit import device as devices
from phasefit import phase, registry
from phasefit.files import StrPath
from phasefit.mining import results
from phasefit.mining.sweep import KMeansKernel
from phasefit.report import tabular
from phasefit.results import OURS
from phasefit.results.pipeline import INPUTS, SWEEPS, TIMINGS
from phasefit.study import answers, timings
from phasefit.study.baselines import Baselines
from phasefit.study.cases import Case, device_of
from phasefit.study.config import Entry
from phasefit.study.job import log, use_threads
from phasefit.study.race import Contender, Row, race

Options = Mapping[str, Any]


def build_kmeans(prepared: StrPath, output: StrPath, clusters: int, device: str) -> None:
    """Compile the k-means kernel for this table's width and this number of clusters."""
    device = devices.resolve(device)
    kernel = KMeansKernel(_load(prepared), clusters, device)
    timings.record_build(output, "kmeans", device, kernel.compile)


def sweep_kmeans(
    prepared: StrPath,
    output: StrPath,
    *,
    dataset: str,
    clusters: int,
    device: str,
    trials: int,
    repeats: int,
    thread_counts: Sequence[int],
) -> None:
    """Time one k-means iteration under each of the options that the search visits."""
    device, matrix = devices.resolve(device), _load(prepared)
    kernel = KMeansKernel(matrix, clusters, device)

    def contender(threads: int, choice: str) -> Contender:
        use_threads(threads)
        options = json.loads(choice)
        if not kernel.is_right(options):
            raise RuntimeError(f"k-means on {dataset} is wrong under the options {options}")
        labels = {"system": OURS, "choice": choice, "work": len(matrix)}
        return Contender(lambda: kernel.time(options, repeats=1).median_s, threads, labels)

    rows: list[Row] = []
    for threads in thread_counts:
        rows += timings.sweep_options(kernel.space, partial(contender, threads), trials, repeats)
    timings.write(SWEEPS, output, rows, device, "kmeans", dataset=dataset)


def build(
    prepared: StrPath,
    output: StrPath,
    *,
    algorithm: str,
    device: str,
    options: Options,
    settings: Options,
    **_: Any,
) -> None:
    """Compile a user's reduction for this table. A plain function is only imported."""
    chosen, arguments = _algorithm_and_arguments(algorithm, options, settings)
    device = device_of(chosen, device)
    call = chosen.call(_load(prepared), device, arguments)

    def compile_kernels() -> None:
        if chosen.is_reduction:
            chosen.function.compile(*call.args, **call.keywords)

    timings.record_build(output, algorithm, device, compile_kernels)


def sweep(
    prepared: StrPath,
    output: StrPath,
    *,
    algorithm: str,
    device: str,
    options: Options,
    settings: Options,
    trials: int,
    repeats: int,
    thread_counts: Sequence[int],
    **labels: Any,
) -> None:
    """Time a user's reduction under each of the options that the search visits."""
    case = _case(algorithm, prepared, device, options, settings)
    rows = [row for n in thread_counts for row in timings.sweep_code(case, n, trials, repeats)]
    timings.write(SWEEPS, output, rows, case.device, algorithm, **labels)


def run(
    prepared: StrPath,
    facts: StrPath,
    sweep: StrPath | None,
    times: StrPath,
    answer: StrPath,
    model_summary: StrPath,
    *,
    algorithm: str,
    device: str,
    options: Options,
    settings: Options,
    repeats: int,
    thread_counts: Sequence[int],
    baselines: Sequence[Entry] = (),
    **labels: Any,
) -> None:
    """Race the sweep's winners, where there was one, and the baselines, and keep the answer."""
    choices = dict.fromkeys(thread_counts, "{}")
    if sweep:
        device, choices = timings.winners(sweep, thread_counts)
    with phase("fit"):
        case = _case(algorithm, prepared, device, options, settings)
        with Baselines(baselines, case.data, times) as others:
            ours = [case.contender(choice, threads) for threads, choice in choices.items()]
            rows = race([*ours, *others.contenders(case, thread_counts)], repeats)
    with phase("save"):
        _save(case, INPUTS.read(facts)["columns"][0], answer, model_summary)
        timings.write(TIMINGS, times, rows, case.device, algorithm, size=len(case.data), **labels)


def _save(case: Case, columns: Sequence[str], answer: StrPath, summary: StrPath) -> None:
    if isinstance(case.answer, results.Model):
        log.info("%s", results.headline(case.answer))
        results.write_rows(Path(answer), case.answer, case.data)
        tabular.write_csv(summary, results.summary(case.answer, columns))
    else:
        arrays = answers.parts(case.answer, case.algorithm.column)
        answers.write(answer, arrays, len(case.data), "row_values")
        tabular.write_csv(summary, answers.summary(arrays, len(case.data)))


def _case(name: str, prepared: StrPath, device: str, options: Options, settings: Options) -> Case:
    algorithm, arguments = _algorithm_and_arguments(name, options, settings)
    matrix = _load(prepared)
    return Case(algorithm, matrix, device, arguments, len(matrix))


def _algorithm_and_arguments(
    name: str, options: Options, settings: Options
) -> tuple[registry.Algorithm, Options]:
    """Return the algorithm, and its options with those of the table's `settings` that it takes."""
    algorithm = registry.find(name, "tables")
    algorithm.check_options(options)
    taken = {key: value for key, value in settings.items() if key in algorithm.options}
    return algorithm, {**taken, **algorithm.description.trial, **options}


def _load(prepared: StrPath) -> np.ndarray:
    return np.asarray(np.load(prepared, mmap_mode="r"))
