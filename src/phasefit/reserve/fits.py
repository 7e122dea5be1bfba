"""Every rule's models, frozen so that all parts of one workflow run agree."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from phasefit.files import StrPath
from phasefit.history import evidence
from phasefit.history.evidence import Evidence
from phasefit.reserve import timing, trends
from phasefit.reserve.changes import WINDOW
from phasefit.reserve.demand import Demand
from phasefit.reserve.memory import CAUTION, MemoryModel, outgrown
from phasefit.reserve.plans import Declared, Estimate, Kill, Plan, Steps
from phasefit.reserve.tails import Caution
from phasefit.units import show_bytes, show_seconds

# Time that is reserved and not used goes back to the scheduler, and a busy node can halve a job's
# speed, so run time gets far wider margins than memory.
_TIME_CAUTION = Caution(prior_excess=0.12, kill_price=60)
_TIME_LEAST_MARGIN = 0.4
_SIMILAR_RUNS = 24
_SPARE_CORES = 0.15


class Fits:
    """What a history says of each rule, at one moment."""

    def __init__(self, runs: Evidence) -> None:
        self._runs = runs
        self._rules: dict[tuple[str, str], RuleFit] = {}

    @classmethod
    def from_history(cls, directory: StrPath = ".phasefit") -> "Fits":
        return cls(evidence.gather(Path(directory), WINDOW))

    def reserve(
        self,
        rule: str,
        input_bytes: float | None,
        declared: Declared | None = None,
        code_hash: str = "",
        kills: Sequence[Kill] = (),
    ) -> "Reservation":
        """What one job should get. An unknown input is taken to be the largest seen."""
        if (rule, code_hash) not in self._rules:
            own = self._runs["rule"] == rule
            runs = {name: values[own] for name, values in self._runs.items()}
            self._rules[rule, code_hash] = RuleFit(runs, code_hash)
        return Reservation(self._rules[rule, code_hash], input_bytes, declared or Declared(), kills)


class RuleFit:
    """The models of one version of one rule."""

    def __init__(self, runs: Evidence, code_hash: str) -> None:
        finished = runs["status"] == "ok"
        same_code = (runs["code_hash"] == code_hash) | (not code_hash)
        # Runs of other code stand in until this code has some of its own.
        own_runs = int((finished & same_code).sum())
        self.code_changed = own_runs == 0 and bool(finished.any())
        used = same_code | (own_runs == 0)
        runs = {name: values[used] for name, values in runs.items()}
        self._runs = runs
        self.finished = {name: values[finished[used]] for name, values in runs.items()}
        self.count = len(self.finished["rule"])
        self.largest_input = float(runs["input_bytes"].max(initial=0))
        self.scope = str(runs["scope"][-1]) if len(runs["scope"]) else "command"

    @cached_property
    def memory(self) -> MemoryModel:
        model = MemoryModel()
        runs = self._runs
        for i, status in enumerate(runs["status"]):
            size, outline = runs["input_bytes"][i], runs["outline_mem_bytes"][i]
            if status == "ok":
                model.observe_outline(size, runs["wall_s"][i], outline)
            elif status == "out_of_memory":
                limit = max(
                    runs["peak_mem_bytes"][i],
                    runs["reserved_mem_bytes"][i] - runs["overhead_bytes"][i],
                )
                model.observe(size, [0, runs["wall_s"][i]], [limit], complete=False)
        return model

    @cached_property
    def time(self) -> Demand:
        demand = Demand(show_seconds, _TIME_CAUTION, _TIME_LEAST_MARGIN)
        runs = self._runs
        for size, status, wall_s, limit_s in zip(
            runs["input_bytes"],
            runs["status"],
            runs["wall_s"],
            runs["reserved_time_s"],
            strict=True,
        ):
            if status == "ok":
                demand.observe(size, max(wall_s, 1e-3))
            elif status == "timeout":
                demand.observe_kill(size, max(wall_s, limit_s))
        return demand

    @cached_property
    def gpu_memory(self) -> Demand:
        demand = Demand(show_bytes, CAUTION)
        for size, peak in zip(
            self.finished["input_bytes"], self.finished["peak_gpu_mem_bytes"], strict=True
        ):
            if peak > 0:
                demand.observe(size, peak)
        return demand


class Reservation:
    """One job's resources, each worked out when first asked for. Amounts are the job's own."""

    def __init__(
        self, fit: RuleFit, input_bytes: float | None, declared: Declared, kills: Sequence[Kill]
    ) -> None:
        self._fit, self._declared, self._kills = fit, declared, kills
        self._size = fit.largest_input if input_bytes is None else float(input_bytes)
        self.runs = fit.count
        self.scope = fit.scope

    @cached_property
    def memory(self) -> Estimate:
        declared = self._declared.mem_bytes
        found = self._for_new_code(self._modelled_memory, declared)
        ran_out = any(plan.at(at_s) == plan.bytes.max() for plan, at_s in self._failed)
        return self._heeding(found, declared, "declared_mem_bytes", ran_out)

    @cached_property
    def _modelled_memory(self) -> Estimate:
        return self._fit.memory.flat(self._size, self._declared.mem_bytes, self._failed)

    @cached_property
    def phased(self) -> Plan:
        return self.replan([0.0], [])

    @cached_property
    def shapes(self) -> np.ndarray:
        """Similar runs' memory outlines, each over its own peak. None count after a code change."""
        outlines = self._fit.memory.outlines(self._size)[: 0 if self._fit.code_changed else None]
        return outlines / outlines.max(axis=1, keepdims=True)

    def replan(self, edges_s: ArrayLike, mem_bytes: ArrayLike) -> Plan:
        """The memory plan of a job that has used this so far. Nothing known, it reserves 0."""
        if not self.runs or self.memory != self._modelled_memory:
            flat, used = self.memory.value or 0, np.max(mem_bytes, initial=0)
            return outgrown(used) if used > flat else Plan.flat(flat, self.memory.reason)
        declared = self._declared.mem_bytes
        return self._fit.memory.plan(
            self._size, declared, self._failed, so_far=(edges_s, mem_bytes)
        )

    @cached_property
    def time_s(self) -> Estimate:
        declared = self._declared.time_s
        found = self._fit.time.estimate(self._size, declared, self._exhausted("time"))
        found = self._for_new_code(found, declared)
        return self._heeding(found, declared, "declared_time_s", bool(self._exhausted("time")))

    @cached_property
    def expected_s(self) -> float | None:
        return self._fit.memory.expected_s(self._size)

    @cached_property
    def gpu_memory(self) -> Estimate:
        declared = self._declared.gpu_mem_bytes
        found = self._fit.gpu_memory.estimate(self._size, declared, self._exhausted("gpu_memory"))
        return self._for_new_code(found, declared)

    @cached_property
    def threads(self) -> Estimate:
        """Enough for the busiest stretch of the runs of similar input, and at most as declared."""
        declared = self._declared.threads
        if reason := self._why_cores_are_unknown():
            return Estimate(declared, reason)
        busiest = np.quantile(self._busy_cores, 0.97, axis=1).max()
        threads = min(max(ceil(busiest - _SPARE_CORES), 1), declared)
        runs = "1 run" if len(self._busy_cores) == 1 else f"{len(self._busy_cores)} runs"
        return Estimate(threads, f"at most {busiest:.1f} cores were busy in {runs}")

    @cached_property
    def cores(self) -> Steps:
        """The cores that it usually keeps busy. Too few only slow a job, so there is no margin."""
        declared = float(self._declared.threads)
        if reason := self._why_cores_are_unknown():
            return Steps(np.zeros(1), np.array([declared]), reason)
        outline = np.minimum(np.quantile(self._busy_cores, 0.75, axis=0), declared)
        expected_s = self.expected_s or 0.0
        starts, cores = timing.simplify(*timing.spread(outline, expected_s, expected_s), expected_s)
        return Steps(starts, cores, f"usual in runs of about {show_seconds(expected_s)}")

    @cached_property
    def _busy_cores(self) -> np.ndarray:
        """Outlines of similar runs, but for those that filled fewer threads than are declared.

        Such a run may have wanted more, and trusting it would keep the threads low for ever.
        """
        runs = self._fit.finished
        outlines, given = runs["outline_cpu_cores"], runs["reserved_threads"]
        held_back = (given > 0) & (given < self._declared.threads)
        held_back &= outlines.max(axis=1, initial=0) > given - _SPARE_CORES
        near = trends.nearest(runs["input_bytes"][~held_back], self._size, _SIMILAR_RUNS)
        return outlines[~held_back][near]

    def _why_cores_are_unknown(self) -> str:
        if not self.runs:
            return "no finished run yet, so as declared"
        if self._fit.code_changed:
            return "the rule's code changed, so as declared"
        if self._size > 2 * self._fit.largest_input:
            return "the input is far larger than any seen, so as declared"
        if not len(self._busy_cores):
            return "its runs filled the fewer threads that they had, so as declared"
        return ""

    def _for_new_code(self, found: Estimate, declared: float | None) -> Estimate:
        if not self._fit.code_changed or found.value is None:
            return found
        reason = f"the rule's code changed; before that, {found.reason}"
        return Estimate(max(1.5 * found.value, declared or 0), reason)

    def _heeding(
        self, found: Estimate, declared: float | None, column: str, ran_out: bool
    ) -> Estimate:
        """The author knows more than input sizes, such as a parameter that enlarges a job."""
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
