"""Compiled in-place Fourier transforms of 64 or more points, a power of two, held in packs.

The two directions share one scrambled order of the lines, so nothing is ever sorted back. Both have
the kernel exp(-2πikn/N) and no scaling: the caller conjugates around `to_time`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .nls_simd import LANES, Pack, Packs, compiled, inlined, times_i, transpose

BLOCK = LANES * LANES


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
    return np.exp(-2j * np.pi * np.concatenate(turns), dtype=np.complex128)


@inlined
def _dft4(a: Pack, b: Pack, c: Pack, d: Pack) -> tuple[Pack, ...]:
    even, odd = a - c, times_i(b - d)
    return (a + c) + (b + d), even - odd, (a + c) - (b + d), even + odd


@inlined
def _dft8(x: tuple[Pack, ...]) -> tuple[Pack, ...]:
    e0, e1, e2, e3 = _dft4(x[0], x[2], x[4], x[6])
    o0, o1, o2, o3 = _dft4(x[1], x[3], x[5], x[7])
    o1 = (o1 - times_i(o1)) * math.sqrt(0.5)
    o2 = times_i(o2)
    o3 = (o3 + times_i(o3)) * math.sqrt(0.5)
    return e0 + o0, e1 + o1, e2 - o2, e3 - o3, e0 - o0, e1 - o1, e2 + o2, e3 + o3


@inlined
def _dft64(x: Packs, w: Packs) -> None:
    """Transform 64 points in place as an 8 x 8 matrix, without leaving the registers."""
    y0, y1, y2, y3, y4, y5, y6, y7 = _dft8((x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]))
    y = (y0, y1 * w[1], y2 * w[2], y3 * w[3], y4 * w[4], y5 * w[5], y6 * w[6], y7 * w[7])
    x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7] = _dft8(transpose(y))


@compiled
def to_lines(x: Packs, count: int, twiddles: Packs) -> None:
    """The DFT of `count` packs by decimation in frequency, down to blocks of 64 points."""
    span = count
    while span >= 4 * LANES:
        q = span >> 2
        for start in range(0, count, span):
            for j in range(q):
                y, w1, w2 = x + (start + j), twiddles[2 * q + j], twiddles[q + j]
                a, b, c, d = _dft4(y[0], y[q], y[2 * q], y[3 * q])
                y[0], y[q], y[2 * q], y[3 * q] = a, c * w2, b * w1, d * (w1 * w2)
        span = q
    for start in range(0, count, span):
        y = x + start
        if span > LANES:
            for j in range(LANES):
                a, b = y[j], y[j + LANES]
                y[j], y[j + LANES] = a + b, (a - b) * twiddles[LANES + j]
        for block in range(0, span, LANES):
            _dft64(y + block, twiddles)


@compiled
def to_time(x: Packs, count: int, twiddles: Packs) -> None:
    """The same DFT by decimation in time: it takes the order that `to_lines` leaves."""
    span = count
    while span >= 4 * LANES:
        span >>= 2
    for start in range(0, count, span):
        y = x + start
        for block in range(0, span, LANES):
            _dft64(y + block, twiddles)
        if span > LANES:
            for j in range(LANES):
                a, b = y[j], y[j + LANES] * twiddles[LANES + j]
                y[j], y[j + LANES] = a + b, a - b
    while span < count:
        q, span = span, 4 * span
        for start in range(0, count, span):
            for j in range(q):
                y, w1, w2 = x + (start + j), twiddles[2 * q + j], twiddles[q + j]
                y[0], y[q], y[2 * q], y[3 * q] = _dft4(
                    y[0], y[2 * q] * w1, y[q] * w2, y[3 * q] * (w1 * w2)
                )
