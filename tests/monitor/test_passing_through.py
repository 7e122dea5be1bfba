import os
import pty
import resource
import signal
import subprocess
import sys

import pytest

from phasefit import history
from phasefit.monitor import proc
from tests.monitor.recorded import only_run, record, record_line, wait_until


def test_streams_and_exit_status_pass_through(tmp_path):
    done = record(tmp_path, "sh", "-c", "cat; echo oops >&2; exit 7", input=b"\xff\x00raw")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\xff\x00raw", b"oops\n")
    run = only_run(tmp_path)
    assert (run.rule, run.status, run.exit_code) == ("sh", "failed", 7)


def test_the_command_sees_its_own_arguments_environment_and_signals(tmp_path):
    script = (
        'printf "[%s]" "$@"; env | grep -v PHASEFIT_MARKS; grep -E "Sig(Blk|Ign)" /proc/self/status'
    )
    command = ["sh", "-c", script, "sh", "--", "--name", "", "a b", os.fsdecode(b"\xff")]
    environment = {"PATH": os.environ["PATH"], "LC_ALL": "C", "PYTHONSTARTUP": "x y"}
    plain = subprocess.run(command, env=environment, capture_output=True)
    assert record(tmp_path, *command, env=environment).stdout == plain.stdout
    assert only_run(tmp_path).status == "ok"


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_reaches_the_command(sent, tmp_path):
    script = f"trap 'exit 42' {int(sent)}; echo ready; while :; do sleep 0.05; done"
    with subprocess.Popen(
        record_line(tmp_path, "sh", "-c", script),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),
    ) as job:
        job.stdout.readline()
        job.send_signal(sent)
        assert job.wait(60) == 42


def test_control_c_arrives_once(tmp_path):
    script = (
        "import signal as s, sys; s.pthread_sigmask(s.SIG_BLOCK, [2]); print(flush=True); "
        "s.sigwait([2]); sys.exit(2 if s.sigtimedwait([2], 1) else 1)"
    )
    ours, theirs = pty.openpty()
    line = record_line(tmp_path, sys.executable, "-S", "-c", script)
    with subprocess.Popen(line, preexec_fn=lambda: os.login_tty(theirs)) as job:
        os.read(ours, 10)
        os.write(ours, b"\x03")
        assert job.wait(60) == 1
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(("fatal", "status"), [(9, "killed"), (15, "killed"), (11, "failed")])
def test_death_by_a_signal_passes_through_as_a_lower_bound(fatal, status, tmp_path):
    assert record(tmp_path, "sh", "-c", f"ulimit -c 0; kill -{fatal} $$").returncode == -fatal
    run = only_run(tmp_path)
    assert (run.status, run.lower_bound) == (status, True)


def test_a_job_killed_with_its_monitor_keeps_its_samples(tmp_path):
    script = "import os, time; held = b'x' * 2**27; print(os.getpid(), flush=True); time.sleep(99)"
    line = record_line(tmp_path, sys.executable, "-S", "-c", script)
    with subprocess.Popen(line, stdout=subprocess.PIPE) as job:
        command = int(job.stdout.readline())
        wait_until(lambda: only_run(tmp_path).peak_mem_bytes > 2**27)
        assert only_run(tmp_path).status == "running"
        job.kill()
    wait_until(lambda: proc.identity(command) is None)
    run = only_run(tmp_path)
    assert (run.status, run.lower_bound) == ("killed", True)
    assert history.phases(tmp_path).peak_mem_bytes.max() > 2**27


def test_a_daemon_left_behind_is_not_waited_for(tmp_path):
    daemon = int(record(tmp_path, "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    assert proc.identity(daemon)
    os.kill(daemon, signal.SIGKILL)


def test_a_missing_command_is_named(tmp_path):
    done = record(tmp_path, "no-such-program")
    assert done.returncode == 127
    assert b"no-such-program" in done.stderr and b"Traceback" not in done.stderr


def test_a_history_that_cannot_be_written_does_not_fail_the_job(tmp_path):
    (tmp_path / "file").touch()
    done = record(tmp_path / "file", "sh", "-c", "echo ran; exit 3")
    assert (done.returncode, done.stdout) == (3, b"ran\n")
    assert b"unmeasured" in done.stderr


def test_a_disk_that_fills_does_not_fail_the_job(tmp_path):
    def fill_at_800_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (800, 800))

    done = record(tmp_path, "sh", "-c", "sleep 1; echo ran", preexec_fn=fill_at_800_bytes)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"ran\n", b"")
    assert only_run(tmp_path).lower_bound


def test_options_describe_the_run(tmp_path):
    (tmp_path / "data").write_bytes(bytes(1234))
    record(tmp_path, "cat", tmp_path / "data", options=["--name", "read", "--mem-mb", "50"])
    run = only_run(tmp_path)
    assert (run.rule, run.input_bytes, run.reserved_mem_bytes) == ("read", 1234, 50e6)


@pytest.mark.parametrize("options", [["--input", "absent"], ["--mem-mb", "-1"]])
def test_a_bad_option_is_named_and_nothing_runs(options, tmp_path):
    done = record(tmp_path, "echo", "ran", options=options)
    assert done.returncode and not done.stdout and options[0].encode() in done.stderr
