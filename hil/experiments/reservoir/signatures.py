"""Telling chaotic systems apart by the readout weights that predict their next value."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from hil.errors import HilError
from hil.experiments.reservoir.protocol import SPROTT_SYSTEMS
from hil.experiments.reservoir.readout import Floats

_INTERVAL, _SUBSTEPS, _SETTLING = 0.5, 10, 2_000
_CHUNK = 500_000  # points integrated in one call
_WORST_CONDITION = 1e12  # for the normal equations, which then keep four digits or more
_LEAST_VARIANCE = 1e-12  # of the largest, so that whitening does not blow up rounding errors


@lru_cache(maxsize=1)  # a sweep's points share them
def sprott_sections(letters: str, rounds: int, length: int) -> Floats:
    """(round, system, step): x along one long orbit of each system, each section standardised."""
    from hil.experiments.reservoir.flows import integrate

    systems = np.array([SPROTT_SYSTEMS.index(letter) for letter in letters], np.int64)
    start = np.array([(0.0, 5.0, 0.0) if letter == "A" else (0.05,) * 3 for letter in letters])
    orbits = integrate(systems, start, _SETTLING, _INTERVAL, _SUBSTEPS)
    sections = np.empty((rounds, len(letters), length))
    together = max(_CHUNK // (len(letters) * length), 1)
    for first in range(0, rounds, together):
        some = sections[first : first + together]
        steps = len(some) * length
        orbits = integrate(systems, orbits[:, -1].copy(), steps, _INTERVAL, _SUBSTEPS)
        if not np.isfinite(orbits[:, -1]).all():
            raise HilError("a Sprott orbit left its attractor; use fewer sections")
        some[:] = orbits[..., 0].reshape(len(letters), -1, length).swapaxes(0, 1)
        some -= some.mean(axis=-1, keepdims=True)
        some /= some.std(axis=-1, keepdims=True)
    sections.flags.writeable = False
    return sections


def signatures(features: Floats, targets: Floats, ridge: float, widths: Sequence[int]) -> Floats:
    """Each section's ridge weights on its first so many columns, for each of the `widths` in turn.

    `features` are (section, row, column), and `targets` (section, row). The fit has no constant.
    """
    products = features.transpose(0, 2, 1) @ features
    if not _suits_normal_equations(products, ridge):
        return np.hstack([_by_svd(features[..., :width], targets, ridge) for width in widths])
    overlap = (targets[:, None] @ features)[:, 0]
    return np.hstack([_solve(products[:, :n, :n], overlap[:, :n], ridge) for n in widths])


def delay_line_signatures(series: Floats, taps: int, ridge: float) -> Floats:
    """The same for predicting (section, step) from its last `taps` values, oldest first.

    Each sum of products is the one before it on its diagonal, but for a term at each end.
    """
    rows, width = series.shape[1] - taps, taps + 1
    head, tail = series[:, :taps], series[:, rows:]
    products = np.empty((len(series), width, width))
    products[:, 0] = products[:, :, 0] = [np.correlate(each, each[:rows]) for each in series]
    ends = np.stack([tail, head], axis=2) @ np.stack([tail, -head], axis=1)
    for tap in range(taps):
        np.add(products[:, tap, :-1], ends[:, tap], out=products[:, tap + 1, 1:])
    if not _suits_normal_equations(products, ridge):
        return _by_svd(sliding_window_view(series[:, :-1], taps, axis=1), series[:, taps:], ridge)
    return _solve(products[:, :-1, :-1], products[:, :-1, -1], ridge)


def _suits_normal_equations(products: Floats, ridge: float) -> bool:
    """They are far faster than an SVD, and a signature's usual ridge is large enough for it."""
    return bool(np.trace(products, axis1=1, axis2=2).max() < _WORST_CONDITION * ridge**2)


def _solve(gram: Floats, overlap: Floats, ridge: float) -> Floats:
    penalised = gram + ridge**2 * np.eye(gram.shape[1])
    return np.asarray(np.linalg.solve(penalised, overlap[..., None])[..., 0], np.float64)


def _by_svd(features: Floats, targets: Floats, ridge: float) -> Floats:
    left, singular, right = np.linalg.svd(features, full_matrices=False)
    gains = singular / (singular**2 + ridge**2)
    return np.asarray((targets[:, None] @ left * gains[:, None] @ right)[:, 0])


def confusion(references: Floats, tests: Floats, whitened: bool) -> NDArray[np.int64]:
    """Counts by true and predicted class, from two arrays of (section, class, weight).

    A test section goes to the nearest mean of a class's references. Whitening uses the references'
    pooled covariance within the classes.
    """
    means, classes = references.mean(axis=0), references.shape[1]
    if whitened:
        scatter = (references - means).reshape(-1, references.shape[-1])
        variances, directions = np.linalg.eigh(scatter.T @ scatter)
        floor = _LEAST_VARIANCE * variances[-1] or 1.0
        whitening = directions / np.sqrt(np.maximum(variances, floor))
        means, tests = means @ whitening, tests @ whitening
    centre = means.mean(axis=0)
    means, tests = means - centre, tests - centre
    nearest = np.argmin(np.sum(means**2, axis=1) - 2 * tests @ means.T, axis=-1)
    return np.array([np.bincount(chosen, minlength=classes) for chosen in nearest.T])
