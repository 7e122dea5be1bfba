"""Follows one running job, and replans its memory as its real use becomes known.

Replanning takes milliseconds, so it is done only when the job's memory or age has changed enough.
While the job keeps to its plan, a new plan is adopted only if it frees memory. Once it has strayed,
by passing its plan or by missing a peak that may yet come, every new plan is adopted.
"""

from collections.abc import Callable
from dataclasses import replace

from numpy.typing import ArrayLike

from phasefit.reserve.packing.forecast import Forecast, Usage
from phasefit.reserve.plans import Plan
from phasefit.reserve.reservation import Reservation

# A job is replanned when its memory has moved, or its age has grown, by these factors...
_MOVED, _AGED = 1.25, 1.1
# ...but no more often than this.
_SOONEST_S = 0.1
# A job that has outgrown its forecast often jumps again. So after its peak rises by this factor,
# room for another jump is kept for this long.
_GROWN, _GROWING_S = 1.02, 1.0
# A job that was held for more than this share of its age no longer lines up with earlier runs.
_HELD_SHARE = 0.1


class Tracker:
    """Keeps `demand` up to date for one job.

    It replans from `reservation`, if there is one, and adds `extra_bytes` to every new plan.
    """

    def __init__(
        self, forecast: Forecast, reservation: Reservation | None = None, extra_bytes: float = 0.0
    ) -> None:
        self.forecast = forecast
        self.demand = forecast.at_start
        self.usage = Usage()
        self.peak_bytes = 0.0
        self._reservation, self._extra_bytes = reservation, extra_bytes
        self._planned_at = Usage()
        self._has_strayed = False
        self._expected_peak, self._growing_until_s = forecast.memory.peak, 0.0

    def update(self, usage: Usage, so_far: Callable[[], tuple[ArrayLike, ArrayLike]]) -> None:
        """Take in a new reading. `so_far` gives the job's memory, as `MemoryModel.plan` wants."""
        self.usage = usage
        if usage.mem_bytes > max(_GROWN * self.peak_bytes, self._expected_peak):
            self._growing_until_s = usage.age_s + _GROWING_S
        self.peak_bytes = max(self.peak_bytes, usage.mem_bytes)
        self.demand = self.forecast.ahead(usage)
        if self._reservation is not None and self.peak_bytes and self._is_due():
            self._replan(self._reservation.replan(*so_far()))
        if usage.age_s < self._growing_until_s:
            memory = self.demand.memory.at_least(_MOVED * self.peak_bytes, _GROWING_S)
            self.demand = replace(self.demand, memory=memory)

    def _replan(self, plan: Plan) -> None:
        self._planned_at = self.usage
        forecast = self.forecast.following(plan, self._extra_bytes)
        demand = forecast.ahead(self.usage)
        # While a job keeps to its plan, another one is of use only if it frees memory.
        if self._has_strayed or demand.memory.area() < self.demand.memory.area():
            self.forecast, self.demand = forecast, demand

    def _is_due(self) -> bool:
        now, then = self.usage, self._planned_at
        if now.held_s > _HELD_SHARE * now.age_s or now.age_s < then.age_s + _SOONEST_S:
            return False
        if not self._has_strayed and self._strays():
            self._has_strayed = True
            return True
        low, high = sorted((now.mem_bytes, then.mem_bytes))
        return high > _MOVED * low or now.age_s > _AGED * then.age_s + _SOONEST_S

    def _strays(self) -> bool:
        """Return whether the job is above its plan, or has yet to reach a peak that was due."""
        plan, age_s = self.forecast.memory, self.usage.age_s
        level, passed = float(plan.at(age_s)), plan.peak_within(age_s)
        return self.usage.mem_bytes > level or passed > _MOVED * max(level, self.peak_bytes)
