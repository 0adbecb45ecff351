"""The FIR bank's driver in front of its emulator, or of its gateware in Amaranth's simulator."""

import os
import select
import threading
from contextlib import closing, contextmanager
from fractions import Fraction

import numpy as np
import serial

from hil.bench import Bench
from hil.clock import VirtualClock
from hil.drivers.fpga import wire
from hil.drivers.fpga.driver import UartFirBank
from hil.fir import FirDesign, Term
from hil.samples import Samples
from hil.simulators.emulators.rack import Rack

LOWEST_TAP, HIGHEST_TAP = -8.0, 8 - 2**-14
CYCLE = 40e-9


def bench_with(**entry):
    return Bench.model_validate({"instruments": {"fir": {"driver": "fir-uart", **entry}}})


def driver_at(address, clock=None, **entry):
    part = bench_with(address=address, **entry).instruments["fir"]
    return UartFirBank("fir", part, clock or VirtualClock())


@contextmanager
def emulated_bank(seed=0, **entry):
    """Yields a driver, not yet connected, and its emulator."""
    clock = VirtualClock()
    with (
        Rack(bench_with(**entry), clock, seed) as rack,
        closing(driver_at(rack.addresses["fir"], clock, **entry)) as driver,
    ):
        yield driver, rack.emulators["fir"]


def bessel_bank(channels, filters=5):
    from scipy.signal import bessel

    taps = [bessel(order, 1, analog=True)[1][1:] for order in range(1, filters + 1)]
    return FirDesign(
        tuple(
            tuple(Term(channel, lag, float(tap)) for lag, tap in enumerate(row))
            for row in taps
            for channel in range(channels)
        )
    )


def delay_bank(channels, lags):
    return FirDesign(tuple((Term(c, lag, 1.0),) for lag in lags for c in range(channels)))


def noise(rows, channels, seed=0):
    return np.random.default_rng(seed).integers(-(2**15), 2**15, (rows, channels), np.int16)


def filtered(bank, design, samples):
    bank.set("design", design)
    bank.set("samples", Samples(samples))
    bank.trigger()
    (sums,) = bank.fetch()
    return sums


class SimulatedBoard:
    """The gateware behind a pseudo-terminal. Bytes cross its two pins bit by bit.

    A bit of the gateware's lasts `cycles`; the host's are `skew` times as long. `spoil` may
    change the nth byte on its way to the board or from it, into any bytes.
    """

    def __init__(self, cycles=Fraction(4), capacity=None, skew=1.0):
        from amaranth.sim import Simulator

        from hil.drivers.fpga.gateware import FirGateware

        self.gateware = FirGateware(cycles, capacity)
        self.bit = float(cycles) * CYCLE * skew
        self.spoil = {"to": {}, "from": {}}
        self.count = {"to": 0, "from": 0}
        self._simulator = Simulator(self.gateware)
        self._simulator.add_clock(CYCLE)
        self._simulator.add_testbench(self._talk)
        self._simulator.add_testbench(self._listen, background=True)
        self._thread = threading.Thread(target=self._simulator.run, daemon=True)
        self._stopped = False

    def __enter__(self):
        import tty

        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        self.address = os.ttyname(self._far)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopped = True
        self._thread.join()
        os.close(self._near)
        os.close(self._far)

    def _passed(self, way, byte):
        self.count[way] += 1
        return self.spoil[way].pop(self.count[way] - 1, lambda byte: [byte])(byte)

    async def _talk(self, context):
        silence = 0
        while not self._stopped:
            # While the board is silent too, simulate slowly and leave the processor to others.
            before = self.count["from"]
            if select.select([self._near], [], [], 0.005 * (silence > 50))[0]:
                data = os.read(self._near, 1 << 16)
                silence = 0
                for byte in (new for old in data for new in self._passed("to", old)):
                    for level in (0, *(byte >> place & 1 for place in range(8)), 1):
                        context.set(self.gateware.rx, level)
                        await context.delay(self.bit)
            else:
                await context.delay(10 * self.bit)
                silence = (silence + 1) * (self.count["from"] == before)

    async def _listen(self, context):
        while True:
            await context.negedge(self.gateware.tx)
            levels = []
            for wait in (1.5, *[1] * 8):
                await context.delay(wait * self.bit)
                levels.append(context.get(self.gateware.tx))
            if levels.pop():  # with no stop bit, the byte is lost
                byte = sum(level << place for place, level in enumerate(levels))
                os.write(self._near, bytes(self._passed("from", byte)))


class Terminal:
    """Frames by hand, on a serial port."""

    def __init__(self, address):
        self.port = serial.Serial(address, 3_000_000, timeout=60)
        self.close = self.port.close

    def reply(self):
        assert self.port.read(1) == b"\x7e"
        return wire.unframe(self.port.read_until(b"\x7e"))

    def ask(self, command, arguments=b"", payload=b""):
        """Returns the status and what follows the tag."""
        self.port.write(wire.frame(wire.REQUEST.pack(command, 0x7E7D, arguments) + payload))
        reply = self.reply()
        assert reply[1:3] == (b"\0\0" if reply[0] == wire.Status.DAMAGED else b"\x7d\x7e")
        return reply[0], reply[3:]
