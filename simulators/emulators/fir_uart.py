"""The FIR bank's UART protocol, as docs/fir-bank.md gives it."""

import re
import zlib
from typing import Annotated

import numpy as np
from pydantic import Field

from hil.fir import FirDesign, Term
from hil.samples import Samples

from .emulator import Config, Emulator, Session

_FLAG = b"\x7e"
_HELLO, _LOAD, _FILTER = 1, 2, 3
_OK, _DAMAGED, _UNKNOWN, _INVALID, _OUT_OF_STEP = range(5)


class FirUartConfig(Config):
    version: Annotated[int, Field(ge=0, le=255)] = 1
    request_bytes: Annotated[int, Field(ge=32, le=4096)] = 4096
    terms: Annotated[int, Field(ge=1, le=65_535)] = 4096
    reach: Annotated[int, Field(ge=1, le=65_535)] = 14_336


class _RefusedError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


class FirUartEmulator(Emulator):
    config_type = FirUartConfig
    transport = "serial"
    terminator = _FLAG

    def configure(self) -> None:
        self.baud = self.part.baud
        # Time passes here, by the bytes that really cross, and not by the twin's estimate.
        self.twin.part = self.twin.part.model_copy(update={"baud": None, "latency": 0.0})
        # Compiling the filters can take longer than a driver waits for a reply.
        FirDesign(()).apply(np.zeros((0, 1), np.int16), fixed_point=True)

    def power_on(self) -> None:
        self.terms: list[tuple[int, int, bool]] = []  # distance, tap, whether it ends a column
        self.channels = self.width = 1
        self._begin_pass()

    def answer(self, request: bytes, session: Session) -> bytes:
        if not request:
            return b""
        content = re.sub(rb"(?s)\x7d+([^\x7d])", lambda pair: bytes([pair[1][0] ^ 0x20]), request)
        is_whole = 12 <= len(content) <= self.config.request_bytes and request[-1] != 0x7D
        if is_whole and content[-4:] == _crc(content[:-4]):
            try:
                status, body = _OK, self._carry_out(content[0], content[3:8], content[8:-4])
            except _RefusedError as refusal:
                self.power_on()
                status, body = refusal.status, b""
            reply = bytes([status]) + content[1:3] + body
        else:
            reply = bytes([_DAMAGED, 0, 0])
        escaped = (reply + _crc(reply)).replace(b"\x7d", b"\x7d\x5d").replace(_FLAG, b"\x7d\x5e")
        self.clock.sleep((len(request) + len(escaped) + 4) * 10 / self.baud + self.part.turnaround)
        return _FLAG + escaped + _FLAG

    def garble(self, reply: bytes) -> bytes:
        return self._with_noise(reply, 0, len(reply))

    def _carry_out(self, command: int, arguments: bytes, payload: bytes) -> bytes:
        if command == _HELLO:
            config = self.config
            limits = np.array([config.request_bytes, config.terms, config.reach], "<u2").tobytes()
            text = f"{config.serial},{config.firmware or '1.0'}"
            return b"HFIR" + bytes([config.version]) + limits + text.encode()
        if command == _LOAD:
            self._load(_number(arguments[:2]), _number(arguments[2:4]), arguments[4], payload)
            return b""
        if command == _FILTER:
            return self._filter(_number(arguments), payload)
        raise _RefusedError(_UNKNOWN)

    def _load(self, first: int, channels: int, width: int, payload: bytes) -> None:
        if not (channels and 1 <= width <= 6):
            raise _RefusedError(_INVALID)
        if first > len(self.terms):
            raise _RefusedError(_OUT_OF_STEP)
        del self.terms[first:]
        for at in range(0, len(payload), 5):
            distance, rest = _number(payload[at : at + 2]), _number(payload[at + 2 : at + 5])
            self.terms.append((distance, (rest & 0x1FFFF) - (rest & 0x20000), bool(rest & 0x40000)))
        if not payload or len(payload) % 5 or len(self.terms) > self.config.terms:
            raise _RefusedError(_INVALID)
        farthest = max(distance for distance, _, _ in self.terms)
        if farthest >= self.config.reach:
            raise _RefusedError(_INVALID)
        self.channels, self.width, self.longest_lag = channels, width, farthest // channels
        self.twin.set("design", self._design())
        self._begin_pass()

    def _design(self) -> FirDesign:
        columns: list[list[Term]] = [[]]
        for distance, tap, ends_column in self.terms:
            lag, from_last = divmod(distance, self.channels)
            columns[-1].append(Term(self.channels - 1 - from_last, lag, tap / 2**14))
            if ends_column:
                columns.append([])
        return FirDesign(tuple(tuple(column) for column in columns if column))

    def _begin_pass(self) -> None:
        # The rows that came before the last request, and before the next one, by its position.
        self.histories = {0: np.zeros((0, self.channels), np.int16)}

    def _filter(self, position: int, payload: bytes) -> bytes:
        if not self.terms or position not in self.histories:
            raise _RefusedError(_OUT_OF_STEP)
        if not payload or len(payload) % (2 * self.channels):
            raise _RefusedError(_INVALID)
        history = self.histories[position]
        rows = np.vstack([history, np.frombuffer(payload, "<i2").reshape(-1, self.channels)])
        kept = rows[max(len(rows) - self.longest_lag, 0) :]
        self.histories = {position: history, position + len(payload) // 2: kept}
        self.twin.set("samples", Samples(rows))
        sums = np.ascontiguousarray(self.twin.measure()[len(history) :], "<i8")  # type: ignore[attr-defined]
        return sums.view(np.uint8).reshape(-1, 8)[:, : self.width].tobytes()
