"""An outline on a clock, against the same thing worked out step by step."""

import numpy as np
import pytest

from phasefit.reserve import timing

STEPS = 64


@pytest.fixture(params=range(8))
def outline(request):
    random = np.random.default_rng(request.param)
    return np.repeat(random.uniform(0.1, 1, 8), 8) * random.uniform(1, 1.1, STEPS)


def test_an_envelope_is_the_most_that_any_run_time_needs_at_each_moment(outline):
    starts, levels = timing.envelope(outline, 7.0, 11.0)
    for moment in np.linspace(0.001, 12, 200):
        first, last = (min(int(moment / length * STEPS), STEPS - 1) for length in (11, 7))
        assert levels[starts <= moment][-1] == outline[first : last + 1].max()


@pytest.mark.parametrize("share", [0.05, 0.5, 0.8, 0.95])
def test_speed_tolerance_ends_where_a_run_would_first_meet_a_lower_step(outline, share):
    run = share * outline
    blocked = [(a, b) for a in range(STEPS) for b in range(STEPS) if run[a] > outline[b]]
    quicker = min([1.25] + [own / (other + 1) for own, other in blocked if other < own])
    slower = min([1.25] + [other / (own + 1) for own, other in blocked if other > own])
    assert np.ravel(timing.speed_tolerance(outline, run[None])) == pytest.approx([quicker, slower])


def test_a_simplified_plan_is_short_and_never_lower(outline):
    starts, levels = timing.envelope(outline, 10.0, 10.0)
    fewer, higher = timing.simplify(starts, levels, 10.0)
    assert 1 < len(fewer) <= 12
    assert (higher[np.searchsorted(fewer, starts, "right") - 1] >= levels).all()
    assert timing.area(fewer, higher, 10) < 1.1 * 10 * outline.mean()


def test_areas_are_those_of_the_envelopes(outline):
    shortest, longest = np.array([10.0, 8.0, 1.0]), np.array([10.0, 16.0, 90.0])
    envelopes = [timing.envelope(outline, *pair) for pair in zip(shortest, longest, strict=True)]
    expected = [levels @ np.diff(starts.clip(max=10), append=10) for starts, levels in envelopes]
    assert timing.areas(outline, shortest, longest, 10) == pytest.approx(expected)
    assert expected[0] == pytest.approx(10 * outline.mean())
