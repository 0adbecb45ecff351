"""A UART with 8 data bits, no parity and 1 stop bit. A bit's `cycles` need not be whole."""

from fractions import Fraction
from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Signal
from amaranth.lib import stream
from amaranth.lib.cdc import FFSynchronizer


def _bit_timer(m: Module, cycles: Fraction, running: Any, first: Fraction) -> Signal:
    """Strobes `first` cycles after `running` rises, and then every `cycles` on average."""
    period, step = cycles.numerator, cycles.denominator
    phase = Signal(range(period))
    strobe = Signal()
    m.d.comb += strobe.eq(running & (phase >= period - step))
    with m.If(~running):
        m.d.sync += phase.eq(period - int(first * step))
    with m.Elif(strobe):
        m.d.sync += phase.eq(phase + step - period)
    with m.Else():
        m.d.sync += phase.eq(phase + step)
    return strobe


class Receiver(Elaboratable):  # type: ignore[misc]
    """`heard` strobes for each `byte`. A bad stop bit is left for the CRC to notice."""

    def __init__(self, cycles: Fraction) -> None:
        self.cycles = cycles
        self.line = Signal(init=1)
        self.byte = Signal(8)
        self.heard = Signal()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        level = Signal(init=1)
        bits_left = Signal(range(11))
        m.submodules.synchronizer = FFSynchronizer(self.line, level, init=1)
        # Seeing the edge and rounding up the timer cost a cycle between them.
        middle = _bit_timer(m, self.cycles, bits_left != 0, first=self.cycles / 2 - 1)
        m.d.sync += self.heard.eq(0)
        with m.If((bits_left == 0) & ~level):
            m.d.sync += bits_left.eq(10)
        with m.Elif(middle):
            m.d.sync += bits_left.eq(bits_left - 1)
            with m.If((bits_left == 10) & level):  # a glitch, not a start bit
                m.d.sync += bits_left.eq(0)
            with m.Elif(bits_left == 1):
                m.d.sync += self.heard.eq(1)
            with m.Else():
                m.d.sync += self.byte.eq(Cat(self.byte[1:], level))
        return m


class Transmitter(Elaboratable):  # type: ignore[misc]
    """Sends `bytes` with no gap between them."""

    def __init__(self, cycles: Fraction) -> None:
        self.cycles = cycles
        self.line = Signal(init=1)
        self.bytes = stream.Signature(8).create()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bits = Signal(8)
        bits_left = Signal(range(11))
        edge = _bit_timer(m, self.cycles, bits_left != 0, first=self.cycles)
        m.d.comb += self.bytes.ready.eq((bits_left == 0) | (edge & (bits_left == 1)))
        with m.If(self.bytes.valid & self.bytes.ready):
            m.d.sync += [self.line.eq(0), bits.eq(self.bytes.payload), bits_left.eq(10)]
        with m.Elif(edge):
            m.d.sync += Cat(self.line, bits).eq(Cat(bits, Const(1)))
            m.d.sync += bits_left.eq(bits_left - 1)
        return m
