"""An OIF integrable tunable laser assembly: four bytes in, four bytes out."""

from enum import IntEnum
from typing import Literal

from hil.schema import Section
from hil.units import LIGHT_SPEED, dbm, watts

from .emulator import Baud, Config, Emulator, Session

_FRAME = 4
_OK, _EXECUTION_ERROR, _EXTENDED, _PENDING = range(4)
_BAD_CHECKSUM = 0x08
_READY, _PENDING_FLAG = 0x0010, 0x0100
_ENABLE, _RESETS = 0x08, 0x03
_BAND = (191_500_000, 196_250_000)  # MHz
_LEVELS = (600, 1350)  # 0.01 dBm
_FINE_RANGE = 30_000  # MHz
_DARK = -4000  # 0.01 dBm


class Register(IntEnum):
    NOP = 0x00
    NEXT_WORD = 0x0B
    FATAL = 0x20
    WARNING = 0x21
    CHANNEL = 0x30
    POWER = 0x31
    ENABLE = 0x32
    GRID = 0x34
    FIRST_THZ = 0x35
    FIRST_TENTHS = 0x36
    PRESENT_THZ = 0x40
    PRESENT_TENTHS = 0x41
    MEASURED_POWER = 0x42
    FINE_RANGE = 0x4F
    LIMITS = 0x50  # six in a row: lowest and highest power, then frequency
    FINE_TUNING = 0x62
    CHANNEL_HIGH = 0x65
    FIRST_MHZ = 0x67
    PRESENT_MHZ = 0x68
    LOWEST_MHZ = 0x69
    HIGHEST_MHZ = 0x6A
    NOISE_MODE = 0x90


class Cause(IntEnum):
    NO_SUCH_REGISTER = 1
    READ_ONLY = 2
    OUT_OF_RANGE = 3
    PENDING = 4
    BAD_ADDRESS = 6
    OUTPUT_ON = 9
    INVALID_CONFIGURATION = 10


_WRITABLE = {
    Register.CHANNEL: (1, 0x7FFF),
    Register.CHANNEL_HIGH: (0, 0),
    Register.POWER: _LEVELS,
    Register.ENABLE: (0, _ENABLE | _RESETS),
    Register.GRID: (-0x8000, 0x7FFF),
    Register.FIRST_THZ: (191, 196),
    Register.FIRST_TENTHS: (0, 9999),
    Register.FIRST_MHZ: (0, 99),
    Register.FINE_TUNING: (-_FINE_RANGE, _FINE_RANGE),
    Register.NOISE_MODE: (0, 2),
}
_SINCE_MSA_1_3 = range(Register.CHANNEL_HIGH, Register.HIGHEST_MHZ + 1)
_ONLY_WHILE_OFF = (Register.GRID, Register.FIRST_THZ, Register.FIRST_TENTHS, Register.FIRST_MHZ)


class ItlaConfig(Config):
    msa: Literal["1.3", "1.2"] = "1.3"
    pending_shown_in: Literal["both", "status", "data"] = "both"
    enable_answers: Literal["ok", "pending"] = "ok"
    sets_bit_2: bool = True


class _Setup(Section):
    baud: Baud = 9600


class _RefusedError(Exception):
    def __init__(self, cause: Cause) -> None:
        self.cause = cause


def _checksum(frame: bytes) -> int:
    folded = frame[0] & 0x0F ^ frame[1] ^ frame[2] ^ frame[3]
    return folded >> 4 ^ folded & 0x0F


def _split(megahertz: int) -> tuple[int, int, int]:
    """Whole THz, tenths of a GHz, and MHz."""
    return megahertz // 10**6, megahertz % 10**6 // 100, megahertz % 100


class ItlaEmulator(Emulator):
    config_type = ItlaConfig
    transport = "serial"

    def configure(self) -> None:
        self.baud = self.driver_options(_Setup).baud
        self.texts = {
            0x01: "CW ITLA",
            0x02: "Pure Photonics",
            0x03: "PPCL550",
            0x04: self.config.serial,
            0x05: "01-JAN-2024",
            0x06: self.config.firmware or f"PV {self.config.msa}.0:FW 1.0.0",
        }
        self.absent = _SINCE_MSA_1_3 if self.config.msa == "1.2" else ()

    def power_on(self) -> None:
        self.stored: dict[int, int] = dict.fromkeys(_WRITABLE, 0)
        self.stored |= {Register.CHANNEL: 1, Register.POWER: 1000, Register.GRID: 500}
        self.stored |= {Register.FIRST_THZ: 193, Register.FIRST_TENTHS: 1000}
        self.cause, self.unread = 0, b""
        self.megahertz = self._selected()
        self.wake_with("wavelength", LIGHT_SPEED / (self.megahertz * 1e6))
        self.wake_with("power", watts(self.stored[Register.POWER] / 100))

    def take_request(self, received: bytearray) -> bytes | None:
        if len(received) < _FRAME:
            return None
        request = bytes(received[:_FRAME])
        del received[:_FRAME]
        return request

    def answer(self, request: bytes, session: Session) -> bytes:
        register, data = request[1], int.from_bytes(request[2:], signed=True)
        try:
            if request[0] >> 4 != _checksum(request):
                status = _BAD_CHECKSUM
            elif register in self.absent:
                raise _RefusedError(Cause.NO_SUCH_REGISTER)
            elif request[0] & 1:
                status = self._write(register, data)
            else:
                status, data = self._read(register)
        except _RefusedError as refusal:
            status, data, self.cause = _EXECUTION_ERROR, 0, refusal.cause
        frame = bytes([status | 4 * self.config.sets_bit_2, register]) + (data & 0xFFFF).to_bytes(2)
        return bytes([_checksum(frame) << 4 | frame[0]]) + frame[1:]

    def garble(self, reply: bytes) -> bytes:
        """One flipped bit: the checksum cannot see every pair of them."""
        return (int.from_bytes(reply) ^ 1 << self.faults.random.randrange(32)).to_bytes(_FRAME)

    def _read(self, register: int) -> tuple[int, int]:
        if register == Register.NOP:
            return self._status()
        if register in self.texts:
            self.unread = self.texts[register].encode() + b"\0"
            return _EXTENDED, len(self.unread)
        if register == Register.NEXT_WORD:
            if not self.unread:
                raise _RefusedError(Cause.BAD_ADDRESS)
            word, self.unread = self.unread[:2], self.unread[2:]
            return _OK, int.from_bytes(word.ljust(2, b"\0"))
        readable = self.stored | self._read_only()
        if register not in readable:
            raise _RefusedError(Cause.NO_SUCH_REGISTER)
        return _OK, readable[register]

    def _status(self) -> tuple[int, int]:
        shown = self.config.pending_shown_in if self.busy else None
        data = _READY | self.cause | _PENDING_FLAG * (shown in ("both", "data"))
        self.cause = 0
        return _PENDING if shown in ("both", "status") else _OK, data

    def _read_only(self) -> dict[int, int]:
        emitted = self.twin.path.source().power
        present = (Register.PRESENT_THZ, Register.PRESENT_TENTHS, Register.PRESENT_MHZ)
        lowest, highest = map(_split, _BAND)
        return {
            Register.FATAL: 0,
            Register.WARNING: 0,
            Register.MEASURED_POWER: round(dbm(emitted) * 100) if emitted else _DARK,
            Register.FINE_RANGE: _FINE_RANGE,
            Register.LOWEST_MHZ: lowest[2],
            Register.HIGHEST_MHZ: highest[2],
            **dict(zip(present, _split(self.megahertz), strict=True)),
            **dict(enumerate((*_LEVELS, *lowest[:2], *highest[:2]), Register.LIMITS)),
        }

    def _write(self, register: int, data: int) -> int:
        if register in (Register.NOP, Register.FATAL, Register.WARNING):
            return _OK  # writing clears latched flags, and none are ever set
        self._check_write(register, data)
        before = self.stored[register]
        self.stored[register] = data
        if register == Register.POWER:
            self.twin.set("power", watts(data / 100))
        elif register == Register.ENABLE and data & _RESETS:
            self.reset_twin()
            self.power_on()
        elif register == Register.ENABLE and not data & _ENABLE:
            self.switch("emission", False)
            self.busy_until = -float("inf")
        elif register in (Register.ENABLE, Register.CHANNEL, Register.FINE_TUNING):
            if not _BAND[0] <= self._selected() <= _BAND[1]:
                self.stored[register] = before
                raise _RefusedError(Cause.INVALID_CONFIGURATION)
            return self._tune(enabling=register == Register.ENABLE)
        return _OK

    def _check_write(self, register: int, data: int) -> None:
        if register not in _WRITABLE:
            known = register in (Register.NEXT_WORD, *self.texts, *self._read_only())
            raise _RefusedError(Cause.READ_ONLY if known else Cause.NO_SUCH_REGISTER)
        if self.busy and not (register == Register.ENABLE and data != _ENABLE):
            raise _RefusedError(Cause.PENDING)
        if register in _ONLY_WHILE_OFF and self.twin.get("emission"):
            raise _RefusedError(Cause.OUTPUT_ON)
        low, high = _WRITABLE[Register(register)]
        if not low <= data <= high:
            raise _RefusedError(Cause.OUT_OF_RANGE)

    def _tune(self, enabling: bool) -> int:
        if self._selected() != self.megahertz:
            self.megahertz = self._selected()
            # In the dark there is nothing to wait for.
            tell = self.apply if self.twin.get("emission") else self.twin.set
            tell("wavelength", LIGHT_SPEED / (self.megahertz * 1e6))
        if enabling:
            self.switch("emission", True)
        answers_at_once = enabling and self.config.enable_answers == "ok"
        return _PENDING if self.busy and not answers_at_once else _OK

    def _selected(self) -> int:
        """The frequency, in MHz, that the registers ask for."""
        stored = self.stored
        steps = (stored[Register.CHANNEL] - 1) * stored[Register.GRID]
        tenths = stored[Register.FIRST_THZ] * 10_000 + stored[Register.FIRST_TENTHS] + steps
        return tenths * 100 + stored[Register.FIRST_MHZ] + stored[Register.FINE_TUNING]
