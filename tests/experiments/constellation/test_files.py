from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from constellations import noisy, save_ocata
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from hil.errors import InputError
from hil.experiments.constellation.files import find_files, read_symbols

THREE = noisy([18, 22, 26], 200)
ONE = THREE[:1]
PAIRS = np.c_[ONE[0].real, ONE[0].imag]


def read(path, size=2048):
    return np.vstack([batch.symbols for batch in read_symbols(Path(path), size)])


SAVED = {
    "columns.csv": (THREE, lambda path: save_ocata(path, THREE)),
    "rows.csv": (THREE, lambda path: save_ocata(path, THREE.T)),
    "numpy.csv": (THREE, lambda path: np.savetxt(path, THREE, delimiter=",")),
    "pandas.csv": (THREE, lambda path: pd.DataFrame(THREE.T).to_csv(path, index=False)),
    "pandas-index.csv": (THREE, lambda path: pd.DataFrame(THREE.T).to_csv(path)),
    "named.csv": (THREE, lambda path: pd.DataFrame(THREE.T, columns=[*"abc"]).to_csv(path)),
    "bare.csv": (ONE, lambda path: np.savetxt(path, PAIRS, delimiter=",")),
    "two-rows.csv": (ONE, lambda path: np.savetxt(path, PAIRS.T, delimiter=",")),
    "swapped.csv": (
        ONE,
        lambda path: pd.DataFrame(PAIRS[:, ::-1], columns=["Q (V)", "I (V)"]).to_csv(path, sep=";"),
    ),
    "ours.npz": (THREE, lambda path: np.savez_compressed(path, symbols=THREE)),
    "fortran.npz": (THREE, lambda path: np.savez(path, symbols=np.asfortranarray(THREE))),
    "unnamed.npz": (THREE, lambda path: np.savez(path, THREE.T)),
    "flat.npz": (ONE, lambda path: np.savez(path, symbols=ONE[0].astype(">c8"))),
    "pairs.npz": (ONE, lambda path: np.savez(path, symbols=PAIRS)),
    "apart.npz": (THREE, lambda path: np.savez(path, Q=THREE.imag, I=THREE.real)),
    "capture.mat": (ONE, lambda path: savemat(path, {"const_Y": ONE, "osnr": 20, "s": {"a": 1}})),
    "columns.MAT": (THREE, lambda path: savemat(path, {"rx": THREE.T}, appendmat=False)),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_layout_gives_the_same_symbols(name):
    expected, save = SAVED[name]
    save(Path(name))
    assert read(name) == pytest.approx(expected, abs=1e-5)


@given(st.integers(1, 600), st.booleans())
def test_an_archive_of_any_length_keeps_its_rows_and_labels_together(count, by_column):
    symbols = np.add.outer(np.arange(count), 1j * np.arange(64))
    stored = np.asfortranarray(symbols) if by_column else symbols
    np.savez("a.npz", symbols=stored, heldout=-symbols, distance_km=np.arange(count), run=7)
    parts = list(read_symbols(Path("a.npz")))
    assert np.array_equal(np.vstack([part.symbols for part in parts]), symbols)
    for part in parts:
        assert np.array_equal(part.heldout, -part.symbols)
        assert np.array_equal(part.labels["distance_km"], part.symbols[:, 0].real)
        assert set(part.labels["run"]) == {"7"}


def test_the_side_as_long_as_a_constellation_holds_the_symbols():
    savemat("many.mat", {"rx": noisy([20] * 100, 64)})
    assert read("many.mat", size=64).shape == (100, 64)


def test_ocata_names_give_distances_and_folders_are_read_in_order():
    for name in (
        "optimal/consts_10span.csv",
        "optimal/consts_2span.csv",
        "degradation/consts_3span.csv",
    ):
        save_ocata(Path("set", name), ONE)
    Path("set/notes.txt").write_text("not symbols")
    files = find_files([Path("set"), Path("set/optimal/*.csv")])
    labels = [next(read_symbols(path)).labels for path in files]
    assert [(each["scenario"][0], each["distance_km"][0]) for each in labels] == [
        ("degradation", 200),
        ("optimal", 160),
        ("optimal", 800),
    ]


REFUSED = {
    "nan.csv": (lambda path: path.write_text("1+1i\nNaN\n" * 50), "line 2.*not finite"),
    "inf.npz": (
        lambda path: np.savez(path, symbols=np.where(np.isin(THREE, THREE[1, 4]), np.inf, THREE)),
        "inf.npz: symbol 5 of constellation 2 .* not finite",
    ),
    "few.csv": (lambda path: save_ocata(path, THREE[:, :20]), "few.csv: too few symbols"),
    "real.csv": (lambda path: np.savetxt(path, THREE.real.T), "not complex"),
    "none.npz": (lambda path: np.savez(path, symbols=THREE[:0]), "holds no constellations"),
    "two.mat": (lambda path: savemat(path, {"x": ONE, "y": ONE}), "holds x, y; name the array"),
    "cube.npz": (lambda path: np.savez(path, symbols=THREE[None]), "3 dimensions"),
    "labels.npz": (lambda path: np.savez(path, symbols=THREE, run=[1, 2]), "'run' has 2 values"),
    "pickle.npz": (lambda path: np.savez(path, symbols=np.array([{}])), "cannot read"),
    "text.mat": (lambda path: path.write_text("hello"), "cannot read text.mat"),
    "text.npz": (lambda path: path.write_text("hello"), "cannot read text.npz"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(name):
    save, message = REFUSED[name]
    save(Path(name))
    with pytest.raises(InputError, match=message):
        read(name)
