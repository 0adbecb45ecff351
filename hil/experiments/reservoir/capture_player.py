"""Playing a waveform into a reservoir, and cutting the record into nodes."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.controls import ask
from hil.errors import InputError, OverRangeError
from hil.job import Job
from hil.limits import Limits
from hil.roles import NOW, Detector
from hil.samples import Samples
from hil.station import Station
from hil.steps import Block, Changes, Key, Stage, Step

Floats = NDArray[np.float64]
Window = tuple[float, float]  # the lowest and highest volts that the digitizer takes

MOST_POINTS = 2**23  # in one record, on a digitizer with no stated memory
_SHORTEST_WAVEFORM = 32
_EARLY = 0.1  # of a point, that an estimate of the arrival may be
_SPAN_FOLLOWS = "The span follows the bench's reservoir.gain and headroom, and digitizer.noise"
_ARM = Step({("digitizer", "arm"): NOW}, trigger=False)
_FIRE = Step({("generator", "fire"): NOW})


class Timing(NamedTuple):
    """Where the slots lie in a record, in its points."""

    arrival: float
    pitch: float  # not whole if the generator's and the digitizer's clocks differ

    def first_point(self, slot: Any) -> Any:
        """So that a slot's last point has seen nothing of the next slot."""
        return np.floor(self.arrival + _EARLY + slot * self.pitch).astype(np.int64) + 1

    def points(self, slots: int) -> int:
        return int(self.first_point(slots - 1)) + round(self.pitch)

    def cut(self, trace: Floats, slots: int) -> Floats:
        """The mean of each slot's points."""
        each, first = round(self.pitch), int(self.first_point(0))
        if self.pitch == 1:
            return trace[first : first + slots]
        firsts = self.first_point(np.arange(slots))
        return np.asarray(sum(trace[firsts + point] for point in range(each)) / each)


# The ideal reservoirs share the digitizer's clock. A laser's record starts with its level at rest.
IN_STEP = {"tanh": Timing(-1.0, 1.0), "laser": Timing(0.0, 1.0)}


def require_reservoir(job: Job) -> None:
    bench, file = job.bench, job.bench_file
    if bench.reservoir is None:
        raise file.error("reservoir", "this needs a reservoir; try --bench reservoir-tanh")
    for name in ("generator", "digitizer"):
        if name not in bench.instruments:
            raise file.error("instruments", f"a reservoir needs a {name}; add one")
    laser = bench.instruments.get("laser")
    if laser and not laser.power:
        raise file.error("instruments.laser.power", "state the power to run at, like '5 mW'")


def shot(volts: Floats) -> Block:
    """The steps that play (sample,) volts once, and wait for the record."""
    if len(volts) < _SHORTEST_WAVEFORM:
        volts = np.pad(volts, (0, _SHORTEST_WAVEFORM - len(volts)))
    return Step({("generator", "waveform"): Samples(volts[None])}, trigger=False), _ARM, _FIRE


def record(station: Station, steps: Block = ()) -> Floats:
    """Make these steps, then read the digitizer's first channel."""
    for step in steps:
        station.apply(step.changes)
        station.controls.settle()
    digitizer = station.instruments["digitizer"]
    assert isinstance(digitizer, Detector)
    try:
        ask("digitizer", digitizer.trigger)
        return np.asarray(ask("digitizer", digitizer.fetch)[0, 0], dtype=np.float64)
    except OverRangeError as error:
        error.args = (f"{error}. {_SPAN_FOLLOWS}",)
        raise


class Player:
    """A slot is the time of one node. A delay loop gets a sample for each, a network for a step."""

    def __init__(self, bench: Bench) -> None:
        assert bench.reservoir
        self.bench, self.part, self.limits = bench, bench.reservoir, Limits(bench)
        self.digitizer = bench.instruments["digitizer"]
        self.slots_per_sample = self.part.nodes if self.part.kind == "tanh" else 1
        self.oversampling = self.part.oversampling if self.part.kind == "loop" else 1
        self.record_rate = self.oversampling / self.part.slot

    @property
    def widest(self) -> Window:
        """What the reservoir can put out, with room for a bench that is not as stated."""
        low, high = (-1.0, 1.0) if self.part.kind == "tanh" else (0.0, self.part.gain)
        room = (high - low) * (1.0 if self.part.kind == "loop" else 0.05) + 8 * self.digitizer.noise
        return self.part.dark + low - room, self.part.dark + high + room

    def fitted(self, low: float, high: float) -> Window:
        """The window for a signal that was seen, through the widest, to stay within these."""
        bits, widest = self.digitizer.bits, self.widest
        doubt = (widest[1] - widest[0]) / 2 ** (bits + 1) if bits else 0.0
        half = max((high - low) / 2 + doubt + 6 * self.digitizer.noise, 1e-9)
        half *= 1 + self.part.headroom
        if bits:  # the outermost codes mean that it clipped
            half /= max(1 - 3 / 2**bits, 0.25)
        half = max(half, self.limits.bounds["digitizer", "span"][0] / 2)
        return (low + high) / 2 - half, (low + high) / 2 + half

    def most_slots(self, timing: Timing | None = None) -> int:
        """How many slots one shot can hold."""
        arrival, pitch = timing or (-1.0, self.oversampling)
        samples = self.bench.instruments["generator"].memory or MOST_POINTS
        points = min(self.limits.bounds["digitizer", "points"][1], MOST_POINTS)
        return min(samples * self.slots_per_sample, int((points - math.ceil(arrival) - 2) / pitch))

    def setup(self, points: int, window: Window, lit: bool = True) -> Changes:
        fewest = math.ceil(self.limits.bounds["digitizer", "points"][0])
        settings: dict[Key, Any] = {
            ("digitizer", "sample_rate"): self.record_rate,
            ("digitizer", "points"): max(points, fewest),
            ("digitizer", "span"): window[1] - window[0],
            ("digitizer", "offset"): (window[0] + window[1]) / 2,
            **shot(np.zeros(0))[0].changes,
            ("generator", "sample_rate"): 1 / (self.part.slot * self.slots_per_sample),
            ("generator", "output"): lit,
        }
        if laser := self.bench.instruments.get("laser"):
            settings["laser", "wavelength"] = self.part.wavelength
            settings["laser", "power"] = laser.power
            settings["laser", "emission"] = lit
        return settings

    @property
    def light(self) -> float:
        """The laser's power, as a share of that at which the bench states the gain."""
        laser = self.bench.instruments.get("laser")
        return float(laser.power / self.part.gain_at) if laser and self.part.gain_at else 1.0

    def one_shot(
        self,
        name: str,
        volts: Floats,
        points: int,
        read: Callable[[Station], Floats],
        window: Window | None = None,
        lit: bool = True,
    ) -> Stage:
        """A stage that stores what `read` gives once these volts have been played."""
        steps, setup = shot(volts), dict(self.setup(points, window or self.widest, lit))
        setup["generator", "output"] = True
        return Stage(name, setup, 1, lambda _: steps, lambda station, _: read(station))

    def too_little_memory(self, what: str, slots: float) -> InputError:
        return InputError(
            f"{what} takes {math.ceil(slots / self.slots_per_sample):,} samples of the generator"
            f" and over {math.ceil(slots * self.oversampling):,} points of the digitizer, more"
            " than their memory holds; lower reservoir.nodes"
        )
