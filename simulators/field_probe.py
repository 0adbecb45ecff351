"""What the field probe reads: spectra along the fibre, or the power at t = 0 over a long one."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil.errors import InstrumentError
from hil.parts import Fiber
from hil.roles import Taps

from .comb_optics import CombOptics, Fields, Floats, Source, batches
from .nls import propagate, propagate_lines

EDGE_LIMIT = 1e-4  # amplitude in the grid's outer eighth, over the root of the mean power
_KERR_PHASE = 0.025  # rad in one step of a first attempt, at the launched peak
_SMALLEST_GRID = 64
_MOST_WORK = 2**28  # points × steps of one attempt
_TAPS_IN_A_LEG = 256
_CHECK_EVERY = 8  # taps


class Look(NamedTuple):
    """The bench's state at one trigger."""

    source: Source
    block: int
    taps: Taps


def read_looks(optics: CombOptics, looks: Sequence[Look], tick: Callable[[], None]) -> NDArray[Any]:
    """One reading for each look. `tick` is called between long passes."""
    readings: dict[int, NDArray[Any]] = {}
    alike = defaultdict(list)
    for index, look in enumerate(looks):
        alike[look.taps].append(index)
    for taps, indices in alike.items():
        fiber = optics.bench.fiber
        if taps.beta2 is not None:
            fiber = fiber.model_copy(update={"beta2": taps.beta2})
        distances = np.linspace(0, taps.length, taps.points)
        for batch in batches([looks[index].source for index in indices]):
            chosen = [indices[position] for position in batch]
            sources = [looks[index].source for index in chosen]
            keys = [(looks[index].block, 1) for index in chosen] if optics.bench.noise else []
            bins, fields, _ = optics.launched(sources, keys)
            if taps.drift is None:
                spectra = propagate_lines(
                    fields,
                    spacing=bins.spacing,
                    keep=taps.extent * round(sources[0].spacing / bins.spacing),
                    length=distances,
                    loss=fiber.alpha,
                    tolerance=fiber.tolerance,
                    **_constants(fiber),
                )
                readings.update(zip(chosen, spectra, strict=True))
                continue
            for index, field in zip(chosen, fields, strict=True):
                readings[index] = trace(field, bins.spacing, fiber, distances, taps.drift, tick)
    return np.array([readings[index] for index in range(len(looks))])


def trace(
    lines: Fields,
    spacing: float,
    fiber: Fiber,
    distances: Floats,
    drift: float,
    tick: Callable[[], None] = lambda: None,
) -> Floats:
    """|A(z, t = 0)|² at evenly spaced distances from 0, then `FieldProbe.trace_checks`.

    A long run is chaotic, so no two step lengths agree on its trajectory. Steps are fixed instead,
    and the run is repeated with more of them, or on a wider grid, until the invariants of a
    lossless fibre hold.
    """
    power = float(np.sum(np.abs(lines) ** 2))
    if not power:
        raise InstrumentError("probe: there is no light in the fibre")
    numbers = np.arange(len(lines)) - len(lines) // 2
    widest = np.abs(numbers[np.abs(lines) ** 2 > 1e-24 * power]).max()
    lines, numbers = lines[np.abs(numbers) <= widest], numbers[np.abs(numbers) <= widest]
    points = max(_SMALLEST_GRID, 1 << int(2 * widest).bit_length())
    peak = np.abs(_sampled(lines, numbers, points)).max() ** 2
    per_tap = max(math.ceil(fiber.gamma * peak * distances[1] / _KERR_PHASE), 1)
    spilled_before = False
    while points * (steps := per_tap * (len(distances) - 1)) <= _MOST_WORK:
        dt = 1 / (points * spacing)
        launched = _sampled(lines, numbers, points)
        centre, worst = [launched[:1]], np.zeros(3)
        for fields in _legs(launched, dt, fiber, distances, per_tap):
            tick()
            centre.append(fields[:, 0].copy())
            checked = np.vstack([launched, fields[::-_CHECK_EVERY]])
            worst = np.maximum(worst, invariants(checked, dt, fiber))
            drifts, spills = not worst[:2].max() <= drift, not worst[2] <= EDGE_LIMIT
            if drifts or spills:
                break
        else:
            return np.append(np.abs(np.concatenate(centre)) ** 2, [*worst, points, steps])
        # Steps that are too long fill the edge as well, so they are shortened first.
        if spills and (spilled_before or not drifts):
            points, spilled_before = 2 * points, False
        else:
            per_tap, spilled_before = math.ceil(1.5 * per_tap), spills
    raise InstrumentError(
        f"probe: at a launched {power:.3g} W, no affordable grid and step keep the energy and the"
        f" Hamiltonian within {drift:g}; lower the power, shorten the fibre or allow more drift"
    )


def _legs(
    field: Fields, dt: float, fiber: Fiber, distances: Floats, per_tap: int
) -> Iterator[Fields]:
    """The fields at all taps but the first, a few at a time, so that a bad attempt ends early."""
    for start in range(1, len(distances), _TAPS_IN_A_LEG):
        taps = distances[1 : 1 + min(_TAPS_IN_A_LEG, len(distances) - start)]
        fields = propagate(
            field, dt=dt, length=taps, steps=per_tap * len(taps), **_constants(fiber)
        )
        yield fields
        field = fields[-1]


def invariants(fields: Fields, dt: float, fiber: Fiber) -> tuple[float, float, float]:
    """For fields (tap, time): the worst drift of energy and Hamiltonian, and the grid's edge.

        E = <|A|²>        H = Σ (β2 ω²/2 - β3 ω³/6) |a(ω)|² + (γ/2) <|A|⁴>

    H can be zero, so its drift is relative to the summed sizes of its two terms at the first tap.
    """
    spectra = np.abs(np.fft.fft(fields, norm="forward")) ** 2
    cycles = np.fft.fftfreq(fields.shape[1])
    omega = math.tau * cycles / dt
    energy = spectra.sum(axis=1)
    dispersive = spectra @ (fiber.beta2 * omega**2 / 2 - fiber.beta3 * omega**3 / 6)
    kerr = fiber.gamma / 2 * np.mean(np.abs(fields) ** 4, axis=1)
    hamiltonian, scale = dispersive + kerr, abs(dispersive[0]) + kerr[0] or 1.0
    return (
        float(np.abs(energy / energy[0] - 1).max()),
        float(np.abs(hamiltonian - hamiltonian[0]).max() / scale),
        math.sqrt(spectra[:, np.abs(cycles) >= 7 / 16].max() / energy[0]),
    )


def _sampled(lines: Fields, numbers: NDArray[np.int64], points: int) -> Fields:
    spectrum = np.zeros(points, np.complex128)
    spectrum[numbers] = lines
    return np.fft.ifft(spectrum, norm="forward")


def _constants(fiber: Fiber) -> dict[str, Any]:
    return {name: getattr(fiber, name) for name in ("beta2", "beta3", "gamma", "method")}
