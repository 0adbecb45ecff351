"""Undoing the blur between neighbouring lines, on a bench whose filters are calibrated."""

import numpy as np
from numpy.typing import NDArray

from hil.filter_response import Bins, band_shares, transmission
from hil.parts import FilterPart
from hil.profile import Profile
from hil.units import ratio

Floats = NDArray[np.float64]


class Predistortion:
    """Slot transmissions that a blurring encoder turns into the wanted mask, times `headroom`.

    A line between two blocked slots gets less than its own slot's transmission, so the whole mask
    is scaled down until such a line can still be reached.
    """

    def __init__(self, part: FilterPart, layout: Profile, lines: Bins) -> None:
        shares = band_shares(part, layout.edges, lines)
        self._inverse, self._from_outside = np.linalg.inv(shares[:-1]), shares[-1]
        self.headroom = float(1 / np.maximum(self._inverse, 0).sum(axis=0).max())

    def __call__(self, mask: Floats) -> Floats:
        return np.asarray(
            np.clip(self.headroom * (mask - self._from_outside) @ self._inverse, 0, 1)
        )


def unmixing(part: FilterPart, selections: list[Profile], lines: Bins) -> Floats:
    """The matrix that takes each line's neighbours, and its own slot's loss, out of readings."""
    mixing = np.array(
        [
            np.abs(transmission(part, [profile], lines, port)[0]) ** 2
            for profile in selections
            for port in profile.port
        ]
    )
    # What leaks from further away is too uncertain to subtract from a weak line.
    neighbours = np.triu(np.tril(mixing, 1), -1) * ratio(part.loss)
    return np.asarray(np.linalg.inv(neighbours).T)
