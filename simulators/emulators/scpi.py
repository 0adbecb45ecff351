"""Emulators that speak SCPI: dispatch to declared commands, the error queue, common commands."""

import inspect
import re
import sys
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar

from .emulator import Emulator, Session
from .scpi_syntax import ERRORS, ScpiError, commands, header_pattern

Handler = TypeVar("Handler", bound=Callable[..., Any])


def command(*notations: str) -> Callable[[Handler], Handler]:
    """Declare the method that serves a header.

    It takes an int or None for each `#` in the header, then each parameter as upper-case text.
    A query returns its reply.
    """

    def declare(method: Handler) -> Handler:
        method.notations = notations  # type: ignore[attr-defined]
        return method

    return declare


class _Entry(NamedTuple):
    pattern: re.Pattern[str]
    method: str
    fewest: int
    most: int


@cache
def _table(kind: type) -> list[_Entry]:
    table = []
    for base in kind.__mro__:
        for name, method in vars(base).items():
            for notation in getattr(method, "notations", ()):
                taken = list(inspect.signature(method).parameters.values())[1:]
                required = sum(parameter.default is parameter.empty for parameter in taken)
                most = len(taken)
                if taken and taken[-1].kind is inspect.Parameter.VAR_POSITIONAL:
                    most = sys.maxsize
                table.append(_Entry(header_pattern(notation), name, required, most))
    return table


@lru_cache(maxsize=1024)
def _look_up(kind: type, header: str) -> tuple[_Entry, list[int | None]]:
    for entry in _table(kind):
        if match := entry.pattern.fullmatch(header):
            return entry, [None if digits is None else int(digits) for digits in match.groups()]
    raise ScpiError(-113)


class CommandTree(Emulator):
    """Understands SCPI's syntax. A faulty command is skipped, and a faulty query unanswered."""

    def answer(self, request: bytes, session: Session) -> bytes:
        replies = []
        try:
            for header, parameters in commands(request.decode("latin-1")):
                try:
                    reply = self.execute(header, parameters)
                except ScpiError as error:
                    if error.ends_message:
                        raise
                    self.complain(error.code)
                    continue
                if reply is not None:
                    replies.append(reply if isinstance(reply, bytes) else str(reply).encode())
        except ScpiError as error:
            self.complain(error.code)
        return b";".join(replies) + self.terminator if replies else b""

    def execute(self, header: str, parameters: list[str]) -> object:
        kind: type = type(self)
        entry, numbers = _look_up(kind, header)
        count = len(numbers) + len(parameters)
        if not entry.fewest <= count <= entry.most:
            raise ScpiError(-109 if count < entry.fewest else -108)
        return getattr(self, entry.method)(*numbers, *parameters)

    def complain(self, code: int) -> None:
        """Hear of a faulty command."""

    def require(self, present: bool) -> None:
        """Reject a header that this model or mode lacks."""
        if not present:
            raise ScpiError(-113)


class ScpiEmulator(CommandTree):
    queue_length: ClassVar[int] = 30
    signed = False  # whether integers carry a plus sign
    opc_blocks = True  # otherwise `*OPC?` answers 0 while busy

    @abstractmethod
    def identity(self) -> str: ...

    @abstractmethod
    def preset(self) -> None:
        """Take the settings that follow `*RST`."""

    def power_on(self) -> None:
        self.errors: deque[int] = deque()
        self.event_status = 0
        self.preset()

    def complain(self, code: int) -> None:
        self.event_status |= 32 if code > -200 else 16
        if len(self.errors) < self.queue_length:
            self.errors.append(code)
        else:
            self.errors[-1] = -350

    def integer(self, value: int) -> str:
        return f"{value:+d}" if self.signed else f"{value:d}"

    def describe_error(self, code: int) -> str:
        return f'{self.integer(code)},"{ERRORS.get(code, "No error")}"'

    @command("*IDN?")
    def identify(self) -> str:
        return self.identity()

    @command("*RST")
    def reset(self) -> None:
        self.reset_twin()
        self.preset()

    @command("*CLS")
    def clear_status(self) -> None:
        self.errors.clear()
        self.event_status = 0

    @command("*OPC?")
    def operation_complete(self) -> str:
        if self.opc_blocks:
            self.wait()
            return "1"
        return "0" if self.busy else "1"

    @command("*WAI")
    def wait(self) -> None:
        self.clock.sleep_until(self.busy_until)

    @command("*ESR?")
    def read_event_status(self) -> str:
        status, self.event_status = self.event_status, 0
        return self.integer(status)

    @command("*STB?")
    def status_byte(self) -> str:
        return self.integer(4 * bool(self.errors))

    @command(":SYSTem:ERRor[:NEXT]?")
    def next_error(self) -> str:
        return self.describe_error(self.errors.popleft() if self.errors else 0)
