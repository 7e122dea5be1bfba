"""What the commands show a person at a terminal."""

import os
import pty
import subprocess
import sys

import pytest

PHASEFIT = [sys.executable, "-m", "phasefit"]


def test_a_bar_shows_in_a_terminal_and_nowhere_else(tmp_path):
    (tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")
    command = [*PHASEFIT, "graph", "bfs", "edges.txt", "--source", "1", "--device", "cpu"]
    piped = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    screen, terminal = pty.openpty()
    colourful = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=tmp_path, env=colourful, stdout=subprocess.PIPE, stderr=terminal, text=True
    ) as watched:
        os.close(terminal)
        shown = b""
        with pytest.raises(OSError):  # How a terminal says that its program has ended.
            while True:
                shown += os.read(screen, 4096)
        assert watched.stdout.read() == piped.stdout == "id,hops\n1,0\n2,1\n3,2\n4,3\n"
    assert b"3 lines" in shown
    assert "lines" not in piped.stderr


@pytest.mark.parametrize("command", ["run", "record", "report", "graph", "mine", "hugepages"])
def test_help_gives_an_example(command):
    assert "Example" in subprocess.check_output([*PHASEFIT, command, "--help"], text=True)


def test_doctor_reports_on_every_part(tmp_path):
    bare = os.environ | {"PATH": str(tmp_path)}
    lines = subprocess.check_output([*PHASEFIT, "doctor"], env=bare, text=True).splitlines()
    states = {line.split()[1]: line.split()[0] for line in lines}
    assert set(states) >= {"GPU", "threads", "autotuner", "hugepages", "Slurm", "MPI"}
    assert (states["CPU"], states["Slurm"]) == ("ok", "missing")
