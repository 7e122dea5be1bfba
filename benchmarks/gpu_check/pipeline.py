"""Run the whole pipeline with `device: cuda`, and check that its jobs used the GPU."""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.gpu_check.runner import ROOT
from phasefit import history

TOY_STUDY = {
    "graphs": [{"name": "toy-graph", "generator": "kronecker", "parameters": {"scale": 6}}],
    "tables": [{"name": "toy-table", "generator": "digits", "components": 2}],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to run; an earlier run there is redone")
    parser.add_argument("--quick", action="store_true", help="toy sizes, and no look at NVML")
    options = parser.parse_args()
    folder = options.folder.resolve()
    for earlier in ("results", ".phasefit", ".snakemake"):
        shutil.rmtree(folder / earlier, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    config = folder / "config.json"
    config.write_text(json.dumps({"device": "cuda"} | (TOY_STUDY if options.quick else {})))
    where = ["--snakefile", ROOT / "Snakefile", "--directory", folder, "--configfile", config]
    subprocess.run([sys.executable, "-m", "snakemake", "--cores", "all", *where], check=True)

    runs = history.runs(folder / ".phasefit")
    kernels = runs[runs.rule.str.match("run_|sweep_")]
    if kernels.empty:
        sys.exit("The history holds no job that runs kernels")
    unseen = kernels[~(kernels.peak_gpu_mem_bytes.fillna(0) > 0)]
    if not options.quick and not unseen.empty:
        sys.exit(f"No GPU memory in the profiles of {', '.join(unseen.rule.unique())}")
    print(f"{len(runs)} jobs, of which {len(kernels) - len(unseen)} show GPU memory")


if __name__ == "__main__":
    main()
