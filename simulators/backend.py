"""The `sim` back-end: simulated instruments on a virtual clock."""

from collections.abc import Iterator
from contextlib import contextmanager

from hil.backend import Exposure, Twin
from hil.bench import Bench
from hil.clock import VirtualClock
from hil.roles import Instrument

from .exposure import comb_exposure
from .instruments import simulate
from .light_path import LightPath


class SimulatedBackend(Twin):
    name = "sim"

    def __init__(self, bench: Bench, seed: int) -> None:
        super().__init__(bench, seed)
        self.clock = VirtualClock()
        self.path = LightPath(bench, self.clock, seed)

    @contextmanager
    def open(self) -> Iterator[dict[str, Instrument]]:
        yield dict(simulate(self.path))

    def begin_block(self, key: int) -> None:
        self.path.begin_block(key)

    def begin_survey(self) -> None:
        self.path.visited = set()

    def exposure(self) -> dict[str, Exposure]:
        return comb_exposure(self.path.optics, self.path.visited or set())
