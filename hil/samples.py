"""An array as the value of a setting."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Samples:
    """Read-only, and equal to another with the same content, so that it is not sent twice."""

    __slots__ = ("array",)

    def __init__(self, values: ArrayLike) -> None:
        self.array: NDArray[Any] = np.asarray(values).view()
        self.array.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Samples) and np.array_equal(self.array, other.array)

    def __hash__(self) -> int:
        return hash(self.array.shape)

    def __repr__(self) -> str:
        digest = hashlib.sha256(self.array.tobytes()).hexdigest()[:12]
        return f"{self.array.dtype}{list(self.array.shape)} with SHA-256 {digest}"

    def tolist(self) -> str:
        """What a run stores of it, among its settings."""
        return repr(self)
