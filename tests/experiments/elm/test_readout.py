import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from hil.datasets import load_dataset
from hil.errors import InputError
from hil.experiments.elm import fitting, readout
from hil.experiments.elm.readout import evaluate, random_splits

IRIS = load_dataset("iris")
MODELS = ["linear", "ridge", "logistic"]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):  # on such small matrices, threads only get in each other's way
        yield


def splits_of(labels, count=4):
    return list(random_splits(len(labels), count=count, test_fraction=1 / 3, seed=1))


def reference_prediction(features, labels, train, test, model, alpha, standardize):
    if standardize or model == "linear":
        features = StandardScaler().fit(features[train]).transform(features)
    if model == "logistic":
        fit = LogisticRegression(solver="newton-cholesky", tol=1e-10)
        weight = np.full(len(train), 1 / alpha)  # the same as a penalty of alpha
        return fit.fit(features[train], labels[train], weight).predict(features[test])
    fit = Ridge(alpha, solver="svd") if model == "ridge" else LinearRegression()
    one_hot = np.eye(labels.max() + 1)[labels]
    return fit.fit(features[train], one_hot[train]).predict(features[test]).argmax(axis=1)


def assert_matches_scikit_learn(features, labels, splits, model, alpha=0.5, standardize=True):
    scores = evaluate(
        features, labels, iter(splits), model=model, alpha=alpha, standardize=standardize
    )
    pairs = [
        (
            labels[test],
            reference_prediction(features, labels, train, test, model, alpha, standardize),
        )
        for train, test in splits
    ]
    truth, predicted = np.hstack(pairs)
    assert_allclose(scores.accuracy, [np.mean(a == b) for a, b in pairs])
    assert_allclose(scores.f1, [f1_score(a, b, average="macro") for a, b in pairs])
    assert_array_equal(
        scores.confusion, confusion_matrix(truth, predicted, labels=range(labels.max() + 1))
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer"])
def test_scores_match_scikit_learn(name, model, standardize):
    data = load_dataset(name)
    splits = splits_of(data.labels)
    assert_matches_scikit_learn(data.features, data.labels, splits, model, 3.0, standardize)


@pytest.mark.parametrize("model", MODELS)
def test_many_classes_and_features_match_scikit_learn(model):
    data = load_dataset("digits")
    features, labels = data.features[:150], data.labels[:150]
    assert_matches_scikit_learn(features, labels, splits_of(labels, 1), model)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("standardize", [False, True])
def test_logistic_problems_too_large_for_a_hessian_score_alike(monkeypatch, standardize):
    for module in (readout, fitting):
        monkeypatch.setattr(module, "MAX_NEWTON_WEIGHTS", 1)
    splits = splits_of(IRIS.labels)
    assert_matches_scikit_learn(IRIS.features, IRIS.labels, splits, "logistic", 3.0, standardize)


@pytest.mark.parametrize(
    ("model", "alpha", "standardize"),
    [
        ("linear", 0.0, False),
        ("ridge", 1e-14, False),
        ("ridge", 0.5, True),
        ("logistic", 0.5, True),
    ],
)
def test_weak_duplicate_and_constant_lines_match_scikit_learn(model, alpha, standardize):
    lines = IRIS.features * [1e-9, 1e-7, 1e-5, 1e-2]
    features = np.column_stack([lines, np.full(150, 0.16), lines[:, ::-1]])
    splits = splits_of(IRIS.labels)
    assert_matches_scikit_learn(features, IRIS.labels, splits, model, alpha, standardize)


@pytest.mark.parametrize("model", MODELS)
def test_rounding_error_is_not_a_feature(model):
    features = np.column_stack([IRIS.features, np.full(150, 0.16), IRIS.features])
    telling = features.copy()
    telling[:, 4:] *= 1 + 1e-14 * (IRIS.labels == 1)[:, None]
    exact, rounded = (
        evaluate(x, IRIS.labels, splits_of(x), model=model, alpha=0.5, standardize=True)
        for x in (features, telling)
    )
    assert_array_equal(rounded.confusion, exact.confusion)


@pytest.mark.parametrize("model", MODELS)
def test_test_rows_do_not_shape_the_fit(model):
    train, test = splits_of(IRIS.labels)[0]
    features = np.column_stack([IRIS.features, np.zeros(150)])
    features[test, 4] = IRIS.labels[test]
    features[test[0], :4] = [1e5, -1e5, 3e4, 0]
    assert_matches_scikit_learn(features, IRIS.labels, [(train, test)], model)


@pytest.mark.parametrize("model", MODELS)
def test_uneven_splits_and_classes_absent_from_one_side(model):
    rows = np.arange(150)
    splits = [(rows[::2], rows[1:40:2]), (rows[1::2], rows[::2]), (rows[:100], rows[90:])]
    assert_matches_scikit_learn(IRIS.features, IRIS.labels, splits, model)


@pytest.mark.parametrize("model", MODELS)
def test_constant_features_predict_the_commonest_class(model):
    labels = np.array([0, 1, 1, 1, 0, 1, 1])
    splits = [([0, 1, 2, 3], [4, 5, 6])]
    scores = evaluate(np.full((7, 2), 0.1), labels, splits, model=model, alpha=1, standardize=True)
    assert scores.confusion.tolist() == [[0, 1], [0, 2]]


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    columns=st.integers(1, 40),
    classes=st.integers(2, 5),
    model=st.sampled_from(MODELS),
    alpha=st.sampled_from([1e-3, 1.0, 100.0]),
)
def test_random_problems_of_any_scale_and_rank_match(seed, columns, classes, model, alpha):
    generator = np.random.default_rng(seed)
    labels = np.arange(45) % classes
    features = generator.normal(size=(45, columns)) + generator.normal(size=(5, columns))[labels]
    features *= 10 ** generator.uniform(-12, 3, columns)
    rows = np.arange(45)
    assert_matches_scikit_learn(features, labels, [(rows[:31], rows[31:])], model, alpha)


def test_memory_does_not_grow_with_the_number_of_splits():
    features, labels = np.tile(IRIS.features, (40, 1)), np.tile(IRIS.labels, 40)
    peaks = []
    for count in (20, 200):
        splits = random_splits(len(labels), count=count, test_fraction=0.3, seed=0)
        tracemalloc.start()
        scores = evaluate(features, labels, splits, model="ridge", alpha=1, standardize=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(scores.accuracy) == count
    assert peaks[1] < 1.2 * peaks[0]


@given(st.integers(2, 200), st.floats(0.001, 0.999), st.integers(0, 2**32))
def test_splits_are_seeded_partitions(rows, fraction, seed):
    first, again = (
        list(random_splits(rows, count=2, test_fraction=fraction, seed=seed)) for _ in range(2)
    )
    assert len(first) == 2
    for (train, test), repeat in zip(first, again, strict=True):
        assert sorted([*train, *test]) == list(range(rows))
        assert 0 < len(test) < rows and abs(len(test) - rows * fraction) < 1
        assert_array_equal(test, repeat[1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": IRIS.features * np.nan}, "NaN"),
        ({"labels": IRIS.labels[1:]}, "each label"),
        ({"splits": []}, "at least one split"),
        ({"splits": [([0, 1], [])]}, "test rows"),
        ({"alpha": -1.0}, "alpha"),
        ({"alpha": 0.0, "model": "logistic"}, "alpha"),
    ],
)
def test_unusable_input_is_refused(change, message):
    usable = {"features": IRIS.features, "labels": IRIS.labels, "splits": splits_of(IRIS.labels)}
    with pytest.raises(InputError, match=message):
        evaluate(**usable | {"model": "ridge", "alpha": 1.0, "standardize": True} | change)
