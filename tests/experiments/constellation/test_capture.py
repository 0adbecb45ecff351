"""The receiver on made-up records, and whole captures on the simulated and emulated links."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.errors import InputError, LightLostError
from hil.experiments.constellation.capture import Capture
from hil.experiments.constellation.receiver import Frame, Receiver, snr_db
from hil.job import Job
from hil.parts import Fiber
from hil.planning import plan
from hil.records import Memory

FIBER = Fiber(length="80 km", beta2="-21.75 ps^2/km", beta3="0.13 ps^3/km", gamma="0 /(W km)")
SHORT = {"bench.link.spans": 2, "bench.instruments.digitizer.channels": 4}
LAB = {"link.baud_rate": "2.5 MBd"}


def load(values, runs=(1, 0, 0), bench=None):
    names = ("optimal", "sub-optimal", "degradation")
    counts = {f"link.scenarios.{name}.runs": n for name, n in zip(names, runs, strict=True)}
    return Job.load("constellation-compress", bench, counts | values)


def measure(job, backend="sim"):
    capture = Capture(job, job.protocol.link)
    return capture, job.simulate(job.backend(backend), stages=capture.stages())


def captured(job, backend="sim"):
    capture, store = measure(job, backend)
    return capture.constellations(store)


@given(
    count=st.integers(256, 700),
    samples_per_symbol=st.integers(2, 5),
    roll_off=st.floats(0.01, 1),
    delay=st.floats(0, 64),
    distance=st.floats(0, 2e6),
    gain=st.complex_numbers(min_magnitude=1e-6, max_magnitude=1e3),
)
def test_the_receiver_undoes_delay_dispersion_phase_and_scale(
    count, samples_per_symbol, roll_off, delay, distance, gain
):
    frame = Frame(64e9, count, samples_per_symbol, roll_off, guard=10, slack=64)
    sent = np.random.default_rng(count).choice([-3, -1, 1, 3], (count, 2)) @ [1, 1j]
    record = frame.burst(sent)
    omega = 2 * np.pi * np.fft.fftfreq(count * samples_per_symbol, 1 / frame.sample_rate)
    phase = (FIBER.beta2 * omega**2 / 2 - FIBER.beta3 * omega**3 / 6) * distance
    transfer = gain * np.exp(1j * (phase - omega * delay / 64e9))
    record[frame.period] = np.fft.ifft(np.fft.fft(record[frame.period]) * transfer)
    found = Receiver(frame, FIBER, np.array([distance])).receive(record[None], sent)
    assert found.delay == pytest.approx([delay], abs=1e-3)
    assert snr_db(found.symbols, sent) > 60


def test_a_linear_link_meets_the_noise_formula():
    found = captured(load({"bench.fiber.gamma": "0 /(W km)"}))
    assert found.snr_db == pytest.approx(31.9 - 10 * np.log10(found.spans), abs=0.3)


def test_the_guards_leave_no_trace_of_the_bursts_ends():
    linear = {"bench.fiber.gamma": "0 /(W km)", "bench.noise": False}
    late = {"bench.instruments.digitizer.delay": "0.9876 ns"}
    assert captured(load(linear | late)).snr_db.min() > 60


def test_the_link_meets_its_reference_snr():
    found = captured(load({}, runs=(6, 0, 0)))
    snr = found.snr_db.reshape(6, 25).mean(axis=0)
    assert snr[[0, 4, 9, 24]] == pytest.approx([31.4, 23.9, 20.7, 16.5], abs=0.2)


def test_nonlinear_noise_rises_two_db_for_each_db_of_power():
    quiet = SHORT | {"bench.noise": False}
    low, high = (captured(load(quiet | {"link.power": f"{n} dBm"})).snr_db for n in (-1, 1))
    assert low[0] == pytest.approx(40.0, abs=1)
    assert low - high == pytest.approx([4, 4], abs=0.1)


@pytest.mark.parametrize(
    "values", [{}, {"link.power": "9 dBm"}, {"link.baud_rate": "10 GBd", "link.power": "3 dBm"}]
)
def test_the_default_steps_and_sampling_are_converged(values):
    values = SHORT | values | {"link.symbols": 512, "bench.noise": False}
    fine = values | {"bench.link.steps": 200, "link.samples_per_symbol": 4}
    assert captured(load(values)).snr_db == pytest.approx(captured(load(fine)).snr_db, abs=0.1)


def test_constellations_are_labelled_and_on_the_grid():
    job = load(SHORT, runs=(2, 1, 1))
    capture, store = measure(job)
    found = capture.constellations(store)
    assert found.distance_km.tolist() == [80, 160, 80, 160, 60, 140, 40, 120]
    assert found.run.tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
    assert found.scenario[::2].tolist() == ["optimal", "optimal", "sub-optimal", "degradation"]
    assert found.snr_db == pytest.approx(np.tile([31.4, 28.2], 4), abs=0.5)
    own, heldout = (capture.sent("optimal", 1, heldout) for heldout in (False, True))
    assert abs(found.symbols[2] - own).max() < 0.5
    assert abs(found.heldout[2] - heldout).max() < 0.5
    assert np.mean(own == heldout) < 0.1


def test_a_cut_run_gives_its_complete_runs():
    capture, store = measure(load(SHORT, runs=(3, 1, 0)))
    whole, cut = capture.constellations(store), Memory()
    assert capture.constellations(cut).symbols.shape == (0, 2048)
    cut.append("link optimal", 2, store.readings("link optimal").before(2))
    assert np.array_equal(capture.constellations(cut).heldout, whole.heldout[:4])


def test_the_repeated_set_shares_its_symbols_and_most_noise_but_not_with_the_held_out():
    linear = SHORT | {"link.set": "repeated", "bench.fiber.gamma": "0 /(W km)"}
    capture, store = measure(load(linear, runs=(2, 0, 0)))
    found = capture.constellations(store)
    own = found.symbols[::2] - capture.sent("optimal", 0)
    heldout = found.heldout[::2] - [capture.sent("optimal", run, True) for run in (0, 1)]
    assert np.corrcoef(own)[0, 1] == pytest.approx(0.92, abs=0.02)
    assert abs(np.corrcoef([own[0], *heldout]) - np.eye(3)).max() < 0.1


def test_a_constellation_and_its_twin_have_the_same_impairments():
    values = {"bench.fiber.gamma": "0 /(W km)", "bench.noise": False, "link.set": "impaired"}
    capture, store = measure(load(values))
    found, fits = capture.constellations(store), []
    for received, heldout in ((found.symbols, False), (found.heldout, True)):
        sent = capture.sent("optimal", 0, heldout)
        (gain, mirror), left, *_ = np.linalg.lstsq(np.c_[sent, sent.conj()], received.T)
        fits.append([np.angle(gain), mirror.real, np.sqrt(left / 2048 / 10)])
    assert np.array(fits[0]) == pytest.approx(np.array(fits[1]), abs=0.008)
    assert np.abs(fits[0]).max(axis=1) == pytest.approx([0.05, 0.05, 0.06], abs=0.012)


def test_the_scaled_down_link_is_the_same_on_sim_and_emulated():
    job = load(LAB, runs=(1, 0, 1), bench="coherent-lab")
    simulated, emulated = captured(job), captured(job, "emulated")
    assert emulated.snr_db.mean() == pytest.approx(simulated.snr_db.mean(), abs=0.2)
    assert emulated.snr_db == pytest.approx(simulated.snr_db, abs=0.4)
    assert simulated.snr_db.min() > 18


@pytest.mark.parametrize("rate", ["126 MBd", "64 GBd"])
def test_a_plan_refuses_a_baud_rate_beyond_the_instruments(rate):
    with pytest.raises(InputError, match=f"link.baud_rate: {rate} is beyond .* at most 125 MBd"):
        plan(load({"link.baud_rate": rate}, bench="coherent-lab"))


def test_a_plan_weighs_brillouin_scattering_by_the_signals_width():
    strong = SHORT | {"link.power": "3 dBm", "link.symbols": 256}
    narrow = plan(load(strong | LAB, (5, 0, 0), "coherent-lab"))
    assert "Brillouin" in narrow.problems[0]
    wide = plan(load(strong, (5, 0, 0)))
    assert not wide.problems + wide.warnings
    assert wide.loads[0].power == pytest.approx(10**0.3 * 1e-3)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"link.baud_rate": "64"}, InputError, "needs a unit; write it like '64 GBd'"),
        ({"link.baud_rate": "0 GBd"}, InputError, "from 1 kBd"),
        ({"link.scenarios.optimal.runs": 0}, InputError, "at least one scenario"),
        ({"link.max_delay": "1 s"}, InputError, "link.max_delay.*is the most"),
        ({"bench.instruments.digitizer.channels": 3}, InputError, "need 4 channels"),
        ({"bench.link.monitors": "end", "link.spans": 1}, InputError, "only monitor"),
        ({"bench.link": "null"}, InputError, "use --bench coherent-link"),
        ({"bench.fiber.coupling_loss": "1 dB"}, InputError, "no place for this"),
        (
            {"bench.instruments.digitizer.delay": "3 ns"},
            LightLostError,
            "link.max_delay.*within 1 ns",
        ),
        ({"link.power": "1 pW"}, LightLostError, "does not show the signal"),
    ],
)
def test_what_cannot_work_is_named(values, error, message):
    with pytest.raises(error, match=message):
        measure(load(SHORT | values))
