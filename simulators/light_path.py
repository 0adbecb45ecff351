"""The state that a comb bench's simulated instruments share, and the readings that follow."""

import math
from collections import defaultdict
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.clock import Clock
from hil.filter_response import Bins
from hil.fir import FirDesign
from hil.profile import BLOCK_ALL, PASS_ALL, Profile
from hil.samples import Samples
from hil.steps import Key
from hil.units import LIGHT_SPEED

from .comb_optics import CombOptics, Source, batches
from .filters import transmission
from .noise import complex_normal
from .signal_path import SignalPath

Floats = NDArray[np.float64]

_BEHIND_THE_SOURCE = frozenset(("selector", "detector", "generator", "digitizer", "fir"))
POWER_ON: dict[str, dict[str, Any]] = {
    "laser": {"wavelength": 1550e-9, "power": 1e-3, "emission": False},
    "modulator": {"frequency": 10e9, "depth": 0.0, "output": False},
    "filter": {"profile": BLOCK_ALL},
    "amplifier": {"mode": "constant-power", "power": 0.0, "enabled": False},
    "photodiode": {"wavelength": 1550e-9, "averaging": 0.01},
    "analyser": {"wavelength": 1550e-9, "averaging": 1.0, "profile": BLOCK_ALL},
    "attenuator": {"attenuation": 0.0},
    "spool": {"length": 0.0},
    "probe": {},
    "generator": {"sample_rate": 1e6, "waveform": Samples(np.zeros((1, 32))), "output": False},
    "digitizer": {"sample_rate": 1e6, "points": 1000, "span": 8.0, "offset": 0.0},
    "fir": {"design": FirDesign(()), "samples": Samples(np.zeros((0, 1), np.int16))},
}


class LightPath:
    """A setting acts on the light once its instrument's settling time has passed.

    A trigger only notes the state. `collect` then propagates all noted states in batches.
    """

    def __init__(self, bench: Bench, clock: Clock, seed: int) -> None:
        self.bench, self.clock, self.seed = bench, clock, seed
        self.optics = CombOptics(bench, seed)
        self.signal = SignalPath(bench, seed)
        self.acting: dict[Key, Any] = {
            ("laser", "emission"): False,
            ("encoder", "profile"): PASS_ALL,
            ("selector", "profile"): PASS_ALL,
            ("spool", "length"): bench.fiber.length,
        }
        for name, part in bench.instruments.items():
            self.acting |= {(name, key): value for key, value in POWER_ON[part.role].items()}
        self.visited: set[Source] | None = None  # give it a set to learn of every lit state
        self._selector = (bench.selector, "profile")
        self._settling: list[tuple[float, Key, Any]] = []
        self._source: Source | None = None
        self._block = self._lit = self._read = 0
        self._sources: list[Source] = []
        self._source_keys: list[tuple[int, int]] = []
        self._noted: Source | None = None
        self._triggers: list[tuple[int, Profile, float, float, int, int]] = []
        self._last_delivered: tuple[object, tuple[Bins, Floats]] | None = None
        self._passband = lru_cache(maxsize=1024)(self._compute_passband)
        self._encoded_power = lru_cache(maxsize=1)(self._compute_encoded_power)

    def change(self, key: Key, value: Any, settle: float) -> None:
        if self._settling:
            self._catch_up()
        if settle and value is not False:
            self._settling.append((self.clock.now() + settle, key, value))
            return
        if value is False:  # switching off is immediate, and cancels switching on
            self._settling = [entry for entry in self._settling if entry[1] != key]
        self._act(key, value)

    def begin_block(self, key: int) -> None:
        self._block, self._lit, self._read, self._noted = key, 0, 0, None
        self.signal.begin_block(key)

    @property
    def block(self) -> int:
        """The key of the block being measured, which its noise is drawn from."""
        return self._block

    def source(self) -> Source:
        if self._settling:
            self._catch_up()
        return self._source or self._build_source()

    def fire(self) -> None:
        self._catch_up()
        self.signal.fire(self.acting, self.clock.now())

    def amplifier_input(self) -> float:
        return self._encoded_power(self.source())

    def note(self, averaging: float) -> None:
        source = self.source()
        if source is not self._noted:
            self._noted = source
            self._lit += 1
        if not self._sources or self._source_keys[-1] != (self._block, self._lit):
            self._sources.append(source)
            self._source_keys.append((self._block, self._lit))
        self._read += 1
        profile, index = self.acting[self._selector], len(self._sources) - 1
        self._triggers.append(
            (index, profile, self.clock.now(), averaging, self._block, self._read)
        )

    def collect(self) -> Floats:
        """(trigger, port) readings in W, for everything noted since the last call."""
        detector = self.bench.instruments["detector"]
        sources, keys, triggers = self._sources, self._source_keys, self._triggers
        self._sources, self._source_keys, self._triggers = [], [], []
        taps = np.shape(self.acting["spool", "length"])
        power = np.zeros((len(triggers), *taps, detector.ports))
        if not triggers:
            return power
        source_of, profiles, times, averaging, *trigger_keys = zip(*triggers, strict=True)
        triggers_of = defaultdict(list)
        for trigger, source in enumerate(source_of):
            triggers_of[source].append(trigger)
        for batch in batches(sources):
            if not any(sources[index].power or sources[index].pump for index in batch):
                continue
            bins, spectra = self._delivered([sources[i] for i in batch], [keys[i] for i in batch])
            by_profile = defaultdict(list)
            for row, source in enumerate(batch):
                for trigger in triggers_of[source]:
                    by_profile[id(profiles[trigger])].append((trigger, row))
            for pairs in by_profile.values():
                where, rows = np.array(pairs).T
                passband = self._passband(profiles[where[0]], bins)
                power[where] = np.einsum("t...f,pf->t...p", spectra[rows], passband)
        if self.bench.noise:
            flat = power.reshape(len(power), -1)
            flat *= self._detector_gain(np.array(times))[:, None]
        if self.bench.noise and detector.noise:
            noise = complex_normal(self.seed, "detector", np.array(trigger_keys).T, flat.shape[1])
            scale = detector.noise * np.sqrt(detector.averaging / np.array(averaging))
            flat += scale[:, None] * noise.real
        return np.asarray(power + detector.dark)

    def spectrum(self, samples: int) -> tuple[Floats, Floats, Floats]:
        """One look at the light into the selector, for an analyser that draws a trace of it.

        Returns each bin's frequency, its power with the detector's drift, and `samples` standard
        normal values for the trace's noise, which are zero on a bench without noise.
        """
        self.note(0.0)
        source, key = self._sources[-1], self._source_keys[-1]
        self._triggers.pop()
        if not self._triggers:
            self._sources, self._source_keys = [], []
        frequencies = power = np.zeros(0)
        if source.power or source.pump:
            bins, spectra = self._delivered([source], [key])
            frequencies = bins.centre + bins.spacing * np.arange(-bins.extent, bins.extent + 1)
            power = spectra[0]
        if not self.bench.noise:
            return frequencies, power, np.zeros(samples)
        noise = complex_normal(self.seed, "detector", [(self._block, self._read)], samples)
        return frequencies, power * self._detector_gain(np.array(self.clock.now())), noise[0].real

    def _delivered(self, sources: list[Source], keys: list[tuple[int, int]]) -> tuple[Bins, Floats]:
        # An emulator collects after every trigger, mostly with the same light.
        request = (sources, keys if self.bench.noise else ())
        if self._last_delivered is None or self._last_delivered[0] != request:
            self._last_delivered = (request, self.optics.delivered(*request))
        return self._last_delivered[1]

    def _detector_gain(self, times: Floats) -> Floats:
        detector = self.bench.instruments["detector"]
        start = np.angle(complex_normal(self.seed, "wander", [[0]], 1)[0, 0])
        wander = np.sin(2 * math.pi * times / detector.wander_period + start)
        return np.asarray(1 + detector.drift * times + detector.wander * wander)

    def _compute_passband(self, profile: Profile, bins: Bins) -> Floats:
        """Power transmission to each of the detector's ports."""
        passband = np.zeros((self.bench.instruments["detector"].ports, 2 * bins.extent + 1))
        selector = self.bench.instruments.get(self._selector[0])
        if selector is None:
            passband[0] = 1.0
            return passband
        for port in range(min(selector.ports, len(passband))):
            field = transmission(selector, [profile], bins, port + 1, self.seed + 1)[0]
            passband[port] = np.abs(field) ** 2
        return passband

    def _compute_encoded_power(self, source: Source) -> float:
        return float(np.sum(np.abs(self.optics.encoded([source])[1]) ** 2))

    def _catch_up(self) -> None:
        now, waiting = self.clock.now(), []
        for entry in self._settling:
            if entry[0] <= now:
                self._act(entry[1], entry[2])
            else:
                waiting.append(entry)
        self._settling = waiting

    def _act(self, key: Key, value: Any) -> None:
        self.acting[key] = value
        if key[0] not in _BEHIND_THE_SOURCE:
            self._source = None
            if self.visited is not None and self.acting["laser", "emission"]:
                self.visited.add(self._build_source())

    def _build_source(self) -> Source:
        acting = self.acting.get
        lit = acting(("laser", "emission"))
        offset = getattr(self.bench.instruments.get("laser"), "offset", 0.0)
        self._source = Source(
            frequency=LIGHT_SPEED / acting(("laser", "wavelength"), 1550e-9) + offset,
            spacing=acting(("modulator", "frequency")) or 10e9,
            depth=self.acting["modulator", "depth"] if acting(("modulator", "output")) else 0.0,
            length=self.acting["spool", "length"],
            mask=self.acting["encoder", "profile"],
            power=self.acting["laser", "power"] if lit else 0.0,
            pump=self.acting["amplifier", "power"] if acting(("amplifier", "enabled")) else 0.0,
            attenuation=acting(("attenuator", "attenuation"), 0.0),
        )
        return self._source
