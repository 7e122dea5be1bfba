"""Selects the runs of a rule that apply to a job, and fits the models to them.

Runs are narrowed twice: to those of the job's code (`CodeVersion`), and then to those of its
settings. For example, if a rule has run with `params.mode` both "fast" and "exact", an "exact" job
is sized from the "exact" runs alone. Where no run applies, the others stand in as weak evidence,
and `RuleFit.what_changed` says why.
"""

import json
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from phasefit.history.run_arrays import RunArrays
from phasefit.reserve.drivers import (
    INPUT,
    UPSTREAM,
    Drivers,
    Features,
    columns_of,
    is_setting,
    value_of,
)
from phasefit.reserve.memory import MEMORY_POLICY, MemoryModel
from phasefit.reserve.resource_model import ResourceModel
from phasefit.reserve.tails import RiskPolicy
from phasefit.units import show_bytes, show_seconds

# Time that is reserved and not used goes back to the scheduler, and a busy node can halve a job's
# speed, so run time gets far wider margins than memory.
_TIME_POLICY = RiskPolicy(prior_excess=0.12, kill_cost=60)
_TIME_LEAST_MARGIN = 0.4
# This many runs suffice without imported ones, or without those of other settings.
_ENOUGH_RUNS = 3
# If most of this many latest peaks may be too low, the rule's peaks are not trusted.
_LATEST_RUNS = 9

Settings = tuple[tuple[str, float | str], ...]


def selected(runs: RunArrays, which: NDArray | slice) -> RunArrays:
    """Return the runs that a mask, indices or a slice select."""
    return {name: values[which] for name, values in runs.items()}


def prepared(runs: RunArrays) -> RunArrays:
    """Return the runs with their features parsed from JSON, and with a column `imported`."""
    features = np.empty(len(runs["rule"]), object)
    rows = zip(runs["features"], runs["input_bytes"], runs["input_is_known"], strict=True)
    for i, (text, size, known) in enumerate(rows):
        own = _parsed(text)
        features[i] = own | {INPUT: size} if known and UPSTREAM not in own else own
    imported = (runs["origin"] != "monitor") & (runs["origin"] != "")
    return runs | {"features": features, "imported": imported}


@lru_cache(maxsize=256)
def _parsed(text: str) -> dict[str, float | str]:
    return json.loads(text) if text else {}


class CodeVersion:
    """The runs that apply to one version of a rule's code.

    Runs of other code stand in until this code has finished one. Imported runs have no code hash.
    They count until the rule has enough runs of its own, and then only for inputs larger than
    those.
    """

    def __init__(self, runs: RunArrays, code_hash: str) -> None:
        finished, imported = runs["status"] == "ok", runs["imported"]
        used = ~imported & ((runs["code_hash"] == code_hash) | (not code_hash))
        own = finished & used
        self._what_changed = ""
        if not own.any() and (finished & ~imported).any():
            self._what_changed, used = "the rule's code changed", np.ones(len(used), bool)
        elif own.sum() < _ENOUGH_RUNS:
            used |= imported
        else:
            used |= imported & (runs["input_bytes"] > 1.1 * runs["input_bytes"][own].max())
        self._runs = selected(runs, used)
        self._fits: dict[Settings, RuleFit] = {}

    def fit(self, features: Features) -> "RuleFit":
        """Return the models of the runs that had the same settings as a job with these features."""
        settings = tuple((name, features[name]) for name in self._choices if name in features)
        # All values that no run had share one key, so that they share one fit.
        settings = tuple((n, v if v in self._choices[n] else type(v)()) for n, v in settings)
        if settings not in self._fits:
            self._fits[settings] = self._fit(settings)
        return self._fits[settings]

    @cached_property
    def _choices(self) -> dict[str, set[float | str]]:
        """The values seen of each setting that takes few, and so can divide the runs."""
        seen: dict[str, list[float | str]] = {}
        for features in self._runs["features"][self._runs["status"] == "ok"]:
            for name, value in features.items():
                if is_setting(name):
                    seen.setdefault(name, []).append(value)
        return {n: set(v) for n, v in seen.items() if len(set(v)) <= max(len(v) / 3, 1)}

    def _fit(self, settings: Settings) -> "RuleFit":
        runs, changed = self._runs, self._what_changed
        for name, value in settings:
            same = np.array([features.get(name, value) == value for features in runs["features"]])
            stated = np.array([name in features for features in runs["features"]])
            count = (same & stated & (runs["status"] == "ok")).sum()
            # A number that is new can be judged by its distance from the others. A text cannot.
            if count >= (1 if isinstance(value, str) else _ENOUGH_RUNS):
                runs = selected(runs, same)
            elif isinstance(value, str):
                changed = changed or f"{name} has a new value"
        return RuleFit(runs, changed)


class RuleFit:
    """The models of a set of runs. `what_changed` says why they are weak evidence, if they are."""

    def __init__(self, runs: RunArrays, what_changed: str) -> None:
        self._runs, self.what_changed = runs, what_changed
        finished = runs["status"] == "ok"
        self.finished = selected(runs, finished)
        self.count = int(finished.sum())
        self.largest_input = float(runs["input_bytes"].max(initial=0))
        self.scope = str(runs["scope"][-1]) if len(runs["scope"]) else "command"
        self.imported_share = float(self.finished["imported"].mean()) if self.count else 0.0
        # A job that is told less memory may use less for that reason alone.
        self._measured = finished & (runs["peak_may_be_low"] == 0) & (runs["told_mem_bytes"] == 0)
        latest = self.finished["peak_may_be_low"][-_LATEST_RUNS:]
        self.peaks_are_doubtful = bool(2 * latest.sum() > len(latest))
        self._memories: dict[str, MemoryModel] = {}
        self._times: dict[str, ResourceModel] = {}

    @cached_property
    def drivers(self) -> tuple[Drivers, Drivers]:
        """The drivers of memory, and those of run time."""
        runs, columns = self.finished, columns_of(list(self.finished["features"]))
        measured = self._measured[self._runs["status"] == "ok"]
        of_measured = {
            n: x[measured] for n, x in columns.items() if not np.isnan(x[measured]).all()
        }
        return (
            Drivers(of_measured, np.maximum(runs["peak_mem_bytes"][measured], 1)),
            # Below a second, run times show the machine's load rather than the job.
            Drivers(columns, np.maximum(runs["wall_s"], 1)),
        )

    def memory(self, driver: str) -> MemoryModel:
        """Return the model of memory against one driver."""
        if driver not in self._memories:
            self._memories[driver] = model = MemoryModel(driver or INPUT)
            runs, peaks = self._runs, self._runs["peak_mem_bytes"]
            limits = np.maximum(peaks, runs["reserved_mem_bytes"] - runs["overhead_bytes"])
            for i, (status, size) in enumerate(self._sized(driver)):
                if status == "out_of_memory":
                    model.observe_lower_bound(size or 0, limits[i], killed=True)
                elif self._measured[i] and size is not None:
                    model.observe_outline(size, runs["wall_s"][i], runs["outline_mem_bytes"][i])
                elif status in ("ok", "running") and size is not None:
                    model.observe_lower_bound(size, peaks[i], killed=False)
        return self._memories[driver]

    def time(self, driver: str) -> ResourceModel:
        """Return the model of run time against one driver."""
        if driver not in self._times:
            model = ResourceModel(show_seconds, _TIME_POLICY, _TIME_LEAST_MARGIN, driver or INPUT)
            self._times[driver], runs = model, self._runs
            for i, (status, size) in enumerate(self._sized(driver)):
                wall_s = max(runs["wall_s"][i], 1e-3)
                if status == "timeout":
                    limit_s = max(wall_s, runs["reserved_time_s"][i])
                    model.observe_lower_bound(size or 0, limit_s, killed=True)
                elif status == "ok" and size is not None:
                    model.observe(size, wall_s)
                elif status == "running" and size is not None:
                    model.observe_lower_bound(size, wall_s, killed=False)
        return self._times[driver]

    @cached_property
    def gpu_memory(self) -> ResourceModel:
        model = ResourceModel(show_bytes, MEMORY_POLICY)
        for size, peak in zip(
            self.finished["input_bytes"], self.finished["peak_gpu_mem_bytes"], strict=True
        ):
            if peak > 0:
                model.observe(size, peak)
        return model

    def has_outgrown(self, resource: str, declared: float) -> bool:
        """Return whether a run used more than `declared`, or was killed with all it declared."""
        status, used, reserved, own = _COLUMNS[resource]
        runs = self._runs
        killed = (runs["status"] == status) & (runs[reserved] >= np.minimum(runs[own], declared))
        return bool(killed.any() or (runs[used] > declared).any())

    def _sized(self, driver: str) -> Sequence[tuple[str, float | None]]:
        """Return each run's status and its value of the driver, which may be None."""
        sizes = (value_of(driver, features) for features in self._runs["features"])
        known = (None if math.isnan(size) else size for size in sizes)
        return list(zip(self._runs["status"], known, strict=True))


_COLUMNS = {
    "memory": ("out_of_memory", "peak_mem_bytes", "reserved_mem_bytes", "declared_mem_bytes"),
    "time": ("timeout", "wall_s", "reserved_time_s", "declared_time_s"),
}
