"""Steps that put a mask on the comb and read its lines, on whichever instruments the bench has."""

import math
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.comb import comb_amplitudes
from hil.experiments.elm.crosstalk import Predistortion, unmixing
from hil.experiments.elm.protocol import Comb
from hil.filter_response import Bins
from hil.job import Job
from hil.light import EMISSION, MASK, PUMP, PUMP_POWER, WAVELENGTH
from hil.profile import Profile
from hil.readings import Readings
from hil.steps import Block, Key, Stage, Step
from hil.units import LIGHT_SPEED

Floats = NDArray[np.float64]

COMB_ORIGINS = {
    ("laser", "wavelength"): "comb.wavelength",
    ("detector", "wavelength"): "comb.wavelength",
    ("laser", "power"): "comb.power",
    ("amplifier", "power"): "comb.power",
    ("modulator", "frequency"): "comb.spacing",
    ("modulator", "depth"): "comb.depth",
    ("encoder", "profile"): "comb.spacing",
    ("selector", "profile"): "comb.spacing",
}
DARK_READINGS = 16
_DARK_MARGIN = 10.0  # a reference must stand this many deviations above the dark level


def require_comb_parts(job: Job) -> None:
    parts = job.bench.instruments
    for name in ("laser", "modulator", "encoder", job.bench.selector, "detector"):
        if name not in parts:
            raise job.bench_file.error("instruments", f"a comb bench needs a {name}; add one")
    if "amplifier" in parts and parts["laser"].power is None:
        message = "with an amplifier, the bench must state the seed power, like '10 dBm'"
        raise job.bench_file.error("instruments.laser.power", message)


def launch_power(comb: Comb, masks: Floats) -> float:
    """The mean power that these masks leave of the comb, on a lossless bench."""
    share = np.abs(comb_amplitudes(comb.depth)) ** 2
    extent, masked = len(share) // 2, masks.shape[1] // 2
    lines = np.arange(-min(extent, masked), min(extent, masked) + 1)
    removed = share[extent + lines] @ (1 - np.mean(masks**2, axis=0)[masked + lines])
    return float(comb.power * (1 - removed))


def _attenuation(fields: Floats) -> tuple[float, ...]:
    return tuple([-20 * math.log10(x) + 0.0 if x > 0 else math.inf for x in fields.tolist()])


class CombSteps:
    """Masks are field transmissions of the `masked` central lines; `lines` lines are read."""

    def __init__(
        self, bench: Bench, comb: Comb, masked: int, lines: int, compensate: bool = False
    ) -> None:
        self.bench, self.comb, self.lines = bench, comb, lines
        selector = bench.selector
        self._selector = (selector, "profile")
        self._open_mask = self._slots("encoder", -(masked // 2), masked, outside=0.0)
        self.ports = min(bench.instruments[selector].ports, bench.instruments["detector"].ports)
        self._selections = [
            Step({self._selector: self._selection(first - lines // 2, lines - first)})
            for first in range(0, lines, self.ports)
        ]
        self.triggers = len(self._selections)
        self._predistort: Predistortion | None = None
        self._unmixing: Floats | None = None
        if compensate:
            parts = bench.instruments
            carrier = LIGHT_SPEED / comb.wavelength + parts["laser"].offset
            self._predistort = Predistortion(
                parts["encoder"], self._open_mask, Bins(carrier, comb.spacing, masked // 2)
            )
            outside = -20 * math.log10(self._predistort.headroom) + 0.0
            self._open_mask = self._open_mask._replace(outside=max(outside, 0.0))
            selections = [step.changes[self._selector] for step in self._selections]
            self._unmixing = unmixing(
                parts[selector], selections, Bins(carrier, comb.spacing, lines // 2)
            )

    def summing(self, transmissions: Floats) -> "CombSteps":
        """Steps that read, in place of lines, a sum for each row of power transmissions."""
        layout = self._slots(self._selector[0], -(self.lines // 2), self.lines)
        sums = copy(self)
        sums._selections = [
            Step({self._selector: layout._replace(attenuation=_attenuation(np.sqrt(row)))})
            for row in transmissions
        ]
        sums.lines = sums.triggers = len(transmissions)
        sums.ports, sums._unmixing = 1, None
        return sums

    def setup(self, launch: float, mask: Floats, light: bool = True) -> dict[Key, Any]:
        """Every setting, starting from `mask`. An amplifier is held at `launch`."""
        comb, parts = self.comb, self.bench.instruments
        settings = {
            WAVELENGTH: comb.wavelength,
            ("laser", "power"): comb.power,
            ("modulator", "frequency"): comb.spacing,
            ("modulator", "depth"): comb.depth,
            ("modulator", "output"): True,
            ("detector", "wavelength"): comb.wavelength,
            **self.block(mask)[0].changes,
            EMISSION: light,
        }
        if "amplifier" in parts:
            settings |= {("laser", "power"): parts["laser"].power, PUMP_POWER: launch, PUMP: light}
        return settings

    def dark_stage(self, launch: float, mask: Floats) -> Stage:
        steps = [Step({})] * DARK_READINGS
        return Stage("dark", self.setup(launch, mask, light=False), 1, lambda index: steps)

    def block(self, mask: Floats, backwards: bool = False) -> Block:
        """Reading every other block backwards lets it start where the last one ended."""
        if self._predistort:
            mask = self._predistort(mask)
        edges, _, phase, port, outside = self._open_mask
        first, *rest = self._selections[::-1] if backwards else self._selections
        profile = Profile(edges, _attenuation(mask), phase, port, outside)
        return [Step({MASK: profile, **first.changes}), *rest]

    def by_line(self, values: Floats, backwards: NDArray[np.bool_] | bool = False) -> Floats:
        """(block, line) from the (block, trigger, port) values of grouped readings."""
        ordered = np.where(np.reshape(backwards, (-1, 1, 1)), values[:, ::-1], values)
        flat = ordered[:, :, : self.ports].reshape(len(values), self.triggers * self.ports)
        return flat[:, : self.lines]

    def unmixed(self, power: Floats) -> Floats:
        return power if self._unmixing is None else power @ self._unmixing

    def least_reference(self, dark: Readings) -> float:
        """What a block's readings add up to if there is no light, plus a margin for the noise."""
        level = self.triggers * dark.values.mean(axis=0).sum()
        deviation = dark.values.std(axis=0).sum() * math.sqrt(self.triggers)
        return float(level + _DARK_MARGIN * deviation + 1e-18)

    def _selection(self, first: int, remaining: int) -> Profile:
        count = min(self.ports, remaining)
        return self._slots(self._selector[0], first, count, port=range(1, count + 1))

    def _slots(self, name: str, first: int, count: int, **layout: Any) -> Profile:
        start = self.bench.carrier_on(name, self.comb.wavelength) + first * self.comb.spacing
        return Profile.slots(start, self.comb.spacing, [0.0] * count, **layout)
