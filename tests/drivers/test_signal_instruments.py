"""The generator and the scope: what reaches the cable, and what is read from it."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hil.bench import Bench
from hil.drivers.keysight_33500 import encode
from hil.errors import InputError, InstrumentError, LimitError, LinkError, OverRangeError
from hil.job import choose_backend
from hil.limits import Limits
from hil.roles import NOW
from hil.samples import Samples

from .rig import POINTS, RATE, WAVES, arm, build, emulated, is_played, set_all
from .servers import serving, vxi11_gateway

GENERATOR, SCOPE, PHOTODIODE = "keysight-33500", "infiniivision", "infiniivision-photodiode"


def pair(generator=(), digitizer=(), **both):
    parts = {
        "generator": {"driver": GENERATOR, **both, **dict(generator)},
        "digitizer": {"driver": SCOPE, **both, **dict(digitizer)},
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


def by_hand(rig, message):
    rig.emulator.answer(message.encode(), None)
    assert not rig.emulator.errors


@pytest.mark.parametrize(
    ("channels", "points", "rate"), [(1, 3, RATE), (2, 777, 1e8), (2, 5000, 31_415.9)]
)
def test_random_steps_come_back_on_the_asked_grid_from_both_channels(channels, points, rate):
    volts = np.random.default_rng(1).uniform(-0.7, 0.9, (channels, points))
    bench = pair(digitizer={"delay": f"{1.5 / rate} s"}, channels=channels)
    record, _ = capture("emulated", bench, volts, rate, points=points + 4)
    assert np.abs(record - np.pad(volts, ((0, 0), (2, 2)))).max() < 6e-5  # two 16-bit roundings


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


# Known without connecting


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


@pytest.mark.parametrize(("name", "model"), [(GENERATOR, "33512B"), (SCOPE, "DSOX2024A")])
def test_another_model_than_was_planned_for_is_refused(name, model):
    with (
        emulated(name, connect=False, emulator={"model": model}) as rig,
        pytest.raises(InstrumentError, match=f"is a {model}, not a .*; set options.model"),
    ):
        rig.driver.connect()


# The generator


@given(arrays(np.float64, 6, elements=st.floats(-1, 1)), st.sampled_from([1e-3, 0.07, 1.0, 10.0]))
def test_codes_and_levels_give_back_the_volts_within_the_output_range(shape, peak):
    volts = np.append(shape * peak, 0.0)
    codes, amplitude, offset = encode(volts)
    step = amplitude.value / 2 / 32767
    assert np.abs(codes * step + offset.value - volts).max() <= step / 2 * (1 + 1e-6)
    assert abs(offset.value) + amplitude.value / 2 <= 10 + 1e-12
    assert np.ptp(volts) < 2e-3 or np.ptp(codes.astype(int)) > 0.998 * 65534


@pytest.mark.parametrize("variant", [{}, {"rests_at": "last"}, {"clearing_ends_burst": True}])
def test_after_no_command_does_an_output_leave_zero(variant, monkeypatch):
    with emulated(GENERATOR, emulator=variant) as rig:
        levels, execute = [], rig.emulator.execute

        def watched(header, parameters):
            reply = execute(header, parameters)
            levels.extend(map(rig.emulator.resting_level, (1, 2)))
            return reply

        monkeypatch.setattr(rig.emulator, "execute", watched)
        rig.driver.set("output", True)
        for waveform in WAVES:
            rig.driver.set("waveform", waveform)
            assert is_played(rig.shot(), waveform)
    assert None not in levels
    assert np.abs(levels).max() < 1.6 / 65534


@pytest.mark.parametrize(("load", "conflicts"), [("50", "adjusted"), ("high", "refused")])
def test_the_volts_are_those_at_the_load_up_to_its_limit(load, conflicts):
    peak = 5.0 if load == "50" else 10.0
    with emulated(GENERATOR, options={"load": load}, emulator={"conflicts": conflicts}) as rig:
        rig.driver.set("output", True)
        for low, high in ((0.0, peak), (-peak, peak), (-peak, 0.1)):
            waveform = Samples(np.linspace([low, high], [high, low], 40).T)
            rig.driver.set("waveform", waveform)
            assert is_played(rig.shot(), waveform)


@pytest.mark.parametrize("message", ["SOUR2:VOLT 3", "OUTP2 0", "SOUR1:DATA:VOL:CLE", "*RST"])
def test_a_shot_is_not_fired_after_a_hand_on_the_panel(message):
    with emulated(GENERATOR) as rig:
        set_all(rig, GENERATOR)
        by_hand(rig, message)
        with pytest.raises(LinkError, match=r"changed to .* by itself"):
            rig.shot()
        assert rig.rack.path.signal.record is None
        rig.driver.set("output", True)
        assert is_played(rig.shot(), WAVES[0])


def test_an_output_that_was_switched_off_from_outside_stays_off():
    with emulated(GENERATOR) as rig:
        set_all(rig, GENERATOR)
        by_hand(rig, "OUTP1 0;:OUTP2 0")
        rig.driver.set("waveform", WAVES[1])
        assert rig.holds("output", False)


def test_a_load_that_broke_off_is_finished_before_the_next_shot():
    with emulated(GENERATOR) as rig:
        set_all(rig, GENERATOR)
        rig.emulator.inject("dropped", after=8)
        with pytest.raises(LinkError):
            rig.driver.set("waveform", WAVES[1])
        assert rig.holds("output", False)
        assert is_played(rig.shot(), WAVES[1])


# The digitizer


@pytest.mark.parametrize("variant", [{}, {"converter": "wider"}, {"clip_codes": "byte"}])
@pytest.mark.parametrize("spike", [1.4, -1.2, 9.0])
def test_one_clipped_point_on_one_channel_is_an_error(variant, spike):
    with emulated(SCOPE, emulator=variant, bits=8) as rig:
        set_all(rig, SCOPE)
        volts = np.zeros((2, POINTS))
        volts[1, 17] = spike
        arm(rig.driver)
        rig.fire(volts)
        with pytest.raises(OverRangeError, match=r"^digitizer: .* clipped at its span of 2.5 V"):
            rig.driver.trigger()


def test_the_rest_before_the_trigger_may_lie_off_the_screen():
    with emulated(SCOPE, delay="0 s") as rig:
        for setting, value in {"points": 20, "span": 2.0, "offset": 3.0}.items():
            rig.driver.set(setting, value)
        with rig.rack.lock:
            rig.rack.path.signal.device.respond = lambda shots: [
                np.where(shot.record_times() < -1e-6, 0.0, 3.5)[None].repeat(2, 0) for shot in shots
            ]
        arm(rig.driver)
        rig.shine(1e-3)
        assert rig.driver.measure() == pytest.approx(np.full((2, 20), 3.5), abs=1e-4)


@pytest.mark.parametrize("mishap", ["no trigger", ":STOP", "reconnected"])
def test_an_earlier_record_is_never_read_as_a_new_one(mishap):
    with emulated(SCOPE, timeout="0.5 s") as rig:
        set_all(rig, SCOPE)
        arm(rig.driver)
        rig.shine(1e-3)
        rig.driver.trigger()
        arm(rig.driver)
        if mishap == ":STOP":
            by_hand(rig, mishap)
        elif mishap == "reconnected":
            rig.driver.connect()
        with pytest.raises(LinkError, match=r"not triggered; .*Ext Trig"):
            rig.driver.trigger()


def test_a_knob_turned_before_arming_is_put_right_and_one_turned_after_is_an_error():
    with emulated(SCOPE) as rig:
        set_all(rig, SCOPE)
        by_hand(rig, ":CHAN2:PROB 10;COUP AC;:TIM:REF LEFT;:WAV:BYT MSBF")
        arm(rig.driver)
        expected = rig.shine(1e-3)
        assert rig.reads_as(rig.driver.measure(), expected)
        arm(rig.driver)
        rig.shine(1e-3)
        by_hand(rig, ":WAV:BYT MSBF")
        with pytest.raises(LinkError, match="':WAV:BYT' changed to MSBF by itself"):
            rig.driver.measure()


def test_an_offset_that_the_scope_quietly_limits_is_an_error():
    with emulated(SCOPE) as rig:
        rig.driver.set("span", 0.5)
        with pytest.raises(InstrumentError, match=r"holds \+2.0+E\+00 after ':CHAN1:OFFS 3'"):
            rig.driver.set("offset", 3.0)


def test_a_scope_with_less_memory_than_its_model_promises_is_an_error():
    with emulated(SCOPE) as rig:
        rig.emulator.depth = 2000
        rig.driver.set("points", 900)
        arm(rig.driver)
        rig.shine(1e-3)
        with pytest.raises(InstrumentError, match=r"sampled at only .*; switch off its digital"):
            rig.driver.measure()


def test_a_trace_that_ends_in_line_feeds_crosses_vxi11():
    with (
        emulated(SCOPE, connect=False) as rig,
        serving(vxi11_gateway(rig.driver.part.address)) as port,
    ):
        driver = build(SCOPE, rig.driver.clock, address=f"TCPIP::127.0.0.1,{port}::inst0::INSTR")
        for setting, value in {"points": 3000, "span": 2.0}.items():
            driver.set(setting, value)
        arm(driver)
        level = (0x0A0A - 0x8000) / 0x8000
        rig.fire(np.full((2, 4000), level), 1e6)
        assert driver.measure()[:, 1:] == pytest.approx(np.full((2, 2999), level), abs=1e-9)
        driver.close()


# The photodiode


def test_the_photodiode_ranges_each_port_over_four_decades_in_any_order():
    options = {"responsivity": "10 kV/W", "channel": 2}
    with emulated(PHOTODIODE, ports=3, options=options) as rig:
        for power in (5e-3, 2e-6, 4e-3, 3e-5, 3.1e-5, 9e-4):
            expected = rig.shine(power)[:3]
            assert rig.driver.measure() == pytest.approx(expected, rel=2**-13 / 0.28)


def test_a_photodiode_that_drives_the_scope_past_its_widest_range_is_over_range():
    with emulated(PHOTODIODE, options={"responsivity": "10 kV/W"}) as rig:
        rig.driver.set("averaging", 0.012)
        rig.shine(8e-3)
        with pytest.raises(OverRangeError, match="add attenuation"):
            rig.driver.trigger()
        assert rig.driver.get("averaging") == 0.012
