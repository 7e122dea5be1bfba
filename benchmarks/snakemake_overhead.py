"""What phasefit adds to Snakemake: to each job, and to a large dry run.

    python -m benchmarks.snakemake_overhead --output overhead.parquet

The jobs do nothing and run one at a time. Their inputs all differ in size, and the dry run fits
them from the history that the real runs left. Rounds alternate, and their medians are compared.
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.harness.workflows import Workflow
from phasefit.results.packing import OVERHEAD

SNAKEFILE = """
    rule all:
        input: expand("out/{i}", i=range(config["jobs"]))

    rule work:
        input: "in/{i}"
        output: "out/{i}"
        resources: mem_mb=1000, runtime=10
        shell: "cp {input} {output}"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    jobs, dry_jobs, rounds = (3, 50, 1) if options.quick else (100, 5000, 3)
    cases = [("jobs", jobs, ["--cores", 1]), ("dry_run", dry_jobs, ["--dry-run"])]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = {f"in/{i}": "x" * (i * 7919 % dry_jobs) for i in range(dry_jobs)}
        workflow = Workflow.of(Path(folder), SNAKEFILE, inputs)
        for (case, count, arguments), repeat, ours in product(cases, range(rounds), (False, True)):
            common = ["--forceall", "--scheduler", "greedy", "--config", f"jobs={count}"]
            began = time.perf_counter()
            workflow.run(*arguments, *common, plain=not ours)
            facts = {"case": case, "jobs": count, "with_phasefit": ours, "repeat": repeat}
            rows.append(facts | {"wall_s": time.perf_counter() - began})
    OVERHEAD.write(options.output, rows)

    median_s = pd.DataFrame(rows).groupby(["case", "with_phasefit"]).wall_s.median()
    print(median_s.round(2).to_string())
    print(f"each job: {(median_s['jobs', True] - median_s['jobs', False]) / jobs:+.3f} s")
    print(f"dry run: {median_s['dry_run', True] / median_s['dry_run', False] - 1:+.1%}")


if __name__ == "__main__":
    main()
