import pytest

from phasefit import history
from tests.history.made_up import MIB, add_run


def test_each_phase_has_its_demands_and_label(tmp_path):
    stretches = [
        {"seconds": 30, "mib": 100, "cores": 0.2, "mb_per_s": 200},
        {"seconds": 60, "mib": 900, "cores": 4},
        {"seconds": 40, "mib": 900, "gpu_mib": 2000, "gpu_util": 0.9},
        {"seconds": 20, "mib": 50, "cores": 0},
    ]
    add_run(tmp_path, stretches)
    phases = history.phases(tmp_path)
    assert list(phases.label) == ["I/O-bound", "CPU-bound", "GPU-bound", "idle"]
    assert list(phases.end_s) == [30, 90, 130, 150]
    assert list(phases.peak_mem_bytes / MIB) == [100, 900, 900, 50]
    assert list(phases.cpu_cores) == pytest.approx([0.2, 4, 1, 0])


def test_a_trifling_change_is_no_phase(tmp_path):
    add_run(tmp_path, [{"seconds": 50, "mib": 1000}, {"seconds": 50, "mib": 1005, "cores": 0.97}])
    assert len(history.phases(tmp_path)) == 1


def test_the_climb_to_a_peak_is_not_charged_to_the_phase_before(tmp_path):
    climb = [{"seconds": 1, "mib": mib} for mib in (200, 400, 600, 800)]
    add_run(tmp_path, [{"seconds": 100, "mib": 100}, *climb, {"seconds": 100, "mib": 1000}])
    assert history.phases(tmp_path).peak_mem_bytes.iloc[0] == 100 * MIB


def test_a_restless_job_has_few_phases_and_keeps_its_peak(tmp_path):
    add_run(tmp_path, [{"seconds": 20, "mib": 100 + 900 * (i % 2) + i} for i in range(60)])
    phases = history.phases(tmp_path)
    assert len(phases) <= 16 and phases.peak_mem_bytes.max() == 1059 * MIB


@pytest.mark.parametrize("named", [False, True])
def test_phases_align_across_runs_and_scale_with_the_input(named, tmp_path):
    for size in (1, 2, 3, 4, 5):
        stretches = [
            {"seconds": 10 * size, "mib": 100, "cores": 0.1, "mb_per_s": 50},
            {"seconds": 30 * size, "mib": 500 * size, "cores": 4},
            {"seconds": 20, "mib": 50},
        ]
        if named:
            stretches = [s | {"name": n} for s, n in zip(stretches, "xyz", strict=True)]
        elif size == 3:  # This run alone splits its middle phase in two.
            stretches[1:2] = [stretches[1] | {"seconds": 45, "cores": cores} for cores in (3, 5)]
        add_run(tmp_path, stretches, input_bytes=size * 1000)
    profile = history.profile("a", 10_000, tmp_path)
    assert list(profile.label) == ["I/O-bound", "CPU-bound", "CPU-bound"]
    assert list(profile.duration_s) == pytest.approx([100, 300, 20], rel=0.02)
    assert list(profile.peak_mem_bytes / MIB) == pytest.approx([100, 5000, 50], rel=0.02)


def test_an_unknown_rule_is_named(tmp_path):
    add_run(tmp_path)
    with pytest.raises(ValueError, match=r"'b'\. Its rules: a"):
        history.profile("b", directory=tmp_path)
