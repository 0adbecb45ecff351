"""One split, made before anything is fitted or measured, and scores on it with their intervals."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.experiment import Metrics
from hil.experiments.elm.encoding import Floats
from hil.experiments.elm.readout import confusions, macro_f1

_Z = 1.959964  # for 95 %
_STRATA = 10


def split(labels: NDArray[Any], share: float, seed: int) -> NDArray[np.bool_]:
    """Which rows are held out: that share of each class, or of each tenth of the numbers."""
    rows = len(labels)
    if labels.dtype.kind == "f":
        labels = labels.argsort().argsort() * min(_STRATA, max(rows // 6, 1)) // rows
    held = np.zeros(rows, dtype=bool)
    if share:
        order = np.random.default_rng([seed, 3]).permutation(rows)
        for label in np.unique(labels):
            members = order[labels[order] == label]
            held[members[: min(max(round(share * len(members)), 1), len(members) - 1)]] = True
    return held


def class_scores(truth: NDArray[np.int64], predicted: NDArray[np.int64], classes: int) -> Metrics:
    """Accuracy with Wilson's interval, and F1."""
    rows, accuracy = len(truth), float(np.mean(truth == predicted))
    middle = (accuracy + _Z**2 / (2 * rows)) / (1 + _Z**2 / rows)
    half = _Z * math.sqrt(rows * accuracy * (1 - accuracy) + _Z**2 / 4) / (rows + _Z**2)
    return {
        "accuracy": accuracy,
        "accuracy_low": max(middle - half, 0.0),
        "accuracy_high": min(middle + half, 1.0),
        "f1": float(macro_f1(confusions(truth[None], predicted[None], classes))[0]),
    }


def number_scores(truth: Floats, predicted: Floats) -> Metrics:
    """R² and the rms error. Their intervals are the delta method's, on a logarithmic scale."""
    tiny = np.finfo(float).tiny
    error, spread = (predicted - truth) ** 2, (truth - truth.mean()) ** 2
    mse = float(error.mean())
    relative = error / max(mse, tiny)

    def factor(terms: Floats) -> float:
        return math.exp(_Z * float(terms.std()) / math.sqrt(len(truth)))

    rmse, rmse_factor = math.sqrt(mse), math.sqrt(factor(relative))
    scores = {"rmse": rmse, "rmse_low": rmse / rmse_factor, "rmse_high": rmse * rmse_factor}
    if not (variance := float(spread.mean())):
        return scores
    unexplained, by = mse / variance, factor(relative - spread / variance)
    return {
        "r2": 1 - unexplained,
        "r2_low": 1 - unexplained * by,
        "r2_high": 1 - unexplained / by,
    } | scores
