"""phasefit beside its peers, from the benchmarks' tables."""

import pandas as pd

from phasefit.files import Paths
from phasefit.report import bars, dots, style
from phasefit.results import graphs, mining
from phasefit.results.reductions import PASSES


def graph_speed(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each algorithm, with a row for each graph."""
    runs = graphs.SPEED.read(*sources)
    runs["million_edges_per_s"] = runs.edges / runs.time_s / 1e6
    numbers = bars.spread(runs, ["algorithm", "graph", "system"], "million_edges_per_s")
    points = numbers.sort_values("system", key=lambda names: names != "phasefit", kind="stable")
    alone = "GAP was not run: the config gives no benchmarks > gap."
    dots.chart(
        images,
        points.assign(panel=points.algorithm, row=points.graph),
        "million_edges_per_s",
        "million edges / s",
        series="system",
        note=alone if numbers.system.nunique() == 1 else "",
    )
    return numbers


def mining_speed(sources: Paths, images: Paths) -> pd.DataFrame:
    """The speed-up of whole fits over scikit-learn's, repeat by repeat."""
    measured = mining.SPEED.read(*sources)
    fits = measured[measured.measure == "fit"]
    times = fits.pivot_table("time_s", ["case", "repeat"], "system", sort=False)
    ratios = (times["scikit-learn"] / times["phasefit"]).rename("speed_up").reset_index()
    numbers = bars.spread(ratios, ["case"], "speed_up")
    height_in = bars.height_in(len(numbers))
    with style.figure(*images, width_in=style.COLUMN_IN, height_in=height_in) as figure:
        axes = figure.subplots()
        bars.draw(axes, numbers, "case", "speed_up")
        axes.axvline(1, color=style.VERMILION, linestyle="--", linewidth=0.8)
        axes.set_xlabel("times scikit-learn's speed")
    return numbers.join(times.groupby("case").median().add_suffix("_s"), on="case")


def reductions(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each case: every other variant's time over the generated code's."""
    passes = PASSES.read(*sources)
    ours = passes.variant == "generated"
    generated_s = passes[ours].groupby("case").time_s.median()
    passes["time_ratio"] = passes.time_s / passes.case.map(generated_s)
    numbers = bars.spread(passes[~ours], ["case", "variant"], "time_ratio")
    points = numbers.assign(panel=numbers.case, row=numbers.variant)
    dots.chart(images, points, "time_ratio", "time / the generated code's", reference=1)
    return numbers.join(generated_s.rename("generated_s"), on="case")
