"""Runs `phasefit record` as a user does."""

import subprocess
import sys
import time

from phasefit import history


def record_line(folder, *command, options=()):
    ours = ["record", "--directory", str(folder), *options]
    return [sys.executable, "-m", "phasefit", *ours, "--", *map(str, command)]


def record(folder, *command, options=(), **popen):
    line = record_line(folder, *command, options=options)
    return subprocess.run(line, capture_output=True, timeout=120, **popen)


def only_run(folder):
    runs = history.runs(folder)
    assert len(runs) == 1
    return runs.iloc[0]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
