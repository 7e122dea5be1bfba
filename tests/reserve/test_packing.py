import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phasefit.reserve.packing import Budget, Curve, Forecast, Node, Queue, Usage, guard

GRID = np.arange(0, 80) + 0.5


@st.composite
def curves(draw):
    starts = [0, *sorted(draw(st.sets(st.integers(1, 40), max_size=5)))]
    return Curve.of(starts, [draw(st.integers(0, 9)) for _ in starts])


def spiky(threads=1, **settings):
    """Ten seconds, with a peak of 100 in the fifth and sixth."""
    return Forecast(Curve.of([0, 4, 6], [10, 100, 10]), threads, duration_s=10, **settings)


def flat(level, threads=1, **settings):
    return Forecast(Curve.flat(level), threads, **settings)


def at(forecast, age_s, mem_bytes=10, **usage):
    return forecast.ahead(Usage(age_s, mem_bytes=mem_bytes, **usage))


@given(curves(), curves(), st.integers(0, 12))
def test_curves_agree_with_arithmetic_on_a_grid(one, other, number):
    values, others = one.at(GRID), other.at(GRID)
    assert (Curve.total([one, other]).at(GRID) == values + others).all()
    assert (one.after(number).at(GRID) == one.at(GRID + number)).all()
    assert (one.until(number + 1).at(GRID) == values * (number + 1 > GRID)).all()
    assert (one.at_least(5, number).at(GRID) == np.maximum(values, 5 * (number > GRID))).all()
    ahead = np.max([one.at(GRID + lead) for lead in range(number + 1)], axis=0)
    assert (one.early_by(number).at(GRID) == ahead).all()
    over = (values > 0) & (values + others > number)
    assert one.overload_s(other, number) == (math.inf if over[-1] else over.sum())


@pytest.mark.parametrize(("age_s", "fits"), [(0, False), (1.9, False), (2, True), (5, True)])
def test_a_job_starts_as_soon_as_the_peaks_miss_each_other(age_s, fits):
    assert Node(Budget(130, 8), [at(spiky(), age_s)]).fits(spiky().at_start) == fits


def test_a_job_without_history_gets_its_declared_amount_throughout():
    node = Node(Budget(130, 8), [at(flat(100), age_s=1000, mem_bytes=1)])
    assert not node.fits(spiky().at_start)
    assert node.fits(flat(30).at_start)


def test_an_overdue_job_keeps_its_memory():
    node = Node(Budget(130, 8), [at(flat(100, duration_s=10), age_s=50)])
    assert not node.fits(flat(100).at_start)


def test_a_job_larger_than_the_budget_runs_alone():
    assert Node(Budget(10, 1)).fits(flat(100, threads=4).at_start)


def test_idle_cores_are_lent_but_not_by_or_to_a_timed_job():
    profile = {"threads": 2, "cores": Curve.of([0, 3], [2, 0]), "duration_s": 9}
    job, timed = flat(1, **profile), flat(1, exclusive=True, **profile)
    budget = Budget(100, 2)
    assert not Node(budget, [at(job, 1)]).fits(job.at_start)
    assert Node(budget, [at(job, 3)]).fits(job.at_start)
    assert not Node(budget, [at(job, 3, cores=2)]).fits(job.at_start)
    assert not Node(budget, [at(timed, 3)]).fits(job.at_start)
    assert not Node(budget, [at(job, 3)]).fits(timed.at_start)


def test_one_core_means_one_job_at_a_time():
    idle = flat(1, cores=Curve.flat(0), duration_s=9)
    assert not Node(Budget(100, 1), [idle.at_start]).fits(idle.at_start)


def test_a_large_job_is_not_starved_by_a_stream_of_small_ones():
    queue, small, running = Queue(), flat(30), [flat(30).at_start] * 2
    queue.add("large", flat(100))
    for number in range(1000):
        queue.add(number, small, urgency=1)
        running.pop()
        if found := queue.next_start([Node(Budget(100, 8), running)]):
            queue.start(found[0])
            running.append(small.at_start)
        if "large" not in queue:
            break
    assert 0 < number < 100


def test_priority_comes_first():
    queue = Queue()
    queue.add("early", flat(1))
    queue.add("important", flat(1), priority=1)
    assert queue.next_start([Node(Budget(9, 9))]) == ("important", 0)


def test_jobs_on_their_forecast_are_left_alone():
    assert guard([at(spiky(), 5, 100), at(spiky(), 2)], 130, 0.5) == (frozenset(), None)


def test_a_job_is_held_before_its_peak_while_another_overstays():
    overstaying, rising = at(spiky(), 7, 100), at(spiky(), 3.8)
    assert guard([overstaying, rising], 130, 0.5) == ({1}, None)
    assert guard([rising, overstaying], 130, 0.5) == ({0}, None)


def test_the_youngest_is_requeued_only_when_no_job_can_move():
    growing = at(flat(10, duration_s=10), 1, 50, projected_bytes=90)
    assert guard([growing, growing], 150, 0.5) == ({1}, None)
    assert guard([growing, growing], 130, 0.5).requeue == 1
    assert guard([growing], 10, 0.5) == (frozenset(), None)
    assert guard([growing, growing], 130, 0.5, unstoppable={1}) == ({0}, None)
