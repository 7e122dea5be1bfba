"""Replays memory traces against policies for reserving it.

    python -m benchmarks.reserving --output waste.parquet [--traces FOLDER]

A task's executions arrive in a seeded order, and the first three are history only. An attempt is
killed when it uses more than its plan, and retried. Waste is all that its attempts reserved, less
what the successful one used. Generated traces are always replayed; docs/benchmarks.md describes the
folder of real ones. The policy "exact peak" knows each job's peak beforehand, and so wastes the
least that any flat reservation can.
"""

import argparse
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.reservation_policies import GIB, POLICIES, Execution, Policy
from phasefit.reserve import Plan
from phasefit.reserve.timing import area
from phasefit.results.measuring import WASTE

Tasks = dict[tuple[str, str], list[Execution]]

WARM_UP = 3
_MOST_ATTEMPTS = 200
_EXACT_PEAK = "exact peak"
_FLAT = ("largest seen × 1.2", "phasefit flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--traces", type=Path)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    most, seeds = (8, 1) if options.quick else (None, 5)
    sets = {"generated": (generated(), POLICIES, 1)}
    if options.traces:
        sets["eager"] = (series(options.traces), [*POLICIES, _EXACT_PEAK], seeds)
        sets["wfcommons"] = (peaks(options.traces), _FLAT, 1)
    rows = [
        row | {"traces": name}
        for name, (tasks, policies, orders) in sets.items()
        for row in replay({task: runs[:most] for task, runs in tasks.items()}, policies, orders)
    ]
    WASTE.write(options.output, rows)

    amounts = ["jobs", "wasted_gib_h", "killed_attempts"]
    totals = pd.DataFrame(rows).groupby(["traces", "policy", "seed"], sort=False)[amounts].sum()
    print(totals.groupby(["traces", "policy"], sort=False).mean().round(1).to_string())
    by_task = pd.DataFrame(rows).pivot_table(
        "wasted_gib_h", ["traces", "workflow", "task"], "policy"
    )
    for ours, peer in (_FLAT[::-1], ("phasefit phased", "k-Segments")):
        for traces, ratios in (by_task[ours] / by_task[peer]).dropna().groupby("traces"):
            print(
                f"{traces}: {ours} wastes less than {peer} on {(ratios < 1).sum()} of "
                f"{len(ratios)} tasks, and at worst {ratios.max():.2f} times as much"
            )


def replay(tasks: Tasks, policies: Iterable[str], seeds: int) -> list[dict]:
    rows = []
    for ((workflow, task), runs), seed, name in product(tasks.items(), range(seeds), policies):
        if len(runs) <= WARM_UP:
            continue
        order = [runs[i] for i in np.random.default_rng(seed).permutation(len(runs))]
        scored = range(WARM_UP, len(order))
        if name == _EXACT_PEAK:
            attempts = [(order[i].gib.max() * order[i].edges_s[-1], 0) for i in scored]
        else:
            policy = POLICIES[name]()
            attempts = [_attempts(policy, order[:i], order[i]) for i in scored]
        reserved, kills = np.sum(attempts, axis=0)
        used = sum(order[i].gib @ np.diff(order[i].edges_s) for i in scored)
        rows.append(
            {"workflow": workflow, "task": task, "seed": seed, "policy": name, "jobs": len(scored)}
            | {"used_gib_h": used / 3600, "wasted_gib_h": (reserved - used) / 3600}
            | {"killed_attempts": int(kills)}
        )
    return rows


def _attempts(policy: Policy, past: list[Execution], run: Execution) -> tuple[float, int]:
    """Retry until `run` fits: (GiB·s that all attempts reserved, killed attempts)."""
    failed: list[tuple[Plan, float]] = []
    while len(failed) < _MOST_ATTEMPTS:
        plan = policy(past, run.input_gib, run.declared_gib, failed)
        times = np.union1d(run.edges_s[:-1], plan.starts_s[plan.starts_s < run.edges_s[-1]])
        used = run.gib[np.searchsorted(run.edges_s, times, "right") - 1]
        over = used > plan.bytes[np.searchsorted(plan.starts_s, times, "right") - 1] * (1 + 1e-9)
        if not over.any():
            held = [*failed, (plan, run.edges_s[-1])]
            return sum(area(p.starts_s, p.bytes, until_s) for p, until_s in held), len(failed)
        failed.append((plan, float(times[over.argmax()])))
    raise RuntimeError(f"no plan fitted in {_MOST_ATTEMPTS} attempts")


def series(folder: Path) -> Tasks:
    """Memory over time. The last sample holds for the two seconds between samples."""
    samples = dict(iter(pd.read_parquet(folder / "samples.parquet").groupby("exec_id")))
    tasks: Tasks = {}
    for row in pd.read_parquet(folder / "executions.parquet").itertuples():
        own = samples[row.exec_id]
        times, gib = own.t_ms.to_numpy(float) / 1000, own.mem_mib.to_numpy(float) / 1024
        sizes = row.input_bytes / GIB, row.declared_mem_bytes / GIB
        run = Execution(*sizes, np.append(times, times[-1] + 2), gib)
        tasks.setdefault((row.workflow, row.task), []).append(run)
    return tasks


def peaks(folder: Path) -> Tasks:
    """Jobs that hold their peak throughout. None declares an amount, so nothing caps a margin."""
    tasks: Tasks = {}
    for row in pd.read_parquet(folder / "task_peaks.parquet").itertuples():
        edges = np.array([0, max(row.runtime_s, 1e-3)])
        run = Execution(row.input_bytes / GIB, 0.0, edges, np.array([row.mem_bytes / GIB]))
        tasks.setdefault((row.workflow, row.task), []).append(run)
    return tasks


def generated(seed: int = 2) -> Tasks:
    """Each law of peak against input with each shape, in 20 to 150 runs of noisy length."""
    random = np.random.default_rng(seed)
    part = (np.arange(100) + 0.5) / 100
    laws = {
        "constant": lambda size: 2 * random.lognormal(0, 0.03),
        "linear": lambda size: (0.3 + size) * random.lognormal(0, 0.05),
        "quadratic": lambda size: (0.2 + size**2 / 3) * random.lognormal(0, 0.03),
        "noisy": lambda size: size**0.5 * random.lognormal(0, 0.25),
        "two modes": lambda size: (
            random.choice([1, 2.5], p=[0.85, 0.15]) * random.lognormal(0, 0.03)
        ),
        "heavy tail": lambda size: 2 * np.exp(0.04 * abs(random.standard_t(2.5))),
    }
    shapes = {
        "level": lambda: np.minimum(1, 0.3 + 20 * part),
        "ramp": lambda: 0.1 + 0.9 * part,
        "early peak": lambda: np.where(part < random.normal(0.2, 0.01), 1, 0.15),
        "late peak": lambda: np.where(part > random.normal(0.75, 0.02), 1, 0.3),
        "two peaks": lambda: np.where((part < 0.15) | (part > 0.85), 1, 0.3),
        "sawtooth": lambda: 0.5 + 0.5 * ((part * random.uniform(4, 8) + random.random()) % 1),
        "random spikes": lambda: np.where(np.isin(part, random.choice(part, 2)), 1, 0.5),
    }
    tasks: Tasks = {}
    for law, shape in product(laws, shapes):
        time_noise = random.choice([0.03, 0.1, 0.3])
        tasks[law, shape] = [
            Execution(
                size,
                32.0,
                np.linspace(0, (60 + 600 * size) * random.lognormal(0, time_noise), 101),
                shapes[shape]() * laws[law](size) * random.uniform(0.97, 1, 100),
            )
            for size in random.lognormal(0, 0.6, random.choice([20, 40, 80, 150]))
        ]
    return tasks


if __name__ == "__main__":
    main()
