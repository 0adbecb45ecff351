"""The simulated FIR bank, its refusals, and the wire's codecs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pydantic import ValidationError
from scipy.signal import bessel, lfilter

from hil.bench import Bench
from hil.drivers.fpga import wire
from hil.errors import InputError, LimitError
from hil.fir import FirDesign, Term
from hil.limits import Limits
from hil.samples import Samples

from .fir_rig import HIGHEST_TAP, LOWEST_TAP, bench_with, bessel_bank, delay_bank, noise

TERMS = st.builds(Term, st.integers(0, 2), st.integers(0, 12), st.floats(LOWEST_TAP, HIGHEST_TAP))
DESIGNS = st.lists(st.lists(TERMS, max_size=5).map(tuple), max_size=4).map(tuple).map(FirDesign)
SAMPLES = arrays(np.int16, st.tuples(st.integers(0, 30), st.integers(3, 4)))


def one(channel=0, lag=0, tap=1.0):
    return FirDesign(((Term(channel, lag, tap),),))


def check(setting, value, **entry):
    Limits(Bench.model_validate({"instruments": {"fir": entry}})).check(("fir", setting), value)


@given(DESIGNS, SAMPLES)
def test_fixed_point_sums_equal_those_of_python_integers(design, samples):
    rows = samples.tolist()
    expected = [
        [
            sum(round(tap * 2**14) * rows[n - lag][c] for c, lag, tap in terms if lag <= n)
            for terms in design.columns
        ]
        for n in range(len(rows))
    ]
    sums = design.apply(samples, fixed_point=True)
    assert (sums.dtype, sums.tolist()) == (np.int64, expected)
    assert np.abs(sums).max(initial=0) < 2 ** (8 * design.table(True).sum_bytes - 1)


def test_the_floating_point_bank_equals_scipy_whatever_the_layout():
    samples = np.random.default_rng(0).normal(size=(3, 203)).T
    taps = [bessel(order, 1, analog=True)[1][1:] for order in range(1, 6)]
    expected = np.hstack([lfilter(row, 1.0, samples, axis=0) for row in taps])
    np.testing.assert_allclose(bessel_bank(3).apply(samples, False), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("design", one(tap=8.0), "tap of 8, but 18-bit taps run from -8 to 7.99994"),
        ("design", one(tap=-8.0001), "tap of -8.0001"),
        ("design", one(tap=1e308), "tap of 1e"),
        ("design", one(tap=float("nan")), "not a finite number"),
        ("design", one(lag=-1), "channels and lags are whole, from 0"),
        ("design", one(channel=0.5), "channels and lags are whole"),
        ("design", FirDesign([[(0, 0, 1.0)]]), "tuple of columns"),
        ("samples", Samples(np.zeros((4, 2))), "16-bit integers .* not float64"),
        ("samples", Samples([[0, 32768]]), "reach 32768, but must lie from -32768 to 32767"),
        ("samples", Samples([1, 2]), r"must be \(time, channel\)"),
    ],
)
def test_a_fixed_point_bank_refuses_what_it_cannot_hold(setting, value, message):
    with pytest.raises(LimitError, match=f"the fir's {setting} .*{message}"):
        check(setting, value)


def test_a_floating_point_bank_takes_any_finite_number():
    check("design", one(tap=1e6), fixed_point=False)
    with pytest.raises(LimitError, match="finite real numbers"):
        check("samples", Samples([[np.inf]]), fixed_point=False)


def test_samples_must_have_every_channel_that_the_design_reads():
    with pytest.raises(InputError, match="reads channel 2, but its samples have only channels 0"):
        one(channel=2).apply(noise(5, 2), True)


@pytest.mark.parametrize(
    ("fits", "too_much", "message"),
    [
        (bessel_bank(273), bessel_bank(274), "4110 terms, but the FPGA holds 4096"),
        (delay_bank(220, [0, 64]), delay_bank(221, [0, 64]), "221 channels .* lags up to 63"),
        (delay_bank(2042, [0]), delay_bank(2043, [0]), "2043 channels, but the FPGA takes 2042"),
    ],
)
def test_the_fpgas_capacity_is_known_without_connecting(fits, too_much, message):
    check("design", fits, driver="fir-uart")
    check("design", too_much)
    with pytest.raises(LimitError, match=message):
        check("design", too_much, driver="fir-uart")


def test_the_fpga_is_never_taken_for_a_floating_point_bank():
    with pytest.raises(ValidationError, match="no floating point"):
        bench_with(fixed_point=False)


def test_only_a_bank_on_a_uart_takes_time():
    ideal = Bench.model_validate({"instruments": {"fir": {}}}).instruments["fir"]
    assert ideal.duration(bessel_bank(20), 1000) == 0
    assert bench_with().instruments["fir"].duration(bessel_bank(20), 1000) > 540e3 * 10 / 3e6


@given(st.lists(st.sampled_from([0x7E, 0x7D, 0x5E, 0x5D, 0]), min_size=1).map(bytes), st.data())
def test_a_frame_gives_back_its_content_unless_a_bit_flips(content, data):
    framed = bytearray(wire.frame(content))
    assert framed.count(wire.FLAG) == 2
    assert wire.unframe(bytes(framed)) == content
    framed[data.draw(st.integers(0, len(framed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    assert not any(wire.unframe(piece) for piece in bytes(framed).split(b"\x7e"))


@given(st.integers(1, 6), st.binary(max_size=30))
def test_sums_of_any_width_keep_their_sign(width, data):
    words = [data[at : at + width] for at in range(0, len(data) - width + 1, width)]
    expected = [int.from_bytes(word, "little", signed=True) for word in words]
    assert wire.unpack_sums(b"".join(words), width).tolist() == expected
