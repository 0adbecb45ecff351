import json
import sys
from pathlib import Path

import numpy as np
import pytest
from constellations import GRID, noisy, save_ocata
from scipy.io import savemat

import hil
from hil.errors import InputError, NotMeasuredError
from hil.experiments.constellation.capture import Capture
from hil.experiments.constellation.storage import load_model
from hil.job import Job
from hil.records import Memory

SHORT = {
    "bench.link.spans": 4,
    "bench.instruments.digitizer.channels": 8,
    "link.symbols": 512,
    "link.scenarios.optimal.runs": 5,
    "link.scenarios.sub-optimal.runs": 0,
    "link.scenarios.degradation.runs": 3,
}


def from_files(data, more=""):
    Path("mine.yaml").write_text(f"experiment: constellation\ndata: {data}\n{more}")
    return "mine.yaml"


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "jax", None)
        return hil.run("constellation-compress", set=SHORT, out=tmp_path_factory.mktemp("link"))


def test_a_link_run_needs_no_jax_splits_by_run_and_leaves_its_model(linked):
    data, metrics = hil.load(linked), linked.metrics
    assert metrics["mixture_own_loglik"] > metrics["own_loglik"]
    assert metrics["heldout_loglik"] > metrics["mixture_heldout_loglik"]
    assert metrics["compression_factor"] == pytest.approx(31.67, abs=0.005)
    tested = data.isel(constellation=data.test.values)
    runs = set(zip(tested.scenario.values, tested.run.values, strict=True))
    assert runs == {("optimal", 4), ("degradation", 2)}
    scores = load_model(linked).decode(tested.code.values).score(tested.heldout.values)
    assert scores.mean() == pytest.approx(metrics["heldout_loglik"])
    assert scores == pytest.approx(tested.heldout_scores.sel(model="log-cholesky-pca (3)").values)
    json.dumps(linked.as_json(), allow_nan=False)


def test_analysing_again_changes_the_score_and_not_the_model(linked):
    before = (linked.run / "model.npz").read_bytes()
    again = hil.analyze(linked, set={"compressor.numbers": 1})
    assert again.metrics["heldout_loglik"] == linked.metrics["log_cholesky_pca_1_heldout_loglik"]
    assert (linked.run / "model.npz").read_bytes() == before
    assert not any("Written" in line for line in again.summary)


def test_a_run_is_data_for_another_run_and_for_compress(linked, command):
    again = hil.run(from_files(linked.run))
    assert again.metrics["test_constellations"] == linked.metrics["test_constellations"]
    untrained = "mixture_heldout_loglik"
    assert again.metrics[untrained] == pytest.approx(linked.metrics[untrained], abs=0.005)
    assert "32 constellation(s)" in command("compress", again.run, linked.run, "--out", "c.npz").out


def test_the_figures_show_own_and_held_out_symbols(linked):
    experiment = Job.load("constellation-compress", overrides=SHORT).experiment
    plots = {plot.name: plot for plot in experiment.plots(hil.load(linked))}
    for name in ("constellations", "images", "likelihood-distance", "likelihood-compression"):
        assert all(kind in " ".join(plots[name].data) for kind in ("own", "held-out"))
    curve = plots["likelihood-compression"].data
    assert curve["held-out (nat)"][0] == pytest.approx(linked.metrics["heldout_loglik"])


def test_a_cut_run_loads_and_resumes_to_the_same_result(linked, monkeypatch):
    block = Capture._block

    def cut(self, scenario, run):
        if scenario == "degradation" and run == 1:
            raise KeyboardInterrupt
        return block(self, scenario, run)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Capture, "_block", cut)
        hil.run("constellation-compress", set=SHORT, out="cut")
    assert 20 <= hil.load("cut").sizes["constellation"] < 32
    assert hil.resume("cut").metrics == pytest.approx(linked.metrics)


def test_a_run_with_no_readings_is_not_ready_rather_than_wrong():
    with pytest.raises(NotMeasuredError, match="too few runs"):
        Job.load("constellation-compress", overrides=SHORT).experiment.analyze(Memory())


def test_captures_at_any_scale_and_turn_are_split_by_file():
    Path("captures").mkdir()
    for number, snr_db in enumerate(np.linspace(17, 26, 10)):
        symbols = noisy(snr_db, 9000, seed=number)
        symbols = (symbols + 0.02 * symbols.real**2) * 3.0**number * 1j**number + number
        savemat(f"captures/{number}.mat", {"const_Y": symbols})
    assert hil.plan(from_files("captures")).problems == []
    result = hil.run("mine.yaml")
    data = hil.load(result)
    assert data.symbols.shape == data.heldout.shape == (20, 2048)
    assert not np.isin(data.heldout.values[0], data.symbols.values[0]).any()
    assert set(data.run.values[data.test.values]) == {"2.mat", "7.mat"}
    assert result.metrics["heldout_loglik"] > result.metrics["mixture_heldout_loglik"]
    assert result.metrics["flagged_fraction"] == 0


def test_ocata_folders_hold_out_a_whole_scenario_and_can_be_swept():
    for scenario, count in (("optimal", 3), ("degradation", 2)):
        for spans in (1, 10):
            symbols = noisy([30.8 - 10 * np.log10(spans)] * count, 512, seed=spans + count)
            save_ocata(Path(f"ocata/{scenario}/consts_{spans}span.csv"), symbols)
    result = hil.run(from_files("ocata"))
    assert any("split by scenario (degradation)" in line for line in result.summary)
    assert list(result.details["scores"][0]["own"]) == ["0-500 km", "501-1000 km", "all"]
    swept = hil.run(from_files("ocata", "sweep: {compressor.numbers: [1, 3]}"), workers=1)
    score = hil.load(swept).heldout_loglik.sel(compressor_numbers=3)
    assert score == pytest.approx(result.metrics["heldout_loglik"])


def test_one_file_is_enough_and_a_dropout_is_left_out_aloud():
    symbols = noisy([22] * 11, 1024)
    symbols[3] = noisy(20, 1024, points=[0j])
    np.savez("night.npz", symbols=symbols)
    text = "\n".join(hil.run(from_files("night.npz")).summary)
    assert "tested on 2, split by constellation; each has 512 own" in text
    assert "1 constellation(s) show no grid" in text


def test_another_modulation_is_refused_unless_it_takes_the_image_route(command):
    np.savez("qpsk.npz", symbols=noisy([18] * 40, 4096, points=GRID[[0, 3, 12, 15]]))
    with pytest.raises(InputError, match="not 16QAM"):
        hil.run(from_files("qpsk.npz"))
    other = "{source: qpsk.npz, modulation: other}"
    with pytest.raises(InputError, match="use image-pca or autoencoder"):
        hil.run(from_files(other))
    result = hil.run(from_files(other, "compressor: {method: image-pca}\ncompare: []"))
    variance = 5 / 10**1.8 / 1.8  # once the power of 18 is scaled to 10
    truth = -np.log(4 * 2 * np.pi * np.e * variance)
    assert result.metrics["heldout_loglik"] == pytest.approx(truth, abs=0.05)
    assert command("compress", result.run, "qpsk.npz", "--out", "codes.npz").status == 0


@pytest.mark.parametrize(
    ("protocol", "changes", "message"),
    [
        ("compress", {"compressor.numbers": 30}, "more than 30 constellations"),
        ("compress", {"split.scenario": "optimum"}, "did you mean 'optimal'"),
        ("compress", {"compressor.halves": "fine-tuned"}, "only the autoencoder"),
        (
            "compress",
            {"link.scenarios.optimal.runs": 1, "link.scenarios.degradation.runs": 0},
            "one run is too few",
        ),
        ("compare", {"link.scenarios.optimal.runs": 50}, "needs the 'autoencoder' extra"),
        ("augment", {}, "needs the 'autoencoder' extra"),
    ],
)
def test_what_cannot_be_analysed_is_refused_before_measuring(
    protocol, changes, message, monkeypatch
):
    monkeypatch.setitem(sys.modules, "jax", None)
    for attempt in (hil.plan, hil.run):
        with pytest.raises(InputError, match=message):
            attempt(f"constellation-{protocol}", set=SHORT | changes)
    assert not Path("runs").exists()


def test_copies_are_left_out_and_a_short_file_is_named():
    Path("set").mkdir()
    for number in range(8):
        np.savez(f"set/{number}.npz", symbols=noisy(20, 1024, seed=number % 5))
    result = hil.run(from_files("set"))
    assert hil.load(result).sizes["constellation"] == 5
    assert "3 constellation(s) are copies" in "".join(result.summary)
    np.savez("set/stub.npz", symbols=noisy(20, 300, seed=9))
    with pytest.raises(InputError, match=r"stub\.npz has 300 symbols"):
        hil.run(from_files("set"))


def test_one_ocata_folder_keeps_the_taps_of_a_run_together():
    for spans in (1, 2):
        runs = [noisy(24 - spans, 512, seed=10 * spans + run).ravel() for run in range(5)]
        save_ocata(Path(f"optimal/consts_{spans}span.csv"), np.array(runs))
    data = hil.load(hil.run(from_files("optimal")))
    assert data.test.values.tolist() == [False, False, False, False, True] * 2


def test_a_link_too_noisy_to_show_its_grid_leaves_no_model():
    dim = SHORT | {"link.power": "-25 dBm"}
    with pytest.raises(hil.HilError, match="no grid of clusters"):
        hil.run("constellation-compress", set=dim, out="dim")
    assert not Path("dim/model.npz").exists()
