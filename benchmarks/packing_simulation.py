"""A simulation: the live scheduler's own code, replayed on recorded traces.

    python -m benchmarks.packing_simulation --traces FOLDER --output simulated.parquet

FOLDER holds executions.parquet and samples.parquet. Each half of the jobs is fitted from the other
half. The traces have no dependencies, so all jobs are ready at once. Time moves in steps of at most
a minute, a job slows down in proportion when its node's cores are overbooked or its threads were
lowered, and a kill loses all its work.

    declared   the workflow's memory and cores, throughout
    flat       fitted memory and threads, throughout; a job that passes its own amount is killed
    phased     phase packing; the youngest job is killed if the node's memory is passed
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from phasefit import monitor
from phasefit.monitor import journal
from phasefit.reserve import Declared, Fits, Kill
from phasefit.reserve.packing import Budget, Curve, Forecast, Node, Queue, Tracker, Usage, guard
from phasefit.results.packing import SIMULATED

GIB = 2**30
STEP_S, SHORTEST_STEP_S, SAMPLE_S = 60.0, 2.0, 2.0
POLICIES = ("declared", "flat", "phased")
# Nodes and their cores. With 32 cores these jobs run short of cores first; with 128, of memory.
CLUSTERS = ((1, 32), (1, 128), (100, 32))


@dataclass(eq=False)
class Trace:
    rule: str
    input_bytes: int
    declared: Declared
    edges_s: np.ndarray
    mem_bytes: np.ndarray
    cpu_s: np.ndarray  # In all, up to each edge.
    fits: Fits | None = None

    def peak(self, start_s: float, end_s: float) -> float:
        first, last = self.edges_s.searchsorted([start_s, end_s], "right") - 1
        return float(self.mem_bytes[min(first, len(self.mem_bytes) - 1) : last + 1].max())

    def cores(self, start_s: float, end_s: float) -> float:
        before, after = np.interp([start_s, end_s], self.edges_s, self.cpu_s)
        return (after - before) / (end_s - start_s)


@dataclass(eq=False)
class Job:
    trace: Trace
    policy: str
    kills: list[Kill] = field(default_factory=list)

    def __post_init__(self) -> None:
        trace = self.trace
        fit = trace.fits.reserve(trace.rule, trace.input_bytes, trace.declared, kills=self.kills)
        if self.policy == "declared":
            flat = Forecast(Curve.flat(trace.declared.mem_bytes), trace.declared.threads)
            self.tracker = Tracker(flat)
        elif self.policy == "phased" and fit.runs:
            self.tracker = Tracker(Forecast.of(fit, fit.threads.value), fit)
        else:
            self.tracker = Tracker(Forecast(Curve.flat(fit.memory.value), fit.threads.value))
        self.done_s, self.held = 0.0, False

    def observe(self, step_s: float, progress_s: float) -> None:
        trace, old, self.done_s = self.trace, self.tracker.usage, self.done_s + progress_s
        if self.held:
            usage = replace(old, held_s=old.held_s + step_s, cores=0.0)
        else:
            used = trace.peak(self.done_s, self.done_s)
            cores = trace.cores(self.done_s - progress_s, self.done_s) * progress_s / step_s
            heading = used + max(used - old.mem_bytes, 0)
            usage = Usage(old.age_s + step_s, old.held_s, used, heading, cores)
        self.tracker.update(usage, self.so_far)

    def so_far(self) -> tuple[np.ndarray, np.ndarray]:
        seen = self.trace.edges_s.searchsorted(self.done_s)
        slowed = self.tracker.usage.age_s / self.done_s
        edges_s = np.append(self.trace.edges_s[:seen], self.done_s) * slowed
        return edges_s, self.trace.mem_bytes[:seen]


class Simulation:
    def __init__(self, traces: list[Trace], policy: str, nodes: int, budget: Budget) -> None:
        self.policy, self.budget = policy, budget
        self.running: list[list[Job]] = [[] for _ in range(nodes)]
        self.queue: Queue[Job] = Queue()
        self.totals: Counter[str] = Counter()
        for trace in traces:
            self.submit(Job(trace, policy))

    def submit(self, job: Job) -> None:
        """Every policy starts the longest jobs first, so that order explains no difference."""
        trace = job.trace
        expected_s = trace.fits.reserve(trace.rule, trace.input_bytes).expected_s
        self.queue.add(job, job.tracker.forecast, urgency=expected_s or np.inf)

    def run(self) -> dict[str, float]:
        while self.queue or any(self.running):
            self.admit()
            moving = [job for jobs in self.running for job in jobs if not job.held]
            left_s = min((job.trace.edges_s[-1] - job.done_s for job in moving), default=STEP_S)
            step_s = min(max(left_s, SHORTEST_STEP_S), STEP_S) if self.queue else STEP_S
            for jobs in filter(None, self.running):
                self.advance(jobs, step_s)
            self.totals["finish_h"] += step_s / 3600
        return {"kills": 0, "requeues": 0, "held_h": 0.0, **self.totals}

    def admit(self) -> None:
        open_nodes = [jobs for jobs in self.running if not any(job.held for job in jobs)]
        nodes = [Node(self.budget, [job.tracker.demand for job in jobs]) for jobs in open_nodes]
        while nodes and (found := self.queue.next_start(nodes)):
            job, index = found
            self.queue.start(job)
            open_nodes[index].append(job)
            nodes[index] = nodes[index].adding(job.tracker.demand)

    def advance(self, jobs: list[Job], step_s: float) -> None:
        wanted = [0 if j.held else j.trace.cores(j.done_s, j.done_s + step_s) for j in jobs]
        # The traces were recorded with the declared threads, so only fewer can slow a job.
        given = [
            min(cores, job.tracker.forecast.threads)
            if job.tracker.forecast.threads < job.trace.declared.threads
            else cores
            for job, cores in zip(jobs, wanted, strict=True)
        ]
        share = min(1.0, self.budget.cores / max(sum(given), 1e-9))
        peaks = {}
        for job, want, give in zip(list(jobs), wanted, given, strict=True):
            speed = 0.0 if job.held else share * (give / want if want else 1.0)
            left_s = job.trace.edges_s[-1] - job.done_s
            spent_h = min(step_s, left_s / speed if speed else step_s) / 3600
            peaks[job] = job.trace.peak(job.done_s, job.done_s + speed * step_s)
            self.totals["reserved_gib_h"] += job.tracker.demand.memory.levels[0] / GIB * spent_h
            self.totals["reserved_core_h"] += job.tracker.demand.cores.levels[0] * spent_h
            self.totals["held_h"] += job.held * spent_h
            if self.policy == "flat" and peaks[job] > job.tracker.forecast.memory.peak:
                self.restart(jobs, job, "kills", peaks.pop(job))
            elif speed * step_s >= left_s:
                jobs.remove(job)
            elif self.policy == "phased":
                job.observe(step_s, speed * step_s)
            else:
                job.done_s += speed * step_s
        if self.policy == "phased":
            while len(jobs) > 1 and sum(peaks.values()) > self.budget.mem_bytes:
                self.restart(jobs, jobs[-1], "kills", peaks.pop(jobs[-1]))
            verdict = guard([job.tracker.demand for job in jobs], self.budget.mem_bytes, STEP_S)
            for index, job in enumerate(jobs):
                job.held = index in verdict.hold
            if verdict.requeue is not None:
                self.restart(jobs, jobs[-1], "requeues", peaks[jobs[-1]])

    def restart(self, jobs: list[Job], job: Job, why: str, seen_bytes: float) -> None:
        jobs.remove(job)
        self.totals[why] += 1
        if self.policy == "flat":
            again = Job(
                job.trace, "flat", [*job.kills, Kill("memory", job.tracker.forecast.memory.peak)]
            )
        else:
            again = Job(job.trace, "phased")
            again.tracker = Tracker(job.tracker.forecast.after_requeue(seen_bytes))
        self.submit(again)


def read_traces(folder: Path, every: int) -> list[Trace]:
    samples = dict(iter(pd.read_parquet(folder / "samples.parquet").groupby("exec_id")))
    traces = []
    for row in pd.read_parquet(folder / "executions.parquet")[::every].itertuples():
        own = samples[row.exec_id].drop_duplicates("t_ms")
        edges_s = np.append(own.t_ms, own.t_ms.iloc[-1] + 1000 * SAMPLE_S) / 1000
        cpu_s = np.append(0, np.cumsum(own.cpu_pct.clip(0) / 100 * np.diff(edges_s)))
        declared = Declared(row.declared_mem_bytes, None, row.declared_cpus)
        mem_bytes = own.mem_mib.to_numpy(float) * 2**20
        traces.append(Trace(row.task, row.input_bytes, declared, edges_s, mem_bytes, cpu_s))
    return traces


def fit(traces: list[Trace]) -> Fits:
    """Through journals, as if the monitor had written them; long ones keep each stretch's peak."""
    with tempfile.TemporaryDirectory() as history:
        Path(history, journal.FOLDER).mkdir()
        for number, trace in enumerate(traces):
            threads = trace.declared.threads
            job = monitor.Job(trace.rule, input_bytes=trace.input_bytes, reserved_threads=threads)
            header = {"journal": journal.VERSION, "run_id": f"{number:08}", "started_at": number}
            starts = np.arange(0, len(trace.mem_bytes), len(trace.mem_bytes) // 500 + 1)
            ends = np.append(starts[1:], len(trace.mem_bytes))
            peaks = np.maximum.reduceat(trace.mem_bytes, starts)
            records = [
                header | {"host": "", "pid_space": "", "owner": None, "job": job.as_record()},
                {"event": "start", "t": 0, "pid": 0, "scope": "command", "resident": None},
                *(
                    [trace.edges_s[end], int(peak), trace.cpu_s[end], 0, 0, None, None]
                    for end, peak in zip(ends, peaks, strict=True)
                ),
                {"event": "end", "t": trace.edges_s[-1], "status": "ok"},
            ]
            path = Path(history, journal.FOLDER, header["run_id"] + journal.SUFFIX)
            path.write_text("".join(f"{json.dumps(record, default=int)}\n" for record in records))
        return Fits.from_history(history)


def fitted_traces(folder: Path, every: int) -> list[Trace]:
    traces = read_traces(folder, every)
    halves = np.array_split(np.random.default_rng(0).permutation(traces), 2)
    for half, other in zip(halves, reversed(halves), strict=True):
        fits = fit(list(other))
        for trace in half:
            trace.fits = fits
    return traces


def trace_options(description: str | None) -> argparse.ArgumentParser:
    """The command line of a simulation on the recorded traces."""
    parser = argparse.ArgumentParser(description=description)
    reference = os.environ.get("PHASEFIT_REFERENCE_DATA")
    default = reference and Path(reference, "traces")
    parser.add_argument("--traces", type=Path, default=default, required=not default)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one job in twenty")
    return parser


def main() -> None:
    options = trace_options(__doc__).parse_args()
    traces = fitted_traces(options.traces, 20 if options.quick else 1)
    facts = {
        "jobs": len(traces),
        "node_mem_bytes": 128 * GIB,
        "used_gib_h": sum(t.mem_bytes @ np.diff(t.edges_s) for t in traces) / GIB / 3600,
        "used_core_h": sum(trace.cpu_s[-1] for trace in traces) / 3600,
    }
    rows = [
        {"nodes": nodes, "node_cores": cores, "policy": policy}
        | Simulation(traces, policy, nodes, Budget(128 * GIB, cores)).run()
        for nodes, cores in CLUSTERS
        for policy in POLICIES
    ]
    SIMULATED.write(options.output, [facts | row for row in rows], simulation=True)
    print("A simulation of", facts)
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
