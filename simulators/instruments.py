"""Simulated instruments: each holds its set points and acts on the shared light path."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil import roles
from hil.bench import driver_class
from hil.errors import InstrumentError, LinkError, OverRangeError
from hil.signal_parts import Sampling
from hil.units import format_quantity

from .field_probe import Look, read_looks
from .light_path import POWER_ON, LightPath
from .signal_path import Record


class Simulated(roles.Instrument):
    def __init__(self, name: str, path: LightPath) -> None:
        super().__init__(
            name, path.bench.instruments[name].model_copy(update={"options": {}}), path.clock
        )
        self.path = path
        self.set_points = dict(POWER_ON[self.role])

    def connect(self) -> roles.Identity:
        return roles.Identity("photonic-hil", f"simulated {self.role}")

    def set(self, setting: str, value: Any) -> None:
        impossible = self.settings[setting].impossible
        if impossible is not None and value >= impossible:
            raise InstrumentError(f"{self.name}: no real instrument takes a {setting} of {value:g}")
        if self.pause or self.part.latency:
            self.clock.sleep(self.pause + self.part.latency)
        self.set_points[setting] = value
        self.path.change((self.name, setting), value, self.part.settle)
        if self.blocking and value is not False:
            self.clock.sleep(self.part.settle)

    def get(self, setting: str) -> Any:
        return self.set_points[setting]


class SimulatedLaser(Simulated, roles.Laser):
    pass


class SimulatedModulator(Simulated, roles.PhaseModulator):
    pass


class SimulatedFilter(Simulated, roles.SpectralFilter):
    pass


class SimulatedAttenuator(Simulated, roles.VariableAttenuator):
    pass


class SimulatedSpool(Simulated, roles.Spool):
    pass


class SimulatedAmplifier(Simulated, roles.Amplifier):
    def input_power(self) -> float:
        return self.path.amplifier_input()


class SimulatedPhotodiode(Simulated, roles.Photodiode):
    def trigger(self) -> None:
        averaging = self.set_points["averaging"]
        self.path.note(averaging)
        self.clock.sleep(averaging + self.part.latency)

    def fetch(self) -> NDArray[Any]:
        power = self.path.collect()
        if self.part.range is not None and power.max(initial=0.0) > self.part.range:
            raise OverRangeError(
                f"{self.name}: {format_quantity(power.max(), 'W')} is over its range of"
                f" {format_quantity(self.part.range, 'W')}; add attenuation or lower the power"
            )
        return power


class SimulatedAnalyser(SimulatedPhotodiode, roles.SpectrumAnalyser):
    pass


class SimulatedProbe(Simulated, roles.FieldProbe):
    def measure(self) -> Look:
        if "taps" not in self.set_points:
            raise InstrumentError(f"{self.name}: set its taps before reading it")
        return Look(self.path.source(), self.path.block, self.set_points["taps"])

    def fetch(self) -> NDArray[Any]:
        looks, self._buffer = self._buffer, []
        return read_looks(self.path.optics, looks, self.clock.tick)


class SimulatedGenerator(Simulated, roles.WaveformGenerator):
    _playing_until = -math.inf

    def set(self, setting: str, value: Any) -> None:
        if setting in ("waveform", "fire"):
            self.clock.sleep_until(self._playing_until)
        if setting == "waveform":
            self.clock.sleep(self.part.transfer_time(self.part.channels * value.array.shape[-1]))
        super().set(setting, value)
        if setting == "fire":
            self.path.fire()
            samples = self.set_points["waveform"].array.shape[1]
            self._playing_until = self.clock.now() + samples / self.set_points["sample_rate"]


class SimulatedDigitizer(Simulated, roles.Digitizer):
    @cached_property
    def _sampling(self) -> Callable[[int, float], Sampling]:
        part = self.path.bench.instruments[self.name]
        driver: Any = driver_class(part)
        if not hasattr(driver, "sampling"):
            return lambda points, rate: Sampling(points / rate, points)
        return cache(driver(self.name, part, self.clock).sampling)

    def set(self, setting: str, value: Any) -> None:
        super().set(setting, value)
        if setting == "arm":
            self.path.signal.arm()

    def measure(self) -> Record:
        record = self.path.signal.record
        if record is None:
            raise LinkError(f"{self.name}: it was not triggered; arm it, then fire the generator")
        seconds, points, noise_gain = self._sampling(record.shot.points, record.shot.record_rate)
        transfer = self.part.transfer_time(self.part.channels * points)
        self.clock.sleep(seconds + transfer + self.part.latency)
        return record._replace(noise_gain=noise_gain)

    def fetch(self) -> NDArray[Any]:
        records, self._buffer = self._buffer, []
        return np.array(list(map(self._digitize, records, self.path.signal.traces(records))))

    def _digitize(self, record: Record, volts: NDArray[Any]) -> NDArray[Any]:
        if self.part.bits is None:
            return volts
        step = record.span / 2**self.part.bits
        codes = np.round((volts - record.offset) / step)
        if np.abs(codes).max() >= 2 ** (self.part.bits - 1):
            raise OverRangeError(
                f"{self.name}: the trace is clipped at its span of"
                f" {format_quantity(record.span, 'V')}; widen the span or lower the signal"
            )
        rounded = np.asarray(codes * step + record.offset)
        if record.noise_gain == 1:
            return rounded
        return np.asarray(volts + (rounded - volts) * self._rounding_gain(record, volts, step))

    def _rounding_gain(self, record: Record, volts: NDArray[Any], step: float) -> NDArray[Any]:
        """Interpolation lessens rounding as it does noise, unless neighbours round alike.

        Samples that differ by d rms have rounding errors correlated by about exp(-2π² d² / step²).
        """
        seconds, points, gain = self._sampling(record.shot.points, record.shot.record_rate)
        slope = np.diff(volts, prepend=volts[:, :1]) * record.shot.record_rate * seconds / points
        noise = self.part.noise * self.path.bench.noise
        alike = np.exp(-2 * math.pi**2 * (slope**2 + 2 * noise**2) / step**2)
        return np.asarray(np.sqrt(gain**2 + (1 - gain**2) * alike))


class SimulatedFirBank(Simulated, roles.FirBank):
    def measure(self) -> Any:
        design, samples = self.set_points["design"], self.set_points["samples"].array
        self.clock.sleep(self.part.duration(design, len(samples)))
        return design.apply(samples, self.part.fixed_point)


_BY_ROLE: dict[str, type[Simulated]] = {
    kind.role: kind
    for kind in (
        SimulatedLaser,
        SimulatedModulator,
        SimulatedFilter,
        SimulatedAmplifier,
        SimulatedPhotodiode,
        SimulatedAnalyser,
        SimulatedAttenuator,
        SimulatedSpool,
        SimulatedProbe,
        SimulatedGenerator,
        SimulatedDigitizer,
        SimulatedFirBank,
    )
}


def simulate(path: LightPath) -> dict[str, Simulated]:
    """A twin for each of the bench's instruments, made from its role alone."""
    return {name: _BY_ROLE[part.role](name, path) for name, part in path.bench.instruments.items()}
