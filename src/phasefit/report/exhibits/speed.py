"""phasefit beside its peers, from the benchmarks' tables."""

import pandas as pd

from phasefit.files import Paths
from phasefit.report import bars, style
from phasefit.results import graphs, mining
from phasefit.results.reductions import PASSES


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


def reductions(sources: Paths, images: Paths) -> pd.DataFrame:
    """A panel for each case: every other variant's time over the generated code's."""
    passes = PASSES.read(*sources)
    ours = passes.variant == "generated"
    generated_s = passes[ours].groupby("case").time_s.median()
    passes["time_ratio"] = passes.time_s / passes.case.map(generated_s)
    numbers = bars.spread(passes[~ours], ["case", "variant"], "time_ratio")
    cases = numbers.groupby("case", sort=False)
    columns = min(len(cases), 3)
    rows = [cases.size().max()] * -(-len(cases) // columns)
    with style.figure(*images, height_in=bars.height_in(*rows)) as figure:
        panels = bars.panels(figure, len(cases), columns, sharex=True, sharey=True)
        for axes, (case, own) in zip(panels, cases, strict=True):
            rival = ~own.variant.str.startswith("without")
            colours = [style.ORANGE if each else style.BLUE for each in rival]
            bars.draw(axes, own, "variant", "time_ratio", colours=colours)
            axes.axvline(1, color=style.VERMILION, linestyle="--", linewidth=0.8)
            axes.set(xscale="log", xlim=(0.5, 3 * numbers.high.max()))
            axes.set_title(case, fontsize=7.5)
        figure.supxlabel("time / the generated code's", fontsize=8)
    return numbers.join(generated_s.rename("generated_s"), on="case")
