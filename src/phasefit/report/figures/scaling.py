"""Draws time against threads (strong scaling), against size, and against both (weak scaling)."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from phasefit.files import Paths
from phasefit.report import bars, intervals, style
from phasefit.report.figures import timings
from phasefit.report.figures.timings import CASE
from phasefit.results import OURS
from phasefit.results.pipeline import TIMINGS

_PANEL_IN = 1.9
_MOST_LINES = 6  # A panel with more data sets draws them all in grey.
# For each study: the x column and its label, and the y column and its label.
_AXES = {
    "strong": ("threads", "threads", "speed_up", "speed-up"),
    "size": ("size", "edges or rows", "time_ms", "time (ms)"),
    "weak": ("threads", "threads", "efficiency", "efficiency"),
}
_COLUMNS = ["study", *CASE, "threads", "size", "time_ms", "speed_up", "low", "high", "efficiency"]
_FAINT: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.5}
_IDEAL: dict[str, Any] = {"color": "black", "linestyle": ":", "linewidth": 0.7}


def scaling(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each algorithm and each of the studies that its runs allow."""
    runs = timings.read(TIMINGS, sources)
    runs = runs[runs.system == OURS]
    keys = [*CASE, "threads"]
    medians = runs.groupby(keys, sort=False).agg(
        series=("series", "first"), size=("size", "first"), time_ms=("time_ms", "median")
    )
    medians = medians.reset_index()
    studies = {
        "strong": _strong(runs).merge(medians),
        "size": medians[medians.series.notna()],
        "weak": _weak(runs[runs.series.notna()]).merge(medians),
    }
    found = [rows.assign(study=study) for study, rows in studies.items() if len(rows)]
    if not found:
        return style.not_run(images, "it needs two counts of threads, or a list of sizes.")
    numbers = pd.concat(found, ignore_index=True)
    numbers = timings.with_flags(numbers.reindex(columns=[*_COLUMNS, "series"]), runs, keys)
    _draw(images, numbers)
    return numbers.drop(columns="series")


def _strong(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each data set's speed-up and efficiency over its run with the fewest threads."""
    threads = runs.groupby(CASE).threads
    runs = runs.assign(fewest=threads.transform("min"))[threads.transform("nunique") > 1]
    first = runs[runs.threads == runs.fewest]
    found = intervals.paired(runs, first, CASE, [*CASE, "threads", "fewest"])
    found = intervals.with_interval(found.assign(log=-found.log), "speed_up")
    return found.assign(efficiency=found.speed_up * found.fewest / found.threads)


def _weak(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the speed-up and efficiency along each series of sizes.

    Each thread count is paired with the size whose size per thread is closest to the smallest
    run's. The speed-up compares work per second, so the sizes need not be exact multiples.
    """
    keys = [*CASE, "series", "threads", "size"]
    rates = intervals.estimates(runs, keys, runs.work / runs.time_s)
    steps = []
    for _, own in rates.groupby(["algorithm", "series", "processor"], sort=False):
        first = own.sort_values(["threads", "size"]).iloc[0]
        misfit = np.abs(np.log(own["size"] / own.threads * first.threads / first["size"]))
        chosen = own.loc[misfit.groupby(own.threads).idxmin()].drop_duplicates("dataset")
        variance = (chosen.variance + first.variance) * (chosen.threads > first.threads)
        step = {"log": chosen.log - first.log, "variance": variance, "fewest": first.threads}
        steps += [chosen.assign(**step)] * (len(chosen) > 1)
    found = intervals.with_interval(pd.concat(steps or [rates[:0].assign(fewest=1)]), "speed_up")
    found["efficiency"] = found.speed_up * found.fewest / found.threads
    return found.drop(columns=["series", "size"])


def _draw(images: Paths, numbers: pd.DataFrame) -> None:
    most = timings.at_most_threads(numbers)
    shown = pd.concat([numbers[numbers.study != "size"], most[most.study == "size"]])
    shown = shown.assign(dataset=shown.dataset.where(shown.study == "strong", shown.series))
    shown, note = timings.marked(shown)
    groups = shown.groupby(["study", "panel"], sort=False)
    algorithms = shown.panel.nunique()  # A row for each study is the easiest to read.
    columns = style.columns(len(groups), _PANEL_IN, algorithms if 3 <= algorithms <= 5 else 4)
    height_in = _PANEL_IN * -(-len(groups) // columns) + 0.5
    is_crowded = groups.row.transform("nunique") > _MOST_LINES
    names = list(shown.row[~is_crowded].unique())
    with style.figure(*images, width_in=style.width_of(columns), height_in=height_in) as figure:
        panels = bars.panels(figure, len(groups), columns)
        studies = [study for (study, _), _ in groups]
        for at, (axes, ((study, panel), own)) in enumerate(zip(panels, groups, strict=True)):
            _panel(axes, study, own, names)
            if at % columns and studies[at - 1] == study:
                axes.set_ylabel("")
            title = f"{style.wrapped(panel, 56 // columns)}\n{study} scaling"
            axes.set_title(title, fontsize="small" if columns > 4 else "medium")
        styles = {bars.shorten(name, 24): style.series(slot) for slot, name in enumerate(names)}
        if is_crowded.any():
            mark = " †" * bool(shown.disturbed[is_crowded].any())
            styles[f"each data set{mark}"] = _FAINT
        if (is_crowded & (shown.study == "strong")).any() and shown.processor.nunique() == 1:
            styles[timings.ALL] = {"color": "black"}
        if (shown.study != "size").any():
            styles["ideal"] = _IDEAL
        style.legend(figure, [Line2D([], [], label=name, **look) for name, look in styles.items()])
        style.note(figure, note)


def _panel(axes: Axes, study: str, points: pd.DataFrame, names: list[str]) -> None:
    x, x_label, y, y_label = _AXES[study]
    is_crowded = points.row.nunique() > _MOST_LINES
    for name, line in points.sort_values(x).groupby("row", sort=False):
        look = _FAINT if is_crowded else style.series(names.index(name))
        axes.plot(line[x], line[y], **look)
        if study != "size" and not is_crowded:
            ends = (line[end] * line[y] / line.speed_up for end in ("low", "high"))
            axes.vlines(line[x], *ends, color=look["color"], linewidth=0.7)
    axes.set(xscale="log", xlabel=x_label, ylabel=y_label)
    axes.grid(axis="y")
    if study == "size":
        axes.set(yscale="log", ylabel=f"{y_label}, {timings.threads_of(points)}")
        return
    counts = np.unique(points.threads)
    ideal = counts / counts[0] if study == "strong" else np.ones(len(counts))
    axes.plot(counts, ideal, **_IDEAL)
    if is_crowded and study == "strong" and points.processor.nunique() == 1:
        axes.plot(np.exp(np.log(points[y]).groupby(points.threads).mean()), color="black")
    top = 1.25 * max(ideal.max(), points[y].max())
    if study == "strong":  # With both axes logarithmic, the ideal is a straight line.
        axes.set(yscale="log", ylim=(0.8 * points[y].min(), top))
        if points[y].min() > 0.5:
            axes.set_yticks(ideal, [f"{step:.3g}" for step in ideal])
    else:
        axes.set_ylim(0, top)
    axes.set_xticks(counts, list(map(str, counts)))
    axes.xaxis.set_minor_locator(NullLocator())
