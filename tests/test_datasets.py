import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import datasets

from hil.datasets import BUILT_IN, load_dataset
from hil.errors import InputError

SIZES = [0.5 * row for row in range(24)]
KINDS = ["red", "Blue"] * 12


@pytest.fixture
def save(tmp_path):
    def save(**columns):
        columns = {"size": SIZES, "Kind": KINDS} | columns
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = tmp_path / "mine.csv"
        path.write_text("\n".join(",".join(map(str, row)) for row in rows))
        return str(path)

    return save


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_sets_equal_scikit_learns(name):
    ours, theirs = load_dataset(name), getattr(datasets, "load_" + name.replace("-", "_"))()
    assert_array_equal(ours.features, theirs.data, strict=True)
    assert_array_equal(ours.labels, theirs.target, strict=True)
    assert ours.classes == tuple(map(str, theirs.target_names))
    assert ours.feature_names == tuple(theirs.feature_names)


def test_scoring_iris_imports_no_heavy_library():
    script = """
import sys
from hil.datasets import load_dataset
from hil.experiments.elm.readout import evaluate
iris = load_dataset("iris")
evaluate(iris.features, iris.labels, [([0, 99], [1])], model="ridge", alpha=1, standardize=True)
print(sorted({"sklearn", "scipy", "pandas"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_file_with_text_labels_and_ignored_columns(save):
    data = load_dataset(save(ID=range(24), note=[""] * 24), target=" kind", ignore=["id", "NOTE"])
    assert data.features.tolist() == [[size] for size in SIZES]
    assert data.labels.tolist() == [1, 0] * 12
    assert (data.classes, data.feature_names) == (("Blue", "red"), ("size",))


def test_numeric_labels_are_merged_and_ordered_by_value(save):
    data = load_dataset(save(Kind=["10", "2", "2.0", "-1"] * 6), target="kind")
    assert data.classes == ("-1", "2", "10")
    assert data.labels.tolist() == [2, 1, 1, 0] * 6


def test_an_archive(tmp_path):
    iris = load_dataset("iris")
    np.savez(tmp_path / "iris.npz", X=iris.features, y=iris.labels)
    data = load_dataset(str(tmp_path / "iris.npz"), target="Y")
    assert_array_equal(data.features, iris.features)
    assert_array_equal(data.labels, iris.labels)


@pytest.mark.parametrize(
    "values", [list(range(12)) * 2, [(7 * row % 24) ** 2 for row in range(24)]]
)
def test_whole_numbers_are_features_unless_they_count_rows(save, values):
    assert load_dataset(save(size=values), target="kind").features[:, 0].tolist() == values


@pytest.mark.parametrize(
    "columns",
    [
        {"row": range(1, 25)},
        {"row": [7 * row % 27 for row in range(24)]},
        {"Sample ID": [842302 + 97 * row**2 for row in range(24)]},
        {"sampleID": [row // 3 for row in range(24)]},
        {"taken": [1.7e9 + 60 * row for row in range(24)]},
        {"Time (s)": [0.35 * row for row in range(24)]},
        {"flask": [f"A-{row}" for row in range(24)]},
    ],
)
def test_identifiers_are_left_out_and_named(save, columns):
    data = load_dataset(save(**columns), target="kind")
    assert (data.feature_names, data.identifiers) == (("size",), tuple(columns))


def test_listed_features_are_taken_as_they_are(save):
    data = load_dataset(save(day=range(24)), target="kind", features=["DAY"])
    assert data.features[:, 0].tolist() == list(range(24))


@pytest.mark.parametrize(
    ("values", "task"), [(SIZES, None), (SIZES[:12] * 2, None), ([1, 2, 3] * 8, "regression")]
)
def test_a_target_of_many_numbers_is_learnt_as_a_number(save, values, task):
    data = load_dataset(save(Kind=values), target="kind", task=task)
    assert (data.labels.tolist(), data.classes) == (values, ())


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"target": None}, "data.target.*'size', 'Kind'"),
        ({}, {"ignore": ["id"]}, "no column 'id'"),
        ({}, {"ignore": ["kind"]}, "is the target"),
        ({}, {"ignore": ["size"]}, "no feature columns"),
        ({"SIZE": SIZES}, {}, "2 columns named"),
        ({"site": ["north", "south"] * 12}, {}, "line 2.*'north'.*add 'site' to data.ignore"),
        ({"note": [""] * 24}, {}, "add 'note' to data.ignore"),
        ({"mass": [f"{size} g" for size in SIZES]}, {}, "line 2.*is not a number"),
        ({"": SIZES}, {}, "line 2.*line 1 names 2 column.*name every column"),
        ({"size": [*SIZES[1:], "nan"]}, {}, "mine.csv, line 25, column 'size'.*missing"),
        ({"Kind": ["", *KINDS[1:]]}, {}, "line 2, column 'Kind'.*missing"),
        ({"Kind": ["red"] * 24}, {}, "only one class"),
        ({"Kind": SIZES}, {"task": "classification"}, "24 different values"),
        ({"Kind": range(24)}, {}, "like an identifier"),
        ({"Kind": [*SIZES[1:], "about 3"]}, {}, "line 25.*is not a number"),
        ({"Kind": [*KINDS[:-1], "RED"]}, {}, "line 25.*'RED'.*letter case"),
        ({"Kind": [*KINDS[:-1], "Total"]}, {}, "line 25.*'Total' is the only row"),
    ],
)
def test_unusable_files_are_refused(save, columns, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(save(**columns), **{"target": "kind"} | options)


def test_mistakes_with_built_in_names_are_explained():
    with pytest.raises(InputError, match="iris, breast-cancer, wine, digits"):
        load_dataset("irs")
    with pytest.raises(InputError, match="built in"):
        load_dataset("iris", target="species")
