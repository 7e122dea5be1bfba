"""phasefit beside its peers, from the benchmarks' tables."""

import pandas as pd

from phasefit.files import Paths
from phasefit.report import bars, style
from phasefit.results import graphs, mining


def graph_speed(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each algorithm, with a pair of bars for each graph."""
    runs = graphs.SPEED.read(*sources)
    runs["million_edges_per_s"] = runs.edges / runs.time_s / 1e6
    numbers = bars.spread(runs, ["algorithm", "graph", "system"], "million_edges_per_s")
    systems = ["phasefit", *sorted(set(numbers.system) - {"phasefit"})]
    algorithms = numbers.groupby("algorithm", sort=False)
    columns = min(len(algorithms), 3)
    rows = [algorithms.size().max()] * -(-len(algorithms) // columns)
    with style.figure(*images, height_in=bars.height_in(*rows) + 0.3) as figure:
        panels = bars.panels(figure, len(algorithms), columns)
        for axes, (algorithm, own) in zip(panels, algorithms, strict=True):
            bars.draw(axes, own, "graph", "million_edges_per_s", "system", systems)
            axes.set_title(algorithm, loc="right")
            axes.set_xlabel("million edges / s")
            axes.margins(x=0.3)
        bars.legend(figure, systems)
        if len(systems) == 1:
            figure.suptitle("GAP was not run: the config gives no benchmarks > gap.", fontsize=8)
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
