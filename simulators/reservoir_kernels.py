"""The reservoirs' recurrences, compiled."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LANES = 4  # a network is padded to a multiple of this many nodes
_LAST = 1 / 654729075

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compiled(function: _Function) -> _Function:
    njit: Any = numba.njit
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    return cast(_Function, njit(**options)(function))


@_compiled
def tanh(x: float) -> float:
    """Good to a few roundings and, unlike the C library's, computed on several nodes at once.

    Lambert's continued fraction gives tanh(x / 16) as p / q, whose angle is then doubled.
    """
    y = min(max(x, -19.5), 19.5) / 16
    z = y * y
    p = y * (1 + z * (8 / 57) + z * z * (7 / 1615 + z * (4 / 101745) + z * z * (1 / 11904165)))
    q = 1 + z * (9 / 19) + z * z * (28 / 969 + z * (7 / 14535) + z * z * (1 / 440895 + z * _LAST))
    for _ in range(4):
        p, q = (p + p) * q, p * p + q * q
    return p / q


@_compiled
def leaky_tanh(
    columns: NDArray[np.floating[Any]],
    scale: float,
    weights: Floats,
    bias: float,
    alpha: float,
    inputs: Floats,
    states: Floats,
) -> None:
    """χ(n) = α χ(n-1) + (1-α) tanh(A χ(n-1) + w s(n) + b) from zero, with Aᵀ = scale · columns."""
    size = len(weights)
    state, drive = np.zeros(size), np.zeros(size)
    for step in range(len(inputs)):
        value = inputs[step]
        for node in range(size):
            drive[node] = weights[node] * value + bias
        for group in range(0, size, LANES):
            # Turning round at each step finds the columns last used still in the cache.
            at = size - LANES - group if step & 1 else group
            a, b = scale * state[at], scale * state[at + 1]
            c, d = scale * state[at + 2], scale * state[at + 3]
            for node in range(size):
                first = columns[at, node] * a + columns[at + 1, node] * b
                drive[node] += first + (columns[at + 2, node] * c + columns[at + 3, node] * d)
        for node in range(size):
            state[node] = alpha * state[node] + (1 - alpha) * tanh(drive[node])
        for node in range(states.shape[1]):
            states[step, node] = state[node]


@_compiled
def delay_loop(
    phases: Floats,
    substeps: int,
    lag: float,
    decay: float,
    gain: float,
    feedback: float,
    levels: Floats,
) -> None:
    """x(k+1) = a x(k) + (1-a) β sin²(μ x(k+1-lag) + θ), with each θ held for `substeps`.

    `levels[0]` is x at rest, which also stands for all earlier times.
    """
    whole = int(lag)
    part = lag - whole
    level, index = levels[0], 0
    for phase in phases:
        for _ in range(substeps):
            index += 1
            newer, older = levels[max(index - whole, 0)], levels[max(index - whole - 1, 0)]
            sine = math.sin(feedback * (newer + part * (older - newer)) + phase)
            level = decay * level + (1 - decay) * gain * sine * sine
            levels[index] = level
