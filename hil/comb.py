"""The comb that a phase modulator makes of a laser line."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=256)
def comb_amplitudes(depth: float) -> NDArray[np.complex128]:
    """Lines -K..K of exp(i m cos θ), which are i^k J_k(m). Those beyond are under 1e-10."""
    extent = math.ceil(depth + 7 * depth ** (1 / 3)) + 4
    points = 4 * extent
    field = np.exp(1j * depth * np.cos(2 * np.pi * np.arange(points) / points))
    lines: NDArray[np.complex128] = (np.fft.fft(field) / points)[np.arange(-extent, extent + 1)]
    lines.flags.writeable = False
    return lines
