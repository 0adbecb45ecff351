import sys
import threading
from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.drivers.addresses import transport_for
from hil.drivers.transports import SerialTransport, SocketTransport, within
from hil.drivers.visa import VisaTransport
from hil.errors import InstrumentError, LinkError

from .rig import CASES, Wiretap, build, emulated
from .servers import refusing, scpi, serving, socket_address, vxi11_gateway

PM100 = {"*IDN?": "Thorlabs,PM100D,1,1", ":SYST:SENS:IDN?": "S120C", ":SENS:CORR:WAV?": "1555"}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def failure(call, *arguments):
    with pytest.raises(InstrumentError) as caught:
        call(*arguments)
    assert "\n" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("address", "kind", "fields"),
    [
        ("TCPIP0::laser.lab::5000::SOCKET", SocketTransport, {"host": "laser.lab", "port": 5000}),
        ("tcpip::[::1]::5025::socket", SocketTransport, {"host": "::1", "port": 5025}),
        ("socket://gateway:4001", SocketTransport, {"host": "gateway", "port": 4001}),
        ("ASRLsocket://gateway:4001::INSTR", SocketTransport, {"port": 4001}),
        ("http://ws1.local/", SocketTransport, {"host": "ws1.local", "port": 80}),
        ("COM12", SerialTransport, {"device": "COM12"}),
        ("ASRL3::INSTR", SerialTransport, {"device": "COM3"}),
        ("ASRL/dev/ttyUSB0::INSTR", SerialTransport, {"device": "/dev/ttyUSB0"}),
        ("GPIB0::20::INSTR", VisaTransport, {}),
    ],
)
def test_an_address_picks_its_transport_without_opening_it(address, kind, fields):
    transport = transport_for(address, b"\n", 9600)
    assert type(transport) is kind
    assert fields.items() <= vars(transport).items()


@pytest.mark.parametrize(
    "address", [None, "laser.lab", "TCPIP::h::SOCKET", "TCPIP::h::99999::SOCKET", "https://h"]
)
@pytest.mark.parametrize("name", ["santec-tsl570", "waveshaper"])
def test_a_malformed_address_is_answered_with_an_example(name, address):
    driver = build(name, address=address)
    error = failure(driver.connect)
    assert type(error) is InstrumentError
    assert str(error).startswith(f"{driver.name}: ")
    assert str(error).endswith(f"an address like '{driver.address_example}'")


@pytest.mark.parametrize("name", CASES)
def test_an_address_with_nothing_there_names_the_instrument_and_the_fix(name):
    with refusing() as port:
        address = f"{'http' if name == 'waveshaper' else 'socket'}://127.0.0.1:{port}"
        driver = build(name, address=address)
        error = failure(driver.connect)
    assert type(error) is LinkError
    assert str(error).startswith(f"{driver.name}: cannot open {address}")
    assert str(error).endswith(f"its address is that of a running {driver.expected}")


def test_a_wrong_instrument_is_named_and_sent_no_setting():
    with emulated("keysight-n774x", connect=False) as rig:
        driver = build("keysight-laser", address=rig.driver.part.address)
        tap = Wiretap(driver)
        error = failure(driver.connect)
    assert type(error) is InstrumentError
    assert str(error).startswith("laser: ")
    assert "N7744A" in str(error)
    assert str(error).endswith("correct its address or its driver in the bench file")
    assert set(tap.written) == {b"*IDN?\n"}


@posix_only
@pytest.mark.parametrize(
    ("name", "there"),
    [("amonics", "wss"), ("wss", "exfo-xta50"), ("exfo-xta50", "itla"), ("itla", "amonics")],
)
def test_a_wrong_serial_instrument_is_refused(name, there):
    with emulated(there, connect=False) as rig:
        driver = build(name, address=rig.driver.part.address, timeout="50 ms")
        assert f"is that of a running {driver.expected}" in str(failure(driver.connect))


@posix_only
def test_a_busy_or_missing_serial_port_says_so(tmp_path):
    with emulated("amonics") as rig:
        second = build("amonics", address=rig.driver.part.address)
        message = str(failure(second.connect))
    assert message.startswith("amplifier: ")
    assert "busy: close the program that has it open" in message
    absent = build("amonics", address=f"ASRL{tmp_path}/absent::INSTR")
    assert "no such serial port" in str(failure(absent.connect))


def test_a_missing_visa_library_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PYVISA_LIBRARY", f"{tmp_path}/absent.so@ivi")
    with refusing() as port:
        error = failure(build("thorlabs-pm100", address=f"TCPIP::127.0.0.1,{port}::INSTR").connect)
    assert type(error) is InstrumentError
    assert str(error).startswith("detector: ")
    assert "no VISA library was found; install" in str(error)


@pytest.mark.parametrize("name", ["santec-tsl570", "keysight-laser"])
def test_pyvisa_carries_settings_and_survives_a_late_reply(name, monkeypatch):
    monkeypatch.setenv("PYVISA_LIBRARY", "@py")
    with (
        emulated(name, connect=False, timeout="0.3 s") as rig,
        serving(vxi11_gateway(rig.driver.part.address)) as port,
    ):
        address = f"TCPIP::127.0.0.1,{port}::inst0::INSTR"
        driver = build(name, rig.driver.clock, address=address, timeout="0.3 s")
        assert type(driver.link.transport) is VisaTransport
        driver.connect()
        driver.set("power", 10e-3)
        rig.emulator.inject("late")
        assert "no reply" in str(failure(driver.get, "wavelength"))
        assert driver.get("power") == pytest.approx(10e-3)
        driver.close()


def test_a_call_that_never_returns_is_given_up():
    released = threading.Event()
    with pytest.raises(TimeoutError):
        within(0.01, released.wait)
    released.set()


def test_an_endless_reply_is_cut_off():
    def flood(reader, send):
        while True:
            send(b"1" * 65536)

    with serving(flood) as port:
        assert "sent over 8 MB" in str(
            failure(build("synthesizer", address=socket_address(port)).connect)
        )


def block_read_from(reply, size):
    driver = meter_on(lambda query: reply if "DATA" in query else plain_answer(query))
    with driver.link.exchange():
        driver.link.send(":DATA?")
        return driver.link.read_block(size)


@given(st.binary(max_size=40), st.integers(2, 9))
def test_a_block_may_hold_any_bytes(payload, digits):
    reply = f"#{digits}{len(payload):0{digits}}".encode() + payload + b"\n"
    assert block_read_from(reply, len(payload)) == payload


@pytest.mark.parametrize(
    "reply", [b"#0abc\n", b"#14abcd\n", b"#13abcd\n", b"#2+3abc\n", b"1,2,3\n"]
)
def test_a_block_of_another_form_or_size_is_refused(reply):
    assert "answered ':DATA?' with" in str(failure(block_read_from, reply, 3))


def test_a_block_over_the_limit_is_refused_from_its_header():
    assert len(block_read_from(b"#78000000" + bytes(8_000_000) + b"\n", 8_000_000)) == 8_000_000
    assert "sent over 8 MB" in str(failure(block_read_from, b"#9999999998", 999_999_998))


def test_chatter_does_not_lengthen_the_deadline():
    def chatter(reader, send):
        while True:
            send(b"hello\n")

    with serving(chatter) as port:
        driver = build("synthesizer", address=socket_address(port), timeout="0.1 s")
        assert "answered '*IDN?' with 'hello'" in str(failure(driver.connect))


@pytest.mark.parametrize("reply", ["15\n55", "1_555", "nan", "", "1555 nm"])
def test_a_reply_that_is_not_one_number_closes_the_link(reply):
    replies = dict(PM100)
    with serving(scpi(replies)) as port:
        driver = build("thorlabs-pm100", address=socket_address(port))
        driver.connect()
        replies[":SENS:CORR:WAV?"] = reply
        assert type(failure(driver.get, "wavelength")) is LinkError
        assert not driver.link.is_open
        replies[":SENS:CORR:WAV?"] = "1310"
        assert driver.get("wavelength") == pytest.approx(1310e-9)
        driver.close()


def test_another_unit_after_a_fault_is_refused():
    replies = dict(PM100)
    with serving(scpi(replies)) as port:
        driver = build("thorlabs-pm100", address=socket_address(port))
        driver.connect()
        driver.link.close()
        replies["*IDN?"] = "Thorlabs,PM100D,2,1"
        assert "now answers as" in str(failure(driver.get, "wavelength"))


def test_a_dropped_connection_is_reported_not_retried():
    with emulated("synthesizer") as rig:
        rig.emulator.reboot()
        assert type(failure(rig.driver.get, "frequency")) is LinkError
        assert rig.holds("frequency", rig.driver.get("frequency"))


class Script:
    """A transport with no wire behind it, whose unread replies outlive reopening."""

    def __init__(self, answer, stale=()):
        self.answer, self.waiting = answer, deque(stale)
        self.open = self.close = lambda *timeout: None

    def write(self, data, timeout, secret=False):
        self.waiting.append(self.answer(data))

    def read(self, timeout):
        reply = self.waiting.popleft()
        if isinstance(reply, BaseException):
            raise reply
        return reply


def meter_on(answer, stale=()):
    driver = build("thorlabs-pm100")
    driver.link.transport = Script(lambda data: answer(data.decode().strip()), stale)
    return driver


def plain_answer(query):
    return f"{PM100.get(query, '0')}\n".encode()


@pytest.mark.parametrize("stale", [b"1310\n", b"Thorlabs,PM100D,1,1\n", b"0\n", b"10\n\xff\n"])
def test_no_leftover_reply_can_answer_a_later_query(stale):
    driver = meter_on(plain_answer, [stale])
    driver.connect()
    assert driver.get("wavelength") == pytest.approx(1555e-9)
    assert not driver.link.transport.waiting


def test_a_set_point_with_one_wrong_digit_is_not_believed():
    heard = iter([b"1555\n", b"1555\n", b"1565\n", b"1555\n"])
    driver = meter_on(lambda query: next(heard) if "WAV" in query else plain_answer(query))
    assert driver.get("wavelength") == pytest.approx(1555e-9)
    assert "two different replies" in str(failure(driver.get, "wavelength"))


def test_a_doubtful_problem_is_lasting_only_twice_running():
    link = build("synthesizer").link
    assert type(failure(link.require, "load", "refused", "fix it")) is LinkError
    link.require("load", None, "fix it")
    assert type(failure(link.require, "load", "refused", "fix it")) is LinkError
    assert type(failure(link.require, "load", "refused", "fix it")) is InstrumentError


def test_an_interrupt_in_mid_exchange_closes_the_link():
    driver = meter_on(lambda query: KeyboardInterrupt() if "WAV" in query else plain_answer(query))
    with pytest.raises(KeyboardInterrupt):
        driver.get("wavelength")
    assert not driver.link.is_open


def test_the_watchdog_is_told_of_a_blocking_reading():
    with emulated("thorlabs-pm100") as rig:
        rig.driver.set("averaging", 3.0)
        silences = []
        rig.driver.clock.pulse = silences.append
        rig.driver.measure()
    assert max(silences) == pytest.approx(2.0 + 3.0)
