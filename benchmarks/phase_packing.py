"""Time to finish with phase packing, beside plain Snakemake, on real processes.

    python -m benchmarks.phase_packing --output packing.parquet

memory: jobs hold their peak for a fifth of their time, and wait rather than compute. Each run is
one allocation on the Slurm sandbox, whose memory limit the kernel enforces. This needs root.
cores: jobs declare two threads, compute on both for a third of their time and wait otherwise.

Both declare exactly what they need. The history comes from one earlier run.
"""

import argparse
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import slurm as sandbox
from benchmarks.harness.workflows import MB, Workflow
from phasefit.results.packing import LIVE

SNAKEFILE = """
    rule all:
        input: expand("done/{{i}}", i=range({jobs}))

    rule work:
        output: touch("done/{{i}}")
        threads: {threads}
        resources: mem_mb={mem_mb}
        shell: "{command}"
"""
# Counts CPU time, so that a job that is short of cores takes longer.
BURN = """
    import os, sys, time
    child = int(sys.argv[2]) > 1 and os.fork()
    while time.process_time() < float(sys.argv[1]):
        pass
    if child:
        os.wait()
"""
PEAK_MB, IDLE_MB, INTERPRETER_MB = 600, 20, 12
BUDGET_MB, SNAKEMAKE_MB = 1400, 400


def schedulers(repeats: int) -> Iterator[tuple[str, int]]:
    yield "phasefit without history", 0
    for repeat in range(repeats):
        yield from [("phasefit", repeat), ("snakemake", repeat)]


def memory(folder: Path, jobs: int, job_s: float, start: float, repeats: int) -> Iterator[dict]:
    steps = [(IDLE_MB, 0.8 * start), (PEAK_MB, 0.2), (IDLE_MB, 0.8 * (1 - start))]
    command = "./hold " + " ".join(f"{mb}:{share * job_s:.2f}" for mb, share in steps if share)
    mem_mb = PEAK_MB + INTERPRETER_MB
    workflow = Workflow.of(
        folder, SNAKEFILE.format(jobs=jobs, threads=1, mem_mb=mem_mb, command=command)
    )
    options = f"--cores 8 --forceall --resources mem_mb={BUDGET_MB}".split()
    limit = f"--mem={(BUDGET_MB + SNAKEMAKE_MB) * MB // 2**20}"
    with sandbox.running() as cluster:
        for scheduler, repeat in schedulers(repeats):
            program = ["snakemake"] if scheduler == "snakemake" else ["phasefit", "snakemake"]
            line = shlex.join([sys.executable, "-m", *program, *options])
            clocked = f"date +%s.%N > began; {line} && date +%s.%N > ended"
            cluster.ask("sbatch", "--wait", "-c8", limit, f"--chdir={folder}", f"--wrap={clocked}")
            yield {
                "scheduler": scheduler,
                "repeat": repeat,
                "wall_s": float(workflow.read("ended")) - float(workflow.read("began")),
                "most_held_bytes": int(workflow.take_ledger()[0] * MB),
                "budget_bytes": BUDGET_MB * MB,
                "unsuccessful_attempts": unsuccessful(workflow) if program[1:] else 0,
            }


def cores(folder: Path, jobs: int, job_s: float, start: float, repeats: int) -> Iterator[dict]:
    busy_s, idle_s = job_s / 3, job_s * 2 / 3
    command = (
        f"sleep {start * idle_s:.2f}; {sys.executable} -IS burn.py {busy_s:.2f} {{threads}}; "
        f"sleep {(1 - start) * idle_s:.2f}"
    )
    snakefile = SNAKEFILE.format(jobs=jobs, threads=2, mem_mb=50, command=command)
    workflow = Workflow.of(folder, snakefile, {"burn.py": BURN})
    for scheduler, repeat in schedulers(repeats):
        began = time.perf_counter()
        workflow.run("--cores", 2, "--forceall", plain=scheduler == "snakemake")
        yield {"scheduler": scheduler, "repeat": repeat, "wall_s": time.perf_counter() - began}


def unsuccessful(workflow: Workflow) -> int:
    """Attempts of the latest run that were killed or requeued."""
    return len(workflow.runs().query("session == session.max() and status != 'ok'"))


# The case, its jobs and their seconds.
CASES = {"memory": (memory, 24, 5.0), "cores": (cores, 12, 3.0)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="three short jobs")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--job-s", type=float, help="each job's seconds; by default 5 and 3")
    parser.add_argument(
        "--start", type=float, default=0.5, help="where the peak lies: 0 is first, 1 is last"
    )
    options = parser.parse_args()
    rows = []
    for name in options.case or CASES:
        if name == "memory" and (reason := sandbox.obstacle()):
            print(f"memory is left out: {reason}")
            continue
        case, jobs, job_s = CASES[name]
        jobs, job_s = (3, 1.2) if options.quick else (jobs, options.job_s or job_s)
        with tempfile.TemporaryDirectory() as folder:
            for row in case(Path(folder), jobs, job_s, options.start, options.repeats):
                rows.append({"case": name, "jobs": jobs, **row})
                print(rows[-1], flush=True)
    LIVE.write(options.output, rows, start=options.start)


if __name__ == "__main__":
    main()
