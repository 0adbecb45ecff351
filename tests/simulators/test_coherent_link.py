"""The simulated link against exact solutions and the amplifiers' noise formula."""

import numpy as np
import pytest

from hil.bench import Bench
from hil.errors import InputError
from hil.job import read_bench
from hil.samples import Samples
from hil.simulators.coherent_link import CoherentLink
from hil.simulators.shots import Shot

RATE, BETA2, GAMMA, ALPHA = 128e9, -21.75e-27, 1.3e-3, 0.2e-3 * np.log(10) / 10
LINEAR = {"noise": False, "fiber.gamma": "0 /(W km)"}


def link(values, seed=0):
    bench = read_bench("coherent-link", {"link.spans": 3, **values}).validate(Bench)
    return CoherentLink(bench, seed)


def shot(drive, key=(0, 1), first_span=80e3, attenuation=0.0, lit=True, **timing):
    volts = np.array([drive.real, drive.imag])
    settings = {
        ("laser", "emission"): lit,
        ("laser", "power"): 1e-3,
        ("laser", "wavelength"): 1552.524e-9,
        ("spool", "length"): first_span,
        ("attenuator", "attenuation"): attenuation,
        ("generator", "waveform"): Samples(volts),
    }
    return Shot(volts, RATE, 0.0, RATE, drive.size, 0.0, key, settings)._replace(**timing)


def fields(device, *shots):
    return np.array([volts[::2] + 1j * volts[1::2] for volts in device.respond(shots)])


def pulse(times, distance=0.0, centre=2e-9, width=30e-12):
    spread = width**2 - 1j * BETA2 * distance
    return 0.25 * width / np.sqrt(spread) * np.exp(-((times - centre) ** 2) / (2 * spread))


@pytest.mark.parametrize(
    "timing", [{}, {"start": -0.3217e-9}, {"start": -1e-9, "record_rate": 171e9, "points": 900}]
)
def test_a_gaussian_pulse_disperses_exactly_at_any_record_times(timing):
    fired = shot(pulse(np.arange(512) / RATE), first_span=40e3, attenuation=8.0, **timing)
    expected = pulse(fired.record_times(), np.c_[[40e3, 120e3, 200e3]])
    assert fields(link(LINEAR), fired)[0] == pytest.approx(expected, abs=1e-9)


def test_what_disperses_beyond_the_burst_does_not_come_back_at_its_start():
    times = np.arange(512) / RATE
    fired = shot(pulse(times, centre=3.8e-9))
    received = fields(link(LINEAR | {"link.spans": 4}), fired)[0, -1]
    assert received == pytest.approx(pulse(times, 320e3, centre=3.8e-9), abs=1e-6)


def test_self_phase_modulation_adds_up_over_the_spans():
    drive = 4 * pulse(np.arange(512) / RATE, width=300e-12)
    received = fields(link({"noise": False, "fiber.beta2": "0 ps^2/km"}), shot(drive))[0]
    phase = GAMMA * 1e-3 * abs(drive / 0.25) ** 2 * -np.expm1(-ALPHA * 80e3) / ALPHA
    assert np.angle(received[:, 256]) == pytest.approx(phase[256] * np.r_[1:4], rel=0.01)


def test_each_amplifier_adds_its_noise():
    noise = fields(link({}), shot(np.zeros(2**14, complex)))[0]
    each = (10**1.6 * 10**0.5 - 1) / 2 * 6.62607e-34 * 193.1e12 * RATE
    power = np.mean(abs(noise) ** 2, axis=1) / 0.25**2 * 1e-3
    assert power == pytest.approx(each * np.r_[1:4], rel=0.03)


@pytest.mark.parametrize(("other", "shared"), [(0.0, 0.92), (1e-9, 0.0)])
def test_frozen_noise_comes_again_with_the_waveform_alone(other, shared):
    shots = shot(np.zeros(2**13, complex)), shot(np.full(2**13, other, complex), key=(1, 1))
    first, second = fields(link({"link.spans": 1, "link.steps": 1}), *shots)[:, 0]
    assert np.vdot(first, second) / np.vdot(first, first) == pytest.approx(shared, abs=0.04)


def test_a_shot_depends_on_its_seed_and_key_but_not_on_its_batch():
    drive = pulse(np.arange(512) / RATE)
    shots = [shot(drive), shot(drive, lit=False), shot(drive, first_span=1e3), shot(drive, (1, 1))]
    together = fields(link({}), *shots)
    assert np.array_equal(together, [fields(link({}), one)[0] for one in shots])
    assert not together[1].any()
    assert not np.array_equal(together[0], together[3])
    assert not np.array_equal(together[0], fields(link({}, seed=1), shots[0])[0])


def test_a_shot_too_long_to_simulate_is_refused():
    with pytest.raises(InputError, match="holds 4,194,304 samples"):
        link({}).respond([shot(np.ones(64, complex), start=-1e-3)])
