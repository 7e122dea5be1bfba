"""The outline of memory that a job may follow, and how far its clock can be trusted."""

from dataclasses import dataclass

import numpy as np

from phasefit.reserve import timing, trends
from phasefit.reserve.bounds import bound
from phasefit.reserve.plans import Array
from phasefit.reserve.tails import Caution, Tail

# Any of an outline's steps can kill, so each gets more care than the one flat amount.
_STEP_CAUTION = Caution(prior_excess=0.05, kill_price=24)
# A mistimed step kills early and at a low level, and the retry knows where.
_TIMING_CAUTION = Caution(prior_excess=0.14, kill_price=1.5)
_TIMING_RISKS = np.array([0.003, 0.01, 0.02, 0.04, 0.08])
_LEAST_SAVING = 0.03
_FEW_RUNS = 12


@dataclass(frozen=True)
class Shape:
    """For one input size. `outline` covers every run; `runs` are theirs, scaled to this size."""

    outline: Array
    runs: Array
    length: trends.Trend

    @classmethod
    def of(
        cls, sizes: Array, outlines: Array, length: trends.Trend, size: float, peak: float
    ) -> "Shape":
        found = bound(sizes, _widened(outlines, 1), size, _STEP_CAUTION)
        outline = np.minimum(found.amount, peak)
        outline[outline >= 0.9 * outline.max()] = peak
        return cls(outline, found.scenarios, length)

    @property
    def expected_s(self) -> float:
        return float(np.exp(self.length.centre[0]))

    def lengths_ahead(self) -> tuple[float, float] | None:
        """The range of run times to allow for: wider wastes memory, narrower risks a kill.

        None where steps would save less than they risk.
        """
        quicker, slower = timing.leeway(self.outline, self.runs)
        misses, prior = self.length.misses, _TIMING_CAUTION.prior_excess
        early = Tail.of(-misses - np.log(quicker)[:, None], prior)
        late = Tail.of(misses - np.log(slower)[:, None], prior)
        whole = self.outline.max() * self.expected_s
        shortest_s = self.expected_s / np.exp(early.at_risk(_TIMING_RISKS).clip(0, 20))
        longest_s = self.expected_s * np.exp(late.at_risk(_TIMING_RISKS).clip(0, 20))
        costs = _TIMING_RISKS * _TIMING_CAUTION.kill_price * whole
        costs += timing.areas(self.outline, shortest_s, longest_s, self.expected_s)
        best = costs.argmin()
        if costs[best] >= whole * (1 - _LEAST_SAVING - 2 * self._surprises()):
            return None
        return float(shortest_s[best]), float(longest_s[best])

    def lengths_given(self, edges_s: Array, used: Array) -> tuple[float, float] | None:
        """The range of run times under which the usual outline looks like what a job has used."""
        if self._surprises() > 0.25:
            return None
        typical, now_s = np.median(self.runs, axis=0), edges_s[-1]
        prior = 2 * _TIMING_CAUTION.prior_excess / np.sqrt(len(self.runs))
        doubt = np.hypot(self.length.misses.std(), prior)
        lengths = np.geomspace(
            max(now_s, self.expected_s / 8), max(4 * now_s, 8 * self.expected_s), 160
        )
        moments = np.arange(1, 49) / 48 * now_s
        seen = used[np.clip(np.searchsorted(edges_s, moments) - 1, 0, len(used) - 1)]
        step = np.minimum(moments / lengths[:, None] * len(typical), len(typical) - 1).astype(int)
        mismatch = np.minimum(np.abs(typical[step] - seen) / typical.max() / 0.15, 2) ** 2
        # The present counts most: it says which phase the job is in.
        surprise = 8 * mismatch.mean(axis=1) + 3 * mismatch[:, -1]
        surprise += 3 * np.log1p((np.log(lengths / self.expected_s) / doubt) ** 2 / 5)
        kept = lengths[surprise <= surprise.min() + 4]
        return float(kept[0] / 1.03), float(kept[-1] * 1.03)

    def _surprises(self) -> float:
        """The share of runs that peaked where no other did: the chance that the next will too."""
        if len(self.runs) < 2:
            return 0.0
        runs = self.runs / self.runs.max(axis=1, keepdims=True)
        # A few runs show little of how far a peak may move, and their plans allow for much.
        others = np.sort(_widened(runs, 2 + _FEW_RUNS // len(runs)), axis=0)[-2]
        return float((runs > 1.3 * others).any(axis=1).mean())


def _widened(outlines: Array, steps: int) -> Array:
    """A phase may start or end some steps earlier or later than in any run so far."""
    wide = outlines.copy()
    for _ in range(steps):
        wide[:, 1:] = np.maximum(wide[:, 1:], wide[:, :-1])
        wide[:, :-1] = np.maximum(wide[:, 1:], wide[:, :-1])
    return wide
