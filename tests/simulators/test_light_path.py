"""The simulated bench, driven by hand through its roles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from hil.bench import Bench
from hil.clock import VirtualClock
from hil.comb import comb_amplitudes
from hil.job import read_bench
from hil.profile import BLOCK_ALL, PASS_ALL, Profile
from hil.simulators.instruments import simulate
from hil.simulators.light_path import LightPath
from hil.simulators.noise import complex_normal
from hil.units import LIGHT_SPEED, decibels

CARRIER, SPACING = 193e12, 16e9


class Rig:
    """The ideal bench with no fibre, plus the given imperfections, lit at 1 mW."""

    def __init__(self, depth=0.0, noise=False, **parts):
        values = {f"instruments.{name}": entries for name, entries in parts.items()}
        values = {"noise": noise, "fiber.length": "0 m", "instruments.laser": {}} | values
        self.clock = VirtualClock()
        self.parts = simulate(
            LightPath(read_bench("comb-ideal", values).validate(Bench), self.clock, 0)
        )
        self.set("laser", wavelength=LIGHT_SPEED / CARRIER, power=1e-3, emission=True)
        self.set("modulator", frequency=SPACING, depth=depth, output=True)
        self.set("encoder", profile=PASS_ALL)
        self.set("selector", profile=PASS_ALL)

    def set(self, name, wait=True, **settings):
        for setting, value in settings.items():
            self.parts[name].set(setting, value)
        self.clock.sleep(self.parts[name].part.settle * wait)

    def read(self, count=1):
        for _ in range(count):
            self.parts["detector"].trigger()
        return self.parts["detector"].fetch().squeeze()

    def line(self, k, attenuation=0.0, shift=0.0):
        self.set(
            "selector", profile=Profile.slots(CARRIER + k * SPACING + shift, SPACING, [attenuation])
        )
        return self.read()


@given(st.floats(0, 50))
def test_comb_lines_are_bessel_functions(depth):
    lines = comb_amplitudes(depth)
    k = np.arange(len(lines)) - len(lines) // 2
    np.testing.assert_allclose(lines, 1j**k * special.jv(k, depth), atol=1e-12)
    assert abs(special.jv(k[-1] + 1, depth)) < 1e-10


def test_readings_follow_each_setting():
    rig = Rig(depth=1.3, modulator={"loss": "3 dB"})
    assert rig.line(2, attenuation=7) == pytest.approx(1e-4 * special.jv(2, 1.3) ** 2, rel=1e-9)
    rig.set("modulator", output=False)
    assert (rig.line(2), rig.line(0)) == pytest.approx((0, 1e-3 * 10**-0.3))
    rig.set("laser", emission=False)
    assert rig.line(0) == 0


def test_ports_carry_their_own_lines():
    rig = Rig(depth=1.0, selector={"ports": 3}, detector={"ports": 3})
    rig.set("selector", profile=Profile.slots(CARRIER, SPACING, [0, 0, 0], port=[3, 1, 2]))
    assert rig.read() == pytest.approx(1e-3 * special.jv([1, 2, 0], 1.0) ** 2, rel=1e-9)


def test_a_phase_step_through_a_line_cuts_a_notch_in_a_real_filter():
    rig = Rig(encoder={"resolution": "10 GHz"})
    rig.set("encoder", profile=Profile.slots(CARRIER - 5e11, 1e12, [0, 0], phase=[0, 2.0]))
    assert rig.read() == pytest.approx(1e-3 * np.cos(1.0) ** 2, rel=1e-6)


def test_resolution_leaks_the_carrier_into_the_next_slot():
    sigma = 10e9 / 2.354820045
    share = stats.norm.cdf(1.5 * SPACING / sigma) - stats.norm.cdf(0.5 * SPACING / sigma)
    assert Rig(selector={"resolution": "10 GHz"}).line(1) == pytest.approx(
        1e-3 * share**2, rel=1e-6
    )


def test_edges_snap_to_the_grid():
    rig = Rig(selector={"resolution": "10 GHz", "grid": "1 GHz"})
    assert rig.line(1, shift=0.1e9) == rig.line(1, shift=0.9e9) > rig.line(1, shift=1.1e9)


def test_attenuation_range_and_extinction():
    rig = Rig(selector={"max_attenuation": "40 dB", "extinction": "50 dB"})
    levels = [decibels(rig.line(0, asked) / 1e-3) for asked in (39, 41)]
    assert [*levels, decibels(rig.line(3) / 1e-3)] == pytest.approx([-39, -50, -50])


def test_a_reading_taken_too_early_is_wrong():
    rig = Rig(selector={"settle": "0.5 s"})
    rig.set("selector", wait=False, profile=BLOCK_ALL)
    assert rig.read() == pytest.approx(1e-3)
    rig.clock.sleep(0.5)
    assert rig.read() == 0


def test_the_amplifier_holds_its_output_until_it_saturates():
    rig = Rig(amplifier={"gain": "30 dB", "saturation": "1 W"})
    assert rig.read() == 0
    rig.set("amplifier", power=0.2, enabled=True)
    assert (rig.parts["amplifier"].input_power(), rig.read()) == pytest.approx((1e-3, 0.2))
    rig.set("amplifier", power=0.9)
    assert rig.read() == pytest.approx(0.5)


def test_the_amplifiers_kerr_length_mixes_lines():
    rig = Rig(depth=1.0, amplifier={"kerr_length": "10 m", "gamma": "2 /(W km)"})
    rig.set("encoder", profile=Profile.slots(CARRIER, SPACING, [0, 0]))
    rig.set("amplifier", power=0.1, enabled=True)
    pump, idler = rig.line(0), rig.line(1)
    assert rig.line(-1) == pytest.approx((2e-3 * 10) ** 2 * pump**2 * idler, rel=1e-3)


def test_spontaneous_emission_fills_an_empty_slot():
    rig = Rig(noise=True, amplifier={"noise_figure": "10 dB"})
    rig.set("amplifier", power=0.1, enabled=True)
    assert rig.line(5) == pytest.approx(999 * 6.62607e-34 * CARRIER * SPACING, rel=1e-5)


def test_laser_noise_has_the_stated_power_in_each_quarter_slot():
    rig = Rig(noise=True, laser={"snr": "65 dB"})
    readings = []
    for block in range(500):
        rig.parts["laser"].path.begin_block(block)
        readings.append(rig.line(3))
    assert np.mean(readings) == pytest.approx(4 * 1e-3 * 10**-6.5, rel=0.07)


def test_detector_noise_dark_offset_and_drift():
    rig = Rig(noise=True, detector={"noise": "1 nW", "dark": "5 nW", "drift": "1 %/h"})
    rig.clock.sleep(7200)
    assert rig.read() == pytest.approx(1.02e-3, rel=2e-5)
    rig.set("laser", emission=False)
    rig.set("detector", averaging=0.04)
    dark = rig.read(4000)
    assert (dark.mean(), dark.std()) == pytest.approx((5e-9, 0.5e-9), rel=0.04, abs=0)


def test_keyed_noise_is_normal_and_independent():
    keys = [(block, step) for block in range(100) for step in range(20)]
    noise = complex_normal(0, "detector", keys, 10)
    assert stats.kstest(noise.view(float).ravel(), "norm").pvalue > 0.01
    others = (complex_normal(1, "detector", keys, 10), complex_normal(0, "laser", keys, 10))
    for other in (
        *others,
        np.roll(noise, 1, 0),
        np.roll(noise, 20, 0),
        np.roll(noise, 1, 1),
        1j * noise,
    ):
        assert abs(np.corrcoef(noise.real.ravel(), other.real.ravel())[0, 1]) < 0.025
    np.testing.assert_array_equal(complex_normal(0, "detector", keys[7:9], 10), noise[7:9])
