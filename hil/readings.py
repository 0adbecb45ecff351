"""Readings of one stage, in the order they were taken."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Readings(NamedTuple):
    """One entry per trigger along each array's first axis."""

    values: NDArray[Any]
    time: NDArray[np.float64]  # bench seconds since the run began
    block: NDArray[np.int64]  # for a reference, the block that follows it
    reference: NDArray[np.bool_]
    stretch: NDArray[np.int32]  # goes up at each resume or recovery

    def select(self, which: Any) -> "Readings":
        return Readings(*(column[which] for column in self))

    def before(self, block: int) -> "Readings":
        """What was taken ahead of `block`, its opening reference included."""
        return self.select(self.block - self.reference < block)

    def blocks(self) -> "Readings":
        return self.select(~self.reference)

    def references(self) -> "Readings":
        return self.select(self.reference)

    def grouped(self, triggers: int) -> "Readings":
        """One entry per block of so many triggers. Its values and times gain a second axis."""
        return self.select(slice(None, None, triggers))._replace(
            values=self.values.reshape(-1, triggers, *self.values.shape[1:]),
            time=self.time.reshape(-1, triggers),
        )

    @classmethod
    def join(cls, parts: Sequence["Readings"]) -> "Readings":
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))
