"""What each policy for reserving memory wastes, from the replay's table."""

import pandas as pd

from phasefit.files import Paths
from phasefit.report import bars, style
from phasefit.results.measuring import WASTE


def waste(sources: Paths, images: Paths) -> pd.DataFrame:
    """A row of panels for each set of traces: memory wasted, and attempts killed."""
    amounts = ["jobs", "wasted_gib_h", "killed_attempts"]
    replays = WASTE.read(*sources).groupby(["traces", "policy", "seed"], sort=False)
    totals = replays[amounts].sum().reset_index()
    totals["kills_per_100_jobs"] = 100 * totals.killed_attempts / totals.jobs
    axis_labels = {
        "wasted_gib_h": "memory wasted (GiB·h)",
        "kills_per_100_jobs": "attempts killed per 100 jobs",
    }
    spreads = {value: bars.spread(totals, ["traces", "policy"], value) for value in axis_labels}
    counts = totals.groupby("traces", sort=False).policy.nunique()
    with style.figure(*images, height_in=bars.height_in(*counts)) as figure:
        grid = figure.subplots(
            len(counts), 2, sharey="row", squeeze=False, height_ratios=list(counts)
        )
        for row, traces in zip(grid, counts.index, strict=True):
            for axes, (value, spread) in zip(row, spreads.items(), strict=True):
                own = spread[spread.traces == traces]
                bars.draw(axes, own, "policy", value, marked=own.policy.str.contains("phasefit"))
                axes.set_xlabel(axis_labels[value])
            row[0].set_title(f"{traces} traces")
    return spreads["wasted_gib_h"].join(spreads["kills_per_100_jobs"].kills_per_100_jobs)
