import math

import pint
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.units import dbm, format_quantity, parse_quantity, watts

PINT = pint.UnitRegistry()
prefixes = st.sampled_from(["T", "G", "M", "k", "", "m", "u", "µ", "n", "p", "f"])


@given(st.floats(-1e6, 1e6), prefixes, prefixes, st.integers(1, 3))
def test_compound_units_agree_with_pint(number, above, below, exponent):
    for unit, example in (
        (f"{above}s^{exponent}/{below}m", f"1 s^{exponent}/m"),
        (f"1/({above}W {below}m)", "1 /(W m)"),
        (f"{above}Hz", "1 Hz"),
    ):
        expected = PINT.Quantity(number, unit).to(example[1:].replace(" /", "1/")).magnitude
        assert parse_quantity(f"{number!r} {unit}", example) == pytest.approx(
            expected, 1e-12, 1e-200
        )


@pytest.mark.parametrize(
    ("text", "example", "value"),
    [
        ("10 dBm", "1 W", 0.01),
        ("270mW", "1 W", 0.27),
        ("0.2 dB/km", "1 dB/km", 2e-4),
        ("−23 ps²/km", "1 ps^2/km", -23e-27),
        ("-23 ps**2/km", "1 ps^2/km", -23e-27),
        ("1.2 /W/km", "1 /(W km)", 1.2e-3),
        ("1.2 W^-1 km^-1", "1 /(W km)", 1.2e-3),
        ("3.6 %/h", "1 %/h", 1e-5),
    ],
)
def test_spellings_that_labs_use(text, example, value):
    assert parse_quantity(text, example) == pytest.approx(value, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (0.27, "needs a unit"),
        ("0,27 W", "decimal point"),
        ("nan W", "not a finite number"),
        ("1e999 W", "too large"),
        ("9999 dBm", "too large"),
        ("0.27 nm", "wrong kind of unit"),
        ("3 dB", "wrong kind of unit"),
        ("270 mw", "unknown unit 'mw'"),
        ("1 000 W", "unknown unit"),
        ("2 1 W", "unknown unit"),
    ],
)
def test_refusals_name_the_cause_and_show_an_example(text, cause):
    with pytest.raises(ValueError, match=f"{cause}.*write it like '0.27 W'"):
        parse_quantity(text, "0.27 W")


@given(st.text("0123456789.eE-+ /^*()mkWsHzdB%²", max_size=14))
def test_any_text_gives_a_finite_number_or_a_value_error(text):
    try:
        value = parse_quantity(text, "1 W")
    except ValueError as error:
        assert "write it like" in str(error)
    else:
        assert math.isfinite(value)


@given(st.floats(1e-15, 1e15), st.sampled_from(["W", "m", "s", "Hz"]))
def test_formatted_quantities_read_back(value, unit):
    text = format_quantity(value, unit, digits=12)
    assert parse_quantity(text, f"1 {unit}") == pytest.approx(value, rel=1e-10, abs=0)
    assert watts(dbm(value)) == pytest.approx(value, rel=1e-12, abs=0)
