"""The real driver, over a pseudo-terminal, on the gateware's pins in Amaranth's simulator.

A small capacity makes short passes wrap the ring and fill the table. The shipped size runs in
benchmarks/fir_gateware.py.
"""

import struct
import sys
from contextlib import closing
from fractions import Fraction

import numpy as np
import pytest

from hil.drivers.fpga import wire
from hil.drivers.fpga.wire import Capacity, Command, Status
from hil.fir import FirDesign, Term

from .fir_rig import (
    HIGHEST_TAP,
    LOWEST_TAP,
    SimulatedBoard,
    Terminal,
    bessel_bank,
    driver_at,
    emulated_bank,
    filtered,
    noise,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

SMALL = Capacity(request_bytes=48, terms=140, reach=40)  # a ring of 64 samples
PATIENT = {"timeout": "60 s"}


@pytest.fixture(scope="module")
def board():
    with SimulatedBoard(capacity=SMALL) as board:
        yield board


@pytest.fixture
def bank(board):
    with closing(driver_at(board.address, **PATIENT)) as driver:
        driver.connect()
        yield driver


@pytest.fixture(params=["gateware", "emulator"])
def terminal(request, board):
    """The same rules hold for both."""
    with emulated_bank(emulator=SMALL._asdict()) as (driver, _):
        address = board.address if request.param == "gateware" else driver.part.address
        with closing(Terminal(address)) as terminal:
            yield terminal


def assert_exact(bank, design, samples):
    sums = filtered(bank, design, samples)
    np.testing.assert_array_equal(sums, design.apply(samples, fixed_point=True), strict=True)
    return sums


def load(terminal, terms, first=0, channels=1, width=3):
    payload = b"".join(struct.pack("<HI", *term)[:5] for term in terms)
    return terminal.ask(Command.LOAD, wire.LOAD.pack(first, channels, width), payload)[0]


def feed(terminal, position, *samples):
    payload = np.array(samples, "<i2").tobytes()
    status, sums = terminal.ask(Command.FILTER, position.to_bytes(5, "little"), payload)
    return wire.unpack_sums(sums, 3).tolist() if status == Status.OK else status


def test_it_tells_its_identity_and_capacity(bank):
    assert (str(bank.identity), bank.capacity) == ("photonic-hil FIR bank 1.0", SMALL)


def test_bessel_filters_are_exact_and_each_pass_starts_from_zero_history(bank):
    assert_exact(bank, bessel_bank(1), noise(7, 1))
    assert_exact(bank, bessel_bank(2, 2), noise(3, 4, seed=1))


def test_the_longest_lags_are_exact_while_the_ring_wraps(bank):
    columns = ((Term(0, 9, 1.0), Term(3, 9, -0.3), Term(1, 0, 0.01)), ())
    assert_exact(bank, FirDesign(columns), noise(22, 4))


def test_extreme_taps_and_samples_fill_six_bytes_exactly(bank):
    columns = ((Term(0, 0, LOWEST_TAP),) * 128, (Term(0, 0, HIGHEST_TAP),) * 11, (Term(0, 1, 0),))
    sums = assert_exact(bank, FirDesign(columns), np.array([[-32768], [32767], [-1]], np.int16))
    assert sums[:2, 0].tolist() == [2**39, -(2**39) + 2**24]
    one_term_too_many = (wire.LOAD.pack(SMALL.terms, 1, 6), bytes(5))
    assert bank._ask(Command.LOAD, *one_term_too_many)[0] == Status.INVALID


def test_flags_and_escapes_pass_as_data(bank):
    samples = np.array([[0x7E7E], [0x7D7D], [0x7D5E], [0x5E7D]], np.int16)
    assert_exact(bank, FirDesign(((Term(0, 0, 2**-14),),)), samples)


SPOILS = {
    "flipped": lambda byte: [byte ^ 0x04],
    "lost": lambda byte: [],
    "split": lambda byte: [wire.FLAG],
}


@pytest.mark.parametrize(
    ("way", "spoil"), [("to", "flipped"), ("to", "split"), ("from", "lost"), ("from", "split")]
)
def test_a_corrupted_frame_in_mid_pass_changes_nothing(board, bank, way, spoil):
    in_second_frame_of_samples = board.count[way] + {"to": 85, "from": 45}[way]
    board.spoil[way][in_second_frame_of_samples] = SPOILS[spoil]
    assert_exact(bank, FirDesign(((Term(2, 0, 1.0), Term(0, 3, -0.5)),)), noise(13, 3))
    assert not board.spoil[way]


@pytest.mark.parametrize("skew", [0.975, 1.025])
def test_the_boards_clock_carries_3_megabaud_from_a_host_that_is_off(skew):
    with (
        SimulatedBoard(Fraction(25, 3), SMALL, skew) as board,
        closing(driver_at(board.address, **PATIENT)) as bank,
    ):
        bank.connect()
        assert_exact(bank, bessel_bank(1, 2), noise(4, 1))
        assert bank._tag == 3  # nothing had to be repeated


def test_a_repeated_frame_does_not_advance_the_filters(terminal):
    assert load(terminal, [(0, 1), (1, 10), (2, 100)]) == Status.OK
    assert feed(terminal, 0, 1, 2) == feed(terminal, 0, 1, 2) == [1, 12]
    assert feed(terminal, 2, 3) == [123]
    assert terminal.ask(Command.HELLO)[0] == Status.OK
    terminal.port.write(b"noise\x7e")
    assert terminal.reply() == bytes([Status.DAMAGED, 0, 0])
    assert feed(terminal, 2, 3) == [123]
    assert feed(terminal, 3, 4) == [234]
    assert feed(terminal, 2, 3) == Status.OUT_OF_STEP


def test_a_refusal_unloads_the_design(terminal):
    refusals = [
        (Status.UNKNOWN, lambda: terminal.ask(9)[0]),
        (Status.OUT_OF_STEP, lambda: feed(terminal, 2, 1, 1)),
        (Status.INVALID, lambda: feed(terminal, 0, 1, 2, 3)),
        (Status.INVALID, lambda: load(terminal, [(SMALL.reach, 1)])),
    ]
    for status, request in refusals:
        assert load(terminal, [(0, 1)], channels=2) == Status.OK
        assert request() == status
        assert feed(terminal, 0, 1, 2) == Status.OUT_OF_STEP


def test_malformed_requests_are_refused(terminal):
    assert load(terminal, [(0, 1)], width=7) == Status.INVALID
    assert load(terminal, [(0, 1)], channels=0) == Status.INVALID
    assert load(terminal, []) == Status.INVALID
    assert load(terminal, [(0, 1)], first=1) == Status.OUT_OF_STEP
    assert terminal.ask(Command.HELLO, payload=bytes(37))[0] == Status.DAMAGED
    terminal.port.write(wire.frame(bytes([Command.HELLO])))
    assert terminal.reply()[0] == Status.DAMAGED


def test_a_request_may_follow_as_soon_as_a_reply_has_begun(terminal):
    assert load(terminal, [(0, 1)]) == Status.OK
    terminal.port.write(wire.frame(wire.REQUEST.pack(Command.FILTER, 1, b"") + bytes(36)))
    assert terminal.port.read(2) == b"\x7e\x00"
    terminal.port.write(wire.frame(wire.REQUEST.pack(Command.FILTER, 2, b"\x12") + b"\x05\x00"))
    assert wire.unframe(b"\x00" + terminal.port.read_until(b"\x7e")) == b"\0\1\0" + bytes(54)
    assert terminal.reply() == b"\0\2\0\5\0\0"
