"""Memory that no process shows is counted from the job's cgroup, or else the peak is marked."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from phasefit.monitor import Follower, Job, Recording, cgroup, journal, proc
from phasefit.monitor.tmpfs import MemoryFiles
from tests.monitor.recorded import only_run, record, record_line

MIB = 2**20
# The kernel reaps the child, so its peak is in no parent's account.
UNSEEN_SPIKE = """
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
time.sleep(0.6)
done = os.pipe()
if os.fork() == 0:
    b"x" * 2**27
    os._exit(0)
os.close(done[1])
os.read(done[0], 1)
time.sleep(0.3)
"""

# A neighbour that fills /dev/shm puts a peak in doubt, so these tests take turns.
pytestmark = pytest.mark.xdist_group("shared_memory")


@pytest.fixture
def enter_new_cgroup():
    """A function that moves its caller into a new cgroup below this process's."""
    version, parent = cgroup.locate()
    if version != "v1" or not os.access(parent, os.W_OK):
        pytest.skip("needs a memory cgroup of version 1 that can be divided")
    folder = Path(parent, f"phasefit-test-{os.getpid()}")
    folder.mkdir()
    yield lambda: (folder / "cgroup.procs").write_text("0")
    folder.rmdir()


def test_a_cgroup_of_its_own_shows_what_no_process_does(tmp_path, enter_new_cgroup):
    record(tmp_path, sys.executable, "-S", "-c", UNSEEN_SPIKE, preexec_fn=enter_new_cgroup)
    run = only_run(tmp_path)
    assert 128 * MIB < run.peak_mem_bytes < 145 * MIB and not run.peak_may_be_low


def test_page_cache_is_not_counted_from_the_cgroup(tmp_path, enter_new_cgroup):
    script = "head -c 100M /dev/zero > file; sleep 0.3; rm file; sleep 0.2"
    if subprocess.check_output(["stat", "-fc%T", tmp_path]).strip() == b"tmpfs":
        pytest.skip("the temporary folder is in memory")
    record(tmp_path, "sh", "-c", script, cwd=tmp_path, preexec_fn=enter_new_cgroup)
    assert only_run(tmp_path).peak_mem_bytes < 16 * MIB


def test_a_neighbour_in_the_cgroup_is_not_counted(tmp_path, enter_new_cgroup):
    line = record_line(tmp_path, "sh", "-c", "echo; read _; sleep 0.3")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "preexec_fn": enter_new_cgroup}
    hold = (
        "import os, sys; held = b'x' * 2**26; os.write(os.memfd_create(''), held); "
        "print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen(line, **pipes) as job:
        job.stdout.readline()
        with subprocess.Popen([sys.executable, "-S", "-c", hold], **pipes) as neighbour:
            neighbour.stdout.readline()
            job.communicate(b"\n")
    assert only_run(tmp_path).peak_mem_bytes < 16 * MIB


def test_version_2_counts_what_cannot_be_reclaimed(tmp_path, monkeypatch):
    def show(anonymous, cache, peak):
        stat = f"anon {anonymous}\nfile {cache + 30}\npagetables 5\nshmem 30\nanon_thp 77\n"
        (tmp_path / "memory.stat").write_text(stat)
        (tmp_path / "memory.current").write_text(str(anonymous + cache + 35))
        (tmp_path / "memory.peak").write_text(str(peak))

    monkeypatch.setattr(cgroup, "locate", lambda: ("v2", str(tmp_path)))
    (tmp_path / "cgroup.procs").touch()
    show(anonymous=100, cache=500, peak=700)
    own = cgroup.OwnCgroup(charge := cgroup.Charge(), os.getpid())
    show(anonymous=300, cache=900, peak=2235)
    charge.update()
    assert (own.held(), own.spike(io_bytes=400), charge.shared) == (200, 1000, 30)
    assert own.spike(io_bytes=0) == 0


def test_without_a_cgroup_of_its_own_unreaped_children_mark_the_peak(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):  # A neighbour in the cgroup.
        record(tmp_path, sys.executable, "-S", "-c", UNSEEN_SPIKE)
    assert only_run(tmp_path).peak_may_be_low


def test_work_handed_to_srun_marks_the_peak(tmp_path):
    record(tmp_path, shutil.copy(shutil.which("sleep"), tmp_path / "srun"), "0.5")
    assert only_run(tmp_path).peak_may_be_low


def test_many_small_files_in_memory_add_up(tmp_path):
    folder = Path(f"/dev/shm/phasefit-test-{os.getpid()}")
    folder.mkdir()
    try:
        record(tmp_path, "sh", "-c", "head -c 96M /dev/zero | split -b 1M; sleep 0.5", cwd=folder)
    finally:
        shutil.rmtree(folder)
    run = only_run(tmp_path)
    assert run.peak_mem_bytes > 80 * MIB or run.peak_may_be_low


def test_a_file_in_memory_that_nothing_wrote_to_counts(tmp_path):
    path = Path(f"/dev/shm/phasefit-test-{os.getpid()}")
    try:
        record(tmp_path, "sh", "-c", f"sleep 0.5; fallocate -l 200M {path}; sleep 0.5")
    finally:
        path.unlink()
    assert only_run(tmp_path).peak_mem_bytes > 190 * MIB


def test_a_process_that_proc_hides_is_alive_and_noticed(monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name, read = proc.identity(child.pid), proc.read

        def hiding(path):
            if path.startswith((f"/proc/{child.pid}/", "/proc/loadavg")):
                raise PermissionError(errno.EPERM, "Operation not permitted")
            return read(path)

        monkeypatch.setattr(proc, "read", hiding)
        tree = proc.Tree(os.getpid())
        assert child.pid not in {process.pid for process in tree.read()}
        assert tree.has_hidden and proc.is_alive(name)
    assert not proc.is_alive(name)


def test_a_journal_is_opened_once_and_again_after_a_stale_handle(tmp_path, monkeypatch):
    with Recording(Job("a"), tmp_path) as recording:
        follower = Follower(tmp_path, recording.run_id)
        writer, opened, real_open = journal.Writer(str(follower.path)), [], os.open
        monkeypatch.setattr(os, "open", lambda *a: opened.append(real_open(*a)) or opened[-1])
        for second in (1, 2):
            writer.append([second, 5, 0.0, 0, 0, None, None])
        assert len(opened) == 1
        os.close(opened[0])
        with pytest.raises(OSError):
            writer.append([3, 6, 0.0, 0, 0, None, None])
        writer.append([3, 7, 0.0, 0, 0, None, None])
        writer.close()
        monkeypatch.undo()
    follower.poll()
    assert follower.mem_bytes == [5, 5, 7]


@pytest.mark.parametrize(
    ("totals_mib", "counted_mib"),
    [([200], 200), ([200] * 3, 200), ([80, 200], 200), ([200, 50], 50), ([200] * 20, 0)],
)
def test_a_file_counts_when_its_makers_time_shows_a_few_readings_later(totals_mib, counted_mib):
    files = MemoryFiles(0)
    for total_mib in totals_mib:
        files.update([], total_mib * MIB, 0, 0)
    files.update([], totals_mib[-1] * MIB, 0, 0.02)
    assert files.bytes_beyond(0) + files.uncertain_bytes == counted_mib * MIB
