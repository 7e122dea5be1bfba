"""Each rule's needs as straight lines in its input size, for exports and for the report.

The models are asked about a dozen of the rule's past jobs, of all sizes. The formula is the lowest
line that lies above all their answers and above every recent run, such as "640 MB + 0.58 × input".
Where a slope gains little, it is a constant.
"""

import json
import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from phasefit.reserve.fits import Fits
from phasefit.reserve.plans import Array, Declared, Estimate
from phasefit.units import show_bytes, show_seconds

# Two Snakemake processes and their helpers surround each job on a cluster.
USUAL_OVERHEAD_BYTES = 400e6
# No formula gives less, unless the rule declares less.
LEAST_MEM_BYTES = 100e6

# A formula covers this many of the rule's latest runs.
_RECENT_RUNS = 500
# The models are asked about this many of them.
_JOBS_ASKED = 12
# A formula gives at least this multiple of what any of them used.
_LEAST_MARGIN = 1.1
# A slope is used only if it saves this share of the constant...
_SLOPE_MUST_SAVE = 0.1
# ...and rests on this many different input sizes.
_FEWEST_SIZES = 3
_DECLARED = ["declared_mem_bytes", "declared_time_s"]

Value = TypeVar("Value")


@dataclass(frozen=True)
class Line:
    """`base + slope * input_bytes`, kept between `least` and `most`, the largest job's need."""

    base: float
    slope: float
    least: float
    most: float
    reason: str
    declared: float | None  # The most that a first attempt declared in the rule's latest run.
    is_starved: bool  # Whether a job has needed more than it declared.
    share_of_declared: float  # Over the recent runs, weighted by their length. NaN if undeclared.

    def at(self, input_bytes: float | Array) -> Array:
        return np.fmin(self.base + self.slope * np.asarray(input_bytes), self.most).clip(self.least)


@dataclass(frozen=True)
class Formula:
    """What to reserve for one rule. Amounts are the job's own, without `overhead_bytes`."""

    rule: str
    runs: pd.DataFrame  # Those that it rests on.
    largest_input: float | None
    memory: Line | None
    time_s: Line | None
    threads: Estimate
    gpu_memory: Estimate
    overhead_bytes: float


def of_history(
    directory: Path, runs: pd.DataFrame, constant: Collection[str] = ()
) -> dict[str, Formula]:
    """Return the formula of each rule in `runs` that has finished a job.

    `runs` come from the history in `directory`. The rules in `constant` get no slope.
    """
    fits, formulas = Fits.from_history(directory), {}
    recorded = runs.overhead_bytes[runs.overhead_bytes > 0]
    overhead = float(recorded.tail(_RECENT_RUNS).max()) if len(recorded) else USUAL_OVERHEAD_BYTES
    ended = runs[runs.status.isin(["ok", "out_of_memory", "timeout"])]
    for rule, own in ended.groupby("rule"):
        codes = own.code_hash[(own.status == "ok") & (own.code_hash != "")]
        code_hash = codes.iloc[-1] if len(codes) else ""
        own = own[own.code_hash.isin([code_hash, ""])].tail(_RECENT_RUNS)
        if (own.status == "ok").any():
            formulas[rule] = _formula(fits, own, code_hash, rule in constant, overhead)
    return formulas


def _formula(
    fits: Fits, runs: pd.DataFrame, code_hash: str, is_constant: bool, overhead: float
) -> Formula:
    rule = runs.rule.iloc[0]
    if runs.input_bytes[runs.status == "ok"].notna().sum() >= _FEWEST_SIZES:
        runs = runs[runs.input_bytes.notna()]
    # A job that reads a pipe has no input to measure when it is submitted.
    piped = runs.features.fillna("").str.contains('"upstream"').any()
    is_sized = runs.input_bytes.notna().all() and not (is_constant or piped)
    # A retry declares more than the rule does.
    firsts = runs.groupby(["session", "wildcards"])[_DECLARED].transform("first")
    asked = _representative_jobs(
        runs.assign(**runs[_DECLARED].mask(runs.attempt > 1, firsts, axis=0))
    )
    answers = [
        fits.reserve(
            rule,
            _stated(job.input_bytes),
            Declared(_stated(job.declared_mem_bytes), _stated(job.declared_time_s), _threads(job)),
            code_hash,
            features=json.loads(job.features) if _stated(job.features) else None,
        )
        for job in asked.itertuples()
    ]
    memory, time_s = (
        _line(runs, asked.assign(estimate=estimates), *columns, is_sized)
        for estimates, columns in (
            (
                [a.memory for a in answers],
                ("peak_mem_bytes", "declared_mem_bytes", "out_of_memory"),
            ),
            ([a.time_s for a in answers], ("wall_s", "declared_time_s", "timeout")),
        )
    )
    return Formula(
        rule=rule,
        runs=runs,
        largest_input=float(runs.input_bytes.max()) if is_sized else None,
        memory=memory,
        time_s=time_s,
        threads=max((answer.threads for answer in answers), key=_value),
        gpu_memory=max((answer.gpu_memory for answer in answers), key=_value),
        overhead_bytes=overhead,
    )


def _representative_jobs(runs: pd.DataFrame) -> pd.DataFrame:
    """Return the latest runs of jobs of all sizes, the largest peak and the longest run."""
    latest = runs.drop_duplicates(["wildcards", "input_bytes", "command", "features"], keep="last")
    latest = latest.sort_values("input_bytes")
    places = {*np.linspace(0, len(latest) - 1, _JOBS_ASKED).round().astype(int)}
    places |= {latest[column].fillna(0).argmax() for column in ("peak_mem_bytes", "wall_s")}
    return latest.iloc[sorted(places)]


def _line(
    runs: pd.DataFrame, asked: pd.DataFrame, used: str, declared: str, kill: str, is_sized: bool
) -> Line | None:
    """Return one resource's line over `runs` and over the estimates for the jobs `asked` about.

    `used` and `declared` name the resource's columns, and `kill` is the status of running out of
    it.
    """
    asked = asked.assign(need=asked.estimate.map(_value))
    if not asked.need.max():
        return None
    limit = runs[declared.replace("declared", "reserved")]
    starved = (runs[used] > runs[declared]) | ((runs.status == kill) & (limit >= runs[declared]))
    points = pd.concat([asked, runs.assign(need=runs[used].fillna(0) * _LEAST_MARGIN)])
    needs = points.need.to_numpy(float)
    # A margin alone is no reason to pass a declaration that has always sufficed.
    if not starved.any():
        needs = np.fmin(needs, points[declared].where(points[declared] > 0).to_numpy(float))
    sizes = points.input_bytes.fillna(0).to_numpy(float)
    base, slope = _covering_line(sizes, needs) if is_sized else (needs.max(), 0.0)

    reason = asked.estimate.iloc[asked.need.argmax()].reason
    if needs.max() > asked.need.max():
        most = (show_seconds if kill == "timeout" else show_bytes)(runs[used].max())
        margin = needs.max() / runs[used].max() - 1
        reason = f"up to {most} in {len(runs):,} runs, plus a margin of {margin:.0%}"
    elif needs.max() < asked.need.max():
        reason = "as declared, which has always been enough"
    least = 0.0 if kill == "timeout" else LEAST_MEM_BYTES
    if runs[declared].max() > 0:
        least = min(least, float(runs[declared].max()))
    if needs.max() < least:
        reason += "; raised to the floor"

    latest = runs[runs.session == runs.session.iloc[-1]]
    first_attempts = latest[latest.attempt == latest.attempt.min()]
    stated = runs[runs[declared] > 0]
    amounts = np.minimum(base + slope * stated.input_bytes.fillna(0), needs.max())
    weights = stated.wall_s.clip(lower=1)
    return Line(
        base=float(base),
        slope=float(slope),
        least=least,
        most=max(float(needs.max()), least),
        reason=reason,
        declared=_stated(first_attempts[declared].max()) or None,
        is_starved=bool(starved.any()),
        share_of_declared=amounts @ weights / (stated[declared] @ weights or math.nan),
    )


def _covering_line(sizes: Array, needs: Array) -> tuple[float, float]:
    """Return the base and slope of the line above all points that is lowest on average."""
    if len(np.unique(sizes)) < _FEWEST_SIZES or sizes.max() < 1.2 * sizes.min():
        return needs.max(), 0.0
    slopes = np.linspace(0, needs.max() / np.ptp(sizes), 400)
    bases = np.maximum((needs - slopes[:, None] * sizes).max(axis=1), 0)
    means = bases + slopes * sizes.mean()
    best = means.argmin() if means.min() < (1 - _SLOPE_MUST_SAVE) * means[0] else 0
    return bases[best], slopes[best]


def _threads(job: tuple) -> int:
    """Return a job's declared threads. One that declares none may use all of this machine's."""
    stated = (_stated(getattr(job, name)) for name in ("declared_threads", "reserved_threads"))
    return int(next(filter(None, stated), os.cpu_count() or 1))


def _stated(value: Value) -> Value | None:
    return None if pd.isna(value) else value


def _value(estimate: Estimate) -> float:
    return estimate.value or 0.0
