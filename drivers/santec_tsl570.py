"""Santec TSL-570 tunable laser, in its Legacy command set, which every firmware has."""

from collections.abc import Mapping
from typing import ClassVar

from hil.roles import Laser
from hil.units import watts

from .scpi import DBM, NM, Number, Scpi, Switch

_LEGACY = (":SYST:COMM:COD", "0")  # the other set has the same headers, in other units
_IN_DBM = (":POW:UNIT", "0")


class SantecTsl570(Scpi, Laser):
    expected = "Santec TSL-570"
    blocking = True
    models = "TSL-570"
    address_example = "TCPIP::<host>::5000::SOCKET"
    terminator = b"\r"
    commands: ClassVar[Mapping[str, Number | Switch]] = {
        "wavelength": Number(
            ":WAV", NM, 1e-4, "{:.4f}", limits=(":MIN?", ":MAX?"), modes=(_LEGACY,), slow=True
        ),
        "power": Number(":POW", DBM, 0.01, "{:.2f}", modes=(_LEGACY, _IN_DBM), slow=True),
        "emission": Switch(":POW:STAT", slow=True),
    }

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return {"power": (watts(-15), watts(13))}

    def set_emission(self, on: bool) -> None:
        if on:
            if self.read_flag(":SYST:LOCK?"):
                raise self.error("its interlock is open", "close the interlock circuit")
            self.command(":POW:ATT:AUT 1")  # hold the power at its set point
            self.switch(":POW:SHUT", False)
        self.assign("emission", on)

    def get_emission(self) -> bool:
        return self.report("emission") and not self.read_flag(":POW:SHUT?")
