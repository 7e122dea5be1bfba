"""The autotuner: which strategy wins where, how near it comes to the best, and one run's trace."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from phasefit.files import Paths
from phasefit.report import bars, dots, style
from phasefit.results.tuner import EVALUATION, TRACE, WINNERS

_CHARACTERISTICS = {"degree_skew": "degree skew", "depth": "BFS levels", "edges": "edges"}
_BINS = 3


def strategies(sources: Paths, images: Paths) -> pd.DataFrame:
    """A row of panels for each pattern, and a column for each characteristic of the graphs."""
    winners = WINNERS.read(*sources)
    numbers = pd.concat([_shares(winners, column) for column in _CHARACTERISTICS])
    patterns = numbers.groupby("pattern", sort=False)
    with style.figure(*images, height_in=0.8 * len(patterns) + 0.5) as figure:
        grid = figure.subplots(len(patterns), 3, sharex="col", sharey=True, squeeze=False)
        for row, (pattern, rows) in zip(grid, patterns, strict=True):
            choices = list(rows.choice.unique())
            for axes, name in zip(row, _CHARACTERISTICS.values(), strict=True):
                _stack(axes, rows[rows.characteristic == name], choices)
            row[0].set_ylabel(pattern)
            row[-1].legend(
                loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", labelspacing=0
            )
        for axes, name in zip(grid[-1], _CHARACTERISTICS.values(), strict=True):
            axes.set_xlabel(name)
        figure.supylabel(
            "share of the best run's time that each choice wins (%)", fontsize="medium"
        )
    return numbers


def against_the_best(sources: Paths, images: Paths) -> pd.DataFrame:
    """Each policy's time over that of the best choice at every iteration."""
    scores = EVALUATION.read(*sources)
    grouped = scores[scores.policy != "per-iteration best"].groupby(
        ["algorithm", "policy"], sort=False
    )
    numbers = grouped.slowdown.agg(
        slowdown=_geometric_mean,
        low=lambda own: min(own.quantile(0.1), _geometric_mean(own)),
        high=lambda own: max(own.quantile(0.9), _geometric_mean(own)),
        worst="max",
    ).reset_index()
    points = numbers.assign(panel=numbers.algorithm, row=numbers.policy)
    dots.chart(images, points, "slowdown", "time / best possible", reference=1)
    return numbers


def trace(sources: Paths, images: Paths) -> pd.DataFrame:
    run = TRACE.read(*sources)
    with style.figure(*images, width_in=style.COLUMN_IN, height_in=3.2) as figure:
        frontier, time = figure.subplots(2, sharex=True)
        for column, line in (("active_edges", "--"), ("active_vertices", "-")):
            label = column.replace("_", " ")
            frontier.plot(run.iteration, run[column], line, color=style.GREY, label=label)
        frontier.set(yscale="log", ylabel="frontier")
        frontier.set_title(
            f"{bars.shorten(run.algorithm[0], 20)}, {bars.shorten(run.graph[0], 20)}"
        )
        for slot, (kind, own) in enumerate(run.groupby(run.direction + ", " + run.fusion)):
            look = style.series(slot, linestyle="", markersize=4 if len(run) < 80 else 2)
            time.plot(own.iteration, own.time_s * 1e6, label=kind, **look)
        time.set(yscale="log", xlabel="iteration", ylabel="time (µs)")
        time.xaxis.set_major_locator(MaxNLocator(integer=True))
        style.legend(figure, [*frontier.lines, *time.lines])
    return run.drop(columns=["direction", "fusion"])


def _geometric_mean(values: pd.Series) -> float:
    return float(np.exp(np.log(values).mean()))


def _shares(winners: pd.DataFrame, column: str) -> pd.DataFrame:
    """The mean share that each choice wins, among the low, middle and high third of the graphs."""
    values = winners.drop_duplicates("graph")[column]
    bounds = np.unique(values.quantile(np.linspace(0, 1, _BINS + 1)))
    bins = np.searchsorted(bounds[1:-1], winners[column])
    spans = winners.groupby(bins)[column].agg(
        lambda own: f"{_short(own.min())} to\n{_short(own.max())}"
    )
    shares = winners.assign(bin=bins).groupby(["pattern", "choice", "bin"], sort=False).share.sum()
    shares = (100 * shares / shares.groupby(["pattern", "bin"]).transform("sum")).reset_index()
    shares = shares.sort_values("bin", kind="stable")
    return pd.DataFrame(
        {
            "characteristic": _CHARACTERISTICS[column],
            "range": shares.bin.map(spans),
            "pattern": shares.pattern,
            "choice": shares.choice,
            "share_percent": shares.share.fillna(0),
        }
    )


def _stack(axes: Axes, shares: pd.DataFrame, choices: list[str]) -> None:
    table = shares.pivot_table("share_percent", "range", "choice", sort=False)
    table = table.reindex(columns=choices).fillna(0)
    bottoms = table.cumsum(axis=1) - table
    for slot, choice in enumerate(choices):
        axes.bar(
            table.index, table[choice], bottom=bottoms[choice], label=choice, **style.area(slot)
        )
    axes.set(ylim=(0, 100), yticks=[0, 50, 100])
    axes.tick_params(labelsize="small")


def _short(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"
