"""The FIR bank's inner loop, compiled."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(cache=True, nogil=True)
def filter_rows(
    flat: NDArray[Any],
    channels: int,
    starts: NDArray[np.int64],
    offsets: NDArray[np.int64],
    taps: NDArray[Any],
    sums: NDArray[Any],
) -> None:
    """sums[n, c] = Σ taps[k] · flat[n · channels + offsets[k]], over the terms k of column c.

    Samples before the first are zero. Terms are added in order, so a row's sums do not depend on
    where in a pass it lies.
    """
    rows, columns = sums.shape
    earliest = 0
    for offset in offsets:
        earliest = min(earliest, offset)
    unsigned = np.uint64  # spares each index its test for being negative
    row = 0
    while row < rows:
        base = row * channels
        is_inside = base + earliest >= 0 and row + 4 <= rows
        for column in range(columns):
            a = b = c = d = taps.dtype.type(0)
            terms = range(unsigned(starts[column]), unsigned(starts[column + 1]))
            if is_inside:  # four rows at once share each tap, and their additions overlap
                for term in terms:
                    tap, at = taps[term], base + offsets[term]
                    a += tap * flat[unsigned(at)]
                    b += tap * flat[unsigned(at + channels)]
                    c += tap * flat[unsigned(at + 2 * channels)]
                    d += tap * flat[unsigned(at + 3 * channels)]
                sums[unsigned(row + 1), column] = b
                sums[unsigned(row + 2), column] = c
                sums[unsigned(row + 3), column] = d
            else:
                for term in terms:
                    if base + offsets[term] >= 0:
                        a += taps[term] * flat[base + offsets[term]]
            sums[unsigned(row), column] = a
        row += 4 if is_inside else 1
