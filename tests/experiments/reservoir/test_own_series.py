"""A user's own series, and node states that were recorded elsewhere."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hil
from hil.errors import InputError

RECORDED = "input: 'in[V]', target: goal, states: '*[V]', ignore: 'ground[V]'"


@pytest.fixture
def table():
    """Two nodes in nanovolts, from which the goal follows exactly at lags 3 and 6."""
    drive = np.random.default_rng(0).uniform(3, 5, 800)
    columns = {"in[V]": drive, "a[V]": 1e-9 * drive, "b[V]": 1e-9 * drive**2, "ground[V]": 0.0}
    goal = 7 + np.roll(drive, 3) - np.roll(drive, 6) ** 2
    return pd.DataFrame(columns | {"a[A]": np.nan, "goal": goal})


def run(table, data, **settings):
    table.to_csv("lab.csv", index=False, na_rep="nan")
    Path("mine.yaml").write_text(f"experiment: reservoir\ndata: {{source: lab.csv, {data}}}")
    return hil.run("mine.yaml", set={key.replace("_", "."): it for key, it in settings.items()})


def test_one_column_and_a_horizon_are_enough():
    wave = 1e6 + 300 * np.sin(0.2 * np.arange(1000))
    result = run(pd.DataFrame({"load": wave}), "horizon: 7")
    data = hil.load(result)
    train, test = (np.flatnonzero(data.part == part) for part in (1, 2))
    assert train[-1] + 7 < test[0] and test[-1] + 7 == 999
    assert data.prediction.values[test] == pytest.approx(wave[test + 7], abs=0.1)


@pytest.mark.parametrize("bank", ["stride", "greedy"])
def test_recorded_states_are_filtered_and_fitted(table, bank):
    result = run(table, RECORDED, filters_bank=bank)
    assert result.metrics["test_error"] < 1e-8 and result.metrics["no_filters_test_error"] > 0.9
    assert hil.load(result).node_name.values.tolist() == ["a[V]", "b[V]"]


@pytest.mark.parametrize("data", [RECORDED, "input: goal, horizon: 2"])
def test_the_test_rows_change_neither_scaling_nor_bank_nor_weights(table, data):
    bench = "{base: reservoir-tanh, instruments: {fir: {fixed_point: %s}}}"
    settings = {"filters_bank": "greedy", "bench": bench % (data == RECORDED)}
    before = hil.load(run(table, data, **settings))
    table.iloc[np.argmax(before.part.values == 2) :] *= 50
    after = hil.load(run(table, data, **settings))
    assert before.weight.equals(after.weight) and before.term_lag.equals(after.term_lag)
    assert before.attrs["test_error"] != after.attrs["test_error"]


def test_targets_can_be_worked_out_from_a_recorded_input(table):
    nodes = "input: 'in[V]', states: ['a[V]', 'b[V]']"
    memory = run(table, f"{nodes}, target: memory", capacity_delays=6).metrics
    assert memory["capacity"] == pytest.approx(4, abs=0.1)
    narma = run(table, f"{nodes}, target: narma10", filters_count=12).metrics
    assert narma["test_nmse"] < 0.35 < narma["no_filters_test_nmse"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("target: goal", "data.input.*name the column of inputs"),
        ("input: goal", "data.target.*set data.horizon"),
        ("input: goal, horizon: 390", "too few"),
        ("input: goal, horizon: 1, train: 700, test: 100", "data.train.*too few"),
        ("input: 'ground[V]', target: goal", "is constant"),
        ("input: goal, target: 'ground[V]'", "the target is constant"),
        ("input: goal, target: 'a[A]'", "line 2"),
        ("input: goal, horizon: 1, states: '*[V]'", r"'ground\[V\]' is constant"),
        ("input: goal, horizon: 1, states: node*", "matches none"),
        ("input: 'in[V]', target: goal, states: goal", "cannot be a node too"),
    ],
)
def test_unusable_data_is_refused_with_its_cause(table, data, message):
    with pytest.raises(InputError, match=message):
        run(table, data)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y%m%d"])
def test_a_series_saved_newest_first_is_refused(spelling):
    dates = pd.date_range("2021-01-01", periods=600).strftime(spelling)
    series = pd.DataFrame({"Date": dates, "load": np.sin(0.2 * np.arange(600))})
    assert run(series, "input: load, horizon: 1").metrics["test_error"] < 0.01
    with pytest.raises(InputError, match="'Date' runs backwards"):
        run(series[::-1], "input: load, horizon: 1")


def test_an_export_never_replaces_the_runs_own_data(table):
    result, before = run(table, RECORDED), Path("lab.csv").read_bytes()
    with pytest.raises(InputError, match="own data"):
        hil.export(result, "lab.csv", force=True)
    assert Path("lab.csv").read_bytes() == before
