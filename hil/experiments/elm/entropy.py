"""The paper's three Shannon entropies, each relative to the unencoded comb at the fibre's input.

Logarithms are natural, and t runs over four periods of the comb.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from hil.comb import comb_amplitudes
from hil.errors import HilError
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.protocol import Comb

Spectra = NDArray[np.complex128]

EXTENT = 128  # lines on each side, in the spectra that the field is rebuilt from
WINDOW_PERIODS = 4
LINE_FLOOR = 10**-9.5  # of P0, added to both line powers
_POWER_POINTS = 4 * EXTENT  # in a period
_PHASE_POINTS = 4096  # the phase wraps, and its reference has zeros
_MOST_AT_EDGE = 1e-4  # of the power, in the outer eighth of the lines
_AT_ONCE = 16  # spectra; their samples in time take far more memory than their lines


def power_entropy(spectra: Spectra, comb: Comb) -> Floats:
    """E_pow = -∫ |A|² log(|A|² / P0) dt in J, from spectra over lines -EXTENT..EXTENT."""

    def density(field: Spectra) -> Floats:
        return _density(np.abs(field) ** 2, comb.power)

    return _integral(density, spectra, _POWER_POINTS, comb)


def phase_entropy(spectra: Spectra, comb: Comb) -> Floats:
    """E_phase = -∫ φ² log(φ² / φ_unm²) dt in rad² s, with angles in (-π, π]."""
    clock = math.tau * (np.arange(_periods(spectra) * _PHASE_POINTS) + 0.5) / _PHASE_POINTS
    unencoded = np.angle(np.exp(1j * comb.depth * np.cos(clock))) ** 2

    def density(field: Spectra) -> Floats:
        return _density(np.angle(field) ** 2, unencoded)

    return _integral(density, spectra, _PHASE_POINTS, comb)


def spectral_entropy(power: Floats, comb: Comb) -> Floats:
    """E_spec = -Σ P_k log(P_k / P_k,unm) in W, from the powers of the central lines."""
    floor = LINE_FLOOR * comb.power
    power = np.maximum(power, 0) + floor  # dark subtraction can leave a reading below zero
    return np.asarray(_density(power, unencoded_power(comb, power.shape[-1]) + floor).sum(axis=-1))


def unencoded_power(comb: Comb, lines: int) -> Floats:
    return central(np.pad(comb.power * np.abs(comb_amplitudes(comb.depth)) ** 2, lines), lines)


def central(values: Floats, lines: int) -> Floats:
    unread = (values.shape[-1] - lines) // 2
    return values[..., unread : unread + lines]


def line_powers(spectra: Spectra) -> Floats:
    """The comb's lines, without the bins of noise between them."""
    return np.abs(spectra[..., :: _periods(spectra)]) ** 2


def _density(value: Floats, reference: Floats | float) -> Floats:
    return -value * np.log(np.where(value > 0, value / reference, 1.0))


def _periods(spectra: Spectra) -> int:
    return int(spectra.shape[-1] // (2 * EXTENT))


def _integral(
    density: Callable[[Spectra], Floats], spectra: Spectra, per_period: int, comb: Comb
) -> Floats:
    """By the midpoint rule: on the points of an even grid, φ_unm would be zero."""
    flat, points = spectra.reshape(-1, spectra.shape[-1]), _periods(spectra) * per_period
    numbers = np.arange(flat.shape[1]) - flat.shape[1] // 2
    power = np.abs(flat) ** 2
    edge = power[:, np.abs(numbers) > 7 / 8 * numbers[-1]].sum(axis=1)
    if (edge > _MOST_AT_EDGE * power.sum(axis=1)).any():
        raise HilError(
            f"the spectrum outgrows the {2 * EXTENT + 1} lines that the entropies are computed"
            " from; lower the power or the depth, or shorten the fibre"
        )
    delay, means = np.exp(1j * math.pi * numbers / points), []
    for start in range(0, len(flat), _AT_ONCE):
        lines = flat[start : start + _AT_ONCE]
        padded = np.zeros((len(lines), points), np.complex128)
        padded[:, numbers] = lines * delay
        means.append(density(np.fft.ifft(padded, norm="forward")).mean(axis=1))
    mean: Floats = np.concatenate(means).reshape(spectra.shape[:-1])
    return mean * WINDOW_PERIODS / comb.spacing
