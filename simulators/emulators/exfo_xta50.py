"""EXFO XTA-50 tunable band-pass filter, on its serial port."""

import re
from typing import Literal

from hil.profile import Profile
from hil.schema import Section
from hil.units import LIGHT_SPEED

from .emulator import Baud, Config, Emulator, Session

_NM_THZ = LIGHT_SPEED / 1e3
_RANGES = {
    "LAMBDA": (1450.0, 1650.0),
    "FREQ": (_NM_THZ / 1650, _NM_THZ / 1450),
    "FWHM": (0.05, 0.95),
}
_DECIMALS = {"LAMBDA": 3, "FREQ": 5, "FWHM": 3}
_SETTING = re.compile(r"(LAMBDA|FREQ|FWHM) *= *(\d{1,9}(?:\.\d*)?|\.\d+)")
_TERMINATORS = {"crlf": b"\r\n", "lf": b"\n", "cr": b"\r"}


class ExfoConfig(Config):
    setting_answer: Literal["value", "ok"] = "value"
    errors: Literal["text", "silent"] = "text"
    reply_waits: bool = False
    answers_idn: bool = True


class _Setup(Section):
    baud: Baud = 9600
    terminator: Literal["crlf", "cr+lf", "lf", "cr"] = "crlf"


class ExfoXta50Emulator(Emulator):
    config_type = ExfoConfig
    transport = "serial"

    def configure(self) -> None:
        setup = self.driver_options(_Setup)
        self.baud, self.terminator = setup.baud, _TERMINATORS[setup.terminator.replace("+", "")]

    def power_on(self) -> None:
        self.values = {"LAMBDA": 1550.0, "FREQ": _NM_THZ / 1550, "FWHM": _RANGES["FWHM"][1]}
        self.wake_with("profile", self._passband())

    def answer(self, request: bytes, session: Session) -> bytes:
        text = request.decode("ascii", "replace").strip().upper()
        if not text:
            return b""
        reply = self._query(text[:-1]) if text.endswith("?") else self._set(text)
        if reply is None and self.config.errors == "silent":
            return b""
        return (reply or "ERROR").encode() + self.terminator

    def _query(self, name: str) -> str | None:
        if name == "*IDN" and self.config.answers_idn:
            return f"EXFO,XTA-50,{self.config.serial},{self.config.firmware or '1.0.0'}"
        if name in ("FWHM_MIN", "FWHM_MAX"):
            return f"{name}={_RANGES['FWHM'][name == 'FWHM_MAX']:.3f}"
        return f"{name}={self.values[name]:.{_DECIMALS[name]}f}" if name in self.values else None

    def _set(self, text: str) -> str | None:
        match = _SETTING.fullmatch(text)
        if not match:
            return None
        name, value = match[1], round(float(match[2]), _DECIMALS[match[1]])
        if not _RANGES[name][0] <= value <= _RANGES[name][1]:
            return None
        self.values[name] = value
        if name != "FWHM":
            self.values["FREQ" if name == "LAMBDA" else "LAMBDA"] = _NM_THZ / value
        self.apply("profile", self._passband())
        if self.config.reply_waits:
            self.clock.sleep_until(self.busy_until)
        return self._query(name) if self.config.setting_answer == "value" else "OK"

    def _passband(self) -> Profile:
        centre = self.values["FREQ"] * 1e12
        return Profile.slots(centre, centre * self.values["FWHM"] / self.values["LAMBDA"], [0.0])
