"""The keys of an ELM protocol."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hil.datasets import Task
from hil.errors import InputError
from hil.experiment import Protocol
from hil.experiments.elm.encoding import Floats, Preprocessing
from hil.experiments.elm.fitting import Model
from hil.schema import MisplacedError, Names, Section, Wavelength, quantity

MAX_LINES = 129
PAPERS_DATA = ("iris", "breast-cancer")
_LEAST_COMPONENTS = 4  # so that reading fewer lines does not change what is encoded


def _lowered(choice: Any) -> Any:
    return choice.lower() if isinstance(choice, str) else choice


def _none_is_zero(components: Any) -> Any:
    return 0 if _lowered(components) == "none" else components


def _centred(lines: int) -> int:
    if not lines % 2:
        raise ValueError(f"the lines are centred on the carrier, so use {lines + 1}, not {lines}")
    return lines


Lines = Annotated[int, Field(ge=1, le=MAX_LINES), AfterValidator(_centred)]
_OR_NONE = BeforeValidator(_none_is_zero, json_schema_input_type=int | Literal["none"])


class Data(Section):
    source: str
    target: str | None = None
    ignore: Names = ()
    features: Names = ()
    task: Annotated[Task | None, BeforeValidator(_lowered)] = None
    holdout: Annotated[float, Field(ge=0, lt=1)] | None = None


class Comb(Section):
    wavelength: Wavelength = 1554.6e-9
    spacing: Annotated[float, quantity("15.625 GHz", "100 MHz", "1 THz")] = 15.625e9
    depth: Annotated[float, Field(gt=0, le=50)] = 1.0
    power: Annotated[float, quantity("0.27 W", "1 nW", "100 W")] = 0.27


class Encoding(Section):
    scheme: Literal["sym", "asym"] = "asym"
    scaling: Annotated[Literal["global", "feature"] | None, BeforeValidator(_lowered)] = None
    components: Annotated[int, Field(ge=0), _OR_NONE] | None = None


class Readout(Section):
    lines: Lines = 9
    feature: Literal["amplitude", "power", "db"] = "amplitude"
    model: Model = "linear"
    alpha: Annotated[float, Field(gt=0)] = 0.5
    standardize: bool = True
    splits: Annotated[int, Field(ge=1, le=10_000)] = 100
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 1 / 3
    optical: bool = False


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

    @property
    def holdout(self) -> float:
        """The share of rows set aside before anything is fitted. The paper sets none aside."""
        if self.data.holdout is not None:
            return self.data.holdout
        return 0.0 if self._has_papers_data and not self.readout.optical else 1 / 3

    @property
    def scaling(self) -> Literal["global", "feature"]:
        return self.encoding.scaling or ("global" if self._has_papers_data else "feature")

    def preprocessing(self, rows: Floats) -> Preprocessing:
        components = self.components(rows.shape[1])
        if components and self.encoding.components is None:
            components = min(components, len(rows))
        if (components or rows.shape[1]) > MAX_LINES // 2:
            raise InputError(
                f"at most {MAX_LINES // 2} values fit on the comb; keep fewer components"
            )
        return Preprocessing.fit(rows, components=components, scaling=self.scaling)

    def components(self, features: int) -> int | None:
        """By default, as many as there are lines read on one side of the carrier."""
        if self.encoding.components is not None:
            return self.encoding.components or None
        room = max(self.readout.lines // 2, _LEAST_COMPONENTS)
        return room if features > room else None

    @property
    def _has_papers_data(self) -> bool:
        return self.data.source.lower() in PAPERS_DATA

    @model_validator(mode="after")
    def _check_split(self) -> "ElmProtocol":
        if self.holdout and "test_fraction" in self.readout.model_fields_set:
            message = "this data is split once, before measuring; set data.holdout instead"
            raise MisplacedError(("readout", "test_fraction"), message)
        if self.readout.optical and not self.holdout:
            raise MisplacedError(("data", "holdout"), "an optical readout needs held-out rows")
        return self
