"""Compiled error control: solve each field on one grid, with more steps until two passes agree.

Successive passes also sample time half a point apart. That flips the sign of whatever aliases, so
two passes agree only if the grid is wide enough too, even for a sparse spectrum that leaps over the
watched band at the grid's edge.
"""

import math
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .nls_methods import MOST_DISTINCT_DRIFTS, RK4IP
from .nls_pass import (
    CHAOTIC,
    NEEDS_WIDER_GRID,
    SOLVED,
    SPILLS,
    Course,
    Problem,
    leap_beyond_grid,
    plan_survey,
    run_pass,
    survey_pass,
)
from .nls_simd import (
    LANES,
    Packs,
    compiled,
    get_number,
    inlined,
    jit,
    packs_at,
    phasor,
    power,
    set_number,
    zeros,
)
from .nls_steps import Stepper

WORK_SPECTRA = 4 + MOST_DISTINCT_DRIFTS
"""Spectra of working memory that `solve_fields` needs, besides one for each tap."""

# Shares of the tolerance.
_AGREEMENT = np.array([0.8, 0.6, 0.6, 0.8])  # two passes of each method may differ by this much
_SPARSE_AGREEMENT = 0.2  # with few lines to compare, they agree by chance more often
_EDGE = 0.25  # a line at the grid's edge may reach this
_NEGLIGIBLE = 0.01  # a launched line that lies beyond the grid may be this strong

# No simple fraction, so that two passes do not share step resonances; and large enough that its
# powers round up to different numbers of steps.
_LEAST_REFINEMENT = 1.47
_MOST_REFINEMENT = 3.0
_ASSUMED_ORDER = np.array([4.0, 2.0, 2.0, 4.0])  # what each method shows at the tolerances in use
_CHAOS_REFINEMENT = 8.0  # with fewer steps, chaos may be the method's and not the field's
_ROUNDING = 1 + 2.0**-50


@compiled
def _refine(course: Course, caution: float, sparse: bool) -> tuple[int, float]:
    """Repeat passes until two agree. Return the outcome and the multiple of steps it came to."""
    tolerance = course.problem.tolerance
    edge_limit = _EDGE * tolerance
    if leap_beyond_grid(course, course.launched) > edge_limit:
        return NEEDS_WIDER_GRID, 1.0
    course = plan_survey(course, caution)
    method = course.stepper.method
    agreed_change = tolerance * (_SPARSE_AGREEMENT if sparse else _AGREEMENT[method])
    outcome = survey_pass(course, caution, edge_limit)
    if outcome == NEEDS_WIDER_GRID and method == RK4IP:
        return outcome, _LEAST_REFINEMENT  # steps that are too long fill any grid: RK4 is unstable
    shifts, refinement = 0.0, 1.0
    change, factor = math.inf, _LEAST_REFINEMENT
    while outcome == SOLVED:
        earlier_change, shifts = change, shifts + 1
        outcome, change, spill = run_pass(course, 0.0, refinement * factor, shifts, edge_limit)
        if outcome != SOLVED:
            break
        refinement *= factor
        agreed = change <= agreed_change
        spill_limit = tolerance if agreed else tolerance + 10 * change
        if (
            spill > spill_limit
            and run_pass(course, 0.0, refinement, shifts, math.inf)[2] > spill_limit
        ):
            return SPILLS, refinement
        if agreed:
            last = course.at_taps + (course.taps.size - 1) * course.stepper.packs
            leaps = sparse and leap_beyond_grid(course, last) > edge_limit
            return NEEDS_WIDER_GRID if leaps else SOLVED, refinement
        if change > earlier_change / 2:
            # More steps did not help. Keep them, and see whether rounding or aliasing matters.
            if caution * refinement >= _CHAOS_REFINEMENT:
                nudged = _with_gamma(course, course.gamma * _ROUNDING)
                if tolerance < run_pass(nudged, 0.0, refinement, shifts, math.inf)[1] < math.inf:
                    return CHAOTIC, refinement
            shifts += 1
            if change / 4 < run_pass(course, 0.0, refinement, shifts, math.inf)[1] < math.inf:
                return NEEDS_WIDER_GRID, refinement
        # The change is the error of the earlier pass, which is a refinement behind.
        wanted = math.pow(change / agreed_change, 1 / _ASSUMED_ORDER[method]) / factor
        factor = min(max(wanted, _LEAST_REFINEMENT), _MOST_REFINEMENT)
    return outcome, refinement


@compiled
def _with_gamma(course: Course, gamma: float) -> Course:
    return Course(course.problem, course.stepper, gamma, *course[3:])


@inlined
def _power(number: complex) -> float:
    return float(number.real * number.real + number.imag * number.imag)


@inlined
def _scaled(number: complex, factor: float) -> complex:
    """Numba would make the factor complex first."""
    return complex(number.real * factor, number.imag * factor)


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
        line, amplitude = problem.first_line + column, _scaled(lines[column], 1 / rms)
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
        total += _power(_scaled(lines[column], 1 / top))
    return top * math.sqrt(total)


@compiled
def _is_sparse(lines: NDArray[np.complex128], faint: float) -> bool:
    """Whether a third or more of the lines between the outermost two are faint."""
    first = last = filled = 0
    for column in range(lines.size):
        if abs(lines[column].real) + abs(lines[column].imag) > faint:
            first, last, filled = first if filled else column, column, filled + 1
    return 3 * filled <= 2 * (last - first + 1)


def _entry_point(sources: int) -> Callable[..., None]:
    """Numba's cache watches this file only, but keys on closures: so close over the others."""

    @jit(cache=True, nogil=True)
    def solve_fields(
        problem: Problem,
        taps: NDArray[np.float64],
        places: NDArray[np.int64],
        tables: NDArray[np.float64],
        work: NDArray[np.float64],
        notes: NDArray[np.float64],
        rows: NDArray[np.int64],
        lines: NDArray[np.complex128],
        results: NDArray[np.complex128],
        cautions: NDArray[np.float64],
        outcomes: NDArray[np.int64],
    ) -> None:
        """Solve some rows of `lines` on the grid whose line k lies at `places[k]`.

        `tables` packs the twiddle factors, the line numbers, the watched lines and the extents.
        `cautions` carries what a field has shown of its need for steps on to a wider grid.
        """
        _ = sources
        size, count = places.size, places.size // LANES
        twiddles, free = packs_at(tables.ctypes.data), packs_at(work.ctypes.data)
        numbers, watched, extents = twiddles + count, twiddles + 2 * count, twiddles + 3 * count
        rates, delay, launched = free + count, free + 2 * count, free + 3 * count
        for j in range(count):
            square = power(numbers[j])
            rates[j] = square * problem.quadratic + square * numbers[j] * problem.cubic
            delay[j] = phasor(numbers[j] * (math.pi / size))
        scratch, at_taps = free + 4 * count, free + WORK_SPECTRA * count
        stepper = Stepper(count, free, rates, twiddles, scratch, problem.loss, problem.method)
        spectra = launched, delay, watched, extents, at_taps

        for row in rows:
            rms = _root_power(lines[row])
            outcomes[row] = SOLVED
            if rms == 0:
                continue
            if not _launch(problem, lines[row], rms, places, launched):
                outcomes[row] = NEEDS_WIDER_GRID
                continue
            course = Course(problem, stepper, problem.gamma * rms**2, *spectra, taps, notes)
            if problem.fixed_steps:
                notes[0, 1], notes[1, 0] = problem.fixed_steps / taps[taps.size - 1], math.inf
                run_pass(course, 0.0, 1.0, 0.0, math.inf)
            else:
                sparse = _is_sparse(lines[row], problem.tolerance * rms)
                outcome, refinement = _refine(course, cautions[row], sparse)
                outcomes[row] = outcome
                cautions[row] *= refinement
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
                        results[row, tap, column] = _scaled(amplitude, scale)

    return solve_fields


solve_fields = _entry_point(
    zlib.crc32(
        b"".join(
            Path(__file__).with_name(f"nls_{name}.py").read_bytes()
            for name in ("simd", "block", "fft", "methods", "steps", "pass")
        )
    )
)
