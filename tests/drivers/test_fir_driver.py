"""The FIR bank's driver on its emulator, and its commands.

To record its transcript again: HIL_RECORD=1 pytest tests/drivers/test_fir_driver.py
"""

import os
import random
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

from hil.drivers.fpga import wire
from hil.drivers.fpga.driver import UartFirBank
from hil.drivers.replay import Player
from hil.errors import InstrumentError, LinkError
from hil.fir import FirDesign
from hil.simulators.emulators.faults import FAULTS
from hil.transcripts import ReplayError, read_transcript
from hil.transcripts_recorder import Recorder

from .fir_rig import bench_with, bessel_bank, delay_bank, driver_at, emulated_bank, filtered, noise

TRANSCRIPT = Path(str(resources.files("hil.drivers"))) / "transcripts" / "fir-uart.jsonl"
SHORT_FRAMES = {"request_bytes": 64}
IMPATIENT = {"timeout": "50 ms", "turnaround": "0 s"}


def is_exact(bank, design, samples):
    return np.array_equal(filtered(bank, design, samples), design.apply(samples, True))


@pytest.mark.parametrize(
    ("design", "rows"),
    [(bessel_bank(20), 1000), (bessel_bank(100), 100), (delay_bank(100, range(0, 65, 16)), 200)],
    ids=["bessel 20", "bessel 100", "stride 100"],
)
def test_a_pass_is_exact_and_takes_the_time_that_plans_expect(design, rows):
    with emulated_bank() as (bank, _):
        assert str(bank.connect()) == "photonic-hil FIR bank EMU00001 1.0"
        start = bank.clock.now()
        assert is_exact(bank, design, noise(rows, 100))
        assert bank.clock.now() - start == pytest.approx(bank.part.duration(design, rows), rel=0.01)


def test_no_rows_or_no_columns_give_an_empty_reading():
    with emulated_bank() as (bank, _):
        bank.connect()
        assert filtered(bank, bessel_bank(2), noise(0, 2)).shape == (0, 10)
        assert filtered(bank, FirDesign(()), noise(3, 2)).shape == (3, 0)


def test_the_board_has_the_last_word_on_its_capacity():
    with emulated_bank(emulator={"terms": 20}) as (bank, _):
        bank.connect()
        with pytest.raises(InstrumentError, match="design has 30 terms, but the FPGA holds 20"):
            bank.set("design", bessel_bank(2))


def test_another_version_of_the_protocol_is_refused():
    with (
        emulated_bank(emulator={"version": 2}) as (bank, _),
        pytest.raises(InstrumentError, match=r"version 2 .* not 1; load a bitstream"),
    ):
        bank.connect()


def test_a_wrong_baud_rate_is_named_as_a_cause():
    with emulated_bank() as (bank, _):
        slow = driver_at(bank.part.address, baud=115_200, **IMPATIENT)
        with pytest.raises(LinkError, match=r"no reply to 'HELLO' .* FIR bank at this baud rate"):
            slow.connect()


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: b"ACME,Meter,1,1.0\n",
        lambda request: b"~" + request + b"~",
        lambda request: wire.frame(b"\0\1\0some other gateware"),
    ],
    ids=["text", "echo", "framed"],
)
def test_another_instrument_is_not_taken_for_the_bank(answer):
    with emulated_bank(**IMPATIENT) as (bank, emulator):
        emulator.answer = lambda request, session: request and answer(request)
        with pytest.raises(InstrumentError, match=r"^fir: .* photonic-hil FIR bank"):
            bank.connect()


@pytest.mark.parametrize("kind", [kind for kind in FAULTS if kind != "reboot"])
def test_a_spoiled_reply_is_asked_for_again(kind):
    with emulated_bank(emulator=SHORT_FRAMES, timeout="0.25 s") as (bank, emulator):
        bank.connect()
        emulator.inject(kind, after=3)
        assert is_exact(bank, bessel_bank(2, 3), noise(50, 2))
        assert emulator.delivered[kind] == 1


@pytest.mark.parametrize("after", [0, 3], ids=["loading", "filtering"])
def test_a_reboot_never_goes_on_with_a_lost_history(after):
    design, samples = bessel_bank(2), noise(50, 2)
    with emulated_bank(emulator=SHORT_FRAMES, timeout="0.25 s") as (bank, emulator):
        bank.connect()
        emulator.inject("reboot", after=after + 1)
        with pytest.raises(LinkError, match="lost its place in a pass, as after a restart"):
            filtered(bank, design, samples)
        bank.connect()
        bank.trigger()
        assert np.array_equal(bank.fetch(), [design.apply(samples, True)])


def test_random_faults_give_errors_but_never_a_wrong_value():
    draw, finished = random.Random(0), 0
    with emulated_bank(emulator=SHORT_FRAMES | {"fault_rate": "15 %"}, **IMPATIENT) as rig:
        bank, emulator = rig
        while emulator.delivered.total() < 40 or finished < 10:
            try:
                assert is_exact(bank, bessel_bank(2, draw.randint(1, 5)), noise(40, 2, finished))
                finished += 1
            except LinkError as error:
                assert str(error).startswith("fir: ")


def test_a_dead_board_is_an_error():
    with emulated_bank(**IMPATIENT) as (bank, emulator):
        emulator.kill()
        with pytest.raises(LinkError, match="fir: no reply"):
            filtered(bank, bessel_bank(1), noise(5, 1))


def test_a_watcher_can_end_a_pass_between_frames():
    def stop_after_a_second():
        if bank.clock.now() > 1.0:
            raise KeyboardInterrupt

    with emulated_bank() as (bank, _):
        with bank.clock.watched_by(stop_after_a_second), pytest.raises(KeyboardInterrupt):
            filtered(bank, bessel_bank(20), noise(10_000, 20))
        assert bank.clock.now() < 1.2


def exercise(bank):
    # Not from a generator, whose numbers may change with NumPy's version.
    samples = (np.arange(60).reshape(30, 2) * 7919 % 2**16 - 2**15).astype(np.int16)
    bank.connect()
    assert is_exact(bank, bessel_bank(2, 3), samples)
    assert is_exact(bank, delay_bank(2, [0, 8]), samples)
    bank.close()


def replay(kind):
    player = Player(read_transcript(TRANSCRIPT))
    exercise(player.driver("usual", kind, "fir", bench_with().instruments["fir"]))
    player.finish()


def test_the_driver_says_what_its_transcript_holds():
    if os.environ.get("HIL_RECORD"):
        with emulated_bank(emulator=SHORT_FRAMES) as (bank, _):
            recorder = Recorder(bank.clock, seed=0, emulated=True)
            with recorder.recording({"usual": bank}):
                recorder.save_to(TRANSCRIPT)
                exercise(bank)
    replay(UartFirBank)


def test_a_changed_driver_fails_the_replay():
    class Forgetful(UartFirBank):
        def _load(self, table):
            pass

    with pytest.raises(ReplayError, match="the replay differs"):
        replay(Forgetful)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fir-verilog", "bench.yaml"], "a name that ends in .v"),
        (["fir-verilog", "a.v", "--clock", "12 MHz"], "needs a clock of at least 24 MHz"),
        (["fir-verilog", "a.v", "--clock", "25"], "--clock: "),
        (["fir-bitstream", "a.bit", "--device", "99F"], "choose from: 12F, 25F, 45F, 85F"),
    ],
)
def test_the_commands_refuse_bad_input_and_leave_no_file(command, monkeypatch, arguments, message):
    monkeypatch.setattr("hil.catalog.require_extra", lambda *what: None)  # no tool will start
    outcome = command(*arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not list(Path().iterdir())
