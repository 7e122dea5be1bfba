"""Runs one of the programs in benchmarks/ as a job."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from phasefit.errors import InputError
from phasefit.files import StrPath
from phasefit.study.config import pipeline_folder
from phasefit.study.job import log
from phasefit.tables import Schema

NOT_RUN = Schema("not_run", 1, {})


def run(output: StrPath, program: str, options: Mapping[str, object], needs: str = "") -> None:
    """Run a program with `options` as its flags.

    If the option that it `needs` is not set, an empty table with that reason is written instead.
    """
    if needs and not options.get(needs):
        NOT_RUN.write(output, [], not_run=f"the config gives no benchmarks > {needs}.")
        return
    flags = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value
    ]
    search_path = filter(None, [str(pipeline_folder()), os.environ.get("PYTHONPATH")])
    ran = subprocess.run(
        [sys.executable, "-m", f"benchmarks.{program}", f"--output={Path(output)}", *flags],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
        capture_output=True,
        text=True,
    )
    log.info("%s", ran.stdout + ran.stderr)
    if ran.returncode:
        last_line = ran.stderr.strip().rpartition("\n")[2] or f"exit status {ran.returncode}"
        raise InputError(f"benchmarks.{program} failed: {last_line}")
