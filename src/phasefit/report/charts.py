"""Draws the page's charts as SVG. Marks that would cover each other are drawn once."""

import heapq
import math
from collections.abc import Callable, Iterable
from html import escape

import numpy as np
import pandas as pd

from phasefit.report.accounts import KILLS
from phasefit.report.usage import Rule, span_s
from phasefit.units import show_bytes, show_seconds, time_unit

_WIDTH = 900
_LOG_BEYOND = 30  # An axis is logarithmic if its values span more than this ratio.
# The timeline has a band for each of this many rules, with up to this many rows of jobs in it.
_MOST_LANES, _MOST_ROWS = 60, 8


class _Axis:
    """Maps amounts to pixels from `start` to `end`. `unit` gives the round unit for an amount."""

    def __init__(
        self, values: np.ndarray, start: float, end: float, unit: Callable[[float], float]
    ) -> None:
        positive = values[values > 0]
        least, most = (positive.min(), positive.max()) if len(positive) else (1.0, 1.0)
        self.is_log = most > _LOG_BEYOND * least
        self.low, self.high = (least / 1.3, most * 1.3) if self.is_log else (0.0, most * 1.08)
        self._start, self._end, self._unit = start, end, unit

    def __call__(self, amounts: Iterable[float]) -> np.ndarray:
        values = np.clip(np.asarray(amounts, float), self.low, self.high)
        if self.is_log:
            shares = np.log(values / self.low) / np.log(self.high / self.low)
        else:
            shares = values / self.high
        return self._start + shares * (self._end - self._start)

    def ticks(self) -> list[float]:
        if not self.is_log:
            return _round_steps(self.high, self._unit(self.high))
        powers = range(math.ceil(math.log2(self.low)), math.floor(math.log2(self.high)) + 1)
        return [2.0**power for power in powers[:: math.ceil(len(powers) / 7)]]


def _round_steps(most: float, unit: float) -> list[float]:
    power = 10 ** math.floor(math.log10(most / unit / 3))
    step = next(n * power * unit for n in (1, 2, 5, 10) if most / (n * power * unit) < 7)
    return list(np.arange(0, most, step))


def _byte_unit(size: float) -> float:
    return 1024 ** max(math.floor(math.log(size, 1024)), 0)


def memory_against_input(rule: Rule, run: int) -> str:
    """Return a chart of the jobs' peaks and reservations, and the fit. Other runs are pale."""
    jobs = rule.jobs[(rule.jobs.peak_mem_bytes > 0) | (rule.jobs.status == "out_of_memory")]
    if jobs.empty:
        return ""
    column, label = next(
        (column, label)
        for column, label in (
            ("input_bytes", "input size"),
            ("read_bytes", "bytes read (the input size is not known)"),
            ("wall_s", "run time (the input size is not known)"),
        )
        if jobs[column].notna().mean() >= 0.5 or column == "wall_s"
    )
    jobs = jobs[jobs[column].notna()]
    is_time, line = column == "wall_s", rule.formula and rule.formula.memory
    starved = jobs.status == "out_of_memory"
    heights = jobs.peak_mem_bytes.mask(starved, jobs.reserved_mem_bytes).fillna(jobs.peak_mem_bytes)
    current = jobs.run == (run if (jobs.run == run).any() else jobs.run.max())
    reserved = jobs.reserved_mem_bytes.where(current)

    sizes = jobs[column].to_numpy(float)
    x = _Axis(sizes, 80, _WIDTH - 30, (lambda s: time_unit(s)[0]) if is_time else _byte_unit)
    y = _Axis(np.r_[heights, reserved, line.most if line else 0], 215, 10, _byte_unit)
    parts = []
    for tick, place in zip(y.ticks(), y(y.ticks()), strict=True):
        parts.append(f'<path class="grid" d="M80 {place:.0f}H{_WIDTH - 30}"/>')
        parts.append(_text(74, place + 4, show_bytes(tick), "end"))
    for tick, place in zip(x.ticks(), x(x.ticks()), strict=True):
        parts.append(f'<path class="grid" d="M{place:.0f} 10V219"/>')
        parts.append(_text(place, 233, (show_seconds if is_time else show_bytes)(tick)))
    parts.append(_text(_WIDTH / 2, 252, label))

    def marks(kind: str, chosen: pd.Series, amounts: pd.Series, shape: str) -> None:
        chosen = chosen & (amounts > 0)
        points = np.column_stack([x(sizes[chosen]), y(amounts[chosen])])
        places = np.unique((points / 2).round().astype(int) * 2, axis=0)
        if len(places):
            parts.append(
                f'<path class="{kind}" d="{"".join(f"M{a} {b}{shape}" for a, b in places)}"/>'
            )

    marks("reserved", current, reserved, "m-4 0h8")
    marks("earlier", ~current & ~starved, heights, "h0")
    marks("peak", current & ~starved, heights, "h0")
    marks("kill", starved, heights, "m-4-4l8 8m0-8l-8 8")
    if line:
        spread = np.geomspace(x.low, x.high, 60) if x.is_log else np.linspace(0, x.high, 60)
        if line.slope and column == "input_bytes":
            spread = np.clip(spread, sizes.min(), sizes.max())
        needs = line.at(spread if column == "input_bytes" else spread * np.nan)
        points = " ".join(f"{a:.0f},{b:.1f}" for a, b in zip(x(spread), y(needs), strict=True))
        parts.append(f'<polyline class="fitted" points="{points}"/>')
    return _svg(parts, 258, f"Peak memory of {rule.name} against {label}")


def run_timeline(jobs: pd.DataFrame, critical: pd.DataFrame) -> str:
    """Return a Gantt chart with a band for each rule, in which jobs that overlap are stacked."""
    left, right, length_s = 230, _WIDTH - 20, max(span_s(jobs), 1e-3)
    starts = (jobs.started_at - jobs.started_at.min()).dt.total_seconds()
    common = jobs.rule.value_counts().index[:_MOST_LANES]
    kinds = np.where(jobs.status.isin(KILLS), "killed", "job")
    jobs = jobs.assign(
        left=left + starts / length_s * (right - left),
        right=left + (starts + jobs.wall_s) / length_s * (right - left),
        kind=np.where(jobs.run_id.isin(critical.run_id) & (kinds == "job"), "critical", kinds),
        lane=jobs.rule.where(jobs.rule.isin(common), "other rules"),
    )
    parts, top = [], 4.0
    for name, own in jobs.groupby("lane", sort=False):
        rows = _stacked(own.left, own.right)
        count = min(rows.max() + 1, _MOST_ROWS)
        row_height = max(14 / count, 4)
        own = own.assign(y=top + (rows % count + 0.5) * row_height)
        parts.append(
            _text(left - 8, top + count * row_height / 2 + 4, _tail(name, 30), "end", name)
        )
        for kind in ("job", "killed", "critical"):
            if outline := _bars(own[own.kind == kind]):
                width = row_height - (0 if kind != "job" else 1)
                parts.append(f'<path class="{kind}" stroke-width="{width:.1f}" d="{outline}"/>')
        top += count * row_height + 5
    for tick in _round_steps(length_s, time_unit(length_s)[0]):
        place = left + tick / length_s * (right - left)
        scale, unit = time_unit(length_s)
        parts.insert(0, f'<path class="grid" d="M{place:.0f} 0V{top + 3:.0f}"/>')
        parts.append(_text(place, top + 17, f"{tick / scale:g} {unit}"))
    return _svg(parts, top + 24, "The run's jobs over time")


def _stacked(starts: pd.Series, ends: pd.Series) -> np.ndarray:
    """Return the lowest free row for each job. They come in order of their start."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    rows = []
    for start, end in zip(starts, ends, strict=True):
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        rows.append(heapq.heappop(free) if free else len(busy))
        heapq.heappush(busy, (end, rows[-1]))
    return np.array(rows)


def _bars(jobs: pd.DataFrame) -> str:
    """Return an SVG path of the jobs' bars, each at least a pixel long. Those that touch join."""
    strokes: list[list[float]] = []
    for y, left, right in sorted(zip(jobs.y, jobs.left, jobs.right, strict=True)):
        right = max(right - 0.6, left + 1.2)
        if strokes and strokes[-1][0] == y and left <= strokes[-1][2] + 0.3:
            strokes[-1][2] = max(strokes[-1][2], right)
        else:
            strokes.append([y, left, right])
    return "".join(f"M{left:.1f} {y:.1f}H{right:.1f}" for y, left, right in strokes)


def _tail(name: str, letters: int) -> str:
    """Shorten a name from the front, since Nextflow's process names differ at their ends."""
    return name if len(name) <= letters else "…" + name[1 - letters :]


def _text(x: float, y: float, text: str, anchor: str = "middle", title: str = "") -> str:
    tip = f"<title>{escape(title)}</title>" if title else ""
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(text)}{tip}</text>'


def _svg(parts: list[str], height: float, label: str) -> str:
    box = f'viewBox="0 0 {_WIDTH} {height:.0f}"'
    return (
        f'<svg class="chart" {box} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'
    )
