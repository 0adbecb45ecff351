"""The keys of a constellation protocol."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from hil.experiment import Protocol
from hil.experiments.constellation.capture import LinkKeys
from hil.experiments.constellation.densities import FEWEST_SYMBOLS
from hil.experiments.constellation.files import SIZE
from hil.experiments.constellation.frames import Modulation
from hil.experiments.constellation.method import Method
from hil.schema import Names, Section


class Data(Section):
    source: Annotated[Names, Field(min_length=1)]
    size: Annotated[int, Field(ge=FEWEST_SYMBOLS)] = SIZE
    modulation: Modulation = "16qam"


class Split(Section):
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    scenario: str | None = None  # test on all of this one instead


class ConstellationProtocol(Protocol):
    bench: Any = "coherent-link"
    data: Data | None = None  # with it, nothing is measured
    link: LinkKeys = LinkKeys()
    split: Split = Split()
    compressor: Method = Method()
    compare: Annotated[tuple[Method, ...], Field(max_length=40)] | None = None
    subsets: Annotated[int, Field(ge=1, le=1000)] = 50

    @field_validator("data", mode="before", json_schema_input_type=Data | list[str] | str)
    @classmethod
    def _source_alone(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str | list) else data
