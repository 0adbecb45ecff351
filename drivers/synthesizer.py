"""A phase modulator driven by a Keysight E8257D or N5183B, or a Rohde & Schwarz SMB100A."""

import math
from collections.abc import Mapping
from typing import ClassVar

from hil.roles import PhaseModulator
from hil.units import watts

from .scpi import DBM, SI, Number, Scpi, Switch

_UNLEVELLED = 1 << 3
_UNLOCKED = 1 << 5


class Synthesizer(Scpi, PhaseModulator):
    expected = "E8257D, N5183B or SMB100A synthesizer"
    blocking = True
    models = "E8257D|N5183B|SMB100A"
    commands: ClassVar[Mapping[str, Number | Switch]] = {
        "frequency": Number(":FREQ", SI, 0.5, "{:.3f}", slow=True),
        "level": Number(":POW", DBM, 0.02, "{:.4f} DBM", slow=True),
        "output": Switch(":OUTP", slow=True),
    }

    def ranges(self) -> Mapping[str, tuple[float, float]]:
        lowest, highest = (self.part.depth(watts(level)) for level in (-145, 30))
        return {"frequency": (9e3, math.inf), "depth": (lowest, highest)}

    def set_depth(self, depth: float) -> None:
        self._use_dbm()
        self.assign("level", self.part.rf_power(depth))
        self._check_health()

    def get_depth(self) -> float:
        self._use_dbm()
        return float(self.part.depth(self.report("level")))

    def set_output(self, on: bool) -> None:
        if on and self.model == "E8257D":
            self.attempt(":OUTP:MOD OFF")  # a unit with no modulation fitted may refuse
        if on and self.model == "SMB100A" and not self.is_selected(":FREQ:MODE", "CW"):
            raise self.error("is sweeping", "set its frequency mode to CW")
        self.assign("output", on)
        if on:
            self._check_health()

    def _use_dbm(self) -> None:
        if self.model == "SMB100A":
            self.command(":UNIT:POW DBM")

    def _check_health(self) -> None:
        if self.model != "SMB100A":
            condition = int(self.read(":STAT:QUES:COND?"))
            if condition & _UNLEVELLED:
                raise self.error("cannot hold its level", "lower the depth, and check the RF load")
            if condition & _UNLOCKED:
                raise self.error("its frequency is unlocked", "check its reference input")
