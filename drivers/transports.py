"""Bytes to and from an address. Nothing here knows about replies, retries or instruments."""

import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Protocol

SOCKET = re.compile(r"TCPIP\d*::\[?([^\s\[\]]+?)\]?::(\d{1,5})::SOCKET", re.IGNORECASE)
URL = re.compile(r"(http|socket)://(?:\[([0-9a-f:]+)\]|([\w.-]+))(?::(\d{1,5}))?/?", re.I | re.A)
_SERIAL = re.compile(r"(COM\d+|/dev/.+)|ASRL(.+)::INSTR", re.IGNORECASE)
_CHUNK = 1 << 16
_SERIAL_POLL = 0.01


class UnusableError(Exception):
    """The address cannot work on this computer, however often it is tried."""


class Transport(Protocol):
    """Timeouts are wall seconds. A failure is an `OSError`; running out of time, `TimeoutError`."""

    def open(self, timeout: float) -> None: ...

    def close(self) -> None:
        """Never raises, and does nothing if already closed."""

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        """Send all of `data`. If it is `secret`, it must not be stored or shown."""

    def read(self, timeout: float) -> bytes:
        """Whatever arrives next, or no bytes if the other end has closed the connection."""


class SocketTransport:
    def __init__(self, host: str, port: int) -> None:
        self.host, self.port = host, port
        self._socket: Any = None

    def open(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        *others, last = self._resolve(timeout)
        for candidate in others:
            with suppress(OSError):
                return self._connect(candidate, (deadline - time.monotonic()) / 2)
        return self._connect(last, deadline - time.monotonic())

    def close(self) -> None:
        if self._socket is not None:
            with suppress(OSError):
                self._socket.close()
            self._socket = None

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        self._socket.settimeout(timeout)
        self._socket.sendall(data)

    def read(self, timeout: float) -> bytes:
        self._socket.settimeout(timeout)
        data: bytes = self._socket.recv(_CHUNK)
        return data

    def _connect(self, candidate: Any, timeout: float) -> None:
        self.close()
        self._socket = socket.socket(*candidate[:3])
        # Otherwise a query that follows a setting waits some 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(max(timeout, 1e-3))
        self._socket.connect(candidate[4])

    def _resolve(self, timeout: float) -> list[Any]:
        found: list[Any] = []

        def look_up(flags: int) -> None:
            with suppress(OSError, UnicodeError):
                found.extend(
                    socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM, flags=flags)
                )

        look_up(socket.AI_NUMERICHOST)
        if not found:
            # A look-up by name has no timeout of its own.
            thread = threading.Thread(target=look_up, args=(0,), daemon=True)
            thread.start()
            thread.join(timeout)
        if not found:
            raise OSError(f"the host name '{self.host}' is not known")
        return found


class SerialTransport:
    def __init__(self, device: str, baud: int) -> None:
        self.device, self.baud = device, baud
        self._port: Any = None

    def open(self, timeout: float) -> None:
        import serial

        try:
            # Changing a timeout reconfigures the port, so reads poll at a fixed one.
            self._port = serial.Serial(
                self.device, self.baud, timeout=_SERIAL_POLL, write_timeout=timeout, exclusive=True
            )
        except Exception as error:
            if re.search("exclusively lock|esource busy|PermissionError", str(error)):
                raise OSError("the port is busy: close the program that has it open") from error
            if "Permission denied" in str(error):
                message = "permission denied; join the group that owns the port, often 'dialout'"
                raise UnusableError(message) from error
            raise OSError(f"no such serial port: {error}") from error

    def close(self) -> None:
        if self._port is not None:
            with suppress(Exception):
                self._port.close()
            self._port = None

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        self._port.write(data)

    def read(self, timeout: float) -> bytes:
        deadline = time.monotonic() + timeout
        while not (data := self._port.read(self._port.in_waiting or 1)):
            if time.monotonic() >= deadline:
                raise TimeoutError
        return bytes(data)


class VisaTransport:
    """GPIB, USBTMC, VXI-11 and HiSLIP, which mark the end of a message themselves."""

    def __init__(self, address: str, terminator: bytes) -> None:
        self.address, self.terminator = address, terminator
        self._resource: Any = None

    def open(self, timeout: float) -> None:
        install = (
            "install a VISA library (NI-VISA or Keysight IO Libraries), or pyvisa-py with the"
            " package for this bus (pyusb for USB, gpib-ctypes for GPIB)"
        )
        try:
            import pyvisa

            manager = pyvisa.ResourceManager()  # a vendor's library if present, else pyvisa-py
        except Exception as error:
            raise UnusableError(f"no VISA library was found; {install}") from error
        try:
            self._resource = manager.open_resource(self.address, open_timeout=_ms(timeout))
        except Exception as error:
            reason = " ".join(str(error).split()) or type(error).__name__
            if re.search("install|No backend|No class registered", reason):
                raise UnusableError(f"no VISA library serves this bus; {install}") from error
            if re.search("INV_RSRC_NAME|Could not parse", reason):
                message = "not a VISA resource; copy the address from your VISA library's list"
                raise UnusableError(message) from error
            if re.search("busy|locked", reason, re.IGNORECASE):
                raise OSError("it is busy: close the program that has it open") from error
            raise OSError(reason) from error

    def close(self) -> None:
        if self._resource is not None:
            with suppress(Exception):
                self._resource.close()
            self._resource = None

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        self._call("write", data, timeout)

    def read(self, timeout: float) -> bytes:
        from pyvisa.constants import StatusCode

        data, status = self._call("read", _CHUNK, timeout)
        if status == StatusCode.success_max_count_read:
            return bytes(data)
        # The same instrument may end its replies differently on each bus, or not at all.
        return bytes(data).rstrip(b"\r\n") + self.terminator

    def _call(self, operation: str, argument: object, timeout: float) -> Any:
        from pyvisa.constants import StatusCode

        resource = self._resource
        try:
            resource.timeout = _ms(timeout)
            with resource.ignore_warning(StatusCode.success_max_count_read):
                return getattr(resource.visalib, operation)(resource.session, argument)
        except Exception as error:
            if getattr(error, "error_code", None) == StatusCode.error_timeout:
                raise TimeoutError from error
            raise OSError(str(error) or type(error).__name__) from error


class NoTransport:
    """Stands for an address that cannot be used, which only matters once it is opened."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def open(self, timeout: float) -> None:
        raise UnusableError(self.reason)

    def close(self) -> None:
        pass

    def write(self, data: bytes, timeout: float, secret: bool = False) -> None:
        raise UnusableError(self.reason)

    def read(self, timeout: float) -> bytes:
        raise UnusableError(self.reason)


def transport_for(address: str, terminator: bytes, baud: int) -> Transport | None:
    """The transport that an address calls for, if it has a known form. No I/O."""
    if match := _SERIAL.fullmatch(address):
        device = match[1] or match[2]
        if device.lower().startswith("socket://"):
            return transport_for(device, terminator, baud)
        return SerialTransport(f"COM{device}" if device.isdigit() else device, baud)
    if match := URL.fullmatch(address):
        default = 80 if match[1].lower() == "http" else 0
        return _socket(match[2] or match[3], int(match[4] or default))
    if match := SOCKET.fullmatch(address):
        return _socket(match[1], int(match[2]))
    if "::" in address and "://" not in address and not address.upper().endswith("SOCKET"):
        return VisaTransport(address, terminator)
    return None


def _socket(host: str, port: int) -> Transport | None:
    return SocketTransport(host, port) if 0 < port < 65536 else None


def _ms(seconds: float) -> int:
    return max(round(seconds * 1000), 1)
