"""Measurements that say how healthy a kind of bench is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from hil.bench import Bench
from hil.experiments.health.findings import Quantity
from hil.limits import Limits
from hil.records import Records
from hil.steps import Changes, Stage


class Survey(ABC):
    """The same stages run on the bench and on its twin, and the same quantities come of both."""

    dark: Changes  # a usable value of every setting, with the sources off
    lit: Changes

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.limits = Limits(bench)
        self.skipped: dict[str, str] = {}  # why, for each stage that was left out

    @abstractmethod
    def stages(self, store: Records) -> Iterator[Stage]: ...

    @abstractmethod
    def quantities(self, store: Records) -> Iterator[Quantity]:
        """Those whose stages `store` holds."""
