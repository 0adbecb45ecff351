"""Random numbers that depend on what they are for, not on when they are drawn."""

import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

Words = NDArray[np.uint64]


def _mix(words: Words) -> Words:
    """One round of SplitMix64."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def complex_normal(seed: int, stream: str, keys: ArrayLike, count: int) -> NDArray[np.complex128]:
    """`count` values for each row of `keys`, with standard normal real and imaginary parts.

    A row's values are a hash of the seed, the stream's name and that row alone, so batching,
    workers and resuming cannot change them.
    """
    state = _mix(_mix(np.array([seed], dtype=np.uint64)) ^ np.uint64(zlib.crc32(stream.encode())))
    for column in np.asarray(keys, dtype=np.uint64).T:
        state = _mix(state ^ column)
    words = _mix(state[:, None] ^ _mix(np.arange(count, dtype=np.uint64)))
    radius = np.sqrt(-2 * np.log(((words >> np.uint64(32)) + 0.5) / 2**32))
    angle = words.astype(np.uint32).astype(np.float32) * np.float32(2 * np.pi / 2**32)
    values = np.empty(words.shape, dtype=np.complex128)
    values.real, values.imag = radius * np.cos(angle), radius * np.sin(angle)
    return values


def generator(seed: int, stream: str, key: Sequence[int]) -> np.random.Generator:
    """Keyed like `complex_normal`, and faster where one key needs very many numbers."""
    words = np.array([seed, zlib.crc32(stream.encode()), *key], np.uint64)
    return np.random.Generator(np.random.SFC64(words.view(np.uint32)))
