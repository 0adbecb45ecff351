"""From rows of data to filter masks, and from line powers to readout features."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, assert_never

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError

Floats = NDArray[np.float64]

# Differences below this fraction of a quantity's size are rounding error, not signal.
ROUNDING = 1e-12
MILLIWATT = 1e-3
_DB_FLOOR = 1e-9  # of the strongest reading; dark subtraction can leave a line at or below zero
_PREFIX = "preprocessing."


def varies(mean: Floats, deviation: Floats) -> NDArray[np.bool_]:
    """Tell the columns that carry signal from those that are constant up to rounding."""
    return deviation > ROUNDING * np.abs(mean)


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """An optional PCA followed by min-max scaling, fitted once and reused for new rows."""

    centre: Floats
    projection: Floats | None  # (features, components), with the z-score's division folded in
    low: Floats
    span: Floats
    explained_variance: float

    @classmethod
    def fit(
        cls, features: ArrayLike, *, components: int | None, scaling: Literal["global", "feature"]
    ) -> Self:
        values = np.asarray(features, dtype=np.float64)
        if values.ndim != 2 or values.size == 0 or not np.isfinite(values).all():
            raise InputError("features must be finite numbers, with one row for each sample")
        centre, projection, explained = np.zeros(values.shape[1]), None, 1.0
        if components is not None:
            centre = values.mean(axis=0)
            projection, explained = _principal_axes(values, centre, components)
            values = (values - centre) @ projection
        low, high = values.min(axis=0), values.max(axis=0)
        if scaling == "global":
            low, high = np.full_like(low, low.min()), np.full_like(high, high.max())
        span = np.where(varies(low, high - low), high - low, np.maximum(np.abs(low), 1.0))
        return cls(centre, projection, low, span, explained)

    def transform(self, features: ArrayLike) -> Floats:
        """Scale rows to [0, 1], clipping what lies outside the fitted range."""
        return np.clip(self._scale(features), 0.0, 1.0)

    def clipped(self, features: ArrayLike) -> int:
        """Count the values that `transform` clips by more than rounding error."""
        return int(np.count_nonzero(np.abs(self._scale(features) - 0.5) > 0.5 + ROUNDING))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Everything that `from_arrays` needs. There is no "projection" without PCA."""
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return {_PREFIX + k: np.asarray(value) for k, value in stored.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> Self:
        def stored(name: str) -> Floats:
            return np.asarray(arrays[_PREFIX + name], dtype=np.float64)

        return cls(
            centre=stored("centre"),
            projection=stored("projection") if _PREFIX + "projection" in arrays else None,
            low=stored("low"),
            span=stored("span"),
            explained_variance=stored("explained_variance").item(),
        )

    def _scale(self, features: ArrayLike) -> Floats:
        values = np.asarray(features, dtype=np.float64)
        if values.shape[1:] != self.centre.shape:
            raise InputError(
                f"expected rows of {self.centre.size} features, got an array of {values.shape}"
            )
        if self.projection is not None:
            values = (values - self.centre) @ self.projection
        return (values - self.low) / self.span


def _principal_axes(values: Floats, centre: Floats, components: int) -> tuple[Floats, float]:
    """The map from centred rows to their leading z-scored components, and the variance kept."""
    rows, columns = values.shape
    if not 1 <= components <= min(rows, columns):
        raise InputError(
            f"cannot keep {components} principal components of {rows} rows with {columns} "
            f"features; set components between 1 and {min(rows, columns)}"
        )
    deviation = values.std(axis=0)
    gain = 1.0 / np.where(varies(centre, deviation), deviation, np.inf)
    triangle = np.linalg.qr((values - centre) * gain, mode="r")
    _, singular, axes = np.linalg.svd(triangle, full_matrices=False)
    variance, axes = singular**2, axes[:components]
    # LAPACK's signs are arbitrary and change the masks. Make the largest loading positive;
    # rounding first keeps the last bits from deciding between equal loadings.
    largest = np.abs(axes).round(9).argmax(axis=1)
    signs = np.sign(axes[np.arange(components), largest])
    # Components beyond the rank are rounding error, which min-max scaling would blow up.
    signs[variance[:components] <= ROUNDING * variance[0]] = 0.0
    explained = variance[:components].sum() / variance.sum() if variance.any() else 1.0
    return gain[:, None] * axes.T * signs, float(explained)


def masks(scaled: ArrayLike, scheme: Literal["sym", "asym"]) -> Floats:
    """Field transmissions of lines -d..d for rows of d values. The carrier always passes."""
    values = np.asarray(scaled, dtype=np.float64)
    upper = {"sym": values[:, ::-1], "asym": values}[scheme]
    return np.hstack([values, np.ones((len(values), 1)), upper])


def db_floor(power: Floats) -> float:
    return _DB_FLOOR * float(power.max())


def line_features(
    power: ArrayLike, kind: Literal["amplitude", "power", "db"], floor: float
) -> Floats:
    """Turn line powers in W into sqrt(W), W or dBm, the last no lower than `floor` W.

    Dark subtraction can leave a reading below zero. As a power it stays so, which keeps the
    noise unbiased; as an amplitude it is zero.
    """
    watts = np.asarray(power, dtype=np.float64)
    match kind:
        case "amplitude":
            return np.sqrt(np.maximum(watts, 0.0))
        case "power":
            return watts
        case "db":
            if not floor > 0:
                raise InputError(f"dB features need a floor above 0 W, not {floor} W")
            return 10.0 * np.log10(np.maximum(watts, floor) / MILLIWATT)
    assert_never(kind)
