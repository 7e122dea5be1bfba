"""A simulation: recorded jobs on 100 nodes behind a queue, one allocation each or in batches.

    python -m benchmarks.batch_simulation --traces FOLDER --output simulated.parquet

The traces, their fits and the jobs' progress are those of `packing_simulation`. The batches are
sized and fed by the product's own code, within its default bounds. The traces have no dependencies,
so all jobs are ready at once. Every allocation waits a fixed time, and then until a node has room.
One that holds a single job adds 450 MB and 5 s for Snakemake, and that job is killed if it passes
its fitted memory. A shared one adds 200 MB and 5 s, and 50 MB for each job.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from benchmarks.packing_simulation import GIB, Job, Simulation, Trace, fitted_traces, trace_options
from phasefit.reserve import Kill
from phasefit.reserve.packing import Budget, Forecast, Node, Tracker
from phasefit.reserve.packing.batches import Load, Need, Size, has_room, is_small, next_size
from phasefit.results.packing import SIMULATED_BATCHES

NODES, NODE_CORES, NODE_BYTES = 100, 32, 128 * GIB
BOUNDS = Size(cores=8, mem_bytes=32e9, time_s=7200)
ALONE_BYTES, WORKER_BYTES, BESIDE_JOB_BYTES, START_UP_S = 450e6, 200e6, 50e6, 5.0
STEP_S = 5.0


@dataclass(eq=False)
class Allocation:
    """With a `size` it is shared. Otherwise it lasts `lasts_s`, and `then` follows it."""

    cores: float
    mem_bytes: float
    eligible_s: float
    size: Size | None = None
    lasts_s: float = math.inf
    then: Job | None = None
    node: int | None = None
    started_s: float = math.inf
    running: list[Job] = field(default_factory=list)
    waiting: list[Job] = field(default_factory=list)


class Cluster:
    def __init__(self, traces: list[Trace], wait_s: float, batched: bool) -> None:
        self.now_s, self.wait_s = 0.0, wait_s
        self.free = np.tile([float(NODE_CORES), NODE_BYTES], (NODES, 1))
        self.allocations: list[Allocation] = []
        self.needs: dict[Job, Need] = {}
        self.totals: Counter[str] = Counter(batched_jobs=0, restarts=0)
        for trace in traces:
            fit = trace.fits.reserve(trace.rule, trace.input_bytes, trace.declared)
            if batched and fit.runs:
                job, forecast = Job(trace, "phased"), Forecast.of(fit, fit.threads.value)
                job.tracker = Tracker(forecast)
                padded = Forecast.of(fit, fit.threads.value, extra_bytes=BESIDE_JOB_BYTES)
                if is_small(need := Need(padded, fit.time_s.value + 10), BOUNDS):
                    self.needs[job] = need
                    continue
            self.submit_alone(Job(trace, "flat"))
        self.queue = deque(self.needs)
        self.totals["batched_jobs"] = len(self.queue)

    def run(self) -> dict[str, float]:
        while self.queue or self.allocations:
            self.plan()
            for allocation in list(self.allocations):
                self.advance(allocation)
            ends_s = [a.started_s + a.lasts_s - self.now_s for a in self.allocations]
            idle = not self.queue and all(
                a.node is not None and not a.size for a in self.allocations
            )
            self.now_s += max(min(ends_s, default=0), 1e-3) if idle else STEP_S
        return dict(self.totals)

    def submit_alone(self, job: Job) -> None:
        trace, forecast = job.trace, job.tracker.forecast
        over = np.flatnonzero(trace.mem_bytes > forecast.memory.peak)
        steps = np.diff(trace.edges_s)[: over[0] + 1 if len(over) else None]
        cpu_s = np.diff(trace.cpu_s)[: len(steps)]
        slowed = forecast.threads < trace.declared.threads
        lasts_s = np.maximum(steps, cpu_s / forecast.threads * slowed).sum() + START_UP_S
        again = [*job.kills, Kill("memory", forecast.memory.peak)]
        then = Job(trace, "flat", again) if len(over) else None
        self.submit(
            forecast.threads, forecast.memory.peak + ALONE_BYTES, lasts_s=lasts_s, then=then
        )

    def submit(self, cores: float, mem_bytes: float, **facts) -> None:
        eligible_s = self.now_s + self.wait_s
        self.allocations.append(Allocation(cores, min(mem_bytes, NODE_BYTES), eligible_s, **facts))
        self.totals["allocations"] += 1

    def left(self, allocation: Allocation) -> Size:
        spent_s = max(self.now_s - allocation.started_s, 0)
        return replace(allocation.size, time_s=allocation.size.time_s - spent_s)

    def plan(self) -> None:
        shared = [allocation for allocation in self.allocations if allocation.size]
        front = [self.needs[job] for job in islice(self.queue, 64)]
        load = Load(front, len(self.queue), sum(len(a.running + a.waiting) for a in shared))
        have = list(map(self.left, shared))
        while size := next_size(load, have, BOUNDS, WORKER_BYTES):
            self.submit(size.cores, size.mem_bytes + WORKER_BYTES, size=size)
            have.append(size)

    def advance(self, allocation: Allocation) -> None:
        asked = [allocation.cores, allocation.mem_bytes]
        if allocation.node is None:
            if allocation.size and not self.queue:
                self.allocations.remove(allocation)
            elif (
                allocation.eligible_s <= self.now_s and (fits := (self.free >= asked).all(1)).any()
            ):
                allocation.node, allocation.started_s = int(fits.argmax()), self.now_s
                self.free[allocation.node] -= asked
            return
        if allocation.size:
            self.feed(allocation)
            allocation.lasts_s = self.now_s - allocation.started_s
            if allocation.running:
                self.work(allocation)
                return
        if allocation.started_s + allocation.lasts_s <= self.now_s + 1e-6:
            self.allocations.remove(allocation)
            self.free[allocation.node] += asked
            self.totals["held_core_h"] += allocation.cores * allocation.lasts_s / 3600
            self.totals["held_gib_h"] += allocation.mem_bytes / GIB * allocation.lasts_s / 3600
            self.totals["finish_h"] = self.now_s / 3600
            if allocation.then:
                self.totals["restarts"] += 1
                self.submit_alone(allocation.then)

    def feed(self, allocation: Allocation) -> None:
        size, running, waiting = self.left(allocation), allocation.running, allocation.waiting
        for job in list(islice(self.queue, 64)):
            if size.holds(self.needs[job]):
                needs = ([self.needs[other] for other in jobs] for jobs in (running, waiting))
                if not has_room(size, *needs, self.needs[job]):
                    break
                self.queue.remove(job)
                waiting.append(job)
        for job in [] if any(job.held for job in running) else list(waiting):
            budget = Budget(size.mem_bytes - BESIDE_JOB_BYTES * (len(running) + 1), size.cores)
            if Node(budget, [other.tracker.demand for other in running]).fits(job.tracker.demand):
                waiting.remove(job)
                (running if size.holds(self.needs[job]) else self.queue).append(job)

    def work(self, allocation: Allocation) -> None:
        """A job that is requeued, or is killed with its allocation, goes alone."""
        size, running = allocation.size, allocation.running
        budget = Budget(size.mem_bytes - BESIDE_JOB_BYTES * len(running), size.cores)
        node = Simulation([], "phased", 1, budget)
        restarted: list[Job] = []
        node.submit = restarted.append
        node.advance(running, STEP_S)
        too_large = len(running) == 1 and running[0].tracker.usage.mem_bytes > size.mem_bytes
        while running and (too_large or self.left(allocation).time_s < 0):
            restarted.append(running.pop())
        for job in restarted:
            self.totals["restarts"] += 1
            self.submit_alone(Job(job.trace, "flat"))


def main() -> None:
    parser = trace_options(__doc__)
    parser.add_argument("--wait-s", type=float, nargs="+", default=[300])
    options = parser.parse_args()
    traces = fitted_traces(options.traces, 20 if options.quick else 1)
    rows = [
        {"queue_wait_s": wait_s, "policy": policy, "jobs": len(traces)}
        | Cluster(traces, wait_s, batched=policy == "batched").run()
        for wait_s in options.wait_s
        for policy in ("alone", "batched")
    ]
    SIMULATED_BATCHES.write(options.output, rows, simulation=True)
    print("A simulation")
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
