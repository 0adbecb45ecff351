import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from hil.datasets import load_dataset
from hil.errors import InputError
from hil.experiments.elm.encoding import Preprocessing, line_features, masks

IRIS = load_dataset("iris").features
CANCER = load_dataset("breast-cancer").features


def test_global_scaling_uses_one_range_for_the_matrix():
    fitted = Preprocessing.fit(IRIS, components=None, scaling="global")
    assert_allclose(fitted.transform(IRIS)[0], [0.6410, 0.4359, 0.1667, 0.0128], atol=5e-5)
    assert fitted.explained_variance == 1.0


def test_pca_and_feature_scaling_match_scikit_learn_with_its_signs():
    fitted = Preprocessing.fit(CANCER, components=4, scaling="feature")
    reference = make_pipeline(StandardScaler(), PCA(4, svd_solver="full"), MinMaxScaler())
    assert_allclose(fitted.transform(CANCER), reference.fit_transform(CANCER), atol=1e-10)
    assert fitted.explained_variance == pytest.approx(0.7924, abs=5e-5)


@pytest.mark.parametrize("seed", range(5))
def test_signs_do_not_depend_on_row_order_even_for_equal_loadings(seed):
    rows = IRIS[:, 1:3]
    first, second = (
        Preprocessing.fit(order, components=2, scaling="global").transform(rows)
        for order in (rows, np.random.default_rng(seed).permutation(rows))
    )
    assert_allclose(first, second, atol=1e-12)


def test_constant_columns_and_surplus_components_stay_constant():
    rows = np.column_stack([IRIS[:, 0], 3 * IRIS[:, 0], np.full(150, 0.1)])
    plain = Preprocessing.fit(rows, components=None, scaling="feature").transform(rows)
    reduced = Preprocessing.fit(rows, components=3, scaling="feature").transform(rows)
    assert not plain[:, 2].any()
    assert not reduced[:, 1:].any()
    assert_allclose(reduced[:, 0], plain[:, 0], atol=1e-12)


def test_new_rows_are_clipped_and_counted():
    fitted = Preprocessing.fit([[0, 10], [2, 20]], components=None, scaling="feature")
    rows = [[-1, 15], [2, 30]]
    assert_array_equal(fitted.transform(rows), [[0, 0.5], [1, 1]])
    assert fitted.clipped(rows) == 2


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e6, 1e6, width=32)),
    st.sampled_from([None, 1]),
    st.sampled_from(["global", "feature"]),
)
def test_fitted_rows_need_no_clipping_and_storage_changes_nothing(rows, components, scaling):
    fitted = Preprocessing.fit(rows, components=components, scaling=scaling)
    restored = Preprocessing.from_arrays(fitted.arrays())
    scaled = fitted.transform(rows)
    assert ((scaled >= 0) & (scaled <= 1)).all()
    assert fitted.clipped(rows) == 0
    assert_array_equal(restored.transform(rows), scaled)
    assert restored.explained_variance == fitted.explained_variance


def test_unusable_input_is_refused():
    with pytest.raises(InputError, match="between 1 and 4"):
        Preprocessing.fit(IRIS, components=5, scaling="global")
    with pytest.raises(InputError, match="finite"):
        Preprocessing.fit([[np.nan]], components=None, scaling="global")
    with pytest.raises(InputError, match="rows of 4 features"):
        Preprocessing.fit(IRIS, components=None, scaling="global").transform(IRIS[:, :1])
    with pytest.raises(InputError, match="floor"):
        line_features([0.0], "db", 0.0)


def test_masks_mirror_or_repeat_the_row():
    assert_array_equal(masks([[0.1, 0.2]], "sym"), [[0.1, 0.2, 1, 0.2, 0.1]])
    assert_array_equal(masks([[0.1, 0.2]], "asym"), [[0.1, 0.2, 1, 0.1, 0.2]])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("amplitude", [0.1, 0, 0]), ("power", [0.01, 0, -1e-9]), ("db", [10, -90, -90])],
)
def test_line_features_take_readings_at_and_below_zero(kind, expected):
    assert_allclose(line_features([0.01, 0, -1e-9], kind, 1e-12), expected)
