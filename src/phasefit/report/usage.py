"""The report's content as text, which the terminal and the page both show."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from phasefit.phases import alignment
from phasefit.report import advice
from phasefit.report.accounts import GIB_H, KILLS, MEMORY, RESOURCES, Resource
from phasefit.report.splits import Split, worthwhile_splits
from phasefit.report.timeline import largest_runs
from phasefit.units import show_bytes, show_seconds

ABSENT = "–"
_CAUSES = {
    "out_of_memory": "out of memory",
    "timeout": "out of time",
    "killed": "stopped from outside",
    "preempted": "preempted",
}

Table = list[dict[str, str]]


@dataclass(frozen=True)
class Rule:
    """What the report shows of one rule."""

    name: str
    jobs: pd.DataFrame  # Of every run.
    formula: advice.Formula | None
    shown_job: pd.Series | None  # The job whose phases stand for the rule.
    phases: pd.DataFrame
    splits: list[Split]

    @property
    def phase_table(self) -> Table:
        return [_phase_row(phase) for _, phase in self.phases.iterrows()]


def runs_of_interest(runs: pd.DataFrame) -> set[str]:
    """Return the ids of the runs whose phases a `Report` needs."""
    sampled = runs[runs.mem_byte_s.notna()]
    return {*alignment.latest_finished(sampled).run_id, *largest_runs(sampled).run_id}


class Report:
    """The report on one `run` of the workflow. `jobs` are all runs', from `accounts.jobs_of`."""

    def __init__(
        self,
        jobs: pd.DataFrame,
        run: int,
        phases: pd.DataFrame,
        formulas: Mapping[str, advice.Formula],
    ) -> None:
        self.jobs, self.run, self.runs = jobs, run, int(jobs.run.max())
        self.own = jobs[jobs.run == run]
        present = set(self.own.rule)
        self.rules = sorted(_rules(jobs, phases, formulas), key=lambda r: r.name not in present)
        splits = {rule.name: rule.splits for rule in self.rules}
        self.changes = advice.best_changes(self.own, formulas, splits)

    @property
    def title(self) -> str:
        own = self.own
        which = "The last run" if self.run == self.runs else f"Run {self.run} of {self.runs}"
        if (own.session == "").all():
            which = "Recorded commands"
        return (
            f"{which}: {_count(own)} from {own.started_at.min():%Y-%m-%d %H:%M} UTC, "
            f"over {show_seconds(span_s(own))}"
        )

    @cached_property
    def totals(self) -> Table:
        """A row for each resource."""
        rows = []
        for resource in RESOURCES:
            reserved, used, saved = resource.totals(self.own)
            is_measured = self.own[f"used_{resource.key}"].notna().any() or not reserved
            rows.append(
                {
                    "": resource.name,
                    "reserved": resource.show(reserved),
                    "used": resource.show(used) if is_measured else "not measured",
                    "share used": _share(resource, self.own),
                    "saved": resource.show(saved),
                }
            )
        return rows

    @property
    def notes(self) -> list[str]:
        """What a reader must know to trust the totals."""
        own, notes = self.own, []
        if overhead := (own.overhead_bytes * own.held_s).sum() / GIB_H:
            notes.append(f"{MEMORY.show(overhead)} was reserved for Snakemake's own processes.")
        if count := (~(own.reserved_gib_h > 0) & (own.wall_s > 0)).sum():
            notes.append(f"{_of(count, own)} reserved no memory, and count only as used.")
        if count := own.mem_byte_s.isna().sum():
            notes.append(
                f"{_of(count, own)} were imported, and count as using their peak throughout."
            )
        if count := own.peak_may_be_low.sum():
            notes.append(f"{_of(count, own)} may have used more memory than was measured.")
        is_pending = own.slurm_job_id.notna() & (own.origin == "monitor") & ~own.in_accounts
        if count := is_pending.sum():
            notes.append(
                f"{_of(count, own)} could not be found in sacct, so their start on the node is "
                "not counted."
            )
        return notes

    def overview(self, jobs: pd.DataFrame) -> Table:
        """Return a row for each rule, the costliest first."""
        groups = jobs.groupby("rule")
        decimals = _decimals(jobs)
        return [_summary(name, groups.get_group(name), decimals) for name in _by_cost(jobs)]

    @property
    def run_table(self) -> Table:
        """A row for each run of the workflow, the latest first."""
        rows = []
        for run, jobs in self.jobs.groupby("run"):
            row = {"run": str(run), "began (UTC)": f"{jobs.started_at.min():%Y-%m-%d %H:%M}"}
            row |= {"source": jobs.origin.iloc[0], "jobs": _count(jobs, noun=False)}
            rows.append(row | _memory_columns(jobs, _decimals(jobs)))
        return rows[::-1]

    @cached_property
    def kills(self) -> pd.DataFrame:
        """The killed attempts of all runs, the latest first."""
        same_job = ["run", "rule", "wildcards"]
        ended_well = (self.jobs.status == "ok").groupby([self.jobs[name] for name in same_job])
        jobs = self.jobs.assign(recovered=ended_well.transform("last"))
        return jobs[jobs.status.isin(KILLS)].iloc[::-1]


def span_s(jobs: pd.DataFrame) -> float:
    starts = (jobs.started_at - jobs.started_at.min()).dt.total_seconds()
    return float((starts + jobs.wall_s).max())


def kill_row(job: pd.Series) -> dict[str, str]:
    limits = {
        "out_of_memory": _show(show_bytes, job.reserved_mem_bytes),
        "timeout": _show(show_seconds, job.reserved_time_s),
    }
    return {
        "rule": job.rule,
        "wildcards": job.wildcard_text,
        "cause": _CAUSES[job.status],
        "limit": limits.get(job.status, ABSENT),
        "after": show_seconds(job.wall_s),
        "then": "finished" if job.recovered else "not finished",
        "run": str(job.run),
        "Slurm id": ABSENT if pd.isna(job.slurm_job_id) else job.slurm_job_id,
    }


def _rules(
    jobs: pd.DataFrame, phases: pd.DataFrame, formulas: Mapping[str, advice.Formula]
) -> list[Rule]:
    sampled = jobs[jobs.run_id.isin(phases.run_id)]
    finished = alignment.latest_finished(sampled)
    shown = {job.rule: job for _, job in largest_runs(sampled).iterrows()}
    groups, rules = jobs.groupby("rule"), []
    for name in _by_cost(jobs):
        job, splits = shown.get(name), []
        own_phases = phases[phases.run_id == (None if job is None else job.run_id)]
        if len(own_phases) > 1 and (finished.rule == name).any():
            aligned = alignment.align(finished[finished.rule == name], phases)
            splits = worthwhile_splits(own_phases, aligned)
        rules.append(
            Rule(name, groups.get_group(name), formulas.get(name), job, own_phases, splits)
        )
    return rules


def _by_cost(jobs: pd.DataFrame) -> pd.Index:
    costs = jobs.reserved_gib_h.fillna(jobs.used_gib_h).groupby(jobs.rule).sum()
    return costs.sort_values(ascending=False, kind="stable").index


def _summary(name: str, jobs: pd.DataFrame, decimals: int) -> dict[str, str]:
    highest = jobs.loc[jobs.peak_mem_bytes.fillna(0).idxmax()]
    at_least = bool(highest.lower_bound or highest.peak_may_be_low) and highest.peak_mem_bytes > 0
    timed = jobs[jobs.cpu_s.notna()]
    wall_s, threads = timed.wall_s.sum(), jobs.reserved_threads.max()
    cores = f"{timed.cpu_s.sum() / wall_s:.1f}" if wall_s else ABSENT
    return {
        "rule": name,
        "jobs": _count(jobs, noun=False),
        "longest": show_seconds(jobs.wall_s.max()),
        "reserved": _show(show_bytes, jobs.reserved_mem_bytes.max()),
        "peak used": "≥ " * bool(at_least) + _show(show_bytes, highest.peak_mem_bytes),
        "share used": _share(MEMORY, jobs),
        "cores busy": cores if pd.isna(threads) else f"{cores} of {threads:.0f}",
        **_memory_columns(jobs, decimals),
    }


def _decimals(jobs: pd.DataFrame) -> int:
    """Return the decimals that give these jobs' total four significant digits."""
    return max(3 - math.floor(math.log10(max(MEMORY.totals(jobs)) or 1)), 0)


def _memory_columns(jobs: pd.DataFrame, decimals: int) -> dict[str, str]:
    totals = zip(("reserved", "used", "saved"), MEMORY.totals(jobs), strict=True)
    return {f"GiB·h {kind}": f"{amount:z,.{decimals}f}" for kind, amount in totals}


def _phase_row(phase: pd.Series) -> dict[str, str]:
    return {
        "phase": phase["name"] or str(phase.phase + 1),
        "kind": phase.label,
        "lasts": show_seconds(phase.end_s - phase.start_s),
        "peak memory": show_bytes(phase.peak_mem_bytes),
        "cores busy": f"{phase.cpu_cores:.1f}",
        "GPU memory": _show(show_bytes, phase.peak_gpu_mem_bytes),
    }


def _count(jobs: pd.DataFrame, noun: bool = True) -> str:
    counts = {
        "killed": jobs.status.isin(KILLS).sum(),
        "failed": (jobs.status == "failed").sum(),
        "running": (jobs.status == "running").sum(),
    }
    troubles = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    total = f"{len(jobs):,}" + (" job" + "s" * (len(jobs) != 1)) * noun
    return f"{total} ({troubles})" if troubles else total


def _of(count: int, jobs: pd.DataFrame) -> str:
    return "The jobs" if count == len(jobs) else f"{count:,} of the jobs"


def _share(resource: Resource, jobs: pd.DataFrame) -> str:
    share = resource.share_used(jobs)
    return ABSENT if share is None else f"{share:.0%}"


def _show(show: Callable[[float], str], amount: float) -> str:
    return show(amount) if amount > 0 else ABSENT
