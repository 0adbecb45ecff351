"""Telling chaotic systems apart by the readout weights that predict their next value."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hil.errors import HilError
from hil.experiments.reservoir.protocol import SPROTT_SYSTEMS
from hil.experiments.reservoir.readout import Floats, Rows

_INTERVAL, _SUBSTEPS, _SETTLING = 0.5, 10, 2_000
_WORST_CONDITION = 1e11  # for the normal equations, which then keep five digits or more
_LEAST_VARIANCE = 1e-12  # of the largest, so that whitening does not blow up rounding errors


@lru_cache(maxsize=1)  # a sweep's points share them
def sprott_sections(letters: str, rounds: int, length: int) -> Floats:
    """(round, system, step): x along one long orbit of each system, each section standardised."""
    from hil.experiments.reservoir.flows import integrate

    systems = np.array([SPROTT_SYSTEMS.index(letter) for letter in letters], np.int64)
    start = np.array([(0.0, 5.0, 0.0) if letter == "A" else (0.05,) * 3 for letter in letters])
    orbits = integrate(systems, start, _SETTLING, _INTERVAL, _SUBSTEPS)
    sections = np.empty((rounds, len(letters), length))
    for each in sections:
        orbits = integrate(systems, orbits[:, -1].copy(), length, _INTERVAL, _SUBSTEPS)
        if not np.isfinite(orbits[:, -1]).all():
            raise HilError("a Sprott orbit left its attractor; use fewer sections")
        each[:] = orbits[..., 0]
        each -= each.mean(axis=1, keepdims=True)
        each /= each.std(axis=1, keepdims=True)
    sections.flags.writeable = False
    return sections


def signatures(features: Floats, targets: Floats, ridge: float) -> Floats:
    """The ridge weights of each section, from (section, row, column) and (section, row).

    A signature's ridge is large enough, as a rule, for the normal equations, which are five times
    faster than QR. Where the bound on their condition says otherwise, QR takes over.
    """
    count, rows, columns = features.shape
    gram, overlap = np.empty((count, columns, columns)), np.empty((count, columns, 1))
    mean = np.full(rows, 1 / rows)
    for index, section in enumerate(features):
        centred = section - mean @ section
        gram[index], overlap[index, :, 0] = centred.T @ centred, targets[index] @ centred
    if np.trace(gram, axis1=1, axis2=2).max() < _WORST_CONDITION * ridge**2:
        return np.linalg.solve(gram + ridge**2 * np.eye(columns), overlap)[..., 0]
    pairs = zip(features, targets, strict=True)
    return np.array([Rows.of(x, g[:, None]).fit(ridge).weights[:, 0] for x, g in pairs])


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
    nearest = np.argmin([np.sum((tests - mean) ** 2, axis=-1) for mean in means], axis=0)
    return np.array([np.bincount(chosen, minlength=classes) for chosen in nearest.T])
