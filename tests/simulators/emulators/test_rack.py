"""Starting and stopping, clients that come and go, clocks and faults."""

import os
import random
import socket
import threading

import pytest
import serial

from hil import catalog
from hil.bench import Bench
from hil.clock import VirtualClock, WallClock
from hil.errors import InputError
from hil.job import read_bench
from hil.simulators.emulators.emulator import Session
from hil.simulators.emulators.faults import FAULTS
from hil.simulators.emulators.rack import Rack

DRIVERS = sorted(catalog.plugins("emulator").keys() - {"fir-uart"})  # which has its own tests
needs_ptys = pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs pseudo-terminals")


def all_ended_since(before):
    started = set(threading.enumerate()) - set(before)
    for thread in started:
        thread.join(10)
    return not any(thread.is_alive() for thread in started)


def test_a_rack_serves_on_loopback_and_leaves_nothing_running():
    bench = read_bench("comb-lab", {"instruments.modulator.driver": "manual"}).validate(Bench)
    before = threading.enumerate()
    with Rack(bench, VirtualClock()) as rack:
        assert set(rack.twins) - set(rack.addresses) == {"modulator"}
        assert rack.addresses["encoder"].startswith("http://127.0.0.1:")
        _, host, port, _ = rack.addresses["laser"].split("::")
        assert host == "127.0.0.1"
        client = socket.create_connection((host, int(port)), timeout=10)
        client.sendall(b"*OPC?\r")
        assert client.recv(9) == b"1\r"
    with client:
        assert client.recv(9) == b""
    assert all_ended_since(before)


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_variant_starts(emulate, driver):
    variants = list(catalog.load_plugin("emulator", driver).variants())
    usual = emulate(driver).emulator.config
    assert variants
    assert all(emulate(driver, emulator=entries).emulator.config != usual for entries in variants)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"modle": "pm400"}, r"detector\.emulator\.modle: unknown key; did you mean 'model'"),
        ({"model": "pm5"}, r"detector\.emulator\.model: should be 'pm100d'"),
        ({"serial": "P001"}, r"detector\.emulator\.serial: .*EMU"),
        ({"fault_kinds": "lat"}, r"detector\.emulator\.fault_kinds: .*did you mean 'late'"),
    ],
)
def test_a_bad_key_is_named_with_its_instrument(emulate, entries, message):
    with pytest.raises(InputError, match=message):
        emulate("thorlabs-pm100", emulator=entries)


def test_clients_share_one_state(emulate):
    unit = emulate("synthesizer")
    first, second = unit.connect(), unit.connect()
    assert (first.ask(":OUTP 1;:OUTP?"), second.ask(":OUTP?")) == ("1", "1")
    first.send(b":OUTP 0")
    first.end.close()
    assert unit.connect().ask(":OUTP?") == "1"


@pytest.mark.parametrize("ptys", [pytest.param(True, marks=needs_ptys), False])
def test_a_serial_port_can_be_reopened(emulate, monkeypatch, ptys):
    def no_ptys():
        raise OSError("out of pty devices")

    if not ptys:
        monkeypatch.setattr(os, "openpty", no_ptys, raising=False)
    unit = emulate("amonics")
    assert unit.address.startswith("/dev/" if ptys else "socket://127.0.0.1:")
    for request in (b":MODE:SW:CH1 APC\r\n", b""):
        with serial.serial_for_url(unit.address, 19200, timeout=10) as port:
            port.write(request + b":MODE:SW:CH1?\r\n")
            assert port.readline() == b"APC\r\n"


@needs_ptys
def test_the_wrong_baud_rate_gets_no_answer(emulate):
    with serial.Serial(emulate("itla").address, 115200, timeout=0.1) as port:
        port.write(bytes(4))
        assert port.read(4) == b""


@pytest.mark.parametrize("driver", DRIVERS)
def test_junk_raises_nothing_and_lights_nothing(emulate, driver):
    unit, draw = emulate(driver), random.Random(0)
    ends = [b"\r\n", b"\r\n\r\n", b"POST /waveshaper/loadprofile HTTP/1.1\r\nContent-Length: 9"]
    received = bytearray().join(
        draw.randbytes(draw.randrange(30)) + b"".join(draw.choices(ends, k=3)) for _ in range(300)
    )
    handled = 0
    while (request := unit.emulator.take_request(received)) is not None:
        unit.emulator.answer(request, Session())
        handled += 1
    assert handled > 100
    assert not unit.rack.path.source().power


def test_an_endless_request_is_cut_off(emulate):
    unit = emulate("synthesizer")
    wire = unit.connect()
    wire.send(b"A" * (unit.emulator.max_request + 1))
    assert not wire.more()
    assert unit.connect().ask(":OUTP?") == "0"


def test_emulators_never_run_the_clocks_watchers(emulate):
    clock, ticks = VirtualClock(), []
    clock.watchers.append(lambda: ticks.append("watcher"))
    clock.pulse = ticks.append
    emulate("thorlabs-pm100", clock=clock).connect().ask("READ?")
    assert (clock.now(), ticks) == (0.003, [])


def test_a_long_average_holds_up_neither_the_others_nor_the_end(emulate):
    before = threading.enumerate()
    unit = emulate("thorlabs-pm100", clock=WallClock(1e-6))
    waiting, other = unit.connect(), unit.connect()
    waiting.write("SENS:AVER:COUN 7;:READ?")
    while other.ask("SENS:AVER:COUN?") != "7":
        pass
    unit.rack.__exit__()
    assert all_ended_since(before)


@pytest.fixture
def lit(emulate):
    unit = emulate("synthesizer", timeout="10 ms")
    wire = unit.connect()
    assert wire.ask(":OUTP 1;:FREQ:MODE?") == "CW"
    return unit.emulator, wire, unit


def test_a_fault_strikes_the_replies_it_was_aimed_at(lit):
    emulator, wire, _ = lit
    emulator.inject("missing", after=1, count=2)
    wire.write(":OUTP?", ":OUTP 1", "*IDN?", "*IDN?", ":FREQ:MODE?")
    assert (wire.read(), wire.read(), emulator.delivered) == ("1", "CW", {"missing": 2})


def test_a_late_reply_answers_the_next_query(lit, monkeypatch):
    emulator, wire, _ = lit
    pauses = []
    monkeypatch.setattr(
        "hil.simulators.emulators.servers._SocketLine.pause", lambda _, time: pauses.append(time)
    )
    emulator.inject("late")
    assert wire.ask(":OUTP?", ":FREQ:MODE?") == "1"
    assert pauses[0] > emulator.part.timeout


def test_a_partial_reply_runs_into_the_next_or_ends_late(lit):
    emulator, wire, _ = lit
    whole, outcomes = wire.ask("*IDN?"), set()
    for _ in range(8):
        emulator.inject("partial")
        line = wire.ask("*IDN?", ":FREQ:MODE?")
        outcomes.add(line == whole)
        assert wire.read() == "CW" if line == whole else whole.startswith(line.removesuffix("CW"))
    assert outcomes == {True, False}


def test_noise_is_never_text_and_spares_only_a_blocks_payload(emulate):
    meter, laser = emulate("keysight-n774x").emulator, emulate("itla").emulator
    for _ in range(100):
        noisy = meter.garble(b"1\n")
        assert noisy[0] > 127
        assert noisy[1:] == b"\n"
        noisy = meter.garble(b"#14abcd\n")
        assert noisy[0] > 127
        assert noisy[1:] == b"14abcd\n"
        assert int.from_bytes(laser.garble(bytes(4))).bit_count() == 1


@pytest.mark.parametrize(("kind", "output"), [("dropped", "1"), ("reboot", "0")])
def test_only_a_reboot_loses_the_state(lit, kind, output):
    emulator, wire, unit = lit
    emulator.inject(kind)
    wire.write("*IDN?")
    assert not wire.more()
    assert unit.connect().ask(":OUTP?") == output == str(int(unit.twin.get("output")))


def test_a_dead_instrument_hears_nothing_and_keeps_its_light(lit):
    emulator, wire, unit = lit
    emulator.kill()
    assert not wire.more()
    unheard = unit.connect()
    unheard.write(":OUTP 0;:OUTP?")
    unheard.end.shutdown(socket.SHUT_WR)
    assert not unheard.more()
    emulator.revive()
    assert unit.connect().ask(":OUTP?") == "1"


def test_random_faults_follow_the_seed_and_the_rate(emulate):
    def drawn(seed):
        faults = emulate("wss", seed=seed, emulator={"fault_rate": "20 %"}).emulator.faults
        return [faults.draw() for _ in range(2000)]

    first = drawn(1)
    assert first == drawn(1) != drawn(2)
    assert set(first) == {None, *FAULTS}
    assert first.count(None) == pytest.approx(1600, abs=54)  # three standard deviations
