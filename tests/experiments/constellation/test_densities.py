import numpy as np
import pytest
from constellations import GRID, noisy
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from hil.errors import InputError
from hil.experiments.constellation.densities import Constellations, Images, Mixtures
from hil.experiments.constellation.frames import common_turns, empty_clusters, find_frames


def skewed(snr_db, size=2048, seed=0):
    """With unlike clusters, so that a mix-up of axes or clusters shows."""
    symbols = noisy(snr_db, size, seed)
    jitter = 0.04 * np.random.default_rng(seed + 1).normal(size=symbols.shape)
    return symbols * np.exp(1j * jitter) + 0.04 * symbols.conj() + 0.01 * symbols**2


def test_four_symbols_round_each_point_give_the_exact_figures():
    exact = Constellations(
        np.add.outer(GRID, 0.1 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])).ravel()
    )
    assert exact.mixtures.weights == pytest.approx(np.full((1, 16), 1 / 16))
    assert exact.mixtures.means[0] == pytest.approx(GRID)
    assert exact.mixtures.covariances[0] == pytest.approx(np.tile(0.010001 * np.eye(2), (16, 1, 1)))
    densities = exact.mixtures, exact.images(64), exact.images(128)
    scores = [density.score(exact.symbols)[0] for density in densities]
    assert scores == pytest.approx([-1.005296, -0.235566, 1.150729], abs=1e-5)


@pytest.mark.parametrize(("snr_db", "size"), [(30, 2048), (20, 5000), (14, 2048)])
def test_em_equals_scikit_learn(snr_db, size):
    symbols = skewed(snr_db, size)
    points = np.c_[symbols[0].real, symbols[0].imag]
    variance = (abs(symbols.T - GRID).min(axis=1) ** 2).mean() / 2
    theirs = GaussianMixture(
        16,
        tol=1e-4,
        weights_init=np.full(16, 1 / 16),
        means_init=np.c_[GRID.real, GRID.imag],
        precisions_init=np.tile(np.eye(2) / variance, (16, 1, 1)),
    ).fit(points)
    ours = Mixtures.fit(symbols)
    assert ours.weights[0] == pytest.approx(theirs.weights_, abs=1e-7)
    assert ours.means[0] == pytest.approx(theirs.means_ @ [1, 1j], abs=1e-7)
    assert ours.covariances[0] == pytest.approx(theirs.covariances_, abs=1e-7)
    assert ours.score(symbols)[0] == pytest.approx(theirs.score(points), abs=1e-7)


@given(st.floats(5, 50), st.floats(0, 30), st.integers(64, 300), st.integers(0, 99))
def test_scores_equal_scipy_for_any_symbols(snr_db, other_snr_db, size, seed):
    mixture, symbols = Mixtures.fit(skewed(snr_db, size, seed)), noisy(other_snr_db, size, seed + 1)
    points = np.c_[symbols[0].real, symbols[0].imag]
    terms = [
        np.log(w) + multivariate_normal([m.real, m.imag], s).logpdf(points)
        for w, m, s in zip(
            mixture.weights[0], mixture.means[0], mixture.covariances[0], strict=True
        )
    ]
    assert mixture.score(symbols)[0] == pytest.approx(logsumexp(terms, axis=0).mean(), rel=1e-7)


def test_snr_and_evm_are_those_of_the_noise_and_only_evm_sees_distortion():
    plain = Mixtures.fit(noisy([15, 25], 20_000))
    assert plain.snr_db == pytest.approx([15, 25], abs=0.1)
    assert plain.evm == pytest.approx([10**-0.75, 10**-1.25], rel=0.015)
    shifted = Mixtures.fit(noisy([15, 25], 20_000) + 0.2)
    assert shifted.snr_db == pytest.approx(plain.snr_db, abs=0.05)
    assert shifted.evm**2 == pytest.approx(plain.evm**2 + 0.2**2 / 10, rel=0.03)


@pytest.mark.parametrize("left", [0, 1, 2])
def test_an_empty_cluster_keeps_a_valid_shape(left):
    symbols = noisy(25, points=GRID[1:])
    symbols[0, :left] = GRID[0] + 0.05 * np.arange(left)
    mixture = Mixtures.fit(symbols)
    assert empty_clusters(mixture) == [1]
    assert mixture.weights.sum() == pytest.approx(1)
    assert mixture.snr_db == pytest.approx(25, abs=0.3)
    assert mixture.score(noisy(25, seed=1)) > mixture.score(symbols) - 0.5


@pytest.mark.parametrize(
    ("symbols", "message"),
    [
        (np.r_[GRID.repeat(5), np.nan], "symbol 81 of constellation 1 is .nan.*not finite"),
        (GRID, "too few symbols: a constellation has 16"),
        (np.ones((100, 2)), "complex numbers"),
        (np.r_[GRID.repeat(5), 1e12], "outliers"),
    ],
)
def test_unusable_symbols_are_refused(symbols, message):
    with pytest.raises(InputError, match=message):
        _ = Constellations(symbols).mixtures


def test_an_image_is_numpys_histogram_with_outliers_at_the_edge():
    symbols = np.r_[skewed(15)[0], 99 - 99j]
    clipped = np.clip([symbols.real, symbols.imag], -4.5, 4.5)
    counts = np.histogram2d(*clipped, 64, [[-4.5, 4.5]] * 2)[0]
    assert Images.fit(symbols[None], 64).shares[0] == pytest.approx(counts / len(symbols))


def test_synthetic_symbols_follow_their_density():
    rng, mixture = np.random.default_rng(0), Mixtures.fit(skewed(20))
    drawn = mixture.sample(200_000, rng)
    assert Mixtures.fit(drawn).parameters == pytest.approx(mixture.parameters, abs=0.012)
    image = mixture.images(64)
    assert abs(Images.fit(drawn, 64).shares - image.shares).sum() < 0.1
    assert abs(Images.fit(image.sample(200_000, rng), 64).shares - image.shares).sum() < 0.1


@pytest.mark.parametrize("quarters", [1, 2, 3, -1])
def test_turning_a_density_equals_turning_its_symbols(quarters):
    symbols = skewed([20, 25])
    for fit, values in ((Mixtures.fit, "parameters"), (lambda s: Images.fit(s, 64), "shares")):
        expected = getattr(fit(symbols * 1j**quarters), values)
        assert getattr(fit(symbols).turned(quarters), values) == pytest.approx(expected, abs=1e-9)


@given(
    st.floats(13, 40),
    st.floats(-12, 12),
    st.floats(0.15, 1.42),
    st.complex_numbers(max_magnitude=1e3),
)
def test_any_scale_offset_and_rotation_are_found(snr_db, decades, angle, shift):
    gain = 10**decades * np.exp(1j * angle)
    frames = find_frames(gain * (noisy(snr_db) + shift))
    assert frames.recognised.all()
    error = 6 * np.sqrt(5 / 10 ** (snr_db / 10) / 2048)  # six standard errors of a mean
    assert (frames.gain / gain) ** 4 == pytest.approx(1, abs=4 * error / np.sqrt(10))
    assert frames.offset / gain == pytest.approx(shift, abs=error)


def test_noise_does_not_shrink_the_grid_and_a_glitch_does_not_move_it():
    symbols = noisy(12, 50_000)
    symbols[0, 7] = 3000
    assert find_frames(symbols).gain == pytest.approx(1, abs=0.005)  # scaling by power gives 1.03


def test_a_slight_rotation_stays_in_the_density():
    assert np.angle(find_frames(noisy(20) * np.exp(0.05j)).gain) == 0


def test_like_frames_are_shared_and_an_odd_one_is_not():
    frames = find_frames(noisy([20] * 8) * np.r_[2, np.ones(7)][:, None])
    assert len(set(frames.gain[1:])) == 1
    assert frames.gain[:2] == pytest.approx([2, 1], rel=0.01)


LEVELS_64 = np.arange(-7, 8, 2)
CROSS = [complex(i, q) for i in range(-5, 6, 2) for q in range(-5, 6, 2) if abs(i * q) < 25]
OTHER_FORMATS = {
    "nothing": [0j],
    "BPSK": [-3, 3 + 0j],
    "QPSK": 3 * np.exp(0.5j * np.pi * (np.arange(4) + 0.5)),
    "8PSK": 3 * np.exp(0.25j * np.pi * np.arange(8)),
    "32QAM": 0.7 * np.array(CROSS),
    "64QAM": 0.49 * np.add.outer(LEVELS_64, 1j * LEVELS_64).ravel(),
    "spinning 16QAM": np.outer(GRID, np.exp(1j * np.arange(100))).ravel(),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_modulations_are_not_taken_for_16qam(name):
    symbols = noisy([15, 20, 25, 35, 300], points=OTHER_FORMATS[name])
    assert not find_frames(symbols).recognised.any()


def test_shaped_and_incomplete_16qam_is_recognised():
    shaped = GRID.repeat(np.round(20 * np.exp(-0.1 * abs(GRID) ** 2)).astype(int))
    for points in (shaped, GRID[1:]):
        frames = find_frames(noisy([16, 30], points=points))
        assert frames.recognised.all()
        assert frames.gain == pytest.approx([1, 1], abs=0.02)


def test_captures_of_one_transmitter_are_turned_alike():
    given_turns = np.random.default_rng(0).integers(4, size=12)
    symbols = skewed(np.linspace(17, 28, 12)) * 1j ** given_turns[:, None]
    assert len(set((given_turns + common_turns(Mixtures.fit(symbols))) % 4)) == 1
