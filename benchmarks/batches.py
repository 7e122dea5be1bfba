"""Jobs in shared Slurm allocations, beside plain Snakemake with the same flags.

    python -m benchmarks.batches --output batches.parquet [--cases NAME...]

    short    60 jobs of half a second in two stages, with no history
    phases   jobs that peak for a fifth of their time, after one run of history; plain Snakemake
             gets for each the least memory, in steps of 50 MB, with which a trial job passes
    many     20,000 jobs on a MOCK of Slurm, whose workers answer at once and run nothing

The first two run on the Slurm sandbox, which needs root, and their memory is that of `sacct`.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pandas as pd

from benchmarks.harness import slurm as sandbox
from benchmarks.harness.workflows import Workflow, finish
from phasefit.results.packing import BATCHES

FLAGS = ["--executor", "slurm", "--scheduler", "greedy", "--seconds-between-status-checks", 1]
FLAGS += ["--slurm-init-seconds-before-status-checks", 3, "--forceall"]
TWO_STAGES = """
    rule all:
        input: expand("second/{i}", i=range(config["jobs"] // 2))

    rule first:
        output: touch("first/{i}")
        resources: mem_mb=1000, runtime=10
        shell: "sleep 0.5"

    rule second:
        input: "first/{i}"
        output: touch("second/{i}")
        resources: mem_mb=1000, runtime=10
        shell: "sleep 0.5"
"""
PEAK_MB = 600
PHASED = f"""
    rule all:
        input: expand("out/{{i}}", i=range(config["jobs"]))

    rule work:
        output: touch("out/{{i}}")
        resources: mem_mb=config.get("mb", 2000), runtime=10
        shell: "./hold {PEAK_MB}:2 20:$(cat rest_s)"
"""
MOCK_SBATCH = f"""\
    #!/bin/sh
    echo >> submitted
    for word; do :; done
    {sys.executable} -m benchmarks.mock_worker ${{word#*.worker }} >/dev/null 2>&1 &
    echo $!
"""


def main() -> None:
    cases = {"short": short, "phases": phases, "many": many}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--jobs", type=int, help="in place of each case's own number")
    options = parser.parse_args()
    rows, cluster = [], None
    with ExitStack() as stack:
        for case in options.cases:
            if case != "many" and cluster is None:
                if reason := sandbox.obstacle():
                    raise SystemExit(reason)
                cluster = stack.enter_context(sandbox.running(mem_mib=4000))
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            rows += [{"case": case} | row for row in cases[case](folder, cluster, options.jobs)]
    BATCHES.write(options.output, rows)
    print(pd.DataFrame(rows).round(4).to_string(index=False))


def short(folder: Path, cluster: sandbox.Cluster, jobs: int | None) -> list[dict]:
    workflow = Workflow.of(folder, TWO_STAGES, environment=cluster.environment)
    return [measure(workflow, cluster, jobs or 60, batched) for batched in (False, True)]


def phases(folder: Path, cluster: sandbox.Cluster, jobs: int | None) -> list[dict]:
    workflow = Workflow.of(folder, PHASED, {"rest_s": "0"}, cluster.environment)
    for exact_mb in count(PEAK_MB + 100, 50):
        trial = workflow.start(*FLAGS, "-j", 1, "--config", "jobs=1", f"mb={exact_mb}", plain=True)
        if trial.communicate() and trial.returncode == 0:
            break
    workflow.write("rest_s", "8")
    workflow.run(*FLAGS, "--phasefit-batch", "--jobs", 100, "--config", "jobs=4")
    return [
        measure(workflow, cluster, jobs or 16, False, f"mb={exact_mb}"),
        measure(workflow, cluster, jobs or 16, True),
    ]


def many(folder: Path, cluster: object, jobs: int | None) -> list[dict]:
    commands = dict.fromkeys(("sacct", "squeue", "scontrol", "scancel", "sinfo"), "#!/bin/sh")
    files = {f"mock/{name}": text for name, text in (commands | {"sbatch": MOCK_SBATCH}).items()}
    environment = {"PATH": f"{folder}/mock:{os.environ['PATH']}", "PYTHONPATH": str(Path.cwd())}
    workflow = Workflow.of(folder, TWO_STAGES, files, environment)
    for name in files:
        (folder / name).chmod(0o755)
    row = measure(workflow, None, jobs or 20_000, True)
    assert len(workflow.runs()) == row["jobs"], "a job was lost or ran twice"
    return [row | {"allocations": len(workflow.read("submitted"))}]


def measure(
    workflow: Workflow, cluster: sandbox.Cluster | None, jobs: int, batched: bool, *config: str
) -> dict:
    earlier = len(cluster.allocations(workflow.folder)) if cluster else 0
    flags = [*FLAGS, "--jobs", jobs, "--max-jobs-per-timespan", f"{jobs}/1s"]
    flags += ["--phasefit-batch"] * batched + ["--config", f"jobs={jobs}", *config]
    began, before = time.perf_counter(), os.times()
    finish(workflow.start(*flags, plain=not batched))
    wall_s, after = time.perf_counter() - began, os.times()
    row = {"batched": batched, "mocked": not cluster, "jobs": jobs, "wall_s": wall_s}
    row["submit_host_cpu_s"] = sum(after[2:4]) - sum(before[2:4])
    if cluster:
        while cluster.ask("squeue", "--noheader"):
            time.sleep(0.5)
        time.sleep(3)  # The accounts lag.
        own = cluster.allocations(workflow.folder)[earlier:]
        row["allocations"] = len(own)
        row["held_gib_h"] = sum(a.mem_mib * a.elapsed_s for a in own) / 1024 / 3600
    return row


if __name__ == "__main__":
    main()
