"""The hugepage library beside glibc's own ways, and the calibrated send beside each fixed method.

    python -m benchmarks.placement --output placement.parquet [--hpcc /usr/bin/hpcc]

Every run is a new process, and the contenders take turns, so that drift falls on all alike.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from scipy.stats import wilcoxon

from phasefit import device
from phasefit.placement import hugepages, launch
from phasefit.results.placement import COMPARISONS

MIB = 1 << 20
PARTS = ("allocation", "patterns", "residency", "exchange", "pieces", "hpcc")
WORKLOADS = [sys.executable, str(Path(__file__).with_name("placement_workloads.py"))]

_HUGETLB = "glibc.malloc.hugetlb=1"
_TUNED = f"{_HUGETLB}:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={256 * MIB}"
_HPCC_FIGURE = re.compile(
    r"^((?:MPIFFT|MPIRandomAccess|HPL|\w+PingPong|\w+Ring)\w*?)"
    r"_(Gflops|Tflops|GUPs|GBytes|usec)=(\S+)$",
    re.MULTILINE,
)
# PTRANS's lines for one size each give its slowest repeat so far.
_PTRANS_FIGURE = re.compile(r"^WALL +(\d+) .* PASSED +(\S+)", re.MULTILINE)

Figure = tuple[str, str, float, str]  # its name, the contender, the value and its unit


def allocators() -> dict[str, dict[str, str]]:
    return {
        "glibc": {},
        "glibc, hugetlb=1": {"GLIBC_TUNABLES": _HUGETLB},
        "glibc, tuned": {"GLIBC_TUNABLES": _TUNED},
        "phasefit": hugepages.environment(),
    }


def run(command: list[str], added: dict[str, str], folder: str | None = None) -> str:
    environment = os.environ | added
    return subprocess.check_output(command, env=environment, cwd=folder, text=True)


def compare(workload: str, amount: int, name: str, unit: str, ranks: int = 0) -> Iterator[Figure]:
    launcher = launch.on_this_node(ranks, "shared-memory") if ranks else []
    for contender, added in allocators().items():
        yield (
            name,
            contender,
            float(run([*launcher, *WORKLOADS, workload, str(amount)], added)),
            unit,
        )


def allocation(options: argparse.Namespace) -> Iterator[Figure]:
    size = (4 if options.quick else 128) * MIB
    rounds = 3 if options.quick else 100
    yield from compare("churn", rounds, "churn of 8-64 MiB buffers", "ms")
    yield from compare("first_fill", size, f"first fill of {size // MIB} MiB", "ms")
    yield from compare("registration", size, f"io_uring registration of {size // MIB} MiB", "µs")


def patterns(options: argparse.Namespace) -> Iterator[Figure]:
    source = Path(__file__).with_name("placement_patterns.c")
    with tempfile.TemporaryDirectory() as folder:
        program = str(Path(folder, source.stem))
        subprocess.run(["cc", "-O1", "-fno-builtin", source, "-o", program], check=True)
        for pattern, mib, name in [
            ("sparse", 1024, "300 callocs of {} MiB, touched in 16 places"),
            ("sparse-and-free", 1024, "the same of {} MiB, with the free of a dense buffer before"),
            ("dense", 64, "8 callocs of {} MiB, filled"),
            ("growing", 256, "realloc to {} MiB by 64 B"),
            ("interleaved", 32, "three reallocs in turn to {} MiB"),
        ]:
            mib = 1 if options.quick else mib
            for contender, added in allocators().items():
                time_ms = float(run([program, pattern, str(mib * MIB)], added))
                yield name.format(mib), contender, time_ms, "ms"


def residency(options: argparse.Namespace) -> Iterator[Figure]:
    """The workloads mostly sleep and are not timed, so the contenders run at once."""
    size = (32 if options.quick else 1024) * MIB
    for workload, name, unit in [
        ("sparse", "resident after a sparse touch", "MiB"),
        ("dense", "in hugepages after a dense fill", "%"),
        ("forked", "in hugepages after a fork", "%"),
    ]:
        command = [*WORKLOADS, workload, str(size)]
        runs = {
            contender: subprocess.Popen(command, env=os.environ | added, stdout=subprocess.PIPE)
            for contender, added in allocators().items()
        }
        for contender, process in runs.items():
            yield f"{name} of {size // MIB} MiB", contender, float(process.communicate()[0]), unit


def exchange(options: argparse.Namespace) -> Iterator[Figure]:
    """mpi4py's own ping-pong, and one in which each rank sends back the bytes it has just got."""
    bench = [sys.executable, "-m", "mpi4py.bench", "pingpong", "--no-header"]
    bench += ["--min-size", str(MIB), "--max-size", str(MIB if options.quick else 4 * MIB)]
    bench += [
        "--skip-large",
        "50",
        "--skip-huge",
        "50",
        "--loop-large",
        "200",
        "--loop-huge",
        "200",
    ]
    launcher = launch.on_this_node(2, "shared-memory")
    for kind, option in {"NumPy arrays": "numpy", "bytearrays": "none"}.items():
        for contender, added in allocators().items():
            for line in run([*launcher, *bench, "--array", option], added).splitlines():
                size, _, _, time_s, *_ = line.split()
                name = f"mpi4py ping-pong of {int(size) // MIB} MiB {kind}"
                yield name, contender, float(time_s) * 1e6, "µs"
    yield from compare("echo", 2 * MIB, "mpi4py echo of 2 MiB", "µs", ranks=2)


def pieces(options: argparse.Namespace) -> Iterator[Figure]:
    for transport in ["shared-memory"] if options.quick else launch.TRANSPORTS:
        command = [
            *launch.on_this_node(2, transport),
            *WORKLOADS,
            "pieces",
            str(int(options.quick)),
        ]
        for layout, method, time_us in json.loads(run(command, {})):
            yield f"{layout} over {transport}", method, time_us, "µs"


def hpcc(options: argparse.Namespace) -> Iterator[Figure]:
    """HPC Challenge on a 1 × 2 grid. Its input is HPL's: a value at the start of each line."""
    if options.hpcc is None:
        return
    order, transposed = (300, 300) if options.quick else (1000, 2000)
    hpl = ["HPL.out", 8, 1, order, 1, 80, 0, 1, 1, 2, 16.0, 1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1]
    lines = ["", "", *hpl, 2, 64, 0, 0, 1, 8, "", 1, transposed, 0, 80]
    launcher = launch.on_this_node(2, "shared-memory", program=options.hpcc_mpirun)
    for contender in ("glibc", "phasefit"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "hpccinf.txt").write_text("".join(f"{line}\n" for line in lines))
            run([*launcher, str(options.hpcc.absolute())], allocators()[contender], folder)
            summary = Path(folder, "hpccoutf.txt").read_text()
        if "Success=1" not in summary:
            sys.exit(f"hpcc failed its own checks under {contender}")
        for size, value in dict(_PTRANS_FIGURE.findall(summary)).items():
            yield f"hpcc PTRANS, order {size}", contender, float(value), "GB/s"
        for name, unit, value in _HPCC_FIGURE.findall(summary):
            yield f"hpcc {name}", contender, float(value), unit


def summarise(table: pd.DataFrame) -> None:
    medians = table.groupby(["figure", "unit", "contender"], sort=False)["value"].median()
    for (figure, unit), values in medians.groupby(level=[0, 1], sort=False):
        values = values.droplevel([0, 1])
        runs = table[table["figure"] == figure].pivot(
            index="repeat", columns="contender", values="value"
        )
        line = "; ".join(f"{contender} {value:.4g}" for contender, value in values.items())
        if "calibrated" in runs:
            best = values.drop("calibrated").idxmin()
            line += f"; calibrated/best {(runs['calibrated'] / runs[best]).median():.2f}"
        elif len(runs) > 5 and unit != "%":
            line += f"; phasefit/glibc {(runs['phasefit'] / runs['glibc']).median():.2f}"
            line += f", p = {wilcoxon(runs['phasefit'], runs['glibc']).pvalue:.2g}"
        print(f"{figure} ({unit}): {line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="toy sizes, once")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--hpcc", type=Path, help="the HPC Challenge program")
    parser.add_argument("--hpcc-mpirun", default="mpirun.openmpi", help="the launcher of its MPI")
    options = parser.parse_args()

    rows = [
        {"figure": name, "contender": contender, "repeat": repeat, "value": value, "unit": unit}
        for part in options.only
        for repeat in range(1 if options.quick or part == "residency" else options.repeats)
        for name, contender, value, unit in globals()[part](options)
    ]
    COMPARISONS.write(options.output, rows, device=device.describe("cpu"))
    summarise(COMPARISONS.read(options.output))


if __name__ == "__main__":
    main()
