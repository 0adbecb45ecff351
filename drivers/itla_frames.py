"""The four-byte frames of the OIF ITLA serial protocol."""

from enum import IntEnum
from typing import NamedTuple

_BAD_CHECKSUM_SEEN = 0x08


class Status(IntEnum):
    OK = 0
    ERROR = 1  # NOP tells why
    TEXT = 2  # the data is a count of bytes to fetch
    PENDING = 3


class Reply(NamedTuple):
    status: Status
    data: int


def checksum(frame: bytes) -> int:
    """BIP-4, over all but the four bits that carry it."""
    folded = (frame[0] & 0x0F) ^ frame[1] ^ frame[2] ^ frame[3]
    return (folded >> 4) ^ (folded & 0x0F)


def encode(register: int, value: int | None = None) -> bytes:
    """A read, or with a value, signed or not, a write."""
    data = (value or 0).to_bytes(2, "big", signed=(value or 0) < 0)
    frame = bytes([value is not None, register]) + data
    return bytes([frame[0] | checksum(frame) << 4]) + frame[1:]


def decode(frame: bytes, register: int) -> Reply | None:
    """None unless this is a sound reply about `register`."""
    if frame[0] >> 4 != checksum(frame) or frame[0] & _BAD_CHECKSUM_SEEN or frame[1] != register:
        return None
    return Reply(Status(frame[0] & 0x03), int.from_bytes(frame[2:], "big"))


def signed(data: int) -> int:
    return data - 0x10000 if data & 0x8000 else data
