import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from stored_runs import AWKWARD, awkward_rows, cut_run

import hil
from hil.api import report
from hil.experiments.elm import plots
from hil.experiments.elm.experiment import Elm
from hil.plotting import Plot, new_figure
from hil.reports.snapshot import Snapshot
from hil.reports.summary import blocks, detail_tables
from hil.reports.sweep_plots import sweep_curves
from hil.store import Store
from hil.streams import columns


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", Path(page).read_text("utf-8"))).split())


def by_name(figures):
    return {plot.name: plot for plot in figures}


def blank(name, data=None):
    return Plot(name, "A caption.", new_figure(1, 1), data or {"x": [1.0]})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    return hil.run("elm-iris", bench="comb-lab", set=awkward_rows(folder), out=folder / "run")


def test_a_figure_comes_in_every_format_with_its_data(finished, command, monkeypatch):
    monkeypatch.setattr(Elm, "plots", lambda self, data: [plots._confusion(data.confusion)])
    stored = (finished.run / "run.sqlite").read_bytes()
    outcome = command("report", finished.run, "--out", "for you/page.html")
    assert (outcome.status, outcome.err) == (0, "")
    assert (finished.run / "run.sqlite").read_bytes() == stored
    figure = Path("for you/page-figures/confusion")
    assert figure.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    assert figure.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    drawing = ElementTree.parse(figure.with_suffix(".svg"))
    assert drawing.find("{*}title").text == "confusion of run, finished on the sim back-end"
    assert drawing.find(".//{*}script") is None
    table = pd.read_csv(figure.with_suffix(".csv"))
    assert set(table["true class"]) == {AWKWARD[0], "'=1+1", AWKWARD[2]}
    right = table["test rows"][table["true class"] == table["predicted class"]].sum()
    assert right / table["test rows"].sum() == pytest.approx(finished.metrics["accuracy"])


def test_the_elm_figures_show_the_runs_own_numbers(finished):
    data = hil.load(finished)
    figures = by_name(plots.run_plots(data))
    assert list(figures) == ["scores", "confusion", "spectra", "drift"]
    names = ("accuracy", "linear_twin_accuracy", "no_optics_accuracy")
    assert list(figures["scores"].data["accuracy"]) == [finished.metrics[name] for name in names]
    spectra = pd.DataFrame(figures["spectra"].data).set_index(["class", "line"])
    own = data.isel(sample=data.label == "=1+1")
    for name in ("input_power", "power"):
        np.testing.assert_allclose(
            spectra.loc["=1+1", f"{name} median (W)"], own[name].median("sample")
        )
    drawn = figures["spectra"].figure.axes[1].lines[list(np.unique(data.label)).index("=1+1")]
    np.testing.assert_allclose(drawn.get_ydata(), 10 * np.log10(own.power.median("sample") * 1e3))
    total = data.reference_power.sum("line")
    np.testing.assert_allclose(
        figures["drift"].data["change (dB)"], 10 * np.log10(total / total[0]), atol=1e-12
    )


def test_a_regression_shows_predicted_against_true():
    values = np.random.default_rng(1).random((40, 4))
    pd.DataFrame(values, columns=list("abcd")).assign(y=values.sum(axis=1)).to_csv(
        "y.csv", index=False
    )
    result = hil.run("elm-iris", set={"data.source": "y.csv", "data.target": "y"})
    figures = by_name(plots.run_plots(hil.load(result)))
    assert "confusion" not in figures
    shown = figures["predictions"].data
    error = np.sqrt(np.mean((shown["true"] - shown["predicted"]) ** 2))
    assert error == pytest.approx(figures["scores"].data["rmse"][0])


@pytest.mark.parametrize(("blocks", "says"), [(0, "No result yet"), (24, "no optics")])
def test_a_cut_run_is_reported_as_far_as_it_got(tmp_path, monkeypatch, blocks, says):
    drawn = []
    monkeypatch.setattr(Elm, "plots", lambda self, data: drawn.extend(plots.run_plots(data)) or [])
    text = text_of(report(cut_run(awkward_rows(tmp_path), "cut", "rows", blocks)))
    assert "Interrupted on the sim back-end" in text
    assert f"Stage 2, rows: {blocks} of 30" in text
    assert "Result so far" in text
    assert says in text
    assert ("spectra" in by_name(drawn)) == bool(blocks)
    assert "accuracy" not in hil.load("cut").attrs


def test_a_cut_sweep_shows_its_complete_points(tmp_path):
    sweep = {"sweep": "{comb.depth: [1, 1.2, 1.4], readout.model: [linear, ridge]}"}
    cut = cut_run(awkward_rows(tmp_path) | sweep, "cut", "points", 4)
    with Snapshot.take(cut.run) as snapshot:
        assert list(snapshot.progress()) == [("Points", 4, 6)]
        assert snapshot.analyze().metrics["points"] == 4
        figures = by_name(snapshot.job.experiment.plots(snapshot.dataset()))
    shown = pd.DataFrame(figures["sweep-accuracy"].data)
    assert list(shown["comb depth"][shown["accuracy"].isna()]) == [1.4, 1.4]
    assert {"linear_twin_accuracy", "no_optics_accuracy"} < set(shown)
    assert np.isfinite(figures["spectra"].data["power (dBm)"]).sum() == 4 * 9


def test_a_killed_run_is_not_called_running(finished, tmp_path):
    (tmp_path / "run.sqlite").write_bytes((finished.run / "run.sqlite").read_bytes())
    with Store.open(tmp_path, write=True) as store:
        store.put_facts({"status": "running"})
        with Snapshot.take(tmp_path) as snapshot:
            assert snapshot.status == "running"
    with Snapshot.take(tmp_path) as snapshot:
        assert snapshot.status == "interrupted"
        with Store.open(tmp_path, write=True):  # a resume, while the report is being made
            assert snapshot.analyze().metrics == finished.metrics


def test_a_check_shows_its_findings_and_marks_those_that_failed():
    before = hil.check("comb-lab", out="before")
    after = hil.check("comb-lab", baseline=before, set={"bench.fiber.coupling_loss": "2 dB"})
    page = report(after)
    text = text_of(page)
    assert f"Failed checks: {after.metrics['failed']}." in text
    assert all(finding["name"] in text for finding in after.details["checks"])
    assert '<tr class="fail"><td>insertion loss to the detector</td>' in page.read_text("utf-8")


def test_a_broken_figure_fails_the_command_but_not_the_page(finished, command, monkeypatch):
    def figures(self, data):
        yield from (blank("a/b"), blank("a b"), blank("ragged", {"x": [1], "y": [1, 2]}))
        raise KeyError("power")

    monkeypatch.setattr(Elm, "plots", figures)
    outcome = command("report", finished.run, "--out", "page.html")
    assert outcome.status == 1
    for cause in ("KeyError('power')", "differ in length"):
        assert cause in outcome.err
        assert cause in text_of("page.html")
    assert {path.name for path in Path("page-figures").glob("*.csv")} == {"a_b.csv", "a_b-2.csv"}


def test_only_a_report_and_its_own_figures_are_replaced(finished, command, monkeypatch):
    monkeypatch.setattr(Elm, "plots", lambda self, data: [blank("old")])
    report(finished, out="page.html")
    Path("page-figures/mine.png").write_text("mine")
    monkeypatch.setattr(Elm, "plots", lambda self, data: [])
    report(finished, out="page.html")
    assert [path.name for path in Path("page-figures").iterdir()] == ["mine.png"]
    Path("thesis.html").write_text("mine")
    refusals = {"thesis.html": "is not a report", "a.pdf": ".html", "thesis.html/a.html": "cannot"}
    for out, cause in refusals.items():
        outcome = command("report", finished.run, "--out", out)
        assert outcome.status == 2
        assert cause in outcome.err
    assert Path("thesis.html").read_text() == "mine"


@pytest.mark.parametrize("arguments", [["report"], ["watch", "--no-browser"], ["export", "a.nc"]])
def test_what_is_no_run_is_refused(command, arguments):
    outcome = command(arguments[0], "nowhere", *arguments[1:])
    assert outcome.status == 2
    assert "nowhere is not a run" in outcome.err
    assert list(Path().iterdir()) == []


def swept(**coordinates):
    shape = tuple(map(len, coordinates.values()))
    score = np.random.default_rng(0).random(shape)
    names = {"score": score, "no_optics_score": np.full(shape, 0.25), "rows": np.ones(shape)}
    dims = list(coordinates)
    return xarray.Dataset(
        {name: (dims, values) for name, values in names.items()}, coordinates
    ), dims


def test_curves_are_sorted_and_repeats_become_their_spread():
    data, axes = swept(kind=["a", "b"], power=[100.0, 1.0, 10.0], repeat=range(4))
    (plot,) = sweep_curves(data, axes, None)
    panel, mean = plot.figure.axes[0], data.score.mean("repeat")
    assert panel.get_xscale() == "log"
    first, control, second = panel.lines
    assert list(first.get_xdata()) == [1, 10, 100]
    np.testing.assert_allclose(second.get_ydata(), mean.sel(kind="b").sortby("power"))
    assert list(control.get_ydata()) == [0.25] * 3
    high = mean + data.score.std("repeat", ddof=1)
    np.testing.assert_allclose(plot.data["score_high"], high.values.ravel())


def test_two_long_axes_make_maps_of_the_metric_and_of_its_lead_on_the_control():
    data, axes = swept(depth=np.arange(9.0)[::-1], length=np.arange(10))
    own, lead = sweep_curves(data, axes, ("score", 1))
    expected = data.score.sortby("depth")
    np.testing.assert_array_equal(own.figure.axes[0].collections[0].get_array(), expected)
    np.testing.assert_array_equal(lead.figure.axes[0].collections[0].get_array(), expected - 0.25)


@pytest.mark.parametrize(
    "coordinates",
    [
        {"seed": [0, 1]},
        {"power": [1.0]},
        {"scheme": ["$^$", "_b"], "seed": [3]},
        {"a": range(3), "b": range(3), "c": range(2), "d": ["one"]},
    ],
)
def test_any_shape_of_sweep_can_be_drawn(coordinates):
    data, axes = swept(**coordinates)
    plot = next(sweep_curves(data, axes, None))
    plot.figure.draw_without_rendering()
    np.testing.assert_array_equal(plot.data["score"], data.score.values.ravel())


CELLS = st.sampled_from(["a", "γ = 0", "0.97 ± 0.02", "<b>", "a longer cell", "-3 dB"])


@given(
    st.integers(2, 5).flatmap(
        lambda n: st.lists(st.lists(CELLS, min_size=n, max_size=n), min_size=2, max_size=6)
    )
)
def test_a_terminals_table_becomes_the_same_table(rows):
    assert list(blocks(["Before:", *columns(rows), "After."])) == ["Before:", rows, "After."]


def test_details_that_are_records_become_tables():
    found = [
        {"name": "a", "low": None, "at": {"x": 1}},
        {"name": "b", "low": 2, "parts": ["p", "q"]},
    ]
    assert detail_tables({"found": found, "chosen": {"x": 1}, "none": []}) == {
        "found": {"name": ["a", "b"], "low": ["", 2], "at.x": [1, ""], "parts": ["", "p, q"]}
    }
