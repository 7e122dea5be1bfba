"""Jobs that share allocations on a real Slurm, and all that can befall an allocation."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import pytest

from benchmarks.harness.workflows import Workflow, finish, wait_until
from phasefit import history
from phasefit.history.allocations import of_runs
from phasefit.report import accounts

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

RUN = ["--profile", Path(__file__).parents[2] / "slurm", "--phasefit-batch", "--retries", 0]
RUN += ["--keep-going", "--scheduler", "greedy"]
FAULTS = ["cancelled", "node", "timeout", "memory"]

# Each stage's job stalls the first time, until its allocation meets that stage's fault.
SNAKEFILE = f"""
    STAGES = {[*FAULTS, "last"]}
    BEFORE = dict(zip(STAGES, ["it's odd.in", *expand("{{s}}.out", s=STAGES)]))

    rule all:
        input: "last.out", "flaky", "it's odd.in", "gpu"

    rule stage:
        input: lambda wildcards: BEFORE[wildcards.s]
        output: "{{s}}.out"
        resources: mem_mb=600, runtime=10, tries=lambda wildcards, attempt: attempt
        shell:
            "echo half > {{output}}; sh stall {{wildcards.s}};"
            "echo {{resources.tries}} > {{output}}"

    rule first:
        output: "{{name}}.in"
        resources: mem_mb=600, runtime=10
        run:
            with open("first.ran", "a") as file:
                print(wildcards.name, resources.mem_mb, file=file)
            Path(output[0]).touch()

    rule flaky:
        output: "flaky"
        retries: 1
        resources: mem_mb=600, runtime=10, tries=lambda wildcards, attempt: attempt
        shell: "echo try {{resources.tries}}; test {{resources.tries}} = 2; touch {{output}}"

    rule gpu:
        output: touch("gpu")
        resources: mem_mb=600, runtime=10, gpu=1
        shell: "true"
"""
STALL = """
    [ -e $1.id ] && exit
    echo $SLURM_JOB_ID $SLURMD_NODENAME > $1.id
    until [ -e $1.go ]; do sleep 0.2; done
    exec ./hold 3000:5
"""


@pytest.fixture(scope="module")
def story(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batches")
    workflow = Workflow.of(folder, SNAKEFILE, {"stall": STALL, "last.id": ""}, cluster.environment)
    process = workflow.start(*RUN, "--phasefit-batch-mem-mb", 2000, "--quiet", "rules")
    struck = {}
    for fault in FAULTS:
        struck[fault], node = workflow.await_file(f"{fault}.id").split()
        if fault == "cancelled":
            (log,) = folder.glob(".snakemake/log/*")
            wait_until(lambda log=log: "3 of 9 steps" in log.read_text(), "the other jobs")
            cluster.ask("scancel", struck[fault])
        elif fault == "node":
            cluster.ask("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
            with suppress(CalledProcessError):  # It may have come back by itself.
                cluster.ask("scontrol", "update", f"NodeName={node}", "State=RESUME")
        elif fault == "timeout":
            cluster.ask("scontrol", "update", f"JobId={struck[fault]}", "EndTime=now+1")
        else:
            workflow.write("memory.go", "")
    finish(process)
    wait_until(lambda: not cluster.ask("squeue", "--noheader"), "an empty queue")
    return (
        workflow,
        struck,
        {allocation.id: allocation for allocation in cluster.allocations(folder)},
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_a_job_that_loses_its_allocation_runs_again_at_no_cost(story, fault):
    workflow, struck, _ = story
    runs = workflow.runs("stage")
    lost, finished = runs[runs.wildcards.str.contains(fault)].itertuples()
    assert (lost.status, finished.status) == ("killed", "ok")
    assert lost.slurm_job_id == struck[fault] != finished.slurm_job_id
    assert workflow.read(f"{fault}.out") == "1\n"


def test_finished_work_is_kept_and_a_chain_stays_in_its_allocation(story):
    workflow, struck, _ = story
    assert workflow.read("first.ran") == "it's odd 600\n"
    assert list(workflow.runs("first").slurm_job_id) == [struck["cancelled"]]


def test_a_failure_has_its_own_log_and_retries_and_fails_no_neighbour(story):
    workflow, struck, _ = story
    runs = workflow.runs("flaky")
    assert list(zip(runs.attempt, runs.status, strict=True)) == [(1, "failed"), (2, "ok")]
    assert runs.slurm_job_id.iloc[0] == struck["cancelled"]
    (log,) = workflow.folder.glob(".snakemake/slurm_logs/rule_flaky/*.log")
    assert "\ntry 1\n" in log.read_text()


def test_gpu_jobs_go_alone_as_do_those_that_may_have_sunk_an_allocation(story):
    workflow, _, allocations = story
    alone = [a.comment for a in allocations.values() if a.comment != "rule_phasefit_batch"]
    assert alone[:3] == ["rule_gpu", "rule_stage_wildcards_timeout", "rule_stage_wildcards_memory"]
    assert not list(workflow.folder.glob(".snakemake/phasefit-batches/*"))


def test_the_report_adds_up_to_slurms_accounts(story, cluster, monkeypatch):
    workflow, _, allocations = story
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    directory, runs = workflow.folder / ".phasefit", workflow.runs()
    jobs = accounts.jobs_of(runs, of_runs(directory, runs), history.samples(directory, []))
    held = sum(a.mem_mib / 1024 * a.elapsed_s / 3600 for a in allocations.values())
    assert jobs.reserved_gib_h.sum() == pytest.approx(held, rel=0.01)


def test_no_allocation_outlives_a_killed_or_interrupted_snakemake(cluster, tmp_path):
    # The second case runs while the first one's worker waits for a sign of life.
    workflows = []
    for ending in (signal.SIGKILL, signal.SIGINT):
        folder = tmp_path / ending.name
        workflows.append(Workflow.of(folder, SNAKEFILE, {"stall": STALL}, cluster.environment))
        process = workflows[-1].start("cancelled.out", *RUN)
        workflows[-1].await_file("cancelled.id")
        os.kill(process.pid, ending)
        process.communicate()
    wait_until(lambda: not cluster.ask("squeue", "--noheader"), "an empty queue")
    for workflow in workflows:
        workflow.run("cancelled.out", "--cores", 1, "--rerun-incomplete", "--nolock", plain=True)
        assert workflow.read("cancelled.out") == "1\n"
        assert workflow.read("first.ran").count("\n") == 1
        assert list(workflow.runs().status) == ["ok", "killed"]
