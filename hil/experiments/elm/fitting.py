"""One linear map from features to outputs, fitted to one set of rows."""

from itertools import combinations_with_replacement
from typing import Literal, NamedTuple

import numpy as np

from hil.errors import HilError
from hil.experiments.elm.encoding import Floats, varies

Model = Literal["linear", "ridge", "logistic"]

MAX_NEWTON_WEIGHTS = 2000  # beyond this, a Hessian takes too much time and memory
_RANK_CUTOFF = 1e-10  # weaker directions are rounding error, such as SYM's line k minus line -k
_NEWTON_STEPS = 200
_NEWTON_TOLERANCE = 1e-9  # on the loss; the step taken after reaching it squares the error


class Linear(NamedTuple):
    centre: Floats
    weights: Floats  # (feature, output)
    offset: Floats

    def outputs(self, features: Floats) -> Floats:
        return (features - self.centre) @ self.weights + self.offset


def fit(features: Floats, targets: Floats, model: Model, alpha: float, standardize: bool) -> Linear:
    """`targets` is (row, output), and one-hot for classes. Logistic outputs are logits."""
    centre, basis = whitening(features, 0.0 if model == "linear" else alpha, standardize)
    design, prior = (features - centre) @ basis, targets.mean(axis=0)
    if model != "logistic":
        return Linear(centre, basis @ (design.T @ (targets - prior)), prior)
    deviation = features.std(axis=0)
    scale = np.where(varies(centre, deviation) & standardize, deviation, 1.0)
    classes = targets.shape[1]
    if (classes - 1) * (design.shape[1] + 1) > MAX_NEWTON_WEIGHTS:
        return _wide_logistic(features, targets, alpha, centre, scale)
    scaled = np.pad(basis, ((0, 0), (1, 0))) * scale[:, None]
    design = np.column_stack([np.ones(len(design)), design])
    weights = fit_softmax(design[None], targets[None], alpha * (scaled.T @ scaled)[None])[0].T
    return Linear(centre, basis @ weights[1:], weights[0])


def _wide_logistic(
    features: Floats, one_hot: Floats, alpha: float, centre: Floats, scale: Floats
) -> Linear:
    from sklearn.linear_model import LogisticRegression

    present = np.flatnonzero(one_hot.any(axis=0))
    weights, offset = np.zeros((len(centre), one_hot.shape[1])), np.full(one_hot.shape[1], -np.inf)
    offset[present] = 0.0
    if len(present) > 1:
        model = LogisticRegression(solver="newton-cg", tol=1e-7, max_iter=1000)
        # Weighting the rows sets the penalty, whose own parameter differs between versions.
        weight = np.full(len(features), 1 / alpha)
        model.fit((features - centre) / scale, one_hot.argmax(axis=1), sample_weight=weight)
        fitted = present[-len(model.coef_) :]  # of two classes, only the second has weights
        weights[:, fitted], offset[fitted] = model.coef_.T / scale[:, None], model.intercept_
    return Linear(centre, weights, offset)


def whitening(features: Floats, alpha: float, standardize: bool) -> tuple[Floats, Floats]:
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


def fit_softmax(design: Floats, one_hot: Floats, penalty: Floats) -> Floats:
    """Minimise penalised cross-entropy by damped Newton steps: (splits, classes, width) weights."""
    splits, _, width = design.shape
    classes = one_hot.shape[2]
    # Two classes share one weight vector by convention, which doubles the softmax's penalty.
    penalty = penalty * (2 if classes == 2 else 1)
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
