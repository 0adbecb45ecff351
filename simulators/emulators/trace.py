"""The trace that a grating spectrum analyser draws of the light at its input."""

import math

import numpy as np
from numpy.typing import NDArray

from hil.units import LIGHT_SPEED, ratio

from ..light_path import LightPath

Floats = NDArray[np.float64]
_REACH = 4  # resolutions; the instrument function is below 1e-21 further out


def draw_trace(path: LightPath, wavelengths: Floats, resolution: float) -> Floats:
    """P(λ) = Σ_k P_k exp(-π ((λ - λ_k) / resolution)²) in W, on an even, ascending axis.

    A line's peak is its power, and so is its integral over the resolution. The dark offset and
    the noise are spread so that a band one comb spacing wide gets the figures of the bench file.
    """
    part = path.bench.instruments["detector"]
    frequencies, powers, noise = path.spectrum(len(wavelengths))
    centres = LIGHT_SPEED / (frequencies - part.offset)
    starts = np.searchsorted(wavelengths, centres - _REACH * resolution)
    stops = np.searchsorted(wavelengths, centres + _REACH * resolution)
    trace = np.zeros_like(wavelengths)
    for line in np.flatnonzero(stops > starts):
        near = slice(starts[line], stops[line])
        away = (wavelengths[near] - centres[line]) / resolution
        trace[near] += powers[line] * ratio(-part.loss) * np.exp(-math.pi * away**2)
    slot = path.source().spacing * wavelengths**2 / LIGHT_SPEED
    step = wavelengths[1] - wavelengths[0] or resolution
    floor = part.dark / slot + part.noise * noise / np.sqrt(slot * step)
    return np.asarray(trace + floor * resolution)
