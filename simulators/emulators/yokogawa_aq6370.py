"""Yokogawa AQ6370D optical spectrum analyser, on its LAN socket."""

import re
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from hil.schema import Section

from . import scpi_syntax as syntax
from .emulator import Config, Session
from .scpi import ScpiEmulator, command
from .scpi_syntax import ScpiError
from .trace import Floats, draw_trace

_BAND = (600e-9, 1700e-9)
_RESOLUTIONS = (0.02e-9, 0.05e-9, 0.1e-9, 0.2e-9, 0.5e-9, 1e-9, 2e-9)
_POINTS = (101, 50_001)
_TRACES = tuple(f"TR{letter}" for letter in "ABCDEFG")
_SENSITIVITIES = ("NHLD", "NAUT", "MID", "HIGH1", "HIGH2", "HIGH3", "NORMal")
_FORMATS = {"ASCII": "", "REAL,64": "<f8", "REAL,32": "<f4"}
_SINGLE, _REPEAT = 1, 2
_FLOOR = 1e-24  # W, which is -210 dBm
_OPEN = re.compile(r'OPEN +"([^"]*)"', re.IGNORECASE)
_ATTRIBUTE = re.compile(r"(:TRACE?:ATTR(?:IBUTE)?):(TR[A-G])(\??)")

Text = Annotated[str, Field(coerce_numbers_to_str=True)]


class YokogawaConfig(Config):
    mishaps = ("aq6317_mode",)

    ready: Literal["upper", "lower"] = "upper"
    errors: Literal["number", "text"] = "number"
    reading_clears_events: bool = True
    single_client: bool = False
    zeroing_stalls: bool = False
    aq6317_mode: bool = False


class _Account(Section):
    user: Text = "anonymous"
    password: Text = ""


class _Trace(NamedTuple):
    wavelengths: Floats = np.zeros(0)
    levels: Floats = np.zeros(0)  # dBm


class YokogawaAq6370Emulator(ScpiEmulator):
    """A sweep sees the light as it is at its start, and takes the bench's `averaging` time."""

    config_type = YokogawaConfig
    terminator = b"\r\n"

    def configure(self) -> None:
        self.account = self.driver_options(_Account)
        self.clients: set[Session] = set()

    def identity(self) -> str:
        return f"YOKOGAWA,AQ6370D,{self.config.serial},{self.config.firmware or '02.08'}"

    def power_on(self) -> None:
        super().power_on()
        self.old_commands = self.config.aq6317_mode
        self.sweep_mode, self.active, self.writing = _REPEAT, "TRB", {"TRB"}  # as last left

    def preset(self) -> None:
        self.start, self.stop = _BAND
        self.resolution, self.points, self.auto_points = _RESOLUTIONS[-1], 1001, True
        self.sensitivity, self.sweep_mode, self.format = 2, _SINGLE, "ASCII"
        self.active, self.writing, self.auto_zero = "TRA", {"TRA"}, True
        self.traces = dict.fromkeys(_TRACES, _Trace())
        self.sweep: _Trace | None = None
        self.finished = False

    def answer(self, request: bytes, session: Session) -> bytes:
        if session.stage != "ready":
            reply = self._log_in(request.decode("latin-1"), session)
            session.ended = not reply
            return reply + self.terminator if reply else b""
        if request.strip().upper() == b"CLOSE":
            session.ended = True
            return b""
        return super().answer(request, session)

    def leave(self, session: Session) -> None:
        self.clients.discard(session)
        self.clock.changed.notify_all()

    def execute(self, header: str, parameters: list[str]) -> object:
        self.require(not self.old_commands or header in ("*IDN?", ":CFORM1"))
        if self.sweep and not self.busy:
            self._finish_sweep(self.sweep)
        if named := _ATTRIBUTE.fullmatch(header):
            header, parameters = named[1] + named[3], [*parameters, named[2]]
        return super().execute(header, parameters)

    def describe_error(self, code: int) -> str:
        return str(code) if self.config.errors == "number" else super().describe_error(code)

    def clear_status(self) -> None:
        super().clear_status()
        self.finished = False

    @command(":CFORM1")
    def leave_old_commands(self) -> None:
        self.old_commands = False

    @command(":SENSe:WAVelength:CENTer")
    def set_centre(self, word: str) -> None:
        centre, half = _wavelength(word), (self.stop - self.start) / 2
        self.start, self.stop = centre - half, centre + half

    @command(":SENSe:WAVelength:CENTer?")
    def centre(self) -> str:
        return syntax.exponential((self.start + self.stop) / 2)

    @command(":SENSe:WAVelength:SPAN")
    def set_span(self, word: str) -> None:
        half = round(syntax.bounded(word, 0.0, _BAND[1] - _BAND[0], syntax.METRES), 12) / 2
        centre = (self.start + self.stop) / 2
        self.start, self.stop = centre - half, centre + half

    @command(":SENSe:WAVelength:SPAN?")
    def span(self) -> str:
        return syntax.exponential(self.stop - self.start)

    @command(":SENSe:WAVelength:STARt")
    def set_start(self, word: str) -> None:
        self.start = _wavelength(word)
        self.stop = max(self.start, self.stop)

    @command(":SENSe:WAVelength:STARt?")
    def read_start(self) -> str:
        return syntax.exponential(self.start)

    @command(":SENSe:WAVelength:STOP")
    def set_stop(self, word: str) -> None:
        self.stop = _wavelength(word)
        self.start = min(self.start, self.stop)

    @command(":SENSe:WAVelength:STOP?")
    def read_stop(self) -> str:
        return syntax.exponential(self.stop)

    @command(":SENSe:BANDwidth|BWIDth[:RESolution]")
    def set_resolution(self, word: str) -> None:
        asked = syntax.bounded(word, _RESOLUTIONS[0], _RESOLUTIONS[-1], syntax.METRES)
        self.resolution = min(_RESOLUTIONS, key=lambda offered: abs(offered - asked))

    @command(":SENSe:BANDwidth|BWIDth[:RESolution]?")
    def read_resolution(self) -> str:
        return syntax.exponential(self.resolution)

    @command(":SENSe:SWEep:POINts:AUTO")
    def set_auto_points(self, word: str) -> None:
        self.auto_points = syntax.boolean(word)

    @command(":SENSe:SWEep:POINts:AUTO?")
    def read_auto_points(self) -> int:
        return int(self.auto_points)

    @command(":SENSe:SWEep:POINts")
    def set_points(self, word: str) -> None:
        self.points = round(syntax.bounded(word, *_POINTS))

    @command(":SENSe:SWEep:POINts?")
    def point_count(self) -> int:
        automatic = round(5 * (self.stop - self.start) / self.resolution) + 1
        return min(max(automatic, _POINTS[0]), _POINTS[1]) if self.auto_points else self.points

    @command(":SENSe:SENSe")
    def set_sensitivity(self, word: str) -> None:
        self.sensitivity = syntax.choice(word, *_SENSITIVITIES, first=0)

    @command(":SENSe:SENSe?")
    def read_sensitivity(self) -> int:
        return self.sensitivity

    @command(":CALibration:ZERO[:AUTO]")
    def set_auto_zero(self, word: str) -> None:
        if word != "ONCE":
            self.auto_zero = syntax.boolean(word)

    @command(":CALibration:ZERO[:AUTO]?")
    def read_auto_zero(self) -> int:
        return int(self.auto_zero)

    @command(":INITiate:SMODe")
    def set_sweep_mode(self, word: str) -> None:
        self.sweep_mode = syntax.choice(word, "SINGle", "REPeat", "AUTO", "SEGMent", first=1)

    @command(":INITiate:SMODe?")
    def read_sweep_mode(self) -> int:
        return self.sweep_mode

    @command(":INITiate[:IMMediate]", "*TRG")
    def start_sweep(self) -> None:
        stalled = self.config.zeroing_stalls and self.auto_zero
        duration = self.part.averaging * (2 if stalled else 1) + self.part.latency
        self.busy_until = self.clock.now() + duration
        wavelengths = np.linspace(self.start, self.stop, self.point_count())
        power = draw_trace(self.twin.path, wavelengths, self.resolution)
        self.sweep = _Trace(wavelengths, 10 * np.log10(np.maximum(power, _FLOOR) / 1e-3))

    @command(":ABORt")
    def abort(self) -> None:
        self.sweep, self.busy_until = None, -float("inf")

    @command(":STATus:OPERation[:EVENt]?")
    def events(self) -> int:
        finished = self.finished
        self.finished &= not self.config.reading_clears_events
        return int(finished)

    @command(":STATus:OPERation:CONDition?")
    def condition(self) -> int:
        return int(self.sweep is None)

    @command(":TRACe:ACTive")
    def set_active(self, name: str) -> None:
        self.active = _trace_name(name)

    @command(":TRACe:ACTive?")
    def read_active(self) -> str:
        return self.active

    @command(":TRACe:ATTRibute")
    def set_attribute(self, word: str, name: str | None = None) -> None:
        fixed = syntax.choice(word, "WRITe", "FIX", first=0)
        self.active = _trace_name(name or self.active)
        (self.writing.discard if fixed else self.writing.add)(self.active)

    @command(":TRACe:ATTRibute?")
    def attribute(self, name: str | None = None) -> int:
        return int(_trace_name(name or self.active) not in self.writing)

    @command(":FORMat[:DATA]")
    def set_format(self, word: str, bits: str | None = None) -> None:
        name = f"REAL,{bits or 64}" if syntax.choice(word, "ASCii", "REAL") else "ASCII"
        if name not in _FORMATS:
            raise ScpiError(-224)
        self.format = name

    @command(":FORMat[:DATA]?")
    def read_format(self) -> str:
        return self.format

    @command(":TRACe[:DATA]:SNUMber?")
    def sample_count(self, name: str) -> int:
        return len(self.traces[_trace_name(name)].levels)

    @command(":TRACe[:DATA]:X?")
    def axis(self, name: str, first: str | None = None, last: str | None = None) -> str | bytes:
        return self._samples(self.traces[_trace_name(name)].wavelengths, first, last)

    @command(":TRACe[:DATA]:Y?")
    def levels(self, name: str, first: str | None = None, last: str | None = None) -> str | bytes:
        return self._samples(self.traces[_trace_name(name)].levels, first, last)

    def _samples(self, values: Floats, first: str | None, last: str | None) -> str | bytes:
        if not len(values):
            raise ScpiError(-200)
        if first:
            if not last:
                raise ScpiError(-109)
            low = round(syntax.bounded(first, 1, len(values)))
            values = values[low - 1 : round(syntax.bounded(last, low, len(values)))]
        if self.format == "ASCII":
            return ",".join(map(syntax.exponential, values.tolist()))
        return syntax.block(values.astype(_FORMATS[self.format]).tobytes())

    def _finish_sweep(self, sweep: _Trace) -> None:
        self.traces |= dict.fromkeys(self.writing, sweep)
        self.sweep, self.finished = None, True
        if self.sweep_mode != _SINGLE:
            self.start_sweep()

    def _log_in(self, text: str, session: Session) -> bytes:
        """The next line of the login, or nothing if it has failed."""
        if not session.stage:
            opening = _OPEN.fullmatch(text.strip())
            if not opening or opening[1] != self.account.user:
                return b""
            session.stage = "password"
            return b"AUTHENTICATE CRAM-MD5."
        if self.account.user != "anonymous" and text != self.account.password:
            return b""
        # A client that has just hung up may not have been noticed yet.
        if self.config.single_client and not self.clock.changed.wait_for(
            lambda: not self.clients, self.part.timeout / 2
        ):
            return b""
        session.stage = "ready"
        self.clients.add(session)
        return b"READY" if self.config.ready == "upper" else b"ready"


def _wavelength(word: str) -> float:
    return round(syntax.bounded(word, *_BAND, syntax.METRES), 12)


def _trace_name(word: str) -> str:
    return _TRACES[syntax.choice(word, *_TRACES)]
