"""The benchmark systems, as compiled loops. Without fast-math, so every computer gets one orbit."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Point = tuple[float, float, float]

LORENZ = 19  # after Sprott's A to S


@njit(cache=True, forceinline=True)
def _velocity(system: int, x: float, y: float, z: float) -> Point:
    if system == 0:
        return y, y * z - x, 1 - y * y
    if system == 1:
        return y * z, x - y, 1 - x * y
    if system == 2:
        return y * z, x - y, 1 - x * x
    if system == 3:
        return -y, x + z, x * z + 3 * y * y
    if system == 4:
        return y * z, x * x - y, 1 - 4 * x
    if system == 5:
        return y + z, 0.5 * y - x, x * x - z
    if system == 6:
        return 0.4 * x + z, x * z - y, y - x
    if system == 7:
        return z * z - y, x + 0.5 * y, x - z
    if system == 8:
        return -0.2 * y, x + z, x - z + y * y
    if system == 9:
        return 2 * z, z - 2 * y, y - x + y * y
    if system == 10:
        return x * y - z, x - y, x + 0.3 * z
    if system == 11:
        return y + 3.9 * z, 0.9 * x * x - y, 1 - x
    if system == 12:
        return -z, -x * x - y, 1.7 + y + 1.7 * x
    if system == 13:
        return -2 * y, x + z * z, 1 + y - 2 * z
    if system == 14:
        return y, x - z, x + x * z + 2.7 * y
    if system == 15:
        return 2.7 * y + z, y * y - x, x + y
    if system == 16:
        return -z, x - y, 3.1 * x + y * y + 0.5 * z
    if system == 17:
        return 0.9 - y, 0.4 + z, x * y - z
    if system == 18:
        return -x - 4 * y, x + z * z, 1 + x
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


@njit(cache=True)
def integrate(
    systems: NDArray[np.int64], start: Floats, samples: int, interval: float, substeps: int
) -> Floats:
    """(system, sample, xyz) by classical Runge-Kutta, from one `interval` after `start`.

    The systems advance side by side, so the processor works on one while another's result is due.
    """
    state, h = start.copy(), interval / substeps
    half, sixth = h / 2, h / 6
    orbits = np.empty((len(systems), samples, 3))
    for sample in range(samples):
        for _ in range(substeps):
            for n in range(len(systems)):
                system, x, y, z = systems[n], state[n, 0], state[n, 1], state[n, 2]
                ax, ay, az = _velocity(system, x, y, z)
                bx, by, bz = _velocity(system, x + half * ax, y + half * ay, z + half * az)
                cx, cy, cz = _velocity(system, x + half * bx, y + half * by, z + half * bz)
                dx, dy, dz = _velocity(system, x + h * cx, y + h * cy, z + h * cz)
                state[n, 0] = x + sixth * (ax + 2 * (bx + cx) + dx)
                state[n, 1] = y + sixth * (ay + 2 * (by + cy) + dy)
                state[n, 2] = z + sixth * (az + 2 * (bz + cz) + dz)
        for n in range(len(systems)):
            for axis in range(3):
                orbits[n, sample, axis] = state[n, axis]
    return orbits


@njit(cache=True)
def narma10(drive: Floats) -> Floats:
    """y(n) = 0.3 y(n-1) + 0.05 y(n-1) Σ y(n-1..n-10) + 1.5 u(n) u(n-9) + 0.1, from rest.

    It is capped at 1, because the plain recurrence runs away sooner or later in a long series.
    """
    y = np.zeros(len(drive))
    for n in range(10, len(drive)):
        total = 0.0
        for lag in range(1, 11):
            total += y[n - lag]
        y[n] = min(y[n - 1] * (0.3 + 0.05 * total) + 1.5 * drive[n] * drive[n - 9] + 0.1, 1.0)
    return y
