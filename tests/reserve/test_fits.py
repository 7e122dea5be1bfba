import pytest

from phasefit.reserve import Declared, Fits, Kill
from tests.history.made_up import MIB, add_run

DECLARED = Declared(mem_bytes=8000 * MIB, time_s=3600, threads=8)
WORK = [
    {"seconds": 40, "mib": 100, "cores": 1},
    {"seconds": 20, "mib": 1000, "cores": 2.9, "gpu_mib": 500},
]
JOB = {"input_bytes": 1000, "code_hash": "old", "reserved_threads": 8}


@pytest.fixture
def folder(tmp_path):
    for _ in range(5):
        add_run(tmp_path, WORK, declared_mem_bytes=DECLARED.mem_bytes, **JOB)
    return tmp_path


def reserve(folder, rule="a", declared=DECLARED, code_hash="old", **options):
    return Fits.from_history(folder).reserve(rule, 1000, declared, code_hash, **options)


def test_every_resource_is_fitted_with_a_reason(folder):
    fitted = reserve(folder)
    assert 1000 * MIB < fitted.memory.value < 1150 * MIB and "5 runs" in fitted.memory.reason
    assert 80 < fitted.time_s.value < 120 and "60 s" in fitted.time_s.reason
    assert 500 * MIB < fitted.gpu_memory.value < 600 * MIB
    assert fitted.threads.value == 3 and "2.9 cores" in fitted.threads.reason
    assert fitted.phased.at(5) < 150 * MIB and fitted.expected_s == pytest.approx(60)
    assert fitted.cores.cores[[0, -1]] == pytest.approx([1, 2.9])


def test_a_rule_without_history_gets_what_it_declared(folder):
    fitted = reserve(folder, rule="new")
    assert (fitted.memory.value, fitted.time_s.value, fitted.threads.value) == (8000 * MIB, 3600, 8)
    assert reserve(folder, rule="new", declared=Declared()).memory.value is None


def test_a_fit_does_not_change_with_the_history(folder):
    fits = Fits.from_history(folder)
    add_run(folder, [{"seconds": 9, "mib": 5000}], **JOB)
    assert fits.reserve("a", 1000).memory.value < 1150 * MIB < reserve(folder).memory.value


def test_new_code_starts_from_the_declared_and_then_follows_its_own_runs(folder):
    assert reserve(folder, code_hash="new").memory.value == 8000 * MIB
    add_run(folder, [{"seconds": 9, "mib": 200}], **JOB | {"code_hash": "new"})
    assert reserve(folder, code_hash="new").memory.value < 400 * MIB


def test_declaring_more_than_before_is_heeded(folder):
    assert reserve(folder, declared=Declared(20_000 * MIB)).memory.value == 20_000 * MIB


def test_a_kill_raises_only_what_ran_out(folder):
    usual = reserve(folder)
    short_of_memory = reserve(folder, kills=[Kill("memory", usual.memory.value)])
    assert short_of_memory.memory.value >= DECLARED.mem_bytes
    assert short_of_memory.time_s == usual.time_s
    short_of_time = reserve(folder, kills=[Kill("time", 3600)])
    assert short_of_time.time_s.value > 3600 and short_of_time.memory == usual.memory


def test_kills_are_remembered_and_failures_are_not(folder):
    usual = reserve(folder)
    add_run(folder, [{"seconds": 900, "mib": 7000}], status="failed", **JOB)
    assert (reserve(folder).memory, reserve(folder).time_s) == (usual.memory, usual.time_s)
    add_run(folder, WORK, status="out_of_memory", reserved_mem_bytes=2000 * MIB, **JOB)
    assert reserve(folder).memory.value > 2000 * MIB and reserve(folder).time_s == usual.time_s
    add_run(folder, WORK, status="timeout", reserved_time_s=300, **JOB)
    assert reserve(folder).time_s.value > 300


def test_runs_that_filled_their_few_threads_do_not_keep_them_few(tmp_path):
    add_run(tmp_path, [{"seconds": 9, "mib": 9, "cores": 2}], **JOB | {"reserved_threads": 2})
    assert reserve(tmp_path).threads.value == 8
