"""The image autoencoder: dense layers B², 128, 32, k, 32, 128, B², trained on likelihood.

`xp` is NumPy or jax.numpy, so that a trained network runs without JAX.
"""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.catalog import require_extra
from hil.experiments.constellation.densities import Constellations, Images, Symbols, batches
from hil.experiments.constellation.method import Method

Arrays = dict[str, NDArray[Any]]

_BATCH = 60
_RATE = 2e-3
_FINE_RATE, _FINE_EPOCHS = 5e-4, 5
_ENCODER, _DECODER = range(3), range(3, 6)


def require_jax() -> None:
    for module in ("jax", "optax"):
        require_extra(module, "autoencoder", "training the autoencoder")


def shapes(settings: Method) -> dict[str, tuple[int, ...]]:
    pixels = settings.bins**2
    found: dict[str, tuple[int, ...]] = {"mean": (pixels,)}
    for layer, shape in enumerate(pairwise((pixels, 128, 32, settings.numbers, 32, 128, pixels))):
        found |= {f"weights{layer}": shape, f"biases{layer}": shape[1:]}
    return found


def encode(arrays: Arrays, images: Any, xp: Any) -> Any:
    return _through(arrays, _ENCODER, (images - arrays["mean"]) * (images.shape[1] / 16), xp)


def decode(arrays: Arrays, codes: Any, xp: Any) -> Any:
    """Logits over the bins."""
    return _through(arrays, _DECODER, codes, xp)


def _through(arrays: Arrays, layers: range, x: Any, xp: Any) -> Any:
    for layer in layers:
        x = x @ arrays[f"weights{layer}"] + arrays[f"biases{layer}"]
        if layer != layers[-1]:
            x = x * (1 + xp.tanh(x / 2)) / 2  # SiLU
    return x


def train(symbols: Symbols, settings: Method, seed: int, start: Arrays | None = None) -> Arrays:
    """With `start`, fine-tune that network."""
    require_jax()
    import optax

    rng = np.random.default_rng([seed, 1, start is not None])
    epochs, rate = (settings.epochs, _RATE) if start is None else (_FINE_EPOCHS, _FINE_RATE)
    layers = dict(start or _untrained(symbols, settings, rng))
    mean, batch = layers.pop("mean"), min(_BATCH, len(symbols))
    state, steps = optax.scale_by_adam().init(layers), len(symbols) // batch
    rates = iter(0.01 + 0.99 * np.cos(np.linspace(0, np.pi / 2, epochs * steps, False)) ** 2)
    for _ in range(epochs):
        for rows in rng.permutation(len(symbols))[: steps * batch].reshape(steps, batch):
            whole = Constellations(symbols[rows])
            shown = target = whole.images(settings.bins).flat
            if settings.halves != "none":
                shown = whole.halved(rng).images(settings.bins).flat
            layers, state = _step()(layers, state, mean, shown, target, rate * float(next(rates)))
    return {"mean": mean} | {name: np.array(array) for name, array in layers.items()}


def _untrained(symbols: Symbols, settings: Method, rng: np.random.Generator) -> Arrays:
    arrays: Arrays = {
        name: rng.standard_normal(shape) / np.sqrt(shape[0]) if shape[1:] else np.zeros(shape)
        for name, shape in shapes(settings).items()
    }
    for rows in batches(len(symbols)):
        arrays["mean"] += Images.fit(symbols[rows], settings.bins).flat.sum(axis=0) / len(symbols)
    arrays[f"weights{_DECODER[-1]}"] *= 0.1
    arrays[f"biases{_DECODER[-1]}"] = np.log(arrays["mean"] + 0.01 / settings.bins**2)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@cache
def _step() -> Any:
    import jax
    import optax

    def loss(layers: Arrays, mean: Any, shown: Any, target: Any) -> Any:
        codes = encode(layers | {"mean": mean}, shown, jax.numpy)
        return -(target * jax.nn.log_softmax(decode(layers, codes, jax.numpy))).sum(axis=1).mean()

    def step(layers: Arrays, state: Any, mean: Any, shown: Any, target: Any, rate: float) -> Any:
        gradient = jax.grad(loss)(layers, mean, shown, target)
        direction, state = optax.scale_by_adam().update(gradient, state)
        return jax.tree.map(lambda value, change: value - rate * change, layers, direction), state

    return jax.jit(step, donate_argnums=1)
