"""Compiled in-place Fourier transforms of 64 or more points, a power of two, held in packs.

The two directions share one scrambled order of the lines, so nothing is ever sorted back. Both have
the kernel exp(-2πikn/N) and no scaling: `to_time` takes conjugated lines to the conjugated
field. Long transforms go depth first, so that most passes find their data in the nearest cache.
"""

import numpy as np
from numpy.typing import NDArray

from .nls_block import BLOCK, columns, columns_then_turn, filter_columns, turn_then_columns
from .nls_simd import LANES, Pack, Packs, compiled, inlined, times_i

_LEAF = 64 // LANES  # packs whose blocks are transformed side by side
# With so many packs, passes of radix 4 alone lead to a block.
_RADIX_4_COUNTS = sum(LANES * 4**n for n in range(14))


def line_order(size: int) -> NDArray[np.int64]:
    """The number of the line, from -size/2 up, that `to_lines` leaves at each place."""
    blocks = np.zeros(1, np.int64)
    while blocks.size * BLOCK < size:
        blocks = np.concatenate([2 * blocks, 2 * blocks + 1])
    bins = np.add.outer(blocks, blocks.size * np.arange(BLOCK)).ravel()
    return np.where(bins < size // 2, bins, bins - size)


def twiddle_factors(size: int) -> NDArray[np.complex128]:
    """Those of one block, then for each longer span n the n/2 factors exp(-2πij/n)."""
    turns = [np.outer(np.arange(LANES), np.arange(LANES)).ravel() / BLOCK]
    while (half := sum(map(len, turns))) < size:
        turns.append(np.arange(half) / (2 * half))
    return np.asarray(np.exp(-2j * np.pi * np.concatenate(turns)), np.complex128)


@inlined
def _dft4(a: Pack, b: Pack, c: Pack, d: Pack) -> tuple[Pack, ...]:
    even, odd = a - c, times_i(b - d)
    return (a + c) + (b + d), even - odd, (a + c) - (b + d), even + odd


@inlined
def _split(x: Packs, count: int, twiddles: Packs, start: int) -> None:
    """Decimate in frequency every span that begins in the leaf at `start`."""
    span = count
    while span >= 4 * LANES:
        q = span >> 2
        if start & (span - 1) == 0:
            for j in range(q):
                y, w1, w2 = x + (start + j), twiddles[2 * q + j], twiddles[q + j]
                a, b, c, d = _dft4(y[0], y[q], y[2 * q], y[3 * q])
                y[0], y[q], y[2 * q], y[3 * q] = a, c * w2, b * w1, d * (w1 * w2)
        span = q
    if span > LANES:
        for pair in range(start + (start & LANES), start + _LEAF, 2 * LANES):
            y = x + pair
            for j in range(LANES):
                a, b = y[j], y[j + LANES]
                y[j], y[j + LANES] = a + b, (a - b) * twiddles[LANES + j]


@inlined
def _merge(x: Packs, count: int, twiddles: Packs, end: int) -> None:
    """Decimate in time every span that finishes in the leaf before `end`."""
    q = LANES
    if count & _RADIX_4_COUNTS == 0:
        q = 2 * LANES
        for pair_end in range(end - (end & LANES), end - _LEAF, -q):
            y = x + (pair_end - q)
            for j in range(LANES):
                a, b = y[j], y[j + LANES] * twiddles[LANES + j]
                y[j], y[j + LANES] = a + b, a - b
    while end & (4 * q - 1) == 0:
        for j in range(q):
            y, w1, w2 = x + (end - 4 * q + j), twiddles[2 * q + j], twiddles[q + j]
            y[0], y[q], y[2 * q], y[3 * q] = _dft4(
                y[0], y[2 * q] * w1, y[q] * w2, y[3 * q] * (w1 * w2)
            )
        q *= 4


@inlined
def _transform_blocks(leaf: Packs, twiddles: Packs) -> None:
    for block in range(0, _LEAF, LANES):
        columns_then_turn(leaf + block, twiddles)
    for block in range(0, _LEAF, LANES):
        columns(leaf + block)


@compiled
def to_lines(x: Packs, count: int, twiddles: Packs) -> None:
    """Transform `count` packs from natural into scrambled order."""
    for start in range(0, count, _LEAF):
        _split(x, count, twiddles, start)
        _transform_blocks(x + start, twiddles)


@compiled
def to_time(x: Packs, count: int, twiddles: Packs) -> None:
    """Transform `count` packs from scrambled into natural order."""
    for start in range(0, count, _LEAF):
        _transform_blocks(x + start, twiddles)
        _merge(x, count, twiddles, start + _LEAF)


@compiled
def filter_field(x: Packs, count: int, twiddles: Packs, factors: Packs) -> None:
    """`to_lines`, times the factors, conjugate and `to_time`, in one sweep through memory."""
    for start in range(0, count, _LEAF):
        _split(x, count, twiddles, start)
        for block in range(start, start + _LEAF, LANES):
            columns_then_turn(x + block, twiddles)
        for block in range(start, start + _LEAF, LANES):
            filter_columns(x + block, factors + block)
        for block in range(start, start + _LEAF, LANES):
            turn_then_columns(x + block, twiddles)
        _merge(x, count, twiddles, start + _LEAF)
