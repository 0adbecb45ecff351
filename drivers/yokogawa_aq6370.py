"""Yokogawa AQ6370 spectrum analyser, standing in for a selector and its photodiodes."""

import math
from contextlib import suppress
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import AfterValidator

from hil.errors import InstrumentError
from hil.profile import BLOCK_ALL, BLOCKED, Profile
from hil.roles import Identity, SpectrumAnalyser
from hil.schema import Section, quantity
from hil.units import LIGHT_SPEED, dbm

from .addresses import SOCKET
from .base import text_option
from .scpi import Scpi
from .spectrum import Floats, port_powers

_RESOLUTIONS = (0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)  # nm
Sensitivity = Literal["nhld", "naut", "mid", "high1", "high2", "high3", "norm"]  # by their numbers
_BAND = (LIGHT_SPEED / 1700e-9, LIGHT_SPEED / 600e-9)
_POINTS_PER_RESOLUTION = 10
_FEWEST_POINTS, _MOST_POINTS = 101, 50001
_IMPOSSIBLE = 60.0  # dBm


def _known_resolution(resolution: float) -> float:
    if round(resolution * 1e9, 6) not in _RESOLUTIONS:
        raise ValueError(f"choose from: {', '.join(f'{nm:g} nm' for nm in _RESOLUTIONS)}")
    return resolution


class Options(Section):
    user: Annotated[str, text_option(r"[\w.@-]{1,32}", "letters, digits and _ . @ -")] = "anonymous"
    password: Annotated[str, text_option(r"[ -:<-~]{0,64}", "plain ASCII other than ;")] = ""
    resolution: Annotated[float, quantity("0.02 nm"), AfterValidator(_known_resolution)] = 2e-11
    sensitivity: Sensitivity = "mid"


class YokogawaAq6370(Scpi, SpectrumAnalyser):
    expected = "Yokogawa AQ6370"
    models = r"AQ6370\w?"
    address_example = "TCPIP::<host>::10001::SOCKET"
    terminator = b"\r\n"
    options_type = Options
    _profile = BLOCK_ALL

    def identify(self) -> Identity:
        if self._logs_in:
            self._log_in()
        return super().identify()

    def close(self) -> None:
        if self._logs_in and self.link.is_open:
            with suppress(InstrumentError):
                self.link.send("CLOSE")
        super().close()

    def refusal(self, setting: str, value: Profile) -> str | None:
        if setting != "profile":
            return None
        if value.outside != BLOCKED:
            return "must block all outside its bands, since an analyser sweeps only those"
        if value.edges and not _BAND[0] <= value.edges[0] <= value.edges[-1] <= _BAND[1]:
            return "lies outside the analyser's 600 to 1700 nm"
        if value.edges and self._window(value)[2] > _MOST_POINTS:
            return "is too wide for one sweep; choose a coarser options.resolution"
        return None

    def set_profile(self, profile: Profile) -> None:
        self.require_possible("profile", profile)
        self._profile = profile

    def set_wavelength(self, wavelength: float) -> None:
        """Nothing to send: the analyser corrects its response at every point."""

    def set_averaging(self, seconds: float) -> None:
        """Nothing to send: the sweep's time follows from its span and sensitivity."""

    def measure(self) -> Floats:
        if not self._profile.edges:
            return np.zeros(self.part.ports)
        window = self._window(self._profile)
        if self.link.memory.get("window") != window:
            self._configure(*window)
        self._sweep()
        wavelengths, levels = self._traces(*window)
        # No over-range mark is known for a trace, so the bench's `range` has to tell.
        if not np.all(levels <= (dbm(self.part.range) if self.part.range else _IMPOSSIBLE)):
            raise self.over_range()
        power = 1e-3 * 10 ** (levels / 10)
        return port_powers(
            wavelengths, power, self.options.resolution, self._profile, self.part.ports
        )

    @property
    def _logs_in(self) -> bool:
        return bool(SOCKET.fullmatch(self.part.address or ""))

    def _log_in(self) -> None:
        link = self.link
        if not (reply := link.ask(f'OPEN "{self.options.user}"')).upper().startswith("AUTHENT"):
            raise link.nonsense(reply)
        link.send(self.options.password, secret=True)
        problem: str | None = "did not accept the login"
        with suppress(ConnectionError):  # how it may turn a stranger away
            if link.read_line().lower() == "ready":
                problem = None
        link.require("login", problem, "check options.user and options.password")

    def _window(self, profile: Profile) -> tuple[float, float, int]:
        """Centre and span in nm, on steps that the analyser keeps, and the number of points."""
        longest, shortest = (LIGHT_SPEED / profile.edges[end] * 1e9 for end in (0, -1))
        span = max(math.ceil((longest - shortest + 0.02) * 10), 5) / 10
        steps = round(span * 1e-9 / self.options.resolution * _POINTS_PER_RESOLUTION)
        return round((longest + shortest) / 2, 2), span, max(steps + 1, _FEWEST_POINTS)

    def _configure(self, centre: float, span: float, points: int) -> None:
        self.link.memory.pop("window", None)
        self.attempt(":DISP:TRAC:Y1:UNIT DBM")  # whether it took shows in the trace
        for command in (":ABOR", ":FORM:DATA ASCII", ":TRAC:ACT TRA", ":TRAC:ATTR:TRA WRITE"):
            self.command(command)
        self.command(":SENS:SWE:POIN:AUTO 0")
        sensitivity = self.options.sensitivity
        for header, argument, wanted in (
            (":INIT:SMOD", "SING", 1),
            (":SENS:SENS", sensitivity.upper(), get_args(Sensitivity).index(sensitivity)),
            (":SENS:WAV:CENT", f"{centre:.2f}NM", centre * 1e-9),
            (":SENS:WAV:SPAN", f"{span:.1f}NM", span * 1e-9),
            (":SENS:BAND:RES", f"{self.options.resolution * 1e9:g}NM", self.options.resolution),
            (":SENS:SWE:POIN", str(points), points),
        ):
            self.command(f"{header} {argument}")
            self.confirm(f"{header} {argument}", header, wanted, 1e-13)
        self.link.memory["window"] = (centre, span, points)

    def _sweep(self) -> None:
        self.link.send("*CLS")
        self.command(":INIT")
        pause = max(self.part.averaging / 20, 0.01)
        self.wait_until(
            lambda: int(self.link.ask_number(":STAT:OPER:EVEN?")) & 1,
            "finish its sweep",
            pause,
            200 + math.ceil(120 / pause),
        )

    def _traces(self, centre: float, span: float, points: int) -> tuple[Floats, Floats]:
        """Wavelengths in m and levels in dBm, checked against the sweep that was asked for."""
        wavelengths, levels = self._trace("X", points), self._trace("Y", points)
        asked = np.linspace(centre - span / 2, centre + span / 2, points) * 1e-9
        resolution = self.read(":SENS:BAND:RES?")
        as_asked = np.all(np.abs(wavelengths - asked) < (asked[1] - asked[0]) / 4)
        problem = None
        if not (as_asked and math.isclose(resolution, self.options.resolution, rel_tol=1e-6)):
            problem = "swept with other settings than were sent"
        elif np.all(np.abs(levels) < 1):
            problem = "its trace is not in dBm"
        self.link.require("trace", problem, "leave its panel be, with a logarithmic level scale")
        return asked, levels

    def _trace(self, axis: str, points: int) -> Floats:
        reply = self.link.ask(f":TRAC:{axis}? TRA")
        with suppress(ValueError):
            if len(values := np.array(reply.split(","), dtype=np.float64)) == points:
                return values
        raise self.link.nonsense(reply)
