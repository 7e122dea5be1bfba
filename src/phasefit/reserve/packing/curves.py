"""Step functions of time, for a job's memory or cores from now on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Curve:
    """`levels[i]` holds from `starts_s[i]` on. The first start is 0; the last level never ends."""

    starts_s: NDArray[np.float64]
    levels: NDArray[np.float64]

    @classmethod
    def of(cls, starts_s: ArrayLike, levels: ArrayLike) -> "Curve":
        return cls(np.asarray(starts_s, np.float64), np.asarray(levels, np.float64))

    @classmethod
    def flat(cls, level: float) -> "Curve":
        return cls.of([0.0], [level])

    @classmethod
    def total(cls, curves: Sequence["Curve"]) -> "Curve":
        """Return the sum of the curves."""
        starts_s = np.unique(np.concatenate([[0.0], *(curve.starts_s for curve in curves)]))
        return cls(starts_s, sum((curve.at(starts_s) for curve in curves), np.zeros(len(starts_s))))

    @cached_property
    def peak(self) -> float:
        return float(self.levels.max())

    def at(self, times_s: ArrayLike) -> NDArray[np.float64]:
        return self.levels[self.starts_s.searchsorted(times_s, "right") - 1]

    def area(self) -> float:
        """Return the area up to the last step, which is 0 in a curve that ends."""
        return float(np.diff(self.starts_s) @ self.levels[:-1])

    def peak_within(self, span_s: float) -> float:
        """Return the highest level in the first `span_s`."""
        return float(self.levels[: self.starts_s.searchsorted(span_s, "right")].max())

    def after(self, elapsed_s: float) -> "Curve":
        """Return what is left of the curve once `elapsed_s` have passed."""
        first = self.starts_s.searchsorted(elapsed_s, "right") - 1
        return Curve(np.maximum(self.starts_s[first:] - elapsed_s, 0.0), self.levels[first:])

    def until(self, end_s: float) -> "Curve":
        """Return the same curve, with 0 from `end_s` on."""
        if end_s == math.inf:
            return self
        kept = self.starts_s < end_s
        return Curve(np.append(self.starts_s[kept], end_s), np.append(self.levels[kept], 0.0))

    def at_least(self, level: float, span_s: float) -> "Curve":
        """Return the curve raised to `level` for the first `span_s`."""
        starts_s = self.starts_s if span_s == math.inf else np.union1d(self.starts_s, [span_s])
        levels = self.at(starts_s)
        return Curve(starts_s, np.where(starts_s < span_s, np.maximum(levels, level), levels))

    def early_by(self, lead_s: float) -> "Curve":
        """Return a curve that covers this one even if it runs up to `lead_s` early."""
        starts_s = np.union1d(self.starts_s, np.maximum(self.starts_s - lead_s, 0.0))
        # Slightly more, so that rounding cannot miss the step that a start was moved back from.
        reach_s = lead_s + 1e-6
        return Curve.of(starts_s, [self.after(start).peak_within(reach_s) for start in starts_s])

    def overload_s(self, others: "Curve", limit: float) -> float:
        """Return for how long adding this curve to `others` leaves their sum above `limit`."""
        starts_s = np.union1d(self.starts_s, others.starts_s)
        own = self.at(starts_s)
        over = (own > 0) & (own + others.at(starts_s) > limit)
        return math.inf if over[-1] else float(np.diff(starts_s) @ over[:-1])
