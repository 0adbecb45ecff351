"""One firing of the generator, and what can lie between it and the digitizer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hil.steps import Key

Floats = NDArray[np.float64]


class Shot(NamedTuple):
    """The generator plays `volts` from time 0 and rests at 0 V before and after."""

    volts: Floats  # (channel, sample)
    rate: float
    start: float  # the time of the record's first point
    record_rate: float
    points: int
    time: float  # on the bench's clock, for drift
    key: tuple[int, int]  # for noise: the block, and the shot's number in it
    settings: Mapping[Key, Any]  # of the bench's other instruments, as they act now

    def record_times(self) -> Floats:
        return self.start + np.arange(self.points) / self.record_rate


class Device(Protocol):
    def respond(self, shots: Sequence[Shot]) -> Sequence[Floats]:
        """For each shot, the (channel, point) volts at its record's times."""
        ...


class Cable:
    """Joins each of the generator's channels to the digitizer's channel of the same number."""

    def respond(self, shots: Sequence[Shot]) -> Sequence[Floats]:
        return [self._held(shot) for shot in shots]

    def _held(self, shot: Shot) -> Floats:
        sample = np.floor(shot.record_times() * shot.rate + 1e-6).astype(np.int64)
        at_rest = np.pad(shot.volts, ((0, 0), (1, 1)))
        return np.take(at_rest, sample + 1, axis=1, mode="clip")
