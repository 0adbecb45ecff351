"""Exchanges with one instrument: each has a deadline, and none can get another's reply."""

import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from hil.clock import Clock
from hil.errors import InstrumentError, LinkError
from hil.parts import Part

from .transports import Transport, UnusableError

Value = TypeVar("Value")

REPLY_LIMIT = 8 << 20  # bytes; the longest real reply, 4 million points of a scope, just fits
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NESTED = nullcontext()
_SHOWN = 60


class Link:
    """Any failure closes the link. Its next use opens it, and `greet` proves it to be in step."""

    def __init__(
        self,
        name: str,
        part: Part,
        clock: Clock,
        transport: Transport,
        *,
        greet: Callable[[], None],
        expected: str,
        terminator: bytes,
    ) -> None:
        self.name, self.part, self.clock = name, part, clock
        self.transport = transport
        self.terminator = terminator
        self.memory: dict[str, Any] = {}  # what is only known while this connection lasts
        self.is_open = False
        self._greet = greet
        self._fix = f"check the cable, and that its address is that of a running {expected}"
        self._received = bytearray()
        self._deadline: float | None = None
        self._allowed = 0.0
        self._request = ""
        self._problems: dict[str, str] = {}

    def open(self) -> None:
        self.close()
        with self.exchange():
            pass

    def close(self) -> None:
        self.is_open = False
        self.memory.clear()
        self._received.clear()
        self.transport.close()

    def exchange(self, extra: float = 0.0) -> AbstractContextManager[None]:
        """Put what is inside under one deadline: the bench's `timeout` plus `extra` seconds."""
        if self._deadline is not None:
            return _NESTED
        self._allowed = self.part.timeout + extra
        return self

    def __enter__(self) -> None:
        self.clock.pulse(self._allowed)
        self._deadline = time.monotonic() + self._allowed
        if not self.is_open:
            try:
                self.open_transport()
                self._greet()
            except BaseException as error:
                self.__exit__(None, error, None)
                raise

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._deadline = None
        if error is None:
            if self._received and self._received.strip(b"\r\n" if self.terminator else b""):
                raise self.nonsense(bytes(self._received))
            return
        # Even an interrupt may leave a reply on its way.
        failure = self._explain(error) if isinstance(error, OSError) else None
        self.close()
        if failure:
            raise failure from error

    def pause(self, seconds: float) -> None:
        """Wait where no watcher may cut in, since it might talk to this very instrument."""
        with self.clock.watched_by():
            self.clock.sleep(seconds)
        if self._deadline is not None:
            self.clock.pulse(self._time_left())  # waiting withdrew the notice of silence

    def open_transport(self) -> None:
        where = f"cannot open {self.part.address}" if self.part.address else "has no address"
        try:
            self.transport.open(self._time_left())
        except UnusableError as error:
            raise InstrumentError(f"{self.name}: {where}: {error}") from error
        except OSError as error:
            raise self.fault(f"{where} ({error.strerror or error})") from error
        self.is_open = True

    # Lines of text

    def send(self, command: str, secret: bool = False) -> None:
        with self.exchange():
            self._send(command, secret)

    def ask(self, query: str, extra: float = 0.0) -> str:
        with self.exchange(extra):
            self._send(query)
            return self.read_line()

    def ask_number(self, query: str) -> float:
        return self.number(self.ask(query))

    def ask_steady(self, query: str) -> str:
        return self.steady(query, lambda: self.ask(query))

    def steady(self, what: str, read: Callable[[], Value]) -> Value:
        """Read something that holds still. News counts once heard twice, since it may be noise."""
        value = read()
        if (what not in self.memory or self.memory[what] != value) and read() != value:
            raise self.fault(f"gave two different replies to '{what}'")
        self.memory[what] = value
        return value

    def seek(self, query: str, pattern: str) -> str:
        """Ask, and pass over lines until one fits the pattern.

        A late reply outlives the reopening of a serial port. It can pass for one such query's
        reply but not for two with different patterns, so two seeks put the link in step.
        """
        with self.exchange():
            self._send(query)
            passed = ""
            try:
                while not re.search(
                    pattern, line := self.read_raw_line().decode("latin-1").strip()
                ):
                    passed = line or passed
            except TimeoutError:
                if passed:
                    raise self.nonsense(passed) from None
                raise
            return line

    def number(self, reply: str) -> float:
        if not NUMBER.fullmatch(reply):
            raise self.nonsense(reply)
        return float(reply)

    # Inside an exchange

    def write(self, data: bytes, request: str, secret: bool = False) -> None:
        """Send bytes, which messages will call `request`."""
        self._request = request
        self.transport.write(data, self._time_left(), secret)

    def read_line(self) -> str:
        line = self.read_raw_line().strip(b" \r\n").decode("latin-1")
        if not (line.isascii() and line.isprintable()):
            raise self.nonsense(line)
        return line

    def read_bytes(self, count: int) -> bytes:
        while len(self._received) < count:
            self._receive()
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def read_block(self, size: int) -> bytes:
        """The payload of an IEEE 488.2 block, which must announce `size` bytes."""
        header = self.read_bytes(2)
        if re.fullmatch(rb"#[1-9]", header):
            header += self.read_bytes(int(header[1:]))
        if not re.fullmatch(rb"#[1-9]\d+", header):
            raise self.nonsense(header)
        if int(header[2:]) > REPLY_LIMIT:
            raise self._too_long()
        if int(header[2:]) != size:
            raise self.nonsense(header)
        payload = self.read_bytes(size)
        if rest := self.read_line():
            raise self.nonsense(rest)
        return payload

    def read_to_end(self) -> bytes:
        while self._receive(may_end=True):
            pass
        return self.read_bytes(len(self._received))

    def discard(self, silence: float) -> bool:
        """Drop all input until the line is silent. Returns whether there was any."""
        while True:
            wait = min(silence, self._time_left())
            try:
                self._keep(self.transport.read(wait), may_end=False)
            except TimeoutError:
                return bool(self.read_bytes(len(self._received)))

    # Errors

    def fault(self, what: str, fix: str = "") -> LinkError:
        self.close()
        return LinkError(f"{self.name}: {what}; {fix or self._fix}")

    def nonsense(self, reply: str | bytes) -> LinkError:
        return self.fault(f"answered '{self._request[:_SHOWN]}' with {reply[:_SHOWN]!a}")

    def require(self, topic: str, problem: str | None, fix: str) -> None:
        """Raise for a problem that may be line noise. The same one twice running is lasting."""
        earlier = self._problems.pop(topic, None)
        if problem:
            self._problems[topic] = problem
            error = self.fault(problem, fix)
            raise InstrumentError(str(error)) if problem == earlier else error

    def _too_long(self) -> LinkError:
        return self.fault(f"sent over {REPLY_LIMIT >> 20} MB in reply to '{self._request}'")

    def _explain(self, error: OSError) -> LinkError:
        request = f"'{self._request[:_SHOWN]}' at {self.part.address}"
        if isinstance(error, TimeoutError):
            amount = "only part of a" if self._received.strip() else "no"
            return self.fault(
                f"{amount} reply to {request} within {self._allowed:.3g} s",
                f"{self._fix}, or raise its timeout",
            )
        return self.fault(
            f"the connection broke during {request} ({error.strerror or error})",
            f"{self._fix} that no other program is using",
        )

    def _send(self, command: str, secret: bool = False) -> None:
        request = "(the password)" if secret else command
        if not (command.isascii() and command.isprintable()):
            raise InstrumentError(f"{self.name}: cannot send {request!a}; use one line of ASCII")
        self.write(command.encode() + self.terminator, request, secret)

    def read_raw_line(self) -> bytes:
        searched = 0
        while (end := self._received.find(self.terminator[-1], searched)) < 0:
            searched = len(self._received)
            self._receive()
        return self.read_bytes(end + 1)

    def _receive(self, may_end: bool = False) -> bool:
        return self._keep(self.transport.read(self._time_left()), may_end)

    def _keep(self, data: bytes, may_end: bool) -> bool:
        if not (data or may_end):
            raise ConnectionError("closed by the instrument")
        self._received += data
        if len(self._received) > REPLY_LIMIT:
            raise self._too_long()
        return bool(data)

    def _time_left(self) -> float:
        assert self._deadline is not None, "bytes move only inside `with link.exchange()`"
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError("timed out")
        return left
