"""One compiled pass of one field along the fibre, in steps that shorten as its spectrum widens.

The first pass surveys the fibre: it notes where more steps per metre are needed. Later passes
follow those notes with a multiple of the steps. The survey sets the speed and never the accuracy.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .nls_methods import KICKS_A_STEP, LOBATTO, RK4IP, SIXTH_ORDER
from .nls_simd import (
    LANES,
    Packs,
    compiled,
    conjugate,
    get_number,
    largest,
    maximum,
    phasor,
    power,
    times_real,
    where_above,
    zeros,
)
from .nls_steps import Stepper, close_step, kerr_term, prepare_steps, rk4ip_step, split_step

SOLVED, NEEDS_WIDER_GRID, SPILLS, CHAOTIC, TOO_MUCH_WORK, _FALSE_START = range(6)

MOST_NOTES = 128
_MOST_POINT_STEPS = 2.0**28  # in one pass: some seconds
_MOST_GROWTH = 100.0  # rad; more would mistake rounding errors for mixing products

# Fitted for speed on combs and data signals. Arrays have a value for each method.
_BEAT_PER_STEP = np.array(
    [11.0, 31.0, 4.0, 1.25]
)  # rad, of the outermost line whose mixing matters
_STEPS_PER_KERR_RADIAN = np.array([0.13, 0.13, 2.0, 1.12])  # times tolerance^(-1/6)
_WEAK_KERR_PHASE = 0.1  # rad
_CREATED_SHARE = 0.8  # of the steps that lines yet to be created ask for
_OVERSTEP = 2.0  # a step that proves this much too long has spoilt the survey
_NOTEWORTHY = 1.3  # a rise in steps per metre that is worth new dispersion tables


class Problem(NamedTuple):
    """What all fields of a batch share. Line k gains the phase (quadratic k² + cubic k³) z."""

    first_line: int
    first_kept: int
    quadratic: float
    cubic: float
    gamma: float
    loss: float
    tolerance: float
    method: int
    fixed_steps: int  # 0 for error control


class Course(NamedTuple):
    """One field on one grid, at unit power. The spectra are as long as the stepper's."""

    problem: Problem
    stepper: Stepper
    gamma: float
    launched: Packs
    half_point_delay: Packs
    watched: Packs  # 1 at the grid's edge, plus i for lines that must stay empty
    extents: Packs  # (size + k) + i (size - k), whose maxima give the outermost lines
    at_taps: Packs
    taps: NDArray[np.float64]
    notes: NDArray[np.float64]  # rows of (from where, steps per metre), ending with an infinity


@compiled
def _kerr_phase(course: Course) -> float:
    """γ P L_eff over the whole fibre."""
    end, loss = course.taps[course.taps.size - 1], course.problem.loss
    return abs(course.gamma) * (-math.expm1(-loss * end) / loss if loss else float(end))


@compiled
def _commutator(stepper: Stepper, lines: Packs, factors: Packs) -> float:
    """The most that a line of the Kerr term depends on whether the factors come before or after.

    Leaves the Kerr term in the stepper's lines.
    """
    plain, turned = stepper.lines, stepper.scratch
    for j in range(stepper.packs):
        plain[j], turned[j] = lines[j], lines[j] * factors[j]
    kerr_term(stepper, plain, 1.0)
    kerr_term(stepper, turned, 1.0)
    differences = zeros()
    for j in range(stepper.packs):
        differences = maximum(differences, power(plain[j] * factors[j] - turned[j]))
    return math.sqrt(largest(differences)[0])


@compiled
def leap_beyond_grid(course: Course, lines: Packs) -> float:
    """How strong a mixing product of these lines could grow beyond the grid, if phase-matched.

    Its alias may stay faint, because dispersion treats that as another line. Leaves the Kerr term
    in the stepper's lines.
    """
    aliased = _commutator(course.stepper, lines, course.half_point_delay) / 2
    return aliased * min(_kerr_phase(course), _MOST_GROWTH)


@compiled
def _steps_per_metre(course: Course, lines: Packs) -> float:
    """Enough to follow the Kerr phase, and the beats between the lines that matter."""
    problem, count, method = course.problem, course.stepper.packs, course.stepper.method
    end, kerr_phase = course.taps[course.taps.size - 1], _kerr_phase(course)
    faint = (problem.tolerance / min(kerr_phase, 1.0)) ** 2
    outermost = zeros()
    for j in range(count):
        outermost = maximum(outermost, where_above(course.extents[j], power(lines[j]), faint))
    up, down = largest(outermost)
    half_width, centre = max((up + down) / 2 - count * LANES, 0.0), (up - down) / 2
    curvature = abs(problem.quadratic + 3 * problem.cubic * centre)
    beat = (curvature + abs(problem.cubic) * half_width) * half_width**2
    kerr_steps = _STEPS_PER_KERR_RADIAN[method] * kerr_phase * math.pow(problem.tolerance, -1 / 6)
    density: float = beat / _BEAT_PER_STEP[method] + kerr_steps / end
    return density


@compiled
def _first_steps_per_metre(course: Course) -> float:
    """The lines that the Kerr term, in the stepper's lines, is about to create matter at once."""
    coming = _CREATED_SHARE * _steps_per_metre(course, course.stepper.lines)
    return max(coming, _steps_per_metre(course, course.launched))


@compiled
def _second_order_steps_per_metre(course: Course, nudge: float) -> float:
    """Kicks h apart err by less than h² times the Kerr term's slope times the Kerr phase."""
    stepper = course.stepper
    factors = stepper.scratch + stepper.packs
    for j in range(stepper.packs):
        factors[j] = phasor(stepper.rates[j] * nudge)
    slope = abs(course.gamma) * _commutator(stepper, course.launched, factors) / nudge
    return math.sqrt(slope * _kerr_phase(course) / course.problem.tolerance) / KICKS_A_STEP


@compiled
def plan_survey(course: Course, caution: float) -> Course:
    """Note the first steps per metre, for the splitting that needs the fewest.

    A weak Kerr effect on a wide spectrum asks for a good quadrature of the beats, and for no high
    order. The stepper's lines must hold the Kerr term of the launched field.
    """
    density = _first_steps_per_metre(course)
    if course.stepper.method == SIXTH_ORDER and _kerr_phase(course) < _WEAK_KERR_PHASE:
        stepper = Stepper(*course.stepper[:-1], LOBATTO)
        weak = Course(course.problem, stepper, *course[2:])
        for_beats = _first_steps_per_metre(weak)
        needed = max(for_beats, _second_order_steps_per_metre(weak, 1e-3 / density))
        if needed < density:
            course, density = weak, needed
    course.notes[0, 1] = caution * density
    return course


@compiled
def survey_pass(course: Course, caution: float, edge_limit: float) -> int:
    """Make the first pass and its notes, with `caution` times the steps that the spectrum asks."""
    outcome = _FALSE_START
    while outcome == _FALSE_START:
        course.notes[1, 0] = math.inf
        outcome = run_pass(course, caution, 1.0, 0.0, edge_limit)[0]
    return outcome


@compiled
def run_pass(
    course: Course, survey: float, refinement: float, shifts: float, edge_limit: float
) -> tuple[int, float, float]:
    """Overwrite the spectra at the taps. Return the outcome, largest change and largest spill.

    A `survey` other than zero adds notes, of that multiple of the steps that the spectrum asks for.
    Time is sampled half a point later if `shifts` is odd. Without an `edge_limit` the pass only
    repeats another, and then watches closed steps: an open kick exaggerates the outer lines.
    """
    stepper, notes = course.stepper, course.notes
    count, lines, delay = stepper.packs, stepper.lines, course.half_point_delay
    delayed = shifts % 2 == 1
    for j in range(count):
        lines[j] = course.launched[j] * delay[j] if delayed else course.launched[j]
    changes = peaks = zeros()
    start = prepared = work = 0.0
    note = 0
    for tap in range(course.taps.size):
        end, open_step = course.taps[tap], 0.0
        while start < end:
            # Rounding up before refining gives more steps even between very close taps.
            steps = np.ceil(refinement * max(np.ceil((end - start) * notes[note, 1] - 1e-6), 1.0))
            if (
                not (work + steps) * count * LANES <= _MOST_POINT_STEPS
                and not course.problem.fixed_steps
            ):
                return TOO_MUCH_WORK, math.inf, 0.0
            step, origin, start = (end - start) / steps, start, end
            if step != prepared:
                prepare_steps(stepper, step)
                prepared = step
            for index in range(int(steps)):
                z = origin + index * step
                if index and notes[note + 1, 0] < z + step:
                    start, note = z, note + 1
                    break
                gamma = course.gamma * math.exp(-stepper.loss * z) if stepper.loss else course.gamma
                if stepper.method == RK4IP:
                    rk4ip_step(stepper, gamma, step)
                else:
                    split_step(stepper, gamma, step, open_step)
                    open_step = step
                    if edge_limit == math.inf and not course.problem.fixed_steps:
                        close_step(stepper, gamma * math.exp(-stepper.loss * step), step)
                        open_step = 0.0
                if course.problem.fixed_steps:
                    continue
                work += 1
                for j in range(count):
                    peaks = maximum(peaks, times_real(course.watched[j], power(lines[j])))
                if survey and note + 2 < MOST_NOTES:
                    wanted = survey * _steps_per_metre(course, lines)
                    if wanted * step > _OVERSTEP:
                        notes[0, 1] = min(wanted, 2 * _OVERSTEP / step)
                        return _FALSE_START, math.inf, 0.0
                    if wanted > _NOTEWORTHY * notes[note, 1]:
                        notes[note + 1, 0], notes[note + 1, 1] = z + step, wanted
                        notes[note + 2, 0] = math.inf
                if largest(peaks)[0] > edge_limit**2:
                    return NEEDS_WIDER_GRID, math.inf, 0.0
        while notes[note + 1, 0] <= end * (1 + 1e-9):
            note += 1
        if open_step:
            close_step(stepper, course.gamma * math.exp(-stepper.loss * end), open_step)
        stored = course.at_taps + tap * count
        for j in range(count):
            fresh = lines[j] * conjugate(delay[j]) if delayed else lines[j]
            changes = maximum(power(fresh - stored[j]), changes)
            stored[j] = fresh
    diverged = not math.isfinite(get_number(lines, 0).real)
    change = math.inf if diverged else math.sqrt(largest(changes)[0])
    return SOLVED, change, math.sqrt(largest(peaks)[1])
