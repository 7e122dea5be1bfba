import os
import sys

import pytest

from benchmarks import monitoring_workloads as workloads
from phasefit import history
from phasefit.monitor import proc, totals
from tests.monitor.recorded import only_run, record

# A neighbour that fills /dev/shm puts a peak in doubt, so these tests take turns.
pytestmark = pytest.mark.xdist_group("shared_memory")


def _has_perf_counters():
    return bool(totals._CpuCounter([proc.Process(os.getpid())], 0)._descriptors)


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_peak_memory_and_cpu_time_are_within_five_percent(name, tmp_path):
    # In a shared cgroup, another program's growth rightly marks a peak as possibly low. A fault of
    # the monitor's would mark it every time.
    for attempt in range(3):
        folder, truth = tmp_path / str(attempt), tmp_path / f"truth{attempt}"
        assert record(folder, *workloads.command(name, truth)).returncode == 0
        run = only_run(folder)
        if not run.peak_may_be_low or name == "ignored_children":
            break
    peak, cpu_s = workloads.read_truth(truth)
    assert run.peak_mem_bytes == pytest.approx(peak, rel=0.05)
    if name != "ignored_children" or _has_perf_counters():
        assert run.cpu_s == pytest.approx(cpu_s, rel=0.05)
    assert not run.peak_may_be_low or name == "ignored_children"
    samples = history.samples(folder)
    assert samples.mem_bytes.max() == run.peak_mem_bytes
    assert samples.cpu_cores @ samples.duration_s == pytest.approx(run.cpu_s)


def test_a_spike_lies_where_it_happened(tmp_path):
    script = "import time; time.sleep(1); len(b'x' * 2**28); time.sleep(1)"
    record(tmp_path, sys.executable, "-S", "-c", script)
    samples, run = history.samples(tmp_path), only_run(tmp_path)
    high = samples[samples.mem_bytes > 2**27]
    assert 0.8 < high.t_s.min() <= high.t_s.max() < run.wall_s - 0.8


def test_a_spawning_parent_is_not_counted_twice(tmp_path):
    script = "import subprocess\nheld = b'x' * 2**28\nfor _ in range(300): subprocess.run('true')"
    record(tmp_path, sys.executable, "-S", "-c", script)
    assert only_run(tmp_path).peak_mem_bytes == pytest.approx(2**28, rel=0.08)


def test_bytes_written_by_children_are_counted(tmp_path):
    before = proc.Process(os.getpid()).write_bytes
    (tmp_path / "probe").write_bytes(bytes(2**20))
    if proc.Process(os.getpid()).write_bytes == before:
        pytest.skip("the temporary folder is on no disk")
    script = "for i in 1 2 3 4; do head -c 5000000 /dev/zero > $i; done"
    record(tmp_path, "sh", "-c", script, cwd=tmp_path)
    assert only_run(tmp_path).write_bytes == pytest.approx(20e6, rel=0.05)


def test_a_kernel_without_lists_of_children_gives_the_same_tree(monkeypatch):
    root = os.getppid()
    child = os.posix_spawnp("sleep", ["sleep", "60"], os.environ)
    try:
        monkeypatch.setattr(proc, "_LISTS_CHILDREN", False)
        scanned = {process.pid for process in proc.Tree(os.getpid()).read()}
        assert child in scanned and root not in scanned
    finally:
        os.kill(child, 9)
        os.waitpid(child, 0)
