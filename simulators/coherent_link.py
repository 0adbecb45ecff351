"""A coherent link: I/Q modulator, amplified spans on the NLS solver, and homodyne monitors.

Time travels with the carrier, so the fibre's own latency does not appear.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.errors import InputError
from hil.link_parts import walk_off
from hil.units import LIGHT_SPEED, ratio

from .comb_optics import PLANCK, Fields
from .nls import propagate_lines
from .noise import generator
from .shots import Floats, Shot

MAX_WINDOW = 2**22  # samples

# With these, finer steps move the SNR by hundredths of a dB.
_BEAT_PER_STEP = 4.0  # rad, between the carrier and the two edges of the band
_KERR_PER_STEP = 0.005  # rad
_LOSS_PER_STEP = 0.185  # of power, in nepers


class Passage(NamedTuple):
    """What shots must share to be propagated as one batch."""

    size: int  # of the periodic window, in samples
    rate: float
    steps: int
    first_span: float
    attenuation: float
    frequency: float


class CoherentLink:
    def __init__(self, bench: Bench, seed: int) -> None:
        assert bench.link
        self.bench, self.link, self.fiber, self.seed = bench, bench.link, bench.fiber, seed

    def respond(self, shots: Sequence[Shot]) -> Sequence[Floats]:
        records = [np.zeros((2 * len(self.link.monitored), shot.points)) for shot in shots]
        batches = defaultdict(list)
        for shot, record in zip(shots, records, strict=True):
            if shot.settings["laser", "emission"]:  # it is the monitors' local oscillator too
                field = self._launched(shot)
                batches[self._passage(shot, field)].append((shot, field, record))
        for passage, batch in batches.items():
            fired, fields, filled = zip(*batch, strict=True)
            for monitor, lines in enumerate(self._monitored(passage, fired, fields)):
                for shot, spectrum, record in zip(fired, lines, filled, strict=True):
                    volts = _sampled(spectrum * self.link.volts(1.0), shot)
                    record[2 * monitor], record[2 * monitor + 1] = volts.real, volts.imag
        return records

    def _launched(self, shot: Shot) -> Fields:
        """In √W, at the generator's samples."""
        power = shot.settings["laser", "power"] * ratio(-self.link.modulator_loss)
        drive = shot.volts[0] + 1j * (shot.volts[1] if len(shot.volts) > 1 else 0.0)
        return np.asarray(drive * (math.sqrt(power) / self.link.drive))

    def _passage(self, shot: Shot, field: Fields) -> Passage:
        link, fiber, settings = self.link, self.fiber, shot.settings
        first_span = settings["spool", "length"]
        attenuation = settings.get(("attenuator", "attenuation"), 0.0)
        edge = band_edge(field, shot.rate)

        # What dispersion throws beyond the burst must not wrap round into the record.
        distance = first_span + (link.spans - 1) * fiber.length
        end = max(field.size / shot.rate, shot.start + shot.points / shot.record_rate)
        samples = (end - min(shot.start, 0.0) + walk_off(fiber, distance, edge)) * shot.rate
        if samples > MAX_WINDOW:
            raise InputError(
                f"the link's simulation holds {MAX_WINDOW:,} samples, and this shot with its delay"
                f" and dispersion needs {samples:,.0f}; send fewer symbols"
            )

        longest = max(first_span, fiber.length)
        effective = -math.expm1(-fiber.alpha * longest) / fiber.alpha if fiber.alpha else longest
        level = max(1.0, *link.levels(fiber, first_span, attenuation))
        kerr = fiber.gamma * level * np.vdot(field, field).real / field.size * effective
        beat = math.tau * edge * walk_off(fiber, longest, edge)
        wanted = (
            beat / _BEAT_PER_STEP,
            kerr / _KERR_PER_STEP,
            fiber.alpha * longest / _LOSS_PER_STEP,
        )
        return Passage(
            size=max(1 << math.ceil(math.log2(samples)), 64),
            rate=shot.rate,
            steps=link.steps or math.ceil(max(*wanted, 1)),
            first_span=first_span,
            attenuation=attenuation,
            frequency=LIGHT_SPEED / settings["laser", "wavelength"],
        )

    def _monitored(
        self, passage: Passage, shots: Sequence[Shot], fields: Sequence[Fields]
    ) -> Iterator[Fields]:
        """The (shot, line) amplitudes at each monitor in turn, over lines -K..K."""
        link, fiber = self.link, self.fiber
        spectra = [np.fft.fft(field, passage.size, norm="forward") for field in fields]
        lines = np.fft.fftshift(spectra, axes=-1)[:, 1:]
        gain = link.amplifier_gain(fiber)
        sources = [self._noise_sources(passage, shot) for shot in shots]
        for span in range(1, link.spans + 1):
            lines = propagate_lines(
                lines,
                spacing=passage.rate / passage.size,
                keep=lines.shape[1] // 2,
                length=passage.first_span if span == 1 else fiber.length,
                beta2=fiber.beta2,
                beta3=fiber.beta3,
                gamma=fiber.gamma,
                loss=fiber.alpha,
                method="strang",
                steps=passage.steps,
            )
            lines *= math.sqrt(gain * ratio(-passage.attenuation if span == 1 else 0.0))
            for parts, own in zip(lines.view(np.float64), sources, strict=True):
                for rms, random in own:
                    parts += rms * random.standard_normal(parts.size, np.float32)
            if span in link.monitored:
                yield lines

    def _noise_sources(
        self, passage: Passage, shot: Shot
    ) -> list[tuple[float, np.random.Generator]]:
        """For one part of a line. An amplifier adds (G F - 1) h ν / 2 W/Hz in one polarisation."""
        link = self.link
        if not self.bench.noise or link.noise_figure is None:
            return []
        excess = max(link.amplifier_gain(self.fiber) * ratio(link.noise_figure) - 1, 0.0)
        power = excess * PLANCK * passage.frequency / 2 * passage.rate / passage.size
        waveform = np.ascontiguousarray(shot.settings["generator", "waveform"].array)
        return [
            (math.sqrt(share * power / 2), generator(self.seed, stream, key))
            for share, stream, key in (
                (1 - link.frozen_noise, "link", shot.key),
                (link.frozen_noise, "link, frozen", [zlib.crc32(waveform.data)]),
            )
            if share
        ]


def band_edge(field: NDArray[np.inexact], rate: float) -> float:
    """Half the width, in Hz, of a flat spectrum with this field's rms width."""
    power = np.abs(np.fft.fft(field, 1 << field.size.bit_length())) ** 2
    moment = power @ np.fft.fftfreq(power.size, 1 / rate) ** 2
    return math.sqrt(3 * moment / power.sum()) if moment else 0.0


def _sampled(lines: Fields, shot: Shot) -> Fields:
    """The periodic field with lines -K..K, at the record's times."""
    size, half = lines.size + 1, lines.size // 2
    turns_a_point = shot.rate / (size * shot.record_rate)
    if shot.start:
        turns = shot.start * shot.rate / size
        lines = lines * np.exp(1j * math.tau * turns * np.arange(-half, half + 1))
    if shot.record_rate == shot.rate:
        in_fft_order = np.concatenate([lines[half:], [0], lines[:half]])
        return np.fft.ifft(in_fft_order, norm="forward")[: shot.points]
    from scipy.signal import czt

    from_lowest = czt(lines, shot.points, np.exp(1j * math.tau * turns_a_point))
    back = np.exp(-1j * math.tau * turns_a_point * half * np.arange(shot.points))
    return np.asarray(from_lowest * back)
