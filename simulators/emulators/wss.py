"""A wavelength-selective switch module with fixed channels, on its serial port."""

import re
from typing import Annotated, Literal

from pydantic import Field

from hil.profile import BLOCKED, Profile
from hil.schema import Frequency, Section, quantity

from .emulator import Baud, Config, Emulator, Session

_OFF = 99.9  # dB
_ENTRY = re.compile(r"(\d{1,4}),(\d{1,3}),(\d{1,2}(?:\.\d+)?)")


class WssConfig(Config):
    errors: Literal["coded", "text", "silent"] = "coded"
    trailing_semicolon: bool = False


class _Setup(Section):
    first_channel: Annotated[float, quantity("192.5 THz", "100 THz", "750 THz")] = 191.35e12
    spacing: Frequency = 50e9
    channels: Annotated[int, Field(ge=1, le=9999)] = 96
    baud: Baud = 115200


class _RefusedError(Exception):
    """Its text is the module's code: CER for a command, AER an argument, RER a range."""


class WssEmulator(Emulator):
    """Every reply is the command's echo, a data line for a query, and OK."""

    config_type = WssConfig
    transport = "serial"
    terminator = b"\r\n"

    def configure(self) -> None:
        self.plan = self.driver_options(_Setup)
        self.baud = self.plan.baud

    def power_on(self) -> None:
        self.active = dict.fromkeys(range(1, self.plan.channels + 1), (1, _OFF))
        self.staged: dict[int, tuple[int, float]] = {}

    def answer(self, request: bytes, session: Session) -> bytes:
        if not request:
            return b""
        try:
            lines = [*self._execute(request.decode("ascii", "replace").upper()), "OK"]
        except _RefusedError as code:
            lines = {"coded": [str(code)], "text": ["ERROR"], "silent": []}[self.config.errors]
        return self.terminator.join([request, *map(str.encode, lines), b""])

    def _execute(self, text: str) -> list[str]:
        match text.split(" ", 1):
            case ["SNO?"]:
                return [self.config.serial]
            case ["MFD?"]:
                return ["01-Jan-2024"]
            case ["RRA?"]:
                entries = (f"{n},{port},{loss:.1f}" for n, (port, loss) in self.active.items())
                return [";".join(entries) + ";" * self.config.trailing_semicolon]
            case ["URA", entries_text]:
                self.staged |= dict(map(self._entry, entries_text.removesuffix(";").split(";")))
            case ["RSW"]:
                self._switch_over()
            case _:
                raise _RefusedError("CER")
        return []

    def _entry(self, text: str) -> tuple[int, tuple[int, float]]:
        match = _ENTRY.fullmatch(text)
        if not match:
            raise _RefusedError("AER")
        channel, port, loss = int(match[1]), int(match[2]), round(float(match[3]), 1)
        if channel not in self.active or not 1 <= port <= self.part.ports or loss > _OFF:
            raise _RefusedError("RER")
        return channel, (port, loss)

    def _switch_over(self) -> None:
        self.active, self.staged = self.active | self.staged, {}
        ports, losses = zip(*self.active.values(), strict=True)
        attenuation = [BLOCKED if loss == _OFF else loss for loss in losses]
        first, spacing = self.plan.first_channel, self.plan.spacing
        self.apply("profile", Profile.slots(first, spacing, attenuation, port=ports))
