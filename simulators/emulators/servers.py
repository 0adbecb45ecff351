"""Loopback sockets and pseudo-terminals that carry an emulator's bytes, and spoil them on cue."""

import logging
import os
import select
import socket
import sys
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from .emulator import Emulator, Session

_log = logging.getLogger(__name__)
_LOOPBACK = "127.0.0.1"
_CHUNK = 1 << 18
_MAX_CLIENTS = 64
_JOIN_TIME = 1.0  # only a thread in the middle of a long propagation needs any of it
_URLS = {
    "socket": "TCPIP::{}::{}::SOCKET",
    "http": "http://{}:{}",
    "serial": "socket://{}:{}",
}


class Line(ABC):
    """One conversation with an emulator."""

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self.cut = threading.Event()

    @abstractmethod
    def receive(self) -> bytes:
        """Wait for bytes; none means that the line has closed."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    def pause(self, seconds: float) -> None:
        self.cut.wait(seconds)

    def converse(self) -> None:
        """Answer requests until either side hangs up."""
        emulator, session, received = self.emulator, Session(), bytearray()
        try:
            while not session.ended and (data := self.receive()):
                if emulator.dead:
                    continue
                received += data
                while not session.ended and (request := self._take(received, session)) is not None:
                    self._exchange(request, session)
        except OSError:
            pass
        except Exception:  # a bug in an emulator ends this conversation, not the instrument
            _log.exception("%s: the emulator failed", emulator.name)
        finally:
            with emulator.clock.lock:
                emulator.leave(session)

    def _take(self, received: bytearray, session: Session) -> bytes | None:
        request = self.emulator.take_request(received)
        if len(received if request is None else request) > self.emulator.max_request:
            session.ended = True
            return None
        return request

    def _exchange(self, request: bytes, session: Session) -> None:
        emulator = self.emulator
        with emulator.clock.lock:
            if emulator.dead or self.cut.is_set():
                return
            reply = emulator.answer(request, session)
            if not reply:
                return
            fault, late = emulator.faults.draw(), b""
            if fault:
                reply, late = self._spoil(fault, reply, session)
        if reply:
            self.send(reply)
        if late:
            self.pause(1.25 * emulator.part.timeout + 0.02)
            self.send(late)

    def _spoil(self, fault: str, reply: bytes, session: Session) -> tuple[bytes, bytes]:
        """The bytes to send now, and those to send once the client has given up."""
        draw = self.emulator.faults.random
        if fault == "late":
            return b"", reply
        if fault == "garbled":
            return self.emulator.garble(reply), b""
        if fault == "partial":
            cut = draw.randrange(1, max(len(reply), 2))
            return reply[:cut], draw.choice([b"", reply[cut:]])
        if fault == "reboot":
            self.emulator.reboot()
        session.ended = session.ended or fault != "missing"
        return b"", b""


class _SocketLine(Line):
    def __init__(self, emulator: Emulator, connection: socket.socket) -> None:
        super().__init__(emulator)
        self.connection = connection

    def receive(self) -> bytes:
        return self.connection.recv(_CHUNK)

    def send(self, data: bytes) -> None:
        self.connection.sendall(data)

    def pause(self, seconds: float) -> None:
        """Ends early if the client leaves, so that its place is free for the next one."""
        end = time.monotonic() + seconds
        self.connection.settimeout(seconds)
        with suppress(TimeoutError):
            if self.connection.recv(1, socket.MSG_PEEK):
                super().pause(end - time.monotonic())
        self.connection.settimeout(None)

    def hang_up(self) -> None:
        self.cut.set()
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


class Server(ABC):
    address: str

    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator
        self._wake, self._waker = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name=emulator.name, daemon=True)

    @abstractmethod
    def _serve(self) -> None: ...

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._waker.close()
        self._thread.join(_JOIN_TIME)
        self._wake.close()


class SocketServer(Server):
    def __init__(self, emulator: Emulator) -> None:
        super().__init__(emulator)
        self._listener = socket.create_server((_LOOPBACK, 0))
        self._listener.setblocking(False)
        self._lines: dict[_SocketLine, threading.Thread] = {}
        self.address = _URLS[emulator.transport].format(*self._listener.getsockname())
        emulator.hang_up = self._hang_up

    def stop(self) -> None:
        super().stop()
        self._listener.close()
        self._hang_up()
        for thread in self._lines.copy().values():
            thread.join(_JOIN_TIME)

    def _hang_up(self) -> None:
        for line in self._lines.copy():
            line.hang_up()

    def _serve(self) -> None:
        while self._wake not in select.select([self._listener, self._wake], [], [])[0]:
            with suppress(OSError):
                self._admit(self._listener.accept()[0])

    def _admit(self, connection: socket.socket) -> None:
        if len(self._lines) >= _MAX_CLIENTS:
            connection.close()
            return
        connection.setblocking(True)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line = _SocketLine(self.emulator, connection)
        thread = threading.Thread(target=self._attend, args=[line], daemon=True)
        self._lines[line] = thread
        thread.start()

    def _attend(self, line: _SocketLine) -> None:
        with line.connection:
            line.converse()
        del self._lines[line]


if sys.platform != "win32":
    import termios
    import tty

    class PtyServer(Server, Line):
        """A serial port. It holds the client's end open too, so clients may come and go."""

        def __init__(self, emulator: Emulator) -> None:
            Line.__init__(self, emulator)
            self._near, self._far = os.openpty()
            Server.__init__(self, emulator)
            self._speed = getattr(termios, f"B{emulator.baud}", None)
            tty.setraw(self._far)
            if self._speed is not None:
                mode = termios.tcgetattr(self._far)
                mode[tty.ISPEED] = mode[tty.OSPEED] = self._speed
                termios.tcsetattr(self._far, termios.TCSANOW, mode)
            os.set_blocking(self._near, False)
            self.address = os.ttyname(self._far)

        def stop(self) -> None:
            self.cut.set()
            super().stop()
            os.close(self._near)
            os.close(self._far)

        def receive(self) -> bytes:
            wake = self._wake.fileno()
            while wake not in select.select([self._near, wake], [], [])[0]:
                with suppress(BlockingIOError):
                    data = os.read(self._near, _CHUNK)
                    # At the wrong baud rate an instrument makes out nothing.
                    if self._speed in (None, termios.tcgetattr(self._far)[tty.OSPEED]):
                        return data
            return b""

        def send(self, data: bytes) -> None:
            # With no flow control, what nobody reads is lost.
            while data and select.select([self._wake], [self._near], [], 0.1)[1]:
                with suppress(BlockingIOError):
                    data = data[os.write(self._near, data) :]

        def _serve(self) -> None:
            while not self.cut.is_set():
                self.converse()


def open_server(emulator: Emulator) -> Server:
    if sys.platform != "win32" and emulator.transport == "serial":
        with suppress(OSError):  # some containers have no pseudo-terminals
            return PtyServer(emulator)
    return SocketServer(emulator)
