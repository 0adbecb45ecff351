import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.drivers.resampling import noise_gain, reach, resample


@given(st.floats(2, 40), st.floats(0, 0.5), st.floats(0, 1))
def test_a_tone_up_to_the_asked_nyquist_frequency_is_right_to_a_thousandth(step, cycles, shift):
    first, count = reach(step) + shift, 50
    raw = np.cos(math.tau * cycles / step * (np.arange(int(step * count) + 20) - first) + 1)
    exact = np.cos(math.tau * cycles * np.arange(count) + 1)
    assert np.abs(resample(raw, first, step, count) - exact).max() < 1e-3


def test_a_cubic_is_exact_on_and_between_samples_over_several_chunks():
    cubic = np.polynomial.Polynomial([0.3, -1.0, 0.5, 2.0], domain=[0, 400_000])
    found = resample(cubic(np.arange(400_000)), 5.0, 8.25, 40_000)
    assert found == pytest.approx(cubic(5.0 + 8.25 * np.arange(40_000)), abs=1e-12)


def test_a_clipped_sample_spoils_just_the_points_that_use_it():
    raw = np.zeros(200)
    raw[[36, 61]] = np.nan  # the first lies midway between two points
    assert np.flatnonzero(np.isnan(resample(raw, 10.5, 10.0, 15))).tolist() == [5]


@pytest.mark.parametrize("step", [2.137, 20.618])
def test_the_stated_noise_gain_is_what_white_noise_shows(step):
    noise = np.random.default_rng(0).normal(size=int(40_000 * step) + 40)
    assert resample(noise, 10.0, step, 40_000).std() == pytest.approx(noise_gain(step), rel=0.015)
