"""Thorlabs PM100D, PM100USB and PM400 power meters."""

from collections.abc import Mapping
from typing import Any, ClassVar

from hil.clock import Clock
from hil.errors import InputError
from hil.roles import Identity

from .scpi import MIN_MAX, NM, Number, ScpiPowerMeter, Switch


class ThorlabsPm100(ScpiPowerMeter):
    expected = "Thorlabs PM100 or PM400"
    models = r"PM100\w*|PM400"
    address_example = "USB0::0x1313::0x8078::<serial>::INSTR"
    commands: ClassVar[Mapping[str, Number | Switch]] = {
        # Whole nanometres, which is all that a PM400 takes.
        "wavelength": Number(":SENS:CORR:WAV", NM, 0.5, "{:.0f}", limits=MIN_MAX),
        "samples": Number(":SENS:AVER:COUN", argument="{:.0f}"),
    }

    def __init__(self, name: str, part: Any, clock: Clock) -> None:
        super().__init__(name, part, clock)
        if part.ports != 1:
            raise InputError(f"{name}: a {self.expected} has one input; set its ports to 1")

    def identify(self) -> Identity:
        identity = super().identify()
        if self.link.ask(":SYST:SENS:IDN?").strip('"').lower().startswith("no sensor"):
            raise self.error("has no sensor", "plug its head in")
        return identity

    def set_averaging(self, seconds: float) -> None:
        self.assign("samples", max(round(seconds / self._sample_time()), 1))

    def get_averaging(self) -> float:
        return float(self.report("samples") * self._sample_time())

    def reading_modes(self) -> list[tuple[str, str]]:
        return [(":SENS:POW:UNIT", "W"), (":SENS:POW:RANG:AUTO", "1")]

    def prepare(self) -> None:
        self.command(":CONF:POW")
        super().prepare()

    def measure(self) -> list[float]:
        return [self.power(self.link.ask(":READ?", extra=self.reading_time()))]

    def _sample_time(self) -> float:
        return 1e-3 if self.model == "PM400" else 3e-3
