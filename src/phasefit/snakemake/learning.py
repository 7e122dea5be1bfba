"""Updates the models during a run, by following the journals of its own jobs.

A job that ends becomes a run of its rule at once. The peak and age of one that still runs are lower
bounds for its siblings. So even a first run sizes most of its jobs from measurements.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from phasefit import monitor
from phasefit.errors import FormatError
from phasefit.history import run_arrays
from phasefit.history.journals import JournalRun
from phasefit.reserve import Fits
from phasefit.snakemake.job_specs import JobSpec

# The least time between two readings of the journals.
_LOOK_EVERY_S = 0.5
# A running job's lower bounds are updated when its peak or its age has grown by these factors.
_HIGHER, _OLDER = 1.1, 1.5
# On a network file system, a journal's end may show this long after the job's.
_LATEST_END_S = 120
# All waiting jobs of a rule are sized again when its runs have multiplied by this.
_MORE_RUNS = 1.5


@dataclass
class _Watched:
    spec: JobSpec
    follower: monitor.Follower
    peak_bytes: int = 0
    age_s: float = 0.0
    over_at: float | None = None


class Learner:
    """Holds the `fits` of one run, and counts how often each rule's have changed.

    `revision` rises with every change. `epoch` rises only with one that is worth sizing all of the
    rule's waiting jobs again.
    """

    def __init__(self, history: Path, notify: Callable[[str], None]) -> None:
        self._history, self._notify = history, notify
        self.revision: Counter[str] = Counter()
        self.epoch: Counter[str] = Counter()
        self._watched: dict[str, _Watched] = {}
        self._ended_at: dict[str, float] = {}
        self._learnt: Counter[str] = Counter()
        self._learnt_by_epoch: Counter[str] = Counter()
        self._looked_at = 0.0

    @cached_property
    def fits(self) -> Fits:
        try:
            return Fits.from_history(self._history)
        except (OSError, FormatError) as error:
            self._notify(f"earlier runs are left out, since the history cannot be read: {error}")
            return Fits(run_arrays.of_rows([]))

    def watch(self, spec: JobSpec) -> None:
        self._watched[spec.run_id] = _Watched(spec, spec.follower())

    def has_started(self, spec: JobSpec) -> bool:
        watched = self._watched.get(spec.run_id)
        return watched is None or bool(watched.follower.header)

    def ended_at(self, spec: JobSpec) -> float | None:
        """Return when the job's journal was seen to end, on the monotonic clock."""
        return self._ended_at.get(spec.run_id)

    def finished(self, spec: JobSpec) -> None:
        """Take in a job that Snakemake knows to have succeeded."""
        if watched := self._watched.get(spec.run_id):
            watched.over_at = time.monotonic()
            self._read(watched)
        self._ended_at.pop(spec.run_id, None)

    def failed(self, spec: JobSpec) -> monitor.Follower:
        """Stop watching a job, and return its journal."""
        self._ended_at.pop(spec.run_id, None)
        watched = self._watched.pop(spec.run_id, None) or _Watched(spec, spec.follower())
        with suppress(OSError):
            watched.follower.poll()
        if watched.peak_bytes:
            self._publish_running({spec.key.rule})
        return watched.follower

    def killed(self, job: monitor.Job, follower: monitor.Follower, status: str) -> None:
        """Learn that a job ran out of memory or time, which raises its waiting siblings."""
        used = {
            "peak_mem_bytes": max(follower.mem_bytes, default=0),
            "wall_s": follower.edges_s[-1],
        }
        self.fits.add(job.as_record() | used | {"status": status})
        self.revision[job.rule] += 1
        self.epoch[job.rule] += 1

    def catch_up(self) -> None:
        """Read the journals, unless that was done a moment ago."""
        if time.monotonic() - self._looked_at < _LOOK_EVERY_S + len(self._watched) / 100:
            return
        grown = {w.spec.key.rule for w in list(self._watched.values()) if self._read(w)}
        self._publish_running(grown)
        self._looked_at = time.monotonic()

    def _read(self, watched: _Watched) -> bool:
        """Learn from a journal that has ended. Returns whether a running job has grown."""
        follower, spec = watched.follower, watched.spec
        with suppress(OSError):
            follower.poll()
        peak_bytes, age_s = max(follower.mem_bytes, default=0), follower.edges_s[-1]
        if follower.status != "running" and watched.over_at is None:
            self._ended_at.setdefault(spec.run_id, time.monotonic())
        given_up = watched.over_at and time.monotonic() - watched.over_at > _LATEST_END_S
        if follower.status == "ok" or given_up:
            del self._watched[spec.run_id]
            if follower.status == "ok" and peak_bytes:
                self._learn(JournalRun(follower, "ok", is_final=True).run)
            if watched.peak_bytes:
                self._publish_running({spec.key.rule})
        elif peak_bytes > _HIGHER * watched.peak_bytes or age_s > _OLDER * watched.age_s + 10:
            watched.peak_bytes, watched.age_s = peak_bytes, age_s
            return True
        return False

    def _learn(self, run: dict) -> None:
        rule = run["rule"]
        self.fits.add(run)
        self.revision[rule] += 1
        self._learnt[rule] += 1
        if self._learnt[rule] >= _MORE_RUNS * self._learnt_by_epoch[rule]:
            self._learnt_by_epoch[rule] = self._learnt[rule]
            self.epoch[rule] += 1

    def _publish_running(self, rules: set[str]) -> None:
        """Give the models the current lower bounds from these rules' running jobs."""
        runs = defaultdict(list)
        for watched in self._watched.values():
            if watched.peak_bytes and watched.spec.key.rule in rules:
                so_far = {"peak_mem_bytes": watched.peak_bytes, "wall_s": watched.age_s}
                job = watched.spec.job().as_record()
                runs[watched.spec.key.rule].append(job | so_far | {"status": "running"})
        for rule in rules:
            self.fits.set_running(rule, runs[rule])
            self.revision[rule] += 1
