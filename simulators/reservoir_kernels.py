"""The reservoirs' recurrences, compiled."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@njit(cache=True, nogil=True)
def leaky_tanh(
    columns: Floats, weights: Floats, bias: float, alpha: float, inputs: Floats, states: Floats
) -> None:
    """χ(n) = α χ(n-1) + (1-α) tanh(A χ(n-1) + w s(n) + b) from zero; `columns` is Aᵀ."""
    nodes = len(weights)
    state, drive = np.zeros(nodes), np.zeros(nodes)
    for step in range(len(inputs)):
        for node in range(nodes):
            drive[node] = weights[node] * inputs[step] + bias
        for source in range(nodes):
            for node in range(nodes):
                drive[node] += columns[source, node] * state[source]
        for node in range(nodes):
            state[node] = alpha * state[node] + (1 - alpha) * math.tanh(drive[node])
            states[step, node] = state[node]


@njit(cache=True, nogil=True)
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
