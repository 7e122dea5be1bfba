"""How Slurm's answers are read, and what it is asked, with stand-ins for its commands."""

import os

import pytest

from benchmarks.harness.workflows import wait_until
from phasefit.snakemake import rules, slurm
from phasefit.snakemake.jobs import Rule
from phasefit.snakemake.main_process import _alike_in_arrays
from phasefit.snakemake.queue_updates import QueueUpdater
from tests.snakemake.made_up import finish, session, start, task, taught, use


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Makes a command from a shell script. Returns what reads its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    slurm._limits.cache_clear()
    slurm._records.cache_clear()

    def make(name, script):
        calls = tmp_path / f"{name}.calls"
        calls.touch()
        (tmp_path / name).write_text(f'#!/bin/sh\necho "$*" >> {calls}\n{script}\n')
        (tmp_path / name).chmod(0o755)
        return lambda: calls.read_text().splitlines()

    return make


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "slurmstepd: error: Detected 1 oom-kill event(s) in StepId=77.0. Some of",
            "out_of_memory",
        ),
        (
            "[2025-03-01T10:00:00.123] error: Detected 2 oom_kill events in StepId=77.0.",
            "out_of_memory",
        ),
        (
            "slurmstepd-n1: error: Job 77 exceeded memory limit (9 > 8), being killed",
            "out_of_memory",
        ),
        ("srun: error: n1: task 0: Out Of Memory", "out_of_memory"),
        ("slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 10:00 DUE TO TIME LIMIT ***", "timeout"),
        ("[rank 0] ERROR: CUDA out of memory. Tried to allocate 2.00 GiB", None),
        ("srun python train.py: RuntimeError: CUDA out of memory", None),
        ("    echo 'slurmstepd: error: Detected 1 oom-kill event(s) in StepId=77.0'", None),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=771.0. Some of", None),
    ],
)
def test_only_slurms_own_lines_about_this_job_make_a_kill(tmp_path, command, line, cause):
    calls = command("sacct", "echo FAILED")
    (tmp_path / "log").write_text(f"Building DAG\n{line}\nError in rule\n")
    assert slurm.kill_cause("77", tmp_path / "log", {}) == cause
    assert len(calls()) == (cause is None)


def test_limits_leave_out_what_a_node_keeps_and_come_from_the_jobs_cluster(command):
    asked = command("sinfo", "echo 'CLUSTER: b\nmain*|8000|1-00:00:00\nbig|64000+|infinite'")
    nodes = "NodeName=n RealMemory=8000 MemSpecLimit=1000 Partitions=main"
    command("scontrol", f"echo '{nodes}\nPartitionName=big MaxMemPerNode=50000'")
    job = task()
    assert [slurm.site_limit(job, name) for name in ("mem_mb", "runtime")] == [7000, 1440]
    job.resources.update(slurm_extra="--qos=long -p big", clusters="b")
    assert [slurm.site_limit(job, name) for name in ("mem_mb", "runtime")] == [50000, None]
    assert ["--clusters=b" in call for call in asked()] == [False, True]


@pytest.mark.parametrize(
    ("resources", "fixed"),
    [
        ({"mem_mb": 0}, {"mem_mb", "threads"}),
        ({"mem_mb": 900, "slurm_extra": "'--mem-per-gpu=9G'"}, {"mem_mb"}),
        ({"mem_mb": 900, "slurm_extra": "-t 90 --mem-bind=local --mail-type=END"}, {"runtime"}),
        ({"mem_mb_per_cpu": 900}, set()),
    ],
)
def test_what_a_job_asks_for_in_another_way_stays(resources, fixed):
    assert set(rules.fixed_for_job(Rule("a"), resources | {"_cores": 2}, "slurm")) == fixed


@pytest.mark.parametrize(
    ("code", "place", "storage", "kept"),
    [
        ("sort -S ${SLURM_MEM_PER_NODE}M", "slurm", False, {"mem_mb"}),
        ("sort", "slurm", True, {"runtime"}),
        ("sort", "cluster", False, {"runtime"}),
        ("sort", "slurm", False, set()),
    ],
)
def test_what_cannot_safely_be_lowered_is_kept(code, place, storage, kept):
    assert set(rules.kept_for_job(Rule("a"), [code], place, storage)) == kept


def test_an_array_gets_its_longest_tasks_time_and_its_largest_ones_memory(tmp_path):
    run = taught(tmp_path)
    small = run.request_for(task())
    requests = _alike_in_arrays([small.asking(mem_mb=999), small.asking(runtime=50)], {"all"})
    assert [request.amounts for request in requests] == [(999, 50, 1)] * 2


@pytest.fixture
def queue(tmp_path):
    """A session, its updater and nine ready jobs, of which it has submitted those admitted."""
    run = session(tmp_path / "history")
    updater = QueueUpdater(run, wake=lambda: None)
    ready = [task(str(size), size=size) for size in range(1000, 1009)]

    def submit():
        admitted = updater.admit(ready) if updater.needs_trial_jobs else list(ready)
        for job in admitted:
            ready.remove(job)
            start(run, job)
            updater.submitting(job)
            updater.submitted(job, job.handle)
        return admitted

    yield run, updater, submit
    updater.close()


def test_jobs_that_wait_are_amended_when_a_sibling_ends(command, queue):
    calls = command("scontrol", "true")
    run, updater, submit = queue
    first, *_ = submit()
    wait_until(lambda: not updater.needs_trial_jobs, "the probe")
    *_, last = submit()
    use(run, first, 100)
    wait_until(lambda: run.issued(last).amounts.mem_mb < 4000, "an amendment")
    amended_mb = run.issued(last).amounts.mem_mb
    assert f"update JobId={last.handle} MinMemoryNode={amended_mb}" in calls()
    (spec,) = run.specs_of(last)
    as_submitted = type(spec)(**vars(spec) | {"reserved": last.declared})
    assert as_submitted.recording(None, None).job.reserved_mem_bytes == amended_mb * 10**6


def test_where_updates_are_forbidden_trial_jobs_go_first_and_an_idle_cluster_gets_more(
    command, queue
):
    calls = command("scontrol", "echo Access/permission denied >&2; exit 1")
    run, updater, submit = queue
    trial_jobs = submit()
    assert [job.handle for job in trial_jobs] == ["1008", "1004", "1000"]
    wait_until(calls, "the probe")
    assert submit() == []
    for job in trial_jobs:
        use(run, job, 100, status=None)
    wait_until(lambda: all(map(run.has_started, trial_jobs)), "the journals")
    assert len(submit()) == 3
    finish(run, task("other", size=1008), 100)
    assert [run.issued(job).amounts.mem_mb < 1000 for job in submit()] == [True] * 3
    assert updater.needs_trial_jobs and len(calls()) == 1
