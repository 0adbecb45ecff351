"""Keysight tunable lasers: N777xC, a module in an 8164B mainframe, and N771xA."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hil.schema import Section
from hil.units import dbm, watts

from . import scpi_syntax as syntax
from .emulator import Config
from .scpi import ScpiEmulator, command
from .scpi_syntax import ScpiError


class KeysightLaserConfig(Config):
    model: Literal["n7776c", "n7778c", "8164b", "n7711a", "n7714a"] = "n7776c"
    locked: bool = True
    signed: bool = True
    opc: Literal["polled", "blocking"] = "polled"
    mode_change_while_on: Literal["refused", "allowed"] = "refused"


class _Setup(Section):
    slot: Annotated[int, Field(ge=0, le=17)] = 0
    password: Annotated[str, Field(coerce_numbers_to_str=True)] = "1234"


class KeysightLaserEmulator(ScpiEmulator):
    config_type = KeysightLaserConfig

    def configure(self) -> None:
        self.setup = self.driver_options(_Setup)
        self.has_grid = self.config.model.startswith("n771")
        self.band = (1527.6e-9, 1565.5e-9) if self.has_grid else (1490e-9, 1640e-9)
        self.levels = (5.5, 15.0) if self.has_grid else (-10.0, 13.0)
        self.signed, self.opc_blocks = self.config.signed, self.config.opc == "blocking"

    def identity(self) -> str:
        maker = "Agilent" if self.config.model == "8164b" else "Keysight"
        return self._identity(maker, self.config.model.upper())

    def power_on(self) -> None:
        self.locked = self.config.locked
        super().power_on()

    def preset(self) -> None:
        self.in_watts, self.free_tuning = False, not self.has_grid
        self.wake_with("power", watts(max(self.levels[0], 0.0)))

    @command(":SLOT#:IDN?")
    def module(self, slot: int | None) -> str:
        self.require(self.config.model == "8164b")
        self._check(slot)
        return self._identity("Agilent", "81608A")

    @command(":LOCK")
    def set_lock(self, word: str, password: str) -> None:
        locked = syntax.boolean(word)
        if password != self.setup.password.upper():
            raise ScpiError(-224)
        self.locked = locked
        if locked:
            self.switch("emission", False)

    @command(":LOCK?")
    def lock(self) -> str:
        return self.integer(self.locked)

    @command("[:SOURce#]:WAVelength[:CW|FIXed]")
    def set_wavelength(self, slot: int | None, word: str) -> None:
        self._check(slot)
        metres = syntax.bounded(word, *self.band, syntax.METRES)
        if not self.free_tuning:
            raise ScpiError(-221)
        self.apply("wavelength", round(metres, 13))

    @command("[:SOURce#]:WAVelength[:CW|FIXed]?")
    def wavelength(self, slot: int | None, word: str | None = None) -> str:
        self._check(slot)
        return single_precision(syntax.queried(word, self.twin.get("wavelength"), *self.band))

    @command("[:SOURce#]:WAVelength:AUTO")
    def set_tuning_mode(self, slot: int | None, word: str) -> None:
        self.require(self.has_grid)
        self._check(slot)
        if self.twin.get("emission") and self.config.mode_change_while_on == "refused":
            raise ScpiError(-221)
        self.free_tuning = syntax.boolean(word)

    @command("[:SOURce#]:WAVelength:AUTO?")
    def tuning_mode(self, slot: int | None) -> str:
        self.require(self.has_grid)
        self._check(slot)
        return self.integer(self.free_tuning)

    @command("[:SOURce#]:POWer:UNIT")
    def set_unit(self, slot: int | None, word: str) -> None:
        self._check(slot)
        self.in_watts = means_watts(word)

    @command("[:SOURce#]:POWer:UNIT?")
    def unit(self, slot: int | None) -> str:
        self._check(slot)
        return self.integer(self.in_watts)

    @command("[:SOURce#]:POWer[:LEVel][:IMMediate][:AMPLitude]")
    def set_power(self, slot: int | None, word: str) -> None:
        self._check(slot)
        unit = syntax.suffix(word) or ("W" if self.in_watts else "DBM")
        if unit == "DBM" or syntax.is_limit(word):
            level = syntax.bounded(word, *self.levels, syntax.DBM)
        else:
            level = syntax.within(round(dbm(syntax.number(word, syntax.WATTS)), 6), *self.levels)
        self.apply("power", watts(level))

    @command("[:SOURce#]:POWer[:LEVel][:IMMediate][:AMPLitude]?")
    def power(self, slot: int | None, word: str | None = None) -> str:
        self._check(slot)
        level = syntax.queried(word, dbm(self.twin.get("power")), *self.levels)
        return single_precision(watts(level) if self.in_watts else level)

    @command("[:SOURce#]:POWer:STATe", ":OUTPut#[:STATe]")
    def set_emission(self, slot: int | None, word: str) -> None:
        self._check(slot)
        if syntax.boolean(word) and self.locked:
            raise ScpiError(-221)
        self.switch("emission", syntax.boolean(word))

    @command("[:SOURce#]:POWer:STATe?", ":OUTPut#[:STATe]?")
    def emission(self, slot: int | None) -> str:
        self._check(slot)
        return self.integer(self.twin.get("emission"))

    def _check(self, slot: int | None) -> None:
        if slot not in (None, self.setup.slot):
            raise ScpiError(-114)

    def _identity(self, maker: str, model: str) -> str:
        firmware = self.config.firmware or "V1.000"
        return f"{maker} Technologies,{model},{self.config.serial},{firmware}"


def single_precision(value: float) -> str:
    """A float as Keysight's lightwave instruments send it."""
    return syntax.exponential(float(np.float32(value)))


def means_watts(word: str) -> bool:
    return bool(syntax.choice(word, "DBM", "Watt", first=0))
