"""What a workflow saves in its first run, when it can learn only from its own jobs.

    python -m benchmarks.first_run --output first.parquet [--nextflow FOLDER] [--cases NAME...]

Nextflow traces are replayed with their own times: a job is sized as it starts, from the jobs of its
process that had ended by then. Waste is reserved less peak over the run time, and a killed attempt
wastes all that it reserved for half of that time. The other cases are real processes, here and on
the Slurm sandbox, which needs root. A stand-in for `scontrol` plays the site that forbids updates.
"""

import argparse
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import slurm as sandbox
from benchmarks.harness.workflows import MB, Workflow
from phasefit.reserve import MemoryModel, Plan
from phasefit.results.packing import FIRST_RUNS

SNAKEFILE = """
    rule all:
        input: expand("out/{i}", i=range(config["jobs"]))

    rule work:
        output: touch("out/{i}")
        resources: mem_mb=config["declared"], runtime=30
        shell: "./hold {config[held]}:{config[seconds]}"
"""
SLURM = ["--executor", "slurm", "--seconds-between-status-checks", 1]
SLURM += ["--slurm-init-seconds-before-status-checks", 3]
# Jobs, declared MB, held MB, seconds, and Snakemake's arguments. A sandbox's node has 4,000 MiB.
CASES = {
    "local": (60, 3000, 40, 0.3, ["--cores", 4]),
    "slurm": (20, 3000, 40, 3, [*SLURM, "--jobs", 20]),
    "slurm-without-updates": (20, 3000, 40, 3, [*SLURM, "--jobs", 20]),
    "slurm-starved": (6, 600, 900, 1, [*SLURM, "--jobs", 1]),
}
REFUSING = """#!/bin/sh
case "$*" in *update*) echo "Access/permission denied" >&2; exit 1;; esac
exec {} "$@"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--nextflow", type=Path, help="a folder of raw trace files")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--quick", action="store_true", help="a few local jobs")
    options = parser.parse_args()
    traces = sorted(options.nextflow.glob("*.csv*")) if options.nextflow else []
    rows = [{"case": path.name, "replayed": True} | replay(path) for path in traces]
    with ExitStack() as stack:
        cluster = None
        for case in ["local"] if options.quick else options.cases:
            if case != "local" and cluster is None:
                if reason := sandbox.obstacle():
                    raise SystemExit(reason)
                cluster = stack.enter_context(sandbox.running(mem_mib=4000))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            found = run(case, folder, cluster, most=6 if options.quick else None)
            rows.append({"case": case, "replayed": False} | found)
    FIRST_RUNS.write(options.output, rows)
    print(pd.DataFrame(rows).round(3).to_string(index=False))


def replay(path: Path) -> dict:
    needed = ["memory", "peak_rss", "rchar", "realtime"]
    jobs = pd.read_csv(path, na_values="-").dropna(subset=needed)
    jobs = jobs[(jobs.status == "COMPLETED") & jobs.peak_rss.between(1, jobs.memory)]
    jobs = jobs.assign(seconds=np.maximum(jobs.realtime / 1000, 1e-3))
    wasted, kills = np.sum([_replay_process(own) for _, own in jobs.groupby("process")], axis=0)
    declared = (jobs.memory - jobs.peak_rss) @ jobs.seconds
    return {"jobs": len(jobs), "share": wasted / declared, "killed_attempts": int(kills)}


def _replay_process(jobs: pd.DataFrame) -> tuple[float, int]:
    model, wasted, kills = MemoryModel(), 0.0, 0
    to_end = list(jobs.sort_values("complete", ascending=False).itertuples())
    for job in jobs.sort_values("start").itertuples():
        while to_end and to_end[-1].complete < job.start:
            ended = to_end.pop()
            model.observe(ended.rchar, [0, ended.seconds], [ended.peak_rss])
        failed: list[tuple[Plan, float]] = []
        while (plan := model.plan(job.rchar, job.memory, failed, False)).at(0) < job.peak_rss:
            failed.append((plan, job.seconds / 2))
        wasted += sum(killed.at(0) * seconds for killed, seconds in failed)
        wasted += (plan.at(0) - job.peak_rss) * job.seconds
        kills += len(failed)
    return wasted, kills


def run(case: str, folder: Path, cluster: sandbox.Cluster | None, most: int | None) -> dict:
    """On Slurm, the reservations are those in its own accounts."""
    jobs, declared_mb, held_mb, seconds, arguments = CASES[case]
    workflow = Workflow.of(folder, SNAKEFILE, environment=cluster and dict(cluster.environment))
    if case == "slurm-without-updates" and workflow.environment:
        path = workflow.environment["PATH"]
        workflow.write("site/scontrol", REFUSING.format(shutil.which("scontrol", path=path)))
        (folder / "site/scontrol").chmod(0o755)
        workflow.environment["PATH"] = f"{folder / 'site'}:{path}"
    config = {"jobs": most or jobs, "declared": declared_mb, "held": held_mb, "seconds": seconds}
    workflow.run(*arguments, "--config", *(f"{name}={value}" for name, value in config.items()))
    runs = workflow.runs()
    reserved_mb = runs.reserved_mem_bytes / MB
    if cluster and case != "local":
        reserved_mb = pd.Series([allocation.mem_mib for allocation in cluster.allocations(folder)])
        assert sorted(reserved_mb) == sorted(runs.reserved_mem_bytes / MB), "the history is wrong"
    kills = int((runs.status != "ok").sum())
    return {
        "jobs": most or jobs,
        "share": reserved_mb.mean() / declared_mb,
        "killed_attempts": kills,
    }


if __name__ == "__main__":
    main()
