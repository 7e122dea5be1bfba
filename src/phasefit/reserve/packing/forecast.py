"""What a job will take from now on: its forecast, corrected by what it is seen to use.

A `Forecast` counts from the job's start. `Forecast.ahead` drops the part that has passed, and adds
room if the job is overdue or above its forecast. For a job that should hold 8 GB until 20 s and
then 1 GB until 100 s, the demand at 15 s is 8 GB for 5 s and then 1 GB, until a tenth past its end.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from phasefit.reserve.packing.curves import Curve
from phasefit.reserve.plans import Plan
from phasefit.reserve.reservation import Reservation

# A job's memory is kept this share longer than it typically runs, and again whenever it is overdue.
_LATE = 0.1
# It is kept at least this much longer.
_SHORTEST_EXTENSION_S = 0.5
# Samples are too coarse to find idle cores in a job shorter than this.
_SHORTEST_LENDER_S = 1.0
# A job above its forecast gets this multiple of what it uses.
_HEADROOM = 1.02
# A peak is taken to be over once it is over in this share of the runs...
_USUAL = 0.75
# ...with their run times stretched by this factor.
_GRACE = 1.03


@dataclass(frozen=True)
class Usage:
    """What a running job is seen to do. `age_s` leaves out `held_s`, its time spent paused."""

    age_s: float = 0.0
    held_s: float = 0.0
    mem_bytes: float = 0.0
    # Where its memory will be by the time the scheduler can react, if it keeps growing as it does.
    projected_bytes: float = 0.0
    cores: float = 0.0


@dataclass(frozen=True, eq=False)
class Demand:
    """A job's memory and cores from now on. An `exclusive` job shares no core, however idle."""

    memory: Curve
    cores: Curve
    threads: float
    exclusive: bool = False
    lends_cores: bool = False
    remaining_s: float = math.inf
    used_bytes: float = 0.0


@dataclass(frozen=True, eq=False)
class Forecast:
    """A job's profile from its start. Without `cores` it is taken to keep all its threads busy."""

    memory: Curve
    threads: float
    cores: Curve | None = None
    duration_s: float = math.inf
    exclusive: bool = False

    @classmethod
    def of(
        cls,
        reservation: Reservation,
        threads: int,
        exclusive: bool = False,
        extra_bytes: float = 0.0,
    ) -> "Forecast":
        """Return the forecast of a job whose rule has finished runs, plus `extra_bytes`."""
        memory = _with_usual_peak_ends(reservation)
        return cls(
            memory=replace(memory, levels=memory.levels + extra_bytes),
            threads=threads,
            cores=Curve.of(reservation.cores.starts_s, reservation.cores.cores),
            duration_s=reservation.expected_s or math.inf,
            exclusive=exclusive,
        )

    def following(self, plan: Plan, extra_bytes: float = 0.0) -> "Forecast":
        """Return this forecast with the memory of another plan, plus `extra_bytes`."""
        return replace(self, memory=Curve.of(plan.starts_s, plan.bytes + extra_bytes))

    @cached_property
    def at_start(self) -> Demand:
        return self.ahead(Usage())

    def ahead(self, usage: Usage) -> Demand:
        """Return the job's demand from now on, given its usage."""
        late_s = max(_LATE * max(usage.age_s, self.duration_s), _SHORTEST_EXTENSION_S)
        remaining_s = max(self.duration_s - usage.age_s, 0.0)
        return Demand(
            memory=self._memory_ahead(usage, late_s).until(remaining_s + late_s),
            cores=self._cores_ahead(usage, late_s).until(remaining_s or late_s),
            threads=self.threads,
            exclusive=self.exclusive,
            lends_cores=self._lent_cores is not None,
            remaining_s=remaining_s,
            used_bytes=usage.mem_bytes,
        )

    def after_requeue(self, seen_bytes: float) -> "Forecast":
        """Return the forecast for another try of a job that passed this one: a flat amount."""
        return replace(self, memory=Curve.flat(max(self.memory.peak, 2 * seen_bytes)))

    def _memory_ahead(self, usage: Usage, late_s: float) -> Curve:
        memory = self.memory.after(usage.age_s)
        if usage.held_s:
            # A stopped job's timers and disks keep going, so it may wake further along.
            memory = memory.early_by(usage.held_s)
        if usage.mem_bytes <= memory.levels[0]:
            return memory
        # It is above its forecast. If it is still growing, its peak may have come early.
        level = max(usage.mem_bytes * _HEADROOM, usage.projected_bytes)
        if usage.projected_bytes > usage.mem_bytes * _HEADROOM:
            level = max(level, memory.peak)
        beyond_any_seen = usage.mem_bytes > self.memory.peak
        return memory.at_least(level, math.inf if beyond_any_seen else 2 * late_s)

    def _cores_ahead(self, usage: Usage, late_s: float) -> Curve:
        if self._lent_cores is None:
            return Curve.flat(self.threads)
        cores = self._lent_cores.after(usage.age_s)
        if usage.cores > cores.levels[0] + 0.5:
            return cores.at_least(min(usage.cores, self.threads), late_s)
        return cores

    @cached_property
    def _lent_cores(self) -> Curve | None:
        """The cores that it needs over time, or None if others may not use its idle ones."""
        if self.cores is None or self.exclusive or self.duration_s < _SHORTEST_LENDER_S:
            return None
        # A job that competed for its cores was measured at less than it wanted.
        seen = self.cores.levels
        wanted = np.where(seen > 0.5, np.ceil(seen - 0.2), seen)
        return Curve(self.cores.starts_s, np.minimum(wanted, self.threads))


def _with_usual_peak_ends(reservation: Reservation) -> Curve:
    """Return the memory plan with its peaks ending when they usually do.

    A plan allows for the earliest start of a peak and for its latest end. Packing needs only the
    first. A job that stays at its peak is seen in good time, and its neighbours can be paused.
    """
    plan = Curve.of(reservation.phased.starts_s, reservation.phased.bytes)
    shapes, expected_s = reservation.shapes, reservation.expected_s
    if not len(shapes) or not expected_s:
        return plan
    still_to_come = np.maximum.accumulate(shapes[:, ::-1], axis=1)[:, ::-1]
    shares = np.quantile(still_to_come, _USUAL, axis=0, method="higher")
    # Rounded up to powers of √2, which leaves room for noise and makes few steps.
    ceiling = Curve.of(
        np.linspace(0, _GRACE * expected_s, len(shares), endpoint=False),
        plan.peak * 2 ** (np.ceil(2 * np.log2(1.1 * shares)) / 2),
    )
    starts_s = np.union1d(plan.starts_s, ceiling.starts_s)
    levels = np.minimum(plan.at(starts_s), ceiling.at(starts_s))
    changes = np.append(True, levels[1:] != levels[:-1])
    return Curve(starts_s[changes], levels[changes])
