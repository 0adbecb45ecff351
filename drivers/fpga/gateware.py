"""The FIR bank as a whole: from its receiving pin, through its commands, to its sending pin."""

from fractions import Fraction
from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Signal, signed
from amaranth.lib import data, wiring

from hil.fir import TAP_BITS
from hil.fir_limits import TERM_BYTES

from . import wire
from .filters import POSITION_BITS, Filters
from .frames import Inbox, Outbox
from .uart import Receiver, Transmitter
from .wire import Capacity, Command, Status

FIRMWARE = "1.0"  # raise it with any change to the gateware

_LOAD = data.StructLayout({"first": 16, "channels": 16, "width": 8})
_ARGUMENTS = data.UnionLayout({"load": _LOAD, "position": POSITION_BITS})
_HEADER = data.StructLayout({"command": 8, "tag": 16, "arguments": _ARGUMENTS})
_TERM = data.StructLayout({"distance": 16, "tap": signed(TAP_BITS), "ends_column": 1})


class FirGateware(Elaboratable):  # type: ignore[misc]
    """A bit on `rx` or `tx` lasts `cycles` of the clock."""

    def __init__(self, cycles: Fraction, capacity: Capacity | None = None) -> None:
        self.cycles, self.capacity = cycles, capacity or Capacity()
        self.rx = Signal(init=1)
        self.tx = Signal(init=1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.receiver = receiver = Receiver(self.cycles)
        m.submodules.inbox = inbox = Inbox(self.capacity.request_bytes)
        m.submodules.filters = filters = Filters(self.capacity)
        m.submodules.outbox = outbox = Outbox()
        m.submodules.transmitter = transmitter = Transmitter(self.cycles)
        m.submodules.commands = _Commands(self.capacity, inbox, filters, outbox)
        m.d.comb += [receiver.line.eq(self.rx), self.tx.eq(transmitter.line)]
        m.d.comb += [inbox.incoming.eq(receiver.byte), inbox.heard.eq(receiver.heard)]
        wiring.connect(m, outbox.framed, wiring.flipped(transmitter.bytes))
        return m


class _Commands(Elaboratable):  # type: ignore[misc]
    """Carries out the request in the inbox, frees the inbox, and replies."""

    def __init__(self, capacity: Capacity, inbox: Inbox, filters: Filters, outbox: Outbox) -> None:
        self.capacity, self.inbox, self.filters, self.outbox = capacity, inbox, filters, outbox
        self.hello = wire.HELLO.pack(wire.MAGIC, wire.VERSION, *capacity) + f",{FIRMWARE}".encode()
        self.header = Signal(_HEADER)
        self.status = Signal(8)
        self.width = Signal(range(wire.MAX_SUM_BYTES + 1))
        self.incoming = Signal(_HEADER.size)  # bytes enter at the top
        self.wanted = Signal(range(wire.REQUEST.size + 1))
        self.outgoing = Signal(8 * len(self.hello))  # and leave at the bottom
        self.unsent = Signal(range(len(self.hello) + 1))

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        inbox, content = self.inbox, self.outbox.content
        m.d.comb += inbox.take.eq((self.wanted != 0) & (inbox.left != 0))
        with m.If(inbox.take):
            m.d.sync += self.incoming.eq(Cat(self.incoming[8:], inbox.byte))
            m.d.sync += self.wanted.eq(self.wanted - 1)
        m.d.comb += [content.payload.eq(self.outgoing), content.valid.eq(self.unsent != 0)]
        with m.If(content.valid & content.ready):
            m.d.sync += [self.outgoing.eq(self.outgoing[8:]), self.unsent.eq(self.unsent - 1)]
        with m.FSM():
            self._receive(m)
            self._load(m)
            self._store(m)
            self._reply(m)
        return m

    def _receive(self, m: Module) -> None:
        inbox, header = self.inbox, self.header
        with m.State("idle"):
            with m.If(inbox.damaged):
                m.d.comb += inbox.noted.eq(1)
                m.d.sync += [self.status.eq(Status.DAMAGED), header.eq(0)]
                m.next = "reply"
            with m.Elif(inbox.held):
                m.d.sync += self.wanted.eq(wire.REQUEST.size)
                m.next = "header"
        with m.State("header"), m.If(self.wanted == 0):
            m.d.sync += header.eq(self.incoming)
            m.next = "command"
        with m.State("command"), m.Switch(header.command):
            with m.Case(Command.HELLO):
                self._finish(m, Status.OK)
            with m.Case(Command.LOAD):
                m.next = "load"
            with m.Case(Command.FILTER):
                m.next = "filter"
            with m.Default():
                self._finish(m, Status.UNKNOWN)

    def _load(self, m: Module) -> None:
        filters, load = self.filters, self.header.arguments.load
        term, port = _TERM(self.incoming[-8 * TERM_BYTES :][: _TERM.size]), filters.new_term
        m.d.comb += port.addr.eq(filters.terms)
        m.d.comb += [port.data[field].eq(term[field]) for field in _TERM.members]
        with m.State("load"):
            with m.If((load.channels == 0) | (load.width == 0) | (load.width > wire.MAX_SUM_BYTES)):
                self._finish(m, Status.INVALID)
            with m.Elif(load.first > filters.terms):
                self._finish(m, Status.OUT_OF_STEP)
            with m.Else():
                m.d.sync += [filters.terms.eq(load.first), filters.channels.eq(load.channels)]
                m.d.sync += [self.width.eq(load.width), filters.first.eq(0), filters.end.eq(0)]
                self._expect(m, TERM_BYTES, "term")
        with m.State("term"):
            with m.If(self.wanted == 0):
                is_full = filters.terms == self.capacity.terms
                with m.If(is_full | (term.distance >= self.capacity.reach)):
                    self._finish(m, Status.INVALID)
                with m.Else():
                    m.d.comb += port.en.eq(1)
                    m.d.sync += filters.terms.eq(filters.terms + 1)
                    with m.If(self.inbox.left == 0):
                        self._finish(m, Status.OK)
                    with m.Else():
                        self._expect(m, TERM_BYTES, "term")
            with m.Elif(self.inbox.left == 0):
                self._finish(m, Status.INVALID)

    def _store(self, m: Module) -> None:
        filters, position = self.filters, self.header.arguments.position
        port = filters.new_sample
        missing = Signal.like(filters.channels)
        m.d.comb += [port.addr.eq(filters.end), port.data.eq(self.incoming[-16:])]
        with m.State("filter"):
            is_next_or_repeat = (position == filters.end) | (position == filters.first)
            with m.If((filters.terms == 0) | ~is_next_or_repeat):
                self._finish(m, Status.OUT_OF_STEP)
            with m.Else():
                m.d.sync += [filters.first.eq(position), filters.end.eq(position)]
                m.d.sync += missing.eq(filters.channels)
                self._expect(m, 2, "sample")
        with m.State("sample"):
            with m.If(self.wanted == 0):
                m.d.comb += port.en.eq(1)
                m.d.sync += [filters.end.eq(filters.end + 1), missing.eq(missing - 1)]
                with m.If(missing == 1):
                    m.d.sync += missing.eq(filters.channels)
                with m.If((missing == 1) & (self.inbox.left == 0)):
                    m.d.comb += filters.start.eq(1)
                    self._finish(m, Status.OK)
                with m.Else():
                    self._expect(m, 2, "sample")
            with m.Elif(self.inbox.left == 0):
                self._finish(m, Status.INVALID)

    def _reply(self, m: Module) -> None:
        sums, has_room = self.filters.sums, self.unsent == 0
        with m.State("reply"):
            self._send(m, Cat(self.status, self.header.tag), wire.REPLY.size)
            with m.If(self.header.command == Command.HELLO):
                m.next = "hello"
            with m.Else():
                m.next = "sums"
        with m.State("hello"), m.If(has_room):
            self._send(m, Const(int.from_bytes(self.hello, "little")), len(self.hello))
            m.next = "sums"
        with m.State("sums"), m.If(has_room):
            m.d.comb += [sums.ready.eq(1), self.outbox.close.eq(self.filters.idle)]
            with m.If(sums.valid):
                self._send(m, sums.payload, self.width)
            with m.If(self.outbox.closed):
                m.next = "idle"

    def _expect(self, m: Module, count: int, state: str) -> None:
        m.d.sync += self.wanted.eq(count)
        m.next = state

    def _send(self, m: Module, value: Any, count: Any) -> None:
        m.d.sync += [self.outgoing.eq(value), self.unsent.eq(count)]

    def _finish(self, m: Module, status: Status) -> None:
        m.d.comb += self.inbox.release.eq(1)
        m.d.sync += [self.status.eq(status), self.wanted.eq(0)]
        if status != Status.OK:  # half a design, or half a row, must never be filtered
            m.d.sync += self.filters.terms.eq(0)
        m.next = "reply"
