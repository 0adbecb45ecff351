"""Lasers, the synthesizer and the amplifier, on the bare wire."""

import math

import pytest

from hil.units import LIGHT_SPEED, watts


def test_santec_units_follow_its_command_set(emulate):
    unit = emulate("santec-tsl570")
    wire = unit.connect()
    assert wire.ask("*IDN?").startswith("SANTEC,TSL-570,EMU")
    assert wire.ask(":WAV 1554.60004", ":WAV?;:WAV:MAX?;:POW:UNIT?") == "1554.6000;1640.0000;0"
    assert [wire.error(text) for text in (":WAV 1550nm", ":WAV 1550E-9", ":WAV? MIN")] == [
        -102,
        -222,
        -108,
    ]
    assert wire.ask(":SYST:COMM:COD 1", ":WAV?;:SYST:COMM:COD?") == "+1.55460000E-006;+1"
    assert (wire.error(":WAV 1550"), wire.error(":WAV:MIN?")) == (-222, -113)
    assert wire.ask(":FREQ 200.000004THz;:FREQ?") == "+2.00000000E+014"
    assert unit.twin.get("wavelength") == LIGHT_SPEED / 200e12
    assert wire.ask("*RST", ":WAV?;:SYST:ERR?") == '1550.0000;0,"No error"'


def test_santec_needs_a_carriage_return(emulate):
    wire = emulate("santec-tsl570").connect()
    wire.send(b"*IDN?\n*IDN?\n\r")
    assert wire.error() == -108


def test_santec_light_needs_the_diode_the_shutter_and_time(emulate):
    unit = emulate("santec-tsl570", settle="1 s")
    wire = unit.connect()
    assert (wire.error(":POW 13.01"), wire.error(":POW:UNIT 1;:POW 10;:POW:STAT 1")) == (-222, 0)
    assert (unit.twin.get("power"), unit.twin.get("emission")) == (0.01, False)
    assert wire.ask(":POW:SHUT 0;*OPC?;:POW:ACT?") == "0;0.00"
    unit.clock.sleep(1)
    assert wire.ask("*OPC?;:POW:ACT?") == "1;10.00"


def test_an_interlocked_santec_stays_dark(emulate):
    wire = emulate("santec-tsl570", emulator={"interlock": "true"}).connect()
    assert wire.error(":POW:STAT 1") == -200
    assert wire.ask(":POW:STAT?;:SYST:LOCK?;:SYST:ALER?").startswith("0;1;No07.")


def test_keysight_laser_wakes_locked_and_in_dbm(emulate):
    unit = emulate("keysight-laser", options={"slot": "2", "password": "4321"})
    wire = unit.connect()
    refused = (
        ":SOUR2:POW:STAT 1",
        ":LOCK 0,1234",
        ":SOUR0:POW 1",
        ":SOUR2:WAV 1550",
        ":SLOT2:IDN?",
    )
    assert [wire.error(text) for text in refused] == [-221, -224, -114, -222, -113]
    assert wire.ask(":LOCK 0,4321;:SOUR2:POW:STAT 1;STAT?") == "+1"
    assert wire.ask(":SOUR2:POW 10MW;:SOUR2:POW?") == "+1.00000000E+001"
    assert wire.ask(":SOUR2:POW:UNIT 1;:SOUR2:POW?") == "+9.99999978E-003"
    assert float(wire.ask(":SOUR2:WAV 1554.6NM;:SOUR2:WAV? MAX")) * 1e9 == pytest.approx(1640, 1e-7)
    assert unit.twin.set_points == {"wavelength": 1554.6e-9, "power": 0.01, "emission": True}


def test_an_n7714a_tunes_freely_only_once_told_to_in_the_dark(emulate):
    entries = {"model": "N7714A", "locked": "false"}
    wire = emulate("keysight-laser", emulator=entries, options={"slot": "1"}).connect()
    assert wire.error(":SOUR1:WAV 1554.6NM") == -221
    assert wire.error(":SOUR1:POW:STAT 1;:SOUR1:WAV:AUTO ON") == -221
    assert wire.error(":SOUR1:POW:STAT 0;:SOUR1:WAV:AUTO ON;:SOUR1:WAV 1554.6NM") == 0


def test_synthesizer_level_becomes_depth_and_opc_waits(emulate):
    unit = emulate("synthesizer", settle="50 ms")
    wire = unit.connect()
    assert wire.ask("*IDN?").startswith("Agilent Technologies, E8257D, EMU")
    assert wire.ask(":POW -10;:OUTP ON;:STAT:OPER:COND?;*OPC?;:STAT:OPER:COND?") == "+2;1;+0"
    assert unit.clock.now() == 0.05
    assert unit.rack.path.source().depth == pytest.approx(math.pi / 4)  # 10 mW is 1 V peak


@pytest.mark.parametrize(
    ("model", "kept"), [("E8257D", "+1.3000000000000E+10"), ("SMB100A", "10000000000")]
)
def test_a_13_ghz_unit_cannot_make_the_comb(emulate, model, kept):
    wire = emulate("synthesizer", emulator={"model": model, "top_frequency": "13 GHz"}).connect()
    assert (wire.error(":FREQ 15625000000"), wire.ask(":FREQ?")) == (-222, kept)


def test_an_smb100a_wakes_in_another_level_unit(emulate):
    wire = emulate("synthesizer", emulator={"model": "smb100a"}).connect()
    assert wire.ask(":POW -10;:UNIT:POW DBM;:POW?") == "-116.99"
    assert wire.error(":OUTP:MOD OFF") == -113


def test_amonics_needs_its_mode_its_channel_and_its_master_switch(emulate):
    unit = emulate("amonics", settle="1 s")
    unit.light(2e-3)
    wire = unit.connect()
    assert wire.ask("*IDN?", ":DRIV:MCTRL 1;:DRIV:MCTRL?", ":MODE:SW:CH1?") == "ACC"
    assert wire.ask(":DRIV:APC:STAT:CH1 1", ":DRIV:APC:STAT:CH1?") == "0"
    wire.write(":MODE:SW:CH1 APC", ":DRIV:APC:CUR:CH1 200", ":DRIV:APC:CUR:CH1 2001")
    assert wire.ask(":DRIV:APC:STAT:CH1 1", ":DRIV:APC:CUR:CH1?") == "2.000000e+02"
    assert not unit.twin.get("enabled")
    assert wire.ask(":DRIV:MCTRL 1", ":DRIV:MCTRL?") == "2"
    unit.clock.sleep(1)
    queries = (":DRIV:MCTRL?", ":SENS:POW:IN:CH1?", ":SENS:POW:OUT:CH1?")
    assert [float(wire.ask(query)) for query in queries] == [1, 2, 200]


def test_amonics_can_ignore_a_switching_command(emulate):
    wire = emulate("amonics", emulator={"ignores_first_switch": "true"}).connect()
    assert [wire.ask(":DRIV:MCTRL 1", ":DRIV:MCTRL?") for _ in range(2)] == ["0", "1"]


def exchange(wire, frame):
    """The reply's status bits and data."""
    wire.send(bytes.fromhex(frame))
    reply = wire.take(4)
    nibbles = 0
    for digit in reply.hex():
        nibbles ^= int(digit, 16)
    assert (nibbles, reply[1]) == (0, bytes.fromhex(frame)[1])
    return reply[0] & 0b1011, int.from_bytes(reply[2:])


NOP, ON, OFF = "00 00 00 00", "81 32 00 08", "01 32 00 00"


def test_itla_tunes_in_the_dark_and_is_pending_until_settled(emulate):
    unit = emulate("itla", settle="10 s")
    wire = unit.connect()
    for frame in ("61 31 03 E8", "B1 35 00 C0", "E1 36 20 E6", "31 30 00 01", ON):
        assert exchange(wire, frame)[0] == 0
    assert exchange(wire, NOP) == (3, 0x0110)
    assert (exchange(wire, "61 31 03 E8")[0], exchange(wire, NOP)) == (1, (3, 0x0114))
    unit.clock.sleep(10)
    assert (exchange(wire, NOP), exchange(wire, "60 42 00 00")) == ((0, 0x0010), (0, 1000))
    source = unit.rack.path.source()
    assert (source.frequency, source.power) == pytest.approx((192.8422e12, watts(10)), rel=1e-12)
    assert (exchange(wire, "B1 35 00 C0")[0], exchange(wire, NOP)) == (1, (0, 0x0019))
    assert (exchange(wire, OFF)[0], unit.rack.path.source().power) == (0, 0)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [("00 EE 00 00", 1), ("10 67 00 00", 1), ("71 42 00 00", 2), ("31 31 00 00", 3)],
)
def test_itla_gives_the_cause_of_a_refusal_in_nop(emulate, frame, cause):
    wire = emulate("itla", emulator={"msa": "1.2"}).connect()
    assert (exchange(wire, frame)[0], exchange(wire, NOP)) == (1, (0, 0x10 | cause))


def test_itla_text_comes_two_bytes_at_a_time(emulate):
    wire = emulate("itla").connect()
    assert exchange(wire, "10 01 00 00") == (2, 8)
    words = [exchange(wire, "B0 0B 00 00")[1].to_bytes(2) for _ in range(4)]
    assert b"".join(words) == b"CW ITLA\0"
    assert (exchange(wire, "B0 0B 00 00")[0], exchange(wire, NOP)[1]) == (1, 0x16)


def test_itla_ignores_a_bad_checksum_and_counts_bytes_for_framing(emulate):
    unit = emulate("itla")
    wire = unit.connect()
    assert (exchange(wire, "01 32 00 08")[0], unit.twin.get("emission")) == (8, False)
    wire.send(b"\x50")
    for _ in range(3):
        wire.send(b"\0")
    assert wire.take(4)[0] & 8
    assert exchange(wire, NOP) == (0, 0x0010)
