"""Online policies for reserving memory: the usual ones, the published ones and phasefit's.

A policy sees a task's earlier executions, the new job's input size and declared memory, and that
job's killed attempts. Amounts are in GiB.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phasefit.reserve import MemoryModel, Plan

GIB = 2**30
SEGMENTS = 4
_SAMPLING_S = 2.0
_FALLBACK_GIB = 100 / 1024


@dataclass(frozen=True, eq=False)
class Execution:
    """`gib[i]` holds from `edges_s[i]` to `edges_s[i + 1]`."""

    input_gib: float
    declared_gib: float
    edges_s: np.ndarray
    gib: np.ndarray

    @cached_property
    def peak(self) -> float:
        return float(self.gib.max())

    @cached_property
    def quarters(self) -> np.ndarray:
        """The run time, then the peak of each of SEGMENTS equally long parts."""
        count, size = len(self.gib), len(self.gib) // SEGMENTS
        cuts = np.arange(SEGMENTS) * size if size else np.arange(SEGMENTS) * count // SEGMENTS
        return np.append(self.edges_s[-1], np.maximum.reduceat(self.gib, cuts))

    @cached_property
    def rising_steps(self) -> np.ndarray:
        """End times, then levels, of the running maximum merged down to SEGMENTS steps."""
        levels, first = np.unique(np.maximum.accumulate(self.gib), return_index=True)
        edges = np.append(self.edges_s[first], self.edges_s[-1])
        while len(levels) > SEGMENTS:
            cheapest = int(np.argmin(np.diff(levels) * np.diff(edges[:-1])))
            levels, edges = np.delete(levels, cheapest), np.delete(edges, cheapest + 1)
        missing = SEGMENTS - len(levels)
        ends = np.append(edges[1:], edges[-1] + 20 * np.arange(1, missing + 1))
        return np.append(ends, np.pad(levels, (0, missing), mode="edge"))


Past = Sequence[Execution]
Failures = Sequence[tuple[Plan, float]]
Policy = Callable[[Past, float, float, Failures], Plan]


def declared(past: Past, input_gib: float, declared_gib: float, failed: Failures) -> Plan:
    return Plan.flat(declared_gib * 2 ** len(failed))


def largest_seen(past: Past, input_gib: float, declared_gib: float, failed: Failures) -> Plan:
    largest = max(execution.peak for execution in past) or _FALLBACK_GIB
    return Plan.flat(1.2 * largest * 2 ** len(failed))


def k_segments(past: Past, input_gib: float, declared_gib: float, failed: Failures) -> Plan:
    """Bader et al. 2023. A retry doubles the step that failed and all later ones."""
    if failed:
        plan, at_s = failed[-1]
        later = np.arange(len(plan.bytes)) >= np.searchsorted(plan.starts_s, at_s, "right") - 1
        return Plan(plan.starts_s, plan.bytes * np.where(later, 2, 1))
    fit, residuals = _regress(past, np.array([e.quarters for e in past]), input_gib)
    width_s = max((fit[0] + residuals[:, 0].min()) / SEGMENTS, _SAMPLING_S)
    gib = fit[1:] + residuals[:, 1:].max(axis=0)
    gib[0] = gib[0] if gib[0] > 0 else _FALLBACK_GIB
    levels, first = np.unique(np.maximum.accumulate(gib), return_index=True)
    return Plan(first * width_s, levels)


def ks_plus(past: Past, input_gib: float, declared_gib: float, failed: Failures) -> Plan:
    """Bader et al. 2024. A retry pulls the later steps forward, or raises the last one."""
    if failed:
        plan, at_s = failed[-1]
        after = int(np.searchsorted(plan.starts_s, at_s, "right"))
        if after == SEGMENTS:
            return Plan(plan.starts_s, np.append(plan.bytes[:-1], plan.bytes[-1] * 1.2))
        starts = plan.starts_s.copy()
        starts[after:] *= at_s / starts[after]
        starts[after] = at_s
        return Plan(np.maximum.accumulate(starts), plan.bytes)
    fit, _ = _regress(past, np.array([e.rising_steps for e in past]), input_gib)
    ends = np.maximum(np.minimum.accumulate(0.85 * fit[:SEGMENTS][::-1])[::-1], 0)
    levels = np.maximum.accumulate(np.maximum(1.1 * fit[SEGMENTS:], _FALLBACK_GIB))
    return Plan(np.append(0, ends[:-1]), levels)


def fitted(phased: bool) -> Policy:
    """phasefit's model, for one task in one order of arrival."""
    model, seen = MemoryModel(), 0

    def policy(past: Past, input_gib: float, declared_gib: float, failed: Failures) -> Plan:
        nonlocal seen
        for run in past[seen:]:
            model.observe(run.input_gib * GIB, run.edges_s, run.gib * GIB)
        seen = len(past)
        killed = [(Plan(plan.starts_s, plan.bytes * GIB), at_s) for plan, at_s in failed]
        plan = model.plan(input_gib * GIB, declared_gib * GIB, killed, phased)
        return Plan(plan.starts_s, plan.bytes / GIB)

    return policy


POLICIES: dict[str, Callable[[], Policy]] = {
    "declared": lambda: declared,
    "largest seen × 1.2": lambda: largest_seen,
    "k-Segments": lambda: k_segments,
    "KS+": lambda: ks_plus,
    "phasefit flat": lambda: fitted(phased=False),
    "phasefit phased": lambda: fitted(phased=True),
}


def _regress(past: Past, values: np.ndarray, input_gib: float) -> tuple[np.ndarray, np.ndarray]:
    """Least squares of each column on the input size: (prediction, residuals)."""
    sizes = np.array([execution.input_gib for execution in past])
    dx, dy = sizes - sizes.mean(), values - values.mean(axis=0)
    slope = dx @ dy / (dx @ dx) if np.ptp(sizes) > 0 else np.zeros(values.shape[1])
    return values.mean(axis=0) + slope * (input_gib - sizes.mean()), dy - np.outer(dx, slope)
