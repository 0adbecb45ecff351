"""Gateware that takes frames apart and puts them together: flags, escapes and the CRC."""

from typing import Any

from amaranth import Elaboratable, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.lib.crc.catalog import CRC32_ISO_HDLC
from amaranth.lib.memory import Memory

from hil.fir_limits import REQUEST_OVERHEAD

from .wire import CRC_BYTES, ESCAPE, ESCAPED, FLAG


class Inbox(Elaboratable):  # type: ignore[misc]
    """Holds one request, once its CRC is known to be right, until `release`.

    `byte` is the first of the `left` bytes that `take` has not yet passed. Any other frame, and
    one that arrives while a request is held, sets `damaged` until `noted`.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.incoming = Signal(8)
        self.heard = Signal()
        self.held = Signal()
        self.release = Signal()
        self.byte = Signal(8)
        self.left = Signal(range(size + 1))
        self.take = Signal()
        self.damaged = Signal()
        self.noted = Signal()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC().create()
        m.submodules.buffer = buffer = Memory(shape=8, depth=self.size, init=[])
        write = buffer.write_port()
        read = buffer.read_port()
        count = Signal.like(self.left)
        cursor = Signal.like(read.addr)
        escaped = Signal()
        overrun = Signal()
        fresh = Signal(init=1)

        m.d.comb += [read.addr.eq(cursor + self.take), self.byte.eq(read.data)]
        with m.If(self.take):
            m.d.sync += [cursor.eq(cursor + 1), self.left.eq(self.left - 1)]
        with m.If(self.release):
            m.d.sync += [cursor.eq(0), self.held.eq(0)]
        with m.If(self.noted):
            m.d.sync += self.damaged.eq(0)

        m.d.comb += [write.addr.eq(count), crc.data.eq(write.data), crc.valid.eq(write.en)]
        m.d.comb += crc.start.eq(fresh)
        m.d.sync += [write.en.eq(0), fresh.eq(0)]
        with m.If(write.en):
            m.d.sync += count.eq(count + 1)
        with m.If(self.heard):
            m.d.sync += escaped.eq(0)
            with m.If(self.incoming == FLAG):
                m.d.sync += [count.eq(0), overrun.eq(0), fresh.eq(1)]
                with m.If(crc.match_detected & (count >= REQUEST_OVERHEAD) & ~overrun & ~escaped):
                    m.d.sync += [self.held.eq(1), self.left.eq(count - CRC_BYTES)]
                with m.Elif((count != 0) | overrun | escaped):
                    m.d.sync += self.damaged.eq(1)
            with m.Elif(self.incoming == ESCAPE):
                m.d.sync += escaped.eq(1)
            with m.Elif(self.held | overrun | (count == self.size)):
                m.d.sync += overrun.eq(1)
            with m.Else():
                m.d.sync += write.data.eq(self.incoming ^ Mux(escaped, ESCAPED, 0))
                m.d.sync += write.en.eq(1)
        return m


class Outbox(Elaboratable):  # type: ignore[misc]
    """Frames the bytes of `content` into `framed`. Hold `close` until `closed` to end the frame."""

    def __init__(self) -> None:
        self.content = stream.Signature(8).create()
        self.framed = stream.Signature(8).create()
        self.close = Signal()
        self.closed = Signal()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.crc = crc = CRC32_ISO_HDLC().create()
        byte = Signal(8)
        crc_sent = Signal(range(CRC_BYTES + 1))

        def send(value: Any, then: str) -> None:
            m.d.comb += [self.framed.payload.eq(value), self.framed.valid.eq(1)]
            with m.If(self.framed.ready):
                m.next = then

        m.d.comb += crc.data.eq(byte)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += crc_sent.eq(0)
                with m.If(self.content.valid):
                    send(FLAG, "content")
            with m.State("content"):
                m.d.comb += self.content.ready.eq(1)
                with m.If(self.content.valid):
                    m.d.sync += byte.eq(self.content.payload)
                    m.next = "add to crc"
                with m.Elif(self.close & (crc_sent == CRC_BYTES)):
                    m.d.comb += self.closed.eq(self.framed.ready)
                    send(FLAG, "idle")
                with m.Elif(self.close):
                    m.d.sync += byte.eq(crc.crc.word_select(crc_sent, 8))
                    m.d.sync += crc_sent.eq(crc_sent + 1)
                    m.next = "send"
            with m.State("add to crc"):
                m.d.comb += crc.valid.eq(1)
                m.next = "send"
            with m.State("send"):
                with m.If((byte == FLAG) | (byte == ESCAPE)):
                    send(ESCAPE, "send escaped")
                with m.Else():
                    send(byte, "content")
            with m.State("send escaped"):
                send(byte ^ ESCAPED, "content")
        return m
