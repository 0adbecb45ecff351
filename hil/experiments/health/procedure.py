"""How a kind of bench is calibrated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from hil.experiment import Metrics, Variable
from hil.records import Records
from hil.steps import Stage
from hil.units import format_quantity

BenchValues = Mapping[str, str]


class Estimate(NamedTuple):
    """With no value, it could not be determined, and the bench keeps what it stated."""

    name: str
    unit: str
    value: float | None = None
    uncertainty: float | None = None
    bench_values: BenchValues = {}
    note: str = ""

    def row(self) -> tuple[str, str, str, str]:
        if self.value is None or self.uncertainty is None:
            return (self.name, "not determined", "", self.note)
        spread = format_quantity(self.uncertainty, self.unit, 2)
        return (self.name, format_quantity(self.value, self.unit), spread, self.note)


class Procedure(ABC):
    @abstractmethod
    def stages(self, store: Records) -> Iterator[Stage]: ...

    @abstractmethod
    def variables(self, store: Records) -> dict[str, Variable]: ...

    @abstractmethod
    def is_complete(self, store: Records) -> bool: ...

    @abstractmethod
    def estimates(self, store: Records) -> tuple[list[Estimate], Metrics]:
        """What was found, and figures of how well it explains the readings."""

    @abstractmethod
    def agreement(self, metrics: Metrics) -> str:
        """Those figures in a sentence."""
