"""An ELM's score, beside the two controls that give it meaning."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from hil.experiment import Arrays, Metrics
from hil.experiments.elm import heldout
from hil.experiments.elm.encoding import Floats, db_floor, line_features
from hil.experiments.elm.protocol import Readout
from hil.experiments.elm.readout import Indices, Scores, Split, confusions, evaluate, random_splits
from hil.experiments.elm.trained import Examples, decide
from hil.plotting import CONTROLS, score_label

_SMALL = 200_000  # values worth remembering
_SCORES = ("accuracy", "f1", "r2", "rmse")


def readout_features(
    readout: Readout, power: Floats, train: Indices | slice = slice(None)
) -> Floats:
    return line_features(power, readout.feature, db_floor(power[train]))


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


def score_each(
    readout: Readout, seed: int, examples: Examples, features: dict[str, Floats]
) -> tuple[Metrics, Arrays]:
    """The same readout and splits on each set of features, whose keys prefix the metrics.

    The arrays show how the first set did.
    """
    method = _on_held_out_rows if examples.test.size else _on_random_splits
    results = {prefix: method(readout, seed, examples, each) for prefix, each in features.items()}
    metrics = {
        prefix + name: value
        for prefix, (scores, _) in results.items()
        for name, value in scores.items()
    }
    metrics["rows"] = len(examples.train) + len(examples.test)
    if examples.test.size:
        metrics["held_out_rows"] = len(examples.test)
    return metrics, next(iter(results.values()))[1]


def _on_random_splits(
    readout: Readout, seed: int, examples: Examples, features: Floats
) -> tuple[Metrics, Arrays]:
    scores = score(readout, seed, features[examples.train], examples.labels[examples.train])
    metrics: Metrics = {}
    for name, per_split in (("accuracy", scores.accuracy), ("f1", scores.f1)):
        metrics |= {name: float(per_split.mean()), f"{name}_std": float(per_split.std())}
    return metrics, {"confusion": scores.confusion}


def _on_held_out_rows(
    readout: Readout, seed: int, examples: Examples, features: Floats
) -> tuple[Metrics, Arrays]:
    labels, classes, _, test = examples
    predicted = decide(examples.fit(readout, features).outputs(features[test]))
    if classes:
        counts = confusions(labels[test][None], predicted[None], classes)[0]
        return heldout.class_scores(labels[test], predicted, classes), {"confusion": counts}
    by_row = np.full(len(labels), np.nan)
    by_row[test] = predicted
    return heldout.number_scores(labels[test], predicted), {"predicted": by_row}


def table(metrics: Metrics) -> list[str]:
    def cell(name: str) -> str:
        style = ".4g" if name.endswith("rmse") else ".4f"
        text = f"{metrics[name]:{style}}"
        if f"{name}_std" in metrics:
            return f"{text} ± {metrics[name + '_std']:{style}}"
        if f"{name}_low" in metrics:
            return f"{text} ({metrics[name + '_low']:{style}} to {metrics[name + '_high']:{style}})"
        return text

    names = [name for name in _SCORES if name in metrics]
    rows = [["", *map(score_label, names)]] + [
        [title, *(cell(prefix + name) for name in names)]
        for prefix, title in CONTROLS.items()
        if prefix + names[0] in metrics
    ]
    width = max(len(row[1]) for row in rows) + 3
    return [f"  {title:22}{first:{width}}{''.join(rest)}".rstrip() for title, first, *rest in rows]
