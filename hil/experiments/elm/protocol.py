"""The keys of an ELM protocol."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from hil.experiment import Protocol
from hil.schema import Section, Wavelength, quantity

MAX_LINES = 129


def _centred(lines: int) -> int:
    if not lines % 2:
        raise ValueError(f"the lines are centred on the carrier, so use {lines + 1}, not {lines}")
    return lines


Lines = Annotated[int, Field(ge=1, le=MAX_LINES), AfterValidator(_centred)]


class Data(Section):
    source: str
    target: str | None = None
    ignore: tuple[str, ...] = ()


class Comb(Section):
    wavelength: Wavelength = 1554.6e-9
    spacing: Annotated[float, quantity("15.625 GHz", "100 MHz", "1 THz")] = 15.625e9
    depth: Annotated[float, Field(gt=0, le=50)] = 1.0
    power: Annotated[float, quantity("0.27 W", "1 nW", "100 W")] = 0.27


class Encoding(Section):
    scheme: Literal["sym", "asym"] = "asym"
    scaling: Literal["global", "feature"] = "global"
    components: Annotated[int, Field(ge=1)] | None = None


class Readout(Section):
    lines: Lines = 9
    feature: Literal["amplitude", "power", "db"] = "amplitude"
    model: Literal["linear", "ridge", "logistic"] = "linear"
    alpha: Annotated[float, Field(gt=0)] = 0.5
    standardize: bool = True
    splits: Annotated[int, Field(ge=1, le=10_000)] = 100
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 1 / 3


class Measurement(Section):
    order: Literal["shuffled", "file"] = "shuffled"
    reference_every: Annotated[int, Field(ge=1)] = 25
    correct_drift: bool = True
    compensate_crosstalk: bool = True  # on a calibrated bench


class ElmProtocol(Protocol):
    bench: Any = "comb-ideal"
    data: Data
    comb: Comb = Comb()
    encoding: Encoding = Encoding()
    readout: Readout = Readout()
    measurement: Measurement = Measurement()
