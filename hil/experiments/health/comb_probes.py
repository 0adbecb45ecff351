"""Stages that probe a comb bench, and direct estimates from their readings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.comb import comb_amplitudes
from hil.controls import ask
from hil.experiments.elm.comb_steps import CombSteps
from hil.experiments.elm.protocol import Comb
from hil.light import EMISSION, MASK, PUMP, PUMP_POWER
from hil.limits import Limits
from hil.profile import BLOCKED, PASS_ALL, Profile
from hil.records import Records
from hil.roles import Amplifier
from hil.station import Station
from hil.steps import Changes, Key, Stage, Step

Floats = NDArray[np.float64]

DEPTH, MODULATING = ("modulator", "depth"), ("modulator", "output")
NO_MONITOR = -1.0
SCAN = np.arange(-7, 8) / 8  # where a filter's edge goes, in line spacings from a line
_SCANNED_LINE = 2  # on the encoder: far enough out for the carrier always to pass
_DARK_TIME = 3.0


class CombProbes:
    """Frequencies are in line spacings from the carrier, wherever it was last found."""

    def __init__(self, bench: Bench, limits: Limits, comb: Comb) -> None:
        self.bench, self.limits, self.comb = bench, limits, comb
        self.selector = bench.selector
        self.selection = (self.selector, "profile")
        self.source = PUMP_POWER if "amplifier" in bench.instruments else ("laser", "power")
        self.found = {"encoder": 0.0, self.selector: 0.0}  # Hz from where the bench file has it
        self.power = self.within(self.source, comb.power)
        self.low_power = self.within(self.source, self.power / 4)
        usual = CombSteps(bench, comb, 1, 1).setup(self.power, np.ones(1))
        self.lit = usual | {self.source: self.power, MASK: PASS_ALL}
        self.dark = self.lit | {key: False for key in (EMISSION, PUMP, MODULATING) if key in usual}

    def within(self, key: Key, value: float) -> float:
        low, high = self.limits.bounds[key]
        return min(max(value, low), high)

    def edges(self, name: str, *lines: float) -> tuple[float, ...]:
        carrier = self.bench.carrier_on(name, self.comb.wavelength) + self.found[name]
        return tuple(carrier + line * self.comb.spacing for line in lines)

    def select(
        self, low: float, high: float, attenuation: float = 0.0, port: int = 1
    ) -> dict[Key, Any]:
        edges = self.edges(self.selector, low, high)
        return {self.selection: Profile(edges, (attenuation,), (0.0,), (port,))}

    def line(self, line: int) -> dict[Key, Any]:
        return self.select(line - 0.5, line + 0.5)

    def mask(self, lines: Sequence[float], attenuation: Sequence[float]) -> dict[Key, Any]:
        count = len(attenuation)
        edges = self.edges("encoder", *lines)
        return {MASK: Profile(edges, tuple(attenuation), (0.0,) * count, (1,) * count, 0.0)}

    def sidebands(self, attenuation: float) -> dict[Key, Any]:
        return self.mask((-6.5, -0.5, 0.5, 6.5), (attenuation, 0.0, attenuation))

    def stage(self, name: str, setup: Changes, steps: Sequence[Step | Changes]) -> Stage:
        block = [step if isinstance(step, Step) else Step(step) for step in steps]
        return Stage(name, {**self.lit, **setup, **block[0].changes}, 1, lambda index: block)

    def carrier_only(self, name: str, steps: Sequence[Step | Changes]) -> Stage:
        """One line has nothing to mix with, so the fibre is linear at any power."""
        return self.stage(name, {MODULATING: False, **self.select(-1.5, 1.5)}, steps)

    def dark_stage(self) -> Stage:
        count = round(_DARK_TIME / self.bench.instruments["detector"].averaging)
        return self.stage("dark", self.dark, [{}] * min(max(count, 16), 300))

    def monitor_stage(self) -> Stage:
        def read(station: Station, index: int) -> float:
            amplifier = station.instruments["amplifier"]
            assert isinstance(amplifier, Amplifier)
            power = ask("amplifier", amplifier.input_power)
            return NO_MONITOR if power is None else power

        return Stage("amplifier input", self.lit, 1, lambda index: [Step({})], read)

    def scan_stage(self, name: str) -> Stage:
        """Uncover a line by moving one edge of a filter across it."""
        title = f"comb position on the {name}"
        if name != "encoder":
            return self.carrier_only(title, [self.select(-2.5, edge) for edge in (*SCAN, 2.5)])
        # The selector's band starts late, to keep the much stronger line below out of it.
        setup = {DEPTH: 1.0, self.source: self.low_power} | self.select(_SCANNED_LINE - 0.25, 4.5)
        masks = [self.mask((_SCANNED_LINE + edge, 6.5), (BLOCKED,)) for edge in (*SCAN, 1.0)]
        return self.stage(title, setup, masks)

    def position(self, store: Records, name: str) -> float:
        """How far above its expected place the scan met the line, in Hz.

        The field rises like a distribution function, and the area above one is its mean.
        """
        *scan, whole = np.maximum(self.light(store, f"comb position on the {name}"), 0.0)
        field = np.sqrt(np.array(scan) / max(whole, 1e-18))
        return float(SCAN[0] + np.trapezoid(1 - np.minimum(field, 2.0), SCAN)) * self.comb.spacing

    def light(self, store: Records, stage: str, port: Any = 0) -> Floats:
        """A stage's readings less the dark level."""
        dark = store.readings("dark").values.mean(axis=0)
        return np.asarray((store.readings(stage).values - dark)[:, port])


def depth_from(lower: float, carrier: float, upper: float) -> float:
    """Invert J1(m)² / J0(m)², for depths up to the carrier's first null."""
    depths = np.linspace(0, 2.4, 97)
    combs = (np.abs(comb_amplitudes(depth)) for depth in depths.tolist())
    angles = [math.atan2(lines[len(lines) // 2 + 1], lines[len(lines) // 2]) for lines in combs]
    measured = math.atan2(math.sqrt(max(lower + upper, 0) / 2), math.sqrt(max(carrier, 0)))
    return float(np.interp(measured, angles, depths))
