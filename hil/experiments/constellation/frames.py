"""From symbols at any scale, offset and rotation to the standard scale, with no sent data."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.experiments.constellation.densities import IDEAL, POWER, Mixtures, Symbols, grid_variance

Modulation = Literal["16qam", "other"]

KEPT_ROTATION = 0.1  # rad: less is an impairment, and stays in the density
_OUTLIER = 2.5  # times the distance from the centre within which 90 % of the symbols lie
_LEAST_CONTRAST = 0.1  # exp(-π²σ²/2) for 16QAM: this is an SNR of 10.3 dB
_FEWEST_CLUSTERS = 13  # QPSK fills 4, 8PSK 8 and a ring 12
_SHARED_WITHIN = 5.0  # standard errors

NOT_16QAM = (
    "no 4 × 4 grid of clusters can be found: the modulation is not 16QAM, or its SNR is under"
    " about 10 dB, or timing and carrier phase have not been recovered; for another format, train"
    " an image compressor with 'modulation: other' under 'data'"
)


class Frames(NamedTuple):
    """For each constellation, symbols = gain · standard symbols + offset."""

    gain: Symbols
    offset: Symbols
    recognised: NDArray[np.bool_]  # as having the modulation asked for

    def standard(self, symbols: Symbols) -> Symbols:
        return np.asarray((symbols - self.offset[:, None]) / self.gain[:, None])


def find_frames(symbols: Symbols, modulation: Modulation = "16qam") -> Frames:
    """Constellations whose frames agree within their noise get the same one."""
    found = [_frame(row.astype(np.complex128), modulation) for row in symbols]
    own = Frames(*map(np.array, zip(*found, strict=True)))
    gain, offset = _median(own.gain), _median(own.offset)
    distance = np.hypot(abs(own.offset - offset), np.sqrt(POWER) * abs(own.gain - gain))
    error = abs(own.gain) * np.sqrt(grid_variance(own.standard(symbols)) / symbols.shape[1])
    alike = own.recognised & (distance < _SHARED_WITHIN * error)
    return own._replace(
        gain=np.where(alike, gain, own.gain), offset=np.where(alike, offset, own.offset)
    )


def empty_clusters(mixtures: Mixtures) -> NDArray[np.intp]:
    """How many clusters of each hold under a tenth of an even share."""
    return np.asarray(np.count_nonzero(mixtures.weights < 0.1 / 16, axis=1))


def common_turns(mixtures: Mixtures) -> NDArray[np.intp]:
    """The quarter-turns after which the constellations look most alike.

    Ideal 16QAM looks the same after a turn, so a blind receiver may give any of the four.
    """
    looks = np.array([_distortion(mixtures.turned(quarters)) for quarters in range(4)])
    # An arbitrary pattern to start from, so that the result does not depend on how they came.
    pattern = np.sin(np.arange(looks.shape[2]) ** 2)
    for _ in range(20):
        turns = (looks @ pattern).argmax(axis=0)
        pattern = looks[turns, np.arange(len(turns))].mean(axis=0)
    return np.asarray(turns)


def _distortion(mixtures: Mixtures) -> NDArray[np.float64]:
    """Weights, centres and shapes, in units of their noise. A turn keeps this vector's length."""
    w, _, _, ii, iq, qq = np.moveaxis(mixtures.parameters, -1, 0)
    spread = ii + qq
    shift = (mixtures.means - IDEAL) / np.sqrt(spread / 2)
    size = np.log(spread) - np.log(spread).mean(axis=1, keepdims=True)
    return np.hstack(
        [16 * w - 1, shift.real, shift.imag, size, (ii - qq) / spread, 2 * iq / spread]
    )


def _median(values: Symbols) -> complex:
    return complex(np.median(values.real), np.median(values.imag))


def _frame(symbols: Symbols, modulation: Modulation) -> tuple[complex, complex, bool]:
    from hil.experiments.constellation.kernels import fit_frame

    middle = _median(symbols)
    distances = abs(symbols - middle)
    radius = float(np.partition(distances, most := len(symbols) * 9 // 10)[most])
    points = (symbols[distances <= _OUTLIER * radius] - middle) / (radius or 1)
    centre, scale = points.mean(), points.std() / np.sqrt(POWER)
    if not scale:
        return complex(distances.max() or 1), middle, False
    points = (points - centre) / scale
    gain, offset = complex(radius * scale), complex(middle + radius * centre)
    if modulation == "other":
        return gain, offset, True

    # The mean fourth power of 16QAM is real and negative.
    rotation = np.exp(0.25j * np.angle(-np.square(np.square(points)).sum()))
    points /= rotation
    # Scaling to a power of 10 counts the noise as signal, which shrinks the grid.
    stretch, shift = fit_frame(points.real.copy(), points.imag.copy(), *grid_variance(points[None]))
    if not _is_16qam((points - shift) / stretch):
        return gain, offset, False
    gain, offset = gain * rotation * stretch, offset + gain * rotation * shift
    return (gain if abs(np.angle(gain)) > KEPT_ROTATION else complex(abs(gain))), offset, True


def _contrast(points: Symbols) -> float:
    """1 if I and Q are always odd whole numbers, and 0 if they are spread evenly."""
    return float(-np.cos(np.pi * points.astype(np.complex64).view(np.float32)).mean())


def _is_16qam(points: Symbols) -> bool:
    # Rings have some contrast too, but as much along the diagonals, where a grid has none.
    contrast = _contrast(points) - max(_contrast(points * np.sqrt(1j)), 0)
    i, q = np.clip(np.array([points.real, points.imag]) / 2 + 2, 0, 3).astype(int)
    filled = np.count_nonzero(np.bincount(4 * i + q) > 0.1 * len(points) / 16)
    return bool(contrast > _LEAST_CONTRAST and filled >= _FEWEST_CLUSTERS)
