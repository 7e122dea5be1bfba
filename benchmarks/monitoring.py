"""How near the monitor comes to the truth, and what it costs.

    python -m benchmarks.monitoring --output monitoring.parquet

The truth is what each workload's own processes read from the kernel. The monitor's cost is that
of the resident process alone, read from /proc as the job ends; it includes its start.
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd

from benchmarks import monitoring_workloads as workloads
from phasefit import history
from phasefit.monitor import Job, Recording
from phasefit.results.measuring import ACCURACY

# Steady jobs, long enough for the monitor's cost to settle.
LONG = {
    "long_quiet": "sleep {0}",
    "long_wide": "for i in $(seq 64); do sleep {0} & done; wait",
    "long_very_wide": "for i in $(seq 800); do sleep {0} & done; wait",
    "long_churning": "timeout {0} sh -c 'while :; do sleep 0.05; done'; true",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["accuracy", "cost"])
    options = parser.parse_args()
    mib, lead_s, repeats, long_s = (100, 0.2, 1, 1) if options.quick else (1024, 16, 2, 120)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = []
        for repeat in range(0 if options.only == "cost" else repeats):
            for workload in workloads.WORKLOADS:
                truth = folder / f"{workload}{repeat}"
                size = min(mib, 200) if workload == "brief" else mib
                command = workloads.command(workload, truth, size, lead_s)
                (row,) = measure(folder, {workload: command})
                peak, cpu_s = workloads.read_truth(truth)
                rows.append(
                    row | {"repeat": repeat, "true_peak_mem_bytes": peak, "true_cpu_s": cpu_s}
                )
        steady = {name: ["sh", "-c", script.format(long_s)] for name, script in LONG.items()}
        if options.only != "accuracy":
            rows += [row | {"repeat": 0} for row in measure(folder, steady)]
    ACCURACY.write(options.output, rows)

    table = pd.DataFrame(rows, columns=list(ACCURACY.columns)).set_index("workload")
    summary = {
        "memory error %": 100 * (table.peak_mem_bytes / table.true_peak_mem_bytes - 1),
        "CPU error %": 100 * (table.cpu_s / table.true_cpu_s - 1),
        "wall s": table.wall_s,
        "monitor CPU s": table.monitor_cpu_s,
        "monitor % of a core": 100 * table.monitor_cpu_s / table.wall_s,
        "monitor MB": table.monitor_mem_bytes / 1e6,
    }
    print(pd.DataFrame(summary).round(2).to_string())


def measure(folder: Path, commands: dict[str, list[str]]) -> list[dict]:
    """Run the commands side by side, each under a monitor."""
    started = []
    for name, command in commands.items():
        recording = Recording(Job(name), folder).__enter__()
        started.append((recording, subprocess.Popen(recording.wrap(command))))
    with ThreadPoolExecutor(len(started)) as pool:
        costs = list(pool.map(cost_of, [supervisor for _, supervisor in started]))
    for recording, _ in started:
        recording.finish("ok")
    runs = history.runs(folder).set_index("run_id")
    return [
        {"workload": recording.job.rule, **cost}
        | runs.loc[recording.run_id, ["peak_mem_bytes", "cpu_s", "wall_s"]].to_dict()
        for (recording, _), cost in zip(started, costs, strict=True)
    ]


def cost_of(supervisor: subprocess.Popen) -> dict:
    memory = None
    # It is left a zombie, whose own CPU time can still be read.
    while not os.waitid(os.P_PID, supervisor.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        with suppress(StopIteration):
            memory = workloads.kernel_says(f"{supervisor.pid}/status", "VmHWM:")
        time.sleep(0.1)
    ticks = Path(f"/proc/{supervisor.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    supervisor.wait()
    cpu_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return {"monitor_cpu_s": cpu_s, "monitor_mem_bytes": memory}


if __name__ == "__main__":
    main()
