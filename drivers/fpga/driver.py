"""The FIR bank of this folder's gateware, on a serial port."""

from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.clock import Clock
from hil.errors import LinkError
from hil.fir import FirDesign, TermTable
from hil.fir_limits import MAX_BAUD, REQUEST_OVERHEAD, TERM_BYTES
from hil.roles import FirBank, Identity
from hil.samples import Samples

from ..base import Driver
from . import wire
from .wire import Capacity, Command, Status

_REPEATS = 2  # of a request, before the run hears of the fault


class UartFirBank(Driver, FirBank):
    """Each pass loads the design afresh, so it depends on nothing that the board remembers."""

    expected = "photonic-hil FIR bank at this baud rate"
    address_example = "COM3"
    terminator = bytes([wire.FLAG])

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        self.baud = part.baud or MAX_BAUD
        super().__init__(name, part, clock)
        self.capacity = Capacity()  # until the board tells its own
        self._design = FirDesign(())
        self._samples: NDArray[Any] = np.zeros((0, 1), np.int16)
        self._tag = 0

    @staticmethod
    def builder() -> ModuleType:
        """The module that turns the gateware into Verilog and bitstreams."""
        from . import build

        return build

    def identify(self) -> Identity:
        status, reply = self._ask(Command.HELLO)
        if status != Status.OK or len(reply) < wire.HELLO.size or reply[:4] != wire.MAGIC:
            raise self.impostor(reply.decode("latin-1"))
        _, version, *capacity = wire.HELLO.unpack_from(reply)
        if version != wire.VERSION:
            raise self.error(
                f"speaks version {version} of the protocol, not {wire.VERSION}",
                "load a bitstream from this release's 'hil fir-bitstream'",
            )
        self.capacity = Capacity(*capacity)
        serial, _, firmware = reply[wire.HELLO.size :].decode("ascii", "replace").partition(",")
        return Identity("photonic-hil", "FIR bank", serial, firmware)

    def refusal(self, setting: str, value: Any) -> str | None:
        reason: str | None = self.part.refusal(setting, value)
        if reason is None and setting == "design":
            return self.capacity.refusal(value.table(fixed_point=True))
        return reason

    def set_design(self, design: FirDesign) -> None:
        self.require_possible("design", design)
        self._design = design

    def set_samples(self, samples: Samples) -> None:
        self.require_possible("samples", samples)
        self._samples = samples.array

    def measure(self) -> NDArray[np.int64]:
        table = self._design.checked_table(self._samples, fixed_point=True)
        sums = np.zeros((len(self._samples), len(self._design.columns)), np.int64)
        if not sums.size:
            return sums
        self._load(table)
        width, rows = table.sum_bytes, table.rows_per_frame(self.capacity.request_bytes)
        for first, samples in _pieces(self._samples[:, : table.channels].astype("<i2"), rows):
            position = (first * table.channels).to_bytes(wire.ARGUMENT_BYTES, "little")
            wanted = sums[first : first + rows]
            reply = self._order(Command.FILTER, position, samples.tobytes(), wanted.size * width)
            wanted[:] = wire.unpack_sums(reply, width).reshape(wanted.shape)
        return sums

    def _load(self, table: TermTable) -> None:
        fitting = (self.capacity.request_bytes - REQUEST_OVERHEAD) // TERM_BYTES
        for start, terms in _pieces(wire.pack_terms(table), fitting * TERM_BYTES):
            arguments = wire.LOAD.pack(start // TERM_BYTES, table.channels, table.sum_bytes)
            self._order(Command.LOAD, arguments, terms, 0)

    def _order(self, command: Command, arguments: bytes, payload: bytes, size: int) -> bytes:
        """Have a command carried out, and return its `size` bytes of results."""
        status, reply = self._ask_until_heard(command, arguments, payload, size)
        if status == Status.OUT_OF_STEP:
            raise self.link.fault("lost its place in a pass, as after a restart", "check its power")
        if status != Status.OK:
            raise self.error(
                f"refused '{command.name}' with status {status}",
                "load a bitstream from this release's 'hil fir-bitstream'",
            )
        if len(reply) != size:
            raise self.link.nonsense(reply)
        return reply

    def _ask_until_heard(self, *request: Any) -> tuple[int, bytes]:
        """A failure closes the link, so each repeat follows a `HELLO` that puts it in step."""
        for _ in range(_REPEATS):
            self.clock.tick()  # a pass may take minutes, and a signal must be able to end it
            with suppress(LinkError):
                return self._ask(*request)
        self.clock.tick()
        return self._ask(*request)

    def _ask(
        self, command: Command, arguments: bytes = b"", payload: bytes = b"", size: int = 0
    ) -> tuple[int, bytes]:
        with self.link.exchange(extra=2 * self.part.wire_time(len(payload) + size, frames=1)):
            self._tag = self._tag % 0xFFFF + 1
            request = wire.REQUEST.pack(command, self._tag, arguments) + payload
            self.link.write(wire.frame(request), command.name)
            while True:
                if (framed := self.link.read_raw_line()) == self.terminator:
                    continue
                reply = wire.unframe(framed) or b""
                if len(reply) >= wire.REPLY.size:
                    status, tag = wire.REPLY.unpack_from(reply)
                    if tag == self._tag and status != Status.DAMAGED:
                        return status, reply[wire.REPLY.size :]
                if command != Command.HELLO:  # which passes over the remains of earlier replies
                    raise self.link.fault(
                        f"'{command.name}' or its reply was damaged on the way",
                        "use a shorter USB cable, or a bitstream with a lower baud rate",
                    )


def _pieces(whole: Any, size: int) -> Iterator[tuple[int, Any]]:
    return ((start, whole[start : start + size]) for start in range(0, len(whole), size))
