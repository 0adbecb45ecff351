"""Measurements that say how healthy a kind of bench is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from hil.bench import Bench
from hil.experiments.health.findings import Quantity
from hil.experiments.reservoir.capture_player import Player
from hil.limits import Limits
from hil.records import Records
from hil.roles import ROLES
from hil.samples import Samples
from hil.steps import Changes, Key, Stage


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


class NoSurvey(Survey):
    """For a kind of bench of which nothing is known but its instruments' roles."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.skipped["the bench against its twin"] = "this kind of bench has only conformance tests"
        self.dark = usable_settings(self.limits)
        if bench.reservoir:
            player = Player(bench)
            self.dark = {**self.dark, **player.setup(1000, player.widest, lit=False)}
        # An amplifier stays off, since nothing says what seeds it or what it shines on.
        sources = (("laser", "emission"), ("modulator", "output"), ("generator", "output"))
        self.lit = {**self.dark, **{key: True for key in sources if key in self.dark}}

    def stages(self, store: Records) -> Iterator[Stage]:
        return iter(())

    def quantities(self, store: Records) -> Iterator[Quantity]:
        return iter(())


_USUAL: dict[str, dict[str, Any]] = {
    "laser": {"wavelength": 1550e-9, "power": 1e-4},
    "modulator": {"frequency": 10e9, "depth": 0.1},
    "amplifier": {"power": 1e-3},
    "photodiode": {"wavelength": 1550e-9},
    "generator": {"sample_rate": 1e6, "waveform": Samples(np.zeros((1, 32)))},
    "digitizer": {"sample_rate": 1e6, "points": 1000, "span": 4.0, "offset": 0.1},
}


def usable_settings(limits: Limits) -> dict[Key, Any]:
    """A gentle value of each setting that follows from the roles alone, with the sources off."""
    settings: dict[Key, Any] = {}
    for name, part in limits.bench.instruments.items():
        for setting, value in {**_USUAL.get(part.role, {}), **ROLES[part.role].safe_state}.items():
            if bounds := limits.bounds.get((name, setting)):
                value = type(value)(min(max(value, bounds[0]), bounds[1]))
            settings[name, setting] = value
    return settings
