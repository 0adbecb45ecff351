"""What an experiment must provide to be planned, run, stored, resumed and analysed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from hil.schema import Section
from hil.steps import Key, Stage
from hil.store import Store

if TYPE_CHECKING:
    from hil.job import Job

Arrays = dict[str, NDArray[Any]]
Metrics = dict[str, float]


class Protocol(Section):
    """The keys that every protocol has. An experiment's own protocol adds to them."""

    experiment: str
    description: str = ""
    bench: Any  # a file, a shipped name, or a bench written in place
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0


class Variable(NamedTuple):
    """An array for `hil.load`. One named after its only dimension is a coordinate."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    units: str = ""


class Analysis(NamedTuple):
    metrics: Metrics
    arrays: Arrays  # stored with a finished run, beside its inputs


class Experiment(ABC):
    protocol_type: ClassVar[type[Protocol]] = Protocol
    # For error messages: the protocol key behind each setting.
    origins: ClassVar[Mapping[Key, str]] = {}
    # Keys, and sections of keys, that `hil analyze` may change because no reading depends on them.
    analysis_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, job: "Job", inputs: Arrays | None = None) -> None:
        self.job = job
        self.protocol: Any = job.protocol
        self.bench = job.bench
        self.inputs = self.read_inputs() if inputs is None else inputs

    def read_inputs(self) -> Arrays:
        """Whatever comes from outside the protocol. It is stored, so a run stands alone."""
        return {}

    @abstractmethod
    def stages(self, store: Store) -> Iterator[Stage]:
        """Yield each stage. `store` holds the readings of those yielded before."""

    @abstractmethod
    def variables(self, store: Store) -> dict[str, Variable]:
        """The readings, labelled. It must cope with a run that is not complete."""

    @abstractmethod
    def analyze(self, store: Store) -> Analysis: ...

    def signal(self, store: Store) -> NDArray[Any] | None:
        """The optical powers that the result rests on, for a plan to set against the noise."""
        return None

    def summary(self, metrics: Metrics) -> list[str]:
        """Lines of text that present the metrics."""
        return [f"{name}: {value:.6g}" for name, value in metrics.items()]
