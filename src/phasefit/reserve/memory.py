"""Plans one rule's memory: as a flat amount for Slurm, or as a step function for packing.

`ResourceModel` gives the peak to allow for. `Shape` then lowers the plan wherever similar runs
stayed well below their peak. A rule that loads 8 GB and then computes in 1 GB gets a flat plan of a
little over 8 GB, and a phased one that drops to about 1 GB once the loading must be over.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phasefit.errors import InputError
from phasefit.phases.steps import OUTLINE_STEPS, peaks_over
from phasefit.reserve import timing, trends
from phasefit.reserve.changes import WINDOW
from phasefit.reserve.plans import Array, Estimate, Plan
from phasefit.reserve.resource_model import ResourceModel
from phasefit.reserve.shapes import Shape
from phasefit.reserve.tails import RiskPolicy
from phasefit.units import show_bytes, show_seconds

# Runs are assumed to differ by 5% until some are seen, and a kill to cost as much as 12 runs.
MEMORY_POLICY = RiskPolicy(prior_excess=0.05, kill_cost=12)
# How many runs of nearest size the steps are fitted to.
_SHAPE_RUNS = 64
# A running job that has reached its forecast gets this multiple of what it has used.
_OUTGROWN_HEADROOM = 1.25

Failures = Sequence[tuple[Plan, float]]


class MemoryModel:
    """Learns one rule's memory from its runs, and plans it for the next input.

    Any other number that memory grows with can take the place of `input_bytes`. `driver` is its
    name in the reasons.
    """

    def __init__(self, driver: str = "input") -> None:
        self._peaks = ResourceModel(show_bytes, MEMORY_POLICY, driver=driver)
        self._lengths_s: deque[float] = deque(maxlen=WINDOW)
        self._outlines: deque[Array] = deque(maxlen=WINDOW)

    def observe(
        self, input_bytes: float, edges_s: ArrayLike, mem_bytes: ArrayLike, complete: bool = True
    ) -> None:
        """Add a run that held `mem_bytes[i]` from `edges_s[i]` to `edges_s[i + 1]`.

        A run that was killed is not `complete`: it needed more than it shows.
        """
        size = _amount("input_bytes", input_bytes)
        edges, memory = _series(edges_s, mem_bytes)
        if not len(memory):
            raise InputError("a run needs at least one value in mem_bytes")
        if not complete:
            self.observe_lower_bound(size, float(memory.max()), killed=True)
        elif edges[-1] > 0:
            grid = np.linspace(0, edges[-1], OUTLINE_STEPS + 1)
            self.observe_outline(size, edges[-1], peaks_over(edges, memory, grid))
        else:
            self.observe_outline(size, 0.0, np.full(OUTLINE_STEPS, memory.max()))

    def observe_outline(self, input_bytes: float, wall_s: float, outline: Array) -> None:
        """Add a finished run in the form that the history stores."""
        peak = max(float(outline.max()), 1.0)
        self._peaks.observe(input_bytes, peak)
        self._lengths_s.append(max(float(wall_s), 1e-3))
        self._outlines.append(np.maximum(outline, peak / 100, dtype=float))

    def observe_lower_bound(self, input_bytes: float, mem_bytes: float, killed: bool) -> None:
        """Add a run that needed at least `mem_bytes`, such as one that is still going."""
        self._peaks.observe_lower_bound(input_bytes, mem_bytes, killed)

    def plan(
        self,
        input_bytes: float,
        declared_bytes: float | None,
        failed: Failures = (),
        phased: bool = True,
        so_far: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Plan:
        """What to reserve for a job. With no finished run that is `declared_bytes` throughout.

        `failed` lists this job's earlier attempts, as (plan, the second at which it was killed).
        `so_far` is (edges_s, mem_bytes) of a running job; the plan still counts from its start.
        """
        size = _amount("input_bytes", input_bytes)
        declared = None if declared_bytes is None else _amount("declared_bytes", declared_bytes)
        flat = self.flat(size, declared, failed)
        if not flat.value:
            raise InputError("there is no run to plan from, so declared_bytes must be above 0")
        edges, used = _series(*so_far) if so_far else (np.zeros(1), np.zeros(0))
        if len(used) and used.max() >= flat.value:
            return outgrown(used.max())
        plan = Plan.flat(flat.value, flat.reason)
        # Steps are too risky after two kills, or where a sibling's lower bound has set the peak.
        if (
            not (phased and self._outlines)
            or len(failed) > 1
            or (self._peaks.floor(size, declared).value or 0) >= flat.value
        ):
            return plan
        return _after_a_kill(plan, *failed[0]) if failed else self._phased(size, plan, edges, used)

    def flat(self, input_bytes: float, declared: float | None, failed: Failures) -> Estimate:
        """Return the peak to allow for, after the `failed` attempts.

        An attempt that was killed well below the peak had a mistimed step, and does not raise it.
        """
        first_try = self._peaks.estimate(input_bytes, declared)
        limits = (plan.at(second) for plan, second in failed)
        exhausted = [limit for limit in limits if limit >= 0.85 * (first_try.value or 0)]
        return self._peaks.estimate(input_bytes, declared, exhausted) if exhausted else first_try

    def expected_s(self, input_bytes: float) -> float | None:
        """Return the typical run time, without a margin, or None before the first finished run."""
        return float(np.exp(self._length(input_bytes).centre[0])) if self._outlines else None

    def outlines(self, input_bytes: float) -> Array:
        """Return the outlines of the recent runs of nearest size, one in each row."""
        near = self._similar(input_bytes)[1] if self._outlines else ()
        return np.array([self._outlines[index] for index in near]).reshape(-1, OUTLINE_STEPS)

    def _similar(self, size: float) -> tuple[Array, NDArray[np.intp]]:
        """Return the sizes of the recent runs of nearest size, and their indices from the end."""
        sizes = self._peaks.recent[0]
        near = trends.nearest(sizes, size, _SHAPE_RUNS)
        return sizes[near], near - len(sizes)

    def _length(self, size: float) -> trends.Trend:
        sizes, near = self._similar(size)
        return trends.best(sizes, np.array(self._lengths_s)[near, None], size)

    def _phased(self, size: float, flat: Plan, edges: Array, used: Array) -> Plan:
        """Return `flat` lowered to steps. `used` is empty unless the job is running."""
        sizes, outlines = self._similar(size)[0], self.outlines(size)
        if (outlines.min(axis=1) > 0.9 * outlines.max(axis=1)).all():
            return flat
        peak, running = flat.at(0), len(used) > 0 and edges[-1] > 0
        shape = Shape.of(sizes, outlines, self._length(size), size, peak)
        lengths = shape.run_time_range_given(edges, used) if running else shape.run_time_range()
        if lengths is None:
            return Plan.flat(peak, f"{flat.reason}; steps would save less than they risk")
        starts, levels = timing.envelope(shape.outline, *lengths)
        if running:
            starts, levels = _covering(Plan(starts, levels), edges[-1], used)
        starts, levels = timing.simplify(starts, levels, max(shape.expected_s, lengths[0]))
        shortest, longest = map(show_seconds, lengths)
        return Plan(starts, levels, f"{flat.reason}; timed for a run of {shortest} to {longest}")


def outgrown(used_bytes: float) -> Plan:
    """Return the plan for a running job that has reached its forecast."""
    reason = f"it has already used {show_bytes(used_bytes)}, all that was forecast"
    return Plan.flat(_OUTGROWN_HEADROOM * used_bytes, reason)


def _after_a_kill(flat: Plan, killed: Plan, at_s: float) -> Plan:
    """Return the plan for the retry of a job that was killed at `at_s` under the plan `killed`.

    The old steps sufficed until then. From shortly before that moment, the job gets its peak.
    """
    proven = float(np.max(killed.bytes, where=np.asarray(killed.starts_s) <= at_s, initial=0))
    if at_s <= 0 or proven >= 0.9 * flat.at(0) or len(killed.bytes) == 1:
        return flat
    reason = f"{flat.reason}; held from just before the kill at {show_seconds(at_s)}"
    return Plan(np.array([0.0, 0.9 * at_s]), np.array([proven, flat.at(0)]), reason)


def _covering(forecast: Plan, now_s: float, used: Array) -> tuple[Array, Array]:
    """Return steps that cover what a job has used until `now_s`, and then follow the forecast.

    A job that is above its forecast now gets the forecast's peak from here on.
    """
    ahead = np.append(now_s, forecast.starts_s[forecast.starts_s > now_s])
    levels = np.array([forecast.at(second) for second in ahead])
    if used[-1] >= levels[0]:
        levels[:] = forecast.bytes.max()
    return np.append(0.0, ahead), np.append(max(used.max(), 1.0), levels)


def _amount(name: str, value: float) -> float:
    if not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number of bytes, at least 0, not {value}")
    return float(value)


def _series(edges_s: ArrayLike, mem_bytes: ArrayLike) -> tuple[Array, Array]:
    edges, memory = np.asarray(edges_s, float), np.asarray(mem_bytes, float)
    if edges.ndim != 1 or memory.ndim != 1 or len(edges) != len(memory) + 1:
        raise InputError(
            f"edges_s must be one longer than mem_bytes, but their shapes are {edges.shape} and "
            f"{memory.shape}"
        )
    if not np.isfinite(edges).all() or (np.diff(edges) < 0).any():
        raise InputError("edges_s must be finite and must not decrease")
    if not np.isfinite(memory).all() or (memory < 0).any():
        raise InputError("mem_bytes must be finite and at least 0")
    return edges - edges[0], memory
