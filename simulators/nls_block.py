"""Fourier transforms of a *block*, LANES packs of LANES numbers, without leaving the registers."""

import math
from typing import Any

from llvmlite import ir
from numba import types

from .nls_simd import (
    LANES,
    PACKS,
    Emitter,
    add,
    conjugate,
    load,
    operation,
    store,
    subtract,
    times_i,
)

BLOCK = LANES * LANES

_types: Any = types


def _rows(emit: Emitter, packs: Any) -> list[Any]:
    return [load(emit, packs, ir.IntType(64)(row)) for row in range(LANES)]


def _store_rows(emit: Emitter, packs: Any, rows: list[Any]) -> None:
    for row, pack in enumerate(rows):
        store(emit, packs, ir.IntType(64)(row), pack)


def _dft(emit: Emitter, rows: list[Any]) -> list[Any]:
    """Of up to eight packs, lane by lane."""
    if len(rows) == 1:
        return rows
    sums, differences = [], []
    for k, (even, odd) in enumerate(
        zip(_dft(emit, rows[::2]), _dft(emit, rows[1::2]), strict=True)
    ):
        quarters, eighth = divmod(8 * k // len(rows), 2)  # of a turn, backwards
        if eighth:
            odd = emit.scale(subtract(emit, odd, times_i(emit, odd)), emit.constant(math.sqrt(0.5)))
        if quarters:
            odd = times_i(emit, odd)
        sums.append((subtract if quarters else add)(emit, even, odd))
        differences.append((add if quarters else subtract)(emit, even, odd))
    return sums + differences


def _transpose(emit: Emitter, packs: list[Any]) -> list[Any]:
    """Move lane j of pack i to lane i of pack j."""
    matrices = [list(vectors) for vectors in zip(*map(emit.parts, packs), strict=True)]
    for rows in matrices:
        for bit in (1 << shift for shift in range(LANES.bit_length() - 1)):
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            for row in (row for row in range(LANES) if not row & bit):
                pair = rows[row], rows[row + bit]
                rows[row], rows[row + bit] = emit.shuffle(*pair, low), emit.shuffle(*pair, high)
    return list(map(emit.join, *matrices))


def _transform(emit: Emitter, rows: list[Any], twiddles: Any) -> list[Any]:
    """Down the columns, then along the rows."""
    first, *others = _dft(emit, rows)
    turned = map(emit.product, others, _rows(emit, twiddles)[1:])
    return _dft(emit, _transpose(emit, [first, *turned]))


@operation(_types.none(PACKS, PACKS))
def transform_block(emit: Emitter, block: Any, twiddles: Any) -> None:
    _store_rows(emit, block, _transform(emit, _rows(emit, block), twiddles))


@operation(_types.none(PACKS, PACKS, PACKS))
def filter_block(emit: Emitter, block: Any, twiddles: Any, factors: Any) -> None:
    """Transform, multiply by the factors, conjugate, and transform again."""
    lines = map(emit.product, _transform(emit, _rows(emit, block), twiddles), _rows(emit, factors))
    _store_rows(emit, block, _transform(emit, [conjugate(emit, row) for row in lines], twiddles))
