"""The readout, the banks and the series, against formulas and other libraries."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.linear_model import Ridge

from hil.experiments.reservoir import banks, flows, signatures
from hil.experiments.reservoir.capture import Capture
from hil.experiments.reservoir.filtering import Bank
from hil.experiments.reservoir.protocol import SPROTT_SYSTEMS
from hil.experiments.reservoir.readout import Rows, factorise
from hil.experiments.reservoir.series import lorenz, narma
from hil.job import Job

SEEDS = st.integers(0, 2**32)


def ridge_by_stacking(features, targets, ridge):
    columns = features.shape[1]
    matrix = np.vstack([features - features.mean(axis=0), ridge * np.eye(columns)])
    wanted = np.vstack([targets - targets.mean(axis=0), np.zeros((columns, targets.shape[1]))])
    return np.linalg.lstsq(matrix, wanted)[0]


def test_lorenz_after_100_steps():
    expected = (-8.1719680222, -9.5620543441, 24.6161943129)
    assert lorenz(np.ones(3), 100)[-1] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize(
    ("kind", "fifth_order", "errors"),
    [
        ("tanh", 19.07487664, (0.813086, 0.436754, 0.105167)),
        ("laser", 2.50634814, (0.512747, 0.509557, 0.00407474)),
    ],
)
def test_three_nodes_give_an_independent_implementations_digits(kind, fifth_order, errors):
    settings = {"bench.reservoir.nodes": 3, "bench.reservoir.input_weights": "[0.9, -0.4, 0.6]"}
    if kind == "tanh":
        settings["bench.reservoir.weights"] = "[[0, 0.5, 0], [0, 0, -0.5], [0.5, 0, 0]]"
    job, step = Job.load("reservoir-lorenz", f"reservoir-{kind}", settings), np.arange(600)
    series = np.sin(0.3 * step) + 0.5 * np.sin(0.71 * step)
    capture = Capture(job, {"s": series})
    job.experiment.stages = capture.stages
    states = capture.states(job.simulate(), "s")
    for count, expected in zip((1, 2, 5), errors, strict=True):
        features = banks.bessel_bank(3, count).apply(states, fixed_point=False)
        rows = Rows.of(features[100:], series[97:-3, None] ** 2)
        assert rows.error(rows.fit(1e-5)) == pytest.approx(expected, rel=1e-4)
    assert features[599, 12] == pytest.approx(fifth_order, rel=1e-8)


@pytest.mark.parametrize("order", [1, 2, 5, 12, 20])
def test_bessel_taps_are_scipys(order):
    assert banks.bessel_taps(order) == pytest.approx(signal.bessel(order, 1, analog=True)[1][1:])


def test_narma_follows_its_recurrence_and_stays_bounded():
    drive = np.random.default_rng(0).uniform(-1, 1, 200_000)
    u, y = (drive + 1) / 4, narma(drive)
    for n in (10, 57, 300):
        expected = y[n - 1] * (0.3 + 0.05 * y[n - 10 : n].sum()) + 1.5 * u[n] * u[n - 9] + 0.1
        assert y[n] == pytest.approx(expected)
    assert y.max() == 1 and np.mean(y == 1) < 1e-3


def test_sprott_orbits_have_their_known_statistics():
    means = "0 0 -1.22 .25 -.45 -.39 -.46 -.11 5.04 -.15 1 .13 -5.28 -.27 .2 -.9 -.44 -1"
    spreads = "1.31 1 .97 .56 .84 .91 1.15 .172 8.72 .97 4.38 1.38 8.73 .285 .54 2.25 2.06 1.43"
    mean, spread = (np.array(text.split(), float) for text in (means, spreads))
    x = flows.integrate(np.arange(1, 19), np.full((18, 3), 0.05), 32_000, 0.5, 10)[:, 2000:, 0]
    assert (np.abs(x.mean(axis=1) - mean) < 0.1 * spread).all()
    assert x.std(axis=1) == pytest.approx(spread, rel=0.05)


def test_sprott_sections_are_cut_from_one_orbit(monkeypatch):
    monkeypatch.setattr(signatures, "_CHUNK", 200)
    sections = signatures.sprott_sections.__wrapped__("AS", 5, 50)
    start, systems = np.array([[0.0, 5.0, 0.0], [0.05] * 3]), np.array([0, len(SPROTT_SYSTEMS) - 1])
    last = flows.integrate(systems, start, 2250, 0.5, 10)[:, -50:, 0]
    expected = (last - last.mean(axis=1, keepdims=True)) / last.std(axis=1, keepdims=True)
    assert sections[-1] == pytest.approx(expected)


@given(SEEDS, st.integers(1, 9), st.integers(1, 3), st.floats(1e-5, 10), st.integers(1, 39))
def test_measures_from_merged_factors_equal_those_from_the_rows(seed, columns, width, ridge, cut):
    random = np.random.default_rng(seed)
    (x, x_test), (g, g_test) = (random.normal(3, 1, (2, 40, n)) for n in (columns, width))
    train = Rows.merge([factorise(x[:cut], g[:cut]), factorise(x[cut:], g[cut:])], columns)
    readout, test = train.fit(ridge), Rows.of(x_test, g_test)
    assert readout.weights == pytest.approx(ridge_by_stacking(x, g, ridge), abs=1e-9)
    assert readout.predict(x).mean(axis=0) == pytest.approx(g.mean(axis=0))
    fit, variance = readout.predict(x_test), g_test.var(axis=0).sum()
    assert test.error(readout) ** 2 == pytest.approx((fit - g_test).var(axis=0).sum() / variance)
    assert test.nmse(readout) == pytest.approx(((fit - g_test) ** 2).mean(axis=0).sum() / variance)
    assert test.recall(readout)[0] == pytest.approx(np.corrcoef(fit[:, 0], g_test[:, 0])[0, 1] ** 2)


def test_rank_is_that_of_the_uncentred_covariance():
    x = np.random.default_rng(0).normal(size=(200, 4))
    features = np.column_stack([x[:, :2], np.ones(200), 1e-6 * x[:, 2], 1e-9 * x[:, 3]])
    assert Rows.of(features, x[:, :1]).rank() == np.linalg.matrix_rank(features.T @ features) == 4


def test_the_automatic_ridge_prevents_overfitting_and_spares_an_exact_fit():
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 60))
    exact = 0.1 * x.sum(axis=1, keepdims=True)
    noisy = exact + random.normal(size=exact.shape)
    train, test = Rows.of(x[:70], noisy[:70]), Rows.of(x[70:], noisy[70:])
    assert test.error(train.fit(None)) < 1 < 1.5 < test.error(train.fit(1e-5))
    assert Rows.of(x, exact).fit(None).ridge == 1e-5


def test_the_searches_find_planted_lags():
    states = np.random.default_rng(0).normal(size=(700, 3))
    target = states[100 - 24 : -24, :1] - 2 * states[100 - 12 : -12, 2:]
    chosen = {column[0][:2] for column in banks.greedy_bank(states, target, 1, 1e-5).columns}
    assert len(chosen) == 3 and {(0, 24), (2, 12)} <= chosen
    assert banks.best_stride(states, target, 3, 1e-5) == 12
    assert banks.best_stride(states[80:], target, 3, 1e-5) != 12  # 20 rows of history


@given(SEEDS, st.floats(1e-5, 3))
def test_greedy_equals_trying_every_column_in_turn(seed, ridge):
    random = np.random.default_rng(seed)
    states, target = random.normal(1, 1, (43, 2)).cumsum(axis=0), random.normal(size=(40, 1))
    left, chosen = [(node, lag) for node in range(2) for lag in range(4)], []

    def loss(pairs):
        x = np.column_stack([states[3 - lag : 43 - lag, node] for node, lag in pairs])
        weights = ridge_by_stacking(x, target, ridge)
        return 40 * np.var(x @ weights - target) + ridge**2 * np.sum(weights**2)

    for _ in range(4):
        chosen.append(min(set(left) - set(chosen), key=lambda pair: loss([*chosen, pair])))
    design = banks.greedy_bank(states, target, 2, ridge)
    assert {column[0][:2] for column in design.columns} == set(chosen)


def test_greedy_fills_its_columns_when_nodes_are_dead_or_alike():
    node = np.random.default_rng(0).normal(size=(60, 1))
    design = banks.greedy_bank(np.hstack([node, node, 0 * node]), node[2:], 3, 1e-12)
    assert len(set(design.columns)) == 9


@pytest.mark.parametrize("count", [1, 5, 12])
def test_fixed_point_sums_come_back_in_the_unit_of_the_states(count):
    bench = Job.load("reservoir-lorenz", None, {"bench.instruments.fir.fixed_point": True}).bench
    states, design = np.random.default_rng(0).uniform(2, 3, (50, 2)), banks.bessel_bank(2, count)
    features = Bank(design, bench).one_pass(states, None).on_host()
    assert features[count:] == pytest.approx(design.apply(states, False)[count:], rel=2e-5)


@given(SEEDS, st.integers(1, 6), st.sampled_from([1e-9, 1e-2, 1.0]))
def test_signatures_are_ridge_weights(seed, taps, ridge):
    series = np.random.default_rng(seed).normal(1, 1, (2, 40))
    features = np.lib.stride_tricks.sliding_window_view(series[:, :-1], taps, axis=1)
    targets = series[:, taps:]
    model = Ridge(ridge**2, fit_intercept=False, solver="svd")
    whole, first = (
        np.array([model.fit(features[n, :, :k], targets[n]).coef_ for n in (0, 1)])
        for k in (taps, 1)
    )
    assert signatures.delay_line_signatures(series, taps, ridge) == pytest.approx(whole)
    both = signatures.signatures(features, targets, ridge, (taps, 1))
    assert both == pytest.approx(np.hstack([whole, first]))


def test_signatures_survive_a_singular_covariance():
    random = np.random.default_rng(0)
    base, hidden = random.normal(size=(2, 1, 200))
    features = np.stack([base, base + 1e-9 * hidden], axis=-1)
    weights = signatures.signatures(features, hidden, 1e-12, (2,))
    assert weights[0] == pytest.approx([-1e9, 1e9], rel=1e-4)


def test_whitening_sees_past_a_noisy_direction():
    sections = np.random.default_rng(0).normal(size=(300, 2, 2)) * (30, 0.1)
    sections[:, 1] += (1, 1)
    white, plain = (signatures.confusion(sections[:100], sections[100:], w) for w in (True, False))
    assert white.tolist() == [[200, 0], [0, 200]] and np.trace(plain) < 300
