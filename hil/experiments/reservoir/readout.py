"""A ridge readout and its measures, worked out from a QR factor instead of from the rows.

The factor of [1, features, targets] is a small square whatever the number of rows, and factors of
several passes merge into one. ΛᵀΛ, which is numerically singular here, is never formed.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEAST_RIDGE = 1e-5
_RIDGES_PER_DECADE = 4


def _triangle(matrix: Floats) -> Floats:
    from scipy.linalg.lapack import dgeqrt

    width = matrix.shape[1]
    packed = dgeqrt(min(16 if width < 256 else 32, *matrix.shape), matrix, overwrite_a=True)[0]
    square = np.zeros((width, width))
    square[: len(matrix)] = np.triu(packed[:width])
    return square


def factorise(features: Floats, targets: Floats) -> Floats:
    """The square R of [1, features, targets] = QR. Both are (row, column)."""
    columns = features.shape[1]
    matrix = np.empty((len(features), 1 + columns + targets.shape[1]), order="F")
    matrix[:, 0], matrix[:, 1 : 1 + columns], matrix[:, 1 + columns :] = 1.0, features, targets
    return _triangle(matrix)


class Readout(NamedTuple):
    weights: Floats  # (column, target)
    offset: Floats
    ridge: float

    def predict(self, features: Floats) -> Floats:
        return features @ self.weights + self.offset


class Rows(NamedTuple):
    """All that least squares needs of some rows. Below its first row, `factor` is centred."""

    factor: Floats
    columns: int  # of features

    @classmethod
    def of(cls, features: Floats, targets: Floats) -> "Rows":
        return cls(factorise(features, targets), features.shape[1])

    @classmethod
    def merge(cls, factors: Iterable[Floats], columns: int) -> "Rows":
        remaining = iter(factors)
        merged = next(remaining)
        for factor in remaining:
            merged = _triangle(np.asfortranarray(np.vstack([merged, factor])))
        return cls(merged, columns)

    @property
    def features(self) -> Floats:
        return self.factor[:, 1 : 1 + self.columns]

    @property
    def targets(self) -> Floats:
        return self.factor[:, 1 + self.columns :]

    def fit(self, ridge: float | None) -> Readout:
        """Minimise |Λc + c₀ - g|² + ridge² |c|². With None, cross-validation picks the ridge."""
        columns, root = self.columns, self.factor[0, 0]
        left, singular, right = np.linalg.svd(self.features[1 : 1 + columns])
        projected = left.T @ self.targets[1 : 1 + columns]
        if ridge is None:
            ridge = self._cross_validated(singular, projected)
        weights = right.T @ ((singular / (singular**2 + ridge**2))[:, None] * projected)
        return Readout(weights, (self.targets[0] - self.features[0] @ weights) / root, ridge)

    def _cross_validated(self, singular: Floats, projected: Floats) -> float:
        """The least generalised cross-validation score: residual² / (rows - freedom used)²."""
        decades = np.log10(max(singular[0] / LEAST_RIDGE, 1.0)) + 1
        ridges = LEAST_RIDGE * 10 ** np.arange(0, decades, 1 / _RIDGES_PER_DECADE)
        shrunk = ridges[:, None] ** 2 / (singular**2 + ridges[:, None] ** 2)
        beyond_reach = np.sum(self.targets[1 + self.columns :] ** 2)
        residual = beyond_reach + shrunk**2 @ np.sum(projected**2, axis=1)
        spare = self.factor[0, 0] ** 2 - 1 - np.sum(1 - shrunk, axis=1)
        return float(ridges[np.argmin(residual / np.maximum(spare, 1e-9) ** 2)])

    def error(self, readout: Readout) -> float:
        """Δ = std(fit - target) / std(target), over all targets together."""
        return float(np.linalg.norm(self._misfit(readout)[1:]) / np.linalg.norm(self.targets[1:]))

    def nmse(self, readout: Readout) -> float:
        """mean((fit - target)²) / var(target): unlike Δ², it counts a constant offset."""
        return float(np.sum(self._misfit(readout) ** 2) / np.sum(self.targets[1:] ** 2))

    def _misfit(self, readout: Readout) -> Floats:
        fit = self.features @ readout.weights + self.factor[:, :1] * readout.offset
        return fit - self.targets

    def recall(self, readout: Readout) -> Floats:
        """The squared correlation of each target with its fit."""
        fit, targets = self.features[1:] @ readout.weights, self.targets[1:]
        scale = np.sum(fit**2, axis=0) * np.sum(targets**2, axis=0)
        return np.asarray(np.sum(fit * targets, axis=0) ** 2 / np.where(scale > 0, scale, 1.0))

    def rank(self) -> int:
        """How many eigenvalues of the uncentred ΛᵀΛ stand above its rounding error."""
        eigenvalues = np.linalg.svd(self.features[: 1 + self.columns], compute_uv=False) ** 2
        return int(np.sum(eigenvalues > self.columns * np.finfo(float).eps * eigenvalues[0]))
