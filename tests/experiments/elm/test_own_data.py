import csv
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn import datasets
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import hil
from hil.errors import InputError
from hil.experiments.elm import fitting, heldout
from hil.job import Job
from hil.prediction import prediction_job

DOCS = Path(__file__).parents[3] / "docs"
CALM = {"bench.noise": False}


def protocol(name, table):
    table.to_csv(f"{name}.csv")  # with pandas' row numbers, as people save it
    Path(f"{name}.yaml").write_text(f"experiment: elm\ndata: {{source: {name}.csv, target: y}}")
    return f"{name}.yaml"


@pytest.fixture
def wine():
    table = datasets.load_wine(as_frame=True).frame.rename(columns={"target": "y"})
    return table.assign(y=np.array(["Barolo", "=1+1", "Barbera"])[table.y])


def metrics(file, seed, **values):
    job = Job.load(file, None, values, seed)
    return job.experiment.analyze(job.simulate()).metrics


def test_wine_needs_only_its_file_and_target(wine):
    file = protocol("wine", wine)
    assert np.mean([metrics(file, seed)["accuracy"] for seed in range(20)]) >= 0.95


def test_held_out_rows_change_nothing_that_is_fitted(wine):
    before = Job.load(protocol("wine", wine)).experiment
    held_out = before.inputs["held_out"]
    wine.loc[held_out, "proline"] *= 100
    after = Job.load(protocol("wine", wine)).experiment
    assert_array_equal(after.inputs["encoded"][~held_out], before.inputs["encoded"][~held_out])
    assert (after.launch, after.masks.min(), after.masks.max()) == (before.launch, 0, 1)
    assert metrics("wine.yaml", 0)["clipped"] > held_out.sum()


def test_the_held_out_score_is_scikit_learns(wine):
    result = hil.run(protocol("wine", wine))
    data = hil.load(result)
    amplitude, test = np.sqrt(data.power.values), data.held_out.values
    one_hot = pd.get_dummies(data.label.values)
    outputs = LinearRegression().fit(amplitude[~test], one_hot[~test]).predict(amplitude[test])
    hits = one_hot.columns[outputs.argmax(axis=1)] == data.label.values[test]
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    scores = [result.metrics[f"accuracy{end}"] for end in ("", "_low", "_high")]
    assert_allclose(scores, [hits.mean(), *interval], atol=1e-6)
    assert data.confusion.sum() == test.sum() == 60
    assert "Left out as identifiers: 'column 1'" in result.summary[-1]


def test_a_number_is_learnt_and_predicted():
    table = datasets.load_diabetes(as_frame=True).frame.rename(columns={"target": "y"})
    result = hil.run(protocol("diabetes", table), set=CALM)
    data = hil.load(result)
    test = data.held_out.values
    assert result.metrics["r2"] == pytest.approx(r2_score(table.y[test], data.predicted[test]))
    assert result.metrics["r2_low"] > 0.3
    again = hil.load(hil.predict(result, "diabetes.csv"))
    assert_allclose(again.prediction[test], data.predicted[test], rtol=1e-4)
    sweep = hil.run("diabetes.yaml", set={"sweep": "{comb.depth: [0.001, 1]}"}, workers=1)
    assert sweep.metrics["r2"] == hil.load(sweep).r2[1] > hil.load(sweep).r2[0]
    with pytest.raises(InputError, match="linear or ridge"):
        hil.analyze(result, set={"readout.model": "logistic"})


def test_the_interval_of_r2_covers_the_truth():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(400):
        signal = generator.normal(size=150)
        scores = heldout.number_scores(signal + generator.normal(size=150), signal)
        covered += scores["r2_low"] < 0.5 < scores["r2_high"]
    assert 0.92 < covered / 400 < 0.98


@given(st.lists(st.integers(2, 40), min_size=2, max_size=6), st.floats(0.01, 0.99), st.integers(0))
def test_every_class_is_on_both_sides_of_a_split(counts, share, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    held = np.bincount(labels[heldout.split(labels, share, seed)])
    assert (held >= 1).all() and (held < counts).all()
    assert np.abs(held - share * np.array(counts)).max() <= 1


@pytest.mark.parametrize("classes", [2, 3])
def test_stored_weights_are_scikit_learns(classes):
    features, labels = datasets.load_iris(return_X_y=True)
    labels = labels % classes
    scores, one_hot = (features - features.mean(0)) / features.std(0), np.eye(classes)[labels]
    ridge = fitting.fit(features, one_hot, "ridge", 2.0, True).outputs(features)
    assert_allclose(ridge, Ridge(2.0).fit(scores, one_hot).predict(scores), atol=1e-10)
    odds = np.exp(fitting.fit(features, one_hot, "logistic", 2.0, True).outputs(features))
    expected = LogisticRegression(tol=1e-10).fit(scores, labels, [0.5] * 150).predict_proba(scores)
    assert_allclose(odds / odds.sum(axis=1, keepdims=True), expected, atol=1e-5)


def test_new_rows_are_matched_by_column_name(wine, command):
    run = hil.run(protocol("wine", wine), bench="comb-lab")
    new = wine[::6].drop(columns="y")
    new.iloc[:, ::-1].rename(columns=str.upper).to_csv("new.csv", sep=";", decimal=",")
    outcome = command("predict", run.run, "new.csv", "--backend", "emulated", "--json")
    result = json.loads(outcome.out)
    assert result["metrics"]["reference_change_db"] < 0.5
    with Path(result["run"], "predictions.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["column 1"] for row in rows] == list(map(str, new.index))
    said = np.array([row["predicted y"] for row in rows])
    assert np.mean(said == wine.y[::6].replace("=1+1", "'=1+1")) >= 0.9


def test_what_cannot_be_predicted_is_refused_before_measuring(wine, command):
    run = hil.run(protocol("wine", wine))
    wine.drop(columns="hue").to_csv("new.csv")
    outcome = command("predict", run.run, "new.csv", "--out", "never")
    assert (outcome.status, "no column 'hue'" in outcome.err) == (2, True)
    assert not Path("never").exists()
    sweep = hil.run("wine.yaml", set={"sweep": "{seed: [0, 1]}"}, workers=1)
    assert "is a sweep" in command("predict", sweep.run, "wine.csv").err


def on_a_changed_bench(run, changes):
    job = prediction_job(run, "wine.csv", None, None).with_values(changes)
    analysis = job.experiment.analyze(job.simulate())
    return analysis, job.experiment.summary(analysis)[-1]


def test_a_change_of_gain_is_undone_and_a_change_of_shape_is_reported(wine):
    run = hil.run(protocol("wine", wine))
    before, _ = on_a_changed_bench(run, {})
    dimmer, said = on_a_changed_bench(run, {"bench.attenuator.loss": "3 dB"})
    assert_array_equal(dimmer.arrays["predicted"], before.arrays["predicted"])
    assert "CHANGED" not in said
    drifted = {"bench.instruments.modulator.efficiency": "110 %"}
    assert "CHANGED" in on_a_changed_bench(run, drifted)[1]


def test_the_optical_readout_is_as_good_and_quicker():
    run = hil.run("elm-optical")
    assert run.metrics["accuracy"] >= run.metrics["digital_accuracy"] - 0.02 > 0.9
    data = hil.load(run)
    assert data.transmission.shape == (2, 9)
    cancer = datasets.load_breast_cancer(as_frame=True).frame[data.held_out.values]
    cancer.to_csv("new.csv")
    prediction = hil.predict(run, "new.csv")
    new = hil.load(prediction)
    hits = new.prediction.values == np.array(["malignant", "benign"])[cancer.target]
    assert hits.mean() == pytest.approx(run.metrics["accuracy"], abs=0.02)
    assert hil.compare(prediction).as_json()["rms"] < 0.1
    per_row = [float(np.ptp(each.time.values)) / len(each.sample) for each in (new, data)]
    assert per_row[0] < per_row[1] / 3


def test_the_transformer_gives_a_runs_lines():
    features = datasets.load_iris().data
    lines = hil.CombTransformer(scaling="global", feature="power", set=CALM).fit_transform(features)
    assert_allclose(lines, hil.load(hil.run("elm-iris", set=CALM)).power, rtol=1e-5)


def test_the_transformers_noise_does_not_tell_a_rows_position():
    pipeline = make_pipeline(hil.CombTransformer(), StandardScaler(), KNeighborsClassifier(1))
    scores = cross_val_score(pipeline, np.ones((120, 4)), np.repeat([0, 1, 2], 40), cv=2)
    assert scores.mean() < 0.5


def test_the_transformer_passes_scikit_learns_checks():
    results = check_estimator(hil.CombTransformer(power="10 mW"), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_the_documented_grid_search():
    example = DOCS / "examples/grid_search.py"
    assert example.read_text() in (DOCS / "python.md").read_text(encoding="utf-8")
    assert runpy.run_path(str(example))["search"].best_score_ > 0.9
