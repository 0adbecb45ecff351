"""Compiled in-place Fourier transforms of 64 or more points, a power of two, held in packs.

The two directions share one scrambled order of the lines, so nothing is ever sorted back. Both have
the kernel exp(-2πikn/N) and no scaling: `to_time` takes conjugated lines to the conjugated
field. Long transforms go depth first, so that most passes find their data in the nearest cache.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .nls_simd import LANES, Pack, Packs, compiled, conjugate, inlined, times_i, transpose

BLOCK = LANES * LANES
Block = tuple[Pack, ...]

_ODD_POWERS_OF_TWO = 0x2AAAAAAA  # with so many packs, passes of radix 4 alone lead to a block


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
def _dft8(x: Block) -> Block:
    e0, e1, e2, e3 = _dft4(x[0], x[2], x[4], x[6])
    o0, o1, o2, o3 = _dft4(x[1], x[3], x[5], x[7])
    o1 = (o1 - times_i(o1)) * math.sqrt(0.5)
    o2 = times_i(o2)
    o3 = (o3 + times_i(o3)) * math.sqrt(0.5)
    return e0 + o0, e1 + o1, e2 - o2, e3 - o3, e0 - o0, e1 - o1, e2 + o2, e3 + o3


@inlined
def _load(x: Packs) -> Block:
    return x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7]


@inlined
def _store(x: Packs, block: Block) -> None:
    x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7] = block


@inlined
def _dft64(block: Block, w: Packs) -> Block:
    """Transform 64 points as an 8 x 8 matrix, without leaving the registers."""
    a, b, c, d, e, f, g, h = _dft8(block)
    turned = (a, b * w[1], c * w[2], d * w[3], e * w[4], f * w[5], g * w[6], h * w[7])
    return _dft8(transpose(turned))


@inlined
def _split(x: Packs, count: int, twiddles: Packs, start: int) -> None:
    """Decimate in frequency every span that begins with the block at `start`."""
    span = count
    while span >= 4 * LANES:
        q = span >> 2
        if start & (span - 1) == 0:
            for j in range(q):
                y, w1, w2 = x + (start + j), twiddles[2 * q + j], twiddles[q + j]
                a, b, c, d = _dft4(y[0], y[q], y[2 * q], y[3 * q])
                y[0], y[q], y[2 * q], y[3 * q] = a, c * w2, b * w1, d * (w1 * w2)
        span = q
    if span > LANES and start & LANES == 0:
        y = x + start
        for j in range(LANES):
            a, b = y[j], y[j + LANES]
            y[j], y[j + LANES] = a + b, (a - b) * twiddles[LANES + j]


@inlined
def _merge(x: Packs, count: int, twiddles: Packs, end: int) -> None:
    """Decimate in time every span that finishes with the block before `end`."""
    q = LANES
    if count & _ODD_POWERS_OF_TWO == 0:
        q = 2 * LANES
        if end & LANES == 0:
            y = x + (end - q)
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


@compiled
def to_lines(x: Packs, count: int, twiddles: Packs) -> None:
    """Transform `count` packs from natural into scrambled order."""
    for start in range(0, count, LANES):
        _split(x, count, twiddles, start)
        _store(x + start, _dft64(_load(x + start), twiddles))


@compiled
def to_time(x: Packs, count: int, twiddles: Packs) -> None:
    """Transform `count` packs from scrambled into natural order."""
    for start in range(0, count, LANES):
        _store(x + start, _dft64(_load(x + start), twiddles))
        _merge(x, count, twiddles, start + LANES)


@compiled
def filter_field(x: Packs, count: int, twiddles: Packs, factors: Packs) -> None:
    """`to_lines`, times the factors, conjugate and `to_time`, in one sweep through memory."""
    for start in range(0, count, LANES):
        _split(x, count, twiddles, start)
        a, b, c, d, e, f, g, h = _dft64(_load(x + start), twiddles)
        w = factors + start
        low = conjugate(a * w[0]), conjugate(b * w[1]), conjugate(c * w[2]), conjugate(d * w[3])
        high = conjugate(e * w[4]), conjugate(f * w[5]), conjugate(g * w[6]), conjugate(h * w[7])
        _store(x + start, _dft64(low + high, twiddles))
        _merge(x, count, twiddles, start + LANES)
