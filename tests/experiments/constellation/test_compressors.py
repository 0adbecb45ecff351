import numpy as np
import pytest
from constellations import noisy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from hil.errors import InputError
from hil.experiments.constellation import network, study
from hil.experiments.constellation.capture import impair
from hil.experiments.constellation.compressors import fit
from hil.experiments.constellation.densities import Constellations
from hil.experiments.constellation.method import Method
from hil.experiments.constellation.storage import load_model, save_model

# The SNR after each span of the 25-span link, from its figures after 1, 5, 10 and 25.
SPANS = np.arange(1, 26)
SNR_DB = np.interp(np.log(SPANS), np.log([1, 5, 10, 25]), [31.4, 23.9, 20.7, 16.5])


class Sets:
    """Gaussian noise in the link's place: 12 runs train and 4 test."""

    def __init__(self, impaired=False):
        shots = np.array([noisy(np.tile(SNR_DB, 16), seed=seed) for seed in (0, 1)])
        own, heldout = impair(shots, np.random.default_rng(2)) if impaired else shots
        self.training, self.test = Constellations(own[:300]), Constellations(own[300:])
        self.heldout, self.trained = heldout[300:], {}
        self.mixture = study.score_mixtures(self.test, self.heldout)

    def fit(self, **keys):
        return fit(self.training, Method(**keys), trained=self.trained)

    def score(self, **keys):
        return study.score(self.fit(**keys), self.test, self.heldout, subsets=2, seed=0)


@pytest.fixture(scope="module")
def fresh():
    return Sets()


@pytest.fixture(scope="module")
def impaired():
    return Sets(impaired=True)


def test_the_uncompressed_densities_score_as_the_reference(fresh):
    assert fresh.mixture.own.mean() == pytest.approx(-2.441, abs=0.05)
    assert (fresh.mixture.own - fresh.mixture.heldout).mean() == pytest.approx(95 / 2048, abs=0.01)
    for bins, own, empty in ((64, -2.194, 0.15), (128, -1.620, 0.42)):
        scores, share = study.score_images(fresh.test, fresh.heldout, bins)
        assert scores.own.mean() == pytest.approx(own, abs=0.05)
        assert scores.heldout.mean() == -np.inf
        assert share == pytest.approx(empty, abs=0.02)


@pytest.mark.parametrize(
    ("keys", "own", "heldout"),
    [
        ({"method": "mixture-pca"}, -2.466, -2.469),
        ({"method": "image-pca"}, -2.531, -2.534),
        ({"method": "one-variance"}, -2.467, -2.469),
        ({"numbers": 1}, -2.465, -2.467),
    ],
)
def test_compressors_stand_to_the_mixture_as_in_the_reference(fresh, keys, own, heldout):
    scores = fresh.score(**keys)
    assert (scores.own - fresh.mixture.own).mean() == pytest.approx(own + 2.441, abs=0.01)
    assert (scores.heldout - fresh.mixture.heldout).mean() == pytest.approx(
        heldout + 2.494, abs=0.01
    )


def test_three_numbers_capture_the_impairments_and_one_does_not(impaired):
    one, two, three = (impaired.score(numbers=numbers).heldout.mean() for numbers in (1, 2, 3))
    assert one + 0.05 < two < three - 0.05
    assert three - impaired.mixture.heldout.mean() == pytest.approx(-2.611 + 2.623, abs=0.01)


def test_one_number_follows_the_logarithm_of_the_distance(fresh):
    code = fresh.fit(numbers=1).encode(fresh.test)[:, 0]
    assert np.corrcoef(code, np.log(np.tile(SPANS, 4)))[0, 1] > 0.998


def test_mixture_pca_gives_scikit_learns_codes(fresh):
    rows = fresh.training.mixtures.parameters.reshape(300, -1)
    codes = fresh.fit(method="mixture-pca").encode(fresh.training)
    assert codes == pytest.approx(PCA(3, svd_solver="full").fit_transform(rows), abs=1e-6)


def test_all_the_numbers_give_the_mixture_back(impaired):
    model = impaired.fit(numbers=95)
    rebuilt = model.decode(model.encode(impaired.test))
    assert rebuilt.parameters == pytest.approx(impaired.test.mixtures.parameters, abs=2e-3)


@pytest.mark.parametrize("method", ["log-cholesky-pca", "mixture-pca", "one-variance"])
@given(code=st.lists(st.floats(-1e4, 1e4), min_size=3, max_size=3))
def test_every_code_is_a_valid_mixture(impaired, method, code):
    model = impaired.fit(method=method)
    mixture = model.decode(code[: model.settings.numbers])
    assert mixture.weights.sum() == pytest.approx(1)
    assert (mixture.weights > 0).all()
    assert (np.linalg.eigvalsh(mixture.covariances) > 0).all()
    assert np.isfinite(mixture.score(impaired.heldout[:1])).all()


def test_half_the_symbols_cost_the_default_next_to_nothing(fresh):
    lost = fresh.score().heldout.mean() - fresh.score(halves="zero-shot").heldout.mean()
    assert 0 < lost < 0.004
    codes = fresh.fit().augment(fresh.test[:4], subsets=3)
    assert codes.shape == (3, 4, 3)
    assert len(np.unique(codes[:, 0, 0])) == 3


def test_the_autoencoder_learns_in_every_regime_and_the_default_beats_it(fresh):
    keys = {"method": "autoencoder", "epochs": 16}
    whole = fresh.score(**keys).heldout.mean()
    assert whole - fresh.mixture.heldout.mean() == pytest.approx(-2.530 + 2.494, abs=0.02)
    assert whole < fresh.score().heldout.mean()
    regimes = ("zero-shot", "fine-tuned", "from-scratch")
    halved = [fresh.score(**keys, halves=regime).heldout.mean() for regime in regimes]
    assert halved == pytest.approx([whole] * 3, abs=0.01)
    assert len(set(halved)) == 3


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"method": "one-variance"},
        {"method": "mixture-pca"},
        {"method": "image-pca"},
        {"method": "autoencoder", "epochs": 16},
    ],
)
def test_a_stored_model_is_the_same_model_and_needs_no_jax(fresh, keys, monkeypatch):
    model, few = fresh.fit(**keys), fresh.test[:3]
    save_model(model, "model.npz")
    monkeypatch.setattr(network, "require_jax", None)
    loaded = load_model("model.npz")
    assert loaded.settings == model.settings
    scores = [each.decode(each.encode(few)).score(few.symbols) for each in (model, loaded)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)


def test_too_little_training_data_and_a_wrong_code_are_refused(fresh):
    with pytest.raises(InputError, match="more than 3 constellations to train on, and there are 3"):
        fit(fresh.test[:3])
    with pytest.raises(InputError, match="3 finite numbers"):
        fresh.fit().decode([1, 2])
