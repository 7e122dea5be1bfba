"""What the sweeps and runs of the config's data sets measured."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from phasefit.files import Paths
from phasefit.history import schemas
from phasefit.report import bars, style
from phasefit.report.timeline import largest_runs, save_timelines
from phasefit.results.pipeline import AUTOTUNED, SWEEPS, TIMINGS

_COLUMNS = 3


def throughput(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each algorithm and graph, with a bar for each schedule."""
    sweeps = SWEEPS.read(*sources).sort_values("algorithm", key=_by_appearance, kind="stable")
    sweeps["mteps"] = sweeps.work / sweeps.time_s / 1e6
    numbers = bars.spread(sweeps, ["algorithm", "dataset", "choice"], "mteps")
    # The search over numbers, such as chunk sizes, stays in the table.
    shown = numbers[~numbers.choice.str.contains(r"=\d+(?:,|$)")]
    shown = shown.assign(label=shown.choice.str.replace(r"\w+=", "", regex=True))
    shown["label"] = shown.label.str.replace(",", " ").replace(AUTOTUNED, "autotuned")
    _ranked(shown, images, "mteps", "million edges / s", shown.choice == AUTOTUNED)
    return numbers


def kmeans_options(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each table, with a bar for each choice of the kernel's options."""
    sweeps = SWEEPS.read(*sources)
    sweeps["million_rows_per_s"] = sweeps.work / sweeps.time_s / 1e6
    numbers = bars.spread(sweeps, ["algorithm", "dataset", "choice"], "million_rows_per_s")
    defaults = numbers.groupby("dataset").choice.transform("first")
    shown = numbers.assign(label=list(map(_changes, numbers.choice, defaults)))
    _ranked(shown, images, "million_rows_per_s", "million rows / s", numbers.choice == defaults)
    return numbers


def algorithms(sources: Paths, images: Paths) -> pd.DataFrame:
    """Every run with its winning choice."""
    runs = TIMINGS.read(*sources)
    runs["time_ms"] = runs.time_s * 1e3
    numbers = bars.spread(runs, ["algorithm", "dataset", "device", "threads", "choice"], "time_ms")
    with style.figure(*images, height_in=bars.height_in(len(numbers))) as figure:
        axes = figure.subplots()
        bars.draw(axes, numbers.assign(case=_cases(numbers)), "case", "time_ms")
        axes.set(xscale="log", xlabel="time of one run (ms)")
    return numbers


def comparison(sources: Paths, images: Paths) -> pd.DataFrame:
    """The runs of several experiments. A run's file is EXPERIMENT/runs/KIND/ALGORITHM/DATASET."""
    runs = pd.concat(
        TIMINGS.read(path).assign(experiment=str(Path(path).parents[3])) for path in sources
    )
    runs["time_ms"] = runs.time_s * 1e3
    numbers = bars.spread(runs, ["algorithm", "dataset", "experiment"], "time_ms")
    order, cases = list(numbers.experiment.unique()), _cases(numbers)
    with style.figure(*images, height_in=bars.height_in(cases.nunique() * len(order))) as figure:
        axes = figure.subplots()
        bars.draw(axes, numbers.assign(case=cases), "case", "time_ms", "experiment", order)
        axes.set(xscale="log", xlabel="time of one run (ms)")
        bars.legend(figure, order)
    return numbers


def timeline(sources: Paths, images: Paths) -> pd.DataFrame:
    runs, phases, samples = (
        schema.read(path)
        for schema, path in zip(
            (schemas.RUNS, schemas.PHASES, schemas.SAMPLES), sources, strict=True
        )
    )
    save_timelines(runs, phases, samples, *images)
    shown = largest_runs(runs)
    return pd.DataFrame(
        {
            "rule": shown.rule,
            "wall_s": shown.wall_s,
            "reserved_mib": shown.reserved_mem_bytes / 2**20,
            "peak_mib": shown.peak_mem_bytes / 2**20,
            "mean_mib": shown.mem_byte_s / shown.wall_s / 2**20,
            "reserved_threads": shown.reserved_threads,
            "mean_cores": shown.cpu_s / shown.wall_s,
        }
    )


def _ranked(shown: pd.DataFrame, images: Paths, value: str, unit: str, marked: pd.Series) -> None:
    """Panels of bars from the fastest down, in which the `marked` rows stand out."""
    shown = shown.assign(colour=marked.map({True: style.ORANGE, False: style.BLUE}))
    groups = list(shown.groupby(["algorithm", "dataset"], sort=False))
    columns = min(len(groups), _COLUMNS)
    rows = [
        max(len(group) for _, group in groups[first : first + columns])
        for first in range(0, len(groups), columns)
    ]
    width_in = style.PAGE_IN if columns > 1 else style.COLUMN_IN
    with style.figure(*images, width_in=width_in, height_in=bars.height_in(*rows)) as figure:
        panels = bars.panels(figure, len(groups), columns, height_ratios=rows)
        for axes, ((algorithm, dataset), group) in zip(panels, groups, strict=True):
            ranked = group.sort_values(value, ascending=False, kind="stable")
            bars.draw(axes, ranked, "label", value, colours=list(ranked.colour))
            axes.set_title(f"{algorithm}\n{bars.shorten(dataset, 22)}", loc="right")
            axes.set_xlabel(unit)
            axes.margins(x=0.3)
            axes.tick_params(labelsize=6.5)


def _changes(options: str, defaults: str) -> str:
    default = json.loads(defaults)
    changed = [f"{k}={v}" for k, v in json.loads(options).items() if v != default.get(k)]
    return " ".join(changed) or "defaults"


def _by_appearance(names: pd.Series) -> np.ndarray:
    return pd.factorize(names)[0]


def _cases(numbers: pd.DataFrame) -> pd.Series:
    return numbers.algorithm + ", " + numbers.dataset
