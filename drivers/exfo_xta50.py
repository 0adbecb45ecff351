"""EXFO XTA-50 tunable filter. It passes one band, so it can be a selector but not an encoder."""

from typing import Annotated

from pydantic import PlainValidator

from hil.profile import BLOCKED, Band, Profile
from hil.roles import Identity, SpectralFilter
from hil.schema import Section
from hil.units import LIGHT_SPEED

from .base import Baud, Driver

_TERMINATORS = {"crlf": b"\r\n", "lf": b"\n", "\r\n": b"\r\n", "\n": b"\n"}
_TOLERANCE = {"FREQ": 6e-4, "FWHM": 1e-3}  # THz and nm, for a unit that reports three decimals


def _terminator(name: object) -> bytes:
    try:
        return _TERMINATORS[str(name).lower().replace("+", "")]
    except KeyError:
        raise ValueError("choose from: crlf, lf") from None


class Options(Section):
    baud: Baud = 9600
    terminator: Annotated[bytes, PlainValidator(_terminator, json_schema_input_type=str)] = b"\r\n"


def _passed(profile: Profile) -> list[Band]:
    return [band for band in profile.bands() if band.attenuation != BLOCKED]


class ExfoXta50(Driver, SpectralFilter):
    expected = "EXFO XTA-50"
    address_example = "COM3"
    options_type = Options

    def identify(self) -> Identity:
        """No identity query is known, so its two width limits stand in for one."""
        for name in ("FWHM_MIN", "FWHM_MAX"):
            self.link.seek(f"{name}?", rf"{name}\s*=")
        return Identity("EXFO", "XTA-50")

    def refusal(self, setting: str, value: Profile) -> str | None:
        bands = _passed(value)
        if len(bands) != 1 or value.outside != BLOCKED:
            return "must pass exactly one band on an XTA-50, which can only be a one-port selector"
        if bands[0].attenuation or bands[0].phase or bands[0].port != 1:
            return "sets an attenuation, a phase or a port, which an XTA-50 cannot"
        return None

    def set_profile(self, profile: Profile) -> None:
        self.require_possible("profile", profile)
        (band,) = _passed(profile)
        width = round((LIGHT_SPEED / band.low - LIGHT_SPEED / band.high) * 1e9, 4)
        narrowest, widest = self._read("FWHM_MIN"), self._read("FWHM_MAX")
        if not narrowest <= width <= widest:
            raise self.error(
                f"cannot pass a band {width} nm wide",
                f"choose a comb spacing that gives {narrowest} to {widest} nm",
            )
        self._assign("FREQ", round((band.low + band.high) / 2e12, 5))
        if abs(self._read("FWHM") - width) > _TOLERANCE["FWHM"] / 2:  # spare the motor
            self._assign("FWHM", width)

    def _assign(self, name: str, value: float) -> None:
        answer = self.link.ask(f"{name}={value}")
        held, problem = self._read(name), None
        if abs(held - value) > _TOLERANCE[name]:
            problem = f"holds {name}={held} after answering '{name}={value}' with {answer[:40]!a}"
        self.link.require(name, problem, "check the value against this unit's range")

    def _read(self, name: str) -> float:
        reply = self.link.ask_steady(f"{name}?")
        echoed, _, value = reply.partition("=")
        if echoed.strip() != name:
            raise self.link.nonsense(reply)
        return self.link.number(value.strip())
