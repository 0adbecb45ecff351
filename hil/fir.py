"""What a FIR bank is told to compute, and what a bench file says about it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.parts import Part

SAMPLE_BITS = 16
TAP_BITS = 18
TAP_FRACTION_BITS = 14


class Term(NamedTuple):
    channel: int
    lag: int
    tap: float


class FirDesign(NamedTuple):
    """Output column c at time n is the sum of tap · x[n - lag, channel] over `columns[c]`."""

    columns: tuple[tuple[Term, ...], ...]

    def apply(self, samples: NDArray[Any], fixed_point: bool) -> NDArray[Any]:
        """Filter (time, channel) samples from zero history, into (time, column) sums."""
        sums = np.zeros((len(samples), len(self.columns)), np.int64 if fixed_point else np.float64)
        for column, terms in enumerate(self.columns):
            for channel, lag, tap in terms:
                weight = np.int64(round(tap * 2**TAP_FRACTION_BITS)) if fixed_point else tap
                sums[lag:, column] += weight * samples[: max(len(samples) - lag, 0), channel]
        return sums


class FirPart(Part):
    fixed_point: bool = True
