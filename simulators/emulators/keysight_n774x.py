"""Keysight N7744 and N7745 multi-port power meters."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hil.units import watts

from . import scpi_syntax as syntax
from .emulator import Config
from .keysight_laser import means_watts, single_precision
from .scpi import ScpiEmulator, command
from .scpi_syntax import ScpiError

_BAND = (1250e-9, 1625e-9)
_TIMES = (1e-6, 10.0)
_RANGES = (-30.0, 10.0)  # dBm, in steps of ten
_HEADROOM = 3.0  # dB above a fixed range's name
_MOST_POINTS = 1 << 20
_DISTINCT_POINTS = 4096  # a longer log repeats these, to keep the rack responsive
_FLOOR = 1e-23  # W; -200 dBm stands for any reading that is not positive
_OVER_RANGE = float(np.finfo(np.float32).max)
_AS_REPORTED = 1 - 2**-23  # a time read back in single precision must be long enough to wait
_TRIGGERS = ("IGNore", "SMEasure", "CMEasure")


class KeysightN774xConfig(Config):
    model: Literal["n7744a", "n7744c", "n7745a", "n7745c"] = "n7744a"
    signed: bool = True
    opc: Literal["polled", "blocking"] = "polled"
    early_fetch: Literal["waits", "stale"] = "waits"
    logs_in: Literal["unit", "watts"] = "unit"


@dataclass
class _Acquisition:
    """Samples of all the ports, shared by those that start while the same light is measured."""

    conditions: object
    power: NDArray[np.float64]  # (sample, port)
    done_at: float
    takers: set[int] = field(default_factory=set)


@dataclass
class _Port:
    index: int
    wavelength: float = 1550e-9
    averaging: float = 0.1
    range: float = _RANGES[1]
    in_watts: bool = False
    autorange: bool = True
    autogain: bool = True
    continuous: bool = True
    trigger: int = 0
    last: float | None = None
    pending: _Acquisition | None = None
    log_points: int = 100
    log_time: float = 0.1
    logging: bool = False
    log: _Acquisition | None = None


class KeysightN774xEmulator(ScpiEmulator):
    config_type = KeysightN774xConfig

    def configure(self) -> None:
        self.port_count = 8 if self.config.model.startswith("n7745") else 4
        if self.part.ports > self.port_count:
            message = f"has {self.port_count} ports, not {self.part.ports}; an N7745A has 8"
            raise self.misconfigured("emulator.model", message)
        self.signed, self.opc_blocks = self.config.signed, self.config.opc == "blocking"

    def identity(self) -> str:
        model, firmware = self.config.model.upper(), self.config.firmware or "V1.000"
        return f"Keysight Technologies,{model},{self.config.serial},{firmware}"

    def preset(self) -> None:
        self.ports = [_Port(index) for index in range(self.port_count)]
        self._latest: _Acquisition | None = None

    @command(":SENSe#:POWer:WAVelength")
    def set_wavelength(self, number: int | None, word: str) -> None:
        metres = syntax.bounded(word, *_BAND, syntax.METRES)
        self._changing(number).wavelength = metres
        self.twin.set("wavelength", metres)

    @command(":SENSe#:POWer:WAVelength?")
    def wavelength(self, number: int | None, word: str | None = None) -> str:
        return single_precision(syntax.queried(word, self._port(number).wavelength, *_BAND))

    @command(":SENSe#:POWer:UNIT")
    def set_unit(self, number: int | None, word: str) -> None:
        self._changing(number).in_watts = means_watts(word)

    @command(":SENSe#:POWer:UNIT?")
    def unit(self, number: int | None) -> str:
        return self.integer(self._port(number).in_watts)

    @command(":SENSe#:POWer:ATIMe")
    def set_averaging(self, number: int | None, word: str) -> None:
        seconds = syntax.bounded(word, *_TIMES, syntax.SECONDS)
        self._changing(number).averaging = seconds
        self.twin.set("averaging", seconds)

    @command(":SENSe#:POWer:ATIMe?")
    def averaging(self, number: int | None, word: str | None = None) -> str:
        return single_precision(syntax.queried(word, self._port(number).averaging, *_TIMES))

    @command(":SENSe#:POWer:RANGe:AUTO")
    def set_autorange(self, number: int | None, word: str) -> None:
        self._changing(number).autorange = syntax.boolean(word)

    @command(":SENSe#:POWer:RANGe:AUTO?")
    def autorange(self, number: int | None) -> str:
        return self.integer(self._port(number).autorange)

    @command(":SENSe#:POWer:RANGe[:UPPer]")
    def set_range(self, number: int | None, word: str) -> None:
        level = round(syntax.bounded(word, *_RANGES, syntax.DBM), -1)
        port = self._changing(number)
        port.range, port.autorange = level, False

    @command(":SENSe#:POWer:RANGe[:UPPer]?")
    def read_range(self, number: int | None) -> str:
        return single_precision(self._port(number).range)

    @command(":SENSe#:POWer:GAIN:AUTO")
    def set_autogain(self, number: int | None, word: str) -> None:
        self._changing(number).autogain = syntax.boolean(word)

    @command(":SENSe#:POWer:GAIN:AUTO?")
    def autogain(self, number: int | None) -> str:
        return self.integer(self._port(number).autogain)

    @command(":INITiate#:CONTinuous")
    def set_continuous(self, number: int | None, word: str) -> None:
        self._changing(number).continuous = syntax.boolean(word)

    @command(":INITiate#:CONTinuous?")
    def continuous(self, number: int | None) -> str:
        return self.integer(self._port(number).continuous)

    @command(":INITiate#[:IMMediate]")
    def initiate(self, number: int | None) -> None:
        port = self._port(number)
        self._take_finished(port)
        port.pending = self._acquire(port, 1, port.averaging)
        self.busy_until = max(self.busy_until, port.pending.done_at)

    @command(":FETCh#[:SCALar]:POWer[:DC]?")
    def fetch(self, number: int | None) -> str:
        port = self._port(number)
        if port.pending is None and port.continuous:
            port.last = self._acquire(port, 1, port.averaging).power[0, port.index]
        elif port.pending and self.config.early_fetch == "waits":
            self.clock.sleep_until(port.pending.done_at)
        self._take_finished(port)
        if port.last is None:
            raise ScpiError(-230)
        return single_precision(self._shown(port, np.array([port.last]), port.in_watts)[0])

    @command(":READ#[:SCALar]:POWer[:DC]?")
    def read(self, number: int | None) -> str:
        self.initiate(number)
        self.wait()
        return self.fetch(number)

    @command(":TRIGger#:INPut")
    def set_trigger(self, number: int | None, word: str) -> None:
        self._changing(number).trigger = syntax.choice(word, *_TRIGGERS)

    @command(":TRIGger#:INPut?")
    def trigger(self, number: int | None) -> str:
        return syntax.short_form(_TRIGGERS[self._port(number).trigger])

    @command(":SENSe#:FUNCtion:PARameter:LOGGing")
    def set_up_log(self, number: int | None, points: str, time: str) -> None:
        count = round(syntax.bounded(points, 1, _MOST_POINTS))
        seconds = syntax.bounded(time, *_TIMES, syntax.SECONDS)
        port = self._changing(number)
        port.log_points, port.log_time = count, seconds

    @command(":SENSe#:FUNCtion:PARameter:LOGGing?")
    def log_setup(self, number: int | None) -> str:
        port = self._port(number)
        return f"{self.integer(port.log_points)},{single_precision(port.log_time)}"

    @command(":SENSe#:FUNCtion:STATe")
    def run_log(self, number: int | None, function: str, action: str) -> None:
        syntax.choice(function, "LOGGing")
        start = bool(syntax.choice(action, "STOP", "STARt"))
        port = self._port(number)
        port.logging = start
        if start:  # nothing is wired to the trigger input, so a triggered log never ends
            port.log = None if port.trigger else self._acquire(port, port.log_points, port.log_time)

    @command(":SENSe#:FUNCtion:STATe?")
    def log_state(self, number: int | None) -> str:
        port = self._port(number)
        if not port.logging:
            return "NONE,COMPLETE"
        done = port.log is not None and self.clock.now() >= port.log.done_at
        return f"LOGGING_STABILITY,{'COMPLETE' if done else 'PROGRESS'}"

    @command(":SENSe#:FUNCtion:RESult?")
    def log_result(self, number: int | None) -> bytes:
        port = self._port(number)
        if port.log is None or self.clock.now() < port.log.done_at:
            raise ScpiError(-230)
        power = np.resize(port.log.power[:, port.index], port.log_points)
        in_watts = port.in_watts or self.config.logs_in == "watts"
        return syntax.block(self._shown(port, power, in_watts).astype("<f4").tobytes())

    def _port(self, number: int | None) -> _Port:
        if number is not None and not 1 <= number <= self.port_count:
            raise ScpiError(-114)
        return self.ports[(number or 1) - 1]

    def _changing(self, number: int | None) -> _Port:
        """A port about to take a setting, which aborts its log."""
        port = self._port(number)
        port.logging, port.log = False, None
        return port

    def _take_finished(self, port: _Port) -> None:
        if port.pending and self.clock.now() >= port.pending.done_at:
            port.last, port.pending = port.pending.power[0, port.index], None

    def _acquire(self, port: _Port, count: int, averaging: float) -> _Acquisition:
        path, now, shared = self.twin.path, self.clock.now(), self._latest
        conditions = (count, averaging, path.source(), path.acting["selector", "profile"])
        running = shared is not None and now < shared.done_at and port.index not in shared.takers
        if shared is None or not running or shared.conditions != conditions:
            for _ in range(min(count, _DISTINCT_POINTS)):
                path.note(averaging)
            measured = path.collect()
            power = np.zeros((len(measured), self.port_count))
            power[:, : self.part.ports] = measured
            done_at = now + count * averaging * _AS_REPORTED + self.part.latency
            shared = self._latest = _Acquisition(conditions, power, done_at)
        shared.takers.add(port.index)
        return shared

    def _shown(
        self, port: _Port, power: NDArray[np.float64], in_watts: bool
    ) -> NDArray[np.float64]:
        top = self.part.range or math.inf
        if not port.autorange:
            top = min(top, watts(port.range + _HEADROOM))
        shown = power if in_watts else 10 * np.log10(np.maximum(power, _FLOOR) / 1e-3)
        return np.where(power > top, _OVER_RANGE, shown)
