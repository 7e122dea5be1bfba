"""What to reserve for each rule, and the changes that would have saved most in a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phasefit.phases.demands import threads_for
from phasefit.report.accounts import CORES, GIB_H, GPUS, HOUR, MEMORY, Resource
from phasefit.report.splits import Split
from phasefit.units import show_bytes, show_seconds

# A `reserve.formulas.Formula`, which the command passes in, since this package cannot import it.
Formula = Any

# A change is listed only if it frees this share of what the run reserved.
_NOTICEABLE_SHARE = 0.005
# A GPU counts as unused below this utilisation.
_IDLE_GPU = 0.01


@dataclass(frozen=True)
class Change:
    """`saved` is in the resource's unit, and `share` is of all that the run reserved of it."""

    rule: str
    text: str
    resource: Resource
    saved: float
    share: float

    @property
    def gain(self) -> str:
        name = self.resource.name if self.resource is GPUS else self.resource.name.lower()
        return f"{self.resource.show(self.saved)}, {self.share:.0%} of the {name} reserved"


def amounts(formula: Formula) -> list[tuple[str, str, str]]:
    """Return rows of (resource, amount, reason) for the rule's largest job."""
    rows = []
    if memory := formula.memory:
        request = memory.most + formula.overhead_bytes
        share = f"with {show_bytes(formula.overhead_bytes)} for Snakemake's own processes"
        rows.append(("memory", show_bytes(memory.most), memory.reason))
        if (formula.runs.session != "").any() and (formula.runs.origin != "nextflow").any():
            rows.append(("memory on a cluster", show_bytes(request), share))
    if formula.time_s:
        rows.append(("run time", show_seconds(formula.time_s.most), formula.time_s.reason))
    rows.append(("threads", f"{formula.threads.value:g}", formula.threads.reason))
    if formula.gpu_memory.value:
        rows.append(("GPU memory", show_bytes(formula.gpu_memory.value), formula.gpu_memory.reason))
    return rows


def best_changes(
    jobs: pd.DataFrame, formulas: Mapping[str, Formula], splits: Mapping[str, Sequence[Split]]
) -> list[Change]:
    """Return the three changes that would free the largest shares of what one run reserved."""
    changes = []
    for rule, own in jobs.groupby("rule"):
        finished = own[own.status == "ok"]
        candidates = [*_fewer_kills(own), *_no_gpu(finished)]
        if formula := formulas.get(rule):
            candidates += [*_less_memory(finished, formula), *_fewer_threads(finished, formula)]
        for split in splits.get(rule, ()):
            needed = split.needs(finished).sum() / (GIB_H if split.resource is MEMORY else HOUR)
            candidates.append((f"Split it {split.place}", split.resource, split.share * needed))
        for text, resource, saved in candidates:
            reserved = resource.totals(jobs)[0]
            if reserved and saved > _NOTICEABLE_SHARE * reserved:
                changes.append(Change(rule, text, resource, saved, saved / reserved))
    return sorted(changes, key=lambda change: -change.share)[:3]


Candidates = Iterator[tuple[str, Resource, float]]


def _less_memory(jobs: pd.DataFrame, formula: Formula) -> Candidates:
    jobs = jobs[jobs.reserved_mem_bytes > 0]
    if not formula.memory or jobs.empty:
        return
    overhead = jobs.overhead_bytes.fillna(0).mask(jobs.origin == "sacct", formula.overhead_bytes)
    own = formula.memory.at(jobs.input_bytes.to_numpy(float))
    wanted = np.minimum(own + overhead, jobs.reserved_mem_bytes)
    saved = ((1 - wanted / jobs.reserved_mem_bytes) * jobs.reserved_gib_h).sum()
    text = f"Reserve {_range(wanted)} of memory in place of {_range(jobs.reserved_mem_bytes)}"
    yield text, MEMORY, saved


def _fewer_threads(jobs: pd.DataFrame, formula: Formula) -> Candidates:
    jobs = jobs[(jobs.reserved_threads > 1) & (jobs.wall_s > 0) & jobs.cpu_s.notna()]
    if jobs.empty:
        return
    most = jobs.reserved_threads.max()
    if (jobs.origin == "monitor").any():
        threads, caveat = formula.threads.value, ""
    else:
        mean = (jobs.cpu_s / jobs.wall_s).max()
        threads = threads_for(mean)
        caveat = f"; no job averaged over {mean:.1f} busy cores, but bursts would take longer"
    saved = ((1 - threads / jobs.reserved_threads).clip(lower=0) * jobs.reserved_core_h).sum()
    yield (
        f"Give it {threads:g} thread{'s' * bool(threads > 1)} in place of {most:g}{caveat}",
        CORES,
        saved,
    )


def _no_gpu(jobs: pd.DataFrame) -> Candidates:
    reserved, used, _ = GPUS.totals(jobs)
    was_watched = jobs.used_gpu_h.notna().all()
    if was_watched and used < _IDLE_GPU * reserved and not jobs.peak_gpu_mem_bytes.any():
        yield "Reserve no GPU, since none of its jobs used one", GPUS, reserved


def _fewer_kills(jobs: pd.DataFrame) -> Candidates:
    for status, what in (("out_of_memory", "memory"), ("timeout", "time")):
        if len(killed := jobs[jobs.status == status]):
            attempts = "1 attempt" if len(killed) == 1 else f"{len(killed):,} attempts"
            text = f"Start with more {what}, which {attempts} ran out of"
            yield text, MEMORY, MEMORY.totals(killed)[0]


def _range(sizes: pd.Series) -> str:
    least, most = show_bytes(sizes.min()), show_bytes(sizes.max())
    return most if least == most else f"{least} to {most}"
