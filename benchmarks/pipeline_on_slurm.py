"""What our own pipeline reserves from Slurm: the first run against the second.

    python -m benchmarks.pipeline_on_slurm --output allocations.parquet

Runs a small config on the Slurm sandbox, which needs root. Its GPUs are empty device files, so jobs
that reserve one compute on the CPU: GPU-hours show what was asked for, not a card's speed. The
kernels are compiled beforehand, so that both runs do the same work.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import slurm as sandbox
from phasefit.results.packing import ALLOCATIONS

GRAPH = {"name": "tiny", "generator": "kronecker", "parameters": {"scale": 8}, "sources": 2}
BLOBS = {"rows": 2000, "columns": 3, "clusters": 4}
CONFIG = {
    "repeats": 2,
    "studies": [],
    "sweep": {"patterns": ["direction"], "trials": 1},
    "tuner": {"graphs": []},
    "graphs": [GRAPH],
    "tables": [{"name": "blobs", "generator": "blobs", "parameters": BLOBS, "components": 4}],
}


def run_pipeline(folder: Path, config: dict, environment: dict[str, str], *arguments: str) -> str:
    """Runs the pipeline on `config` in `folder`, and returns all that it printed."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "phasefit.yaml").write_text(json.dumps(config))
    ran = subprocess.run(
        [sys.executable, "-m", "phasefit", "run", *arguments],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if ran.returncode:
        raise RuntimeError(ran.stdout)
    return ran.stdout


def run_twice(cluster: sandbox.Cluster, folder: Path, config: dict) -> list[list]:
    """Returns the allocations of a run with no history, and those of the same jobs once more.

    With a CuPy that is installed but does not load, `device: auto` asks for the sandbox's GPUs,
    and the jobs fall back to the CPU.
    """
    (folder / "stubs").mkdir(parents=True)
    (folder / "stubs/cupy.py").write_text("raise ImportError('there is no driver')")
    environment = cluster.environment | {"PYTHONPATH": str(folder / "stubs")}
    config, options = config | {"device": "auto"}, ["--profile", "slurm", "--phasefit-no-batch"]
    run_pipeline(folder, config, environment, *options)
    first = cluster.allocations(folder)
    run_pipeline(folder, config, environment, *options, "--forceall")
    return [first, cluster.allocations(folder)[len(first) :]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="the graph alone")
    options = parser.parse_args()
    if reason := sandbox.obstacle():
        raise SystemExit(reason)
    config = CONFIG | {"tables": []} if options.quick else CONFIG
    with tempfile.TemporaryDirectory() as folder:
        run_pipeline(Path(folder, "warm"), config, {})
        with sandbox.running() as cluster:
            runs = run_twice(cluster, Path(folder, "measured"), config)
    rows = [
        {
            "run": number,
            "rule": re.sub(r"^rule_|_wildcards_.*", "", allocation.comment),
            "state": allocation.state,
            "mem_bytes": int(allocation.mem_mib * 2**20),
            "cpus": allocation.cpus,
            "gpus": allocation.gpus,
            "limit_s": allocation.minutes * 60,
            "elapsed_s": allocation.elapsed_s,
        }
        for number, allocations in enumerate(runs, 1)
        for allocation in allocations
    ]
    ALLOCATIONS.write(options.output, rows)

    table = pd.DataFrame(rows)
    held = {"GiB": table.mem_bytes / 2**30, "core": table.cpus, "GPU": table.gpus}
    for name, seconds in {"held": table.elapsed_s, "asked for": table.limit_s}.items():
        hours = pd.DataFrame({f"{unit}·h {name}": n * seconds / 3600 for unit, n in held.items()})
        print(hours.groupby(table.run).sum().round(4).to_string())
    print(table.groupby("run").state.value_counts().to_string())


if __name__ == "__main__":
    main()
