"""Predicts a job's memory over time as a step function.

1. Each similar run has an outline: its memory in 64 equal parts of its run time. `bounds` gives
   every part an upper bound at the new job's size. Together these are the job's outline.
2. The job may run faster or slower than expected, which moves its steps on the clock. So a range of
   run times is chosen, and `timing.envelope` covers the outline at every one of them.

For example, a rule holds 8 GB for the first fifth of about 100 s, and 1 GB afterwards. If run times
from 80 to 130 s are allowed for, the plan is 8 GB until 26 s and then 1 GB, plus margins.

A wider range wastes memory and a narrower one risks a kill, so before the job starts the range of
least expected cost is taken. Once it runs, the range is narrowed to the run times that explain what
it has used so far. A rule whose peaks come at irregular times gets no steps.
"""

from dataclasses import dataclass

import numpy as np

from phasefit.reserve import timing, trends
from phasefit.reserve.bounds import bound
from phasefit.reserve.plans import Array
from phasefit.reserve.tails import RiskPolicy, Tail

# For the height of each step. Any of them can kill the job, so a kill costs twice what it does for
# the one flat amount.
_STEP_POLICY = RiskPolicy(prior_excess=0.05, kill_cost=24)
# For the run time. A kill by a mistimed step is cheap: it comes early and at a low level, and the
# retry knows when it happened.
_TIMING_POLICY = RiskPolicy(prior_excess=0.14, kill_cost=1.5)
# The chances of a mistimed step whose costs are compared.
_TIMING_RISKS = np.array([0.003, 0.01, 0.02, 0.04, 0.08])
# Steps are used only if they are expected to save this share of the flat reservation.
_LEAST_SAVING = 0.03
# With this many runs or fewer, a peak may move further before it counts as irregular.
_FEW_RUNS = 12
# A running job is not matched to the usual outline if more than this share of runs are irregular.
_MOST_IRREGULAR = 0.25
# A run is irregular if at some point it holds this multiple of what every other run does near it.
_IRREGULAR_RATIO = 1.3

# How a running job is matched. Memory is expected to differ from the usual outline by this share of
# the peak.
_USUAL_MISMATCH = 0.15
# The weights, in the misfit, of its past, of its present, and of an unusual run time.
_PAST_WEIGHT, _PRESENT_WEIGHT, _RUN_TIME_WEIGHT = 8, 3, 3
# Run times whose misfit is within this of the best one's remain possible.
_MISFIT_SLACK = 4


@dataclass(frozen=True)
class Shape:
    """The forecast for one input size.

    `runs` has the similar runs' outlines, scaled to this size, and `outline` covers them with a
    margin. `length` is the trend of their run times.
    """

    outline: Array
    runs: Array
    length: trends.Trend

    @classmethod
    def of(
        cls, sizes: Array, outlines: Array, length: trends.Trend, size: float, peak: float
    ) -> "Shape":
        """Fit the runs' `outlines` to `size`. The highest steps are set to the flat `peak`."""
        found = bound(sizes, _widened(outlines, 1), size, _STEP_POLICY)
        outline = np.minimum(found.amount, peak)
        outline[outline >= 0.9 * outline.max()] = peak
        return cls(outline, found.scenarios, length)

    @property
    def expected_s(self) -> float:
        return float(np.exp(self.length.centre[0]))

    def run_time_range(self) -> tuple[float, float] | None:
        """Return the shortest and longest run time to allow for, before the job starts.

        Returns None where steps would save less than they risk.
        """
        quicker, slower = timing.speed_tolerance(self.outline, self.runs)
        residuals, prior = self.length.residuals, _TIMING_POLICY.prior_excess
        early = Tail.of(-residuals - np.log(quicker)[:, None], prior)
        late = Tail.of(residuals - np.log(slower)[:, None], prior)
        whole = self.outline.max() * self.expected_s
        shortest_s = self.expected_s / np.exp(early.exceeded_with(_TIMING_RISKS).clip(0, 20))
        longest_s = self.expected_s * np.exp(late.exceeded_with(_TIMING_RISKS).clip(0, 20))
        costs = _TIMING_RISKS * _TIMING_POLICY.kill_cost * whole
        costs += timing.areas(self.outline, shortest_s, longest_s, self.expected_s)
        best = costs.argmin()
        if costs[best] >= whole * (1 - _LEAST_SAVING - 2 * self._irregular_share()):
            return None
        return float(shortest_s[best]), float(longest_s[best])

    def run_time_range_given(self, edges_s: Array, used: Array) -> tuple[float, float] | None:
        """Return the range of run times that explain a running job's memory so far.

        The job held `used[i]` from `edges_s[i]` to `edges_s[i + 1]`. For each candidate run time,
        the usual outline is stretched to it and compared with that. Returns None for an irregular
        rule.
        """
        if self._irregular_share() > _MOST_IRREGULAR:
            return None
        typical, now_s = np.median(self.runs, axis=0), edges_s[-1]
        prior = 2 * _TIMING_POLICY.prior_excess / np.sqrt(len(self.runs))
        log_error = np.hypot(self.length.residuals.std(), prior)
        lengths = np.geomspace(
            max(now_s, self.expected_s / 8), max(4 * now_s, 8 * self.expected_s), 160
        )
        moments = np.arange(1, 49) / 48 * now_s
        seen = used[np.clip(np.searchsorted(edges_s, moments) - 1, 0, len(used) - 1)]
        step = np.minimum(moments / lengths[:, None] * len(typical), len(typical) - 1).astype(int)
        mismatch = (
            np.minimum(np.abs(typical[step] - seen) / typical.max() / _USUAL_MISMATCH, 2) ** 2
        )
        # The latest sample has a weight of its own, since it says which phase the job is in.
        misfit = _PAST_WEIGHT * mismatch.mean(axis=1) + _PRESENT_WEIGHT * mismatch[:, -1]
        misfit += _RUN_TIME_WEIGHT * np.log1p(
            (np.log(lengths / self.expected_s) / log_error) ** 2 / 5
        )
        kept = lengths[misfit <= misfit.min() + _MISFIT_SLACK]
        return float(kept[0] / 1.03), float(kept[-1] * 1.03)

    def _irregular_share(self) -> float:
        """Return the share of runs that peaked where no other did.

        It estimates the chance that the next run will do so too.
        """
        if len(self.runs) < 2:
            return 0.0
        runs = self.runs / self.runs.max(axis=1, keepdims=True)
        # Few runs show little of how far a peak may move, so it is allowed to move further.
        others = np.sort(_widened(runs, 2 + _FEW_RUNS // len(runs)), axis=0)[-2]
        return float((runs > _IRREGULAR_RATIO * others).any(axis=1).mean())


def _widened(outlines: Array, steps: int) -> Array:
    """Extend every peak by `steps` on both sides, since a phase may start early or end late."""
    wide = outlines.copy()
    for _ in range(steps):
        wide[:, 1:] = np.maximum(wide[:, 1:], wide[:, :-1])
        wide[:, :-1] = np.maximum(wide[:, 1:], wide[:, :-1])
    return wide
