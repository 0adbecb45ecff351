"""`hil align`: line powers again and again, at the lowest power."""

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from hil.experiment import Analysis, Arrays, Experiment, Variable
from hil.experiments.elm.comb_steps import COMB_ORIGINS, CombSteps
from hil.experiments.health.comb_probes import CombProbes, depth_from
from hil.experiments.health.kinds import kind_of, not_for_this_bench
from hil.experiments.health.protocol import AlignProtocol
from hil.job import Job
from hil.limits import Limits
from hil.readings import Readings
from hil.records import Records
from hil.steps import Key, Stage, Step
from hil.units import dbm

_SHORTEST_SWEEP = 0.25  # seconds; faster than this, nobody can read the display


class Align(Experiment):
    protocol: AlignProtocol
    protocol_type = AlignProtocol
    origins: ClassVar[Mapping[Key, str]] = COMB_ORIGINS

    def __init__(self, job: Job, inputs: Arrays | None = None) -> None:
        if kind_of(job) != "comb":
            raise not_for_this_bench(job, "align", "comb benches, whose lines it shows")
        super().__init__(job, inputs)
        self.probes = CombProbes(self.bench, Limits(self.bench), self.protocol.comb)
        self.steps = CombSteps(self.bench, self.protocol.comb, 1, self.protocol.lines)
        self.lines = np.arange(self.steps.lines) - self.steps.lines // 2

    def stages(self, store: Records) -> Iterator[Stage]:
        parts = self.bench.instruments
        sweep = self.steps.triggers * (
            parts[self.bench.selector].settle + parts["detector"].averaging
        )
        pause = Step({}, trigger=False, after=max(_SHORTEST_SWEEP - sweep, 0.0))
        block = [*self.steps.block(np.ones(1)), pause]
        count = math.ceil(self.protocol.duration / max(sweep, _SHORTEST_SWEEP)) or 1
        yield Stage("sweeps", self.probes.lit, count, lambda index: block)

    def variables(self, store: Records) -> dict[str, Variable]:
        power = self._power(store.readings("sweeps"))
        return {
            "line": Variable(("line",), self.lines),
            "power": Variable(("sweep", "line"), power, "W"),
        }

    def analyze(self, store: Records) -> Analysis:
        last = self._power(store.readings("sweeps"))[-1]
        return Analysis(
            {f"line_{k}": float(power) for k, power in zip(self.lines, last, strict=True)}
        )

    def summary(self, analysis: Analysis) -> list[str]:
        return []

    def heading(self) -> str:
        return (
            "dBm at the detector, line" + "".join(f"{line:8d}" for line in self.lines) + "   depth"
        )

    def display(self, readings: Readings) -> str:
        """The newest sweep. The depth peaks when the polarisation suits the modulator."""
        power, centre = self._power(readings)[-1], len(self.lines) // 2
        levels = "".join(f"{dbm(value):8.1f}" if value > 0 else "    dark" for value in power)
        depth = f"{depth_from(*power[centre - 1 : centre + 2]):8.2f}" if centre else ""
        return f"{readings.time[-1]:23.1f} s{levels}{depth}"

    def _power(self, readings: Readings) -> np.ndarray:
        return self.steps.by_line(readings.grouped(self.steps.triggers).values)
