import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from constellations import GRID, noisy, save_ocata
from scipy.io import savemat

from hil.errors import InputError
from hil.experiments.constellation.codec import compress, restore
from hil.experiments.constellation.compressors import fit
from hil.experiments.constellation.densities import Mixtures
from hil.experiments.constellation.files import read_symbols
from hil.experiments.constellation.method import Method
from hil.experiments.constellation.storage import load_model, save_model


def transmitted(snr_db, seed=0, **options):
    """By a modulator whose fault tells the four quarter-turns apart."""
    symbols = noisy(snr_db, seed=seed, **options)
    return symbols + 0.02 * symbols.real**2 - 0.1


@pytest.fixture(scope="module")
def model():
    return fit(transmitted(np.linspace(16, 30, 60), seed=9))


@pytest.fixture(autouse=True)
def model_file(model, in_a_scratch_folder):
    save_model(model, "model.npz")


def test_the_commands_round_trip_and_say_that_symbols_are_not_kept(command):
    source = Path("link.csv")
    save_ocata(source, 1e-3 * transmitted([18, 24, 28]) + 0.5)
    before = source.read_bytes(), source.stat().st_mtime_ns
    status, out, _ = command("compress", "model.npz", source, "--out", "codes.npz")
    assert (status, "symbols are NOT kept" in out, "FLAGGED" in out) == (0, True, False)
    assert (source.read_bytes(), source.stat().st_mtime_ns) == before

    Path("model.npz").unlink()
    assert command("restore", "codes.npz", "--out", "densities.npz").status == 0
    densities = np.load("densities.npz")
    assert densities["snr_db"] == pytest.approx([18, 24, 28], abs=0.3)
    centres = 1e-3 * (GRID + 0.02 * GRID.real**2 - 0.1) + 0.5
    assert densities["means"][1] == pytest.approx(centres, abs=3e-5)
    assert densities["covariances"][1, :, 1, 1] == pytest.approx([5e-6 / 10**2.4] * 16, rel=0.15)

    arguments = "restore", "codes.npz", "--out", "drawn.csv", "--symbols", 3000, "--first", 2
    assert "3000 SYNTHETIC symbols" in command(*arguments).out
    assert Path("drawn.csv").read_text().startswith("# Synthetic")
    drawn = next(read_symbols(Path("drawn.csv"))).symbols
    assert Mixtures.fit((drawn - 0.5) * 1e3).snr_db == pytest.approx([24, 28], abs=0.4)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_scale_offset_and_turn_change_no_code_and_come_back(model, quarters):
    symbols, gain = transmitted([18, 25]), 370 * 1j**quarters
    np.savez("plain.npz", symbols=symbols)
    np.savez("moved.npz", symbols=gain * symbols + (5 - 900j))
    plain, moved = (
        compress(model, f"{name}.npz", f"{name}-codes.npz") for name in ("plain", "moved")
    )
    assert moved.codes == pytest.approx(plain.codes, abs=1e-4)
    assert not moved.flagged.any()
    expected = gain * restore(plain.path)["means"][0] + (5 - 900j)
    assert abs(restore(moved.path)["means"][0][:, None] - expected).min(axis=1).max() < 0.01


def test_what_the_model_fits_badly_is_flagged_and_kept_whole(command):
    symbols = transmitted([25] * 6)
    symbols[1] += 0.08 * symbols[1].conj()
    symbols[3] = transmitted(25, points=GRID[1:])
    symbols[4] = 0
    np.savez("night.npz", symbols=symbols)
    report = json.loads(
        command("compress", "model.npz", "night.npz", "--out", "c.npz", "--json").out
    )
    reasons = {flag["number"]: flag["reason"] for flag in report["flagged"]}
    assert list(reasons) == [2, 4, 5]
    assert "loses" in reasons[2]
    assert "1 empty cluster" in reasons[4]
    assert "no grid" in reasons[5]
    assert report["snr_db"][4] is None
    restored, own = restore("c.npz", select=slice(1, None)), Mixtures.fit(symbols[1:2])
    assert restored["flagged"].tolist() == [True, False, True, True, False]
    assert restored["means"][0] == pytest.approx(own.means[0], abs=1e-6)
    assert restored["covariances"][0] == pytest.approx(own.covariances[0], abs=1e-6)
    assert restored["weights"][2, 0] < 1e-3
    assert np.isnan(restored["snr_db"][3])
    drawn = restore("c.npz", symbols=20_000)["synthetic_symbols"]
    assert Mixtures.fit(drawn[1:2]).means == pytest.approx(own.means, abs=0.02)


def test_one_dark_capture_does_not_stop_a_folder(model):
    Path("night").mkdir()
    for hour, points in enumerate((GRID, [0j], GRID)):
        np.savez(f"night/{hour}.npz", symbols=transmitted(22, points=points))
    assert compress(model, "night", "night/codes.npz").flagged.tolist() == [False, True, False]
    assert len(compress(model, "night", "again.npz").files) == 3


def test_few_symbols_alone_raise_no_flag(model):
    np.savez("short.npz", symbols=transmitted([22] * 30, size=256))
    assert not compress(model, "short.npz", "codes.npz").flagged.any()


def test_a_long_capture_is_cut_up_with_no_symbol_left_out(model):
    savemat("capture.mat", {"const_Y": transmitted(20, size=7000)})
    assert compress(model, "capture.mat", "codes.npz").size.tolist() == [2048, 2048, 2904]


def test_an_image_model_restores_images():
    model = fit(transmitted(np.linspace(17, 19, 100)), Method(method="image-pca", numbers=1))
    np.savez("two.npz", symbols=1j * transmitted([18, 30], seed=5))
    assert compress(model, "two.npz", "codes.npz").flagged.tolist() == [False, True]
    restored = restore("codes.npz")
    assert restored["images"].sum(axis=(1, 2)) == pytest.approx([1, 1], abs=1e-5)
    assert np.isnan(restored["weights"]).all(axis=1).tolist() == [True, False]


def test_an_archive_is_never_held_whole(model):
    symbols = np.tile(transmitted([25], size=1024), (4000, 1))
    np.savez("many.npz", symbols=symbols)
    tracemalloc.start()
    count = sum(len(batch.symbols) for batch in read_symbols(Path("many.npz")))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4000
    assert peak < symbols.nbytes / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compress model.npz good.npz --out good.npz", "good.npz exists"),
        ("compress model.npz good.npz --out model.npz", "model.npz exists"),
        ("restore codes.npz --out good.npz", "good.npz exists"),
        ("compress model.npz qpsk.npz --out new.npz", "qpsk.npz: no 4 × 4 grid"),
        ("compress model.npz absent.csv --out new.npz", "absent.csv is neither"),
        ("compress model.npz codes.npz --out new.npz", "holds no symbols"),
        ("compress good.npz good.npz --out new.npz", "not a constellation model"),
        ("compress . good.npz --out new.csv", "end the code file's name in .npz"),
        ("compress model.npz good.npz --out new.npz --max-loss nan", "cannot be negative"),
        ("restore model.npz --out new.npz", "a model, with no codes"),
        ("restore codes.npz --out new.npz --first 5", "has 2 constellations"),
        ("restore codes.npz --out new.npz --symbols 1000000000", "over the limit"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_no_file(command, model, arguments, message):
    np.savez("good.npz", symbols=transmitted([20, 21]))
    np.savez("qpsk.npz", symbols=noisy(20, points=GRID[[0, 3, 12, 15]]))
    compress(model, "good.npz", "codes.npz")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, error = command(*arguments.split())
    assert status == 2
    assert message in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_newer_or_damaged_file_is_refused(model):
    np.savez("good.npz", symbols=transmitted([20, 21]))
    arrays = dict(np.load(compress(model, "good.npz", "codes.npz").path))
    assert load_model("codes.npz").settings == model.settings
    newer = arrays["photonic_hil"].item().replace(b'"version": 1', b'"version": 2')
    for change, message in (
        ({"photonic_hil": newer}, "has format 2; upgrade"),
        ({"photonic_hil": b"[]"}, "damaged"),
        ({"model.axes": np.zeros((2, 96))}, "damaged: 'axes'"),
        ({"gain": np.full(2, np.nan + 0j)}, "damaged: 'gain' is not finite"),
        ({"flagged": np.ones(2, bool)}, "damaged: 'mixtures'"),
        ({"codes": np.array([{}])}, "cannot read"),
    ):
        np.savez("changed.npz", **(arrays | change))
        with pytest.raises(InputError, match=message):
            restore("changed.npz")
