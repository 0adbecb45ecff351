"""Compiled steps along the fibre: splitting methods and RK4IP, on one field's packed spectrum.

Loss is taken out by A = B exp(-αz/2), so the lines b of the field B obey

    db/dz = i rates b + i γ exp(-αz) DFT(|B|² B)

where `rates` is each line's dispersive phase per metre.
"""

import math
from typing import NamedTuple

from .nls_block import kick_block, set_phasors
from .nls_fft import filter_field, to_lines, to_time
from .nls_methods import DISTINCT_DRIFTS, DRIFTS, KICKS, RK4IP
from .nls_simd import LANES, Packs, compiled, conjugate, inlined, power, times_i, times_real


class Stepper(NamedTuple):
    """What a step works with. `packs` is the length of each spectrum."""

    packs: int
    lines: Packs
    rates: Packs
    twiddles: Packs
    scratch: Packs
    loss: float
    method: int


@compiled
def prepare_steps(stepper: Stepper, step: float) -> None:
    """Tabulate the dispersion factors for this step. A drift's also undo the transform's gain."""
    count, rk4ip = stepper.packs, stepper.method == RK4IP
    scale = 1.0 if rk4ip else 1 / (count * LANES)
    for stage in range(1 if rk4ip else DISTINCT_DRIFTS[stepper.method]):
        distance = step * (0.5 if rk4ip else DRIFTS[stepper.method, stage])
        for j in range(0, count, LANES):
            set_phasors(stepper.scratch + (stage * count + j), stepper.rates + j, distance, scale)


@inlined
def _kick(conjugated: Packs, count: int, strength: float) -> None:
    """Replace the conjugate of B by B exp(i strength |B|²)."""
    for start in range(0, count, LANES):
        kick_block(conjugated + start, strength)


@inlined
def _to_conjugated_field(stepper: Stepper, lines: Packs) -> None:
    for j in range(stepper.packs):
        lines[j] = conjugate(lines[j])
    to_time(lines, stepper.packs, stepper.twiddles)


@compiled
def split_step(stepper: Stepper, gamma: float, step: float, open_step: float) -> None:
    """Alternate the exact flows B exp(iγ|B|²h) and b exp(i rates h).

    The last kick is left open, to be given with the next step's first or by `close_step`.
    `open_step` is the length of the step before, if that is still open, and otherwise zero.
    """
    count, lines, method = stepper.packs, stepper.lines, stepper.method
    last = 2 * DISTINCT_DRIFTS[method] - 2
    _to_conjugated_field(stepper, lines)
    distance = (step + open_step) * KICKS[method, 0]
    for stage in range(last + 1):
        _kick(lines, count, gamma * distance)
        if stage < last:
            drift = min(stage, last - stage)
            filter_field(lines, count, stepper.twiddles, stepper.scratch + drift * count)
            distance = step * KICKS[method, min(stage + 1, last - stage)]
            if stepper.loss:
                gamma *= math.exp(-stepper.loss * step * DRIFTS[method, drift])
    to_lines(lines, count, stepper.twiddles)
    for j in range(count):
        lines[j] = lines[j] * stepper.scratch[j]


@compiled
def close_step(stepper: Stepper, gamma: float, open_step: float) -> None:
    """Give the kick that `split_step` left open."""
    count, lines = stepper.packs, stepper.lines
    _to_conjugated_field(stepper, lines)
    _kick(lines, count, gamma * open_step * KICKS[stepper.method, 0])
    to_lines(lines, count, stepper.twiddles)
    for j in range(count):
        lines[j] = lines[j] * (1 / (count * LANES))


@compiled
def kerr_term(stepper: Stepper, lines: Packs, strength: float) -> None:
    """Replace b by i strength DFT(|B|² B)."""
    count = stepper.packs
    _to_conjugated_field(stepper, lines)
    for j in range(count):
        weights = power(lines[j]) * (strength / (count * LANES))
        lines[j] = times_i(times_real(conjugate(lines[j]), weights))
    to_lines(lines, count, stepper.twiddles)


@compiled
def rk4ip_step(stepper: Stepper, gamma: float, step: float) -> None:
    """Classical Runge-Kutta in the interaction picture of the step's middle."""
    count, lines, half_drift = stepper.packs, stepper.lines, stepper.scratch
    slope, middle = half_drift + count, half_drift + 2 * count
    decay = math.exp(-stepper.loss * step / 2)
    for j in range(count):
        slope[j] = lines[j]
    kerr_term(stepper, slope, gamma * step)
    for j in range(count):
        middle[j], first = lines[j] * half_drift[j], slope[j] * half_drift[j]
        lines[j], slope[j] = middle[j] + first * (1 / 6), middle[j] + first * 0.5
    for reach in (0.5, 1.0):
        kerr_term(stepper, slope, gamma * decay * step)
        for j in range(count):
            lines[j], slope[j] = lines[j] + slope[j] * (1 / 3), middle[j] + slope[j] * reach
    for j in range(count):
        slope[j] = slope[j] * half_drift[j]
    kerr_term(stepper, slope, gamma * decay**2 * step)
    for j in range(count):
        lines[j] = lines[j] * half_drift[j] + slope[j] * (1 / 6)
