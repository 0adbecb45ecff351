"""Thorlabs PM100D, PM100USB and PM400 power meters. A socket stands in for USBTMC."""

import math
from typing import Literal

from hil.units import dbm

from . import scpi_syntax as syntax
from .emulator import Config
from .scpi import ScpiEmulator, command
from .scpi_syntax import ScpiError

_BAND = (700.0, 1800.0)  # nm, a germanium head
_COUNTS = (1, 10_000)
_DECADES = 6
_ZEROING_TIME = 1.0
_RESPONSIVITY = 1.0  # A/W


class ThorlabsConfig(Config):
    mishaps = ("sensor",)

    model: Literal["pm100d", "pm100usb", "pm400"] = "pm100d"
    over_range: Literal["9.9e37", "inf", "infinity"] = "9.9e37"
    quoted_sensor: bool = True
    range_ends_autorange: bool = True
    sensor: bool = True


class ThorlabsPm100Emulator(ScpiEmulator):
    config_type = ThorlabsConfig

    def configure(self) -> None:
        self.sample_time = 1e-3 if self.config.model == "pm400" else 3e-3
        self.ranges = [(self.part.range or 100.0) / 10**step for step in range(_DECADES)][::-1]
        # These two survive a reboot.
        self.nanometres, self.range = 1064.0, self.ranges[0]

    def identity(self) -> str:
        config = self.config
        return f"Thorlabs,{config.model.upper()},{config.serial},{config.firmware or '2.7.0'}"

    def power_on(self) -> None:
        super().power_on()
        self.unit, self.autorange = "DBM", False  # as its last user left it

    def preset(self) -> None:
        self.unit, self.autorange, self.count = "W", True, 1
        self.zero, self.zeroed_at, self.overloaded = 0.0, -math.inf, False
        self.reading: float | None = None

    @command(":SYSTem:SENSor:IDN?")
    def sensor(self) -> str:
        if not self.config.sensor:
            return "no sensor,0,0,0,0,0"
        text = f'"S122C","{self.config.serial}","2-JUN-2021",1,18,33'
        return text if self.config.quoted_sensor else text.replace('"', "")

    @command("[:SENSe]:CORRection:WAVelength")
    def set_wavelength(self, word: str) -> None:
        nanometres = syntax.bounded(word, *_BAND, {"": 0, "NM": 0})
        self.nanometres = round(nanometres, 0 if self.config.model == "pm400" else 3)
        self.twin.set("wavelength", self.nanometres * 1e-9)

    @command("[:SENSe]:CORRection:WAVelength?")
    def wavelength(self, word: str | None = None) -> str:
        return f"{syntax.queried(word, self.nanometres, *_BAND):.6E}"

    @command("[:SENSe]:POWer[:DC]:UNIT")
    def set_unit(self, word: str) -> None:
        syntax.choice(word, "W", "DBM")
        self.unit = word

    @command("[:SENSe]:POWer[:DC]:UNIT?")
    def read_unit(self) -> str:
        return self.unit

    @command("[:SENSe]:AVERage[:COUNt]")
    def set_count(self, word: str) -> None:
        self.count = round(syntax.bounded(word, *_COUNTS))
        self.twin.set("averaging", self.count * self.sample_time)

    @command("[:SENSe]:AVERage[:COUNt]?")
    def read_count(self) -> int:
        return self.count

    @command("[:SENSe]:POWer[:DC]:RANGe:AUTO")
    def set_autorange(self, word: str) -> None:
        self.autorange = syntax.boolean(word)

    @command("[:SENSe]:POWer[:DC]:RANGe:AUTO?")
    def read_autorange(self) -> int:
        return int(self.autorange)

    @command("[:SENSe]:POWer[:DC]:RANGe[:UPPer]")
    def set_range(self, word: str) -> None:
        self.range = self._range_for(syntax.bounded(word, 0.0, self.ranges[-1], syntax.WATTS))
        self.autorange &= not self.config.range_ends_autorange

    @command("[:SENSe]:POWer[:DC]:RANGe[:UPPer]?")
    def read_range(self, word: str | None = None) -> str:
        return f"{syntax.queried(word, self.range, self.ranges[0], self.ranges[-1]):.6E}"

    @command(":CONFigure[:SCALar][:POWer]")
    def select_power(self) -> None:
        self.reading = None

    @command(":CONFigure?")
    def selected(self) -> str:
        return "POW"

    @command(":INITiate[:IMMediate]")
    def initiate(self) -> None:
        if not self.config.sensor or self.zeroing():
            raise ScpiError(-221)
        power = self._sample() - self.zero
        if self.autorange:
            self.range = self._range_for(power)
        self.overloaded = power > self.range
        self.reading = math.inf if self.overloaded else power
        self.busy_until = self.clock.now() + self.count * self.sample_time + self.part.latency

    @command(":FETCh?")
    def fetch(self) -> str:
        if self.reading is None:
            raise ScpiError(-230)
        value = self.reading if self.unit == "W" else dbm(self.reading)
        self.wait()
        if math.isinf(value):
            return "-" * (value < 0) + str(self.config.over_range).upper()
        mantissa, exponent = f"{value:.5e}".split("e")
        return f"{mantissa}e{int(exponent)}"

    @command(":READ?", ":MEASure[:SCALar][:POWer]?")
    def measure(self) -> str:
        self.initiate()
        return self.fetch()

    @command("[:SENSe]:CORRection:COLLect:ZERO[:INITiate]")
    def start_zeroing(self) -> None:
        self.zero, self.zeroed_at = self._sample(), self.clock.now() + _ZEROING_TIME

    @command("[:SENSe]:CORRection:COLLect:ZERO:STATe?")
    def zeroing(self) -> int:
        return int(self.clock.now() < self.zeroed_at)

    @command("[:SENSe]:CORRection:COLLect:ZERO:MAGNitude?")
    def zero_current(self) -> str:
        return f"{self.zero * _RESPONSIVITY:.6E}"

    @command(":STATus:QUEStionable:CONDition?")
    def questionable(self) -> int:
        return 8 * self.overloaded

    @command(":STATus:OPERation:CONDition?")
    def operation(self) -> int:
        return 0

    def _sample(self) -> float:
        self.twin.path.note(self.count * self.sample_time)
        return float(self.twin.path.collect()[0, 0])

    def _range_for(self, power: float) -> float:
        return float(next((top for top in self.ranges if power <= top), self.ranges[-1]))
