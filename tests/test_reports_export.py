import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from stored_runs import AWKWARD, awkward_rows, cut_run

import hil
from hil.api import export
from hil.reports.exporting import write_netcdf, write_tables
from hil.reports.tables import write_csv
from hil.store import Store

SWEEP = {"sweep": "{comb.power: [0.1 W, 0.2 W], encoding.scheme: [sym, asym]}"}


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return hil.run("elm-iris", set=awkward_rows(folder), out=folder / "run")


def test_netcdf_holds_exactly_what_load_gives(finished, command):
    assert command("export", finished.run, "run.nc") == (0, "Written: run.nc\n", "")
    xarray.testing.assert_identical(xarray.load_dataset("run.nc"), hil.load(finished))


def test_csv_keeps_every_digit_and_no_formula(finished):
    written, data = export(finished, "run.csv"), hil.load(finished)
    table = pd.read_csv("run.csv").set_index(["sample", "line"]).to_xarray()
    np.testing.assert_array_equal(table["power (W)"], data.power)
    assert set(np.unique(table["label"])) == {AWKWARD[0], "'=1+1", AWKWARD[2]}
    facts = dict(rows_of("run-facts.csv"))
    assert (facts["backend"], facts["status"]) == ("sim", "finished")
    assert float(facts["no_optics_accuracy"]) == finished.metrics["no_optics_accuracy"]
    tables = [rows_of(path) for path in written]
    assert not any(cell.startswith("=") for rows in tables for row in rows for cell in row)
    named = {name.split(" ")[0] for name in (*facts, *(n for rows in tables for n in rows[0]))}
    assert named >= set(data.variables)


def test_nothing_is_replaced_unasked(finished, command):
    Path("run-facts.csv").write_text("mine")
    outcome = command("export", finished.run, "run.csv")
    assert outcome.status == 2
    assert "run-facts.csv exists" in outcome.err
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
    assert command("export", finished.run, "run.csv", "--force").status == 0
    refusals = {("run.xlsx",): ".nc", ("run.csv/a.nc",): "cannot", ("a.nc", "--point", 0): "sweep"}
    for arguments, cause in refusals.items():
        outcome = command("export", finished.run, *arguments)
        assert outcome.status == 2
        assert cause in outcome.err


@pytest.mark.parametrize("blocks", [0, 12])
def test_a_cut_run_exports_its_readings_and_no_score(tmp_path, command, blocks):
    cut_run(awkward_rows(tmp_path), "cut", "rows", blocks)
    assert "'interrupted'" in command("export", "cut", "cut.csv").err
    assert pd.read_csv("cut.csv")["power (W)"].count() == blocks * 9
    assert "accuracy" not in dict(rows_of("cut-facts.csv"))
    export("cut", "cut.nc")
    xarray.testing.assert_identical(xarray.load_dataset("cut.nc"), hil.load("cut"))


def test_a_sweep_exports_a_row_a_point_or_one_point_whole(tmp_path):
    result = hil.run("elm-iris", set=awkward_rows(tmp_path) | SWEEP, workers=1)
    export(result, "sweep.csv")
    table = pd.read_csv("sweep.csv")
    assert table.iloc[1, :3].tolist() == [0.1, "asym", 1]
    np.testing.assert_array_equal(table["accuracy"], hil.load(result).accuracy.values.ravel())
    export(result, "point.nc", point=3)
    xarray.testing.assert_identical(xarray.load_dataset("point.nc"), hil.load(result, point=3))


def test_a_sweep_cut_on_instruments_exports_the_scores_of_its_complete_points(tmp_path):
    values = awkward_rows(tmp_path) | SWEEP
    result = hil.run("elm-iris", set=values, workers=1)
    with Store.open(result.run) as whole:
        # As a real bench leaves it: readings alone, and the last point half measured.
        inputs = {name: array for name, array in whole.arrays().items() if "scores" not in name}
        with Store.create(Path("cut"), whole.facts() | {"metrics": {}}, inputs) as cut:
            for stage in whole.stage_names():
                done = 5 if stage == "2/rows" else whole.done(stage)
                if not stage.startswith("3/"):
                    cut.append(stage, done, whole.readings(stage).before(done))
    export("cut", "cut.csv")
    expected = [*hil.load(result).accuracy.values[0], np.nan, np.nan]
    np.testing.assert_array_equal(pd.read_csv("cut.csv")["accuracy"], expected)


def test_complex_values_become_two_columns_or_variables():
    data = xarray.Dataset({"field": ("time", [1 + 2j, -3j], {"units": "V"})})
    write_netcdf(data, Path("field.nc"))
    back = xarray.load_dataset("field.nc")
    np.testing.assert_array_equal(back.field_real + 1j * back.field_imag, data.field)
    assert back.field_imag.units == "V"
    write_tables(data, Path("field.csv"))
    assert pd.read_csv("field.csv")[["Re field (V)", "Im field (V)"]].values.tolist() == [
        [1, 2],
        [0, -3],
    ]


TEXT = st.text(st.sampled_from("=+-@\t\r\n ,;\"'1.eγA"), max_size=6)


@given(st.lists(st.tuples(TEXT, st.floats(), st.integers(-(2**63), 2**63 - 1)), min_size=1), TEXT)
def test_any_table_reads_back_with_its_text_made_inert(rows, name):
    texts, floats, integers = zip(*rows, strict=True)
    write_csv({name: texts, "float": floats, "integer": integers}, Path("table.csv"))
    heading, *back = rows_of("table.csv")
    for given_text, cell in zip((name, *texts), (heading[0], *(r[0] for r in back)), strict=True):
        assert cell in (given_text, "'" + given_text)
        if cell.lstrip().startswith(tuple("=+-@")):
            float(cell)  # a signed number is no formula
    np.testing.assert_array_equal([float(row[1] or "nan") for row in back], floats)
    assert tuple(int(row[2]) for row in back) == integers
