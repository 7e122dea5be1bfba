"""The pipeline outside the checkout: from a wheel, from a git URL, and as another's module."""

import os
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from tests.pipeline.checkout import ROOT, SMALL

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
ANSWER = "results/answers/graphs/bfs/tiny.parquet"


def succeed(*command, folder, **variables):
    ran = subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def test_the_installed_package_does_the_main_job(tmp_path):
    succeed(*PIP, "wheel", *OFFLINE, ROOT, folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    site, work = tmp_path / "site", tmp_path / "work"
    succeed(*PIP, "install", *OFFLINE, "--target", site, wheel, folder=tmp_path)
    work.mkdir()
    printed = succeed(
        sys.executable, site / "bin/phasefit", "run", "--configfile", SMALL,
        "--config", "tables=[]", folder=work, PYTHONPATH=str(site),
    )  # fmt: skip
    assert not printed
    assert pd.read_parquet(work / ANSWER).filter(like="hops").max(axis=None) > 1
    assert "does not run from a git checkout" in (work / "results/report.html").read_text()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git checkout")
def test_a_git_url_gives_a_wheel_with_every_source_file(tmp_path):
    succeed(*PIP, "wheel", *OFFLINE, f"git+{ROOT.as_uri()}", folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    tracked = succeed("git", "ls-tree", "-r", "--name-only", "HEAD", folder=ROOT).splitlines()
    pipeline = ("Snakefile", "benchmarks/", "config/", "envs/", "scripts/", "slurm/", "workflow/")
    assert {name[4:] for name in tracked if name.startswith("src/")} <= packed
    assert {f"phasefit/pipeline/{name}" for name in tracked if name.startswith(pipeline)} <= packed


def test_another_workflow_imports_ours_as_a_module(tmp_path):
    shutil.copy(SMALL, tmp_path / "study.yaml")
    (tmp_path / "Snakefile").write_text(
        'configfile: "study.yaml"\n'
        "from phasefit import snakefile\n"
        "module phasefit:\n"
        "    snakefile: snakefile()\n"
        "    config: config\n"
        "use rule * from phasefit as phasefit_*\n"
    )
    succeed(sys.executable, "-m", "snakemake", "--cores=2", ANSWER, folder=tmp_path)
    assert pd.read_parquet(tmp_path / ANSWER).filter(like="hops").max(axis=None) > 1
