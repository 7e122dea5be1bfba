import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import reserving
from phasefit.reserve import MemoryModel
from phasefit.reserve.timing import area

GB = 1e9
EARLY_PEAK, LATE_PEAK = [1, 0.1, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.1, 1]


def taught(count, peak=lambda size: 4 * GB, shape=(1,), model=None, unit=1):
    """A model of runs that take 100 s for each GB of input, which is between 1 and 2 GB."""
    random, model = np.random.default_rng(count), model or MemoryModel()
    for size in [1, 2, *random.uniform(1, 2, count)][:count]:
        edges = np.linspace(0, 100 * size * random.uniform(0.97, 1.03), len(shape) + 1)
        memory = peak(size * GB) * random.uniform(0.98, 1) * np.array(shape)
        model.observe(size * GB * unit, edges * unit, memory * unit)
    return model


def flat(model, size=1.5 * GB, declared=1000 * GB, **options):
    (amount,) = model.plan(size, declared, phased=False, **options).bytes
    return amount


def test_without_history_the_declared_amount_holds_throughout():
    plan = MemoryModel().plan(GB, 8 * GB)
    assert (list(plan.starts_s), list(plan.bytes)) == ([0], [8 * GB])
    assert "declared" in plan.reason


def test_the_margin_shrinks_as_runs_agree():
    few, some, many = (flat(taught(count), GB) for count in (1, 5, 100))
    assert 1.6 * 4 * GB > few > some > many > 4 * GB
    assert few > 1.3 * 4 * GB and many < 1.03 * 4 * GB


def test_memory_follows_the_input_and_says_so():
    model = taught(40, lambda size: 3 * size)
    assert 3.3 * GB < flat(model, 1.1 * GB) < 3.5 * GB
    assert flat(model, 20 * GB) > 60 * GB
    assert "10 times the largest" in model.plan(20 * GB, 1000 * GB).reason


def test_a_far_larger_input_gets_more_but_only_up_to_the_declared_amount():
    model = taught(40)
    assert flat(model, 2.1 * GB) < 4.4 * GB and flat(model, 50 * GB) > 12 * GB
    assert flat(model, 50 * GB, declared=8 * GB) == 8 * GB
    assert flat(model, declared=2 * GB) > 4 * GB


def test_sizes_that_hardly_differ_give_no_wild_slope():
    model = MemoryModel()
    for extra, peak in [(0, 1.0), (1, 1.1), (2, 1.2)]:
        model.observe(9700 + extra, [0, 10], [peak * GB])
    assert flat(model, 12_000) < 10 * GB


@pytest.mark.parametrize(("now", "runs"), [(1 * GB, 8), (10 * GB, 3)])
def test_recent_runs_count_after_a_change_of_behaviour(now, runs):
    model = taught(runs, lambda size: now, model=taught(300))
    assert now < flat(model) < 1.4 * now
    assert "behaviour changed" in model.plan(1.5 * GB, 1000 * GB).reason


def test_a_killed_run_is_a_lower_bound():
    model = taught(20)
    usual = flat(model)
    model.observe(1.5 * GB, [0, 1], [0.1 * GB], complete=False)
    assert flat(model) == usual
    model.observe(1.5 * GB, [0, 1], [6 * GB], complete=False)
    assert min(model.plan(1.5 * GB, 1000 * GB).bytes) > 7 * GB


@pytest.mark.parametrize("count", [0, 20])
def test_retries_reach_a_far_larger_need_quickly(count):
    model, failed = taught(count), []
    while (plan := model.plan(1.5 * GB, 4 * GB, failed=failed)).at(10) < 40 * GB:
        failed.append((plan, 10.0))
        assert len(failed) <= 4


@pytest.mark.parametrize("shape", [EARLY_PEAK, LATE_PEAK, [1, 0.1, 0.1, 0.1, 1]])
def test_steps_cover_a_run_for_far_less_than_its_peak(shape):
    plan = taught(30, shape=shape).plan(1.5 * GB, 16 * GB)
    for second in range(150):
        assert plan.at(second) >= 4 * GB * shape[second // 30]
    assert area(plan.starts_s, plan.bytes, 150) < 1.6 * 4 * GB * 150 * np.mean(shape)


def test_a_peak_that_came_early_moves_the_step_and_not_the_level():
    model = taught(30, shape=LATE_PEAK)
    first = model.plan(1.5 * GB, 16 * GB)
    second = model.plan(1.5 * GB, 16 * GB, failed=[(first, 50.0)])
    assert second.at(0) < GB and second.at(50) == first.bytes.max()


def test_a_running_job_is_replanned_from_what_it_has_used():
    early, late = taught(30, shape=EARLY_PEAK), taught(30, shape=LATE_PEAK)
    past_its_peak = early.plan(1.5 * GB, 16 * GB, so_far=([0, 20, 26], [3.9 * GB, 0.39 * GB]))
    assert past_its_peak.at(10) >= 3.9 * GB and past_its_peak.at(30) < GB
    slow = early.plan(1.5 * GB, 16 * GB, so_far=([0, 60], [3.9 * GB]))
    assert slow.at(61) > 4 * GB
    overdue = late.plan(1.5 * GB, 16 * GB, so_far=([0, 300], [0.39 * GB]))
    assert overdue.at(330) > 4 * GB
    outgrown = late.plan(1.5 * GB, 16 * GB, so_far=([0, 5], [9 * GB]))
    assert outgrown.at(6) > 9 * GB


def test_plans_do_not_depend_on_units():
    plain, scaled = (
        taught(30, lambda size: size, LATE_PEAK, unit=unit).plan(2.5 * GB * unit, 16 * GB * unit)
        for unit in (1, 1024)
    )
    assert scaled.bytes == pytest.approx(plain.bytes * 1024)
    assert scaled.starts_s == pytest.approx(plain.starts_s * 1024)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ((-1, [0, 1], [1]), "input_bytes"),
        ((1, [0, 1], [1, 2]), "one longer"),
        ((1, [1, 0], [1]), "edges_s"),
        ((1, [0, 1], [np.nan]), "mem_bytes"),
        ((1, [0], []), "mem_bytes"),
    ],
)
def test_a_bad_run_is_refused(arguments, named):
    with pytest.raises(ValueError, match=named):
        MemoryModel().observe(*arguments)


AMOUNTS = st.integers(0, 10**13)
RUNS = st.tuples(AMOUNTS, st.floats(0, 1e6), st.lists(AMOUNTS, min_size=1, max_size=5))


@pytest.mark.filterwarnings("error")
@given(st.lists(RUNS, max_size=40), AMOUNTS, st.none() | RUNS)
def test_any_history_gives_a_valid_plan(runs, size, running):
    def series(run):
        return np.linspace(0, run[1], len(run[2]) + 1), run[2]

    model = MemoryModel()
    for run in runs:
        model.observe(run[0], *series(run))
    plan = model.plan(size, GB, so_far=running and series(running))
    assert plan.starts_s[0] == 0 and (np.diff(plan.starts_s) > 0).all()
    assert np.isfinite(plan.bytes).all() and (plan.bytes > 0).all() and plan.reason


def test_real_traces_waste_less_than_the_published_policies(reference_data):
    policies = ["largest seen × 1.2", "k-Segments", "phasefit flat", "phasefit phased"]
    rows = pd.DataFrame(reserving.replay(reserving.series(reference_data / "traces"), policies, 1))
    total = rows.groupby("policy").sum(numeric_only=True)
    waste = total.wasted_gib_h
    assert waste["phasefit phased"] < 0.8 * waste["k-Segments"]
    assert waste["phasefit flat"] < 0.8 * waste["largest seen × 1.2"]
    assert (total.killed_attempts / total.jobs)[policies[2:]].max() <= 0.02


def test_a_few_runs_whose_peak_moves_a_little_still_get_steps():
    model = MemoryModel()
    for start_s in (60, 66, 63):
        model.observe(0, [0, start_s, start_s + 20, 100], [1e8, 1e9, 1e8])
    plan = model.plan(0, 2e9)
    assert plan.at(10) < 2e8 and plan.at(70) >= 1e9
