"""From the generator, through the bench's device, to the digitizer's record."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hil.bench import Bench
from hil.steps import Key

from .noise import complex_normal
from .shots import Cable, Device, Floats, Shot


class Record(NamedTuple):
    """A shot that the digitizer caught, and the range that it was set to."""

    shot: Shot
    span: float
    offset: float
    noise_gain: float = 1.0


class SignalPath:
    """A firing only notes the state. `traces` then works out many records at once."""

    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench, self.seed = bench, seed
        self.armed = False
        self.record: Record | None = None
        self._block = self._fired = 0

    @cached_property
    def device(self) -> Device:
        if self.bench.reservoir:
            from .reservoirs import build_reservoir

            return build_reservoir(self.bench, self.seed)
        if self.bench.link:
            from .coherent_link import CoherentLink

            return CoherentLink(self.bench, self.seed)
        return Cable()

    def begin_block(self, key: int) -> None:
        self._block, self._fired = key, 0

    def arm(self) -> None:
        self.armed, self.record = True, None

    def fire(self, acting: Mapping[Key, Any], now: float) -> None:
        if not self.armed:
            return
        self._fired += 1
        waveform = acting["generator", "waveform"].array
        shot = Shot(
            volts=waveform if acting["generator", "output"] else np.zeros_like(waveform),
            rate=acting["generator", "sample_rate"],
            start=-self.bench.instruments["digitizer"].delay,
            record_rate=acting["digitizer", "sample_rate"],
            points=acting["digitizer", "points"],
            time=now,
            key=(self._block, self._fired),
            settings=dict(acting),
        )
        self.armed = False
        self.record = Record(shot, acting["digitizer", "span"], acting["digitizer", "offset"])

    def rehearse(self, acting: Mapping[Key, Any]) -> None:
        """A device's first use can take longer than a driver waits for a record."""
        volts = np.sin(np.arange(self.bench.instruments["generator"].channels * 32))
        settings = {
            **acting,
            ("laser", "emission"): True,
            ("spool", "length"): self.bench.fiber.length,
        }
        shot = Shot(volts.reshape(-1, 32) / 100, 1e7, 0.0, 2.5e7, 64, 0.0, (0, 0), settings)
        self.device.respond([shot])

    def traces(self, records: Sequence[Record]) -> list[Floats]:
        """(channel, point) volts with the digitizer's noise, before it rounds or clips them."""
        channels = self.bench.instruments["digitizer"].channels
        shots = [record.shot._replace(volts=self._played(record.shot)) for record in records]
        traces = []
        for record, volts in zip(records, self.device.respond(shots), strict=True):
            if len(volts) < channels:
                volts = np.pad(volts, ((0, channels - len(volts)), (0, 0)))
            traces.append(
                self._with_noise("digitizer", record.shot, volts[:channels], record.noise_gain)
            )
        return traces

    def _played(self, shot: Shot) -> Floats:
        volts, bits = shot.volts, self.bench.instruments["generator"].bits
        if bits and (step := np.abs(volts).max() / (2 ** (bits - 1) - 1)):
            volts = np.round(volts / step) * step
        return self._with_noise("generator", shot, np.asarray(volts, dtype=np.float64))

    def _with_noise(self, name: str, shot: Shot, volts: Floats, gain: float = 1.0) -> Floats:
        rms = gain * self.bench.instruments[name].noise
        if not (rms and self.bench.noise):
            return volts
        normal = complex_normal(self.seed, name, [shot.key], (volts.size + 1) // 2).view(np.float64)
        return np.asarray(volts + rms * normal[0, : volts.size].reshape(volts.shape))
