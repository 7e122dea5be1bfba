"""One job's memory, run time, threads and GPU memory, from the models of its rule.

Each amount is found in three steps. The model of each driver gives an estimate, and the largest is
taken. That is raised as far as the evidence is weak: for changed code, imported runs, or features
outside the range seen. Last, it goes up to the declaration if the author seems to know more than
the runs do, as when this job declares 64 GB and all similar runs declared 8 GB.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from phasefit.phases.demands import SPARE_CORES, threads_for
from phasefit.reserve import timing, trends
from phasefit.reserve.bounds import blend_toward
from phasefit.reserve.drivers import Position
from phasefit.reserve.memory import outgrown
from phasefit.reserve.plans import Declared, Estimate, Kill, Plan, Steps
from phasefit.reserve.rule_fit import RuleFit
from phasefit.units import show_seconds

# How many runs of nearest input size count as similar to a job.
_SIMILAR_RUNS = 24
# The further margin where only runs of other code are known.
_OTHER_CODE = 0.5
# The further margin where all runs were imported. Other tools sample rarely, and miss peaks.
_IMPORTED = 0.3


class Reservation:
    """One job's resources, each computed on first use. They leave out Snakemake's overhead."""

    def __init__(
        self,
        fit: RuleFit,
        input_bytes: float,
        positions: tuple[Position, Position],
        declared: Declared,
        kills: Sequence[Kill],
        margin: float,
    ) -> None:
        self._fit, self._declared, self._kills, self._margin = fit, declared, kills, margin
        self._size = input_bytes
        self._for_memory, self._for_time = positions
        driver, self._driver_value = self._for_memory.sizes[0]
        self._model = fit.memory(driver)
        self.runs = fit.count
        self.runs_that_apply = 0 if fit.what_changed else fit.count
        self.scope = fit.scope

    @cached_property
    def memory(self) -> Estimate:
        """The flat amount of memory, in bytes."""
        found = self._memory_with_margins
        declared = self._declared.mem_bytes
        if self._fit.peaks_are_doubtful and (found.value or 0) <= (declared or 0):
            return Estimate(declared, "its measured peaks may be too low, so as declared")
        ran_out = any(plan.at(at_s) == plan.bytes.max() for plan, at_s in self._failed)
        return self._respecting_declaration(found, declared, "declared_mem_bytes", ran_out)

    @cached_property
    def _memory_with_margins(self) -> Estimate:
        declared = self._declared.mem_bytes
        return self._with_margins(
            lambda driver, size: self._fit.memory(driver).flat(size, declared, self._failed),
            self._for_memory,
            declared,
        )

    def has_outgrown(self, resource: Literal["memory", "time"]) -> bool:
        """Return whether a run of this rule has shown that the declared amount is too small."""
        declared = self._declared.mem_bytes if resource == "memory" else self._declared.time_s
        return self._fit.has_outgrown(resource, declared or 0)

    @cached_property
    def phased(self) -> Plan:
        """The memory over time, before the job starts."""
        return self.replan([0.0], [])

    @cached_property
    def shapes(self) -> np.ndarray:
        """Similar runs' memory outlines as shares of their peaks. Empty after a code change."""
        outlines = self._model.outlines(self._driver_value)[: 0 if self._fit.what_changed else None]
        return outlines / outlines.max(axis=1, keepdims=True)

    def replan(self, edges_s: ArrayLike, mem_bytes: ArrayLike) -> Plan:
        """Return the memory plan of a running job, from what it has used so far.

        With neither a history nor a declaration, the plan reserves 0 until the job uses something.
        """
        flat, used = self.memory.value or 0, np.max(mem_bytes, initial=0)
        distrusted = self._for_memory.distrust or self.memory != self._memory_with_margins
        if distrusted or not len(self.shapes) or flat > 2 * self._modelled:
            return outgrown(used) if used > flat else Plan.flat(flat, self.memory.reason)
        so_far = edges_s, mem_bytes
        plan = self._model.plan(
            self._driver_value, self._declared.mem_bytes, self._failed, so_far=so_far
        )
        return Plan(plan.starts_s, plan.bytes * (flat / self._modelled), plan.reason)

    @cached_property
    def _modelled(self) -> float:
        """The peak that the best driver's model gives, before any further margin."""
        return (
            self._model.flat(self._driver_value, self._declared.mem_bytes, self._failed).value or 0
        )

    @cached_property
    def time_s(self) -> Estimate:
        """The time limit."""
        declared, exhausted = self._declared.time_s, self._exhausted("time")
        found = self._with_margins(
            lambda driver, size: self._fit.time(driver).estimate(size, declared, exhausted),
            self._for_time,
            declared,
        )
        return self._respecting_declaration(found, declared, "declared_time_s", bool(exhausted))

    @cached_property
    def expected_s(self) -> float | None:
        """The typical run time without a margin, or None before the first finished run."""
        if expected_s := self._model.expected_s(self._driver_value):
            return expected_s
        return max(float(np.median(self._fit.finished["wall_s"])), 1e-3) if self.runs else None

    @cached_property
    def gpu_memory(self) -> Estimate:
        """The GPU memory, in bytes."""
        declared, exhausted = self._declared.gpu_mem_bytes, self._exhausted("gpu_memory")
        return self._with_margins(
            lambda _, size: self._fit.gpu_memory.estimate(size, declared, exhausted),
            Position((("input", self._size),)),
            declared,
        )

    @cached_property
    def threads(self) -> Estimate:
        """Enough threads for the busiest stretch of similar runs, and at most those declared."""
        declared = self._declared.threads
        if reason := self._why_cores_are_unknown():
            return Estimate(declared, reason)
        busiest = np.quantile(self._busy_cores, 0.97, axis=1).max()
        threads = min(int(threads_for(busiest)), declared)
        runs = "1 run" if len(self._busy_cores) == 1 else f"{len(self._busy_cores)} runs"
        return Estimate(threads, f"at most {busiest:.1f} cores were busy in {runs}")

    @cached_property
    def cores(self) -> Steps:
        """The cores that it usually keeps busy. They get no margin: too few only slow a job."""
        declared = float(self._declared.threads)
        if reason := self._why_cores_are_unknown():
            return Steps(np.zeros(1), np.array([declared]), reason)
        outline = np.minimum(np.quantile(self._busy_cores, 0.75, axis=0), declared)
        expected_s = self.expected_s or 0.0
        starts, cores = timing.simplify(
            *timing.envelope(outline, expected_s, expected_s), expected_s
        )
        return Steps(starts, cores, f"usual in runs of about {show_seconds(expected_s)}")

    @cached_property
    def _busy_cores(self) -> np.ndarray:
        """The CPU outlines of similar runs.

        A run that had fewer threads than are declared, and kept them all busy, is left out. It may
        have wanted more, and trusting it would keep the threads low for ever.
        """
        runs = self._fit.finished
        outlines, given = runs["outline_cpu_cores"], runs["reserved_threads"]
        was_limited = (given > 0) & (given < self._declared.threads)
        was_limited &= outlines.max(axis=1, initial=0) > given - SPARE_CORES
        was_limited |= runs["imported"]
        near = trends.nearest(runs["input_bytes"][~was_limited], self._size, _SIMILAR_RUNS)
        return outlines[~was_limited][near]

    def _why_cores_are_unknown(self) -> str:
        """Return the reason why the runs cannot size the threads, or "" if they can."""
        if not self.runs:
            return "no finished run yet, so as declared"
        if self._fit.what_changed:
            return f"{self._fit.what_changed}, so as declared"
        if self._for_memory.distrust or self._for_time.distrust:
            return f"{self._for_memory.remark or self._for_time.remark}, so as declared"
        if self._size > 2 * self._fit.largest_input:
            return "the input is far larger than any seen, so as declared"
        if not len(self._busy_cores):
            if self._fit.imported_share:
                return "imported runs do not show its busiest moments, so as declared"
            return "its runs filled the fewer threads that they had, so as declared"
        return ""

    def _with_margins(
        self, model: Callable[[str, float], Estimate], position: Position, declared: float | None
    ) -> Estimate:
        """Return the largest of the drivers' estimates, raised as far as the evidence is weak."""
        found = max((model(*size) for size in position.sizes), key=lambda found: found.value or 0)
        if found.value is None or not self.runs:
            return found
        if changed := self._fit.what_changed:
            amount = declared if declared and found.value <= declared else None
            amount = amount or found.value * (1 + _OTHER_CODE)
            return Estimate(amount, f"{changed}; before that, {found.reason}")
        imported = self._fit.imported_share
        amount = found.value * position.growth * (1 + _IMPORTED * imported) * (1 + self._margin)
        # No margin passes a declaration that the runs themselves stay within.
        amount = min(amount, max(declared, found.value)) if declared else amount
        remarks = [
            position.remark if position.distrust or position.growth > 1 else "",
            f"{imported:.0%} of the runs were imported" if imported else "",
            f"{self._margin:.0%} more by request" if self._margin else "",
        ]
        reason = "; ".join(filter(None, [found.reason, *remarks]))
        return Estimate(blend_toward(amount, declared, position.distrust), reason)

    def _respecting_declaration(
        self, found: Estimate, declared: float | None, column: str, ran_out: bool
    ) -> Estimate:
        """Return the declaration in place of a lower estimate, where that is safer.

        It is after the estimate `ran_out`, and where the job declares more than similar runs did.
        The author may know of something that no feature shows. `column` has the runs' declarations.
        """
        if not declared or (found.value or 0) >= declared:
            return found
        if ran_out:
            return Estimate(declared, "the fitted amount ran out, so as declared")
        sizes, earlier = self._fit.finished["input_bytes"], self._fit.finished[column]
        alike = sizes == self._size
        alike[trends.nearest(sizes, self._size, _SIMILAR_RUNS)] = True
        # A declaration that only grows with the input says nothing new.
        growth = np.where(sizes > 0, self._size / np.maximum(sizes, 1), 1).clip(min=1)
        if 0 < (earlier * growth)[alike].max(initial=0) < declared / 1.05:
            return Estimate(declared, "it declares more than any similar run did, so as declared")
        return found

    @property
    def _failed(self) -> list[tuple[Plan, float]]:
        kills = (kill for kill in self._kills if kill.resource == "memory")
        return [(kill.plan or Plan.flat(kill.limit), kill.at_s or 0.0) for kill in kills]

    def _exhausted(self, resource: str) -> list[float]:
        return [kill.limit for kill in self._kills if kill.resource == resource]
