"""An ELM's score, beside the two controls that give it meaning."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hil.errors import NotMeasuredError
from hil.experiment import Metrics
from hil.experiments.elm.encoding import Floats, line_features
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.readout import Scores, Split, evaluate, random_splits

DB_FLOOR = 1e-9  # of the strongest reading; dark subtraction can leave a line at or below zero
_SMALL = 200_000  # values worth remembering
_ROWS = {"": "this bench", "linear_twin_": "its twin with γ = 0", "no_optics_": "no optics"}


def readout_features(readout: Readout, power: Floats) -> Floats:
    return line_features(power, readout.feature, DB_FLOOR * float(power.max()))


def score(readout: Readout, seed: int, features: Floats, labels: NDArray[np.int64]) -> Scores:
    if features.size + len(labels) * readout.splits > _SMALL:
        return _evaluate(readout, features, labels, _splits(readout, seed, len(labels)))
    return _score_small(
        readout, seed, features.astype(np.float64).tobytes(), labels.astype(np.int64).tobytes()
    )


# Along a sweep, the splits and the controls mostly stay the same.
@lru_cache(maxsize=8)
def _score_small(readout: Readout, seed: int, features: bytes, labels: bytes) -> Scores:
    truth = np.frombuffer(labels, np.int64)
    values = np.frombuffer(features).reshape(len(truth), -1)
    return _evaluate(readout, values, truth, _kept_splits(readout, seed, len(truth)))


@lru_cache(maxsize=2)
def _kept_splits(readout: Readout, seed: int, rows: int) -> list[Split]:
    return list(_splits(readout, seed, rows))


def _splits(readout: Readout, seed: int, rows: int) -> Iterator[Split]:
    return random_splits(rows, count=readout.splits, test_fraction=readout.test_fraction, seed=seed)


def _evaluate(
    readout: Readout, features: Floats, labels: NDArray[np.int64], splits: Iterable[Split]
) -> Scores:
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
