"""Timing every candidate at every stage of a run, from the same state.

A stage is one iteration, or a stretch of like ones. Most programs pass through the same states
whatever the schedule, so each candidate is timed in runs of its own, with the caches as a real run
leaves them. A relaxation does not, so its stages are restored from snapshots.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from phasefit.graph.backend import Job, Run
from phasefit.graph.programs import Relaxation
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.tuning import spaces
from phasefit.graph.tuning.workload import CLEAR_LOSS, Workload

_MAX_STAGES = 24
_SAMPLED_STAGES = 12
_LOOK_AHEAD = 8
_LIKENESS = 1.5  # Iterations are alike while their sizes stay within this factor.
_ITERATION_OVERHEAD = 64  # In edges. Below it, sizes hardly differ.
_CLOSE_RACE = 1.4  # Only candidates this near the leader are timed more than twice.
_BEYOND_LUCK_S = 0.005  # A clear loss of this size needs no second look.
_WHOLE_RUN = 2**31 - 1


@dataclass
class Stage:
    """Each candidate's fastest time here. With no repeats it is an estimate, from a part."""

    features: np.ndarray
    iterations: int
    weight: float
    seconds: np.ndarray
    repeats: np.ndarray
    tries: np.ndarray = field(repr=False)


class StageSweep:
    """Fills `stages`. `startup_s` is what a run pays once for using each candidate."""

    def __init__(self, workload: Workload, job: Job, candidates: Sequence[str]) -> None:
        self._workload, self._job = workload, job
        fixed = ",".join(f"{key}={value}" for key, value in job.policy.fixed.items())
        self._rows = [job.policy.encode(spaces.joined(fixed, choice)) for choice in candidates]
        groups = [spaces.leading(choice) for choice in candidates]
        # The first candidate of a group scouts for it: where it loses clearly, the rest stay out.
        self._scouts = np.array([groups.index(group) for group in groups])
        self._overheads = np.full(len(candidates), math.inf)
        self.stages: list[Stage] = []

    def run(self, repeats: int) -> None:
        run = self._workload.start(self._job)
        trace = run.advance(_WHOLE_RUN)
        self._workload.check(run.result())
        if isinstance(self._workload.program, Relaxation):
            self._from_snapshots(trace, repeats)
        else:
            self._in_whole_runs(trace, repeats)
        for stage in self.stages:
            stage.seconds = np.where(stage.tries, stage.seconds, stage.seconds[self._scouts])

    @property
    def startup_s(self) -> np.ndarray:
        by_group = np.array(
            [self._overheads[self._scouts == scout].min() for scout in self._scouts]
        )
        return np.where(np.isfinite(by_group), by_group - by_group.min(), 0)

    def _turns(self, repeats: int) -> list[int]:
        """Scouts go twice before the others go at all."""
        scouts = np.unique(self._scouts).tolist()
        others = [index for index in range(len(self._rows)) if index not in scouts]
        return scouts * 2 + others * 2 + (scouts + others) * (repeats - 2)

    def _in_whole_runs(self, trace: np.ndarray, repeats: int) -> None:
        likeness = _LIKENESS
        while len(parts := _like_stretches(trace, likeness)) > _MAX_STAGES:
            likeness *= 1.2
        self.stages = [self._new_stage(part, weight=1.0) for part in parts]
        usual_s = [part["seconds"].sum() for part in parts]
        for candidate in self._turns(repeats):
            wanted = [self._is_wanted(stage, candidate) for stage in self.stages]
            if any(wanted):
                run = self._workload.start(self._job)
                for stage, usual, is_wanted in zip(self.stages, usual_s, wanted, strict=True):
                    done = self._time(run, stage, candidate, usual) if is_wanted else 0
                    run.advance(stage.iterations - done)
                self._workload.check(run.result())

    def _from_snapshots(self, trace: np.ndarray, repeats: int) -> None:
        """Stages are sampled in proportion to their work, and weighted to stand for the rest."""
        work = _work(trace)
        share = work.sum() / _SAMPLED_STAGES
        stops = work.cumsum().searchsorted((np.arange(_SAMPLED_STAGES) + 0.5) * share)
        run, position = self._workload.start(self._job), 0
        while len(stops):
            position += len(run.advance(stops[0] - position))
            if run.finished:
                break
            snapshot = run.snapshot()
            ahead = _like_stretches(run.advance(_LOOK_AHEAD), _LIKENESS)[0]
            hits = np.count_nonzero(stops < position + len(ahead))
            stage = self._new_stage(ahead, weight=hits * share / _work(ahead).sum())
            for candidate in self._turns(repeats):
                if self._is_wanted(stage, candidate):
                    run.restore(snapshot)
                    self._time(run, stage, candidate, ahead["seconds"].sum())
            # The run goes on from the winner's state, so that its answer vouches for the winner.
            run.restore(snapshot)
            position += len(run.advance(stage.iterations, self._rows[stage.seconds.argmin()]))
            self.stages.append(stage)
            stops = stops[hits:]
        run.finish()
        self._workload.check(run.result())

    def _new_stage(self, trace: np.ndarray, weight: float) -> Stage:
        features = trace["features"][len(trace) // 2].copy()
        repeats, tries = np.zeros((2, len(self._rows)), int)
        return Stage(features, len(trace), weight, np.full(len(tries), math.inf), repeats, tries)

    def _is_wanted(self, stage: Stage, candidate: int) -> bool:
        best, tries = stage.seconds.min(), stage.tries[candidate]
        if tries == 0:
            scout = self._scouts[candidate]
            return scout == candidate or stage.seconds[scout] <= CLEAR_LOSS * best
        if tries == 1:
            return stage.seconds[candidate] <= CLEAR_LOSS * best + _BEYOND_LUCK_S
        return stage.seconds[candidate] <= _CLOSE_RACE * best

    def _time(self, run: Run, stage: Stage, candidate: int, usual_s: float) -> int:
        """Time the stage, or just its first iteration if that alone loses. Returns how many ran."""
        rival_s = min(usual_s, stage.seconds.min())
        seconds, done = 0.0, 0
        if stage.iterations > 2 and not stage.repeats[candidate]:
            seconds, done = self._advance(run, 1, candidate)
        # One iteration is slower than the same among others, since it starts cold.
        if seconds * stage.iterations <= 10 * CLEAR_LOSS * rival_s or seconds < 1e-5:
            more_s, more = self._advance(run, stage.iterations - done, candidate)
            seconds, done = seconds + more_s, done + more
            stage.repeats[candidate] += 1
        else:
            seconds *= stage.iterations
        stage.tries[candidate] += 1
        stage.seconds[candidate] = min(stage.seconds[candidate], seconds)
        return done

    def _advance(self, run: Run, iterations: int, candidate: int) -> tuple[float, int]:
        started = time.perf_counter()
        trace = run.advance(iterations, self._rows[candidate])
        elapsed, seconds = time.perf_counter() - started, float(trace["seconds"].sum())
        if len(trace):
            self._overheads[candidate] = min(self._overheads[candidate], elapsed - seconds)
        return seconds, len(trace)


def _feature(trace: np.ndarray, name: str) -> np.ndarray:
    return trace["features"][:, FEATURES.index(name)].astype(np.float64)


def _work(trace: np.ndarray) -> np.ndarray:
    sizes = _feature(trace, "active_vertices") + _feature(trace, "active_edges")
    return sizes + _ITERATION_OVERHEAD


def _like_stretches(trace: np.ndarray, likeness: float) -> list[np.ndarray]:
    """Cut where the active or the inactive set has changed size, or the run has turned back."""
    sizes = [_work(trace), _feature(trace, "inactive_edges") + _ITERATION_OVERHEAD]
    position = np.column_stack(
        [*np.log(sizes) / math.log(likeness), 2 * _feature(trace, "returning")]
    )
    stretches = []
    while len(trace):
        unlike = (np.abs(position - position[0]) > 1).any(axis=1)
        length = int(unlike.argmax()) or len(trace)
        stretches.append(trace[:length])
        trace, position = trace[length:], position[length:]
    return stretches
