"""Undoing slow changes of gain, from the references measured between blocks."""

import numpy as np
from numpy.typing import NDArray

from hil.readings import Readings


def relative_gain(blocks: Readings, references: Readings) -> NDArray[np.float64]:
    """The bench's gain at each of `blocks.time`, relative to that at the first reference.

    Both are grouped by block and have the dark level removed. The gain is interpolated in time,
    but never across a resume, where it may have jumped.
    """
    light = references.values.reshape(*references.time.shape, -1).sum(axis=2)
    totals = light.sum(axis=1)
    # Nearly all of a reference's light is in a few readings, so those say when it was taken.
    moments = (light * references.time).sum(axis=1) / totals
    gain = np.ones(blocks.time.shape)
    for stretch in np.unique(references.stretch):
        known, wanted = references.stretch == stretch, blocks.stretch == stretch
        gain[wanted] = np.interp(blocks.time[wanted], moments[known], totals[known] / totals[0])
    return gain
