"""The generator and the scope together, against their twins and in plans."""

from contextlib import contextmanager

import numpy as np
import pytest

from hil.bench import Bench
from hil.errors import InputError, LimitError
from hil.job import choose_backend
from hil.limits import Limits
from hil.roles import NOW
from hil.samples import Samples
from hil.simulators.shots import Cable

from .rig import RATE


def pair(generator=(), digitizer=(), **both):
    parts = {
        "generator": {"driver": "keysight-33500", **both, **dict(generator)},
        "digitizer": {"driver": "infiniivision", **both, **dict(digitizer)},
    }
    return Bench.model_validate({"instruments": parts})


@contextmanager
def opened(backend, bench):
    backend = choose_backend(backend, bench, 0)
    with backend.open() as instruments:
        for instrument in instruments.values():
            instrument.connect()
        yield instruments["generator"], instruments["digitizer"]
        for instrument in instruments.values():
            instrument.close()


def capture(backend, bench, volts, rate=RATE, shots=1, points=None):
    """The last record, and the bench's time at the end."""
    with opened(backend, bench) as (generator, digitizer):
        grid = {"sample_rate": rate, "points": points or volts.shape[1]}
        for setting, value in (grid | {"span": 2.5, "offset": 0.1}).items():
            digitizer.set(setting, value)
        generator.set("sample_rate", rate)
        generator.set("output", True)
        for shot in range(shots):
            generator.set("waveform", Samples(volts * (shot + 1) / shots))
            digitizer.set("arm", NOW)
            generator.set("fire", NOW)
            digitizer.trigger()
        return digitizer.fetch()[-1], generator.clock.now()


@pytest.mark.parametrize(
    ("channels", "points", "rate"), [(1, 3, RATE), (2, 777, 1e8), (2, 5000, 31_415.9)]
)
def test_random_steps_come_back_on_the_asked_grid_from_both_channels(channels, points, rate):
    volts = np.random.default_rng(1).uniform(-0.7, 0.9, (channels, points))
    bench = pair(digitizer={"delay": f"{1.5 / rate} s"}, channels=channels)
    record, _ = capture("emulated", bench, volts, rate, points=points + 4)
    assert np.abs(record - np.pad(volts, ((0, 0), (2, 2)))).max() < 6e-5  # two 16-bit roundings


def test_the_smallest_models_take_a_shot():
    volts = np.random.default_rng(2).uniform(-0.7, 0.9, (1, 5))
    scope = {"options": {"model": "DSOX2002A"}, "delay": f"{0.5 / RATE} s"}
    record, _ = capture("emulated", pair({"options": {"model": "33611A"}}, scope), volts, points=6)
    assert record[:, 1:] == pytest.approx(volts, abs=6e-5)


def test_a_million_points_go_out_and_come_back():
    volts = np.sin(np.arange(1_000_000) / 5000)[None]
    bench = pair(digitizer={"delay": f"{0.5 / RATE} s"})
    record, _ = capture("emulated", bench, volts)
    assert np.abs(record[:, 1:] - volts[:, :-1]).max() < 1.5e-4  # what steps of 2e-4 V alias to


@pytest.mark.parametrize(
    ("timing", "samples", "points"),
    [
        ({}, 3000, 3000),
        ({}, 9000, 2000),
        ({"latency": "20 ms"}, 3000, 3000),
        ({"throughput": "500 kHz"}, 3000, 3000),
        ({"throughput": "500 kHz", "channels": 2, "latency": "5 ms"}, 7000, 7100),
    ],
)
def test_the_twins_take_as_long_as_the_drivers(timing, samples, points):
    volts = np.sin(np.arange(samples) / 9)[None]
    planned, taken = (
        capture(backend, pair(**timing), volts, shots=10, points=points)[1]
        for backend in ("sim", "emulated")
    )
    assert planned == pytest.approx(taken, rel=0.05)


@pytest.mark.parametrize(("cycles", "noise"), [(0.2, "0 V"), (0.2, "9 mV"), (0.0007, "0 V")])
def test_the_twins_rounding_and_noise_are_as_large_as_the_drivers(cycles, noise, monkeypatch):
    def tone(times):
        return np.sin(2 * np.pi * (cycles + 1e-5 * np.e) * RATE * times)[None]

    monkeypatch.setattr(Cable, "respond", lambda _, shots: [tone(s.record_times()) for s in shots])
    bench, exact = pair(digitizer={"bits": 8, "noise": noise}), tone(np.arange(8000) / RATE)
    twin, driver = (capture(backend, bench, exact)[0] - exact for backend in ("sim", "emulated"))
    assert twin.std() == pytest.approx(driver.std(), rel=0.05)


@pytest.mark.parametrize(
    ("name", "options", "setting", "value", "message"),
    [
        ("generator", {"model": "33511B"}, "sample_rate", 2e8, "at most 160 MHz"),
        ("generator", {"interpolation": "none"}, "sample_rate", 1e8, "at most 62.5 MHz"),
        ("generator", {}, "waveform", Samples(np.zeros((1, 1_000_001))), "takes 1,000,000"),
        ("generator", {"load": "50 ohm"}, "waveform", Samples([[-6.0]]), "gives 5 V into this"),
        ("generator", {}, "waveform", Samples([[np.nan]]), "not a real number"),
        ("generator", {}, "waveform", Samples([["1"]]), "not a real number"),
        ("digitizer", {"model": "DSO-X 2002A"}, "points", 30_000, r"at most 2.5e\+04"),
        ("digitizer", {"model": "dsox1102g"}, "sample_rate", 1e9, "at most 500 MHz"),
        ("digitizer", {}, "span", 1e-3, "at least 8 mV"),
    ],
)
def test_planning_refuses_what_the_model_lacks(name, options, setting, value, message):
    with pytest.raises(LimitError, match=message):
        Limits(pair(**{name: {"options": options}})).check((name, setting), value)


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("generator", {"channels": 2, "options": {"model": "33521B"}}, "33521B has no channel 2"),
        ("digitizer", {"channels": 3, "options": {"model": "DSOX3012T"}}, "only 2 channels"),
        ("digitizer", {"options": {"model": "DSOX2024A", "impedance": 50}}, "no 50 ohm input"),
    ],
)
def test_planning_refuses_inputs_and_outputs_that_the_model_lacks(name, entry, message):
    with pytest.raises(InputError, match=f"^{name}: .*{message}"):
        Limits(pair(**{name: entry}))
