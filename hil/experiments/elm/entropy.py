"""The paper's three Shannon entropies, each relative to the unencoded comb at the fibre's input.

Logarithms are natural, and t runs over four periods of the comb.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from hil.comb import comb_amplitudes
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.protocol import Comb

Spectra = NDArray[np.complex128]

WINDOW_PERIODS = 4
LINE_FLOOR = 10**-9.5  # of P0, added to both line powers
PHASE_POINTS = 4096  # in a period: the phase wraps, and its reference has zeros
POWER_POINTS = 256


def power_entropy(spectra: Spectra, extent: int, comb: Comb) -> Floats:
    """E_pow = -∫ |A|² log(|A|² / P0) dt in J, from spectra over lines -extent..extent."""
    power = np.abs(_at_midpoints(spectra, extent, POWER_POINTS)) ** 2
    return _integral(-xlogy(power, power / comb.power), comb)


def phase_entropy(spectra: Spectra, extent: int, comb: Comb) -> Floats:
    """E_phase = -∫ φ² log(φ² / φ_unm²) dt in rad² s, with angles in (-π, π]."""
    phase = np.angle(_at_midpoints(spectra, extent, PHASE_POINTS)) ** 2
    periods = _periods(spectra, extent)
    clock = math.tau * periods * (np.arange(phase.shape[-1]) + 0.5) / phase.shape[-1]
    unencoded = np.angle(np.exp(1j * comb.depth * np.cos(clock))) ** 2
    return _integral(-xlogy(phase, phase / unencoded), comb)


def spectral_entropy(power: Floats, comb: Comb) -> Floats:
    """E_spec = -Σ P_k log(P_k / P_k,unm) in W, from the powers of the central lines."""
    extent, share = power.shape[-1] // 2, np.abs(comb_amplitudes(comb.depth)) ** 2
    centre = len(share) // 2 + extent
    unencoded = comb.power * (np.pad(share, extent)[centre - extent : centre + extent + 1])
    floor = LINE_FLOOR * comb.power
    power = np.maximum(power, 0) + floor  # dark subtraction can leave a reading below zero
    return np.asarray(-np.sum(power * np.log(power / (unencoded + floor)), axis=-1))


def _periods(spectra: Spectra, extent: int) -> int:
    return int(spectra.shape[-1] // (2 * extent))


def _at_midpoints(spectra: Spectra, extent: int, least: int) -> Spectra:
    """The field between the points of an even grid, on which φ_unm would be zero."""
    points = _periods(spectra, extent) * max(least, 1 << (4 * extent - 1).bit_length())
    numbers = np.arange(spectra.shape[-1]) - spectra.shape[-1] // 2
    padded = np.zeros((*spectra.shape[:-1], points), np.complex128)
    padded[..., numbers] = spectra * np.exp(1j * math.pi * numbers / points)
    return np.fft.ifft(padded, norm="forward")


def _integral(density: Floats, comb: Comb) -> Floats:
    return np.asarray(density.mean(axis=-1) * WINDOW_PERIODS / comb.spacing)
