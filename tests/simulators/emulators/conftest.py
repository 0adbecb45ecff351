import os
import select
import socket
from contextlib import ExitStack

import pytest

from hil.bench import Bench
from hil.catalog import load_plugin
from hil.clock import VirtualClock
from hil.profile import PASS_ALL
from hil.simulators.emulators.rack import Rack

PLACES = {
    "laser": "laser",
    "modulator": "modulator",
    "filter": "selector",
    "amplifier": "amplifier",
    "photodiode": "detector",
    "analyser": "detector",
    "generator": "generator",
    "digitizer": "digitizer",
}
NEEDS = {
    "infiniivision-photodiode": {"options": {"responsivity": "1 kV/W"}},
    "synthesizer": {"v_pi": "4 V", "rf_gain": "20 dB"},
    "wss": {"options": {"first_channel": "193 THz", "spacing": "50 GHz", "channels": "3"}},
}
NO_FIBER = {"length": "0 m", "beta2": "0 ps^2/km", "gamma": "0 /(W km)"}
PATIENCE = 10.0  # only a failing test waits this long


class Wire:
    """A bare client of one emulator."""

    def __init__(self, address, terminator):
        self.terminator, self.received = terminator, b""
        if address.startswith("/"):
            self.end = os.fdopen(os.open(address, os.O_RDWR | os.O_NOCTTY), "r+b", 0)
            self.send, self._receive = self.end.write, self.end.read
        else:
            port = int(address.removesuffix("::SOCKET").rpartition(":")[2])
            self.end = socket.create_connection(("127.0.0.1", port))
            self.end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.send, self._receive = self.end.sendall, self.end.recv

    def more(self):
        """Wait for more bytes. False if the other end hung up instead."""
        assert select.select([self.end], [], [], PATIENCE)[0], f"stuck after {self.received!r}"
        try:
            data = self._receive(1 << 16)
        except ConnectionResetError:
            return False
        self.received += data
        return bool(data)

    def take(self, count):
        while len(self.received) < count:
            assert self.more()
        taken, self.received = self.received[:count], self.received[count:]
        return taken

    def read(self):
        while self.terminator not in self.received:
            assert self.more()
        line, _, self.received = self.received.partition(self.terminator)
        return line.decode("latin-1")

    def write(self, *lines):
        self.send(b"".join(line.encode("latin-1") + self.terminator for line in lines))

    def ask(self, *lines):
        """Send lines, of which only the last may get a reply."""
        self.write(*lines)
        return self.read()

    def error(self, *lines):
        return int(self.ask(*lines, ":SYST:ERR?").split(",")[0])

    def block(self, query):
        self.write(query)
        mark, digits = self.take(2).decode()
        payload = self.take(int(self.take(int(digits))))
        assert (mark, self.read()) == ("#", "")
        return payload


class Unit:
    """One emulator, running on a bench of otherwise ideal parts."""

    def __init__(self, stack, driver, clock=None, bench=None, seed=0, **entries):
        name = PLACES[load_plugin("driver", driver).role]
        part = {"driver": driver} | NEEDS.get(driver, {}) | entries
        bench = {"noise": False, "fiber": NO_FIBER} | (bench or {})
        bench["instruments"] = {"laser": {}, **bench.get("instruments", {}), name: part}
        self.stack, self.clock = stack, clock or VirtualClock()
        self.rack = stack.enter_context(Rack(Bench.model_validate(bench), self.clock, seed))
        self.emulator, self.twin = self.rack.emulators[name], self.rack.twins[name]
        self.address = self.rack.addresses[name]

    def connect(self):
        wire = Wire(self.address, self.emulator.terminator)
        self.stack.callback(wire.end.close)
        return wire

    def set(self, name, **settings):
        with self.rack.lock:
            for setting, value in settings.items():
                self.rack.twins[name].set(setting, value)

    def light(self, power, wavelength=1550e-9):
        self.set("laser", power=power, wavelength=wavelength, emission=True)
        if "selector" in self.rack.twins:
            self.set("selector", profile=PASS_ALL)


@pytest.fixture
def emulate():
    """Start the emulator of a driver; further arguments are its part's entries."""
    with ExitStack() as stack:
        yield lambda driver, **entries: Unit(stack, driver, **entries)
