"""An unedited workflow on a real Slurm, twice. Its jobs run side by side, to wait only once."""

import os
from pathlib import Path

import pytest

from benchmarks.harness.workflows import MB, Workflow, finish

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]

PROFILE = Path(__file__).parents[2] / "slurm"

LAZY = "lazy it's $a, (b)"
SNAKEFILE = """
    rule all:
        input: "hungry", "slow", "broken", "cancelled", "pinned", "second", "lazy it's $a, (b)"

    rule hungry:
        output: "hungry"
        retries: 0
        resources: mem_mb=600, runtime=20
        shell: "./hold 600:3; touch {output}"

    rule slow:
        output: "slow"
        retries: 0
        resources: mem_mb=600, runtime=5
        shell: "[ -e slow.id ] || {{ echo $SLURM_JOB_ID > slow.id; sleep 600; }}; touch {output}"

    rule broken:
        output: "broken"
        retries: 1
        resources: mem_mb=700, runtime=20
        shell: "echo '[0] ERROR: CUDA out of memory' >&2; exit 3"

    rule cancelled:
        output: "cancelled"
        resources: mem_mb=700, runtime=20
        shell: "touch {output}; [ -e c.id ] || {{ echo $SLURM_JOB_ID > c.id; sleep 600; }}"

    rule pinned:
        output: "pinned"
        shell: "echo {resources.mem_mb} > {output}"

    rule first:
        output: "first"
        group: "pair"
        resources: mem_mb=3000, runtime=60
        shell: "./hold 50:0.2; touch {output}"

    rule second:
        input: "first"
        output: "second"
        group: "pair"
        resources: mem_mb=3000, runtime=60
        run: Path(output[0]).touch()

    rule lazy:
        output: "lazy {name}"
        threads: 4
        resources: mem_mb=3000, runtime=60
        shell: "./hold 20:2; echo $OMP_NUM_THREADS > {output:q}"
"""


@pytest.fixture(scope="module")
def story(cluster, tmp_path_factory):
    """The workflow, and for each run the allocations of each rule."""
    folder = tmp_path_factory.mktemp("kills")
    workflow = Workflow.of(folder, SNAKEFILE, environment=cluster.environment)
    options = ["--profile", PROFILE, "--keep-going", "--set-resources", "pinned:mem_mb=777"]

    process = workflow.start(*options)
    cluster.ask("scancel", workflow.await_file("c.id").strip())
    # Time limits are whole minutes, so the end of this one is brought forward.
    cluster.ask(
        "scontrol", "update", f"JobId={workflow.await_file('slow.id').strip()}", "EndTime=now+1"
    )
    finish(process, status=1)
    first = cluster.allocations(folder)

    again = ["hungry", "pinned", "second", LAZY]
    workflow.run(*options, "--retries", 0, "--forceall", "--", *again)
    second = cluster.allocations(folder)[len(first) :]
    return workflow, by_rule(first), by_rule(second)


def by_rule(allocations):
    found = {}
    for allocation in allocations:
        found.setdefault(allocation.comment.split("_")[1], []).append(allocation)
    return found


def test_a_job_killed_for_memory_is_resubmitted_with_more(story):
    workflow, first, _ = story
    killed, finished = first["hungry"]
    assert (killed.mem_mib, finished.state) == (600, "COMPLETED")
    assert finished.mem_mib >= 900
    assert finished.minutes == killed.minutes
    assert list(workflow.runs("hungry").status) == ["out_of_memory", "ok", "ok"]


def test_what_the_kill_taught_is_remembered(story):
    (only,) = story[2]["hungry"]
    assert only.state == "COMPLETED"


def test_a_job_killed_for_time_is_resubmitted_with_more(story):
    workflow, first, _ = story
    killed, finished = first["slow"]
    assert (killed.state, finished.state) == ("TIMEOUT", "COMPLETED")
    assert finished.minutes > 5
    assert finished.mem_mib == killed.mem_mib
    assert list(workflow.runs("slow").status) == ["timeout", "ok"]


@pytest.mark.parametrize(
    ("rule", "states", "statuses"),
    [
        ("broken", ["FAILED", "FAILED"], ["failed", "failed"]),
        ("cancelled", ["CANCELLED", "COMPLETED"], ["killed", "ok"]),
    ],
)
def test_a_failure_or_scancel_raises_nothing(story, rule, states, statuses):
    workflow, first, _ = story
    assert [(a.state, a.mem_mib, a.minutes) for a in first[rule]] == [(s, 700, 20) for s in states]
    assert list(workflow.runs(rule).status) == statuses


def test_set_resources_wins(story):
    workflow, first, second = story
    assert [a.mem_mib for a in first["pinned"] + second["pinned"]] == [777, 777]
    assert workflow.read("pinned") == "777\n"


@pytest.mark.parametrize("rule", ["lazy", "pair"])
def test_fitted_requests_are_smaller_and_hold_snakemake_too(story, rule):
    _, first, second = story
    (declared,), (fitted,) = first[rule], second[rule]
    assert declared.mem_mib == 3000
    assert 200 < fitted.mem_mib < 1000
    assert fitted.minutes < declared.minutes
    assert fitted.state == "COMPLETED"


def test_the_node_runs_with_the_threads_that_were_submitted(story):
    workflow, first, second = story
    runs = workflow.runs("lazy")
    assert [a.cpus for a in first["lazy"] + second["lazy"]] == list(runs.reserved_threads)
    assert runs.reserved_threads.iloc[-1] < 4
    assert runs.reserved_mem_bytes.iloc[-1] == second["lazy"][0].mem_mib * MB
    assert workflow.read(LAZY) == f"{min(4, os.cpu_count())}\n"


def test_a_job_in_the_queue_is_amended_and_still_told_what_it_declares(cluster, tmp_path):
    snakefile = """
        rule all:
            input: "a.out", "b.out", "c.out"

        rule work:
            output: "{name}.out"
            resources: mem_mb_per_cpu=7000, slurm_partition="gpu"
            shell: "./hold 20:0.5; echo {resources.mem_mb_per_cpu} > {output}"
    """
    workflow = Workflow.of(tmp_path, snakefile, environment=cluster.environment)
    workflow.run("--profile", PROFILE)
    asked = sorted(allocation.mem_mib for allocation in cluster.allocations(tmp_path))
    assert asked[0] < 1000 and asked[-1] == 7000
    assert sorted(workflow.runs().reserved_mem_bytes / MB) == asked
    assert {workflow.read(f"{name}.out") for name in "abc"} == {"7000\n"}
