"""What an experiment must provide to be planned, run, stored, resumed and analysed."""

import typing
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from numpy.typing import NDArray
from pydantic import Field

from hil.backend import Backend
from hil.bench import Bench
from hil.errors import NotMeasuredError
from hil.limits import Limits
from hil.plotting import Plot
from hil.records import Memory, Records
from hil.schema import Section
from hil.steps import Key, Stage

if TYPE_CHECKING:
    import xarray

    from hil.job import Job

Arrays = dict[str, NDArray[Any]]
Metrics = dict[str, float]


class Protocol(Section):
    """The keys that every protocol has. An experiment's own protocol adds to them."""

    experiment: str
    description: str = ""
    bench: Any  # a file, a shipped name, or a bench written in place
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    sweep: dict[str, Any] | None = None


class Variable(NamedTuple):
    """An array for `hil.load`. One named after its only dimension is a coordinate."""

    dims: tuple[str, ...]
    values: NDArray[Any]
    units: str = ""


class Analysis(NamedTuple):
    metrics: Metrics
    arrays: Arrays = {}  # stored with a finished run, beside its inputs
    details: dict[str, Any] = {}  # stored too, and added to the JSON output


class Writable(typing.Protocol):
    def write(self, path: Path, /) -> object: ...


class Experiment(ABC):
    protocol_type: ClassVar[type[Protocol]] = Protocol
    # For error messages: the protocol key behind each setting.
    origins: ClassVar[Mapping[Key, str]] = {}
    # Keys, and sections of keys, that `hil analyze` may change because no reading depends on them.
    analysis_keys: ClassVar[tuple[str, ...]] = ()
    # The variable that `hil compare` looks at, and the inputs that two runs must share for that.
    compared: str | None = None
    compared_inputs: ClassVar[tuple[str, ...]] = ()
    # The experiment behind `hil predict`. Its protocol is this one's with a `predict` section.
    predictor: ClassVar[str | None] = None
    # For sweeps: the keys that `read_inputs` depends on (None for any); the variables to stack
    # along the axes; whether the steps are the same at any fibre length, so that one simulated
    # pass can serve all lengths; and the metric that ranks the points, with +1 if more is better.
    input_keys: ClassVar[tuple[str, ...] | None] = None
    swept_variables: ClassVar[tuple[str, ...]] = ()
    tappable: ClassVar[bool] = False
    ranking: tuple[str, int] | None = None

    def __init__(self, job: "Job", inputs: Arrays | None = None) -> None:
        self.job = job
        self.protocol: Any = job.protocol
        self.bench = job.bench
        self.inputs = self.read_inputs() if inputs is None else inputs

    @classmethod
    def variant(cls, protocol: Any) -> "type[Experiment]":
        """The class that carries this protocol out."""
        return cls

    @classmethod
    def is_analysis_key(cls, key: str) -> bool:
        return any(f"{key}.".startswith(f"{prefix}.") for prefix in cls.analysis_keys)

    def benches(self) -> Iterator[Bench]:
        """Each state of the passive parts that the run goes through."""
        yield self.bench

    def attributes(self) -> dict[str, Any]:
        """Further attributes for `hil.load`."""
        return {}

    def read_inputs(self) -> Arrays:
        """Whatever comes from outside the protocol. It is stored, so a run stands alone."""
        return {}

    @abstractmethod
    def stages(self, store: Records) -> Iterator[Stage]:
        """Yield each stage. `store` holds the readings of those yielded before."""

    def preflight(self, backend: Backend) -> None:
        """Refuse what can be seen to be impossible before there are any readings."""
        limits = Limits(self.bench)
        limits.check_changes(self.bench.presets())
        with suppress(NotMeasuredError):
            for stage in self.stages(Memory()):
                limits.check_changes(stage.setup)
                for step in (*stage.reference, *(stage.block(0) if stage.count else ())):
                    limits.check_changes(step.changes)

    @abstractmethod
    def variables(self, store: Records) -> dict[str, Variable]:
        """The readings, labelled. It must cope with a run that is not complete."""

    @abstractmethod
    def analyze(self, store: Records) -> Analysis: ...

    def signal(self, store: Records) -> NDArray[Any] | None:
        """The optical powers that the result rests on, for a plan to set against the noise."""
        return None

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        """Figures for a report, from what `hil.load` gives of a run that may be unfinished."""
        return iter(())

    def sweep_plots(self, data: "xarray.Dataset", axes: list[str]) -> Iterator[Plot]:
        """Figures of the `swept_variables`, which have the dimensions `axes` ahead of their own."""
        return iter(())

    def files(self, analysis: Analysis) -> Mapping[str, Writable]:
        """What to leave in a finished run's folder, by file name."""
        return {}

    def summary(self, analysis: Analysis) -> list[str]:
        """Lines of text that present the metrics."""
        return [f"{name}: {value:.6g}" for name, value in analysis.metrics.items()]
