"""Times every candidate schedule at every stage of a run, from the same state.

A *stage* is one iteration, or a stretch of calls of one operator whose frontiers have similar
sizes. A BFS on a social network might have five stages of one iteration each, and one on a road map
twenty stages of a hundred.

Most programs pass through the same states under any schedule. So each candidate is timed in whole
runs of its own, which leave the caches as a real run does. The states of a fixed-point loop do
depend on the schedule, so a sample of its stages is restored from snapshots.

Hopeless candidates are pruned. Candidates are grouped by their leading choices, such as
"direction=pull", and the first of each group is its *representative*. In a long stage, that first
runs a few iterations as a *probe*. If it loses clearly, the rest of its group is not timed there.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from phasefit.graph.backend import Job
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.tuning import spaces
from phasefit.graph.tuning.workload import CLEAR_LOSS, Workload

_MAX_STAGES = 24
_SAMPLED_STAGES = 12  # Of a fixed-point loop.
_LOOK_AHEAD = 8  # The most iterations in such a sampled stage.
_SIMILARITY = 1.5  # Iterations are similar while their sizes stay within this factor.
_ITERATION_OVERHEAD = 64  # An iteration's fixed cost, in edges.
_NEAR = 2.0  # Only candidates within this factor of the leader are timed more than twice.
_NOISE_S = 0.005  # A single timing may be this much too slow by chance.
_NEGLIGIBLE_S = 50e-6  # A loss this small is no reason to stop timing.
_WHOLE_RUN = 2**31 - 1


class Stage:
    """The timings of all candidates at one stage. `weight` is how many stages it stands for."""

    def __init__(self, trace: np.ndarray, weight: float, representatives: np.ndarray) -> None:
        self.features = trace["features"][len(trace) // 2].copy()
        self.iterations, self.weight = len(trace), weight
        self.repeats = np.zeros(len(representatives), int)
        self._usual_s, self._representatives = trace["seconds"].sum(), representatives
        self._fastest_s = np.full(len(representatives), math.inf)
        self._probed_s = np.full(len(representatives), math.inf)
        self._probe_lengths = np.zeros(len(representatives), int)

    @property
    def seconds(self) -> np.ndarray:
        """Each candidate's fastest time, or else an estimate from its or its group's probe."""
        known = np.where(self.repeats, self._fastest_s, self._probed_s)
        return np.where(np.isfinite(known), known, known[self._representatives])

    def iterations_to_time(self, candidate: int) -> int:
        """Return how many iterations the candidate should run next: all, a probe's worth or 0."""
        best = min(self._fastest_s.min(), self._usual_s)
        representative, repeats = self._representatives[candidate], self.repeats[candidate]
        if not repeats and candidate == representative and self.iterations > 2:
            if math.isinf(self._probed_s[candidate]):
                return 1
            is_default = candidate == 0
            is_promising = is_default or self._probed_s[candidate] <= CLEAR_LOSS * best + _NOISE_S
            # The first iteration has cold caches, so a loss is confirmed by a longer probe.
            affordable = int(self.iterations * best / self._probed_s[candidate])
            if not is_promising and affordable > 2 * self._probe_lengths[candidate]:
                return affordable
        elif not repeats:
            limit = CLEAR_LOSS * best + _NEGLIGIBLE_S
            is_promising = candidate == representative or self._fastest_s[representative] <= limit
        else:
            limit = _NEAR * best + (_NOISE_S if repeats == 1 else _NEGLIGIBLE_S)
            is_promising = self._fastest_s[candidate] <= max(limit, self._fastest_s.min())
        return self.iterations if is_promising else 0

    def record(self, candidate: int, seconds: float, iterations: int) -> None:
        if iterations == self.iterations:
            self._fastest_s[candidate] = min(self._fastest_s[candidate], seconds)
            self.repeats[candidate] += 1
        elif iterations:
            self._probed_s[candidate] = seconds * self.iterations / iterations
            self._probe_lengths[candidate] = iterations


class StageSweep:
    """Times `candidates` at each stage of a workload, with the whole-run patterns fixed."""

    def __init__(
        self, workload: Workload, run_choices: str, candidates: Sequence[str], repeats: int
    ) -> None:
        self._workload = workload
        self._job = workload.untrained(run_choices)
        self._rows = [self._job.policy.encode(spaces.joined(run_choices, c)) for c in candidates]
        groups = [spaces.leading(choice) for choice in candidates]
        self._representatives = np.array([groups.index(group) for group in groups])
        representatives = np.unique(self._representatives).tolist()
        others = [index for index in range(len(candidates)) if index not in representatives]
        # The representatives get three turns first: for a probe, a longer probe and a whole stage.
        self._order = representatives * 3 + others + (others + representatives) * (repeats - 1)

    def stages(self) -> list[Stage]:
        trace = self._trace(self._job)
        if self._workload.traits.asynchronous:
            return list(self._from_snapshots(trace))
        return self._in_whole_runs(trace)

    def _trace(self, job: Job) -> np.ndarray:
        """Run a job, check its answer, and return its TRACE_RECORDs."""
        run = self._workload.start(job)
        trace = run.advance(_WHOLE_RUN)
        self._workload.check(run.result())
        return trace

    def _in_whole_runs(self, trace: np.ndarray) -> list[Stage]:
        """Cut a trace into stages, and time each candidate on all of them in one run."""
        similarity, most = _SIMILARITY, max(_MAX_STAGES, len(set(trace["operator"])))
        while len(parts := _similar_stretches(trace, similarity)) > most:
            similarity *= 1.2
        stages = [Stage(trace[part], 1.0, self._representatives) for part in parts]
        for candidate in self._order:
            counts = [stage.iterations_to_time(candidate) for stage in stages]
            if any(counts):
                script = trace["choice"].copy()
                for part, count in zip(parts, counts, strict=True):
                    script[part[:count]] = self._rows[candidate]
                seconds = self._trace(_scripted(self._job, script))["seconds"]
                # A loop that tests a sum of floats may end a round sooner or later.
                seconds = np.resize(seconds, len(trace))
                for stage, part, count in zip(stages, parts, counts, strict=True):
                    stage.record(candidate, seconds[part[:count]].sum(), count)
        return stages

    def _from_snapshots(self, trace: np.ndarray) -> Iterator[Stage]:
        """Sample stages in proportion to their work, and time the candidates from a snapshot."""
        work = _work(trace)
        share = work.sum() / _SAMPLED_STAGES
        stops = work.cumsum().searchsorted((np.arange(_SAMPLED_STAGES) + 0.5) * share)
        run, position = self._workload.start(self._job), 0
        while len(stops):
            position += len(run.advance(stops[0] - position))
            if run.finished:
                break
            snapshot = run.snapshot()
            ahead = run.advance(_LOOK_AHEAD)
            similar = _similar_stretches(ahead, _SIMILARITY)[0]
            ahead = ahead[similar[similar == np.arange(len(similar))]]
            hits = np.count_nonzero(stops < position + len(ahead))
            stage = Stage(ahead, hits * share / _work(ahead).sum(), self._representatives)
            for candidate in self._order:
                if count := stage.iterations_to_time(candidate):
                    run.restore(snapshot)
                    seconds = run.advance(count, self._rows[candidate])["seconds"]
                    stage.record(candidate, seconds.sum(), count)
            yield stage
            # The run continues from the winner's state, so the final check covers the winner too.
            run.restore(snapshot)
            position += len(run.advance(stage.iterations, self._rows[stage.seconds.argmin()]))
            stops = stops[hits:]
        run.finish()
        self._workload.check(run.result())


def _scripted(job: Job, script: np.ndarray) -> Job:
    """Return a copy of the job that follows `script`, a row of choices for each iteration."""
    policy = copy.copy(job.policy)
    policy.tables = policy.tables._replace(script=script)
    return replace(job, policy=policy)


def _feature(trace: np.ndarray, name: str) -> np.ndarray:
    return trace["features"][:, FEATURES.index(name)].astype(np.float64)


def _work(trace: np.ndarray) -> np.ndarray:
    sizes = _feature(trace, "active_vertices") + _feature(trace, "active_edges")
    return sizes + _ITERATION_OVERHEAD


def _similar_stretches(trace: np.ndarray, similarity: float) -> list[np.ndarray]:
    """Return the iterations of each stage, in the order of the stages.

    Each operator's iterations are cut where the work or the number of inactive edges has changed by
    more than the factor `similarity`.
    """
    sizes = [_work(trace), _feature(trace, "inactive_edges") + _ITERATION_OVERHEAD]
    position = np.log(sizes).T / math.log(similarity)
    stretches = []
    for operator in np.unique(trace["operator"]):
        left = np.flatnonzero(trace["operator"] == operator)
        while len(left):
            differs = (np.abs(position[left] - position[left[0]]) > 1).any(axis=1)
            length = int(differs.argmax()) or len(left)
            stretches.append(left[:length])
            left = left[length:]
    return sorted(stretches, key=lambda stretch: stretch[0])
