"""Bytes to and from an address. Nothing here knows about replies, retries or instruments."""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

from hil.forking import keep_from_children

Result = TypeVar("Result")

CHUNK = 1 << 16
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


def within(timeout: float, call: Callable[[], Result]) -> Result:
    """Give up on a call that has no timeout of its own, or does not keep to it."""
    results: list[Result] = []
    errors: list[Exception] = []

    def run() -> None:
        try:
            results.append(call())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(timeout)
    if results:
        return results[0]
    raise errors[0] if errors else TimeoutError("timed out")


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
        self._allow(timeout)
        self._socket.sendall(data)

    def read(self, timeout: float) -> bytes:
        self._allow(timeout)
        data: bytes = self._socket.recv(CHUNK)
        return data

    def _allow(self, timeout: float) -> None:
        """Setting a timeout is a system call, so one that is a little short is left to stand."""
        if not timeout * 0.999 <= self._socket.gettimeout() <= timeout:
            self._socket.settimeout(timeout * 0.9995)

    def _connect(self, candidate: Any, timeout: float) -> None:
        self.close()
        self._socket = socket.socket(*candidate[:3])
        keep_from_children(self._socket)
        # Otherwise a query that follows a setting waits some 40 ms for an acknowledgement.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(max(timeout, 1e-3))
        self._socket.connect(candidate[4])

    def _resolve(self, timeout: float) -> list[Any]:
        look_up = partial(socket.getaddrinfo, self.host, self.port, type=socket.SOCK_STREAM)
        with suppress(OSError, UnicodeError):
            return look_up(flags=socket.AI_NUMERICHOST)
        try:
            return within(timeout, look_up)
        except (OSError, UnicodeError) as error:
            raise OSError(f"the host name '{self.host}' is not known") from error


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
        keep_from_children(self._port)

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
