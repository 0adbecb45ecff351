"""The field transmission of a programmable spectral filter."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.parts import AnalyserPart, FilterPart
from hil.profile import Profile
from hil.units import ratio

_FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
_TIE_BREAK = 1e3  # Hz; a bin that lies exactly on an edge belongs to the band above
_erf = np.frompyfunc(math.erf, 1, 1)


class Bins(NamedTuple):
    """Optical frequencies `centre + k * spacing` for k = -extent..extent."""

    centre: float
    spacing: float
    extent: int


def transmission(
    part: FilterPart, profiles: Sequence[Profile], bins: Bins, port: int = 1
) -> NDArray[np.complex128]:
    """T(f) = Σ_b t_b [Φ((high_b - f)/σ) - Φ((low_b - f)/σ)], for profiles that share edges.

    That is the mask blurred by the filter's Gaussian resolution. Blocked bands, and those sent to
    other ports, leak at the extinction ratio. Returns (profile, bin), insertion loss included.
    """
    attenuation = np.array([(*profile.attenuation, profile.outside) for profile in profiles])
    phase = np.array([(*profile.phase, 0.0) for profile in profiles])
    passed = np.array([(*profile.port, 1) for profile in profiles]) == port
    if part.max_attenuation is not None:
        passed &= attenuation <= part.max_attenuation
    leak = 0.0 if part.extinction is None else ratio(-part.extinction / 2)
    bands = np.maximum(passed * 10 ** (-attenuation / 20), leak) * np.exp(1j * phase * passed)
    shares = band_shares(part, profiles[0].edges, bins)
    # einsum, unlike BLAS, adds in one order whatever the batch's size.
    if isinstance(part, AnalyserPart):
        field = np.sqrt(np.einsum("pb,bf->pf", np.abs(bands) ** 2, shares) + 0j)
    else:
        field = np.einsum("pb,bf->pf", bands, shares)
    return np.asarray(ratio(-part.loss / 2) * field)


def band_shares(part: FilterPart, edges: tuple[float, ...], bins: Bins) -> NDArray[np.float64]:
    """How much of each band, and last of the outside, each bin sees."""
    return _shares(
        edges, bins._replace(centre=bins.centre - part.offset), part.grid, part.resolution
    )


@lru_cache(maxsize=512)
def _shares(
    edges: tuple[float, ...], bins: Bins, grid: float, resolution: float
) -> NDArray[np.float64]:
    cuts = np.array(edges)
    if grid:
        # A pixel follows the band that holds its centre, so edges fall halfway between pixels.
        cuts = (np.ceil(cuts / grid) - 0.5) * grid
    above = (cuts - bins.centre)[:, None] - np.arange(-bins.extent, bins.extent + 1) * bins.spacing
    if resolution:
        scaled = above * (_FWHM_PER_SIGMA / resolution / math.sqrt(2))
        below_edge = 0.5 + 0.5 * np.asarray(_erf(scaled), dtype=np.float64)
    else:
        below_edge = (above > _TIE_BREAK).astype(np.float64)
    inside = np.diff(below_edge, axis=0)
    return np.vstack([inside, 1 - inside.sum(axis=0)])
