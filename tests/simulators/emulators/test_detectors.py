"""The power meters and the spectrum analyser, on the bare wire."""

import numpy as np
import pytest

from hil.profile import Profile
from hil.units import LIGHT_SPEED


def test_pm100_wakes_in_dbm_on_its_lowest_range(emulate):
    unit = emulate("thorlabs-pm100", range="20 mW")
    unit.light(1.343244e-5)
    wire = unit.connect()
    assert wire.ask("MEAS:POW?;:STAT:QUES:COND?") == "9.9E37;8"
    assert wire.ask("SENS:POW:RANG:AUTO 1", "READ?;:STAT:QUES:COND?") == "-1.87185e1;0"
    assert wire.ask("SENS:POW:UNIT W\r", "READ?;:SENS:POW:RANG?") == "1.34324e-5;2.000000E-05"
    unit.light(0.021)
    assert wire.ask("READ?") == "9.9E37"
    refused = ("SENS:AVER:1000", "SENS:RANGE:AUTO ON", "SENS:CORR:WAV 1.55E-6")
    assert [wire.error(text) for text in refused] == [-102, -113, -222]


@pytest.mark.parametrize(("model", "seconds"), [("pm100d", 0.3), ("pm400", 0.1)])
def test_pm100_blocks_for_the_whole_average(emulate, model, seconds):
    unit = emulate("thorlabs-pm100", emulator={"model": model})
    assert unit.connect().ask("*RST;:SENS:AVER:COUN 100;:READ?") == "0.00000e0"
    assert unit.clock.now() == pytest.approx(seconds)


def test_pm100_zeroes_in_the_background(emulate):
    unit = emulate("thorlabs-pm100", dark="2 nW")
    wire = unit.connect()
    assert wire.ask("*RST;:READ?;:SENS:CORR:COLL:ZERO;ZERO:STAT?") == "2.00000e-9;1"
    assert wire.error("READ?") == -221
    unit.clock.sleep(1)
    assert wire.ask("SENS:CORR:COLL:ZERO:STAT?;:READ?") == "0;0.00000e0"


@pytest.fixture
def four_ports(emulate):
    def start(**entries):
        bench = {"instruments": {"selector": {"ports": 4}}}
        unit = emulate("keysight-n774x", bench=bench, ports=4, range="10 mW", emulator=entries)
        unit.light(2**-10)
        unit.set("selector", profile=Profile.slots(LIGHT_SPEED / 1550e-9, 1e11, [0], port=[3]))
        return unit, unit.connect()

    return start


def test_n774x_ports_have_their_own_light_and_settings(four_ports):
    unit, wire = four_ports()
    assert float(wire.ask(":READ3:POW?")) == pytest.approx(-0.1029996)
    assert wire.ask(":SENS3:POW:UNIT 1;:READ3:POW?;:READ2:POW?") == (
        "+9.76562500E-004;-2.00000000E+002"
    )
    assert unit.clock.now() == pytest.approx(0.3)
    assert float(wire.ask(":SENS3:POW:RANG -20;:READ3:POW?")) > 1e20
    assert (wire.error(":READ5:POW?"), wire.error(":SENS1:POW:WAV 1550")) == (-114, -222)


def test_n774x_can_fetch_a_stale_reading(four_ports):
    unit, wire = four_ports(early_fetch="stale")
    lit = wire.ask(":INIT3:CONT 0;:READ3:POW?")
    unit.set("laser", emission=False)
    assert wire.ask(":INIT3;:FETC3:POW?;*OPC?") == f"{lit};0"
    unit.clock.sleep(0.1)
    assert wire.ask(":FETC3:POW?;*OPC?") == "-2.00000000E+002;1"


def test_n774x_logs_little_endian_floats(four_ports):
    unit, wire = four_ports()
    wire.write(":SENS3:POW:UNIT W;:SENS3:FUNC:PAR:LOGG 5,0.1;:SENS3:FUNC:STAT LOGG,STAR")
    assert wire.ask(":SENS3:FUNC:STAT?") == "LOGGING_STABILITY,PROGRESS"
    assert wire.error(":SENS3:FUNC:RES?") == -230
    unit.clock.sleep(0.5)
    assert wire.ask(":SENS3:FUNC:STAT?") == "LOGGING_STABILITY,COMPLETE"
    assert np.frombuffer(wire.block(":SENS3:FUNC:RES?"), "<f4").tolist() == [2**-10] * 5
    assert wire.ask(":SENS3:POW:ATIM 1;:SENS3:FUNC:STAT?").startswith("NONE,")


def log_in(unit, user="anonymous", password=""):
    wire = unit.connect()
    assert wire.ask(f'OPEN "{user}"') == "AUTHENTICATE CRAM-MD5."
    wire.write(password)
    return wire if wire.more() and wire.read() == "READY" else None


def test_aq6370_hangs_up_on_whoever_does_not_log_in(emulate):
    account = {"user": "lab", "password": "Comb"}
    unit = emulate(
        "yokogawa-aq6370", options=account, emulator={"single_client": "true"}, timeout="20 ms"
    )
    stranger = unit.connect()
    stranger.write("*IDN?")
    assert not stranger.more()
    assert log_in(unit, "lab", "comb") is None
    first = log_in(unit, "lab", "Comb")
    assert first.ask("*IDN?").startswith("YOKOGAWA,AQ6370D,EMU")
    assert log_in(unit, "lab", "Comb") is None
    first.write("CLOSE")
    assert not first.more()
    assert log_in(unit, "lab", "Comb")


WINDOW = ":SENS:WAV:CENT 1550NM;SPAN 2NM;:SENS:BAND:RES 0.02NM;:INIT:SMOD SING"


def test_aq6370_updates_only_a_writable_trace_and_only_when_the_sweep_ends(emulate):
    unit = emulate("yokogawa-aq6370", averaging="2 s")
    unit.light(1e-3)
    wire = log_in(unit)
    for preparation, count in (("*CLS", "0"), (":TRAC:ATTR:TRA WRITE", "501")):
        assert wire.ask(WINDOW, preparation, ":INIT;:STAT:OPER:EVEN?;:TRAC:SNUM? TRA") == "0;0"
        unit.clock.sleep(2)
        assert wire.ask(":STAT:OPER:EVEN?;EVEN?;:TRAC:SNUM? TRA") == f"1;0;{count}"
    assert wire.ask(":TRAC:X? TRA,1,2") == "+1.54900000E-006,+1.54900400E-006"
    assert wire.ask(":TRAC:Y? TRA,1,1") == "-2.10000000E+002"
    assert float(wire.ask(":TRAC:Y? TRA,251,251")) == pytest.approx(0, abs=1e-9)
    assert wire.ask(":TRAC:Y? TRA,1,502", ":SYST:ERR?") == "-222"


def sweep(wire):
    wire.write(f"*RST;{WINDOW};:FORM:DATA REAL,64;:INIT;*WAI")
    axis, levels = (np.frombuffer(wire.block(f":TRAC:{name}? TRA"), "<f8") for name in "XY")
    return axis, 1e-3 * 10 ** (levels / 10) * (axis[1] - axis[0]) / 0.02e-9


def test_a_band_of_the_trace_holds_what_the_twin_reads(emulate):
    unit = emulate("yokogawa-aq6370", loss="3 dB", offset="50 GHz", dark="1 uW", ports=1)
    unit.light(1e-5)
    axis, power = sweep(log_in(unit))
    band = Profile.slots(LIGHT_SPEED / 1550e-9 - 50e9, 10e9, [0])
    unit.set("detector", profile=band)
    unit.twin.trigger()
    inside = (band.edges[0] < LIGHT_SPEED / axis) & (LIGHT_SPEED / axis < band.edges[1])
    one_sample_of_dark = 1e-6 / inside.sum()
    assert power[inside].sum() == pytest.approx(unit.twin.fetch().item(), abs=one_sample_of_dark)


def test_a_slot_of_the_trace_has_the_benchs_noise(emulate):
    unit = emulate("yokogawa-aq6370", bench={"noise": True}, noise="1 nW", dark="1 uW")
    wire = log_in(unit)
    slots = [sweep(wire)[1][:500].reshape(-1, 20).sum(axis=1) for _ in range(40)]  # 10 GHz each
    assert np.std(slots, axis=0, ddof=1).mean() == pytest.approx(1e-9, rel=0.07)
