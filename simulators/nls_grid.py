"""Runs a batch through the compiled solver, each field on the smallest grid that holds it."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .nls_control import WORK_SPECTRA, solve_fields
from .nls_errors import GridError, ToleranceError
from .nls_fft import line_order, twiddle_factors
from .nls_pass import CHAOTIC, MOST_NOTES, NEEDS_WIDER_GRID, SOLVED, SPILLS, Problem
from .nls_simd import LANES

_SMALLEST_GRID = 64
_LARGEST_GRID = 2**22
_EDGE_FROM = 7 / 16  # of the grid's size, from its centre
_POINTS_PER_TASK = 2**12  # a millisecond or more: worth a thread, and short enough to share evenly
_TASKS_PER_WORKER = 8
_CACHE_LINE = 64


def solve(
    problem: Problem,
    lines: NDArray[np.complex128],
    taps: NDArray[np.float64],
    kept: int,
    forbid_spill: bool,
    workers: int | None,
) -> NDArray[np.complex128]:
    """Take lines (field, line) to the `kept` lines (field, tap, line) at each tap."""
    results = np.zeros((len(lines), taps.size, kept), np.complex128)
    cautions = np.ones(len(lines))
    outcomes = np.full(len(lines), NEEDS_WIDER_GRID, np.int64)
    allowed = (problem.first_kept, kept) if forbid_spill else None

    def solve_rows(rows: NDArray[np.int64]) -> None:
        size = (
            max(_SMALLEST_GRID, 1 << (kept - 1).bit_length())
            if problem.fixed_steps
            else _SMALLEST_GRID
        )
        while rows.size:
            if size > _LARGEST_GRID:
                raise GridError(f"The spectrum needs more than {_LARGEST_GRID} lines.")
            places, tables = _grid(size, allowed)
            work = _aligned(2 * size * (WORK_SPECTRA + taps.size))
            memory = places, tables, work, np.empty((MOST_NOTES, 2))
            solve_fields(problem, taps, *memory, rows, lines, results, cautions, outcomes)
            rows = rows[outcomes[rows] != SOLVED]
            for row in rows[outcomes[rows] != NEEDS_WIDER_GRID]:
                raise _failure(outcomes[row], row, problem.tolerance, kept)
            size *= 2

    rows = np.arange(len(lines), dtype=np.int64)
    workers = workers or _cores()
    points = (
        len(lines) * max(lines.shape[1], _SMALLEST_GRID) * max(taps.size, problem.fixed_steps // 16)
    )
    tasks = min(len(lines), points // _POINTS_PER_TASK, workers * _TASKS_PER_WORKER)
    if tasks < 2 or workers == 1:
        solve_rows(rows)
    else:
        with ThreadPoolExecutor(min(workers, tasks)) as pool:
            list(pool.map(solve_rows, np.array_split(rows, tasks)))
    return results


def _failure(outcome: int, row: int, tolerance: float, size: int) -> Exception:
    if outcome == SPILLS:
        return GridError(
            f"The spectrum of field {row} outgrows its grid of {size} points: lines beyond it "
            f"exceed the tolerance of {tolerance:g}. Sample the same window with more points."
        )
    cause = (
        "it is chaotic, and rounding errors alone grow beyond that"
        if outcome == CHAOTIC
        else "that takes too many steps, so it is chaotic or the units are not SI"
    )
    return ToleranceError(
        f"Field {row} cannot be propagated to a tolerance of {tolerance:g}: {cause}. Shorten the "
        "fibre, loosen the tolerance, or give `propagate` a fixed number of `steps`."
    )


@lru_cache(maxsize=32)
def _grid(
    size: int, allowed: tuple[int, int] | None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each line's place and the packed tables. `allowed` is the caller's first line and count."""
    numbers = line_order(size)
    watched = (np.abs(numbers) >= _EDGE_FROM * size).astype(np.complex128)
    if allowed:
        watched.imag = (numbers < allowed[0]) | (numbers >= sum(allowed))
    extents = (size + numbers) + 1j * (size - numbers)
    packs = np.concatenate([twiddle_factors(size), numbers, watched, extents]).reshape(-1, LANES)
    tables = _aligned(2 * packs.size)
    tables[:] = np.hstack([packs.real, packs.imag]).ravel()
    return np.argsort(numbers % size).astype(np.int64), tables


def _aligned(count: int) -> NDArray[np.float64]:
    """Starts on a cache line: vectors that straddle two load at half the speed."""
    padded = np.empty(count + _CACHE_LINE // 8)
    start = -padded.ctypes.data % _CACHE_LINE // 8
    return padded[start : start + count]


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
