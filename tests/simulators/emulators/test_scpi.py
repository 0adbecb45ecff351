"""The SCPI grammar and error queue, through the synthesizer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.simulators.emulators import scpi_syntax as syntax
from hil.simulators.emulators.emulator import Session


@pytest.fixture
def wire(emulate):
    return emulate("synthesizer").connect()


@st.composite
def spellings(draw, *nodes):
    """Any legal way to write a header; optional nodes are in brackets."""
    words = [
        draw(st.sampled_from([node.strip("[]"), syntax.short_form(node.strip("[]"))]))
        for node in nodes
        if node[0] != "[" or draw(st.booleans())
    ]
    text = draw(st.sampled_from(["", ":"])) + ":".join(words)
    return "".join(draw(st.sampled_from([c.lower(), c.upper()])) for c in text)


LEVEL = spellings("[SOURce]", "POWer", "[LEVel]", "[IMMediate]", "[AMPLitude]")


@given(LEVEL, LEVEL, st.integers(-2000, 1000))
def test_every_legal_spelling_means_the_same(wire, setter, getter, hundredths):
    assert float(wire.ask(f"{setter} {hundredths / 100}", f"{getter}?")) == hundredths / 100


@pytest.mark.parametrize("length", [1, 2, 3, 5, 6, 7, 8, 10])
def test_spellings_between_short_and_long_are_errors(wire, length):
    assert wire.error(f":{'FREQUENCYS'[:length]} 1E9") == -113


@given(st.integers(10**5, 2 * 10**10), st.sampled_from(list(syntax.HERTZ)), st.booleans())
def test_suffixes_scale_exactly(wire, hertz, unit, space):
    text = f"{hertz}e-{syntax.HERTZ[unit]}{' ' * space}{unit.lower()}"
    assert float(wire.ask(f":FREQ {text};:FREQ?")) == hertz


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_both_directions(value):
    assert syntax.number(repr(value).upper()) == value
    assert syntax.number(syntax.exponential(value, 16)) == value


def test_a_semicolon_keeps_the_path_and_a_terminator_ends_it(wire):
    assert wire.ask(":OUTP:STAT 1;*CLS;MOD OFF;STAT?;MOD?;:FREQ:MODE?") == "1;0;CW"
    assert wire.error(":OUTP:STAT 1;FREQ 1E9") == -113
    assert wire.error(":OUTP:STAT 1", "MOD OFF") == -113


def test_only_a_command_error_drops_the_rest_of_a_message(wire):
    assert wire.ask(":NONSENSE;:OUTP 1", ":OUTP?") == "0"
    assert wire.ask(":POW 99;:OUTP 1", ":OUTP?") == "1"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (":FREQ 1\xb5", -101),
        (":FREQ 1E9;;", -102),
        (":FREQ 1,", -102),
        (":FREQ NAN", -104),
        (":FREQ 1_000_000", -104),
        (":FREQ 1E9,2", -108),
        (":OUTP? 1", -108),
        (":FREQ", -109),
        (":FREQ1E9", -113),
        ("*RST?", -113),
        (":FREQ 1 NM", -131),
        (":FREQ 1E999", -222),
        (":OUTP MAYBE", -224),
    ],
)
def test_a_faulty_command_gets_no_reply_and_queues_its_cause(wire, text, code):
    assert (wire.error(text), wire.error()) == (code, 0)


def test_the_queue_is_first_in_first_out_and_overflows(wire):
    wire.write(":POW 99", *[":WHAT"] * 40)
    assert wire.ask("*STB?;*ESR?;*ESR?") == "+4;+48;+0"
    assert [wire.error() for _ in range(31)] == [-222, *[-113] * 28, -350, 0]
    assert wire.ask(":WHAT", "*CLS;:SYST:ERR?") == '+0,"No error"'


HEADERS = [":FREQ", ":POW", ":OUTP", ":WAV", ":SOUR0:POW", ":SENS1:POW:ATIM", ":SENS:WAV:SPAN"]
HEADERS += [":SENS:AVER:COUN", ":SENS:POW:RANG", ":TRAC:Y", ":TRAC:ATTR:TRA", ":INIT", ":READ"]
HEADERS += [":SENS:FUNC:STAT", ":DRIV:APC:CUR:CH1", ":SENS:POW:OUT:CH1", ":LOCK", "*RST", "*OPC"]
WORDS = ["0", "1", "-1", "0W", "-1MW", "1E308", "1E-999", "MAX", "MIN", "TRA", "LOGG", "STAR", '"']
NEAR_MISSES = st.builds(
    lambda header, mark, words: f"{header}{mark} {','.join(words)}",
    st.sampled_from(HEADERS),
    st.sampled_from(["", "?"]),
    st.lists(st.sampled_from(WORDS), max_size=2),
)


@given(st.lists(NEAR_MISSES.map(str.encode) | st.binary(max_size=20), min_size=8, max_size=20))
@pytest.mark.parametrize(
    ("driver", "query", "expected"),
    [
        ("santec-tsl570", b"*IDN?", b"TSL-570"),
        ("keysight-laser", b"*IDN?", b"N7776C"),
        ("synthesizer", b"*IDN?", b"E8257D"),
        ("thorlabs-pm100", b"*IDN?", b"PM100D"),
        ("keysight-n774x", b"*IDN?", b"N7744A"),
        ("yokogawa-aq6370", b"*IDN?", b"AQ6370D"),
        ("amonics", b":CAL:SYS:MODEL?", b"AEDFA"),
    ],
)
def test_no_message_breaks_an_emulator(one_of, driver, query, expected, messages):
    emulator, session = one_of(driver).emulator, Session("ready")
    for message in messages:
        emulator.answer(message, session)
    assert expected in emulator.answer(query, session)


@pytest.fixture
def one_of(emulate):
    units = {}
    return lambda driver: units.get(driver) or units.setdefault(driver, emulate(driver))
