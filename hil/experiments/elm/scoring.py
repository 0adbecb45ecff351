"""An ELM's score, beside the two controls that give it meaning."""

import numpy as np
from numpy.typing import NDArray

from hil.errors import NotMeasuredError
from hil.experiment import Metrics
from hil.experiments.elm.encoding import Floats, line_features
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.readout import Scores, evaluate, random_splits

DB_FLOOR = 1e-9  # of the strongest reading; dark subtraction can leave a line at or below zero
_ROWS = {"": "this bench", "linear_twin_": "its twin with γ = 0", "no_optics_": "no optics"}


def readout_features(readout: Readout, power: Floats) -> Floats:
    return line_features(power, readout.feature, DB_FLOOR * float(power.max()))


def score(readout: Readout, seed: int, features: Floats, labels: NDArray[np.int64]) -> Scores:
    splits = random_splits(
        len(labels), count=readout.splits, test_fraction=readout.test_fraction, seed=seed
    )
    return evaluate(
        features,
        labels,
        splits,
        model=readout.model,
        alpha=readout.alpha,
        standardize=readout.standardize,
    )


def score_with_controls(
    readout: Readout,
    seed: int,
    *,
    labels: NDArray[np.int64],
    power: Floats,
    linear_twin: Floats,
    encoded: Floats,
) -> Metrics:
    """All three use the same readout and the same splits."""
    if len(np.unique(labels)) < 2:
        raise NotMeasuredError(f"{len(labels)} rows are measured so far: too few to score")
    features = (readout_features(readout, power), readout_features(readout, linear_twin), encoded)
    metrics: Metrics = {}
    for prefix, values in zip(_ROWS, features, strict=True):
        scores = score(readout, seed, values, labels)
        for name, per_split in (("accuracy", scores.accuracy), ("f1", scores.f1)):
            metrics[prefix + name] = float(per_split.mean())
            metrics[f"{prefix}{name}_std"] = float(per_split.std())
    return metrics | {"rows": len(labels)}


def table(metrics: Metrics) -> list[str]:
    def cell(name: str) -> str:
        return f"{metrics[name]:.4f} ± {metrics[name + '_std']:.4f}"

    return [f"  {'':22}{'accuracy':18}F1 (macro)"] + [
        f"  {title:22}{cell(prefix + 'accuracy'):18}{cell(prefix + 'f1')}"
        for prefix, title in _ROWS.items()
    ]
