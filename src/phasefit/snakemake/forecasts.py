"""Turns a task's request into a forecast of its memory and cores over time, for packing."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from weakref import WeakValueDictionary

from phasefit.reserve.packing import Curve, Forecast, Tracker
from phasefit.snakemake.jobs import MB
from phasefit.snakemake.resource_requests import Request


class Forecaster:
    """Makes the forecasts of one run.

    Declared memory counts only under an `enforced` budget. Forecasts have steps only if `journals`
    can be written, since those tell which phase a job is in.
    """

    def __init__(self, enforced: bool, journals: bool) -> None:
        self._enforced, self._journals = enforced, journals
        self._forecasts: WeakValueDictionary[Hashable, Forecast] = WeakValueDictionary()

    def tracker(self, request: Request, unseen_bytes: float) -> Tracker:
        """Return a tracker for the task, whose forecast is flat unless its rule has runs.

        `unseen_bytes` are held for the task by a process that is not measured.
        """
        task, asked, sizings = request.task, request.amounts, request.sizings
        fitted = any("mem_mb" in sizing.estimated for sizing in sizings)
        counts = self._enforced or (fitted and asked.mem_mb != request.unfitted.mem_mb)
        own_mb = (asked.mem_mb or 0) * counts - request.overhead_mb * fitted
        flat = Curve.flat(own_mb * MB + unseen_bytes * fitted)
        exclusive = any(job.rule.timed for job in task.jobs)
        fit = sizings[0].reservation if sizings and len(task.members) == 1 else None
        if fit is None or not fit.runs or not self._journals or request.restored:
            alike = (flat.peak, asked.threads, exclusive)
            return Tracker(
                self._shared(alike, lambda: Forecast(flat, asked.threads, exclusive=exclusive))
            )

        def from_history() -> Forecast:
            forecast = Forecast.of(fit, asked.threads, exclusive, unseen_bytes)
            if request.overhead_mb:  # On a cluster, a declaration is taken to include that.
                levels = forecast.memory.levels.clip(max=flat.peak)
                forecast = replace(forecast, memory=replace(forecast.memory, levels=levels))
            return forecast if fitted else replace(forecast, memory=flat)

        kind = (fit, asked.threads, fitted, flat.peak)
        return Tracker(self._shared(kind, from_history), fit if fitted else None, unseen_bytes)

    def _shared(self, kind: Hashable, make: Callable[[], Forecast]) -> Forecast:
        """Return one forecast for all jobs of a `kind`, which the queue then tries only once."""
        forecast = self._forecasts[kind] = self._forecasts.get(kind) or make()
        return forecast
