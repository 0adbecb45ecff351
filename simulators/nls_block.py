"""Fourier transforms of a *block*, LANES packs of LANES numbers, without leaving the registers.

A transform goes down the block's columns, turns it, and goes down the columns again. It comes in
short parts, because the processor cannot overlap long chains of instructions.
"""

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


def _twiddle(emit: Emitter, rows: list[Any], twiddles: Any) -> list[Any]:
    return [rows[0], *map(emit.product, rows[1:], _rows(emit, twiddles)[1:])]


@operation(_types.none(PACKS, PACKS))
def columns_then_turn(emit: Emitter, block: Any, twiddles: Any) -> None:
    twiddled = _twiddle(emit, _dft(emit, _rows(emit, block)), twiddles)
    _store_rows(emit, block, _transpose(emit, twiddled))


@operation(_types.none(PACKS, PACKS))
def turn_then_columns(emit: Emitter, block: Any, twiddles: Any) -> None:
    turned = _twiddle(emit, _transpose(emit, _rows(emit, block)), twiddles)
    _store_rows(emit, block, _dft(emit, turned))


@operation(_types.none(PACKS))
def columns(emit: Emitter, block: Any) -> None:
    _store_rows(emit, block, _dft(emit, _rows(emit, block)))


@operation(_types.none(PACKS, PACKS))
def filter_columns(emit: Emitter, block: Any, factors: Any) -> None:
    """Finish one transform, multiply by the factors, conjugate, and begin the next."""
    lines = map(emit.product, _dft(emit, _rows(emit, block)), _rows(emit, factors))
    _store_rows(emit, block, _dft(emit, [conjugate(emit, row) for row in lines]))


@operation(_types.none(PACKS, PACKS, _types.float64, _types.float64))
def set_phasors(emit: Emitter, block: Any, rates: Any, distance: Any, scale: Any) -> None:
    """Fill the block with scale exp(i Re(rates) distance)."""
    spread = emit.spread(distance)
    angles = [emit.builder.fmul(emit.parts(row)[0], spread) for row in _rows(emit, rates)]
    phasors = emit.any_phasors(angles)
    _store_rows(emit, block, [emit.scale(pack, emit.spread(scale)) for pack in phasors])


@operation(_types.none(PACKS, _types.float64))
def kick_block(emit: Emitter, block: Any, strength: Any) -> None:
    """Replace the conjugate of B by B exp(i strength |B|²)."""
    powers = map(emit.power, _rows(emit, block))
    phasors = emit.mostly_small_phasors(
        [emit.builder.fmul(p, emit.spread(strength)) for p in powers]
    )
    fields = [conjugate(emit, row) for row in _rows(emit, block)]
    _store_rows(emit, block, list(map(emit.product, fields, phasors)))
