"""NVIDIA's own Python binding, run against a fake of the driver's library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from phasefit import history
from tests.monitor.recorded import only_run, record

NOT_AVAILABLE = 2**64 - 1


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True
    )
    return folder


@pytest.fixture
def driver(library, tmp_path):
    return os.environ | {
        "LD_LIBRARY_PATH": str(library),
        "FAKE_GPU_PROCESSES": str(tmp_path / "list"),
    }


def test_only_the_jobs_own_use_is_recorded(driver, tmp_path):
    script = f"printf '1 1 999\\n1 %s {2**30}\\n' $$ > $FAKE_GPU_PROCESSES; sleep 3"
    record(tmp_path, "sh", "-c", script, env=driver)
    assert only_run(tmp_path).peak_gpu_mem_bytes == 2**30
    assert history.samples(tmp_path).gpu_util.max() == 0.8
    assert history.phases(tmp_path).label.iloc[-1] == "GPU-bound"


def test_a_broken_driver_leaves_the_rest_measured(driver, tmp_path):
    done = record(tmp_path, "sleep", "0.5", env=driver | {"FAKE_GPU_BROKEN": "1"})
    assert (done.returncode, done.stderr) == (0, b"")
    assert only_run(tmp_path).peak_mem_bytes > 0
    assert history.samples(tmp_path).gpu_mem_bytes.isna().all()


@pytest.mark.parametrize(
    ("listed", "setup", "reading"),
    [
        ("1 1 999", "", "(0, 0.0)"),
        ("3 {pid} 500", "", "(500, None)"),
        ("-1 {pid} 300", "", "(300, 0.8)"),
        ("-1 {pid} 300 1 {pid} 300", "", "(300, 0.8)"),
        (f"1 {{pid}} {NOT_AVAILABLE}", "", "(0, 0.8)"),
        ("1 9999999 700", "gpus._in_container = True", "(0, 0.0)"),
        ("1 9999999 700", "gpus._in_container = True; held = open('nvidiactl', 'w')", "(700, 0.8)"),
    ],
    ids=[
        "another's",
        "MIG slice",
        "MPS",
        "listed twice",
        "no size",
        "container, idle",
        "container",
    ],
)
def test_readings(listed, setup, reading, driver, tmp_path):
    script = f"""
import os, pathlib
from phasefit.monitor.gpu import Gpus
gpus = Gpus()
{setup}
pathlib.Path('list').write_text({listed!r}.format(pid=os.getpid()))
print(gpus.read({{os.getpid()}}))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env=driver, cwd=tmp_path)
    assert printed.decode().strip() == reading
