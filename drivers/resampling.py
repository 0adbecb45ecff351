"""From the instants at which a scope sampled to those that were asked for."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_CHUNK = 1 << 14  # points that fit in the processor's cache
_OFF_NODE = 1e-12


def reach(oversampling: float) -> int:
    """How many samples to use on each side.

    With m of them, a tone of f cycles a sample is off by about sin(πf)^2m / √(πm). This keeps that
    under 1e-3 up to the asked rate's Nyquist frequency at twofold oversampling or more, and is no
    longer than that takes, so that a step in the signal disturbs few points.
    """
    return max(math.ceil(16 / oversampling), 2)


def resample(samples: Floats, first: float, step: float, count: int) -> Floats:
    """Lagrange interpolation at positions `first + k step`; a NaN spreads to those that use it.

    The positions must lie `reach(step)` samples inside both ends.
    """
    result = np.empty(count)
    for start in range(0, count, _CHUNK):
        position = first + step * np.arange(start, min(start + _CHUNK, count))
        below = position.astype(np.intp)
        total, norm = np.zeros((2, len(position)))
        for node, share in _shares(position - below, reach(step)):
            total += share * samples[below + node]
            norm += share
        result[start : start + _CHUNK] = total / norm
    return result


def noise_gain(step: float) -> float:
    """What `resample` leaves of the rms of white noise, over all positions between samples."""
    shares = np.array([share for _, share in _shares(np.arange(0.5, 16) / 16, reach(step))])
    return math.sqrt(np.mean((shares**2).sum(axis=0) / shares.sum(axis=0) ** 2))


def _shares(fraction: Floats, side: int) -> Iterator[tuple[int, Floats]]:
    """Each neighbour's weight in the barycentric form, which is yet to be divided by their sum."""
    fraction = np.maximum(fraction, _OFF_NODE)
    for index, node in enumerate(range(1 - side, side + 1)):
        yield node, (-1) ** index * math.comb(2 * side - 1, index) / (fraction - node)
