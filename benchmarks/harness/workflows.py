"""Runs small workflows as a user would, and gives them a past."""

import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from phasefit import history

PATIENCE_S = 600
MB = 10**6

# `hold 10:1 200:0.5` keeps 10 MB for a second, then 200 MB for half a second. It enters each change
# in a ledger, which tells what was really held without trusting phasefit's own measurements.
HOLD = f"""\
#!{sys.executable} -IS
import mmap, os, sys, time
for step in sys.argv[1:]:
    megabytes, seconds = map(float, step.split(":"))
    end = time.monotonic() + seconds
    with open("ledger", "a") as ledger:
        print(os.getpid(), megabytes, file=ledger)
    with mmap.mmap(-1, int(megabytes * 1e6) + 1, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        time.sleep(max(end - time.monotonic(), 0))
with open("ledger", "a") as ledger:
    print(os.getpid(), 0, file=ledger)
"""


@dataclass
class Workflow:
    folder: Path
    environment: dict[str, str] | None = None

    @classmethod
    def of(cls, folder, snakefile, files=(), environment=None):
        workflow = cls(folder, environment)
        for name, text in {"Snakefile": snakefile, "hold": HOLD, **dict(files)}.items():
            workflow.write(name, text)
        (folder / "hold").chmod(0o755)
        return workflow

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def read(self, name):
        return (self.folder / name).read_text()

    def start(self, *arguments, plain=False, prefix=(), **settings):
        program = ["snakemake"] if plain else ["phasefit", "snakemake"]
        return subprocess.Popen(
            [*prefix, sys.executable, "-m", *program, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (self.environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **settings,
        )

    def run(self, *arguments, status=0, **settings):
        """What the run printed."""
        return finish(self.start(*arguments, **settings), status)

    def runs(self, rule=None):
        runs = history.runs(self.folder / ".phasefit")
        return runs if rule is None else runs[runs.rule == rule]

    def take_ledger(self):
        """The most MB and the most jobs held at once, since the last call."""
        entries = [line.split() for line in self.read("ledger").splitlines()]
        (self.folder / "ledger").unlink()
        last = {pid: index for index, (pid, _) in enumerate(entries)}
        held, most_mb, most_jobs = {}, 0, 0
        for index, (pid, megabytes) in enumerate(entries):
            held[pid] = float(megabytes)
            most_mb, most_jobs = max(most_mb, sum(held.values())), max(most_jobs, len(held))
            if index == last[pid]:  # It ended, or was killed before its next step.
                del held[pid]
        return most_mb, most_jobs

    def await_file(self, name):
        wait_until(lambda: (self.folder / name).exists() and self.read(name), name)
        return self.read(name)


def finish(process, status=0):
    try:
        output, _ = process.communicate(timeout=PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    assert process.returncode == status, output
    return output


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
