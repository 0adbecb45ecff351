"""Compressors: each turns a constellation into a few numbers, and those into a density."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError
from hil.experiments.constellation import network
from hil.experiments.constellation.densities import (
    IDEAL,
    Constellations,
    Densities,
    Floats,
    Images,
    Mixtures,
    batches,
    grid_variance,
)
from hil.experiments.constellation.frames import Modulation
from hil.experiments.constellation.method import Method

Arrays = dict[str, NDArray[Any]]
Codes = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]

_COORDINATES = 96
_LOG_DEVIATION = (-7.5, 4.0)  # with _SHEAR, keeps any code's covariances invertible in floats
_SHEAR = 20.0


@dataclass(frozen=True, eq=False)
class Compressor(ABC):
    settings: Method
    arrays: Arrays  # all that it has learnt
    modulation: Modulation = "16qam"  # decides how a file's symbols are put on its scale

    @staticmethod
    @abstractmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays: ...

    @abstractmethod
    def shapes(self) -> Shapes:
        """Those that `arrays` must have."""

    @abstractmethod
    def _encode(self, constellations: Constellations) -> NDArray[Any]: ...

    @abstractmethod
    def _decode(self, codes: Codes) -> Densities: ...

    def encode(self, constellations: Constellations | ArrayLike) -> Codes:
        """(constellation, number), from symbols on the standard scale."""
        return self._encode(_wrapped(constellations)).astype(np.float32)

    def decode(self, codes: ArrayLike) -> Densities:
        codes = np.atleast_2d(np.asarray(codes, np.float32))
        if codes.shape[1:] != (self.settings.numbers,) or not np.isfinite(codes).all():
            raise InputError(f"a code of this model is {self.settings.numbers} finite numbers")
        return self._decode(codes)

    def augment(
        self, constellations: Constellations | ArrayLike, subsets: int, seed: int = 0
    ) -> Codes:
        """(subset, constellation, number): the codes of random halves of the symbols."""
        whole, rng = _wrapped(constellations), np.random.default_rng([seed, 2])
        return np.array([self.encode(whole.halved(rng)) for _ in range(subsets)])


class OneVariance(Compressor):
    """The code is the logarithm of the variance of 16 equal round clusters on the grid."""

    @staticmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays:
        return {}

    def shapes(self) -> Shapes:
        return {}

    def _encode(self, constellations: Constellations) -> Floats:
        return np.log(grid_variance(constellations.symbols))[:, None]

    def _decode(self, codes: Codes) -> Mixtures:
        deviation = np.exp(np.clip(codes[:, 0].astype(float) / 2, *_LOG_DEVIATION))
        return Mixtures.on_the_grid(deviation**2)


class _Pca(Compressor):
    def shapes(self) -> Shapes:
        width = self.settings.bins**2 if self.settings.on_images else _COORDINATES
        return {"mean": (width,), "axes": (self.settings.numbers, width)}

    def _project(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(
            (rows.reshape(len(rows), -1) - self.arrays["mean"]) @ self.arrays["axes"].T
        )

    def _expand(self, codes: Codes) -> NDArray[Any]:
        return np.asarray(codes @ self.arrays["axes"] + self.arrays["mean"])


class LogCholeskyPca(_Pca):
    """PCA in coordinates where every point is a valid mixture and distance is lost likelihood."""

    @staticmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays:
        coordinates = _log_cholesky(training.mixtures)
        deviation = np.exp(coordinates[..., [3, 5]].mean())
        scale = np.array([1, 1 / deviation, 1 / deviation, np.sqrt(2), 1, np.sqrt(2)])
        return {"scale": scale} | _principal_axes(coordinates * scale, settings.numbers)

    def shapes(self) -> Shapes:
        return super().shapes() | {"scale": (6,)}

    def _encode(self, constellations: Constellations) -> Floats:
        return self._project(_log_cholesky(constellations.mixtures) * self.arrays["scale"])

    def _decode(self, codes: Codes) -> Mixtures:
        coordinates = self._expand(codes).reshape(-1, 16, 6) / self.arrays["scale"]
        logit, di, dq, a, s, c = np.moveaxis(coordinates, -1, 0)
        w = np.exp(np.maximum(logit - logit.max(axis=1, keepdims=True), -50))
        ii, rest = np.exp(2 * np.clip([a, c], *_LOG_DEVIATION))
        w, s = w / w.sum(axis=1, keepdims=True), np.clip(s, -_SHEAR, _SHEAR)
        columns = w, IDEAL.real + di, IDEAL.imag + dq, ii, s * ii, s**2 * ii + rest
        return Mixtures(np.stack(columns, axis=-1))


class MixturePca(_Pca):
    """PCA of the mixture's parameters as they are, so what it rebuilds needs repair."""

    @staticmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays:
        return _principal_axes(training.mixtures.parameters, settings.numbers)

    def _encode(self, constellations: Constellations) -> Floats:
        return self._project(constellations.mixtures.parameters)

    def _decode(self, codes: Codes) -> Mixtures:
        parameters = self._expand(codes).reshape(-1, 16, 6)
        weights = np.maximum(parameters[..., 0], 1e-6)
        parameters[..., 0] = weights / weights.sum(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(Mixtures(parameters).covariances)
        repaired = (vectors * np.maximum(values, 1e-4)[..., None, :]) @ vectors.mT
        parameters[..., 3:] = repaired[..., [0, 0, 1], [0, 1, 1]]
        return Mixtures(parameters)


class ImagePca(_Pca):
    @staticmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays:
        return _principal_axes(training.images(settings.bins).shares, settings.numbers)

    def _encode(self, constellations: Constellations) -> NDArray[Any]:
        return np.vstack([self._project(part) for part in _images(constellations, self.settings)])

    def _decode(self, codes: Codes) -> Images:
        bins, pixels = self.settings.bins, np.maximum(self._expand(codes), 1e-30)
        shares = 0.999 * pixels / pixels.sum(axis=1, keepdims=True) + 0.001 / bins**2
        return Images(shares.reshape(-1, bins, bins))


class Autoencoder(Compressor):
    """Only training needs JAX."""

    @staticmethod
    def learn(training: Constellations, settings: Method, seed: int) -> Arrays:
        return network.train(training.symbols, settings, seed)

    def shapes(self) -> Shapes:
        return network.shapes(self.settings)

    def _encode(self, constellations: Constellations) -> NDArray[Any]:
        parts = _images(constellations, self.settings)
        return np.vstack([network.encode(self.arrays, part, np) for part in parts])

    def _decode(self, codes: Codes) -> Images:
        bins, logits = self.settings.bins, network.decode(self.arrays, codes, np)
        # The floor keeps every bin above zero in single precision.
        shares = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -60))
        return Images((shares / shares.sum(axis=1, keepdims=True)).reshape(-1, bins, bins))


COMPRESSORS: dict[str, type[Compressor]] = {
    "log-cholesky-pca": LogCholeskyPca,
    "one-variance": OneVariance,
    "mixture-pca": MixturePca,
    "image-pca": ImagePca,
    "autoencoder": Autoencoder,
}


def fit(
    training: Constellations | ArrayLike,
    settings: Method | None = None,
    seed: int = 0,
    trained: dict[Method, Arrays] | None = None,
) -> Compressor:
    """`trained` keeps what has been learnt from this same data, so that it is learnt once."""
    training, settings = _wrapped(training), settings or Method()
    trained = {} if trained is None else trained
    require_enough(settings, len(training))
    kind, base = COMPRESSORS[settings.method], settings
    if settings.halves != "from-scratch":
        base = settings.model_copy(update={"halves": "none"})
    if base not in trained:
        trained[base] = kind.learn(training, base, seed)
    if settings.halves == "fine-tuned":
        return kind(settings, network.train(training.symbols, settings, seed, trained[base]))
    return kind(settings, trained[base])


def require_enough(settings: Method, count: int) -> None:
    if count <= settings.numbers and settings.method != "one-variance":
        raise InputError(
            f"{settings.name} needs more than {settings.numbers} constellations to train on, and"
            f" there are {count}; give more, or keep fewer numbers"
        )


def _wrapped(constellations: Constellations | ArrayLike) -> Constellations:
    if isinstance(constellations, Constellations):
        return constellations
    return Constellations(constellations)


def _images(constellations: Constellations, settings: Method) -> Any:
    symbols = constellations.symbols
    return (Images.fit(symbols[rows], settings.bins).flat for rows in batches(len(symbols)))


def _log_cholesky(mixtures: Mixtures) -> Floats:
    w, mi, mq, ii, iq, qq = np.moveaxis(mixtures.parameters, -1, 0)
    rest = np.maximum(qq - iq**2 / ii, np.exp(2 * _LOG_DEVIATION[0]))
    columns = np.log(16 * w), mi - IDEAL.real, mq - IDEAL.imag, np.log(ii) / 2, iq / ii
    return np.stack([*columns, np.log(rest) / 2], axis=-1)


def _principal_axes(items: NDArray[Any], count: int) -> Arrays:
    rows = items.reshape(len(items), -1)
    mean = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
    centred = rows - mean
    if rows.shape[1] == _COORDINATES:
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors.T[::-1][:count]
    else:
        from sklearn.utils.extmath import randomized_svd

        axes = randomized_svd(centred, count, random_state=0)[2]
    # An axis's sign is arbitrary, and libraries differ in it.
    largest = np.take_along_axis(axes, abs(axes).argmax(axis=1, keepdims=True), axis=1)
    return {"mean": mean, "axes": axes * np.sign(largest)}
