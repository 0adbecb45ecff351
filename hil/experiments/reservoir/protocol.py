"""The keys of the reservoir protocols."""

from string import ascii_uppercase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from hil.experiment import Protocol
from hil.schema import Name, Names, Section

MAX_ROWS = 5_000_000
MAX_COLUMNS = 4_096  # of features
MAX_STATES = 500_000_000  # rows times nodes
SPROTT_SYSTEMS = ascii_uppercase[:19]


def _none_for_auto(value: Any) -> Any:
    return None if isinstance(value, str) and value.lower() == "auto" else value


def _sprott_letters(letters: str) -> str:
    letters = letters.upper()
    if not set(letters) <= set(SPROTT_SYSTEMS) or not 2 <= len(letters) == len(set(letters)):
        raise ValueError("write two or more different letters from A to S, like BCD")
    return letters


Length = Annotated[int, Field(ge=10, le=MAX_ROWS)]
Ridge = Annotated[float, Field(ge=1e-12, le=1e12)]
FilterCount = Annotated[int, Field(ge=0, le=20)]
_AUTO = BeforeValidator(_none_for_auto, json_schema_input_type=Ridge | Literal["auto"])


class Data(Section):
    source: str
    input: Name | None = None
    target: Name | None = None
    horizon: Annotated[int, Field(ge=0, le=100_000)] = 0
    states: Names = ()
    ignore: Names = ()
    warmup: Annotated[int, Field(ge=0, le=MAX_ROWS)] | None = None
    train: Length | None = None
    test: Length | None = None


class Filters(Section):
    bank: Literal["bessel", "stride", "greedy"] = "bessel"
    count: FilterCount = 5
    stride: Annotated[int, Field(ge=1)] | None = None

    @property
    def per_node(self) -> int:
        """With no filters, each node is still one column."""
        return max(self.count, 1)


class Readout(Section):
    ridge: Annotated[Ridge | None, _AUTO] = None


class Capacity(Section):
    measure: bool = False
    delays: Annotated[int, Field(ge=1, le=1_000)] | None = None


class ReservoirProtocol(Protocol):
    bench: Any = "reservoir-tanh"
    data: Data
    filters: Filters = Filters()
    readout: Readout = Readout()
    capacity: Capacity = Capacity()


class Sections(Section):
    source: Literal["sprott"]
    systems: Annotated[str, AfterValidator(_sprott_letters)] = SPROTT_SYSTEMS
    references: Annotated[int, Field(ge=2, le=10_000)] = 100
    tests: Annotated[int, Field(ge=1, le=10_000)] = 1_000
    warmup: Annotated[int, Field(ge=20, le=10_000)] = 1_000
    fitted: Annotated[int, Field(ge=10, le=10_000)] = 1_000


class BesselFilters(Section):
    count: FilterCount = 5


class Signature(Section):
    ridge: Ridge = 1e-2


class Classifier(Section):
    distance: Literal["whitened", "euclidean"] = "whitened"


class ClassificationProtocol(Protocol):
    bench: Any = "reservoir-tanh"
    data: Sections
    filters: BesselFilters = BesselFilters()
    readout: Signature = Signature()
    classifier: Classifier = Classifier()
