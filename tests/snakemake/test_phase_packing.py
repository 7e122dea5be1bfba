"""Real processes under a memory budget. The ledger they keep is the judge."""

import os
import signal

import psutil
import pytest

from benchmarks.harness.workflows import MB, Workflow, wait_until
from phasefit import history

# What a job does is in a file that is no input, so that it can belie its history.
SNAKEFILE = """
    rule all:
        input: expand("done/{i}", i=range(config.get("jobs", 3)))

    rule work:
        output: "done/{i}"
        threads: config.get("threads", 1)
        resources: mem_mb=230, licence=1
        shell: "echo {threads} > {output}; ./hold $(cat steps)"
"""
BUDGET = ["--scheduler", "greedy", "--forceall", "--resources", "mem_mb=330"]
RAMP = " ".join(f"{megabytes}:0.25" for megabytes in range(20, 201, 10))


def trained(folder, steps, *options):
    workflow = Workflow.of(folder, SNAKEFILE, {"steps": steps})
    workflow.run("--cores", 8, "--config", "jobs=8", *options, "--scheduler", "greedy")
    workflow.take_ledger()
    return workflow


def test_jobs_share_memory_by_phase_once_one_has_ended(tmp_path):
    workflow = Workflow.of(tmp_path, SNAKEFILE, {"steps": "200:0.3"})
    workflow.run("--cores", 8, *BUDGET, "--phasefit-record-only", "--config", "jobs=2")
    assert workflow.take_ledger() == (200, 1)
    assert list(workflow.runs().reserved_mem_bytes) == [230 * MB] * 2

    workflow.write("steps", "200:0.5 10:2.5")
    workflow.run("--cores", 8, *BUDGET, "--phasefit-history", "other", "--config", "jobs=5")
    most_mb, most_jobs = workflow.take_ledger()
    assert most_jobs > 1
    assert most_mb <= 330
    assert list(history.runs(tmp_path / "other").status) == ["ok"] * 5


def test_idle_cores_are_lent_within_the_other_limits(tmp_path):
    workflow = trained(tmp_path, "1:2.5")
    again = ["--forceall", "--cores", 2, "--scheduler", "greedy", "--config", "threads=2"]
    workflow.run(*again, "--resources", "licence=2")
    assert workflow.take_ledger()[1] == 2
    assert workflow.read("done/0") == "2\n"

    workflow.write("steps", "1:0.5")
    workflow.run(*again, "jobs=2", "--phasefit-keep-threads", "work")
    assert workflow.take_ledger()[1] == 1


def test_a_wrong_forecast_passes_no_budget_and_loses_no_output(tmp_path):
    workflow = trained(tmp_path, "20:1.5")
    workflow.write("steps", RAMP)
    output = workflow.run("--cores", 8, *BUDGET)

    most_mb, most_jobs = workflow.take_ledger()
    assert most_jobs == 3
    assert most_mb <= 330
    assert "Error" not in output
    last = workflow.runs().query("session == session.max()")
    assert (last.status == "ok").sum() == 3
    assert set(last.status) <= {"ok", "preempted"}
    assert set(last.attempt) == {1}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_job_stays_stopped_when_snakemake_ends(tmp_path, ending):
    snakefile = """
        rule all:
            input: "large", "growing"

        rule large:
            output: "large"
            priority: 1
            resources: mem_mb=260
            shell: "echo $$ > large.pid; exec ./hold 100:600"

        rule growing:
            output: "growing"
            resources: mem_mb=20
            shell: "echo $$ > growing.pid; exec ./hold 10:1 75:600"
    """
    workflow = Workflow.of(tmp_path, snakefile)
    process = workflow.start("--cores", 2, "--scheduler", "greedy", "--resources", "mem_mb=300")
    jobs = [psutil.Process(int(workflow.await_file(f"{n}.pid"))) for n in ("large", "growing")]

    def held():
        return any(job.status() == psutil.STATUS_STOPPED for job in jobs)

    try:
        wait_until(held, "a job to be held")
        os.kill(process.pid, ending)
        wait_until(lambda: not held(), "the job to resume")
    finally:
        for job in jobs:
            job.kill()
        process.communicate()
