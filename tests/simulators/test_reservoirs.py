import math

import numpy as np
import pytest
from captures import bench_job, states_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from hil.errors import InputError
from hil.reservoir_parts import Reservoir
from hil.simulators.reservoir_kernels import tanh
from hil.simulators.reservoirs import LeakyTanh, build_reservoir, network
from hil.simulators.shots import Shot

STEPS = np.arange(600)
SERIES = np.sin(0.3 * STEPS) + 0.5 * np.sin(0.71 * STEPS)
THREE_NODES = {"reservoir.nodes": 3, "reservoir.input_weights": "[0.9, -0.4, 0.6]"}


@pytest.mark.parametrize(
    ("bench", "values", "last_row", "filtered", "errors"),
    [
        (
            "reservoir-tanh",
            {"reservoir.weights": "[[0, 0.5, 0], [0, 0, -0.5], [0.5, 0, 0]]"},
            (0.6798970972, 0.4722122399, 0.8413408810),
            19.07487664,
            (0.813086, 0.436754, 0.105167),
        ),
        (
            "reservoir-laser",
            {},
            (0.1078275675, 0.1068039646, 0.1098330570),
            2.50634814,
            (0.512747, 0.509557, 0.00407474),
        ),
    ],
)
def test_figures_of_an_independent_implementation(bench, values, last_row, filtered, errors):
    states = states_of(bench, SERIES, THREE_NODES | values)
    assert states[-1] == pytest.approx(last_row, rel=1e-8)
    taps = [signal.bessel(order, 1, analog=True)[1][1:] for order in range(1, 6)]
    columns = np.hstack([signal.lfilter(row, 1, states, axis=0) for row in taps])
    assert columns[-1, 12] == pytest.approx(filtered, rel=1e-8)
    target = SERIES[97:-3] ** 2 - np.mean(SERIES[97:-3] ** 2)
    for count, error in zip((1, 2, 5), errors, strict=True):
        rows = columns[100:, : 3 * count]
        u, s, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        fit = u @ (s**2 / (s**2 + 1e-10) * (u.T @ target))
        assert np.std(fit - target) / np.std(target) == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("nodes", [1, 2, 7, 50])
def test_tanh_states_equal_reservoirpys(nodes):
    from reservoirpy.nodes import Reservoir as Peer

    values = {"reservoir.nodes": nodes, "reservoir.spectral_radius": 0.9}
    part = bench_job("reservoir-tanh", values).bench.reservoir
    peer = Peer(W=network(part, 3), Win=part.mask(3)[:, None], bias=np.ones(nodes), lr=0.25)
    ours = states_of("reservoir-tanh", SERIES, values, seed=3)
    assert ours == pytest.approx(peer.run(SERIES[:, None]), abs=1e-14)


@given(st.floats(allow_nan=False, allow_subnormal=False).filter(lambda x: abs(x) > 1e-300))
def test_tanh_is_exact_at_any_size(x):
    assert tanh(x) == pytest.approx(math.tanh(x), rel=2e-15, abs=0)


def test_tanh_is_exact_across_its_bend():
    x = np.linspace(-21, 21, 4000)
    assert np.array([tanh(value) for value in x]) == pytest.approx(np.tanh(x), rel=2e-15, abs=0)


@given(st.integers(2, 30), st.integers(0, 2**32))
def test_a_network_is_half_empty_and_has_the_stated_radius(nodes, seed):
    matrix = network(Reservoir(kind="tanh", nodes=nodes), seed)
    assert np.abs(np.linalg.eigvals(matrix)).max() == pytest.approx(0.5)
    assert not matrix.diagonal().any()
    assert nodes**2 // 2 - nodes <= np.count_nonzero(matrix) <= nodes**2 // 2


@given(st.integers(1, 40), st.floats(0, 0.9), st.floats(0, 0.8), st.integers(0, 1000))
def test_a_network_forgets_within_the_stated_steps(nodes, alpha, radius, seed):
    part = Reservoir(kind="tanh", nodes=nodes, alpha=alpha, spectral_radius=radius, bias=0)
    device, quiet = LeakyTanh(part, seed), np.zeros(math.ceil(part.steps_to_forget(1e-13)))
    assert np.abs(device.states(np.r_[np.ones(20), quiet])[-1]).max() < 1e-11


def test_the_loop_solves_its_delay_equation():
    """Against Heun's method on a grid 75 times finer, with a delay that is no whole sample."""
    values = {"delay": "1.531 us", "response": "0.4 us", "feedback": 1.5, "noise": False}
    values = {(key if key == "noise" else f"reservoir.{key}"): v for key, v in values.items()}
    bench = bench_job("reservoir-lab", values | {"reservoir.clock_error": "0 %"}).bench
    volts = np.random.default_rng(0).uniform(-1, 1, 100)
    light = {("laser", "emission"): True, ("laser", "power"): 0.01}
    shot = Shot(volts[None], 1 / 75e-9, -0.1e-6, 1e9, 7500, 0.0, (0, 0), light)
    record = build_reservoir(bench, 0).respond([shot])[0][0] - 0.004

    x = np.zeros(1531 + 7401)
    for k in range(7400):
        early, late = 0.5 * np.sin(1.5 * x[k : k + 2] + np.pi / 2.4 * volts[k // 75]) ** 2
        now = x[1531 + k]
        x[1532 + k] = now + (early - now + late - (now + (early - now) / 400)) / 800
    assert record == pytest.approx(x[1431:-1], abs=2e-4)
    assert record.std() > 0.05


@pytest.mark.parametrize(
    ("bench", "values", "message"),
    [
        ("tanh", {"reservoir.feedback": 1}, "is for the kind laser or loop, not tanh"),
        ("laser", {"reservoir.delay": "1 us"}, "is for the kind loop, not laser"),
        ("lab", {"reservoir.delay": "null"}, "round-trip time"),
        ("tanh", {"reservoir.input_weights": "[1]"}, "needs 20 values"),
        ("tanh", {"reservoir.weights": "[[1]]"}, "needs 20 rows"),
        ("tanh", {"reservoir.nodes": 10**6}, "4096"),
        ("tanh", {"instruments.digitizer.delay": "1 us"}, "shares the digitizer's clock"),
    ],
)
def test_a_bench_that_makes_no_sense_is_refused(bench, values, message):
    with pytest.raises(InputError, match=message):
        states_of(f"reservoir-{bench}", SERIES, values)
