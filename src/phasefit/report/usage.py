"""Reserved against used, for each rule and each of its phases, as text for any medium."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from phasefit.phases import alignment
from phasefit.report.splits import best_splits
from phasefit.report.timeline import largest_runs
from phasefit.units import show_byte_hours, show_bytes, show_seconds

_KILLED = ("killed", "out_of_memory", "timeout")
_ABSENT = "–"


@dataclass(frozen=True)
class Rule:
    name: str
    summary: dict[str, str]
    phases: list[dict[str, str]]
    splits: list[str]
    shown_run: pd.Series | None  # The run whose timeline stands for the rule.
    reserved_byte_s: float  # These two cover the runs that had a reservation.
    used_byte_s: float


def runs_of_interest(runs: pd.DataFrame) -> set[str]:
    """The runs whose phases `by_rule` needs."""
    return {*alignment.latest_finished(runs).run_id, *largest_runs(runs).run_id}


def typical_jobs(runs: pd.DataFrame) -> list[dict]:
    """What each rule last declared. Undeclared threads are all of this machine's."""
    latest = runs.groupby("rule").tail(1)
    threads = latest.declared_threads.fillna(latest.reserved_threads).fillna(os.cpu_count() or 1)
    jobs = latest[["rule", "code_hash", "declared_mem_bytes", "declared_time_s"]]
    jobs = jobs.assign(threads=threads.astype(int))
    return jobs.astype(object).where(jobs.notna(), None).to_dict("records")


def by_rule(runs: pd.DataFrame, phases: pd.DataFrame) -> list[Rule]:
    """From the rule that holds most memory for longest down."""
    finished = alignment.latest_finished(runs[runs.run_id.isin(phases.run_id)])
    shown = {run.rule: run for _, run in largest_runs(runs).iterrows()}
    runs = runs.assign(reserved_byte_s=runs.reserved_mem_bytes * runs.wall_s)
    costs = runs.reserved_byte_s.fillna(runs.mem_byte_s).groupby(runs.rule).sum()
    groups, rules = runs.groupby("rule"), []
    for name in costs.sort_values(ascending=False, kind="stable").index:
        own, rows, splits = groups.get_group(name), [], []
        if (finished.rule == name).any():
            aligned = alignment.align(finished[finished.rule == name], phases)
            profile = alignment.profile(aligned)
            rows = [_phase_row(phase) for _, phase in profile.iterrows()]
            splits = [split.describe(profile) for split in best_splits(aligned)]
        reserved = own[own.reserved_byte_s > 0]
        totals = reserved.reserved_byte_s.sum(), reserved.mem_byte_s.sum()
        rules.append(Rule(name, _summary(own, *totals), rows, splits, shown.get(name), *totals))
    return rules


def headline(rules: list[Rule]) -> str:
    reserved = sum(rule.reserved_byte_s for rule in rules)
    if not reserved:
        return "No run had a memory reservation to compare with."
    used = sum(rule.used_byte_s for rule in rules)
    return (
        f"Jobs reserved {show_byte_hours(reserved)} of memory and used "
        f"{show_byte_hours(used)} ({used / reserved:.0%})."
    )


def _summary(runs: pd.DataFrame, reserved_byte_s: float, used_byte_s: float) -> dict[str, str]:
    killed, failed = runs.status.isin(_KILLED).sum(), (runs.status == "failed").sum()
    notes = [f"{count} {what}" for count, what in ((killed, "killed"), (failed, "failed")) if count]
    highest = runs.loc[runs.peak_mem_bytes.idxmax()]
    wall_s = runs.wall_s.sum()
    cores = f"{runs.cpu_s.sum() / wall_s:.1f}" if wall_s else _ABSENT
    threads = runs.reserved_threads.max()
    return {
        "runs": ", ".join([str(len(runs)), *notes]),
        "longest": show_seconds(runs.wall_s.max()),
        "reserved": _show(show_bytes, runs.reserved_mem_bytes.max()),
        "peak used": "≥ " * bool(highest.lower_bound) + show_bytes(highest.peak_mem_bytes),
        "share used": f"{used_byte_s / reserved_byte_s:.0%}" if reserved_byte_s else _ABSENT,
        "cores busy": cores if pd.isna(threads) else f"{cores} of {threads:.0f}",
    }


def _phase_row(phase: pd.Series) -> dict[str, str]:
    return {
        "phase": phase["name"] or str(phase.phase + 1),
        "kind": phase.label,
        "lasts": show_seconds(phase.duration_s),
        "peak memory": show_bytes(phase.peak_mem_bytes),
        "cores busy": f"{phase.cpu_cores:.1f}",
        "GPU memory": _show(show_bytes, phase.peak_gpu_mem_bytes),
    }


def _show(show: Callable[[float], str], amount: float) -> str:
    return show(amount) if amount > 0 else _ABSENT
