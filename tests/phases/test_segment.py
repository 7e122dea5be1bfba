import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.signal import lfilter

from phasefit.phases import segment


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def steps():
    """Each of the three changes shows in one channel only."""
    levels = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0.3]]
    return np.repeat(levels, [100, 50, 150, 100], axis=0) + 0.05 * noise(400, 3)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), ([1e12, 1e-9, -3], [0, 0, 1e6])])
def test_changes_are_found_in_any_units(scale, shift):
    assert segment(steps() * scale + shift).tolist() == [100, 150, 300]


@pytest.mark.parametrize(
    "signal",
    [
        np.zeros((500, 2)),
        np.full(500, 0.1) * np.arange(1, 501) / np.arange(1, 501),
        noise(5000, 4),
        np.linspace(0, 1, 1000),
        np.linspace(0, 1, 1000) + 0.02 * noise(1000),
        np.arange(1000) % 20,
        np.zeros((0, 3)),
        np.ones((1, 3)),
    ],
    ids=["flat", "rounding", "noise", "ramp", "noisy ramp", "sawtooth", "empty", "one sample"],
)
def test_no_change_gives_no_cut(signal):
    assert segment(signal).tolist() == []


def test_noise_that_wanders_is_hardly_cut():
    assert len(segment(lfilter([1], [1, -0.9], noise(2000)))) <= 2


def test_a_step_on_a_ramp_is_one_cut():
    signal = np.linspace(0, 1, 600) + (np.arange(600) >= 250) + 0.01 * noise(600)
    assert segment(signal).tolist() == [250]


def test_a_million_samples_keep_a_brief_peak_and_exact_cuts():
    signal = 0.01 * noise(1_000_000, 2)
    signal[333_333:, 0] += 1
    signal[700_123:700_126, 1] += 5
    first, rise, fall = segment(signal)
    assert first == 333_333
    assert 699_500 <= rise <= 700_123 and 700_126 <= fall <= 700_700


def test_a_missing_sample_is_no_change():
    signal = steps()
    signal[[0, 20, 200], 0] = signal[:, 1] = np.nan
    assert segment(signal).tolist() == [100, 300]


@pytest.mark.parametrize("signal", [np.zeros((4, 4, 4)), [1.0, np.inf], ["a", "b"]])
def test_what_is_no_signal_is_refused(signal):
    with pytest.raises(ValueError, match="signal"):
        segment(signal)


@given(
    arrays(float, st.tuples(st.integers(0, 60), st.integers(1, 3)), elements=st.floats(-1e9, 1e9))
)
def test_cuts_ascend_within_the_signal(signal):
    cuts = segment(signal)
    assert not len(cuts) or (np.diff([0, *cuts, len(signal)]) > 0).all()
