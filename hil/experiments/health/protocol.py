"""The keys that `--set` can reach in a check, a calibration or an alignment."""

from typing import Annotated

from hil.experiment import Protocol
from hil.experiments.elm.protocol import Comb, Lines
from hil.schema import Duration, quantity

LaunchPower = Annotated[float, quantity("20 mW", "1 nW", "100 W")]


class GentleComb(Comb):
    power: LaunchPower = 0.02


class FaintComb(Comb):
    power: LaunchPower = 0.001


class CheckProtocol(Protocol):
    comb: GentleComb = GentleComb()
    baseline: str | None = None


class CalibrationProtocol(Protocol):
    comb: Comb = Comb()


class AlignProtocol(Protocol):
    comb: FaintComb = FaintComb()
    lines: Lines = 5
    duration: Duration = 600.0
