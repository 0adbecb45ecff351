"""Train and score the digital readout over many train/test splits at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import InputError
from hil.experiments.elm.encoding import Floats, varies
from hil.experiments.elm.fitting import MAX_NEWTON_WEIGHTS, Model, fit, fit_softmax, whitening

Indices = NDArray[np.int64]
Split = tuple[Indices, Indices]

_BATCH_VALUES = 250_000  # per working array: bounds memory and keeps a batch in cache
_MAX_CONDITION = 1e6  # beyond this, normal equations lose too many digits
_JITTER = 1e-14  # keeps a singular system in a batch from failing the others


@dataclass(frozen=True, eq=False)
class Scores:
    """Test scores for each split, and counts by (true, predicted) class summed over splits."""

    accuracy: Floats
    f1: Floats  # macro mean over the classes that occur in a split's truth or predictions
    confusion: Indices


def random_splits(rows: int, *, count: int, test_fraction: float, seed: int) -> Iterator[Split]:
    """Draw (train, test) row numbers lazily, with at least one row on each side."""
    if rows < 2:
        raise InputError(f"cannot split {rows} row(s) into training and test rows")
    if not 0 < test_fraction < 1:
        raise InputError(f"the test fraction must lie between 0 and 1, not {test_fraction}")
    tested = min(max(round(rows * test_fraction), 1), rows - 1)
    generator = np.random.default_rng(seed)
    orders = (generator.permutation(rows) for _ in range(count))
    return ((order[tested:], order[:tested]) for order in orders)


def evaluate(
    features: ArrayLike,
    labels: ArrayLike,
    splits: Iterable[tuple[ArrayLike, ArrayLike]],
    *,
    model: Model,
    alpha: float,
    standardize: bool,
) -> Scores:
    """Fit `model` on each split's training rows and score it on the test rows.

    Labels are 0..C-1. `alpha` is the L2 penalty on all weights but the intercept, as in
    scikit-learn's `Ridge(alpha)` and `LogisticRegression(C=1/alpha)`. The linear model depends on
    neither `alpha` nor `standardize`: where its rows leave the weights open, it takes the
    smallest ones for standardised features.
    """
    values, truth = np.asarray(features, dtype=np.float64), np.asarray(labels, dtype=np.int64)
    if model == "linear":
        alpha = 0.0
    if values.ndim != 2 or truth.shape != values.shape[:1] or not truth.size or truth.min() < 0:
        raise InputError("the readout needs one row of features for each label, and labels from 0")
    if not np.isfinite(values).all():
        raise InputError("the readout's features hold NaN or infinite values")
    if not 0 <= alpha < np.inf or (model == "logistic" and alpha == 0):
        raise InputError(f"a {model} readout cannot use alpha = {alpha}; set it above 0")

    problem = _Problem(values, truth, alpha, standardize)
    predict = problem.logistic if model == "logistic" else problem.least_squares
    classes, width = problem.classes, problem.design.shape[1]
    unknowns = width * classes if model == "logistic" else width
    batch = max(1, _BATCH_VALUES // (len(truth) * (width + classes) + unknowns**2))
    accuracy, f1 = [], []
    confusion = np.zeros((classes, classes), dtype=np.int64)
    for train, test in _batches(splits, batch):
        counts = confusions(truth[test], predict(train, test), classes)
        accuracy.append(counts.trace(axis1=1, axis2=2) / test.shape[1])
        f1.append(macro_f1(counts))
        confusion += counts.sum(axis=0)
    if not accuracy:
        raise InputError("the readout needs at least one split")
    return Scores(np.concatenate(accuracy), np.concatenate(f1), confusion)


def _batches(splits: Iterable[tuple[ArrayLike, ArrayLike]], size: int) -> Iterator[Split]:
    """Stack up to `size` consecutive splits of one shape."""
    pairs = ((np.asarray(train), np.asarray(test)) for train, test in splits)
    for shape, alike in groupby(pairs, key=lambda pair: (pair[0].size, pair[1].size)):
        if 0 in shape:
            raise InputError("every split needs training rows and test rows")
        while batch := list(islice(alike, size)):
            yield np.array([train for train, _ in batch]), np.array([test for _, test in batch])


def macro_f1(counts: Indices) -> Floats:
    hits, mentions = counts.diagonal(axis1=1, axis2=2), counts.sum(axis=1) + counts.sum(axis=2)
    return np.asarray((2 * hits / np.maximum(mentions, 1)).sum(axis=1) / (mentions > 0).sum(axis=1))


def confusions(truth: Indices, predicted: Indices, classes: int) -> Indices:
    """(split, true, predicted) counts, from (split, row) classes."""
    cells = (np.arange(len(truth))[:, None] * classes + truth) * classes + predicted
    counts = np.bincount(cells.ravel(), minlength=len(truth) * classes**2)
    return counts.reshape(-1, classes, classes)


class _Problem:
    """Predicts test rows for stacks of splits, given as (splits, rows) arrays of row numbers.

    All rows are whitened once, so that every split's equations are well conditioned whatever the
    features' scales. That is only a change of variables: the penalty is carried along, and a fit
    still depends on its training rows alone.
    """

    def __init__(self, features: Floats, labels: Indices, alpha: float, standardize: bool) -> None:
        self.features, self.labels = features, labels
        self.alpha, self.standardize = alpha, standardize
        self.classes = int(labels.max()) + 1
        self.one_hot = np.eye(self.classes)[labels]
        centre, basis = whitening(features, alpha, standardize)
        self.basis = np.pad(basis, ((0, 0), (1, 0)))  # column 0 is the unpenalised intercept
        self.design = (features - centre) @ self.basis
        self.design[:, 0] = len(labels) ** -0.5
        self.variance = features.var(axis=0)

    def least_squares(self, train: Indices, test: Indices) -> Indices:
        design = self.design.take(train, axis=0)
        inverse = np.linalg.inv(design.mT @ design + self._penalty(train))
        weights = inverse @ (design.mT @ self.one_hot.take(train, axis=0))
        predicted: Indices = (self.design.take(test, axis=0) @ weights).argmax(axis=2)
        for split in np.flatnonzero(np.abs(inverse).max(axis=(1, 2)) > _MAX_CONDITION):
            predicted[split] = self._alone(train[split], test[split], "ridge")
        return predicted

    def logistic(self, train: Indices, test: Indices) -> Indices:
        if (self.classes - 1) * self.design.shape[1] > MAX_NEWTON_WEIGHTS:
            return np.array(
                [self._alone(*rows, "logistic") for rows in zip(train, test, strict=True)]
            )
        weights = fit_softmax(
            self.design.take(train, axis=0), self.one_hot.take(train, axis=0), self._penalty(train)
        )
        predicted: Indices = (self.design.take(test, axis=0) @ weights.mT).argmax(axis=2)
        return predicted

    def _penalty(self, train: Indices) -> Floats:
        """Each split's penalty. Standardising a feature scales its penalty by its variance."""
        scale = np.ones((1, len(self.basis)))
        if self.standardize and self.alpha:
            rows = self.features.take(train, axis=0)
            mean = np.einsum("srf->sf", rows) / train.shape[1]
            rows -= mean[:, None]
            variance = np.einsum("srf,srf->sf", rows, rows) / train.shape[1]
            # Any positive penalty gives no weight to a feature that is constant in training.
            scale = np.where(varies(mean, np.sqrt(variance)), variance, self.variance)
        penalty: Floats = self.alpha * (self.basis.T * scale[:, None]) @ self.basis
        return penalty + _JITTER * np.eye(self.basis.shape[1])

    def _alone(self, train: Indices, test: Indices, model: Model) -> Indices:
        """For many weights, or training rows that miss a direction which other rows have."""
        fitted = fit(self.features[train], self.one_hot[train], model, self.alpha, self.standardize)
        predicted: Indices = fitted.outputs(self.features[test]).argmax(axis=1)
        return predicted
