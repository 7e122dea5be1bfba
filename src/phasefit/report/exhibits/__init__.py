"""The study's figures. An exhibit reads Parquet files, saves its images and returns its numbers."""

from collections.abc import Callable, Sequence
from textwrap import fill

import pandas as pd

from phasefit import tables
from phasefit.files import StrPath
from phasefit.report import style, tabular
from phasefit.report.exhibits import pipeline, placement, reserving, speed, tuner

Exhibit = Callable[[Sequence[StrPath], Sequence[StrPath]], pd.DataFrame]

EXHIBITS: dict[str, Exhibit] = {
    "throughput": pipeline.throughput,
    "algorithms": pipeline.algorithms,
    "kmeans_options": pipeline.kmeans_options,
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


def draw(
    name: str, sources: Sequence[StrPath], png: StrPath, pdf: StrPath, csv: StrPath, tex: StrPath
) -> None:
    if reason := not_run(sources):
        with style.figure(png, pdf, width_in=style.COLUMN_IN, height_in=1) as figure:
            figure.text(0.5, 0.5, fill(f"Not run: {reason}", 55), ha="center", va="center")
        numbers = pd.DataFrame({"not run": [reason]})
    else:
        numbers = EXHIBITS[name](sources, [png, pdf])
    tabular.write_csv(csv, numbers)
    tabular.write_latex(tex, numbers)


def not_run(sources: Sequence[StrPath]) -> str | None:
    """Why there is nothing to draw. A study that cannot run leaves its reason in an empty table."""
    if not sources:
        return "no data set in the config asks for it."
    reasons = [tables.provenance(source).get("not_run") for source in sources]
    return reasons[0] if all(reasons) else None
