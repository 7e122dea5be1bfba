import subprocess
import sys

import pytest

import phasefit
from phasefit import history
from phasefit.monitor import Follower, Job, Recording, journal
from tests.monitor.recorded import only_run, record, wait_until

HOLD = "held = b'x' * {}; import time; time.sleep({})"


def python(script):
    return [sys.executable, "-S", "-c", script]


def test_a_job_of_several_commands_is_one_run(tmp_path):
    job = Job("align", wildcards={"sample": "é/1"}, attempt=2, input_bytes=5, reserved_threads=3)
    with Recording(job, tmp_path) as recording:
        for size in (2**27, 2**25):
            subprocess.run(recording.wrap(python(HOLD.format(size, 0.3))), check=True)
    run = only_run(tmp_path)
    assert (run.rule, run.status, run.attempt, run.reserved_threads) == ("align", "ok", 2, 3)
    assert run.wall_s > 0.6 and run.peak_mem_bytes == pytest.approx(2**27, rel=0.1)


def test_an_error_in_the_block_takes_the_last_commands_status(tmp_path):
    with pytest.raises(subprocess.CalledProcessError), Recording(Job("a"), tmp_path) as recording:
        subprocess.run(recording.wrap(["sh", "-c", "kill -9 $$"]), check=True)
    assert only_run(tmp_path).status == "killed"


def test_a_running_job_can_be_followed(tmp_path):
    with Recording(Job("a"), tmp_path) as recording:
        follower = Follower(tmp_path, recording.run_id)
        with subprocess.Popen(recording.wrap(python(HOLD.format(2**27, 99)))) as command:
            wait_until(lambda: follower.poll() or max(follower.mem_bytes, default=0) > 2**27)
            assert (follower.status, follower.pid) == ("running", command.pid)
            assert len(follower.edges_s) == len(follower.cpu_cores) + 1
            command.terminate()


def test_the_calling_process_is_measured_without_its_past(tmp_path):
    script = f"""
import subprocess, time, phasefit
from phasefit.monitor import Job, Recording
len(b'x' * 2**29)
with Recording(Job('inline'), {str(tmp_path)!r}) as recording, recording.this_process():
    began = time.process_time()
    with phasefit.phase('hold'):
        held = b'x' * 2**27
        while time.process_time() < began + 0.6: pass
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    run = only_run(tmp_path)
    assert run.scope == "process" and 2**27 < run.peak_mem_bytes < 2**27 + 30e6
    assert run.cpu_s == pytest.approx(0.6, abs=0.05)
    assert "hold" in set(history.phases(tmp_path).name)


def test_code_names_its_phases(tmp_path):
    script = """
import time, phasefit
with phasefit.phase('load'):
    held = b'x' * 2**27
    time.sleep(0.5)
    del held
    time.sleep(0.5)
with phasefit.phase('solve'):
    time.sleep(0.3)
    with phasefit.phase('inner'):
        time.sleep(0.3)
    time.sleep(0.3)
"""
    record(tmp_path, sys.executable, "-c", script)
    named = history.phases(tmp_path).query("name != ''")
    assert list(named.name) == ["load", "solve", "inner", "solve"]
    assert list(named.peak_mem_bytes > 2**27) == [True, False, False, False]


def test_a_mark_never_fails_the_job(monkeypatch, tmp_path):
    monkeypatch.setenv("PHASEFIT_MARKS", str(tmp_path / "absent" / "marks"))
    with pytest.raises(KeyError, match="the job's own"), phasefit.phase("load"):
        raise KeyError("the job's own")


@pytest.mark.parametrize(
    ("code", "oom", "status"),
    [(0, True, "ok"), (1, True, "failed"), (-9, True, "out_of_memory"), (137, False, "killed")],
)
def test_only_sigkill_beside_an_oom_event_is_out_of_memory(code, oom, status):
    assert journal.status_of(code, oom) == status
