"""The generator and the scope: what reaches the cable, and what is read from it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hil.drivers.keysight_33500 import encode
from hil.errors import InstrumentError, LightLostError, LinkError, OverRangeError
from hil.samples import Samples

from .rig import POINTS, WAVES, arm, build, emulated, is_played, set_all
from .servers import serving, vxi11_gateway

GENERATOR, SCOPE, PHOTODIODE = "keysight-33500", "infiniivision", "infiniivision-photodiode"


def by_hand(rig, message):
    rig.emulator.answer(message.encode(), None)
    assert not rig.emulator.errors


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
        error, text = LinkError, r"changed to .* by itself"
        if message == "OUTP2 0":  # no retry may switch it on again
            error, text = LightLostError, "switched from outside"
        with pytest.raises(error, match=text):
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
