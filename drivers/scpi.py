"""SCPI instruments: identity, the error queue, and settings declared as data."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from hil.roles import Identity, Photodiode
from hil.units import dbm, watts

from .base import Driver

_IDENTITY = r"^[^,]*[A-Za-z][^,\"]*,[^,\"]+,[^,]*,"
_ERROR = r"^([-+]?\d+)(?:\s*,\s*\"?([^\"].*?)?\"?)?$"
_QUEUE_LENGTH = 128
_OVER_RANGE = 1e20


class Unit(NamedTuple):
    """How an SI value is written on the wire, and read from it."""

    encode: Callable[[float], float]
    decode: Callable[[float], float]


SI = Unit(float, float)
NM = Unit(lambda metres: metres * 1e9, lambda nanometres: nanometres / 1e9)
DBM = Unit(dbm, watts)


@dataclass(frozen=True)
class Number:
    """A numeric setting. Its texts may name the driver's options, like `:SOUR{slot}:WAV`."""

    header: str
    unit: Unit = SI
    tolerance: float = 0.0  # of the read-back, in the wire's unit
    argument: str = "{:.10g}"
    limits: tuple[str, str] | None = None  # what follows the header to ask for the lowest, highest
    modes: tuple[tuple[str, str], ...] = ()  # (header, value) of whatever decides the unit
    slow: bool = False  # wait for *OPC? before reading back


@dataclass(frozen=True)
class Switch:
    header: str
    slow: bool = False


MIN_MAX = ("? MIN", "? MAX")


class Scpi(Driver):
    """Settings come from `commands`; a method `set_x` or `get_x` takes precedence."""

    models: ClassVar[str]  # a pattern for the second field of *IDN?
    commands: ClassVar[Mapping[str, Number | Switch]] = {}
    harmless_errors: ClassVar[tuple[int, ...]] = ()

    def identify(self) -> Identity:
        link = self.link
        first = link.seek("*IDN?", _IDENTITY)
        if not self._is_known(first) and link.seek("*IDN?", _IDENTITY) == first:
            raise self.impostor(first)
        queued = link.seek(":SYST:ERR?", _ERROR)
        reply = link.ask("*IDN?")
        if reply != first:
            raise link.nonsense(first)
        if self._parse_error(queued)[0]:
            self.errors()  # left by an earlier user
        return Identity(*(field.strip() for field in reply.split(",", 3)))

    @property
    def model(self) -> str:
        return (self.identity or self.connect()).model

    def set(self, setting: str, value: Any) -> None:
        if setter := getattr(self, "set_" + setting, None):
            setter(value)
        else:
            self.assign(setting, value)

    def get(self, setting: str) -> Any:
        if setting in self.commands and not hasattr(self, "get_" + setting):
            return self.report(setting)
        return super().get(setting)

    def assign(self, setting: str, value: Any, **fields: object) -> None:
        """Send a declared setting, and prove that it was taken."""
        command = self.commands[setting]
        header = self._fill(command.header, fields)
        if isinstance(command, Switch):
            self.switch(header, bool(value), command.slow)
            return
        self._select_modes(command, fields)
        if command.limits:
            low, high = (command.unit.decode(self.read(header + end)) for end in command.limits)
            self.require_within(setting, value, low, high)
        number = command.unit.encode(value)
        if not math.isfinite(number):
            raise self.error(f"cannot take a {setting} of {value}", "use a finite one above zero")
        message = f"{header} {command.argument.format(number)}"
        self.command(message)
        if command.slow:
            self.wait_until_done()
        self.confirm(message, header, number, command.tolerance)

    def report(self, setting: str, **fields: object) -> Any:
        """The set point of a declared setting."""
        command = self.commands[setting]
        query = self._fill(command.header, fields) + "?"
        if isinstance(command, Switch):
            return self.read_flag(query)
        self._select_modes(command, fields)
        return command.unit.decode(self.read(query))

    def switch(self, header: str, on: bool, slow: bool = False) -> None:
        message = f"{header} {on:d}"
        if on:
            self.command(message)
            if slow:
                self.wait_until_done()
        else:
            self.attempt(message)  # no queued complaint may stand in the way of switching off
        self.confirm(message, header, on)

    def select(self, header: str, value: str) -> None:
        """Put a mode right, if a reboot or a hand has changed it."""
        if not self.is_selected(header, value):
            self.command(f"{header} {value}")
            if not self.is_selected(header, value):
                raise self.error(f"ignored '{header} {value}'", "look at its front panel")

    def is_selected(self, header: str, value: str) -> bool:
        return self.link.ask_steady(header + "?").lstrip("+").upper() == value

    def command(self, message: str, secret: bool = False) -> None:
        """Send a command, and raise what the instrument has to say against it."""
        if errors := self.attempt(message, secret):
            if secret:
                raise self.error("refused the password", "correct options.password")
            raise self.error(
                f"refused '{message}' ({', '.join(errors)})",
                "check the value against this unit's range, and look at its front panel",
            )

    def attempt(self, message: str, secret: bool = False) -> list[str]:
        """Send a command. Returns the errors that were queued."""
        with self.link.exchange():
            self.link.send(message, secret)
            return self.errors()

    def errors(self) -> list[str]:
        """Empty the error queue."""
        found: list[str] = []
        for _ in range(_QUEUE_LENGTH):
            code, text = self._parse_error(self.link.ask(":SYST:ERR?"))
            if not code:
                return found
            if code not in self.harmless_errors:
                found.append(f"{code} {text}".strip())
        raise self.link.fault("its error queue never empties")

    def confirm(self, message: str, header: str, wanted: float, tolerance: float = 0.0) -> None:
        link, query = self.link, header + "?"
        reply = link.ask(query)
        if abs(link.number(reply) - wanted) > tolerance + 1e-9 * abs(wanted):
            if link.ask(query) != reply:
                raise link.nonsense(reply)
            raise self.error(
                f"holds {reply} after '{message}'",
                "check the value against this unit's range, and its interlock",
            )

    def read(self, query: str) -> float:
        """A number that holds still."""
        return self.link.number(self.link.ask_steady(query))

    def read_flag(self, query: str) -> bool:
        value = self.read(query)
        if value not in (0, 1):
            raise self.link.nonsense(f"{value:g}")
        return bool(value)

    def wait_until_done(self, extra: float = 0.0) -> None:
        """Some instruments hold the reply to *OPC? back, and others answer 0 meanwhile."""
        link = self.link
        self.wait_until(lambda: link.number(link.ask("*OPC?", extra)) == 1, "finish", 0.05, 2400)

    def _is_known(self, identity: str) -> bool:
        return bool(re.fullmatch(self.models, identity.split(",")[1].strip(), re.IGNORECASE))

    def _parse_error(self, reply: str) -> tuple[int, str]:
        match = re.match(_ERROR, reply) if len(reply) < 1000 else None
        if not match or (int(match[1]) and (match[2] or "").lower() == "no error"):
            raise self.link.nonsense(reply)
        return int(match[1]), match[2] or ""

    def _fill(self, text: str, fields: Mapping[str, object]) -> str:
        return text.format_map({**vars(self.options), **fields}) if "{" in text else text

    def _select_modes(self, command: Number, fields: Mapping[str, object]) -> None:
        for header, value in command.modes:
            self.select(self._fill(header, fields), value)


class ScpiPowerMeter(Scpi, Photodiode):
    def reading_modes(self) -> list[tuple[str, str]]:
        """The (header, value) of each mode that a reading in watts depends on."""
        return []

    def prepare(self) -> None:
        for header, value in self.reading_modes():
            self.select(header, value)

    def averaging_time(self) -> float:
        return float(self.get("averaging"))

    def reading_time(self) -> float:
        """Prepares the meter, once after each connection or change of setting."""
        if "reading time" not in self.link.memory:
            self.prepare()
            self.link.memory["reading time"] = self.averaging_time()
        return float(self.link.memory["reading time"])

    def set(self, setting: str, value: Any) -> None:
        self.link.memory.pop("reading time", None)
        super().set(setting, value)

    def fetch(self) -> NDArray[Any]:
        readings = super().fetch()
        # Once a batch, so that the check adds no dead time. A broken link cannot be asked.
        for header, value in self.reading_modes() if len(readings) and self.link.is_open else ():
            if not self.is_selected(header, value):
                raise self.link.fault(f"'{header}' changed while measuring", "leave its panel be")
        return readings

    def power(self, reply: str) -> float:
        spelled_out = re.fullmatch(r"[-+]?(inf(inity)?|nan)", reply, re.IGNORECASE)
        power = math.inf if spelled_out else self.link.number(reply)
        if abs(power) >= _OVER_RANGE:
            raise self.over_range()
        return power
