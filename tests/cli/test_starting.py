"""A command loads only what it uses, and says so when it needs an extra that is not installed."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest

from phasefit import history

NUMERICAL = {"numpy", "pandas", "pyarrow", "scipy", "sklearn", "matplotlib", "networkx"}
COMPILERS = {"numba", "llvmlite"}


def phasefit(*arguments, **options):
    """What the command printed, and the top-level packages that it and its children imported."""
    environment = options.pop("env", os.environ) | {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [sys.executable, "-m", "phasefit", *arguments]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    imports = [line for line in ran.stderr.splitlines() if line.startswith("import time:")]
    assert ran.returncode == 0, set(ran.stderr.splitlines()) - set(imports)
    return ran.stdout, {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}


def test_version_is_that_of_the_installed_package():
    printed, imported = phasefit("--version")
    assert printed == f"phasefit {version('phasefit')}\n"
    assert "typer" not in imported


@pytest.mark.parametrize("command", ["--help", "init"])
def test_a_light_command_imports_no_heavy_library(command, tmp_path):
    _, imported = phasefit(command, cwd=tmp_path)
    assert "typer" in imported
    assert not imported & {*NUMERICAL, *COMPILERS, "snakemake"}


def test_fitting_a_workflow_needs_no_compiler(tmp_path):
    (tmp_path / "Snakefile").write_text('rule:\n  output: "a"\n  shell: "echo > {output}"\n')
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "which"):  # Snakemake's own needs.
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    bare = os.environ | {"PATH": str(tmp_path / "bin"), "PHASEFIT_CACHE": str(tmp_path / "cache")}
    _, fitting = phasefit("snakemake", "--cores=1", cwd=tmp_path, env=bare)
    _, reporting = phasefit("report", cwd=tmp_path, env=bare)
    assert len(history.runs(tmp_path / ".phasefit")) == 1
    assert "snakemake" in fitting and not (fitting | reporting) & {*COMPILERS, "sklearn"}
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("absent", "use", "extra"),
    [
        ("mpi4py", "phasefit.placement.Message", "mpi"),
        ("cupy", "graph.bfs(g, 1, device='cuda')", "cuda12"),
        ("igraph", "import phasefit.study.baselines.forms as forms; forms._igraph(g)", "igraph"),
    ],
)
def test_a_missing_extra_is_named(absent, use, extra):
    script = (
        f"import sys; sys.modules['{absent}'] = None\n"
        "import phasefit; from phasefit import graph; g = graph.Graph.from_edges([1], [2])\n"
    )
    ran = subprocess.run([sys.executable, "-c", script + use], capture_output=True, text=True)
    assert f"phasefit[{extra}]" in ran.stderr.splitlines()[-1]
