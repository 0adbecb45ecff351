"""The comb bench's light, from the laser to the selector's input, as functions of its settings."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.bench import Bench
from hil.comb import comb_amplitudes
from hil.filter_response import Bins
from hil.parts import AmplifierPart
from hil.profile import Profile
from hil.units import ratio

from .filters import transmission
from .noise import complex_normal

PLANCK = 6.62607015e-34
NOISE_PERIODS = 4  # laser noise is quoted per bin of a window this many comb periods long
NOISE_LINES = 16  # and is drawn over at least this many lines on each side
SPARE_LINES = 32  # kept on each side beyond the launched comb, for what the fibre adds
_BATCH = 1024

Floats = NDArray[np.float64]
Fields = NDArray[np.complex128]
NoiseKeys = Sequence[tuple[int, int]]
Probe = Callable[[str, Floats], None]  # hears a part's name and the (source, bin) powers into it


class Source(NamedTuple):
    """Every setting ahead of the selector."""

    frequency: float
    spacing: float
    depth: float
    length: float | tuple[float, ...]  # several are taps, and add an axis to the readings
    mask: Profile
    power: float
    pump: float  # the amplifier's output setting; zero while it is off
    attenuation: float


def batches(sources: Sequence[Source]) -> Iterator[list[int]]:
    """Positions of sources that can be propagated together."""
    groups = defaultdict(list)
    for index, source in enumerate(sources):
        groups[source[:4], source.mask.edges].append(index)
    for group in groups.values():
        size = max(_BATCH // np.size(sources[group[0]].length), 16)
        for start in range(0, len(group), size):
            yield group[start : start + size]


class CombOptics:
    def __init__(self, bench: Bench, seed: int) -> None:
        self.bench, self.seed = bench, seed
        self.parts = bench.instruments

    def encoded(
        self, sources: Sequence[Source], keys: NoiseKeys = (), probe: Probe | None = None
    ) -> tuple[Bins, Fields]:
        """The field behind the encoder. Noise is drawn from `keys`, and left out without them."""
        first = sources[0]
        power = np.array([source.power for source in sources])[:, None]
        comb = comb_amplitudes(
            first.depth * getattr(self.parts.get("modulator"), "efficiency", 1.0)
        )
        bins = Bins(first.frequency, first.spacing, len(comb) // 2)
        snr = getattr(self.parts.get("laser"), "snr", None)
        if keys and snr is not None:
            extent = NOISE_PERIODS * max(bins.extent, NOISE_LINES)
            noise = complex_normal(self.seed, "laser", keys, 2 * extent + 1)
            field = noise * np.sqrt(ratio(-snr) / 2)
            field[:, extent + NOISE_PERIODS * np.arange(-bins.extent, bins.extent + 1)] += comb
            bins = Bins(first.frequency, first.spacing / NOISE_PERIODS, extent)
        else:
            field = comb[None]
        loss = getattr(self.parts.get("modulator"), "loss", 0.0)
        field = field * np.sqrt(power * ratio(-loss))
        if probe:
            probe("modulator", power)
            probe("encoder", _power(field))
        if "encoder" in self.parts:
            masks = [source.mask for source in sources]
            field *= transmission(self.parts["encoder"], masks, bins, 1, self.seed)
        return bins, field

    def launched(
        self, sources: Sequence[Source], keys: NoiseKeys = (), probe: Probe | None = None
    ) -> tuple[Bins, Fields, Floats]:
        """The field into the fibre, and the power of the amplifier's glow in each bin."""
        fiber = self.bench.fiber
        bins, field = self.encoded(sources, keys, probe)
        bins = bins._replace(
            extent=bins.extent + SPARE_LINES * round(sources[0].spacing / bins.spacing)
        )
        glow = np.zeros((len(sources), 1))
        if "amplifier" in self.parts:
            if probe:
                probe("amplifier", _power(field))
            field, density = self._amplify(self.parts["amplifier"], sources, keys, field, bins)
            glow = density * bins.spacing
        if fiber.coupling_loss:
            field, glow = (
                field * ratio(-fiber.coupling_loss / 2),
                glow * ratio(-fiber.coupling_loss),
            )
        return bins, field, glow

    def delivered(
        self, sources: Sequence[Source], keys: NoiseKeys = (), probe: Probe | None = None
    ) -> tuple[Bins, Floats]:
        """The power in each bin at the selector's input, for one of `batches`."""
        fiber = self.bench.fiber
        bins, field, glow = self.launched(sources, keys, probe)
        if probe:
            probe("fiber", _power(field))
        length = sources[0].length
        field = self._propagate(
            field, bins, length, fiber.gamma, fiber.beta2, fiber.beta3, fiber.alpha
        )
        per_source = (-1,) + (1,) * (field.ndim - 1)
        kept = 10 ** (-fiber.loss * np.array(length)[..., None] / 10)
        power = _power(field) + glow.reshape(per_source) * kept
        if probe:
            probe("attenuator", power)
        attenuation = np.array([source.attenuation for source in sources]).reshape(per_source)
        power *= 10 ** (-(attenuation + self.bench.attenuator.loss) / 10)
        return bins, power

    def _amplify(
        self,
        part: AmplifierPart,
        sources: Sequence[Source],
        keys: NoiseKeys,
        field: Fields,
        bins: Bins,
    ) -> tuple[Fields, Floats]:
        """G = min(P_set / P_in, G0 / (1 + G0 P_in / P_sat)), then the amplifier's own Kerr length.

        Also returns its spontaneous emission, (F G - 1) h ν in W/Hz. A photodiode averages that
        over millions of periods, so it is added as power, not drawn as a field.
        """
        taken = _power(field).sum(axis=1, keepdims=True)
        output = np.array([source.pump for source in sources])[:, None]
        if keys and part.jitter:
            jitter = complex_normal(self.seed, "amplifier", keys, 1).real
            output = output * np.maximum(1 + part.jitter * jitter, 0.0)
        gain = output / np.maximum(taken, 1e-30)
        if part.gain is not None:
            small_signal = ratio(part.gain)
            load = small_signal * taken / (part.saturation or np.inf)
            gain = np.minimum(gain, small_signal / (1 + load))
        density = np.zeros_like(gain)
        if keys and part.noise_figure is not None:
            density = np.maximum(ratio(part.noise_figure) * gain - 1, 0) * PLANCK * bins.centre
        field = field * np.sqrt(gain)
        return self._propagate(field, bins, part.kerr_length, part.gamma), density

    def _propagate(
        self,
        field: Fields,
        bins: Bins,
        length: float | tuple[float, ...],
        gamma: float,
        beta2: float = 0.0,
        beta3: float = 0.0,
        loss: float = 0.0,
    ) -> Fields:
        from .nls import propagate_lines

        fiber = self.bench.fiber
        return propagate_lines(
            field,
            spacing=bins.spacing,
            keep=bins.extent,
            length=length,
            beta2=beta2,
            beta3=beta3,
            gamma=gamma,
            loss=loss,
            tolerance=fiber.tolerance,
            method=fiber.method,
        )


def _power(field: Fields) -> Floats:
    return field.real**2 + field.imag**2
