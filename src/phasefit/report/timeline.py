"""A run's memory and cores over time: what it reserved, what it used, and its phases."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from phasefit.files import StrPath
from phasefit.phases.steps import means_over, peaks_over
from phasefit.report import style
from phasefit.units import time_unit

_MOST_POINTS = 400
_LABEL_COLOURS = {
    "CPU-bound": style.ORANGE,
    "GPU-bound": style.GREEN,
    "I/O-bound": style.PURPLE,
    "idle": "#bbbbbb",
}
_USED: dict[str, Any] = {"color": style.SKY, "alpha": 0.55, "linewidth": 0}
_RESERVED: dict[str, Any] = {"color": style.VERMILION, "linestyle": "--"}
_OVERHEAD: dict[str, Any] = {"color": style.VERMILION, "alpha": 0.12, "linewidth": 0}
_NEEDED: dict[str, Any] = {"color": style.BLUE}


def largest_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return each rule's run with the most byte-seconds, finished if any is, the costliest first.

    Of a job's repeats only the latest counts: it shows the reservation as it is now.
    """
    measured = runs.assign(finished=runs.status == "ok")[
        (runs.wall_s > 0) & runs.mem_byte_s.notna()
    ]
    latest = measured.drop_duplicates(["rule", "wildcards", "command", "finished"], keep="last")
    chosen = latest.sort_values(["finished", "mem_byte_s"]).groupby("rule").tail(1)
    return chosen.sort_values("mem_byte_s", ascending=False).drop(columns="finished")


def save_timelines(
    runs: pd.DataFrame, phases: pd.DataFrame, samples: pd.DataFrame, *paths: StrPath, most: int = 6
) -> None:
    """Draw the largest run of each of the `most` costliest rules, from the history's frames."""
    shown = largest_runs(runs).head(most)
    columns = 2 if len(shown) > 1 else 1
    rows = max(-(-len(shown) // columns), 1)
    with style.figure(*paths, height_in=2.2 * rows + 0.4) as figure:
        panels = figure.subfigures(rows, columns, squeeze=False).flat
        for panel, (_, run) in zip(panels, shown.iterrows(), strict=False):
            own = [frame[frame.run_id == run.run_id] for frame in (phases, samples)]
            draw_timeline(panel, run, *own).set_title(_shorten(run.rule, 44), pad=14)
        if shown.empty:
            figure.text(0.5, 0.5, "No run has been recorded yet.", ha="center")
        else:
            add_legend(figure, phases[phases.run_id.isin(shown.run_id)], shown)


def draw_timeline(
    panel: FigureBase, run: pd.Series, phases: pd.DataFrame, samples: pd.DataFrame
) -> Axes:
    """Draw one run, and return its top axes."""
    has_gpu = samples.gpu_mem_bytes.max() > 0
    heights = [2.4, 1, 1] if has_gpu else [2.4, 1]
    memory, cores, *gpu = panel.subplots(len(heights), sharex=True, height_ratios=heights)
    seconds, time_name = time_unit(run.wall_s)
    edges = np.append(samples.t_s, run.wall_s) / seconds
    grid = edges if len(edges) <= _MOST_POINTS else np.linspace(0, edges[-1], _MOST_POINTS)
    cuts = np.append(phases.start_s, run.wall_s) / seconds

    reserved = run.reserved_mem_bytes
    size, size_name = _byte_unit(np.fmax(run.peak_mem_bytes, reserved))
    used = peaks_over(edges, samples.mem_bytes.to_numpy(), grid)
    _draw_resource(memory, grid, used / size, reserved / size, f"memory ({size_name})")
    if run.overhead_bytes > 0:  # Reserved too, but not the job's to use.
        memory.axhspan((reserved - run.overhead_bytes) / size, reserved / size, **_OVERHEAD)
    memory.stairs(phases.peak_mem_bytes / size, cuts, baseline=None, **_NEEDED)

    # The kernel counts CPU time in ticks, which short samples would show as noise.
    even = np.linspace(0, edges[-1], int(np.clip(run.wall_s / 0.2, 1, _MOST_POINTS)) + 1)
    busy = means_over(edges, samples.cpu_cores.to_numpy(), even)
    _draw_resource(cores, even, busy, run.reserved_threads, "cores", at_least=1)
    for axes in gpu:
        size, size_name = _byte_unit(run.peak_gpu_mem_bytes)
        held = peaks_over(edges, samples.gpu_mem_bytes.fillna(0).to_numpy(), grid)
        _draw_resource(axes, grid, held / size, np.nan, f"GPU ({size_name})")

    _draw_phase_strip(memory, phases, cuts)
    for axes in (memory, cores, *gpu):
        for cut in cuts[1:-1]:
            axes.axvline(cut, color=style.GREY, linewidth=0.4, linestyle=":")
    (gpu or [cores])[-1].set(xlabel=f"time ({time_name})", xlim=(0, edges[-1]))
    memory.locator_params(axis="x", nbins=6)
    panel.align_ylabels()
    return memory


def add_legend(figure: FigureBase, phases: pd.DataFrame, runs: pd.DataFrame) -> None:
    handles = [Patch(label="used", **_USED), Line2D([], [], label="peak of the phase", **_NEEDED)]
    if runs[["reserved_mem_bytes", "reserved_threads"]].notna().any(axis=None):
        handles.append(Line2D([], [], label="reserved", **_RESERVED))
    if (runs.overhead_bytes > 0).any():
        handles.append(Patch(label="for Snakemake", **_OVERHEAD))
    seen = set(phases.label)
    handles += [Patch(label=name, color=c) for name, c in _LABEL_COLOURS.items() if name in seen]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles))


def _draw_resource(
    axes: Axes, edges: np.ndarray, used: np.ndarray, reserved: float, name: str, at_least: float = 0
) -> None:
    axes.stairs(used, edges, fill=True, **_USED)
    if reserved > 0:
        axes.axhline(reserved, **_RESERVED)
    axes.set(ylabel=name, ylim=(0, 1.1 * np.nanmax([used.max(), reserved, at_least]) or 1))


def _draw_phase_strip(axes: Axes, phases: pd.DataFrame, cuts: np.ndarray) -> None:
    """Draw a band above the axes, with each phase's name or label where it fits."""
    above = axes.get_xaxis_transform()
    letters = 13 * axes.figure.bbox.width / axes.figure.dpi
    for start, end, name, label in zip(cuts, cuts[1:], phases.name, phases.label, strict=False):
        look: dict[str, Any] = {
            "facecolor": _LABEL_COLOURS[label],
            "edgecolor": "white",
            "alpha": 0.75,
        }
        axes.fill_between([start, end], 1.01, 1.13, transform=above, clip_on=False, **look)
        text = name or label.removesuffix("-bound")
        if (room := int(letters * (end - start) / cuts[-1])) >= min(len(text), 6):
            centred: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small"}
            axes.text((start + end) / 2, 1.065, _shorten(text, room), transform=above, **centred)


def _byte_unit(size: float) -> tuple[int, str]:
    return (2**30, "GiB") if size >= 2**31 else (2**20, "MiB")


def _shorten(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[: letters - 1] + "…"
