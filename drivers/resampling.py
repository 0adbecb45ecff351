"""From the instants at which a scope sampled to those that were asked for."""

import math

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
    side = reach(step)
    nodes = range(1 - side, side + 1)
    weights = [(-1) ** index * math.comb(len(nodes) - 1, index) for index in range(len(nodes))]
    result = np.empty(count)
    for start in range(0, count, _CHUNK):
        position = first + step * np.arange(start, min(start + _CHUNK, count))
        below = position.astype(np.intp)
        fraction = np.maximum(position - below, _OFF_NODE)
        total, norm = np.zeros((2, len(position)))
        for node, weight in zip(nodes, weights, strict=True):
            share = weight / (fraction - node)  # the barycentric form
            total += share * samples[below + node]
            norm += share
        result[start : start + _CHUNK] = total / norm
    return result
