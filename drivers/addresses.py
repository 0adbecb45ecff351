"""Which transport an address in a bench file calls for."""

import re

from .transports import SerialTransport, SocketTransport, Transport
from .visa import VisaTransport

SOCKET = re.compile(r"TCPIP\d*::\[?([^\s\[\]]+?)\]?::(\d{1,5})::SOCKET", re.IGNORECASE)
_URL = re.compile(r"(http|socket)://(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::(\d{1,5}))?/?", re.I | re.A)
_SERIAL = re.compile(r"(COM\d+|/dev/.+)|ASRL(.+)::INSTR", re.IGNORECASE)


def transport_for(address: str, terminator: bytes, baud: int) -> Transport | None:
    """The transport that an address calls for, if it has a known form. No I/O."""
    if match := _SERIAL.fullmatch(address):
        device = match[1] or match[2]
        if device.lower().startswith("socket://"):
            return transport_for(device, terminator, baud)
        return SerialTransport(f"COM{device}" if device.isdigit() else device, baud)
    if match := _URL.fullmatch(address):
        default = 80 if match[1].lower() == "http" else 0
        return _socket(match[2] or match[3], int(match[4] or default))
    if match := SOCKET.fullmatch(address):
        return _socket(match[1], int(match[2]))
    if "::" in address and "://" not in address and not address.upper().endswith("SOCKET"):
        return VisaTransport(address, terminator)
    return None


def _socket(host: str, port: int) -> Transport | None:
    return SocketTransport(host, port) if 0 < port < 65536 else None
