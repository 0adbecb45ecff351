"""Compiled steps along the fibre: the splitting method and RK4IP, on one field's packed spectrum.

Loss is taken out by A = B exp(-αz/2), so the lines b of the field B obey

    db/dz = i rates b + i γ exp(-αz) DFT(|B|² B)

where `rates` is each line's dispersive phase per metre.
"""

import math
from typing import NamedTuple

from .nls_fft import filter_field, to_lines, to_time
from .nls_simd import LANES, Packs, compiled, conjugate, inlined, phasor, power, times_i, times_real

# Blanes and Moan, J. Comput. Appl. Math. 142 (2002) 313: the sixth-order splitting SRKN11b.
# A step alternates twelve Kerr kicks with eleven dispersive drifts, symmetric about its middle.
_KICKS = (
    0.0414649985182624,
    0.198128671918067,
    -0.0400061921041533,
    0.0752539843015807,
    -0.0115113874206879,
)
_DRIFTS = (
    0.123229775946271,
    0.290553797799558,
    -0.127049212625417,
    -0.246331761062075,
    0.357208872795928,
)
_KICKS_TO_MIDDLE = (*_KICKS, 0.5 - sum(_KICKS))
_DRIFTS_TO_MIDDLE = (*_DRIFTS, 1 - 2 * sum(_DRIFTS))
SCRATCH_SPECTRA = len(_DRIFTS_TO_MIDDLE)


class Stepper(NamedTuple):
    """What a step works with. `packs` is the length of each spectrum."""

    packs: int
    lines: Packs
    rates: Packs
    twiddles: Packs
    scratch: Packs
    loss: float
    rk4ip: bool


@compiled
def prepare_steps(stepper: Stepper, step: float) -> None:
    """Tabulate the dispersion factors for this step. A drift's also undo the transform's gain."""
    count = stepper.packs
    scale = 1.0 if stepper.rk4ip else 1 / (count * LANES)
    for stage in range(1 if stepper.rk4ip else len(_DRIFTS_TO_MIDDLE)):
        distance = step * (0.5 if stepper.rk4ip else _DRIFTS_TO_MIDDLE[stage])
        for j in range(count):
            stepper.scratch[stage * count + j] = phasor(stepper.rates[j] * distance) * scale


@inlined
def _kick(conjugated: Packs, count: int, strength: float) -> None:
    """Replace the conjugate of B by B exp(i strength |B|²)."""
    for j in range(count):
        conjugated[j] = conjugate(conjugated[j]) * phasor(power(conjugated[j]) * strength)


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
    count, lines = stepper.packs, stepper.lines
    last = 2 * len(_DRIFTS_TO_MIDDLE) - 2
    _to_conjugated_field(stepper, lines)
    distance = (step + open_step) * _KICKS_TO_MIDDLE[0]
    for stage in range(last + 1):
        _kick(lines, count, gamma * distance)
        if stage < last:
            drift = min(stage, last - stage)
            filter_field(lines, count, stepper.twiddles, stepper.scratch + drift * count)
            distance = step * _KICKS_TO_MIDDLE[min(stage + 1, last - stage)]
            if stepper.loss:
                gamma *= math.exp(-stepper.loss * step * _DRIFTS_TO_MIDDLE[drift])
    to_lines(lines, count, stepper.twiddles)
    for j in range(count):
        lines[j] = lines[j] * stepper.scratch[j]


@compiled
def close_step(stepper: Stepper, gamma: float, open_step: float) -> None:
    """Give the kick that `split_step` left open."""
    count, lines = stepper.packs, stepper.lines
    _to_conjugated_field(stepper, lines)
    _kick(lines, count, gamma * open_step * _KICKS_TO_MIDDLE[0])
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
