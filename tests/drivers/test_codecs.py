import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.drivers import itla_frames, wsp
from hil.drivers.spectrum import port_powers
from hil.profile import BLOCKED, Profile
from hil.units import LIGHT_SPEED

BAND = range(192_700, 193_000)
registers, words = st.integers(0, 0xFF), st.integers(-0x8000, 0x7FFF)


@st.composite
def profiles(draw):
    """Bands at least 11 GHz wide, at any offset from the rows."""
    count = draw(st.integers(0, 6))

    def some(elements):
        return draw(st.lists(elements, min_size=count, max_size=count))

    return Profile.slots(
        draw(st.sampled_from([192.8e12, 192.8055e12]) | st.floats(192.75e12, 192.85e12)),
        draw(st.sampled_from([11e9, 15.625e9, 20e9])),
        some(st.sampled_from([0.0, -0.0, BLOCKED]) | st.floats(0, 50)),
        phase=some(st.just(0.0) | st.floats(-10, 10)),
        port=some(st.integers(1, 2)),
        outside=draw(st.sampled_from([0.0, BLOCKED])),
    )


def listing(profile):
    return wsp.encode(wsp.stretches(profile, BAND), BAND)


@pytest.mark.parametrize(
    ("register", "value", "frame"),
    [
        (0x00, None, "00000000"),
        (0x0B, None, "b00b0000"),
        (0x31, 1000, "613103e8"),
        (0x36, 8422, "e13620e6"),
        (0x32, 8, "81320008"),
    ],
)
def test_known_itla_frames(register, value, frame):
    assert itla_frames.encode(register, value).hex() == frame


@given(registers, words)
def test_an_itla_frame_carries_a_signed_word(register, value):
    reply = itla_frames.decode(itla_frames.encode(register, value), register)
    assert itla_frames.signed(reply.data) == value


@given(registers, words)
def test_every_single_flipped_bit_is_caught(register, value):
    frame = int.from_bytes(itla_frames.encode(register, value))
    for bit in range(32):
        assert itla_frames.decode((frame ^ 1 << bit).to_bytes(4), register) is None


@given(profiles())
def test_each_row_follows_the_band_that_holds_it(profile):
    text = listing(profile)
    rows = dict(wsp.decode(text))
    assert list(rows) == list(BAND)
    assert "-" not in text
    for frequency, row in rows.items():
        band = profile.at(frequency * 1e9)
        if band.attenuation > 40:
            assert row.port == 0
        else:
            assert row.port == band.port
            assert abs(row.attenuation - band.attenuation) < 1e-4
            assert abs(math.remainder(row.phase - band.phase, math.tau)) < 1e-5


@given(profiles(), profiles(), st.integers(0, 6))
def test_a_partial_upload_gives_the_whole_profile_and_no_narrow_run(old, other, index):
    nudged = old._replace(
        attenuation=tuple(5.0 if i == index else loss for i, loss in enumerate(old.attenuation))
    )
    for new in (other, nudged):
        table = wsp.stretches(new, BAND)
        rows = wsp.changed(wsp.stretches(old, BAND), table)
        held = dict(wsp.decode(listing(old))) | dict(wsp.decode(wsp.encode(table, rows)))
        assert held == dict(wsp.decode(listing(new)))
        for run in wsp.runs(table):
            sent = len(set(run) & set(rows))
            assert sent == 0 or sent >= min(11, len(run))


@given(profiles(), st.sampled_from(BAND))
def test_a_listing_that_departs_is_found_out(profile, frequency):
    table, lines = wsp.stretches(profile, BAND), listing(profile).splitlines()
    assert wsp.first_difference(table, "\r\n".join(lines)) is None
    lines[frequency - BAND.start] = f"{frequency / 1e3:.3f}\t1.0\t0.0\t3"
    assert wsp.first_difference(table, "\n".join(lines)) == frequency


@given(st.text("0123456789.e-infa\t\n", max_size=40))
def test_any_text_is_rows_or_a_value_error(text):
    try:
        rows = list(wsp.decode(text))
    except ValueError:
        rows = None
    assert rows is None or len(rows) == len(text.split()) / 4


def test_a_flat_trace_integrates_to_width_over_resolution():
    wavelengths = np.linspace(1550e-9, 1551e-9, 101)
    edges = tuple(LIGHT_SPEED / (nm * 1e-9) for nm in (1550.777, 1550.5, 1550.123))
    profile = Profile(edges, (0.0, 10.0), (0.0, 0.0), (3, 1))
    powers = port_powers(wavelengths, np.ones(101), 0.1e-9, profile, 3)
    assert powers == pytest.approx([0.377, 0.0, 2.77])
