"""The generator's and the scope's emulators, spoken to byte by byte."""

import struct

import numpy as np
import pytest

from hil.errors import InputError
from hil.roles import NOW
from hil.samples import Samples

CODES = [0, 0x0A0A, 0x3B2C, 32767, -32767, 0x230A, -1, 0]  # with LF, `;`, `,` and `#` in them
BURST = "FUNC:ARB A;:FUNC ARB;:BURS:STAT ON;:TRIG:SOUR BUS;:OUTP ON;:OUTP:TRIG ON;:VOLT 1"
ON_THE_EDGE = ":TRIG:SOUR EXT;LEV 1;:CHAN1:PROB 1;RANG 2;:TIM:RANG 1E-3;POS 5E-4"


@pytest.fixture
def generator(emulate):
    unit = emulate("keysight-33500", bench={"instruments": {"digitizer": {}}})
    wire = unit.connect()
    assert wire.error("*RST") == 0
    return unit, wire


def played(unit, wire):
    unit.clock.sleep(1.0)
    unit.rack.path.signal.arm()
    assert wire.error("*TRG") == 0
    record = unit.rack.path.signal.record
    return record and record.shot.volts[0]


@pytest.mark.parametrize(("order", "mark"), [("NORM", ">"), ("SWAP", "<")])
def test_a_block_may_hold_any_bytes_and_arrive_in_pieces(generator, order, mark):
    unit, wire = generator
    request = b"DATA:ARB:DAC a, #216" + struct.pack(f"{mark}8h", *CODES) + b";*WAI\n"
    wire.write(f"FORM:BORD {order}")
    for byte in request:
        wire.send(bytes([byte]))
    assert wire.error(BURST) == 0
    # It was told of 50 ohms and has an open circuit, so 1 V becomes 2 V.
    assert played(unit, wire) == pytest.approx(np.array(CODES[1:-1]) / 32767)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("DATA:ARB A" + ",0" * 8 + ";:DATA:ARB A" + ",0" * 8, 786),
        ("DATA:ARB A" + ",0" * 7, -222),
        ("DATA:ARB A" + ",1.5" * 8, -222),
        ("DATA:ARB A" + ",0" * 65_537, -223),
        ("DATA:ARB A,#13abc", -161),
        ("DATA:ARB THIRTEENCHARS" + ",0" * 8, -224),
        ("FUNC:ARB NONE", 785),
        ("FUNC:ARB:SRAT 251E6", -222),
        ("FUNC:ARB:FILT OFF;SRAT 1E8", -221),
        ("VOLT 8;VOLT:OFFS 2", -221),
        ("SOUR3:VOLT 1", -114),
        ("BURS:STA 1", -113),
        ("*TRG", -211),
    ],
    ids=lambda value: str(value)[:24],
)
def test_the_generator_refuses_what_its_guide_does(generator, message, code):
    assert generator[1].error(message) == code


def test_without_its_trigger_output_the_generator_starts_no_record(generator):
    unit, wire = generator
    wire.write("DATA:ARB A" + ",0.5" * 8, BURST, "OUTP:TRIG OFF")
    assert played(unit, wire) is None


@pytest.fixture
def scope(emulate):
    unit = emulate("infiniivision", bench={"instruments": {"generator": {}}}, bits=8)
    wire = unit.connect()
    assert wire.error("*RST", ON_THE_EDGE) == 0
    return unit, wire


def record(unit, wire, level=0.5):
    assert wire.ask(":SINGle;:AER?") == "+1"
    unit.set("generator", waveform=Samples(np.full((1, 2000), level)), output=True, fire=NOW)
    assert int(wire.ask(":OPER:COND?")) & 8
    unit.clock.sleep(2e-3)
    assert not int(wire.ask(":OPER:COND?")) & 8


def test_the_scope_picks_its_rate_by_its_memory_and_the_channels_shown(scope):
    unit, wire = scope
    found = []
    for shown in (0, 1):
        wire.write(f":CHAN2:DISP {shown};:WAV:POIN MAX")
        record(unit, wire)
        _, _, points, _, interval, origin, *_ = map(float, wire.ask(":WAV:PRE?").split(","))
        assert 0 < origin < interval
        found.append((points, interval))
    assert found == [(2_500_000, 4e-10), (1_250_000, 8e-10)]
    assert wire.ask(":WAV:POIN 500000;POIN?") == "+416666"
    assert wire.ask(":WAV:POIN:MODE NORM;:WAV:POIN?") == "+62500"


@pytest.mark.parametrize(
    ("encoding", "level", "point"),
    [
        ("FORM BYTE", 0.5, b"\xc0"),
        ("FORM BYTE;UNS 0", -0.5, b"\xc0"),
        ("FORM BYTE", -3.0, b"\x01"),
        ("FORM WORD", 0.5, b"\xc0\x00"),
        ("FORM WORD;BYT LSBF;UNS 0", 0.5, b"\x00\x40"),
        ("FORM WORD", 3.0, b"\xff\xff"),
        ("FORM WORD", -3.0, b"\x00\x01"),
    ],
)
def test_the_scopes_encodings_and_its_marks_for_clipping(scope, encoding, level, point):
    unit, wire = scope
    record(unit, wire, level)
    assert wire.block(f":WAV:{encoding};DATA?") == point * 1000


def test_the_scope_has_no_data_before_a_record_and_limits_numbers_quietly(scope):
    _, wire = scope
    assert wire.error(":WAV:DATA?") == -230
    assert wire.error(":CHAN1:OFFS 30;RANG 1E-4") == 0
    assert wire.ask(":CHAN1:RANG?;OFFS?") == "+8.00E-03;+2.00000E+00"


@pytest.mark.parametrize("driver", ["keysight-33500", "infiniivision"])
def test_an_unknown_model_is_named(emulate, driver):
    with pytest.raises(InputError, match=r"emulator\.model: give"):
        emulate(driver, emulator={"model": "33220A"})
