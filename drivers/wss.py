"""A wavelength-selective switch module with fixed channels, on a serial port."""

import re
from typing import Annotated

from pydantic import Field

from hil.profile import BLOCKED, Profile
from hil.roles import Identity, SpectralFilter
from hil.schema import Section, quantity

from .base import Baud, Driver

_OFF = 99.9  # dB
_PER_COMMAND = 32  # entries; longer lines have not been seen in use
_MISALIGNMENT = 0.03  # of a channel's width, between a band's edge and the channel's
_FIX = "check its ports, attenuation range and channel plan in the bench file"
_ENTRY = re.compile(r"\s*(\d{1,4}),\s*(\d{1,3}),\s*(\d+\.?\d*)\s*")


class Options(Section):
    first_channel: Annotated[float, quantity("192.5 THz", "100 THz", "750 THz")]
    spacing: Annotated[float, quantity("50 GHz", "1 GHz", "1 THz")]
    channels: Annotated[int, Field(ge=1, le=2000)]
    baud: Baud = 115200


class Wss(Driver, SpectralFilter):
    expected = "WSS module"
    address_example = "COM3"
    terminator = b"\r\n"
    options_type = Options

    def identify(self) -> Identity:
        link = self.link
        link.seek("MFD?", r"MFD\?$")
        link.seek("SNO?", r"SNO\?$")
        serial = link.read_line()
        self._expect_ok("SNO?")
        if self._exchange("SNO?") != serial:
            raise link.nonsense(serial)
        return Identity("", "WSS", serial)

    def refusal(self, setting: str, value: Profile) -> str | None:
        plan = self.options
        for band in value.bands():
            if band.attenuation == value.outside == BLOCKED:
                continue
            if band.phase:
                return "sets a phase, which a WSS cannot; use a WaveShaper"
            for edge in (band.low, band.high):
                position = (edge - plan.first_channel) / plan.spacing + 0.5
                nearest = min(max(round(position), 0), plan.channels)
                if abs(position - nearest) > _MISALIGNMENT:
                    return (
                        f"has an edge at {edge / 1e12:.4f} THz, off the WSS's channel plan; match"
                        " the comb's wavelength and spacing to the plan in its options"
                    )
        return None

    def set_profile(self, profile: Profile) -> None:
        self.require_possible("profile", profile)
        plan, wanted = self.options, {}
        for index in range(plan.channels):
            band = profile.at(plan.first_channel + index * plan.spacing)
            wanted[index + 1] = (band.port, round(min(band.attenuation, _OFF), 1) + 0.0)
        entries = [f"{channel},{port},{loss:.1f}" for channel, (port, loss) in wanted.items()]
        for start in range(0, len(entries), _PER_COMMAND):
            self._exchange("URA " + ";".join(entries[start : start + _PER_COMMAND]))
        self._exchange("RSW")
        held, problem = self._listing(), None
        for channel, (port, loss) in wanted.items():
            found = held.get(channel, (port, _OFF))
            if found != (port, loss) and not found[1] == loss == _OFF:
                problem = (
                    f"holds port {found[0]} at {found[1]} dB on channel {channel}, not port"
                    f" {port} at {loss} dB"
                )
        self.link.require("listing", problem, _FIX)

    def _listing(self) -> dict[int, tuple[int, float]]:
        reply, held = self._exchange("RRA?"), {}
        for entry in filter(None, reply.split(";")):
            if not (match := _ENTRY.fullmatch(entry)):
                raise self.link.nonsense(entry)
            held[int(match[1])] = (int(match[2]), float(match[3]))
        return held

    def _exchange(self, command: str) -> str:
        """The module echoes the command, adds a line of data to a query, and ends with OK."""
        link = self.link
        with link.exchange():
            if (echo := link.ask(command)) != command:
                raise link.nonsense(echo)
            data = link.read_line() if command.endswith("?") else ""
            self._expect_ok(command)
        return data

    def _expect_ok(self, command: str) -> None:
        verdict = self.link.read_line()
        problem = None if verdict == "OK" else f"answered '{command[:40]}' with {verdict[:40]!a}"
        self.link.require(command[:8], problem, _FIX)
