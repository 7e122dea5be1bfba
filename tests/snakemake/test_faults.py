import os
import shutil
import signal

import pytest

from benchmarks.harness.workflows import MB, Workflow, finish
from phasefit import history

SNAKEFILE = """
    rule all:
        input: "late"

    rule early:
        output: "early"
        resources: mem_mb=2000
        shell: "./hold 30:0.1; touch {output}"

    rule late:
        input: "early"
        output: "late"
        resources: mem_mb=2000
        shell:
            "touch {output}; [ ! -e stall ] ||"
            "{{ rm stall; ./hold 80:0.5; echo $$ > pid; exec sleep 600; }}"
"""
RUN = ["--cores", 2, "--scheduler", "greedy"]


def test_a_killed_job_fails_the_run_and_keeps_its_samples(tmp_path):
    workflow = Workflow.of(tmp_path, SNAKEFILE, {"stall": ""})
    process = workflow.start(*RUN)
    os.kill(int(workflow.await_file("pid")), signal.SIGKILL)
    assert "Error in rule late" in finish(process, status=1)
    assert not (tmp_path / "late").exists()
    (killed,) = workflow.runs("late").itertuples()
    assert (killed.status, killed.lower_bound) == ("killed", True)
    assert killed.peak_mem_bytes > 80 * MB


def test_a_killed_snakemake_loses_no_finished_work(tmp_path):
    workflow = Workflow.of(tmp_path, SNAKEFILE, {"stall": ""})
    process = workflow.start(*RUN, start_new_session=True)
    workflow.await_file("pid")
    os.killpg(process.pid, signal.SIGKILL)
    finish(process, status=-signal.SIGKILL)

    workflow.run(*RUN, "--nolock", "--rerun-incomplete")
    runs = workflow.runs()
    assert list(zip(runs.rule, runs.status, strict=True)) == [
        ("early", "ok"),
        ("late", "killed"),
        ("late", "ok"),
    ]


def test_two_runs_share_one_history(tmp_path):
    snakefile = """
        rule all:
            input: expand("{i}.out", i=range(12))

        rule work:
            output: "{i}.out"
            shell: "touch {output}"
    """
    shared = tmp_path / "shared"
    workflows = [Workflow.of(tmp_path / name, snakefile) for name in "ab"]
    for process in [w.start(*RUN, "--phasefit-history", shared) for w in workflows]:
        finish(process)
    runs = history.runs(shared)
    assert runs.groupby("session").wildcards.nunique().tolist() == [12, 12]
    assert list(runs.status) == ["ok"] * 24


def test_a_read_only_history_still_fits(tmp_path):
    # Root writes anywhere, unless it gives up the right to.
    humble = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if humble and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be refused a write")
    workflow = Workflow.of(tmp_path, SNAKEFILE.replace("touch", "echo {resources.mem_mb} >"))
    workflow.run(*RUN)
    stored = [tmp_path / ".phasefit", *(tmp_path / ".phasefit").rglob("*")]
    for path in stored:
        path.chmod(0o555)
    try:
        output = workflow.run(*RUN, "--forceall", "--phasefit-tell", "*", prefix=humble)
    finally:
        for path in stored:
            path.chmod(0o755)
    assert "unmeasured" in output
    assert 30 < int(workflow.read("early")) < 300
    assert len(workflow.runs()) == 2
