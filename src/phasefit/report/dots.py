"""Dot plots: a row for each case and a marker for each series, on a logarithmic axis.

A bar's length means nothing on such an axis. Markers differ in shape, so they read in grey.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from phasefit.files import Paths
from phasefit.report import bars, style
from phasefit.report.tabular import number

# Heights in inches: of a marker with its value above it, of a row of markers without values, and
# of a panel's title and axis.
_LABELLED_IN, _ROW_IN, _FRAME_IN = 0.21, 0.115, 0.75
_MOST_LABELLED_IN = 5.0  # A taller figure goes without values.
_MOST_COLUMNS = 5
_FEW_POINTS, _FEW_ROWS = 20, 12
_ABOVE: dict[str, Any] = {"xytext": (0, 3.5), "textcoords": "offset points", "va": "bottom"}
_CLEAR = {"facecolor": "white", "linewidth": 0, "pad": 0, "alpha": 0.9}
_TICK: dict[str, Any] = {"marker": "|", "color": "#999999", "linestyle": "", "markersize": 4}


def chart(
    images: Paths,
    points: pd.DataFrame,
    value: str,
    axis_label: str,
    *,
    series: str | None = None,
    ticks: pd.DataFrame | None = None,
    tick_label: str = "",
    reference: float | None = None,
    note: str = "",
) -> None:
    """Draw `points`, which have the columns `panel`, `row`, `low`, `high` and `value`.

    A few points share one set of axes. `ticks` are further values, drawn faintly behind them.
    """
    ticks = points[:0] if ticks is None else ticks
    order = list(points[series].unique()) if series else []
    points = points.assign(slot=points[series].map(order.index) if series else 0)
    is_few = len(points) <= _FEW_POINTS and points.groupby(["panel", "row"]).ngroups <= _FEW_ROWS
    if points.panel.nunique() > 1 and is_few:
        points = points.sort_values("panel", key=lambda name: pd.factorize(name)[0], kind="stable")
        points, ticks = (
            each.assign(row=each.panel + "\n" + each.row.map(_short), panel="")
            for each in (points, ticks)
        )
    groups = points.groupby("panel", sort=False)
    rows, per_row = list(points.row.unique()), points.groupby(["panel", "row"]).size().max()
    columns = style.columns(len(groups), len(rows) * _ROW_IN + _FRAME_IN, _MOST_COLUMNS)
    tiers = -(-len(groups) // columns)
    labelled = tiers * (len(rows) * per_row * _LABELLED_IN + _FRAME_IN) <= _MOST_LABELLED_IN * min(
        tiers, 1.6
    )
    row_in = max(per_row * _LABELLED_IN, 0.27) if labelled else _ROW_IN
    height_in = (
        tiers * (len(rows) * row_in + _FRAME_IN)
        + 0.25 * bool(order or tick_label)
        + 0.2 * bool(note)
    )
    with style.figure(*images, width_in=style.width_of(columns), height_in=height_in) as figure:
        panels = bars.panels(figure, len(groups), columns, sharey=True)
        for axes, (panel, own) in zip(panels, groups, strict=True):
            behind = ticks[ticks.panel == panel]
            places = [rows.index(row) + 0.13 * labelled for row in behind.row]
            axes.plot(behind[value], places, **_TICK)
            _draw(axes, own, value, rows, labelled)
            if reference:
                axes.axvline(reference, color=style.GREY, linestyle="--", linewidth=0.6)
            axes.set_title(style.wrapped(str(panel), 70 // (columns + 1)), fontsize="medium")
            axes.set_xlabel(axis_label.replace(", ", ",\n") if columns > 2 else axis_label)
        handles = [
            Line2D([], [], label=_short(name), **style.series(slot, linestyle=""))
            for slot, name in enumerate(order)
        ]
        style.legend(
            figure, handles + [Line2D([], [], label=tick_label, **_TICK)] * bool(tick_label)
        )
        style.note(figure, note)


def _draw(
    axes: Axes, points: pd.DataFrame, value: str, rows: Sequence[str], labelled: bool
) -> None:
    places = points.row.map(rows.index).astype(float)
    within = points.sort_values("slot", kind="stable").groupby("row").slot
    offset = (within.cumcount() + (0.65 if labelled else 0.5)) / within.transform("size")
    places += (0.85 if labelled else 0.55) * (offset - 0.5)
    points = points.assign(place=places)
    for slot, own in points.groupby("slot"):
        look = style.series(slot, linestyle="", markersize=3.8 if labelled else 3)
        axes.hlines(own.place, own.low, own.high, color=look["color"], linewidth=0.8)
        axes.plot(own[value], own.place, **look)
    for x, y in zip(points[value], points.place, strict=True) if labelled else ():
        axes.annotate(number(x), (x, y), ha="center", fontsize="small", bbox=_CLEAR, **_ABOVE)
    axes.set_yticks(range(len(rows)), map(_short, rows), fontsize="small")
    axes.set_yticks(np.arange(len(rows) - 1) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.set(xscale="log", ylim=(len(rows) - 0.5, -0.6))
    axes.margins(x=0.1)
    axes.grid(axis="x")
    axes.grid(axis="y", which="minor" if labelled else "major", linewidth=0.4)


def _short(label: str) -> str:
    return "\n".join(bars.shorten(line, 28) for line in label.split("\n"))
