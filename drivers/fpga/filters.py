"""The FIR bank's arithmetic: a ring of samples, a table of terms and one multiplier."""

from typing import Any

from amaranth import Elaboratable, Module, Mux, Signal, signed
from amaranth.lib import data, stream
from amaranth.lib.memory import Memory

from hil.fir import SAMPLE_BITS, TAP_BITS

from .wire import ARGUMENT_BYTES, MAX_SUM_BYTES, Capacity

POSITION_BITS = 8 * ARGUMENT_BYTES


class Filters(Elaboratable):  # type: ignore[misc]
    """After `start`, works out the `sums` of the rows from sample `first` to before sample `end`.

    A sample's place in the ring follows from its position in the pass, so that writing it again
    changes nothing. A term that reaches back before the pass reads zero, so nothing needs clearing.
    """

    def __init__(self, capacity: Capacity) -> None:
        # A whole request is stored before its first row is filtered.
        ring_size = 1 << (capacity.reach + capacity.request_bytes // 2 - 1).bit_length()
        term = data.StructLayout(
            {"distance": range(ring_size), "tap": signed(TAP_BITS), "ends_column": 1}
        )
        self.ring = Memory(shape=signed(SAMPLE_BITS), depth=ring_size, init=[])
        self.table = Memory(shape=term, depth=capacity.terms, init=[])
        self.new_sample = self.ring.write_port()
        self.new_term = self.table.write_port()
        self.terms = Signal(range(capacity.terms + 1))
        self.channels = Signal(16)
        self.first = Signal(POSITION_BITS)
        self.end = Signal(POSITION_BITS)
        self.start = Signal()
        self.idle = Signal()
        self.sums = stream.Signature(signed(8 * MAX_SUM_BYTES)).create()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ring, m.submodules.table = self.ring, self.table
        sample = self.ring.read_port()
        entry = self.table.read_port()
        newest = Signal(POSITION_BITS)  # the position of the present row's last sample
        index = Signal.like(entry.addr)
        is_last = Signal()
        in_pass = Signal()
        term = Signal.like(entry.data)
        product = Signal(signed(SAMPLE_BITS + TAP_BITS))
        total = self.sums.payload

        m.d.comb += [entry.addr.eq(index), sample.addr.eq(newest - term.distance)]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.idle.eq(1)
                with m.If(self.start):
                    m.d.sync += newest.eq(self.first - 1)
                    m.next = "next row"
            with m.State("next row"):
                m.d.sync += newest.eq(newest + self.channels)
                m.next = "read term"
            with m.State("read term"):
                m.d.sync += [term.eq(entry.data), is_last.eq(index == self.terms - 1)]
                m.next = "read sample"
            with m.State("read sample"):
                m.d.sync += in_pass.eq(term.distance <= newest)
                m.d.sync += index.eq(Mux(is_last, 0, index + 1))
                m.next = "multiply"
            with m.State("multiply"):
                m.d.sync += product.eq(sample.data * term.tap)
                m.next = "add"
            with m.State("add"):
                with m.If(in_pass):
                    m.d.sync += total.eq(total + product)
                with m.If(term.ends_column | is_last):
                    m.next = "hand over"
                with m.Else():
                    m.next = "read term"
            with m.State("hand over"):
                m.d.comb += self.sums.valid.eq(1)
                with m.If(self.sums.ready):
                    m.d.sync += total.eq(0)
                    with m.If(~is_last):
                        m.next = "read term"
                    with m.Elif(newest + 1 == self.end):
                        m.next = "idle"
                    with m.Else():
                        m.next = "next row"
        return m
