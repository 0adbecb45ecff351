"""The `sim` back-end: simulated instruments on a virtual clock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hil.backend import Exposure, Twin
from hil.bench import Bench, driver_class
from hil.clock import VirtualClock
from hil.roles import Instrument

from .coherent_link import band_edge
from .exposure import comb_exposure, link_exposure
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
        twins = simulate(self.path)
        for twin in twins.values():
            if driver := driver_class(twin.part):  # so that a plan takes as long as the run
                twin.blocking, twin.pause = driver.blocking, driver.pause
        yield dict(twins)

    def begin_block(self, key: int) -> None:
        self.path.begin_block(key)

    def tap(self, lengths: Sequence[float]) -> None:
        self.path.change(("spool", "length"), tuple(lengths), 0.0)

    def begin_survey(self) -> None:
        self.path.visited = set()

    def exposure(self) -> dict[str, Exposure]:
        visited, acting = self.path.visited or set(), self.path.acting
        if not (self.bench.link and "generator" in self.bench.instruments):
            return comb_exposure(self.path.optics, visited)
        drive, rate = acting["generator", "waveform"].array[0], acting["generator", "sample_rate"]
        return link_exposure(self.bench, visited, 2 * band_edge(drive, rate))
