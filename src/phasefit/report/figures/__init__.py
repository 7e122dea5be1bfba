"""The study's figures. Each is a function that reads Parquet files and saves its images.

It returns the numbers that it drew, which `draw` saves as CSV and as a LaTeX table.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from phasefit import tables, user_code
from phasefit.files import Paths, StrPath
from phasefit.report import style, tabular
from phasefit.report.figures import pipeline, placement, reserving, scaling, speed, sweeps, tuner
from phasefit.report.figures import timings as _timings
from phasefit.results.pipeline import TIMINGS

Drawing = Callable[[Paths, Paths], pd.DataFrame]

FIGURES: dict[str, Drawing] = {
    "throughput": sweeps.throughput,
    "kmeans_options": sweeps.kernel_options,
    "algorithms": pipeline.algorithms,
    "speedups": pipeline.speedups,
    "scaling": scaling.scaling,
    "ablation": pipeline.ablation,
    "timeline": pipeline.timeline,
    "strategies": tuner.strategies,
    "tuner": tuner.against_the_best,
    "trace": tuner.trace,
    "pages": placement.pages,
    "offsets": placement.offsets,
    "pieces": placement.pieces,
    "graph_speed": speed.graph_speed,
    "mining_speed": speed.mining_speed,
    "reductions": speed.reductions,
    "reservations": reserving.waste,
    "comparison": pipeline.comparison,
}
# These shorten a figure's numbers for its LaTeX table, where all of them would not fit a page.
_IN_PRINT: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "throughput": sweeps.summary,
    "kmeans_options": sweeps.summary,
    "algorithms": lambda numbers: numbers.drop(columns="choice"),
    "trace": lambda numbers: numbers.drop(columns=["graph", "algorithm"]).assign(
        choice=numbers.choice.map(_timings.in_words)
    ),
}


def draw(
    name: str,
    sources: Sequence[StrPath],
    csv: StrPath,
    tex: StrPath,
    look: Mapping[str, Any] | None = None,
    function: str | None = None,
    **images: StrPath,
) -> None:
    """Save a figure to each of `images`, and its numbers. `function` names a user's own."""
    drawing = partial(_users, function) if function else FIGURES[name]
    with style.using(style.Look(**look or {})):
        if reason := not_run(sources):
            numbers = style.not_run(list(images.values()), reason)
        else:
            numbers = drawing(sources, list(images.values()))
    tabular.write_csv(csv, numbers)
    if name in _IN_PRINT and "not run" not in numbers:
        numbers = _IN_PRINT[name](numbers)
    tabular.write_latex(tex, numbers if function else _for_print(numbers))


def not_run(sources: Sequence[StrPath]) -> str | None:
    """Return why there is nothing to draw, or None. A study's empty table holds the reason."""
    if not sources:
        return "no data set in the config asks for it."
    reasons = [tables.provenance(source).get("not_run") for source in sources]
    return reasons[0] if all(reasons) else None


def _users(function: str, sources: Paths, images: Paths) -> pd.DataFrame:
    """Draw a user's `function(figure, runs)`, and return its numbers, or else the median times."""
    runs = _timings.read(TIMINGS, sources)
    with style.figure(*images, width_in=style.COLUMN_IN, height_in=2.4) as figure:
        numbers = user_code.load(function)(figure, runs.copy())
    if not isinstance(numbers, pd.DataFrame | pd.Series):
        numbers = runs.groupby(["algorithm", "dataset", "system", "threads"]).time_ms.median()
    numbers = pd.DataFrame(numbers)
    is_numbered = numbers.index.names == [None] and numbers.index.dtype.kind == "i"
    numbers = numbers.reset_index(drop=is_numbered)
    names = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in numbers]
    return numbers.set_axis(names, axis=1)


def _for_print(numbers: pd.DataFrame) -> pd.DataFrame:
    """Return the numbers without constant or empty columns, and with each interval in one cell."""
    constant = [
        column
        for column in ("processor", "device", "threads", "system")
        if column in numbers and numbers[column].nunique() < 2
    ]
    printed = numbers.drop(columns=constant).dropna(axis=1, how="all")
    if {"low", "high"} <= set(printed):
        ends = printed.low.map(tabular.cell) + "--" + printed.pop("high").map(tabular.cell)
        printed = printed.assign(low=ends.replace("--", "")).rename(columns={"low": "interval"})
    if "agrees" in printed:
        printed["agrees"] = printed.agrees.map({True: "yes", False: "no"})
    if "disturbed" in printed and not printed.disturbed.any():
        del printed["disturbed"]
    return printed
