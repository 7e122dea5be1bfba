"""The autotuner on families and real graphs that its trees never saw: replayed, then for real.

    python -m benchmarks.tuner --output tuner.parquet --folder sweeps

The sweeps in the folder are reused, and the missing ones made. Real graphs come from
PHASEFIT_REFERENCE_DATA. In the real runs, a graph's best fixed schedule is the fastest of those
that its sweep ranks first, chosen in one race and timed in another. "Tuned" is with trees that were
trained without the graph's family, and "shipped" with the model that runs find on this machine.
"""

import argparse
import ctypes
import functools
import os
import re
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from scipy.stats import gmean

from phasefit import device as devices
from phasefit.graph import Graph, Program, read
from phasefit.graph.algorithms import ALGORITHMS
from phasefit.graph.backend import Job
from phasefit.graph.cpu import selection
from phasefit.graph.cpu.machine import typed
from phasefit.graph.cpu.records import STATE
from phasefit.graph.schedule import features
from phasefit.graph.schedule.features import FEATURES
from phasefit.graph.schedule.models import Model
from phasefit.graph.schedule.policy import Policy
from phasefit.graph.schedule.rules import rules_of_thumb
from phasefit.graph.tuning import corpus, evaluation, retraining, spaces, sweep, training
from phasefit.graph.tuning.workload import Workload
from phasefit.results import tuner
from phasefit.threads import count as thread_count

STATE_TYPE = STATE.type
SHORTLIST = 6
# Of each family. Smaller graphs are run without the tuner.
SIZES = (11, 13, 15, 17, 19, 21)  # From about 55,000 edges to 8 million.
LIVE_SIZES = (11, 15, 17)
LEAST_REAL_EDGES = 50_000


def real_graphs() -> dict[str, Callable[[], Graph]]:
    if "PHASEFIT_REFERENCE_DATA" not in os.environ:
        return {}
    folder = Path(os.environ["PHASEFIT_REFERENCE_DATA"], "graphs")
    manifest = pd.read_csv(folder / "MANIFEST.tsv", sep="\t")
    manifest = manifest[pd.to_numeric(manifest.edges, errors="coerce") >= LEAST_REAL_EDGES]
    return {
        file.partition(".")[0]: functools.partial(read, folder / file, directed == "yes")
        for file, directed in zip(manifest.file, manifest.directed, strict=True)
    }


def settled(rows: pd.DataFrame) -> list[str]:
    """The whole-run winners among one graph's rows for one algorithm."""
    whole_run = rows[(rows.scope != "iteration") & (rows.choice != "")]
    return list(whole_run.loc[whole_run.groupby("scope").time_s.idxmin(), "choice"])


def best_script(rows: pd.DataFrame, program: Program) -> list[str]:
    """For each iteration, the choice that won its stage."""
    stages = rows[rows.scope == "iteration"]
    won = stages.loc[stages.groupby("stage").time_s.idxmin()]
    # PageRank has one stage, and a fixed-point loop's iterations do not recur from run to run.
    if program.traits.asynchronous or program.traits.leading == "dense":
        return []
    choices = [spaces.joined(*settled(rows), choice) for choice in won.choice]
    return np.repeat(np.array(choices, object), won.iterations.astype(int)).tolist()


def shortlist(rows: pd.DataFrame) -> list[str]:
    """The fixed schedules that the sweep ranks first."""
    stages = rows[rows.scope == "iteration"]
    totals = (stages.time_s * stages.weight).groupby(stages.choice).sum().sort_values()
    # The best of each direction and fusion is always in, whatever its rank.
    leaders = totals.groupby(spaces.leading).idxmin()
    choices = dict.fromkeys([*totals.index[:SHORTLIST], *leaders])
    schedules = [spaces.joined(*settled(rows), choice) for choice in choices]
    adaptive = [re.sub(r"stepping=\w+", "stepping=adapt", each) for each in schedules]
    return list(dict.fromkeys(schedules + adaptive * (rows.device == "cpu").all().item()))


@numba.njit
def select_often(address: int, count: int) -> None:
    for _ in range(count):
        selection.select(typed(address, STATE_TYPE))


def selection_s(workload: Workload, job: Job) -> float:
    """A CPU run's time in features and trees: the calls that it makes, each timed in a loop.

    The graph's own features and whole-run choices are found once, at its first run, and left out.
    """
    trace = workload.start(job).advance(2**31 - 1)["features"]
    work, pull = (
        trace[:, [FEATURES.index(name) for name in names]].sum(axis=1)
        for names in (("active_vertices", "active_edges"), ("pull",))
    )
    calls = min(len(trace), 1 + work.sum() // selection._WORK_PER_SELECTION + pull.sum())
    run = workload.start(job)
    run.advance(max(len(trace) // 2, 1))
    run._state.call = run._state.call or 1  # A finished run has no call at hand.
    state = ctypes.addressof(run._state)
    compiled = min(timeit.repeat(lambda: select_often(state, 1000), number=1, repeat=3)) / 1000
    of_graph = functools.partial(features.of_graph, workload.graph, thread_count())
    return calls * compiled + min(timeit.repeat(of_graph, number=20, repeat=3)) / 20


def live(workload: Workload, model: Model, swept: pd.DataFrame, repeats: int) -> Iterator[dict]:
    program, device = workload.program, workload.device
    fixed = {schedule: workload.untrained(schedule) for schedule in ["", *shortlist(swept)]}
    times = workload.race(fixed, rounds=5, patient=False)
    best = min(list(fixed)[1:], key=lambda schedule: min(times[schedule], default=np.inf))
    trees = (*model.trees_for(workload.traits), *rules_of_thumb(workload.traits, device))
    jobs = {"best fixed": fixed[best]}
    if script := best_script(swept, program):
        jobs[evaluation.BEST] = workload.plan(script)
    jobs["tuned"] = workload.plan(Policy(program, device, "", trees, adapts=True))
    jobs["shipped"] = workload.plan("")
    jobs["rules of thumb"] = workload.untrained("")
    for _ in range(repeats):
        for policy, job in jobs.items():
            choice = best if policy == "best fixed" else None
            yield {"policy": policy, "choice": choice, "time_s": workload.time(job)}
    if device == "cpu":
        yield {"policy": "selection", "time_s": selection_s(workload, jobs["tuned"])}


def show(rows: pd.DataFrame) -> None:
    """Tuned time over each other policy's, by algorithm."""
    times = rows.pivot_table("time_s", ["algorithm", "graph"], "policy", "min", sort=False)
    ratios = times.drop(columns=["tuned", "shipped"], errors="ignore").rdiv(times["tuned"], axis=0)
    table = ratios.groupby("algorithm", sort=False).agg(gmean).T.drop("selection", errors="ignore")
    against_fixed = ratios["best fixed"].groupby("algorithm")
    table.loc["best fixed, worst graph"] = against_fixed.max()
    table.loc["best fixed, graphs over 1.3"] = against_fixed.agg(lambda ratio: (ratio > 1.3).sum())
    if "shipped" in times:
        shipped = (times["shipped"] / times["best fixed"]).groupby("algorithm")
        table.loc["shipped over best fixed"] = shipped.agg(gmean)
        table.loc["shipped over best fixed, worst graph"] = shipped.max()
    if "selection" in ratios:
        share = (100 / ratios["selection"]).groupby("algorithm")
        table.loc["selection %, median"], table.loc["selection %, most"] = (
            share.median(),
            share.max(),
        )
    print(f"{rows.graph.nunique()} graphs\n{table.round(2).to_string(na_rep='')}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="two toy graphs")
    parser.add_argument("--folder", type=Path, help="keeps the sweeps for the next run")
    parser.add_argument("--device", default="cpu", choices=devices.DEVICES)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=list(ALGORITHMS))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="from 0 to 21")
    options = parser.parse_args()

    names = [name for name in corpus.names() if int(name[-2:]) in options.sizes]
    names, real = (["kronecker-04", "stars-04"], {}) if options.quick else (names, real_graphs())
    with tempfile.TemporaryDirectory() as scratch:
        folder, device = options.folder or Path(scratch), options.device
        paths = retraining.sweep_corpus(folder, device=device, names=names)
        for name, load in real.items():
            paths.append(folder / f"{name}.parquet")
            if not paths[-1].exists():
                sweep.sweep_graph(load(), paths[-1], name, device=device)
        swept = tuner.SWEEP.read(*paths)
    swept = swept[swept.algorithm.isin(options.algorithms)]
    replayed = evaluation.evaluate(swept)
    for kind, part in replayed.groupby(replayed.family == sweep.REAL):
        print("Replayed, real:" if kind else "Replayed, generated:", end=" ")
        show(part)

    unseen = functools.cache(lambda family: training.train(swept, leave_out=[family, sweep.REAL]))
    tried = [name for name in names if options.quick or int(name[-2:]) in LIVE_SIZES]
    loaders = {name: functools.partial(corpus.build, name) for name in tried}
    rows = []
    for name, load in (loaders | real).items():
        graph = load()
        for (family, algorithm), own in swept[swept.graph == name].groupby(
            ["family", "algorithm"], sort=False
        ):
            workload = Workload(algorithm, graph, options.device)
            facts = {
                "graph": name,
                "family": family,
                "algorithm": algorithm,
                "edges": graph.num_edges,
            }
            rows += [facts | row for row in live(workload, unseen(family), own, options.repeats)]
    tuner.LIVE.write(options.output, rows, device=devices.describe(options.device))
    print("Real runs:", end=" ")
    show(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
