"""Building and running the programs that the placement tests watch."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from phasefit.placement import hugepages, launch

HERE = Path(__file__).parent
MIB = 1 << 20
TIMEOUT_S = 300


def compiled(folder, source, *flags, compiler="gcc"):
    """The program or library made from a C file of this folder, or from C text."""
    if not source.endswith(".c"):
        (folder / "program.c").write_text(source)
        source = folder / "program.c"
    target = folder / Path(source).stem
    subprocess.run([compiler, "-O1", "-pthread", HERE / source, *flags, "-o", target], check=True)
    return target


def run(command, added=None, **options):
    environment = os.environ | (added or {})
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_S} | options
    return subprocess.run(command, env=environment, **options)


def output(command, added=None, **options):
    done = run(command, added, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reports(path):
    """The report's lines, each as a dict."""
    lines = [dict(w.split("=") for w in line.split()) for line in path.read_text().splitlines()]
    return [{k: v if k == "program" else int(v) for k, v in line.items()} for line in lines]


def on_ranks(count, code, preloaded=False):
    """Run Python code on several ranks, which give way to each other when they wait."""
    pytest.importorskip("mpi4py")
    launcher = launch.on_this_node(count, "shared-memory")
    launcher += ["--mca", "mpi_yield_when_idle", "1"]
    program = [code] if isinstance(code, Path) else ["-c", textwrap.dedent(code)]
    added = {"OMP_NUM_THREADS": "1"} | (hugepages.environment() if preloaded else {})
    # The launcher ends its ranks at the limit, so that a hang leaves nothing behind.
    launcher += ["--timeout", str(TIMEOUT_S - 20)]
    return run([*launcher, sys.executable, *program], added)


def require_debian(*packages):
    """Skip the test unless these Debian packages are installed, as .ci/run installs them."""
    if shutil.which("dpkg-query") is None:
        pytest.skip(f"needs Debian's {' '.join(packages)}")
    status = ["dpkg-query", "-Wf", "${db:Status-Status}"]
    if missing := [name for name in packages if run([*status, name]).stdout != "installed"]:
        pytest.skip(f"needs: apt-get install {' '.join(missing)}")
