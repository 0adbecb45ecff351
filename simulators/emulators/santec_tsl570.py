"""Santec TSL-570 tunable laser, on its LAN socket."""

from typing import Literal

from hil.units import LIGHT_SPEED, dbm, watts

from . import scpi_syntax as syntax
from .emulator import Config
from .scpi import ScpiEmulator, command
from .scpi_syntax import ERRORS, ScpiError

_LEVELS = (-15.0, 13.0)  # dBm
_DARK = -60.0  # dBm, what the monitor shows with no light
_OWN_CODES = (-102, -108, -109, -113, -200, -222, -350)


class SantecConfig(Config):
    mishaps = ("interlock",)

    band: Literal["1480-1640", "1500-1630"] = "1480-1640"
    shutter: Literal["closed", "open"] = "closed"
    command_set: Literal["legacy", "scpi"] = "legacy"
    opc: Literal["polled", "blocking"] = "polled"
    interlock: bool = False


class SantecTsl570Emulator(ScpiEmulator):
    """Its two command sets share headers: Legacy counts in nm and THz, SCPI in m and Hz."""

    config_type = SantecConfig
    terminator = b"\r"

    def configure(self) -> None:
        low, high = (float(f"{edge}e-9") for edge in self.config.band.split("-"))
        self.band = (low, high)
        self.opc_blocks = self.config.opc == "blocking"

    def identity(self) -> str:
        return f"SANTEC,TSL-570,{self.config.serial},{self.config.firmware or '0026.0026.0011'}"

    def preset(self) -> None:
        self.scpi = self.signed = self.config.command_set == "scpi"
        self.shut = self.config.shutter == "closed"
        self.diode_on = self.milliwatts = self.coherence_control = self.shows_terahertz = False
        self.regulated = True

    def complain(self, code: int) -> None:
        super().complain(code if code in _OWN_CODES else -102 if code > -200 else -222)

    def describe_error(self, code: int) -> str:
        return f'{code},"{ERRORS.get(code, "No error")}"'

    @command(":SYSTem:COMMunicate:CODe")
    def set_command_set(self, word: str) -> None:
        self.scpi = self.signed = _flag(word)

    @command(":SYSTem:COMMunicate:CODe?")
    def command_set(self) -> str:
        return self.integer(self.scpi)

    @command("[:SOURce]:WAVelength")
    def set_wavelength(self, word: str) -> None:
        metres = syntax.number(word, syntax.METRES if self.scpi else {"": -9})
        self.apply("wavelength", syntax.within(round(metres, 13), *self.band))

    @command("[:SOURce]:WAVelength?")
    def wavelength(self, word: str | None = None) -> str:
        return self._real(self._queried(word, self.twin.get("wavelength"), *self.band), 1e9, 4)

    @command("[:SOURce]:WAVelength:MINimum?")
    def shortest(self) -> str:
        self.require(not self.scpi)
        return self._real(self.band[0], 1e9, 4)

    @command("[:SOURce]:WAVelength:MAXimum?")
    def longest(self) -> str:
        self.require(not self.scpi)
        return self._real(self.band[1], 1e9, 4)

    @command("[:SOURce]:WAVelength:UNIT")
    def set_display_unit(self, word: str) -> None:
        self.shows_terahertz = _flag(word)

    @command("[:SOURce]:WAVelength:UNIT?")
    def display_unit(self) -> str:
        return self.integer(self.shows_terahertz)

    @command("[:SOURce][:WAVelength]:FREQuency")
    def set_frequency(self, word: str) -> None:
        hertz = syntax.number(word, syntax.HERTZ if self.scpi else {"": 12})
        syntax.within(hertz, LIGHT_SPEED / self.band[1], LIGHT_SPEED / self.band[0])
        self.apply("wavelength", LIGHT_SPEED / round(hertz, -7))

    @command("[:SOURce][:WAVelength]:FREQuency?")
    def frequency(self) -> str:
        return self._real(LIGHT_SPEED / self.twin.get("wavelength"), 1e-12, 5)

    @command("[:SOURce]:POWer:UNIT")
    def set_power_unit(self, word: str) -> None:
        self.milliwatts = _flag(word)

    @command("[:SOURce]:POWer:UNIT?")
    def power_unit(self) -> str:
        return self.integer(self.milliwatts)

    @command("[:SOURce]:POWer[:LEVel]")
    def set_power(self, word: str) -> None:
        value = syntax.number(word, {"": 0, "DBM": 0, "MW": 0} if self.scpi else syntax.BARE)
        linear = syntax.suffix(word) == "MW" if syntax.suffix(word) else self.milliwatts
        level = round(dbm(value * 1e-3) if linear else value, 2)
        self.apply("power", watts(syntax.within(level, *_LEVELS)))

    @command("[:SOURce]:POWer[:LEVel]?")
    def power(self, word: str | None = None) -> str:
        return self._level(self._queried(word, dbm(self.twin.get("power")), *_LEVELS))

    @command("[:SOURce]:POWer:ACTual[:LEVel]?")
    def monitored_power(self) -> str:
        return self._level(max(dbm(self.twin.path.source().power), _DARK))

    @command("[:SOURce]:POWer:STATe")
    def set_emission(self, word: str) -> None:
        if _flag(word) and self.config.interlock:
            raise ScpiError(-200)
        self.diode_on = _flag(word)
        self.switch("emission", self.diode_on and not self.shut)

    @command("[:SOURce]:POWer:STATe?")
    def emission(self) -> str:
        return self.integer(self.diode_on)

    @command("[:SOURce]:POWer:SHUTter")
    def set_shutter(self, word: str) -> None:
        self.shut = _flag(word)
        self.switch("emission", self.diode_on and not self.shut)

    @command("[:SOURce]:POWer:SHUTter?")
    def shutter(self) -> str:
        return self.integer(self.shut)

    @command("[:SOURce]:POWer:ATTenuation:AUTo")
    def set_regulation(self, word: str) -> None:
        self.regulated = _flag(word)

    @command("[:SOURce]:POWer:ATTenuation:AUTo?")
    def regulation(self) -> str:
        return self.integer(self.regulated)

    @command("[:SOURce]:COHCtrl")
    def set_coherence(self, word: str) -> None:
        self.coherence_control = _flag(word)

    @command("[:SOURce]:COHCtrl?")
    def coherence(self) -> str:
        return self.integer(self.coherence_control)

    @command(":SYSTem:LOCK?")
    def interlock(self) -> str:
        return self.integer(self.config.interlock)

    @command(":SYSTem:ALERt?")
    def alert(self) -> str:
        return "No07.,Interlock detection" if self.config.interlock else "No alerts."

    def _queried(self, word: str | None, value: float, low: float, high: float) -> float:
        if word and not self.scpi:
            raise ScpiError(-108)
        return syntax.queried(word, value, low, high)

    def _real(self, value: float, legacy_scale: float, decimals: int) -> str:
        return syntax.exponential(value) if self.scpi else f"{value * legacy_scale:.{decimals}f}"

    def _level(self, level: float) -> str:
        return self._real(watts(level) * 1e3 if self.milliwatts else round(level, 2), 1.0, 2)


def _flag(word: str) -> bool:
    """Only 0 and 1: it does not know ON and OFF."""
    return bool(syntax.choice(word, "0", "1", first=0))
