"""The GPU check keeps what it finds, whatever becomes of a step."""

import subprocess
import sys

import pytest

from benchmarks.gpu_check import summary
from benchmarks.gpu_check.runner import ROOT, Check, Options, Stage, Step
from benchmarks.gpu_check.stages import STAGES
from phasefit.results.gpu import GPU_CHECK

MEASURE_THEN_CRASH = """
import os, sys
from phasefit.results.gpu import GPU_CHECK
GPU_CHECK.write(sys.argv[-1], [{"case": "first", "implementation": "phasefit", "time_s": 0.5}])
os._exit(3)
"""


def python(name, code, **settings):
    return Step(name, (sys.executable, "-c", code), **settings)


def run(output, *steps, rehearse=False, only=""):
    check = Check(output, "a card", Options(rehearse, only, {}))
    return check.run("trial", Stage(lambda options, folder: steps)), GPU_CHECK.read(check.output)


def statuses(rows):
    return rows.dropna(subset="status").set_index("step").status.to_dict()


def test_a_crash_or_a_hang_hides_nothing_and_a_second_run_replaces_only_its_steps(tmp_path):
    output = tmp_path / "check.parquet"
    passed, rows = run(
        output,
        python("crashes", MEASURE_THEN_CRASH, measures=True),
        python("hangs", "import time; time.sleep(600)", limit_s=0.2),
        Step("absent", skip="no such tool"),
        python("works", "print('all is well')"),
    )
    expected = {"crashes": "failed", "hangs": "failed", "absent": "skipped", "works": "passed"}
    assert not passed and statuses(rows) == expected
    assert set(rows.card) == {"a card"} and rows.time_s.dropna().tolist() == [0.5]
    assert "all is well" in set(rows.detail)

    passed, rows = run(output, python("hangs", ""), python("works", "1 / 0"), only="hangs")
    assert passed and statuses(rows) == expected | {"hangs": "passed"} and len(rows) == 5


def test_a_rehearsal_keeps_no_time_and_has_a_file_of_its_own(tmp_path):
    output = tmp_path / "check.parquet"
    _, rows = run(output, python("crashes", MEASURE_THEN_CRASH, measures=True), rehearse=True)
    assert "first" in set(rows.case) and rows.time_s.isna().all() and not output.exists()


def test_the_table_gives_rates_and_ratios_on_the_same_sources():
    search = {"case": "bfs", "implementation": "phasefit", "edges": 6 * 10**8}
    ours = {"implementation": "phasefit", "time_s": 1e-3}
    lines = summary.table(
        [
            {"stage": "peers", "step": "grid", "status": "skipped", "detail": "none given"},
            ours | {"case": "copy", "bytes_moved": 2 * 10**9},
            ours | {"case": "sum", "bytes_moved": 10**9},
            search | {"source": 1, "time_s": 1e-3},
            search | {"source": 2, "time_s": 3e-3},
            search | {"source": 2, "time_s": 6e-3, "implementation": "gunrock"},
        ]
    )
    assert [" ".join(line.split()) for line in lines.splitlines()] == [
        "peers 1 skipped",
        "grid: none given",
        "copy 1.000 ms, 2000 GB/s",
        "sum 1.000 ms, 1000 GB/s (50% of a copy)",
        "bfs 2.000 ms, 300 GTEPS, gunrock takes 2×",
    ]


def test_the_stages_find_the_tests_that_need_a_gpu(tmp_path):
    names = {step.name for step in STAGES["kernels"].steps(Options(False, "", {}), tmp_path)}
    assert {"device/test_gpu.py", "graph/cuda/test_schedules.py"} <= names
    assert "device/test_cpu_cache.py" not in names


@pytest.mark.parametrize(
    ("stage", "complaint"),
    [("kernels", "--rehearse"), ("kernals", "no stage 'kernals'"), ("--only=x y", "no step")],
)
def test_it_refuses_to_start_without_a_card_or_a_stage(monkeypatch, stage, complaint):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, "-m", "benchmarks.gpu_check", stage]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and complaint in done.stderr and "Traceback" not in done.stderr
