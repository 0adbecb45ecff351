"""An OIF integrable tunable laser assembly, such as the Pure Photonics PPCL series."""

from hil.roles import Identity, Laser
from hil.schema import Section
from hil.units import LIGHT_SPEED, dbm, watts

from .base import Baud
from .itla_frames import signed
from .itla_registers import ItlaRegisters

_MODEL, _SERIAL = 0x03, 0x04
_CHANNEL, _POWER, _ENABLE = 0x30, 0x31, 0x32
_LOWEST_POWER, _HIGHEST_POWER = 0x50, 0x51
# A frequency takes two registers: whole THz, then tenths of a GHz.
_FIRST_CHANNEL, _LOWEST_FREQUENCY, _HIGHEST_FREQUENCY = 0x35, 0x52, 0x54
_FINE_TUNING, _FIRST_CHANNEL_MHZ = 0x62, 0x67  # not on every unit
_OUTPUT_ON = 8


class Options(Section):
    baud: Baud = 9600


class Itla(ItlaRegisters, Laser):
    expected = "ITLA laser"
    blocking = True
    address_example = "COM3"
    options_type = Options
    _half_tuned = False  # a fault may have left the registers with parts of two frequencies

    def identify(self) -> Identity:
        self.align()
        return Identity("OIF ITLA", self.read_text(_MODEL), self.read_text(_SERIAL))

    def set_wavelength(self, wavelength: float) -> None:
        limits = (self._frequency(_HIGHEST_FREQUENCY), self._frequency(_LOWEST_FREQUENCY))
        self.require_within("wavelength", wavelength, *(LIGHT_SPEED / limit for limit in limits))
        step = 1 if self.has(_FIRST_CHANNEL_MHZ) else 100
        terahertz, megahertz = divmod(round(LIGHT_SPEED / wavelength / 1e6 / step) * step, 10**6)
        self._half_tuned = True
        self.write(_FIRST_CHANNEL, terahertz)
        self.write(_FIRST_CHANNEL + 1, megahertz // 100)
        if step == 1:
            self.write(_FIRST_CHANNEL_MHZ, megahertz % 100)
        if self._optional(_FINE_TUNING):
            self.write(_FINE_TUNING, 0)
        self.write(_CHANNEL, 1)
        self._half_tuned = False
        self.wait_until_idle()

    def get_wavelength(self) -> float | None:
        if self._half_tuned:
            return None
        megahertz = self._optional(_FIRST_CHANNEL_MHZ) + self._optional(_FINE_TUNING)
        frequency = self._frequency(_FIRST_CHANNEL) + megahertz * 1e6
        return LIGHT_SPEED / frequency if frequency and self.read(_CHANNEL) == 1 else None

    def set_power(self, power: float) -> None:
        self.require_within("power", power, self._power(_LOWEST_POWER), self._power(_HIGHEST_POWER))
        self.write(_POWER, round(dbm(power) * 100))
        self.wait_until_idle()

    def get_power(self) -> float:
        return self._power(_POWER)

    def set_emission(self, on: bool) -> None:
        self.write(_ENABLE, _OUTPUT_ON if on else 0)
        if on:
            self.wait_until_idle()

    def get_emission(self) -> bool:
        return bool(self.read(_ENABLE) & _OUTPUT_ON)

    def _frequency(self, register: int) -> float:
        return self.read(register) * 1e12 + self.read(register + 1) * 1e8

    def _power(self, register: int) -> float:
        return watts(signed(self.read(register)) / 100)

    def _optional(self, register: int) -> int:
        return signed(self.read(register)) if self.has(register) else 0
