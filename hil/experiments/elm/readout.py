"""Train and score the digital readout over many train/test splits at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, groupby, islice
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.errors import HilError, InputError
from hil.experiments.elm.encoding import Floats, varies

Indices = NDArray[np.int64]
Split = tuple[Indices, Indices]

_BATCH_VALUES = 250_000  # per working array: bounds memory and keeps a batch in cache
_RANK_CUTOFF = 1e-10  # weaker directions are rounding error, such as SYM's line k minus line -k
_MAX_CONDITION = 1e6  # beyond this, normal equations lose too many digits
_JITTER = 1e-14  # keeps a singular system in a batch from failing the others
_MAX_NEWTON_WEIGHTS = 2000  # beyond this, a Hessian takes too much time and memory
_NEWTON_STEPS = 200
_NEWTON_TOLERANCE = 1e-9  # on the loss; the step taken after reaching it squares the error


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
    model: Literal["linear", "ridge", "logistic"],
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
        counts = _confusions(truth[test], predict(train, test), classes)
        hits = counts.diagonal(axis1=1, axis2=2)
        mentions = counts.sum(axis=1) + counts.sum(axis=2)
        accuracy.append(hits.sum(axis=1) / test.shape[1])
        f1.append((2 * hits / np.maximum(mentions, 1)).sum(axis=1) / (mentions > 0).sum(axis=1))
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


def _confusions(truth: Indices, predicted: Indices, classes: int) -> Indices:
    cells = (np.arange(len(truth))[:, None] * classes + truth) * classes + predicted
    counts = np.bincount(cells.ravel(), minlength=len(truth) * classes**2)
    return counts.reshape(-1, classes, classes)


def _whitening(features: Floats, alpha: float, standardize: bool) -> tuple[Floats, Floats]:
    """A centre and a basis in which these rows' penalised normal equations are the identity."""
    centre, deviation = features.mean(axis=0), features.std(axis=0)
    live = varies(centre, deviation)
    penalty = np.sqrt(alpha) * (deviation if standardize else np.ones_like(deviation))[live]
    stacked = np.vstack([(features - centre)[:, live], np.diag(penalty)])
    norms = np.linalg.norm(stacked, axis=0)
    _, singular, axes = np.linalg.svd(stacked / norms, full_matrices=False)
    kept = singular > _RANK_CUTOFF
    basis = np.zeros((len(centre), np.count_nonzero(kept)))
    basis[live] = axes[kept].T / singular[kept] / norms[:, None]
    return centre, basis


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
        centre, basis = _whitening(features, alpha, standardize)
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
            predicted[split] = self._least_squares_alone(train[split], test[split])
        return predicted

    def logistic(self, train: Indices, test: Indices) -> Indices:
        if (self.classes - 1) * self.design.shape[1] > _MAX_NEWTON_WEIGHTS:
            return np.array(
                [self._logistic_alone(*split) for split in zip(train, test, strict=True)]
            )
        # Two classes share one weight vector by convention, which doubles the softmax's penalty.
        penalty = self._penalty(train) * (2 if self.classes == 2 else 1)
        weights = _fit_softmax(
            self.design.take(train, axis=0), self.one_hot.take(train, axis=0), penalty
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

    def _least_squares_alone(self, train: Indices, test: Indices) -> Indices:
        """For training rows that miss a direction which other rows have."""
        centre, basis = _whitening(self.features[train], self.alpha, self.standardize)
        prior = self.one_hot[train].mean(axis=0)
        weights = ((self.features[train] - centre) @ basis).T @ (self.one_hot[train] - prior)
        outputs = (self.features[test] - centre) @ basis @ weights + prior
        predicted: Indices = outputs.argmax(axis=1)
        return predicted

    def _logistic_alone(self, train: Indices, test: Indices) -> Indices:
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        labels = self.labels[train]
        if np.ptp(labels) == 0:
            return np.full_like(test, labels[0])
        scaler = StandardScaler(with_std=self.standardize)
        model = LogisticRegression(C=1 / self.alpha, solver="newton-cg", tol=1e-7, max_iter=1000)
        model.fit(scaler.fit_transform(self.features[train]), labels)
        return np.asarray(model.predict(scaler.transform(self.features[test])))


def _fit_softmax(design: Floats, one_hot: Floats, penalty: Floats) -> Floats:
    """Minimise penalised cross-entropy by damped Newton steps: (splits, classes, width) weights."""
    splits, _, width = design.shape
    classes = one_hot.shape[2]
    # The best weights sum to zero over the classes; solving in that subspace keeps them unique.
    contrasts = np.linalg.svd(np.ones((1, classes)))[2][1:]
    free = classes - 1
    columns, targets = np.ascontiguousarray(design.mT), np.ascontiguousarray(one_hot.mT)

    def loss_and_probabilities(weights: Floats) -> tuple[Floats, Floats]:
        logits = contrasts.T @ weights @ columns
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits)
        total = odds.sum(axis=1, keepdims=True)
        loss = np.log(total).sum(axis=(1, 2)) - np.einsum("scr,scr->s", logits, targets)
        return loss + 0.5 * np.einsum("skw,skw->s", weights @ penalty, weights), odds / total

    weights = np.zeros((splits, free, width))
    hessian = np.empty((splits, free, width, free, width))
    loss, probabilities = loss_and_probabilities(weights)
    for _ in range(_NEWTON_STEPS):
        gradient = contrasts @ ((probabilities - targets) @ design) + weights @ penalty
        expected = contrasts @ probabilities
        for i, j in combinations_with_replacement(range(free), 2):
            spread = (contrasts[i] * contrasts[j]) @ probabilities - expected[:, i] * expected[:, j]
            block = (columns * spread[:, None]) @ design + (i == j) * penalty
            hessian[:, i, :, j] = hessian[:, j, :, i] = block
        step = np.linalg.solve(
            hessian.reshape(splits, free * width, free * width),
            gradient.reshape(splits, free * width, 1),
        ).reshape(weights.shape)
        promised = np.einsum("skw,skw->s", gradient, step)
        slack = _NEWTON_TOLERANCE * (1 + loss)
        if (promised <= slack).all():
            return np.asarray(contrasts.T @ (weights - step))
        while True:
            new_loss, probabilities = loss_and_probabilities(weights - step)
            overshot = new_loss > loss - 1e-4 * promised + slack
            if not overshot.any():
                break
            step[overshot] /= 2
            promised[overshot] /= 2
        weights, loss = weights - step, new_loss
    raise HilError("the logistic readout did not converge; raise alpha or standardize the features")
