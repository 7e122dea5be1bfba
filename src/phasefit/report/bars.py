"""Horizontal bars of medians, with the range over repeats."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from phasefit.report import style
from phasefit.report.tabular import number

_BAR_IN, _PANEL_IN = 0.15, 0.75
_BESIDE: dict[str, Any] = {"xytext": (3, 0), "textcoords": "offset points", "va": "center_baseline"}


def spread(frame: pd.DataFrame, keys: Sequence[str], value: str) -> pd.DataFrame:
    """For each combination of `keys`, in order of appearance: `value`'s median, low and high."""
    grouped = frame.groupby(list(keys), sort=False, dropna=False)[value]
    return grouped.agg(**{value: "median", "low": "min", "high": "max"}).reset_index()


def height_in(*bars_by_row: float) -> float:
    """The height of a figure whose rows of panels hold so many bars each."""
    return sum(_PANEL_IN + _BAR_IN * bars for bars in bars_by_row)


def panels(figure: Figure, count: int, columns: int, **options: Any) -> list[Axes]:
    """So many axes, row by row, without the spare ones of the last row."""
    grid = list(figure.subplots(-(-count // columns), columns, squeeze=False, **options).flat)
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def draw(
    axes: Axes,
    summary: pd.DataFrame,
    label: str,
    value: str,
    series: str | None = None,
    order: Sequence[str] = (),
    colours: Sequence[str] | None = None,
) -> None:
    """A bar for each row of a `spread`, from the top down, grouped by `label`.

    Within a group, `series` picks a bar's place and colour by its position in `order`.
    """
    groups, labels = pd.factorize(summary[label])
    slots = summary[series].map(list(order).index).to_numpy() if series else 0 * groups
    thickness = 0.8 / max(len(order), 1)
    places = groups - 0.4 + thickness * (slots + 0.5)
    errors = np.abs([summary[value] - summary.low, summary.high - summary[value]])
    axes.barh(
        places,
        summary[value],
        thickness,
        xerr=errors,
        color=colours or [_colour(slot) for slot in slots],
        error_kw={"linewidth": 0.6},
    )
    for place, median, high in zip(places, summary[value], summary.high, strict=True):
        axes.annotate(number(median), (high, place), fontsize=6.5, **_BESIDE)
    axes.set_yticks(range(len(labels)), [shorten(str(text)) for text in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.margins(x=0.14)
    axes.grid(axis="x")


def legend(figure: Figure, order: Sequence[str]) -> None:
    handles = [Patch(label=shorten(name), color=_colour(slot)) for slot, name in enumerate(order)]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(order), 4))


def shorten(text: str, letters: int = 44) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"


def _colour(slot: int) -> str:
    return style.PALETTE[slot % len(style.PALETTE)]
