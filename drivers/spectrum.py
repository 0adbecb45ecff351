"""From a spectrum analyser's trace to the power on each port of a profile."""

import numpy as np
from numpy.typing import NDArray

from hil.profile import Profile
from hil.units import LIGHT_SPEED, ratio

Floats = NDArray[np.float64]


def port_powers(
    wavelengths: Floats, levels: Floats, resolution: float, profile: Profile, ports: int
) -> Floats:
    """P = ∫ level(λ) dλ / resolution over each band, since a level is the W in one resolution."""
    areas = np.diff(wavelengths) * (levels[1:] + levels[:-1]) / (2 * resolution)
    powers = np.zeros(ports)
    for band in profile.bands():
        # Each interval counts by its share in the band. Differences of one running sum would
        # lose a weak line beside a strong one to rounding.
        inside = np.clip(wavelengths, LIGHT_SPEED / band.high, LIGHT_SPEED / band.low)
        shares = np.diff(inside) / np.diff(wavelengths)
        powers[band.port - 1] += ratio(-band.attenuation) * float(np.sum(shares * areas))
    return powers
