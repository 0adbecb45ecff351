"""The FIR bank's wire protocol, which docs/fir-bank.md describes. Numbers are little-endian."""

import struct
import zlib
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.fir import TAP_BITS, TermTable
from hil.fir_limits import REQUEST_BYTES, REQUEST_OVERHEAD, TERM_BYTES

MAGIC, VERSION = b"HFIR", 1
FLAG, ESCAPE, ESCAPED = 0x7E, 0x7D, 0x20
CRC_BYTES = 4
ARGUMENT_BYTES = 5
MAX_SUM_BYTES = 6
REQUEST = struct.Struct(f"<BH{ARGUMENT_BYTES}s")  # command, tag, arguments
REPLY = struct.Struct("<BH")  # status, tag
LOAD = struct.Struct("<HHB")  # first term, channels, bytes of a sum
HELLO = struct.Struct("<4sBHHH")  # magic, version, capacity; then 'serial,firmware'


class Command(IntEnum):
    HELLO = 1
    LOAD = 2
    FILTER = 3


class Status(IntEnum):
    OK = 0
    DAMAGED = 1
    UNKNOWN = 2
    INVALID = 3
    OUT_OF_STEP = 4


class Capacity(NamedTuple):
    """The defaults are the shipped gateware's."""

    request_bytes: int = REQUEST_BYTES
    terms: int = 4096
    reach: int = 14_336  # how many of the latest samples, of all channels, a term may read

    def refusal(self, table: TermTable) -> str | None:
        channels, most = table.channels, (self.request_bytes - REQUEST_OVERHEAD) // 2
        if len(table.tap) > self.terms:
            return f"has {len(table.tap)} terms, but the FPGA holds {self.terms}; use fewer columns"
        if channels > most:
            return f"has {channels} channels, but the FPGA takes {most}"
        if distances(table).max(initial=0) >= self.reach:
            return (
                f"has a lag of {table.lag.max()}, but with {channels} channels the FPGA holds lags"
                f" up to {self.reach // channels - 1}"
            )
        return None


def distances(table: TermTable) -> NDArray[np.int64]:
    """How many samples before a row's last one each term's sample was sent."""
    return (table.lag + 1) * table.channels - 1 - table.channel


def pack_terms(table: TermTable) -> bytes:
    taps = table.tap % 2**TAP_BITS
    taps[table.starts[1:] - 1] |= 1 << TAP_BITS
    words = (taps << 16 | distances(table)).astype("<i8")
    return bytes(words.view(np.uint8).reshape(-1, 8)[:, :TERM_BYTES].tobytes())


def unpack_sums(data: bytes, width: int) -> NDArray[Any]:
    words = np.zeros((len(data) // width, 8), np.uint8)
    words[:, -width:] = np.frombuffer(data, np.uint8).reshape(-1, width)
    return np.asarray(words.view("<i8")[:, 0] >> 8 * (8 - width))


def frame(content: bytes) -> bytes:
    content += zlib.crc32(content).to_bytes(CRC_BYTES, "little")
    for special in (ESCAPE, FLAG):
        content = content.replace(bytes([special]), bytes([ESCAPE, special ^ ESCAPED]))
    return bytes([FLAG, *content, FLAG])


def unframe(framed: bytes) -> bytes | None:
    """A frame's content, or None if it is damaged."""
    content = framed.strip(bytes([FLAG]))
    for special in (FLAG, ESCAPE):
        content = content.replace(bytes([ESCAPE, special ^ ESCAPED]), bytes([special]))
    content, crc = content[:-CRC_BYTES], content[-CRC_BYTES:]
    return content if zlib.crc32(content).to_bytes(CRC_BYTES, "little") == crc else None
