"""The nonlinear Schrödinger equation for periodic fields, in SI units.

    dA/dz = -(α/2) A - i (β2/2) d²A/dt² + (β3/6) d³A/dt³ + i γ |A|² A

Line k of a field goes with exp(+i2πkft). A field's result does not depend, in any bit, on the other
fields of its batch or on the number of workers. docs/solver.md describes the method.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError

from .nls_errors import GridError, ToleranceError

__all__ = ["GridError", "Method", "ToleranceError", "propagate", "propagate_lines"]

Method: TypeAlias = Literal["splitting", "strang", "rk4ip"]
Length: TypeAlias = float | Sequence[float] | NDArray[np.float64]

_TIGHTEST_TOLERANCE = 1e-12  # below it, rounding decides


def propagate(
    field: ArrayLike,
    *,
    dt: float,
    length: Length,
    beta2: float,
    gamma: float,
    tolerance: float = 1e-6,
    beta3: float = 0.0,
    loss: float = 0.0,
    method: Method = "splitting",
    steps: int | None = None,
    workers: int | None = None,
) -> NDArray[np.complex128]:
    """Propagate periodic fields (..., time), in √W and sampled every `dt`, through a fibre.

    `length` is a distance, or ascending tap distances for a result of shape (..., tap, time).
    `loss` is the power attenuation α in 1/m. `tolerance` bounds the error of each spectral
    amplitude, relative to the root of that field's mean power. `steps` turns off all error
    control, that of the grid included, and takes that many steps (rounded up between taps).
    `workers` is the number of threads, by default one for each core.

    Raises `GridError` if a spectrum outgrows the grid, and `ToleranceError` if it is chaotic.
    """
    samples = _amplitudes("field", field)
    size = samples.shape[-1]
    _check_positive("dt", dt)
    run = _Run(_taps(length), beta2, beta3, gamma, loss, tolerance, method, steps, workers)
    if run.taps[-1] == 0:
        fields = np.repeat(samples[..., None, :], run.taps.size, axis=-2)
    else:
        lines = np.fft.fftshift(np.fft.fft(samples, norm="forward"), axes=-1)
        lines = run.carry(lines, 1 / (size * dt), kept=size, forbid_spill=True)
        fields = np.fft.ifft(np.fft.ifftshift(lines, axes=-1), norm="forward")
        if run.taps[0] == 0:
            fields[..., 0, :] = samples
    return fields if np.ndim(length) else fields[..., 0, :]


def propagate_lines(
    lines: ArrayLike,
    *,
    spacing: float,
    length: Length,
    beta2: float,
    gamma: float,
    keep: int,
    tolerance: float = 1e-6,
    beta3: float = 0.0,
    loss: float = 0.0,
    method: Method = "splitting",
    steps: int | None = None,
    workers: int | None = None,
) -> NDArray[np.complex128]:
    """Propagate spectra (..., 2K+1): the amplitudes in √W of lines -K..K, `spacing` Hz apart.

    Returns lines -keep..keep, with shape (..., 2 keep + 1) or (..., tap, 2 keep + 1). Each field
    gets as wide a grid as it needs, whatever K and `keep`; with `steps`, the smallest that holds
    both. The rest is as for `propagate`.
    """
    amplitudes = _amplitudes("lines", lines)
    if amplitudes.shape[-1] % 2 == 0:
        raise InputError(f"lines must be an odd number, -K..K, but got {amplitudes.shape[-1]}.")
    _check_positive("spacing", spacing)
    _check_count("keep", keep, least=0)
    run = _Run(_taps(length), beta2, beta3, gamma, loss, tolerance, method, steps, workers)
    results = run.carry(amplitudes, spacing, kept=2 * int(keep) + 1, forbid_spill=False)
    return results if np.ndim(length) else results[..., 0, :]


@dataclass
class _Run:
    """A fibre and how to solve it, checked."""

    taps: NDArray[np.float64]
    beta2: float
    beta3: float
    gamma: float
    loss: float
    tolerance: float
    method: Method
    steps: int | None
    workers: int | None

    def __post_init__(self) -> None:
        for name in ("beta2", "beta3", "gamma", "loss", "tolerance"):
            setattr(self, name, _finite(name, getattr(self, name)))
        if self.loss < 0:
            raise InputError(f"loss must be zero or positive, in 1/m, but got {self.loss:g}.")
        if not _TIGHTEST_TOLERANCE <= self.tolerance < 1:
            raise InputError(
                f"tolerance must be at least {_TIGHTEST_TOLERANCE:g} and below 1, "
                f"but got {self.tolerance:g}."
            )
        if self.method not in get_args(Method):
            raise InputError(f"method must be one of {get_args(Method)}, but got {self.method!r}.")
        for name, count in (("steps", self.steps), ("workers", self.workers)):
            if count is not None:
                _check_count(name, count, least=1)

    def carry(
        self, lines: NDArray[np.complex128], spacing: float, kept: int, forbid_spill: bool
    ) -> NDArray[np.complex128]:
        """Take lines (..., line) to (..., tap, kept). Line 0 of n lies at index n // 2."""
        given = lines.shape[-1]
        omega = math.tau * float(spacing)
        quadratic, cubic = self.beta2 * omega**2 / 2, -self.beta3 * omega**3 / 6
        shape = (*lines.shape[:-1], self.taps.size, kept)

        if self.gamma == 0 or self.taps[-1] == 0 or lines.size == 0:
            shared = min(given, kept)
            numbers = np.arange(shared) - shared // 2
            rates = 1j * (quadratic + cubic * numbers) * numbers**2 - self.loss / 2
            results = np.zeros(shape, np.complex128)
            transfer = np.exp(np.outer(self.taps, rates))
            results[..., numbers + kept // 2] = lines[..., None, numbers + given // 2] * transfer
            return results

        from .nls_grid import solve  # Numba is slow to import
        from .nls_methods import BY_NAME
        from .nls_pass import Problem

        problem = Problem(
            first_line=-(given // 2),
            first_kept=-(kept // 2),
            quadratic=quadratic,
            cubic=cubic,
            gamma=self.gamma,
            loss=self.loss,
            tolerance=self.tolerance,
            method=BY_NAME[self.method],
            fixed_steps=int(self.steps or 0),
        )
        # One array type, so that the kernel is compiled once.
        batch = np.require(lines.reshape(-1, given), requirements=("C", "A", "W"))
        return solve(problem, batch, self.taps, kept, forbid_spill, self.workers).reshape(shape)


def _amplitudes(name: str, values: ArrayLike) -> NDArray[np.complex128]:
    try:
        array = np.asarray(values, np.complex128)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of complex numbers: {error}") from error
    if array.ndim == 0 or array.shape[-1] == 0:
        raise InputError(f"{name} needs a last axis with values, but has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity.")
    return array


def _taps(length: Length) -> NDArray[np.float64]:
    expected = "length must be a distance of 0 m or more, or a strictly ascending sequence of them"
    try:
        taps = np.array(length, np.float64, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}, but got {length!r}.") from error
    ascends = taps.ndim == 1 and taps.size > 0 and (taps[1:] > taps[:-1]).all()
    if not (ascends and taps[0] >= 0 and taps[-1] < math.inf):
        raise InputError(f"{expected}, but got {np.array2string(taps, threshold=8)}.")
    return taps


def _finite(name: str, value: object) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(f"{name} must be a finite number, but got {value!r}.")
    return float(value)


def _check_positive(name: str, value: float) -> None:
    if _finite(name, value) <= 0:
        raise InputError(f"{name} must be positive, but got {value:g}.")


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}, but got {value!r}.")
