"""Keysight tunable lasers: N777xC, modules in an 816x mainframe, N7711A and N7714A."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from hil.roles import Laser
from hil.schema import Section

from .base import text_option
from .scpi import DBM, MIN_MAX, SI, Number, Scpi, Switch

_IN_DBM = (":SOUR{slot}:POW:UNIT", "0")


class Options(Section):
    slot: Annotated[int, Field(ge=0, le=17)] = 0  # a mainframe's slot, or the port of an N771xA
    password: Annotated[str, text_option(r"[0-9A-Za-z]{1,32}", "letters and digits")] = "1234"


class KeysightLaser(Scpi, Laser):
    expected = "Keysight N777xC, N771xA or 816x laser"
    blocking = True
    models = r"N777\dC|N771[14]A|(HP)?816[346][AB]"
    options_type = Options
    harmless_errors = (-420, -231, -261)
    commands: ClassVar[Mapping[str, Number | Switch]] = {
        # Replies are 32-bit floats, good to about 0.1 pm.
        "wavelength": Number(":SOUR{slot}:WAV", SI, 5e-13, limits=MIN_MAX, slow=True),
        "power": Number(
            ":SOUR{slot}:POW", DBM, 0.01, "{:.4f}DBM", limits=MIN_MAX, modes=(_IN_DBM,), slow=True
        ),
        "emission": Switch(":SOUR{slot}:POW:STAT", slow=True),
    }

    def set_wavelength(self, wavelength: float) -> None:
        if self.model.startswith("N771"):
            self.command(f":SOUR{self.options.slot}:WAV:AUTO ON")  # leave the channel grid
        self.assign("wavelength", wavelength)

    def set_emission(self, on: bool) -> None:
        if on and self.read_flag(":LOCK?"):
            self.command(f":LOCK 0,{self.options.password}", secret=True)
            if self.read_flag(":LOCK?"):
                raise self.error("stays locked", "check options.password and the interlock")
        self.assign("emission", on)
