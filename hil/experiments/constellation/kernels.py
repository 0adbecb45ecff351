"""Compiled loops: expectation-maximisation of the mixture, and of a constellation's frame.

A mixture is a (16, 6) array with the columns w, m_I, m_Q, S_II, S_IQ, S_QQ.
"""

import math
from collections.abc import Callable
from typing import TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RIDGE = 1e-6  # on each covariance's diagonal
_NEGLIGIBLE = -20.0  # nats under a symbol's largest term
_BLOCK = 192  # symbols at a time: 16 ** 192, the most their totals multiply to, fits a float
_FEWEST = 3.5  # symbols that give a covariance; with fewer it would collapse on to them
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "nnan"}

_Kernel = TypeVar("_Kernel", bound=Callable[..., object])


def _compiled(kernel: _Kernel) -> _Kernel:
    return cast(_Kernel, numba.njit(cache=True, error_model="numpy", fastmath=_FAST_MATH)(kernel))


@_compiled
def _exp(x: float) -> float:
    """exp(x) to 1e-11 for x <= 0. Unlike the C library's, it runs on vector registers."""
    t = max(x, _NEGLIGIBLE) / 32
    y = 1 / 24 + t * (1 / 120 + t * (1 / 720 + t * (1 / 5040)))
    y = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * y)))
    for _ in range(5):
        y *= y
    return y if x > _NEGLIGIBLE else 0.0


@_compiled
def _level(x: float) -> int:
    """Which of -3, -1, 1 and 3 is nearest."""
    return (x >= -2) + (x >= 0) + (x >= 2)


@_compiled
def _sort_into_cells(symbols: NDArray[np.complex128], points: Floats) -> NDArray[np.int64]:
    """Fill `points` with I and Q, grouped by nearest ideal point. Returns the groups' edges."""
    edges = np.zeros(18, np.int64)
    for symbol in symbols:
        edges[4 * _level(symbol.real) + _level(symbol.imag) + 2] += 1
    for cell in range(2, 18):
        edges[cell] += edges[cell - 1]
    for symbol in symbols:
        after = 4 * _level(symbol.real) + _level(symbol.imag) + 1
        points[0, edges[after]], points[1, edges[after]] = symbol.real, symbol.imag
        edges[after] += 1
    return edges


@_compiled
def _expect(points: Floats, edges: NDArray[np.int64], mixture: Floats, sums: Floats) -> float:
    """The mean log-likelihood. `sums` gets each component's moments about its present mean.

    The symbols of one cell lie together, so most components are negligible for all of them.
    """
    form, terms = np.empty((16, 4)), np.empty((16, _BLOCK))
    top, total, matters = np.empty(_BLOCK), np.empty(_BLOCK), np.empty(16, np.int64)
    for k in range(16):
        ii, iq, qq = mixture[k, 3], mixture[k, 4], mixture[k, 5]
        det = max(ii * qq - iq * iq, 1e-300)
        form[k, 0] = math.log(mixture[k, 0] / (2 * math.pi * math.sqrt(det)))
        form[k, 1], form[k, 2], form[k, 3] = -0.5 * qq / det, iq / det, -0.5 * ii / det
        for moment in range(6):
            sums[k, moment] = 0.0
    loglik = 0.0
    for cell in range(16):
        for start in range(edges[cell], edges[cell + 1], _BLOCK):
            size = min(_BLOCK, edges[cell + 1] - start)
            xs, ys = points[0][start : start + size], points[1][start : start + size]
            for n in range(size):
                top[n], total[n] = -1e300, 0.0
            for k in range(16):
                mx, my = mixture[k, 1], mixture[k, 2]
                peak, a, b, c = form[k, 0], form[k, 1], form[k, 2], form[k, 3]
                for n in range(size):
                    x, y = xs[n] - mx, ys[n] - my
                    term = peak + x * (a * x + b * y) + c * y * y
                    terms[k, n], top[n] = term, max(top[n], term)
            for k in range(16):
                near = 0
                for n in range(size):
                    near += terms[k, n] - top[n] > _NEGLIGIBLE
                matters[k] = near
                for n in range(size if near else 0):
                    terms[k, n] = _exp(terms[k, n] - top[n])
                    total[n] += terms[k, n]
            product = 1.0
            for n in range(size):
                loglik += top[n]
                product *= total[n]
                total[n] = 1 / total[n]
            loglik += math.log(product)
            for k in range(16):
                mx, my = mixture[k, 1], mixture[k, 2]
                s = sx = sy = sxx = sxy = syy = 0.0
                for n in range(size if matters[k] else 0):
                    r, x, y = terms[k, n] * total[n], xs[n] - mx, ys[n] - my
                    s, sx, sy = s + r, sx + r * x, sy + r * y
                    sxx, sxy, syy = sxx + r * x * x, sxy + r * x * y, syy + r * y * y
                for moment, value in enumerate((s, sx, sy, sxx, sxy, syy)):
                    sums[k, moment] += value
    return loglik / len(points[0])


@_compiled
def _maximise(sums: Floats, mixture: Floats) -> None:
    """A component with next to no symbols keeps its place and shape, and half a symbol's weight."""
    whole = 0.0
    for k in range(16):
        whole += max(sums[k, 0], 0.5)
    for k in range(16):
        count = sums[k, 0]
        mixture[k, 0] = max(count, 0.5) / whole
        if count >= _FEWEST:
            x, y = sums[k, 1] / count, sums[k, 2] / count
            mixture[k, 1] += x
            mixture[k, 2] += y
            mixture[k, 3] = sums[k, 3] / count - x * x + RIDGE
            mixture[k, 4] = sums[k, 4] / count - x * y
            mixture[k, 5] = sums[k, 5] / count - y * y + RIDGE


@_compiled
def improve(
    symbols: NDArray[np.complex128], mixtures: Floats, rounds: int, tolerance: float
) -> Floats:
    """Run EM on each mixture in place. With no rounds, return each one's score instead."""
    points, sums = np.empty((2, symbols.shape[1])), np.empty((16, 6))
    scores = np.empty(len(symbols))
    for row in range(len(symbols)):
        edges = _sort_into_cells(symbols[row], points)
        before = -1e300
        for _ in range(max(rounds, 1)):
            scores[row] = _expect(points, edges, mixtures[row], sums)
            if rounds:
                _maximise(sums, mixtures[row])
            if abs(scores[row] - before) < tolerance:
                break
            before = scores[row]
    return scores


@_compiled
def grid_variance(symbols: NDArray[np.complex128]) -> Floats:
    """Each row's mean square distance, along one axis, to the nearest ideal point."""
    variances = np.empty(len(symbols))
    for row in range(len(symbols)):
        total = 0.0
        for n in range(symbols.shape[1]):
            x, y = abs(abs(symbols[row, n].real) - 2), abs(abs(symbols[row, n].imag) - 2)
            total += (x - 1) ** 2 + (y - 1) ** 2
        variances[row] = total / (2 * symbols.shape[1])
    return variances


@_compiled
def _soft_level(x: float, sharpness: float) -> tuple[float, float]:
    """The mean and mean square of the level that was sent, given x."""
    least = (abs(abs(x) - 2) - 1) ** 2
    a, b = _exp(sharpness * (least - (x + 3) ** 2)), _exp(sharpness * (least - (x + 1) ** 2))
    c, d = _exp(sharpness * (least - (x - 1) ** 2)), _exp(sharpness * (least - (x - 3) ** 2))
    share = 1 / (a + b + c + d)
    return (3 * (d - a) + c - b) * share, (9 * (a + d) + b + c) * share


@_compiled
def fit_frame(xs: Floats, ys: Floats, variance: float) -> tuple[complex, complex]:
    """EM for the g and o in x + jy = g · (ideal point + round noise) + o, from g = 1 and o = 0."""
    gain, offset, count = 1 + 0j, 0j, len(xs)
    mean, power = complex(xs.sum(), ys.sum()) / count, 0.0
    for n in range(count):
        power += (xs[n] ** 2 + ys[n] ** 2) / count
    for _ in range(60):
        inverse, sharpness = 1 / gain, 0.5 / max(variance, RIDGE)
        si = sq = square = along = across = 0.0
        for n in range(count):
            x, y = xs[n] - offset.real, ys[n] - offset.imag
            i, ii = _soft_level(x * inverse.real - y * inverse.imag, sharpness)
            q, qq = _soft_level(x * inverse.imag + y * inverse.real, sharpness)
            si, sq, square = si + i, sq + q, square + ii + qq
            along, across = along + xs[n] * i + ys[n] * q, across + ys[n] * i - xs[n] * q
        sent = complex(si, sq) / count
        spread = square / count - abs(sent) ** 2
        covariance = complex(along, across) / count - mean * sent.conjugate()
        if abs(covariance) < RIDGE or spread < RIDGE:
            break
        before, gain = gain, covariance / spread
        offset = mean - gain * sent
        variance = ((power - abs(mean) ** 2) / abs(gain) ** 2 - spread) / 2
        if abs(gain - before) < 2e-5:
            break
    return gain, offset
