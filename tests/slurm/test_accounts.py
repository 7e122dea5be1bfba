"""Imports and reports against the accounts of a real Slurm."""

import shlex
import sys

import pandas as pd
import pytest

from phasefit import history
from phasefit.cli import imports
from phasefit.cli.report import report
from tests.monitor.recorded import wait_until

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]
MIB = 2**20


def test_imported_and_reported_figures_are_those_of_sacct(cluster, tmp_path, monkeypatch):
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    hold = [sys.executable, "-S", "-c", "import time; held = b'x' * 2**27; time.sleep(3)"]
    recorded = [sys.executable, "-m", "phasefit", "record", "--name", "own", "--", *hold]
    for comment, mem, command in (
        ("rule_align_wildcards_a", 400, ["srun", *hold]),
        ("rule_starved", 40, ["srun", *hold]),
        ("rule_own", 700, ["sh", "-c", f"sleep 2; {shlex.join(recorded)}"]),
    ):
        options = [f"--comment={comment}", f"--mem={mem}", "--time=5", "--cpus-per-task=1"]
        cluster.ask("sbatch", *options, f"--wrap={shlex.join(command)}")

    def all_ended():
        states = [job.state for job in cluster.allocations(tmp_path)]
        steps = cluster.ask("sacct", "-nP", "--starttime=now-1days", "-o", "JobID,State")
        ours = tuple(f"{job.id}." for job in cluster.allocations(tmp_path))
        running = any(line.startswith(ours) and "RUNNING" in line for line in steps.splitlines())
        return len(states) == 3 and not running and not {"PENDING", "RUNNING"} & set(states)

    wait_until(all_ended)
    directory = tmp_path / ".phasefit"
    for _ in range(2):
        imports.sacct(None, "now-1days", None, None, directory)
    runs = history.runs(directory).set_index("rule")
    assert runs.origin.to_dict() == {"align": "sacct", "starved": "sacct", "own": "monitor"}
    assert runs.status["align"] == "ok" and runs.status["starved"] != "ok"
    assert 128 * MIB < runs.peak_mem_bytes["align"] < 160 * MIB
    assert 128 * MIB < runs.peak_mem_bytes["own"] < 160 * MIB

    report(directory, None)
    jobs = pd.read_csv(directory / "report.csv", dtype={"slurm_job_id": str})
    charged = {job.id: job.mem_mib * job.elapsed_s for job in cluster.allocations(tmp_path)}
    reported = dict(zip(jobs.slurm_job_id, jobs.reserved_gib_h * 1024 * 3600, strict=True))
    assert reported == pytest.approx(charged, abs=0.1)
