"""The CPU's kernel cache, seen from separate processes as separate jobs see it."""

import os
import subprocess
import sys
from collections import namedtuple

import pytest

from phasefit.device import cache, cpu

GENERATED = """
from numba import njit
from helper import step

@njit(cache=True)
def advance(x):
    return step(x)
"""
JOB = f"""
from phasefit.device import cpu
advance = cpu.load({GENERATED!r}).advance
print(advance(1), advance(0.5), sum(advance.stats.cache_hits.values()))
"""
HELPER = """
from phasefit.device.cpu import jit
from constants import STRIDE

@jit
def step(x):
    return x + STRIDE
"""


@pytest.fixture
def start_job(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    (tmp_path / "constants.py").write_text("STRIDE = 1")

    def start(**variables):
        environment = os.environ | {"PHASEFIT_CACHE": str(tmp_path / "cache"), **variables}
        environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])
        command = [sys.executable, "-B", "-c", JOB]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return start


def output(job):
    return job.communicate()[0].split()


def test_entries_are_reused_only_while_cpu_code_and_bytes_are_the_same(start_job, tmp_path):
    unlike_nodes = [start_job(), start_job(NUMBA_CPU_NAME="generic")]
    assert [output(job) for job in unlike_nodes] == [["2", "1.5", "0"]] * 2
    entries = list((tmp_path / "cache/cpu").glob("advance-*"))
    assert len(entries) == 4
    assert output(start_job()) == ["2", "1.5", "2"]

    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-100])
    assert output(start_job()) == ["2", "1.5", "0"]

    (tmp_path / "constants.py").write_text("STRIDE = 10")
    assert output(start_job()) == ["11", "10.5", "0"]


def test_reordered_fields_of_an_argument_compile_anew(monkeypatch, tmp_path):
    monkeypatch.setenv("PHASEFIT_CACHE", str(tmp_path))

    def low_of(pair):
        return pair.low

    for fields in ("low high", "high low"):
        pair = namedtuple("Pair", fields)(low=1, high=2)
        assert cpu.jit(low_of)(pair) == 1


def test_the_folder_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("PHASEFIT_CACHE", raising=False)
    assert cache.folder() == tmp_path / "phasefit"
    monkeypatch.setenv("PHASEFIT_CACHE", str(tmp_path / "mine"))
    assert cache.folder() == tmp_path / "mine"


def test_a_cache_that_cannot_be_written_only_warns(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PHASEFIT_CACHE", str(tmp_path / "file"))
    source = "from phasefit.device.cpu import jit\n@jit\ndef double(x):\n    return 2 * x\n"
    with pytest.warns(UserWarning, match="Set PHASEFIT_CACHE"):
        assert cpu.load(source).double(4) == 8
