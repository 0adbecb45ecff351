"""What every driver with a link shares."""

import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic import Field, PlainValidator

from hil.clock import Clock
from hil.errors import InstrumentError, OverRangeError
from hil.roles import Identity, Instrument
from hil.units import format_quantity

from .addresses import transport_for
from .link import Link
from .transports import NoTransport, UnusableError
from .visa import VisaTransport

Baud = Annotated[int, Field(ge=300, le=4_000_000)]

_VISA_LOADING = 15.0  # wall seconds


def text_option(pattern: str, allowed: str) -> PlainValidator:
    """Validate text that goes into a command. The message never repeats it: it may be secret."""

    def validate(text: object) -> str:
        if not isinstance(text, str):
            raise ValueError("must be text; put it in quotes")
        if not re.fullmatch(pattern, text):
            raise ValueError(f"may hold only {allowed}")
        return text

    return PlainValidator(validate, json_schema_input_type=str)


class Driver(Instrument):
    """An instrument at the end of a `link`."""

    expected: ClassVar[str]  # what must be at the address, for messages
    address_example: ClassVar[str] = "TCPIP::<host>::5025::SOCKET"
    over_http: ClassVar[bool] = False
    terminator = b"\n"
    baud = 9600  # unless the driver has an option of that name

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        super().__init__(name, part, clock)
        address = part.address or ""
        terminator = getattr(self.options, "terminator", self.terminator)
        transport = transport_for(address, terminator, getattr(self.options, "baud", self.baud))
        if transport is None or address.lower().startswith("http:") != self.over_http:
            transport = NoTransport(
                f"give the {self.expected} an address like '{self.address_example}'"
            )
        self._visa = transport if isinstance(transport, VisaTransport) else None
        self.identity: Identity | None = None
        self.link = Link(
            name,
            part,
            clock,
            transport,
            greet=self._greet,
            expected=self.expected,
            terminator=terminator,
        )

    @abstractmethod
    def identify(self) -> Identity:
        """Put a newly opened link in step and check what is there, changing nothing."""

    def connect(self) -> Identity:
        visa, self._visa = self._visa, None
        if visa:  # loading its library must not use up the instrument's deadline
            self.clock.pulse(_VISA_LOADING)
            with suppress(UnusableError):  # opening the link reports it
                visa.load_library()
        self.identity = None
        self.link.open()
        assert self.identity
        return self.identity

    def close(self) -> None:
        self.link.close()

    def error(self, what: str, fix: str) -> InstrumentError:
        return InstrumentError(f"{self.name}: {what}; {fix}")

    def over_range(self) -> OverRangeError:
        return OverRangeError(f"{self.name}: is over range; add attenuation or lower the power")

    def impostor(self, answer: str) -> InstrumentError:
        return self.error(
            f"{self.part.address} answers as {answer[:80]!a}, which is no {self.expected}",
            "correct its address or its driver in the bench file",
        )

    def require_within(self, setting: str, value: float, low: float, high: float) -> None:
        """Refuse what lies outside the limits that this unit reports."""
        slack = 1e-7 * abs(value)  # limits come rounded, at worst to 32 bits
        if not low - slack <= value <= high + slack:
            unit = self.settings[setting].unit
            asked, least, most = (format_quantity(x, unit) for x in (value, low, high))
            raise self.error(f"cannot take a {setting} of {asked}", f"use {least} to {most}")

    def require_possible(self, setting: str, value: Any) -> None:
        if reason := self.refusal(setting, value):
            raise InstrumentError(f"{self.name}: its {setting} {reason}")

    def wait_until(self, done: Callable[[], object], what: str, pause: float, polls: int) -> None:
        """Poll a set number of times, so that the bound holds on a clock of any speed."""
        for _ in range(polls):
            if done():
                return
            self.clock.sleep(pause)
        raise self.error(f"did not {what} within {pause * polls:.3g} s", "look at its front panel")

    def _greet(self) -> None:
        identity = self.identify()
        if self.identity not in (None, identity):
            raise self.error(
                f"now answers as {' '.join(identity)}", "put back the unit that the run began with"
            )
        self.identity = identity
