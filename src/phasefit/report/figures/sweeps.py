"""What the sweeps measured: the speed of each schedule, or choice of a kernel's options."""

import pandas as pd

from phasefit.files import Paths
from phasefit.report import bars, dots, style
from phasefit.report.figures import timings
from phasefit.results.pipeline import SWEEPS

_KEYS = [*timings.CASE, "threads"]
_MOST_PANELS = 9


def throughput(sources: Paths, images: Paths) -> pd.DataFrame:
    return _swept(sources, images, "mteps", "million edges / s")


def kernel_options(sources: Paths, images: Paths) -> pd.DataFrame:
    return _swept(sources, images, "million_rows_per_s", "million rows / s")


def summary(numbers: pd.DataFrame) -> pd.DataFrame:
    """Return, for the LaTeX table, each sweep's best choice with its speed and the default's."""
    value = numbers.columns[numbers.columns.get_loc("low") - 1]
    sweeps = _labelled(numbers).groupby(_KEYS, sort=False)
    best = _labelled(numbers).loc[sweeps[value].idxmax()]
    speeds = {"default": sweeps[value].first().to_numpy(), "best": best[value]}
    return best[_KEYS].assign(**speeds, best_choice=best.label)


def _swept(sources: Paths, images: Paths, value: str, unit: str) -> pd.DataFrame:
    """Draw a panel of bars for each sweep or, if they would not fit, one row of dots for each."""
    rows = timings.read(SWEEPS, sources)
    rows = rows.sort_values("algorithm", key=lambda names: pd.factorize(names)[0], kind="stable")
    rows[value] = rows.work / rows.time_s / 1e6
    keys = [*_KEYS, "choice"]
    numbers = timings.with_flags(bars.spread(rows, keys, value), rows, keys)
    shown = _labelled(timings.at_most_threads(numbers))
    # The search over parameters, such as chunk sizes, is only in the table.
    shown, note = timings.marked(shown[~shown.choice.str.contains(r"=\d+(?:,|$)")])
    groups = [group for _, group in shown.groupby(["panel", "row"], sort=False)]
    columns = style.columns(len(groups), bars.height_in(max(map(len, groups))))
    tiers = [max(map(len, groups[at : at + columns])) for at in range(0, len(groups), columns)]
    if len(groups) > _MOST_PANELS or not style.fits(bars.height_in(*tiers)):
        points = shown[shown.is_default].assign(kind="default")
        label = f"{unit}, {timings.threads_of(shown)}"
        others = {"ticks": shown[~shown.is_default], "tick_label": "other choices"}
        dots.chart(images, points, value, label, series="kind", note=note, **others)
        return numbers
    size = {"width_in": style.width_of(columns), "height_in": bars.height_in(*tiers) + 0.2}
    with style.figure(*images, **size) as figure:
        panels = bars.panels(figure, len(groups), columns, height_ratios=tiers)
        for at, (axes, group) in enumerate(zip(panels, groups, strict=True)):
            ranked = group.sort_values(value, ascending=False, kind="stable")
            bars.draw(axes, ranked, "label", value, marked=ranked.is_default)
            title = (bars.shorten(name, 30) for name in (group.panel.iloc[0], group.row.iloc[0]))
            axes.set_title("\n".join(title), loc="right", fontsize="medium")
            axes.set_xlabel(unit, loc="right")
            axes.set_ylim(tiers[at // columns] - 0.5, -0.5)  # All bars are equally thick.
            axes.margins(x=0.3)
            axes.tick_params(labelsize="small")
        style.note(figure, note)
    return numbers


def _labelled(numbers: pd.DataFrame) -> pd.DataFrame:
    """Return the numbers with a `label`, and with `is_default` set on each sweep's first choice."""
    defaults = numbers.groupby(_KEYS).choice.transform("first")
    labels = list(map(timings.in_words, numbers.choice, defaults))
    return numbers.assign(label=labels, is_default=numbers.choice == defaults)
