"""Filter banks with the same number of columns: Bessel, evenly spaced lags, and greedy lags."""

from collections.abc import Sequence
from math import factorial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hil.experiments.reservoir.readout import Floats, Rows
from hil.fir import FirDesign, Term

STRIDES = (1, 2, 3, 4, 6, 8, 12, 16)
GREEDY_LAGS = (*range(13), 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 112)
_CANDIDATES = 3_000  # columns for the greedy search, whose work grows with their square
_CHUNK = 2_048  # rows
_INDEPENDENT = 1e-14  # of a candidate's variance must be left, or what is left is rounding error


def bessel_taps(order: int) -> list[float]:
    """The monic, phase-normalised Bessel polynomial's coefficients, without the leading 1."""
    whole = [
        factorial(order + power) // (2**power * factorial(power) * factorial(order - power))
        for power in range(1, order + 1)
    ]
    return [value / whole[-1] ** (power / order) for power, value in enumerate(whole, 1)]


def bessel_bank(nodes: int, count: int) -> FirDesign:
    """Orders 1 to `count` on every node. Order 1 is the node itself."""
    return FirDesign(
        tuple(
            tuple(Term(node, lag, tap) for lag, tap in enumerate(bessel_taps(order)))
            for order in range(1, count + 1)
            for node in range(nodes)
        )
    )


def stride_bank(nodes: int, count: int, stride: int) -> FirDesign:
    return _delays([(node, step * stride) for step in range(count) for node in range(nodes)])


def _delays(pairs: Sequence[tuple[int, int]]) -> FirDesign:
    return FirDesign(tuple((Term(node, lag, 1.0),) for node, lag in pairs))


def lagged(series: Floats, rows: range, lags: int) -> Floats:
    """(row, lag) for lags 0 to `lags` - 1, with zeros ahead of the series."""
    first = rows.start - lags + 1
    stretch = np.pad(series[max(first, 0) : rows.stop], (max(-first, 0), 0))
    return sliding_window_view(stretch, lags)[:, ::-1]


def _at_lags(states: Floats, rows: range, lags: Sequence[int]) -> Floats:
    return np.hstack([states[rows.start - lag : rows.stop - lag] for lag in lags])


def best_stride(states: Floats, targets: Floats, count: int, ridge: float) -> int:
    """The stride that does best on the last fifth of the rows, when fitted on the others.

    `targets` belong to the last rows of `states`. The rows ahead of those bound the lags.
    """
    history, split = len(states) - len(targets), len(targets) * 4 // 5

    def held_out_error(stride: int) -> float:
        features = _at_lags(states, range(history, len(states)), range(0, count * stride, stride))
        readout = Rows.of(features[:split], targets[:split]).fit(ridge)
        return float(np.var(readout.predict(features[split:]) - targets[split:], axis=0).sum())

    return min((d for d in STRIDES if d * (count - 1) <= history), key=held_out_error)


def greedy_bank(states: Floats, targets: Floats, count: int, ridge: float) -> FirDesign:
    """Add the (node, lag) that lowers the ridge loss most, until there are `count` a node.

    `targets` belong to the last rows of `states`. The rows ahead of those bound the lags.
    """
    history, nodes = len(states) - len(targets), states.shape[1]
    lags = sorted({*range(count), *(lag for lag in GREEDY_LAGS if lag <= history)})
    kept = min(max(_CANDIDATES // nodes, count + count // 2), len(lags))
    lags = [lags[index] for index in np.linspace(0, len(lags) - 1, kept).round().astype(int)]
    gram, overlap = _covariances(states, targets, lags)
    chosen = _forward_selection(gram, overlap, count * nodes, ridge)
    return _delays([(index % nodes, lags[index // nodes]) for index in sorted(chosen)])


def _covariances(states: Floats, targets: Floats, lags: Sequence[int]) -> tuple[Floats, Floats]:
    """Precise enough to rank the candidates. The readout itself is fitted by QR."""
    history = len(states) - len(targets)
    states, targets = states - states.mean(axis=0), targets - targets.mean(axis=0)
    width = len(lags) * states.shape[1]
    gram, overlap = np.zeros((width, width)), np.zeros((width, targets.shape[1]))
    total = np.zeros(width)
    for start in range(history, len(states), _CHUNK):
        rows = range(start, min(start + _CHUNK, len(states)))
        candidates = _at_lags(states, rows, lags)
        gram += candidates.T @ candidates
        overlap += candidates.T @ targets[start - history : rows.stop - history]
        total += candidates.sum(axis=0)
    gram -= np.outer(total, total / len(targets))
    return gram, overlap


def _forward_selection(gram: Floats, overlap: Floats, wanted: int, ridge: float) -> list[int]:
    """A Cholesky factorisation that pivots on the drop in the loss."""
    left = np.diag(gram) + ridge**2  # each candidate's square, once the chosen are projected out
    floor, free = _INDEPENDENT * left, np.ones(len(gram), bool)
    basis = np.zeros((wanted, len(gram)))
    for step in range(wanted):
        gain = np.where(left > floor, np.sum(overlap**2, axis=1) / np.maximum(left, floor), 0.0)
        best = int(np.argmax(np.where(free, gain, -1.0)))
        free[best] = False
        if gain[best] > 0:
            length = np.sqrt(left[best])
            basis[step] = (gram[best] - basis[:step, best] @ basis[:step]) / length
            overlap = overlap - np.outer(basis[step], overlap[best] / length)
            left = left - basis[step] ** 2
    return np.flatnonzero(~free).tolist()
