"""Compiled error control: solve each field on one grid, with more steps until two passes agree.

Successive passes also sample time half a point apart. That flips the sign of whatever aliases, so
two passes agree only if the grid is wide enough too, even for a sparse spectrum that leaps over the
watched band at the grid's edge.
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .nls_simd import (
    LANES,
    Packs,
    compiled,
    conjugate,
    get_number,
    jit,
    largest,
    maximum,
    packs_at,
    phasor,
    power,
    set_number,
    times_real,
    zeros,
)
from .nls_steps import SCRATCH_SPECTRA, Stepper, prepare_steps, rk4ip_step, split_step

SOLVED, NEEDS_WIDER_GRID, SPILLS, CHAOTIC, TOO_MUCH_WORK = range(5)

WORK_SPECTRA = 4 + SCRATCH_SPECTRA
"""Spectra of working memory that `solve_fields` needs, besides one for each tap."""

# Shares of the tolerance.
_AGREEMENT = 0.7  # two passes may differ by this much
_EDGE = 0.25  # a line at the grid's edge may reach this
_NEGLIGIBLE = 0.01  # a launched line that lies beyond the grid may be this strong

_LEAST_REFINEMENT = math.sqrt(2)  # irrational, so that two passes do not share step resonances
_MOST_REFINEMENT = 3.0
_ASSUMED_ORDER = 4.0  # what both methods show at the tolerances in use
_CHAOS_REFINEMENT = 8.0  # with fewer steps, chaos may be the method's and not the field's
_ROUNDING = 1 + 2.0**-50
_MOST_POINT_STEPS = 2.0**28  # in one pass: some seconds


class Problem(NamedTuple):
    """What all fields of a batch share. Line k gains the phase (quadratic k² + cubic k³) z."""

    first_line: int
    first_kept: int
    quadratic: float
    cubic: float
    gamma: float
    loss: float
    tolerance: float
    rk4ip: bool
    fixed_steps: int  # 0 for error control


class _Pass(NamedTuple):
    stepper: Stepper
    launched: Packs
    half_point_delay: Packs
    watched: Packs  # 1 at the grid's edge, plus i for lines that must not fill
    at_taps: Packs


@compiled
def _run_pass(
    memory: _Pass,
    taps: NDArray[np.float64],
    steps: NDArray[np.float64],
    gamma: float,
    delayed: bool,
    edge_limit: float,
) -> tuple[float, float, float]:
    """Overwrite the spectra at the taps. Return the largest change, edge line and spilt line."""
    stepper = memory.stepper
    count, lines, delay = stepper.packs, stepper.lines, memory.half_point_delay
    for j in range(count):
        lines[j] = memory.launched[j] * delay[j] if delayed else memory.launched[j]
    changes = peaks = zeros()
    start = prepared = 0.0
    for tap in range(taps.size):
        step = (taps[tap] - start) / max(steps[tap], 1.0)
        if step != prepared:
            prepare_steps(stepper, step)
            prepared = step
        for index in range(int(steps[tap])):
            local_gamma = gamma * math.exp(-stepper.loss * (start + index * step))
            if stepper.rk4ip:
                rk4ip_step(stepper, local_gamma, step)
            else:
                split_step(stepper, local_gamma, step)
            for j in range(count):
                peaks = maximum(peaks, times_real(memory.watched[j], power(lines[j])))
            if largest(peaks)[0] > edge_limit**2:
                return math.inf, math.sqrt(largest(peaks)[0]), 0.0
        start = taps[tap]
        stored = memory.at_taps + tap * count
        for j in range(count):
            fresh = lines[j] * conjugate(delay[j]) if delayed else lines[j]
            changes = maximum(power(fresh - stored[j]), changes)
            stored[j] = fresh
    edge, spill = largest(peaks)
    diverged = not math.isfinite(get_number(lines, 0).real)
    return (
        math.inf if diverged else math.sqrt(largest(changes)[0]),
        math.sqrt(edge),
        math.sqrt(spill),
    )


@compiled
def _guess_steps(problem: Problem, lines: NDArray[np.complex128], rms: float, end: float) -> float:
    """Steps for the Kerr phase and the beats of the lines that matter. This sets speed only."""
    reach = -math.expm1(-problem.loss * end) / problem.loss if problem.loss else end
    kerr_phase = abs(problem.gamma) * rms**2 * reach
    lowest, highest = lines.size, 0
    for column in range(lines.size):
        if _power(lines[column]) * min(kerr_phase, 1.0) ** 2 > (problem.tolerance * rms) ** 2:
            lowest, highest = min(lowest, column), column
    half_width = max(highest - lowest, 0) / 2
    centre = problem.first_line + (lowest + highest) / 2
    curvature = (
        abs(problem.quadratic + 3 * problem.cubic * centre) + abs(problem.cubic) * half_width
    )
    beat_phase = curvature * half_width**2 * end
    steps = beat_phase / 6 + 0.6 * kerr_phase * problem.tolerance ** (-1 / 6)
    return float(6 * steps if problem.rk4ip else steps)


@compiled
def _power(number: complex) -> float:
    return number.real**2 + number.imag**2


@compiled
def _refine(
    problem: Problem,
    memory: _Pass,
    taps: NDArray[np.float64],
    steps: NDArray[np.float64],
    gamma: float,
    refinement: float,
) -> tuple[int, float]:
    """Repeat passes until two agree. Return the outcome and how far the guess was refined."""
    tolerance = problem.tolerance
    change, delayed, first = math.inf, tolerance < 0, True
    while True:
        total = 0.0
        for tap in range(taps.size):
            total += steps[tap]
        if not total * memory.stepper.packs * LANES <= _MOST_POINT_STEPS:
            return TOO_MUCH_WORK, refinement
        earlier_change = change
        change, edge, spill = _run_pass(memory, taps, steps, gamma, delayed, _EDGE * tolerance)
        if edge > _EDGE * tolerance:
            # A wider spectrum beats faster; and it may be long steps that widened it.
            return NEEDS_WIDER_GRID, refinement * (_LEAST_REFINEMENT if first else 1.0)
        factor = _LEAST_REFINEMENT
        if first:
            change, first = math.inf, False
        elif change <= _AGREEMENT * tolerance:
            return SPILLS if spill > tolerance else SOLVED, refinement
        elif spill > tolerance + 10 * change:
            return SPILLS, refinement
        else:
            if change > earlier_change / 2:
                # More steps did not help. Keep them, and see whether rounding or aliasing matters.
                if refinement >= _CHAOS_REFINEMENT:
                    nudged = _run_pass(memory, taps, steps, gamma * _ROUNDING, delayed, math.inf)
                    if tolerance < nudged[0] < math.inf:
                        return CHAOTIC, refinement
                delayed = not delayed
                aliased = _run_pass(memory, taps, steps, gamma, delayed, math.inf)[0]
                if change / 4 < aliased < math.inf:
                    return NEEDS_WIDER_GRID, refinement
            # The change measures the pass before this one, which had at least √2 times fewer steps.
            wanted = (change / (_AGREEMENT * tolerance)) ** (1 / _ASSUMED_ORDER) / _LEAST_REFINEMENT
            factor = min(max(wanted, _LEAST_REFINEMENT), _MOST_REFINEMENT)
        for tap in range(taps.size):
            steps[tap] = np.ceil(steps[tap] * factor)
        refinement *= factor
        delayed = not delayed


@compiled
def _launch(
    problem: Problem,
    lines: NDArray[np.complex128],
    rms: float,
    places: NDArray[np.int64],
    to: Packs,
) -> bool:
    """Put a field on the grid at unit power. Return whether it fits."""
    size = places.size
    for j in range(size // LANES):
        to[j] = zeros()
    for column in range(lines.size):
        line, amplitude = problem.first_line + column, lines[column] * (1 / rms)
        if -size <= 2 * line < size:
            set_number(to, places[line], amplitude)
        elif _power(amplitude) > (_NEGLIGIBLE * problem.tolerance) ** 2:
            return False
    return True


@compiled
def _root_power(lines: NDArray[np.complex128]) -> float:
    """Scaled by the largest part, so that squares cannot underflow."""
    top = total = 0.0
    for column in range(lines.size):
        top = max(top, abs(lines[column].real), abs(lines[column].imag))
    if top < 1e-300:
        return 0.0
    for column in range(lines.size):
        total += _power(lines[column] * (1 / top))
    return top * math.sqrt(total)


def _entry_point(sources: int) -> Callable[..., None]:
    """Numba's cache watches this file only, but keys on closures: so close over the others."""

    @jit(cache=True, nogil=True)
    def solve_fields(
        problem: Problem,
        taps: NDArray[np.float64],
        places: NDArray[np.int64],
        tables: NDArray[np.float64],
        work: NDArray[np.float64],
        steps: NDArray[np.float64],
        rows: NDArray[np.int64],
        lines: NDArray[np.complex128],
        results: NDArray[np.complex128],
        refinements: NDArray[np.float64],
        outcomes: NDArray[np.int64],
    ) -> None:
        """Solve some rows of `lines` on the grid whose line k lies at `places[k]`.

        `tables` packs the twiddle factors, the line numbers and the watched lines.
        """
        _ = sources
        size, count = places.size, places.size // LANES
        twiddles, free = packs_at(tables.ctypes.data), packs_at(work.ctypes.data)
        numbers, watched = twiddles + count, twiddles + 2 * count
        rates, delay, launched = free + count, free + 2 * count, free + 3 * count
        for j in range(count):
            square = power(numbers[j])
            rates[j] = square * problem.quadratic + square * numbers[j] * problem.cubic
            delay[j] = phasor(numbers[j] * (math.pi / size))
        scratch, at_taps = free + 4 * count, free + WORK_SPECTRA * count
        stepper = Stepper(count, free, rates, twiddles, scratch, problem.loss, problem.rk4ip)
        memory = _Pass(stepper, launched, delay, watched, at_taps)
        end = taps[taps.size - 1]

        for row in rows:
            rms = _root_power(lines[row])
            outcomes[row] = SOLVED
            if rms == 0:
                continue
            if not _launch(problem, lines[row], rms, places, launched):
                outcomes[row] = NEEDS_WIDER_GRID
                continue
            gamma, refinement = problem.gamma * rms**2, refinements[row]
            total = problem.fixed_steps or refinement * _guess_steps(problem, lines[row], rms, end)
            for tap in range(taps.size):
                gap = taps[tap] - (taps[tap - 1] if tap else 0.0)
                steps[tap] = max(np.ceil(total * (gap / end) * (1 - 1e-9)), 1.0) if gap else 0.0
            if problem.fixed_steps:
                _run_pass(memory, taps, steps, gamma, problem.fixed_steps < 0, math.inf)
            else:
                outcome, refinements[row] = _refine(problem, memory, taps, steps, gamma, refinement)
                outcomes[row] = outcome
                if outcome == NEEDS_WIDER_GRID:
                    continue
                if outcome != SOLVED:
                    return
            for tap in range(taps.size):
                scale = rms * math.exp(-problem.loss * taps[tap] / 2)
                for column in range(results.shape[2]):
                    line = problem.first_kept + column
                    if -size <= 2 * line < size:
                        amplitude = get_number(at_taps + tap * count, places[line])
                        results[row, tap, column] = amplitude * scale

    return solve_fields


solve_fields = _entry_point(
    zlib.crc32(
        b"".join(
            Path(__file__).with_name(f"nls_{name}.py").read_bytes()
            for name in ("simd", "fft", "steps")
        )
    )
)
