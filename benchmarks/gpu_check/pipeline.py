"""Run the whole pipeline with `device: cuda`, and check that its jobs used the GPU."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.gpu_check.runner import ROOT
from phasefit import history

TOY_STUDY = ROOT / "tests/pipeline/small.yaml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to run; an earlier run there is redone")
    parser.add_argument("--quick", action="store_true", help="toy sizes, and no look at NVML")
    options = parser.parse_args()
    folder = options.folder.resolve()
    for earlier in ("results", ".phasefit", ".snakemake"):
        shutil.rmtree(folder / earlier, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    settings = ["--config", "device=cuda", *(["--configfile", TOY_STUDY] if options.quick else [])]
    where = ["--snakefile", ROOT / "Snakefile", "--directory", folder]
    command = [sys.executable, "-m", "snakemake", "--cores", "all", *where, *settings]
    subprocess.run(command, check=True)

    runs = history.runs(folder / ".phasefit")
    kernels = runs[runs.rule.str.match("run_|sweep_")]
    if kernels.empty:
        sys.exit("The history holds no job that runs kernels")
    peaks = kernels.peak_gpu_mem_bytes.fillna(0).groupby(kernels.rule).max()
    if not options.quick and (unseen := list(peaks.index[peaks == 0])):
        sys.exit(f"No GPU memory in the profiles of {', '.join(unseen)}")
    print(f"{len(runs)} jobs, with at most {peaks.max() / 2**20:.0f} MiB on the GPU")


if __name__ == "__main__":
    main()
