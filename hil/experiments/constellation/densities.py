"""Constellations as densities on the plane: Gaussian mixtures and images.

All are on the standard scale, with the ideal points at I, Q = ±1, ±3. A score is the mean of
ln f over symbols, in nats.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError

Floats = NDArray[np.float64]
Symbols = NDArray[np.complexfloating[Any, Any]]

LEVELS = np.array([-3.0, -1.0, 1.0, 3.0])
IDEAL = (LEVELS[:, None] + 1j * LEVELS).ravel()
POWER = 10.0
MIXTURE_NUMBERS = 95
EXTENT = 4.5  # an image covers ±EXTENT
FEWEST_SYMBOLS = 64
ROWS_AT_ONCE = 256
_FARTHEST = 1e5  # beyond this, a covariance loses its narrow axis to rounding
_BEFORE_A_TURN = np.abs(IDEAL[:, None] - 1j * IDEAL).argmin(axis=1)


def batches(count: int) -> list[slice]:
    return [slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE)]


def require_usable(symbols: Symbols, first: int = 0) -> None:
    """`first` is how many constellations came before these, for the message."""
    if symbols.shape[1] < FEWEST_SYMBOLS:
        raise InputError(
            f"too few symbols: a constellation has {symbols.shape[1]}, and 16 clusters need at"
            f" least {FEWEST_SYMBOLS}"
        )
    if not (finite := np.isfinite(symbols)).all():
        row, column = np.unravel_index(finite.argmin(), finite.shape)
        raise InputError(
            f"symbol {column + 1} of constellation {first + row + 1} is {symbols[row, column]},"
            " which is not finite; remove it, or capture again"
        )


@dataclass(frozen=True, eq=False)
class Mixtures:
    """`parameters[constellation, cluster]` is w, m_I, m_Q, S_II, S_IQ, S_QQ."""

    parameters: Floats

    @classmethod
    def on_the_grid(cls, variance: Floats) -> Self:
        """Equal round clusters at the ideal points."""
        parameters = np.zeros((len(variance), 16, 6))
        parameters[..., :3] = np.c_[np.full(16, 1 / 16), IDEAL.real, IDEAL.imag]
        parameters[..., 3] = parameters[..., 5] = variance[:, None]
        return cls(parameters)

    @classmethod
    def fit(cls, symbols: Symbols, rounds: int = 100, tolerance: float = 1e-4) -> Self:
        fitted = cls.on_the_grid(grid_variance(symbols))
        _improve(symbols, fitted.parameters, rounds, tolerance)
        return fitted

    def __getitem__(self, rows: Any) -> "Mixtures":
        return Mixtures(self.parameters[rows])

    @property
    def weights(self) -> Floats:
        return self.parameters[..., 0]

    @property
    def means(self) -> Symbols:
        return self.parameters[..., 1] + 1j * self.parameters[..., 2]

    @property
    def covariances(self) -> Floats:
        return self.parameters[..., [[3, 4], [4, 5]]]

    @property
    def snr_db(self) -> Floats:
        """The ideal power over the spread of the clusters about their own centres."""
        return np.asarray(10 * np.log10(POWER / self._mean_square_from(self.means)))

    @property
    def evm(self) -> Floats:
        """The rms distance from the ideal points, as a fraction of their rms amplitude."""
        return np.sqrt(self._mean_square_from(IDEAL) / POWER)

    def _mean_square_from(self, centres: Symbols) -> Floats:
        spread = self.parameters[..., 3] + self.parameters[..., 5]
        return np.asarray((self.weights * (spread + abs(self.means - centres) ** 2)).sum(axis=1))

    def score(self, symbols: Symbols) -> Floats:
        if len(symbols) != len(self.parameters):
            raise InputError(f"{len(self.parameters)} mixtures cannot score {len(symbols)} rows")
        return _improve(symbols, np.ascontiguousarray(self.parameters, np.float64), 0, 0.0)

    def sample(self, count: int, rng: np.random.Generator) -> Symbols:
        symbols = np.empty((len(self.parameters), count), np.complex128)
        for row, mixture in zip(symbols, self.parameters, strict=True):
            drawn = rng.choice(16, count, p=mixture[:, 0] / mixture[:, 0].sum())
            _, mi, mq, ii, iq, qq = mixture[drawn].T
            along, across = rng.standard_normal((2, count))
            row.real = mi + np.sqrt(ii) * along
            row.imag = mq + iq / np.sqrt(ii) * along + np.sqrt(qq - iq**2 / ii) * across
        return symbols

    def mapped(self, gain: ArrayLike, offset: ArrayLike = 0) -> "Mixtures":
        """The density of gain · x + offset, with one gain and offset for all or for each."""
        gain, offset = np.reshape(gain, (-1, 1)), np.reshape(offset, (-1, 1))
        w, _, _, ii, iq, qq = np.moveaxis(self.parameters, -1, 0)
        means = gain * self.means + offset
        power, pseudo = abs(gain) ** 2 * (ii + qq) / 2, gain**2 * ((ii - qq) / 2 + 1j * iq)
        columns = w, means.real, means.imag, power + pseudo.real, pseudo.imag, power - pseudo.real
        return Mixtures(np.stack(columns, axis=-1))

    def turned(self, quarters: ArrayLike) -> "Mixtures":
        """Turned anticlockwise, with the clusters back in their usual order."""
        turns = np.broadcast_to(quarters, len(self.parameters)) % 4
        parameters = self.mapped(1j**turns).parameters
        for done in range(3):
            parameters[turns > done] = parameters[turns > done][:, _BEFORE_A_TURN]
        return Mixtures(parameters)

    def images(self, bins: int) -> "Images":
        """Each bin's share, from the density at its centre, widened by the bin's own variance."""
        width = 2 * EXTENT / bins
        centres = (np.arange(bins) + 0.5) * width - EXTENT
        shares = np.empty((len(self.parameters), bins, bins), np.float32)
        for image, mixture in zip(shares, self.parameters, strict=True):
            w, mi, mq, ii, iq, qq = mixture.T[:, :, None, None]
            ii, qq = ii + width**2 / 12, qq + width**2 / 12
            x, y, det = centres[:, None] - mi, centres - mq, ii * qq - iq**2
            terms = np.exp(-(qq * x**2 - 2 * iq * x * y + ii * y**2) / (2 * det))
            density = (w / np.sqrt(det) * terms).sum(axis=0)
            image[:] = density / density.sum()
        return Images(shares)


@dataclass(frozen=True, eq=False)
class Images:
    """`shares[constellation, I bin, Q bin]` sums to 1 for each constellation."""

    shares: NDArray[np.float32]

    @classmethod
    def fit(cls, symbols: Symbols, bins: int) -> Self:
        shares = np.empty((len(symbols), bins * bins), np.float32)
        for rows in batches(len(symbols)):
            for image, pixels in zip(shares[rows], _pixels(symbols[rows], bins), strict=True):
                image[:] = np.bincount(pixels, minlength=bins * bins)
        shares /= symbols.shape[1]
        return cls(shares.reshape(-1, bins, bins))

    @property
    def bins(self) -> int:
        return int(self.shares.shape[1])

    @property
    def flat(self) -> NDArray[np.float32]:
        return self.shares.reshape(len(self.shares), -1)

    def shares_at(self, symbols: Symbols) -> NDArray[np.float32]:
        return np.take_along_axis(self.flat, _pixels(symbols, self.bins), axis=1)

    def score(self, symbols: Symbols) -> Floats:
        """Minus infinity where a symbol falls in an empty bin."""
        with np.errstate(divide="ignore"):
            logs = np.log(self.shares_at(symbols)).mean(axis=1, dtype=np.float64)
        return np.asarray(logs - 2 * np.log(2 * EXTENT / self.bins))

    def sample(self, count: int, rng: np.random.Generator) -> Symbols:
        symbols = np.empty((len(self.shares), count), np.complex128)
        for row, image in zip(symbols, self.flat, strict=True):
            pixels = rng.choice(image.size, count, p=image / image.sum(dtype=np.float64))
            places = np.array(np.divmod(pixels, self.bins)) + rng.random((2, count))
            row.real, row.imag = places * 2 * EXTENT / self.bins - EXTENT
        return symbols

    def turned(self, quarters: ArrayLike) -> "Images":
        turns = np.broadcast_to(quarters, len(self.shares))
        return Images(np.array([np.rot90(*pair) for pair in zip(self.shares, turns, strict=True)]))

    def finer(self, bins: int) -> NDArray[np.float32]:
        """The shares on a grid in which each bin is split evenly."""
        split = bins // self.bins
        return self.shares.repeat(split, axis=1).repeat(split, axis=2) / np.float32(split**2)


Densities = Mixtures | Images


class Constellations:
    """Rows of symbols on the standard scale. Their mixtures are fitted once, when first needed."""

    def __init__(self, symbols: ArrayLike, mixtures: Mixtures | None = None) -> None:
        self.symbols: Symbols = np.atleast_2d(np.asarray(symbols))
        if self.symbols.ndim != 2 or self.symbols.dtype.kind != "c":
            raise InputError("symbols are complex numbers, with one constellation in each row")
        if mixtures is None:
            require_usable(self.symbols)
        else:
            self.__dict__["mixtures"] = mixtures

    def __len__(self) -> int:
        return len(self.symbols)

    def __getitem__(self, rows: Any) -> "Constellations":
        return Constellations(self.symbols[rows], self.mixtures[rows])

    @cached_property
    def mixtures(self) -> Mixtures:
        return Mixtures.fit(self.symbols)

    def images(self, bins: int) -> Images:
        return Images.fit(self.symbols, bins)

    def turned(self, quarters: int) -> "Constellations":
        return Constellations(self.symbols * 1j**quarters, self.mixtures.turned(quarters))

    def halved(self, rng: np.random.Generator) -> "Constellations":
        """A random half of the symbols of each."""
        size = self.symbols.shape[1]
        kept = np.sort(rng.permutation(size)[: max(size // 2, FEWEST_SYMBOLS)])
        return Constellations(self.symbols.take(kept, axis=1))


def grid_variance(symbols: Symbols) -> Floats:
    """The mean square distance, along one axis, to the nearest ideal point."""
    from hil.experiments.constellation import kernels

    parts = [kernels.grid_variance(_for_kernels(symbols[rows])) for rows in batches(len(symbols))]
    variances = np.concatenate([np.empty(0), *parts])
    if variances.max(initial=0) > _FARTHEST**2 / symbols.shape[1]:
        raise InputError("some symbols lie far outside the constellation; remove these outliers")
    return np.asarray(np.maximum(variances, kernels.RIDGE))


def _improve(symbols: Symbols, parameters: Floats, rounds: int, tolerance: float) -> Floats:
    from hil.experiments.constellation.kernels import improve

    scores = np.empty(len(symbols))
    for rows in batches(len(symbols)):
        scores[rows] = improve(_for_kernels(symbols[rows]), parameters[rows], rounds, tolerance)
    return scores


def _for_kernels(symbols: Symbols) -> NDArray[np.complex128]:
    """Any other type or layout would be compiled anew."""
    return np.require(symbols, np.complex128, ["C", "W"])


def _pixels(symbols: Symbols, bins: int) -> NDArray[np.intp]:
    i, q = (
        np.clip((axis + EXTENT) * (bins / (2 * EXTENT)), 0, bins - 1).astype(np.intp)
        for axis in (symbols.real, symbols.imag)
    )
    return np.asarray(i * bins + q)
